/* Writes machine code before its place is known. Positions are offsets in the code; addresses are
 * link-time ones in the module that it serves. Nothing emitted here changes the flags. */
#pragma once

#include "base/bytes.h"
#include "x86/listing.h"

enum {
    NSP_JUMP_SIZE = 5,
    NSP_HOP_SIZE = 2,
    NSP_CODE_LINE = 64, /* A small loop that crosses one runs at half speed. */
    NSP_OPCODE_CALL = 0xe8,
    NSP_OPCODE_JUMP = 0xe9,
    NSP_OPCODE_NOP = 0x90,
    NSP_OPCODE_HOP = 0xeb,
    NSP_OPCODE_PUSH_RSP = 0x54,
    NSP_OPCODE_INT3 = 0xcc,
};

#define NSP_STACK_CALL 0xff, 0x54, 0x24, 0xf8 /* call *-8(%rsp) */

struct nsp_code {
    struct nsp_bytes bytes;
    /* The 32-bit fields that reach into the module, written as if the code stood at its address 0.
     */
    struct NSP_VECTOR(uint32_t) outward;
    /* For a piece that will be appended to other code: how many leading bytes only stand in for
     * that code's, and the fields that reach into them. */
    uint32_t borrowed;
    struct NSP_VECTOR(uint32_t) backward;
};

#define NSP_EMIT(code, ...)                                                                        \
    nsp_put_bytes(&(code)->bytes, (const uint8_t[]){__VA_ARGS__},                                  \
                  sizeof((const uint8_t[]){__VA_ARGS__}))

static inline uint32_t nsp_code_size(const struct nsp_code *code)
{
    return (uint32_t)code->bytes.count;
}

void nsp_code_deinit(struct nsp_code *code);

/* Moves the piece's own bytes to the end of `code`. Returns how far that moves its positions. */
uint32_t nsp_code_absorb(struct nsp_code *code, struct nsp_code *piece);

/* Adds to each outward field of `copy`, a copy of the code: the module's bias less the code's
 * address makes it ready to run. */
void nsp_code_shift(const struct nsp_code *code, uint8_t *copy, uint32_t amount);

/* Points the field that ends an instruction to a position, or to an address in the module. */
void nsp_code_aim(struct nsp_code *code, uint32_t field, uint32_t position);
void nsp_code_aim_out(struct nsp_code *code, uint32_t field, uint64_t address);

/* These return the position of a field to aim. */
uint32_t nsp_emit_jump(struct nsp_code *code);
uint32_t nsp_emit_call(struct nsp_code *code);
uint32_t nsp_emit_lea_rax(struct nsp_code *code);
uint32_t nsp_emit_push_memory(struct nsp_code *code);
uint32_t nsp_emit_jump_through(struct nsp_code *code);
uint32_t nsp_emit_compare_memory(struct nsp_code *code, int reg); /* This one sets the flags. */
/* A jump, a conditional one or a loop, in a form that reaches 2 GB. */
uint32_t nsp_emit_branch(struct nsp_code *code, const struct nsp_line *line);

/* Any instruction that is not a relative branch or call. The copy has the same length. */
void nsp_emit_copy(struct nsp_code *code, const struct nsp_line *line);

/* No-ops, up to the next NSP_CODE_LINE. */
void nsp_emit_alignment(struct nsp_code *code);

/* `lea distance(%rsp), %rsp` */
void nsp_emit_move_stack(struct nsp_code *code, int32_t distance);

/* Always 5 bytes. */
void nsp_emit_push(struct nsp_code *code, uint32_t value);

/* Pushes the target of an indirect jump, when rsp is `depth` lower than it was there. */
void nsp_emit_push_target(struct nsp_code *code, const struct nsp_line *line, int32_t depth);

/* Loads the target of a call of either kind into rax. */
void nsp_emit_load_target(struct nsp_code *code, const struct nsp_line *line);
