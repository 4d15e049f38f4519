/* Decides which open call a frame address belongs under, after a longjmp, a throw, a signal or a
 * switch of stacks. Nothing says where a stack ends, so distance decides; and since a stack that is
 * left is parked rather than forgotten, a wrong guess is put right by that stack's next event. */
#include "record/drain/nester_parts.h"

enum {
    /* Untraced code or a signal frame may lie between two calls on one stack. */
    SAME_STACK = 12 * 1024,
    SAME_PARKED_STACK = 2 * 1024,
    LARGEST_STACK = 8 * 1024 * 1024,
    MOST_SEGMENTS = 32,
    MOST_FOREIGN_SEGMENTS = 4,
    MOST_THREADS_TO_SEARCH = 256,
};

static bool switches_stack(const struct nsp_nester *nester, const struct nsp_call *call)
{
    return nester->switching || nester->nesting->session->sites.items[call->site].switches_stack;
}

static bool is_close_under(const struct nsp_call *call, uint64_t frame)
{
    return call->frame - frame <= (uint64_t)call->reach.least + call->reach.span;
}

/* The index of the call at or nearest above `frame` in the segment from `base` to `top`, or
 * SIZE_MAX if the frame is not on that stack. */
static size_t find_in_segment(const struct nsp_nester *nester, const struct nsp_call *calls,
                              size_t base, size_t top, uint64_t frame, uint64_t slack)
{
    if (frame > calls[base].frame)
        return SIZE_MAX;
    if (frame < calls[top].frame &&
        !is_close_under(
            &calls[top],
            NSP_MIN(frame + (switches_stack(nester, &calls[top]) ? 0 : slack), calls[top].frame)))
        return SIZE_MAX;
    size_t at = calls[top].frame >= frame ? top : base;
    for (size_t count = top - at + 1; count > 1; count -= count / 2)
        if (calls[at + count / 2].frame >= frame)
            at += count / 2;
    /* A stack may be an array in another's frame. */
    uint64_t gap = calls[at].frame - frame;
    return gap && gap < calls[at].reach.least && calls[at].reach.least > 1 ? SIZE_MAX : at;
}

/* 0, the sentinel's index, if no segment has it. */
static size_t find_open(const struct nsp_nester *nester, uint64_t frame, uint64_t slack)
{
    const struct nsp_call *calls = nester->calls.items;
    size_t best = 0;
    for (size_t top = nester->calls.count - 1; top; top = calls[top].base - 1) {
        size_t at = find_in_segment(nester, calls, calls[top].base, top, frame, slack);
        if (at != SIZE_MAX && is_close_under(&calls[at], frame))
            return at;
        if (at != SIZE_MAX && calls[at].frame < calls[best].frame)
            best = at;
    }
    return best;
}

static void park_segment(struct nsp_nester *nester)
{
    nsp_nester_tell_time(nester);
    size_t base = NSP_LAST(&nester->calls).base;
    struct nsp_parked *parked = nsp_parking_add(
        &nester->family->parking, nester->calls.items + base, nester->calls.count - base);
    nsp_nester_flush(nester);
    if (parked)
        nsp_track_open_steps(nester->track, parked->count, parked->steps);
    else if (nester->family->parking.has_overflowed)
        nsp_recording_add_warning(nester->nesting->session->recording,
                                  "Over a million calls were on stacks that were switched out. "
                                  "Those of further stacks were left unfinished.");
    nsp_nester_suspend(nester, base);
}

static void park_from(struct nsp_nester *nester, size_t first)
{
    while (nester->calls.count > first)
        park_segment(nester);
}

/* Where the calls on stacks other than the thread's own begin, and how many segments they have. */
static size_t first_foreign(const struct nsp_nester *nester, size_t *segments)
{
    const struct nsp_call *calls = nester->calls.items;
    size_t first = nester->calls.count;
    size_t seen = 0;
    *segments = 0;
    for (size_t top = first - 1; top; top = calls[top].base - 1) {
        seen++;
        if (calls[calls[top].base].link == NSP_LINK_FOREIGN) {
            first = calls[top].base;
            *segments = seen;
        }
    }
    return first;
}

void nsp_nester_park_foreign(struct nsp_nester *nester)
{
    size_t segments = 0;
    park_from(nester, first_foreign(nester, &segments));
}

/* A coroutine's calls go on under the thread's own, wherever they began. */
static void resume(struct nsp_nester *nester, struct nsp_parked *parked)
{
    NSP_AUTO_FREE struct nsp_parked *taken = nsp_parking_take(&nester->family->parking, parked);
    nsp_nester_tell_time(nester);
    nsp_nester_park_foreign(nester);
    for (size_t i = 0; i < taken->count; i++)
        nsp_nester_resume(nester, taken->calls[i], i ? taken->calls[i].link : NSP_LINK_FOREIGN,
                          taken->steps[i]);
    nester->family->switches = true;
}

