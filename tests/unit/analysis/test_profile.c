/* The statistics, from events to figures, against the naive model. */
#include "analysis/profile.h"

#include "fixture.h"

#define TIMED 4
#define COUNTED 2

struct scenario {
    size_t threads, events, depth;
    uint32_t max_nodes;
};

struct run {
    struct event_list threads[64];
    size_t count;
    struct model *model;
    struct nsp_summary *summary;
    struct nsp_recording_totals totals;
};

static void start_run(struct run *run, struct scenario scenario, uint64_t seed)
{
    struct event_source source = {seed, TIMED, COUNTED, 0, scenario.depth};
    run->count = scenario.threads;
    for (size_t i = 0; i < run->count; i++)
        run->threads[i] = random_events(&source, scenario.events);
    run->model = model_create(TIMED + COUNTED, run->threads, run->count);
    struct nsp_recording *recording = start_recording(
        (struct nsp_recording_options){.keep.max_nodes = scenario.max_nodes}, TIMED, COUNTED);
    feed_threads(recording, run->threads, run->count, seed);
    run->totals = finish_recording(recording);
    run->summary = open_summary();
    assert_int_equal(run->summary->state, NSP_TRACE_COMPLETE);
    assert_int_equal(run->totals.calls, run->summary->calls);
}

static void end_run(struct run *run)
{
    for (size_t i = 0; i < run->count; i++)
        NSP_RELEASE(&run->threads[i]);
    model_destroy(run->model);
    nsp_summary_destroy(run->summary);
}

static void check_order(const struct nsp_tree *tree)
{
    for (uint32_t i = 1; i < tree->count; i++) {
        const struct nsp_tree_node *node = &tree->items[i];
        uint32_t before = i - 1;
        if (node->parent == before) {
            assert_int_equal(node->depth, tree->items[before].depth + 1);
            continue;
        }
        while (tree->items[before].depth > node->depth)
            before = tree->items[before].parent;
        assert_int_equal(tree->items[before].parent, node->parent);
        assert_true(tree->items[before].figures.total_ns >= node->figures.total_ns);
    }
}

static void check_exactly(struct run *run)
{
    model_check_functions(run->model, run->summary);
    for (enum nsp_times times = NSP_TIMES_CORRECTED; times <= NSP_TIMES_RAW; times++) {
        NSP_AUTO_VECTOR struct nsp_tree tree = load_tree(run->summary, NSP_ALL_THREADS, times);
        model_check_paths(run->model, run->summary, &tree, times);
        check_order(&tree);
    }
    assert_int_equal(run->summary->threads.count, run->count);
    for (size_t i = 0; i < run->count; i++) {
        assert_int_equal(run->summary->threads.items[i].tid, i);
        assert_int_equal(run->summary->threads.items[i].events, run->threads[i].count);
        if (run->summary->state != NSP_TRACE_COMPLETE)
            continue; /* Only a scan finds the tree of one thread then. */
        struct model *model = model_create(TIMED + COUNTED, &run->threads[i], 1);
        NSP_AUTO_VECTOR struct nsp_tree tree = load_tree(run->summary, i, NSP_TIMES_CORRECTED);
        model_check_paths(model, run->summary, &tree, NSP_TIMES_CORRECTED);
        model_destroy(model);
    }
}

static void stored_figures_match_the_model(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 24; seed++) {
        struct run run;
        start_run(&run, (struct scenario){1 + seed % 4, 4000, seed / 2, 0}, seed);
        check_exactly(&run);
        end_run(&run);
    }
}

static void rebuilt_figures_match_the_model(void **state)
{
    (void)state;
    for (uint64_t seed = 100; seed < 112; seed++) {
        struct run run;
        start_run(&run, (struct scenario){1 + seed % 3, 4000, seed % 8, 0}, seed);
        nsp_summary_destroy(run.summary);
        assert_int_equal(truncate(TRACE_PATH, (off_t)run.totals.file_size - 1), 0);
        run.summary = open_summary();
        assert_int_equal(run.summary->state, NSP_TRACE_CUT_OFF);
        check_exactly(&run);
        end_run(&run);
    }
}

static void deep_stacks_keep_functions_and_edges_exact(void **state)
{
    (void)state;
    const size_t depths[] = {NSP_EXACT_DEPTH - 2, NSP_EXACT_DEPTH + 3, NSP_EXACT_DEPTH + 200};
    for (uint64_t seed = 0; seed < 2 * NSP_LENGTH(depths); seed++) {
        struct run run;
        start_run(&run, (struct scenario){1 + seed % 2, 8000, depths[seed / 2], 0}, seed);
        model_check_functions(run.model, run.summary);
        NSP_AUTO_VECTOR struct nsp_tree tree =
            load_tree(run.summary, NSP_ALL_THREADS, NSP_TIMES_RAW);
        model_check_edges(run.model, &tree);
        end_run(&run);
    }
}

