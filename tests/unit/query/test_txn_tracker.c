#include "query/transactions/txn_tracker.h"
#include "recordings.h"

/* The sites of every trace here, by function number. */
enum {
    CALL,
    PLAIN,
    BEGIN_A,
    END_A,
    SUSPEND_A,
    RESUME_A,
    BEGIN_B,
    END_B,
    SITES,
    RETURN = SITES, /* From CALL. */
    THREAD_COUNT = 3,
    HOOK_NS = 10,
};

static const struct {
    const char *name, *kind;
    enum nsp_role role;
    const char *point;
} sites[] = {{"call", NULL, NSP_IS_TRANSACTION, "call:begin"},
             {"plain", NULL, NSP_IS_PROBE, "plain"},
             {"a", "a", NSP_IS_BEGIN, "a:begin"},
             {"a", "a", NSP_IS_END, "a:end"},
             {"a", "a", NSP_IS_SUSPEND, "a:suspend"},
             {"a", "a", NSP_IS_RESUME, "a:resume"},
             {"open", "b", NSP_IS_BEGIN, "open"},
             {"shut", "b", NSP_IS_END, "shut"},
             {.point = "call:end"}};

/* Before its hook, the thread is blocked and paused for so many of the steps since its last. */
struct move {
    uint32_t thread, site;
    uint64_t step, blocked, paused, id;
};

struct moves NSP_VECTOR(struct move);

static uint32_t pid_of(uint32_t thread)
{
    return thread < 2 ? 100 : 200;
}

static void record(const struct moves *moves)
{
    struct nsp_recording *recording = NULL;
    assert_ok(nsp_recording_create(
        &(struct nsp_recording_options){.path = TRACE_PATH,
                                        .command = (char *[]){"app", NULL},
                                        .clock = {STEP_NS, true},
                                        .overhead = {.timed_ns = HOOK_NS, .sparse_ns = HOOK_NS}},
        &recording));
    nsp_recording_add_module(recording, "app", "", SITES);
    for (uint32_t i = 0; i < SITES; i++) {
        nsp_recording_add_function(recording, 0, sites[i].name, i, i != CALL);
        nsp_recording_give_role(recording, i, sites[i].role, sites[i].kind);
    }
    for (uint32_t thread = 0; thread < THREAD_COUNT; thread++) {
        struct nsp_track *track = nsp_track_begin(recording, pid_of(thread), thread, "app", 0);
        uint64_t step = 0, depth = 0;
        NSP_EACH (move, moves) {
            if (move->thread != thread)
                continue;
            uint64_t gap = move->step - step - move->blocked - move->paused;
            step = move->step;
            if (move->blocked)
                APPEND(track, {move->blocked, 0, NSP_EVENT_BLOCKED});
            if (move->paused)
                APPEND(track, {move->paused, 0, NSP_EVENT_PAUSE});
            if (move->site == CALL || move->site == RETURN)
                APPEND(track, move->site == CALL ? ENTER(gap, CALL) : LEAVE(gap));
            else
                APPEND(track, {gap, move->site, NSP_EVENT_PROBE}, {move->id, 0, NSP_EVENT_DATUM});
            depth += (uint64_t)((move->site == CALL) - (move->site == RETURN));
        }
        while (depth--)
            APPEND(track, {0, 0, NSP_EVENT_CLOSE_UNSEEN});
        nsp_track_end(track, "app");
    }
    finish_recording(recording);
}

/* A line for each transaction that completed, in that order, and counts of the others. */
struct outcome {
    struct nsp_strings lines;
    size_t flaws[NSP_TXN_FLAWS], begun;
    const struct nsp_txn_sites *sites;
};

static void describe(char **line, const char *to, uint64_t ns, uint64_t off_cpu_ns, bool is_wait)
{
    char *longer = nsp_format("%s%s%s=%lu/%lu", *line, is_wait ? " ~" : " ", to, ns, off_cpu_ns);
    free(*line);
    *line = longer;
}

