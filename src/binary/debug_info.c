#include "binary/debug_info.h"

#include <dwarf.h>

#include "base/bisect.h"
#include "base/map.h"
#include "binary/debug_entries.h"
#include "binary/elf_files.h"
#include "binary/source_files.h"

/* How far a unit has been searched. Nearly all functions lie directly in it or in a namespace, and
 * finding those skips most of its entries; the rest are nested in types or in other functions. */
enum search {
    SEARCHED_NOT,
    SEARCHED_NAMESPACES,
    SEARCHED_ALL
};

struct unit {
    Dwarf_Die die;
    enum search searched;
};

struct unit_range {
    struct nsp_range range;
    size_t unit;
};

struct nsp_debug_info {
    const struct nsp_elf *elf;
    Dwarf *dwarf;
    struct NSP_VECTOR(struct unit) units;        /* Those that have code. */
    struct NSP_VECTOR(struct unit_range) ranges; /* Sorted and disjoint. */
    struct nsp_map functions;    /* From where one or its cold part starts to its DIE's offset. */
    struct nsp_map declarations; /* From a symbol's hash to a DIE's offset. */
    bool declarations_indexed;
    struct nsp_map file_lists; /* From a Dwarf_CU to its owned struct nsp_source_files. */
    struct nsp_map paths;      /* From a hash of a Dwarf_CU and a number to an owned string. */
    char *path;                /* The last answer. */
};

/* libdw starts by decompressing every section it knows, so hide the large ones that go unread. */
static void hide_unused_sections(const struct nsp_elf_image *image, bool locations)
{
    static const char *const unused[] = {".debug_loc",     ".debug_loclists", ".debug_macro",
                                         ".debug_macinfo", ".debug_frame",    ".debug_pubnames"};
    for (size_t i = 0; i < NSP_LENGTH(unused); i++) {
        const struct nsp_section *section = nsp_elf_image_section(image, unused[i]);
        Elf_Scn *handle =
            section ? elf_getscn(image->handle, (size_t)(section - image->sections.items)) : NULL;
        GElf_Shdr header;
        if (!handle || !gelf_getshdr(handle, &header) || !(header.sh_flags & SHF_COMPRESSED))
            continue;
        bool wanted = locations && nsp_starts_with(unused[i], ".debug_loc");
        header.sh_type = wanted ? section->header.sh_type : SHT_NOBITS;
        gelf_update_shdr(handle, &header);
    }
}

static bool has_dwarf(const struct nsp_elf_image *image)
{
    return image && (nsp_elf_image_section(image, ".debug_info") ||
                     nsp_elf_image_section(image, ".zdebug_info"));
}

bool nsp_debug_info_exists(const struct nsp_elf *elf)
{
    return has_dwarf(&elf->files->main) || has_dwarf(nsp_elf_debug_file(elf));
}

static Dwarf *open_dwarf(const struct nsp_elf_image *image, bool locations)
{
    if (!has_dwarf(image))
        return NULL;
    hide_unused_sections(image, locations);
    return dwarf_begin_elf(image->handle, DWARF_C_READ, NULL);
}

bool nsp_die_next_range(const struct nsp_debug_info *info, Dwarf_Die *die,
                        struct nsp_range_cursor *at)
{
    struct nsp_range *range = &at->range;
    while ((at->offset = dwarf_ranges(die, at->offset, &at->base, &range->start, &range->end)) > 0)
        if (range->start < range->end && nsp_ranges_find(&info->elf->code, range->start))
            return true;
    return false;
}

static int compare_ranges(const void *left, const void *right)
{
    const struct unit_range *a = left, *b = right;
    return a->range.start != b->range.start ? NSP_COMPARE(a->range.start, b->range.start)
                                            : NSP_COMPARE(a->unit, b->unit);
}

/* To the next unit. One from clang before 3.5 has only a base address, so its functions are asked.
 */
/* NOLINTNEXTLINE(misc-no-recursion): its depth is capped. */
static void add_ranges(struct nsp_debug_info *info, Dwarf_Die *die, unsigned depth)
{
    for (struct nsp_range_cursor cursor = {0}; nsp_die_next_range(info, die, &cursor);)
        NSP_PUSH(&info->ranges, {cursor.range, info->units.count});
    bool looks_inside = depth ? dwarf_tag(die) == DW_TAG_namespace && depth < NSP_DEEPEST_ENTRY
                              : dwarf_hasattr(die, DW_AT_low_pc) &&
                                    !dwarf_hasattr(die, DW_AT_high_pc) &&
                                    !dwarf_hasattr(die, DW_AT_ranges);
    if (looks_inside)
        NSP_EACH_CHILD (child, die)
            add_ranges(info, child, depth + 1);
}

