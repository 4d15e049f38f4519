/* Reads nanospan's traces. Link with -lnanospan.
 *
 * A function that can fail returns NULL, or an error for the caller to destroy. A trace and its
 * cursors belong to one thread at a time. Structs that the library hands out may gain fields at
 * their ends. Times are nanoseconds, and points in time count from the start of the recording. Text
 * comes from the traced program, and may hold any bytes. */
#ifndef NANOSPAN_TRACE_H
#define NANOSPAN_TRACE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

struct nsp_error;
struct nsp_filter;
struct nsp_trace;
struct nsp_cursor;
struct nsp_item_cursor;
struct nsp_sample_cursor;

const char *nsp_error_message(const struct nsp_error *err);

/* Accepts NULL, as do all functions that release something. */
void nsp_error_destroy(struct nsp_error *err); /* NOLINT(readability-redundant-declaration) */

/* Filters */

/* A new filter lets everything through. */
struct nsp_filter *nsp_filter_create(void);
void nsp_filter_destroy(struct nsp_filter *filter);

/* Takes an option of the commands, without its dashes: `from`, `to`, `thread`, `pid`, `rank`,
 * `function`, `exclude`, `under`, `depth` or `min-time`. For example ("min-time", "10us"). */
struct nsp_error *nsp_filter_add(struct nsp_filter *filter, const char *option, const char *value);

/* Traces */

struct nsp_thread_info {
    uint32_t pid, tid;
    const char *name;
    uint64_t start_ns, end_ns;
    int64_t rank; /* In a parallel job; else -1. */
};

struct nsp_function_info {
    const char *name;   /* Demangled, without parameters. */
    const char *symbol; /* Mangled. */
    const char *module; /* The path of its executable or library. */
    const char *file;   /* "" if unknown. */
    uint32_t line;      /* 0 if unknown. */
    bool timed;         /* If not, its calls are only counted. */
    bool probe;         /* It is no function, but a probe. */
};

/* Something that was lost, skipped or estimated. */
struct nsp_notice {
    const char *kind, *message;
    bool warning; /* Calls may be missing, or times wrong. */
};

/* `path` may be a folder of `rank-N` files. A trace that is cut off or corrupt opens up to its last
 * good chunk, with a notice. */
struct nsp_error *nsp_trace_open(const char *path, struct nsp_trace **out);
void nsp_trace_close(struct nsp_trace *trace);

uint64_t nsp_trace_end_ns(const struct nsp_trace *trace);

/* Each is numbered from 0, is NULL past the last, and lasts as long as the trace. */
const struct nsp_thread_info *nsp_trace_thread(struct nsp_trace *trace, size_t number);
const struct nsp_function_info *nsp_trace_function(struct nsp_trace *trace, size_t number);
const struct nsp_notice *nsp_trace_notice(struct nsp_trace *trace, size_t number);

/* Events and spans */

enum nsp_span_flags {
    NSP_SPAN_COUNTED = 1, /* A leaf that was not timed. It began at or after `start_ns`. */
    /* The span is part of a call: the rest lies outside the time range, in another run of its
     * coroutine, or in the parent of a fork. */
    NSP_SPAN_BEGAN_EARLIER = 2,
    NSP_SPAN_ENDS_LATER = 4,
    NSP_SPAN_END_UNSEEN = 8, /* It ended at or before `end_ns`, as by a throw or a kill. */
    NSP_SPAN_PROBE = 16,
};

/* One call. While it is open, only the fields down to `start_ns` and `earlier_ns` are set. */
struct nsp_span {
    uint32_t thread, function;
    uint32_t depth; /* 0 for an outermost call. */
    uint32_t flags; /* enum nsp_span_flags */
    uint64_t start_ns, end_ns;
    uint64_t raw_ns;               /* From start to end, less any wait for the recorder. */
    uint64_t duration_ns;          /* That, less the estimated overhead of tracing. */
    uint64_t error_ns;             /* The bound of that estimate, either way. */
    uint64_t self_ns, raw_self_ns; /* Each less that of the spans directly inside. */
    uint64_t earlier_ns;           /* How long the call had run before this span. */
    uint64_t off_cpu_ns;           /* Blocked or preempted, its callees included. */
    uint64_t preemptions, migrations;
    /* In an instruction trace, whose times are interpolated and have no `error_ns`; else 0. */
    uint64_t instructions, self_instructions;
};

