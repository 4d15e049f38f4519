#include "record/record.h"

#include <getopt.h>

#include "analysis/trie.h"
#include "cli/command.h"
#include "cli/units.h"

static const char help[] =
    "Usage: nanospan record [options] -- COMMAND [ARGUMENT...]\n"
    "\n"
    "Runs COMMAND and records every function call in it, and in the programs it\n"
    "starts. Returns when all have ended, with COMMAND's exit status.\n"
    "\n"
    "  -o, --output FILE     write the trace here (" NSP_DEFAULT_TRACE "); an existing\n"
    "                        one is kept as FILE.old\n"
    "  -f, --function GLOB   trace only these functions, and time each of them\n"
    "  -x, --exclude GLOB    leave out these functions\n"
    "      --lib GLOB        also trace the libraries with these file names\n"
    "      --exe GLOB        trace only the programs with these file names\n"
    "      --no-follow       leave out child processes\n"
    "      --time-all        also time short leaf functions, instead of counting them\n"
    "      --max-size SIZE   stop the timeline at this file size; totals stay exact\n"
    "                        (4G, or half the free space)\n"
    "      --max-paths N     fold the rarest call paths past this many (340k)\n"
    "  -q, --quiet           print no summary\n"
    "\n"
    "-f, -x, --lib and --exe can be repeated.\n"
    "\n"
    "Examples:\n"
    "  nanospan record -- ./server --port 8080\n"
    "  nanospan record -f 'parse_*' -f 'Cache::*' -- ./program\n"
    "  nanospan record --lib 'libsqlite3*' -- sqlite3 test.db .dump\n"
    "  nanospan record --exe cc1 -o build.trace -- make\n";

enum {
    LIB = 256,
    EXE,
    NO_FOLLOW,
    TIME_ALL,
    MAX_SIZE,
    MAX_PATHS
};

static const struct option long_options[] = {
    {"output", required_argument, NULL, 'o'},
    {"function", required_argument, NULL, 'f'},
    {"exclude", required_argument, NULL, 'x'},
    {"lib", required_argument, NULL, LIB},
    {"exe", required_argument, NULL, EXE},
    {"no-follow", no_argument, NULL, NO_FOLLOW},
    {"time-all", no_argument, NULL, TIME_ALL},
    {"max-size", required_argument, NULL, MAX_SIZE},
    {"max-paths", required_argument, NULL, MAX_PATHS},
    {"quiet", no_argument, NULL, 'q'},
    {"help", no_argument, NULL, 'h'},
    {0},
};

static void release_options(struct nsp_record_options *options)
{
    NSP_RELEASE(&options->functions);
    NSP_RELEASE(&options->excluded);
    NSP_RELEASE(&options->libraries);
    NSP_RELEASE(&options->executables);
}

static struct nsp_error *parse_limit(int option, const char *text,
                                     struct nsp_record_options *options)
{
    enum {
        SMALLEST_SIZE = 64 * 1024,
        FEWEST_PATHS = 100
    };
    if (option == MAX_SIZE) {
        NSP_TRY(nsp_parse_size(text, &options->max_size));
        return options->max_size < SMALLEST_SIZE ? nsp_error_create("it must be at least 64K")
                                                 : NULL;
    }
    uint64_t paths = 0;
    NSP_TRY(nsp_parse_count(text, &paths));
    options->max_nodes = (uint32_t)paths;
    return paths < FEWEST_PATHS || paths > NSP_MAX_NODES
               ? nsp_error_create("it must be from 100 to 2M")
               : NULL;
}

