#include "analysis/histogram.h"

#include <math.h>

#include "fixture.h"

static int compare_values(const void *left, const void *right)
{
    return NSP_COMPARE(*(const uint64_t *)left, *(const uint64_t *)right);
}

static void check_against(const struct nsp_histogram *histogram, const uint64_t *sorted,
                          size_t count)
{
    unsigned percents[101];
    double values[101];
    for (unsigned i = 0; i <= 100; i++)
        percents[i] = i;
    nsp_histogram_percentiles(histogram, percents, values, 101);
    assert_near(values[0], (double)sorted[0], 0);
    assert_near(values[100], (double)sorted[count - 1], 0);
    for (size_t i = 1; i < 100; i++) {
        size_t rank = (count * i + 99) / 100;
        double wanted = (double)sorted[rank - 1];
        assert_near(values[i], wanted, wanted < NSP_EXACT_BUCKETS ? 0 : wanted / 64);
    }
}

static void percentiles_survive_merging_and_storage(void **state)
{
    (void)state;
    for (uint64_t round = 0; round < 600; round++) {
        uint64_t seed = round;
        size_t count = 1 + test_random(&seed) % (round % 3 ? 8 : 3000), memory = 0;
        unsigned bits = 1 + test_random(&seed) % (round % 2 ? 8 : 64);
        NSP_AUTO_FREE uint64_t *values = nsp_alloc(count, sizeof *values);
        struct nsp_histogram parts[3] = {0};
        for (size_t i = 0; i < count; i++) {
            unsigned shift = 63 - test_random(&seed) % bits;
            values[i] = test_random(&seed) >> shift;
            nsp_histogram_add(&parts[test_random(&seed) % 3], values[i], &memory);
        }
        nsp_histogram_merge(&parts[0], &parts[1], &memory);
        NSP_AUTO_VECTOR struct nsp_bytes bytes = {0};
        nsp_histogram_encode(&parts[0], &bytes);
        struct nsp_reader reader = nsp_reader_over(bytes.items, bytes.count);
        nsp_histogram_decode(&parts[2], &reader, &memory);
        assert_true(!reader.failed && reader.offset == bytes.count);

        qsort(values, count, sizeof *values, compare_values);
        check_against(&parts[2], values, count);
        for (size_t i = 0; i < NSP_LENGTH(parts); i++) {
            memory -= nsp_histogram_memory(&parts[i]);
            nsp_histogram_deinit(&parts[i]);
        }
        assert_int_equal(memory, 0);
    }
}

static void counts_carry_past_32_bits(void **state)
{
    (void)state;
    size_t memory = 0;
    NSP_CLEANUP(nsp_histogram_deinit) struct nsp_histogram histogram = {0};
    for (uint64_t i = 0; i < 70000; i++)
        nsp_histogram_add(&histogram, 5 + i % 2, &memory);
    for (int i = 0; i < 30; i++)
        nsp_histogram_merge(&histogram, &histogram, &memory);
    NSP_AUTO_VECTOR struct nsp_bytes bytes = {0};
    nsp_histogram_encode(&histogram, &bytes);
    struct nsp_reader reader = nsp_reader_over(bytes.items, bytes.count);
    assert_int_equal(nsp_read_uleb(&reader), UINT64_C(70000) << 30);
}

static void two_samples_take_no_memory(void **state)
{
    (void)state;
    size_t memory = 0;
    struct nsp_histogram histogram = {0};
    const uint64_t values[] = {0, UINT64_MAX};
    nsp_histogram_add(&histogram, values[1], &memory);
    nsp_histogram_add(&histogram, values[0], &memory);
    assert_int_equal(memory, 0);
    check_against(&histogram, values, 2);
    assert_int_equal(nsp_histogram_bucket(UINT64_MAX), NSP_BUCKETS - 1);
}

static void invalid_encodings_change_nothing(void **state)
{
    (void)state;
    const char *const encodings[] = {
        "\3\5\1",                                     /* No buckets. */
        "\3\5\1\2\3",                                 /* A bucket past the greatest value. */
        "\3\5\1\1\4",                                 /* More in a bucket than in all. */
        "\2\5\377\377\377\377\377\377\377\377\377\1", /* The greatest value overflows. */
    };
    for (size_t i = 0; i < NSP_LENGTH(encodings); i++) {
        size_t memory = 0;
        struct nsp_histogram histogram = {0};
        struct nsp_reader reader = nsp_reader_over(encodings[i], strlen(encodings[i]));
        nsp_histogram_decode(&histogram, &reader, &memory);
        assert_true(reader.failed && nsp_histogram_is_empty(&histogram));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(percentiles_survive_merging_and_storage),
        cmocka_unit_test(counts_carry_past_32_bits),
        cmocka_unit_test(two_samples_take_no_memory),
        cmocka_unit_test(invalid_encodings_change_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
