#include "trace/records.h"
#include "views.h"

#define US INT64_C(1000)
#define MS INT64_C(1000000)

/* A trace of requests, of which the last in each hundred is slow. */
struct service {
    struct script script;
    uint32_t handle, parse, store, copy, tiny;
};

static struct service begin_with(struct nsp_recording_options options)
{
    struct service service = {.script = script_begin(options)};
    struct script *script = &service.script;
    nsp_recording_add_scheduling(script->recording);
    service.handle = script_function(script, "handle");
    service.parse = script_function(script, "parse");
    service.store = script_function(script, "store");
    service.copy = script_function(script, "copy");
    service.tiny = nsp_recording_add_function(script->recording, script->module, "tiny", 0, true);
    return service;
}

static struct service begin_service(void)
{
    return begin_with(script_options(0));
}

static void add(struct script *script, uint32_t kind, uint32_t function, uint64_t value)
{
    struct nsp_event event = {.value = value, .function = function, .kind = kind};
    script->step += nsp_event_steps(event);
    nsp_track_append(script->track, &event, 1);
}

static void preempt(struct script *script, uint64_t ns)
{
    add(script, NSP_EVENT_PREEMPTED, 0, ns / 10);
}

static void declare(struct script *script, uint32_t function, char *name, enum nsp_type type)
{
    struct nsp_parameter parameter = {.name = name, .type = type, .size = 8};
    struct nsp_signature signature = {0};
    *(*name ? &signature.parameters : &signature.results) =
        (struct nsp_parameters){&parameter, 1, 1};
    struct nsp_bytes record = {0};
    nsp_put_signature(&record, function, &signature);
    nsp_recording_add_record(script->recording, &record);
    NSP_RELEASE(&record);
}

/* 1 us of its own, and `ns` in copy. */
static void store(struct service *service, uint64_t ns)
{
    script_enter(&service->script, 0, service->store);
    script_call(&service->script, service->copy, ns);
    script_leave(&service->script, US);
}

typedef void request_body(struct service *service, int number);

static bool is_slow(int number)
{
    return number % 100 == 99;
}

/* Each takes 1 us of its own, 2 us in parse and what `body` adds. */
static void serve(struct service *service, int requests, request_body *body)
{
    for (int number = 0; number < requests; number++) {
        script_enter(&service->script, US, service->handle);
        script_call(&service->script, service->parse, 2 * US);
        body(service, number);
        script_leave(&service->script, US);
    }
}

static json_t *explain_service(struct service service, request_body *body)
{
    serve(&service, 1000, body);
    script_end(&service.script, 0);
    return parse_json(RUN(explain, "handle", "--json"));
}

static size_t count_of(json_t *root, const char *array)
{
    return json_array_size(json_object_get(root, array));
}

static json_t *assert_cause(json_t *root, size_t rank, const char *name, const char *kind,
                            int64_t extra_ns)
{
    json_t *cause = json_array_get(json_object_get(root, "causes"), rank);
    assert_non_null(cause);
    assert_string_equal(string_at(cause, "name"), name);
    assert_string_equal(string_at(cause, "kind"), kind);
    assert_int_equal(integer_at(cause, "extra_ns"), extra_ns);
    return cause;
}

static json_t *assert_sole_cause(json_t *root, const char *name, const char *kind, int64_t extra_ns)
{
    assert_int_equal(count_of(root, "causes"), 1);
    assert_int_equal(integer_at(root, "unexplained_ns"), 0);
    return assert_cause(root, 0, name, kind, extra_ns);
}

static void assert_verdict(json_t *root, const char *verdict)
{
    assert_string_equal(string_at(root, "verdict"), verdict);
    assert_int_equal(count_of(root, "causes"), 0);
}

static void copy_longer(struct service *service, int number)
{
    store(service, is_slow(number) ? MS + 6 * US : 6 * US);
}

