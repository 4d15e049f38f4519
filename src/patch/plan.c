/* Plans a module window by window, widening a window or giving up hooks where the ladder fails. */
#include <sys/syscall.h>

#include "patch/counting.h"
#include "patch/lifecycle.h"
#include "patch/window.h"

enum {
    HOP_REACH = 128,
    WIDEST_WINDOW = 256, /* In functions; keeps a crowded module from being solved over and over. */
};

/* The plan as it was before a window was written. */
struct checkpoint {
    uint32_t first;
    uint64_t lead;
    size_t code, outward, backward, origins, edits, moves, tail_links;
};

/* One thread's share: functions `first` up to `end`. */
struct progress {
    uint32_t first, end;
    struct nsp_plan piece; /* Shares the whole plan's `functions`. */
    struct nsp_planner planner;
    struct nsp_addresses followed; /* System calls that have their hook. */
    struct nsp_window window;
    struct NSP_VECTOR(struct checkpoint) checkpoints;
    const bool *wanted; /* Functions that may need a hook. */
};

static struct checkpoint checkpoint_at(const struct progress *progress, uint32_t first,
                                       uint64_t lead)
{
    const struct nsp_plan *plan = progress->planner.plan;
    return (struct checkpoint){first,
                               lead,
                               plan->code.bytes.count,
                               plan->code.outward.count,
                               plan->code.backward.count,
                               plan->origins.count,
                               plan->edits.count,
                               plan->moves.count,
                               progress->planner.tail_links.count};
}

static void roll_back(struct progress *progress, const struct checkpoint *checkpoint)
{
    struct nsp_plan *plan = progress->planner.plan;
    plan->code.bytes.count = checkpoint->code;
    plan->code.outward.count = checkpoint->outward;
    plan->code.backward.count = checkpoint->backward;
    plan->origins.count = checkpoint->origins;
    plan->edits.count = checkpoint->edits;
    plan->moves.count = checkpoint->moves;
    progress->planner.tail_links.count = checkpoint->tail_links;
}

/* Gives up `hooks` in the moved stretch of each stuck door. Returns whether there were any. */
static bool drop_where_stuck(struct nsp_window *window, unsigned hooks)
{
    bool dropped = false;
    bool stuck = false;
    for (size_t i = 0; i < window->steps.count; i++) {
        struct nsp_step *step = &window->steps.items[i];
        if (!(step->choices & NSP_MOVED) || nsp_window_is_door(window, i))
            stuck = step->choices & NSP_STUCK;
        if (stuck && step->hooks & hooks) {
            step->hooks &= ~hooks;
            dropped = true;
        }
    }
    return dropped;
}

static bool drop_everywhere(struct nsp_window *window, unsigned hooks)
{
    bool dropped = false;
    NSP_EACH (step, &window->steps) {
        dropped |= step->hooks & hooks;
        step->hooks &= ~hooks;
    }
    return dropped;
}

/* Solves the window, giving up only optional hooks. */
static bool solve(struct progress *progress, bool desperate)
{
    struct nsp_window *window = &progress->window;
    while (!nsp_ladder_solve(window, progress->planner.request->functions, desperate))
        if (!drop_where_stuck(window, NSP_AT_HOT_CODE) &&
            !drop_where_stuck(window, NSP_RETURN_HOOKS) &&
            !drop_everywhere(window, NSP_RETURN_HOOKS) &&
            !(desperate && drop_where_stuck(window, NSP_AT_LIBRARY_RETURN)))
            return false;
    return true;
}

/* The step with the hook that is to blame for the first stuck door: the nearest in its function,
 * else in the window. */
static struct nsp_step *culprit(struct nsp_window *window)
{
    struct nsp_step *steps = window->steps.items;
    size_t stuck = 0;
    while (!(steps[stuck].choices & NSP_STUCK))
        stuck++;
    struct nsp_step *nearest = NULL;
    for (size_t distance = 0; distance < window->steps.count; distance++) {
        size_t sides[] = {stuck + distance, stuck - distance};
        for (size_t side = 0; side < NSP_LENGTH(sides); side++) {
            if (sides[side] >= window->steps.count || !steps[sides[side]].hooks)
                continue;
            if (steps[sides[side]].function == steps[stuck].function)
                return &steps[sides[side]];
            nearest = nearest ? nearest : &steps[sides[side]];
        }
    }
    return nearest;
}

