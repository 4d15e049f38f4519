/* Runs a command, or attaches to a process, and records its calls. */
#pragma once

#include <sys/types.h>

#include "analysis/recording/recording.h"
#include "process/launcher.h"
#include "record/counters/counters.h"
#include "record/live/watcher.h"
#include "record/replace/replacement.h"
#include "record/sampling/sampling_options.h"
#include "text/globs.h"

/* A call of the function that takes longer than this saves the window. */
struct nsp_trigger {
    char *glob;
    uint64_t ns;
};

#define NSP_NO_BUDGET (-1)

struct nsp_record_result;

/* For a recorder that another program steers. */
struct nsp_remote_control {
    void (*started)(pid_t pid); /* Its code has been changed. */
    bool (*asks_to_detach)(void);
    /* The trace is finished, while a command runs on. */
    void (*finished_early)(const struct nsp_error *err, const struct nsp_record_result *result);
};

/* Part of the functions that `glob` matches: `loop_1.2`, `bb_5`, `outerloops` or `loops`. */
struct nsp_pick {
    char *glob, *name;
    bool matched; /* So far. */
};

/* A zeroed one has the defaults, but for `command` or `pid`, `output` and `tell`. */
struct nsp_record_options {
    char *const *command; /* NULL-terminated. */
    pid_t pid;
    uint64_t duration_ns;
    double budget_percent; /* Or NSP_NO_BUDGET. */
    const char *output;
    struct nsp_globs functions, excluded, sources, excluded_sources, libraries, executables;
    struct nsp_globs under, arguments, probes, transactions;
    struct nsp_globs loops, blocks; /* Functions. */
    struct NSP_VECTOR(struct nsp_pick) picks;
    struct nsp_globs picked;       /* The globs of `picks`. */
    struct nsp_globs callees;      /* Their callers are selected. */
    struct nsp_globs begins, ends; /* Probes, in pairs. */
    struct NSP_VECTOR(struct nsp_trigger) triggers;
    struct nsp_globs triggering; /* The globs of `triggers`. */
    struct nsp_replacements replacements;
    struct nsp_strings loads; /* Paths. */
    bool instructions, time_all, allocations, no_follow, library_calls, no_scheduling;
    bool is_automatic, no_callers, no_adapters;
    uint64_t slowest; /* How many calls to keep the instructions of; 0 for all. */
    struct nsp_sampling_options sampling;
    struct nsp_counters counters;
    struct nsp_keeping keep;
    struct nsp_strings texts; /* What `output` may borrow from. */
    /* Told what the user should hear while the program still runs. */
    void (*tell)(const char *message);
    /* If not NULL, called once `pid` is traced. */
    void (*attached)(const struct nsp_record_options *options,
                     const struct nsp_record_result *result);
    struct nsp_watcher watcher;
    const struct nsp_remote_control *remote; /* Or NULL. */
};

static inline bool nsp_wants_probes(const struct nsp_record_options *options)
{
    return options->probes.count || options->begins.count;
}

/* A trigger turns on the probes of the transactions that it names. */
static inline bool nsp_reads_probes(const struct nsp_record_options *options)
{
    return nsp_wants_probes(options) || options->triggers.count;
}

static inline bool nsp_looks_inside(const struct nsp_record_options *options)
{
    return options->loops.count || options->blocks.count || options->picks.count;
}

/* Whether a library that --lib does not name may still have something to patch. */
static inline bool nsp_searches_libraries(const struct nsp_record_options *options)
{
    return nsp_reads_probes(options) || options->allocations;
}

static inline bool nsp_changes_code(const struct nsp_record_options *options)
{
    return options->replacements.count || options->loads.count;
}

/* Whether only some functions are to be traced, as opposed to all but some. */
static inline bool nsp_selects_functions(const struct nsp_record_options *options)
{
    bool narrows = nsp_wants_probes(options) || options->transactions.count || options->sampling.hz;
    bool widens = options->libraries.count || options->library_calls;
    return options->functions.count || options->sources.count || options->callees.count ||
           options->is_automatic || (options->instructions && options->under.count) ||
           (narrows && !widens);
}

/* Whether --sample is all that was asked for. */
static inline bool nsp_only_samples(const struct nsp_record_options *options)
{
    return options->sampling.hz && !options->functions.count && !options->sources.count &&
           !options->callees.count && !options->libraries.count && !options->library_calls &&
           !options->transactions.count && !options->is_automatic && !nsp_wants_probes(options) &&
           !nsp_looks_inside(options) && !nsp_changes_code(options);
}

/* In percent; 0 for none. Nobody can know what tracing all of a live process would cost. */
static inline double nsp_budget_of(const struct nsp_record_options *options)
{
    const double safe = 2;
    if (options->budget_percent)
        return NSP_MAX(options->budget_percent, 0);
    return options->pid && !nsp_selects_functions(options) ? safe : 0;
}

/* Whether code may be patched while threads are in it. */
static inline bool nsp_patches_live(const struct nsp_record_options *options)
{
    return options->pid || nsp_budget_of(options) || options->loads.count;
}

void nsp_record_options_deinit(struct nsp_record_options *options);

struct nsp_record_result {
    int status; /* As a shell gives it; -1 if the command did not start or had not ended. */
    struct nsp_recording_totals totals;
    uint64_t functions_traced, functions_skipped, functions_called;
    uint64_t functions_unpatched;                         /* Of those traced, for the budget. */
    uint64_t paused_ns, attach_pause_ns, detach_pause_ns; /* In all, and for those two. */
    uint64_t loops_traced, blocks_traced, insides_skipped;
    uint64_t probes_enabled, probes_skipped; /* Counting each copy. */
    uint64_t instructions;
    uint64_t samples, samples_truncated, samples_lost;
    uint64_t calls_translated, calls_missed; /* Of those that --under names. */
    uint64_t threads_at_signal;              /* At the end, those that crashed in traced code. */
    const char *first_gap;                   /* Why a process left its translated code, or NULL. */
    uint64_t clips;                          /* Saved at the program's request. */
    bool stays_patched;                      /* A detach failed. */
    bool has_transactions;                   /* Set under the lock. */
    bool has_ranks;                          /* Likewise. */
    char runtimes[256];                      /* Those that were found, in words. */
    bool lacks_adapter;
    /* Under a launcher, the job's folder, which the options own; else NULL. */
    const char *folder;
    struct nsp_launcher launcher;
    bool speaks_for_job; /* One of its recorders does. */
    /* For hints. The caller frees the strings, which may be NULL. */
    char *interpreter;     /* The program that runs the command, if that is a script. */
    char *largest_library; /* If it was not traced and dwarfs every executable. */
};

/* Returns when the command and all its descendants have ended, or on SIGINT, SIGTERM, SIGHUP or
 * SIGQUIT once the command itself has. For a `pid`, returns when that has ended, on one of those
 * signals, or after the duration. Takes over this process's signals, children and stdin and
 * stdout. Marks the globs of `options` that match. `result` is filled in even on failure. */
struct nsp_error *nsp_record(struct nsp_record_options *options, struct nsp_record_result *result);
