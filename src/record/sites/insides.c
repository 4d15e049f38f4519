#include "record/sites/insides.h"

#include "record/sites/modules.h"
#include "trace/records.h"

/* What is asked of one function. */
struct wishes {
    struct nsp_record_options *options;
    struct nsp_strings spellings;
    bool loops, blocks;
    struct NSP_VECTOR(struct nsp_pick *) picks;
};

static void release_wishes(struct wishes *wishes)
{
    nsp_strings_release(&wishes->spellings);
    NSP_RELEASE(&wishes->picks);
}

static bool gather_wishes(struct wishes *wishes, const struct nsp_function *function)
{
    struct nsp_record_options *options = wishes->options;
    nsp_function_add_spellings(function, &wishes->spellings,
                               options->loops.typed || options->blocks.typed ||
                                   options->picked.typed);
    wishes->loops = nsp_globs_match(&options->loops, &wishes->spellings);
    wishes->blocks = nsp_globs_match(&options->blocks, &wishes->spellings);
    if (!nsp_globs_match(&options->picked, &wishes->spellings))
        return wishes->loops || wishes->blocks;
    NSP_EACH (pick, &options->picks)
        NSP_EACH (spelling, &wishes->spellings)
            if (nsp_glob_matches(pick->glob, *spelling)) {
                NSP_PUSH(&wishes->picks, pick);
                break;
            }
    return true;
}

/* `group` is another word that picks it, or NULL. -x knows it as FUNCTION:NAME. */
static bool is_wanted(struct wishes *wishes, bool all, const char *name, const char *group)
{
    bool wanted = all;
    NSP_EACH (pick, &wishes->picks)
        if (!strcmp((*pick)->name, name) || (group && !strcmp((*pick)->name, group)) ||
            (!strcmp((*pick)->name, "loops") && nsp_starts_with(name, "loop")))
            wanted = (*pick)->matched = true;
    NSP_CLEANUP(nsp_strings_release) struct nsp_strings names = {0};
    for (size_t i = 0; wanted && wishes->options->excluded.count && i < wishes->spellings.count;
         i++)
        NSP_PUSH(&names, nsp_format("%s:%s", wishes->spellings.items[i], name));
    return wanted && !nsp_globs_match(&wishes->options->excluded, &names);
}

/* Returns its id. */
static uint32_t add(struct nsp_module *module, const struct nsp_graph *graph, const char *name,
                    struct nsp_inside inside)
{
    struct nsp_made_name spare;
    const char *function = nsp_function_name(&module->functions.items[graph->function], &spare);
    inside.symbol = name ? nsp_format("%s:%s", function, name) : NULL;
    inside.function = graph->function;
    NSP_EACH_PART (part, graph->map, graph->function)
        if (module->functions.items[part].opaque_jumps)
            inside.refusal = "its function makes a jump whose targets are unknown";
    NSP_PUSH(&module->insides, inside);
    return module->insides.first_id + (uint32_t)module->insides.count - 1;
}

/* Fills in `places` as nsp_marks_add takes them, and returns its `outside`. */
static uint32_t add_loops(struct nsp_module *module, const struct nsp_graph *graph,
                          struct wishes *wishes, uint32_t *places)
{
    bool any = false;
    for (uint32_t i = 0; i < graph->loops.count; i++) {
        const struct nsp_loop *loop = &graph->loops.items[i];
        NSP_AUTO_FREE char *name = nsp_loop_name(graph, i);
        if (!is_wanted(wishes, wishes->loops, name, loop->depth == 1 ? "outerloops" : NULL))
            continue;
        uint32_t outer = loop->parent;
        while (outer != NSP_NO_LOOP && !places[outer])
            outer = graph->loops.items[outer].parent;
        places[i] =
            add(module, graph, name,
                (struct nsp_inside){.address = graph->blocks.items[loop->header].range.start,
                                    .line_address = loop->test,
                                    .outer = outer == NSP_NO_LOOP ? 0 : places[outer],
                                    .kind = NSP_INSIDE_LOOP});
        any = true;
    }
    return any ? add(module, graph, NULL, (struct nsp_inside){.kind = NSP_INSIDE_NO_LOOP}) : 0;
}