static void the_deepest_callee_is_named_and_not_its_callers(void **state)
{
    (void)state;
    json_t *root = explain_service(begin_service(), copy_longer);
    assert_int_equal(integer_at(root, "instances"), 1000);
    assert_int_equal(integer_at(root, "slow"), 10);
    assert_int_equal(integer_at(root, "typical_ns"), 10 * US);
    assert_int_equal(integer_at(root, "slow_ns"), MS + 10 * US);
    assert_sole_cause(root, "copy", "longer", MS);
    assert_says(RUN(explain, "handle").out,
                "1. copy took longer in its own code: 100% of the extra time.\n"
                "  In every slow call, it ran for 1.01 ms (typically 6.00 us).\n"
                "  It was called from handle > store.\n"
                "  The worst such call took 1.01 ms:\n"
                "    nanospan replay --from 1090000ns --to 2100001ns\n");
    assert_says(RUN(explain, "handle", "--above", "P99").out, "record --libcalls shows them apart");
    assert_says(line_with(RUN(replay, "--from", "1090000ns", "--to", "2100001ns").out, "} handle"),
                "1.01 ms } handle");
    assert_sole_cause(parse_json(RUN(explain, "-x", "copy", "--json", "handle")), "store", "longer",
                      MS);
}

static void store_often(struct service *service, int number)
{
    for (int i = 0; i < (is_slow(number) ? 101 : 1); i++)
        store(service, 6 * US);
}

static void extra_calls_are_blamed_where_they_multiply(void **state)
{
    (void)state;
    json_t *cause = assert_sole_cause(explain_service(begin_service(), store_often), "store",
                                      "more_often", 700 * US);
    assert_true(json_number_value(json_object_get(cause, "count")) == 101);
    assert_says(RUN(explain, "handle").out,
                "it ran 101 times (typically once), which added 700 us");
}

static void take_new_path(struct service *service, int number)
{
    if (is_slow(number))
        store(service, MS);
    else
        script_call(&service->script, service->parse, 3 * US);
}

static void a_new_path_is_followed_down_and_charged_net_of_what_it_replaces(void **state)
{
    (void)state;
    json_t *root = explain_service(begin_service(), take_new_path);
    assert_int_equal(count_of(root, "causes"), 1);
    assert_cause(root, 0, "copy", "more_often", 997003); /* 1,000/1,001 of 998 us. */
    assert_says(RUN(explain, "handle").out, "They ran copy, which typical calls do not");
}

static void interpret(struct service *service, int number)
{
    script_enter(&service->script, 0, service->store);
    for (int i = 0; is_slow(number) && i < 1000; i++) {
        script_count(&service->script, service->tiny);
        script_call(&service->script, service->parse, 0);
        script_call(&service->script, service->copy, 0);
    }
    script_leave(&service->script, is_slow(number) ? 101 * US : US);
}

static void a_loop_that_calls_many_things_keeps_its_time(void **state)
{
    (void)state;
    assert_sole_cause(explain_service(begin_service(), interpret), "store", "longer", 100 * US);
}

static void count_leaves(struct service *service, int number)
{
    int leaves = is_slow(number) ? 1001 : 1;
    script_enter(&service->script, 0, service->store);
    for (int i = 0; i < leaves; i++)
        script_count(&service->script, service->tiny);
    script_leave(&service->script, 20 * (uint64_t)leaves);
}

static void a_counted_leaf_gets_the_time_that_its_caller_gained(void **state)
{
    (void)state;
    assert_sole_cause(explain_service(begin_service(), count_leaves), "tiny", "more_often",
                      20 * US);
    assert_says(RUN(explain, "tiny").err, "tiny was counted and not timed");
}

static void suffer_in_turn(struct service *service, int number)
{
    struct script *script = &service->script;
    script_enter(script, 0, service->store);
    if (is_slow(number) && number < 400) {
        script_block(script, 5 * MS);
    } else if (is_slow(number)) {
        preempt(script, number < 800 ? 4 * MS : 90 * US);
        if (number >= 700)
            add(script, NSP_EVENT_MIGRATE, 0, 1);
    }
    script_leave(script, number >= 800 && is_slow(number) ? 51 * US : US);
}

