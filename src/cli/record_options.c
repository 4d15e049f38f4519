#include "cli/record_options.h"

#include "analysis/trie.h"
#include "cli/command.h"
#include "cli/record_config.h"
#include "cli/selection_options.h"
#include "text/units.h"

static const char help[] =
    "Usage: nanospan record [options] -- COMMAND [ARGUMENT...]\n"
    "       nanospan record [options] -p PID\n"
    "\n"
    "Runs COMMAND and records every function call in it, and in the programs it\n"
    "starts. Returns when all have ended, with COMMAND's exit status.\n"
    "\n"
    "  -p, --pid PID            Attach to this running process instead, until Ctrl-C\n"
    "      --duration TIME      Stop after this long, and restore the program's code\n"
    "      --budget PERCENT     Unpatch the hottest, shortest functions until the\n"
    "                           overhead fits, or none (2% for -p with no selection)\n"
    "  -o, --output FILE        Write the trace here (" NSP_DEFAULT_TRACE "); an existing\n"
    "                           one is kept as FILE.old\n"
    "  -q, --quiet              Print no summary\n"
    "      --config FILE        Read options from an INI file, such as `nanospan list\n"
    "                           --probes --config` writes\n"
    "\n"
    "What to trace:\n"
    "  -f, --function GLOB      Only these functions, and time each of them\n"
    "  -x, --exclude GLOB       Not these functions or probes\n"
    "      --functions-from FILE  A glob for -f on each line, or !GLOB for -x\n"
    "      --callers-of GLOB    Only the functions that call these\n"
    "      --file GLOB          Only the functions of these source files or folders\n"
    "      --exclude-file GLOB  Not the functions of these\n"
    "      --lib GLOB           Also the libraries with these file names\n"
    "      --libcalls           Also the program's calls into any library\n"
    "      --exe GLOB           Only the programs with these file names\n"
    "      --no-follow          Not child processes\n"
    "      --args GLOB          Also the arguments and results of these functions\n"
    "      --loops GLOB         Also the loops of these functions, with iterations\n"
    "      --blocks GLOB        Also how often each of their basic blocks runs\n"
    "      --time-all           Time short leaf functions, instead of counting them\n"
    "      --no-sched           Not when threads are off their CPUs, or fault\n"
    "\n"
    "Probes and transactions (with no -f, --file, --lib or --libcalls, nothing else):\n"
    "      --probes GLOB        Turn on these probes, by name or by FILE:LINE\n"
    "      --txn GLOB           Each call of these functions is a transaction\n"
    "      --begin GLOB --end GLOB  So is the time from one probe to another\n"
    "      --allocations        Count heap calls and bytes in each transaction\n"
    "      --counters NAME,...  Also these counters, such as software, ipc or topdown;\n"
    "                           see `nanospan list --counters`\n"
    "\n"
    "What to change:\n"
    "      --replace OLD=NEW    Call NEW instead of OLD; NEW can call OLD itself.\n"
    "                           OLD@CALLER=NEW changes only the calls in CALLER\n"
    "      --remove OLD         Skip the calls of OLD, or of OLD@CALLER\n"
    "      --load LIBRARY       Load this file, and look for NEW in it first\n"
    "\n"
    "What to keep:\n"
    "      --under GLOB         Only these functions and what runs beneath them\n"
    "  -d, --depth N            Only the first N levels of calls\n"
    "  -t, --min-time TIME      Only calls this slow in the timeline; totals stay\n"
    "                           exact, except with --last\n"
    "      --profile            No timeline, only the totals and the call tree\n"
    "      --last TIME          Only this much of the end. A crash, a trigger or\n"
    "                           SIGUSR2 also saves that much, as FILE.1 and so on\n"
    "      --trigger 'GLOB>TIME'  With --last, save on a slower call or transaction\n"
    "      --max-saves N        Save at most this many for triggers and crashes (100)\n"
    "      --on-request         Only the clips that the program starts and stops\n"
    "                           with <nanospan/record.h>, in the files it names\n"
    "      --max-size SIZE      Stop the timeline at this file size; totals stay\n"
    "                           exact (4G, or half the free space). With --last or\n"
    "                           --on-request, the memory for events (128M)\n"
    "      --max-paths N        Fold the rarest call paths past this many (340k)\n"
    "\n"
    "Options with a GLOB can be repeated.\n"
    "\n"
    "Examples:\n"
    "  nanospan record -- ./server --port 8080\n"
    "  nanospan record -p 1234 --duration 10s\n"
    "  nanospan record -f 'parse_*' -f 'Cache::*' --args 'parse_*' -- ./program\n"
    "  nanospan record --lib 'libsqlite3*' --profile -- sqlite3 test.db .dump\n"
    "  nanospan record --last 200ms --trigger 'handle_request>5ms' -- ./server\n"
    "  nanospan record --probes '*' -- ./server\n"
    "  nanospan record --exe cc1 -o build.trace -- make\n";

