/* What the parts of a recording share: recording.c writes the catalog and the statistics, track.c
 * takes the threads' events, recording_instructions.c their pieces, and flight.c saves windows. */
#pragma once

#include "analysis/profile.h"
#include "analysis/recording/code_coverage.h"
#include "analysis/recording/recording.h"
#include "analysis/recording/txn_watch.h"
#include "events/scope.h"
#include "events/thinning.h"
#include "itrace/code.h"
#include "itrace/piece_chunk.h"
#include "trace/timeline.h"
#include "trace/writer.h"

#define NSP_CHUNK_FRAMING 96 /* About what a chunk takes besides its columns. */

struct nsp_recorded_code {
    struct nsp_code_encoder encoder;
    struct NSP_VECTOR(struct nsp_code_object) objects;
    struct NSP_VECTOR(struct nsp_code_coverage) modules;
    uint64_t unnamed_bytes;
    uint32_t place_count;
    bool announced; /* The catalog says that this is an instruction trace. */
};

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
    struct nsp_track *loner; /* One that began when there was no other; or NULL. */
    uint64_t company_step;   /* When the first began that it has had beside it. */
    struct nsp_recorded_code code;
    struct nsp_sample_writer *samples; /* May be NULL. */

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

struct nsp_track {
    struct nsp_profile_thread thread; /* First, so that the profile's threads are tracks. */
    struct nsp_recording *recording;
    /* The thread's calls as the source and as the timeline has them. Each is the trie's own stack
     * where that sees the same events, and else one of the two below. */
    const struct nsp_open_calls *real, *listed;
    struct nsp_open_calls unfiltered, thinned;
    struct nsp_levels levels;
    struct nsp_thinner thinner;
    struct nsp_watched_thread *watched;
    uint64_t last_hook; /* A step. */
    uint32_t last_leaf; /* If its hook was the thread's last. */
    bool is_ending_mpi;
    uint64_t paused_until_ending;

    struct nsp_timeline_encoder encoder;
    struct nsp_timeline_head head; /* Of the chunk in the encoder. */
    size_t unlisted_frames;
    size_t buffered; /* Its share of the recording's; 0 if no chunk is begun. */
    bool has_chunks;

    struct nsp_piece_encoder pieces;
    bool lost_pieces;  /* To the size limit. */
    bool is_at_signal; /* One came after its last instruction. */
    /* For a flight recorder: a point well before the latest instruction, and the next such. */
    struct nsp_flow_point lead_in, next_lead_in;
};

/* Where the next record goes. */
struct nsp_bytes *nsp_recording_records(struct nsp_recording *recording);
void nsp_recording_write_records(struct nsp_recording *recording);

/* The file size at which the timeline and the threads' trees stop. */
uint64_t nsp_recording_timeline_limit(const struct nsp_recording *recording);

/* What that leaves for samples without their times, and for their lines. */
static inline uint64_t nsp_room_for_samples(const struct nsp_recording *recording)
{
    return recording->samples ? recording->max_size / 3 : 0;
}

/* Each writes what the samples hold. The second frees them. */
void nsp_samples_flush(struct nsp_sample_writer *writer);
void nsp_samples_finish(struct nsp_sample_writer *writer);

/* Keeps the buffers and the file within their limits. It may stop the timeline. */
void nsp_recording_make_room(struct nsp_recording *recording);

/* Writes a code or sources chunk. */
void nsp_recording_put_code(struct nsp_recording *recording, uint32_t type,
                            const struct nsp_block *blocks, size_t count);

void nsp_recording_release_code(struct nsp_recording *recording);
void nsp_track_write_pieces(struct nsp_track *track);

/* Writes the last of them. */
void nsp_track_end_pieces(struct nsp_track *track);

/* Writes the events that the tracks hold, and frees their buffers. */
void nsp_tracks_flush(struct nsp_recording *recording);

/* Tells the flight recorder of the calls that each live thread is in, having had no event since
 * before `step`. */
void nsp_tracks_describe(struct nsp_recording *recording, uint64_t step);

/* The death of that track, whose `track` is ignored. */
void nsp_track_add_death(struct nsp_track *track, const struct nsp_trace_death *death);
