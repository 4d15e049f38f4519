/* Sampled stacks, in the form in which every source hands them over. They have their own modules,
 * functions and threads, apart from the catalog's. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Traces hold these numbers. */
enum nsp_frame_kind {
    NSP_FRAME_NATIVE,
    NSP_FRAME_KERNEL,
    NSP_FRAME_GENERATED,   /* By a JIT compiler. */
    NSP_FRAME_INTERPRETED, /* It has no address. */
    NSP_FRAME_KINDS
};

/* One function of an inline chain. Only `symbol` is needed; the rest may be zero. */
struct nsp_frame_level {
    const char *symbol; /* Mangled, or as it is to be shown. */
    const char *file;   /* Where it stands: at the instruction, or at its call of the next level. */
    uint32_t line;
    const char *defined_in; /* Where the function begins. */
    uint32_t defined_at;
};

/* A function is known by its module and symbol. So one that is inlined, interpreted and compiled
 * twice is one row of a report, if all those frames give it the same module. */
struct nsp_frame_description {
    enum nsp_frame_kind kind;
    uint32_t module;
    /* As the module was linked, or in the process for generated code; 0 if it is unknown. That of a
     * caller lies inside its call instruction, as the return address less 1 does. */
    uint64_t address;
    uint64_t entry; /* Of the outermost level's function, to tell namesakes apart; or 0. */
    uint32_t code;  /* The stretch of code that holds the address, or 0. */
    bool inlined;   /* Its outermost level too was inlined, into the frame that calls it. */
    const struct nsp_frame_level *levels; /* Innermost first. With none, its function is unknown. */
    size_t level_count;
};

struct nsp_sampling {
    const char *event;  /* Such as "cpu-clock" or "cycles". */
    uint64_t period_ns; /* What a sample on the CPU is meant to stand for; 0 if that is no time. */
    bool off_cpu;       /* Blocked time is sampled too. */
};

/* These add up. */
struct nsp_sample_losses {
    uint64_t lost;      /* Samples. */
    uint64_t throttles; /* Times that the kernel paused the sampling. */
    uint64_t throttled_ns;
};

static inline void nsp_sample_losses_add(struct nsp_sample_losses *sum,
                                         struct nsp_sample_losses more)
{
    sum->lost += more.lost;
    sum->throttles += more.throttles;
    sum->throttled_ns += more.throttled_ns;
}

/* The one frame that no source adds. It is the outermost of a stack whose callers are missing. */
#define NSP_MISSING_CALLERS 0

/* Of each kind of thing that samples number. A small file must not ask for any amount of memory. */
#define NSP_MOST_SAMPLE_ITEMS (1U << 26)
#define NSP_MOST_FRAMES (1U << 24)
