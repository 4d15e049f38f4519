/* What the files behind nesting.h ask of each other. */
#pragma once

#include "binary/probes.h"
#include "record/drain/nesting.h"

#define NSP_SITE_OF(kind) ((uint32_t)(kind) << NSP_HOOK_SHIFT)

/* Before the origin's own if the record is from before the origin. */
static inline int64_t nsp_step_of(struct nsp_time_origin origin, const struct nsp_rt_record *record)
{
    uint64_t stamp = 0; /* With two bytes of the frame below it, as a fraction of a tick. */
    memcpy(&stamp, (const char *)record + 4, sizeof stamp);
    __int128 scaled = (__int128)(int64_t)(stamp - origin.stamp) * (int64_t)origin.steps_per_tick;
    return (int64_t)origin.step + (int64_t)(scaled >> 64);
}

static inline uint32_t nsp_hook_of(uint32_t site)
{
    return site >> NSP_HOOK_SHIFT;
}

static inline bool nsp_is_innermost(const struct nsp_nester *nester, uint64_t frame)
{
    return NSP_LAST(&nester->calls).frame == frame;
}

static inline bool nsp_uses_other_stacks(const struct nsp_nester *nester)
{
    return nester->family->switches || nester->family->parking.tree;
}

static inline const struct nsp_site *nsp_site_of(const struct nsp_nester *nester, uint32_t id)
{
    return &nester->nesting->session->sites.items[id];
}

static inline bool nsp_site_is_library_call(const struct nsp_nester *nester, uint32_t id)
{
    return nsp_site_of(nester, id)->is_library_call;
}

/* The first of the words that were reserved with `record`, or that itself. They are whole by now,
 * and still in its block, even if a signal handler made them holes. */
static inline const struct nsp_rt_record *nsp_data_of(const struct nsp_rt_record *record)
{
    const struct nsp_rt_record *first = record;
    while (first[-1].site == NSP_HOOK_DATUM && record - first < NSP_MOST_DATA)
        first--;
    return first;
}

/* nesting.c, which takes any record. */

void nsp_nester_emit(struct nsp_nester *nester, enum nsp_event_kind kind, uint64_t value,
                     uint32_t function);
/* With the time that has passed and that no event has told yet. */
void nsp_nester_emit_timed(struct nsp_nester *nester, enum nsp_event_kind kind, uint32_t function);
/* The words of `shared` but the first `skipped`: straight after its event, in the same batch. */
void nsp_nester_emit_data(struct nsp_nester *nester, enum nsp_event_kind kind,
                          const struct nsp_rt_record *shared, size_t skipped);
void nsp_nester_flush(struct nsp_nester *nester);

/* `seen` is whether it is known to have lasted until now. */
void nsp_nester_close(struct nsp_nester *nester, bool seen);

/* Takes off the calls from index `first` on, unfinished. */
void nsp_nester_suspend(struct nsp_nester *nester, size_t first);

void nsp_nester_push(struct nsp_nester *nester, struct nsp_call call, enum nsp_link link);

/* Pushes a call that has already run for `steps`. */
void nsp_nester_resume(struct nsp_nester *nester, struct nsp_call call, enum nsp_link link,
                       uint64_t steps);

/* stacks.c, for a frame that is not simply the next one in or out. */

/* Parks the calls that are not on the thread's own stack. */
void nsp_nester_park_foreign(struct nsp_nester *nester);

enum nsp_sighting {
    NSP_SIGHTING_ENTRY,  /* A call begins at this frame. */
    NSP_SIGHTING_INSIDE, /* The call with this frame is running. */
    NSP_SIGHTING_RETURN, /* The call with this frame has just ended. */
};

/* Ends, parks and resumes calls until the innermost is the one at `frame`, or failing that the
 * nearest above. Returns how a new call at `frame` would stand to it. */
enum nsp_link nsp_nester_go_to(struct nsp_nester *nester, uint64_t frame,
                               enum nsp_sighting sighting);

/* nester_time.c */

/* A step before `now` takes no time. It comes from a hook that a signal handler overtook, or, if
 * the next is early too, from a CPU whose clock is behind: then the thread's time goes on from
 * there. */
void nsp_nester_advance(struct nsp_nester *nester, uint64_t step);

/* Takes out the `steps` before `step`, or those of them that no other record has passed. */
void nsp_nester_wait(struct nsp_nester *nester, uint64_t step, uint64_t steps);

/* A loop of counted leaves reads the clock only when it takes a new block. Telling the time then
 * keeps its calls spread over the timeline as they were. A short gap is better left whole, for the
 * hook that ends it to be charged by. */
void nsp_nester_wait_in_place(struct nsp_nester *nester, uint64_t step, uint64_t steps);

/* Lets the time up to the record in hand pass, before calls end or resume on its account. */
void nsp_nester_tell_time(struct nsp_nester *nester);

/* tail_jumps.c */

/* Whether `call` jumped to function `id`, rather than to untraced code that has since returned. */
bool nsp_has_jumped_to(const struct nsp_nester *nester, const struct nsp_call *call, uint32_t id);

/* If the function that jumps is in this chain already, go on from there: every caller-callee pair
 * still gets its count, and a tail-calling interpreter does not nest without bound. */
void nsp_fold_cycle(struct nsp_nester *nester);

/* Whether function `id`, which has the frame and return address of the innermost call, was reached
 * through the untraced code that this jumped to. If not, the same instruction has called again. */
bool nsp_has_jumped_through(const struct nsp_nester *nester, uint32_t id);

/* plain_records.c */

/* Takes the records that concern the innermost call in the plainest way, as nearly all do, just as
 * take_any would. Returns the first that does not. */
const struct nsp_rt_record *nsp_nester_take_plain(struct nsp_nester *nester,
                                                  const struct nsp_rt_record *record,
                                                  const struct nsp_rt_record *end);

/* Takes a capture that nothing has interrupted, with the plain entry or exit that ends it, just as
 * take_values and take_any would. Returns the record after them, or `capture` if they are not that.
 */
const struct nsp_rt_record *nsp_nester_take_plain_capture(struct nsp_nester *nester,
                                                          const struct nsp_rt_record *capture,
                                                          const struct nsp_rt_record *end);