static void slow_calls_may_have_different_causes(void **state)
{
    (void)state;
    json_t *root = explain_service(begin_service(), suffer_in_turn);
    assert_int_equal(count_of(root, "causes"), 3);
    assert_int_equal(integer_at(assert_cause(root, 0, "store", "blocked", 2 * MS), "instances"), 4);
    assert_cause(root, 1, "handle", "preempted", 1600 * US);
    assert_cause(root, 2, "handle", "migrated", 28 * US);
    const char *out = RUN(explain, "handle").out;
    assert_says(out, "In 4 of the 10 slow calls, the wait was 5.00 ms");
    assert_says(out, "record --libcalls");
    assert_sole_cause(parse_json(RUN(explain, "handle", "--above", "4.5ms", "--json")), "store",
                      "blocked", 5 * MS);
    assert_int_equal(
        integer_at(parse_json(RUN(explain, "handle", "--above=p99.2", "--json")), "slow"), 8);
}

static void wait_to_move(struct service *service, int number)
{
    script_enter(&service->script, 0, service->store);
    if (is_slow(number)) {
        script_block(&service->script, 30 * US);
        add(&service->script, NSP_EVENT_MIGRATE, 0, 1);
    }
    script_leave(&service->script, is_slow(number) ? 21 * US : US);
}

static void short_waits_that_always_end_on_another_cpu_are_migrations(void **state)
{
    (void)state;
    assert_sole_cause(explain_service(begin_service(), wait_to_move), "store", "migrated", 50 * US);
}

static void recurse(struct service *service, int number)
{
    int depth = is_slow(number) ? 101 : 1;
    for (int i = 0; i < depth; i++)
        script_enter(&service->script, 0, service->handle);
    for (int i = 0; i < depth; i++)
        script_leave(&service->script, US);
}

static void only_the_outermost_calls_of_a_recursion_are_instances(void **state)
{
    (void)state;
    json_t *root = explain_service(begin_service(), recurse);
    assert_int_equal(integer_at(root, "instances"), 1000);
    assert_sole_cause(root, "handle", "more_often", 100 * US);
}

static void copy_by_size(struct service *service, int number)
{
    struct script *script = &service->script;
    script_enter(script, 0, service->store);
    add(script, NSP_EVENT_ARGUMENT, 0, is_slow(number) ? 4000 + number : number % 50);
    script_enter(script, 0, service->copy);
    add(script, NSP_EVENT_ARGUMENT, 0, number * 7919 % 13);
    script_leave(script, is_slow(number) ? MS + US : US);
    script_leave(script, 0);
}

static void a_value_that_goes_with_slowness_is_found_and_no_other(void **state)
{
    (void)state;
    struct service service = begin_service();
    declare(&service.script, service.store, "size", NSP_TYPE_UNSIGNED);
    declare(&service.script, service.copy, "shard", NSP_TYPE_SIGNED);
    json_t *root = explain_service(service, copy_by_size);
    assert_string_equal(
        string_at(json_object_get(assert_sole_cause(root, "copy", "value", MS), "value"),
                  "parameter"),
        "size");
    assert_int_equal(count_of(root, "values"), 1);
    assert_says(
        RUN(explain, "handle").out,
        "size of store was at least 4099 in 100% of the slow calls, and in 0.0% of the others");
}

static void hit_a_bad_key(struct service *service, int number)
{
    script_enter(&service->script, 0, service->store);
    add(&service->script, NSP_EVENT_ARGUMENT, 0, number % 1000 == 99 ? 42 : 100 + number % 7);
    script_leave(&service->script, is_slow(number) ? MS : US);
}

