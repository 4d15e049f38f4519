#include "binary/flow_scan.h"
#include "x86/listing.h"

enum {
    /* About as many as run in the time of two clock reads. */
    BRIEF_INSTRUCTIONS = 96,
    LOOK_BACK = 12,
};

static void set_hazard(struct nsp_function *function, const char *hazard)
{
    if (!function->hazard)
        function->hazard = hazard;
}

static bool in_code(const struct nsp_scan *scan, uint64_t address)
{
    return address - scan->starts.start < scan->starts.size;
}

static void note_address(struct nsp_scan *scan, uint32_t function, uint64_t target, bool certain)
{
    struct nsp_reference reference = {target, function, certain};
    nsp_address_set_add(&scan->flow->pointed_to, target);
    if (function == NSP_NO_FUNCTION || nsp_address_set_has(&scan->starts, target))
        return;
    if (in_code(scan, target))
        NSP_PUSH(&scan->labels, reference);
    if (target % 4 == 0 && nsp_range_holds(scan->functions->elf->extent, target))
        NSP_PUSH(&scan->tables, reference);
}

static void note_operands(struct nsp_scan *scan, uint32_t function, const struct nsp_line *line)
{
    const struct nsp_insn *insn = &line->insn;
    if (insn->traits & NSP_INSN_RIP) {
        uint64_t target = nsp_line_operand(line);
        if (nsp_insn_is_lea(insn)) {
            note_address(scan, function, target, true);
        } else if (in_code(scan, target) && function != NSP_NO_FUNCTION) {
            uint32_t read = nsp_functions_find(scan->functions, target);
            if (read != NSP_NO_FUNCTION)
                set_hazard(&scan->functions->items[read], "the program reads its bytes as data");
        }
    }
    if (scan->functions->elf->position_independent)
        return;
    if (insn->imm_size >= 4 && !nsp_insn_is_relative(insn))
        note_address(scan, function, (uint64_t)nsp_insn_imm(insn, line->code), false);
    if (insn->disp_size >= 4 && !(insn->traits & NSP_INSN_RIP))
        note_address(scan, function, (uint64_t)nsp_insn_disp(insn, line->code), false);
}

/* Whether the indirect jump at `at` goes to a base plus an offset, as no tail call does. */
static bool is_computed(const struct nsp_listing *listing, size_t at)
{
    const struct nsp_line *jump = &listing->items[at];
    int target = nsp_insn_rm(&jump->insn, jump->code);
    for (size_t i = at; target != NSP_NO_REGISTER && i-- > 0 && at - i <= 3;) {
        const struct nsp_line *line = &listing->items[i];
        if (nsp_insn_sum_register(&line->insn, line->code) == target)
            return true;
        /* A load into it, as from a table of functions. */
        if (nsp_insn_is(&line->insn, 0x8b) && nsp_insn_reg(&line->insn, line->code) == target)
            break;
    }
    return false;
}

static bool jumps_through_own_table(const struct nsp_scan *scan,
                                    const struct nsp_function *function,
                                    const struct nsp_line *line)
{
    if (!nsp_insn_indexes_table(&line->insn, line->code))
        return false;
    uint64_t table = (uint64_t)nsp_insn_disp(&line->insn, line->code);
    struct nsp_reader reader = nsp_elf_reader_at(scan->functions->elf, table);
    uint64_t first = nsp_read_fixed(&reader, 8);
    return first > function->start && first < function->end;
}

/* Returns whether it may be a tail call. */
static bool note_indirect_jump(struct nsp_scan *scan, uint32_t index,
                               const struct nsp_listing *listing, size_t at)
{
    struct nsp_function *function = &scan->functions->items[index];
    const struct nsp_line *line = &listing->items[at];
    function->jumps_indirectly = true;
    if (is_computed(listing, at)) {
        function->opaque_jumps = true; /* Until its table is found. */
        return false;
    }
    if (jumps_through_own_table(scan, function, line) ||
        nsp_functions_stack_top(scan->functions, line->address) == NSP_STACK_FRAME)
        return false;
    NSP_PUSH(&scan->flow->departures, {index, line->address, 0});
    return true;
}

static void note_syscall(struct nsp_scan *scan, const struct nsp_listing *listing, size_t at)
{
    int64_t number = NSP_RAX_KEPT;
    for (size_t i = at; number == NSP_RAX_KEPT && i-- > 0 && at - i <= LOOK_BACK;) {
        const struct nsp_line *line = &listing->items[i];
        number = line->insn.flow == NSP_FLOW_NEXT ? nsp_insn_rax_value(&line->insn, line->code)
                                                  : NSP_RAX_UNKNOWN;
    }
    NSP_PUSH(&scan->flow->syscalls, {listing->items[at].address, number});
}

