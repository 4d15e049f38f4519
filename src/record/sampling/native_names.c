/* Describes the frames of ELF files: at first from symbols, which is quick, and then from DWARF. */
#include "binary/source_map.h"
#include "record/sampling/native_code.h"

/* Goes through one file by rising address. */
struct namer {
    struct nsp_sample_writer *writer;
    struct nsp_native_file *file;
    struct nsp_debug_info *debug; /* May be NULL. */

    /* The function at hand. */
    struct nsp_code_owner owner;
    uint32_t code;
    char *defined_in;
    uint32_t defined_at;
    struct nsp_inlined_parts parts;

    struct nsp_inlined_parts chain; /* Those that hold an address, outermost first. */
    struct NSP_VECTOR(struct nsp_frame_level) levels;
};

static void namer_deinit(struct namer *namer)
{
    nsp_debug_info_destroy(namer->debug);
    free(namer->defined_in);
    NSP_RELEASE(&namer->parts);
    NSP_RELEASE(&namer->chain);
    NSP_RELEASE(&namer->levels);
}

static void enter_function(struct namer *namer, uint64_t address)
{
    namer->owner = nsp_code_owner_find(namer->file->owners, address);
    namer->parts.count = namer->code = namer->defined_at = 0;
    free(namer->defined_in);
    namer->defined_in = NULL;
    if (!namer->debug || !namer->owner.symbol || namer->owner.is_stub)
        return;
    const char *file = NULL;
    if (nsp_debug_info_locate(namer->debug, namer->owner.entry, &file, &namer->defined_at))
        namer->defined_in = nsp_strdup(file);
    nsp_inlined_parts_read(namer->debug, namer->owner.entry, &namer->parts);
}

static int by_depth(const void *left, const void *right)
{
    return NSP_COMPARE(((const struct nsp_inlined_part *)left)->depth,
                       ((const struct nsp_inlined_part *)right)->depth);
}

/* Returns the next address that may be described otherwise. */
static uint64_t find_levels(struct namer *namer, uint64_t address)
{
    struct nsp_source_position at = {0};
    uint64_t next = namer->debug ? nsp_source_position_at(namer->debug, address, &at) : UINT64_MAX;
    namer->chain.count = namer->levels.count = 0;
    NSP_EACH (part, &namer->parts) {
        if (part->range.start > address) {
            next = NSP_MIN(next, part->range.start);
            break;
        }
        if (part->range.end <= address)
            continue;
        NSP_PUSH(&namer->chain, *part);
        next = NSP_MIN(next, part->range.end);
    }
    NSP_SORT(&namer->chain, by_depth);
    for (size_t i = namer->chain.count; i-- > 0;) {
        NSP_PUSH(&namer->levels, {namer->chain.items[i].symbol, at.file, at.line, NULL, 0});
        at = namer->chain.items[i].call;
    }
    if (namer->owner.symbol)
        NSP_PUSH(&namer->levels,
                 {namer->owner.symbol, at.file, at.line, namer->defined_in, namer->defined_at});
    return next;
}

static void describe(const struct namer *namer, uint32_t frame, uint64_t address)
{
    nsp_samples_describe(namer->writer, frame,
                         &(struct nsp_frame_description){.module = namer->file->module,
                                                         .address = address,
                                                         .entry = namer->owner.entry,
                                                         .code = namer->code,
                                                         .levels = namer->levels.items,
                                                         .level_count = namer->levels.count});
}

static bool prepare(struct nsp_native_code *code, struct nsp_native_file *file)
{
    if (!file || !file->found.count || file->binary->why_missing)
        return false;
    nsp_native_file_owners(code, file);
    return true;
}

static int by_address(const void *left, const void *right)
{
    return NSP_COMPARE(((const struct nsp_native_frame *)left)->address,
                       ((const struct nsp_native_frame *)right)->address);
}

static uint32_t code_of(struct namer *namer)
{
    struct nsp_native_file *file = namer->file;
    struct nsp_range range = namer->owner.range;
    uint32_t code = (uint32_t)nsp_map_get(&file->codes, range.start);
    if (!code && namer->owner.symbol) {
        code = nsp_samples_add_code(namer->writer, range.start, range.end - range.start);
        nsp_map_put(&file->codes, range.start, code);
    }
    return code;
}

/* Those that are not named yet. In the order of their addresses they also pack best. */
static void name_frames(struct namer *namer)
{
    struct nsp_native_file *file = namer->file;
    qsort(file->found.items + file->named, file->found.count - file->named,
          sizeof *file->found.items, by_address);
    for (; file->named < file->found.count; file->named++) {
        const struct nsp_native_frame *frame = &file->found.items[file->named];
        if (!nsp_range_holds(namer->owner.range, frame->address)) {
            enter_function(namer, frame->address);
            namer->code = code_of(namer);
        }
        find_levels(namer, frame->address);
        describe(namer, frame->number, frame->address);
    }
}

void nsp_native_code_name_functions(struct nsp_native_code *code)
{
    NSP_EACH (file, &code->files) {
        NSP_CLEANUP(namer_deinit)
        struct namer namer = {.writer = code->options->writer, .file = *file};
        if (prepare(code, *file))
            name_frames(&namer);
    }
}

/* Stands for the levels that were last found. Their strings are the same if their addresses are. */
static uint64_t hash_levels(const struct namer *namer)
{
    uint64_t hash = 1;
    NSP_EACH (level, &namer->levels)
        hash = (((hash * 31 + (uintptr_t)level->symbol) * 0x9e3779b97f4a7c15U +
                 (uintptr_t)level->file) *
                0x9e3779b97f4a7c15U) +
               level->line;
    return hash;
}

static void put_code(struct namer *namer, uint64_t start, uint32_t code)
{
    enter_function(namer, start);
    struct nsp_range range = namer->owner.range;
    struct nsp_reader bytes = nsp_elf_reader_at(namer->file->binary->elf, start);
    if (range.start != start || bytes.size < range.end - range.start)
        return;
    namer->code = code;
    nsp_samples_put_code(namer->writer, code, bytes.data);
    uint64_t last = 0;
    for (uint64_t at = range.start, next = 0; at < range.end; at = next) {
        next = find_levels(namer, at);
        uint64_t hash = hash_levels(namer);
        if (hash != last && !nsp_map_get(&namer->file->frames, at))
            describe(namer, nsp_samples_add_frame(namer->writer), at);
        last = hash;
    }
}

void nsp_native_code_name_fully(struct nsp_native_code *code, void (*before_code)(void *context),
                                void *context)
{
    NSP_AUTO_VECTOR struct NSP_VECTOR(struct namer) namers = {0};
    NSP_EACH (slot, &code->files) {
        struct nsp_native_file *file = *slot;
        if (file && file->found.count && file->binary->why_missing) {
            NSP_AUTO_FREE char *note = nsp_format("Some samples in %s lack names or lines: %s.",
                                                  file->binary->path, file->binary->why_missing);
            nsp_recording_add_note(code->options->recording, note);
        }
        if (!prepare(code, file))
            continue;
        NSP_PUSH(&namers, {.writer = code->options->writer,
                           .file = file,
                           .debug = nsp_debug_info_open(file->binary->elf)});
        if (NSP_LAST(&namers).debug)
            file->named = 0;
        name_frames(&NSP_LAST(&namers));
    }
    before_code(context);
    NSP_EACH (namer, &namers) {
        NSP_EACH_ENTRY (entry, &namer->file->codes)
            if (nsp_samples_wants_code(namer->writer, (uint32_t)entry->value))
                put_code(namer, entry->key, (uint32_t)entry->value);
        namer_deinit(namer);
    }
}
