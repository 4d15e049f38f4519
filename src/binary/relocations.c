#include "binary/relocations.h"

#include "binary/versions.h"

enum {
    WORD = 8
};

static bool read_symbol(const struct nsp_elf *elf, const Elf64_Rela *relocation, Elf64_Sym *symbol)
{
    struct nsp_reader table = elf->files->dynamic.symbols;
    nsp_read_bytes(&table, ELF64_R_SYM(relocation->r_info) * sizeof *symbol);
    return nsp_read_record(&table, symbol, sizeof *symbol);
}

static bool is_defined(const Elf64_Sym *symbol)
{
    return symbol->st_shndx != SHN_UNDEF && symbol->st_shndx != SHN_ABS;
}

static void add_pointer(const struct nsp_elf *elf, uint64_t slot, uint64_t target,
                        struct nsp_code_pointers *pointers)
{
    if (nsp_ranges_find(&elf->code, target))
        NSP_PUSH(pointers, {slot, target});
}

static void read_explicit(const struct nsp_elf *elf, struct nsp_reader table,
                          struct nsp_code_pointers *pointers)
{
    Elf64_Rela relocation;
    Elf64_Sym symbol;
    while (nsp_read_record(&table, &relocation, sizeof relocation)) {
        uint64_t type = ELF64_R_TYPE(relocation.r_info), addend = (uint64_t)relocation.r_addend;
        if (type == R_X86_64_RELATIVE || type == R_X86_64_IRELATIVE)
            add_pointer(elf, relocation.r_offset, addend, pointers);
        else if (type == R_X86_64_64 && read_symbol(elf, &relocation, &symbol) &&
                 is_defined(&symbol))
            add_pointer(elf, relocation.r_offset, symbol.st_value + addend, pointers);
    }
}

static void add_stored(const struct nsp_elf *elf, uint64_t slot, struct nsp_code_pointers *pointers)
{
    struct nsp_reader word = nsp_elf_reader_at(elf, slot);
    uint64_t target = nsp_read_fixed(&word, WORD);
    if (!word.failed)
        add_pointer(elf, slot, target, pointers);
}

/* RELR: an even entry is a slot's address, and an odd one a bitmap of the 63 words that follow. */
static void read_packed(const struct nsp_elf *elf, struct nsp_reader table,
                        struct nsp_code_pointers *pointers)
{
    uint64_t entry = 0, next = 0;
    while (nsp_read_record(&table, &entry, sizeof entry)) {
        if (!(entry & 1)) {
            add_stored(elf, entry, pointers);
            next = entry + WORD;
            continue;
        }
        for (unsigned bit = 1; bit < 64; bit++, next += WORD)
            if (entry >> bit & 1)
                add_stored(elf, next, pointers);
    }
}

/* Scans the words of `segment` that lie wholly within [start, end). */
static void scan_words(const struct nsp_elf *elf, const struct nsp_segment *segment, uint64_t start,
                       uint64_t end, struct nsp_code_pointers *pointers)
{
    uint64_t lowest = elf->code.items[0].start, span = NSP_LAST(&elf->code).end - lowest;
    const uint8_t *data = segment->data;
    uint64_t base = segment->address;
    for (uint64_t slot = start + (-start & (WORD - 1)); slot + WORD <= end; slot += WORD) {
        uint64_t value = 0;
        memcpy(&value, data + (slot - base), WORD);
        if (NSP_UNLIKELY(value - lowest < span))
            add_pointer(elf, slot, value, pointers);
    }
}

static void scan_data(const struct nsp_elf *elf, struct nsp_code_pointers *pointers)
{
    for (size_t i = 0; i < elf->segments.count; i++) {
        const struct nsp_segment *segment = &elf->segments.items[i];
        uint64_t start = segment->address, end = start + segment->file_size;
        for (size_t j = 0; j < elf->code.count; j++) {
            const struct nsp_range *code = &elf->code.items[j];
            if (code->start >= start && code->end <= end) {
                scan_words(elf, segment, start, code->start, pointers);
                start = code->end;
            }
        }
        scan_words(elf, segment, start, end, pointers);
    }
}