/* Returns the exit status if the command is not to run, else -1. */
static int parse(int argc, char **argv, struct nsp_record_options *options, bool *quiet)
{
    opterr = 0;
    optind = 0;
    for (int option; (option = getopt_long(argc, argv, "+:o:f:x:qh", long_options, NULL)) != -1;) {
        switch (option) {
        case 'o':
            if (!strcmp(optarg, "-"))
                return nsp_usage_error(
                    "record", "-o: standard output is the command's; name a file or a pipe");
            options->output = optarg;
            break;
        case 'f':
            NSP_PUSH(&options->functions, optarg);
            break;
        case 'x':
            NSP_PUSH(&options->excluded, optarg);
            break;
        case LIB:
            NSP_PUSH(&options->libraries, optarg);
            break;
        case EXE:
            NSP_PUSH(&options->executables, optarg);
            break;
        case NO_FOLLOW:
            options->no_follow = true;
            break;
        case TIME_ALL:
            options->time_all = true;
            break;
        case MAX_SIZE:
        case MAX_PATHS: {
            struct nsp_error *err = parse_limit(option, optarg, options);
            if (!err)
                break;
            int status =
                nsp_usage_error("record", "%s: %s",
                                option == MAX_SIZE ? "--max-size" : "--max-paths", err->message);
            nsp_error_destroy(err);
            return status;
        }
        case 'q':
            *quiet = true;
            break;
        case 'h':
            fputs(help, stdout);
            return 0;
        default:
            return nsp_option_error("record", option, argv);
        }
    }
    options->command = argv + optind;
    return optind < argc ? -1 : nsp_usage_error("record", "no command to run");
}

static void print_totals(const struct nsp_record_options *options,
                         const struct nsp_record_result *result)
{
    const struct nsp_recording_totals *totals = &result->totals;
    fprintf(stderr, "nanospan: %s functions traced, %s skipped; %s calls of %s functions\n",
            nsp_format_count(result->functions_traced).text,
            nsp_format_count(result->functions_skipped).text, nsp_format_count(totals->calls).text,
            nsp_format_count(result->functions_called).text);
    NSP_AUTO_FREE char *file = nsp_shell_quote(options->output);
    NSP_AUTO_FREE char *wrote = nsp_format(
        "wrote %s to %s; estimated overhead %s in hooks and %s in waits",
        nsp_format_size(totals->file_size).text, file, nsp_format_time(totals->overhead_ns).text,
        nsp_format_time(totals->paused_ns).text);
    nsp_tell(wrote);
    if (totals->timeline_stopped)
        nsp_tell("the timeline stopped at the size limit (--max-size); counts and times are still "
                 "exact");
    if (totals->paths_folded)
        nsp_tell(
            "rare call paths were folded (--max-paths); each function's figures are still exact");
    if (totals->lost_events)
        fprintf(stderr, "nanospan: %s events were lost\n",
                nsp_format_count(totals->lost_events).text);
}

static void print_hint(const struct nsp_record_options *options,
                       const struct nsp_record_result *result)
{
    enum {
        FEW_FUNCTIONS = 20
    }; /* Little more than the C start-up code. */
    NSP_AUTO_FREE char *hint = NULL;
    if (options->functions.count || options->libraries.count || options->executables.count)
        return;
    if (result->largest_library && result->functions_called < FEW_FUNCTIONS) {
        NSP_AUTO_FREE char *library = nsp_shell_quote(result->largest_library);
        hint = nsp_format(
            "hint: little ran in the program itself; its work may be in a library: add --lib %s",
            library);
    } else if (result->interpreter) {
        hint = nsp_format(
            "hint: %s is a script, so what was traced is %s and the programs it started, not "
            "the script's own functions; choose a program with --exe NAME",
            options->command[0], result->interpreter);
    }
    if (hint)
        nsp_tell(hint);
}

static void print_next_command(const char *output)
{
    NSP_AUTO_FREE char *file = nsp_shell_quote(output);
    NSP_AUTO_FREE char *next = strcmp(output, NSP_DEFAULT_TRACE) == 0
                                   ? nsp_strdup("next: nanospan report")
                                   : nsp_format("next: nanospan report %s", file);
    nsp_tell(next);
}

int nsp_command_record(int argc, char **argv)
{
    NSP_CLEANUP(release_options)
    struct nsp_record_options options = {.output = NSP_DEFAULT_TRACE, .tell = nsp_tell};
    bool quiet = false;
    int status = parse(argc, argv, &options, &quiet);
    if (status >= 0)
        return status;

    setvbuf(stderr, NULL, _IOLBF, 0); /* Whole lines, amid the program's own. */
    struct nsp_record_result result;
    struct nsp_error *err = nsp_record(&options, &result);
    if (!err && !quiet) {
        print_totals(&options, &result);
        print_hint(&options, &result);
        print_next_command(options.output);
    }
    free(result.interpreter);
    free(result.largest_library);
    int failure = err ? nsp_fail(err) : 0;
    return result.status > 0 ? result.status : failure;
}
