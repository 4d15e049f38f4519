#include "testing.h"

#include "record/drain/scheduling.h"

#define RECORD(kind, ns, tid, cpu) ((struct nsp_switch){ns, tid, cpu, NSP_SWITCH_##kind, 0, 0})
#define PAIR(fixture, step, ...)                                                                   \
    pair(fixture, step, (struct nsp_switch[]){__VA_ARGS__},                                        \
         NSP_LENGTH(((struct nsp_switch[]){__VA_ARGS__})))

/* Nanoseconds, ticks and steps are all the same here. */
struct fixture {
    struct nsp_session session;
    struct nsp_scheduling scheduling;
};

static int set_up(void **state)
{
    struct fixture *fixture = *state = nsp_alloc(1, sizeof *fixture);
    nsp_tsc_set_step(&fixture->session.tsc, 1, 1);
    fixture->scheduling =
        (struct nsp_scheduling){.session = &fixture->session, .known = UINT64_MAX};
    nsp_tsc_bridge_init(&fixture->scheduling.bridge, &fixture->session.tsc);
    NSP_PUSH(&fixture->scheduling.rings.perf, {0}); /* Never read, since all is known. */
    return 0;
}

static int tear_down(void **state)
{
    struct fixture *fixture = *state;
    fixture->scheduling.rings.perf.count = 0;
    nsp_scheduling_close(&fixture->scheduling);
    free(fixture);
    return 0;
}

static struct nsp_scheduling *scheduling_of(void **state)
{
    return &((struct fixture *)*state)->scheduling;
}

static void pair(struct nsp_scheduling *scheduling, uint64_t step, const struct nsp_switch *records,
                 size_t count)
{
    scheduling->switches.count = 0;
    for (size_t i = 0; i < count; i++)
        NSP_PUSH(&scheduling->switches, records[i]);
    nsp_scheduling_pair(scheduling, step);
}

static void expect_only(const struct nsp_schedule *schedule, struct nsp_absence expected)
{
    assert_int_equal(schedule->absences->count, 1);
    const struct nsp_absence *absence = schedule->absences->items;
    assert_int_equal(absence->start, expected.start);
    assert_int_equal(absence->end, expected.end);
    assert_int_equal(absence->cpu, expected.cpu);
    assert_int_equal(absence->preempted, expected.preempted);
    assert_int_equal(absence->migrated, expected.migrated);
}

static void each_thread_s_records_pair_across_cpus_and_readings(void **state)
{
    struct nsp_scheduling *scheduling = scheduling_of(state);
    struct nsp_schedule first;
    struct nsp_schedule second;
    nsp_scheduling_claim(scheduling, 1, &first);
    PAIR(scheduling, 30, RECORD(IN, 5, 1, 0), RECORD(PREEMPTED, 10, 1, 0),
         RECORD(BLOCKED, 20, 2, 1));
    PAIR(scheduling, 60, RECORD(IN, 40, 2, 1), RECORD(IN, 50, 1, 2));
    nsp_scheduling_claim(scheduling, 2, &second);
    expect_only(&first, (struct nsp_absence){10, 50, 2, true, true});
    expect_only(&second, (struct nsp_absence){20, 40, 1, false, false});
}

static void nothing_pairs_across_an_overflow(void **state)
{
    struct nsp_scheduling *scheduling = scheduling_of(state);
    struct nsp_schedule schedule;
    nsp_scheduling_claim(scheduling, 1, &schedule);
    PAIR(scheduling, 100, RECORD(BLOCKED, 10, 1, 0), RECORD(OVERFLOW, 20, 0, 1),
         RECORD(IN, 30, 1, 0), RECORD(BLOCKED, 90, 1, 0));
    PAIR(scheduling, 200, RECORD(IN, 110, 1, 0), RECORD(BLOCKED, 120, 1, 0), RECORD(IN, 130, 1, 0));
    expect_only(&schedule, (struct nsp_absence){.start = 120, .end = 130});
}

static void a_thread_that_ends_off_its_cpu_gets_its_last_absence(void **state)
{
    struct nsp_scheduling *scheduling = scheduling_of(state);
    struct nsp_schedule schedule;
    nsp_scheduling_claim(scheduling, 1, &schedule);
    PAIR(scheduling, 20, RECORD(BLOCKED, 10, 1, 0));
    nsp_scheduling_end(scheduling, &schedule, 500);
    expect_only(&schedule, (struct nsp_absence){.start = 10, .end = 500});
}

static void an_id_that_is_used_again_goes_to_the_new_thread(void **state)
{
    struct nsp_scheduling *scheduling = scheduling_of(state);
    struct nsp_schedule dead;
    struct nsp_schedule heir;
    nsp_scheduling_claim(scheduling, 1, &dead);
    nsp_scheduling_claim(scheduling, 1, &heir);
    PAIR(scheduling, 30, RECORD(BLOCKED, 10, 1, 0), RECORD(IN, 20, 1, 0));
    assert_null(dead.absences);
    nsp_scheduling_end(scheduling, &dead, 15);
    nsp_scheduling_release(scheduling, &dead);
    nsp_scheduling_forget_unclaimed(scheduling, 30);
    expect_only(&heir, (struct nsp_absence){.start = 10, .end = 20});
}

static void threads_that_nobody_claims_are_forgotten(void **state)
{
    struct nsp_scheduling *scheduling = scheduling_of(state);
    struct nsp_schedule released;
    struct nsp_schedule late;
    nsp_scheduling_claim(scheduling, 3, &released);
    nsp_scheduling_release(scheduling, &released);
    PAIR(scheduling, 70, RECORD(BLOCKED, 10, 1, 0), RECORD(BLOCKED, 20, 2, 0), RECORD(IN, 30, 2, 0),
         RECORD(BLOCKED, 50, 2, 0), RECORD(IN, 60, 2, 0));
    nsp_scheduling_forget_unclaimed(scheduling, 40);
    assert_int_equal(scheduling->histories.count, 1);
    nsp_scheduling_claim(scheduling, 2, &late);
    expect_only(&late, (struct nsp_absence){.start = 50, .end = 60});
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(each_thread_s_records_pair_across_cpus_and_readings),
        TEST(nothing_pairs_across_an_overflow),
        TEST(a_thread_that_ends_off_its_cpu_gets_its_last_absence),
        TEST(an_id_that_is_used_again_goes_to_the_new_thread),
        TEST(threads_that_nobody_claims_are_forgotten),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
