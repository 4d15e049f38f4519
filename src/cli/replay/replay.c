/* `nanospan replay`: the calls in the order that they happened. */
#include "cli/command.h"
#include "cli/output/deaths.h"
#include "cli/output/notices.h"
#include "cli/replay/replay_json.h"
#include "cli/replay/replay_text.h"

static const char help[] =
    "Usage: nanospan replay [OPTIONS] [FILE]\n"
    "\n"
    "Lists the calls in the order that they happened, indented, with their durations,\n"
    "their values and the gaps in which a thread was off its CPU. After a crash it\n"
    "ends with the stack that each thread died in. FILE is " NSP_DEFAULT_TRACE " by default.\n"
    "\n"
    "Options:\n"
    "      --per-thread     One thread after another, not merged by time\n"
    "      --crash          Show only the stacks that threads died in\n"
    "      --all            Show all of a deep stack, and every note\n" NSP_VIEW_HELP
    "\n" NSP_FILTER_HELP "\n"
    "Columns and marks:\n"
    "  time      Seconds since the recording began, as --from and --to take them\n"
    "  duration  From entry to return, less the tracing overhead\n"
    "  ~         Over half of the measured time was overhead\n"
    "  -         A leaf that was counted and not timed; x3 stands for three in a row\n"
    "  ...       The call began before this, or goes on after it\n"
    "\n"
    "Examples:\n"
    "  nanospan replay -t 1ms                    The slow calls\n"
    "  nanospan replay --from 2.5s --thread 812  One thread, from some point on\n"
    "  nanospan replay --from -1ms               What led up to the end\n"
    "  nanospan replay --under handle_request -d 2\n";

enum {
    OPTION_PER_THREAD = NSP_VIEW_OWN_OPTION,
    OPTION_CRASH
};

struct settings {
    bool per_thread, crash;
};

static struct nsp_error *take_option(void *opaque, int option, const char *value)
{
    (void)value;
    struct settings *settings = opaque;
    *(option == OPTION_CRASH ? &settings->crash : &settings->per_thread) = true;
    return NULL;
}

/* `cursor` may be NULL. */
static void write_json(struct nsp_view *view, struct nsp_cursor *cursor)
{
    struct nsp_json json;
    nsp_view_begin_json(view, &json);
    nsp_deaths_write_json(view, &json);
    nsp_json_begin_array(&json, "events");
    if (cursor)
        nsp_replay_write_json(view, cursor, &json);
    nsp_json_end_array(&json);
    nsp_json_string(&json, "damage", view->trace->damage);
    nsp_json_end_object(&json);
}

static struct nsp_error *show(struct nsp_view *view, void *opaque)
{
    const struct settings *settings = opaque;
    NSP_CLEANUP(nsp_cursor_close_slot) struct nsp_cursor *cursor = NULL;
    if (!settings->crash)
        NSP_TRY(nsp_cursor_open(view->trace, NULL,
                                settings->per_thread ? NSP_BY_THREAD : NSP_BY_TIME, &cursor));
    if (view->json) {
        write_json(view, cursor);
        return NULL;
    }
    nsp_view_print_heading(view);
    if (cursor) {
        /* At the top, since few will read to the end. */
        nsp_notices_print(view, NSP_NOTICE_REMARK);
        nsp_terminal_blank_line(&view->terminal);
        nsp_replay_print(view, cursor);
    }
    if (view->trace->damage)
        nsp_terminal_say(&view->terminal, NSP_STYLE_WARNING, "Warning: %s", view->trace->damage);
    if (!nsp_deaths_print(view, cursor) && settings->crash)
        nsp_terminal_say(&view->terminal, NSP_STYLE_PLAIN, "%s",
                         view->summary->catalog->deaths.count && !view->trace->filter_text
                             ? "No thread was in a traced call when it crashed or was killed."
                             : "No thread crashed or was killed.");
    return NULL;
}

int nsp_command_replay(int argc, char **argv)
{
    static const struct option options[] = {
        {"per-thread", no_argument, NULL, OPTION_PER_THREAD},
        {"crash", no_argument, NULL, OPTION_CRASH},
        {0},
    };
    static const struct nsp_view_command command = {.help = help,
                                                    .long_options = options,
                                                    .needs = NSP_NEED_TIMELINE,
                                                    .take_option = take_option,
                                                    .show = show};
    return nsp_view_run(&command, &(struct settings){0}, argc, argv);
}
