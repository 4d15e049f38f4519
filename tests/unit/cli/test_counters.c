/* Counters in `txn`, its CSV and `explain`, on traces with known counts. */
#include <math.h>

#include "trace/counts.h"
#include "views.h"

#define US UINT64_C(1000)

struct orders {
    struct script script;
    uint32_t begin, end, parsed, suspend, resume, helper;
};

/* `names` ends with NULL. */
static struct orders begin_orders(struct nsp_recording_options options, char **names)
{
    struct orders orders = {.script = script_begin(options)};
    struct script *script = &orders.script;
    for (; *names; names++)
        script_counter(script, (struct nsp_trace_counter){*names, 1, 0});
    orders.begin = script_probe(script, "order:begin", NSP_IS_BEGIN, "order", NULL);
    orders.end = script_probe(script, "order:end", NSP_IS_END, "order", NULL);
    orders.parsed = script_probe(script, "parsed", NSP_IS_PROBE, NULL, NULL);
    orders.suspend = script_probe(script, "order:suspend", NSP_IS_SUSPEND, "order", "id");
    orders.resume = script_probe(script, "order:resume", NSP_IS_RESUME, "order", "id");
    orders.helper = script_function(script, "helper");
    return orders;
}

static void lose(struct script *script, uint32_t counter)
{
    struct nsp_event event = nsp_counter_loss(counter);
    nsp_track_append(script->track, &event, 1);
}

/* Each of 10 has 300 instructions in 100 cycles until it is parsed, a third of them in a short
 * call, and then 50 in 200. The last is the slowest, and the first `lossy` lose counts there. */
static void write_orders(struct nsp_recording_options options, int lossy)
{
    struct orders orders = begin_orders(options, (char *[]){"instructions", "cycles", NULL});
    struct script *script = &orders.script;
    for (int number = 0; number < 10; number++) {
        script_advance(script, 0, 7777);
        script_hit(script, US, orders.begin);
        script_advance(script, 0, 200);
        script_enter(script, 10, orders.helper);
        script_advance(script, 0, 100);
        script_leave(script, 10);
        script_advance(script, 1, 100);
        script_hit(script, 100, orders.parsed);
        script_advance(script, 0, 50);
        script_advance(script, 1, 200);
        for (uint32_t counter = 0; number < lossy && counter < 2; counter++)
            lose(script, counter);
        script_hit(script, 100 + 10 * (uint64_t)number, orders.end);
    }
    script_end(script, 0);
}

static json_t *nth(json_t *object, const char *array, size_t index)
{
    json_t *found = json_array_get(json_object_get(object, array), index);
    assert_non_null(found);
    return found;
}

#define ORDER(...) nth(parse_json(RUN(txn, "--json", ##__VA_ARGS__)), "transactions", 0)

static void assert_count(json_t *figures, const char *name, json_int_t total, json_int_t known)
{
    json_t *counter = row_named(figures, "counters", name);
    assert_int_equal(integer_at(counter, "known"), known);
    if (known)
        assert_int_equal(integer_at(counter, "total"), total);
    else
        assert_null_at(counter, "total");
}

static void assert_metric(json_t *figures, const char *key, double expected)
{
    json_t *value = json_object_get(json_object_get(figures, "metrics"), key);
    assert_true(json_is_number(value));
    assert_true(fabs(json_number_value(value) - expected) < 1e-3);
}

static void assert_all_orders(json_t *order)
{
    assert_count(order, "instructions", 3500, 10);
    assert_count(nth(order, "segments", 0), "instructions", 3000, 10);
    assert_count(nth(order, "segments", 1), "cycles", 2000, 10);
    assert_metric(nth(order, "segments", 0), "ipc", 3);
    assert_metric(order, "ipc", 350.0 / 300);
    assert_count(nth(order, "slowest", 0), "cycles", 300, 1);
}

static void counts_are_by_segment_and_end_to_end_whatever_is_left_out(void **state)
{
    (void)state;
    struct nsp_recording_options options = script_options(0);
    write_orders(options, 0);
    assert_all_orders(ORDER());
    assert_all_orders(ORDER("--depth", "1"));
    assert_count(ORDER("--txn", "helper"), "instructions", 1000, 10);
    assert_count(nth(ORDER("-x", "parsed"), "segments", 0), "cycles", 3000, 10);
    options.keep.min_ns = US;
    write_orders(options, 0);
    assert_all_orders(ORDER());
}