static void a_rare_value_is_found_in_a_part_of_the_slow_calls(void **state)
{
    (void)state;
    struct service service = begin_service();
    declare(&service.script, service.store, "key", NSP_TYPE_SIGNED);
    serve(&service, 20000, hit_a_bad_key);
    script_end(&service.script, 0);
    assert_says(RUN(explain, "handle").out,
                "Values that go with slowness:\n  key of store was 42 in 10.0% of the slow calls");
}

static void fail_after_a_wait(struct service *service, int number)
{
    script_enter(&service->script, 0, service->store);
    if (is_slow(number))
        script_block(&service->script, MS);
    add(&service->script, NSP_EVENT_RESULT, 0, is_slow(number) ? UINT64_MAX : (uint64_t)number % 3);
    script_leave(&service->script, US);
}

static void a_result_can_go_with_a_wait(void **state)
{
    (void)state;
    struct service service = begin_service();
    declare(&service.script, service.store, "", NSP_TYPE_SIGNED);
    assert_sole_cause(explain_service(service, fail_after_a_wait), "store", "blocked", MS);
    assert_says(RUN(explain, "handle").out, "the result of store was -1 in 100%");
}

static void call_on_lock(struct script *script, uint32_t function, uint64_t address,
                         uint64_t wait_ns)
{
    script_enter(script, 0, function);
    add(script, NSP_EVENT_ARGUMENT, 0, address);
    if (wait_ns)
        script_block(script, wait_ns);
    script_leave(script, 0);
}

static void the_holder_of_a_lock_is_found_by_its_address(void **state)
{
    (void)state;
    struct service service = begin_service();
    struct script *script = &service.script;
    uint32_t lock = script_function(script, "pthread_mutex_lock");
    uint32_t unlock = script_function(script, "pthread_mutex_unlock");
    declare(script, lock, "mutex", NSP_TYPE_POINTER);
    declare(script, unlock, "mutex", NSP_TYPE_POINTER);
    for (int number = 0; number < 100; number++) {
        script_enter(script, 0, service.handle);
        call_on_lock(script, lock, 0x1000, is_slow(number) ? 10 * MS : 0);
        script_leave(script, 10 * US);
    }
    /* The wait is from 0.99 ms on. The first of these has another lock, and keeps it longer. */
    for (uint32_t tid = 102; tid <= 103; tid++) {
        script_next_thread(script, tid);
        script_enter(script, 0, service.store);
        call_on_lock(script, lock, tid == 102 ? 0x2000 : 0x1000, 0);
        script_call(script, service.copy, tid == 102 ? 10500 * US : 10 * MS);
        call_on_lock(script, unlock, tid == 102 ? 0x2000 : 0x1000, 0);
        script_leave(script, MS);
    }
    script_end(script, 0);
    json_t *root = parse_json(RUN(explain, "handle", "--json", "--thread", "101"));
    json_t *cause = assert_sole_cause(root, "pthread_mutex_lock", "blocked", 10 * MS);
    json_t *holder = json_object_get(json_object_get(cause, "lock"), "holder");
    assert_int_equal(integer_at(holder, "tid"), 103);
    assert_int_equal(integer_at(holder, "held_ns"), 9010 * US);
    assert_says(RUN(explain, "handle").out,
                "thread 103 (app) held the lock at 0x1000 for 9.01 ms of the wait, in store, and "
                "spent 9.01 ms of that in copy.");
}

static void jitter(struct service *service, int number)
{
    store(service, 20 * US + 10 * (uint64_t)(number * 7919 % 100));
}

/* As a timer would, and once a stall of the host. */
static void take_interrupts(struct service *service, int number)
{
    store(service, number == 500 ? 3 * MS : number % 80 ? 20 * US : 40 * US);
}

