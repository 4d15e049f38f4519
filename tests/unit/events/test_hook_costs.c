#include "testing.h"

#include "events/hook_costs.h"

static void assert_charge(double step_ns, uint64_t gap, double overhead_ns, double error_ns)
{
    struct nsp_hook_costs costs;
    nsp_hook_costs_init(&costs, &(struct nsp_overhead){8, 1, 2, 2, 2, 80}, step_ns);
    struct nsp_cost cost = nsp_cost_after_gap((struct nsp_cost){0}, &costs, gap, 0, true);
    assert_int_equal(cost.steps, gap);
    assert_float_equal(nsp_cost_overhead_ns(cost, step_ns), overhead_ns, 0.01);
    assert_float_equal(nsp_cost_error_ns(cost, step_ns), error_ns, 0.01);
}

static void a_hook_costs_less_and_less_surely_after_a_longer_gap(void **state)
{
    (void)state;
    assert_charge(10, 1, 8, 1);
    assert_charge(1, 31, 8, 9.4);
    assert_charge(1, 64, 5, 22.6);
    assert_charge(10, 10, 2, 37);
    assert_charge(10, UINT64_C(1) << 40, 2, 80);
    assert_charge(1, UINT64_C(1) << 40, 2, 80);
}

static void untimed_hooks_count_only_where_the_gap_has_room_for_them(void **state)
{
    (void)state;
    struct nsp_hook_costs costs;
    nsp_hook_costs_init(&costs, &(struct nsp_overhead){8, 1, 2, 2, 2, 80}, 10);
    const uint64_t gaps[] = {1, 2, 100000};
    const double wanted_ns[] = {0, 10, 2000};
    for (size_t i = 0; i < NSP_LENGTH(gaps); i++) {
        struct nsp_cost cost =
            nsp_cost_after_gap((struct nsp_cost){0}, &costs, gaps[i], 1000, false);
        assert_float_equal(nsp_cost_overhead_ns(cost, 10), wanted_ns[i],
                           0.01 * wanted_ns[i] + 0.01);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_hook_costs_less_and_less_surely_after_a_longer_gap),
        cmocka_unit_test(untimed_hooks_count_only_where_the_gap_has_room_for_them),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
