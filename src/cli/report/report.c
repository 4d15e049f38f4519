/* `nanospan report`: a row for each function, module, file, thread or line. */
#include "cli/command.h"
#include "cli/output/notices.h"
#include "cli/report/exclusions.h"
#include "cli/report/report_details.h"
#include "cli/report/report_groups.h"
#include "cli/report/report_lines.h"
#include "cli/report/report_parallel.h"
#include "query/samples/samples.h"
#include "text/names.h"
#include "text/text.h"
#include "text/units.h"

static const char help[] =
    "Usage: nanospan report [OPTIONS] [FILE]\n"
    "\n"
    "Lists the functions that ran, with their calls and times, or their samples.\n"
    "With -f, adds the callers, callees and durations of the functions that match,\n"
    "whose figures stay as they are. FILE is " NSP_DEFAULT_TRACE " by default.\n"
    "\n"
    "Options:\n"
    "      --by WHAT        A row for each function (default), module, file, thread\n"
    "                       or, of samples or instructions, line\n"
    "  -s, --sort KEY       self (default), total, calls, p50, p99, max, off-cpu,\n"
    "                       name, or overhead: what tracing the function cost\n"
    "  -n, --top N          Show the first N rows (default 25)\n"
    "      --all            Show every row, and with -f every function's details\n"
    "      --parallel       For MPI, OpenMP and CUDA: computation and waiting by\n"
    "                       rank and thread, efficiency, messages and late senders\n"
    "      --skipped        List the functions that could not be traced, and why\n" NSP_SAMPLES_HELP
        NSP_VIEW_HELP "\n" NSP_FILTER_HELP "\n"
    "Columns and marks:\n"
    "  share     Of the time, or of the sort key where that adds up\n"
    "  off CPU   The part of the total spent blocked or preempted\n"
    "  self off  The part of the self time spent blocked or preempted\n" NSP_ROWS_HELP
    "  +         The total may be too low, since rare call paths were folded\n"
    "\n"
    "Examples:\n"
    "  nanospan report                      Where the time went\n"
    "  nanospan report -f parse             Who called it, and how long calls took\n"
    "  nanospan report --by file            The time in each source file\n"
    "  nanospan report --sort calls -n 10   The ten most called functions\n"
    "  nanospan report --sort p99 run.data  The slowest calls in another trace\n"
    "  nanospan report --json | jq '.functions[0]'\n";

enum {
    DEFAULT_TOP = 25,
    DEFAULT_TOP_EDGES = 10,
    DETAILED_FUNCTIONS = 3,
    OPTION_SKIPPED = NSP_VIEW_OWN_OPTION,
    OPTION_BY,
    OPTION_PARALLEL,
};

enum subject {
    BY_FUNCTION,
    BY_MODULE,
    BY_FILE,
    BY_THREAD,
    BY_LINE,
};

static const char *const subjects[] = {"function", "module", "file", "thread", "line"};

struct settings {
    enum subject by;
    const struct nsp_sort_key *sort;
    uint64_t top; /* 0 if not given. */
    struct nsp_globs functions;
    bool skipped, parallel;
    struct nsp_line_counts lines; /* Once counted. */
};

static struct nsp_error *take_subject(struct settings *settings, const char *name)
{
    for (size_t i = 0; i < NSP_LENGTH(subjects); i++) {
        if (!strcmp(name, subjects[i])) {
            settings->by = (enum subject)i;
            return NULL;
        }
    }
    return nsp_error_create("'%s' is not function, module, file, thread or line", name);
}

static struct nsp_error *take_option(void *opaque, int option, const char *value)
{
    struct settings *settings = opaque;
    switch (option) {
    case OPTION_BY:
        return take_subject(settings, value);
    case OPTION_PARALLEL:
        settings->parallel = true;
        return NULL;
    case 'f':
        return nsp_globs_add(&settings->functions, value);
    case 's':
        return nsp_sort_key_find(value, &settings->sort);
    case 'n':
        return nsp_parse_top(value, &settings->top);
    default:
        settings->skipped = true;
        return NULL;
    }
}