static void noise_is_no_cause(void **state)
{
    (void)state;
    assert_verdict(explain_service(begin_service(), jitter), "none_slow");
    assert_says(RUN(explain, "handle").out,
                "Nothing stands out: none of the 1,000 calls of handle");
    assert_verdict(parse_json(RUN(explain, "handle", "--above", "24.9us", "--json")),
                   "nothing_stands_out");

    struct service service = begin_service();
    serve(&service, 500, take_interrupts);
    script_end(&service.script, 0);
    assert_verdict(parse_json(RUN(explain, "handle", "--json")), "nothing_stands_out");
    assert_says(RUN(explain, "handle").out, "No cause stands out");

    assert_verdict(explain_service(begin_service(), take_interrupts), "nothing_stands_out");
    assert_says(RUN(explain, "handle").out, "The slowest call took 3.00 ms");
    assert_cause(parse_json(RUN(explain, "handle", "--above", "1ms", "--json")), 0, "copy",
                 "longer", 2980 * US);
}

static void call_empty_functions(struct service *service, int number)
{
    for (int i = 0; i < (is_slow(number) ? 1000 : 1); i++) {
        script_enter(&service->script, 100, service->copy);
        script_leave(&service->script, 110);
    }
}

static void time_within_the_error_of_the_hooks_is_marked(void **state)
{
    (void)state;
    json_t *root = explain_service(begin_with(script_options(100)), call_empty_functions);
    assert_true(
        json_is_true(json_object_get(row_named(root, "causes", "copy"), "may_be_overhead")));
    assert_in_range(integer_at(row_named(root, "causes", "copy"), "extra_ns"), 9 * US, 11 * US);
    assert_cause(parse_json(RUN(explain, "handle", "--raw", "--json")), 0, "copy", "more_often",
                 999 * INT64_C(210));
}

static void too_few_calls_get_no_verdict(void **state)
{
    (void)state;
    write_sample();
    assert_verdict(parse_json(RUN(explain, "work", "--json")), "too_few");
    assert_says(RUN(explain, "work").out, "work has 2 whole calls here, too few");
    explain_service(begin_service(), copy_longer);
    assert_verdict(parse_json(RUN(explain, "handle", "--above", "1us", "--json")),
                   "too_few_others");
    assert_verdict(parse_json(RUN(explain, "handle", "--above", "1s", "--json")), "none_slow");
}

static void calls_that_a_time_range_cuts_are_left_out(void **state)
{
    (void)state;
    explain_service(begin_service(), copy_longer);
    json_t *root = parse_json(RUN(explain, "handle", "--json", "--from", "1.5ms", "--to", "10ms"));
    assert_int_equal(integer_at(root, "incomplete"), 2);
    assert_int_equal(integer_at(root, "instances"), 399);
    assert_sole_cause(root, "copy", "longer", MS);
}

static void a_thinned_timeline_is_held_against_the_stored_median(void **state)
{
    (void)state;
    struct nsp_recording_options options = script_options(0);
    options.keep.min_ns = 100 * US;
    json_t *root = explain_service(begin_with(options), copy_longer);
    assert_int_equal(integer_at(root, "instances"), 1000);
    assert_int_equal(integer_at(root, "slow"), 10);
    assert_in_range(integer_at(root, "typical_ns"), 9800, 10200);
    assert_int_equal(count_of(root, "causes"), 1);
    assert_string_equal(string_at(row_named(root, "causes", "copy"), "kind"), "longer");
    assert_says(RUN(explain, "handle").out, "With short calls missing");
}

static void a_profile_is_refused(void **state)
{
    (void)state;
    struct nsp_recording_options options = script_options(0);
    options.keep.profile = true;
    struct service service = begin_with(options);
    serve(&service, 100, copy_longer);
    script_end(&service.script, 0);
    struct outcome outcome = RUN(explain, "handle");
    assert_int_equal(outcome.status, 1);
    assert_says(outcome.err, "--profile, and has no timeline");
}

static void block_every_third(struct service *service, int number)
{
    store(service, US);
    if (number % 3 == 2)
        script_block(&service->script, MS);
}

