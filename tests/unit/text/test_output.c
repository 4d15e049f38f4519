#include "text/output.h"

#include <inttypes.h>

#include "testing.h"

static void numbers_and_long_texts_come_out_as_printf_writes_them(void **state)
{
    (void)state;
    NSP_AUTO_FREE char *got = NULL;
    NSP_AUTO_FREE char *wanted = NULL;
    size_t got_size = 0, wanted_size = 0;
    struct nsp_output output = {.stream = open_memstream(&got, &got_size)};
    FILE *reference = open_memstream(&wanted, &wanted_size);
    for (uint64_t i = 0, seed = 1; i < 20000; i++) {
        uint64_t value = i < 40 ? nsp_powers_of_ten[i / 2] - i % 2 : test_random(&seed) >> i % 64;
        int width = i % 4000 ? 1 : (int)(test_random(&seed) % 200000);
        NSP_AUTO_FREE char *text = nsp_format("%*s", width, ";");
        nsp_output_integer(&output, value);
        nsp_output_text(&output, text);
        fprintf(reference, "%" PRIu64 "%s", value, text);
    }
    nsp_output_flush(&output);
    fclose(output.stream);
    fclose(reference);
    assert_int_equal(output.flushed, wanted_size);
    assert_true(strcmp(got, wanted) == 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(numbers_and_long_texts_come_out_as_printf_writes_them),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
