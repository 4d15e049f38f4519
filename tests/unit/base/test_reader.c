#include "testing.h"

#include "base/bytes.h"
#include "base/reader.h"

static void empty_input_fails_every_read(void **state)
{
    (void)state;
    struct nsp_reader reader = nsp_reader_over(NULL, 0);
    assert_string_equal(nsp_read_string(&reader), "");
    assert_true(reader.failed);
    assert_int_equal(nsp_read_uleb(&reader), 0);
    assert_null(nsp_read_bytes(&reader, 0));
}

static void read_past_end_keeps_offset_and_fails_for_good(void **state)
{
    (void)state;
    struct nsp_reader reader = nsp_reader_over("\1\2\3", 3);
    assert_int_equal(nsp_read_fixed(&reader, 2), 0x201);
    assert_null(nsp_read_bytes(&reader, SIZE_MAX));
    assert_int_equal(reader.offset, 2);
    assert_int_equal(nsp_reader_left(&reader), 0);
    assert_int_equal(nsp_read_fixed(&reader, 1), 0);
}

static int64_t sleb(const char *bytes, size_t size)
{
    struct nsp_reader reader = nsp_reader_over(bytes, size);
    int64_t value = nsp_read_sleb(&reader);
    assert_true(!reader.failed && reader.offset == size);
    return value;
}

static void signed_numbers_are_extended(void **state)
{
    (void)state;
    assert_int_equal(sleb("\x7e", 1), -2);
    assert_int_equal(sleb("\xff\0", 2), 127);
    assert_int_equal(sleb("\x80\x7f", 2), -128);
    assert_int_equal(sleb("\x80\x80\x80\x80\x80\x80\x80\x80\x40", 9), INT64_MIN / 2);
    assert_int_equal(sleb("\x80\x80\x80\x80\x80\x80\x80\x80\x80\x7f", 10), INT64_MIN);
}

static void endless_number_fails(void **state)
{
    (void)state;
    uint8_t bytes[20];
    memset(bytes, 0xff, sizeof bytes);
    struct nsp_reader reader = nsp_reader_over(bytes, sizeof bytes);
    assert_int_equal(nsp_read_uleb(&reader), 0);
    assert_true(reader.failed);
}

static void written_values_read_back_unless_cut(void **state)
{
    (void)state;
    uint64_t seed = 1;
    for (unsigned round = 0; round < 2000; round++) {
        uint64_t value = test_random(&seed) >> round % 64;
        size_t width = 1 + test_random(&seed) % 8;
        const char *text = &"text"[round % 5];
        NSP_AUTO_VECTOR struct nsp_bytes bytes = {0};
        nsp_put_uleb(&bytes, value);
        nsp_put_bytes(&bytes, NULL, 0);
        nsp_put_fixed(&bytes, value, width);
        nsp_put_string(&bytes, text);

        for (size_t size = 0; size <= bytes.count; size++) {
            NSP_AUTO_FREE uint8_t *exact = memcpy(nsp_alloc(size, 1), bytes.items, size);
            struct nsp_reader reader = nsp_reader_over(exact, size);
            bool same = nsp_read_uleb(&reader) == value;
            same &= nsp_read_fixed(&reader, width) == (value & UINT64_MAX >> (64 - 8 * width));
            same &= !strcmp(nsp_read_string(&reader), text);
            assert_int_equal(reader.failed, size < bytes.count);
            assert_true(reader.failed ? reader.offset <= size : same && reader.offset == size);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(empty_input_fails_every_read),
        cmocka_unit_test(read_past_end_keeps_offset_and_fails_for_good),
        cmocka_unit_test(signed_numbers_are_extended),
        cmocka_unit_test(endless_number_fails),
        cmocka_unit_test(written_values_read_back_unless_cut),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
