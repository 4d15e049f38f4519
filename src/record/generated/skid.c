#include "record/generated/skid.h"

#include "record/generated/loop_chain.h"

/* It is interrupted between its repeats, with its own address. */
static bool is_repeated(const struct nsp_line *line)
{
    return line->insn.traits & NSP_INSN_SLOW && line->insn.map == NSP_MAP_PRIMARY &&
           line->insn.opcode >= 0xa4 && line->insn.opcode <= 0xaf;
}

static void follow_chain(const struct nsp_line *lines, size_t count, int16_t *lengths)
{
    size_t holders[NSP_LONGEST_CHAINED_LOOP];
    if (!nsp_loop_find_holders(lines, count, holders))
        return;
    for (size_t i = 0, before = count - 1; i < count; before = i++)
        if (holders[before] != before && (!i || lengths[lines[i].address]))
            lengths[lines[i].address] =
                (int16_t)(lines[i].address - lines[holders[before]].address);
}

static void follow_chains(const struct nsp_listing *listing, int16_t *lengths)
{
    const struct nsp_line *first = listing->items; /* The earliest that a simple loop can have. */
    NSP_EACH (line, listing) {
        bool jumps = line->insn.flow == NSP_FLOW_BRANCH || line->insn.flow == NSP_FLOW_JUMP;
        uint64_t target = jumps ? nsp_line_target(line) : UINT64_MAX;
        if (target < line->address) {
            const struct nsp_line *head =
                first + nsp_lines_find(first, (size_t)(line - first) + 1, target);
            if (head->address == target)
                follow_chain(head, (size_t)(line - head) + 1, lengths);
        }
        if (target < line->address || (!jumps && line->insn.flow != NSP_FLOW_NEXT))
            first = line + 1;
    }
}

int16_t *nsp_skid_lengths(const uint8_t *code, size_t size)
{
    int16_t *lengths = nsp_alloc(size + 1, sizeof *lengths);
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
    follow_chains(&listing, lengths);
    return lengths;
}

int nsp_skid_back(struct nsp_skid *skid, const struct nsp_jit_code *code, uint64_t offset)
{
    if (!code->bytes || !code->line_count)
        return 0;
    int16_t *lengths = nsp_map_get_pointer(&skid->lengths, (uintptr_t)code);
    if (!lengths) {
        lengths = nsp_skid_lengths(code->bytes, code->size);
        nsp_map_put(&skid->lengths, (uintptr_t)code, (uintptr_t)lengths);
    }
    return lengths[offset];
}
