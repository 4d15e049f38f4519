#include "binary/eh_rules.h"

#include <dwarf.h>

#include "binary/eh_records.h"

enum {
    MAX_REMEMBERED = 32
};

struct machine {
    const struct nsp_cie *cie;
    uint64_t location;
    struct nsp_frame_rules *rules;
    const struct nsp_frame_rules *initial; /* What DW_CFA_restore goes back to, or NULL. */
    struct nsp_frame_rules *remembered;    /* MAX_REMEMBERED of them. */
    size_t depth;
};

/* NSP_DWARF_REGISTERS or more for one that is not followed. */
static uint64_t column_of(const struct machine *machine, uint64_t reg)
{
    if (reg == machine->cie->return_register)
        return NSP_DWARF_RIP;
    return reg == NSP_DWARF_RIP ? NSP_DWARF_REGISTERS : reg;
}

static void set_rule(struct machine *machine, uint64_t reg, struct nsp_rule rule)
{
    uint64_t column = column_of(machine, reg);
    if (column < NSP_DWARF_REGISTERS)
        machine->rules->registers[column] = rule;
}

static void restore_rule(struct machine *machine, uint64_t reg)
{
    uint64_t column = column_of(machine, reg);
    if (column < NSP_DWARF_REGISTERS && machine->initial)
        machine->rules->registers[column] = machine->initial->registers[column];
}

/* Unsigned, so that damaged input wraps. */
static uint64_t scale(const struct machine *machine, uint64_t factored)
{
    return factored * (uint64_t)machine->cie->data_alignment;
}

static void set_offset(struct machine *machine, uint64_t reg, enum nsp_rule_kind kind,
                       uint64_t factored)
{
    set_rule(machine, reg, (struct nsp_rule){.kind = kind, .offset = scale(machine, factored)});
}

static uint8_t read_register(struct nsp_reader *bytes)
{
    uint64_t reg = nsp_read_uleb(bytes);
    return (uint8_t)NSP_MIN(reg, NSP_DWARF_REGISTERS);
}

static struct nsp_rule read_expression(struct nsp_reader *bytes, enum nsp_rule_kind kind)
{
    uint32_t size = (uint32_t)nsp_read_uleb(bytes);
    return (struct nsp_rule){.kind = kind, .size = size, .expression = nsp_read_bytes(bytes, size)};
}

/* The instructions whose first operand is the register that they give a rule. */
static bool step_register(struct machine *machine, uint8_t opcode, struct nsp_reader *bytes)
{
    uint64_t reg = nsp_read_uleb(bytes);
    switch (opcode) {
    case DW_CFA_offset_extended:
    case DW_CFA_offset_extended_sf:
        set_offset(machine, reg, NSP_RULE_AT_OFFSET,
                   nsp_read_leb(bytes, opcode == DW_CFA_offset_extended_sf));
        return true;
    case DW_CFA_GNU_negative_offset_extended:
        set_offset(machine, reg, NSP_RULE_AT_OFFSET, -nsp_read_uleb(bytes));
        return true;
    case DW_CFA_val_offset:
    case DW_CFA_val_offset_sf:
        set_offset(machine, reg, NSP_RULE_OFFSET,
                   nsp_read_leb(bytes, opcode == DW_CFA_val_offset_sf));
        return true;
    case DW_CFA_restore_extended:
        restore_rule(machine, reg);
        return true;
    case DW_CFA_undefined:
        set_rule(machine, reg, (struct nsp_rule){.kind = NSP_RULE_UNDEFINED});
        return true;
    case DW_CFA_same_value:
        set_rule(machine, reg, (struct nsp_rule){.kind = NSP_RULE_SAME});
        return true;
    case DW_CFA_register:
        set_rule(machine, reg,
                 (struct nsp_rule){.kind = NSP_RULE_REGISTER, .base = read_register(bytes)});
        return true;
    case DW_CFA_expression:
        set_rule(machine, reg, read_expression(bytes, NSP_RULE_AT_EXPRESSION));
        return true;
    case DW_CFA_val_expression:
        set_rule(machine, reg, read_expression(bytes, NSP_RULE_EXPRESSION));
        return true;
    default:
        return false;
    }
}

/* Hand-written code comes back from an expression to a register, and expects the old offset. */
static void set_cfa_expression(struct nsp_rule *cfa, struct nsp_reader *bytes)
{
    uint64_t offset = cfa->offset;
    *cfa = read_expression(bytes, NSP_RULE_EXPRESSION);
    cfa->offset = offset;
}

static void set_cfa_register(struct nsp_rule *cfa, struct nsp_reader *bytes)
{
    cfa->kind = NSP_RULE_REGISTER;
    cfa->base = read_register(bytes);
}

