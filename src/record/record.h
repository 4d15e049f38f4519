/* Runs a command and records its calls. */
#pragma once

#include "analysis/recording.h"
#include "record/replacement.h"
#include "text/globs.h"

/* A call of the function that takes longer than this saves the window. */
struct nsp_trigger {
    char *glob;
    uint64_t ns;
};

/* A zeroed one has the defaults, but for `command`, `output` and `tell`. */
struct nsp_record_options {
    char *const *command; /* NULL-terminated. */
    const char *output;
    struct nsp_globs functions, excluded, sources, excluded_sources, libraries, executables;
    struct nsp_globs under, arguments, probes, transactions;
    struct nsp_globs callees;      /* Their callers are selected. */
    struct nsp_globs begins, ends; /* Probes, in pairs. */
    struct NSP_VECTOR(struct nsp_trigger) triggers;
    struct nsp_globs triggering; /* The globs of `triggers`. */
    struct nsp_replacements replacements;
    struct nsp_strings loads; /* Paths. */
    bool time_all, allocations, no_follow, library_calls, no_scheduling;
    struct nsp_keeping keep;
    struct nsp_strings texts; /* What `output` may borrow from. */
    /* Told what the user should hear while the program still runs. */
    void (*tell)(const char *message);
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
    bool narrows = nsp_wants_probes(options) || options->transactions.count;
    bool widens = options->libraries.count || options->library_calls;
    return options->functions.count || options->sources.count || options->callees.count ||
           (narrows && !widens);
}

void nsp_record_options_deinit(struct nsp_record_options *options);

struct nsp_record_result {
    int status; /* As a shell gives it; -1 if the command did not start or had not ended. */
    struct nsp_recording_totals totals;
    uint64_t functions_traced, functions_skipped, functions_called;
    uint64_t probes_enabled, probes_skipped; /* Counting each copy. */
    uint64_t clips;                          /* Saved at the program's request. */
    bool has_transactions;                   /* Set under the lock. */
    /* For hints. The caller frees the strings, which may be NULL. */
    char *interpreter;     /* The program that runs the command, if that is a script. */
    char *largest_library; /* If it was not traced and dwarfs every executable. */
};

/* Returns when the command and all its descendants have ended, or on SIGINT, SIGTERM, SIGHUP or
 * SIGQUIT once the command itself has. Takes over this process's signals, children and stdin and
 * stdout. Marks the globs of `options` that match. `result` is filled in even on failure. */
struct nsp_error *nsp_record(struct nsp_record_options *options, struct nsp_record_result *result);
