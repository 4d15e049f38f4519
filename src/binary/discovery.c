/* Finds the functions that have neither a typed symbol nor an unwind entry, as in hand-written
 * assembly: what known code calls must be code too. */
#include "base/map.h"
#include "binary/flow_scan.h"
#include "x86/emit.h"
#include "x86/listing.h"

/* The end of the stretch of unknown code that holds `address`, or 0 if that is no such code. */
static uint64_t gap_end(const struct nsp_functions *functions, uint64_t address)
{
    const struct nsp_range *code = nsp_ranges_find(&functions->elf->code, address);
    if (!code || nsp_functions_find(functions, address) != NSP_NO_FUNCTION)
        return 0;
    size_t next = nsp_functions_count_before(functions, address);
    return next < functions->count ? NSP_MIN(functions->items[next].start, code->end) : code->end;
}

/* Follows unknown code, each stretch about once however many functions run on into it. */
struct follower {
    const struct nsp_functions *functions;
    struct nsp_addresses callees; /* What the code that it has accepted calls. */
    struct nsp_addresses breaks;  /* Where the present code might have ended, but for a table. */
    struct nsp_map ends;          /* From each earlier break to where its code ended, plus 1. */
};

static void follower_deinit(struct follower *follower)
{
    NSP_RELEASE(&follower->callees);
    NSP_RELEASE(&follower->breaks);
    nsp_map_deinit(&follower->ends);
}

static uint64_t find_end(struct follower *follower, uint64_t start, uint64_t limit)
{
    enum {
        LONGEST_BRANCH = 64 * 1024 /* One that goes further is taken to leave the function. */
    };
    const uint8_t *code = nsp_elf_reader_at(follower->functions->elf, start).data;
    uint64_t reached = start;
    bool jumps_indirectly = false;
    for (struct nsp_line line = {.address = start, .code = code};
         nsp_insn_decode(line.code, limit - line.address, &line.insn);) {
        uint64_t target = nsp_insn_is_relative(&line.insn) ? nsp_line_target(&line) : 0;
        if (line.insn.flow == NSP_FLOW_CALL)
            NSP_PUSH(&follower->callees, target);
        else if (target < NSP_MIN(limit, line.address + LONGEST_BRANCH))
            reached = NSP_MAX(reached, target);
        jumps_indirectly |= line.insn.flow == NSP_FLOW_JUMP_INDIRECT;
        line.code += line.insn.length;
        line.address += line.insn.length;
        if (line.address == limit)
            return limit;
        bool stops = nsp_insn_ends_flow(&line.insn) || line.insn.flow == NSP_FLOW_TRAP;
        if (!stops || line.address <= reached)
            continue;
        /* A table may lead to whatever follows, up to the int3 that lld puts between functions. */
        if (!jumps_indirectly || *line.code == NSP_OPCODE_INT3)
            return line.address;
        uint64_t known = nsp_map_get(&follower->ends, line.address);
        if (known)
            return known - 1;
        NSP_PUSH(&follower->breaks, line.address);
    }
    return 0;
}

/* Where the unknown code that flows from `start` ends, or 0 if there is none or it runs into
 * something else. */
static uint64_t follow_code(struct follower *follower, uint64_t start)
{
    size_t trusted = follower->callees.count;
    uint64_t limit = gap_end(follower->functions, start);
    uint64_t end = limit ? find_end(follower, start, limit) : 0;
    if (!end)
        follower->callees.count = trusted;
    for (; follower->breaks.count; follower->breaks.count--)
        nsp_map_put(&follower->ends, NSP_LAST(&follower->breaks), end + 1);
    return end;
}

static void add_called_in(const struct nsp_scan *scan, struct nsp_range gap,
                          struct nsp_addresses *callees)
{
    enum {
        STRIDE = 56
    };
    for (uint64_t at = gap.start; at < gap.end; at += STRIDE)
        for (uint64_t bits =
                 nsp_address_set_bits(&scan->called, at, (unsigned)NSP_MIN(gap.end - at, STRIDE));
             bits; bits &= bits - 1)
            NSP_PUSH(callees, at + (uint64_t)__builtin_ctzll(bits));
}

void nsp_scan_discover(const struct nsp_scan *scan, struct nsp_ranges *found)
{
    const struct nsp_functions *functions = scan->functions;
    NSP_CLEANUP(follower_deinit) struct follower follower = {.functions = functions};
    struct nsp_addresses *callees = &follower.callees;
    uint64_t known = scan->called.start;
    NSP_EACH (function, functions) {
        add_called_in(scan, (struct nsp_range){known, function->start}, callees);
        known = function->end;
    }
    add_called_in(scan, (struct nsp_range){known, scan->called.start + scan->called.size}, callees);

    struct nsp_map seen = {0};
    while (callees->count) {
        uint64_t start = callees->items[--callees->count];
        if (nsp_map_get(&seen, start))
            continue;
        nsp_map_put(&seen, start, 1);
        uint64_t end = follow_code(&follower, start);
        if (end)
            NSP_PUSH(found, {start, end});
    }
    nsp_map_deinit(&seen);
    NSP_SORT(found, nsp_compare_ranges);
}

/* As follows a label that marks the end of some code. */
static bool is_padding(const struct nsp_elf *elf, struct nsp_range range)
{
    const uint8_t *code = nsp_elf_reader_at(elf, range.start).data;
    const uint8_t *end = code + (range.end - range.start);
    for (struct nsp_insn insn; code < end; code += *code ? insn.length : 1)
        if (*code &&
            !(nsp_insn_decode(code, (size_t)(end - code), &insn) && nsp_insn_is_filler(&insn)))
            return false;
    return true;
}

/* Such code may be called through a pointer. But so may a table be read, so it is never patched. */
void nsp_scan_list_unproven(struct nsp_functions *functions)
{
    NSP_CLEANUP(follower_deinit) struct follower follower = {.functions = functions};
    uint64_t covered = 0;
    NSP_EACH (symbol, &functions->symbols) {
        if (symbol->is_function || symbol->is_object || symbol->address < covered)
            continue;
        uint64_t end = follow_code(&follower, symbol->address);
        if (end && !is_padding(functions->elf, (struct nsp_range){symbol->address, end})) {
            NSP_PUSH(&functions->unproven, nsp_strdup(symbol->name));
            covered = end;
        }
    }
}
