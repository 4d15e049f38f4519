#include "analysis/recording/txn_watch.h"

#include "testing.h"
#include "trace/random_events.h"

enum {
    BEGIN,
    END,
    SUSPEND,
    RESUME,
    PROBES,
    THREADS = 3,
    JOBS = 300,
    LIMIT = 150
};

struct slow_ones {
    uint64_t count, steps, end_steps; /* Sums. */
};

static void note_slow(void *context, uint32_t function, uint64_t end_step, uint64_t steps)
{
    struct slow_ones *slow = context;
    assert_int_equal(function, END);
    *slow = (struct slow_ones){slow->count + 1, slow->steps + steps, slow->end_steps + end_step};
}

struct threads {
    struct nsp_events events[THREADS];
    uint64_t now, latest[THREADS];
    uint64_t seed;
};

static void hit(struct threads *threads, size_t thread, uint32_t probe)
{
    threads->now += 1 + test_random(&threads->seed) % 60;
    NSP_PUSH(&threads->events[thread],
             {threads->now - threads->latest[thread], probe, NSP_EVENT_PROBE});
    threads->latest[thread] = threads->now;
    if (probe >= SUSPEND)
        NSP_PUSH(&threads->events[thread], {7, 0, NSP_EVENT_DATUM});
}

/* Jobs that hop between threads, all under one id, after one whose begin was not seen. */
static struct slow_ones make_jobs(struct threads *threads)
{
    struct slow_ones slow = {0};
    for (int job = 0; job < JOBS; job++) {
        size_t thread = test_random(&threads->seed) % THREADS;
        hit(threads, thread, job ? BEGIN : RESUME);
        uint64_t start = threads->now;
        for (uint64_t hops = test_random(&threads->seed) % 4; hops; hops--) {
            hit(threads, thread, SUSPEND);
            thread = test_random(&threads->seed) % THREADS;
            hit(threads, thread, RESUME);
        }
        hit(threads, thread, END);
        if (job && threads->now - start > LIMIT)
            note_slow(&slow, END, threads->now, threads->now - start);
    }
    return slow;
}

static void slow_ones_are_found_in_whatever_order_threads_are_read(void **state)
{
    (void)state;
    static const struct nsp_hook_costs free_hooks;
    for (uint64_t seed = 1; seed <= 20; seed++) {
        struct threads threads = {.seed = seed};
        struct slow_ones wanted = make_jobs(&threads), found = {0};
        struct nsp_watch limits = {.limits = {(uint64_t[PROBES]){[END] = LIMIT}, PROBES, PROBES},
                                   .fire = note_slow,
                                   .context = &found};
        struct nsp_txn_watch watch = {0};
        for (uint32_t probe = 0; probe < PROBES; probe++)
            nsp_txn_watch_add(&watch, probe, NSP_IS_BEGIN + probe, "job");
        for (size_t i = 0; i < THREADS; i++) {
            struct nsp_watched_thread *thread = NULL;
            struct nsp_watched_events one = {.count = 1, .costs = &free_hooks};
            NSP_EACH (event, &threads.events[i]) {
                one.items = event;
                nsp_txn_watch_take(&watch, &limits, &thread, one);
                nsp_thread_time_pass(&one.time, &free_hooks, *event);
            }
            nsp_watched_thread_release(thread);
            NSP_RELEASE(&threads.events[i]);
        }
        nsp_txn_watch_settle(&watch, &limits, threads.now / 2);
        assert_in_range(found.count, 1, wanted.count - 1);
        nsp_txn_watch_settle(&watch, &limits, UINT64_MAX);
        assert_memory_equal(&found, &wanted, sizeof found);
        nsp_txn_watch_deinit(&watch);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(slow_ones_are_found_in_whatever_order_threads_are_read),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