static void observe(void *context, enum nsp_txn_change change, struct nsp_txn *txn,
                    const struct nsp_txn_segment *segment)
{
    struct outcome *outcome = context;
    char **points = outcome->sites->points.items, *line = txn->user;
    if (change == NSP_TXN_BEGINS) {
        free(line);
        line = nsp_format("%s@%lu", points[txn->point], txn->start_ns);
        outcome->begun++;
    }
    if (segment)
        describe(&line, points[segment->to], nsp_txn_ns(&segment->times, NSP_TIMES_CORRECTED),
                 segment->times.off_cpu_ns, segment->is_wait);
    if (change == NSP_TXN_COMPLETES)
        NSP_PUSH(&outcome->lines,
                 nsp_format("%s: %lu", line, nsp_txn_ns(&txn->total, NSP_TIMES_CORRECTED)));
    outcome->flaws[txn->flaw] += change == NSP_TXN_COMPLETES || change == NSP_TXN_ABANDONED;
    txn->user = line;
}

/* Releases `moves`. `filter` and `bounds` may be NULL. */
static struct outcome track(struct moves *moves, struct nsp_filter *filter,
                            struct nsp_txn_bounds *bounds)
{
    record(moves);
    NSP_RELEASE(moves);
    NSP_CLEANUP(nsp_trace_close_slot) struct nsp_trace *trace = NULL;
    assert_ok(nsp_trace_open_narrowed(TRACE_PATH, filter, NSP_NEED_TIMELINE, NULL, &trace));
    NSP_CLEANUP(nsp_txn_sites_deinit) struct nsp_txn_sites found = {0};
    assert_ok(nsp_txn_sites_init(&found, trace, bounds));
    NSP_CLEANUP(nsp_cursor_close_slot) struct nsp_cursor *cursor = NULL;
    assert_ok(nsp_cursor_open(trace, NULL, NSP_BY_TIME, &cursor));
    struct outcome outcome = {.sites = &found};
    NSP_CLEANUP(nsp_txn_tracker_destroy_slot)
    struct nsp_txn_tracker *tracker =
        nsp_txn_tracker_create(trace, &found, (struct nsp_txn_observer){observe, free, &outcome});
    for (const struct nsp_trace_event *event; (event = nsp_cursor_next(cursor));) {
        nsp_txn_tracker_take(tracker, cursor, event);
        NSP_EACH (txn, nsp_txn_tracker_open(tracker, event->thread))
            assert_int_equal((*txn)->thread, event->thread);
    }
    nsp_txn_tracker_finish(tracker);
    for (size_t flaw = 0; flaw < NSP_TXN_FLAWS; flaw++)
        outcome.begun -= outcome.flaws[flaw];
    assert_int_equal(outcome.begun, 0);
    outcome.sites = NULL;
    return outcome;
}

/* The model keeps every transaction there ever was, and searches them all. */
struct modelled {
    enum {
        OPEN,
        WAITING,
        GONE
    } state;
    uint32_t kind, thread;
    uint64_t id, arrival, point_step, total_ns;
    uint64_t hooks, blocked, paused; /* Since its latest point. */
    bool headless;
    char *line;
};

struct model {
    struct NSP_VECTOR(struct modelled) all;
    struct outcome outcome;
};

static uint32_t kind_of(uint32_t site)
{
    return site == CALL || site == RETURN ? 0 : site < BEGIN_B ? 1 : 2;
}

static struct modelled *innermost(struct model *model, uint32_t thread, uint32_t kind)
{
    struct modelled *found = NULL;
    NSP_EACH (txn, &model->all)
        if (txn->state == OPEN && txn->thread == thread && txn->kind == kind &&
            (!found || txn->arrival > found->arrival))
            found = txn;
    return found;
}

static struct modelled *waiting(struct model *model, struct move move)
{
    NSP_EACH (txn, &model->all)
        if (txn->state == WAITING && pid_of(txn->thread) == pid_of(move.thread) &&
            txn->id == move.id)
            return txn;
    return NULL;
}

static struct modelled *model_begin(struct model *model, struct move move, bool headless)
{
    NSP_PUSH(&model->all, {.kind = kind_of(move.site),
                           .thread = move.thread,
                           .arrival = move.step,
                           .point_step = move.step,
                           .headless = headless,
                           .line = nsp_format("%s@%lu", sites[move.site].point, move.step * 10)});
    return &NSP_LAST(&model->all);
}

