#include <math.h>

#include "base/map.h"
#include "fixture.h"

#define NOBODY UINT32_MAX

struct tally {
    double raw, overhead, overhead_error, doubt, waits;
};

struct statistics {
    uint64_t calls;
    struct tally total, self;
    struct NSP_VECTOR(double) samples[2]; /* By enum nsp_times. */
    bool seen, counted, calls_leaves, deep;
};

struct model {
    struct statistics *functions;
    uint32_t function_count;
    struct NSP_VECTOR(struct statistics) paths; /* The first is the root. */
    struct nsp_map children, edges;
};

struct call {
    uint32_t path, function;
    double raw, overhead;
    bool outermost;
};

struct calls NSP_VECTOR(struct call);

static uint64_t pair(uint32_t first, uint32_t second)
{
    return (uint64_t)first << 32 | second;
}

static void add_tally(struct tally *tally, struct tally gap)
{
    tally->raw += gap.raw;
    tally->overhead += gap.overhead;
    tally->overhead_error += gap.overhead_error;
    tally->doubt += gap.doubt;
    tally->waits += gap.waits;
}

static void add_total(struct model *model, const struct call *call, struct tally gap)
{
    add_tally(&model->paths.items[call->path].total, gap);
    if (call->outermost)
        add_tally(&model->functions[call->function].total, gap);
}

static void add_self(struct model *model, const struct call *call, struct tally gap)
{
    add_tally(&model->paths.items[call->path].self, gap);
    if (call->function != NOBODY)
        add_tally(&model->functions[call->function].self, gap);
}

static void pass_time(struct model *model, struct calls *stack, uint64_t steps, bool timed,
                      double untimed)
{
    if (steps < 511)
        untimed =
            fmin(untimed, floor(fmax((double)steps * STEP_NS - 1.25 * TIMED_NS, 0) / UNTIMED_NS));
    struct tally gap = {
        (double)steps * STEP_NS, timed * TIMED_NS + untimed * UNTIMED_NS,
        timed * TIMED_ERROR_NS + untimed * UNTIMED_ERROR_NS, 0,
        (double)steps * STEP_NS >= 2000 ? (floor((double)steps / 256) + 1) * 256 * STEP_NS : 0};
    NSP_EACH (call, stack) {
        call->raw += gap.raw;
        call->overhead += gap.overhead;
        add_total(model, call, gap);
    }
    add_self(model, &NSP_LAST(stack), gap);
}

static void begin_call(struct model *model, struct calls *stack, const struct nsp_event *event)
{
    struct call caller = NSP_LAST(stack), call = {.function = event->function, .outermost = true};
    call.path = (uint32_t)nsp_map_get(&model->children, pair(caller.path, call.function));
    if (!call.path) {
        call.path = (uint32_t)model->paths.count;
        NSP_PUSH(&model->paths, (struct statistics){0});
        nsp_map_put(&model->children, pair(caller.path, call.function), call.path);
    }
    NSP_EACH (outer, stack)
        call.outermost &= outer->function != call.function;
    bool resumed = event->kind == NSP_EVENT_RESUME, counted = event->kind == NSP_EVENT_COUNT;
    struct statistics *both[] = {&model->paths.items[call.path], &model->functions[call.function]};
    for (size_t i = 0; i < NSP_LENGTH(both); i++) {
        both[i]->seen = true;
        both[i]->counted = counted;
        both[i]->deep |= stack->count > 512;
        both[i]->calls += !resumed;
    }
    uint64_t edge = pair(caller.function, call.function);
    if (resumed)
        call.raw = (double)event->value * STEP_NS;
    else
        nsp_map_put(&model->edges, edge, nsp_map_get(&model->edges, edge) + 1);
    if (!counted)
        NSP_PUSH(stack, call);
    else if (caller.function != NOBODY)
        model->paths.items[caller.path].calls_leaves =
            model->functions[caller.function].calls_leaves = true;
}

static void end_call(struct model *model, struct calls *stack, const struct nsp_event *event)
{
    struct call call = stack->items[--stack->count];
    if (event->kind == NSP_EVENT_SUSPEND)
        return;
    if (event->kind == NSP_EVENT_CLOSE_UNSEEN) {
        struct tally doubt = {.doubt = (double)event->value * STEP_NS};
        add_total(model, &call, doubt);
        add_self(model, &call, doubt);
        add_self(model, &NSP_LAST(stack), doubt);
    }
    struct statistics *both[] = {&model->paths.items[call.path], &model->functions[call.function]};
    for (size_t i = 0; i < NSP_LENGTH(both); i++) {
        NSP_PUSH(&both[i]->samples[NSP_TIMES_RAW], call.raw);
        NSP_PUSH(&both[i]->samples[NSP_TIMES_CORRECTED], fmax(call.raw - call.overhead, 0));
    }
}