static struct nsp_error *prepare_parallel(struct nsp_view *view, const struct settings *settings)
{
    const struct nsp_filter *filter = &view->filter;
    if (settings->by || settings->sort || settings->skipped || settings->functions.count ||
        filter->excluded.count || filter->under.count || filter->depth || filter->min_ns)
        return nsp_error_create("--parallel shows no functions, and its only filters are --from, "
                                "--to, --rank, --pid and --thread");
    view->needs = NSP_NEED_TIMELINE;
    view->times = NSP_TIMES_RAW; /* One thread's overhead is another's waiting. */
    nsp_view_refuse_samples(view);
    return NULL;
}

static struct nsp_error *prepare(struct nsp_view *view, void *opaque)
{
    struct settings *settings = opaque;
    if (settings->parallel)
        return prepare_parallel(view, settings);
    if (!settings->sort)
        NSP_TRY(nsp_sort_key_find(NULL, &settings->sort));
    if (settings->by == BY_FUNCTION) {
        view->needs |= settings->functions.count ? NSP_NEED_TREE : 0;
        view->sample_flags |= NSP_SAMPLES_BESIDE;
        return NULL;
    }
    enum nsp_field key = settings->sort->field;
    view->sample_flags |= settings->by == BY_LINE ? NSP_SAMPLES_PREFERRED : 0;
    if (key == NSP_FIELD_P50 || key == NSP_FIELD_P99 || key == NSP_FIELD_MAX ||
        (settings->by == BY_LINE && key != NSP_FIELD_SELF))
        return nsp_error_create("a %s has no %s to sort by", subjects[settings->by],
                                settings->sort->name);
    if (settings->by != BY_LINE)
        view->needs |= settings->by == BY_THREAD ? NSP_NEED_THREADS : NSP_NEED_TREE;
    else if (!view->json) /* Figures by function would take a second pass. */
        view->needs = NSP_NEED_TIMELINE;
    /* There is no function's row to add details to, so -f is the usual filter. */
    NSP_EACH (glob, &settings->functions)
        NSP_TRY(nsp_filter_add(&view->filter, "function", glob->text));
    nsp_globs_deinit(&settings->functions);
    return NULL;
}

static void add_skipped(struct nsp_table *table, const struct nsp_view *view, const char *symbol,
                        uint32_t module, const char *reason)
{
    NSP_AUTO_FREE char *name = nsp_name_plain(symbol);
    nsp_table_add(table, name);
    nsp_table_add(table, view->summary->catalog->modules.count > 1
                             ? nsp_trace_module_name(view->trace, module)
                             : "");
    nsp_table_add(table, reason);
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
    NSP_EACH (skipped, &catalog->skipped)
        add_skipped(table, view, skipped->symbol, skipped->module, skipped->reason);
    size_t rows = catalog->skipped.count;
    for (uint32_t i = 0; i < catalog->functions.count; i++) {
        const struct nsp_trace_function *function = &catalog->functions.items[i];
        if (!function->unpatched_step)
            continue;
        NSP_AUTO_FREE char *reason = nsp_format(
            "it was unpatched at %s, for the budget",
            nsp_format_time((double)function->unpatched_step * view->summary->step_ns).text);
        add_skipped(table, view, function->symbol, function->module, reason);
        rows++;
    }
    nsp_table_finish(table);
    if (!rows)
        nsp_terminal_say(&view->terminal, NSP_STYLE_PLAIN, "No function was skipped.");
    nsp_terminal_blank_line(&view->terminal);
}

static void write_function(struct nsp_view *view, struct nsp_json *json,
                           const struct nsp_function_row *row, const struct nsp_edges *edges)
{
    const struct nsp_trace_function *function =
        &view->summary->catalog->functions.items[row->function];
    NSP_AUTO_FREE char *typed_name = nsp_name_typed(function->symbol);
    nsp_json_begin_object(json, NULL);
    nsp_row_write_json(view, json,
                       &(struct nsp_row){.function = row->function, .figures = &row->figures});
    nsp_json_time(json, "hook_cost_ns", !row->figures.of_samples, row->figures.hook_cost_ns);
    nsp_json_integer(json, "id", row->function);
    nsp_json_string(json, "mangled_name", function->symbol);
    nsp_json_string(json, "typed_name", typed_name);
    nsp_json_integer(json, "address", function->address);
    nsp_json_string(json, "file", *function->file ? function->file : NULL);
    nsp_json_optional(json, "line", function->line, function->line);
    nsp_json_time(json, "unpatched_ns", function->unpatched_step,
                  (double)function->unpatched_step * view->summary->step_ns);
    if (edges->of)
        nsp_details_write_json(view, json, row, edges);
    nsp_json_end_object(json);
}

