#include "query/transactions/txn_stats.h"
#include "text/text.h"
#include "trace/records.h"
#include "views.h"

struct orders {
    struct script script;
    uint32_t begin, end, parsed, priced;
};

static struct orders begin_orders(double hook_ns)
{
    struct orders orders = {.script = script_begin(script_options(hook_ns))};
    orders.begin = script_probe(&orders.script, "order:begin", NSP_IS_BEGIN, "order", NULL);
    orders.end = script_probe(&orders.script, "order:end", NSP_IS_END, "order", NULL);
    orders.parsed = script_probe(&orders.script, "parsed", NSP_IS_PROBE, NULL, "side");
    orders.priced = script_probe(&orders.script, "priced", NSP_IS_PROBE, NULL, NULL);
    return orders;
}

/* Order N of 2,000 takes 20 ns to be parsed and 30 to end. Every fourth has side -1, and between
 * those is priced for 10 N ns. They are 1 us apart, and a stray end and begin enclose them. */
static void write_orders(double hook_ns)
{
    struct orders orders = begin_orders(hook_ns);
    struct script *script = &orders.script;
    script_hit(script, 100, orders.end);
    for (uint64_t number = 1; number <= 2000; number++) {
        script_hit(script, 1000, orders.begin);
        script_hit_with(script, 20, orders.parsed, number % 4 ? 1 : -1);
        if (number % 4 == 0)
            script_hit(script, 10 * number, orders.priced);
        script_hit(script, 30, orders.end);
    }
    script_hit(script, 100, orders.begin);
    script_end(script, 0);
}

static json_t *item(json_t *object, const char *array, size_t index)
{
    json_t *found = json_array_get(json_object_get(object, array), index);
    assert_non_null(found);
    return found;
}

static size_t length_of(json_t *object, const char *array)
{
    return json_array_size(json_object_get(object, array));
}

#define KIND(...) item(parse_json(RUN(txn, "--json", ##__VA_ARGS__)), "transactions", 0)

static void assert_near(json_t *object, const char *key, json_int_t ns)
{
    assert_in_range(integer_at(object, key), ns - ns / 60, ns + ns / 60);
}

static void assert_segment(json_t *segment, const char *from, const char *to, json_int_t count,
                           json_int_t p50_ns)
{
    assert_string_equal(string_at(segment, "from"), from);
    assert_string_equal(string_at(segment, "to"), to);
    assert_int_equal(integer_at(segment, "count"), count);
    assert_near(segment, "p50_ns", p50_ns);
}

static void has_every_figure_by_kind_route_and_segment(void **state)
{
    (void)state;
    write_orders(0);
    json_t *root = parse_json(RUN(txn, "--json")), *kind = row_named(root, "transactions", "order");
    assert_int_equal(integer_at(root, "incomplete"), 2);
    assert_says(notice_of(root, "incomplete"), "1 with no begin, 1 with no end");
    assert_int_equal(integer_at(kind, "count"), 2000);
    assert_int_equal(integer_at(kind, "min_ns"), 50);
    assert_int_equal(integer_at(kind, "p50_ns"), 50);
    assert_int_equal(integer_at(kind, "mean_ns"), 2555);
    assert_near(kind, "p95_ns", 16050);
    assert_near(kind, "p99_ns", 19250);
    assert_near(kind, "p999_ns", 19970);
    assert_int_equal(integer_at(kind, "max_ns"), 20050);
    assert_int_equal(integer_at(kind, "stddev_ns"), 5211);
    assert_null_at(kind, "off_cpu_ns");
    assert_int_equal(integer_at(item(kind, "histogram", 0), "count"), 1500);
    assert_segment(item(kind, "segments", 0), "order:begin", "parsed", 2000, 20);
    assert_segment(item(kind, "segments", 1), "parsed", "order:end", 1500, 30);
    assert_int_equal(length_of(kind, "routes"), 2);
    assert_segment(item(item(kind, "routes", 1), "segments", 1), "parsed", "priced", 500, 10000);
    assert_int_equal(integer_at(item(kind, "slowest", 9), "duration_ns"), 20050 - 9 * 40);
}

