#include "cli/record/record_options.h"

#include "base/file_identity.h"
#include "cli/command.h"
#include "cli/record/record_config.h"
#include "instrument/link.h"
#include "text/units.h"

static const char help[] =
    "Usage: nanospan record [OPTIONS] -- COMMAND [ARGUMENT...]\n"
    "       nanospan record [OPTIONS] -p PID\n"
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
    "      --instructions       Every instruction that runs, instead of functions.\n"
    "                           With --under, only inside those functions' calls\n"
    "      --no-sched           Leave out time off the CPU, and page faults\n"
    "\n"
    "Samples (add -f, --file, --lib or --libcalls to trace functions too):\n"
    "      --sample[=HZ]        Sample each thread's stack this often while it runs\n"
    "                           (999), in native code, Java, JavaScript and Python\n"
    "      --off-cpu            With --sample, also the time that it is blocked\n"
    "\n"
    "MPI, OpenMP and CUDA (under mpirun or srun, each rank writes FILE/rank-N):\n"
    "      --auto               Only their calls, OpenMP's bodies, and the functions\n"
    "                           that call them, or call fork, exec, wait or system\n"
    "      --no-callers         With --auto, not those functions\n"
    "      --no-adapters        Not their calls, which are recorded by default\n"
    "\n"
    "Probes and transactions (add -f, --file, --lib or --libcalls for functions too):\n"
    "      --probes GLOB        Turn on these probes, by name or by FILE:LINE\n"
    "      --txn GLOB           Each call of these functions is a transaction\n"
    "      --begin GLOB --end GLOB  A transaction runs from one probe to the other\n"
    "      --allocations        Count heap calls and bytes in each transaction\n"
    "      --counters NAME,...  Also these counters, such as software, ipc or\n"
    "                           topdown; see `nanospan list --counters`\n"
    "\n"
    "What to change:\n"
    "      --replace OLD=NEW    Call NEW instead of OLD; NEW can call OLD itself.\n"
    "                           OLD@CALLER=NEW changes only the calls in CALLER\n"
    "      --remove OLD         Skip the calls of OLD, or of OLD@CALLER\n"
    "      --load LIBRARY       Load this file, and look for NEW in it first\n"
    "\n"
    "What to keep:\n"
    "      --under GLOB         Only these functions and what runs beneath them\n"
    "      --slowest N          With --instructions --under, only the N slowest calls\n"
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
    "  nanospan record --sample --off-cpu -p 1234 --duration 10s\n"
    "  mpirun -n 64 nanospan record --auto -- ./solver\n"
    "  nanospan record --exe cc1 -o build.trace -- make\n";

enum {
    CONFIG = NSP_FIRST_FREE_OPTION,
    LINK
};

struct settings {
    const struct nsp_syntax *syntax;
    struct nsp_record_settings *record;
};

struct nsp_error *nsp_take_record_option(struct nsp_options *options, const struct option *table,
                                         int option, const char *value)
{
    while (table->val != option)
        table++;
    return nsp_options_set(options, table->name, value);
}

static struct nsp_error *take_option(void *context, int option, const char *value)
{
    struct settings *settings = context;
    struct nsp_record_settings *record = settings->record;
    switch (option) {
    case 'q':
        record->quiet = true;
        return NULL;
    case CONFIG:
        return nsp_config_read(value, settings->syntax, settings, &record->options->record.texts);
    case LINK:
        return nsp_parse_count(value, &record->link);
    default:
        return nsp_take_record_option(record->options, nsp_option_table, option, value);
    }
}

/* The program would be set aside as FILE.old, and be gone after the next recording. */
static bool overwrites_program(const struct nsp_record_options *options)
{
    const char *program = *options->command;
    struct stat output;
    return program && strchr(program, '/') && !lstat(options->output, &output) &&
           nsp_path_leads_to(program, &output);
}

int nsp_record_options_parse(struct nsp_record_settings *record, int argc, char **argv)
{
    NSP_AUTO_VECTOR struct NSP_VECTOR(struct option) table = {0};
    for (const struct option *shared = nsp_option_table; shared->name; shared++)
        NSP_PUSH(&table, *shared);
    NSP_PUSH(&table, {"quiet", no_argument, NULL, 'q'});
    NSP_PUSH(&table, {"config", required_argument, NULL, CONFIG});
    NSP_PUSH(&table, {NSP_LINK_OPTION, required_argument, NULL, LINK});
    NSP_PUSH(&table, {0});
    struct nsp_syntax syntax = {help, NSP_SELECTION_LETTERS "o:qd:t:", table.items, take_option,
                                true};
    int status = nsp_parse_arguments(&syntax, &(struct settings){&syntax, record}, argc, argv);
    if (status != NSP_GO_ON)
        return status;
    record->options->record.command = argv + optind;
    const char *conflict = nsp_options_find_conflict(record->options);
    if (!conflict && overwrites_program(&record->options->record))
        conflict = "the output is the program itself; give -o another name";
    return conflict ? nsp_usage_error("record", "%s", conflict) : NSP_GO_ON;
}