/* Peels off instructions that nothing left leads to; only a loop remains. */
static bool has_loop(const struct nsp_listing *listing)
{
    uint8_t sources[BRIEF_INSTRUCTIONS + 1] = {0};
    uint8_t next[BRIEF_INSTRUCTIONS][2];
    uint8_t ready[BRIEF_INSTRUCTIONS];
    size_t count = listing->count;
    for (size_t i = 0; i < count; i++) {
        const struct nsp_line *line = &listing->items[i];
        next[i][0] = (uint8_t)(nsp_insn_ends_flow(&line->insn) ? count : i + 1);
        uint64_t target = nsp_insn_is_relative(&line->insn) ? nsp_line_target(line) : 0;
        size_t at = target ? nsp_lines_find(listing->items, count, target) : 0;
        next[i][1] = (uint8_t)(listing->items[at].address == target ? at : count);
        sources[next[i][0]]++;
        sources[next[i][1]]++;
    }
    size_t found = 0;
    for (size_t i = 0; i < count; i++)
        if (!sources[i])
            ready[found++] = (uint8_t)i;
    for (size_t done = 0; done < found; done++)
        for (int way = 0; way < 2; way++) {
            uint8_t successor = next[ready[done]][way];
            if (successor < count && !--sources[successor])
                ready[found++] = successor;
        }
    return found < count;
}

/* Returns whether a brief function may hold this transfer of control. */
static bool note_transfer(struct nsp_scan *scan, uint32_t index, const struct nsp_listing *listing,
                          size_t at)
{
    struct nsp_function *function = &scan->functions->items[index];
    const struct nsp_line *line = &listing->items[at];
    uint64_t target = nsp_insn_is_relative(&line->insn) ? nsp_line_target(line) : 0;
    switch (line->insn.flow) {
    case NSP_FLOW_BRANCH:
    case NSP_FLOW_LOOP:
    case NSP_FLOW_JUMP:
        if (target < function->start || target >= function->end) {
            nsp_address_set_add(&scan->flow->entered, target);
            NSP_PUSH(&scan->flow->departures, {index, line->address, target});
            return true;
        }
        if (nsp_address_set_has(&scan->instructions, target))
            return true;
        /* glibc skips a lock prefix while it has one thread. */
        nsp_address_set_add(&scan->flow->entered, target);
        if (function->code[target - function->start - 1] != 0xf0)
            set_hazard(function, "it branches into the middle of an instruction");
        return false;
    case NSP_FLOW_CALL:
    case NSP_FLOW_TRANSACTION:
        nsp_address_set_add(&scan->called, target);
        nsp_address_set_add(&scan->flow->entered, target);
        return false;
    case NSP_FLOW_JUMP_INDIRECT:
        return note_indirect_jump(scan, index, listing, at);
    case NSP_FLOW_SYSCALL:
        note_syscall(scan, listing, at);
        return false;
    case NSP_FLOW_FAR:
        set_hazard(function, "it makes a far jump, or has data among its instructions");
        return false;
    default:
        return line->insn.flow != NSP_FLOW_CALL_INDIRECT;
    }
}

static bool falls_off_end(const struct nsp_listing *listing)
{
    size_t last = listing->count;
    while (last && (listing->items[last - 1].insn.traits & NSP_INSN_NOP))
        last--;
    const struct nsp_insn *insn = last ? &listing->items[last - 1].insn : NULL;
    return !insn || !(nsp_insn_ends_flow(insn) || insn->flow == NSP_FLOW_TRAP);
}

/* Code that is no function's, or that may be data, still must find its targets intact. */
static uint64_t scan_unknown(struct nsp_scan *scan, const uint8_t *code, struct nsp_range range)
{
    uint64_t bytes = 0;
    struct nsp_line line = {.address = range.start, .code = code};
    while (line.address < range.end) {
        size_t length = 1;
        if (nsp_insn_decode(line.code, range.end - line.address, &line.insn)) {
            length = line.insn.length;
            if (nsp_insn_is_relative(&line.insn))
                nsp_address_set_add(&scan->flow->pointed_to, nsp_line_target(&line));
            note_operands(scan, NSP_NO_FUNCTION, &line);
            if (!(line.insn.traits & NSP_INSN_NOP) && !nsp_insn_is_int3(&line.insn))
                bytes += length;
        }
        line.address += length;
        line.code += length;
    }
    return bytes;
}

/* Assembly may end its unwind entry early, as glibc's clone does before its system call. */
static void run_on(struct nsp_function *function, struct nsp_listing *listing)
{
    const struct nsp_insn *last = &NSP_LAST(listing).insn;
    if (last->flow != NSP_FLOW_NEXT || (last->traits & NSP_INSN_NOP))
        return;
    struct nsp_line line = {.insn = *last};
    while (!nsp_insn_ends_flow(&line.insn)) {
        line.address = function->end;
        line.code = function->code + (function->end - function->start);
        if (!nsp_insn_decode(line.code, function->limit - function->end, &line.insn))
            return;
        NSP_PUSH(listing, line);
        function->end += line.insn.length;
    }
}