static void add_function(struct nsp_module *module, struct nsp_graph *graph, struct wishes *wishes)
{
    struct nsp_insides *insides = &module->insides;
    size_t first_inside = insides->count, first_mark = insides->marks.count;
    nsp_graph_find_loops(graph);
    NSP_AUTO_FREE uint32_t *places = nsp_alloc(graph->loops.count, sizeof *places);
    nsp_marks_add(&insides->marks, graph, places, add_loops(module, graph, wishes, places));
    for (uint32_t i = 0; (wishes->blocks || wishes->picks.count) && i < graph->blocks.count; i++) {
        NSP_AUTO_FREE char *name = nsp_block_name(i);
        uint64_t address = graph->blocks.items[i].range.start;
        if (is_wanted(wishes, wishes->blocks, name, "blocks"))
            insides->marks.items[first_mark + i].block =
                add(module, graph, name,
                    (struct nsp_inside){
                        .address = address, .line_address = address, .kind = NSP_INSIDE_BLOCK});
    }
    if (insides->count == first_inside || insides->items[first_inside].refusal)
        insides->marks.count = first_mark;
    else /* Its time may be long now, so its jumps need the clock. */
        module->functions.items[graph->function].brief = false;
}

static int compare_marks(const void *left, const void *right)
{
    const struct nsp_mark *a = left, *b = right;
    return NSP_COMPARE(a->address, b->address);
}

void nsp_insides_choose(struct nsp_session *session, struct nsp_module *module,
                        const uint8_t *treatments)
{
    NSP_CLEANUP(nsp_code_map_deinit) struct nsp_code_map map;
    NSP_CLEANUP(nsp_graph_deinit) struct nsp_graph graph = {0};
    nsp_code_map_init(&map, &module->functions, &module->flow);
    for (uint32_t i = 0; i < module->functions.count; i++) {
        const struct nsp_function *function = &module->functions.items[i];
        NSP_CLEANUP(release_wishes) struct wishes wishes = {.options = session->options};
        /* One with a hazard is reported as skipped itself. */
        if (treatments[i] != NSP_TIMED || function->hazard || !gather_wishes(&wishes, function))
            continue;
        nsp_graph_load(&graph, &map, i);
        add_function(module, &graph, &wishes);
    }
    NSP_SORT(&module->insides.marks, compare_marks);
}

static struct nsp_inside *inside_with(struct nsp_insides *insides, uint32_t id)
{
    return &insides->items[id - insides->first_id];
}

/* Takes out what the plan found no room for. Returns whether to plan again: it must for a loop,
 * and is worth it `for_blocks`, since other hooks may have given way to them. */
static bool withdraw(struct nsp_module *module, bool for_blocks)
{
    struct nsp_insides *insides = &module->insides;
    const struct nsp_plan_function *planned = module->plan.functions;
    NSP_AUTO_FREE bool *broken = nsp_alloc(module->functions.count, sizeof *broken);
    bool changed = false;
    NSP_EACH (mark, &insides->marks)
        if (mark->place && (!mark->follows_loops || planned[mark->function].treatment != NSP_TIMED))
            broken[mark->function] = changed = true;
    NSP_EACH (inside, insides)
        if (broken[inside->function] && inside->kind != NSP_INSIDE_BLOCK)
            inside->refusal = "no room for a jump where one of its function's loops begins or ends";
    NSP_EACH (mark, &insides->marks) {
        if (broken[mark->function]) {
            mark->place = 0;
            mark->traits &= NSP_MARK_CALLS;
        }
        bool is_timed = planned[mark->function].treatment == NSP_TIMED;
        if (!mark->block || broken[mark->function] || (mark->counted && is_timed))
            continue;
        inside_with(insides, mark->block)->refusal =
            is_timed ? "no room for a jump at its start, or that is a trap or a system call"
                     : "its function could not be timed";
        mark->block = 0;
        changed |= for_blocks || mark->counted;
    }
    return changed;
}

