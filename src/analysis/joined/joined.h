/* Several traces, its *parts*, read as one. Their catalogs and figures are summed when it is
 * opened; their trees and timelines stay where they are, and are translated as they are read. At
 * most one part is kept open. */
#pragma once

#include "analysis/rebuild.h"
#include "analysis/summary.h"
#include "events/translation.h"
#include "trace/parts.h"

/* The parts that were timed by one clock. */
struct nsp_joined_clock {
    char *id, *host; /* Each is "" if unknown. */
    int64_t to_unix_ns;
    struct nsp_clock_fix fix;
    double error_ns; /* How far off the fix may be. Infinite if nothing bounds that. */
    bool is_aligned; /* By messages; if not, it is only set by its host's time of day. */
};

struct nsp_part {
    struct nsp_translation translation;
    struct nsp_overhead overhead;
    struct nsp_map ids; /* The pids and tids that had to change, as an earlier part has them. */
    size_t clock;
    size_t first_thread;
    uint64_t start_step, end_step, stop_step; /* Its own. The last is UINT64_MAX for no stop. */
    int64_t rank;                             /* -1 unless it is one rank's. */
    bool is_open, is_verified;
    char *damage; /* A sentence, or NULL. */
};

/* A point in time in the joined catalog or index, which moves with its part's clock. */
struct nsp_joined_moment {
    void *const *items; /* Of the vector that holds it. */
    size_t offset;      /* In bytes. */
    uint64_t own_step;
    size_t part;
};

struct nsp_joined {
    struct nsp_trace_places places;
    struct NSP_VECTOR(struct nsp_part) parts; /* One for each place. */
    struct NSP_VECTOR(struct nsp_joined_clock) clocks;
    struct NSP_VECTOR(struct nsp_joined_moment) moments;
    struct nsp_strings missing; /* Sentences that name the ranks with no part. */
    struct nsp_map id_owners;   /* From a pid or tid that is taken to its part's number plus 1. */
    uint32_t made_up_ids;
    struct nsp_trace_contents *contents;
    struct nsp_progress *progress;
    uint64_t size;
    size_t job_count;
    size_t contradictions;      /* Messages that no fix of the clocks puts in order. */
    struct nsp_summary *latest; /* Of the part whose trees were read last. */
    const struct nsp_part *latest_part;
    enum nsp_trace_state state;
};

/* Takes over the places, and fills the empty `contents`, which it borrows. `name` is for errors. A
 * part that does not open is an error only if none does. */
struct nsp_error *nsp_joined_open(struct nsp_trace_places *places, const char *name,
                                  struct nsp_progress *progress,
                                  struct nsp_trace_contents *contents, struct nsp_joined **out);

/* Accepts NULL. */
void nsp_joined_destroy(struct nsp_joined *joined);

/* Moves every time in the contents to where the clocks' fixes put it. */
void nsp_joined_set_times(struct nsp_joined *joined);

/* Sentences that name each part that is missing or damaged, or NULL. The caller frees them. */
char *nsp_joined_damage(const struct nsp_joined *joined);

void nsp_joined_verify(struct nsp_joined *joined);

/* Comes before a timeline is read. */
void nsp_joined_prepare_costs(struct nsp_joined *joined);

/* As nsp_summary_add_trie. */
struct nsp_error *nsp_joined_add_trie(struct nsp_joined *joined, size_t thread,
                                      struct nsp_trie *into);

/* Gives one of that part's pids or tids an id that no other part has, since hosts and containers
 * number their processes each for itself. */
uint32_t nsp_joined_claim_id(struct nsp_joined *joined, size_t number, uint32_t own);

/* What one of a part's pids or tids is in the joined trace. */
static inline uint32_t nsp_part_id(const struct nsp_part *part, uint32_t own)
{
    uint32_t changed = (uint32_t)nsp_map_get(&part->ids, own);
    return changed ? changed : own;
}

/* What the summary offers for this. */

/* NULL unless it is joined. */
struct nsp_joined *nsp_summary_joined(const struct nsp_summary *summary);

/* As nsp_summary_open. The first takes over the places, and the second verifies nothing. */
struct nsp_error *nsp_summary_open_joined(struct nsp_trace_places *places, const char *name,
                                          struct nsp_progress *progress, struct nsp_summary **out);
struct nsp_error *nsp_summary_open_part(const struct nsp_trace_place *place,
                                        struct nsp_summary **out);

const struct nsp_trace_contents *nsp_summary_contents(const struct nsp_summary *summary);

/* After a clock's fix has changed. */
void nsp_summary_set_times(struct nsp_summary *summary);
