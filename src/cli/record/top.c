/* `nanospan top`: attaches to a process, and shows its functions' figures as they change. */
#include <errno.h>
#include <strings.h>

#include "cli/command.h"
#include "cli/output/table.h"
#include "cli/record/record_options.h"
#include "cli/record/top_output.h"
#include "text/units.h"

static const char help[] =
    "Usage: nanospan top -p PID [OPTIONS]\n"
    "\n"
    "Attaches to a running process, and shows the calls a second and the latencies\n"
    "of its functions. Writes no file. Ctrl-C detaches.\n"
    "\n"
    "  -p, --pid PID            The process\n"
    "      --interval TIME      Between tables (1s)\n"
    "      --duration TIME      Detach after this long\n"
    "  -s, --sort KEY           total (the default), calls, p50, p99 or max\n"
    "  -n, --top N              Show N rows (as many as fit the terminal, or 20)\n"
    "      --json               Print a line of JSON for each interval, with all rows\n"
    "      --budget PERCENT     Unpatch the hottest, shortest functions until the\n"
    "                           overhead fits (2% if none is chosen below), or none\n"
    "\n"
    "Which functions, as for record:\n" NSP_SELECTION_HELP
    "      --libcalls           Also the program's calls into any library\n"
    "      --probes GLOB        These probes, by name or by FILE:LINE\n"
    "\n"
    "Examples:\n"
    "  nanospan top -p 1234\n"
    "  nanospan top -p 1234 -f '*Command' --sort p99\n";

enum {
    DURATION = 256,
    INTERVAL,
    JSON,
    BUDGET,
    LIBCALLS,
    PROBES
};

enum {
    DEFAULT_INTERVAL_NS = 1000000000
};

static const struct option long_options[] = {
    NSP_SELECTION_OPTIONS,
    {"interval", required_argument, NULL, INTERVAL},
    {"duration", required_argument, NULL, DURATION},
    {"sort", required_argument, NULL, 's'},
    {"top", required_argument, NULL, 'n'},
    {"json", no_argument, NULL, JSON},
    {"budget", required_argument, NULL, BUDGET},
    {"libcalls", no_argument, NULL, LIBCALLS},
    {"probes", required_argument, NULL, PROBES},
    {0},
};

struct settings {
    struct nsp_options *options;
    uint64_t interval_ns;
    struct nsp_top top;
};

static struct nsp_error *take_sort(struct nsp_top *top, const char *value)
{
    static const char *const keys[NSP_TOP_KEYS] = {"total", "calls", "p50", "p99", "max"};
    for (top->key = 0; top->key < NSP_TOP_KEYS; top->key++)
        if (strcasecmp(keys[top->key], value) == 0)
            return NULL;
    return nsp_error_create("'%s' is not total, calls, p50, p99 or max", value);
}

static struct nsp_error *watch(struct settings *settings)
{
    return nsp_options_watch(settings->options, settings->interval_ns, nsp_top_show,
                             &settings->top);
}

static struct nsp_error *take_option(void *context, int option, const char *value)
{
    struct settings *settings = context;
    switch (option) {
    case NSP_OPERAND:
        return nsp_error_create("'%s' is no option; name the process with -p PID", value);
    case INTERVAL:
        NSP_TRY(nsp_parse_duration(value, &settings->interval_ns));
        return watch(settings);
    case 's':
        return take_sort(&settings->top, value);
    case 'n':
        return nsp_parse_top(value, &settings->top.rows);
    case JSON:
        settings->top.json = true;
        return NULL;
    default:
        return nsp_take_record_option(settings->options, long_options, option, value);
    }
}

static struct nsp_error *attach(struct settings *settings)
{
    /* The figures come from the events as they pass, so as little as possible is kept. */
    static const char *const frugal[][2] = {
        {"output", "/dev/null"}, {"no-sched", NULL}, {"profile", NULL}, {"depth", "1"}};
    static bool quiet = true;
    for (size_t i = 0; i < NSP_LENGTH(frugal); i++)
        NSP_TRY(nsp_options_set(settings->options, frugal[i][0], frugal[i][1]));
    NSP_TRY(watch(settings));
    nsp_options_listen(settings->options, nsp_print_note, &quiet);
    return nsp_recorder_attach(settings->top.pid, settings->options);
}

static int run(struct settings *settings)
{
    settings->top.pid = settings->options->record.pid;
    if (!settings->top.pid)
        return nsp_usage_error("top", "name the process with -p PID");
    struct nsp_error *err = attach(settings);
    errno = settings->top.write_error; /* For nsp_finish_output. */
    return err ? nsp_fail(err) : 0;
}

int nsp_command_top(int argc, char **argv)
{
    static const struct nsp_syntax syntax = {help, NSP_SELECTION_LETTERS "s:n:", long_options,
                                             take_option, false};
    struct settings settings = {
        nsp_options_create(), DEFAULT_INTERVAL_NS, {.terminal = nsp_terminal_detect(stdout)}};
    int status = nsp_parse_arguments(&syntax, &settings, argc, argv);
    status = status == NSP_GO_ON ? run(&settings) : status;
    nsp_options_destroy(settings.options);
    return status;
}
