#include "cli/view.h"

#include <errno.h>
#include <math.h>
#include <signal.h>

#include "cli/command.h"
#include "cli/slips.h"
#include "query/flow/instructions.h"
#include "query/samples/samples.h"
#include "text/text.h"
#include "text/units.h"
#include "trace/sniffing.h"

enum {
    OPTION_JSON = 256,
    OPTION_RAW,
    OPTION_MEASURE,
    OPTION_SAMPLES,
    OPTION_ALL,
    OPTION_WIDTH,
    OPTION_COLOR,
    OPTION_NO_PAGER,
    OPTION_FROM,
    OPTION_TO,
    OPTION_THREAD,
    OPTION_RANK,
    OPTION_UNDER,
    OPTION_TXN,
    OPTION_BEGIN,
    OPTION_END,
    OPTION_VIA,
    OPTION_WHERE,
    OPTION_SKIP,
};

enum {
    LONGEST_PIPED_HEADING = 160,
    SIGNAL_STATUS = 128,
};

static const struct option text_options[] = {
    {"json", no_argument, NULL, OPTION_JSON},
    {"all", no_argument, NULL, OPTION_ALL},
    {"width", required_argument, NULL, OPTION_WIDTH},
    {"color", required_argument, NULL, OPTION_COLOR},
    {"no-pager", no_argument, NULL, OPTION_NO_PAGER},
    {0},
};

static const struct option time_options[] = {
    {"raw", no_argument, NULL, OPTION_RAW},
    {0},
};

static const struct option measure_options[] = {
    {"measure", required_argument, NULL, OPTION_MEASURE},
    {0},
};

static const struct option sample_options[] = {
    {"samples", no_argument, NULL, OPTION_SAMPLES},
    {0},
};

#define FILTER_LETTERS "p:f:x:d:t:"

/* Under the names that nsp_filter_add takes. */
static const struct option filter_options[] = {
    {"from", required_argument, NULL, OPTION_FROM},
    {"to", required_argument, NULL, OPTION_TO},
    {"thread", required_argument, NULL, OPTION_THREAD},
    {"pid", required_argument, NULL, 'p'},
    {"rank", required_argument, NULL, OPTION_RANK},
    {"function", required_argument, NULL, 'f'},
    {"exclude", required_argument, NULL, 'x'},
    {"under", required_argument, NULL, OPTION_UNDER},
    {"depth", required_argument, NULL, 'd'},
    {"min-time", required_argument, NULL, 't'},
    {0},
};

/* Under the names that nsp_txn_query_add takes. */
static const struct option query_options[] = {
    {"txn", required_argument, NULL, OPTION_TXN},
    {"begin", required_argument, NULL, OPTION_BEGIN},
    {"end", required_argument, NULL, OPTION_END},
    {"via", required_argument, NULL, OPTION_VIA},
    {"where", required_argument, NULL, OPTION_WHERE},
    {"skip", required_argument, NULL, OPTION_SKIP},
    {0},
};

static struct nsp_error *take_color(struct nsp_terminal *terminal, const char *when)
{
    if (!strcmp(when, "auto"))
        terminal->color = nsp_terminal_detect(terminal->stream).color;
    else if (!strcmp(when, "always") || !strcmp(when, "never"))
        terminal->color = !strcmp(when, "always");
    else
        return nsp_error_create("'%s' is not auto, always or never", when);
    return NULL;
}

static struct nsp_error *take_path(struct nsp_view *view, bool compares, const char *path)
{
    if (view->path && !compares)
        return nsp_error_create("one trace at a time: got '%s' and '%s'", view->path, path);
    if (view->baseline_path)
        NSP_PUSH(&view->earlier_paths, view->baseline_path);
    view->baseline_path = view->path;
    view->path = path;
    return NULL;
}

/* `options` may be NULL. */
static const struct option *find_option(const struct option *options, int value, const char *name)
{
    for (; options && options->name; options++)
        if (name ? !strcmp(options->name, name) : options->val == value)
            return options;
    return NULL;
}

struct parsing {
    struct nsp_view *view;
    const struct nsp_view_command *command;
    void *settings;
};

