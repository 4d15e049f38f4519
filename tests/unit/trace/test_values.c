#include "testing.h"

#include "trace/records.h"
#include "trace/values.h"

struct bench {
    struct nsp_catalog catalog;
    struct nsp_values values;
};

static int set_up(void **state)
{
    *state = nsp_alloc(1, sizeof(struct bench));
    return 0;
}

static int tear_down(void **state)
{
    struct bench *bench = *state;
    nsp_values_deinit(&bench->values);
    nsp_catalog_deinit(&bench->catalog);
    free(bench);
    return 0;
}

/* Takes the signature through a catalog, as function 0. */
static struct nsp_error *store(struct bench *bench, const struct nsp_signature *signature)
{
    NSP_AUTO_VECTOR struct nsp_bytes bytes = {0};
    nsp_put_setup(&bytes, 0, &(struct nsp_clock){1, true}, &(struct nsp_overhead){0});
    nsp_put_module(&bytes, "program", "", 1);
    nsp_put_function(&bytes, 0, "f", 0, false);
    nsp_put_signature(&bytes, 0, signature);
    nsp_catalog_deinit(&bench->catalog);
    return nsp_records_read(nsp_reader_over(bytes.items, bytes.count), &bench->catalog);
}

static struct nsp_value decode_one(struct bench *bench, enum nsp_type type, uint8_t size,
                                   const uint64_t *words, size_t count)
{
    struct nsp_enumerator names[] = {{1, "ONE"}, {2, "BAD\033"}, {0xff, "MINUS"}};
    struct nsp_parameter parameter = {"x", type, size, {names, NSP_LENGTH(names), 0}};
    assert_ok(store(bench, &(struct nsp_signature){.parameters = {&parameter, 1, 0}}));
    nsp_values_decode(&bench->values, bench->catalog.functions.items, false, words, count);
    assert_int_equal(bench->values.count, 1);
    assert_string_equal(bench->values.items->name, "x");
    return *bench->values.items;
}

static void each_type_reads_as_c_writes_it(void **state)
{
    static const struct {
        enum nsp_type type;
        uint8_t size;
        uint64_t words[3];
        enum nsp_value_kind kind;
        const char *text;
    } cases[] = {
        {NSP_TYPE_UNKNOWN, 0, {0}, NSP_VALUE_UNKNOWN, "?"},
        {NSP_TYPE_AGGREGATE, 0, {0}, NSP_VALUE_UNKNOWN, "{...}"},
        {NSP_TYPE_SIGNED, 2, {0xabcd8000}, NSP_VALUE_SIGNED, "-32768"},
        {NSP_TYPE_SIGNED, 16, {UINT64_MAX, UINT64_MAX}, NSP_VALUE_SIGNED, "-1"},
        {NSP_TYPE_UNSIGNED, 16, {0, 1}, NSP_VALUE_UNKNOWN, "18446744073709551616"},
        {NSP_TYPE_BOOL, 1, {0xff00}, NSP_VALUE_BOOL, "false"},
        {NSP_TYPE_CHAR, 1, {'\''}, NSP_VALUE_SIGNED, "'\\''"},
        {NSP_TYPE_CHAR, 1, {0}, NSP_VALUE_SIGNED, "'\\0'"},
        {NSP_TYPE_REAL, 4, {0x3dcccccd}, NSP_VALUE_REAL, "0.1"},
        {NSP_TYPE_REAL, 8, {UINT64_C(1) << 63}, NSP_VALUE_REAL, "-0.0"},
        {NSP_TYPE_REAL, 10, {UINT64_C(3) << 62, 0xbfff}, NSP_VALUE_REAL, "-1.5"},
        {NSP_TYPE_SIGNED_ENUM, 1, {UINT64_MAX}, NSP_VALUE_ENUM, "MINUS"},
        {NSP_TYPE_SIGNED_ENUM, 1, {0xfe}, NSP_VALUE_SIGNED, "-2"},
        {NSP_TYPE_UNSIGNED_ENUM, 4, {2}, NSP_VALUE_ENUM, "2"},
        {NSP_TYPE_POINTER, 8, {0}, NSP_VALUE_POINTER, "NULL"},
        {NSP_TYPE_STRING, 8, {0x10a0, 0}, NSP_VALUE_POINTER, "0x10a0"},
        {NSP_TYPE_STRING, 8, {1, NSP_STRING_WHOLE}, NSP_VALUE_STRING, "\"\""},
        {NSP_TYPE_STRING, 8, {1, 4, 0x22ff0a61}, NSP_VALUE_STRING, "\"a\\n\\377\\\"\"..."},
        {NSP_TYPE_STRING, 8, {1, 9, 0x61}, NSP_VALUE_UNKNOWN, "?"},
        {NSP_TYPES, 8, {1}, NSP_VALUE_UNKNOWN, "?"},
    };
    for (size_t i = 0; i < NSP_LENGTH(cases); i++) {
        struct nsp_value value =
            decode_one(*state, cases[i].type, cases[i].size, cases[i].words, 3);
        assert_string_equal(value.text, cases[i].text);
        assert_int_equal(value.kind, cases[i].kind);
    }
    assert_string_equal(decode_one(*state, NSP_TYPE_SIGNED, 4, NULL, 0).text, "?");
}

