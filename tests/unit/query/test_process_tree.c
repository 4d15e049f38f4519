#include "query/process_tree.h"
#include "testing.h"
#include "text/text.h"

/* Process 2 ends, and a grandchild of the root is given its pid. */
static struct nsp_process_event events[] = {
    {60, 2, NSP_PROCESS_IS_FORKED, 3, ""},   {0, 1, NSP_PROCESS_EXECS, 0, "make"},
    {20, 2, NSP_PROCESS_EXECS, 0, "cc"},     {10, 2, NSP_PROCESS_IS_FORKED, 1, ""},
    {30, 2, NSP_PROCESS_IS_KILLED, 0, ""},   {31, 2, NSP_PROCESS_IS_KILLED, 9, ""},
    {40, 3, NSP_PROCESS_IS_FORKED, 1, ""},   {70, 3, NSP_PROCESS_EXITS, 5, ""},
    {80, 1, NSP_PROCESS_EVENT_KINDS, 0, ""},
};

static void check_tree(uint64_t from, uint64_t to, const char *expected)
{
    struct nsp_catalog catalog = {.process_events = {events, NSP_LENGTH(events), 0}};
    struct nsp_process_tree tree = nsp_process_tree_of(&catalog, from, to);
    NSP_AUTO_FREE char *text = NULL;
    NSP_EACH (row, &tree)
        nsp_text_append(&text, ", ", "%u:%u %s %d", row->depth, row->pid, nsp_process_command(row),
                        row->end ? (int)row->end->value : -1);
    assert_string_equal(text, expected);
    nsp_process_tree_release(&tree);
}

static void a_pid_that_is_used_again_is_another_process(void **state)
{
    (void)state;
    check_tree(0, UINT64_MAX, "0:1 make -1, 1:2 cc 9, 1:3 make 5, 2:2 make -1");
}

static void a_window_has_the_living_and_their_ancestors(void **state)
{
    (void)state;
    check_tree(0, 35, "0:1 make -1, 1:2 cc 9");
    check_tree(75, 90, "0:1 make -1, 1:3 make 5, 2:2 make -1");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_pid_that_is_used_again_is_another_process),
        cmocka_unit_test(a_window_has_the_living_and_their_ancestors),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
