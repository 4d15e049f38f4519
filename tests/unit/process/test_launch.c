#include "testing.h"

#include "process/launch.h"

static void a_folder_in_the_path_is_no_program(void **state)
{
    (void)state;
    setenv("PATH", "/proc/self:/bin", 1);
    assert_null(nsp_find_in_path("fdinfo"));
    NSP_AUTO_FREE char *shell = nsp_find_in_path("sh");
    assert_string_equal(shell, "/bin/sh");
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_folder_in_the_path_is_no_program)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