static bool step(struct machine *machine, struct nsp_eh_reader *program)
{
    struct nsp_reader *bytes = &program->bytes;
    struct nsp_frame_rules *rules = machine->rules;
    uint8_t opcode = (uint8_t)nsp_read_fixed(bytes, 1), operand = opcode & 0x3f;
    switch (opcode & 0xc0 ? opcode & 0xc0 : opcode) {
    case DW_CFA_advance_loc:
        machine->location += operand * machine->cie->code_alignment;
        return true;
    case DW_CFA_advance_loc1:
    case DW_CFA_advance_loc2:
    case DW_CFA_advance_loc4:
        machine->location += nsp_read_fixed(bytes, 1U << (opcode - DW_CFA_advance_loc1)) *
                             machine->cie->code_alignment;
        return true;
    case DW_CFA_set_loc:
        machine->location = nsp_eh_read_pointer(program, machine->cie->address_encoding);
        return true;
    case DW_CFA_offset:
        set_offset(machine, operand, NSP_RULE_AT_OFFSET, nsp_read_uleb(bytes));
        return true;
    case DW_CFA_restore:
        restore_rule(machine, operand);
        return true;
    case DW_CFA_def_cfa:
        set_cfa_register(&rules->cfa, bytes);
        /* fall through */
    case DW_CFA_def_cfa_offset:
        rules->cfa.offset = nsp_read_uleb(bytes);
        return true;
    case DW_CFA_def_cfa_sf:
        set_cfa_register(&rules->cfa, bytes);
        /* fall through */
    case DW_CFA_def_cfa_offset_sf:
        rules->cfa.offset = scale(machine, (uint64_t)nsp_read_sleb(bytes));
        return true;
    case DW_CFA_def_cfa_register:
        set_cfa_register(&rules->cfa, bytes);
        return true;
    case DW_CFA_def_cfa_expression:
        set_cfa_expression(&rules->cfa, bytes);
        return true;
    case DW_CFA_remember_state:
        if (machine->depth == MAX_REMEMBERED)
            return false;
        machine->remembered[machine->depth++] = *rules;
        return true;
    case DW_CFA_restore_state:
        if (!machine->depth)
            return false;
        *rules = machine->remembered[--machine->depth];
        return true;
    case DW_CFA_GNU_args_size:
        nsp_read_uleb(bytes);
        return true;
    case DW_CFA_nop:
        return true;
    default:
        return step_register(machine, opcode, bytes);
    }
}

static bool run_to(struct machine *machine, struct nsp_eh_reader program, uint64_t address)
{
    while (nsp_reader_left(&program.bytes) && machine->location <= address)
        if (!step(machine, &program))
            return false;
    return !program.bytes.failed;
}

bool nsp_fde_rules(const struct nsp_eh_section *section, const struct nsp_fde *fde,
                   uint64_t address, struct nsp_frame_rules *rules)
{
    struct nsp_cie cie = {0};
    struct nsp_fde stored;
    struct nsp_eh_reader instructions;
    if (!nsp_eh_read_fde(section, fde->entry, &cie, &stored, &instructions) ||
        !nsp_range_holds(stored.range, address))
        return false;

    *rules =
        (struct nsp_frame_rules){.cfa.kind = NSP_RULE_UNDEFINED, .signal_frame = cie.signal_frame};
    rules->registers[NSP_DWARF_RIP].kind = NSP_RULE_UNDEFINED;
    struct nsp_frame_rules remembered[MAX_REMEMBERED];
    struct machine machine = {&cie, stored.range.start, rules, NULL, remembered, 0};
    if (!run_to(&machine, cie.instructions, address))
        return false;
    struct nsp_frame_rules initial = *rules;
    machine.initial = &initial;
    return run_to(&machine, instructions, address);
}

enum nsp_stack_top nsp_fde_stack_top(const struct nsp_elf *elf, const struct nsp_fde *fde,
                                     uint64_t address)
{
    struct nsp_eh_section section = nsp_eh_section_at(elf, fde->entry);
    struct nsp_frame_rules rules;
    const struct nsp_rule *of_return = &rules.registers[NSP_DWARF_RIP];
    if (!nsp_fde_rules(&section, fde, address, &rules) || of_return->kind == NSP_RULE_UNDEFINED)
        return NSP_STACK_UNKNOWN;
    bool bare = rules.cfa.kind == NSP_RULE_REGISTER && rules.cfa.base == NSP_DWARF_RSP &&
                rules.cfa.offset == 8 && of_return->kind == NSP_RULE_AT_OFFSET &&
                of_return->offset == (uint64_t)-8;
    return bare ? NSP_STACK_RETURN_ADDRESS : NSP_STACK_FRAME;
}
