/* The counters of a recording, in the order that the trace numbers them. counter_names.c finds
 * them by name, and counters.c tries them. */
#pragma once

#include "base/vector.h"
#include "process/perf.h"
#include "runtime/layout.h"

enum nsp_counter_kind {
    NSP_COUNTS_HARDWARE, /* Hooks read it. The others come from the kernel's rings. */
    NSP_COUNTS_FAULTS,
    NSP_COUNTS_SWITCHES,
    NSP_COUNTS_MIGRATIONS,
    NSP_COUNTS_CPU_TIME,
};

struct nsp_counter {
    char *name;
    enum nsp_counter_kind kind;
    struct nsp_perf_code code;
    uint32_t scale; /* What each of the CPU's counts, or each sample of a fault, stands for. */
    uint32_t place; /* Among the registers, if it is hardware. */
};

/* A zeroed one is empty. */
struct nsp_counters {
    struct nsp_counter *items;
    size_t count, capacity;
    struct nsp_perf_code registers[NSP_RT_COUNTERS]; /* No two are the same. */
    uint32_t register_count;
    bool faults_miss_kernel; /* It was asked for, and is not allowed. */
};

void nsp_counters_deinit(struct nsp_counters *counters);

/* Adds counters and presets, with commas between them. Repeats are dropped. */
struct nsp_error *nsp_counters_add(struct nsp_counters *counters, const char *names);

/* Unless all page faults are counted already, adds samples of them. */
void nsp_counters_sample_faults(struct nsp_counters *counters);

bool nsp_counts_all_faults(const struct nsp_counter *counter);

static inline bool nsp_counter_is_sampled(const struct nsp_counter *counter)
{
    return counter->kind == NSP_COUNTS_FAULTS && counter->scale > 1;
}

/* A set of their numbers. */
uint32_t nsp_counters_of_kind(const struct nsp_counters *counters, enum nsp_counter_kind kind);

/* Opens them for the calling thread, and says why if one cannot be read. */
struct nsp_error *nsp_counters_try(struct nsp_counters *counters);

/* For a traced process to open. */
struct nsp_rt_counters nsp_counters_for_runtime(const struct nsp_counters *counters);

/* A name that nsp_counters_add may take. */
struct nsp_counter_offer {
    char *name, *description;
    const char *kind; /* `preset`, `software` or `hardware`. */
    char *refusal;    /* NULL if it can be read here. */
};

struct nsp_counter_offers NSP_VECTOR(struct nsp_counter_offer);

/* Tries each. An error is about the native ones, and leaves the rest listed. */
struct nsp_error *nsp_counter_offers_init(struct nsp_counter_offers *offers, bool with_native);
void nsp_counter_offers_deinit(struct nsp_counter_offers *offers);
