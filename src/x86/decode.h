/* Decodes what patching needs to know of an instruction: its length, where control goes next, and
 * which of its bytes depend on where it stands. Thread-safe. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum nsp_flow {
    NSP_FLOW_NEXT,          /* Falls through. */
    NSP_FLOW_BRANCH,        /* jcc */
    NSP_FLOW_LOOP,          /* loop, loope, loopne, jrcxz, jecxz: these have only an 8-bit form. */
    NSP_FLOW_JUMP,          /* jmp rel */
    NSP_FLOW_JUMP_INDIRECT, /* jmp r/m64 */
    NSP_FLOW_CALL,          /* call rel */
    NSP_FLOW_CALL_INDIRECT, /* call r/m64 */
    NSP_FLOW_RETURN,        /* Near ret, with or without an immediate. */
    NSP_FLOW_SYSCALL,       /* syscall */
    NSP_FLOW_TRAP,          /* int3, int n, int1, ud0, ud1, ud2, hlt */
    NSP_FLOW_TRANSACTION,   /* xbegin: falls through, or aborts to its target. */
    NSP_FLOW_FAR, /* Far transfers, iret, sysenter, sysret, and branches of 16-bit size. */
};

enum nsp_insn_trait {
    NSP_INSN_NOP = 1 << 0,   /* 90 and 0F 1F, with any prefixes that leave them no-ops. */
    NSP_INSN_ENDBR = 1 << 1, /* endbr64 */
    NSP_INSN_RIP = 1 << 2,   /* Has a rip-relative memory operand. */
    /* May take far longer than a clock read: rep strings, lock and xchg with memory, fences, pause,
     * cpuid, rdtsc, rdrand, the xsave family, cache flushes, waits, x87 transcendentals, I/O. */
    NSP_INSN_SLOW = 1 << 3,
    NSP_INSN_GS = 1 << 4, /* Has a gs prefix, or is rdgsbase or wrgsbase. */
    /* Never in user code (port I/O, cli, sti, privileged instructions other than hlt), so a sign
     * that these bytes are data. */
    NSP_INSN_PRIVILEGED = 1 << 5,
};

enum nsp_opcode_map {
    NSP_MAP_PRIMARY,
    NSP_MAP_0F,
    NSP_MAP_OTHER, /* 0F 38, 0F 3A, and anything VEX, EVEX, XOP or 3DNow! */
};

/* Positions count from the instruction's first byte; 0 means that it has no such field. */
struct nsp_insn {
    uint8_t length;
    uint8_t flow;     /* enum nsp_flow */
    uint8_t traits;   /* enum nsp_insn_trait */
    uint8_t modrm_at; /* 0 in NSP_MAP_OTHER. */
    /* The memory operand's displacement: 0, 1 or 4 bytes, or 8 for moffs. */
    uint8_t disp_at, disp_size;
    /* The first immediate. For a relative branch, its distance. */
    uint8_t imm_at, imm_size;
    uint8_t map;         /* enum nsp_opcode_map */
    uint8_t opcode, rex; /* 0 in NSP_MAP_OTHER. */
};

/* False if the `size` bytes at `code` do not start with a whole, valid 64-bit instruction. */
bool nsp_insn_decode(const uint8_t *code, size_t size, struct nsp_insn *insn);

/* The signed little-endian field of 0, 1, 2, 4 or 8 bytes at `field`. */
static inline int64_t nsp_insn_field(const uint8_t *field, unsigned size)
{
    if (size == 1)
        return (int8_t)*field;
    int32_t word = 0;
    if (size == 4) {
        __builtin_memcpy(&word, field, 4);
        return word;
    }
    int64_t quad = 0;
    if (size == 8)
        __builtin_memcpy(&quad, field, 8);
    return size == 2 ? (int16_t)(field[0] | field[1] << 8) : quad;
}

static inline int64_t nsp_insn_disp(const struct nsp_insn *insn, const uint8_t *code)
{
    return nsp_insn_field(code + insn->disp_at, insn->disp_size);
}

static inline int64_t nsp_insn_imm(const struct nsp_insn *insn, const uint8_t *code)
{
    return nsp_insn_field(code + insn->imm_at, insn->imm_size);
}

/* Whether the immediate is the distance from the instruction's end to a target. */
static inline bool nsp_insn_is_relative(const struct nsp_insn *insn)
{
    return 1U << insn->flow & (1U << NSP_FLOW_BRANCH | 1U << NSP_FLOW_LOOP | 1U << NSP_FLOW_JUMP |
                               1U << NSP_FLOW_CALL | 1U << NSP_FLOW_TRANSACTION);
}

static inline bool nsp_insn_is_call(const struct nsp_insn *insn)
{
    return insn->flow == NSP_FLOW_CALL || insn->flow == NSP_FLOW_CALL_INDIRECT;
}

/* Whether control can never reach the next instruction from this one. A trap can: a handler may
 * step over it. */
static inline bool nsp_insn_ends_flow(const struct nsp_insn *insn)
{
    return insn->flow == NSP_FLOW_JUMP || insn->flow == NSP_FLOW_JUMP_INDIRECT ||
           insn->flow == NSP_FLOW_RETURN;
}