static void more_slow_calls_than_memory_holds_give_the_same_answer(void **state)
{
    (void)state;
    struct service service = begin_service();
    serve(&service, 450000, block_every_third);
    script_end(&service.script, 0);
    json_t *cause =
        assert_sole_cause(parse_json(RUN(explain, "handle", "--json")), "handle", "blocked", MS);
    assert_int_equal(integer_at(cause, "instances"), 150000);
}

static uint32_t add_probe(struct script *script, const char *name, enum nsp_role role)
{
    uint32_t probe = nsp_recording_add_function(script->recording, script->module, name, 0, true);
    nsp_recording_give_role(script->recording, probe, role, role == NSP_IS_PROBE ? NULL : "order");
    return probe;
}

static void hit(struct script *script, uint64_t ns_before, uint32_t probe)
{
    add(script, NSP_EVENT_PROBE, probe, ns_before / 10);
}

static void a_transaction_is_split_among_segments_calls_and_suspensions(void **state)
{
    (void)state;
    struct service service = begin_service();
    struct script *script = &service.script;
    uint32_t begin = add_probe(script, "order:begin", NSP_IS_BEGIN);
    uint32_t priced = add_probe(script, "priced", NSP_IS_PROBE);
    uint32_t suspend = add_probe(script, "order:suspend", NSP_IS_SUSPEND);
    uint32_t resume = add_probe(script, "order:resume", NSP_IS_RESUME);
    uint32_t end = add_probe(script, "order:end", NSP_IS_END);
    for (int number = 0; number < 1000; number++) {
        uint64_t extra_ns = is_slow(number) ? MS : 0;
        script_enter(script, US, service.parse);
        hit(script, US, begin);
        script_leave(script, US);
        hit(script, US + 3 * extra_ns, priced);
        store(&service, US + 2 * extra_ns);
        hit(script, US, suspend);
        add(script, NSP_EVENT_DATUM, 0, 7);
        script_call(script, service.handle, US + 4 * extra_ns); /* Other work, meanwhile. */
        hit(script, 0, resume);
        add(script, NSP_EVENT_DATUM, 0, 7);
        if (extra_ns)
            script_block(script, 3 * extra_ns / 2);
        hit(script, US, end);
    }
    hit(script, US, begin);
    script_end(script, 0);
    json_t *root = parse_json(RUN(explain, "order", "--json"));
    assert_int_equal(integer_at(root, "instances"), 1000);
    assert_int_equal(integer_at(root, "incomplete"), 1);
    assert_int_equal(integer_at(root, "typical_ns"), 7 * US);
    assert_int_equal(count_of(root, "causes"), 4);
    assert_cause(root, 0, "order:suspend -> order:resume", "suspended", 4 * MS);
    assert_cause(root, 1, "order:begin -> priced", "longer", 3 * MS);
    assert_cause(root, 2, "copy", "longer", 2 * MS);
    assert_cause(root, 3, "order:resume -> order:end", "blocked", 3 * MS / 2);
    assert_says(RUN(explain, "priced").err, "priced matches only probes");
    assert_says(RUN(explain, "ordre").err, "transactions are: order");
    NSP_AUTO_FREE char *plain = nsp_strdup(RUN(explain, "order").out);
    assert_string_equal(RUN(explain, "or*").out, plain);
    root = parse_json(RUN(explain, "-f", "order", NSP_DEFAULT_TRACE, "--json"));
    assert_cause(root, 1, "order:begin -> priced", "longer", 3 * MS);
    assert_cause(root, 2, "copy", "longer", 2 * MS);
    root = parse_json(RUN(explain, "order", "-f", "copy", "--json"));
    assert_int_equal(integer_at(root, "instances"), 1000);
    assert_cause(root, 2, "copy", "longer", 2 * MS);
    assert_says(RUN(explain, "order", "-f", "cpoy").err, "-f 'cpoy' matches no function");
    assert_says(RUN(explain, "copy", "--under", "order").err,
                "'order' is a probe or a transaction");
}