void nsp_code_pointers_read(const struct nsp_elf *elf, struct nsp_code_pointers *pointers)
{
    const struct nsp_dynamic *dynamic = &elf->files->dynamic;
    if (elf->position_independent) {
        read_explicit(elf, dynamic->relocations, pointers);
        read_explicit(elf, dynamic->plt_relocations, pointers);
        read_packed(elf, dynamic->packed_relocations, pointers);
    } else if (elf->code.count) {
        scan_data(elf, pointers);
    }
}

static int compare_slots(const void *left, const void *right)
{
    const struct nsp_import *a = left, *b = right;
    return NSP_COMPARE(a->slot, b->slot);
}

static void read_imports(const struct nsp_elf *elf, struct nsp_reader table, bool in_got,
                         struct nsp_imports *imports)
{
    NSP_CLEANUP(nsp_map_deinit) struct nsp_map versions = {0};
    nsp_versions_read(elf, &versions);
    Elf64_Rela relocation;
    Elf64_Sym symbol;
    while (nsp_read_record(&table, &relocation, sizeof relocation)) {
        uint64_t type = ELF64_R_TYPE(relocation.r_info);
        bool wanted =
            in_got ? type == R_X86_64_JUMP_SLOT || type == R_X86_64_GLOB_DAT : type == R_X86_64_64;
        if (!wanted || !read_symbol(elf, &relocation, &symbol))
            continue;
        unsigned kind = ELF64_ST_TYPE(symbol.st_info);
        bool is_function = kind == STT_FUNC || kind == STT_GNU_IFUNC;
        NSP_PUSH(imports,
                 {.slot = relocation.r_offset,
                  .name = nsp_string_table_at(elf->files->dynamic.strings, symbol.st_name),
                  .version = nsp_version_of(elf, &versions, ELF64_R_SYM(relocation.r_info), NULL),
                  .definition = is_defined(&symbol) ? symbol.st_value : 0,
                  .is_function = is_function,
                  .is_data = !is_function && kind != STT_NOTYPE,
                  .is_weak = ELF64_ST_BIND(symbol.st_info) == STB_WEAK,
                  .canonical = symbol.st_shndx == SHN_UNDEF && symbol.st_value});
    }
}

void nsp_imports_read(const struct nsp_elf *elf, struct nsp_imports *imports)
{
    read_imports(elf, elf->files->dynamic.relocations, true, imports);
    read_imports(elf, elf->files->dynamic.plt_relocations, true, imports);
    NSP_SORT(imports, compare_slots);
}

void nsp_imported_pointers_read(const struct nsp_elf *elf, struct nsp_imports *pointers)
{
    read_imports(elf, elf->files->dynamic.relocations, false, pointers);
}

const struct nsp_import *nsp_imports_find(const struct nsp_imports *imports, uint64_t slot)
{
    return NSP_SEARCH(imports, compare_slots, {.slot = slot});
}

/* Consumes `size` bytes if they come next. */
static bool skip(struct nsp_reader *code, const char *bytes, size_t size)
{
    return nsp_reader_left(code) >= size && !memcmp(code->data + code->offset, bytes, size) &&
           nsp_read_bytes(code, size);
}

uint64_t nsp_plt_slot(const struct nsp_elf *elf, uint64_t address)
{
    /* Without section headers, only its shape marks an entry. */
    if (address % NSP_PLT_ALIGNMENT ||
        (elf->files->main.sections.count && !nsp_ranges_find(&elf->plt, address)))
        return 0;
    struct nsp_reader code = nsp_elf_reader_at(elf, address);
    skip(&code, "\xf3\x0f\x1e\xfa", 4); /* endbr64 */
    if (skip(&code, "\x41\xbb", 2))     /* mov $index, %r11d, in mold's entries */
        nsp_read_bytes(&code, 4);
    skip(&code, "\xf2", 1);          /* bnd */
    if (!skip(&code, "\xff\x25", 2)) /* jmp *slot(%rip) */
        return 0;
    int32_t distance = (int32_t)nsp_read_fixed(&code, 4);
    return code.failed ? 0 : address + code.offset + (uint64_t)(int64_t)distance;
}
