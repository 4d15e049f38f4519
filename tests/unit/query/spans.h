/* Seeded threads, and a naive model of the spans that a filter leaves of them. */
#pragma once

#include "query/cursor.h"
#include "recordings.h"

enum {
    TIMED = 5,
    COUNTED = 2,
    PROBE = TIMED + COUNTED - 1,
    THREADS = 3
};

struct threads {
    struct event_list lists[THREADS];
};

/* With every kind of event that a source gives. No gap is shorter than its hooks' overhead. */
struct threads random_threads(uint64_t seed, size_t events, size_t depth);
void release_threads(struct threads *threads);

/* A filter, in terms that the model understands. */
struct wish {
    unsigned hidden, roots;          /* Sets of functions. */
    uint64_t depth, least, from, to; /* Times are steps; 0 means no limit. */
};

struct wish random_wish(uint64_t *seed, const struct threads *threads);

/* The caller destroys it. */
struct nsp_filter *filter_of(struct wish wish);

/* Keeps what `wish` asks for, but for its hidden functions and its time range. */
struct nsp_recording_totals record_threads(const struct threads *threads, struct wish wish,
                                           struct nsp_keeping keep);

struct nsp_trace *open_narrowed(struct wish wish, unsigned needs);

struct spans NSP_VECTOR(struct nsp_span);

/* In the order that they end, thread by thread. Of a span that the range cuts, only the place is
 * given. */
struct spans model_spans(const struct threads *threads, struct wish wish);

/* Reads the cursor to its end, checks that its events nest and rise in time, and compares. */
void check_cursor(struct nsp_trace *trace, struct nsp_cursor *cursor, const struct spans *wanted);
