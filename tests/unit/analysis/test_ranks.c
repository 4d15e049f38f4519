#include "analysis/ranks.h"

#include "testing.h"

static void check_others(const uint32_t *present, size_t count, uint32_t size, const char *expected,
                         uint32_t expected_count)
{
    NSP_AUTO_VECTOR struct nsp_numbers ranks = {0};
    for (size_t i = 0; i < count; i++)
        NSP_PUSH(&ranks, present[i]);
    uint32_t others = 0;
    NSP_AUTO_FREE char *text = nsp_other_ranks_text(&ranks, size, &others);
    assert_int_equal(others, expected_count);
    if (others)
        assert_string_equal(text, expected);
}

static void missing_ranks_are_named_in_runs(void **state)
{
    (void)state;
    check_others((uint32_t[]){1, 0}, 2, 2, "", 0);
    check_others((uint32_t[]){2, 0, 2, 9}, 4, 3, "rank 1", 1);
    check_others((uint32_t[]){5, 3}, 2, 8, "ranks 0-2, 4, 6-7", 6);
    check_others((uint32_t[]){0}, 1, INT32_MAX, "ranks 1-2147483646", INT32_MAX - 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(missing_ranks_are_named_in_runs),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
