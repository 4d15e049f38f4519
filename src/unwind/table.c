#include "unwind/table.h"

#include "base/map.h"
#include "unwind/expression.h"

enum {
    PLT_ENTRY_SIZE = 16,
    PLT_PUSH_END = 11,      /* In an entry for lazy binding, which jumps first. */
    LONGEST_ENTRY_CODE = 64 /* The loader's own has no rules. */
};

static const uint8_t kept[NSP_KEPT_REGISTERS] = {NSP_DWARF_RBX, NSP_DWARF_RBP, 12, 13, 14, 15};
#define KEPT_BY_CALLEES (1U << NSP_DWARF_RBX | 1U << NSP_DWARF_RBP | 0xfU << 12)
#define ALWAYS_KNOWN (1U << NSP_DWARF_RSP | 1U << NSP_DWARF_RIP)

struct index {
    struct nsp_eh_section section; /* Empty if the FDEs are in the file's segments. */
    struct nsp_fdes fdes;
};

struct nsp_unwind_table {
    const struct nsp_elf *elf; /* Or NULL. */
    struct index loaded, debug;
    bool has_read_debug;
    struct nsp_map general; /* By address. */
};

struct nsp_unwind_table *nsp_unwind_table_create(const struct nsp_elf *elf)
{
    struct nsp_unwind_table *table = nsp_alloc(1, sizeof *table);
    table->elf = elf;
    nsp_fdes_read(elf, &table->loaded.fdes);
    return table;
}

struct nsp_unwind_table *nsp_unwind_table_over(struct nsp_reader eh_frame, uint64_t address)
{
    struct nsp_unwind_table *table = nsp_alloc(1, sizeof *table);
    table->loaded.section = (struct nsp_eh_section){eh_frame, address, false};
    nsp_fdes_read_section(NULL, &table->loaded.section, &table->loaded.fdes);
    return table;
}

void nsp_unwind_table_destroy(struct nsp_unwind_table *table)
{
    if (!table)
        return;
    NSP_RELEASE(&table->loaded.fdes);
    NSP_RELEASE(&table->debug.fdes);
    nsp_map_free_values(&table->general);
    free(table);
}

static const struct nsp_fde *find_fde(struct nsp_unwind_table *table, uint64_t address,
                                      struct nsp_eh_section *section)
{
    const struct nsp_fde *fde = nsp_fdes_find(&table->loaded.fdes, address);
    *section =
        fde && table->elf ? nsp_eh_section_at(table->elf, fde->entry) : table->loaded.section;
    if (fde || !table->elf)
        return fde;
    if (!table->has_read_debug) {
        table->debug.section = nsp_elf_debug_frame(table->elf);
        nsp_fdes_read_section(table->elf, &table->debug.section, &table->debug.fdes);
        table->has_read_debug = true;
    }
    *section = table->debug.section;
    return nsp_fdes_find(&table->debug.fdes, address);
}

struct nsp_range nsp_unwind_table_function(struct nsp_unwind_table *table, uint64_t address)
{
    struct nsp_eh_section section;
    const struct nsp_fde *fde = find_fde(table, address, &section);
    return fde ? fde->range : (struct nsp_range){0};
}

static struct nsp_unwind_rule at_depth(int32_t depth)
{
    return (struct nsp_unwind_rule){NSP_UNWIND_PLAIN, NSP_DWARF_RSP, depth + 8, {{0}}};
}

/* From the code itself, since only some linkers write rules for it. Only lazy binding pushes: a
 * number in each entry, and then a word in the first. */
