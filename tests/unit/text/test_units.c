#include "text/units.h"

#include <math.h>

#include "testing.h"

static void times_have_three_digits(void **state)
{
    (void)state;
    static const struct {
        double ns;
        const char *text;
    } cases[] = {
        {0, "0 ns"},         {-3, "0 ns"},        {NAN, "0 ns"},        {4.24, "4.2 ns"},
        {70.1, "70 ns"},     {815.4, "815 ns"},   {999.6, "1.00 us"},   {9996, "10.0 us"},
        {99960, "100 us"},   {999600, "1.00 ms"}, {12.34e6, "12.3 ms"}, {75e9, "75.0 s"},
        {1000e9, "16m 40s"}, {7190e9, "2h 00m"},  {3599.7e9, "1h 00m"},
    };
    for (size_t i = 0; i < NSP_LENGTH(cases); i++)
        assert_string_equal(nsp_format_time(cases[i].ns).text, cases[i].text);
}

static void bounds_round_up(void **state)
{
    (void)state;
    assert_string_equal(nsp_format_bound(0.2).text, "1ns");
    assert_string_equal(nsp_format_bound(121).text, "130ns");
    assert_string_equal(nsp_format_bound(991).text, "1.0us");
    assert_string_equal(nsp_format_bound(1410).text, "1.5us");
    assert_string_equal(nsp_format_bound(9.95e6).text, "10ms");
    assert_string_equal(nsp_format_bound(3e9).text, "3.0s");
}

static void counts_are_exact_and_grouped(void **state)
{
    (void)state;
    assert_string_equal(nsp_format_count(0).text, "0");
    assert_string_equal(nsp_format_count(999).text, "999");
    assert_string_equal(nsp_format_count(1000).text, "1,000");
    assert_string_equal(nsp_format_count(UINT64_MAX).text, "18,446,744,073,709,551,615");
}

static void sizes_and_shares(void **state)
{
    (void)state;
    assert_string_equal(nsp_format_size(512).text, "512 B");
    assert_string_equal(nsp_format_size(1536).text, "1.50 KB");
    assert_string_equal(nsp_format_size(2ULL << 30).text, "2.00 GB");
    assert_string_equal(nsp_format_size(UINT64_MAX).text, "16.0 EB");
    assert_string_equal(nsp_format_share(42, 100).text, "42.0%");
    assert_string_equal(nsp_format_share(1, 1).text, "100%");
    assert_string_equal(nsp_format_share(1, 1e6).text, "<0.1%");
    assert_string_equal(nsp_format_share(0, 0).text, "0.0%");
}

static void sizes_parse_in_any_case(void **state)
{
    (void)state;
    static const struct {
        const char *text;
        uint64_t bytes;
    } cases[] = {
        {"0", 0},
        {"100b", 100},
        {"64k", 64 << 10},
        {"500M", 500 << 20},
        {"1.5GB", 3ULL << 29},
        {"2gib", 2ULL << 30},
        {"1T", 1ULL << 40},
        {"18446744073709551615", UINT64_MAX},
    };
    for (size_t i = 0; i < NSP_LENGTH(cases); i++) {
        uint64_t bytes = 1;
        assert_ok(nsp_parse_size(cases[i].text, &bytes));
        assert_int_equal(bytes, cases[i].bytes);
    }
}

static void bad_sizes_are_refused(void **state)
{
    (void)state;
    static const char *const bad[] = {"",    "G",     ".",  "-1",  " 1",
                                      "1e3", "1.2.3", "5x", "5ib", "2GBs"};
    uint64_t bytes;
    for (size_t i = 0; i < NSP_LENGTH(bad); i++)
        assert_error_says(nsp_parse_size(bad[i], &bytes), "not a size");
    assert_error_says(nsp_parse_size("99999999T", &bytes), "too large");
}

static void counts_are_whole_numbers(void **state)
{
    (void)state;
    uint64_t count = 0;
    assert_ok(nsp_parse_count("250k", &count));
    assert_int_equal(count, 250000);
    assert_ok(nsp_parse_count("1.1M", &count));
    assert_int_equal(count, 1100000);
    assert_error_says(nsp_parse_count("1.5", &count), "not a whole number");
    assert_error_says(nsp_parse_count("-2", &count), "not a whole number");
    assert_error_says(nsp_parse_count("18446744073709551616", &count), "too large");
}

static void percentages_lie_from_0_to_100(void **state)
{
    (void)state;
    double percent = 0;
    assert_ok(nsp_parse_percent("0.5%", &percent));
    assert_true(percent == 0.5);
    assert_error_says(nsp_parse_percent("101", &percent), "not a percentage");
    assert_error_says(nsp_parse_percent("nan", &percent), "not a percentage");
}

static void durations_need_a_unit(void **state)
{
    (void)state;
    static const struct {
        const char *text;
        uint64_t ns;
    } good[] = {{"0", 0},           {"250ns", 250},     {"10us", 10000},       {"1.5 MS", 1500000},
                {"3\u00b5s", 3000}, {".5s", 500000000}, {"2min", 120000000000}};
    uint64_t ns = 1;
    for (size_t i = 0; i < NSP_LENGTH(good); i++) {
        assert_ok(nsp_parse_duration(good[i].text, &ns));
        assert_int_equal(ns, good[i].ns);
    }
    static const char *const bad[] = {"", "10", "ms", "-1s", "1e3ns", "5 parsecs", "1,5s", "1s "};
    for (size_t i = 0; i < NSP_LENGTH(bad); i++)
        assert_error_says(nsp_parse_duration(bad[i], &ns), "is not a duration");
    assert_error_says(nsp_parse_duration("999999999h", &ns), "too long");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(durations_need_a_unit),
        cmocka_unit_test(times_have_three_digits),
        cmocka_unit_test(bounds_round_up),
        cmocka_unit_test(counts_are_exact_and_grouped),
        cmocka_unit_test(sizes_and_shares),
        cmocka_unit_test(sizes_parse_in_any_case),
        cmocka_unit_test(bad_sizes_are_refused),
        cmocka_unit_test(counts_are_whole_numbers),
        cmocka_unit_test(percentages_lie_from_0_to_100),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
