/* Interprets call frame instructions, following only the CFA and the return address. */
#include <dwarf.h>

#include "binary/eh_records.h"

enum {
    DWARF_RSP = 7,
    MAX_REMEMBERED = 32
};

enum return_rule {
    RETURN_UNDEFINED,
    RETURN_BELOW_CFA,
    RETURN_ELSEWHERE
};

struct rules {
    uint64_t cfa_offset;
    bool cfa_from_rsp;
    enum return_rule return_address;
};

struct machine {
    const struct nsp_cie *cie;
    uint64_t location;
    struct rules rules;
    enum return_rule initial_return; /* What DW_CFA_restore goes back to. */
    struct rules *remembered;        /* MAX_REMEMBERED of them. */
    size_t depth;
};

static void set_rule(struct machine *machine, uint64_t reg, enum return_rule rule)
{
    if (reg == machine->cie->return_register)
        machine->rules.return_address = rule;
}

/* Unsigned, so that damaged input wraps. */
static uint64_t scale(const struct machine *machine, uint64_t factored)
{
    return factored * (uint64_t)machine->cie->data_alignment;
}

static void set_saved(struct machine *machine, uint64_t reg, uint64_t factored)
{
    set_rule(machine, reg,
             scale(machine, factored) == (uint64_t)-8 ? RETURN_BELOW_CFA : RETURN_ELSEWHERE);
}

/* The instructions whose first operand is the register that they give a rule. */
static bool step_register(struct machine *machine, uint8_t opcode, struct nsp_reader *bytes)
{
    uint64_t reg = nsp_read_uleb(bytes);
    switch (opcode) {
    case DW_CFA_offset_extended:
    case DW_CFA_offset_extended_sf:
        set_saved(machine, reg, nsp_read_leb(bytes, opcode == DW_CFA_offset_extended_sf));
        return true;
    case DW_CFA_GNU_negative_offset_extended:
        set_saved(machine, reg, -nsp_read_uleb(bytes));
        return true;
    case DW_CFA_restore_extended:
        set_rule(machine, reg, machine->initial_return);
        return true;
    case DW_CFA_undefined:
        set_rule(machine, reg, RETURN_UNDEFINED);
        return true;
    case DW_CFA_same_value:
        break;
    case DW_CFA_register:
    case DW_CFA_val_offset:
    case DW_CFA_val_offset_sf:
        nsp_read_uleb(bytes);
        break;
    case DW_CFA_expression:
    case DW_CFA_val_expression:
        nsp_read_bytes(bytes, nsp_read_uleb(bytes));
        break;
    default:
        return false;
    }
    set_rule(machine, reg, RETURN_ELSEWHERE);
    return true;
}

static bool step(struct machine *machine, struct nsp_eh_reader *program)
{
    struct nsp_reader *bytes = &program->bytes;
    struct rules *rules = &machine->rules;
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
        set_saved(machine, operand, nsp_read_uleb(bytes));
        return true;
    case DW_CFA_restore:
        set_rule(machine, operand, machine->initial_return);
        return true;
    case DW_CFA_def_cfa:
        rules->cfa_from_rsp = nsp_read_uleb(bytes) == DWARF_RSP;
        /* fall through */
    case DW_CFA_def_cfa_offset:
        rules->cfa_offset = nsp_read_uleb(bytes);
        return true;
    case DW_CFA_def_cfa_sf:
        rules->cfa_from_rsp = nsp_read_uleb(bytes) == DWARF_RSP;
        /* fall through */
    case DW_CFA_def_cfa_offset_sf:
        rules->cfa_offset = scale(machine, (uint64_t)nsp_read_sleb(bytes));
        return true;
    case DW_CFA_def_cfa_register:
        rules->cfa_from_rsp = nsp_read_uleb(bytes) == DWARF_RSP;
        return true;
    case DW_CFA_def_cfa_expression:
        rules->cfa_from_rsp = false;
        nsp_read_bytes(bytes, nsp_read_uleb(bytes));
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

enum nsp_stack_top nsp_fde_stack_top(const struct nsp_elf *elf, const struct nsp_fde *fde,
                                     uint64_t address)
{
    struct nsp_cie cie = {0};
    struct nsp_fde stored;
    struct nsp_eh_reader instructions;
    if (!nsp_eh_read_fde(elf, fde->entry, &cie, &stored, &instructions) ||
        !nsp_range_holds(stored.range, address))
        return NSP_STACK_UNKNOWN;

    struct rules remembered[MAX_REMEMBERED];
    struct machine machine = {
        .cie = &cie, .location = stored.range.start, .remembered = remembered};
    if (!run_to(&machine, cie.instructions, address))
        return NSP_STACK_UNKNOWN;
    machine.initial_return = machine.rules.return_address;
    if (!run_to(&machine, instructions, address) ||
        machine.rules.return_address == RETURN_UNDEFINED)
        return NSP_STACK_UNKNOWN;
    bool bare = machine.rules.cfa_from_rsp && machine.rules.cfa_offset == 8 &&
                machine.rules.return_address == RETURN_BELOW_CFA;
    return bare ? NSP_STACK_RETURN_ADDRESS : NSP_STACK_FRAME;
}
