#include "cli/view.h"

#include <errno.h>
#include <math.h>
#include <signal.h>

#include "base/bytes.h"
#include "cli/command.h"
#include "cli/notices.h"
#include "text/names.h"
#include "text/text.h"
#include "text/units.h"

enum {
    OPTION_JSON = 256,
    OPTION_RAW,
    OPTION_ALL,
    OPTION_WIDTH,
    OPTION_COLOR,
};

enum {
    LONGEST_PIPED_HEADING = 160,
};

static const struct option shared_options[] = {
    {"json", no_argument, NULL, OPTION_JSON},
    {"raw", no_argument, NULL, OPTION_RAW},
    {"all", no_argument, NULL, OPTION_ALL},
    {"width", required_argument, NULL, OPTION_WIDTH},
    {"color", required_argument, NULL, OPTION_COLOR},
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

static struct nsp_error *take_path(struct nsp_view *view, const char *path)
{
    if (view->path)
        return nsp_error_create("one trace at a time: got '%s' and '%s'", view->path, path);
    view->path = path;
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
        return take_path(view, value);
    case OPTION_JSON:
        view->json = true;
        return NULL;
    case OPTION_RAW:
        view->times = NSP_TIMES_RAW;
        return NULL;
    case OPTION_ALL:
        view->all = true;
        return NULL;
    case OPTION_WIDTH:
        return nsp_parse_count(value, &view->terminal.width);
    case OPTION_COLOR:
        return take_color(&view->terminal, value);
    default:
        return parsing->command->take_option(parsing->settings, option, value);
    }
}

static int parse_arguments(struct nsp_view *view, const struct nsp_view_command *command,
                           void *settings, int argc, char **argv)
{
    NSP_AUTO_VECTOR struct NSP_VECTOR(struct option) options = {0};
    for (const struct option *own = command->long_options; own && own->name; own++)
        NSP_PUSH(&options, *own);
    for (size_t i = 0; i < NSP_LENGTH(shared_options); i++)
        NSP_PUSH(&options, shared_options[i]);
    struct nsp_syntax syntax = {.help = command->help,
                                .letters = command->short_options ? command->short_options : "",
                                .options = options.items,
                                .take = take_option};
    return nsp_parse_arguments(&syntax, &(struct parsing){view, command, settings}, argc, argv);
}

static struct nsp_error *open_trace(struct nsp_view *view)
{
    bool named = view->path;
    if (!named)
        view->path = NSP_DEFAULT_TRACE;
    struct nsp_error *err = nsp_summary_open(view->path, &view->summary);
    if (!err || named || err->code != ENOENT)
        return err;
    nsp_error_destroy(err);
    return nsp_error_create("there is no " NSP_DEFAULT_TRACE
                            " here: name a trace, or make one with "
                            "'nanospan record -- PROGRAM'");
}

static void close_view(struct nsp_view *view)
{
    for (size_t i = 0; i < view->names.capacity; i++)
        if (view->names.entries[i].value)
            free(nsp_map_get_pointer(&view->names, view->names.entries[i].key));
    nsp_map_deinit(&view->names);
    nsp_summary_destroy(view->summary);
}

int nsp_view_run(const struct nsp_view_command *command, void *settings, int argc, char **argv)
{
    NSP_CLEANUP(close_view) struct nsp_view view = {.terminal = nsp_terminal_detect(stdout)};
    int status = parse_arguments(&view, command, settings, argc, argv);
    if (status != NSP_GO_ON)
        return status;

    /* A parent may have left it ignored, and there is no use in writing on to a closed pipe. */
    signal(SIGPIPE, SIG_DFL);
    struct nsp_error *err = open_trace(&view);
    if (!err)
        err = command->show(&view, settings);
    return err ? nsp_fail(err) : 0;
}

const char *nsp_view_name(struct nsp_view *view, uint32_t function)
{
    if (function == NSP_FOLDED)
        return "(rare calls)";
    char *name = nsp_map_get_pointer(&view->names, function);
    if (!name) {
        name = nsp_name_plain(view->summary->catalog->functions.items[function].symbol);
        nsp_map_put(&view->names, function, (uintptr_t)name);
    }
    return name;
}

const char *nsp_view_module(const struct nsp_view *view, uint32_t module)
{
    return basename(view->summary->catalog->modules.items[module].path);
}

char *nsp_view_command_line(const struct nsp_view *view)
{
    const struct nsp_strings *words = &view->summary->catalog->command;
    NSP_AUTO_VECTOR struct nsp_bytes line = {0};
    for (size_t i = 0; i < words->count; i++) {
        NSP_AUTO_FREE char *quoted = nsp_shell_quote(words->items[i]);
        nsp_put_bytes(&line, " ", i ? 1 : 0);
        nsp_put_bytes(&line, quoted, strlen(quoted));
    }
    nsp_put_string(&line, "");
    return nsp_strdup((const char *)line.items);
}

void nsp_view_print_heading(const struct nsp_view *view)
{
    const struct nsp_terminal *terminal = &view->terminal;
    const struct nsp_summary *summary = view->summary;
    NSP_AUTO_FREE char *command = nsp_view_command_line(view);
    NSP_AUTO_FREE char *harmless = nsp_text_harmless(command, terminal->unicode);
    NSP_AUTO_FREE char *title =
        nsp_text_keep_start(harmless, terminal->width ? terminal->width : LONGEST_PIPED_HEADING);
    nsp_terminal_line(terminal, NSP_STYLE_BOLD, "%s", title);

    NSP_AUTO_FREE char *run =
        nsp_format("%s call%s in %s thread%s, %s elapsed", nsp_format_count(summary->calls).text,
                   nsp_plural(summary->calls), nsp_format_count(summary->threads.count).text,
                   nsp_plural(summary->threads.count), nsp_format_time(summary->duration_ns).text);
    if (summary->status > 0)
        nsp_text_append(&run, ", ", "exit status %d", summary->status);
    nsp_terminal_say(terminal, NSP_STYLE_PLAIN, "%s", run);
    nsp_notices_print(view, NSP_NOTICE_WARNING);
    nsp_terminal_blank_line(terminal);
}

struct nsp_json nsp_view_begin_json(const struct nsp_view *view)
{
    const struct nsp_summary *summary = view->summary;
    struct nsp_json json = {.stream = view->terminal.stream};
    nsp_json_begin_object(&json, NULL);
    nsp_json_begin_array(&json, "command");
    NSP_EACH (word, &summary->catalog->command)
        nsp_json_string(&json, NULL, *word);
    nsp_json_end_array(&json);
    nsp_json_time(&json, "duration_ns", true, summary->duration_ns);
    nsp_json_integer(&json, "calls", summary->calls);
    nsp_json_time(&json, "traced_ns", true, summary->traced_ns);
    nsp_json_time(&json, "overhead_ns", true, summary->overhead_ns);
    nsp_json_time(&json, "overhead_error_ns", true, ceil(summary->overhead_error_ns));
    nsp_json_bool(&json, "overhead_subtracted", view->times == NSP_TIMES_CORRECTED);
    nsp_json_bool(&json, "complete", summary->state == NSP_TRACE_COMPLETE);
    nsp_json_integer(&json, "lost_events", summary->catalog->lost_events);
    nsp_notices_write_json(view, &json);
    return json;
}