static void run_thread(struct model *model, const struct event_list *events)
{
    NSP_AUTO_VECTOR struct calls stack = {0};
    NSP_PUSH(&stack, (struct call){.function = NOBODY});
    double untimed = 0;
    for (size_t i = 0; i < events->count; i++) {
        const struct nsp_event *event = &events->items[i];
        uint32_t kind = event->kind;
        bool timed = kind == NSP_EVENT_ENTER || kind == NSP_EVENT_LEAVE || kind == NSP_EVENT_TICK;
        if (timed || kind == NSP_EVENT_ELAPSE) {
            pass_time(model, &stack, event->value, timed, untimed);
            untimed = 0;
        }
        untimed += kind == NSP_EVENT_COUNT || kind == NSP_EVENT_TOUCH;
        if (kind == NSP_EVENT_ENTER || kind == NSP_EVENT_COUNT || kind == NSP_EVENT_RESUME)
            begin_call(model, &stack, event);
        else if (kind != NSP_EVENT_TICK && kind != NSP_EVENT_TOUCH && kind != NSP_EVENT_PAUSE &&
                 kind != NSP_EVENT_ELAPSE)
            end_call(model, &stack, event);
    }
}

static int compare_doubles(const void *left, const void *right)
{
    return NSP_COMPARE(*(const double *)left, *(const double *)right);
}

static void sort_samples(struct statistics *statistics)
{
    NSP_SORT(&statistics->samples[NSP_TIMES_RAW], compare_doubles);
    NSP_SORT(&statistics->samples[NSP_TIMES_CORRECTED], compare_doubles);
}

struct model *model_create(uint32_t function_count, const struct event_list *threads, size_t count)
{
    struct model *model = nsp_alloc(1, sizeof *model);
    model->functions = nsp_alloc(function_count, sizeof *model->functions);
    model->function_count = function_count;
    NSP_PUSH(&model->paths, (struct statistics){0});
    for (size_t i = 0; i < count; i++)
        run_thread(model, &threads[i]);
    for (size_t i = 0; i < function_count; i++)
        sort_samples(&model->functions[i]);
    NSP_EACH (path, &model->paths)
        sort_samples(path);
    return model;
}

static void release_samples(struct statistics *statistics)
{
    NSP_RELEASE(&statistics->samples[NSP_TIMES_RAW]);
    NSP_RELEASE(&statistics->samples[NSP_TIMES_CORRECTED]);
}

void model_destroy(struct model *model)
{
    for (size_t i = 0; i < model->function_count; i++)
        release_samples(&model->functions[i]);
    NSP_EACH (path, &model->paths)
        release_samples(path);
    free(model->functions);
    NSP_RELEASE(&model->paths);
    nsp_map_deinit(&model->children);
    nsp_map_deinit(&model->edges);
    free(model);
}

static double time_of(struct tally tally, enum nsp_times times)
{
    return times == NSP_TIMES_RAW ? tally.raw : fmax(tally.raw - tally.overhead, 0);
}

static double waited(const struct nsp_summary *summary, struct tally tally, double intervals)
{
    double delay = summary->shared_delay_ns * fmin(intervals, (double)summary->threads.count);
    return fmin(fmin(tally.waits, delay), time_of(tally, NSP_TIMES_CORRECTED));
}

static double error_of(const struct nsp_summary *summary, struct tally tally, double intervals,
                       enum nsp_times times)
{
    double clock = tally.doubt + STEP_NS * fmin(intervals, 1.5 * sqrt(intervals));
    if (times == NSP_TIMES_RAW)
        return clock;
    double time = time_of(tally, times);
    return fmin(clock + tally.overhead_error + waited(summary, tally, intervals),
                fmax(time, tally.raw + clock - time));
}

static void check_percentiles(const struct nsp_figures *figures, const double *samples,
                              size_t count)
{
    assert_near(figures->min_ns, samples[0], STEP_NS / 2);
    assert_near(figures->max_ns, samples[count - 1], STEP_NS / 2);
    const size_t percents[] = {50, 90, 99};
    const double got[] = {figures->p50_ns, figures->p90_ns, figures->p99_ns};
    for (size_t i = 0; i < NSP_LENGTH(percents); i++) {
        double wanted = samples[(count * percents[i] + 99) / 100 - 1];
        assert_near(got[i], wanted, fmax(wanted * 0.02, STEP_NS));
    }
}

