/* `nanospan report`: a row for each function. */
#include "cli/command.h"
#include "cli/exclusions.h"
#include "cli/notices.h"
#include "cli/rows.h"
#include "text/names.h"
#include "text/text.h"
#include "text/units.h"

static const char help[] =
    "Usage: nanospan report [OPTIONS] [FILE]\n"
    "\n"
    "Lists the functions that ran, with their calls and times summed over threads.\n"
    "FILE is " NSP_DEFAULT_TRACE " by default.\n"
    "\n"
    "Options:\n"
    "  -s, --sort KEY       self (default), total, calls, p50, p99, max, name, or\n"
    "                       overhead: what tracing the function cost\n"
    "  -n, --top N          Show the first N functions (default 25)\n"
    "      --all            Show every function\n"
    "      --skipped        List the functions that could not be traced, and why\n" NSP_VIEW_HELP
    "\n" NSP_FILTER_HELP "\n"
    "Columns and marks:\n"
    "  share     Of the time; of the calls or the overhead if sorted by them\n" NSP_ROWS_HELP "\n"
    "Examples:\n"
    "  nanospan report                      Where the time went\n"
    "  nanospan report --sort calls -n 10   The ten most called functions\n"
    "  nanospan report --sort p99 run.data  The slowest calls in another trace\n"
    "  nanospan report --json | jq '.functions[0]'\n";

enum {
    DEFAULT_TOP = 25,
    NAME_WIDTH = 28,
    OPTION_SKIPPED = NSP_VIEW_OWN_OPTION,
};

static const struct sort_key {
    const char *name;
    enum nsp_field field;
    enum nsp_field share; /* Percentiles do not add up to a whole. */
} sort_keys[] = {
    {"self", NSP_FIELD_SELF, NSP_FIELD_SELF},
    {"total", NSP_FIELD_TOTAL, NSP_FIELD_TOTAL},
    {"calls", NSP_FIELD_CALLS, NSP_FIELD_CALLS},
    {"p50", NSP_FIELD_P50, NSP_FIELD_SELF},
    {"p99", NSP_FIELD_P99, NSP_FIELD_SELF},
    {"max", NSP_FIELD_MAX, NSP_FIELD_SELF},
    {"overhead", NSP_FIELD_OVERHEAD, NSP_FIELD_OVERHEAD},
    {"name", NSP_FIELD_NAME, NSP_FIELD_SELF},
};

struct settings {
    const struct sort_key *sort;
    uint64_t top;
    bool skipped;
};

static struct nsp_error *take_sort_key(struct settings *settings, const char *name)
{
    NSP_AUTO_FREE char *known = NULL;
    for (size_t i = 0; i < NSP_LENGTH(sort_keys); i++) {
        if (!strcmp(name, sort_keys[i].name)) {
            settings->sort = &sort_keys[i];
            return NULL;
        }
        nsp_text_append(&known, ", ", "%s", sort_keys[i].name);
    }
    return nsp_error_create("'%s' is not one of %s", name, known);
}

static struct nsp_error *take_option(void *opaque, int option, const char *value)
{
    struct settings *settings = opaque;
    switch (option) {
    case 's':
        return take_sort_key(settings, value);
    case 'n':
        NSP_TRY(nsp_parse_count(value, &settings->top));
        return settings->top ? NULL : nsp_error_create("must be at least 1; --all shows every row");
    default:
        settings->skipped = true;
        return NULL;
    }
}

/* Sorted in place of the rows, which are large. */
struct rank {
    double value;
    const char *name; /* Only when sorting by it, since demangling is slow. */
    const struct nsp_function_row *row;
};

struct ranks NSP_VECTOR(struct rank);

static int by_rank(const void *left, const void *right)
{
    const struct rank *a = left, *b = right;
    int order = a->name ? strcmp(a->name, b->name) : NSP_COMPARE(b->value, a->value);
    if (!order)
        order = NSP_COMPARE(b->row->figures.calls, a->row->figures.calls);
    return order ? order : NSP_COMPARE(a->row->function, b->row->function);
}

static struct ranks rank_functions(struct nsp_view *view, const struct nsp_function_rows *functions,
                                   enum nsp_field field)
{
    struct ranks ranks = {0};
    NSP_RESERVE(&ranks, functions->count);
    NSP_EACH (row, functions) {
        NSP_PUSH(
            &ranks,
            {.value = nsp_field_value(&row->figures, field),
             .name = field == NSP_FIELD_NAME ? nsp_trace_name(view->trace, row->function) : NULL,
             .row = row});
    }
    NSP_SORT(&ranks, by_rank);
    return ranks;
}

/* Over the ranks from `first` on. */
static double sum_of(const struct ranks *ranks, size_t first, enum nsp_field field)
{
    double sum = 0;
    for (size_t i = first; i < ranks->count; i++) {
        double value = nsp_field_value(&ranks->items[i].row->figures, field);
        sum += NSP_MAX(value, 0);
    }
    return sum;
}

