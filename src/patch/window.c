/* Lists a window's instructions: how each is reached, and which hooks it needs. */
#include "patch/window.h"

#include "patch/lifecycle.h"

enum {
    PADDING_PIECE = 48,
    LONGEST_PADDING = 4096
};

static void add_padding(struct nsp_window *window, uint64_t start, uint64_t end)
{
    for (; start < end; start += PADDING_PIECE) {
        uint8_t length = (uint8_t)NSP_MIN(end - start, PADDING_PIECE);
        NSP_PUSH(&window->lines, {.address = start, .insn = {.length = length}});
        NSP_PUSH(&window->steps,
                 {.function = NSP_NO_FUNCTION, .target = NSP_NO_STEP, .traits = NSP_STEP_PADDING});
    }
}

/* Only a gap that is filler throughout, and that nothing refers to: in any other, the no-ops may be
 * data, or open code of its own. */
static void add_gap(struct nsp_window *window, const struct nsp_flow_map *flow,
                    const struct nsp_function *function)
{
    if (function->limit - function->end > LONGEST_PADDING)
        return;
    struct nsp_insn insn;
    for (uint64_t at = function->end; at < function->limit; at += insn.length)
        if (!nsp_insn_decode(function->code + (at - function->start), function->limit - at,
                             &insn) ||
            !nsp_insn_is_filler(&insn) || nsp_address_set_bits(&flow->entered, at, insn.length) ||
            nsp_address_set_bits(&flow->pointed_to, at, insn.length))
            return;
    add_padding(window, function->end, function->limit);
}

static bool must_stay(const struct nsp_insn *insn)
{
    /* The kernel restarts a system call where it stands, handlers know a trap by its address, and
     * an indirect branch must land on its endbr64. */
    return insn->flow == NSP_FLOW_SYSCALL || insn->flow == NSP_FLOW_TRAP ||
           insn->flow == NSP_FLOW_TRANSACTION || (insn->traits & NSP_INSN_ENDBR);
}

/* One function's lines and steps. */
struct body {
    const struct nsp_function *function;
    const struct nsp_function *head; /* Its parent if it is a part, else itself. */
    struct nsp_line *lines;
    struct nsp_step *steps;
    uint32_t first, count;             /* `first` is the index in the window. */
    struct nsp_line_numbers transfers; /* A view of the window's, which count as `first` does. */
};

/* `by_offset` has the index of each line, by its distance from the function's start. */
static void find_targets(const struct body *body, const uint32_t *by_offset)
{
    NSP_EACH (transfer, &body->transfers) {
        const struct nsp_line *line = &body->lines[*transfer - body->first];
        if (line->insn.flow > NSP_FLOW_JUMP)
            continue;
        uint64_t target = nsp_line_target(line), offset = target - body->function->start;
        if (offset >= body->function->end - body->function->start)
            continue;
        uint32_t at = by_offset[offset];
        if (at < body->count && body->lines[at].address == target) {
            body->steps[*transfer - body->first].target = body->first + at;
            body->steps[at].traits |= NSP_STEP_TARGET;
        }
    }
}

/* In a function that never jumps indirectly, marks as dead all that no known arrival leads to. It
 * may be data. */
static void find_dead(const struct body *body, const struct nsp_flow_map *flow)
{
    for (uint32_t i = 0; i < body->count; i++)
        if (i && !nsp_address_set_bits(&flow->entered, body->lines[i].address,
                                       body->lines[i].insn.length))
            body->steps[i].traits |= NSP_STEP_DEAD;
    for (bool again = true; again;) {
        again = false;
        for (uint32_t i = 0; i < body->count; i++) {
            const struct nsp_step *step = &body->steps[i];
            if (step->traits & NSP_STEP_DEAD)
                continue;
            if (i + 1 < body->count && !nsp_insn_ends_flow(&body->lines[i].insn))
                body->steps[i + 1].traits &= (uint8_t)~NSP_STEP_DEAD;
            if (step->target == NSP_NO_STEP)
                continue;
            struct nsp_step *target = &body->steps[step->target - body->first];
            again |= target < step && target->traits & NSP_STEP_DEAD;
            target->traits &= (uint8_t)~NSP_STEP_DEAD;
        }
    }
}

/* The traits that an instruction gives to the one after it. */
static unsigned traits_after(const struct nsp_insn *insn)
{
    return (unsigned)!nsp_insn_ends_flow(insn) * NSP_STEP_FALLS_IN |
           (unsigned)nsp_insn_is_call(insn) * NSP_STEP_PINNED;
}

