/* What a trace says besides its events and statistics: how it was recorded, and the names that
 * events refer to. Strings are never NULL, and in a file that was read they may hold any bytes. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/signature.h"
#include "trace/cost.h"
#include "trace/samples.h"

struct nsp_clock {
    double step_ns; /* A first estimate; anchors refine it. */
    bool invariant; /* It ticks at one rate, on every CPU. */
};

/* What one hook adds to the time of the code around it, in nanoseconds, and how far the true mean
 * may lie from that either way. A timed hook's figures go from the first pair, where hooks follow
 * one another closely, to the last, where much code runs between them. */
struct nsp_overhead {
    double timed_ns, timed_error_ns;
    double untimed_ns, untimed_error_ns;
    double sparse_ns, sparse_error_ns;
};

struct nsp_trace_module {
    char *path, *build_id;
    uint32_t functions_traced;
};

/* Traces hold these numbers. */
enum nsp_role {
    NSP_IS_FUNCTION,
    NSP_IS_TRANSACTION, /* A function, each of whose calls is one. */
    NSP_IS_PROBE,
    NSP_IS_BEGIN,
    NSP_IS_END,
    NSP_IS_SUSPEND, /* The first datum of these two is the program's id for the transaction. */
    NSP_IS_RESUME,
    NSP_ALLOCATES, /* A function of the heap. The product of its arguments is the bytes asked for.
                    */
    NSP_FREES,
    NSP_IS_LOOP, /* Each call is one run of it, whose result is its iterations. */
    NSP_WORKS,   /* These four are the classes of a runtime's spans, which parallel.h describes. */
    NSP_WAITS,
    NSP_TRANSFERS,
    NSP_MANAGES,
    NSP_ROLES
};

#define NSP_ITERATIONS_NAME "iterations" /* Of a loop's result. */

static inline bool nsp_is_probe_role(enum nsp_role role)
{
    return role >= NSP_IS_PROBE && role <= NSP_IS_RESUME;
}

static inline bool nsp_is_heap_role(enum nsp_role role)
{
    return role == NSP_ALLOCATES || role == NSP_FREES;
}

static inline bool nsp_is_span_role(enum nsp_role role)
{
    return role >= NSP_WORKS && role <= NSP_MANAGES;
}

/* Which of a function's times hold a wait for MPI to start or end. */
enum nsp_setup {
    NSP_HOLDS_NO_SETUP,
    NSP_SETUP_IN_TOTAL,
    NSP_SETUP_IN_SELF, /* And so in both. */
};

/* Or a probe, which is `counted`, and whose signature describes its data. */
struct nsp_trace_function {
    char *symbol; /* Mangled. */
    char *file;   /* "" if unknown. */
    uint64_t address;
    uint64_t unpatched_step; /* From when it was no longer traced, or 0. */
    uint32_t module;         /* Always a valid index. */
    uint32_t line;           /* 0 if unknown. */
    bool counted;            /* It has only COUNT events, so no times. */
    uint8_t role;            /* enum nsp_role */
    uint8_t setup;           /* enum nsp_setup */
    char *transaction; /* The kind that a probe begins, ends, suspends or resumes; else NULL. */
    struct nsp_signature signature; /* Empty unless its values were recorded. */
};

static inline bool nsp_is_probe(const struct nsp_trace_function *function)
{
    return nsp_is_probe_role(function->role);
}

/* A function that was selected but could not be traced. */
struct nsp_trace_skipped {
    char *symbol, *reason;
    uint32_t module; /* Always a valid index. */
};

struct nsp_trace_anchor {
    uint64_t step, monotonic_ns;
};

/* A thread that has ended. */
struct nsp_trace_thread {
    uint64_t track; /* Threads are numbered from 0 in the order they began. */
    uint32_t pid, tid;
    char *name;
    uint64_t start_step, end_step;
    uint64_t events, calls, unseen_ends;
    uint64_t paused;              /* Steps. */
    struct nsp_cost traced;       /* In open calls. */
    uint64_t instructions, items; /* Of an instruction trace. */
    uint64_t paused_alone;        /* Of `paused`, what came before there was another thread. */
    uint64_t paused_in_setup;     /* And what came before MPI had started, or once it was ending. */
    /* These are not stored, but worked out when the trace is opened. */
    bool has_rank;
    uint32_t rank, job; /* Jobs are numbered from 0. */
    uint32_t part;      /* Of a joined trace. */
};

/* The calls that a thread was in when it was killed. */
struct nsp_trace_death {
    uint64_t track;
    uint64_t last_step; /* Of its last hook. Its end is when its death was noticed. */
    uint64_t depth;     /* The outermost calls of a deep stack are not listed. */
    /* Innermost first. A counted leaf there was the last to begin, and may have returned. */
    struct NSP_VECTOR(uint32_t) functions;
};

/* A stretch of a thread's time whose events were lost. */
struct nsp_trace_gap {
    uint64_t start_step, end_step;
    uint32_t pid, tid;
};