enum nsp_trace_event_kind {
    NSP_ENTER,
    NSP_LEAVE,
    NSP_COUNT,     /* A whole call of a leaf that was not timed. */
    NSP_BLOCKED,   /* The thread left its CPU to wait for something. */
    NSP_PREEMPTED, /* The thread had to leave its CPU. */
    NSP_MIGRATED,  /* The thread went on on another CPU. */
    NSP_PROBE_HIT, /* Its span has no length, and its arguments are the probe's data. */
};

struct nsp_trace_event {
    enum nsp_trace_event_kind kind;
    uint32_t thread;
    uint32_t depth; /* The calls that are open around it, or around its span. */
    uint32_t cpu;   /* For NSP_MIGRATED. */
    uint64_t time_ns;
    uint64_t length_ns;          /* For NSP_BLOCKED and NSP_PREEMPTED. */
    const struct nsp_span *span; /* NULL for the three kinds about CPUs. */
};

enum nsp_value_kind {
    NSP_VALUE_UNKNOWN, /* Such as a struct, or a parameter that was optimised away. */
    NSP_VALUE_SIGNED,
    NSP_VALUE_UNSIGNED,
    NSP_VALUE_BOOL,
    NSP_VALUE_REAL,
    NSP_VALUE_ENUM,
    NSP_VALUE_POINTER,
    NSP_VALUE_STRING,
};

/* An argument or a result, from `record --args`. */
struct nsp_value {
    const char *name; /* The parameter's; "" for a result. */
    enum nsp_value_kind kind;
    uint64_t bits;      /* An integer, sign-extended if signed; or an address. */
    double real;        /* For NSP_VALUE_REAL. */
    const char *string; /* The start of a string, or an enumerator's name; else NULL. */
    const char *text;   /* As C would write it, in printable characters: `-1`, `"a\n"...`, `?`. */
};

enum nsp_order {
    NSP_BY_TIME,
    NSP_BY_THREAD, /* One thread after another, which is quicker. */
};

/* `filter` may be NULL, and is not used afterwards. Close the cursor before its trace. */
struct nsp_error *nsp_cursor_open(struct nsp_trace *trace, struct nsp_filter *filter,
                                  enum nsp_order order, struct nsp_cursor **out);
void nsp_cursor_close(struct nsp_cursor *cursor);

/* Goes back or forward to `time_ns`, or to the filter's start if that is later. The calls that are
 * open then come first, each as an NSP_ENTER with NSP_SPAN_BEGAN_EARLIER. */
void nsp_cursor_seek(struct nsp_cursor *cursor, uint64_t time_ns);

/* The next event, or the next span to end. It lasts until the cursor moves again. NULL at the end
 * or on an error. Every NSP_ENTER has its NSP_LEAVE. */
const struct nsp_trace_event *nsp_cursor_next(struct nsp_cursor *cursor);
const struct nsp_span *nsp_cursor_next_span(struct nsp_cursor *cursor);

/* What stopped the cursor before the end, or NULL. It stays the cursor's. */
const struct nsp_error *nsp_cursor_error(const struct nsp_cursor *cursor);

/* The arguments of the latest event's or span's call, and its result once it has ended. They last
 * until the cursor moves again. NULL, and a count of 0, where none were recorded. */
const struct nsp_value *nsp_cursor_arguments(struct nsp_cursor *cursor, size_t *count);
const struct nsp_value *nsp_cursor_result(struct nsp_cursor *cursor);

/* Sampled stacks, from `record --sample` or `import` */

struct nsp_stack_sample {
    uint32_t thread;
    bool off_cpu; /* The thread blocked at `time_ns`, for `weight_ns`. */
    uint64_t time_ns;
    uint64_t weight_ns; /* The time that it stands for; 0 if its event is not one of time. */
    size_t depth;       /* Its frames; at least 1. */
};

