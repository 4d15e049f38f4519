/* Reads one thread's timeline through the filters: from the chunk where the time range starts,
 * through the scope and the thinner, to the end of the range. */
#pragma once

#include "events/scope.h"
#include "events/thinning.h"
#include "events/time_range.h"
#include "events/translation.h"

/* What lanes let through. They borrow it. */
struct nsp_sieve {
    struct nsp_hook_costs costs;
    struct nsp_scope scope;
    uint64_t least_steps;
    size_t function_count;
};

struct nsp_lane_source;

/* Works a thread's events out from its start, where no timeline holds them. */
struct nsp_event_maker {
    void *(*open)(const struct nsp_lane_source *source);
    /* They nest, leave no call open, and last until the next call; none at the end. */
    struct nsp_event_run (*make)(void *state, struct nsp_error **damage);
    void (*close)(void *state);
};

/* Where a thread's chunks are. All of it is borrowed. */
struct nsp_lane_source {
    const struct nsp_chunk_entry *chunks;
    size_t count;
    struct nsp_error *(*read)(void *context, uint64_t offset, struct nsp_chunk *chunk);
    void *context;
    struct nsp_progress *progress; /* Counts chunks; may be NULL. */
    uint64_t open_until; /* The calls that the last chunk leaves open went on until this step. */
    const struct nsp_translation *translation; /* If they are a part's; `context` is a file then. */
    /* If there is a maker, the chunks are only counted. */
    const struct nsp_event_maker *maker;
    const void *maker_context;
    size_t thread;
    uint64_t start_step;
};

/* Comes after the filters, and may return other events in place of those that it is given. It is
 * given none once, at the end. */
struct nsp_lane_stage {
    struct nsp_event_run (*apply)(void *context, struct nsp_event_run events);
    void *context;
};

struct nsp_lane {
    const struct nsp_sieve *sieve;
    const struct nsp_hook_costs *costs; /* The sieve's, or the part's. */
    struct nsp_lane_source source;
    void *maker_state;
    size_t next_chunk;
    struct nsp_timeline timeline; /* Its head names the thread. */
    uint64_t start;               /* The step at which its events start. */
    uint64_t unlisted;            /* Calls that were open at the start, but that no chunk named. */
    /* Before any filter. The step is right only for `open_until`. */
    uint64_t depth, step;
    uint64_t own_step; /* Before translation. */
    struct nsp_levels levels;
    struct nsp_thinner thinner;
    struct nsp_time_range range;
    bool range_lags;             /* It has not been shown the rest of this chunk. */
    struct nsp_lane_stage stage; /* May be set before the first events are read. */
    struct nsp_events read, thinned, cut;
    bool exhausted;
    struct nsp_error *damage; /* What ended it early, or NULL. The caller may take it. */
};

/* For the events from step `from` up to, but not at, `to`, which may be UINT64_MAX. */
void nsp_lane_init(struct nsp_lane *lane, const struct nsp_sieve *sieve,
                   struct nsp_lane_source source, uint64_t from, uint64_t to);

/* The next events, which last until the next call; none at the end. They nest, and leave no call
 * open. */
struct nsp_event_run nsp_lane_next(struct nsp_lane *lane);

/* How many chunks hold that range, and the index of the first. */
size_t nsp_lane_chunks(struct nsp_lane_source source, uint64_t from, uint64_t to, size_t *first);

void nsp_lane_deinit(struct nsp_lane *lane);
