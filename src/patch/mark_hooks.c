/* Puts the hooks that marks.h describes into a window.
 *
 *     door:      what the step has anyway
 *     arrival:   the hook that names its place      Out of line, unless the door needs it too.
 *     body:      iterate, hand in, count the block
 *
 * A branch from another place goes to the arrival, and one from the same place to the body. */
#include "patch/window.h"

enum duty {
    NAMES_PLACE = 1 << 0,
    AT_DOOR = 1 << 1, /* Names its place for all that comes by the door. */
    STARTS_BLOCK = 1 << 2,
    NEEDED_BY_LOOPS = 1 << 3,
};

enum {
    BRANCH_REACH = 130 /* In steps, for an 8-bit branch. */
};

static struct nsp_mark *mark_of(const struct nsp_window *window, size_t at)
{
    return at < window->marked.count ? window->marked.items[at].mark : NULL;
}

static bool changes_place(const struct nsp_window *window, size_t from, size_t to)
{
    const struct nsp_mark *source = mark_of(window, from), *target = mark_of(window, to);
    return source && target && source->place != target->place;
}

/* An endbr64 stays where it is, so all that reaches it comes by the next step's door. */
static void assign(struct nsp_window *window, size_t at, unsigned duties)
{
    if (window->lines.items[at].insn.traits & NSP_INSN_ENDBR &&
        mark_of(window, at + 1) == mark_of(window, at)) {
        at++;
        duties |= duties & NAMES_PLACE ? AT_DOOR : 0;
    }
    window->marked.items[at].duties |= (uint8_t)duties;
}

static void assign_duties(struct nsp_window *window, size_t at)
{
    const struct nsp_mark *mark = mark_of(window, at);
    const struct nsp_step *step = &window->steps.items[at];
    const unsigned naming = NAMES_PLACE | NEEDED_BY_LOOPS;
    if (mark->address == window->lines.items[at].address) {
        bool counts = mark->traits & (NSP_MARK_ITERATES | NSP_MARK_HANDS_IN);
        assign(window, at,
               STARTS_BLOCK | (counts ? NEEDED_BY_LOOPS : 0) |
                   (mark->traits & NSP_MARK_UNSURE ? naming | AT_DOOR : 0));
    }
    /* A longjmp may come from any place in the function. */
    if ((step->traits & NSP_STEP_FALLS_IN && changes_place(window, at - 1, at)) ||
        (mark->place && (step->hooks & NSP_AT_LANDING || window->marked.items[at].after_landing)))
        assign(window, at, naming | AT_DOOR);
    if (step->target != NSP_NO_STEP && changes_place(window, at, step->target))
        assign(window, step->target, naming);
}

static bool has_work(const struct nsp_marked_step *marked)
{
    return marked->duties & NEEDED_BY_LOOPS ||
           (marked->duties & STARTS_BLOCK && marked->mark->block);
}

/* Moving a whole loop spares each iteration two jumps. A block that calls must come back to its
 * call anyway. */
static bool is_better_moved(const struct nsp_window *window, size_t at)
{
    const struct nsp_step *step = &window->steps.items[at];
    const struct nsp_mark *mark = mark_of(window, at);
    bool leads_to_naming =
        (step->target != NSP_NO_STEP && window->marked.items[step->target].duties & NAMES_PLACE &&
         nsp_line_is_short_branch(&window->lines.items[at]));
    bool falls_to_naming = mark_of(window, at + 1) && step[1].traits & NSP_STEP_FALLS_IN &&
                           window->marked.items[at + 1].duties & NAMES_PLACE &&
                           !changes_place(window, at, at + 1);
    bool is_hot =
        (mark->traits & NSP_MARK_IN_LOOP || mark->block) && !(mark->traits & NSP_MARK_CALLS);
    return !nsp_insn_is_call(&window->lines.items[at].insn) &&
           (leads_to_naming || falls_to_naming || is_hot);
}

