/* The latest timeline or pieces chunks of a recording, packed and in memory; and snapshots of them.
 */
#pragma once

#include "analysis/recording/recording.h"
#include "trace/file.h"
#include "trace/packing.h"

/* Something besides events that belongs to a moment. */
struct nsp_history_mark {
    uint64_t step;
    uint64_t lost_events, held_steps;
    bool died;
    struct nsp_trace_death death; /* Owned. */
    uint64_t lead_in; /* A snapshot with the death has its thread's pieces from at least this long
                         before. */
};

struct nsp_history_chunks NSP_VECTOR(struct nsp_history_chunk *);

/* Set `kept_steps` and `budget`, and zero the rest. */
struct nsp_history {
    uint64_t kept_steps;
    size_t budget, size; /* Bytes. */
    uint64_t latest;     /* The step of the newest hook, which the owner keeps up to date. */
    uint64_t horizon;    /* Some events from before this step are gone. */
    struct nsp_history_chunks chunks; /* Oldest first. */
    struct nsp_history_chunks code;   /* And sources. They are never dropped. */
    struct NSP_VECTOR(struct nsp_history_mark) marks;
    size_t unchecked; /* Chunks added since old ones were last dropped. */
    struct nsp_packer packer;
    struct nsp_bytes payload;
};

/* The entry's `step` is a time, whatever its type. */
void nsp_history_add_chunk(struct nsp_history *history, struct nsp_chunk_entry entry,
                           uint64_t end_step, const struct nsp_block *blocks, size_t count);

/* Takes over the mark's death. */
void nsp_history_add_mark(struct nsp_history *history, struct nsp_history_mark mark);

void nsp_history_deinit(struct nsp_history *history);

/* It shares the chunks, which never change, so another thread may use it. */
struct nsp_snapshot {
    uint64_t from, to;
    size_t size;
    struct nsp_chunk_entries chunks; /* By track. Each offset is a chunk's address. */
    struct nsp_history_chunks code;
    struct NSP_VECTOR(struct nsp_history_mark) marks;
};

/* Starts later than `from` if the events there are gone. */
struct nsp_snapshot nsp_history_snapshot(const struct nsp_history *history, uint64_t from,
                                         uint64_t to);

/* Gives the snapshot's code to a recording that has its modules and functions. */
void nsp_snapshot_write_code(const struct nsp_snapshot *snapshot, struct nsp_recording *recording);

/* Gives the snapshot's threads to a recording that has their functions and code. */
void nsp_snapshot_replay(const struct nsp_snapshot *snapshot, struct nsp_recording *recording);

void nsp_snapshot_deinit(struct nsp_snapshot *snapshot);