/* Asks each unit for its ranges, since clang writes no .debug_aranges. */
static void list_units(struct nsp_debug_info *info)
{
    Dwarf_CU *cu = NULL;
    Dwarf_Die die;
    while (!dwarf_get_units(info->dwarf, cu, &cu, NULL, NULL, &die, NULL)) {
        size_t before = info->ranges.count;
        if (die.addr)
            add_ranges(info, &die, 0);
        if (info->ranges.count > before)
            NSP_PUSH(&info->units, {die, SEARCHED_NOT});
    }
    /* Every unit that compiled an inline function may claim the one copy that the linker kept. */
    NSP_SORT(&info->ranges, compare_ranges);
    size_t kept = 0;
    NSP_EACH (entry, &info->ranges) {
        if (kept)
            entry->range.start =
                NSP_MAX(entry->range.start, info->ranges.items[kept - 1].range.end);
        if (entry->range.start < entry->range.end)
            info->ranges.items[kept++] = *entry;
    }
    info->ranges.count = kept;
}

static struct nsp_debug_info *open_info(const struct nsp_elf *elf, bool locations)
{
    Dwarf *dwarf = open_dwarf(&elf->files->main, locations);
    if (!dwarf)
        dwarf = open_dwarf(nsp_elf_debug_file(elf), locations);
    if (!dwarf)
        return NULL;
    struct nsp_debug_info *info = nsp_alloc(1, sizeof *info);
    info->elf = elf;
    info->dwarf = dwarf;
    list_units(info);
    return info;
}

struct nsp_debug_info *nsp_debug_info_open(const struct nsp_elf *elf)
{
    return open_info(elf, false);
}

struct nsp_debug_info *nsp_debug_info_open_with_locations(const struct nsp_elf *elf)
{
    return open_info(elf, true);
}

void nsp_debug_info_destroy(struct nsp_debug_info *info)
{
    if (!info)
        return;
    NSP_EACH_ENTRY (entry, &info->file_lists)
        nsp_source_files_deinit(nsp_entry_pointer(entry));
    nsp_map_free_values(&info->file_lists);
    nsp_map_free_values(&info->paths);
    nsp_map_deinit(&info->functions);
    nsp_map_deinit(&info->declarations);
    NSP_RELEASE(&info->units);
    NSP_RELEASE(&info->ranges);
    dwarf_end(info->dwarf);
    free(info->path);
    free(info);
}

static int compare_with_address(const void *key, const void *element)
{
    uint64_t address = *(const uint64_t *)key;
    const struct unit_range *entry = element;
    return address < entry->range.start ? -1 : address >= entry->range.end;
}

static struct unit *find_unit(struct nsp_debug_info *info, uint64_t address)
{
    if (!info->ranges.count)
        return NULL;
    const struct unit_range *entry = bsearch(&address, info->ranges.items, info->ranges.count,
                                             sizeof *entry, compare_with_address);
    return entry ? &info->units.items[entry->unit] : NULL;
}

/* NOLINTNEXTLINE(misc-no-recursion): its depth is capped. */
static void index_functions(struct nsp_debug_info *info, Dwarf_Die *parent, enum search search,
                            unsigned depth)
{
    if (depth > NSP_DEEPEST_ENTRY)
        return;
    NSP_EACH_CHILD (die, parent) {
        int tag = dwarf_tag(die);
        struct nsp_range_cursor cursor = {0};
        while (tag == DW_TAG_subprogram && nsp_die_next_range(info, die, &cursor))
            if (!nsp_map_get(&info->functions, cursor.range.start))
                nsp_map_put(&info->functions, cursor.range.start, dwarf_dieoffset(die));
        if (tag == DW_TAG_namespace || tag == DW_TAG_module ||
            (search == SEARCHED_ALL && tag != DW_TAG_inlined_subroutine))
            index_functions(info, die, search, depth + 1);
    }
}

