/* `nanospan export`: a trace in the format of another tool. */
#include <fnmatch.h>

#include "export/export.h"

#include "cli/command.h"
#include "cli/export/export_archive.h"
#include "cli/export/export_file.h"
#include "cli/view.h"
#include "text/units.h"

#define FORMAT_NAMES "perfetto, chrome, csv, pprof, folded, svg, dot, otf2 or paraver"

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
    "  otf2      .otf2     The timeline with messages, for Vampir and others\n"
    "  paraver   .prv      The same for Paraver, with a .pcf and a .row file\n"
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

static struct nsp_error *ask_for_format(const struct nsp_view *view, const char *output)
{
    if (!output && view->path && nsp_export_format_of_path(view->path))
        return nsp_error_create("to write %s, put -o before it", view->path);
    if (output && !fnmatch("*.html", output, 0))
        return nsp_error_create("a page is written by 'nanospan html'");
    return nsp_error_create("choose a --format: " FORMAT_NAMES);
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
        return ask_for_format(view, settings->output);
    if (settings->weight_given && settings->format != &nsp_export_folded)
        return nsp_error_create("--weight is only for --format folded");
    if (settings->nodes_given && settings->format != &nsp_export_dot)
        return nsp_error_create("--nodes is only for --format dot");
    view->needs = settings->format->needs;
    if (settings->format->needs_calls) /* Nothing is left out of their times. */
        view->times = NSP_TIMES_RAW;
    if (of_transactions || settings->export.weigh_calls || settings->format->needs_calls)
        nsp_view_refuse_samples(view);
    else if (view->needs & NSP_NEED_TIMELINE)
        view->sample_flags |= NSP_SAMPLES_TIMED;
    return NULL;
}

static void interrupt_bar(struct nsp_progress_bar *bar, void (*tell)(const char *),
                          const char *message)
{
    bool was_running = bar->running;
    nsp_progress_bar_stop(bar);
    tell(message);
    if (was_running)
        nsp_progress_bar_start(bar);
}

static void remark(void *bar, const char *message)
{
    interrupt_bar(bar, nsp_tell, message);
}

static void warn(void *bar, const char *message)
{
    interrupt_bar(bar, nsp_warn, message);
}

/* `stem` is NULL if the export is a stream. */
static struct nsp_error *write_companions(const struct nsp_export_format *format,
                                          struct nsp_export export, const char *stem)
{
    for (size_t i = 0; i < NSP_LENGTH(format->companions) && format->companions[i].write; i++) {
        const char *extension = format->companions[i].extension;
        NSP_AUTO_FREE char *path =
            stem ? nsp_format("%s%s", stem, extension)
                 : nsp_format("The %s file is left out, as the output has no name.", extension);
        if (!stem) {
            export.warn(export.context, path);
            continue;
        }
        NSP_CLEANUP(nsp_export_file_close) struct nsp_export_file file = {0};
        NSP_TRY(nsp_export_file_open(&file, path, export.trace->path));
        export.stream = file.stream;
        format->companions[i].write(&export);
        NSP_TRY(nsp_export_file_commit(&file));
    }
    return NULL;
}

static struct nsp_error *write_files(struct settings *settings, bool *is_unread)
{
    const struct nsp_export_format *format = settings->format;
    struct nsp_export *export = &settings->export;
    const char *output = settings->output;
    /* A reader finds the companions by the extension, so that is added if it is missing. */
    NSP_AUTO_FREE char *stem =
        format->companions->write && !nsp_export_is_stream(output)
            ? nsp_format("%.*s", (int)nsp_export_stem_length(format, output), output)
            : NULL;
    NSP_AUTO_FREE char *extended =
        stem && !strcmp(stem, output) ? nsp_format("%s%s", stem, format->extensions[0]) : NULL;
    NSP_CLEANUP(nsp_export_file_close) struct nsp_export_file file = {0};
    NSP_TRY(nsp_export_file_open(&file, extended ? extended : output, export->trace->path));
    if (format->binary && file.is_terminal)
        return nsp_error_create("%s is a binary format: name a file with -o", format->name);
    if (!file.is_regular) /* Whatever reads it may write to the terminal too. */
        nsp_progress_bar_stop(export->context);
    export->stream = file.stream;
    NSP_TRY(format->write(export));
    if (!ferror(file.stream))
        NSP_TRY(write_companions(format, *export, stem));
    NSP_TRY(nsp_export_file_commit(&file));
    *is_unread = file.write_error;
    return NULL;
}

/* Those that are not among the `earlier` ones. */
static struct nsp_notices tell_warnings(const struct nsp_export *export,
                                        const struct nsp_notices *earlier)
{
    struct nsp_notices notices = nsp_export_notices(export, false);
    NSP_EACH (notice, &notices) {
        bool is_new = notice->warning;
        NSP_EACH (told, earlier)
            is_new &= strcmp(told->message, notice->message) != 0;
        if (is_new)
            warn(export->context, notice->message);
    }
    return notices;
}

static struct nsp_error *show(struct nsp_view *view, void *opaque)
{
    struct settings *settings = opaque;
    const struct nsp_export_format *format = settings->format;
    struct nsp_export *export = &settings->export;
    export->trace = view->trace;
    export->times = view->times;
    export->query = &view->query;
    export->warn = warn;
    export->remark = remark;
    export->context = &view->screen.bar;
    NSP_CLEANUP(nsp_notices_deinit)
    struct nsp_notices before = tell_warnings(export, &(struct nsp_notices){0});
    bool is_unread = false;
    NSP_TRY(format->write_archive ? nsp_export_archive(format, export, settings->output)
                                  : write_files(settings, &is_unread));
    nsp_progress_bar_stop(&view->screen.bar);
    NSP_CLEANUP(nsp_notices_deinit) struct nsp_notices notices = tell_warnings(export, &before);
    NSP_EACH (notice, &notices)
        if (!notice->warning && !format->holds_notices && !is_unread)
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