static void overhead_is_subtracted_unless_raw(void **state)
{
    (void)state;
    write_orders(10);
    assert_int_equal(integer_at(KIND(), "p50_ns"), 30);
    assert_int_equal(integer_at(KIND("--raw"), "p50_ns"), 50);
}

static void routes_fold_onto_chosen_probes(void **state)
{
    (void)state;
    write_orders(0);
    json_t *kind = KIND("--via", "parsed");
    assert_int_equal(length_of(kind, "routes"), 1);
    assert_int_equal(integer_at(item(kind, "segments", 1), "max_ns"), 20030);
    assert_int_equal(length_of(KIND("-x", "priced"), "routes"), 1);
    kind = KIND("--begin", "parsed", "--end", "order:end");
    assert_string_equal(string_at(kind, "name"), "parsed..order:end");
    assert_int_equal(integer_at(kind, "p50_ns"), 30);
}

static void data_group_and_choose(void **state)
{
    (void)state;
    write_orders(0);
    json_t *group = item(KIND("--by", "parsed.1", "--via", "priced"), "groups", 1);
    assert_string_equal(string_at(group, "value"), "-1");
    assert_int_equal(integer_at(group, "min_ns"), 90);
    assert_int_equal(integer_at(KIND("--where", "side=1"), "count"), 1500);
    assert_int_equal(integer_at(KIND("--where", "parsed.side < 0"), "count"), 500);
    assert_int_equal(integer_at(KIND("--where", "parsed>=-1", "--where", "side!=1"), "count"), 500);
    assert_null_at(KIND("--where", "side=7"), "p50_ns");
    assert_says(RUN(txn, "--by", "size").err, "no datum 'size'; it has parsed.side");
}

static void conditions_are_read_as_their_data_s_types(void **state)
{
    (void)state;
    struct nsp_enumerator sides[] = {{1, "BUY"}, {UINT32_MAX, "SELL"}};
    struct nsp_parameter data[] = {
        {"i", NSP_TYPE_SIGNED, 8, {0}},        {"side", NSP_TYPE_SIGNED_ENUM, 4, {sides, 2, 2}},
        {"price", NSP_TYPE_REAL, 4, {0}},      {"ok", NSP_TYPE_BOOL, 1, {0}},
        {"whole", NSP_TYPE_AGGREGATE, 0, {0}}, {"text", NSP_TYPE_STRING, 8, {0}}};
    struct orders orders = begin_orders(0);
    struct script *script = &orders.script;
    NSP_AUTO_VECTOR struct nsp_bytes record = {0};
    nsp_put_signature(&record, orders.priced, &(struct nsp_signature){.parameters = {data, 6, 6}});
    nsp_recording_add_record(script->recording, &record);
    const uint64_t tenth = 0x3dcccccd; /* As a float. */
    for (int64_t i = -2000; i < 2000; i++) {
        script_hit(script, 10, orders.begin);
        script_hit_with(script, 10, orders.priced, i);
        struct nsp_event more[] = {{i % 4 ? 1 : UINT32_MAX, 0, NSP_EVENT_DATUM},
                                   {i % 2 ? 0 : tenth, 0, NSP_EVENT_DATUM},
                                   {i < 0, 0, NSP_EVENT_DATUM}};
        nsp_track_append(script->track, more, NSP_LENGTH(more));
        script_hit(script, 10, orders.end);
    }
    script_end(script, 0);
    static const struct {
        char *condition;
        int count;
    } cases[] = {{"i=1k", 1},         {"i<-1.5k", 500}, {"i>=1KB", 976},      {"i=0x1b", 1},
                 {"side=SELL", 1000}, {"side<0", 1000}, {"price=0.10", 2000}, {"ok=true", 2000}};
    for (size_t i = 0; i < NSP_LENGTH(cases); i++)
        assert_int_equal(integer_at(KIND("--where", cases[i].condition), "count"), cases[i].count);
    assert_says(RUN(txn, "--where", "i=1,000").err, "compare i with '1,000': it is a number");
    assert_says(RUN(txn, "--where", "i!=5ms").err, "it is a number");
    assert_says(RUN(txn, "--where", "side=sell").err, "one of BUY, SELL");
    assert_says(RUN(txn, "--where", "ok=yes").err, "true or false");
    assert_says(RUN(txn, "--where", "whole=1").err, "not recorded");
    assert_says(RUN(txn, "--where", "text>1").err, "a string");
}

