/* The one set of filters that every view and export takes, as typed and as it applies to a trace.
 */
#pragma once

#include <nanospan/trace.h>

#include "events/lane.h"
#include "text/globs.h"

struct nsp_moment {
    uint64_t ns;
    bool given, before_end;
};

struct nsp_rank_range {
    uint64_t first, last;
};

/* A zeroed one lets everything through. */
struct nsp_filter {
    struct nsp_moment from, to;
    struct nsp_globs threads; /* Ids, or globs for names. */
    struct NSP_VECTOR(uint64_t) pids;
    struct NSP_VECTOR(struct nsp_rank_range) ranks;
    struct nsp_globs functions, excluded, under;
    uint64_t depth, min_ns;
    char *text;            /* All of it as options, or NULL. */
    char *text_of_threads; /* Those that choose times, threads, processes and ranks, or NULL. */
    bool under_is_root;    /* `under` was typed as --root. */
    bool lenient;          /* Matching nothing is a warning, not an error. */
};

/* As --under, of which there must be none, but by the name of --root. */
struct nsp_error *nsp_filter_add_root(struct nsp_filter *filter, const char *glob);

void nsp_filter_deinit(struct nsp_filter *filter);

/* A filter as it applies to one trace. A zeroed one is empty. */
struct nsp_focus {
    struct nsp_sieve sieve;
    uint64_t from, to;                 /* Steps; the second is UINT64_MAX for no end. */
    struct NSP_VECTOR(size_t) threads; /* Their numbers, rising. */
    struct nsp_strings warnings;       /* Of the globs that matched nothing. */
};

static inline bool nsp_focus_has_range(const struct nsp_focus *focus)
{
    return focus->from || focus->to != UINT64_MAX;
}

/* Whether only the timeline can answer it. */
static inline bool nsp_focus_is_timed(const struct nsp_focus *focus)
{
    return nsp_focus_has_range(focus) || focus->sieve.least_steps;
}

/* Fails where nothing can be left, and names what comes near. `filter` may be NULL. */
struct nsp_error *nsp_focus_init(struct nsp_focus *focus, struct nsp_trace *trace,
                                 struct nsp_filter *filter);
void nsp_focus_deinit(struct nsp_focus *focus);

/* Whether it has each of the trace's threads. The caller frees the array. */
bool *nsp_focus_thread_set(const struct nsp_trace *trace, const struct nsp_focus *focus);

#define NSP_ANY_FUNCTION "function that ran"

/* Sets `matches` for each function of the trace that `globs` match. Fails if none does; else adds a
 * warning for each glob that matches none. `option` is for those messages, and so is `sought`, such
 * as the above. */
struct nsp_error *nsp_match_functions(struct nsp_trace *trace, const char *option,
                                      const char *sought, struct nsp_globs *globs, bool *matches,
                                      struct nsp_strings *warnings);
