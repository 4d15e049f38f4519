/* --slowest: holds the instructions of calls in memory, until it is known which took longest. It
 * belongs to the drain. */
#pragma once

#include "analysis/recording/recording_instructions.h"

struct nsp_slowest;

struct nsp_slowest *nsp_slowest_create(size_t most);

/* Stands in for nsp_track_add_piece. A call ends with a note that what follows is filtered, or with
 * a gap. */
void nsp_slowest_add_piece(struct nsp_slowest *slowest, struct nsp_track *track,
                           const struct nsp_piece *piece);

/* Stands in for nsp_track_end. A call in which the thread crashed is kept besides the slowest. */
void nsp_slowest_end_track(struct nsp_slowest *slowest, struct nsp_track *track, const char *name);

/* Once all tracks have ended: writes the calls that it kept, and frees it. Returns the number of
 * their instructions. */
uint64_t nsp_slowest_finish(struct nsp_slowest *slowest);