static void drop_from_function(struct nsp_window *window, uint32_t index, unsigned hooks)
{
    NSP_EACH (step, &window->steps)
        if (step->function == index)
            step->hooks &= ~hooks;
}

/* Without a hook on a `ret`, a leaf is only counted; for any other function the recorder infers
 * that end, and its error bounds say so. Without any other hook, a function is skipped. */
static void give_up_one(struct progress *progress)
{
    struct nsp_window *window = &progress->window;
    if (drop_where_stuck(window, NSP_AT_MARK))
        return;
    struct nsp_step *blamed = culprit(window);
    if (blamed->hooks & (NSP_AT_MARK | NSP_AT_HOT_CODE)) {
        blamed->hooks &= ~(unsigned)(NSP_AT_MARK | NSP_AT_HOT_CODE);
        return;
    }
    uint32_t index = blamed->function;
    struct nsp_plan_function *planned = &progress->planner.plan->functions[index];
    const unsigned exits = NSP_AT_EXIT | NSP_AT_TAIL_JUMP;
    if (blamed->hooks & exits && planned->treatment == NSP_TIMED &&
        progress->planner.request->functions->items[index].is_leaf) {
        planned->treatment = NSP_COUNTED;
        drop_from_function(window, index, exits);
    } else if (blamed->hooks & NSP_AT_EXIT &&
               window->lines.items[blamed - window->steps.items].insn.flow == NSP_FLOW_RETURN &&
               !(blamed->hooks & NSP_AT_ENTRY)) {
        blamed->hooks &= ~exits;
    } else if (blamed->hooks & NSP_TRACING_HOOKS && planned->treatment) {
        planned->treatment = NSP_UNTRACED;
        planned->refusal = blamed->hooks & NSP_AT_ENTRY ? "no room for a jump at its entry"
                                                        : "no room for a jump where it jumps away";
        drop_from_function(window, index, NSP_TRACING_HOOKS);
    } else {
        blamed->hooks = 0;
    }
}

/* Takes in the neighbours within a hop of function `*last`, undoing those already written. */
static struct checkpoint widen(struct progress *progress, struct checkpoint start, uint32_t *last)
{
    const struct nsp_functions *functions = progress->planner.request->functions;
    const struct nsp_function *tight = &functions->items[*last];
    while (start.first > progress->first &&
           functions->items[start.first].start + HOP_REACH > tight->start) {
        struct checkpoint earlier = NSP_LAST(&progress->checkpoints);
        if (*last - earlier.first > WIDEST_WINDOW ||
            functions->items[start.first - 1].limit != functions->items[start.first].start)
            break;
        start = earlier;
        progress->checkpoints.count--;
    }
    while (*last + 1 < progress->end && functions->items[*last + 1].start < tight->end + HOP_REACH)
        ++*last;
    roll_back(progress, &start);
    return start;
}

static void note_followed_syscalls(struct progress *progress)
{
    for (size_t i = 0; i < progress->window.steps.count; i++)
        if (progress->window.steps.items[i].hooks & NSP_AT_SYSCALL)
            NSP_PUSH(&progress->followed, nsp_line_end(&progress->window.lines.items[i]));
}

static void plan_windows(void *item)
{
    struct progress *progress = item;
    struct nsp_planner *planner = &progress->planner;
    struct nsp_window *window = &progress->window;
    const struct nsp_functions *functions = planner->request->functions;
    uint64_t lead = UINT64_MAX;
    for (uint32_t last = progress->first; last < progress->end; last++) {
        struct checkpoint start = checkpoint_at(progress, last, lead);
        lead = UINT64_MAX;
        if (progress->wanted[last] || planner->watch_direct_calls) {
            nsp_window_load(window, planner, last, last, start.lead);
            if (!solve(progress, false)) {
                start = widen(progress, start, &last);
                nsp_window_load(window, planner, start.first, last, start.lead);
                while (!solve(progress, true))
                    give_up_one(progress);
            }
            nsp_trampolines_write(planner, window);
            if (planner->request->flow->syscalls.count)
                note_followed_syscalls(progress);
            if (window->lines.count && last + 1 < functions->count &&
                nsp_line_end(&NSP_LAST(&window->lines)) == functions->items[last + 1].start)
                lead = window->spare_from;
        }
        NSP_PUSH(&progress->checkpoints, start);
    }
    NSP_RELEASE(&progress->checkpoints);
    nsp_window_deinit(window);
}

