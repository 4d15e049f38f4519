#include "testing.h"

#include <math.h>

#include "record/clock.h"

/* What a counter would read at random moments, if it advances by `step` ticks at a time. */
static double step_found(double step, double ticks_per_ns)
{
    uint64_t readings[64];
    uint64_t seed = 7;
    uint64_t steps = 1000000;
    for (size_t i = 0; i < NSP_LENGTH(readings); i++) {
        steps += 1 + test_random(&seed) % (uint64_t)(300 / step);
        readings[i] = (uint64_t)((double)steps * step);
    }
    return nsp_tsc_find_step(readings, NSP_LENGTH(readings), ticks_per_ns);
}

static void the_step_is_the_counter_s_own_but_at_least_a_nanosecond(void **state)
{
    (void)state;
    assert_float_equal(step_found(26, 2.596), 26, 1e-6);
    assert_float_equal(step_found(22.5, 2.25), 22.5, 1e-6);
    assert_float_equal(step_found(1, 3.0), 3, 1e-6);
    assert_float_equal(step_found(2, 2.4), 2.4, 1e-6);
}

static void steps_are_exact_for_a_day(void **state)
{
    (void)state;
    struct nsp_tsc tsc = {0};
    nsp_tsc_set_step(&tsc, 2.6, 26);
    uint64_t seed = 8;
    for (int i = 0; i < 10000; i++) {
        uint64_t steps = test_random(&seed) % (UINT64_C(86400) * 100000000);
        assert_true(llabs((long long)(nsp_tsc_steps(&tsc, steps * 26) - steps)) <=
                    (steps >> 42 != 0));
    }
}

/* The rate wanders by a few parts in a million, as it does if the kernel uses another timer. */
static void monotonic_times_stay_accurate_for_a_day(void **state)
{
    (void)state;
    struct nsp_tsc tsc = {.start = {5000000000, 777000000000}};
    nsp_tsc_set_step(&tsc, 2.6003, 26); /* A short calibration is this far out. */
    struct nsp_tsc_bridge bridge;
    nsp_tsc_bridge_init(&bridge, &tsc);
    uint64_t seed = 9;
    struct nsp_instant now = tsc.start;
    while (now.ns - tsc.start.ns < UINT64_C(86400000000000)) {
        double rate = 2.6 * (1 + 5e-6 * sin((double)now.ns / 1e11));
        uint64_t ns = 1 + test_random(&seed) % 100000000;
        struct nsp_instant then = now;
        now = (struct nsp_instant){now.ticks + (uint64_t)llround((double)ns * rate), now.ns + ns};
        uint64_t jitter = test_random(&seed) % 50;
        nsp_tsc_bridge_extend(&bridge, (struct nsp_instant){now.ticks + jitter, now.ns});
        uint64_t step = nsp_tsc_step_at(&tsc, then.ticks);
        assert_true(llabs((long long)(nsp_tsc_bridge_step(&bridge, then.ns) - step)) <= 5);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_step_is_the_counter_s_own_but_at_least_a_nanosecond),
        cmocka_unit_test(steps_are_exact_for_a_day),
        cmocka_unit_test(monotonic_times_stay_accurate_for_a_day),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