static void warm_up_and_short_ones_are_left_out(void **state)
{
    (void)state;
    write_orders(0);
    assert_int_equal(integer_at(KIND("--skip", "1.5k"), "count"), 500);
    assert_int_equal(integer_at(KIND("--skip", "3.5us"), "warm_up"), 3);
    assert_int_equal(integer_at(KIND("-t", "20us"), "count"), 2);
}

static void the_text_fits_and_shows_the_slowest(void **state)
{
    (void)state;
    write_orders(0);
    const char *out = RUN(txn, "--width", "80", "--routes", "--by", "side").out;
    assert_in_range(widest_line(out), 1, 80);
    assert_says(out, "2,000 transactions in 1 thread");
    assert_says(out, "order, route 2: parsed > priced");
    assert_says(line_with(out, "begin > parsed"), "0.8% 2,000 20 ns 20 ns");
    out = RUN(txn, "--show", "2").out;
    assert_says(line_with(out, "parsed"), "20 ns 20 ns parsed (side=-1)");
    assert_says(out, "nanospan replay --from 7065890ns --to 7085901ns --thread 101\n");
    assert_says(RUN(txn, "--show", "2001").err, "no kind has over 2,000");
}

static void a_segment_s_label_drops_a_shared_provider_but_no_scope(void **state)
{
    (void)state;
    struct orders orders = begin_orders(0);
    static const char *const names[] = {"db:lock", "db:unlock", "parse:begin", "parse:end"};
    script_hit(&orders.script, 10, orders.begin);
    for (size_t i = 0; i < NSP_LENGTH(names); i++)
        script_hit_with(&orders.script, 10,
                        script_probe(&orders.script, names[i], NSP_IS_PROBE, NULL, "mode"), 3);
    script_hit(&orders.script, 10, orders.end);
    script_end(&orders.script, 0);
    json_t *held = KIND("--begin", "lock", "--end", "unlock", "--where", "lock.mode=3");
    assert_int_equal(integer_at(held, "count"), 1);
    assert_says(RUN(txn, "-x", "unlock").out, " db:lock > parse:begin\n");
    assert_says(RUN(txn).out, " lock > unlock\n");
    assert_says(RUN(txn).out, " parse:begin > parse:end\n");
}

static void of_too_many_segments_the_longest_are_shown(void **state)
{
    (void)state;
    struct orders orders = begin_orders(0);
    script_hit(&orders.script, 10, orders.begin);
    for (uint64_t i = 1; i <= 40; i++) {
        NSP_AUTO_FREE char *name = nsp_format("p%d", (int)i);
        script_hit(&orders.script, 100 * i,
                   script_probe(&orders.script, name, NSP_IS_PROBE, NULL, NULL));
    }
    script_hit(&orders.script, 10, orders.end);
    script_end(&orders.script, 0);
    const char *text = RUN(txn).out;
    assert_says(strstr(text, " p15 > p16\n"), " p38 > p39\n");
    assert_lacks(text, " p14 > p15\n");
    assert_says(text, "Hid 16 more segments");
}

static void a_datum_goes_by_its_last_member(void **state)
{
    (void)state;
    struct orders orders = begin_orders(0);
    struct script *script = &orders.script;
    static const char *const data[] = {"lot->side", "lots[0].next->size", "1 + lot->age"};
    script_hit(script, 10, orders.begin);
    for (size_t i = 0; i < NSP_LENGTH(data); i++)
        script_hit_with(script, 10, script_probe(script, "got", NSP_IS_PROBE, NULL, data[i]), 5);
    script_hit_with(script, 10, orders.parsed, 1);
    script_hit(script, 10, orders.end);
    script_end(script, 0);
    assert_int_equal(integer_at(KIND("--where", "size=5", "--where", "got.side=5"), "count"), 1);
    assert_int_equal(integer_at(KIND("--where", "side=1"), "count"), 1); /* The whole name wins. */
    assert_says(RUN(txn, "--by", "age").err, "no datum 'age'");
}

