/* `nanospan dump`: the instructions of one thread, with the options of LLDB's dumper. */
#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <signal.h>

#include "cli/command.h"
#include "cli/dump/dump_calls.h"
#include "cli/dump/dump_memory.h"
#include "cli/dump/dump_output.h"
#include "cli/dump/dump_thread.h"
#include "cli/export/export_file.h"
#include "cli/view.h"
#include "text/text.h"
#include "text/units.h"

static const char help[] =
    "Usage: nanospan dump [OPTIONS] [FILE]\n"
    "\n"
    "Lists the instructions that a thread ran, by default its last 20, newest first.\n"
    "FILE is from record --instructions or import, and is " NSP_DEFAULT_TRACE " by default.\n"
    "\n"
    "Where:\n"
    "      --thread THREAD  The thread with this id, name or #number\n"
    "  -f, --forwards       Oldest first\n"
    "  -c, --count N        This many instructions\n"
    "  -a, --all            Every instruction\n"
    "  -i, --id N           Start at this item\n"
    "  -s, --skip N         Then move this many items, hidden events included\n"
    "  -C, --continue       Start one past where the thread's last dump stopped\n"
    "\n"
    "What:\n"
    "      --calls          The thread's whole call tree, in place of instructions\n"
    "  -r, --raw            Only addresses\n"
    "  -k, --kind           Say which are calls, returns and jumps\n"
    "  -t, --time           Give each item's time\n"
    "  -e, --events         Show events too, such as signals and clock ticks\n"
    "  -E, --only-events    Only events and gaps\n"
    "  -j, --json           One compact JSON array\n"
    "  -J, --pretty-json    The same, indented\n"
    "  -o, --output OUT     Write this file or pipe, not standard output\n"
    "  -F, --file OUT       The same, as LLDB spells it\n"
    "      --no-pager       Do not page what overflows the terminal\n"
    "  -h, --help           Show this help\n"
    "\n"
    "Examples:\n"
    "  nanospan dump                   The last instructions, as before a crash\n"
    "  nanospan dump -C                The 20 before those\n"
    "  nanospan dump -f -i 5000 -c 100 -k -t\n"
    "  nanospan dump -f -a -r --json --thread 4711\n";

enum {
    OPTION_THREAD = 256,
    OPTION_NO_PAGER,
    OPTION_CALLS,
};

enum {
    DEFAULT_COUNT = 20,
};

static const struct option options[] = {
    {"thread", required_argument, NULL, OPTION_THREAD},
    {"calls", no_argument, NULL, OPTION_CALLS},
    {"forwards", no_argument, NULL, 'f'},
    {"count", required_argument, NULL, 'c'},
    {"all", no_argument, NULL, 'a'},
    {"id", required_argument, NULL, 'i'},
    {"skip", required_argument, NULL, 's'},
    {"continue", no_argument, NULL, 'C'},
    {"raw", no_argument, NULL, 'r'},
    {"kind", no_argument, NULL, 'k'},
    {"time", no_argument, NULL, 't'},
    {"events", no_argument, NULL, 'e'},
    {"only-events", no_argument, NULL, 'E'},
    {"json", no_argument, NULL, 'j'},
    {"pretty-json", no_argument, NULL, 'J'},
    {"output", required_argument, NULL, 'o'},
    {"file", required_argument, NULL, 'F'},
    {"no-pager", no_argument, NULL, OPTION_NO_PAGER},
    {0},
};

struct settings {
    const char *path, *thread, *file;
    struct nsp_dump_style style;
    uint64_t count, id, skip;
    bool has_id, forwards, continues, events, only_events, no_pager, calls;
    int item_option; /* The letter of one that --calls has no use for, or 0. */
};

/* As C reads it: decimal, hex or octal. A count may also be like `250k`. */
static struct nsp_error *parse_number(const char *text, bool is_count, uint64_t *number)
{
    char *end = NULL;
    errno = 0;
    *number = strtoull(text, &end, 0);
    if (isdigit((unsigned char)*text) && !*end && !errno)
        return NULL;
    if (is_count && isdigit((unsigned char)*text))
        return nsp_parse_count(text, number);
    return nsp_error_create("'%s' is not a whole number from 0 up", text);
}

static bool *flag_of(struct settings *settings, int option)
{
    switch (option) {
    case 'f':
        return &settings->forwards;
    case 'C':
        return &settings->continues;
    case 'r':
        return &settings->style.raw;
    case 'k':
        return &settings->style.kind;
    case 't':
        return &settings->style.time;
    case 'e':
        return &settings->events;
    case OPTION_CALLS:
        return &settings->calls;
    case 'E':
        return &settings->only_events;
    default:
        return &settings->no_pager;
    }
}

static struct nsp_error *take_option(void *context, int option, const char *value)
{
    struct settings *settings = context;
    if (option < OPTION_THREAD && strchr("cisCrkteE", option))
        settings->item_option = option;
    switch (option) {
    case NSP_OPERAND:
        if (settings->path)
            return nsp_error_create("one trace at a time: got '%s' and '%s'", settings->path,
                                    value);
        settings->path = value;
        break;
    case OPTION_THREAD:
        settings->thread = value;
        break;
    case 'c':
        return parse_number(value, true, &settings->count);
    case 'a':
        settings->count = UINT64_MAX;
        break;
    case 'i':
        settings->has_id = true;
        return parse_number(value, false, &settings->id);
    case 's':
        return parse_number(value, true, &settings->skip);
    case 'j':
        settings->style.format = NSP_MAX(settings->style.format, NSP_DUMP_JSON);
        break;
    case 'J':
        settings->style.format = NSP_DUMP_PRETTY_JSON;
        break;
    case 'o':
    case 'F':
        settings->file = value;
        break;
    default:
        *flag_of(settings, option) = true;
    }
    return NULL;
}

