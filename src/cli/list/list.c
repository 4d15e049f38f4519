/* `nanospan list`: the functions or probes of a program, a library or a process. */
#include "cli/command.h"
#include "cli/list/list_counters.h"
#include "cli/list/list_functions.h"
#include "cli/list/list_probes.h"
#include "cli/record/record_options.h"
#include "instrument/program.h"
#include "process/launch.h"
#include "text/units.h"

static const char help[] =
    "Usage: nanospan list [OPTIONS] BINARY\n"
    "       nanospan list [OPTIONS] -p PID\n"
    "       nanospan list --counters [--json]\n"
    "\n"
    "Lists the functions that `record` would trace with the same options, and says\n"
    "which of them it could not, and why. Nothing is run or stopped.\n"
    "\n"
    "  -p, --pid PID            The files that this process has loaded\n"
    "      --calls              Each function's call sites, and their targets\n"
    "      --loops              Its nest of loops\n"
    "      --blocks             Its basic blocks, and their lines\n"
    "      --json               Print JSON\n"
    "      --width COLUMNS      Fit this width, not the terminal's; 0 cuts nothing\n"
    "\n"
    "Which functions:\n" NSP_SELECTION_HELP "\n"
    "Instead of functions:\n"
    "      --probes             Those of <nanospan/probe.h>, and other USDT probes; a\n"
    "                           row for each inlined copy\n"
    "      --config             Print the probes as a file for record --config\n"
    "      --counters           What record --counters can read on this machine\n"
    "\n"
    "Examples:\n"
    "  nanospan list ./server\n"
    "  nanospan list --loops -f 'solve*' ./solver\n"
    "  nanospan list -p 1234 --lib 'libssl*' --callers-of malloc\n"
    "  nanospan list --probes --config ./server > server.ini\n";

enum {
    PROBES = 256,
    CONFIG,
    COUNTERS,
    JSON,
    WIDTH,
    CALLS,
    LOOPS,
    BLOCKS,
};

static const struct option options[] = {
    NSP_SELECTION_OPTIONS,
    {"calls", no_argument, NULL, CALLS},
    {"loops", no_argument, NULL, LOOPS},
    {"blocks", no_argument, NULL, BLOCKS},
    {"json", no_argument, NULL, JSON},
    {"width", required_argument, NULL, WIDTH},
    {"probes", no_argument, NULL, PROBES},
    {"config", no_argument, NULL, CONFIG},
    {"counters", no_argument, NULL, COUNTERS},
    {0},
};

struct settings {
    const char *binary;
    struct nsp_options *selection;
    struct nsp_terminal terminal;
    unsigned parts; /* enum nsp_anatomy_part */
    bool probes, config, counters, json;
    bool about_functions; /* It has an option that only they take. */
};

static struct nsp_error *take_function_option(struct settings *settings, int option,
                                              const char *value)
{
    settings->about_functions = true;
    switch (option) {
    case WIDTH:
        return nsp_parse_count(value, &settings->terminal.width);
    case CALLS:
        settings->parts |= NSP_ANATOMY_CALLS;
        return NULL;
    case LOOPS:
        settings->parts |= NSP_ANATOMY_LOOPS;
        return NULL;
    case BLOCKS:
        settings->parts |= NSP_ANATOMY_BLOCKS;
        return NULL;
    default:
        return nsp_take_record_option(settings->selection, options, option, value);
    }
}

static struct nsp_error *take_option(void *context, int option, const char *value)
{
    struct settings *settings = context;
    switch (option) {
    case NSP_OPERAND:
        if (settings->binary)
            return nsp_error_create("one binary at a time: '%s' is a second", value);
        settings->binary = value;
        return NULL;
    case PROBES:
        settings->probes = true;
        return NULL;
    case CONFIG:
        settings->config = true;
        return NULL;
    case COUNTERS:
        settings->counters = true;
        return NULL;
    case JSON:
        settings->json = true;
        return NULL;
    default:
        return take_function_option(settings, option, value);
    }
}

static const char *find_conflict(const struct settings *settings)
{
    if (settings->counters)
        return settings->binary || settings->probes || settings->config || settings->about_functions
                   ? "--counters are the machine's, so it takes only --json"
                   : NULL;
    if (settings->probes && settings->about_functions)
        return "--probes takes only a binary, and --config or --json";
    if (!settings->binary && !settings->selection->record.pid)
        return "name a program or a library, or a process with -p";
    if (settings->binary && settings->selection->record.pid)
        return "choose one of a binary and -p";
    if (settings->config && !settings->probes)
        return "--config needs --probes";
    return settings->config && settings->json ? "choose one of --config and --json" : NULL;
}

static struct nsp_error *list_functions(struct settings *settings)
{
    pid_t pid = settings->selection->record.pid;
    struct nsp_program *program = NULL;
    nsp_anatomy_prepare(&settings->selection->record, settings->parts);
    NSP_TRY(pid ? nsp_program_open_process(pid, settings->selection, &program)
                : nsp_program_open(settings->binary, settings->selection, &program));
    struct nsp_inspection *inspection = program->inspection;
    if (settings->json)
        nsp_list_print_json(inspection, settings->parts);
    else
        nsp_list_print_tables(&settings->terminal, inspection, settings->parts);
    fflush(stdout);
    NSP_EACH (note, inspection->notes)
        nsp_tell(*note);
    nsp_program_close(program);
    return NULL;
}

static int run(struct settings *settings, int argc, char **argv)
{
    static const struct nsp_syntax syntax = {help, NSP_SELECTION_LETTERS, options, take_option,
                                             false};
    int status = nsp_parse_arguments(&syntax, settings, argc, argv);
    if (status != NSP_GO_ON)
        return status;
    const char *conflict = find_conflict(settings);
    if (conflict)
        return nsp_usage_error("list", "%s", conflict);
    bool is_elsewhere = settings->binary && access(settings->binary, F_OK);
    NSP_AUTO_FREE char *found = is_elsewhere ? nsp_find_in_path(settings->binary) : NULL;
    settings->binary = found ? found : settings->binary;
    if (settings->counters) {
        nsp_list_counters(settings->json);
        return 0;
    }
    struct nsp_error *err =
        settings->probes ? nsp_list_probes(settings->binary, settings->config, settings->json)
                         : list_functions(settings);
    return err ? nsp_fail(err) : 0;
}

int nsp_command_list(int argc, char **argv)
{
    struct settings settings = {.selection = nsp_options_create(),
                                .terminal = nsp_terminal_detect(stdout)};
    int status = run(&settings, argc, argv);
    nsp_options_destroy(settings.selection);
    return status;
}