static void absorb(struct nsp_planner *whole, struct progress *progress)
{
    struct nsp_plan *plan = whole->plan;
    struct nsp_plan *piece = &progress->piece;
    uint32_t shared_size = piece->code.borrowed;
    while (whole->request->has_loops && (nsp_code_size(&plan->code) - shared_size) % NSP_CODE_LINE)
        NSP_EMIT(&plan->code, NSP_OPCODE_INT3);
    uint32_t shift = nsp_code_absorb(&plan->code, &piece->code);
    NSP_EACH (origin, &piece->origins)
        origin->start += shift;
    NSP_EACH (edit, &piece->edits)
        edit->position += edit->position < shared_size ? 0 : shift;
    NSP_EACH (move, &piece->moves)
        move->position += move->position < shared_size ? 0 : shift;
    NSP_EACH (link, &progress->planner.tail_links)
        link->place += link->is_edit ? (uint32_t)plan->edits.count : shift;
    for (uint32_t i = progress->first; i < progress->end; i++) {
        plan->functions[i].body += shift;
        plan->functions[i].original += plan->functions[i].original ? shift : 0;
    }
    NSP_ABSORB(&plan->origins, &piece->origins);
    NSP_ABSORB(&plan->edits, &piece->edits);
    NSP_ABSORB(&plan->moves, &piece->moves);
    NSP_ABSORB(&whole->tail_links, &progress->planner.tail_links);
}

static void plan_in_pieces(struct nsp_planner *planner, const bool *wanted)
{
    struct nsp_plan *plan = planner->plan;
    uint32_t bounds[NSP_MOST_WORKERS + 1];
    struct progress pieces[NSP_MOST_WORKERS];
    size_t count = nsp_functions_share_out(planner->request->functions, bounds);
    for (size_t i = 0; i < count; i++) {
        struct progress *progress = &pieces[i];
        *progress = (struct progress){
            .first = bounds[i], .end = bounds[i + 1], .planner = *planner, .wanted = wanted};
        progress->planner.plan = &progress->piece;
        progress->piece.functions = plan->functions;
        nsp_put_bytes(&progress->piece.code.bytes, plan->code.bytes.items, plan->code.bytes.count);
        progress->piece.code.borrowed = nsp_code_size(&plan->code);
    }
    nsp_parallel_run(plan_windows, pieces, count, sizeof *pieces);

    struct nsp_map followed = {0};
    for (struct progress *progress = pieces; progress < pieces + count; progress++) {
        absorb(planner, progress);
        NSP_EACH (address, &progress->followed)
            nsp_map_put(&followed, *address, 1);
        NSP_RELEASE(&progress->followed);
    }
    NSP_EACH (site, &planner->request->flow->syscalls)
        plan->misses_children |= (site->number == SYS_execve || site->number == SYS_execveat) &&
                                 !nsp_map_get(&followed, site->address);
    nsp_map_deinit(&followed);
}

static void want(const struct nsp_functions *functions, bool *wanted, uint64_t address)
{
    uint32_t index = nsp_functions_find(functions, address);
    if (index != NSP_NO_FUNCTION)
        wanted[index] = true;
}

/* Flags the functions that may need a hook. Returns whether any is to be traced. */
static bool choose(struct nsp_planner *planner, bool *wanted)
{
    const struct nsp_functions *functions = planner->request->functions;
    bool any = false;
    for (uint32_t i = 0; i < functions->count; i++) {
        const struct nsp_function *function = &functions->items[i];
        struct nsp_plan_function *planned = &planner->plan->functions[i];
        if (function->parent == NSP_NO_FUNCTION || !planner->request->treatments[function->parent])
            continue;
        wanted[i] = true;
        if (function->parent != i)
            continue;
        planned->refusal = function->hazard;
        planned->treatment = function->hazard ? NSP_UNTRACED : planner->request->treatments[i];
        any = true;
    }
    for (size_t i = 0; i < NSP_NAMED_HOOKS; i++) {
        planner->named_hooks[i] = nsp_functions_symbol(functions, nsp_named_hooks[i].name);
        want(functions, wanted, planner->named_hooks[i]);
        if (nsp_named_hooks[i].hook == NSP_AT_LOADER)
            planner->plan->loader_hook = planner->named_hooks[i];
    }
    NSP_EACH (site, &planner->request->flow->syscalls)
        if (nsp_syscall_is_followed(functions, site, planner->request->has_cache))
            want(functions, wanted, site->address);
    NSP_EACH (hook, &planner->request->probes)
        want(functions, wanted, hook->address);
    return any;
}