/* Other threads are drained in no order, and one of them may have had this stack until just now. */
static void consult_family(struct nsp_nester *nester, uint64_t frame)
{
    struct nsp_family *family = nester->family;
    if (!nester->nesting->meet_threads || family->members.count > MOST_THREADS_TO_SEARCH)
        return;
    nsp_nester_flush(nester);
    nester->nesting->meet_threads(nester->nesting);
    for (size_t i = 0; i < family->members.count; i++)
        if (family->members.items[i] != nester)
            nester->nesting->catch_up(family->members.items[i], nester->now);
    NSP_EACH (member, &family->members) {
        struct nsp_nester *other = *member;
        size_t at = other == nester ? 0 : find_open(other, frame, 0);
        if (at && other->now <= nester->now) {
            park_from(other, other->calls.items[at].base);
            nsp_nester_flush(other);
        }
    }
}

/* Resumes a parked stack if the frame fits that better than the call at index `open`. */
static bool try_parked(struct nsp_nester *nester, uint64_t frame, enum nsp_sighting sighting,
                       size_t open)
{
    struct nsp_parking *parking = &nester->family->parking;
    struct nsp_parked *parked = parking->tree ? nsp_parking_find(parking, frame) : NULL;
    if (!parked)
        return false;
    const struct nsp_call *calls = parked->calls;
    size_t at = find_in_segment(nester, calls, 0, parked->count - 1, frame, SAME_PARKED_STACK);
    if (at == SIZE_MAX || calls[at].frame > nester->calls.items[open].frame)
        return false;
    if (frame == parked->high && sighting == NSP_SIGHTING_ENTRY) { /* The stack has a new owner. */
        free(nsp_parking_take(parking, parked));
        return false;
    }
    resume(nester, parked);
    return true;
}

/* For a new call that is on no stack that we know. */
static enum nsp_link start_segment(struct nsp_nester *nester, uint64_t frame)
{
    const struct nsp_call *calls = nester->calls.items;
    /* The thread has come up past these calls, which it left by a jump or a throw. */
    while (nester->calls.count > 1 &&
           frame - calls[NSP_LAST(&nester->calls).base].frame <= SAME_STACK) {
        if (NSP_LAST(&nester->calls).jump)
            nsp_nester_close(nester, false);
        else
            park_segment(nester);
    }
    size_t last = nester->calls.count - 1;
    size_t above = 0;
    for (size_t top = last; top; top = calls[top].base - 1)
        if (calls[top].frame > frame && calls[top].frame < calls[above].frame)
            above = top;
    if (!last || (above && calls[above].frame - frame <= LARGEST_STACK &&
                  calls[above].frame - frame >= calls[above].reach.least &&
                  !switches_stack(nester, &calls[above]))) {
        park_from(nester, above + 1);
        /* Recursion with very large frames must not make a segment at each level. */
        size_t segments = 0;
        for (size_t top = above; top && segments < MOST_SEGMENTS; top = calls[top].base - 1)
            segments++;
        return segments < MOST_SEGMENTS ? NSP_LINK_FAR : NSP_LINK_NEAR;
    }
    size_t segments = 0;
    size_t first = first_foreign(nester, &segments);
    if (switches_stack(nester, &calls[last]) || segments >= MOST_FOREIGN_SEGMENTS)
        park_from(nester, first);
    nester->family->switches = true;
    return NSP_LINK_FOREIGN;
}

enum nsp_link nsp_nester_go_to(struct nsp_nester *nester, uint64_t frame,
                               enum nsp_sighting sighting)
{
    size_t at = find_open(nester, frame, SAME_STACK);
    if (!at || !is_close_under(&nester->calls.items[at], frame)) {
        bool is_root = nester->calls.count == 1 && sighting == NSP_SIGHTING_ENTRY;
        if (!at && (!is_root || nester->family->switches))
            consult_family(nester, frame);
        try_parked(nester, frame, sighting, at);
        at = find_open(nester, frame, SAME_STACK);
    }
    if (!at)
        return sighting == NSP_SIGHTING_ENTRY ? start_segment(nester, frame) : NSP_LINK_FAR;
    while (NSP_LAST(&nester->calls).base > at)
        park_segment(nester);
    while (nester->calls.count > at + 1)
        nsp_nester_close(nester, sighting == NSP_SIGHTING_RETURN);
    return NSP_LINK_NEAR;
}
