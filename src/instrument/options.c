#include "instrument/options.h"

#include <limits.h>
#include <strings.h>

#include "analysis/trie.h"
#include "instrument/function_list.h"
#include "instrument/sampling_options.h"
#include "text/near_names.h"
#include "text/units.h"
#include "trace/format.h"

enum {
    DURATION = 256,
    BUDGET,
    LIBCALLS,
    EXE,
    NO_FOLLOW,
    ARGS,
    LOOPS,
    BLOCKS,
    TIME_ALL,
    INSTRUCTIONS,
    SLOWEST,
    ALLOCATIONS,
    COUNTERS,
    NO_SCHED,
    SAMPLE,
    OFF_CPU,
    AUTO,
    NO_CALLERS,
    NO_ADAPTERS,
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

const struct option nsp_option_table[] = {
    {"output", required_argument, NULL, 'o'},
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
    {"instructions", no_argument, NULL, INSTRUCTIONS},
    {"slowest", required_argument, NULL, SLOWEST},
    {"no-sched", no_argument, NULL, NO_SCHED},
    {"sample", optional_argument, NULL, SAMPLE},
    {"off-cpu", no_argument, NULL, OFF_CPU},
    {"auto", no_argument, NULL, AUTO},
    {"no-callers", no_argument, NULL, NO_CALLERS},
    {"no-adapters", no_argument, NULL, NO_ADAPTERS},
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

static struct nsp_error *take_pid(const char *value, pid_t *pid)
{
    uint64_t number = strspn(value, "0123456789") == strlen(value) ? strtoull(value, NULL, 10) : 0;
    if (!number || number > INT_MAX)
        return nsp_error_create("'%s' is not a process id; `pgrep -a NAME` finds one", value);
    if (*pid)
        return nsp_error_create("one process at a time");
    *pid = (pid_t)number;
    return NULL;
}

static struct nsp_error *take_budget(struct nsp_record_options *options, const char *value)
{
    options->budget_percent = NSP_NO_BUDGET;
    if (strcasecmp(value, "none") == 0)
        return NULL;
    NSP_TRY(nsp_parse_growth(value, &options->budget_percent));
    return options->budget_percent > 0 ? NULL
                                       : nsp_error_create("it must be more than 0%%, or none");
}

static struct nsp_error *take_period(const char *value, uint64_t *ns)
{
    NSP_TRY(nsp_parse_duration(value, ns));
    return *ns ? NULL : nsp_error_create("it must be more than 0");
}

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
        return take_period(value, &keep->window_ns);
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
    case 'f':
        return &options->functions;
    case 'x':
        return &options->excluded;
    case NSP_OPTION_CALLERS_OF:
        return &options->callees;
    case NSP_OPTION_SOURCE:
        return &options->sources;
    case NSP_OPTION_EXCLUDE_SOURCE:
        return &options->excluded_sources;
    case NSP_OPTION_LIB:
        return &options->libraries;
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

static bool *switch_of(struct nsp_record_options *options, int option)
{
    switch (option) {
    case LIBCALLS:
        return &options->library_calls;
    case NO_FOLLOW:
        return &options->no_follow;
    case ALLOCATIONS:
        return &options->allocations;
    case TIME_ALL:
        return &options->time_all;
    case INSTRUCTIONS:
        return &options->instructions;
    case ON_REQUEST:
        return &options->keep.on_request;
    case AUTO:
        return &options->is_automatic;
    case NO_CALLERS:
        return &options->no_callers;
    case NO_ADAPTERS:
        return &options->no_adapters;
    case OFF_CPU:
        return &options->sampling.off_cpu;
    case NO_SCHED:
        return &options->no_scheduling;
    default:
        return &options->keep.profile;
    }
}

static struct nsp_error *take_option(struct nsp_options *whole, int option, const char *value)
{
    struct nsp_record_options *options = &whole->record;
    switch (option) {
    case 'o':
        NSP_PUSH(&options->texts, nsp_strdup(value));
        options->output = NSP_LAST(&options->texts);
        whole->names_output = true;
        return strcmp(value, "-") != 0
                   ? NULL
                   : nsp_error_create("standard output is the command's; name a file or a pipe");
    case 'p':
        return take_pid(value, &options->pid);
    case NSP_OPTION_FUNCTIONS_FROM:
        return nsp_function_list_read(value, options);
    case COUNTERS:
        return nsp_counters_add(&options->counters, value);
    case PROBES:
        return take_probe(&options->probes, value);
    case DURATION:
        return take_period(value, &options->duration_ns);
    case SLOWEST:
        NSP_TRY(nsp_parse_count(value, &options->slowest));
        return options->slowest ? NULL : nsp_error_create("it must be at least 1");
    case SAMPLE:
        return nsp_sampling_take_rate(&options->sampling, value);
    case BUDGET:
        return take_budget(options, value);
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
        return nsp_globs_add(globs_of(options, option), value);
    }
}

static bool chooses_functions(const struct nsp_record_options *options)
{
    return options->functions.count || options->sources.count || options->callees.count ||
           nsp_wants_probes(options) || nsp_looks_inside(options) || nsp_changes_code(options) ||
           options->excluded.count || options->excluded_sources.count || options->arguments.count ||
           options->transactions.count || options->library_calls || options->time_all ||
           options->allocations || options->counters.count || options->is_automatic;
}

static const char *find_conflict_with_instructions(const struct nsp_record_options *options)
{
    const struct nsp_keeping *keep = &options->keep;
    if (options->pid || options->duration_ns || options->budget_percent)
        return "--instructions follows a command from its start to its end, so it takes no -p, "
               "--duration or --budget";
    if (chooses_functions(options) || options->triggers.count)
        return "--instructions records all code, or with --under all that a function runs, so it "
               "takes no other option that chooses or changes functions, probes or values";
    if (!options->under.count && (options->libraries.count || options->executables.count))
        return "with --instructions, --lib and --exe only say where to find the function of "
               "--under";
    if (options->slowest && keep->window_ns)
        return "--slowest and --last each choose what to keep, so give only one";
    if (keep->profile || keep->min_ns || keep->depth || keep->on_request)
        return "--instructions keeps all that ran, or with --last the end of it, so it takes no "
               "--profile, --min-time, --depth or --on-request";
    return NULL;
}

const char *nsp_options_find_conflict(const struct nsp_options *whole)
{
    const struct nsp_record_options *options = &whole->record;
    const struct nsp_keeping *keep = &options->keep;
    if (nsp_sampling_find_conflict(options))
        return nsp_sampling_find_conflict(options);
    if (options->slowest && !(options->instructions && options->under.count))
        return "--slowest keeps the instructions of a function's slowest calls, so it needs "
               "--instructions and --under; for functions, try --min-time";
    if (options->instructions && find_conflict_with_instructions(options))
        return find_conflict_with_instructions(options);
    if (keep->on_request && (whole->names_output || keep->window_ns || keep->profile))
        return "--on-request writes only the program's clips, so it takes no --output, --last or "
               "--profile";
    if (options->no_callers && !options->is_automatic)
        return "--no-callers needs --auto, whose callers it leaves out";
    if (options->is_automatic && options->pid)
        return "--auto needs a runtime's calls from its start, so it takes no -p; try --libcalls";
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

struct nsp_error *nsp_options_check(const struct nsp_options *options, char *const *command,
                                    pid_t pid)
{
    if (!command && pid <= 0)
        return nsp_error_create("%d is not a process id", pid);
    if (options->record.pid && options->record.pid != pid)
        return nsp_error_create("the option 'pid' is for the command line");
    char *const none[] = {NULL};
    struct nsp_options whole = *options;
    whole.record.command = command ? command : none;
    whole.record.pid = pid;
    const char *conflict = nsp_options_find_conflict(&whole);
    return conflict ? nsp_error_create("%s", conflict) : NULL;
}

struct nsp_options *nsp_options_create(void)
{
    struct nsp_options *options = nsp_alloc(1, sizeof *options);
    options->record.output = NSP_DEFAULT_TRACE;
    return options;
}

void nsp_options_destroy(struct nsp_options *options)
{
    if (!options)
        return;
    nsp_record_options_deinit(&options->record);
    nsp_strings_release(&options->words);
    free(options);
}

struct nsp_error *nsp_option_find(const struct option *table, const char *name,
                                  const struct option **found)
{
    for (*found = table; (*found)->name; ++*found)
        if (!strcmp((*found)->name, name))
            return NULL;
    struct nsp_near_names near = {.glob = name};
    for (; table->name; table++)
        nsp_near_names_offer(&near, table->name);
    NSP_AUTO_FREE char *suggestion = nsp_near_names_finish(&near);
    return nsp_error_create("'%s' is not an option of record%s", name, suggestion);
}

struct nsp_error *nsp_options_set(struct nsp_options *options, const char *name, const char *value)
{
    const struct option *option = NULL;
    NSP_TRY(nsp_option_find(nsp_option_table, name, &option));
    if (option->has_arg != optional_argument && !value != !option->has_arg)
        return nsp_error_create("'%s' %s", name, value ? "takes no value" : "needs a value");
    int id = option->val;
    if (option->has_arg)
        NSP_TRY(take_option(options, id, value));
    else
        *switch_of(&options->record, id) = true;
    options->record.keep.rooted = options->record.under.count && !options->record.instructions;
    if (options->record.keep.on_request)
        options->record.output = "/dev/null";
    options->speaks_of_tracing |= id != REPLACE && id != REMOVE && id != LOAD && id != EXE &&
                                  id != NO_FOLLOW && id != DURATION;
    NSP_PUSH(&options->words, nsp_format("--%s%s%s", name, value ? "=" : "", value ? value : ""));
    return NULL;
}

struct nsp_error *nsp_options_trace(struct nsp_options *options, const char *glob)
{
    return nsp_options_set(options, "function", glob);
}

struct nsp_error *nsp_options_replace(struct nsp_options *options, const char *old_name,
                                      const char *caller, const char *new_name)
{
    NSP_AUTO_FREE char *text = nsp_replacement_spell(old_name, caller, new_name);
    return nsp_options_set(options, new_name ? "replace" : "remove", text);
}
