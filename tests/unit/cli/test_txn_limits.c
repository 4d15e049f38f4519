#include "query/transactions/txn_stats.h"
#include "query/transactions/txn_steps.h"
#include "views.h"

enum {
    PROBES = 2000
};

/* Each of `count` transactions passes `hits` probes at random, 10 ns apart. */
static void write_wanderers(int count, int hits)
{
    struct script script = script_begin(script_options(0));
    uint32_t begin = script_probe(&script, "job:begin", NSP_IS_BEGIN, "job", NULL);
    uint32_t end = script_probe(&script, "job:end", NSP_IS_END, "job", NULL);
    for (int i = 0; i < PROBES; i++) {
        NSP_AUTO_FREE char *name = nsp_format("p%d", i);
        script_probe(&script, name, NSP_IS_PROBE, NULL, NULL);
    }
    for (uint64_t seed = 1; count; count--) {
        script_hit(&script, 10, begin);
        for (int i = 0; i < hits; i++)
            script_hit(&script, 10, end + 1 + (uint32_t)(test_random(&seed) % PROBES));
        script_hit(&script, 10, end);
    }
    script_end(&script, 0);
}

static void segments_past_the_last_are_pooled_and_still_add_up(void **state)
{
    (void)state;
    write_wanderers(1300, 59);
    struct nsp_trace *trace = NULL;
    assert_ok(nsp_trace_open(NSP_DEFAULT_TRACE, &trace));
    NSP_CLEANUP(nsp_txn_query_deinit) struct nsp_txn_query query = {0};
    struct nsp_txn_stats stats;
    assert_ok(nsp_txn_stats_init(&stats, trace, &query, NSP_TIMES_CORRECTED, 0));
    size_t segments = 0;
    NSP_EACH (route, &stats.kinds.items[0].whole.routes)
        segments += route->segments.count;
    assert_int_equal(segments, NSP_TXN_MOST_SPREADS + 1);
    uint64_t sum_ns = 0, pools = 0;
    NSP_EACH (segment, &stats.kinds.items[0].whole.all.segments) {
        sum_ns += segment->sum_ns;
        pools += segment->to == NSP_TXN_NONE;
    }
    assert_int_equal(sum_ns, 1300 * 600);
    assert_int_equal(pools, 1);
    nsp_txn_stats_deinit(&stats);
    nsp_trace_close(trace);
}

static void a_long_one_is_shown_with_its_end(void **state)
{
    (void)state;
    write_wanderers(1, NSP_TXN_MOST_STEPS + 98);
    json_t *kind = row_named(parse_json(RUN(txn, "--json", "--show", "1")), "transactions", "job");
    json_t *shown = json_object_get(kind, "shown");
    json_t *steps = json_object_get(shown, "steps");
    assert_int_equal(json_array_size(steps), NSP_TXN_MOST_STEPS);
    assert_int_equal(integer_at(shown, "steps_left_out"), 100);
    assert_string_equal(string_at(json_array_get(steps, NSP_TXN_MOST_STEPS - 1), "name"),
                        "job:end");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(segments_past_the_last_are_pooled_and_still_add_up),
        cmocka_unit_test(a_long_one_is_shown_with_its_end),
    };
    return cmocka_run_group_tests(tests, enter_scratch, leave_scratch);
}
