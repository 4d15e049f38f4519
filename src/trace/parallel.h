/* What adapters say of a parallel program. A call of a runtime is a *span*: a timed function whose
 * role gives its class. The arguments of a span, or the data of a probe inside one, may describe an
 * *action*. Adapters include this too, so it needs nothing else. */
#pragma once

/* The roles of spans, as enum nsp_role has them. The innermost span decides what a thread does. */
#define NSP_SPAN_WORKS 10     /* The program's own code: a region, a task, a critical section. */
#define NSP_SPAN_WAITS 11     /* A barrier, a lock, MPI_Wait. */
#define NSP_SPAN_TRANSFERS 12 /* It moves data, and may wait to do so. */
#define NSP_SPAN_MANAGES 13   /* Any other work of a runtime. */

/* Roles that only an adapter's notes have. */
#define NSP_PROBE_AND_END 62 /* A plain probe, with which the adapter's innermost span ends. */
#define NSP_TELLS_END 63     /* MPI is about to end. */
#define NSP_SPAN_ENDS 64
#define NSP_TELLS_RANK 65
#define NSP_TELLS_COMMUNICATOR 66
#define NSP_TELLS_NOTE 67 /* It is the probe's name, or the text whose key is its word. */
#define NSP_SPAN_ABANDONED 68
#define NSP_TELLS_TEXT 69    /* A text's key, an offset in it, and the bytes there. */
#define NSP_TELLS_DEVICES 70 /* 1 while the process may hold device spans that it has not sent. */

/* Other ways to begin a span, whose last digits give its class. A `*` at the start of the probe's
 * name stands for the text whose key is the first word. The words after those listed are arguments.
 */
#define NSP_CLASS_OF(role) (NSP_SPAN_WORKS + (role) % 10)
#define NSP_NAMED_WAITS 71 /* The key. */
#define NSP_NAMED_TRANSFERS 72
#define NSP_NAMED_MANAGES 73
/* A whole span of a device: the key, its start and end in ticks, and its device << 32 | stream. */
#define NSP_DEVICE_WORKS 80
#define NSP_DEVICE_TRANSFERS 82
/* For a thread that learns only later when its wait ended. The first word is when the probe is to
 * have fired, in ticks; not before the thread's last event. A beginning then has the id of what it
 * awaits. */
#define NSP_LATE_WAITS 91
#define NSP_LATE_END 94
/* What has this id has happened. A thread that awaits it and never runs again goes on to this span.
 */
#define NSP_RELEASES 101

enum {
    NSP_TEXT_PIECE = 48,
    NSP_LONGEST_TEXT = 16384,
};

/* An action is known by the names of its words. The name of such a probe starts with `mpi:`.
 *
 * Peers and roots are ranks in MPI_COMM_WORLD, whatever the communicator. `comm` is the same on all
 * members, on both sides of an intercommunicator, and 0 for MPI_COMM_WORLD. A `request` is unique
 * in its process, and 0 stands for the blocking call that is open. A process's sends, posts and
 * collectives are in the order of their times. */
enum nsp_action {
    NSP_NO_ACTION,
    NSP_SENDS,
    NSP_POSTS,     /* A receive, which takes its place in the order of matching. */
    NSP_RECEIVES,  /* That has ended, with this message. */
    NSP_JOINS,     /* A collective. The nth on a communicator is the same one on all members. */
    NSP_COMPLETES, /* A send or a collective that had a request. */
    NSP_CANCELS,   /* A send, post or collective was cancelled or failed, so nothing matches it. */
    NSP_ACTIONS
};

#define NSP_SENDS_WORDS "to, tag, bytes, comm, request"
/* A send, and a blocking receive that is posted with it. */
#define NSP_EXCHANGES_WORDS NSP_SENDS_WORDS ", source, source_tag"
#define NSP_POSTS_WORDS "from, tag, comm, request"
#define NSP_RECEIVES_WORDS "from, tag, bytes, comm, request"
#define NSP_JOINS_WORDS "root, sent, received, comm, request"
#define NSP_COMPLETES_WORDS "completed"
#define NSP_CANCELS_WORDS "cancelled"

/* In place of a peer, a root or a tag. */
enum {
    NSP_ANY = -1,      /* A wildcard; for a root, there is none. */
    NSP_NOBODY = -2,   /* MPI_PROC_NULL: no message, and nothing follows of it. */
    NSP_OUTSIDER = -3, /* A process of another job. */
};

#define NSP_EXTRAE_EVENT "Extrae_event" /* A probe whose data are a type and a value. */

/* A track that is a device's stream, and no thread, has a tid from here up. */
#define NSP_FIRST_DEVICE_TID 0x40000000U
#define NSP_DEVICE_MODULE "[GPU]" /* The path of the module of its spans. */

struct nsp_trace_function;

/* Each of its words is a signed 64-bit integer. */
enum nsp_action nsp_action_of(const struct nsp_trace_function *function);