static void text_and_csv_have_them_too(void **state)
{
    (void)state;
    write_orders(script_options(0), 1);
    const char *text = strstr(RUN(txn).out, "IPC");
    assert_string_equal(line_with(text, "IPC"), "IPC instructions cycles on average, in");
    assert_string_equal(line_with(text, "begin > parsed"), "3.00 300 100 begin > parsed");
    assert_string_equal(line_with(text, "end to end"), "1.17 350 300 end to end");
    assert_string_equal(line_with(strstr(RUN(txn, "--show", "1").out, "IPC"), "parsed > end"),
                        "0.25 50 200 parsed > end");
    assert_string_equal(line_with(strstr(RUN(txn, "--show", "10").out, "IPC"), "parsed > end"),
                        "? ? ? parsed > end");
    const char *csv = RUN(export, "--transactions").out;
    assert_says(csv, "\"instructions\",\"cycles\",\"order:begin > parsed: instructions\"");
    assert_says(csv, ",,,300,100,,\r\n");
    assert_says(csv, ",350,300,300,100,50,200\r\n");
}

static void diff_has_those_that_all_traces_have(void **state)
{
    (void)state;
    write_orders(script_options(0), 4);
    assert_int_equal(rename(NSP_DEFAULT_TRACE, "old"), 0);
    write_orders(script_options(0), 0);
#define DIFF(...) RUN(diff, "old", "old", NSP_DEFAULT_TRACE, ##__VA_ARGS__)
    json_t *order = nth(parse_json(DIFF("--json")), "transactions", 0);
    assert_count(json_object_get(order, "old"), "instructions", 4200, 12);
    assert_count(json_object_get(nth(order, "segments", 1), "new"), "cycles", 2000, 10);
    assert_says(line_with(DIFF().out, "new order"), "1.17 350 300");
    struct orders other = begin_orders(script_options(0), (char *[]){"cycles", NULL});
    script_end(&other.script, 0);
    assert_says(DIFF().out, "recorded with different --counters");
    assert_int_equal(unlink("old"), 0);
}

static void a_lost_count_is_unknown_and_never_zero(void **state)
{
    (void)state;
    write_orders(script_options(0), 4);
    json_t *order = ORDER();
    assert_count(order, "instructions", 2100, 6);
    assert_count(nth(order, "segments", 0), "instructions", 3000, 10);
    assert_metric(order, "ipc", 350.0 / 300);
    assert_says(notice_of(parse_json(RUN(txn, "--json")), "counts_unknown"), "in 4 of 10");

    struct nsp_recording_options options = script_options(0);
    options.keep.min_ns = US;
    write_orders(options, 10);
    order = ORDER();
    assert_count(order, "cycles", 0, 0);
    assert_null_at(json_object_get(order, "metrics"), "ipc");
}

static void a_transaction_counts_only_on_the_thread_that_has_it(void **state)
{
    (void)state;
    struct orders orders = begin_orders(script_options(0), (char *[]){"cycles", NULL});
    struct script *script = &orders.script;
    script_hit(script, US, orders.begin);
    script_advance(script, 0, 5);
    script_hit_with(script, US, orders.suspend, 1);
    script_next_thread(script, 77);
    script_advance(script, 0, 1000);
    lose(script, 0);
    script_hit_with(script, 5 * US, orders.resume, 1);
    script_advance(script, 0, 6);
    script_hit(script, US, orders.end);
    script_end(script, 0);
    assert_count(ORDER(), "cycles", 11, 1);
    assert_count(nth(json_object_get(ORDER("--show", "1"), "shown"), "steps", 3), "cycles", 6, 1);
}

static json_t *one_order(char **names, const uint64_t *amounts)
{
    struct orders orders = begin_orders(script_options(0), names);
    script_hit(&orders.script, US, orders.begin);
    for (uint32_t i = 0; names[i]; i++)
        script_advance(&orders.script, i, amounts[i]);
    script_hit(&orders.script, US, orders.end);
    script_end(&orders.script, 0);
    return ORDER();
}

/* Of 1,000 slots, 400 retire and 100 wait for the front end. */
static void assert_topdown(char *third, uint64_t third_amount, char *fourth, uint64_t fourth_amount,
                           double bad, double backend)
{
    json_t *order = one_order(
        (char *[]){"topdown-slots", "topdown-retired", "topdown-frontend", third, fourth, NULL},
        (uint64_t[]){1000, 400, 100, third_amount, fourth_amount});
    assert_metric(order, "retiring", 0.4);
    assert_metric(order, "frontend_bound", 0.1);
    assert_metric(order, "bad_speculation", bad);
    assert_metric(order, "backend_bound", backend);
}