static void a_wait_between_threads_is_a_segment(void **state)
{
    (void)state;
    struct orders orders = begin_orders(0);
    struct script *script = &orders.script;
    nsp_recording_add_scheduling(script->recording);
    uint32_t suspend = script_probe(script, "order:suspend", NSP_IS_SUSPEND, "order", "id");
    uint32_t resume = script_probe(script, "order:resume", NSP_IS_RESUME, "order", "id");
    script_hit(script, 10, orders.begin);
    script_hit_with(script, 20, suspend, 7);
    script_next_thread(script, 102);
    script_hit_with(script, 80, resume, 7);
    script_block(script, 30);
    script_hit(script, 10, orders.end);
    script_end(script, 0);
    json_t *kind = KIND("--show", "1");
    assert_segment(item(kind, "segments", 1), "order:suspend", "order:resume", 1, 50);
    assert_true(json_is_true(json_object_get(item(kind, "segments", 1), "wait")));
    assert_int_equal(integer_at(item(kind, "segments", 2), "off_cpu_ns"), 30);
    assert_int_equal(integer_at(kind, "max_ns"), 110);
    assert_says(string_at(json_object_get(kind, "shown"), "replay"), "--thread 101 --thread 102");
}

static void loops_make_few_routes(void **state)
{
    (void)state;
    struct orders orders = begin_orders(0);
    for (int laps = 2; laps <= 200; laps++) {
        script_hit(&orders.script, 10, orders.begin);
        for (int lap = 0; lap < (laps < 200 ? laps : 20000); lap++)
            script_hit(&orders.script, 10, orders.priced);
        script_hit(&orders.script, 10, orders.end);
    }
    script_end(&orders.script, 0);
    json_t *kind = KIND("--show", "1");
    assert_int_equal(length_of(kind, "routes"), 1);
    assert_segment(item(kind, "segments", 1), "priced", "priced", 199, 1000);
    assert_int_equal(integer_at(item(kind, "segments", 1), "passes"), 198 * 199 / 2 + 19999);
    assert_int_equal(integer_at(json_object_get(kind, "shown"), "steps_left_out"), 10002);
    assert_says(RUN(txn, "--show", "1").out, "Hid the 19,902 before the last");
}

static void what_exceeds_a_limit_is_pooled_and_still_adds_up(void **state)
{
    (void)state;
    struct orders orders = begin_orders(0);
    uint32_t probes[20];
    for (size_t i = 0; i < NSP_LENGTH(probes); i++)
        probes[i] =
            script_probe(&orders.script, (char[]){(char)('a' + i), 0}, NSP_IS_PROBE, NULL, NULL);
    uint64_t seed = 1;
    for (int number = 0; number < 300; number++) {
        script_hit(&orders.script, 10, orders.begin);
        script_hit_with(&orders.script, 10, orders.parsed, number);
        for (int i = 0; i < 98; i++)
            script_hit(&orders.script, 10, probes[test_random(&seed) % NSP_LENGTH(probes)]);
        script_hit(&orders.script, 10, orders.end);
    }
    script_end(&orders.script, 0);
    json_t *root = parse_json(RUN(txn, "--json", "--by", "side")),
           *kind = item(root, "transactions", 0);
    assert_int_equal(integer_at(item(kind, "routes", NSP_TXN_MOST_ROUTES), "count"), 300 - 64);
    assert_int_equal(integer_at(item(kind, "groups", NSP_TXN_MOST_GROUPS), "count"), 300 - 256);
    json_int_t sum_ns = 0;
    for (size_t i = 0; i < length_of(kind, "segments"); i++)
        sum_ns += integer_at(item(kind, "segments", i), "total_ns");
    assert_int_equal(sum_ns, 300 * 1000);
    assert_says(notice_of(root, "routes_pooled"), "first 64");
    assert_says(notice_of(root, "segments_pooled"), "(other)");
    assert_says(notice_of(root, "values_pooled"), "first 256");
}

