#include "scratch.h"

#include <fcntl.h>
#include <sys/mman.h>

#include "record/mapped_files.h"

static void a_file_that_shrinks_reads_as_zeros(void **state)
{
    (void)state;
    write_whole("file", "text", 4);
    NSP_AUTO_CLOSE int fd = open("file", O_RDWR | O_CLOEXEC);
    const volatile char *text = mmap(NULL, 4, PROT_READ, MAP_PRIVATE, fd, 0);
    assert_true(text != MAP_FAILED);
    nsp_mapped_files_guard();
    assert_int_equal(text[1], 'e');
    assert_false(nsp_mapped_files_have_shrunk());
    assert_int_equal(ftruncate(fd, 0), 0);
    assert_int_equal(text[1], 0);
    assert_true(nsp_mapped_files_have_shrunk());
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_file_that_shrinks_reads_as_zeros)};
    return cmocka_run_group_tests(tests, scratch_enter, scratch_leave);
}