static void ratios_follow_each_cpu_s_formulas(void **state)
{
    (void)state;
    assert_topdown("topdown-issued", 450, "topdown-backend", 250, 0.05, 0.25); /* Zen */
    assert_topdown("topdown-issued", 450, "topdown-recovery", 20, 0.07, 0.43); /* Skylake */
    assert_topdown("topdown-backend", 300, NULL, 0, 0.2, 0.3);                 /* Ice Lake */
    json_t *order = one_order((char *[]){"cache-misses", "cache-references", "branch-misses",
                                         "branch-instructions", "cycles", NULL},
                              (uint64_t[]){5, 20, 1, 50, 9});
    assert_metric(order, "cache_miss_rate", 0.25);
    assert_metric(order, "branch_miss_rate", 0.02);
    assert_int_equal(json_object_size(json_object_get(order, "metrics")), 2);
}

/* What each call of `fill` does, where a fault takes 1 us. */
struct filling {
    uint64_t calls, faults, ns;
};

/* Returns the causes, with one request in 100 slow. */
static json_t *explain_fills(uint64_t period, struct filling usual, struct filling slow)
{
    struct script script = script_begin(script_options(0));
    script_counter(&script, (struct nsp_trace_counter){"cycles", 1, 0});
    script_counter(&script, (struct nsp_trace_counter){"page-faults", period, US});
    uint32_t handle = script_function(&script, "handle"), fill = script_function(&script, "fill");
    for (int number = 0; number < 1000; number++) {
        struct filling filling = number % 100 == 99 ? slow : usual;
        script_advance(&script, 1, 500);
        script_enter(&script, US, handle);
        for (uint64_t call = 0; call < filling.calls; call++) {
            script_enter(&script, 0, fill);
            script_advance(&script, 0, filling.ns);
            script_advance(&script, 1, filling.faults);
            script_leave(&script, filling.ns);
        }
        script_leave(&script, US);
    }
    script_end(&script, 0);
    return parse_json(RUN(explain, "handle", "--json"));
}

static json_t *assert_only_cause(json_t *root, const char *kind)
{
    json_t *cause = nth(root, "causes", 0);
    assert_int_equal(json_array_size(json_object_get(root, "causes")), 1);
    assert_string_equal(string_at(cause, "name"), "fill");
    assert_string_equal(string_at(cause, "kind"), kind);
    return cause;
}

static void page_faults_are_named_at_the_deepest_function(void **state)
{
    (void)state;
    const struct filling slow = {1, 1002, 1502 * US};
    json_t *cause =
        assert_only_cause(explain_fills(1, (struct filling){1, 2, 2 * US}, slow), "page_faults");
    assert_int_equal(integer_at(cause, "extra_ns"), 1500 * US);
    assert_says(RUN(explain, "handle").out, "it faulted 1,002 times (typically 2 times)");
    assert_only_cause(explain_fills(17, (struct filling){0}, slow), "page_faults");
    assert_says(RUN(explain, "handle").out, "One fault in 17 was seen");
}

static void page_faults_are_not_blamed_for_what_they_cannot_have_cost(void **state)
{
    (void)state;
    const struct filling usual = {1, 17, 20 * US};
    assert_only_cause(explain_fills(1, usual, (struct filling){1, 17, 1000 * US}), "longer");
    assert_only_cause(explain_fills(1, usual, (struct filling){1, 30, 1000 * US}), "longer");
    assert_only_cause(explain_fills(1, usual, (struct filling){50, 17, 20 * US}), "more_often");
    /* One sample more is chance. */
    assert_only_cause(explain_fills(17, usual, (struct filling){1, 34, 100 * US}), "longer");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(counts_are_by_segment_and_end_to_end_whatever_is_left_out),
        cmocka_unit_test(text_and_csv_have_them_too),
        cmocka_unit_test(diff_has_those_that_all_traces_have),
        cmocka_unit_test(a_lost_count_is_unknown_and_never_zero),
        cmocka_unit_test(a_transaction_counts_only_on_the_thread_that_has_it),
        cmocka_unit_test(ratios_follow_each_cpu_s_formulas),
        cmocka_unit_test(page_faults_are_named_at_the_deepest_function),
        cmocka_unit_test(page_faults_are_not_blamed_for_what_they_cannot_have_cost),
    };
    return cmocka_run_group_tests(tests, enter_scratch, leave_scratch);
}