/* Folding loses no time, and accounts for every call. */
static void check_conservation(const struct nsp_tree *tree, double traced_ns, uint64_t calls)
{
    double self_ns = 0, roots_ns = 0;
    for (size_t i = 0; i < tree->count; i++) {
        const struct nsp_tree_node *node = &tree->items[i];
        self_ns += node->figures.self_ns;
        roots_ns += node->parent == NSP_NO_PARENT ? node->figures.total_ns : 0;
        calls -= node->function == NSP_FOLDED ? 0 : node->figures.calls;
    }
    assert_near(self_ns, traced_ns, 0.01);
    assert_near(roots_ns, traced_ns, 0.01);
    assert_int_equal(calls, 0);
}

static void folding_keeps_functions_exact(void **state)
{
    (void)state;
    const uint32_t budgets[] = {1, 10, 300, 1000};
    for (uint64_t seed = 0; seed < 16; seed++) {
        struct run run;
        size_t depth = seed < 12 ? 12 : NSP_EXACT_DEPTH + 10;
        uint32_t max_nodes = budgets[seed % NSP_LENGTH(budgets)];
        start_run(&run, (struct scenario){1 + seed % 3, 6000, depth, max_nodes}, seed);
        struct nsp_summary *summary = run.summary;
        assert_true(run.totals.paths_folded && summary->folded_paths);
        model_check_functions(run.model, summary);
        NSP_AUTO_VECTOR struct nsp_tree tree = load_tree(summary, NSP_ALL_THREADS, NSP_TIMES_RAW);
        assert_in_range(tree.count, 1, max_nodes);
        check_conservation(&tree, summary->traced_ns, summary->calls - summary->folded_calls);
        for (size_t i = 0; i < run.count; i++) {
            NSP_AUTO_VECTOR struct nsp_tree own = load_tree(summary, i, NSP_TIMES_RAW);
            assert_true(own.count > 0);
        }
        end_run(&run);
    }
}

static void alike_threads_fold_nothing(void **state)
{
    (void)state;
    struct event_source source = {7, TIMED, COUNTED, 0, 2};
    NSP_AUTO_VECTOR struct event_list once = random_events(&source, 150);
    NSP_AUTO_VECTOR struct event_list events = {0};
    for (int i = 0; i < 10; i++)
        NSP_EACH (event, &once)
            NSP_PUSH(&events, *event);
    struct run run = {.count = NSP_LENGTH(run.threads)};
    for (size_t i = 0; i < run.count; i++)
        run.threads[i] = events;
    run.model = model_create(TIMED + COUNTED, run.threads, run.count);
    struct nsp_recording *recording =
        start_recording((struct nsp_recording_options){.keep.max_nodes = 400}, TIMED, COUNTED);
    feed_threads(recording, run.threads, run.count, 7);
    assert_false(finish_recording(recording).paths_folded);
    run.summary = open_summary();
    NSP_AUTO_VECTOR struct nsp_tree tree =
        load_tree(run.summary, NSP_ALL_THREADS, NSP_TIMES_CORRECTED);
    model_check_paths(run.model, run.summary, &tree, NSP_TIMES_CORRECTED);
    run.count = 0; /* The lists are borrowed. */
    end_run(&run);
}

static void rare_paths_fold_whenever_they_came(void **state)
{
    (void)state;
    enum {
        RARE = 2000,
        FREQUENT = RARE,
        SLOW,
        MAIN
    };
    struct nsp_recording *recording =
        start_recording((struct nsp_recording_options){.keep.max_nodes = 100}, MAIN + 1, 0);
    struct nsp_track *track = nsp_track_begin(recording, 1, 1, "main", 0);
    APPEND(track, ENTER(1, MAIN), ENTER(1, SLOW), LEAVE(1000000));
    for (uint32_t i = 0; i < RARE; i++) {
        APPEND(track, ENTER(1, i), LEAVE(1 + i % 30));
        for (int again = 0; i >= RARE / 2 && again < 5; again++)
            APPEND(track, ENTER(1, FREQUENT), LEAVE(1));
    }
    APPEND(track, LEAVE(1));
    nsp_track_end(track, NULL);
    finish_recording(recording);

    struct nsp_summary *summary = open_summary();
    NSP_AUTO_VECTOR struct nsp_tree tree = load_tree(summary, NSP_ALL_THREADS, NSP_TIMES_RAW);
    const uint64_t wanted[][2] = {{MAIN, 1},
                                  {SLOW, 1},
                                  {NSP_FOLDED, summary->folded_calls},
                                  {FREQUENT, UINT64_C(5) * RARE / 2}};
    for (size_t i = 0; i < NSP_LENGTH(wanted); i++) {
        assert_int_equal(tree.items[i].function, wanted[i][0]);
        assert_int_equal(tree.items[i].figures.calls, wanted[i][1]);
    }
    nsp_summary_destroy(summary);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(stored_figures_match_the_model),
        cmocka_unit_test(rebuilt_figures_match_the_model),
        cmocka_unit_test(deep_stacks_keep_functions_and_edges_exact),
        cmocka_unit_test(folding_keeps_functions_exact),
        cmocka_unit_test(alike_threads_fold_nothing),
        cmocka_unit_test(rare_paths_fold_whenever_they_came),
    };
    return cmocka_run_group_tests(tests, scratch_enter, scratch_leave);
}
