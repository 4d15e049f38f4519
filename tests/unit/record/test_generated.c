#include "testing.h"

#include <stdio.h>
#include <sys/mman.h>

#include "record/generated/python_options.h"
#include "record/generated/unflushed.h"

static void a_buffer_is_not_read_amid_its_flush(void **state)
{
    (void)state;
    int fd = memfd_create("dump", MFD_CLOEXEC);
    FILE *stream = fdopen(fd, "w");
    assert_true(fputs("flushed ", stream) >= 0 && !fflush(stream) && fputs("waiting", stream) >= 0);
    struct nsp_unflushed *unflushed = nsp_unflushed_open(getpid(), fd);
    assert_non_null(unflushed);
    NSP_AUTO_VECTOR struct nsp_bytes bytes = {0};
    uint64_t offset = 0;
    assert_true(nsp_unflushed_read(unflushed, &offset, &bytes));
    assert_int_equal(offset, strlen("flushed "));
    assert_int_equal(bytes.count, strlen("waiting"));
    assert_memory_equal(bytes.items, "waiting", bytes.count);
    /* As the file is while the writer is preempted in its system call. */
    for (size_t size = 1; size <= strlen("waiting"); size++) {
        assert_int_equal(pwrite(fd, "waiting", size, (off_t)strlen("flushed ")), size);
        assert_false(nsp_unflushed_read(unflushed, &offset, &bytes));
    }
    nsp_unflushed_close(unflushed);
    assert_int_equal(fclose(stream), 0);
}

static void pythons_options_end_where_the_scripts_begin(void **state)
{
    (void)state;
    static const struct {
        const char *command;
        bool has_trampolines, ignores_environment;
    } cases[] = {
        {"python", false, false},
        {"python -X", false, false},
        {"python -X perf a.py", true, false},
        {"python -BXperf_jit", true, false},
        {"python -IX perf=1 -m a", true, true},
        {"python -X dev -W error -E -X perf", true, true},
        {"python --check-hash-based-pycs never -Xperf", true, false},
        {"python -Xperfect -WIgnore -W -Xperf", false, false},
        {"python a.py -X perf -I", false, false},
        {"python -m a -X perf", false, false},
        {"python -Ec 0 -X perf", false, true},
        {"python - -Xperf", false, false},
        {"python -- -Xperf", false, false},
    };
    for (size_t i = 0; i < NSP_LENGTH(cases); i++) {
        NSP_AUTO_FREE char *words = nsp_strdup(cases[i].command);
        for (char *at = words; (at = strchr(at, ' '));)
            *at++ = '\0';
        struct nsp_python_wishes wishes =
            nsp_python_wishes_read(words, strlen(cases[i].command) + 1);
        if (wishes.has_trampolines != cases[i].has_trampolines ||
            wishes.ignores_environment != cases[i].ignores_environment)
            fail_msg("%s", cases[i].command);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_buffer_is_not_read_amid_its_flush),
        cmocka_unit_test(pythons_options_end_where_the_scripts_begin),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