static void check_figures(const struct nsp_summary *summary, const struct nsp_figures *figures,
                          const struct statistics *wanted, enum nsp_times times,
                          bool with_percentiles)
{
    assert_int_equal(figures->calls, wanted->calls);
    assert_int_equal(figures->timed, !wanted->counted);
    assert_int_equal(figures->self_includes_leaves, wanted->calls_leaves);
    size_t samples = with_percentiles ? wanted->samples[times].count : 0;
    assert_int_equal(figures->has_percentiles, samples > 0);
    if (wanted->counted)
        return;
    double total = time_of(wanted->total, times), self = time_of(wanted->self, times);
    double excess = fmax(self - total, 0);
    assert_near(figures->total_ns, total, 0.01);
    assert_near(figures->self_ns, self - excess, 0.01);
    double calls = fmax((double)wanted->calls, 1);
    double total_error = error_of(summary, wanted->total, calls, times);
    bool may_be_wider =
        wanted->deep && times == NSP_TIMES_CORRECTED && summary->shared_delay_ns > 0;
    assert_near(may_be_wider ? fmin(figures->total_error_ns, total_error) : figures->total_error_ns,
                total_error, 0.01);
    assert_near(figures->self_error_ns,
                error_of(summary, wanted->self,
                         fmax((double)wanted->calls, floor(wanted->self.overhead / TIMED_NS)),
                         times) +
                    excess,
                0.01);
    double overhead = wanted->total.overhead +
                      (times == NSP_TIMES_RAW ? 0 : waited(summary, wanted->total, calls));
    if (!may_be_wider)
        assert_int_equal(figures->overhead_dominates, overhead > wanted->total.raw / 2);
    if (samples)
        check_percentiles(figures, wanted->samples[times].items, samples);
}

void model_check_functions(const struct model *model, const struct nsp_summary *summary)
{
    size_t seen = 0;
    uint64_t calls = 0;
    for (size_t i = 0; i < model->function_count; i++) {
        seen += model->functions[i].seen;
        calls += model->functions[i].calls;
    }
    assert_int_equal(summary->calls, calls);
    for (enum nsp_times times = NSP_TIMES_CORRECTED; times <= NSP_TIMES_RAW; times++) {
        NSP_AUTO_VECTOR struct nsp_function_rows rows = nsp_summary_functions(summary, times);
        assert_int_equal(rows.count, seen);
        NSP_EACH (row, &rows)
            check_figures(summary, &row->figures, &model->functions[row->function], times, true);
    }
}

void model_check_paths(const struct model *model, const struct nsp_summary *summary,
                       const struct nsp_tree *tree, enum nsp_times times)
{
    assert_int_equal(tree->count, model->paths.count - 1);
    NSP_AUTO_FREE uint32_t *paths = nsp_alloc(tree->count, sizeof *paths);
    for (size_t i = 0; i < tree->count; i++) {
        const struct nsp_tree_node *node = &tree->items[i];
        uint32_t parent = node->parent == NSP_NO_PARENT ? 0 : paths[node->parent];
        paths[i] = (uint32_t)nsp_map_get(&model->children, pair(parent, node->function));
        assert_int_not_equal(paths[i], 0);
        check_figures(summary, &node->figures, &model->paths.items[paths[i]], times,
                      times == NSP_TIMES_CORRECTED);
    }
}

void model_check_edges(const struct model *model, const struct nsp_tree *tree)
{
    NSP_CLEANUP(nsp_map_deinit) struct nsp_map edges = {0};
    for (size_t i = 0; i < tree->count; i++) {
        const struct nsp_tree_node *node = &tree->items[i];
        uint32_t caller =
            node->parent == NSP_NO_PARENT ? NOBODY : tree->items[node->parent].function;
        uint64_t edge = pair(caller, node->function);
        if (node->figures.calls)
            nsp_map_put(&edges, edge, nsp_map_get(&edges, edge) + node->figures.calls);
    }
    assert_int_equal(edges.count, model->edges.count);
    NSP_EACH_ENTRY (entry, &edges)
        assert_int_equal(entry->value, nsp_map_get(&model->edges, entry->key));
}