static void attach_marks(const struct nsp_planner *planner, struct nsp_window *window, size_t first)
{
    const struct nsp_marks *marks = &planner->request->marks;
    uint32_t head = planner->request->functions->items[window->steps.items[first].function].parent;
    uint64_t start = window->lines.items[first].address;
    size_t next = nsp_last_at_most(marks->items, marks->count, sizeof *marks->items, start);
    next += marks->items[next].address < start;
    struct nsp_mark *mark = NULL; /* Padding goes with the block before it. */
    for (size_t at = first; at < window->steps.count; at++) {
        const struct nsp_line *line = &window->lines.items[at];
        if (next < marks->count && marks->items[next].address == line->address &&
            marks->items[next].function == head)
            mark = &marks->items[next++];
        window->marked.items[at].mark =
            window->steps.items[at].traits & NSP_STEP_PADDING ? NULL : mark;
        window->marked.items[at].after_landing = at > first && nsp_insn_is_call(&line[-1].insn) &&
                                                 nsp_is_landing_call(planner, line - 1);
    }
}

void nsp_marks_find(const struct nsp_planner *planner, struct nsp_window *window, size_t first)
{
    while (window->marked.count < window->steps.count)
        NSP_PUSH(&window->marked, {0});
    attach_marks(planner, window, first);
    for (size_t at = first; at < window->steps.count; at++)
        if (mark_of(window, at))
            assign_duties(window, at);
    for (size_t at = first; at < window->steps.count; at++) {
        struct nsp_step *step = &window->steps.items[at];
        if (!mark_of(window, at) || step->traits & NSP_STEP_FROZEN)
            continue;
        step->hooks |= has_work(&window->marked.items[at]) ? NSP_AT_MARK : 0;
        step->hooks |= is_better_moved(window, at) ? NSP_AT_HOT_CODE : 0;
        /* A branch to its own function's entry is then just like any other. */
        if (step->hooks & NSP_AT_REENTRY && step->target != NSP_NO_STEP &&
            mark_of(window, at)->place && window->steps.items[step->target].hooks & NSP_AT_ENTRY &&
            window->marked.items[step->target].duties & NAMES_PLACE)
            step->hooks = (step->hooks & ~(unsigned)NSP_AT_REENTRY) | NSP_AT_MARK;
    }
}

static bool names_place(const struct nsp_window *window, size_t at)
{
    return window->steps.items[at].hooks & NSP_AT_MARK &&
           window->marked.items[at].duties & NAMES_PLACE;
}

static bool door_names_place(const struct nsp_window *window, size_t at)
{
    const struct nsp_step *steps = window->steps.items;
    if (!names_place(window, at))
        return false;
    bool needed = window->marked.items[at].duties & AT_DOOR;
    for (size_t i = at - NSP_MIN(at, BRANCH_REACH);
         !needed && steps[at].short_sources && i < NSP_MIN(window->steps.count, at + BRANCH_REACH);
         i++)
        needed = steps[i].target == at && !(steps[i].choices & NSP_MOVED) &&
                 changes_place(window, i, at);
    return needed;
}

static void emit_naming(struct nsp_plan *plan, struct nsp_window *window, size_t at)
{
    window->marked.items[at].arrival = nsp_code_size(&plan->code);
    nsp_plan_add_hook(plan, window->lines.items[at].address, NSP_RT_PLACE,
                      (uint32_t)NSP_HOOK_RETURNED << NSP_HOOK_SHIFT | mark_of(window, at)->place);
}

static bool starts_hot_loop(const struct nsp_window *window, size_t at)
{
    const struct nsp_mark *mark = mark_of(window, at);
    return mark && (mark->traits & (NSP_MARK_IN_LOOP | NSP_MARK_CALLS)) == NSP_MARK_IN_LOOP &&
           window->steps.items[at].traits & NSP_STEP_TARGET &&
           (!mark_of(window, at - 1) || changes_place(window, at - 1, at));
}