static void transactions_are_chosen_as_for_txn(void **state)
{
    (void)state;
    struct service service = begin_service();
    struct script *script = &service.script;
    uint32_t got = script_probe(script, "got", NSP_IS_PROBE, NULL, "side");
    uint32_t priced = script_probe(script, "priced", NSP_IS_PROBE, NULL, NULL);
    uint32_t sent = script_probe(script, "sent", NSP_IS_PROBE, NULL, NULL);
    for (int number = 0; number < 1000; number++) {
        script_enter(script, US, service.handle);
        script_hit_with(script, US, got, number % 2);
        script_hit(script, US + (number < 100 && number % 10 == 0 ? 5 * MS : 0), priced);
        script_hit(script, US + (is_slow(number) ? MS : 0), sent);
        script_leave(script, US);
    }
    script_end(script, 0);
#define BETWEEN(...) RUN(explain, "--begin", "got", "--end", "sent", __VA_ARGS__)
    assert_sole_cause(parse_json(BETWEEN("--json")), "got -> priced", "longer", 5 * MS);
    json_t *root = parse_json(BETWEEN("--skip", "100", NSP_DEFAULT_TRACE, "--json"));
    assert_int_equal(integer_at(root, "warm_up"), 100);
    assert_sole_cause(root, "priced -> sent", "longer", MS);
    root = parse_json(BETWEEN("--via", "got", "--json"));
    assert_sole_cause(root, "got -> sent", "longer", 5 * MS);
    assert_says(BETWEEN("handle").err, "transactions are: got..sent");
    root = parse_json(RUN(explain, "hand*", "--where", "side=1", "--above", "9us", "--json"));
    assert_int_equal(integer_at(root, "instances"), 500);
    assert_sole_cause(root, "priced -> sent", "longer", MS);
    assert_says(RUN(explain, "--txn", "handle", "--where", "side=1").out,
                "Left out 500 by --where");
    assert_int_equal(RUN(explain, "--begin", "got").status, 2);
}

static void copy_more_and_slower(struct service *service, int number)
{
    for (int i = 0; i < (is_slow(number) ? 10 : 1); i++)
        script_call(&service->script, service->copy, is_slow(number) ? MS : US);
}

static void a_typical_time_says_when_it_is_of_more_calls(void **state)
{
    (void)state;
    explain_service(begin_service(), copy_more_and_slower);
    assert_says(RUN(explain, "handle").out, "10.0 ms (typically 10.0 us for as many calls)");
}

static void a_trace_of_probes_alone_says_once_how_to_see_more(void **state)
{
    (void)state;
    struct script script = script_begin(script_options(0));
    nsp_recording_add_scheduling(script.recording);
    uint32_t probes[] = {script_probe(&script, "order:begin", NSP_IS_BEGIN, "order", NULL),
                         script_probe(&script, "priced", NSP_IS_PROBE, NULL, NULL),
                         script_probe(&script, "order:end", NSP_IS_END, "order", NULL)};
    for (int number = 0; number < 1000; number++)
        for (size_t i = 0; i < NSP_LENGTH(probes); i++) {
            if (is_slow(number))
                script_block(&script, MS);
            script_hit(&script, is_slow(number) ? MS : US, probes[i]);
        }
    script_end(&script, 0);
    const char *out = RUN(explain, "order").out, *hint = strstr(out, "To see in which lock");
    assert_true(hint && !strstr(hint + 1, "To see in which lock"));
    assert_says(out, "To see which code ran in a segment");
}

static void a_glob_must_pick_one_transaction(void **state)
{
    (void)state;
    struct script script = script_begin(script_options(0));
    script_hit(&script, US, script_probe(&script, "buy:begin", NSP_IS_BEGIN, "buy", NULL));
    script_hit(&script, US, script_probe(&script, "buy2:begin", NSP_IS_BEGIN, "buy2", NULL));
    script_end(&script, 0);
    assert_says(RUN(explain, "b*").err, "matches several transactions; name one: buy, buy2");
    assert_says(RUN(explain, "-f", "buy").out, "buy has 0 whole transactions");
}