static void model_reach(struct modelled *txn, struct move move)
{
    uint64_t ns = (move.step - txn->point_step - txn->paused) * 10 - txn->hooks * HOOK_NS;
    describe(&txn->line, sites[move.site].point, ns, txn->blocked * 10, txn->state == WAITING);
    txn->total_ns += ns;
    txn->point_step = move.step;
    txn->hooks = txn->blocked = txn->paused = 0;
}

static void model_drop(struct model *model, struct modelled *txn, enum nsp_txn_flaw flaw)
{
    flaw = txn->headless ? NSP_TXN_NO_BEGIN : flaw;
    model->outcome.flaws[flaw]++;
    if (flaw == NSP_TXN_WHOLE)
        NSP_PUSH(&model->outcome.lines, nsp_format("%s: %lu", txn->line, txn->total_ns));
    txn->state = GONE;
    free(txn->line);
}

static void model_leave_thread(struct model *model, struct move move)
{
    if (move.site == SUSPEND_A && waiting(model, move))
        model_drop(model, waiting(model, move), NSP_TXN_NO_RESUME);
    struct modelled *txn = innermost(model, move.thread, kind_of(move.site));
    if (txn)
        model_reach(txn, move);
    else
        txn = model_begin(model, move, true);
    txn->state = WAITING;
    txn->id = move.id;
    if (move.site != SUSPEND_A)
        model_drop(model, txn, NSP_TXN_WHOLE);
}

static void model_move(struct model *model, struct move move)
{
    NSP_EACH (txn, &model->all) {
        if (txn->state != OPEN || txn->thread != move.thread)
            continue;
        txn->hooks++;
        txn->blocked += move.blocked;
        txn->paused += move.paused;
    }
    if (move.site == END_A || move.site == END_B || move.site == RETURN || move.site == SUSPEND_A)
        model_leave_thread(model, move);
    for (uint32_t kind = 0; kind < 3; kind++)
        if (innermost(model, move.thread, kind))
            model_reach(innermost(model, move.thread, kind), move);
    struct modelled *resumed = move.site == RESUME_A ? waiting(model, move) : NULL;
    if (resumed) {
        model_reach(resumed, move);
        resumed->state = OPEN;
        resumed->thread = move.thread;
        resumed->arrival = move.step;
    } else if (move.site == CALL || move.site == BEGIN_A || move.site == BEGIN_B ||
               move.site == RESUME_A) {
        model_begin(model, move, move.site == RESUME_A);
    }
}

static struct moves random_moves(uint64_t seed)
{
    struct moves moves = {0};
    uint64_t step = 0, depths[THREAD_COUNT] = {0};
    while (moves.count < 600) {
        struct move move = {.thread = test_random(&seed) % THREAD_COUNT,
                            .site = test_random(&seed) % (SITES + 1),
                            .blocked = test_random(&seed) % 4 ? 0 : test_random(&seed) % 50,
                            .paused = test_random(&seed) % 8 ? 0 : test_random(&seed) % 50,
                            .id = test_random(&seed) % 3};
        if (move.site == RETURN && !depths[move.thread])
            continue;
        depths[move.thread] += (uint64_t)((move.site == CALL) - (move.site == RETURN));
        move.step = step += move.blocked + move.paused + 2 + test_random(&seed) % 100;
        NSP_PUSH(&moves, move);
    }
    return moves;
}

static void agrees_with_a_naive_model(void **state)
{
    (void)state;
    for (uint64_t seed = 1; seed <= 40; seed++) {
        struct moves moves = random_moves(seed);
        struct model model = {0};
        NSP_EACH (move, &moves)
            model_move(&model, *move);
        NSP_EACH (txn, &model.all)
            if (txn->state != GONE)
                model_drop(&model, txn, txn->state == OPEN ? NSP_TXN_NO_END : NSP_TXN_NO_RESUME);
        struct outcome outcome = track(&moves, NULL, NULL);
        assert_true(outcome.lines.count > 50);
        assert_memory_equal(outcome.flaws, model.outcome.flaws, sizeof outcome.flaws);
        for (size_t i = 0; i < NSP_MIN(outcome.lines.count, model.outcome.lines.count); i++)
            assert_string_equal(outcome.lines.items[i], model.outcome.lines.items[i]);
        nsp_strings_release(&outcome.lines);
        nsp_strings_release(&model.outcome.lines);
        NSP_RELEASE(&model.all);
    }
}

