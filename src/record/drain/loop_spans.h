/* A nester's open loops. Each is among its calls, just above its function's, with a frame one byte
 * below that function's: so no hook takes a loop for the call that it ends, and whatever ends the
 * function ends its loops. */
#pragma once

#include "record/drain/nesting.h"

/* For the timed record that says that the thread is now in place `id`. `frame` is that of a call
 * made from there. */
void nsp_loops_go_to(struct nsp_nester *nester, uint32_t id, uint64_t frame);

/* Makes the innermost call the one that runs block or place `id`, if that is open. */
void nsp_loops_find_host(struct nsp_nester *nester, uint32_t id, uint64_t frame);

/* For an NSP_HOOK_ITERATIONS or NSP_HOOK_ITERATIONS_LEFT. */
void nsp_loops_take_count(struct nsp_nester *nester, const struct nsp_rt_record *record);

/* Takes the records of loops that concern the innermost call in the plainest way, just as the
 * functions above would. Returns the first that does not. */
const struct nsp_rt_record *nsp_loops_take_plain(struct nsp_nester *nester,
                                                 const struct nsp_rt_record *record,
                                                 const struct nsp_rt_record *end);

/* Adds to the innermost open loop, if there is one. */
void nsp_loops_add_iterations(struct nsp_nester *nester, uint64_t iterations);

/* If the innermost call is a loop, which is about to end or be parked, tells its iterations. */
void nsp_loops_tell_iterations(struct nsp_nester *nester);

/* The call at `frame`, if only its own loops are inside it; else NULL. */
struct nsp_call *nsp_loops_host_at(struct nsp_nester *nester, uint64_t frame);

/* Ends those loops. */
void nsp_loops_leave(struct nsp_nester *nester, uint64_t frame, bool seen);