static bool find_function(struct nsp_debug_info *info, struct unit *unit, uint64_t address,
                          Dwarf_Die *die)
{
    while (!nsp_map_get(&info->functions, address) && unit->searched != SEARCHED_ALL)
        index_functions(info, &unit->die, ++unit->searched, 0);
    uint64_t offset = nsp_map_get(&info->functions, address);
    return offset && dwarf_offdie(info->dwarf, offset, die);
}

const struct nsp_elf *nsp_debug_info_elf(const struct nsp_debug_info *info)
{
    return info->elf;
}

bool nsp_debug_info_definition(struct nsp_debug_info *info, uint64_t address, Dwarf_Die *die)
{
    struct unit *unit = find_unit(info, address);
    return unit && find_function(info, unit, address, die);
}

bool nsp_debug_info_unit(struct nsp_debug_info *info, uint64_t address, Dwarf_Die *die)
{
    const struct unit *unit = find_unit(info, address);
    if (unit)
        *die = unit->die;
    return unit;
}

static char *file_path(struct nsp_debug_info *info, Dwarf_CU *cu, uint64_t number)
{
    struct nsp_source_files *files = nsp_map_get_pointer(&info->file_lists, (uintptr_t)cu);
    if (!files) {
        Dwarf_Die unit;
        if (!dwarf_cu_die(cu, &unit, NULL, NULL, NULL, NULL, NULL, NULL))
            return NULL;
        files = nsp_alloc(1, sizeof *files);
        nsp_source_files_init(files, &unit);
        nsp_map_put(&info->file_lists, (uintptr_t)cu, (uintptr_t)files);
    }
    return nsp_source_files_path(files, number);
}

const char *nsp_debug_info_file(struct nsp_debug_info *info, Dwarf_CU *cu, uint64_t number)
{
    uint64_t key = (uintptr_t)cu ^ number * 0x9e3779b97f4a7c15U;
    char *path = nsp_map_get_pointer(&info->paths, key);
    if (!path && (path = file_path(info, cu, number)))
        nsp_map_put(&info->paths, key, (uintptr_t)path);
    return path;
}

static char *locate_declaration(struct nsp_debug_info *info, Dwarf_Die *function, uint32_t *line)
{
    Dwarf_Attribute file, row;
    Dwarf_Word file_number = 0, line_number = 0;
    if (dwarf_formudata(dwarf_attr_integrate(function, DW_AT_decl_file, &file), &file_number) ||
        dwarf_formudata(dwarf_attr_integrate(function, DW_AT_decl_line, &row), &line_number) ||
        !line_number)
        return NULL;
    *line = (uint32_t)line_number;
    /* After LTO the attribute lies in another unit than the code, and counts that unit's files. */
    return file_path(info, file.cu, file_number);
}

size_t nsp_line_rows_before(Dwarf_Lines *rows, size_t count, uint64_t address)
{
    return NSP_BISECT(i, count, nsp_line_row_address(rows, i) < address);
}

static char *locate_row(struct nsp_debug_info *info, struct unit *unit, Dwarf_Line *row,
                        uint32_t *line)
{
    Dwarf_Files *files = NULL;
    size_t file_number = 0;
    int number = 0;
    if (dwarf_lineno(row, &number) || number <= 0 || dwarf_line_file(row, &files, &file_number))
        return NULL;
    *line = (uint32_t)number;
    return file_path(info, unit->die.cu, file_number);
}

/* For assembly, and for builds with line tables only. Of the rows at a function's address the
 * first is its own; any others belong to what is inlined at its start. */
static char *locate_first_row(struct nsp_debug_info *info, struct unit *unit, uint64_t address,
                              uint32_t *line)
{
    Dwarf_Lines *rows = NULL;
    size_t count = 0;
    if (dwarf_getsrclines(&unit->die, &rows, &count))
        return NULL;
    for (size_t at = nsp_line_rows_before(rows, count, address);
         at < count && nsp_line_row_address(rows, at) == address; at++) {
        Dwarf_Line *row = dwarf_onesrcline(rows, at);
        bool ends_sequence = false;
        if (!dwarf_lineendsequence(row, &ends_sequence) && !ends_sequence)
            return locate_row(info, unit, row, line);
    }
    return NULL;
}

bool nsp_debug_info_locate(struct nsp_debug_info *info, uint64_t address, const char **file,
                           uint32_t *line)
{
    free(info->path);
    info->path = NULL;
    struct unit *unit = find_unit(info, address);
    if (!unit)
        return false;
    Dwarf_Die function;
    uint32_t number = 0;
    if (find_function(info, unit, address, &function))
        info->path = locate_declaration(info, &function, &number);
    if (!info->path)
        info->path = locate_first_row(info, unit, address, &number);
    if (!info->path)
        return false;
    *file = info->path;
    *line = number;
    return true;
}