static const struct nsp_item *move(struct nsp_item_cursor *cursor, bool forwards, uint64_t items)
{
    int64_t distance = (int64_t)NSP_MIN(items, INT64_MAX);
    return nsp_item_cursor_step(cursor, forwards ? distance : -distance);
}

/* Returns the id of the last item that it came to, or NSP_NO_ITEM. */
static uint64_t print_items(const struct settings *settings, struct nsp_item_cursor *cursor,
                            const struct nsp_thread_row *thread, FILE *stream)
{
    struct nsp_dump_printer *printer = nsp_dump_begin(stream, settings->style, thread);
    bool forwards = settings->forwards, writable = true;
    const struct nsp_item *item = move(cursor, forwards, settings->skip);
    uint64_t last = NSP_NO_ITEM;
    for (uint64_t left = settings->count; item && left && writable;) {
        bool is_instruction = item->kind == NSP_ITEM_INSTRUCTION;
        bool shown = is_instruction
                         ? !settings->only_events
                         : item->kind == NSP_ITEM_GAP || settings->events || settings->only_events;
        if (shown)
            writable = nsp_dump_item(printer, cursor, item);
        left -= is_instruction && shown;
        uint64_t passed = is_instruction && shown ? 1 : nsp_item_cursor_alike(cursor, forwards);
        last = forwards ? item->id + (passed - 1) : item->id - (passed - 1);
        item = move(cursor, forwards, passed);
    }
    nsp_dump_end(printer, item);
    return last;
}

/* Puts the cursor where --skip counts from, and sets how far that goes. */
static struct nsp_error *find_start(struct settings *settings, struct nsp_item_cursor *cursor,
                                    const struct nsp_trace *trace,
                                    const struct nsp_thread_row *thread)
{
    uint64_t last = NSP_NO_ITEM, count = nsp_item_cursor_count(cursor);
    struct nsp_error *err =
        settings->continues ? nsp_dump_recall(trace->path, thread->number, &last) : NULL;
    if (err)
        return nsp_error_wrap(err, "cannot continue (use --id)");
    settings->continues = last < count;
    if (settings->continues) {
        settings->id = last;
        settings->skip = 1;
    } else if (!settings->has_id) {
        settings->id = settings->forwards ? 0 : count - 1;
    } else if (settings->id >= count) {
        return nsp_error_create("invalid instruction id %" PRIu64 ": thread %" PRIu32
                                " has %" PRIu64 " item%s, numbered from 0",
                                settings->id, thread->tid, count, nsp_plural(count));
    }
    nsp_item_cursor_seek(cursor, settings->id);
    return NULL;
}

static void tell_warnings(struct nsp_trace *trace)
{
    const struct nsp_notice *notice = NULL;
    for (size_t i = 0; (notice = nsp_trace_notice(trace, i)); i++)
        if (notice->warning)
            nsp_warn(notice->message);
}

static struct nsp_error *dump(struct settings *settings, struct nsp_trace *trace)
{
    const struct nsp_instructions *instructions = NULL;
    NSP_TRY(nsp_trace_instructions(trace, &instructions));
    tell_warnings(trace);
    const struct nsp_thread_row *thread = NULL;
    NSP_TRY(nsp_dump_choose_thread(trace, settings->thread, &thread));
    NSP_CLEANUP(nsp_item_cursor_close_slot) struct nsp_item_cursor *cursor = NULL;
    NSP_TRY(nsp_item_cursor_open(trace, thread->number, &cursor));
    NSP_TRY(find_start(settings, cursor, trace, thread));

    NSP_CLEANUP(nsp_export_file_close) struct nsp_export_file file = {0};
    NSP_CLEANUP(nsp_screen_close) struct nsp_screen screen = {0};
    if (settings->file)
        NSP_TRY(nsp_export_file_open(&file, settings->file, trace->path));
    else
        nsp_screen_open(&screen, !settings->no_pager);
    FILE *stream = settings->file ? file.stream : screen.stream;
    if (settings->calls) {
        nsp_dump_calls(trace, thread, settings->style, stream);
        return settings->file ? nsp_export_file_commit(&file) : NULL;
    }
    uint64_t last = print_items(settings, cursor, thread, stream);
    /* A later --continue reports what is wrong with the memory. At the end it stays there. */
    if (last != NSP_NO_ITEM || !settings->continues)
        nsp_error_destroy(nsp_dump_remember(trace->path, thread->number, last));
    return settings->file ? nsp_export_file_commit(&file) : NULL;
}

int nsp_command_dump(int argc, char **argv)
{
    static const struct nsp_syntax syntax = {
        .help = help, .letters = "fc:ai:s:CrkteEjJo:F:", .options = options, .take = take_option};
    struct settings settings = {.count = DEFAULT_COUNT,
                                .style.unicode = nsp_terminal_detect(stdout).unicode};
    int status = nsp_parse_arguments(&syntax, &settings, argc, argv);
    if (status != NSP_GO_ON)
        return status;
    if (settings.calls && settings.item_option)
        return nsp_usage_error(argv[0], "-%c is for instructions, and not for --calls",
                               settings.item_option);
    signal(SIGPIPE, SIG_DFL);
    NSP_CLEANUP(nsp_trace_close_slot) struct nsp_trace *trace = NULL;
    struct nsp_error *err =
        nsp_trace_open(settings.path ? settings.path : NSP_DEFAULT_TRACE, &trace);
    if (!err)
        err = dump(&settings, trace);
    return err ? nsp_fail(err) : 0;
}