static struct nsp_error *take_option(void *context, int option, const char *value)
{
    const struct parsing *parsing = context;
    struct nsp_view *view = parsing->view;
    switch (option) {
    case NSP_OPERAND:
        if (!*value)
            return nsp_error_create("the name is empty");
        if (parsing->command->takes_name && !view->name) {
            view->name = value;
            return NULL;
        }
        return take_path(view, parsing->command->compares, value);
    case OPTION_JSON:
        view->json = true;
        return NULL;
    case OPTION_RAW:
        view->times = NSP_TIMES_RAW;
        return NULL;
    case OPTION_MEASURE:
        view->measure = value;
        view->sample_flags |= strcmp(value, "samples") != 0 ? 0 : NSP_SAMPLES_REQUIRED;
        return !strcmp(value, "time") || !strcmp(value, "instructions") || !strcmp(value, "samples")
                   ? NULL
                   : nsp_error_create("'%s' is not instructions, samples or time", value);
    case OPTION_SAMPLES:
        view->sample_flags |= NSP_SAMPLES_REQUIRED;
        return NULL;
    case OPTION_ALL:
        view->all = true;
        return NULL;
    case OPTION_WIDTH:
        return nsp_parse_count(value, &view->terminal.width);
    case OPTION_COLOR:
        return take_color(&view->terminal, value);
    case OPTION_NO_PAGER:
        view->no_pager = true;
        return NULL;
    default:
        break;
    }
    if (find_option(parsing->command->long_options, option, NULL))
        return parsing->command->take_option(parsing->settings, option, value);
    const struct option *of_query = find_option(query_options, option, NULL);
    if (of_query)
        return nsp_txn_query_add(&view->query, of_query->name, value);
    return nsp_filter_add(&view->filter, find_option(filter_options, option, NULL)->name, value);
}

static int parse_arguments(struct nsp_view *view, const struct nsp_view_command *command,
                           void *settings, int argc, char **argv)
{
    const struct option *lists[] = {command->long_options,
                                    filter_options,
                                    measure_options,
                                    command->has_no_times ? NULL : time_options,
                                    command->writes_file ? NULL : text_options,
                                    command->sample_flags ? sample_options : NULL,
                                    command->has_query ? query_options : NULL};
    NSP_AUTO_VECTOR struct NSP_VECTOR(struct option) options = {0};
    for (size_t i = 0; i < NSP_LENGTH(lists); i++)
        for (const struct option *option = lists[i]; option && option->name; option++)
            if (!i || !find_option(command->long_options, 0, option->name))
                NSP_PUSH(&options, *option);
    NSP_PUSH(&options, {0});
    NSP_AUTO_FREE char *letters =
        nsp_format(FILTER_LETTERS "%s", command->short_options ? command->short_options : "");
    struct nsp_syntax syntax = {
        .help = command->help, .letters = letters, .options = options.items, .take = take_option};
    int status =
        nsp_parse_arguments(&syntax, &(struct parsing){view, command, settings}, argc, argv);
    if (status != NSP_GO_ON)
        return status;
    if (command->compares && !view->baseline_path)
        return nsp_usage_error(argv[0], "name two traces: the old one, then the new");
    struct nsp_error *err = command->prepare ? command->prepare(view, settings) : NULL;
    if (!err && view->sample_flags & NSP_SAMPLES_REFUSED &&
        view->sample_flags & NSP_SAMPLES_REQUIRED)
        err = nsp_error_create("this view is of calls, and not of samples");
    status = err ? nsp_usage_error(argv[0], "%s", err->message) : NSP_GO_ON;
    nsp_error_destroy(err);
    return status;
}

static struct nsp_error *open_trace(struct nsp_view *view, const char *path, struct nsp_trace **out)
{
    NSP_TRY(nsp_trace_open_narrowed(path, &view->filter, view->needs | view->sample_flags,
                                    &view->screen.bar.progress, out));
    struct nsp_trace *trace = *out;
    bool by_time = view->measure && !strcmp(view->measure, "time");
    const struct nsp_sampling *sampling = &trace->whole->catalog->sampling;
    if (by_time && trace->summary.of_samples && !sampling->period_ns)
        return nsp_error_create("the samples of %s are of %s, and stand for no time", path,
                                sampling->event);
    if (by_time)
        trace->summary.by_instructions = trace->summary.by_samples = false;
    else if (view->measure && !strcmp(view->measure, "samples"))
        trace->summary.by_samples = true;
    else if (view->measure)
        NSP_TRY(nsp_trace_instructions(trace, &(const struct nsp_instructions *){NULL}));
    nsp_trace_count_gaps(trace);
    return NULL;
}

static struct nsp_error *open_traces(struct nsp_view *view)
{
    if (view->baseline_path)
        NSP_TRY(open_trace(view, view->baseline_path, &view->baseline));
    bool named = view->path;
    if (!named)
        view->path = NSP_DEFAULT_TRACE;
    struct nsp_error *err = open_trace(view, view->path, &view->trace);
    if (!err)
        view->summary = &view->trace->summary;
    if (!err || named || err->code != ENOENT)
        return err;
    nsp_error_destroy(err);
    return nsp_error_create("there is no " NSP_DEFAULT_TRACE
                            " here: name a trace, or make one with "
                            "'nanospan record -- PROGRAM'");
}