/* Most steps may move, and are reached only from their own function's. Settles those from `at` on,
 * to which `*next` is due, and returns the first that may be otherwise. */
static uint32_t pass_plain_steps(const struct body *body, uint32_t at, uint64_t quiet_until,
                                 unsigned *next)
{
    const struct nsp_line *line = body->lines + at, *end = body->lines + body->count;
    unsigned due = *next;
    for (struct nsp_step *step = body->steps + at; line < end; line++, step++) {
        unsigned traits = (step->traits & NSP_STEP_TARGET) | due;
        if (!traits || line->insn.flow >= NSP_FLOW_SYSCALL || nsp_line_end(line) > quiet_until ||
            line->insn.traits & NSP_INSN_ENDBR || step->traits & NSP_STEP_DEAD)
            break;
        step->traits = (uint8_t)traits;
        due = traits_after(&line->insn);
    }
    *next = due;
    return (uint32_t)(line - body->lines);
}

/* Returns whether control can fall off the end. Sets `*doubtful` if it meets what nothing
 * known leads to, in a function that has no jump table to explain it. */
static bool find_arrivals(const struct body *body, const struct nsp_flow_map *flow, bool *doubtful)
{
    bool opaque = body->function->opaque_jumps || body->head->opaque_jumps;
    bool indirect = body->function->jumps_indirectly || body->head->jumps_indirectly;
    unsigned next = NSP_STEP_PINNED;
    uint64_t quiet_until = 0; /* Nothing enters or points to the bytes before this. */
    for (uint32_t i = 0; i < body->count; i++) {
        if (!opaque) {
            if (quiet_until < body->lines[i].address)
                quiet_until = nsp_address_sets_next(&flow->entered, &flow->pointed_to,
                                                    body->lines[i].address, body->function->end);
            if ((i = pass_plain_steps(body, i, quiet_until, &next)) == body->count)
                break;
        }
        const struct nsp_line *line = &body->lines[i];
        unsigned traits = (body->steps[i].traits & (NSP_STEP_TARGET | NSP_STEP_DEAD)) | next;
        uint64_t entered = nsp_address_set_bits(&flow->entered, line->address, line->insn.length);
        bool is_orphan = !(traits & ~NSP_STEP_DEAD) && !entered;
        if (opaque || (entered & 1) || nsp_address_set_has(&flow->pointed_to, line->address))
            traits |= NSP_STEP_PINNED;
        if (is_orphan && !(traits & NSP_STEP_PINNED) && nsp_insn_is_filler(&line->insn) &&
            !body->steps[i].hooks) {
            body->steps[i].traits = NSP_STEP_PADDING;
            continue;
        }
        if (is_orphan || entered > 1) /* The target of a table that was not found, if it is code. */
            traits |= NSP_STEP_PINNED;
        *doubtful |= is_orphan && !indirect;

        next = traits_after(&line->insn) | (entered > 1 ? NSP_STEP_PINNED : 0);
        /* A lone ud2 is a compiler's body for a function that is never called. */
        if (entered > 1 || traits & NSP_STEP_DEAD ||
            (must_stay(&line->insn) && (body->count > 1 || !nsp_insn_is_ud2(&line->insn))))
            traits |= NSP_STEP_FROZEN;
        body->steps[i].traits = (uint8_t)traits;
    }
    return next && body->lines[body->count - 1].insn.flow != NSP_FLOW_TRAP;
}

/* A branch that cannot be changed pins its target. Any other short one is counted there. */
static void settle_branches(const struct body *body)
{
    NSP_EACH (transfer, &body->transfers) {
        uint32_t i = *transfer - body->first;
        struct nsp_step *step = &body->steps[i];
        if (step->target == NSP_NO_STEP)
            continue;
        struct nsp_step *target = &body->steps[step->target - body->first];
        if (step->traits & NSP_STEP_FROZEN) {
            target->traits |= NSP_STEP_PINNED;
            step->target = NSP_NO_STEP;
        } else {
            target->short_sources += nsp_line_is_short_branch(&body->lines[i]);
        }
    }
}

