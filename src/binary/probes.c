#include "binary/probes.h"

#include <ctype.h>

#include "base/map.h"
#include "binary/debug_info.h"
#include "binary/elf_files.h"
#include "binary/lookup.h"

/* The types of notes. <nanospan/probe.h> writes the last two, and shows their layout. */
enum {
    NOTE_USDT = 3,
    NOTE_SOURCE = 0x6e730001,
    NOTE_SITE = 0x6e730002,
};

static struct nsp_reader section_named(const struct nsp_elf *elf, const char *name)
{
    const struct nsp_elf_image *image = &elf->files->main;
    return nsp_elf_image_contents(image, nsp_elf_image_section(image, name));
}

static bool next_note(struct nsp_reader *notes, uint64_t *type, struct nsp_reader *contents)
{
    uint64_t owner_size = nsp_read_fixed(notes, 4), size = nsp_read_fixed(notes, 4);
    *type = nsp_read_fixed(notes, 4);
    nsp_read_bytes(notes, (owner_size + 3) / 4 * 4);
    *contents = nsp_reader_over(nsp_read_bytes(notes, (size + 3) / 4 * 4), size);
    return !notes->failed;
}

enum {
    NOTED_FLOAT = 16 /* Its NSP_FLOAT_. */
};

/* A site's note, read up to its types, and its source's, up to its role. */
struct addition {
    uint64_t address;
    const char *name;
    uint32_t line;
    struct nsp_reader types, source;
};
struct additions NSP_VECTOR(struct addition);

static int compare_additions(const void *a, const void *b)
{
    return NSP_COMPARE(((const struct addition *)a)->address,
                       ((const struct addition *)b)->address);
}

/* A site's source is the nearest before it with its name and line. The first pass is for a site
 * that the compiler has put ahead of any. */
static void read_additions(const struct nsp_elf *elf, struct additions *additions)
{
    NSP_AUTO_VECTOR struct NSP_VECTOR(struct nsp_reader) sources = {0};
    struct nsp_map latest = {0};
    for (int pass = 0; pass < 2; pass++) {
        struct nsp_reader notes = section_named(elf, ".note.nanospan"), note;
        for (uint64_t type = 0; next_note(&notes, &type, &note);) {
            uint32_t line = (uint32_t)nsp_read_fixed(&note, 4);
            const char *name = nsp_read_string(&note);
            uint64_t key = nsp_map_key_of(name) + line, source = nsp_map_get(&latest, key);
            if (type == NOTE_SOURCE) {
                NSP_PUSH(&sources, note);
                nsp_map_put(&latest, key, sources.count);
            } else if (type == NOTE_SITE && pass && source && source <= sources.count) {
                uint64_t address = nsp_read_fixed(&note, 8);
                NSP_PUSH(additions, {address, name, line, note, sources.items[source - 1]});
            }
        }
    }
    nsp_map_deinit(&latest);
    NSP_SORT(additions, compare_additions);
}

static uint64_t find_symbol(const void *elf, const char *name)
{
    return nsp_elf_find_symbol(elf, name);
}