static struct nsp_rows_layout lay_out(const struct sort_key *sort, const struct ranks *ranks,
                                      size_t shown)
{
    static const struct nsp_rows_layout usual = {
        .columns = {{NSP_FIELD_SHARE, 1},
                    {NSP_FIELD_BAR, 2},
                    {NSP_FIELD_SELF, 0},
                    {NSP_FIELD_SELF_ERROR, 3},
                    {NSP_FIELD_TOTAL, 0},
                    {NSP_FIELD_TOTAL_ERROR, 4},
                    {NSP_FIELD_CALLS, 0},
                    {NSP_FIELD_P50, 6},
                    {NSP_FIELD_P99, 5},
                    {NSP_FIELD_MAX, 9},
                    {NSP_FIELD_OVERHEAD, 0},
                    {NSP_FIELD_MARKS, 0},
                    {NSP_FIELD_NAME, 0},
                    {NSP_FIELD_SOURCE, 7},
                    {NSP_FIELD_MODULE, 8}},
    };
    struct nsp_rows_layout layout = {.name_width = NAME_WIDTH, .share = sort->share};
    for (size_t i = 0; i < NSP_FIELDS; i++) {
        bool is_key = usual.columns[i].field == sort->field;
        if (usual.columns[i].field == NSP_FIELD_OVERHEAD && !is_key)
            continue;
        layout.columns[layout.count] = usual.columns[i];
        layout.columns[layout.count++].drop_order = is_key ? 0 : usual.columns[i].drop_order;
    }

    /* Totals overlap, so their whole is the self times' sum. */
    layout.whole = sum_of(ranks, 0, sort->share == NSP_FIELD_TOTAL ? NSP_FIELD_SELF : sort->share);
    for (size_t i = 0; i < shown; i++) {
        double value = nsp_field_value(&ranks->items[i].row->figures, sort->share);
        layout.full_bar = NSP_MAX(layout.full_bar, value);
    }
    if (sort->share == NSP_FIELD_TOTAL)
        layout.whole = NSP_MAX(layout.whole, layout.full_bar);
    return layout;
}

static void print_functions(struct nsp_view *view, const struct settings *settings,
                            const struct ranks *ranks)
{
    size_t shown = view->all ? ranks->count : NSP_MIN(ranks->count, settings->top);
    struct nsp_rows_layout layout = lay_out(settings->sort, ranks, shown);
    struct nsp_rows rows;
    nsp_rows_init(&rows, view, &layout);
    for (size_t i = 0; i < shown; i++)
        nsp_rows_expect(&rows, ranks->items[i].row->function);
    for (size_t i = 0; i < shown; i++) {
        const struct nsp_function_row *row = ranks->items[i].row;
        nsp_rows_add(&rows, &(struct nsp_row){.function = row->function, .figures = &row->figures});
    }
    nsp_rows_finish(&rows);

    size_t hidden = ranks->count - shown;
    if (hidden)
        nsp_terminal_say(
            &view->terminal, NSP_STYLE_PLAIN,
            "Hid %s more function%s, with %s of the self time; --all or -n N shows more.",
            nsp_format_count(hidden).text, nsp_plural(hidden),
            nsp_format_share(sum_of(ranks, shown, NSP_FIELD_SELF), sum_of(ranks, 0, NSP_FIELD_SELF))
                .text);
}

static void print_exclusions(const struct nsp_view *view, const struct nsp_exclusions *exclusions)
{
    NSP_AUTO_FREE char *options = NULL;
    NSP_EACH (pattern, &exclusions->patterns) {
        NSP_AUTO_FREE char *word = nsp_shell_quote(*pattern);
        nsp_text_append(&options, " ", "-x %s", word);
    }
    if (!options)
        return;
    nsp_terminal_say(&view->terminal, NSP_STYLE_PLAIN,
                     "For sharper times, remove %s of that overhead by recording with:",
                     nsp_format_share(exclusions->saved_ns, exclusions->whole_ns).text);
    nsp_terminal_line(&view->terminal, NSP_STYLE_ACCENT, "  %s", options);
}

