#include "process/descriptors.h"

#include <fcntl.h>
#include <sys/mman.h>

#include "testing.h"

static size_t count_named(const char *name, int *number)
{
    NSP_AUTO_VECTOR struct nsp_descriptors numbers = nsp_descriptors_list(getpid());
    size_t count = 0;
    NSP_EACH (each, &numbers) {
        NSP_AUTO_FREE char *found = nsp_descriptor_file_name(getpid(), *each);
        if (!strcmp(found, name)) {
            *number = *each;
            count++;
        }
    }
    return count;
}

static void a_file_without_a_path_is_found_by_its_name_while_it_is_open(void **state)
{
    (void)state;
    int fd = memfd_create("sought", MFD_CLOEXEC), number = -1;
    assert_int_equal(write(fd, "x", 1), 1);
    assert_int_equal(count_named("memfd:sought (deleted)", &number), 1);
    assert_int_equal(number, fd);
    NSP_AUTO_FREE char *path = nsp_descriptor_path(getpid(), number);
    NSP_AUTO_CLOSE int again = open(path, O_RDONLY | O_CLOEXEC);
    assert_int_equal(lseek(again, 0, SEEK_END), 1);
    close(fd);
    assert_int_equal(count_named("memfd:sought (deleted)", &number), 1);
    assert_int_equal(number, again);
    assert_int_equal(nsp_descriptors_list(-1).count, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_file_without_a_path_is_found_by_its_name_while_it_is_open),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
