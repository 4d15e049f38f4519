#include <emmintrin.h>

#include "binary/flow_scan.h"
#include "x86/listing.h"

enum {
    /* About as many as run in the time of two clock reads. */
    BRIEF_INSTRUCTIONS = 96,
    LOOK_BACK = 16,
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
            NSP_PUSH(&scan->read, target);
        }
    }
    if (scan->functions->elf->position_independent)
        return;
    if (insn->imm_size >= 4 && !nsp_insn_is_relative(insn))
        note_address(scan, function, (uint64_t)nsp_insn_imm(insn, line->code), false);
    if (nsp_insn_reads_absolute(insn, line->code) && function != NSP_NO_FUNCTION &&
        in_code(scan, (uint64_t)nsp_insn_disp(insn, line->code)))
        NSP_PUSH(&scan->read, (uint64_t)nsp_insn_disp(insn, line->code));
    else if (insn->disp_size >= 4 && !(insn->traits & NSP_INSN_RIP))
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

/* A call to `callee` in the same function may be for the sake of its return address alone. */
static void note_inner_call(struct nsp_function *function, const struct nsp_line *callee)
{
    if (nsp_insn_replaces_return_address(&callee->insn, callee->code))
        function->jumps_indirectly = true; /* A retpoline. */
    else if (nsp_insn_takes_return_address(&callee->insn, callee->code))
        set_hazard(function, "it has data among its instructions");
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
        if (nsp_address_set_has(&scan->flow->instructions, target))
            return true;
        /* glibc skips a lock prefix while it has one thread. */
        nsp_address_set_add(&scan->flow->entered, target);
        if (function->code[target - function->start - 1] != 0xf0)
            set_hazard(function, "it branches into the middle of an instruction");
        return false;
    case NSP_FLOW_CALL:
    case NSP_FLOW_TRANSACTION:
        if (target > nsp_line_end(line) && target < function->end)
            note_inner_call(
                function, &listing->items[nsp_lines_find(listing->items, listing->count, target)]);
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
        function->returns |= line->insn.flow == NSP_FLOW_RETURN;
        return line->insn.flow != NSP_FLOW_CALL_INDIRECT;
    }
}

