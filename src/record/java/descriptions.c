#include "record/java/descriptions.h"

#include "base/interning.h"
#include "jit/names.h"
#include "jvm/slow_arithmetic.h"
#include "record/sampling/skid.h"

#define JAVA_MODULE nsp_jit_module_name(NSP_JIT_JAVA)
#define STUB_MODULE "[jvm stubs]"

/* A method's code may be gone by the end, so it is copied as soon as it shows promise. */
#define HITS_FOR_LISTING 8
#define MOST_LISTED_BYTES (8U << 20)

struct levels NSP_VECTOR(struct nsp_frame_level);

struct row {
    uint64_t address;
    size_t first_level, level_count;
};

struct nsp_java_listing {
    uint32_t code;
    uint8_t *bytes;
    struct NSP_VECTOR(struct row) rows;
    struct levels levels;
};

static struct nsp_frame_level frame_level(struct nsp_jvm_level level)
{
    const struct nsp_jvm_method *method = level.method;
    return (struct nsp_frame_level){method->name, method->file, level.line, method->file,
                                    method->first_line};
}

static void append_levels(struct nsp_java_describer *describer, struct nsp_jvm_blob *blob,
                          uint64_t address, bool is_innermost, struct levels *levels)
{
    struct nsp_jvm_levels *found = &describer->shared->levels;
    found->count = 0;
    nsp_jvm_blob_levels(&describer->frames->cache, blob, address, found);
    if (is_innermost)
        nsp_jvm_place_slow_arithmetic(&describer->frames->cache, blob, address, found);
    NSP_EACH (level, found)
        NSP_PUSH(levels, frame_level(*level));
}

static void add_row(struct nsp_java_describer *describer, struct nsp_jvm_blob *blob,
                    uint64_t address, struct nsp_java_listing *listing)
{
    struct levels *levels = &listing->levels;
    struct row row = {.address = address, .first_level = levels->count};
    append_levels(describer, blob, address, false, levels);
    row.level_count = levels->count - row.first_level;
    const struct row *last = listing->rows.count ? &NSP_LAST(&listing->rows) : NULL;
    bool is_same = last && last->level_count == row.level_count;
    for (size_t i = 0; i < row.level_count; i++) {
        struct nsp_frame_level *level = &levels->items[row.first_level + i];
        level->symbol = nsp_intern(&describer->shared->strings, level->symbol);
        level->file = level->defined_in = nsp_intern(&describer->shared->strings, level->file);
        const struct nsp_frame_level *before = is_same ? level - row.level_count : NULL;
        is_same = before && before->symbol == level->symbol && before->line == level->line;
    }
    if (is_same)
        levels->count = row.first_level;
    else
        NSP_PUSH(&listing->rows, row);
}

/* For the caller to free; NULL if it cannot be read. */
static uint8_t *read_code(const struct nsp_java_describer *describer,
                          const struct nsp_jvm_blob *blob)
{
    uint64_t size = blob->code.end - blob->code.start;
    uint8_t *bytes = nsp_resize(NULL, size, 1);
    if (nsp_jvm_copy(describer->frames->cache.layout.memory, blob->code.start, bytes, size))
        return bytes;
    free(bytes);
    return NULL;
}

static void add_listing(struct nsp_java_describer *describer, struct nsp_jvm_blob *blob,
                        uint32_t code)
{
    struct nsp_java_descriptions *shared = describer->shared;
    uint64_t size = blob->code.end - blob->code.start;
    if (size > MOST_LISTED_BYTES - shared->listed_bytes)
        return;
    struct nsp_java_listing listing = {.code = code, .bytes = read_code(describer, blob)};
    if (!listing.bytes)
        return;
    add_row(describer, blob, blob->code.start, &listing);
    if (blob->frame_complete && blob->frame_complete < size)
        add_row(describer, blob, blob->code.start + blob->frame_complete, &listing);
    NSP_EACH (record, &blob->records)
        if (record->offset > blob->frame_complete && record->offset < size)
            add_row(describer, blob, blob->code.start + record->offset, &listing);
    shared->listed_bytes += size;
    NSP_PUSH(&shared->listings, listing);
}

static struct nsp_java_code *code_of(struct nsp_java_describer *describer,
                                     const struct nsp_jvm_blob *blob)
{
    while (describer->codes.count <= blob->number)
        NSP_PUSH(&describer->codes, {0});
    struct nsp_java_code *code = &describer->codes.items[blob->number];
    if (!code->number)
        code->number = nsp_samples_add_code(describer->shared->writer, blob->code.start,
                                            blob->code.end - blob->code.start);
    return code;
}

