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

/* The same, and quicker, for code that has decoded before. `starts` has a bit for each address at
 * which an instruction does, from the bit `first` on, and eight bytes to spare. */
void nsp_listing_append_again(struct nsp_listing *listing, const uint8_t *code, uint64_t start,
                              uint64_t end, const uint8_t *starts, uint64_t first);

struct nsp_line_numbers NSP_VECTOR(uint32_t);

/* Appends the index of each line from `first` on after which control does not simply go on. A loop
 * over these mispredicts far fewer branches than one that tests every line. */
static inline void nsp_listing_find_transfers(const struct nsp_listing *listing, size_t first,
                                              struct nsp_line_numbers *transfers)
{
    size_t count = listing->count;
    NSP_RESERVE(transfers, count - first);
    uint32_t *next = transfers->items + transfers->count;
    for (size_t i = first; i < count; i++) {
        *next = (uint32_t)i;
        next += listing->items[i].insn.flow != NSP_FLOW_NEXT;
    }
    transfers->count = (size_t)(next - transfers->items);
}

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
