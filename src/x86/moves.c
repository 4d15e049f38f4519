#include "x86/moves.h"

#include "x86/registers.h"

static struct nsp_register_move move(enum nsp_move_kind kind, int reg, int base, int64_t amount)
{
    return (struct nsp_register_move){(uint8_t)kind, (uint8_t)reg, (uint8_t)base, (int32_t)amount};
}

static struct nsp_register_move changing(uint64_t registers)
{
    return move((uint16_t)registers ? NSP_MOVE_OTHER : NSP_MOVE_NONE, 0, 0, (uint16_t)registers);
}

/* The register of a memory operand that is just that plus a constant. */
static int plain_base(const struct nsp_insn *insn, const uint8_t *code)
{
    uint8_t field = code[insn->modrm_at], mode = field >> 6;
    if (mode == 3 || (code[0] & 0xf0) != 0x40) /* Any other prefix changes the address. */
        return NSP_NO_REGISTER;
    if ((field & 7) == 4) {
        field = code[insn->modrm_at + 1];
        if ((field >> 3 & 7) != 4 || insn->rex & 2)
            return NSP_NO_REGISTER;
    }
    return mode == 0 && (field & 7) == 5 ? NSP_NO_REGISTER : (field & 7) | (insn->rex & 1) << 3;
}

static struct nsp_register_move stack_move(const struct nsp_insn *insn, const uint8_t *code)
{
    int named = (insn->opcode & 7) | (insn->rex & 1) << 3;
    switch (insn->opcode) {
    case 0x50 ... 0x57:
        return move(NSP_MOVE_PUSH, named, 0, 0);
    case 0x58 ... 0x5f:
        return move(NSP_MOVE_POP, named, 0, 0);
    case 0x68:
    case 0x6a:
    case 0x9c:
        return move(NSP_MOVE_PUSH, NSP_MOVE_NO_REGISTER, 0, 0);
    case 0xff:
        return move((nsp_insn_reg(insn, code) & 7) == 6 ? NSP_MOVE_PUSH : NSP_MOVE_NONE,
                    NSP_MOVE_NO_REGISTER, 0, 0);
    case 0x8f:
    case 0x9d:
        return move(NSP_MOVE_POP, NSP_MOVE_NO_REGISTER, 0, 0);
    case 0xc9:
        return move(NSP_MOVE_LEAVE, 0, 0, 0);
    default:
        return changing(0);
    }
}

static struct nsp_register_move wide_move(const struct nsp_insn *insn, const uint8_t *code)
{
    int reg = nsp_insn_reg(insn, code), other = nsp_insn_rm(insn, code);
    int base = plain_base(insn, code);
    bool is_direct = other != NSP_NO_REGISTER;
    if (!is_direct && base == NSP_NO_REGISTER)
        return changing(0);
    int64_t displacement = nsp_insn_disp(insn, code), constant = nsp_insn_imm(insn, code);
    switch (insn->opcode) {
    case 0x89:
        return is_direct ? move(NSP_MOVE_SUM, other, reg, 0)
                         : move(NSP_MOVE_STORE, reg, base, displacement);
    case 0x8b:
        return is_direct ? move(NSP_MOVE_SUM, reg, other, 0)
                         : move(NSP_MOVE_LOAD, reg, base, displacement);
    case 0x8d:
        return move(NSP_MOVE_SUM, reg, base, displacement);
    case 0x81:
    case 0x83:
        if (is_direct && (reg & 7) == 4)
            return move(NSP_MOVE_MASK, other, 0, constant);
        if (is_direct && ((reg & 7) == 0 || (reg & 7) == 5) && constant != INT32_MIN)
            return move(NSP_MOVE_SUM, other, other, reg & 7 ? -constant : constant);
        return changing(0);
    default:
        return changing(0);
    }
}

struct nsp_register_move nsp_register_move_of(const struct nsp_line *line)
{
    const struct nsp_insn *insn = &line->insn;
    if (nsp_insn_is_call(insn))
        return changing(NSP_SCRATCH_REGISTERS);
    if (insn->flow != NSP_FLOW_NEXT)
        return changing(0);
    struct nsp_register_move found = {0};
    if (insn->map == NSP_MAP_PRIMARY)
        found = stack_move(insn, line->code);
    if (!found.kind && insn->map == NSP_MAP_PRIMARY && insn->modrm_at && insn->rex & 8)
        found = wide_move(insn, line->code);
    if (found.kind)
        return found;
    struct nsp_register_use use = {0};
    nsp_register_use_add(&use, line);
    return changing(use.written);
}
