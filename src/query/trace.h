/* An opened trace as the commands use it: narrowed by a filter, with names and notices. */
#pragma once

#include "analysis/function_table.h"
#include "analysis/summary.h"
#include "query/filter.h"
#include "query/notices.h"

/* Where the narrowed figures came from. */
enum nsp_basis {
    NSP_BASIS_STORED,       /* The filter leaves everything, or no figures were asked for. */
    NSP_BASIS_TREES,        /* The stored call trees. */
    NSP_BASIS_FOLDED_TREES, /* Those, though they do not tell every path apart. */
    NSP_BASIS_TIMELINE,
    NSP_BASIS_SAMPLES,
};

/* What a view will ask for. Flags. */
enum {
    NSP_NEED_FUNCTIONS = 1,
    NSP_NEED_TREE = 2,
    NSP_NEED_TIMELINE = 4,
    NSP_NEED_CHECK = 8,        /* Of every chunk's checksum. */
    NSP_NEED_THREADS = 16,     /* Each one's time off the CPU. It goes with NSP_NEED_FUNCTIONS. */
    NSP_NEED_THREAD_SUMS = 32, /* Each one's filtered calls and time, which a merged tree lacks. */
    NSP_NEED_NO_FLOW = 64, /* An instruction trace is to have no calls, which take long to find. */
    NSP_NEED_CALLS = NSP_NEED_FUNCTIONS | NSP_NEED_TREE | NSP_NEED_TIMELINE,
};

/* What a view does with samples. These flags go with those above; without any, it ignores them. */
enum {
    NSP_SAMPLES_REFUSED = 1 << 16,   /* A trace that has nothing else is an error. */
    NSP_SAMPLES_ACCEPTED = 1 << 17,  /* It shows them in place of calls, if there are no calls. */
    NSP_SAMPLES_PREFERRED = 1 << 18, /* Even if there are. */
    NSP_SAMPLES_REQUIRED = 1 << 19,  /* And it is an error if there are no samples. */
    NSP_SAMPLES_BESIDE = 1 << 20,    /* It has a use for them beside the calls. */
    NSP_SAMPLES_TIMED = 1 << 21,     /* It goes through them one by one. */
    NSP_SAMPLE_FLAGS = 63 << 16,
};

/* Read-only outside of this folder. */
struct nsp_trace {
    char *path;
    struct nsp_summary *whole;
    /* Its threads and sums are those that the filter leaves; without figures, only its threads. */
    struct nsp_summary summary;
    struct nsp_focus focus;
    char *filter_text; /* NULL if there is no filter. */
    unsigned needs, sample_flags;
    enum nsp_basis basis;
    char *damage; /* What was found corrupt in the timeline, or NULL. */
    struct nsp_progress *progress;

    struct nsp_function_table functions; /* Unless stored. */
    struct nsp_trie tree;
    struct nsp_instructions *instructions;     /* See query/flow/instructions.h. */
    struct nsp_flow_functions *flow_functions; /* If it has those, and its calls are needed. */
    struct nsp_trace_samples
        *samples;                  /* See query/samples/samples.h. NULL unless they were read. */
    uint64_t gaps;                 /* See nsp_trace_count_gaps. */
    char *gap_reason;              /* The first one's. */
    struct nsp_activity *activity; /* See query/parallel/activity.h. NULL until it is read. */
    struct nsp_map names, function_infos, thread_infos;
    struct nsp_map source_tails; /* From the end of a path to the one file that has it. */
    struct nsp_notices notices;
};

/* As nsp_trace_open, but readies only what `needs` names, of what `filter` leaves. `filter` and
 * `progress` may be NULL. The latter is borrowed. */
struct nsp_error *nsp_trace_open_narrowed(const char *path, struct nsp_filter *filter,
                                          unsigned needs, struct nsp_progress *progress,
                                          struct nsp_trace **out);

static inline void nsp_trace_close_slot(struct nsp_trace **slot)
{
    nsp_trace_close(*slot);
}

/* Whether it shows only a part of the run's time: a range, or a window. */
static inline bool nsp_trace_is_cut(const struct nsp_trace *trace)
{
    return nsp_focus_has_range(&trace->focus) || trace->whole->catalog->window.reason;
}

/* Fails if it was recorded without one. */
struct nsp_error *nsp_trace_check_timeline(const struct nsp_trace *trace);

/* For the notices of an instruction trace, in the focused threads. It unpacks all their chunks. */
void nsp_trace_count_gaps(struct nsp_trace *trace);

/* Fills in the catalog's deaths of an instruction trace, which takes reading those threads. */
void nsp_trace_find_death_stacks(struct nsp_trace *trace);

/* For NSP_NEED_FUNCTIONS: a row for each function that ran, in the catalog's order. The caller
 * releases the vector. */
struct nsp_function_rows nsp_trace_functions(const struct nsp_trace *trace, enum nsp_times times);

/* For NSP_NEED_TREE: merged over the threads. The caller releases the vector. */
struct nsp_tree nsp_trace_tree(const struct nsp_trace *trace, enum nsp_times times);

/* Likewise, but of one thread, by its index in `summary.threads`, added to the empty `out`. */
struct nsp_error *nsp_trace_thread_trie(struct nsp_trace *trace, size_t thread,
                                        struct nsp_trie *out);

/* A thread's calls, and its time in them as both total and self time, without error bounds. For
 * NSP_NEED_THREADS its time off the CPU too, which takes the timeline if other threads made calls.
 */
struct nsp_figures nsp_trace_thread_figures(struct nsp_trace *trace, size_t thread,
                                            enum nsp_times times);

/* As nsp_match_functions, with the warnings among the trace's notices. The caller frees *matches,
 * even after an error. */
struct nsp_error *nsp_trace_match(struct nsp_trace *trace, const char *option,
                                  struct nsp_globs *globs, bool **matches);

/* The plain name of a function or of NSP_FOLDED, demangled on first use. It dies with the trace. */
const char *nsp_trace_name(struct nsp_trace *trace, uint32_t function);

/* As much of the end of the function's source path as tells it from the trace's other files, or "".
 * Borrowed. */
const char *nsp_trace_source_name(struct nsp_trace *trace, uint32_t function);

/* The module's file name; borrowed. */
const char *nsp_trace_module_name(const struct nsp_trace *trace, uint32_t module);

/* The recorded command as a shell would take it. The caller frees it. */
char *nsp_trace_command_line(const struct nsp_trace *trace);

static inline uint64_t nsp_ns_of_steps(uint64_t steps, double step_ns)
{
    double ns = (double)(int64_t)steps * step_ns + 0.5;
    return ns >= 0 && ns < 0x1p63 ? (uint64_t)(int64_t)ns : INT64_MAX;
}

/* The first step whose time, as nsp_ns_of_steps gives it, is at least `ns`. */
uint64_t nsp_trace_step_at(const struct nsp_trace *trace, double ns);

/* The chunks of thread `number`, to be read through `file`. */
struct nsp_lane_source nsp_trace_lane_source(const struct nsp_trace *trace, size_t number,
                                             struct nsp_trace_file *file);

/* Consumes `err`, and keeps the first for the notices. */
void nsp_trace_note_damage(struct nsp_trace *trace, struct nsp_error *err);
