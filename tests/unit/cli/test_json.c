#include "text/json.h"

#include <math.h>

#include "views.h"

/* Writes `text` as a member and checks what a real parser reads back. */
static void assert_reads_back(const char *text, const char *expected)
{
    NSP_AUTO_FREE char *out = NULL;
    size_t size;
    struct nsp_json json = {.output.stream = open_memstream(&out, &size)};
    nsp_json_begin_object(&json, NULL);
    nsp_json_string(&json, "text", text);
    nsp_json_end_object(&json);
    fclose(json.output.stream);
    json_t *root = parse_json((struct outcome){.out = out, .err = ""});
    const char *read = string_at(root, "text");
    if (expected)
        assert_string_equal(read, expected);
}

static void strings_survive_escaping(void **state)
{
    (void)state;
    const char *text = "\"quoted\" back\\slash \n\t\033\177 größe 😀 \xe2\x80\xa8";
    assert_reads_back(text, text);
}

static void bad_bytes_become_replacement_characters(void **state)
{
    (void)state;
    assert_reads_back("a\xff-\xe2\x82", "a\uFFFD-\uFFFD\uFFFD");
    assert_reads_back("\xed\xa0\x80", "\uFFFD\uFFFD\uFFFD");
    assert_reads_back("\xf4\x90\x80\x80", "\uFFFD\uFFFD\uFFFD\uFFFD");
}

static void random_bytes_give_valid_json(void **state)
{
    (void)state;
    uint64_t seed = 1;
    for (int round = 0; round < 2000; round++) {
        char text[17] = "";
        for (size_t i = 0; i + 1 < sizeof text; i++)
            text[i] = (char)(test_random(&seed) % 255 + 1);
        assert_reads_back(text, NULL);
    }
}

static void rows_get_a_line_each(void **state)
{
    (void)state;
    NSP_AUTO_FREE char *out = NULL;
    size_t size;
    struct nsp_json json = {.output.stream = open_memstream(&out, &size)};
    nsp_json_begin_object(&json, NULL);
    nsp_json_begin_array(&json, "none");
    nsp_json_end_array(&json);
    nsp_json_begin_array(&json, "rows");
    nsp_json_begin_object(&json, NULL);
    nsp_json_time(&json, "a", true, 1.6);
    nsp_json_time(&json, "b", false, 5);
    nsp_json_time(&json, "c", true, NAN);
    nsp_json_real(&json, "d", INFINITY);
    nsp_json_end_object(&json);
    nsp_json_integer(&json, NULL, UINT64_MAX);
    nsp_json_end_array(&json);
    nsp_json_end_object(&json);
    fclose(json.output.stream);
    assert_string_equal(out, "{\n"
                             "  \"none\": [],\n"
                             "  \"rows\": [\n"
                             "    {\"a\": 2, \"b\": null, \"c\": null, \"d\": null},\n"
                             "    18446744073709551615\n"
                             "  ]\n"
                             "}\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(strings_survive_escaping),
        cmocka_unit_test(bad_bytes_become_replacement_characters),
        cmocka_unit_test(random_bytes_give_valid_json),
        cmocka_unit_test(rows_get_a_line_each),
    };
    return cmocka_run_group_tests(tests, enter_scratch, leave_scratch);
}
