#include "testing.h"

#include "events/hook_costs.h"
#include "record/drain/absences.h"

#define EVENT(kind, value) ((struct nsp_event){value, 0, NSP_EVENT_##kind})
#define EVENTS(...)                                                                                \
    (struct nsp_event[]){__VA_ARGS__}, NSP_LENGTH(((struct nsp_event[]){__VA_ARGS__}))

/* A thread as the drain sees it. */
struct thread {
    struct nsp_absences absences;
    uint64_t now;
    struct nsp_spliced track;
};

static void thread_deinit(struct thread *thread)
{
    free(thread->absences.items);
    NSP_RELEASE(&thread->track);
}

#define THREAD(name) NSP_CLEANUP(thread_deinit) struct thread name = {.absences.tolerance = 10}

static bool takes_time(uint32_t kind)
{
    return kind != NSP_EVENT_MIGRATE && kind != NSP_EVENT_RESULT && kind != NSP_EVENT_CLOSE_UNSEEN;
}

static void append(struct nsp_spliced *track, const struct nsp_event *events, size_t count)
{
    for (size_t i = 0; i < count; i++)
        NSP_PUSH(track, events[i]);
}

static void deliver(struct thread *thread, const struct nsp_event *events, size_t count)
{
    NSP_AUTO_VECTOR struct nsp_spliced spliced = {0};
    for (size_t i = 0; i < count; i++)
        thread->now += takes_time(events[i].kind) ? events[i].value : 0;
    events = nsp_absences_splice(&thread->absences, events, &count, thread->now, &spliced);
    append(&thread->track, events, count);
}

static void tell_early(struct thread *thread, uint64_t step)
{
    NSP_AUTO_VECTOR struct nsp_spliced spliced = {0};
    nsp_absences_tell_early(&thread->absences, thread->now, step, &spliced);
    append(&thread->track, spliced.items, spliced.count);
}

static void block(struct thread *thread, uint64_t start, uint64_t end)
{
    NSP_PUSH(&thread->absences, {.start = start, .end = end});
}

static void expect(const struct thread *thread, const struct nsp_event *events, size_t count)
{
    assert_int_equal(thread->track.count, count);
    assert_memory_equal(thread->track.items, events, count * sizeof *events);
}

static void a_gap_is_split_around_each_absence(void **state)
{
    (void)state;
    THREAD(thread);
    block(&thread, 200, 500);
    NSP_PUSH(&thread.absences, {600, 900, .cpu = 3, .preempted = true, .migrated = true});
    block(&thread, 1200, 1300);
    deliver(&thread, EVENTS(EVENT(ENTER, 100), EVENT(LEAVE, 1000)));
    expect(&thread,
           EVENTS(EVENT(ENTER, 100), EVENT(ELAPSE, 100), EVENT(BLOCKED, 300), EVENT(ELAPSE, 100),
                  EVENT(PREEMPTED, 300), EVENT(MIGRATE, 3), EVENT(LEAVE, 200)));
    assert_int_equal(thread.absences.count, 1);
}

static void preemptions_with_brief_runs_between_are_told_as_one(void **state)
{
    (void)state;
    THREAD(thread);
    thread.absences.brief_run = 50;
    const uint64_t starts[] = {100, 210, 330, 500, 610};
    for (size_t i = 0; i < NSP_LENGTH(starts); i++)
        NSP_PUSH(&thread.absences,
                 {.start = starts[i], .end = starts[i] + 100, .preempted = i < 4});
    deliver(&thread, EVENTS(EVENT(LEAVE, 1000)));
    expect(&thread, EVENTS(EVENT(ELAPSE, 130), EVENT(WAS_PREEMPTED, 2), EVENT(PREEMPTED, 300),
                           EVENT(ELAPSE, 70), EVENT(PREEMPTED, 100), EVENT(ELAPSE, 10),
                           EVENT(BLOCKED, 100), EVENT(LEAVE, 290)));
}

static void events_without_absences_are_not_copied(void **state)
{
    (void)state;
    THREAD(thread);
    block(&thread, 200, 500);
    struct nsp_event event = EVENT(ENTER, 200);
    size_t count = 1;
    assert_ptr_equal(nsp_absences_splice(&thread.absences, &event, &count, 200, NULL), &event);
}

static void an_absence_in_which_a_hook_ran_is_dropped(void **state)
{
    (void)state;
    THREAD(thread);
    block(&thread, 50, 5000);
    deliver(&thread, EVENTS(EVENT(ENTER, 100), EVENT(LEAVE, 9000)));
    expect(&thread, EVENTS(EVENT(ENTER, 100), EVENT(LEAVE, 9000)));
}

