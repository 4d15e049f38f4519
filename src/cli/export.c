/* `nanospan export`: a trace in the format of another tool. */
#include "export/export.h"

#include <signal.h>

#include "cli/command.h"
#include "cli/export_file.h"
#include "cli/view.h"
#include "text/units.h"

#define FORMAT_NAMES "perfetto, chrome, csv, pprof, folded, svg or dot"

static const char help[] =
    "Usage: nanospan export [OPTIONS] [FILE]\n"
    "\n"
    "Converts a trace for another tool. FILE is " NSP_DEFAULT_TRACE " by default.\n"
    "\n"
    "Options:\n"
    "  -o, --output OUT      Write this file or pipe, not standard output\n"
    "      --format FORMAT   One of those below; by default, as OUT's extension says\n"
    "      --raw             Times as measured, with the tracing overhead left in\n"
    "      --measure WHAT    Weigh by time, instructions or samples\n"
    "      --samples         Export the samples of a trace that has calls too\n"
    "      --transactions    For csv: a row for each transaction, not each call\n"
    "      --weight WHAT     For folded: self (the default) or calls\n"
    "      --nodes N         For dot: the N largest functions; 0 for all (50)\n"
    "      --warn-size SIZE  For perfetto and chrome: warn if Perfetto's UI will need\n"
    "                        more memory than this; 0 for never (2G)\n"
    "  -h, --help            Show this help\n"
    "\n"
    "Formats:\n"
    "  perfetto  .pftrace  The timeline, for ui.perfetto.dev\n"
    "  chrome    .json     The same as Chrome's trace events, at five times the size\n"
    "  csv       .csv      A row for each call or sample, for DuckDB and spreadsheets\n"
    "  pprof     .pprof    Calls and time by call path, for go tool pprof\n"
    "  folded    .folded   Stacks, for flame graph tools\n"
    "  svg       .svg      A flame graph, to paste in a ticket\n"
    "  dot       .dot      The call graph, for Graphviz\n"
    "\n" NSP_TXN_HELP "\n" NSP_FILTER_HELP "\n"
    "Examples:\n"
    "  nanospan export -t 1us -o slow.pftrace\n"
    "  nanospan export -o flame.svg\n"
    "  nanospan export --format dot --under parse | dot -Tsvg > parse.svg\n";

enum {
    OPTION_FORMAT = NSP_VIEW_OWN_OPTION,
    OPTION_TRANSACTIONS,
    OPTION_WEIGHT,
    OPTION_NODES,
    OPTION_WARN_SIZE,
};

struct settings {
    const struct nsp_export_format *format;
    const char *output;
    struct nsp_export export;
    bool of_transactions, weight_given, nodes_given;
};

static struct nsp_error *take_option(void *opaque, int option, const char *value)
{
    struct settings *settings = opaque;
    switch (option) {
    case 'o':
        settings->output = value;
        return *value ? NULL : nsp_error_create("the name is empty");
    case OPTION_FORMAT:
        settings->format = nsp_export_format_named(value);
        return settings->format ? NULL : nsp_error_create("'%s' is not " FORMAT_NAMES, value);
    case OPTION_TRANSACTIONS:
        settings->of_transactions = true;
        return NULL;
    case OPTION_WEIGHT:
        settings->weight_given = true;
        settings->export.weigh_calls = !strcmp(value, "calls");
        return settings->export.weigh_calls || !strcmp(value, "self")
                   ? NULL
                   : nsp_error_create("'%s' is not self or calls", value);
    case OPTION_NODES:
        settings->nodes_given = true;
        return nsp_parse_count(value, &settings->export.most_nodes);
    default:
        return nsp_parse_size(value, &settings->export.viewer_memory);
    }
}