static void write_recipes(const struct nsp_planner *planner)
{
    const struct nsp_plan_request *request = planner->request;
    for (uint32_t i = 0; request->prototypes && i < request->functions->count; i++) {
        const struct nsp_prototype *prototype = request->prototypes[i];
        struct nsp_plan_function *planned = &planner->plan->functions[i];
        struct nsp_code *code = &planner->plan->code;
        if (prototype && prototype->signature.parameters.count)
            planned->argument_recipe =
                nsp_code_add_recipe(code, prototype, request->first_id + i, false);
        if (prototype && prototype->signature.results.count)
            planned->result_recipe =
                nsp_code_add_recipe(code, prototype, request->first_id + i, true);
    }
}

static int compare_edits(const void *a, const void *b)
{
    return NSP_COMPARE(((const struct nsp_edit *)a)->address,
                       ((const struct nsp_edit *)b)->address);
}

/* Each window's edits are near their place already. */
static void sort_edits(struct nsp_plan *plan)
{
    struct nsp_edit *edits = plan->edits.items;
    for (size_t i = 1; i < plan->edits.count; i++) {
        struct nsp_edit edit = edits[i];
        size_t at = i;
        for (; at && edits[at - 1].address > edit.address; at--)
            edits[at] = edits[at - 1];
        edits[at] = edit;
    }
}

static void list_exits(struct nsp_plan *plan)
{
    NSP_CLEANUP(nsp_map_deinit) struct nsp_map leads = {0};
    NSP_EACH (edit, &plan->edits)
        if (edit->lead)
            nsp_map_put(&leads, (uint32_t)edit->address, (uint64_t)edit->lead);
    NSP_EACH (field, &plan->code.outward) {
        /* An operand's field follows a ModRM byte, which is neither of these. */
        const uint8_t *bytes = plan->code.bytes.items + *field;
        uint32_t address = *field + 4 + (uint32_t)nsp_insn_field(bytes, 4);
        if (bytes[-1] == NSP_OPCODE_JUMP || (bytes[-1] & 0xf0) == 0x80)
            NSP_PUSH(&plan->exits, {*field, address - (uint32_t)nsp_map_get(&leads, address)});
    }
}

void nsp_plan_init(struct nsp_plan *plan, const struct nsp_plan_request *request)
{
    const struct nsp_functions *functions = request->functions;
    const struct nsp_address_set *code = &request->flow->entered;
    *plan = (struct nsp_plan){.functions = nsp_alloc(functions->count, sizeof *plan->functions)};
    nsp_code_add_runtime(&plan->code);
    if (request->reads_counters)
        nsp_code_read_counters(&plan->code);
    struct nsp_planner planner = {.plan = plan, .request = request};
    NSP_AUTO_FREE bool *wanted = nsp_alloc(functions->count, sizeof *wanted);
    nsp_detours_write(&planner, wanted);
    if (choose(&planner, wanted) || request->gates.count) {
        nsp_address_set_init(&planner.leave_by_jump,
                             (struct nsp_range){code->start, code->start + code->size});
        nsp_imports_read(functions->elf, &planner.imports);
        nsp_planner_find_callees(&planner);
        write_recipes(&planner);
        nsp_gates_write(&planner);
    }
    plan_in_pieces(&planner, wanted);
    nsp_trampolines_link_tails(&planner);
    nsp_detours_finish(&planner);
    if (request->gates.count) /* The PLT's edits came first, wherever it lies. */
        NSP_SORT(&plan->edits, compare_edits);
    else
        sort_edits(plan);
    list_exits(plan);
    NSP_EACH (hook, &request->probes)
        if (hook->placed && hook->probe->semaphore)
            NSP_PUSH(&plan->semaphores, hook->probe->semaphore);

    nsp_map_deinit(&planner.landing_calls);
    nsp_address_set_deinit(&planner.leave_by_jump);
    NSP_RELEASE(&planner.imports);
    NSP_RELEASE(&planner.tail_links);
}

void nsp_plan_deinit(struct nsp_plan *plan)
{
    nsp_code_deinit(&plan->code);
    NSP_RELEASE(&plan->origins);
    NSP_RELEASE(&plan->edits);
    NSP_RELEASE(&plan->moves);
    NSP_RELEASE(&plan->exits);
    NSP_RELEASE(&plan->semaphores);
    free(plan->functions);
    plan->functions = NULL;
}
