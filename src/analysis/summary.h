/* A trace opened for the views: its facts, threads, per-function figures and call trees, in
 * nanoseconds and ready to print. Opening a whole trace decodes neither its timeline nor its trees.
 * A cut-off or corrupt one is rebuilt from its timeline, up to the last good chunk. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"
#include "base/progress.h"
#include "base/vector.h"
#include "trace/catalog.h"

#define NSP_NO_PARENT UINT32_MAX    /* The parent of a root. */
#define NSP_FOLDED UINT32_MAX       /* The function of a node for its parent's rare callees. */
#define NSP_SAMPLING_DEVIATIONS 2.0 /* In the error of a figure from samples. */
#define NSP_ALL_THREADS SIZE_MAX

enum nsp_times {
    NSP_TIMES_CORRECTED, /* Less the hooks' estimated overhead, and never below zero. */
    NSP_TIMES_RAW,       /* As measured. Error bounds then cover only the clock and unseen ends. */
};

/* The figures of one function or one call path. */
struct nsp_figures {
    uint64_t calls;
    uint64_t iterations;                      /* Valid if `is_loop`. */
    uint64_t instructions, self_instructions; /* Valid if `has_instructions`. */
    uint64_t samples, self_samples;           /* Valid if `has_samples`. */
    /* Valid if `timed`. The true time lies within the error either way. */
    double total_ns, total_error_ns;
    double self_ns, self_error_ns;
    /* Of single finished calls. Valid if `has_percentiles`: not for counted leaves, folded nodes,
     * calls that never finished, or raw tree nodes. */
    double min_ns, p50_ns, p90_ns, p99_ns, max_ns;
    /* Blocked or preempted, in it or its callees and in itself. Valid if `has_off_cpu`. */
    double off_cpu_ns, self_off_cpu_ns;
    double blocked_ns, self_blocked_ns; /* The parts of those that are no preemption. */
    uint64_t blocks, self_blocks;
    double hook_error_ns, self_hook_error_ns;     /* What hooks add to those errors. */
    double waited_error_ns, self_waited_error_ns; /* And what other threads' overhead does. */
    double overhead_ns;  /* The estimated part of the raw total that is hooks. */
    double hook_cost_ns; /* What its own hooks added to the run: what excluding it would save. */
    bool timed, has_percentiles, has_off_cpu, is_loop;
    bool has_instructions; /* Its times are then interpolated, and have no error bounds. */
    bool by_instructions;  /* As in its summary. */
    bool has_samples, by_samples;
    bool of_samples; /* It has no calls. Its times are what its samples stand for, if anything. */
    bool inlined, interpreted; /* In some or all of its samples. */
    bool overhead_dominates;   /* Overhead is, or may be, more than half of the raw total. */
    bool self_includes_leaves; /* It called counted leaves, whose time is in its self time. */
};

/* In the measure that views rank and weigh by: nanoseconds, instructions or samples. */
static inline double nsp_figures_total(const struct nsp_figures *figures)
{
    return figures->by_instructions ? (double)figures->instructions
           : figures->by_samples    ? (double)figures->samples
                                    : figures->total_ns;
}

static inline double nsp_figures_self(const struct nsp_figures *figures)
{
    return figures->by_instructions ? (double)figures->self_instructions
           : figures->by_samples    ? (double)figures->self_samples
                                    : figures->self_ns;
}

static inline bool nsp_figures_are_counts(const struct nsp_figures *figures)
{
    return figures->by_instructions || figures->by_samples;
}

struct nsp_histogram;

struct nsp_function_row {
    uint32_t function; /* Indexes the catalog's functions. */
    struct nsp_figures figures;
    const struct nsp_histogram *durations; /* In steps. It dies with the trace. */
    bool may_recurse; /* If stored figures say not, none of its calls was inside another. */
};

struct nsp_function_rows NSP_VECTOR(struct nsp_function_row);

struct nsp_tree_node {
    uint32_t parent;   /* An earlier node's index, or NSP_NO_PARENT. */
    uint32_t function; /* Indexes the catalog's functions, or NSP_FOLDED. */
    uint32_t depth;    /* 0 for a root. */
    bool recursive;    /* It also stands for deeper repeats of the same caller and callee. */
    bool cut;          /* In an inverted tree: it has callers that are left out. */
    /* A folded node's calls are those its parent made; all their time is its self time. */
    struct nsp_figures figures;
};

/* In depth-first order, with siblings by falling total time, then by falling calls. */
struct nsp_tree NSP_VECTOR(struct nsp_tree_node);

struct nsp_thread_row {
    size_t number; /* Among all the threads of the trace. */
    uint32_t pid, tid;
    char *name; /* It starts with its rank, if it has one. */
    bool has_rank;
    uint32_t rank;
    uint64_t events, calls;
    uint64_t instructions, items; /* Of an instruction trace. */
    double start_ns, end_ns;      /* Since the start of the recording. */
    double traced_ns;             /* Raw time in open calls. */
    double overhead_ns;           /* The estimated part of that which is hooks. */
    double paused_ns;             /* Time spent waiting for the recorder. */
};