void nsp_marks_emit_door(struct nsp_planner *planner, struct nsp_window *window, size_t at)
{
    /* A signal handler may have jumped out of a loop that had yet to hand in its count. */
    if (window->steps.items[at].hooks & NSP_AT_LANDING && planner->request->has_loops)
        nsp_plan_add_hook(planner->plan, window->lines.items[at].address, NSP_RT_HAND_IN,
                          NSP_HOOK_ITERATIONS_LEFT);
    if (door_names_place(window, at))
        emit_naming(planner->plan, window, at);
    if (starts_hot_loop(window, at)) {
        nsp_plan_note_origin(planner->plan, NSP_ORIGIN_STACK_0, window->lines.items[at].address);
        nsp_emit_alignment(&planner->plan->code);
    }
}

void nsp_marks_emit_body(struct nsp_planner *planner, const struct nsp_window *window, size_t at)
{
    struct nsp_plan *plan = planner->plan;
    const struct nsp_mark *mark = mark_of(window, at);
    uint64_t address = window->lines.items[at].address;
    if (!(window->marked.items[at].duties & STARTS_BLOCK))
        return;
    if (mark->traits & NSP_MARK_ALLOWS_INC) {
        nsp_plan_note_origin(plan, NSP_ORIGIN_STACK_0, address);
        NSP_EMIT(&plan->code, 0x65, 0x48, 0xff, 0x04, 0x25); /* incq %gs:offset */
        nsp_put_fixed(&plan->code.bytes, NSP_SLOT_ITERATIONS, 4);
    } else if (mark->traits & NSP_MARK_ITERATES) {
        nsp_plan_add_hook(plan, address, NSP_RT_ITERATE, 0);
    }
    if (mark->traits & NSP_MARK_HANDS_IN)
        nsp_plan_add_hook(plan, address, NSP_RT_HAND_IN, NSP_HOOK_ITERATIONS);
    if (mark->block)
        nsp_plan_add_hook(plan, address, NSP_RT_BLOCK,
                          (uint32_t)NSP_HOOK_COUNT << NSP_HOOK_SHIFT | mark->block);
}

bool nsp_marks_skip_door(const struct nsp_window *window, size_t from)
{
    return door_names_place(window, from + 1) && !changes_place(window, from, from + 1) &&
           mark_of(window, from);
}

void nsp_marks_finish(struct nsp_planner *planner, struct nsp_window *window)
{
    struct nsp_plan *plan = planner->plan;
    for (size_t at = 0; at < window->marked.count; at++) {
        const struct nsp_marked_step *marked = &window->marked.items[at];
        const struct nsp_step *step = &window->steps.items[at];
        if (!marked->mark)
            continue;
        bool placed = step->hooks & NSP_AT_MARK;
        if (marked->mark != mark_of(window, at - 1)) { /* It may have been written, and undone. */
            marked->mark->counted = false;
            marked->mark->follows_loops = true;
        }
        marked->mark->counted |= placed && marked->duties & STARTS_BLOCK;
        /* Nothing comes back from a ud2, and the thread's end closes its loops. */
        if (marked->duties & NEEDED_BY_LOOPS && !placed &&
            !nsp_insn_is_ud2(&window->lines.items[at].insn))
            marked->mark->follows_loops = false;
        if (step->target != NSP_NO_STEP && !(step->hooks & NSP_AT_REENTRY) && !placed &&
            window->steps.items[step->target].hooks & NSP_AT_ENTRY)
            marked->mark->follows_loops = false; /* It would pass for a call. */
        if (!names_place(window, at) || door_names_place(window, at))
            continue;
        emit_naming(plan, window, at);
        nsp_plan_note_origin(plan, NSP_ORIGIN_STACK_0, window->lines.items[at].address);
        nsp_code_aim(&plan->code, nsp_emit_jump(&plan->code), step->body);
    }
}

uint32_t nsp_window_branch_position(const struct nsp_window *window, size_t from, size_t to)
{
    return names_place(window, to) && changes_place(window, from, to)
               ? window->marked.items[to].arrival
               : window->steps.items[to].body;
}
