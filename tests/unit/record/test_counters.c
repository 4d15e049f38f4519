#include "testing.h"

#include <linux/perf_event.h>

#include "record/counters/pfm.h"
#include "record/counters/topdown.h"
#include "record/drain/ring_counts.h"
#include "trace/counts.h"
#include "trace/random_events.h"

#define ARENA UINT64_C(0x7f0000000000)

enum {
    FAULTS,
    CPU_TIME
};

static void presets_expand_and_repeats_are_dropped(void **state)
{
    (void)state;
    NSP_CLEANUP(nsp_counters_deinit) struct nsp_counters counters = {0};
    assert_ok(nsp_counters_add(&counters, "IPC, Cycles ,minor-faults"));
    nsp_counters_sample_faults(&counters);
    nsp_counters_sample_faults(&counters);
    assert_int_equal(counters.count, 4);
    assert_int_equal(counters.register_count, 2);
    assert_true(nsp_counter_is_sampled(&NSP_LAST(&counters)));

    struct perf_event_attr event = {0};
    struct nsp_rt_counters runtime = nsp_counters_for_runtime(&counters);
    memcpy(&event, &runtime.events[0], sizeof runtime.events[0]);
    assert_int_equal(event.config, PERF_COUNT_HW_INSTRUCTIONS);
    assert_true(event.pinned && event.exclude_kernel && !event.exclude_user && !event.inherit);
}

/* The models are those of perf's table, pmu-events/arch/x86/mapfile.csv. */
static void each_zen_has_its_width(void **state)
{
    (void)state;
    assert_null(nsp_topdown_parts_of_amd(0x830f10));                /* Rome */
    assert_null(nsp_topdown_parts_of_amd(0xa00f11));                /* Milan */
    assert_null(nsp_topdown_parts_of_amd(0xa50f00));                /* Cezanne */
    assert_int_equal(nsp_topdown_parts_of_amd(0xa10f11)->scale, 6); /* Genoa */
    assert_int_equal(nsp_topdown_parts_of_amd(0xa60f12)->scale, 6); /* Raphael */
    assert_int_equal(nsp_topdown_parts_of_amd(0xb00f21)->scale, 8); /* Turin */
}

/* The codes are those that perf has for Skylake. */
static void libpfm_encodes_the_parts_of_an_older_intel_core(void **state)
{
    (void)state;
    static const uint64_t codes[] = {0x02c2, 0x010e, 0x019c, 0x010d};
    const struct nsp_topdown_part *parts = nsp_topdown_parts_of_intel();
    if (!parts || !parts[4].name) { /* The kernel has told of a newer one. */
        skip();
        return;
    }
    for (size_t i = 0; i < NSP_LENGTH(codes); i++) {
        struct nsp_perf_code code;
        assert_ok(nsp_pfm_encode(parts[i + 1].event, false, &code));
        assert_int_equal(code.type, PERF_TYPE_RAW);
        assert_int_equal(code.config, codes[i]);
    }
}

/* What must have been counted by the end of an event that passes time, `from` the one before. */
static void check_gap(const struct nsp_counts *counts, uint64_t losses,
                      const struct nsp_faults *all, struct nsp_ring_loss loss, uint64_t from,
                      uint64_t to)
{
    uint64_t faults = 0;
    NSP_EACH (fault, all)
        faults += fault->step < to && fault->address < ARENA;
    assert_int_equal(counts->amounts[FAULTS], faults);
    if (from < to)
        assert_int_equal(counts->losses[FAULTS] > losses, from <= loss.to && to >= loss.from);
    assert_int_equal(counts->losses[CPU_TIME], 0);
}

static void check_splice(uint64_t seed, const struct nsp_counters *counters)
{
    struct event_source source = {seed, 5, 5, 0, 4};
    NSP_AUTO_VECTOR struct event_list events = random_events(&source, 300);
    uint64_t length = nsp_steps_of_events(events.items, events.count);
    NSP_AUTO_VECTOR struct nsp_faults all = {0}, pending = {0};
    for (uint64_t step = 0; (step += test_random(&seed) % (length / 50 + 2)) < length;) {
        NSP_PUSH(&all, {step, test_random(&seed) % 4 ? step : ARENA + 8, 1, FAULTS});
        NSP_PUSH(&pending, NSP_LAST(&all));
    }
    NSP_CLEANUP(nsp_ring_counts_deinit) struct nsp_ring_counts ring = {0};
    struct nsp_ring_loss loss = {length / 3, length / 2, 1 << FAULTS};
    nsp_ring_counts_init(&ring, counters, 1, 0);
    nsp_ring_counts_lose(&ring, (struct nsp_ring_loss){loss.from, loss.from + 1, loss.counters});
    nsp_ring_counts_lose(&ring, loss);

    struct nsp_counts counts = {0};
    uint64_t now = 0, running = 0;
    for (size_t done = 0; done < events.count;) {
        size_t count = 1 + test_random(&seed) % (events.count - done);
        const struct nsp_event *batch = events.items + done;
        nsp_faults_merge(&pending, now, ARENA);
        const struct nsp_event *out = nsp_ring_counts_splice(
            &ring, &pending, ARENA, batch, &count, now + nsp_steps_of_events(batch, count));
        uint64_t from = now, losses = counts.losses[FAULTS];
        for (const struct nsp_event *event = out; event < out + count; event++) {
            if (event->kind == NSP_EVENT_COUNTER) {
                nsp_counts_take(&counts, *event);
                continue;
            }
            assert_memory_equal(event, &events.items[done++], sizeof *event);
            now += nsp_event_steps(*event);
            if (!nsp_event_is(*event, NSP_PASSES_TIME))
                continue;
            check_gap(&counts, losses, &all, loss, from, now);
            assert_int_equal(counts.amounts[CPU_TIME], running += event->value);
            from = now;
            losses = counts.losses[FAULTS];
        }
    }
}

static void faults_and_losses_go_to_the_gaps_that_hold_them(void **state)
{
    (void)state;
    NSP_CLEANUP(nsp_counters_deinit) struct nsp_counters counters = {0};
    assert_ok(nsp_counters_add(&counters, "page-faults,task-clock"));
    for (uint64_t seed = 1; seed <= 200; seed++)
        check_splice(seed, &counters);
}

int main(void)
{
    setenv("LIBPFM_FORCE_PMU", "skl", 1);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(presets_expand_and_repeats_are_dropped),
        cmocka_unit_test(each_zen_has_its_width),
        cmocka_unit_test(libpfm_encodes_the_parts_of_an_older_intel_core),
        cmocka_unit_test(faults_and_losses_go_to_the_gaps_that_hold_them),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
