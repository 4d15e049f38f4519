/* Turns one thread's records into events that nest. nesting.c reads the records and keeps the time;
 * stacks.c works out where a frame belongs when it is not simply the next one in or out. All of it
 * runs under the session's lock. */
#pragma once

#include "record/calls.h"
#include "record/session.h"

#define NSP_EVENT_ELAPSE NSP_EVENT_TICK
struct nsp_nester;

/* The threads of one address space, between which a coroutine may move. */
struct nsp_family {
    struct NSP_VECTOR(struct nsp_nester *) members;
    struct nsp_parking parking;
    bool switches; /* It has been seen to use more stacks than it has threads. */
};

enum {
    NSP_BATCH = 2 * NSP_RT_BLOCK_RECORDS,
    NSP_REMEMBERED_FORKS = 1024
};

/* What all threads' nesters share. */
struct nsp_nesting {
    struct nsp_session *session;
    uint64_t recent_ticks; /* Since the start. Records have only 48 bits of time. */
    int64_t hook_cost;     /* Of a timed hook, in 1/256 steps. */
    /* Feeds `nester` its thread's records from before `step`, unless it is being fed already. */
    void (*catch_up)(struct nsp_nester *nester, uint64_t step);
    struct nsp_fork {
        uint32_t lineage;
        struct nsp_calls calls;
    } forks[NSP_REMEMBERED_FORKS];
    /* Events for the track of whichever nester is being fed. */
    size_t batched;
    struct nsp_event batch[NSP_BATCH];
};

struct nsp_nester {
    struct nsp_nesting *nesting;
    struct nsp_family *family;
    struct nsp_track *track;
    uint32_t image;
    struct nsp_calls calls; /* The first is a sentinel, above every frame. */
    uint64_t now;           /* The step of its latest timed record. */
    int64_t net;            /* Time less waits and hooks, in 1/256 steps. */
    /* The record in hand: how much time has passed that no event has told yet, and the last gap. */
    uint64_t untold, gap;
    const struct nsp_rt_record *ahead, *ahead_end; /* If it has no time: those after it. */
    uint64_t behind, behind_at; /* A step that lay before `now`, and what `now` was. */
    bool ended, process_ended;
};

void nsp_nesting_init(struct nsp_nesting *nesting, struct nsp_session *session);
void nsp_nesting_deinit(struct nsp_nesting *nesting);

/* False if the record has no time. */
bool nsp_record_step(const struct nsp_nesting *nesting, const struct nsp_rt_record *record,
                     uint64_t *step);

/* The thread's time starts at `step`. Joins the family. */
void nsp_nester_init(struct nsp_nester *nester, struct nsp_nesting *nesting,
                     struct nsp_family *family, struct nsp_track *track, uint32_t image,
                     uint64_t step);

/* Opens the calls that were open at that fork. False if it has not been seen. */
bool nsp_nester_inherit(struct nsp_nester *nester, uint32_t lineage);

/* Returns how many it took: it stops before an unwritten one, and after the thread's last. At most
 * a block's worth at a time. */
size_t nsp_nester_feed(struct nsp_nester *nester, const struct nsp_rt_record *records,
                       size_t count);

/* Ends the open calls at `step`, or up to `doubt` steps before, and leaves the family. */
void nsp_nester_finish(struct nsp_nester *nester, uint64_t step, uint64_t doubt);

/* The rest is shared by nesting.c and stacks.c. */

void nsp_nester_emit(struct nsp_nester *nester, enum nsp_event_kind kind, uint64_t value,
                     uint32_t function);
void nsp_nester_flush(struct nsp_nester *nester);

/* Lets the time up to the record in hand pass, before calls end or resume on its account. */
void nsp_nester_tell_time(struct nsp_nester *nester);

/* `seen` is whether it is known to have lasted until now. */
void nsp_nester_close(struct nsp_nester *nester, bool seen);

void nsp_nester_push(struct nsp_nester *nester, struct nsp_call call, enum nsp_link link);

enum nsp_sighting {
    NSP_SIGHTING_ENTRY,  /* A call begins at this frame. */
    NSP_SIGHTING_INSIDE, /* The call with this frame is running. */
    NSP_SIGHTING_RETURN, /* The call with this frame has just ended. */
};

/* Ends, parks and resumes calls until the innermost is the one at `frame`, or failing that the
 * nearest above. Returns how a new call at `frame` would stand to it. */
enum nsp_link nsp_nester_go_to(struct nsp_nester *nester, uint64_t frame,
                               enum nsp_sighting sighting);
