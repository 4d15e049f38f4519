#include "cli/output/table.h"

#include "views.h"

enum {
    COLUMNS = 3
};

static const struct nsp_column columns[COLUMNS] = {
    {.title = "calls"},
    {.title = "path", .kind = NSP_COLUMN_PATH, .wanted_width = 14},
    {.title = "note", .kind = NSP_COLUMN_TEXT, .style = NSP_STYLE_DIM, .drop_order = 1},
};

/* `cells` ends with NULL. The caller frees the result. */
static char *print(struct nsp_terminal terminal, const char *const *cells)
{
    char *out = NULL;
    size_t size;
    terminal.stream = open_memstream(&out, &size);
    struct nsp_table *table = nsp_table_create(&terminal, columns, COLUMNS);
    for (; *cells; cells++)
        nsp_table_add(table, *cells);
    nsp_table_finish(table);
    fclose(terminal.stream);
    return out;
}

static void columns_align_without_trailing_spaces(void **state)
{
    (void)state;
    NSP_AUTO_FREE char *out =
        print((struct nsp_terminal){.unicode = true},
              (const char *[]){"1", "größe", "x", "1,000,000", "a\n", "", NULL});
    assert_string_equal(out, "    calls  path   note\n"
                             "        1  größe  x\n"
                             "1,000,000  a\\x0a\n");
}

static void empty_column_is_left_out(void **state)
{
    (void)state;
    NSP_AUTO_FREE char *out = print((struct nsp_terminal){0}, (const char *[]){"", "a", "b", NULL});
    assert_string_equal(out, "path  note\n"
                             "a     b\n");
}

static void flexible_column_is_cut_before_others_are_dropped(void **state)
{
    (void)state;
    const char *cells[] = {"1", "/a/rather/long/path/to/the/program", "remarkable", NULL};
    NSP_AUTO_FREE char *cut = print((struct nsp_terminal){.width = 33}, cells);
    assert_string_equal(cut, "calls  path            note\n"
                             "    1  ...the/program  remarkable\n");
    NSP_AUTO_FREE char *dropped = print((struct nsp_terminal){.width = 32}, cells);
    assert_string_equal(dropped, "calls  path\n"
                                 "    1  ...ng/path/to/the/program\n"
                                 "Left out to fit: note (--width 0\n"
                                 "  shows them).\n");
}

static void each_dropped_title_is_named_once(void **state)
{
    (void)state;
    static const struct nsp_column alike[] = {{.title = "kept"},
                                              {.title = "p99", .drop_order = 1},
                                              {.title = "p99", .drop_order = 2},
                                              {.title = "old p99", .drop_order = 3}};
    NSP_AUTO_FREE char *out = NULL;
    size_t size;
    struct nsp_terminal terminal = {.stream = open_memstream(&out, &size), .width = 60};
    struct nsp_table *table = nsp_table_create(&terminal, alike, NSP_LENGTH(alike));
    NSP_AUTO_FREE char *wide = nsp_format("%060d", 0);
    for (size_t i = 0; i < NSP_LENGTH(alike); i++)
        nsp_table_add(table, wide);
    nsp_table_finish(table);
    fclose(terminal.stream);
    assert_says(out, "Left out to fit: old p99, p99 (");
}

static void long_cell_in_a_pipe_is_whole_and_widens_only_its_row(void **state)
{
    (void)state;
    NSP_AUTO_FREE char *path = nsp_format("%0300d", 7);
    NSP_AUTO_FREE char *out =
        print((struct nsp_terminal){0}, (const char *[]){"1", path, "x", "2", "short", "y", NULL});
    assert_says(out, path);
    assert_says(out, "\n    2  short  y\n");
}

static void colour_takes_no_room(void **state)
{
    (void)state;
    NSP_AUTO_FREE char *out =
        print((struct nsp_terminal){.color = true}, (const char *[]){"1", "a", "b", NULL});
    assert_says(out, "\033[1mcalls\033[0m  \033[1mpath\033[0m");
    assert_says(out, "\n    1  a     \033[2mb\033[0m\n");
}

static void bars_follow_the_character_set(void **state)
{
    (void)state;
    static const struct nsp_column bar = {.kind = NSP_COLUMN_TEXT};
    static const char *const expected[] = {"########\n###\n\n", "████████\n██▌\n\n"};
    for (int unicode = 0; unicode < 2; unicode++) {
        NSP_AUTO_FREE char *out = NULL;
        size_t size;
        struct nsp_terminal terminal = {.stream = open_memstream(&out, &size), .unicode = unicode};
        struct nsp_table *table = nsp_table_create(&terminal, &bar, 1);
        nsp_table_add_bar(table, 1.5);
        nsp_table_add_bar(table, 2.5 / 8);
        nsp_table_add_bar(table, -1);
        nsp_table_finish(table);
        fclose(terminal.stream);
        assert_string_equal(out, expected[unicode]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(columns_align_without_trailing_spaces),
        cmocka_unit_test(empty_column_is_left_out),
        cmocka_unit_test(flexible_column_is_cut_before_others_are_dropped),
        cmocka_unit_test(each_dropped_title_is_named_once),
        cmocka_unit_test(long_cell_in_a_pipe_is_whole_and_widens_only_its_row),
        cmocka_unit_test(colour_takes_no_room),
        cmocka_unit_test(bars_follow_the_character_set),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