static void clocks_may_disagree_a_little(void **state)
{
    (void)state;
    THREAD(thread);
    block(&thread, 95, 205);
    deliver(&thread, EVENTS(EVENT(ENTER, 100), EVENT(LEAVE, 100)));
    expect(&thread, EVENTS(EVENT(ENTER, 100), EVENT(BLOCKED, 100), EVENT(LEAVE, 0)));
}

static void a_wait_for_the_recorder_keeps_only_its_migration(void **state)
{
    (void)state;
    THREAD(thread);
    block(&thread, 100, 600);
    NSP_PUSH(&thread.absences, {710, 990, .cpu = 1, .migrated = true});
    nsp_absences_excuse(&thread.absences, 700, 1000);
    deliver(&thread, EVENTS(EVENT(PAUSE, 300)));
    deliver(&thread, EVENTS(EVENT(TICK, 750)));
    expect(&thread,
           EVENTS(EVENT(PAUSE, 300), EVENT(BLOCKED, 500), EVENT(MIGRATE, 1), EVENT(TICK, 250)));
}

static void an_absence_that_only_a_pause_has_room_for_is_dropped(void **state)
{
    (void)state;
    THREAD(thread);
    block(&thread, 60, 1000);
    deliver(&thread, EVENTS(EVENT(PAUSE, 1000), EVENT(ENTER, 50)));
    expect(&thread, EVENTS(EVENT(PAUSE, 1000), EVENT(ENTER, 50)));
}

static void untimed_hooks_keep_a_gap_that_can_hold_them(void **state)
{
    (void)state;
    THREAD(thread);
    block(&thread, 20, 1020);
    deliver(&thread, EVENTS(EVENT(COUNT, 0)));
    deliver(&thread, EVENTS(EVENT(TICK, 9000)));
    expect(&thread, EVENTS(EVENT(COUNT, 0), EVENT(ELAPSE, NSP_CHARGED_GAPS), EVENT(BLOCKED, 1000),
                           EVENT(TICK, 8000 - NSP_CHARGED_GAPS)));
}

static void a_result_stays_with_its_end(void **state)
{
    (void)state;
    THREAD(thread);
    block(&thread, 100, 200);
    deliver(&thread, EVENTS(EVENT(RESULT, 7), EVENT(RESULT, 8), EVENT(LEAVE, 300)));
    expect(&thread, EVENTS(EVENT(ELAPSE, 100), EVENT(BLOCKED, 100), EVENT(RESULT, 7),
                           EVENT(RESULT, 8), EVENT(LEAVE, 100)));
}

static void the_last_absence_ends_with_the_thread(void **state)
{
    (void)state;
    THREAD(thread);
    NSP_PUSH(&thread.absences, {100, 5000, .cpu = 1, .migrated = true});
    nsp_absences_cut(&thread.absences, 1000);
    deliver(&thread, EVENTS(EVENT(ELAPSE, 1000), EVENT(CLOSE, 0)));
    expect(&thread,
           EVENTS(EVENT(ELAPSE, 100), EVENT(BLOCKED, 900), EVENT(ELAPSE, 0), EVENT(CLOSE, 0)));
}

/* What a run of events says about the time up to each hook. */
struct totals {
    uint64_t steps, paused, blocked, preempted, absences, migrations, cpu;
};

struct totals_list NSP_VECTOR(struct totals);

/* Makes up a thread's life, and hands it over as the nester and the rings would. */
struct life {
    uint64_t seed;
    struct thread thread;
    struct nsp_spliced batch;
    uint64_t untold;
    struct totals truth;
    struct totals_list truths; /* At each timed hook. */
};

static uint64_t roll(struct life *life, uint64_t sides)
{
    return test_random(&life->seed) % sides;
}

static void run(struct life *life)
{
    uint64_t steps = 1 + roll(life, roll(life, 4) ? 30 : 3000);
    life->truth.steps += steps;
    life->untold += steps;
}

static struct nsp_absence leave_cpu(struct life *life)
{
    struct totals *truth = &life->truth;
    uint64_t cpu = roll(life, 3);
    struct nsp_absence absence = {truth->steps, truth->steps + 20 + roll(life, 10000),
                                  (uint16_t)cpu, roll(life, 2), cpu != truth->cpu};
    NSP_PUSH(&life->thread.absences, absence);
    truth->steps = absence.end;
    truth->migrations += absence.migrated;
    truth->cpu = cpu;
    return absence;
}

static void flush(struct life *life)
{
    deliver(&life->thread, life->batch.items, life->batch.count);
    life->batch.count = 0;
}

