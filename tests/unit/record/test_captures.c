#include "testing.h"

#include "record/drain/captures.h"

#define FRAME UINT64_C(0x7ffc00100000)

static bool add(struct nsp_captures *captures, uint64_t frame, uint32_t number, uint64_t word)
{
    return nsp_captures_add(captures, &(struct nsp_rt_record){word, (uint32_t)frame, number});
}

/* Handlers come at any point, and one in four never returns. */
/* NOLINTNEXTLINE(misc-no-recursion): as signals nest. */
static void capture_with_interruptions(struct nsp_captures *captures, uint64_t *seed,
                                       uint32_t depth)
{
    uint64_t frame = FRAME - (uint64_t)depth * 4096;
    uint64_t first = test_random(seed);
    uint32_t count = test_random(seed) % 6;
    nsp_captures_begin(captures, frame, depth, 0);
    for (uint32_t i = 0; i < count; i++) {
        if (depth < 6 && test_random(seed) % 3 == 0)
            capture_with_interruptions(captures, seed, depth + 1);
        if (test_random(seed) % 4 == 0)
            return;
        assert_true(add(captures, frame, i + 1, first + i));
    }
    const struct nsp_capture *capture = nsp_captures_take(captures, frame);
    assert_non_null(capture);
    assert_int_equal(capture->id, depth);
    assert_int_equal(capture->count, count);
    for (uint32_t i = 0; i < count; i++)
        assert_int_equal(capture->words[i], first + i);
}

static void interrupted_captures_keep_their_own_words(void **state)
{
    (void)state;
    NSP_AUTO_VECTOR struct nsp_captures captures = {0};
    uint64_t seed = 1;
    for (int round = 0; round < 10000; round++)
        capture_with_interruptions(&captures, &seed, 0);
}

static void words_after_a_gap_or_past_the_limit_are_refused(void **state)
{
    (void)state;
    NSP_AUTO_VECTOR struct nsp_captures captures = {0};
    assert_false(add(&captures, FRAME, 1, 0));
    nsp_captures_begin(&captures, FRAME, 0, 0);
    assert_false(add(&captures, FRAME, 2, 0));
    for (uint32_t number = 1; number <= NSP_MOST_VALUE_WORDS + 1; number++)
        assert_int_equal(add(&captures, FRAME, number, 0), number <= NSP_MOST_VALUE_WORDS);
}

static void abandoned_captures_are_forgotten(void **state)
{
    (void)state;
    NSP_AUTO_VECTOR struct nsp_captures captures = {0};
    for (uint64_t i = 0; i < 1000; i++)
        nsp_captures_begin(&captures, FRAME - 8 * i, 0, 0);
    assert_in_range(captures.count, 1, 100);
    while (captures.count)
        assert_null(nsp_captures_take(&captures, FRAME + 8));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(interrupted_captures_keep_their_own_words),
        cmocka_unit_test(words_after_a_gap_or_past_the_limit_are_refused),
        cmocka_unit_test(abandoned_captures_are_forgotten),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
