#include "record/generated/skid.h"

#include "x86/listing.h"

/* It is interrupted between its repeats, with its own address. */
static bool is_repeated(const struct nsp_line *line)
{
    return line->insn.traits & NSP_INSN_SLOW && line->insn.map == NSP_MAP_PRIMARY &&
           line->insn.opcode >= 0xa4 && line->insn.opcode <= 0xaf;
}

uint8_t *nsp_skid_lengths(const uint8_t *code, size_t size)
{
    uint8_t *lengths = nsp_alloc(size + 1, 1);
    NSP_AUTO_VECTOR struct nsp_listing listing = {0};
    nsp_listing_append(&listing, code, 0, size);
    NSP_EACH (line, &listing)
        if (line->insn.flow == NSP_FLOW_NEXT || line->insn.flow == NSP_FLOW_BRANCH)
            lengths[nsp_line_end(line)] = line->insn.length;
    NSP_EACH (line, &listing) {
        if (nsp_insn_is_relative(&line->insn) && nsp_line_target(line) < size)
            lengths[nsp_line_target(line)] = 0;
        else if (is_repeated(line))
            lengths[line->address] = 0;
    }
    /* Compilers branch round one for its special cases, but the time is the division's. */
    NSP_EACH (line, &listing)
        if (nsp_insn_is_division(&line->insn, line->code))
            lengths[nsp_line_end(line)] = line->insn.length;
    return lengths;
}

unsigned nsp_skid_back(struct nsp_skid *skid, const struct nsp_jit_code *code, uint64_t offset)
{
    if (!code->bytes || !code->line_count)
        return 0;
    uint8_t *lengths = nsp_map_get_pointer(&skid->lengths, (uintptr_t)code);
    if (!lengths) {
        lengths = nsp_skid_lengths(code->bytes, code->size);
        nsp_map_put(&skid->lengths, (uintptr_t)code, (uintptr_t)lengths);
    }
    return lengths[offset];
}