static struct nsp_unwind_rule rule_in_plt(const struct nsp_elf *elf, const struct nsp_range *plt,
                                          uint64_t address)
{
    uint64_t within = (address - plt->start) % PLT_ENTRY_SIZE;
    struct nsp_reader entry = nsp_elf_reader_at(elf, address - within);
    const uint8_t *code = nsp_read_bytes(&entry, PLT_ENTRY_SIZE);
    if (!code)
        return at_depth(0);
    if (code[0] == 0xff && code[1] == 0x35) /* push GOT+8 */
        return at_depth(within ? 16 : 8);
    bool jumps_first = code[0] == 0xff && code[1] == 0x25;
    size_t push = jumps_first ? PLT_PUSH_END - 5 : code[0] == 0xf3 ? 4 /* endbr64 */ : 0;
    return at_depth(code[push] == 0x68 && within > push ? 8 : 0);
}

static bool compact(const struct nsp_frame_rules *rules, struct nsp_unwind_rule *out)
{
    const struct nsp_rule *cfa = &rules->cfa, *of_return = &rules->registers[NSP_DWARF_RIP];
    *out = (struct nsp_unwind_rule){NSP_UNWIND_PLAIN, cfa->base, (int32_t)cfa->offset, {{0}}};
    bool fits = !rules->signal_frame && cfa->kind == NSP_RULE_REGISTER &&
                (uint64_t)out->offset == cfa->offset && of_return->kind == NSP_RULE_AT_OFFSET &&
                of_return->offset == (uint64_t)-8;
    for (size_t i = 0; i < NSP_KEPT_REGISTERS; i++) {
        const struct nsp_rule *rule = &rules->registers[kept[i]];
        out->saved[i] = (int16_t)rule->offset;
        fits &= rule->kind == NSP_RULE_SAME || (rule->kind == NSP_RULE_AT_OFFSET && rule->offset &&
                                                (uint64_t)out->saved[i] == rule->offset);
    }
    /* A hook saves others too, and its caller's rules may need them. */
    for (unsigned number = 0; number < NSP_DWARF_RIP; number++)
        fits &= KEPT_BY_CALLEES >> number & 1 || rules->registers[number].kind == NSP_RULE_SAME;
    return fits;
}

static struct nsp_unwind_rule rule_without_fde(const struct nsp_elf *elf, uint64_t address)
{
    const struct nsp_range *plt = elf ? nsp_ranges_find(&elf->plt, address) : NULL;
    if (plt)
        return rule_in_plt(elf, plt, address);
    bool is_entry = elf && elf->entry && address - elf->entry < LONGEST_ENTRY_CODE;
    return (struct nsp_unwind_rule){.form = is_entry ? NSP_UNWIND_ROOT : NSP_UNWIND_UNKNOWN};
}

struct nsp_unwind_rule nsp_unwind_table_rule(struct nsp_unwind_table *table, uint64_t address)
{
    struct nsp_eh_section section;
    struct nsp_frame_rules rules;
    struct nsp_unwind_rule rule;
    const struct nsp_fde *fde = find_fde(table, address, &section);
    if (!fde || !nsp_fde_rules(&section, fde, address, &rules))
        return rule_without_fde(table->elf, address);
    if (rules.registers[NSP_DWARF_RIP].kind == NSP_RULE_UNDEFINED)
        return (struct nsp_unwind_rule){.form = NSP_UNWIND_ROOT};
    if (compact(&rules, &rule))
        return rule;
    if (!nsp_map_get(&table->general, address))
        nsp_map_put(&table->general, address, (uintptr_t)nsp_duplicate(&rules, sizeof rules));
    return (struct nsp_unwind_rule){.form = NSP_UNWIND_GENERAL,
                                    .general = nsp_map_get_pointer(&table->general, address)};
}

/* Compilers do not say when an epilogue has popped a register. Its slot is then below the stack
 * pointer, and the register has the caller's value again. */
static bool is_popped(const struct nsp_unwind_cursor *cursor, uint64_t slot)
{
    return slot < cursor->registers[NSP_DWARF_RSP];
}