static void the_oldest_of_too_many_suspended_are_given_up_on(void **state)
{
    (void)state;
    struct orders orders = begin_orders(0);
    struct script *script = &orders.script;
    uint32_t suspend = script_probe(script, "order:suspend", NSP_IS_SUSPEND, "order", "id");
    uint32_t resume = script_probe(script, "order:resume", NSP_IS_RESUME, "order", "id");
    for (int64_t id = 0; id < NSP_TXN_MOST_SUSPENDED + 2; id++) {
        script_hit(script, 10, orders.begin);
        script_hit_with(script, 10, suspend, id);
    }
    for (int64_t id = 1; id <= 2; id++) {
        script_hit_with(script, 10, resume, id);
        script_hit(script, 10, orders.end);
    }
    script_end(script, 0);
    json_t *root = parse_json(RUN(txn, "--json"));
    assert_int_equal(integer_at(item(root, "transactions", 0), "count"), 1);
    assert_says(notice_of(root, "incomplete"),
                "1 with no begin, 262,143 never resumed, 2 given up");
    assert_says(notice_of(root, "crowded_out"), "Is an end missing?");
}

static void any_function_serves_where_none_was_recorded(void **state)
{
    (void)state;
    write_sample();
    struct outcome outcome = RUN(txn);
    assert_int_equal(outcome.status, 0);
    assert_says(outcome.out, "record --txn FUNCTION");
    json_t *kind = KIND("--txn", "work", "--txn", "app::parse");
    assert_int_equal(integer_at(kind, "max_ns"), 3500000);
    assert_segment(item(kind, "segments", 1), "app::parse:begin", "app::parse:end", 2, 500000);
    assert_says(RUN(txn, "--txn", "tiny").err, "no function that was timed");
    assert_says(RUN(txn, "--begin", "work", "--end", "work").err, "names no probe");
    assert_says(RUN(txn, "--via", "nothing").err, "--via 'nothing' matches no probe that was hit");
    assert_says(RUN(txn, "--txn", "work", "--via", "tiny").err, "--via tiny names no probe");
    assert_says(RUN(txn, "--txn", "work", "-f", "wrok").err, "matches no transaction");
}

static void bad_options_are_usage_errors(void **state)
{
    (void)state;
    assert_int_equal(RUN(txn, "--begin", "a").status, 2);
    assert_int_equal(RUN(txn, "--skip", "soon").status, 2);
    assert_int_equal(RUN(txn, "--show", "0").status, 2);
    assert_int_equal(RUN(txn, "--where", "side").status, 2);
    assert_int_equal(RUN(txn, "--where", "=1").status, 2);
    assert_int_equal(RUN(txn, "--where", "side<buy").status, 2);
    assert_int_equal(RUN(export, "--format", "dot", "--transactions").status, 2);
    assert_int_equal(RUN(diff, "--by", "path", "a", "b", "c").status, 2);
    assert_in_range(widest_line(RUN(txn, "--help").out), 1, 80);
}

static void csv_has_a_column_for_each_segment_and_datum(void **state)
{
    (void)state;
    struct orders orders = begin_orders(0);
    uint32_t odd = script_probe(&orders.script, "=a,\"b\"", NSP_IS_PROBE, NULL, "x");
    script_hit(&orders.script, 10, orders.begin);
    script_hit_with(&orders.script, 20, odd, -5);
    script_hit(&orders.script, 30, orders.end);
    script_end(&orders.script, 0);
    assert_says(RUN(export, "--transactions").out,
                "migrations,allocations,allocated_bytes,frees,\"order:begin > "
                "=a,\"\"b\"\"\",\"'=a,\"\"b\"\" > order:end\","
                "\"parsed.side\",\"'=a,\"\"b\"\".x\"\r\n"
                "\"order\",1,100,101,101,10,60,50,0,0,,,,,,,20,30,,-5\r\n");
}

/* 2,000 orders that are parsed in 10 us and priced in `ns`, but for every 50th in `tail_ns`. */
static void write_run(const char *path, uint64_t ns, uint64_t tail_ns, int status)
{
    struct orders orders = begin_orders(0);
    for (int number = 0; number < 2000; number++) {
        script_hit(&orders.script, 100, orders.begin);
        script_hit_with(&orders.script, 10000, orders.parsed, 1);
        script_hit(&orders.script, number % 50 ? ns : tail_ns, orders.end);
    }
    script_end(&orders.script, status);
    assert_int_equal(rename(NSP_DEFAULT_TRACE, path), 0);
}