bool nsp_debug_info_line(struct nsp_debug_info *info, uint64_t address, const char **file,
                         uint32_t *line)
{
    struct unit *unit = find_unit(info, address);
    Dwarf_Line *row = unit ? dwarf_getsrc_die(&unit->die, address) : NULL;
    uint32_t number = 0;
    free(info->path);
    info->path = row ? locate_row(info, unit, row, &number) : NULL;
    if (!info->path)
        return false;
    *file = info->path;
    *line = number;
    return true;
}

/* NOLINTNEXTLINE(misc-no-recursion): its depth is capped. */
static void index_declarations(struct nsp_debug_info *info, Dwarf_Die *parent, unsigned depth)
{
    if (depth > NSP_DEEPEST_ENTRY)
        return;
    NSP_EACH_CHILD (die, parent) {
        int tag = dwarf_tag(die);
        if (tag == DW_TAG_namespace || tag == DW_TAG_class_type || tag == DW_TAG_structure_type)
            index_declarations(info, die, depth + 1);
        /* gcc declares its built-in functions with no types. */
        bool typed = dwarf_haschildren(die) > 0 || dwarf_hasattr(die, DW_AT_type);
        const char *name = tag == DW_TAG_subprogram && typed &&
                                   dwarf_hasattr(die, DW_AT_external) &&
                                   dwarf_hasattr(die, DW_AT_declaration)
                               ? nsp_die_symbol(die)
                               : NULL;
        if (name && (nsp_starts_with(name, "_Z") || !depth))
            nsp_map_put(&info->declarations, nsp_map_key_of(name), dwarf_dieoffset(die));
    }
}

bool nsp_debug_info_declaration(struct nsp_debug_info *info, const char *symbol, Dwarf_Die *die)
{
    for (size_t i = 0; !info->declarations_indexed && i < info->units.count; i++)
        index_declarations(info, &info->units.items[i].die, 0);
    info->declarations_indexed = true;
    uint64_t offset = nsp_map_get(&info->declarations, nsp_map_key_of(symbol));
    return offset && dwarf_offdie(info->dwarf, offset, die);
}

struct inline_search {
    const struct nsp_debug_info *info;
    bool (*wanted)(void *context, const char *name);
    void (*found)(void *context, const char *name, const char *host);
    void *context;
    struct nsp_map answers; /* By a hash of the name, since each unit describes a function anew. */
};

static bool is_wanted(struct inline_search *search, const char *name)
{
    enum {
        NO = 1,
        YES
    };
    uint64_t hash = nsp_map_key_of(name);
    if (!nsp_map_get(&search->answers, hash))
        nsp_map_put(&search->answers, hash, search->wanted(search->context, name) ? YES : NO);
    return nsp_map_get(&search->answers, hash) == YES;
}

/* `host` is NULL outside a function that has code. */
/* NOLINTNEXTLINE(misc-no-recursion): its depth is capped. */
static void search_inlined(struct inline_search *search, Dwarf_Die *parent, const char *host,
                           unsigned depth)
{
    if (depth > NSP_DEEPEST_ENTRY)
        return;
    NSP_EACH_CHILD (die, parent) {
        int tag = dwarf_tag(die);
        const char *inner_host = host;
        if (tag == DW_TAG_subprogram) {
            struct nsp_range_cursor cursor = {0};
            inner_host =
                nsp_die_next_range(search->info, die, &cursor) ? nsp_die_symbol(die) : NULL;
        } else if (tag == DW_TAG_inlined_subroutine && host) {
            const char *name = nsp_die_symbol(die);
            if (name && is_wanted(search, name))
                search->found(search->context, name, host);
        }
        search_inlined(search, die, inner_host, depth + 1);
    }
}

void nsp_debug_info_find_inlined(struct nsp_debug_info *info,
                                 bool (*wanted)(void *context, const char *name),
                                 void (*found)(void *context, const char *name, const char *host),
                                 void *context)
{
    struct inline_search search = {info, wanted, found, context, {0}};
    NSP_EACH (unit, &info->units)
        search_inlined(&search, &unit->die, NULL, 0);
    nsp_map_deinit(&search.answers);
}
