/* What the commands that read a trace have in common: their options and filters, opening the file,
 * and the start and end of their output. */
#pragma once

#include <getopt.h>

#include "cli/output/screen.h"
#include "cli/output/terminal.h"
#include "query/transactions/txn_reader.h"
#include "text/json.h"

/* The lines of --help for the options that nsp_view_run takes itself, but for --all. */
#define NSP_VIEW_HELP NSP_TIMES_HELP NSP_TEXT_HELP

#define NSP_TIMES_HELP                                                                             \
    "      --raw            Times as measured, with the tracing overhead left in\n"                \
    "      --measure WHAT   Rank and weigh by time, instructions or samples\n"

#define NSP_SAMPLES_HELP "      --samples        Show the samples of a trace that has calls too\n"

#define NSP_TEXT_HELP                                                                              \
    "      --json           Everything as JSON, with times in nanoseconds\n"                       \
    "      --width COLUMNS  Fit this width, not the terminal's; 0 cuts nothing\n"                  \
    "      --color WHEN     always, never, or auto: on a terminal, unless NO_COLOR\n"              \
    "      --no-pager       Do not page what overflows the terminal\n"                             \
    "  -h, --help           Show this help\n"

#define NSP_FILTER_HELP                                                                            \
    "Filters:\n"                                                                                   \
    "      --from TIME      From this time on, such as 1.5s; -10ms is before the end\n"            \
    "      --to TIME        Up to this time\n"                                                     \
    "      --thread THREAD  Only the threads with this id or name\n"                               \
    "  -p, --pid PID        Only this process\n"                                                   \
    "      --rank RANKS     Only these ranks of a parallel job, such as 0,4-7\n"                   \
    "  -f, --function GLOB  Only these functions\n"                                                \
    "  -x, --exclude GLOB   Not these functions\n"                                                 \
    "      --under GLOB     Only these functions and what runs beneath them\n"                     \
    "  -d, --depth N        Only the first N levels of calls\n"                                    \
    "  -t, --min-time TIME  Only calls that take at least this long\n"

#define NSP_TXN_HELP                                                                               \
    "Choosing transactions:\n"                                                                     \
    "      --txn GLOB       Each call of these functions, not the recorded ones\n"                 \
    "      --begin GLOB     Instead, a transaction begins at this probe\n"                         \
    "      --end GLOB       The probe at which that transaction ends\n"                            \
    "      --via GLOB       Only these probes start a new segment\n"                               \
    "      --where COND     Only those with such a datum: side=1, 'parsed.size>=100'\n"            \
    "      --skip WARM-UP   Leave out the first N of each kind, or its first TIME\n"

/* A command numbers its own options that have no short form from here. */
enum {
    NSP_VIEW_OWN_OPTION = 512
};

struct nsp_view {
    const char *name;
    const char *path, *baseline_path;
    struct NSP_VECTOR(const char *) earlier_paths; /* More baselines, which are not opened. */
    struct nsp_filter filter;
    struct nsp_txn_query query;
    unsigned needs;        /* NSP_NEED flags. */
    unsigned sample_flags; /* NSP_SAMPLES flags. */
    struct nsp_trace *trace, *baseline;
    const struct nsp_summary *summary; /* The trace's, as narrowed. */
    struct nsp_screen screen;
    struct nsp_terminal terminal;
    enum nsp_times times;
    const char *measure; /* NULL unless it was given. */
    bool json, all, no_pager;
};

struct nsp_view_command {
    const char *help;
    const char *short_options; /* NULL if it has no options of its own. */
    /* Ends with a zeroed one. One with the name of a shared option takes its place. */
    const struct option *long_options;
    unsigned needs;
    unsigned sample_flags; /* With none, it refuses samples. With any, it takes --samples. */
    bool takes_name;       /* Its first operand is the view's `name`. */
    bool compares;         /* It takes baselines before the trace. */
    bool has_query;        /* It takes the options of NSP_TXN_HELP. */
    bool has_no_times;     /* It has no use for --raw. */
    bool writes_file;      /* It has no use for the options that shape a view's text. */
    /* An error of these two is reported as a usage error. The second may be NULL; it runs before
     * the trace is opened, and may change the view's filter and needs. */
    struct nsp_error *(*take_option)(void *settings, int option, const char *value);
    struct nsp_error *(*prepare)(struct nsp_view *view, void *settings);
    struct nsp_error *(*show)(struct nsp_view *view, void *settings);
};

/* Parses the arguments, opens the trace and shows it. Returns the exit status. */
int nsp_view_run(const struct nsp_view_command *command, void *settings, int argc, char **argv);

/* The name, without SIG, of the signal that an exit status stands for; or NULL. */
const char *nsp_signal_of_status(int status);

/* Prints the command, the size of the run, and the warnings. */
void nsp_view_print_heading(const struct nsp_view *view);

/* Opens the root object, with the members that every view has. */
void nsp_view_begin_json(const struct nsp_view *view, struct nsp_json *json);

/* For views with notices of their own. The first is a heading that counts things other than calls.
 */
void nsp_view_print_heading_of(const struct nsp_view *view, uint64_t count, const char *noun,
                               const struct nsp_notices *notices);
void nsp_view_begin_json_with(const struct nsp_view *view, struct nsp_json *json,
                              const struct nsp_notices *notices);
void nsp_view_print_notices(const struct nsp_view *view, const struct nsp_notices *notices,
                            bool warnings);

/* What shares are of: "time", "instructions" or "samples". */
static inline const char *nsp_view_measure(const struct nsp_view *view)
{
    return nsp_summary_measure(view->summary);
}

/* For a `prepare` that finds that the options ask for calls. */
static inline void nsp_view_refuse_samples(struct nsp_view *view)
{
    view->sample_flags = NSP_SAMPLES_REFUSED | (view->sample_flags & NSP_SAMPLES_REQUIRED);
}

/* How the view wants its notices. */
struct nsp_notice_style nsp_view_notice_style(const struct nsp_view *view);
