#include "cli/record/top_output.h"

#include <errno.h>
#include <math.h>
#include <sys/ioctl.h>

#include "base/vector.h"
#include "cli/output/table.h"
#include "text/json.h"
#include "text/text.h"
#include "text/units.h"

enum {
    ROWS_IN_A_PIPE = 20,
    LINES_BESIDE_ROWS = 7
};

static double value_of(const struct nsp_glimpse_row *row, enum nsp_top_key key)
{
    const double values[NSP_TOP_KEYS] = {row->total_ns, (double)row->calls, row->p50_ns,
                                         row->p99_ns, row->max_ns};
    return values[key];
}

static int by_key(const void *left, const void *right, void *top)
{
    const struct nsp_glimpse_row *a = *(const struct nsp_glimpse_row *const *)left;
    const struct nsp_glimpse_row *b = *(const struct nsp_glimpse_row *const *)right;
    enum nsp_top_key key = ((const struct nsp_top *)top)->key;
    int order = NSP_COMPARE(value_of(b, key), value_of(a, key));
    order = order ? order : NSP_COMPARE(b->calls, a->calls);
    return order ? order : strcmp(a->name, b->name);
}

static void print_json(const struct nsp_top *top, const struct nsp_glimpse *glimpse)
{
    /* So deep that it is all one line. */
    struct nsp_json json = {.depth = NSP_JSON_DEEPEST_LINE + 1,
                            .output.stream = top->terminal.stream};
    nsp_json_begin_object(&json, NULL);
    nsp_json_integer(&json, "interval_ns", glimpse->interval_ns);
    nsp_json_time(&json, "overhead_ns", true, glimpse->overhead_ns);
    nsp_json_integer(&json, "lost_events", glimpse->lost_events);
    nsp_json_integer(&json, "functions_traced", glimpse->functions_traced);
    nsp_json_integer(&json, "functions_unpatched", glimpse->functions_unpatched);
    nsp_json_begin_array(&json, "functions");
    for (size_t i = 0; i < glimpse->row_count; i++) {
        const struct nsp_glimpse_row *row = glimpse->rows[i];
        nsp_json_begin_object(&json, NULL);
        nsp_json_string(&json, "name", row->name);
        nsp_json_string(&json, "module", row->module);
        nsp_json_integer(&json, "calls", row->calls);
        nsp_json_time(&json, "total_ns", row->timed, row->total_ns);
        nsp_json_time(&json, "p50_ns", row->timed, row->p50_ns);
        nsp_json_time(&json, "p99_ns", row->timed, row->p99_ns);
        nsp_json_time(&json, "max_ns", row->timed, row->max_ns);
        nsp_json_bool(&json, "unpatched", row->unpatched);
        nsp_json_end_object(&json);
    }
    nsp_json_end_array(&json);
    nsp_json_end_object(&json);
    nsp_output_text(&json.output, "\n");
    nsp_output_flush(&json.output);
}

static void print_heading(const struct nsp_top *top, const struct nsp_glimpse *glimpse)
{
    NSP_AUTO_FREE char *text = nsp_format("Process %d, the last %s: %s function%s traced", top->pid,
                                          nsp_format_time((double)glimpse->interval_ns).text,
                                          nsp_format_count(glimpse->functions_traced).text,
                                          nsp_plural(glimpse->functions_traced));
    if (glimpse->functions_unpatched)
        nsp_text_append(&text, ", ", "%s unpatched for the budget",
                        nsp_format_count(glimpse->functions_unpatched).text);
    nsp_text_append(&text, "; ", "hooks took an estimated %s of a CPU",
                    nsp_format_share(glimpse->overhead_ns, (double)glimpse->interval_ns).text);
    nsp_terminal_say(&top->terminal, NSP_STYLE_BOLD, "%s", text);
    if (glimpse->lost_events)
        nsp_terminal_say(
            &top->terminal, NSP_STYLE_WARNING, "Lost %s event%s, so some calls are missing.",
            nsp_format_count(glimpse->lost_events).text, nsp_plural(glimpse->lost_events));
}

static void add_row(struct nsp_table *table, const struct nsp_glimpse_row *row, double seconds)
{
    nsp_table_add(table, nsp_format_count((uint64_t)llround((double)row->calls / seconds)).text);
    const double times[] = {row->total_ns / seconds, row->p50_ns, row->p99_ns, row->max_ns};
    for (size_t i = 0; i < NSP_LENGTH(times); i++)
        nsp_table_add(table, row->timed ? nsp_format_time(times[i]).text : "-");
    nsp_table_add(table, row->name);
    nsp_table_add(table, row->unpatched ? "now unpatched" : "");
    nsp_table_add(table, row->module);
}

/* Clears a terminal, whose size may have changed. Returns how many rows to show. */
static size_t start_screen(struct nsp_top *top)
{
    FILE *stream = top->terminal.stream;
    struct winsize size = {0};
    if (ioctl(fileno(stream), TIOCGWINSZ, &size) < 0 || !size.ws_row) {
        if (top->tables)
            nsp_terminal_blank_line(&top->terminal);
        return top->rows ? top->rows : ROWS_IN_A_PIPE;
    }
    top->terminal.width = size.ws_col;
    fputs(top->tables ? "\033[H\033[J" : "\033[H\033[2J", stream);
    return top->rows ? top->rows : (size_t)NSP_MAX(size.ws_row - LINES_BESIDE_ROWS, 1);
}

static void print_table(struct nsp_top *top, const struct nsp_glimpse *glimpse)
{
    static const struct nsp_column columns[] = {
        {.title = "calls/s"},
        {.title = "time/s"},
        {.title = "p50"},
        {.title = "p99"},
        {.title = "max", .drop_order = 1},
        {.title = "function", .kind = NSP_COLUMN_NAME, .wanted_width = 24},
        {.kind = NSP_COLUMN_TEXT, .style = NSP_STYLE_WARNING},
        {.title = "module", .kind = NSP_COLUMN_TEXT, .style = NSP_STYLE_DIM, .drop_order = 2}};
    size_t count = start_screen(top);
    count = NSP_MIN(count, glimpse->row_count);
    print_heading(top, glimpse);
    nsp_terminal_blank_line(&top->terminal);
    if (!count) {
        nsp_terminal_say(&top->terminal, NSP_STYLE_PLAIN, "No traced function was called.");
        return;
    }
    struct nsp_table *table = nsp_table_create(&top->terminal, columns, NSP_LENGTH(columns));
    for (size_t i = 0; i < count; i++)
        add_row(table, glimpse->rows[i], (double)glimpse->interval_ns / 1e9);
    nsp_table_finish(table);
    if (count < glimpse->row_count)
        nsp_terminal_say(&top->terminal, NSP_STYLE_DIM, "and %s more",
                         nsp_format_count(glimpse->row_count - count).text);
}

bool nsp_top_show(void *context, struct nsp_glimpse *glimpse)
{
    struct nsp_top *top = context;
    if (glimpse->row_count)
        qsort_r(glimpse->rows, glimpse->row_count, sizeof(void *), by_key, top);
    if (top->json)
        print_json(top, glimpse);
    else
        print_table(top, glimpse);
    top->tables++;
    if (fflush(top->terminal.stream) == 0 && !ferror(top->terminal.stream))
        return true;
    top->write_error = errno;
    return false;
}