/* Traces hold these numbers. */
enum nsp_process_event_kind {
    NSP_PROCESS_IS_FORKED, /* The value is its parent's pid, or 0 if that is unknown. */
    NSP_PROCESS_EXECS,
    NSP_PROCESS_EXITS,     /* The value is its status. */
    NSP_PROCESS_IS_KILLED, /* The value is the signal, or 0 if that is unknown. */
    NSP_PROCESS_EVENT_KINDS
};

struct nsp_process_event {
    uint64_t step;
    uint32_t pid, kind, value;
    char *command; /* Of an exec. */
};

/* What the recording was told to leave out. A zeroed one is nothing. */
struct nsp_trace_omissions {
    bool timeline;
    uint64_t min_ns; /* Shorter calls are not in the timeline. */
    uint64_t depth;  /* Deeper calls are nowhere. */
    bool rooted;     /* Nor are those beneath none of the chosen functions. */
};

/* The part of a longer run that the trace holds. */
struct nsp_trace_window {
    uint64_t start_step, end_step;
    char *reason; /* Why it was saved; NULL if the trace holds the whole run. */
};

struct nsp_trace_counter {
    char *name;
    uint64_t period;   /* Above 1, its amounts are estimates: this much for each sample. */
    uint64_t fault_ns; /* If it counts all page faults, what a plain one takes; else 0. */
};

struct nsp_trace_counters NSP_VECTOR(struct nsp_trace_counter);

/* Where a part of a parallel job ran. Its strings are NULL if the trace is of no such job. */
struct nsp_trace_host {
    char *name;
    char *clock; /* Traces with the same one share the clock of their anchors; "" if unknown. */
    char *job;   /* The same for all ranks of one launch; "" if there was no launcher. */
    uint64_t unix_ns, monotonic_ns; /* The two clocks at one moment. */
};

/* A process's place in MPI_COMM_WORLD. */
struct nsp_trace_rank {
    uint32_t pid;        /* 0 for what the launcher said of the whole trace. */
    uint32_t rank, size; /* The size is 0 if it is unknown. */
};

/* A process's place in a communicator. */
struct nsp_trace_communicator {
    uint64_t id, parent; /* It is its own parent if it has none. */
    uint32_t pid, rank, size;
    uint32_t side; /* 1 or 2 for the groups of an intercommunicator, each with its size; else 0. */
};

/* Owns its strings. A zeroed one is empty. */
struct nsp_catalog {
    struct nsp_strings command;
    int64_t start_unix_ns;
    struct nsp_clock clock;
    struct nsp_overhead overhead;
    struct nsp_trace_anchor first_anchor, last_anchor;
    bool anchored;
    struct NSP_VECTOR(struct nsp_trace_module) modules;
    struct NSP_VECTOR(struct nsp_trace_function) functions;
    struct NSP_VECTOR(struct nsp_trace_skipped) skipped;
    struct nsp_strings notes, warnings;
    uint64_t lost_events;
    struct NSP_VECTOR(struct nsp_trace_gap) gaps;
    uint32_t attached_pid; /* 0 if the command was started for the recording. */
    uint64_t held_steps; /* In which other processes may have waited while a program was patched. */
    struct NSP_VECTOR(struct nsp_trace_thread) threads;
    struct NSP_VECTOR(struct nsp_trace_death) deaths;
    struct NSP_VECTOR(struct nsp_process_event) process_events; /* In no order. */
    struct nsp_trace_omissions omitted;
    struct nsp_trace_window window;
    bool scheduling;                    /* The timeline says when threads were off their CPUs. */
    struct nsp_trace_counters counters; /* At most NSP_MOST_COUNTERS. */
    bool has_instructions;              /* It is an instruction trace. */
    bool is_imported;      /* So it has no status, and its start is that of the import. */
    uint64_t clock_origin; /* What an imported trace's own clock read at step 0. */
    struct nsp_trace_host host;
    struct NSP_VECTOR(struct nsp_trace_rank) ranks;
    struct NSP_VECTOR(struct nsp_trace_communicator) communicators;
    bool has_samples; /* The next two are valid. */
    struct nsp_sampling sampling;
    struct nsp_sample_losses sample_losses;
    bool timeline_stopped;
    uint64_t stop_step;
    bool finished; /* The rest is valid. */
    int status;
    uint64_t folded_paths, folded_calls;
};

void nsp_catalog_add_anchor(struct nsp_catalog *catalog, struct nsp_trace_anchor anchor);

/* The length of a step by the anchors, or the first estimate where they are too close to tell. */
double nsp_catalog_step_ns(const struct nsp_catalog *catalog);

/* The counter of all page faults, or NULL. */
const struct nsp_trace_counter *nsp_catalog_faults(const struct nsp_catalog *catalog);

void nsp_catalog_clear_threads(struct nsp_catalog *catalog);
void nsp_catalog_deinit(struct nsp_catalog *catalog);