static void numbers_read_back_exactly(void **state)
{
    uint64_t seed = 1;
    for (int round = 0; round < 2000; round++) {
        uint64_t word = test_random(&seed) >> (round % 2 ? 0 : round % 64);
        struct nsp_value value = decode_one(*state, NSP_TYPE_SIGNED, 8, &word, 1);
        assert_int_equal(strtoll(value.text, NULL, 10), word);
        assert_int_equal(value.bits, word);
        value = decode_one(*state, NSP_TYPE_REAL, 8, &word, 1);
        if (value.real == value.real)
            assert_memory_equal(&(double){strtod(value.text, NULL)}, &word, sizeof word);
    }
}

static void any_signature_and_words_give_printable_text(void **state)
{
    struct bench *bench = *state;
    uint64_t seed = 2;
    for (int round = 0; round < 2000; round++) {
        struct nsp_parameter parameters[NSP_MOST_PARAMETERS];
        size_t count = test_random(&seed) % (NSP_MOST_PARAMETERS + 1);
        for (size_t i = 0; i < count; i++)
            parameters[i] = (struct nsp_parameter){.name = "p",
                                                   .type = test_random(&seed) % (NSP_TYPES + 1),
                                                   .size = test_random(&seed) % 18};
        assert_ok(store(bench, &(struct nsp_signature){.parameters = {parameters, count, 0}}));
        size_t length = test_random(&seed) % NSP_MOST_VALUE_WORDS;
        NSP_AUTO_FREE uint64_t *words = nsp_alloc(length, sizeof *words);
        for (size_t i = 0; i < length; i++)
            words[i] = test_random(&seed);
        nsp_values_decode(&bench->values, bench->catalog.functions.items, false, words, length);
        assert_int_equal(bench->values.count, count);
        NSP_EACH (value, &bench->values)
            for (const char *c = value->text; *c; c++)
                assert_in_range(*c, ' ', '~');
        nsp_values_decode(&bench->values, bench->catalog.functions.items, true, words, length);
        assert_int_equal(bench->values.count, 0);
    }
}

static void second_result_is_refused(void **state)
{
    struct nsp_parameter results[2] = {{.name = ""}, {.name = ""}};
    assert_error_says(store(*state, &(struct nsp_signature){.results = {results, 2, 0}}),
                      "invalid");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_type_reads_as_c_writes_it),
        cmocka_unit_test(numbers_read_back_exactly),
        cmocka_unit_test(any_signature_and_words_give_printable_text),
        cmocka_unit_test(second_result_is_refused),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