#define CHECK(...) RUN(diff, "--fail-above", "5%", __VA_ARGS__)

static void diff_finds_the_segment_that_changed(void **state)
{
    (void)state;
    write_run("old", 2000, 2000, 0);
    write_run("new", 3000, 3000, 0);
    struct outcome outcome = CHECK("old", "new", "--width", "80");
    assert_int_equal(outcome.status, 3);
    assert_in_range(widest_line(outcome.out), 1, 80);
    assert_says(line_with(outcome.out, "begin > parsed"), "same 0 ns");
    assert_says(outcome.out, "Failed --fail-above 5%: order: parsed > end p50 +50%.");
    json_t *kind = row_named(parse_json(CHECK("new", "old", "--json")), "transactions", "order");
    json_t *median = json_object_get(item(kind, "segments", 1), "p50");
    assert_string_equal(string_at(median, "change"), "faster");
    assert_int_equal(integer_at(median, "delta_ns"), -1000);
    assert_int_equal(RUN(diff, "--fail-above", "60%", "old", "new").status, 0);
    assert_int_equal(CHECK("old", "new", "--skip", "1995").status, 1);
    write_run("new", 2000, 2000, 1);
    assert_says(CHECK("old", "new").err, "exit status was 0 in old and is now 1");
    assert_int_equal(unlink("old") | unlink("new"), 0);
}

static void baselines_show_how_much_runs_vary(void **state)
{
    (void)state;
    write_run("old", 2000, 2000, 0);
    write_run("new", 2240, 2240, 0);
    assert_int_equal(CHECK("old", "new").status, 0);
    assert_int_equal(CHECK("old", "old", "old", "old", "new").status, 3);
    write_run("new", 2600, 2600, 0);
    write_run("odd", 2500, 2500, 0);
    assert_int_equal(CHECK("old", "new").status, 3);
    assert_int_equal(CHECK("old", "odd", "old", "new").status, 0);
    write_run("new", 2000, 200000, 0);
    struct outcome outcome = CHECK("old", "new");
    assert_int_equal(outcome.status, 0);
    assert_says(line_with(outcome.out, "parsed > end"), "p99 slower");
    assert_says(CHECK("old", "old", "old", "new").out, "Failed --fail-above 5%: order p99");
    assert_int_equal(unlink("old") | unlink("odd") | unlink("new"), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(has_every_figure_by_kind_route_and_segment),
        cmocka_unit_test(overhead_is_subtracted_unless_raw),
        cmocka_unit_test(routes_fold_onto_chosen_probes),
        cmocka_unit_test(data_group_and_choose),
        cmocka_unit_test(conditions_are_read_as_their_data_s_types),
        cmocka_unit_test(warm_up_and_short_ones_are_left_out),
        cmocka_unit_test(the_text_fits_and_shows_the_slowest),
        cmocka_unit_test(a_segment_s_label_drops_a_shared_provider_but_no_scope),
        cmocka_unit_test(of_too_many_segments_the_longest_are_shown),
        cmocka_unit_test(a_datum_goes_by_its_last_member),
        cmocka_unit_test(a_wait_between_threads_is_a_segment),
        cmocka_unit_test(loops_make_few_routes),
        cmocka_unit_test(what_exceeds_a_limit_is_pooled_and_still_adds_up),
        cmocka_unit_test(the_oldest_of_too_many_suspended_are_given_up_on),
        cmocka_unit_test(any_function_serves_where_none_was_recorded),
        cmocka_unit_test(bad_options_are_usage_errors),
        cmocka_unit_test(csv_has_a_column_for_each_segment_and_datum),
        cmocka_unit_test(diff_finds_the_segment_that_changed),
        cmocka_unit_test(baselines_show_how_much_runs_vary),
    };
    return cmocka_run_group_tests(tests, enter_scratch, leave_scratch);
}
