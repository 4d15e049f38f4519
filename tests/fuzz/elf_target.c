/* An input is a program or a library. It is analysed and planned, and never run. */
#include <elf.h>

#include "binary/code_owners.h"
#include "binary/dynamic_symbols.h"
#include "binary/exports.h"
#include "binary/lookup.h"
#include "binary/prototypes.h"
#include "binary/source_map.h"
#include "commands.h"
#include "inspect/anatomy.h"
#include "instrument/options.h"
#include "mutations.h"
#include "unwind/table.h"

enum {
    MOST_ADDRESSES = 64, /* That are looked up. */
    STACK = 0x7000,
};

static void unwind_from(struct nsp_unwind_table *table, uint64_t address)
{
    static const uint64_t words[32] = {STACK + 16, STACK + 32, 0x1100, 0x1200};
    struct nsp_stack_copy stack = {STACK, (const uint8_t *)words, sizeof words, false};
    struct nsp_unwind_cursor cursor = {.stack = &stack};
    for (unsigned i = 0; i < NSP_DWARF_REGISTERS; i++)
        nsp_unwind_set(&cursor, i, i == NSP_DWARF_RIP ? address : STACK + 8 * (i % 4));
    struct nsp_unwind_rule rule = nsp_unwind_table_rule(table, address);
    nsp_unwind_by_rule(&cursor, &rule);
}

static bool wants_all(void *context, const char *name)
{
    (void)context;
    return *name;
}

static void ignore_inlined(void *context, const char *name, const char *host)
{
    (void)context;
    FUZZ_CHECK(name && host);
}

/* As samples and instructions are. Their loops end only if each answer reaches past its address. */
static void name_addresses(const struct nsp_elf *elf, struct nsp_debug_info *info)
{
    NSP_CLEANUP(nsp_code_owners_deinit) struct nsp_code_owners owners;
    nsp_code_owners_init(&owners, elf);
    struct nsp_unwind_table *table = nsp_unwind_table_create(elf);
    NSP_AUTO_VECTOR struct nsp_inlined_parts parts = {0};
    NSP_AUTO_VECTOR struct nsp_addresses addresses = {0};
    NSP_EACH (range, &elf->plt)
        NSP_PUSH(&addresses, range->start + (range->end - range->start) / 2);
    NSP_EACH (function, &owners.functions)
        NSP_PUSH(&addresses, function->start + (function->end - function->start) / 2);
    for (size_t i = 0; i < NSP_MIN(addresses.count, MOST_ADDRESSES); i++) {
        uint64_t address = addresses.items[i];
        unwind_from(table, address);
        struct nsp_code_owner owner = nsp_code_owner_find(&owners, address);
        FUZZ_CHECK(nsp_range_holds(owner.range, address));
        if (!info)
            continue;
        struct nsp_source_position position;
        FUZZ_CHECK(nsp_source_position_at(info, address, &position) > address);
        nsp_inlined_parts_read(info, owner.entry, &parts);
    }
    nsp_unwind_table_destroy(table);
}

/* From the heap, where a sanitizer sees a read past the end. */
static bool look_things_up(struct nsp_reader input)
{
    struct nsp_elf *elf = NULL;
    if (!fuzz_passes(nsp_elf_open_bytes(input.data, input.size, "program", &elf)))
        return false;
    NSP_CLEANUP(nsp_exports_deinit) struct nsp_exports exports;
    nsp_exports_init(&exports, elf);
    nsp_exports_find(&exports, "main", "");
    NSP_AUTO_VECTOR struct nsp_dynamic_symbols symbols = {0};
    nsp_dynamic_symbols_read(elf, &symbols);
    nsp_elf_find_symbol(elf, "main");
    nsp_elf_find_export(elf, "absent");
    struct nsp_debug_info *info = nsp_debug_info_open_with_locations(elf);
    name_addresses(elf, info);
    if (info) {
        nsp_debug_info_find_inlined(info, wants_all, ignore_inlined, NULL);
        nsp_prototype_destroy(nsp_prototype_of_declaration(info, "strtol"));
    }
    nsp_debug_info_destroy(info);
    nsp_elf_destroy(elf);
    return true;
}

static void plan_values(void)
{
    struct nsp_options *options = nsp_options_create();
    FUZZ_CHECK(fuzz_passes(nsp_options_set(options, "args", "*")) &&
               fuzz_passes(nsp_options_set(options, "probes", "*")) &&
               fuzz_passes(nsp_options_set(options, "libcalls", NULL)) &&
               fuzz_passes(nsp_options_set(options, "function", "*")));
    struct nsp_inspection *inspection = NULL;
    fuzz_passes(nsp_inspect_file("program", &options->record, &inspection));
    nsp_inspection_destroy(inspection);
    nsp_options_destroy(options);
}

void fuzz_elf(struct nsp_reader input)
{
    if (!look_things_up(input))
        return;
    fuzz_write("program", input);
    plan_values();
    fuzz_command("list --probes --json ./program");
    fuzz_command(input.size % 2 ? "list --calls --loops --file *.c* ./program"
                                : "list --blocks ./program");
}

/* Each section is as likely as the next, however small. */
void fuzz_mutate_elf(struct nsp_bytes *input, struct fuzz_dice *dice)
{
    Elf64_Ehdr header = {0};
    memcpy(&header, input->items, NSP_MIN(input->count, sizeof header));
    Elf64_Shdr part = {.sh_size = sizeof header + (size_t)header.e_phnum * sizeof(Elf64_Phdr)};
    uint64_t at = header.e_shoff + fuzz_roll(dice, header.e_shnum) * sizeof part;
    if (!header.e_shnum || fuzz_one_in(dice, 8))
        part.sh_size = input->count;
    else if (fuzz_one_in(dice, 8))
        part = (Elf64_Shdr){.sh_offset = at, .sh_size = sizeof part};
    else if (!fuzz_one_in(dice, 16) && at < input->count && input->count - at >= sizeof part)
        memcpy(&part, input->items + at, sizeof part);
    if (part.sh_offset < input->count)
        fuzz_mutate_in_place(input->items + part.sh_offset,
                             NSP_MIN(part.sh_size, input->count - part.sh_offset), dice);
    if (fuzz_one_in(dice, 8)) /* This picks the other listing. */
        input->count % 2 ? (void)input->count-- : nsp_put_fixed(input, 0, 1);
}
