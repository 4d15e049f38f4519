/* Follows a stored piece through the code. */
#pragma once

#include "itrace/piece_chunk.h"
#include "itrace/runs.h"

#define NSP_MOST_LEG_RUNS 1024

/* Consecutive items of a thread. It is one of three things: whole runs, a note, or instructions
 * that a damaged trace does not tell, which keep their ids. */
struct nsp_leg {
    struct nsp_flow_point start;
    uint64_t instructions;
    const struct nsp_code_run *const *runs;
    size_t run_count;
    const struct nsp_note *note;
    const char *damage;
};

/* Private. */
struct nsp_walker {
    struct nsp_run_cache *cache;
    struct nsp_stored_piece piece;
    struct nsp_flow_point point;
    size_t outcomes_taken, places_taken, notes_taken;
    struct nsp_code_run *last; /* NULL at the start. */
    const char *damage;
    const struct nsp_code_run *runs[NSP_MOST_LEG_RUNS];
};

/* Borrows the cache, and what the piece borrows. */
void nsp_walker_start(struct nsp_walker *walker, struct nsp_run_cache *cache,
                      const struct nsp_stored_piece *piece);

/* False at the piece's end, as for a zeroed walker. The leg's list lasts until the next call. */
bool nsp_walker_next(struct nsp_walker *walker, struct nsp_leg *leg);
