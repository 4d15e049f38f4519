#include "trace/output.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "scratch.h"
#include "trace/format.h"

static void write_through(const char *path, const char *text)
{
    NSP_AUTO_CLOSE int fd = -1;
    assert_ok(nsp_output_open(path, &fd));
    assert_int_equal(write(fd, text, strlen(text)), strlen(text));
}

static void assert_holds(const char *path, const char *text)
{
    NSP_AUTO_VECTOR struct nsp_bytes bytes = read_whole(path);
    assert_int_equal(bytes.count, strlen(text));
    assert_memory_equal(bytes.items, text, bytes.count);
}

static void new_file_is_private(void **state)
{
    (void)state;
    mode_t mask = umask(0);
    write_through("private", "data");
    umask(mask);
    struct stat status;
    assert_int_equal(stat("private", &status), 0);
    assert_int_equal(status.st_mode & 07777, 0600);
}

static void previous_file_is_kept(void **state)
{
    (void)state;
    write_through("kept", NSP_TRACE_MAGIC "first");
    write_through("kept", NSP_TRACE_MAGIC "second");
    write_through("kept", NSP_TRACE_MAGIC "third");
    assert_holds("kept", NSP_TRACE_MAGIC "third");
    assert_holds("kept.old", NSP_TRACE_MAGIC "second");
}

static void links_are_not_written_through(void **state)
{
    (void)state;
    write_whole("other", "precious", 8);
    assert_int_equal(symlink("other", "link"), 0);
    assert_int_equal(symlink("other", "link.old"), 0);
    assert_int_equal(symlink("absent", "dangling"), 0);
    write_through("link", "data");
    write_through("dangling", "data");
    assert_holds("link", "data");
    assert_holds("other", "precious");
    assert_int_equal(access("absent", F_OK), -1);
}

static void pipe_is_used_in_place(void **state)
{
    (void)state;
    assert_int_equal(mkfifo("pipe", 0600), 0);
    NSP_AUTO_CLOSE int reader = open("pipe", O_RDONLY | O_NONBLOCK);
    write_through("pipe", "data");
    char text[8];
    assert_int_equal(read(reader, text, sizeof text), 4);
    assert_int_equal(access("pipe.old", F_OK), -1);
}

static void link_to_a_descriptor_is_left_alone(void **state)
{
    (void)state;
    NSP_AUTO_CLOSE int held = open("held", O_WRONLY | O_CREAT, 0600);
    NSP_AUTO_FREE char *target = nsp_format("/proc/self/fd/%d", held);
    assert_int_equal(symlink(target, "stdout"), 0);
    int fd = -1;
    assert_error_says(nsp_output_open("stdout", &fd), "name a file or a pipe");
    assert_int_equal(access("stdout.old", F_OK), -1);
}

static void impossible_paths_are_explained(void **state)
{
    (void)state;
    int fd = -1;
    assert_error_says(nsp_output_open(".", &fd), "Is a directory");
    assert_error_says(nsp_output_open("absent/trace", &fd), "cannot create absent/trace");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(new_file_is_private),
        cmocka_unit_test(previous_file_is_kept),
        cmocka_unit_test(links_are_not_written_through),
        cmocka_unit_test(pipe_is_used_in_place),
        cmocka_unit_test(link_to_a_descriptor_is_left_alone),
        cmocka_unit_test(impossible_paths_are_explained),
    };
    return cmocka_run_group_tests(tests, scratch_enter, scratch_leave);
}
