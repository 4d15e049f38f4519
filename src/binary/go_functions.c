#include "binary/go_functions.h"

#define MAGIC_1_18 0xfffffff0
#define MAGIC_1_20 0xfffffff1

enum {
    ENTRY_SIZE = 8, /* The offsets of a function's code and of its description. */
    MOST_PADDING = 64,
};

static struct nsp_reader from(struct nsp_reader reader, uint64_t offset)
{
    nsp_read_bytes(&reader, offset);
    return reader.failed ? nsp_reader_over(NULL, 0)
                         : nsp_reader_over(reader.data + offset, reader.size - offset);
}

static uint64_t word_at(struct nsp_reader reader, uint64_t offset, size_t size)
{
    reader = from(reader, offset);
    return nsp_read_fixed(&reader, size);
}

/* That of the function after the last is where they end. */
static uint64_t start_of(const struct nsp_go_functions *functions, uint64_t index)
{
    return functions->text + word_at(functions->entries, index * ENTRY_SIZE, 4);
}

struct nsp_go_functions nsp_go_functions_of(const struct nsp_elf *elf)
{
    enum {
        COUNT_AT = 8,
        TEXT_AT = 24,
        NAMES_AT = 32,
        ENTRIES_AT = 64
    };
    struct nsp_range place = {0}, text = {0};
    if (!nsp_elf_section(elf, ".gopclntab", &place) &&
        !nsp_elf_section(elf, ".data.rel.ro.gopclntab", &place))
        return (struct nsp_go_functions){0};
    struct nsp_reader table = nsp_elf_reader_at(elf, place.start);
    uint64_t magic = word_at(table, 0, 4);
    struct nsp_go_functions functions = {word_at(table, TEXT_AT, 8), word_at(table, COUNT_AT, 8),
                                         from(table, word_at(table, NAMES_AT, 8)),
                                         from(table, word_at(table, ENTRIES_AT, 8))};
    /* The start may be left to the loader. It is then known only if Go's code fills the section. */
    if (!functions.text && nsp_elf_section(elf, ".text", &text) &&
        text.end - text.start - start_of(&functions, functions.count) < MOST_PADDING)
        functions.text = text.start;
    bool is_usable = (magic == MAGIC_1_18 || magic == MAGIC_1_20) && functions.text &&
                     functions.count < functions.entries.size / ENTRY_SIZE;
    return is_usable ? functions : (struct nsp_go_functions){0};
}

const char *nsp_go_function_at(const struct nsp_go_functions *functions, uint64_t address,
                               struct nsp_range *range)
{
    uint64_t low = 0;
    for (uint64_t high = functions->count; low + 1 < high;) {
        uint64_t middle = low + (high - low) / 2;
        *(start_of(functions, middle) <= address ? &low : &high) = middle;
    }
    *range = (struct nsp_range){start_of(functions, low), start_of(functions, low + 1)};
    if (!functions->count || address < range->start || address >= range->end)
        return NULL;
    uint64_t description = word_at(functions->entries, low * ENTRY_SIZE + 4, 4);
    struct nsp_reader name =
        from(functions->names, word_at(functions->entries, description + 4, 4));
    const char *text = nsp_read_string(&name);
    return name.failed || !*text ? NULL : text;
}