static unsigned hook_for_jump(const struct nsp_planner *planner, const struct body *body,
                              const struct nsp_line *line, enum nsp_treatment treatment)
{
    const struct nsp_functions *functions = planner->request->functions;
    uint64_t target = nsp_line_target(line);
    if (target - body->head->start <= 4 &&
        (target == body->head->start || target == nsp_function_entry(body->head)))
        return NSP_AT_REENTRY;
    if (treatment != NSP_TIMED || (target >= body->function->start && target < body->function->end))
        return 0;
    uint32_t index = nsp_functions_find(functions, target);
    bool stays = index != NSP_NO_FUNCTION && (functions->items[index].parent != index ||
                                              &functions->items[index] == body->head);
    return stays ? 0 : NSP_AT_TAIL_JUMP;
}

/* Or the GOT slot that holds it; 0 if neither is known. */
static uint64_t callee_of(const struct nsp_line *line)
{
    if (line->insn.flow == NSP_FLOW_CALL)
        return nsp_line_target(line);
    return line->insn.traits & NSP_INSN_RIP ? nsp_line_operand(line) : 0;
}

bool nsp_is_landing_call(const struct nsp_planner *planner, const struct nsp_line *line)
{
    return planner->watch_landings && nsp_map_get(&planner->landing_calls, callee_of(line));
}

static unsigned hook_after_call(const struct nsp_planner *planner, const struct nsp_line *line,
                                enum nsp_treatment treatment)
{
    bool direct = line->insn.flow == NSP_FLOW_CALL;
    bool through_slot = !direct && (line->insn.traits & NSP_INSN_RIP);
    uint64_t callee = callee_of(line);
    if (nsp_is_landing_call(planner, line))
        return NSP_AT_LANDING;
    if ((direct && nsp_address_set_has(&planner->leave_by_jump, callee)) ||
        (planner->watch_landings && nsp_detour_site_at(planner, line->address)))
        return NSP_AT_RETURN;
    const struct nsp_elf *elf = planner->request->functions->elf;
    bool imported = through_slot && nsp_imports_find(&planner->imports, callee);
    for (size_t i = 0; direct && i < elf->plt.count; i++)
        imported |= nsp_range_holds(elf->plt.items[i], callee);
    if (imported)
        return planner->request->libraries_traced && treatment == NSP_TIMED ? NSP_AT_CHEAP_RETURN
                                                                            : 0;
    if (direct || !planner->watch_indirect_calls)
        return 0;
    /* A timed caller's exit would bound the callee's end; in any other, nothing need follow. */
    return treatment == NSP_TIMED && !planner->request->needs_ends ? NSP_AT_CHEAP_RETURN
                                                                   : NSP_AT_RETURN;
}

static void watch_arrival(const struct body *body, uint32_t at, unsigned hook)
{
    /* An endbr64 comes after setjmp, and starts a landing pad. */
    at += at < body->count && body->lines[at].insn.traits & NSP_INSN_ENDBR;
    if (!hook || at >= body->count || body->steps[at].traits & NSP_STEP_FROZEN)
        return;
    if (!nsp_insn_is_call(&body->lines[at].insn))
        body->steps[at].hooks |= hook;
    else if (hook != NSP_AT_CHEAP_RETURN)
        body->steps[at].traits |= NSP_STEP_ENDS_CALL;
}

static bool wants_syscall_hook(const struct nsp_plan_request *request, const struct body *body,
                               uint32_t at)
{
    const struct nsp_syscall_site *site = nsp_flow_syscall(request->flow, body->lines[at].address);
    return site && nsp_syscall_is_followed(request->functions, site, request->has_cache) &&
           at > 0 && body->lines[at - 1].insn.flow == NSP_FLOW_NEXT;
}

static void watch_library_return(const struct body *body, uint32_t call)
{
    if (call + 1 == body->count)
        return;
    const struct nsp_line *line = &body->lines[call + 1];
    struct nsp_step *step = &body->steps[call + 1];
    if (line->insn.traits & NSP_INSN_ENDBR && call + 2 < body->count) { /* As after vfork. */
        if (!nsp_insn_is_call(&line[1].insn) && !(step[1].traits & NSP_STEP_FROZEN))
            step[1].hooks |= NSP_AT_LANDING;
    } else if (step->traits & NSP_STEP_FROZEN || step->hooks & NSP_AT_LANDING) {
        return;
    } else if (nsp_insn_is_call(&line->insn)) {
        step->traits |= NSP_STEP_ENDS_CALL;
    } else {
        step->hooks = (step->hooks & ~(unsigned)NSP_RETURN_HOOKS) | NSP_AT_LIBRARY_RETURN;
    }
}