static void print_skipped(const struct nsp_view *view)
{
    static const struct nsp_column columns[] = {
        {.title = "function", .kind = NSP_COLUMN_NAME},
        {.title = "module", .kind = NSP_COLUMN_TEXT, .style = NSP_STYLE_DIM},
        {.title = "why it was not traced", .kind = NSP_COLUMN_TEXT},
    };
    const struct nsp_catalog *catalog = view->summary->catalog;
    /* Reasons are sentences, which would leave the names no room: let long lines wrap. */
    struct nsp_terminal unlimited = view->terminal;
    unlimited.width = 0;
    struct nsp_table *table = nsp_table_create(&unlimited, columns, NSP_LENGTH(columns));
    NSP_EACH (skipped, &catalog->skipped) {
        NSP_AUTO_FREE char *name = nsp_name_plain(skipped->symbol);
        nsp_table_add(table, name);
        nsp_table_add(table, catalog->modules.count > 1
                                 ? nsp_trace_module_name(view->trace, skipped->module)
                                 : "");
        nsp_table_add(table, skipped->reason);
    }
    nsp_table_print(table);
    nsp_table_destroy(table);
    if (!catalog->skipped.count)
        nsp_terminal_say(&view->terminal, NSP_STYLE_PLAIN, "No function was skipped.");
    nsp_terminal_blank_line(&view->terminal);
}

static void write_function(struct nsp_view *view, struct nsp_json *json,
                           const struct nsp_function_row *row)
{
    const struct nsp_trace_function *function =
        &view->summary->catalog->functions.items[row->function];
    NSP_AUTO_FREE char *typed_name = nsp_name_typed(function->symbol);
    nsp_json_begin_object(json, NULL);
    nsp_row_write_json(view, json,
                       &(struct nsp_row){.function = row->function, .figures = &row->figures});
    nsp_json_time(json, "hook_cost_ns", true, row->figures.hook_cost_ns);
    nsp_json_integer(json, "id", row->function);
    nsp_json_string(json, "mangled_name", function->symbol);
    nsp_json_string(json, "typed_name", typed_name);
    nsp_json_integer(json, "address", function->address);
    nsp_json_string(json, "file", *function->file ? function->file : NULL);
    nsp_json_optional(json, "line", function->line, function->line);
    nsp_json_end_object(json);
}

static void write_skipped(const struct nsp_view *view, struct nsp_json *json,
                          const struct nsp_trace_skipped *skipped)
{
    NSP_AUTO_FREE char *name = nsp_name_plain(skipped->symbol);
    nsp_json_begin_object(json, NULL);
    nsp_json_string(json, "name", name);
    nsp_json_string(json, "module", nsp_trace_module_name(view->trace, skipped->module));
    nsp_json_string(json, "reason", skipped->reason);
    nsp_json_string(json, "mangled_name", skipped->symbol);
    nsp_json_end_object(json);
}

static void write_json(struct nsp_view *view, const struct ranks *ranks,
                       const struct nsp_exclusions *exclusions)
{
    const struct nsp_catalog *catalog = view->summary->catalog;
    struct nsp_json json;
    nsp_view_begin_json(view, &json);
    nsp_json_begin_array(&json, "suggested_exclusions");
    NSP_EACH (pattern, &exclusions->patterns)
        nsp_json_string(&json, NULL, *pattern);
    nsp_json_end_array(&json);
    nsp_json_begin_array(&json, "functions");
    NSP_EACH (rank, ranks)
        write_function(view, &json, rank->row);
    nsp_json_end_array(&json);
    nsp_json_begin_array(&json, "skipped");
    NSP_EACH (skipped, &catalog->skipped)
        write_skipped(view, &json, skipped);
    nsp_json_end_array(&json);
    nsp_json_end_object(&json);
}

static struct nsp_error *show(struct nsp_view *view, void *opaque)
{
    const struct settings *settings = opaque;
    NSP_AUTO_VECTOR struct nsp_function_rows functions =
        nsp_trace_functions(view->trace, view->times);
    NSP_AUTO_VECTOR struct ranks ranks = rank_functions(view, &functions, settings->sort->field);
    NSP_CLEANUP(nsp_exclusions_deinit)
    struct nsp_exclusions exclusions = nsp_exclusions_choose(view, &functions);
    if (view->json) {
        write_json(view, &ranks, &exclusions);
        return NULL;
    }

    nsp_view_print_heading(view);
    if (settings->skipped)
        print_skipped(view);
    else if (ranks.count)
        print_functions(view, settings, &ranks);
    nsp_notices_print(view, NSP_NOTICE_REMARK);
    if (!settings->skipped)
        print_exclusions(view, &exclusions);
    return NULL;
}

int nsp_command_report(int argc, char **argv)
{
    static const struct option options[] = {
        {"sort", required_argument, NULL, 's'},
        {"top", required_argument, NULL, 'n'},
        {"skipped", no_argument, NULL, OPTION_SKIPPED},
        {0},
    };
    static const struct nsp_view_command command = {.help = help,
                                                    .short_options = "s:n:",
                                                    .long_options = options,
                                                    .needs = NSP_NEED_FUNCTIONS,
                                                    .take_option = take_option,
                                                    .show = show};
    struct settings settings = {.sort = &sort_keys[0], .top = DEFAULT_TOP};
    return nsp_view_run(&command, &settings, argc, argv);
}
