/* A thread or a signal handler may stay in an old trampoline from one recording to the next. It
 * holds addresses in the old arena, and ids that mean something else by then. */
#pragma once

#include "record/target.h"

/* Makes spares of the retired regions that no context is in. */
void nsp_leftovers_free_regions(struct nsp_target *target, const struct nsp_contexts *contexts);

/* Then, for a new recording: as nsp_target_map_arena, but of one that those regions cannot reach.
 */
struct nsp_error *nsp_leftovers_map_arena(struct nsp_target *target,
                                          const struct nsp_rt_settings *settings);
