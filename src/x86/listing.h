/* A stretch of code, decoded. */
#pragma once

#include "base/vector.h"
#include "x86/idioms.h"

struct nsp_line {
    uint64_t address;
    const uint8_t *code;
    struct nsp_insn insn;
};
struct nsp_listing NSP_VECTOR(struct nsp_line);

/* Appends the instructions from `start`, whose bytes are at `code`, to `end`. Returns where it
 * stopped: before `end` if the bytes there are no instruction. */
uint64_t nsp_listing_append(struct nsp_listing *listing, const uint8_t *code, uint64_t start,
                            uint64_t end);

static inline uint64_t nsp_line_end(const struct nsp_line *line)
{
    return line->address + line->insn.length;
}

/* Of a relative branch or call. */
static inline uint64_t nsp_line_target(const struct nsp_line *line)
{
    return nsp_line_end(line) + (uint64_t)nsp_insn_imm(&line->insn, line->code);
}

/* Of a rip-relative operand. */
static inline uint64_t nsp_line_operand(const struct nsp_line *line)
{
    return nsp_line_end(line) + (uint64_t)nsp_insn_disp(&line->insn, line->code);
}

/* The index of the last of `count` lines that starts at or before `address`, else 0. */
static inline size_t nsp_lines_find(const struct nsp_line *lines, size_t count, uint64_t address)
{
    return nsp_last_at_most(lines, count, sizeof *lines, address);
}
