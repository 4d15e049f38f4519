/* Recognises the few instructions whose meaning, and not just whose shape, analysis depends on. */
#pragma once

#include "x86/decode.h"

enum {
    NSP_REG_RAX = 0,
    NSP_REG_RSP = 4,
    NSP_REG_RBP = 5,
    NSP_NO_REGISTER = -1
};

static inline bool nsp_insn_is(const struct nsp_insn *insn, uint8_t opcode)
{
    return insn->opcode == opcode && insn->map == NSP_MAP_PRIMARY;
}

/* The register in the ModRM byte's middle field. */
static inline int nsp_insn_reg(const struct nsp_insn *insn, const uint8_t *code)
{
    return (code[insn->modrm_at] >> 3 & 7) | (insn->rex & 4) << 1;
}

/* The register in its last field, unless that names memory. */
static inline int nsp_insn_rm(const struct nsp_insn *insn, const uint8_t *code)
{
    uint8_t modrm = code[insn->modrm_at];
    return modrm >= 0xc0 ? (modrm & 7) | (insn->rex & 1) << 3 : NSP_NO_REGISTER;
}

/* Whether that field names memory, relative to rsp. */
static inline bool nsp_insn_addresses_stack(const struct nsp_insn *insn, const uint8_t *code)
{
    const uint8_t *operand = code + insn->modrm_at;
    return operand[0] < 0xc0 && (operand[0] & 7) == 4 && (operand[1] & 7) == NSP_REG_RSP &&
           !(insn->rex & 1);
}

static inline bool nsp_insn_is_lea(const struct nsp_insn *insn)
{
    return nsp_insn_is(insn, 0x8d);
}

/* `cmp`, of words or wider. */
static inline bool nsp_insn_is_comparison(const struct nsp_insn *insn, const uint8_t *code)
{
    return nsp_insn_is(insn, 0x39) || nsp_insn_is(insn, 0x3b) ||
           ((nsp_insn_is(insn, 0x81) || nsp_insn_is(insn, 0x83)) &&
            (nsp_insn_reg(insn, code) & 7) == 7);
}

/* Of integers, 16 bits or wider. */
static inline bool nsp_insn_is_division(const struct nsp_insn *insn, const uint8_t *code)
{
    return nsp_insn_is(insn, 0xf7) && (nsp_insn_reg(insn, code) & 7) >= 6;
}

static inline bool nsp_insn_is_int3(const struct nsp_insn *insn)
{
    return nsp_insn_is(insn, 0xcc);
}

static inline bool nsp_insn_is_filler(const struct nsp_insn *insn)
{
    return (insn->traits & NSP_INSN_NOP) || nsp_insn_is_int3(insn);
}

static inline bool nsp_insn_is_ud2(const struct nsp_insn *insn)
{
    return insn->opcode == 0x0b && insn->map == NSP_MAP_0F;
}

/* `ret`, with no immediate. */
static inline bool nsp_insn_is_plain_return(const struct nsp_insn *insn)
{
    return nsp_insn_is(insn, 0xc3);
}

/* Whether its memory operand is `disp32(,index,8)`, as in a jump through a table of addresses. */
static inline bool nsp_insn_indexes_table(const struct nsp_insn *insn, const uint8_t *code)
{
    return (code[insn->modrm_at] & 0xc7) == 0x04 && (code[insn->modrm_at + 1] & 0xc7) == 0xc5;
}

/* Whether it accesses memory at a constant address. */
static inline bool nsp_insn_reads_absolute(const struct nsp_insn *insn, const uint8_t *code)
{
    return insn->disp_size == 4 && insn->modrm_at && (code[insn->modrm_at] & 0xc7) == 0x04 &&
           code[insn->modrm_at + 1] == 0x25 && !nsp_insn_is_lea(insn);
}

static inline bool nsp_insn_uses_stack_top(const struct nsp_insn *insn, const uint8_t *code)
{
    return (code[insn->modrm_at] & 0xc7) == 0x04 && code[insn->modrm_at + 1] == 0x24 &&
           !(insn->rex & 3);
}

/* `mov %reg, (%rsp)` */
static inline bool nsp_insn_replaces_return_address(const struct nsp_insn *insn,
                                                    const uint8_t *code)
{
    return nsp_insn_is(insn, 0x89) && nsp_insn_uses_stack_top(insn, code);
}

/* `pop %reg`, or `mov (%rsp), %reg` */
static inline bool nsp_insn_takes_return_address(const struct nsp_insn *insn, const uint8_t *code)
{
    return (insn->map == NSP_MAP_PRIMARY && (insn->opcode & 0xf8) == 0x58) ||
           (nsp_insn_is(insn, 0x8b) && nsp_insn_uses_stack_top(insn, code));
}

