/* What the parts of a recording share: recording.c writes the catalog and the statistics, track.c
 * takes the threads' events, and flight.c saves windows. */
#pragma once

#include "analysis/profile.h"
#include "analysis/recording.h"
#include "analysis/txn_watch.h"
#include "events/scope.h"
#include "trace/writer.h"

#define NSP_CHUNK_FRAMING 96 /* About what a chunk takes besides its columns. */

struct nsp_recording {
    struct nsp_writer *writer;
    struct nsp_flight *flight; /* If not NULL, it takes the chunks and nothing is summed up. */
    struct nsp_profile profile;
    struct nsp_catalog timing; /* Only its clock and anchors are filled. */
    struct nsp_bytes records;  /* For the next catalog chunk. */
    bool names_pending;        /* They must precede the next chunk that has function numbers. */
    struct nsp_map notes;      /* Their hashes. */
    uint32_t module_count, function_count;
    uint32_t probe_count; /* Of those functions. */
    uint64_t track_count;

    struct nsp_scope scope;
    struct nsp_watch triggers;
    struct nsp_txn_watch txn_triggers;
    bool has_timeline, thins;
    uint64_t least_steps;
    struct nsp_events scoped, thinned; /* For whichever track is being fed. */

    uint64_t max_size, thread_tree_limit;
    uint64_t latest_step, latest_hook; /* The second leaves out a wait for death to be noticed. */
    size_t buffered;                   /* Bytes in the tracks' encoders. */
    uint64_t unwritten_lost;
    struct nsp_recording_totals totals;
    struct nsp_cost traced;
    uint64_t paused;
};

/* Where the next record goes. */
struct nsp_bytes *nsp_recording_records(struct nsp_recording *recording);
void nsp_recording_write_records(struct nsp_recording *recording);

/* The file size at which the timeline and the threads' trees stop. */
uint64_t nsp_recording_timeline_limit(const struct nsp_recording *recording);

/* Writes the events that the tracks hold, and frees their buffers. */
void nsp_tracks_flush(struct nsp_recording *recording);

/* Tells the flight recorder of the calls that each live thread is in, having had no event since
 * before `step`. */
void nsp_tracks_describe(struct nsp_recording *recording, uint64_t step);

/* The death of that track, whose `track` is ignored. */
void nsp_track_add_death(struct nsp_track *track, const struct nsp_trace_death *death);