static void live_a_moment(struct life *life, uint64_t timed_share)
{
    struct totals *truth = &life->truth;
    struct nsp_absences *absences = &life->thread.absences;
    run(life);
    uint64_t from = truth->steps;
    uint64_t choice = roll(life, 10 + timed_share);
    if (choice < 3) {
        struct nsp_absence absence = leave_cpu(life);
        *(absence.preempted ? &truth->preempted : &truth->blocked) += truth->steps - from;
        life->untold += truth->steps - from;
        truth->absences++;
    } else if (choice < 4) {
        for (uint64_t naps = roll(life, 3); naps; naps--)
            leave_cpu(life);
        nsp_absences_excuse(absences, from, ++truth->steps);
        truth->paused += truth->steps - from;
        NSP_PUSH(&life->batch, EVENT(PAUSE, truth->steps - from));
    } else if (choice < 7) {
        NSP_PUSH(&life->batch, EVENT(COUNT, 0));
    } else if (choice < 9) {
        flush(life);
        if (absences->count && choice == 8)
            tell_early(&life->thread, absences->items[roll(life, absences->count)].end);
    } else {
        NSP_PUSH(&life->batch, EVENT(TICK, life->untold));
        NSP_PUSH(&life->truths, *truth);
        life->untold = 0;
    }
}

static void check_life(const struct life *life)
{
    struct totals sum = {0};
    size_t hooks = 0;
    NSP_EACH (event, &life->thread.track) {
        uint32_t kind = event->kind;
        sum.steps += takes_time(kind) ? event->value : 0;
        sum.paused += kind == NSP_EVENT_PAUSE ? event->value : 0;
        sum.blocked += kind == NSP_EVENT_BLOCKED ? event->value : 0;
        sum.preempted += kind == NSP_EVENT_PREEMPTED ? event->value : 0;
        sum.absences += kind == NSP_EVENT_BLOCKED || kind == NSP_EVENT_PREEMPTED;
        sum.migrations += kind == NSP_EVENT_MIGRATE;
        sum.cpu = kind == NSP_EVENT_MIGRATE ? event->value : sum.cpu;
        if (kind == NSP_EVENT_TICK)
            assert_memory_equal(&sum, &life->truths.items[hooks++], sizeof sum);
    }
    assert_int_equal(hooks, life->truths.count);
}

static void every_hook_keeps_its_time_and_gets_the_absences_before_it(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 300; seed++) {
        struct life life = {.seed = seed, .thread.absences.tolerance = 10};
        for (int moment = 0; moment < 2000; moment++)
            live_a_moment(&life, seed % 30);
        flush(&life);
        check_life(&life);
        thread_deinit(&life.thread);
        NSP_RELEASE(&life.batch);
        NSP_RELEASE(&life.truths);
    }
}

static void absences_that_make_no_sense_move_no_hook(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 300; seed++) {
        uint64_t random = seed;
        THREAD(thread);
        for (uint64_t end = 0; end < 100000;) {
            uint64_t start = end + test_random(&random) % 50;
            end = start + test_random(&random) % 200;
            block(&thread, start, end);
        }
        while (thread.now < 100000) {
            struct nsp_event pause = EVENT(PAUSE, test_random(&random) % 100);
            struct nsp_event tick = EVENT(TICK, test_random(&random) % 400);
            thread.track.count = 0;
            deliver(&thread, EVENTS(pause, tick));
            uint64_t steps = 0;
            NSP_EACH (event, &thread.track) {
                assert_true(event->value < 400);
                steps += event->value;
            }
            assert_int_equal(steps, pause.value + tick.value);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_gap_is_split_around_each_absence),
        cmocka_unit_test(preemptions_with_brief_runs_between_are_told_as_one),
        cmocka_unit_test(events_without_absences_are_not_copied),
        cmocka_unit_test(an_absence_in_which_a_hook_ran_is_dropped),
        cmocka_unit_test(clocks_may_disagree_a_little),
        cmocka_unit_test(a_wait_for_the_recorder_keeps_only_its_migration),
        cmocka_unit_test(an_absence_that_only_a_pause_has_room_for_is_dropped),
        cmocka_unit_test(untimed_hooks_keep_a_gap_that_can_hold_them),
        cmocka_unit_test(a_result_stays_with_its_end),
        cmocka_unit_test(the_last_absence_ends_with_the_thread),
        cmocka_unit_test(every_hook_keeps_its_time_and_gets_the_absences_before_it),
        cmocka_unit_test(absences_that_make_no_sense_move_no_hook),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