enum nsp_trace_state {
    NSP_TRACE_COMPLETE,
    NSP_TRACE_CUT_OFF, /* The recorder was killed, its disk filled, or it is still running. */
    NSP_TRACE_CORRUPT,
};

/* Read-only. Everything in it dies with it. */
struct nsp_summary {
    /* Command, start date, clock, overhead, modules, functions, skipped, notes and lost events. */
    const struct nsp_catalog *catalog;
    uint32_t format_version;
    uint64_t file_size;
    enum nsp_trace_state state;
    char *damage; /* Unless complete, a sentence: what is wrong and what the figures leave out. */

    double step_ns;               /* The clock's step, refined by the anchors. */
    double start_ns, duration_ns; /* It starts at 0, unless it is a window of a longer run. */
    bool knows_off_cpu;
    bool by_instructions; /* They are the measure, and not time. */
    bool by_samples;      /* Likewise. */
    bool of_samples;      /* Its figures are, and its threads' `traced_ns`: see query/samples/. */
    int status;           /* The command's exit status; -1 if it was still running or is unknown. */

    bool timeline_stopped; /* The file reached its size limit; the figures went on. */
    double timeline_stopped_ns;
    uint64_t folded_paths, folded_calls; /* What the merged tree hides in folded nodes. */
    uint64_t unseen_ends;                /* Calls that nobody saw end. */

    /* Summed over threads. */
    uint64_t events, calls, instructions;
    uint64_t samples; /* Once they have been read. */
    double traced_ns, overhead_ns, overhead_error_ns, paused_ns;
    double shared_delay_ns; /* The most delay that one thread may have passed on to another. */
    double setup_delay_ns;  /* Besides, and only to the functions that hold MPI's setup. */

    struct NSP_VECTOR(struct nsp_thread_row) threads; /* In the order they began. */
};

static inline const char *nsp_summary_measure(const struct nsp_summary *summary)
{
    return summary->by_instructions ? "instructions" : summary->by_samples ? "samples" : "time";
}

/* The most that tracing others has added to one thread's self time, or total, in that function. */
static inline double nsp_summary_delay_in(const struct nsp_summary *summary, uint32_t function,
                                          bool of_self)
{
    bool holds_setup = function >= summary->catalog->functions.count ||
                       summary->catalog->functions.items[function].setup >=
                           (of_self ? NSP_SETUP_IN_SELF : NSP_SETUP_IN_TOTAL);
    return summary->shared_delay_ns + (holds_setup ? summary->setup_delay_ns : 0);
}

static inline bool nsp_summary_is_by_count(const struct nsp_summary *summary)
{
    return summary->by_instructions || summary->by_samples;
}

/* `path` may be a folder of parts, or a merged file. On success the caller owns *out. Errors name
 * the path. `progress` is borrowed, and may be NULL.
 */
struct nsp_error *nsp_summary_open(const char *path, struct nsp_progress *progress,
                                   struct nsp_summary **out);

/* Accepts NULL. */
void nsp_summary_destroy(struct nsp_summary *summary);

/* Reads the whole file, and sets `state` and `damage` if any chunk is corrupt. Opening does this
 * only for a small file. */
void nsp_summary_verify(struct nsp_summary *summary);

/* A row for each function that ran, in the catalog's order. The caller releases the vector. */
struct nsp_function_rows nsp_summary_functions(const struct nsp_summary *summary,
                                               enum nsp_times times);

/* The rest is for those who compute other figures from the file. Where the merged trie or the index
 * proves corrupt, the summary is rebuilt as for any corrupt file: look at `state` afterwards, and
 * keep no pointers into it across the call. */

struct nsp_trie;
struct nsp_trace_file;
struct nsp_chunk_entry;

/* Merges in the stored trie of `thread`, an index into `threads`, or of NSP_ALL_THREADS. A thread's
 * own may be missing or corrupt, which is an error. */
struct nsp_error *nsp_summary_add_trie(struct nsp_summary *summary, size_t thread,
                                       struct nsp_trie *into);

/* Comes before anything is asked about one thread. */
struct nsp_error *nsp_summary_load_index(struct nsp_summary *summary);

/* The thread's timeline chunks in order; borrowed. */
const struct nsp_chunk_entry *nsp_summary_chunks(const struct nsp_summary *summary, size_t thread,
                                                 size_t *count);

/* Likewise for any type that the index lists. Code and sources count as track 0's. */
const struct nsp_chunk_entry *nsp_summary_entries(const struct nsp_summary *summary, uint64_t track,
                                                  uint32_t type, size_t *count);

struct nsp_trace_file *nsp_summary_file(const struct nsp_summary *summary);

/* For adding names that the file lacks. A rebuild drops them. */
struct nsp_catalog *nsp_summary_own_catalog(struct nsp_summary *summary);

/* For a copy of a summary: leaves it with no threads, and releases nothing. */
void nsp_summary_forget_threads(struct nsp_summary *summary);

void nsp_summary_set_sums(struct nsp_summary *summary, uint64_t calls, struct nsp_cost traced);

/* Adds a row to `threads`, and its figures to the sums. The row borrows the name. */
void nsp_summary_add_thread(struct nsp_summary *summary, const struct nsp_trace_thread *thread,
                            size_t number);