static void scan_function(struct nsp_scan *scan, uint32_t index, struct nsp_listing *listing)
{
    struct nsp_function *function = &scan->functions->items[index];
    listing->count = 0;
    uint64_t decoded = nsp_listing_append(listing, function->code, function->start, function->end);
    bool whole = decoded == function->end;
    if (whole && listing->count)
        run_on(function, listing);
    unsigned traits = 0;
    NSP_EACH (line, listing) {
        nsp_address_set_add(&scan->instructions, line->address);
        traits |= line->insn.traits;
    }
    if (!whole || (traits & NSP_INSN_PRIVILEGED)) {
        set_hazard(function, "some of its bytes are not instructions");
        scan_unknown(scan, function->code, (struct nsp_range){function->start, function->end});
        return;
    }

    size_t departures = scan->flow->departures.count;
    bool brief = listing->count <= BRIEF_INSTRUCTIONS && !(traits & NSP_INSN_SLOW);
    bool in_prologue = true;
    for (size_t i = 0; i < listing->count; i++) {
        const struct nsp_line *line = &listing->items[i];
        note_operands(scan, index, line);
        if (line->insn.flow != NSP_FLOW_NEXT) {
            brief &= note_transfer(scan, index, listing, i);
            in_prologue &= !nsp_insn_is_call(&line->insn) || !function->frame_size;
        } else if (in_prologue) {
            function->frame_size += nsp_insn_stack_growth(&line->insn, line->code);
        }
        if (line->insn.rex && nsp_insn_loads_stack(&line->insn, line->code))
            function->loads_stack = true;
    }
    function->brief =
        brief && !function->loads_stack && !falls_off_end(listing) && !has_loop(listing);
    function->short_leaf = function->brief && departures == scan->flow->departures.count;
    scan->flow->uses_gs |= (traits & NSP_INSN_GS) && !function->hazard;
}

static void scan_gaps(struct nsp_scan *scan)
{
    const struct nsp_functions *functions = scan->functions;
    size_t next = 0;
    NSP_EACH (code, &functions->elf->code) {
        const uint8_t *bytes = nsp_elf_reader_at(functions->elf, code->start).data;
        for (uint64_t at = code->start; at < code->end;) {
            bool more = next < functions->count && functions->items[next].start < code->end;
            struct nsp_range gap = {at, more ? functions->items[next].start : code->end};
            scan->flow->unknown_bytes += scan_unknown(scan, bytes + (at - code->start), gap);
            at = more ? functions->items[next++].end : code->end;
        }
    }
}

void nsp_flow_scan(struct nsp_flow_map *flow, struct nsp_functions *functions)
{
    const struct nsp_ranges *code = &functions->elf->code;
    struct nsp_range span = {0};
    if (code->count)
        span = (struct nsp_range){code->items[0].start, NSP_LAST(code).end};
    *flow = (struct nsp_flow_map){0};
    struct nsp_scan scan = {.flow = flow, .functions = functions};
    struct nsp_address_set *sets[] = {&scan.starts, &scan.instructions, &scan.called};
    for (size_t i = 0; i < NSP_LENGTH(sets); i++)
        nsp_address_set_init(sets[i], span);
    nsp_address_set_init(&flow->entered, span);
    nsp_address_set_init(&flow->pointed_to, span);

    NSP_EACH (function, functions)
        nsp_address_set_add(&scan.starts, function->start);
    NSP_AUTO_VECTOR struct nsp_listing listing = {0};
    for (uint32_t i = 0; i < functions->count; i++)
        scan_function(&scan, i, &listing);
    scan_gaps(&scan);
    nsp_scan_follow_links(&scan);

    for (size_t i = 0; i < NSP_LENGTH(sets); i++)
        nsp_address_set_deinit(sets[i]);
    NSP_RELEASE(&scan.labels);
    NSP_RELEASE(&scan.tables);
}

void nsp_flow_deinit(struct nsp_flow_map *flow)
{
    nsp_address_set_deinit(&flow->entered);
    nsp_address_set_deinit(&flow->pointed_to);
    NSP_RELEASE(&flow->departures);
    NSP_RELEASE(&flow->syscalls);
}

static int compare_departure(const void *address, const void *departure)
{
    return NSP_COMPARE(*(const uint64_t *)address,
                       ((const struct nsp_departure *)departure)->address);
}

const struct nsp_departure *nsp_flow_departure(const struct nsp_flow_map *flow, uint64_t address)
{
    if (!flow->departures.count)
        return NULL;
    return bsearch(&address, flow->departures.items, flow->departures.count,
                   sizeof *flow->departures.items, compare_departure);
}
