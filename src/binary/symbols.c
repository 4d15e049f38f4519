#include "binary/symbols.h"

#include "binary/versions.h"

/* A symbol, with what ranks it among its aliases. */
struct candidate {
    uint64_t address, size;
    const char *name;
    uint8_t type;
    uint8_t obscurity; /* 0 for a global symbol, 1 for a weak one, 2 for a local one. */
    bool obsolete;
};
struct candidates NSP_VECTOR(struct candidate);

static void collect(const struct nsp_elf *elf, struct nsp_reader table,
                    struct nsp_string_table names, struct nsp_reader versions,
                    struct candidates *all)
{
    NSP_RESERVE(all, table.size / sizeof(Elf64_Sym));
    Elf64_Sym symbol;
    while (nsp_read_record(&table, &symbol, sizeof symbol)) {
        bool obsolete = nsp_read_fixed(&versions, 2) & NSP_VERSION_HIDDEN;
        uint8_t type = ELF64_ST_TYPE(symbol.st_info), binding = ELF64_ST_BIND(symbol.st_info);
        if (type != STT_FUNC && type != STT_GNU_IFUNC && type != STT_NOTYPE && type != STT_OBJECT)
            continue;
        if (symbol.st_shndx == SHN_UNDEF || symbol.st_shndx == SHN_ABS ||
            !nsp_ranges_find(&elf->code, symbol.st_value))
            continue;
        const char *name = nsp_string_table_at(names, symbol.st_name);
        uint8_t obscurity = binding == STB_LOCAL ? 2 : binding == STB_WEAK;
        if (*name)
            NSP_PUSH(all, {symbol.st_value, symbol.st_size, name, type, obscurity, obsolete});
    }
}

/* GNU hash chains hold the symbols in order, so the table ends where the last chain does. */
static uint64_t count_by_gnu_hash(struct nsp_reader hash)
{
    uint64_t buckets = nsp_read_fixed(&hash, 4), first = nsp_read_fixed(&hash, 4);
    uint64_t bloom_words = nsp_read_fixed(&hash, 4), last = 0;
    nsp_read_bytes(&hash, 4 + bloom_words * 8);
    for (uint64_t i = 0; i < buckets && !hash.failed; i++) {
        uint64_t start = nsp_read_fixed(&hash, 4);
        last = NSP_MAX(last, start);
    }
    if (last < first)
        return first;
    nsp_read_bytes(&hash, (last - first) * 4);
    while (!(nsp_read_fixed(&hash, 4) & 1) && !hash.failed)
        last++;
    return hash.failed ? 0 : last + 1;
}

static uint64_t count_exported(const struct nsp_elf_files *files)
{
    const struct nsp_section *section = nsp_elf_image_section_of_type(&files->main, SHT_DYNSYM);
    if (section)
        return section->header.sh_size / sizeof(Elf64_Sym);
    struct nsp_reader hash = files->dynamic.hash;
    nsp_read_bytes(&hash, 4);
    uint64_t chains = nsp_read_fixed(&hash, 4);
    return chains ? chains : count_by_gnu_hash(files->dynamic.gnu_hash);
}

struct nsp_reader nsp_elf_dynamic_symbols(const struct nsp_elf *elf)
{
    struct nsp_reader table = elf->files->dynamic.symbols;
    uint64_t size = count_exported(elf->files) * sizeof(Elf64_Sym);
    table.size = NSP_MIN(table.size, size);
    return table;
}

static void collect_exported(const struct nsp_elf *elf, struct candidates *all)
{
    const struct nsp_dynamic *dynamic = &elf->files->dynamic;
    collect(elf, nsp_elf_dynamic_symbols(elf), dynamic->strings, dynamic->versions, all);
}

/* False if `image`, which may be NULL, has no .symtab. */
static bool find_symtab(const struct nsp_elf_image *image, struct nsp_reader *table,
                        struct nsp_string_table *names)
{
    const struct nsp_section *section =
        image ? nsp_elf_image_section_of_type(image, SHT_SYMTAB) : NULL;
    if (!section || section->header.sh_link >= image->sections.count)
        return false;
    *table = nsp_elf_image_contents(image, section);
    *names = nsp_string_table_over(
        nsp_elf_image_contents(image, &image->sections.items[section->header.sh_link]));
    return true;
}

bool nsp_elf_full_symbols(const struct nsp_elf *elf, struct nsp_reader *table,
                          struct nsp_string_table *names)
{
    return find_symtab(&elf->files->main, table, names) ||
           find_symtab(nsp_elf_debug_file(elf), table, names);
}