static enum nsp_unwound step_plainly(struct nsp_unwind_cursor *cursor,
                                     const struct nsp_unwind_rule *rule)
{
    if (!nsp_unwind_knows(cursor, rule->base))
        return NSP_STEP_STUCK;
    uint64_t cfa = cursor->registers[rule->base] + (uint64_t)rule->offset;
    if (cfa <= cursor->registers[NSP_DWARF_RSP] ||
        !nsp_unwind_read(cursor, cfa - 8, &cursor->registers[NSP_DWARF_RIP]))
        return NSP_STEP_STUCK;
    uint32_t known = cursor->known & (KEPT_BY_CALLEES | ALWAYS_KNOWN);
    for (size_t i = 0; i < NSP_KEPT_REGISTERS; i++) {
        uint64_t slot = cfa + (uint64_t)rule->saved[i];
        if (!rule->saved[i] || is_popped(cursor, slot))
            continue;
        bool found = nsp_unwind_read(cursor, slot, &cursor->registers[kept[i]]);
        known = (known & ~(1U << kept[i])) | (uint32_t)found << kept[i];
    }
    cursor->known = known;
    cursor->registers[NSP_DWARF_RSP] = cfa;
    cursor->is_return = true;
    return NSP_STEP_DONE;
}

/* `cfa` is NULL for its own rule. */
static bool find_value(const struct nsp_unwind_cursor *cursor, const struct nsp_rule *rule,
                       const uint64_t *cfa, unsigned number, uint64_t *value)
{
    if (rule->kind == NSP_RULE_REGISTER)
        number = rule->base;
    if (rule->kind == NSP_RULE_OFFSET || rule->kind == NSP_RULE_AT_OFFSET)
        *value = (cfa ? *cfa : 0) + rule->offset;
    else if (rule->kind == NSP_RULE_UNDEFINED ||
             (rule->kind >= NSP_RULE_EXPRESSION &&
              !nsp_unwind_evaluate(nsp_reader_over(rule->expression, rule->size), cursor, cfa,
                                   value)))
        return false;
    bool is_saved = rule->kind == NSP_RULE_AT_OFFSET || rule->kind == NSP_RULE_AT_EXPRESSION;
    if (is_saved && (number == NSP_DWARF_RIP || !is_popped(cursor, *value)))
        return nsp_unwind_read(cursor, *value, value);
    if (!is_saved && rule->kind > NSP_RULE_REGISTER)
        return true;
    if (!nsp_unwind_knows(cursor, number))
        return false;
    *value = cursor->registers[number] + (is_saved ? 0 : rule->offset);
    return true;
}

static enum nsp_unwound step_generally(struct nsp_unwind_cursor *cursor,
                                       const struct nsp_frame_rules *rules)
{
    uint64_t cfa = 0;
    if (!find_value(cursor, &rules->cfa, NULL, NSP_DWARF_RSP, &cfa))
        return NSP_STEP_STUCK;
    struct nsp_unwind_cursor caller = {.is_return = !rules->signal_frame, .stack = cursor->stack};
    for (unsigned number = 0; number < NSP_DWARF_REGISTERS; number++) {
        const struct nsp_rule *rule = &rules->registers[number];
        uint64_t value = cfa;
        if (rule->kind == NSP_RULE_SAME && !(KEPT_BY_CALLEES >> number & 1)
                ? number == NSP_DWARF_RSP
                : find_value(cursor, rule, &cfa, number, &value))
            nsp_unwind_set(&caller, number, value);
    }
    if ((caller.known & ALWAYS_KNOWN) != ALWAYS_KNOWN)
        return NSP_STEP_STUCK;
    *cursor = caller;
    return NSP_STEP_DONE;
}

enum nsp_unwound nsp_unwind_by_rule(struct nsp_unwind_cursor *cursor,
                                    const struct nsp_unwind_rule *rule)
{
    if (NSP_LIKELY(rule->form == NSP_UNWIND_PLAIN))
        return step_plainly(cursor, rule);
    if (rule->form == NSP_UNWIND_GENERAL)
        return step_generally(cursor, rule->general);
    return rule->form == NSP_UNWIND_ROOT ? NSP_STEP_ROOT : NSP_STEP_UNKNOWN;
}