/* With -fno-plt, a function may load an address from the GOT once, and call it many times. */
static void find_library_calls(const struct nsp_planner *planner, const struct body *body)
{
    bool names_gate = false, loads = false, may_call_it = false;
    for (const struct nsp_line *line = body->lines; line < body->lines + body->count; line++)
        if (line->insn.traits & NSP_INSN_RIP && nsp_gate_of(planner, line)) {
            names_gate = true;
            loads |= nsp_gate_loaded_by(planner, line) != NULL;
        }
    NSP_EACH (transfer, &body->transfers) {
        const struct nsp_line *line = &body->lines[*transfer - body->first];
        names_gate |= nsp_gate_of(planner, line) != NULL;
        may_call_it |= loads && nsp_calls_variable(planner, line);
    }
    for (uint32_t i = 0; names_gate && i < body->count; i++) {
        const struct nsp_line *line = &body->lines[i];
        struct nsp_step *step = &body->steps[i];
        if (step->traits & (NSP_STEP_FROZEN | NSP_STEP_PADDING))
            continue;
        struct nsp_gate *gate = nsp_gate_of(planner, line);
        if (loads && nsp_calls_variable(planner, line)) {
            step->hooks |= NSP_AT_LOADED_TARGET;
            if (nsp_insn_is_call(&line->insn))
                watch_library_return(body, i);
        } else if (gate && line->insn.flow == NSP_FLOW_NEXT) {
            if (!may_call_it && nsp_gate_loaded_by(planner, line))
                gate->escapes = true;
        } else if (gate && nsp_insn_is_call(&line->insn)) {
            watch_library_return(body, i);
        } else if (gate) {
            step->hooks |=
                line->insn.flow == NSP_FLOW_JUMP_INDIRECT ? NSP_AT_EXIT : NSP_AT_TAIL_JUMP;
        }
    }
}

/* No hook of its own would tell its destructors' time from that of the timed call that threw. */
static void watch_landing_pads(const struct nsp_flow_map *flow, const struct body *body)
{
    for (uint32_t i = 0; i < body->count; i++)
        if (nsp_address_set_has(&flow->landing_pads, body->lines[i].address))
            watch_arrival(body, i, NSP_AT_LANDING);
}

static void find_hooks(struct nsp_planner *planner, const struct body *body, uint32_t index)
{
    const struct nsp_flow_map *flow = planner->request->flow;
    uint32_t parent = body->function->parent;
    enum nsp_treatment treatment =
        parent == index ? planner->plan->functions[index].treatment : NSP_UNTRACED;
    if (parent != index && parent != NSP_NO_FUNCTION) /* Another thread may be planning that. */
        treatment = planner->request->treatments[parent];
    struct nsp_step *entry =
        &body->steps[nsp_function_entry(body->function) != body->function->start];
    entry->hooks |= treatment && parent == index ? NSP_AT_ENTRY : 0;
    for (size_t i = 0; i < NSP_NAMED_HOOKS; i++)
        entry->hooks |=
            body->function->start == planner->named_hooks[i] ? nsp_named_hooks[i].hook : 0;
    if (planner->request->detours.count)
        nsp_detours_mark(planner, body->lines, body->steps, body->count, entry);
    if ((treatment != NSP_TIMED || body->function->resumes) && planner->watch_landings &&
        flow->has_landing_pads)
        watch_landing_pads(flow, body);

    NSP_EACH (transfer, &body->transfers) {
        uint32_t i = *transfer - body->first;
        const struct nsp_line *line = &body->lines[i];
        struct nsp_step *step = &body->steps[i];
        if (step->traits & NSP_STEP_DEAD)
            continue;
        if (line->insn.flow <= NSP_FLOW_JUMP && treatment) {
            step->hooks |= hook_for_jump(planner, body, line, treatment);
        } else if (nsp_insn_is_call(&line->insn)) {
            watch_arrival(body, i + 1, hook_after_call(planner, line, treatment));
        } else if (line->insn.flow == NSP_FLOW_SYSCALL) {
            if (wants_syscall_hook(planner->request, body, i))
                step[-1].hooks |= NSP_AT_SYSCALL;
        } else if (treatment == NSP_TIMED && (line->insn.flow == NSP_FLOW_RETURN ||
                                              (line->insn.flow == NSP_FLOW_JUMP_INDIRECT &&
                                               nsp_flow_departure(flow, line->address)))) {
            step->hooks |= NSP_AT_EXIT;
        }
    }
}

