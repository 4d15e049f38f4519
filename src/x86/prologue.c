#include "x86/prologue.h"

#include "base/memory.h"

enum {
    REGISTERS = 16,
    WORD = 8,
    MOST_INSTRUCTIONS = 128,
};

/* Offsets in the frame count from the return address. */
struct machine {
    struct nsp_incoming registers[REGISTERS], vectors[REGISTERS];
    struct store {
        int64_t offset;
        uint32_t width;
        struct nsp_incoming value;
    } stores[MOST_INSTRUCTIONS];
    size_t store_count;
    int64_t rsp, rbp; /* rbp is 0 until it is the frame pointer. */
};

/* An instruction that copies between the operands of its ModRM byte. */
struct move {
    bool is_vector, to_reg;
    uint32_t width;
};

static bool has_prefix(const struct nsp_insn *insn, const uint8_t *code, uint8_t prefix)
{
    size_t opcode_size = insn->map == NSP_MAP_0F ? 2 : 1;
    return memchr(code, prefix, insn->modrm_at - opcode_size);
}

static bool read_move(const struct nsp_insn *insn, const uint8_t *code, struct move *move)
{
    uint8_t opcode = insn->opcode;
    if (!insn->modrm_at || has_prefix(insn, code, 0x64) || has_prefix(insn, code, 0x65))
        return false;
    uint32_t full = insn->rex & 8 ? WORD : has_prefix(insn, code, 0x66) ? 2 : 4;
    uint32_t real = has_prefix(insn, code, 0xf3)   ? 4
                    : has_prefix(insn, code, 0xf2) ? WORD
                                                   : 2 * WORD;
    if (insn->map == NSP_MAP_PRIMARY && ((opcode & 0xfc) == 0x88 || (opcode & 0xfe) == 0xc6))
        *move = (struct move){false, (opcode & 0xfe) == 0x8a, opcode & 1 ? full : 1}; /* mov */
    else if (insn->map == NSP_MAP_0F && (opcode & 0xf6) == 0xb6) /* movzx, movsx */
        *move = (struct move){false, true, opcode & 1 ? 2 : 1};
    else if (insn->map == NSP_MAP_0F && ((opcode & 0xfe) == 0x10 || (opcode & 0xfe) == 0x28))
        *move = (struct move){true, !(opcode & 1), real}; /* movss, movsd, movups, movaps */
    else
        return false;
    /* Without a REX prefix, the byte registers from 4 on are ah to bh. */
    return move->width > 1 || insn->rex ||
           (nsp_insn_rm(insn, code) < 4 &&
            (insn->map == NSP_MAP_0F || nsp_insn_reg(insn, code) < 4));
}

/* rsp or rbp, if the memory operand is a fixed distance from one; else NSP_NO_REGISTER. */
static int frame_base(const struct machine *machine, const struct nsp_insn *insn,
                      const uint8_t *code)
{
    const uint8_t *modrm = code + insn->modrm_at;
    if (nsp_insn_addresses_stack(insn, code))
        return (modrm[1] >> 3 & 7) == 4 && !(insn->rex & 2) ? NSP_REG_RSP : NSP_NO_REGISTER;
    bool on_rbp =
        *modrm >= 0x40 && *modrm < 0xc0 && (*modrm & 7) == NSP_REG_RBP && !(insn->rex & 1);
    return on_rbp && machine->rbp ? NSP_REG_RBP : NSP_NO_REGISTER;
}

static struct nsp_incoming load(const struct machine *machine, int64_t offset, uint32_t width)
{
    for (size_t i = machine->store_count; i-- > 0;) {
        const struct store *store = &machine->stores[i];
        if (store->offset < offset + width && offset < store->offset + store->width)
            return store->offset == offset ? store->value : (struct nsp_incoming){0};
    }
    return offset >= WORD ? (struct nsp_incoming){NSP_ARRIVED_ON_STACK, (uint32_t)offset, width}
                          : (struct nsp_incoming){0};
}