enum {
    CONFIG = 256,
    DURATION,
    BUDGET,
    LIBCALLS,
    EXE,
    NO_FOLLOW,
    ARGS,
    LOOPS,
    BLOCKS,
    TIME_ALL,
    ALLOCATIONS,
    COUNTERS,
    NO_SCHED,
    PROBES,
    TXN,
    BEGIN,
    END,
    REPLACE,
    REMOVE,
    LOAD,
    UNDER,
    PROFILE,
    LAST,
    TRIGGER,
    MAX_SAVES,
    ON_REQUEST,
    MAX_SIZE,
    MAX_PATHS
};

enum {
    SMALLEST_SIZE = 64 * 1024,
    FEWEST_PATHS = 100
};

static const struct option long_options[] = {
    {"output", required_argument, NULL, 'o'},
    {"quiet", no_argument, NULL, 'q'},
    {"config", required_argument, NULL, CONFIG},
    NSP_SELECTION_OPTIONS,
    {"duration", required_argument, NULL, DURATION},
    {"budget", required_argument, NULL, BUDGET},
    {"libcalls", no_argument, NULL, LIBCALLS},
    {"exe", required_argument, NULL, EXE},
    {"no-follow", no_argument, NULL, NO_FOLLOW},
    {"args", required_argument, NULL, ARGS},
    {"loops", required_argument, NULL, LOOPS},
    {"blocks", required_argument, NULL, BLOCKS},
    {"time-all", no_argument, NULL, TIME_ALL},
    {"no-sched", no_argument, NULL, NO_SCHED},
    {"probes", required_argument, NULL, PROBES},
    {"allocations", no_argument, NULL, ALLOCATIONS},
    {"counters", required_argument, NULL, COUNTERS},
    {"txn", required_argument, NULL, TXN},
    {"begin", required_argument, NULL, BEGIN},
    {"end", required_argument, NULL, END},
    {"replace", required_argument, NULL, REPLACE},
    {"remove", required_argument, NULL, REMOVE},
    {"load", required_argument, NULL, LOAD},
    {"under", required_argument, NULL, UNDER},
    {"depth", required_argument, NULL, 'd'},
    {"min-time", required_argument, NULL, 't'},
    {"profile", no_argument, NULL, PROFILE},
    {"last", required_argument, NULL, LAST},
    {"trigger", required_argument, NULL, TRIGGER},
    {"max-saves", required_argument, NULL, MAX_SAVES},
    {"on-request", no_argument, NULL, ON_REQUEST},
    {"max-size", required_argument, NULL, MAX_SIZE},
    {"max-paths", required_argument, NULL, MAX_PATHS},
    {0},
};

struct settings {
    const struct nsp_syntax *syntax;
    struct nsp_record_options *options;
    bool quiet, names_output;
};