static void print_details(const struct nsp_ranking_table *ranking, const struct nsp_edges *edges,
                          uint64_t top)
{
    struct nsp_view *view = ranking->view;
    size_t count = ranking->ranks.count;
    size_t shown = view->all ? count : NSP_MIN(NSP_MIN(count, ranking->top), DETAILED_FUNCTIONS);
    if (!view->all && count > ranking->top)
        nsp_terminal_blank_line(&view->terminal);
    for (size_t i = 0; i < shown; i++)
        nsp_details_print(view, ranking->ranks.items[i].source, edges, top);
    if (shown < count)
        nsp_terminal_say(&view->terminal, NSP_STYLE_PLAIN,
                         "Hid the details of %s more function%s; --all shows them.",
                         nsp_format_count(count - shown).text, nsp_plural(count - shown));
    if (!count)
        nsp_terminal_say(&view->terminal, NSP_STYLE_PLAIN,
                         "No %s of those functions passes the other filters.",
                         view->summary->of_samples ? "sample" : "call");
}

/* Prints them, or writes them to `json` if it is given. `matches` is NULL for all, without details.
 */
static void report_functions(struct nsp_ranking_table *ranking, const struct settings *settings,
                             const struct nsp_function_rows *functions, const bool *matches,
                             struct nsp_json *json)
{
    struct nsp_view *view = ranking->view;
    NSP_EACH (row, functions) {
        double part = nsp_field_value(&row->figures, settings->sort->whole);
        if (!matches || matches[row->function])
            NSP_PUSH(&ranking->ranks,
                     {.row = {.function = row->function, .figures = &row->figures}, .source = row});
        else
            ranking->others += NSP_MAX(part, 0);
    }
    nsp_ranking_sort(ranking);
    NSP_CLEANUP(nsp_edges_deinit) struct nsp_edges edges = {0};
    bool has_details = matches && view->summary == &view->trace->summary;
    if (has_details)
        edges = nsp_edges_find(&view->trace->tree, matches, view->summary, view->times);
    if (json) {
        nsp_json_begin_array(json, "functions");
        NSP_EACH (rank, &ranking->ranks)
            write_function(view, json, rank->source, &edges);
        nsp_json_end_array(json);
        return;
    }
    nsp_ranking_print(ranking);
    if (has_details)
        print_details(ranking, &edges, settings->top ? settings->top : DEFAULT_TOP_EDGES);
}

static void report(struct nsp_view *view, const struct settings *settings, enum subject by,
                   const struct nsp_function_rows *functions, const bool *matches,
                   struct nsp_json *json)
{
    struct nsp_ranking_table ranking = {.view = view,
                                        .sort = settings->sort,
                                        .top = settings->top ? settings->top : DEFAULT_TOP,
                                        .noun = "function"};
    if (by == BY_FUNCTION)
        report_functions(&ranking, settings, functions, matches, json);
    else if (by == BY_LINE)
        nsp_report_lines(view, &settings->lines, ranking.top, json);
    else if (by == BY_THREAD)
        nsp_report_threads(&ranking, json);
    else
        nsp_report_groups(&ranking, by == BY_FILE ? NSP_GROUP_BY_FILE : NSP_GROUP_BY_MODULE,
                          functions, json);
    NSP_RELEASE(&ranking.ranks);
}

static void write_json(struct nsp_view *view, const struct settings *settings,
                       const struct nsp_function_rows *functions, const bool *matches,
                       const struct nsp_exclusions *exclusions)
{
    struct nsp_json json;
    nsp_view_begin_json(view, &json);
    nsp_json_begin_array(&json, "suggested_exclusions");
    NSP_EACH (pattern, &exclusions->patterns)
        nsp_json_string(&json, NULL, *pattern);
    nsp_json_end_array(&json);
    if (settings->by != BY_FUNCTION)
        report(view, settings, settings->by, functions, NULL, &json);
    report(view, settings, BY_FUNCTION, functions, matches, &json);
    nsp_json_begin_array(&json, "skipped");
    NSP_EACH (skipped, &view->summary->catalog->skipped)
        nsp_skipped_write_json(view, &json, skipped);
    nsp_json_end_array(&json);
    nsp_json_end_object(&json);
}

