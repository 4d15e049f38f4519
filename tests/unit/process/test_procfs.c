#include "testing.h"

#include <elf.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "process/procfs.h"

#define MB (UINT64_C(1) << 20)

static void add(struct nsp_maps *maps, uint64_t start, uint64_t end, const char *path)
{
    NSP_PUSH(maps, {.start = start, .end = end, .path = path});
}

static void our_own_code_is_in_our_maps(void **state)
{
    (void)state;
    NSP_CLEANUP(nsp_maps_deinit) struct nsp_maps maps = {0};
    assert_ok(nsp_maps_read(getpid(), &maps));
    NSP_AUTO_FREE char *executable = nsp_proc_executable(getpid());
    size_t found = 0;
    NSP_EACH (mapping, &maps)
        if (getauxval(AT_ENTRY) >= mapping->start && getauxval(AT_ENTRY) < mapping->end) {
            assert_true(mapping->executable && mapping->inode);
            assert_string_equal(mapping->path, executable);
            found++;
        }
    assert_int_equal(found, 1);
    assert_int_equal(nsp_proc_auxiliary(getpid(), AT_ENTRY), getauxval(AT_ENTRY));
}

static void reading_stops_soon_past_the_file_that_is_wanted(void **state)
{
    (void)state;
    const size_t files = 1000, page = 4096;
    char *pages = mmap(NULL, files * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (size_t i = 0; i < files; i++) {
        NSP_AUTO_CLOSE int fd = memfd_create("file", 0);
        assert_ptr_equal(mmap(pages + i * page, page, PROT_NONE, MAP_SHARED | MAP_FIXED, fd, 0),
                         pages + i * page);
    }
    NSP_CLEANUP(nsp_maps_deinit) struct nsp_maps maps = {0};
    for (size_t i = 0; i < files; i += 37) {
        uint64_t address = (uintptr_t)pages + i * page;
        assert_ok(nsp_maps_read_through(getpid(), address, &maps));
        assert_string_equal(nsp_maps_find(&maps, address)->path, "/memfd:file");
        assert_non_null(nsp_maps_find(&maps, address + page));
        assert_true(i || (maps.is_partial && !nsp_maps_find(&maps, address + (files - 1) * page)));
    }
    munmap(pages, files * page);
}

static void status_gives_our_ids(void **state)
{
    (void)state;
    struct nsp_task_status status;
    assert_true(nsp_task_status_read(getpid(), &status));
    assert_int_equal(status.pid, getpid());
    assert_int_equal(status.parent, getppid());
    assert_int_equal(status.inner_tid, getpid());
    assert_false(nsp_task_status_read(INT32_MAX, &status));
    assert_int_equal(nsp_proc_count_threads(getpid()), 1);
}

static void a_child_is_a_zombie_from_its_exit_until_it_is_collected(void **state)
{
    (void)state;
    assert_false(nsp_proc_is_zombie(getpid()));
    pid_t child = fork();
    if (!child)
        _exit(0);
    assert_int_equal(waitid(P_PID, (id_t)child, &(siginfo_t){0}, WEXITED | WNOWAIT), 0);
    assert_true(nsp_proc_is_zombie(child));
    assert_true(nsp_thread_last_cpu(child) >= 0);
    waitpid(child, NULL, 0);
    assert_false(nsp_proc_is_zombie(child));
    assert_int_equal(nsp_thread_last_cpu(child), -1);
}

static void room_is_taken_just_below_the_module(void **state)
{
    (void)state;
    const uint64_t module = UINT64_C(0x555500000000);
    NSP_CLEANUP(nsp_maps_deinit) struct nsp_maps maps = {0};
    add(&maps, module, module + MB, "/program");
    add(&maps, UINT64_C(0x7ffc00000000), UINT64_C(0x7ffc00020000), "[stack]");
    assert_int_equal(nsp_maps_take_near(&maps, module, module + MB, MB), module - MB);
    assert_int_equal(nsp_maps_take_near(&maps, module, module + MB, MB), module - 2 * MB);
}

static void a_low_module_leaves_its_heap_nearly_two_gigabytes(void **state)
{
    (void)state;
    NSP_CLEANUP(nsp_maps_deinit) struct nsp_maps maps = {0};
    add(&maps, 4 * MB, 90 * MB, "/program");
    add(&maps, UINT64_C(0x7ffc00000000), UINT64_C(0x7ffc00020000), "[stack]");
    uint64_t room = nsp_maps_take_near(&maps, 4 * MB, 90 * MB, 20 * MB);
    assert_true(room > 2000 * MB && room + 20 * MB < 0x7fff8000);
}

static void a_module_of_over_two_gigabytes_gets_none(void **state)
{
    (void)state;
    NSP_CLEANUP(nsp_maps_deinit) struct nsp_maps maps = {0};
    add(&maps, 4096 * MB, 7000 * MB, "/program");
    add(&maps, UINT64_C(0x7ffc00000000), UINT64_C(0x7ffc00020000), "[stack]");
    assert_int_equal(nsp_maps_take_near(&maps, 4096 * MB, 7000 * MB, MB), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(our_own_code_is_in_our_maps),
        cmocka_unit_test(reading_stops_soon_past_the_file_that_is_wanted),
        cmocka_unit_test(status_gives_our_ids),
        cmocka_unit_test(a_child_is_a_zombie_from_its_exit_until_it_is_collected),
        cmocka_unit_test(room_is_taken_just_below_the_module),
        cmocka_unit_test(a_low_module_leaves_its_heap_nearly_two_gigabytes),
        cmocka_unit_test(a_module_of_over_two_gigabytes_gets_none),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
