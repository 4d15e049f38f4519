#include "cli/info/info_processes.h"

#include <signal.h>

#include "cli/output/table.h"
#include "query/process_tree.h"
#include "text/text.h"
#include "text/units.h"

enum {
    MOST_ROWS = 20,
    MOST_LEVELS = 16, /* Of indentation. */
    COMMAND_WIDTH = 40,
    SIGNAL_STATUS = 128,
};

static struct nsp_process_tree tree_of(const struct nsp_view *view)
{
    const struct nsp_catalog *catalog = view->summary->catalog;
    const struct nsp_trace_window *window = &catalog->window;
    return nsp_process_tree_of(catalog, window->start_step,
                               window->reason ? window->end_step : UINT64_MAX);
}

static double ns_of(const struct nsp_view *view, uint64_t step)
{
    return (double)step * view->summary->step_ns;
}

static void add_end(struct nsp_table *table, const struct nsp_view *view,
                    const struct nsp_process_event *end)
{
    nsp_table_add(table, end ? nsp_format_time(ns_of(view, end->step)).text : "");
    bool killed = end && end->kind == NSP_PROCESS_IS_KILLED;
    const char *signal_name = killed && end->value ? sigabbrev_np((int)end->value) : NULL;
    NSP_AUTO_FREE char *status = signal_name ? nsp_format("SIG%s", signal_name)
                                 : killed    ? nsp_strdup("killed")
                                 : end       ? nsp_format("%u", end->value)
                                             : nsp_strdup("");
    nsp_table_add(table, status);
}

/* `is_last` is that of the row and its ancestors, by depth. */
static void add_command(struct nsp_table *table, const struct nsp_terminal *terminal,
                        const struct nsp_process_row *row, const bool *is_last)
{
    NSP_AUTO_FREE char *branches = nsp_strdup("");
    uint32_t depth = NSP_MIN(row->depth, MOST_LEVELS);
    for (uint32_t level = 1; level <= depth; level++)
        nsp_text_append(&branches, "", "%s",
                        nsp_terminal_branch(terminal, level == depth, is_last[level]));
    NSP_AUTO_FREE char *command = NULL;
    NSP_EACH (exec, &row->execs)
        nsp_text_append(&command, nsp_terminal_glyph(terminal, " → ", " -> "), "%s",
                        (*exec)->command);
    nsp_table_add_prefixed(table, branches,
                           command      ? command
                           : row->depth ? "(fork)"
                                        : row->inherited);
}

void nsp_info_print_processes(const struct nsp_view *view)
{
    static const struct nsp_column columns[] = {
        {.title = "pid"},
        {.title = "began", .drop_order = 1},
        {.title = "ended", .drop_order = 2},
        {.title = "status"},
        {.title = "process", .kind = NSP_COLUMN_NAME, .wanted_width = COMMAND_WIDTH},
    };
    NSP_CLEANUP(nsp_process_tree_release) struct nsp_process_tree tree = tree_of(view);
    if (!tree.count || (tree.count == 1 && tree.items[0].execs.count < 2))
        return;
    size_t shown = view->all ? tree.count : NSP_MIN(tree.count, MOST_ROWS);
    struct nsp_table *table = nsp_table_create(&view->terminal, columns, NSP_LENGTH(columns));
    bool is_last[MOST_LEVELS + 1] = {0};
    for (const struct nsp_process_row *row = tree.items; row < tree.items + shown; row++) {
        nsp_table_add_id(table, row->pid);
        nsp_table_add(table, nsp_format_time(ns_of(view, row->start_step)).text);
        add_end(table, view, row->end);
        is_last[NSP_MIN(row->depth, MOST_LEVELS)] = row->is_last;
        add_command(table, &view->terminal, row, is_last);
    }
    nsp_table_finish(table);
    if (shown < tree.count)
        nsp_terminal_say(&view->terminal, NSP_STYLE_PLAIN,
                         "Hid %s more of the processes; --all shows every one.",
                         nsp_format_count(tree.count - shown).text);
    nsp_terminal_blank_line(&view->terminal);
}

void nsp_info_write_processes(const struct nsp_view *view, struct nsp_json *json)
{
    NSP_CLEANUP(nsp_process_tree_release) struct nsp_process_tree tree = tree_of(view);
    nsp_json_begin_array(json, "processes");
    NSP_EACH (row, &tree) {
        struct nsp_process_event end = row->end ? *row->end : (struct nsp_process_event){0};
        bool killed = end.kind == NSP_PROCESS_IS_KILLED;
        nsp_json_begin_object(json, NULL);
        nsp_json_integer(json, "pid", row->pid);
        nsp_json_optional(json, "parent", row->parent_pid, row->parent_pid);
        nsp_json_string(json, "command", nsp_process_command(row));
        nsp_json_time(json, "start_ns", true, ns_of(view, row->start_step));
        nsp_json_time(json, "end_ns", row->end, ns_of(view, end.step));
        nsp_json_optional(json, "status", row->end && (!killed || end.value),
                          (uint64_t)end.value + (killed ? SIGNAL_STATUS : 0));
        nsp_json_bool(json, "killed", killed);
        nsp_json_begin_array(json, "execs");
        NSP_EACH (exec, &row->execs) {
            nsp_json_begin_object(json, NULL);
            nsp_json_time(json, "time_ns", true, ns_of(view, (*exec)->step));
            nsp_json_string(json, "command", (*exec)->command);
            nsp_json_end_object(json);
        }
        nsp_json_end_array(json);
        nsp_json_end_object(json);
    }
    nsp_json_end_array(json);
}