static struct nsp_error *prepare(struct nsp_view *view, void *opaque)
{
    struct settings *settings = opaque;
    if (!settings->format && settings->output)
        settings->format = nsp_export_format_of_path(settings->output);
    bool of_transactions = settings->of_transactions || view->query.given;
    if (of_transactions && settings->format && settings->format != &nsp_export_csv)
        return nsp_error_create("transactions are only for --format csv");
    if (of_transactions) {
        settings->format = &nsp_export_transactions;
        NSP_TRY(nsp_txn_query_adopt(&view->query, &view->filter));
    }
    if (!settings->format)
        return nsp_error_create("choose a --format: " FORMAT_NAMES);
    if (settings->weight_given && settings->format != &nsp_export_folded)
        return nsp_error_create("--weight is only for --format folded");
    if (settings->nodes_given && settings->format != &nsp_export_dot)
        return nsp_error_create("--nodes is only for --format dot");
    view->needs = settings->format->needs;
    if (of_transactions || settings->export.weigh_calls)
        nsp_view_refuse_samples(view);
    else if (view->needs & NSP_NEED_TIMELINE)
        view->sample_flags |= NSP_SAMPLES_TIMED;
    return NULL;
}

static void remark(void *context, const char *message)
{
    struct nsp_progress_bar *bar = context;
    bool was_running = bar->running;
    nsp_progress_bar_stop(bar);
    nsp_tell(message);
    if (was_running)
        nsp_progress_bar_start(bar);
}

static void warn(void *context, const char *message)
{
    NSP_AUTO_FREE char *warning = nsp_format("warning: %s", message);
    remark(context, warning);
}

static struct nsp_error *show(struct nsp_view *view, void *opaque)
{
    struct settings *settings = opaque;
    const struct nsp_export_format *format = settings->format;
    struct nsp_progress_bar *bar = &view->screen.bar;
    NSP_CLEANUP(nsp_export_file_close) struct nsp_export_file file = {0};
    NSP_TRY(nsp_export_file_open(&file, settings->output, view->path));
    if (format->binary && file.is_terminal)
        return nsp_error_create("%s is a binary format: name a file with -o", format->name);
    if (!file.is_regular) /* Whatever reads it may write to the terminal too. */
        nsp_progress_bar_stop(bar);
    signal(SIGXFSZ, SIG_IGN); /* A limit on file size is then an error like a full disk. */

    struct nsp_export *export = &settings->export;
    export->trace = view->trace;
    export->times = view->times;
    export->stream = file.stream;
    export->query = &view->query;
    export->warn = warn;
    export->remark = remark;
    export->context = bar;
    NSP_CLEANUP(nsp_notices_deinit) struct nsp_notices notices = nsp_export_notices(export, false);
    NSP_EACH (notice, &notices)
        if (notice->warning)
            warn(bar, notice->message);
    bool was_damaged = view->trace->damage;
    NSP_TRY(format->write(export));
    nsp_progress_bar_stop(bar);
    if (view->trace->damage && !was_damaged)
        warn(bar, view->trace->damage);
    NSP_TRY(nsp_export_file_commit(&file));
    NSP_EACH (notice, &notices)
        if (!notice->warning && !format->holds_notices && !file.write_error)
            nsp_tell(notice->message);
    return NULL;
}

int nsp_command_export(int argc, char **argv)
{
    static const struct option options[] = {
        {"output", required_argument, NULL, 'o'},
        {"format", required_argument, NULL, OPTION_FORMAT},
        {"transactions", no_argument, NULL, OPTION_TRANSACTIONS},
        {"weight", required_argument, NULL, OPTION_WEIGHT},
        {"nodes", required_argument, NULL, OPTION_NODES},
        {"warn-size", required_argument, NULL, OPTION_WARN_SIZE},
        {0},
    };
    static const struct nsp_view_command command = {.help = help,
                                                    .short_options = "o:",
                                                    .long_options = options,
                                                    .sample_flags = NSP_SAMPLES_ACCEPTED,
                                                    .writes_file = true,
                                                    .has_query = true,
                                                    .take_option = take_option,
                                                    .prepare = prepare,
                                                    .show = show};
    struct settings settings = {
        .export = {.most_nodes = NSP_USUAL_GRAPH_NODES, .viewer_memory = NSP_VIEWER_MEMORY}};
    return nsp_view_run(&command, &settings, argc, argv);
}
