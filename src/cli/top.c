/* `nanospan top`: attaches to a process, and shows its functions' figures as they change. */
#include <errno.h>
#include <strings.h>

#include "cli/command.h"
#include "cli/record_options.h"
#include "cli/table.h"
#include "cli/top_output.h"
#include "text/units.h"

static const char help[] =
    "Usage: nanospan top -p PID [OPTIONS]\n"
    "\n"
    "Attaches to a running process, and shows the calls a second and the latencies\n"
    "of its functions. Writes no file. Ctrl-C detaches.\n"
    "\n"
    "  -i, --interval TIME      Between tables (1s)\n"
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
    JSON,
    BUDGET,
    LIBCALLS,
    PROBES
};

enum {
    DEFAULT_INTERVAL_NS = 1000000000,
    SHORTEST_INTERVAL_NS = 10000000
};

static const struct option long_options[] = {
    NSP_SELECTION_OPTIONS,
    {"interval", required_argument, NULL, 'i'},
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

static struct nsp_error *take_option(void *context, int option, const char *value)
{
    struct settings *settings = context;
    struct nsp_record_options *options = &settings->options->record;
    switch (option) {
    case NSP_OPERAND:
        return nsp_error_create("'%s' is no option; name the process with -p PID", value);
    case 'i':
        NSP_TRY(nsp_parse_duration(value, &options->watcher.interval_ns));
        return options->watcher.interval_ns < SHORTEST_INTERVAL_NS
                   ? nsp_error_create("it must be at least 10ms")
                   : NULL;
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

static int run(struct settings *settings)
{
    struct nsp_record_options *options = &settings->options->record;
    if (!options->pid)
        return nsp_usage_error("top", "name the process with -p PID");
    if (options->duration_ns)
        options->watcher.interval_ns = NSP_MIN(options->watcher.interval_ns, options->duration_ns);
    settings->top.pid = options->pid;
    struct nsp_record_result result;
    struct nsp_error *err = nsp_record(options, &result);
    free(result.largest_library);
    errno = settings->top.write_error; /* For nsp_finish_output. */
    return err ? nsp_fail(err) : 0;
}

int nsp_command_top(int argc, char **argv)
{
    static const struct nsp_syntax syntax = {help, NSP_SELECTION_LETTERS "i:s:n:", long_options,
                                             take_option, false};
    struct settings settings = {nsp_options_create(), {.terminal = nsp_terminal_detect(stdout)}};
    settings.options->record =
        (struct nsp_record_options){.output = "/dev/null",
                                    .no_scheduling = true,
                                    .keep = {.profile = true, .depth = 1},
                                    .tell = nsp_tell,
                                    .watcher = {nsp_top_show, &settings.top, DEFAULT_INTERVAL_NS}};
    int status = nsp_parse_arguments(&syntax, &settings, argc, argv);
    status = status == NSP_GO_ON ? run(&settings) : status;
    nsp_options_destroy(settings.options);
    return status;
}