static bool sorts_samples(enum nsp_field field)
{
    return field == NSP_FIELD_SELF || field == NSP_FIELD_TOTAL || field == NSP_FIELD_NAME ||
           field == NSP_FIELD_OFF_CPU;
}

/* A second table, for a trace that has both. */
static void print_samples_beside(struct nsp_view *view, const struct settings *settings,
                                 const bool *matches)
{
    const struct nsp_trace_samples *samples = view->trace->samples;
    struct settings own = *settings;
    if (!sorts_samples(own.sort->field))
        nsp_error_destroy(nsp_sort_key_find(NULL, &own.sort));
    NSP_AUTO_VECTOR struct nsp_function_rows functions =
        nsp_figures_of_functions(samples->functions, samples->summary, view->times);
    nsp_terminal_line(&view->terminal, NSP_STYLE_BOLD, "%s sample%s",
                      nsp_format_count(samples->summary->samples).text,
                      nsp_plural(samples->summary->samples));
    view->summary = samples->summary;
    report(view, &own, BY_FUNCTION, &functions, matches, NULL);
    view->summary = &view->trace->summary;
}

static struct nsp_error *show(struct nsp_view *view, void *opaque)
{
    struct settings *settings = opaque;
    if (settings->parallel)
        return nsp_report_parallel(view, settings->top);
    if (view->summary->of_samples && !sorts_samples(settings->sort->field))
        return nsp_error_create("samples have no %s to sort by", settings->sort->name);
    if (settings->sort->field == NSP_FIELD_OFF_CPU && !view->summary->knows_off_cpu)
        return nsp_error_create(
            view->summary->catalog->scheduling && !view->trace->flow_functions &&
                    !view->summary->of_samples
                ? "%s needs a whole timeline to tell time off the CPU under this filter"
                : "%s does not say when threads were off the CPU",
            view->path);
    if (settings->by == BY_LINE)
        NSP_TRY(nsp_report_count_lines(view, &settings->lines));
    NSP_AUTO_FREE bool *matches = NULL;
    if (settings->functions.count)
        NSP_TRY(nsp_trace_match(view->trace, "-f", &settings->functions, &matches));
    NSP_AUTO_VECTOR struct nsp_function_rows functions =
        nsp_trace_functions(view->trace, view->times);
    NSP_CLEANUP(nsp_exclusions_deinit)
    struct nsp_exclusions exclusions = nsp_exclusions_choose(view, &functions);
    bool has_both = view->trace->samples && !view->summary->of_samples;
    if (view->json) {
        if (has_both)
            nsp_add_samples_to_rows(view->trace, &functions);
        write_json(view, settings, &functions, matches, &exclusions);
        return NULL;
    }

    nsp_view_print_heading(view);
    if (settings->skipped)
        print_skipped(view);
    else
        report(view, settings, settings->by, &functions, matches, NULL);
    if (has_both && !settings->skipped)
        print_samples_beside(view, settings, matches);
    nsp_notices_print(view, NSP_NOTICE_REMARK);
    if (!settings->skipped && !matches && settings->by == BY_FUNCTION)
        nsp_exclusions_print(&view->terminal, &exclusions);
    return NULL;
}

int nsp_command_report(int argc, char **argv)
{
    static const struct option options[] = {
        {"by", required_argument, NULL, OPTION_BY},
        {"function", required_argument, NULL, 'f'},
        {"sort", required_argument, NULL, 's'},
        {"top", required_argument, NULL, 'n'},
        {"skipped", no_argument, NULL, OPTION_SKIPPED},
        {"parallel", no_argument, NULL, OPTION_PARALLEL},
        {0},
    };
    static const struct nsp_view_command command = {.help = help,
                                                    .short_options = "s:n:",
                                                    .long_options = options,
                                                    .needs = NSP_NEED_FUNCTIONS,
                                                    .sample_flags = NSP_SAMPLES_ACCEPTED,
                                                    .take_option = take_option,
                                                    .prepare = prepare,
                                                    .show = show};
    struct settings settings = {0};
    int status = nsp_view_run(&command, &settings, argc, argv);
    nsp_globs_deinit(&settings.functions);
    NSP_RELEASE(&settings.lines);
    return status;
}