/* Comes before the arrivals are found, so that a probe is not taken for padding. */
static void find_probes(const struct nsp_planner *planner, const struct body *body)
{
    for (uint32_t i = 0; planner->request->probes.count && i < body->count; i++) {
        struct nsp_probe_hook *hook = nsp_probe_hook_at(planner, body->lines[i].address);
        if (!hook)
            continue;
        hook->placed = false; /* The window may have been written before, and undone. */
        body->steps[i].hooks |= NSP_AT_PROBE;
    }
}

static const struct nsp_function *head_of(const struct nsp_functions *functions,
                                          const struct nsp_function *function)
{
    return function->parent == NSP_NO_FUNCTION ? function : &functions->items[function->parent];
}

/* For the lines from `first` on, which are those of function `index`. */
static struct body add_steps(struct nsp_window *window, const struct nsp_functions *functions,
                             uint32_t index, uint32_t first)
{
    const struct nsp_function *function = &functions->items[index];
    uint32_t count = (uint32_t)window->lines.count - first;
    size_t earlier = window->transfers.count;
    nsp_listing_find_transfers(&window->lines, first, &window->transfers);
    NSP_RESERVE(&window->steps, count);
    window->steps.count += count;
    while (window->by_offset.count < function->end - function->start)
        NSP_PUSH(&window->by_offset, 0);
    struct body body = {
        .function = function,
        .head = head_of(functions, function),
        .lines = window->lines.items + first,
        .steps = window->steps.items + first,
        .first = first,
        .count = count,
        .transfers = {window->transfers.items + earlier, window->transfers.count - earlier, 0}};
    uint32_t *by_offset = window->by_offset.items;
    for (uint32_t i = 0; i < count; i++) {
        body.steps[i] = (struct nsp_step){.function = index, .target = NSP_NO_STEP};
        by_offset[body.lines[i].address - function->start] = i;
    }
    return body;
}

static void add_function(struct nsp_window *window, struct nsp_planner *planner, uint32_t index)
{
    const struct nsp_functions *functions = planner->request->functions;
    const struct nsp_function *function = &functions->items[index];
    uint32_t first = (uint32_t)window->lines.count;
    if (!function->hazard && !head_of(functions, function)->hazard)
        nsp_flow_list(planner->request->flow, function, &window->lines);
    if (window->lines.count == first)
        return;
    struct body body = add_steps(window, functions, index, first);
    find_targets(&body, window->by_offset.items);
    find_probes(planner, &body);
    bool doubtful = false;
    bool falls_off = find_arrivals(&body, planner->request->flow, &doubtful);
    if (doubtful) {
        find_dead(&body, planner->request->flow);
        falls_off = find_arrivals(&body, planner->request->flow, &doubtful);
    }
    settle_branches(&body);
    find_hooks(planner, &body, index);
    if (planner->request->gates.count)
        find_library_calls(planner, &body);
    if (planner->request->marks.count)
        nsp_marks_find(planner, window, first);
    if (!falls_off)
        add_gap(window, planner->request->flow, function);
}

static void find_busy(struct nsp_window *window)
{
    size_t count = window->steps.count;
    NSP_RESERVE(&window->busy, count / 64 + 1);
    const struct nsp_step *steps = window->steps.items;
    for (size_t first = 0; first < count; first += 64) {
        uint64_t bits = 0;
        for (size_t i = NSP_MIN(count, first + 64); i-- > first;)
            bits = bits * 2 + ((steps[i].hooks | (steps[i].traits & NSP_STEP_PADDING)) != 0);
        window->busy.items[first / 64] = bits;
    }
}

void nsp_window_load(struct nsp_window *window, struct nsp_planner *planner, uint32_t first,
                     uint32_t last, uint64_t lead)
{
    window->lines.count = window->steps.count = window->transfers.count = window->marked.count = 0;
    add_padding(window, lead, planner->request->functions->items[first].start);
    for (uint32_t index = first; index <= last; index++)
        add_function(window, planner, index);
    find_busy(window);
}

void nsp_window_deinit(struct nsp_window *window)
{
    NSP_RELEASE(&window->lines);
    NSP_RELEASE(&window->steps);
    NSP_RELEASE(&window->transfers);
    NSP_RELEASE(&window->by_offset);
    NSP_RELEASE(&window->marked);
    NSP_RELEASE(&window->busy);
    NSP_RELEASE(&window->spare);
}