/* A name may have a `>` of its own, as in `operator>` and `Cache<int>`. */
static struct nsp_error *take_trigger(struct nsp_record_options *options, const char *text)
{
    const char *sign = strrchr(text, '>');
    if (!sign)
        return nsp_error_create("'%s' is not 'FUNCTION>TIME'; quote it, as in 'parse>5ms'", text);
    uint64_t ns = 0;
    NSP_TRY(nsp_parse_duration(sign + 1 + strspn(sign + 1, " "), &ns));
    while (sign > text && sign[-1] == ' ')
        sign--;
    NSP_PUSH(&options->triggers, {nsp_format("%.*s", (int)(sign - text), text), ns});
    return nsp_globs_add(&options->triggering, NSP_LAST(&options->triggers).glob);
}

/* A name is an identifier, so only the path of a FILE:LINE may have a separator in it. */
static struct nsp_error *take_probe(struct nsp_globs *globs, const char *glob)
{
    if (strpbrk(glob, ",; ") && !strpbrk(glob, "./"))
        return nsp_error_create("'%s' is a list; repeat the option for each probe", glob);
    return nsp_globs_add(globs, glob);
}

static struct nsp_error *take_boundary(struct nsp_record_options *options, struct nsp_globs *globs,
                                       const char *glob)
{
    uint64_t key = nsp_map_key_of(glob);
    if (nsp_map_get(&options->begins.places, key) || nsp_map_get(&options->ends.places, key))
        return nsp_error_create("'%s' already begins or ends a transaction; record it with "
                                "--probes, and give it other roles in txn",
                                glob);
    return take_probe(globs, glob);
}

static struct nsp_error *take_limit(struct nsp_keeping *keep, int option, const char *value)
{
    uint64_t paths = 0;
    switch (option) {
    case 'd':
        NSP_TRY(nsp_parse_count(value, &keep->depth));
        return keep->depth ? NULL : nsp_error_create("it must be at least 1");
    case 't':
        return nsp_parse_duration(value, &keep->min_ns);
    case LAST:
        return nsp_take_period(value, &keep->window_ns);
    case MAX_SAVES:
        NSP_TRY(nsp_parse_count(value, &keep->most_saves));
        return keep->most_saves ? NULL : nsp_error_create("it must be at least 1");
    case MAX_SIZE:
        NSP_TRY(nsp_parse_size(value, &keep->max_size));
        return keep->max_size < SMALLEST_SIZE ? nsp_error_create("it must be at least 64K") : NULL;
    default:
        NSP_TRY(nsp_parse_count(value, &paths));
        keep->max_nodes = (uint32_t)paths;
        return paths < FEWEST_PATHS || paths > NSP_MAX_NODES
                   ? nsp_error_create("it must be from 100 to 2M")
                   : NULL;
    }
}

static struct nsp_globs *globs_of(struct nsp_record_options *options, int option)
{
    switch (option) {
    case EXE:
        return &options->executables;
    case LOOPS:
        return &options->loops;
    case BLOCKS:
        return &options->blocks;
    case ARGS:
        return &options->arguments;
    case TXN:
        return &options->transactions;
    default:
        return &options->under;
    }
}

static bool *switch_of(struct settings *settings, int option)
{
    switch (option) {
    case 'q':
        return &settings->quiet;
    case LIBCALLS:
        return &settings->options->library_calls;
    case NO_FOLLOW:
        return &settings->options->no_follow;
    case ALLOCATIONS:
        return &settings->options->allocations;
    case TIME_ALL:
        return &settings->options->time_all;
    case ON_REQUEST:
        return &settings->options->keep.on_request;
    case NO_SCHED:
        return &settings->options->no_scheduling;
    default:
        return &settings->options->keep.profile;
    }
}