/* `[-]SIZE[f]@OPERAND`, or in the oldest notes a bare operand. */
static void add_datum(const struct nsp_elf *elf, struct nsp_probe *probe, const char *text)
{
    struct nsp_parameter datum = {.type = NSP_TYPE_UNSIGNED, .size = 8};
    const char *size = text + (*text == '-');
    bool is_real = *size && nsp_starts_with(size + 1, "f@");
    if (is_real || (*size && size[1] == '@')) {
        datum.size = strchr(is_real ? "48" : "1248", *size) ? (uint8_t)(*size - '0') : 0;
        datum.type = is_real ? NSP_TYPE_REAL : size > text ? NSP_TYPE_SIGNED : NSP_TYPE_UNSIGNED;
        text = size + 2 + is_real;
    }
    /* Ours are registers or numbers, which under -masm=intel lack their marks. */
    bool is_intel = !strcmp(probe->provider, "nanospan") && !strchr("%$", *text);
    NSP_AUTO_FREE char *marked =
        is_intel ? nsp_format("%c%s", isalpha((unsigned char)*text) ? '%' : '$', text) : NULL;
    text = is_intel ? marked : text;
    struct nsp_symbol_source symbols = {find_symbol, elf, elf->position_independent};
    struct nsp_operand operand;
    if (datum.size && nsp_operand_parse(text, datum.size, &symbols, &operand) &&
        (operand.kind != NSP_OPERAND_GLOBAL || nsp_range_holds(elf->extent, operand.number)))
        NSP_PUSH(&probe->operands, operand);
    else
        datum = (struct nsp_parameter){.type = NSP_TYPE_UNKNOWN};
    datum.name = nsp_format("arg%zu", probe->signature.parameters.count + 1);
    NSP_PUSH(&probe->signature.parameters, datum);
}

static void add_data(const struct nsp_elf *elf, struct nsp_probe *probe, const char *texts)
{
    NSP_AUTO_FREE char *copy = nsp_strdup(texts);
    char *rest = NULL;
    for (char *text = strtok_r(copy, " ", &rest);
         text && probe->signature.parameters.count < NSP_MOST_DATA;
         text = strtok_r(NULL, " ", &rest))
        add_datum(elf, probe, text);
}

/* The length of the first of a macro's arguments, as the preprocessor would split them. */
static size_t argument_length(const char *texts)
{
    size_t at = 0;
    char quote = 0;
    for (int depth = 0; texts[at] && (quote || depth || texts[at] != ','); at++) {
        if (quote && texts[at] == '\\' && texts[at + 1])
            at++;
        else if (quote)
            quote = (char)(texts[at] == quote ? 0 : quote);
        else if (texts[at] == '"' || texts[at] == '\'')
            quote = texts[at];
        else
            depth += (texts[at] == '(') - (texts[at] == ')');
    }
    return at;
}

static void apply_addition(struct nsp_probe *probe, struct addition addition)
{
    probe->name = nsp_strdup(addition.name);
    probe->line = addition.line;
    probe->role = (uint8_t)nsp_read_fixed(&addition.source, 1);
    probe->file = nsp_strdup(nsp_read_string(&addition.source));
    const char *texts = nsp_read_string(&addition.source);
    NSP_EACH (datum, &probe->signature.parameters) {
        uint64_t type = nsp_read_fixed(&addition.types, 1);
        if (datum->size == 8 && (type == NSP_TYPE_REAL || type == NSP_TYPE_POINTER))
            datum->type = (uint8_t)type;
        if (datum->size == 8 && type == NOTED_FLOAT)
            *datum = (struct nsp_parameter){datum->name, NSP_TYPE_REAL, sizeof(float), {0}};
        texts += strspn(texts, ", ");
        size_t length = argument_length(texts);
        if (length) {
            free(datum->name);
            datum->name = nsp_format("%.*s", (int)(length - (texts[length - 1] == ' ')), texts);
        }
        texts += length;
    }
}

static bool is_nop(const struct nsp_elf *elf, uint64_t address)
{
    struct nsp_reader code = nsp_elf_reader_at(elf, address);
    struct nsp_insn insn;
    return nsp_ranges_find(&elf->code, address) && nsp_insn_decode(code.data, code.size, &insn) &&
           insn.traits & NSP_INSN_NOP;
}

static bool can_count_in(const struct nsp_elf *elf, uint64_t address)
{
    NSP_EACH (segment, &elf->segments)
        if (segment->writable && segment->memory_size &&
            address - segment->address < segment->memory_size - 1)
            return true;
    return false;
}