static void choosing_functions_keeps_the_subject(void **state)
{
    (void)state;
    write_sample();
    assert_says(RUN(explain, "work", "-f", "app::parse").out, "work has 2");
}

static void bad_arguments_are_refused(void **state)
{
    (void)state;
    write_sample();
    assert_int_equal(RUN(explain).status, 2);
    assert_says(RUN(explain, "--json").err, "name a function or a transaction");
    assert_says(RUN(explain, "work", "--above", "p100").err, "'p100' is not a percentile");
    assert_says(RUN(explain, "work", "--above", "5").err, "'5' is not a duration");
    assert_says(RUN(explain, "work", "a", "b").err, "one trace at a time");
    assert_says(RUN(explain, "wrok").err, "matches no function");
    assert_says(RUN(explain, "*a*").err, "matches several functions; name one: main, app::parse");
    assert_says(RUN(explain, "-d", "3", "--raw", "--width=80", "wo*", NSP_DEFAULT_TRACE).out,
                "work has 2");
}

static void the_threshold_lies_below_every_slow_call(void **state)
{
    (void)state;
    struct service service = begin_service();
    for (int number = 0; number < 1000; number++)
        script_call(&service.script, service.handle, is_slow(number) ? 300 : 100);
    script_end(&service.script, 0);
    assert_int_equal(integer_at(parse_json(RUN(explain, "handle", "--json")), "threshold_ns"), 295);
    assert_says(RUN(explain, "handle", "--above", "295ns").out, "10 of 1,000 calls are slow");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_threshold_lies_below_every_slow_call),
        cmocka_unit_test(the_deepest_callee_is_named_and_not_its_callers),
        cmocka_unit_test(extra_calls_are_blamed_where_they_multiply),
        cmocka_unit_test(a_new_path_is_followed_down_and_charged_net_of_what_it_replaces),
        cmocka_unit_test(a_loop_that_calls_many_things_keeps_its_time),
        cmocka_unit_test(a_counted_leaf_gets_the_time_that_its_caller_gained),
        cmocka_unit_test(slow_calls_may_have_different_causes),
        cmocka_unit_test(short_waits_that_always_end_on_another_cpu_are_migrations),
        cmocka_unit_test(only_the_outermost_calls_of_a_recursion_are_instances),
        cmocka_unit_test(a_value_that_goes_with_slowness_is_found_and_no_other),
        cmocka_unit_test(a_rare_value_is_found_in_a_part_of_the_slow_calls),
        cmocka_unit_test(a_result_can_go_with_a_wait),
        cmocka_unit_test(the_holder_of_a_lock_is_found_by_its_address),
        cmocka_unit_test(noise_is_no_cause),
        cmocka_unit_test(time_within_the_error_of_the_hooks_is_marked),
        cmocka_unit_test(too_few_calls_get_no_verdict),
        cmocka_unit_test(calls_that_a_time_range_cuts_are_left_out),
        cmocka_unit_test(a_thinned_timeline_is_held_against_the_stored_median),
        cmocka_unit_test(a_profile_is_refused),
        cmocka_unit_test(more_slow_calls_than_memory_holds_give_the_same_answer),
        cmocka_unit_test(a_transaction_is_split_among_segments_calls_and_suspensions),
        cmocka_unit_test(transactions_are_chosen_as_for_txn),
        cmocka_unit_test(a_typical_time_says_when_it_is_of_more_calls),
        cmocka_unit_test(a_trace_of_probes_alone_says_once_how_to_see_more),
        cmocka_unit_test(a_glob_must_pick_one_transaction),
        cmocka_unit_test(choosing_functions_keeps_the_subject),
        cmocka_unit_test(bad_arguments_are_refused),
    };
    return cmocka_run_group_tests(tests, enter_scratch, leave_scratch);
}