static struct nsp_error *take_option(void *context, int option, const char *value)
{
    struct settings *settings = context;
    struct nsp_record_options *options = settings->options;
    switch (option) {
    case 'o':
        options->output = value;
        settings->names_output = true;
        return strcmp(value, "-") != 0
                   ? NULL
                   : nsp_error_create("standard output is the command's; name a file or a pipe");
    case CONFIG:
        return nsp_config_read(value, settings->syntax, settings, &options->texts);
    case COUNTERS:
        return nsp_counters_add(&options->counters, value);
    case PROBES:
        return take_probe(&options->probes, value);
    case DURATION:
        return nsp_take_period(value, &options->duration_ns);
    case BUDGET:
        return nsp_take_budget(options, value);
    case BEGIN:
    case END:
        return take_boundary(options, option == BEGIN ? &options->begins : &options->ends, value);
    case REPLACE:
    case REMOVE:
        return nsp_replacements_parse(&options->replacements, value, option == REMOVE);
    case LOAD:
        NSP_PUSH(&options->loads, nsp_strdup(value));
        return NULL;
    case TRIGGER:
        return take_trigger(options, value);
    case 'd':
    case 't':
    case LAST:
    case MAX_SAVES:
    case MAX_SIZE:
    case MAX_PATHS:
        return take_limit(&options->keep, option, value);
    default:
        break;
    }
    if (nsp_is_selection_option(option))
        return nsp_take_selection_option(options, option, value);
    if (value)
        return nsp_globs_add(globs_of(options, option), value);
    *switch_of(settings, option) = true;
    return NULL;
}

static const char *find_conflict(const struct settings *settings)
{
    const struct nsp_record_options *options = settings->options;
    const struct nsp_keeping *keep = &options->keep;
    if (keep->on_request && (settings->names_output || keep->window_ns || keep->profile))
        return "--on-request writes only the program's clips, so it takes no --output, --last or "
               "--profile";
    if (options->triggers.count && !keep->window_ns)
        return "--trigger needs --last, to say how much to save";
    if (options->begins.count != options->ends.count)
        return "each --begin needs an --end, and each --end a --begin";
    if (keep->profile && (options->transactions.count || options->begins.count))
        return "--profile keeps no timeline, which transactions are read from";
    if (options->allocations && (keep->min_ns || keep->depth || keep->profile))
        return "--allocations counts every heap call in the timeline, so it takes no --min-time, "
               "--depth or --profile";
    if (options->counters.count && keep->profile)
        return "--profile keeps no timeline, which --counters are read from";
    if (options->counters.register_count && options->pid)
        return "hardware counters would stay in a process for good, so -p takes only software ones";
    NSP_EACH (counter, &options->counters)
        if (options->no_scheduling && counter->kind != NSP_COUNTS_HARDWARE)
            return "software counters come with the scheduling, so they take no --no-sched";
    if (keep->most_saves && !keep->window_ns)
        return "--max-saves needs --last";
    if (keep->profile && (keep->min_ns || keep->window_ns || options->arguments.count))
        return "--profile keeps no timeline, which --min-time, --last and --args are about";
    if (options->pid && keep->on_request)
        return "--on-request makes the program wait for the recorder, which -p never does";
    if (options->pid)
        return *options->command ? "choose one of a command and -p" : NULL;
    return *options->command ? NULL : "no command to run; name one after --, or a process with -p";
}

int nsp_record_options_parse(struct nsp_record_options *options, bool *quiet, int argc, char **argv)
{
    static const struct nsp_syntax syntax = {help, NSP_SELECTION_LETTERS "o:qd:t:", long_options,
                                             take_option, true};
    struct settings settings = {.syntax = &syntax, .options = options};
    int status = nsp_parse_arguments(&syntax, &settings, argc, argv);
    if (status != NSP_GO_ON)
        return status;
    *quiet = settings.quiet;
    options->command = argv + optind;
    options->keep.rooted = options->under.count;
    if (options->keep.on_request)
        options->output = "/dev/null";
    const char *conflict = find_conflict(&settings);
    return conflict ? nsp_usage_error("record", "%s", conflict) : NSP_GO_ON;
}