static void add_probe(const struct nsp_elf *elf, struct nsp_reader note,
                      const struct additions *additions, struct nsp_probes *probes)
{
    uint64_t address = nsp_read_fixed(&note, 8), base = nsp_read_fixed(&note, 8);
    uint64_t semaphore = nsp_read_fixed(&note, 8);
    const char *provider = nsp_read_string(&note), *label = nsp_read_string(&note);
    const char *data = nsp_read_string(&note);
    /* Prelinking moves a file without changing its notes. */
    struct nsp_range actual = {0};
    uint64_t shift = base && nsp_elf_section(elf, ".stapsdt.base", &actual) && actual.start
                         ? actual.start - base
                         : 0;
    if (note.failed || !is_nop(elf, address + shift))
        return;
    struct nsp_probe probe = {
        .address = address + shift,
        .semaphore = semaphore && can_count_in(elf, semaphore + shift) ? semaphore + shift : 0,
        .provider = nsp_strdup(provider),
        .label = nsp_strdup(label)};
    add_data(elf, &probe, data);
    const struct addition *addition =
        NSP_SEARCH(additions, compare_additions, {.address = address});
    if (addition)
        apply_addition(&probe, *addition);
    else
        probe.name = nsp_format("%s:%s", provider, label);
    NSP_PUSH(probes, probe);
}

static void locate_others(const struct nsp_elf *elf, struct nsp_probes *probes)
{
    struct nsp_debug_info *info = NULL;
    bool opened = false;
    NSP_EACH (probe, probes) {
        if (probe->file)
            continue;
        if (!opened)
            info = nsp_debug_info_open(elf);
        opened = true;
        const char *file = "";
        if (info)
            nsp_debug_info_line(info, probe->address, &file, &probe->line);
        probe->file = nsp_strdup(file);
    }
    nsp_debug_info_destroy(info);
}

static int compare_probes(const void *left, const void *right)
{
    const struct nsp_probe *a = left, *b = right;
    return a->address != b->address ? NSP_COMPARE(a->address, b->address)
                                    : strcmp(a->name, b->name);
}

static void probe_deinit(struct nsp_probe *probe)
{
    free(probe->name);
    free(probe->provider);
    free(probe->label);
    free(probe->file);
    nsp_signature_deinit(&probe->signature);
    NSP_RELEASE(&probe->operands);
}

void nsp_probes_read(const struct nsp_elf *elf, struct nsp_probes *probes)
{
    NSP_AUTO_VECTOR struct additions additions = {0};
    read_additions(elf, &additions);
    struct nsp_reader notes = section_named(elf, ".note.stapsdt"), note;
    for (uint64_t type = 0; next_note(&notes, &type, &note);)
        if (type == NOTE_USDT)
            add_probe(elf, note, &additions, probes);
    NSP_SORT(probes, compare_probes);
    /* The linker may point the notes of a copy that it dropped to the one that it kept. */
    size_t kept = 0;
    NSP_EACH (probe, probes)
        if (kept && probes->items[kept - 1].address == probe->address)
            probe_deinit(probe);
        else
            probes->items[kept++] = *probe;
    probes->count = kept;
    locate_others(elf, probes);
}

void nsp_probes_release(struct nsp_probes *probes)
{
    NSP_EACH (probe, probes)
        probe_deinit(probe);
    NSP_RELEASE(probes);
}

char *nsp_probe_bare_name(const struct nsp_probe *probe)
{
    return probe->role ? nsp_format("%.*s", (int)strcspn(probe->name, ":"), probe->name)
                       : nsp_strdup(probe->label);
}

bool nsp_probe_is_copy(const struct nsp_probe *a, const struct nsp_probe *b)
{
    const struct nsp_parameters *ours = &a->signature.parameters;
    const struct nsp_parameters *theirs = &b->signature.parameters;
    /* Source files may reach one header by different paths. */
    if (a->line != b->line || a->role != b->role || ours->count != theirs->count ||
        strcmp(a->name, b->name) != 0 || strcmp(basename(a->file), basename(b->file)) != 0)
        return false;
    for (size_t i = 0; i < ours->count; i++)
        if (ours->items[i].type != theirs->items[i].type ||
            ours->items[i].size != theirs->items[i].size)
            return false;
    return true;
}
