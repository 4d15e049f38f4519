/* Turns one thread's records into events that nest. nester_parts.h lists the files that share the
 * work. All of it runs under the session's lock. */
#pragma once

#include "record/drain/adapter_texts.h"
#include "record/drain/calls.h"
#include "record/drain/captures.h"
#include "record/drain/devices.h"
#include "record/drain/readings.h"
#include "record/session.h"

struct nsp_nester;

/* The threads of one address space, between which a coroutine may move. */
struct nsp_family {
    struct NSP_VECTOR(struct nsp_nester *) members;
    struct nsp_parking parking;
    struct nsp_devices devices;
    struct nsp_release *releases; /* NULL until an adapter tells of one. Owned. */
    bool switches;                /* It has been seen to use more stacks than it has threads. */
};

enum {
    NSP_REMEMBERED_FORKS = 1024
};

/* What all threads' nesters share. */
struct nsp_nesting {
    struct nsp_session *session;
    /* Records have 48 bits of time, which count from this origin. It keeps hours behind. */
    struct nsp_time_origin {
        uint64_t stamp; /* Shifted up by 16 bits, and half a step early so as to round. */
        uint64_t step, steps_per_tick;
    } origin;
    uint64_t present, leeway; /* A recent step, and how far another CPU's clock may be off. */
    size_t open_calls;        /* In all threads, as of when each was last fed. */
    bool has_cut_deep_calls;

    /* Adds the threads that have started lately to their families. */
    void (*meet_threads)(struct nsp_nesting *nesting);
    /* Feeds `nester` its thread's records from before `step`, unless it is being fed already. */
    void (*catch_up)(struct nsp_nester *nester, uint64_t step);
    /* If not NULL, takes a nester's events in the place of its track. */
    void (*deliver)(struct nsp_nester *nester, const struct nsp_event *events, size_t count);
    /* If not NULL, told that the thread has dropped its records between two steps. */
    void (*lose)(struct nsp_nester *nester, uint64_t from, uint64_t to);
    /* If not NULL, given each log of instructions that the thread hands in. */
    void (*take_log)(struct nsp_nester *nester, uint32_t number);
    struct nsp_fork {
        uint32_t lineage, pid;
        struct nsp_calls calls;
    } forks[NSP_REMEMBERED_FORKS];
    struct nsp_adapter_texts texts;
    uint32_t device_tracks; /* So far, in all processes. */
    /* Events for the track of whichever nester is being fed. */
    struct nsp_events batch;
};

struct nsp_nester {
    struct nsp_nesting *nesting;
    struct nsp_family *family;
    struct nsp_track *track;
    uint32_t image;
    struct nsp_calls calls;                 /* The first is a sentinel, above every frame. */
    struct NSP_VECTOR(uint64_t) iterations; /* So far, by the depth of each open loop. */
    uint64_t now;                           /* The step of its latest timed record. */
    /* The record in hand: how much time has passed that no event has told yet, and the last gap. */
    uint64_t untold, gap;
    const struct nsp_rt_record *ahead, *ahead_end; /* If it has no time: those after it. */
    struct nsp_captures captures;
    const struct nsp_capture *capture; /* The one that the record in hand ends, or NULL. */
    uint64_t carried, carried_at; /* Of the gap in progress, what has been told by which step. */
    uint64_t behind, behind_at;   /* A step that lay before `now`, and what `now` was. */
    size_t counted_calls;         /* Its share of `open_calls`. */
    size_t taken;                 /* Roughly how many records it has been fed. */
    bool switching;   /* Its last record said that it was about to move to another stack. */
    uint64_t awaited; /* The id that its latest late span has. */
    bool is_late;     /* An adapter has put its last record back in time, and may the next too. */
    bool ended, process_ended;
    uint8_t status;           /* With which the process ended. */
    uint32_t pid, parent_pid; /* As the trace has them. The latter is set by inheriting. */
    struct nsp_readings readings;
};

void nsp_nesting_init(struct nsp_nesting *nesting, struct nsp_session *session);
void nsp_nesting_deinit(struct nsp_nesting *nesting);

/* To be called at least once an hour. */
void nsp_nesting_keep_time(struct nsp_nesting *nesting);

/* Whether the clock has yet to come to `step`, so that no hook can have read that. */
bool nsp_is_future(const struct nsp_nesting *nesting, uint64_t step);

/* Whether records of that kind of hook have a time. */
bool nsp_hook_is_timed(uint32_t kind);

/* Takes back the gaps in the batch that have led into the future. The quick paths do not check. */
void nsp_nester_check_time(struct nsp_nester *nester);

/* False if the record has no time, or one that is outside the recording. */
bool nsp_record_step(const struct nsp_nesting *nesting, const struct nsp_rt_record *record,
                     uint64_t *step);

/* The thread's time starts at `step`. Joins the family. */
void nsp_nester_init(struct nsp_nester *nester, struct nsp_nesting *nesting,
                     struct nsp_family *family, struct nsp_track *track, uint32_t image,
                     uint64_t step);

/* For a record whose id is that of no site, or of the wrong kind. */
void nsp_nester_note_unknown_site(const struct nsp_nester *nester);

/* Opens the calls that were open at that fork. False if it has not been seen. */
bool nsp_nester_inherit(struct nsp_nester *nester, uint32_t lineage);

/* Returns how many it took: it stops before an unwritten one, and after the thread's last. At most
 * a block's worth at a time. */
size_t nsp_nester_feed(struct nsp_nester *nester, const struct nsp_rt_record *records,
                       size_t count);

/* Nothing more is known of the open calls after `step`, so they are left unfinished. */
void nsp_nester_cut(struct nsp_nester *nester, uint64_t step);

/* Ends the open calls at `step`, or up to `doubt` steps before, and leaves the family. */
void nsp_nester_finish(struct nsp_nester *nester, uint64_t step, uint64_t doubt);