/* A radix sort: qsort would take most of the time spent on a large program's symbols. */
static void sort_by_address(struct candidates *all, struct nsp_range span)
{
    enum {
        BITS = 9,
        MASK = (1 << BITS) - 1
    };
    struct candidate *from = all->items, *to = nsp_resize(NULL, all->count, sizeof *to);
    for (unsigned shift = 0; shift < 64 && (span.end - span.start) >> shift; shift += BITS) {
        size_t next[MASK + 2] = {0};
        for (size_t i = 0; i < all->count; i++)
            next[((from[i].address - span.start) >> shift & MASK) + 1]++;
        for (size_t digit = 1; digit <= MASK; digit++)
            next[digit] += next[digit - 1];
        for (size_t i = 0; i < all->count; i++)
            to[next[(from[i].address - span.start) >> shift & MASK]++] = from[i];
        all->items = to;
        to = from;
        from = all->items;
    }
    free(to);
    all->capacity = all->count;
}

static bool is_function(const struct candidate *symbol)
{
    return symbol->type == STT_FUNC || symbol->type == STT_GNU_IFUNC;
}

static int compare_familiarity(const void *left, const void *right)
{
    const struct candidate *a = left, *b = right;
    if (is_function(a) != is_function(b))
        return is_function(a) ? -1 : 1;
    if (a->obsolete != b->obsolete)
        return a->obsolete ? 1 : -1;
    size_t a_underscores = strspn(a->name, "_"), b_underscores = strspn(b->name, "_");
    if (a_underscores != b_underscores)
        return NSP_COMPARE(a_underscores, b_underscores);
    if (a->obscurity != b->obscurity) /* `strchr` before the weak `index`. */
        return NSP_COMPARE(a->obscurity, b->obscurity);
    size_t a_length = strlen(a->name), b_length = strlen(b->name);
    return a_length != b_length ? NSP_COMPARE(a_length, b_length) : strcmp(a->name, b->name);
}

/* Ignores versions. .symtab has `name@VERSION` where .dynsym has `name`. */
static int compare_bare_names(const struct candidate *a, const struct candidate *b)
{
    size_t a_length = (size_t)(strchrnul(a->name, '@') - a->name);
    size_t b_length = (size_t)(strchrnul(b->name, '@') - b->name);
    return a_length != b_length ? NSP_COMPARE(a_length, b_length)
                                : memcmp(a->name, b->name, a_length);
}

/* Brings repeats together, with the one to keep first. */
static int compare_repeats(const void *left, const void *right)
{
    const struct candidate *a = left, *b = right;
    int order = compare_bare_names(a, b);
    if (!order)
        order = NSP_COMPARE(strchr(a->name, '@') != NULL, strchr(b->name, '@') != NULL);
    return order ? order : compare_familiarity(a, b);
}

/* Returns how many remain. */
static size_t rank_aliases(struct candidate *aliases, size_t count)
{
    /* Most have no alias, or only themselves in the other table. */
    if (count == 1 || (count == 2 && !strcmp(aliases[0].name, aliases[1].name)))
        return 1;
    qsort(aliases, count, sizeof *aliases, compare_repeats);
    size_t kept = 1;
    for (size_t i = 1; i < count; i++)
        if (compare_bare_names(&aliases[kept - 1], &aliases[i]))
            aliases[kept++] = aliases[i];
    qsort(aliases, kept, sizeof *aliases, compare_familiarity);
    return kept;
}

void nsp_symbols_read(const struct nsp_elf *elf, bool exported_only, struct nsp_symbols *symbols)
{
    NSP_AUTO_VECTOR struct candidates all = {0};
    collect_exported(elf, &all);
    struct nsp_reader table;
    struct nsp_string_table names;
    if (!exported_only && nsp_elf_full_symbols(elf, &table, &names))
        collect(elf, table, names, nsp_reader_over(NULL, 0), &all);
    if (!all.count)
        return;
    sort_by_address(&all, (struct nsp_range){elf->code.items[0].start, NSP_LAST(&elf->code).end});

    NSP_RESERVE(symbols, all.count);
    for (size_t first = 0, end = 0; first < all.count; first = end) {
        struct candidate *aliases = &all.items[first];
        while (end < all.count && all.items[end].address == aliases->address)
            end++;
        size_t count = rank_aliases(aliases, end - first);
        for (const struct candidate *alias = aliases; alias < aliases + count; alias++)
            NSP_PUSH(symbols, {.address = alias->address,
                               .size = alias->size,
                               .name = alias->name,
                               .is_function = is_function(alias),
                               .is_object = alias->type == STT_OBJECT,
                               .is_resolver = alias->type == STT_GNU_IFUNC,
                               .is_global = alias->obscurity < 2});
    }
}