/* Adapters have their signatures, and many stubs their addresses, in parentheses. */
static char *stub_name(struct nsp_java_describer *describer, const struct nsp_jvm_site *site)
{
    const char *name = nsp_jvm_link_stub_name(describer->link, site->address);
    name = name && strcmp(site->blob->name, "Interpreter") != 0 ? name : site->blob->name;
    size_t length = strcspn(name, "(");
    return nsp_format("%.*s", (int)(length - (length && name[length - 1] == ' ')), name);
}

static uint32_t add_frame(struct nsp_sample_writer *writer, const char *module,
                          struct nsp_frame_description description)
{
    uint32_t frame = nsp_samples_add_frame(writer);
    description.module = nsp_samples_module(writer, module, NULL);
    nsp_samples_describe(writer, frame, &description);
    return frame;
}

static uint32_t describe(struct nsp_java_describer *describer, const struct nsp_jvm_site *site,
                         bool is_innermost)
{
    struct nsp_frame_description description = {.kind = NSP_FRAME_GENERATED,
                                                .address = site->address};
    NSP_AUTO_VECTOR struct levels levels = {0};
    NSP_AUTO_FREE char *stub = NULL;
    if (!site->blob) {
        int32_t bytecode = (int32_t)(site->address - site->method->bytecodes.start);
        NSP_PUSH(&levels, frame_level((struct nsp_jvm_level){
                              site->method, nsp_jvm_method_line(site->method, bytecode)}));
        description = (struct nsp_frame_description){.kind = NSP_FRAME_INTERPRETED};
    } else if (site->blob->method) {
        append_levels(describer, site->blob, site->address, is_innermost, &levels);
        description.code = code_of(describer, site->blob)->number;
    } else {
        stub = stub_name(describer, site);
        NSP_PUSH(&levels, {.symbol = stub});
    }
    description.levels = levels.items;
    description.level_count = levels.count;
    return add_frame(describer->shared->writer, stub ? STUB_MODULE : JAVA_MODULE, description);
}

static struct nsp_jvm_site *site_before(struct nsp_java_describer *describer,
                                        struct nsp_java_code *code, struct nsp_jvm_site *site)
{
    struct nsp_range range = site->blob->code;
    uint64_t offset = site->address - range.start;
    bool needs_code = !code->skids || nsp_skid_needs_code(code->skids, offset);
    NSP_AUTO_FREE uint8_t *bytes = needs_code ? read_code(describer, site->blob) : NULL;
    if (needs_code && !bytes)
        return site;
    if (!code->skids)
        code->skids = nsp_skid_lengths(bytes, range.end - range.start);
    int back = nsp_skid_length(code->skids, bytes, offset);
    struct nsp_jvm_site *before =
        back ? nsp_jvm_site_at(describer->frames, site->address - back) : NULL;
    return before ? before : site;
}

uint32_t nsp_java_describe(struct nsp_java_describer *describer, struct nsp_jvm_site *site,
                           bool is_innermost, bool skids)
{
    if (is_innermost && site->blob && site->blob->method) {
        struct nsp_java_code *code = code_of(describer, site->blob);
        if (++code->hits == HITS_FOR_LISTING)
            add_listing(describer, site->blob, code->number);
        site = skids ? site_before(describer, code, site) : site;
    }
    if (!site->frame)
        site->frame = describe(describer, site, is_innermost);
    return site->frame;
}

void nsp_java_describer_deinit(struct nsp_java_describer *describer)
{
    NSP_EACH (code, &describer->codes)
        free(code->skids);
    NSP_RELEASE(&describer->codes);
}

void nsp_java_descriptions_finish(struct nsp_java_descriptions *descriptions)
{
    struct nsp_sample_writer *writer = descriptions->writer;
    NSP_EACH (listing, &descriptions->listings) {
        if (nsp_samples_wants_code(writer, listing->code)) {
            nsp_samples_put_code(writer, listing->code, listing->bytes);
            NSP_EACH (row, &listing->rows)
                add_frame(writer, JAVA_MODULE,
                          (struct nsp_frame_description){.kind = NSP_FRAME_GENERATED,
                                                         .address = row->address,
                                                         .code = listing->code,
                                                         .levels = listing->levels.items +
                                                                   row->first_level,
                                                         .level_count = row->level_count});
        }
        free(listing->bytes);
        NSP_RELEASE(&listing->rows);
        NSP_RELEASE(&listing->levels);
    }
    NSP_RELEASE(&descriptions->listings);
    NSP_RELEASE(&descriptions->levels);
    nsp_map_free_values(&descriptions->strings);
}
