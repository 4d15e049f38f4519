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

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_step_is_the_counter_s_own_but_at_least_a_nanosecond),
        cmocka_unit_test(steps_are_exact_for_a_day),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
