#include "record/sampling/skid.h"

#include "record/sampling/loop_chain.h"
#include "x86/registers.h"

/* It is interrupted between its repeats, with its own address. */
static bool is_repeated(const struct nsp_line *line)
{
    return line->insn.traits & NSP_INSN_SLOW && line->insn.map == NSP_MAP_PRIMARY &&
           line->insn.opcode >= 0xa4 && line->insn.opcode <= 0xaf;
}

/* Some CPUs, such as Zen 3, give up a division for an interrupt, and so report its own address. */
static bool keeps_own_samples(const struct nsp_line *line, const struct nsp_line *before)
{
    return is_repeated(line) ||
           (nsp_insn_is_division(&line->insn, line->code) && !nsp_data_flow_of(before).is_slow);
}

/* Among a table's lengths, they mark the bytes of a loop that has not been examined. Most loops
 * never get a sample. */
enum {
    IN_LOOP = 0x4000,
    AT_HEAD = 0x2000,
};

bool nsp_skid_needs_code(const int16_t *table, uint64_t offset)
{
    return table[offset] >= IN_LOOP;
}

static void examine_loop(int16_t *table, const uint8_t *code, uint64_t offset)
{
    uint64_t start = offset;
    while (!(table[start] & AT_HEAD))
        start--;
    uint64_t end = start;
    do
        table[end++] &= AT_HEAD - 1;
    while (nsp_skid_needs_code(table, end) && !(table[end] & AT_HEAD));
    NSP_AUTO_VECTOR struct nsp_listing loop = {0};
    nsp_listing_append(&loop, code + start, start, end);
    size_t holders[NSP_LONGEST_CHAINED_LOOP];
    if (!loop.count || !nsp_loop_find_holders(loop.items, loop.count, holders))
        return;
    for (size_t i = 0, before = loop.count - 1; i < loop.count; before = i++) {
        uint64_t address = loop.items[i].address;
        if (holders[before] != before && (!i || table[address]))
            table[address] = (int16_t)(address - loop.items[holders[before]].address);
    }
}

int nsp_skid_length(int16_t *table, const uint8_t *code, uint64_t offset)
{
    if (nsp_skid_needs_code(table, offset))
        examine_loop(table, code, offset);
    return table[offset];
}

static void mark_loops(const struct nsp_listing *listing, int16_t *lengths)
{
    const struct nsp_line *first = listing->items; /* The earliest that a simple loop can have. */
    NSP_EACH (line, listing) {
        bool jumps = line->insn.flow == NSP_FLOW_BRANCH || line->insn.flow == NSP_FLOW_JUMP;
        uint64_t target = jumps ? nsp_line_target(line) : UINT64_MAX;
        if (target < line->address) {
            const struct nsp_line *head =
                first + nsp_lines_find(first, (size_t)(line - first) + 1, target);
            for (uint64_t at = target; head->address == target && at < nsp_line_end(line); at++)
                lengths[at] |= at == target ? IN_LOOP | AT_HEAD : IN_LOOP;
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
        else if (line > listing.items && keeps_own_samples(line, line - 1))
            lengths[line->address] = 0;
    }
    /* Compilers branch round one for its special cases, but the time is the division's. */
    NSP_EACH (line, &listing)
        if (nsp_insn_is_division(&line->insn, line->code))
            lengths[nsp_line_end(line)] = line->insn.length;
    mark_loops(&listing, lengths);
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
    return nsp_skid_length(lengths, code->bytes, offset);
}