struct nsp_sample_frame {
    uint32_t function;
    uint32_t line;    /* Of the instruction, or of its call; 0 if unknown. */
    const char *file; /* NULL if unknown. It lasts as long as the trace. */
    uint64_t address; /* As its module was linked; 0 if it has none. */
    bool inlined, interpreted;
};

/* `filter` may be NULL, and is not used afterwards. Close the cursor before its trace. */
struct nsp_error *nsp_sample_cursor_open(struct nsp_trace *trace, struct nsp_filter *filter,
                                         enum nsp_order order, struct nsp_sample_cursor **out);
void nsp_sample_cursor_close(struct nsp_sample_cursor *cursor);

/* The next sample, or NULL at the end; and its frames, from 0 for the innermost, or NULL past the
 * last. They last until the cursor moves again. */
const struct nsp_stack_sample *nsp_sample_cursor_next(struct nsp_sample_cursor *cursor);
const struct nsp_sample_frame *nsp_sample_cursor_frame(const struct nsp_sample_cursor *cursor,
                                                       size_t number);

/* Instruction traces, from `record --instructions` or `import` */

enum nsp_item_kind {
    NSP_ITEM_INSTRUCTION,
    NSP_ITEM_GAP,         /* Instructions are missing here. */
    NSP_ITEM_TICK,        /* The clock read `value`. */
    NSP_ITEM_CPU,         /* The thread goes on on CPU `value`. */
    NSP_ITEM_INTERRUPTED, /* By signal `value`; or if 0, by the kernel. */
    NSP_ITEM_FILTERED,    /* What comes next was not asked for. */
    NSP_ITEM_SYNC,        /* A synchronisation point, at offset `value` of the imported data. */
};

/* A thread is a list of these, oldest first. */
struct nsp_item {
    uint64_t id; /* Its position, from 0. */
    enum nsp_item_kind kind;
    uint32_t length;      /* This and the next two are an instruction's. */
    const uint8_t *bytes; /* They last as long as the trace. */
    uint64_t address;
    const char *text; /* Why there is a gap, or the name of an event; else NULL. */
    uint64_t value;
    bool has_cpu, has_time;
    uint32_t cpu;
    uint64_t clock; /* As the latest tick read it. Valid if `has_time`, as is the next. */
    double time_ns; /* Interpolated between ticks. It never goes back. */
};

/* A function that an instruction lies in, inlined or not. */
struct nsp_frame_info {
    const char *function; /* Demangled, with parameters; NULL if unknown. */
    uint64_t offset;      /* From its start. */
    const char *file; /* Of the instruction, or of the call that was inlined; NULL if unknown. */
    uint32_t line, column; /* Each 0 if unknown. */
};

struct nsp_instruction_info {
    const char *mnemonic, *operands;     /* In AT&T syntax. */
    const char *control;                 /* As `dump --kind` has it, such as "cond jump". */
    const char *module;                  /* A path; NULL for generated code. */
    const struct nsp_frame_info *frames; /* Innermost first: all but the last were inlined. */
    size_t frame_count;
    const char *target; /* The function that it refers to, if that part of it ran; else NULL. */
    uint64_t target_offset;
};

/* `thread` is a number for nsp_trace_thread. The cursor starts before the first item. Close it
 * before its trace. */
struct nsp_error *nsp_item_cursor_open(struct nsp_trace *trace, size_t thread,
                                       struct nsp_item_cursor **out);
void nsp_item_cursor_close(struct nsp_item_cursor *cursor);

uint64_t nsp_item_cursor_count(const struct nsp_item_cursor *cursor);

/* Goes to an id, or by a number of items either way. The item lasts until the cursor moves again.
 * Past an end it is NULL, and the cursor stays just outside. Items that a damaged file has lost
 * keep their ids, and read as gaps. */
const struct nsp_item *nsp_item_cursor_seek(struct nsp_item_cursor *cursor, uint64_t id);
const struct nsp_item *nsp_item_cursor_step(struct nsp_item_cursor *cursor, int64_t items);

/* NULL unless the cursor is at an instruction. It lasts as long as the cursor. */
const struct nsp_instruction_info *nsp_item_cursor_instruction(struct nsp_item_cursor *cursor);

#ifdef __cplusplus
}
#endif

#endif