/* Why the trace may have failed to open, or NULL. The caller frees it. */
static char *guess_at_operand(const struct nsp_view *view, const struct nsp_view_command *command)
{
    const char *path = view->baseline_path && !view->baseline ? view->baseline_path : view->path;
    if (!access(path, F_OK))
        return nsp_slip_of_file(path);
    if (errno != ENOENT || strstr(path, ".data") || path == view->baseline_path)
        return NULL;
    if (command->writes_file)
        return nsp_strdup("if that is the output, put -o before it");
    if (command->compares || command->takes_name || strpbrk(path, "./"))
        return NULL;
    return nsp_strdup("if that is a function, put -f before it");
}

/* Consumes `err`, and adds what the user may have meant. */
static int fail(const struct nsp_view *view, const struct nsp_view_command *command,
                struct nsp_error *err)
{
    NSP_AUTO_FREE char *guess = view->trace ? NULL : guess_at_operand(view, command);
    if (!guess && view->name && nsp_is_trace_file(view->name))
        guess = nsp_format("%s is a trace, so name a function before it", view->name);
    if (guess)
        nsp_text_append(&err->message, "; ", "%s", guess);
    return nsp_fail(err);
}

static void close_view(struct nsp_view *view)
{
    nsp_trace_close(view->trace);
    nsp_trace_close(view->baseline);
    nsp_filter_deinit(&view->filter);
    nsp_txn_query_deinit(&view->query);
    NSP_RELEASE(&view->earlier_paths);
}

int nsp_view_run(const struct nsp_view_command *command, void *settings, int argc, char **argv)
{
    NSP_CLEANUP(close_view)
    struct nsp_view view = {.terminal = nsp_terminal_detect(stdout),
                            .needs = command->needs,
                            .sample_flags = command->sample_flags ? command->sample_flags
                                                                  : NSP_SAMPLES_REFUSED};
    int status = parse_arguments(&view, command, settings, argc, argv);
    if (status != NSP_GO_ON)
        return status;

    /* A parent may have left it ignored, and there is no use in writing on to a closed pipe. */
    signal(SIGPIPE, SIG_DFL);
    nsp_screen_open(&view.screen, !view.no_pager && !command->writes_file);
    view.terminal.stream = view.screen.stream;
    struct nsp_error *err = open_traces(&view);
    if (!err)
        err = command->show(&view, settings);
    nsp_screen_close(&view.screen);
    return err ? fail(&view, command, err) : 0;
}

const char *nsp_signal_of_status(int status)
{
    return status > SIGNAL_STATUS ? sigabbrev_np(status - SIGNAL_STATUS) : NULL;
}

struct nsp_notice_style nsp_view_notice_style(const struct nsp_view *view)
{
    return (struct nsp_notice_style){.raw = view->times == NSP_TIMES_RAW,
                                     .whole = view->json || view->all,
                                     .unicode = !view->json && view->terminal.unicode};
}

void nsp_view_print_notices(const struct nsp_view *view, const struct nsp_notices *notices,
                            bool warnings)
{
    NSP_EACH (notice, notices)
        if (notice->warning == warnings)
            nsp_terminal_say(&view->terminal, warnings ? NSP_STYLE_WARNING : NSP_STYLE_PLAIN,
                             "%s%s", warnings ? "Warning: " : "", notice->message);
}

static uint64_t size_of(const struct nsp_view *view, const struct nsp_summary *summary)
{
    if (view->summary->of_samples)
        return summary->samples;
    return summary->catalog->has_instructions ? summary->instructions : summary->calls;
}

/* Probes' hits are counted among the calls. It lacks the plural's last "s". */
static const char *noun_for_size(const struct nsp_view *view, const struct nsp_summary *summary)
{
    if (view->summary->of_samples)
        return "sample";
    if (summary->catalog->has_instructions)
        return "instruction";
    size_t probes = 0;
    NSP_EACH (function, &summary->catalog->functions)
        probes += nsp_is_probe(function);
    if (!probes)
        return "call";
    if (probes == summary->catalog->functions.count)
        return "probe hit";
    return summary->calls == 1 ? "call or probe hit" : "calls and probe hit";
}