/* How many bytes a push or a subtraction from rsp adds to the frame. */
static inline uint32_t nsp_insn_stack_growth(const struct nsp_insn *insn, const uint8_t *code)
{
    if (insn->map == NSP_MAP_PRIMARY && (insn->opcode & 0xf8) == 0x50)
        return 8;
    if ((!nsp_insn_is(insn, 0x81) && !nsp_insn_is(insn, 0x83)) || insn->rex != 0x48)
        return 0;
    int64_t amount = nsp_insn_imm(insn, code);
    if (code[insn->modrm_at] == 0xec) /* sub */
        return amount > 0 ? (uint32_t)amount : 0;
    return code[insn->modrm_at] == 0xc4 && amount < 0 ? (uint32_t)-amount : 0; /* add */
}

/* `mov %rsp, %rbp` */
static inline bool nsp_insn_sets_frame_pointer(const struct nsp_insn *insn, const uint8_t *code)
{
    return nsp_insn_is(insn, 0x89) && insn->rex == 0x48 && code[insn->modrm_at] == 0xe5;
}

/* A move to rsp from anywhere but rbp. Asked of every instruction, so its branches seldom go the
 * other way. */
static inline bool nsp_insn_loads_stack(const struct nsp_insn *insn, const uint8_t *code)
{
    unsigned modrm = code[insn->modrm_at];
    unsigned shape = (insn->opcode | (unsigned)insn->rex << 8) << 8 | modrm;
    if (__builtin_expect((shape & ~0x300c7U) == 0x488b20, false)) /* From memory. */
        return modrm < 0xc0 && insn->map == NSP_MAP_PRIMARY;
    if (__builtin_expect((shape & ~0x40038U) == 0x4889c4, false)) /* From a register. */
        return shape != 0x4889ec && insn->map == NSP_MAP_PRIMARY;
    return false;
}

/* `mov %rsp` to memory. */
static inline bool nsp_insn_stores_stack(const struct nsp_insn *insn, const uint8_t *code)
{
    return nsp_insn_is(insn, 0x89) && insn->rex & 8 && nsp_insn_reg(insn, code) == NSP_REG_RSP &&
           nsp_insn_rm(insn, code) == NSP_NO_REGISTER;
}

/* The register that it sets to the sum of two 64-bit registers, or NSP_NO_REGISTER. */
static inline int nsp_insn_sum_register(const struct nsp_insn *insn, const uint8_t *code)
{
    if (!(insn->rex & 8))
        return NSP_NO_REGISTER;
    if (nsp_insn_is(insn, 0x01))
        return nsp_insn_rm(insn, code);
    bool two_registers = nsp_insn_is_lea(insn) && (code[insn->modrm_at] & 7) == 4 &&
                         (code[insn->modrm_at + 1] & 0x38) != 0x20;
    return two_registers || nsp_insn_is(insn, 0x03) ? nsp_insn_reg(insn, code) : NSP_NO_REGISTER;
}

enum {
    NSP_RAX_KEPT = -2,
    NSP_RAX_UNKNOWN = -1
};

/* The constant that a move or a clearing xor puts in rax; NSP_RAX_UNKNOWN for another move to it;
 * else NSP_RAX_KEPT. */
static inline int64_t nsp_insn_rax_value(const struct nsp_insn *insn, const uint8_t *code)
{
    if (nsp_insn_is(insn, 0xb8) && !(insn->rex & 1))
        return (uint32_t)nsp_insn_imm(insn, code);
    if (nsp_insn_is(insn, 0xb0) && !(insn->rex & 1)) /* musl clears eax and then sets al. */
        return code[insn->imm_at];
    if (insn->map != NSP_MAP_PRIMARY || !insn->modrm_at)
        return NSP_RAX_KEPT;
    bool to_rm = nsp_insn_rm(insn, code) == NSP_REG_RAX;
    bool to_reg = nsp_insn_reg(insn, code) == NSP_REG_RAX;
    if (insn->opcode == 0xc7 && to_rm)
        return (uint32_t)nsp_insn_imm(insn, code);
    if (insn->opcode == 0x31 && to_rm && to_reg)
        return 0;
    bool loads = insn->opcode == 0x8b || insn->opcode == 0x8d || insn->opcode == 0x63;
    return (insn->opcode == 0x89 && to_rm) || (loads && to_reg) ? NSP_RAX_UNKNOWN : NSP_RAX_KEPT;
}