/* On one thread, 100 ns apart. */
#define IN_TURN(...) in_turn((uint32_t[]){__VA_ARGS__}, NSP_LENGTH(((uint32_t[]){__VA_ARGS__})))

static struct moves in_turn(const uint32_t *hit, size_t count)
{
    struct moves moves = {0};
    for (size_t i = 0; i < count; i++)
        NSP_PUSH(&moves, {.site = hit[i], .step = 10 * (i + 1)});
    return moves;
}

static void assert_only(struct outcome outcome, const char *line)
{
    assert_int_equal(outcome.lines.count, 1);
    assert_string_equal(outcome.lines.items[0], line);
    nsp_strings_release(&outcome.lines);
}

static void any_two_probes_replace_the_recorded_bounds(void **state)
{
    (void)state;
    NSP_CLEANUP(nsp_txn_bounds_deinit) struct nsp_txn_bounds bounds = {0};
    assert_ok(nsp_globs_add(&bounds.begin, "plain"));
    assert_ok(nsp_globs_add(&bounds.end, "shut"));
    struct moves moves = IN_TURN(PLAIN, CALL, BEGIN_B, RETURN, END_B);
    assert_only(track(&moves, NULL, &bounds), "plain@100 open=180/0 shut=180/0: 360");
}

static void one_probe_may_both_end_and_begin(void **state)
{
    (void)state;
    NSP_CLEANUP(nsp_txn_bounds_deinit) struct nsp_txn_bounds bounds = {0};
    assert_ok(nsp_globs_add(&bounds.begin, "plain"));
    assert_ok(nsp_globs_add(&bounds.end, "plain"));
    struct moves moves = IN_TURN(PLAIN, PLAIN);
    struct outcome outcome = track(&moves, NULL, &bounds);
    assert_int_equal(outcome.flaws[NSP_TXN_NO_BEGIN], 0);
    assert_only(outcome, "plain@100 plain=90/0: 90");
}

static void a_time_range_cuts_calls_and_probes_alike(void **state)
{
    (void)state;
    NSP_CLEANUP(nsp_filter_deinit) struct nsp_filter filter = {0};
    assert_ok(nsp_filter_add(&filter, "from", "250ns"));
    assert_ok(nsp_filter_add(&filter, "to", "850ns"));
    struct moves moves =
        IN_TURN(CALL, BEGIN_A, END_A, RETURN, BEGIN_B, END_B, CALL, BEGIN_A, END_A, RETURN);
    struct outcome outcome = track(&moves, &filter, NULL);
    assert_int_equal(outcome.flaws[NSP_TXN_NO_BEGIN], 2);
    assert_int_equal(outcome.flaws[NSP_TXN_NO_END], 2);
    assert_only(outcome, "open@500 shut=90/0: 90");
}

static void those_that_never_end_crowd_out_only_their_own_kind(void **state)
{
    (void)state;
    struct moves moves = IN_TURN(BEGIN_B);
    while (moves.count <= 1000)
        NSP_PUSH(&moves, {.site = BEGIN_A, .step = 10 * (moves.count + 1)});
    NSP_PUSH(&moves, {.site = END_B, .step = 20010});
    NSP_CLEANUP(nsp_txn_bounds_deinit) struct nsp_txn_bounds bounds = {0};
    assert_ok(nsp_globs_add(&bounds.via, "plain"));
    struct outcome outcome = track(&moves, NULL, &bounds);
    assert_int_equal(outcome.flaws[NSP_TXN_CROWDED_OUT], 1000 - NSP_TXN_DEEPEST);
    assert_int_equal(outcome.flaws[NSP_TXN_NO_END], NSP_TXN_DEEPEST);
    assert_only(outcome, "open@100 shut=189990/0: 189990");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(agrees_with_a_naive_model),
        cmocka_unit_test(any_two_probes_replace_the_recorded_bounds),
        cmocka_unit_test(one_probe_may_both_end_and_begin),
        cmocka_unit_test(a_time_range_cuts_calls_and_probes_alike),
        cmocka_unit_test(those_that_never_end_crowd_out_only_their_own_kind),
    };
    return cmocka_run_group_tests(tests, scratch_enter, scratch_leave);
}