/* A call at the very end is taken never to return. */
static bool falls_off_end(const struct nsp_listing *listing)
{
    size_t last = listing->count;
    while (last && (listing->items[last - 1].insn.traits & NSP_INSN_NOP))
        last--;
    const struct nsp_insn *insn = last ? &listing->items[last - 1].insn : NULL;
    return !insn ||
           !(nsp_insn_ends_flow(insn) || insn->flow == NSP_FLOW_TRAP || nsp_insn_is_call(insn));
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
            if (!nsp_insn_is_filler(&line.insn))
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

/* Returns all their traits together. */
static unsigned note_instructions(struct nsp_scan *scan, const struct nsp_listing *listing)
{
    struct nsp_address_set *set = &scan->flow->instructions;
    unsigned traits = 0;
    if (!listing->count)
        return 0;
    /* Other threads add to the words at either end, and only to those. */
    const struct nsp_line *line = listing->items, *end = line + listing->count;
    uint64_t first = (line->address - set->start) / 64, word = first, bits = 0;
    for (; line < end; line++) {
        uint64_t bit = line->address - set->start;
        if (bit / 64 != word) {
            if (word == first)
                nsp_address_set_add_word(set, word, bits);
            else
                set->words[word] = bits;
            word = bit / 64;
            bits = 0;
        }
        bits |= UINT64_C(1) << bit % 64;
        traits |= line->insn.traits;
    }
    nsp_address_set_add_word(set, word, bits);
    return traits;
}

/* As of the first call that it makes with a frame. */
static uint32_t frame_size_of(const struct nsp_listing *listing)
{
    uint32_t size = 0;
    NSP_EACH (line, listing) {
        if (size && nsp_insn_is_call(&line->insn))
            break;
        size += nsp_insn_stack_growth(&line->insn, line->code);
    }
    return size;
}

/* Kept from one function to the next. */
struct scratch {
    struct nsp_listing listing;
    struct nsp_line_numbers transfers;
};

static void release_scratch(struct scratch *scratch)
{
    NSP_RELEASE(&scratch->listing);
    NSP_RELEASE(&scratch->transfers);
}

static void scan_function(struct nsp_scan *scan, uint32_t index, struct scratch *scratch)
{
    struct nsp_listing *listing = &scratch->listing;
    struct nsp_function *function = &scan->functions->items[index];
    listing->count = scratch->transfers.count = 0;
    uint64_t decoded = nsp_listing_append(listing, function->code, function->start, function->end);
    bool whole = decoded == function->end;
    if (whole && listing->count)
        run_on(function, listing);
    unsigned traits = note_instructions(scan, listing);
    if (!whole || (traits & NSP_INSN_PRIVILEGED)) {
        set_hazard(function, "some of its bytes are not instructions");
        scan_unknown(scan, function->code, (struct nsp_range){function->start, function->end});
        return;
    }

    size_t departures = scan->flow->departures.count;
    bool brief = listing->count <= BRIEF_INSTRUCTIONS && !(traits & NSP_INSN_SLOW);
    bool calls = false;
    bool is_pie = scan->functions->elf->position_independent;
    const struct nsp_line *lines = listing->items, *end = lines + listing->count;
    for (const struct nsp_line *line = lines; line < end; line++) {
        if (line->insn.traits & NSP_INSN_RIP ||
            (!is_pie && (line->insn.imm_size | line->insn.disp_size) >= 4))
            note_operands(scan, index, line);
        if (nsp_insn_loads_stack(&line->insn, line->code))
            function->loads_stack = true;
    }
    nsp_listing_find_transfers(listing, 0, &scratch->transfers);
    NSP_EACH (at, &scratch->transfers) {
        brief &= note_transfer(scan, index, listing, *at);
        calls |= nsp_insn_is_call(&lines[*at].insn);
    }
    function->frame_size = frame_size_of(listing);
    /* With a frame pointer, that is the end of a variable-length array. */
    if (function->loads_stack)
        NSP_EACH (line, listing)
            function->loads_stack &= !nsp_insn_sets_frame_pointer(&line->insn, line->code);
    bool runs_on = falls_off_end(listing);
    function->returns |= runs_on;
    function->brief = brief && !function->loads_stack && !runs_on && !has_loop(listing);
    function->is_leaf = !calls && departures == scan->flow->departures.count;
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

/* In place of the functions that are not decoded: takes all that looks like a 32-bit jump for one.
 */
static void scan_jump_bytes(struct nsp_scan *scan)
{
    const struct nsp_functions *functions = scan->functions;
    NSP_EACH (code, &functions->elf->code) {
        const uint8_t *bytes = nsp_elf_reader_at(functions->elf, code->start).data;
        for (uint64_t at = 0; at + 21 <= code->end - code->start; at += 16) {
            __m128i first = _mm_loadu_si128((const void *)(bytes + at));
            __m128i second = _mm_loadu_si128((const void *)(bytes + at + 1));
            __m128i is_jcc = _mm_and_si128(_mm_cmpeq_epi8(first, _mm_set1_epi8(0x0f)),
                                           _mm_cmplt_epi8(second, _mm_set1_epi8((char)0x90)));
            __m128i is_jmp = _mm_cmpeq_epi8(second, _mm_set1_epi8((char)0xe9));
            for (int hits = _mm_movemask_epi8(_mm_or_si128(is_jcc, is_jmp)); hits;
                 hits &= hits - 1) {
                uint64_t field = at + (uint64_t)__builtin_ctz((unsigned)hits) + 2;
                uint64_t bit = code->start + field + 4 + (uint64_t)nsp_insn_field(bytes + field, 4);
                if (nsp_address_set_has(&scan->flow->instructions, bit))
                    nsp_address_set_add(&scan->flow->pointed_to, bit);
            }
        }
    }
}

/* One thread's share. It adds to the same sets as the others, but has its own lists. */
struct piece {
    struct nsp_scan scan;
    struct nsp_flow_map flow;
    uint32_t first, end;
    const bool *only;
};

static void scan_piece(void *item)
{
    struct piece *piece = item;
    NSP_CLEANUP(release_scratch) struct scratch scratch = {0};
    for (uint32_t i = piece->first; i < piece->end; i++)
        if (!piece->only || piece->only[i])
            scan_function(&piece->scan, i, &scratch);
}

static void scan_functions(struct nsp_scan *scan, const bool *only)
{
    uint32_t bounds[NSP_MOST_WORKERS + 1];
    struct piece pieces[NSP_MOST_WORKERS];
    size_t count = nsp_functions_share_out(scan->functions, bounds);
    for (size_t i = 0; i < count; i++) {
        pieces[i] = (struct piece){*scan, *scan->flow, bounds[i], bounds[i + 1], only};
        pieces[i].scan.flow = &pieces[i].flow;
    }
    nsp_parallel_run(scan_piece, pieces, count, sizeof *pieces);
    for (struct piece *piece = pieces; piece < pieces + count; piece++) {
        NSP_ABSORB(&scan->read, &piece->scan.read);
        NSP_ABSORB(&scan->labels, &piece->scan.labels);
        NSP_ABSORB(&scan->tables, &piece->scan.tables);
        NSP_ABSORB(&scan->flow->departures, &piece->flow.departures);
        NSP_ABSORB(&scan->flow->syscalls, &piece->flow.syscalls);
        scan->flow->uses_gs |= piece->flow.uses_gs;
    }
}

static int compare_departures(const void *a, const void *b)
{
    return NSP_COMPARE(((const struct nsp_departure *)a)->address,
                       ((const struct nsp_departure *)b)->address);
}

static int compare_syscalls(const void *a, const void *b)
{
    return NSP_COMPARE(((const struct nsp_syscall_site *)a)->address,
                       ((const struct nsp_syscall_site *)b)->address);
}

static int compare_references(const void *a, const void *b)
{
    return NSP_COMPARE(((const struct nsp_reference *)a)->function,
                       ((const struct nsp_reference *)b)->function);
}

/* Adds and scans the functions that only calls reveal, which renumbers the others. */
static void scan_discovered(struct nsp_scan *scan)
{
    struct nsp_functions *functions = scan->functions;
    NSP_AUTO_VECTOR struct nsp_ranges found = {0};
    nsp_scan_discover(scan, &found);
    if (!found.count)
        return;
    NSP_AUTO_FREE uint32_t *numbers = nsp_functions_add(functions, &found);
    NSP_EACH (departure, &scan->flow->departures)
        departure->function = numbers[departure->function];
    NSP_EACH (label, &scan->labels)
        label->function = numbers[label->function];
    NSP_EACH (table, &scan->tables)
        table->function = numbers[table->function];

    NSP_EACH (range, &found)
        nsp_address_set_add(&scan->starts, range->start);
    NSP_CLEANUP(release_scratch) struct scratch scratch = {0};
    NSP_EACH (range, &found)
        scan_function(scan, nsp_functions_find(functions, range->start), &scratch);
    NSP_SORT(&scan->flow->departures, compare_departures);
    NSP_SORT(&scan->flow->syscalls, compare_syscalls);
    NSP_SORT(&scan->labels, compare_references);
    NSP_SORT(&scan->tables, compare_references);
}

void nsp_flow_scan(struct nsp_flow_map *flow, struct nsp_functions *functions, const bool *only)
{
    const struct nsp_ranges *code = &functions->elf->code;
    struct nsp_range span = {0};
    if (code->count)
        span = (struct nsp_range){code->items[0].start, NSP_LAST(code).end};
    *flow = (struct nsp_flow_map){0};
    struct nsp_scan scan = {.flow = flow, .functions = functions};
    struct nsp_address_set *sets[] = {&scan.starts, &scan.called};
    for (size_t i = 0; i < NSP_LENGTH(sets); i++)
        nsp_address_set_init(sets[i], span);
    nsp_address_set_init(&flow->instructions, span);
    nsp_address_set_init(&flow->entered, span);
    nsp_address_set_init(&flow->pointed_to, span);
    nsp_address_set_init(&flow->landing_pads, span);

    for (size_t i = 0; i < functions->count; i++) {
        nsp_address_set_add(&scan.starts, functions->items[i].start);
        if (only && !only[i])
            set_hazard(&functions->items[i], "it was not analysed");
    }
    scan_functions(&scan, only);
    if (only) {
        scan_jump_bytes(&scan);
    } else {
        scan_discovered(&scan);
        nsp_scan_list_unproven(functions);
        scan_gaps(&scan);
    }
    nsp_scan_follow_links(&scan);

    for (size_t i = 0; i < NSP_LENGTH(sets); i++)
        nsp_address_set_deinit(sets[i]);
    NSP_RELEASE(&scan.read);
    NSP_RELEASE(&scan.labels);
    NSP_RELEASE(&scan.tables);
}

void nsp_flow_deinit(struct nsp_flow_map *flow)
{
    nsp_address_set_deinit(&flow->instructions);
    nsp_address_set_deinit(&flow->entered);
    nsp_address_set_deinit(&flow->pointed_to);
    nsp_address_set_deinit(&flow->landing_pads);
    NSP_RELEASE(&flow->departures);
    NSP_RELEASE(&flow->syscalls);
}

void nsp_flow_list(const struct nsp_flow_map *flow, const struct nsp_function *function,
                   struct nsp_listing *listing)
{
    nsp_listing_append_again(listing, function->code, function->start, function->end,
                             (const uint8_t *)flow->instructions.words,
                             function->start - flow->instructions.start);
}

const struct nsp_departure *nsp_flow_departure(const struct nsp_flow_map *flow, uint64_t address)
{
    return NSP_SEARCH(&flow->departures, compare_departures, {.address = address});
}

const struct nsp_syscall_site *nsp_flow_syscall(const struct nsp_flow_map *flow, uint64_t address)
{
    return NSP_SEARCH(&flow->syscalls, compare_syscalls, {.address = address});
}