void nsp_view_print_heading_of(const struct nsp_view *view, uint64_t count, const char *noun,
                               const struct nsp_notices *notices)
{
    const struct nsp_terminal *terminal = &view->terminal;
    const struct nsp_summary *summary = view->summary;
    NSP_AUTO_FREE char *command = nsp_trace_command_line(view->trace);
    NSP_AUTO_FREE char *harmless = nsp_text_harmless(command, terminal->unicode);
    NSP_AUTO_FREE char *title =
        nsp_text_keep_start(harmless, terminal->width ? terminal->width : LONGEST_PIPED_HEADING);
    nsp_terminal_line(terminal, NSP_STYLE_BOLD, "%s", title);

    NSP_AUTO_FREE char *run =
        nsp_format("%s %s%s in %s thread%s, %s elapsed", nsp_format_count(count).text, noun,
                   nsp_plural(count), nsp_format_count(summary->threads.count).text,
                   nsp_plural(summary->threads.count), nsp_format_time(summary->duration_ns).text);
    const char *signal_name = nsp_signal_of_status(summary->status);
    if (summary->status > 0)
        nsp_text_append(&run, ", ", "exit status %d", summary->status);
    if (signal_name)
        nsp_text_append(&run, " ", "(SIG%s)", signal_name);
    if (view->trace->filter_text && (view->needs != NSP_NEED_TIMELINE || summary->of_samples))
        nsp_text_append(&run, "; ", "filtered from %s %s%s",
                        nsp_format_count(size_of(view, view->trace->whole)).text,
                        noun_for_size(view, view->trace->whole),
                        nsp_plural(size_of(view, view->trace->whole)));
    nsp_terminal_say(terminal, NSP_STYLE_PLAIN, "%s", run);
    nsp_view_print_notices(view, notices, true);
    nsp_terminal_blank_line(terminal);
}

void nsp_view_print_heading(const struct nsp_view *view)
{
    NSP_CLEANUP(nsp_notices_deinit)
    struct nsp_notices notices = nsp_notices_of(view->trace, nsp_view_notice_style(view));
    nsp_view_print_heading_of(view, size_of(view, view->summary),
                              noun_for_size(view, view->summary), &notices);
}

static void write_sampling(const struct nsp_trace *trace, struct nsp_json *json)
{
    const struct nsp_catalog *catalog = trace->whole->catalog;
    nsp_json_integer(json, "samples", trace->samples->summary->samples);
    nsp_json_string(json, "sample_event", catalog->sampling.event);
    nsp_json_optional(json, "sample_period_ns", catalog->sampling.period_ns,
                      catalog->sampling.period_ns);
    nsp_json_integer(json, "lost_samples", catalog->sample_losses.lost);
    nsp_json_integer(json, "throttles", catalog->sample_losses.throttles);
    nsp_json_integer(json, "throttled_ns", catalog->sample_losses.throttled_ns);
    nsp_json_integer(json, "truncated_stacks", trace->samples->set.truncated);
}

void nsp_view_begin_json_with(const struct nsp_view *view, struct nsp_json *json,
                              const struct nsp_notices *notices)
{
    const struct nsp_summary *summary = view->summary;
    *json = (struct nsp_json){.output.stream = view->terminal.stream};
    nsp_json_begin_object(json, NULL);
    nsp_json_begin_array(json, "command");
    NSP_EACH (word, &summary->catalog->command)
        nsp_json_string(json, NULL, *word);
    nsp_json_end_array(json);
    nsp_json_time(json, "start_ns", true, summary->start_ns);
    nsp_json_time(json, "duration_ns", true, summary->duration_ns);
    bool has_hooks = !summary->catalog->has_instructions && !summary->of_samples;
    bool knows_calls =
        has_hooks || (view->trace->basis != NSP_BASIS_STORED && !summary->of_samples);
    nsp_json_optional(json, "calls", knows_calls, summary->calls);
    if (summary->catalog->has_instructions)
        nsp_json_integer(json, "instructions", summary->instructions);
    if (view->trace->samples)
        write_sampling(view->trace, json);
    nsp_json_time(json, "traced_ns", knows_calls, summary->traced_ns);
    nsp_json_time(json, "overhead_ns", has_hooks, summary->overhead_ns);
    nsp_json_time(json, "overhead_error_ns", has_hooks, ceil(summary->overhead_error_ns));
    nsp_json_bool(json, "overhead_subtracted", has_hooks && view->times == NSP_TIMES_CORRECTED);
    nsp_json_string(json, "filter", view->trace->filter_text);
    nsp_json_bool(json, "complete", summary->state == NSP_TRACE_COMPLETE && !view->trace->damage);
    nsp_json_integer(json, "lost_events", summary->catalog->lost_events);
    nsp_notices_to_json(notices, json);
}

void nsp_view_begin_json(const struct nsp_view *view, struct nsp_json *json)
{
    NSP_CLEANUP(nsp_notices_deinit)
    struct nsp_notices notices = nsp_notices_of(view->trace, nsp_view_notice_style(view));
    nsp_view_begin_json_with(view, json, &notices);
}