/* Any instruction of a prologue but a move. False if it is not one that is understood. */
static bool run_other(struct machine *machine, const struct nsp_insn *insn, const uint8_t *code)
{
    int target = insn->modrm_at ? nsp_insn_rm(insn, code) : NSP_NO_REGISTER;
    int operation = insn->modrm_at ? nsp_insn_reg(insn, code) & 7 : 0;
    bool masks_bool =
        nsp_insn_imm(insn, code) == 1 &&
        (nsp_insn_is(insn, 0x24) || (nsp_insn_is(insn, 0x80) && operation == 4 && target >= 0));
    if (insn->map == NSP_MAP_PRIMARY && (insn->opcode & 0xf8) == 0x50) { /* push */
        machine->rsp -= WORD;
    } else if ((nsp_insn_is(insn, 0x81) || nsp_insn_is(insn, 0x83)) && operation == 5 &&
               target == NSP_REG_RSP) {
        machine->rsp -= nsp_insn_imm(insn, code); /* sub */
    } else if (masks_bool) {                      /* and $1 */
        machine->registers[NSP_MAX(target, 0)].width = 1;
    } else if (nsp_insn_is_lea(insn) && (nsp_insn_reg(insn, code) & ~1) != NSP_REG_RSP) {
        machine->registers[nsp_insn_reg(insn, code)] = (struct nsp_incoming){0};
    } else {
        return insn->traits & (NSP_INSN_NOP | NSP_INSN_ENDBR);
    }
    return true;
}

/* False if it leaves the frame or its contents in doubt. */
static bool run_move(struct machine *machine, const struct nsp_insn *insn, const uint8_t *code,
                     struct move move)
{
    struct nsp_incoming *file = move.is_vector ? machine->vectors : machine->registers;
    int reg = nsp_insn_reg(insn, code);
    int other = nsp_insn_rm(insn, code);
    int base = frame_base(machine, insn, code);
    int64_t offset =
        (base == NSP_REG_RSP ? machine->rsp : machine->rbp) + nsp_insn_disp(insn, code);
    struct nsp_incoming value = {0};
    if (!move.to_reg && !insn->imm_size)
        value = file[reg];
    else if (move.to_reg && other != NSP_NO_REGISTER)
        value = file[other];
    else if (move.to_reg && base != NSP_NO_REGISTER)
        value = load(machine, offset, move.width);
    value.width = NSP_MIN(value.width, move.width);
    int target = move.to_reg ? reg : other;
    if (target != NSP_NO_REGISTER) {
        file[target] = value;
        return move.is_vector || (target != NSP_REG_RSP && target != NSP_REG_RBP);
    }
    machine->stores[machine->store_count++] = (struct store){offset, move.width, value};
    return base != NSP_NO_REGISTER;
}

struct nsp_incoming nsp_prologue_trace_slot(const uint8_t *code, size_t size, int base,
                                            int64_t offset)
{
    struct machine machine = {0};
    for (uint32_t i = 0; i < REGISTERS; i++) {
        machine.registers[i] = (struct nsp_incoming){NSP_ARRIVED_IN_REGISTER, i, WORD};
        machine.vectors[i] = (struct nsp_incoming){NSP_ARRIVED_IN_VECTOR, i, WORD};
    }
    struct nsp_insn insn;
    for (int i = 0; i < MOST_INSTRUCTIONS && nsp_insn_decode(code, size, &insn);
         i++, code += insn.length, size -= insn.length) {
        struct move move;
        size_t stores = machine.store_count;
        if (nsp_insn_sets_frame_pointer(&insn, code))
            machine.rbp = machine.rsp;
        else if (read_move(&insn, code, &move) ? !run_move(&machine, &insn, code, move)
                                               : !run_other(&machine, &insn, code))
            break;
        if (machine.store_count == stores)
            continue;
        /* The frame is whole once an argument is stored in it. */
        int64_t slot = (base == NSP_REG_RSP ? machine.rsp : machine.rbp) + offset;
        const struct store *store = &machine.stores[stores];
        if (slot >= WORD && store->value.kind && (base == NSP_REG_RSP || machine.rbp))
            return (struct nsp_incoming){NSP_ARRIVED_ON_STACK, (uint32_t)slot, WORD};
        if (frame_base(&machine, &insn, code) == base && store->offset == slot)
            return store->value;
    }
    return (struct nsp_incoming){0};
}
