/* What the recorder's two threads share. The main one supervises processes: it plans and patches
 * (modules.c, image.c, supervisor.c). The other drains their events (drain.c, nesting.c). */
#pragma once

#include <pthread.h>

#include "record/clock.h"
#include "record/drain/calls.h"
#include "record/generated/switching.h"
#include "record/instructions.h"
#include "record/pool.h"
#include "record/record.h"
#include "record/replace/replacing.h"

/* A function or a probe, under the id by which hooks record it. */
struct nsp_site {
    union {
        struct nsp_reach reach;
        struct { /* If `is_inside`: the ids of its function, and of the traced loop round it or 0.
                  */
            uint32_t host, outer;
        };
        struct { /* If `data` is NSP_SPAN_DATA: a hash of the probe's name, and its role. */
            uint32_t span_name, span_role;
        };
    };
    uint32_t function; /* Its number in the trace; NSP_UNNAMED until its first call. */
    uint32_t address;  /* Its low bits, as the last jump to it gave them. */
    uint32_t module;   /* In session->modules, or for a library call, session->library_functions. */
    bool switches_stack;
    bool is_library_call;
    bool is_probe;
    bool is_loop;
    bool is_inside; /* One of its module's loops or blocks. */
    bool is_counted : 1, has_insides : 1, is_unpatched : 1;
    uint8_t data; /* How many words a probe has. */
};
#define NSP_UNNAMED UINT32_MAX
#define NSP_SPAN_DATA UINT8_MAX /* For an adapter's probe that is no plain one. */

/* A function that is traced by a gate in its caller's module. */
struct nsp_library_function {
    const char *symbol; /* Borrowed from that module. */
    uint32_t trace_module;
    uint64_t address;
    const struct nsp_prototype *prototype; /* For --args: `definition`, a declaration, or NULL. */
    struct nsp_prototype *definition;      /* Owned. */
};

struct nsp_providers NSP_VECTOR(struct nsp_provider *);

struct nsp_load {
    uint32_t module;
    uint64_t bias;
};

/* One exec, and every process forked from it. */
struct nsp_image {
    uint32_t pid;
    uint64_t arena;
    uint64_t cache;                           /* Of its translated code, or 0. */
    bool gates_bound;                         /* The main thread's own. */
    struct NSP_VECTOR(struct nsp_load) loads; /* Every traced module that any of them has loaded. */
};

enum {
    NSP_BUDGET_METER,
    NSP_WATCHER_METER,
    NSP_METERS
};

struct nsp_session {
    struct nsp_record_options *options;
    struct nsp_tsc tsc;
    struct nsp_overhead overhead;
    struct nsp_pool pool;
    uint64_t cookie;

    /* The main thread's own. */
    struct nsp_strings notes;
    struct nsp_map source_names; /* By their hashes, to suggest for a --file that matches none. */
    struct nsp_record_result *result;
    uint64_t largest_library, largest_executable; /* Bytes of code. */
    uint64_t copied_bytes;                        /* Of the modules' files. */
    struct nsp_providers providers;
    struct nsp_replacing replacing;
    struct nsp_translating translating;
    struct nsp_switching switching;
    struct nsp_sampler *sampler;  /* Or NULL. */
    struct nsp_adapter *adapters; /* NULL until a runtime is met. */
    struct nsp_map runtime_users; /* For --auto: what has been found of each library. */
    bool tried_strings, reads_strings;

    /* Guards all below, and the drain. Only the main thread changes `modules` and `images`, so it
     * reads them without. Recursive. */
    pthread_mutex_t lock;
    unsigned contenders;                  /* Atomic: the drain thread gives way to them. */
    struct nsp_recording *recording;      /* NULL if modules are only planned, to be inspected. */
    struct nsp_meter *meters[NSP_METERS]; /* NULL for those that nothing needs. */
    uint32_t place_count;                 /* In the trace. */
    uint32_t process_events;              /* Likewise. */
    bool is_damaged;                      /* The trace says so. */
    struct NSP_VECTOR(struct nsp_site) sites;
    struct NSP_VECTOR(struct nsp_module *) modules;
    struct NSP_VECTOR(struct nsp_image) images;
    struct NSP_VECTOR(struct nsp_library_function) library_functions;
    /* By the hash of a symbol: whether --under or --txn names it, and its --trigger's nanoseconds
     * plus 1. */
    struct nsp_map roots, transactions, trigger_limits;
};

void nsp_session_lock(struct nsp_session *session);
void nsp_session_unlock(struct nsp_session *session);

/* Tells the user now, and every view of the trace later. Takes the lock. */
void nsp_session_note(struct nsp_session *session, const char *format, ...) NSP_PRINTF(2, 3);

/* The same, for a process or file that could not be given its hooks. Samples need none. */
void nsp_session_note_untraced(struct nsp_session *session, const char *format, ...)
    NSP_PRINTF(2, 3);

/* For what no hook could have left in the pool, and stands where `lost` events may have been. The
 * user and the trace are told once. Needs the lock. */
void nsp_session_note_damage(struct nsp_session *session, uint64_t lost);

void nsp_session_release_notes(struct nsp_session *session);

/* Tells the user only. */
void nsp_session_tell(const struct nsp_session *session, const char *format, ...) NSP_PRINTF(2, 3);