void nsp_insides_plan(struct nsp_module *module, struct nsp_plan_request *request)
{
    request->marks = module->insides.marks;
    for (bool is_first = true;; is_first = false) {
        nsp_plan_init(&module->plan, request);
        if (!module->insides.count || !withdraw(module, is_first))
            return;
        nsp_plan_deinit(&module->plan);
    }
}

const struct nsp_inside *nsp_insides_of(const struct nsp_insides *insides, uint32_t function,
                                        size_t *count)
{
    *count = 0;
    if (!insides->count)
        return NULL;
    size_t end =
        nsp_last_at_most(insides->items, insides->count, sizeof *insides->items, function) + 1;
    while (*count < end && insides->items[end - *count - 1].function == function)
        ++*count;
    return insides->items + end - *count;
}

void nsp_insides_enter(struct nsp_session *session, const struct nsp_module *module)
{
    NSP_EACH (inside, &module->insides) {
        uint32_t host = module->first_id + (uint32_t)inside->function;
        NSP_PUSH(&session->sites, {.function = NSP_UNNAMED,
                                   .module = module->number,
                                   .host = host,
                                   .outer = inside->outer,
                                   .is_inside = true,
                                   .is_loop = inside->kind == NSP_INSIDE_LOOP,
                                   .is_unpatched = inside->refusal});
        session->sites.items[host].has_insides = true;
        if (inside->kind == NSP_INSIDE_NO_LOOP)
            continue;
        session->result->insides_skipped += inside->refusal != NULL;
        *(inside->kind == NSP_INSIDE_LOOP ? &session->result->loops_traced
                                          : &session->result->blocks_traced) += !inside->refusal;
        if (inside->refusal)
            nsp_recording_add_skipped(session->recording, module->trace_number, inside->symbol,
                                      inside->refusal);
    }
}

uint32_t nsp_insides_announce(struct nsp_session *session, const struct nsp_module *module,
                              uint32_t id)
{
    const struct nsp_inside *inside = &module->insides.items[id - module->insides.first_id];
    bool is_loop = inside->kind == NSP_INSIDE_LOOP;
    uint32_t number = nsp_recording_add_function(session->recording, module->trace_number,
                                                 inside->symbol, inside->address, !is_loop);
    if (!is_loop)
        return number;
    nsp_recording_give_role(session->recording, number, NSP_IS_LOOP, NULL);
    struct nsp_parameter result = {
        .name = NSP_ITERATIONS_NAME, .type = NSP_TYPE_UNSIGNED, .size = sizeof(uint64_t)};
    NSP_AUTO_VECTOR struct nsp_bytes records = {0};
    nsp_put_signature(&records, number, &(struct nsp_signature){.results = {&result, 1, 1}});
    nsp_recording_add_record(session->recording, &records);
    return number;
}

void nsp_insides_finish(struct nsp_session *session)
{
    enum {
        MOST_MENTIONS = 8
    };
    const struct nsp_record_result *result = session->result;
    size_t unmatched = 0;
    NSP_EACH (pick, &session->options->picks)
        if (!pick->matched && unmatched++ < MOST_MENTIONS)
            nsp_session_note(session,
                             "'%s+%s' matched nothing: `nanospan list --loops --blocks BINARY` "
                             "shows what a function has",
                             pick->glob, pick->name);
    if (unmatched > MOST_MENTIONS)
        nsp_session_note(session, "%zu more of those loops and blocks matched nothing",
                         unmatched - MOST_MENTIONS);
    if (session->options->loops.count && !result->loops_traced && !result->insides_skipped)
        nsp_session_note(session, "--loops found no loop in the machine code of its functions");
}

void nsp_insides_deinit(struct nsp_insides *insides)
{
    NSP_EACH (inside, insides)
        free(inside->symbol);
    NSP_RELEASE(&insides->marks);
    NSP_RELEASE(insides);
}
