/* The kernel's records of when a process's threads, and all that descend from it, leave a CPU and
 * come back, and of their page faults. They arrive in perf rings, for each CPU. Not thread-safe. */
#pragma once

#include <sys/types.h>

#include "process/perf_rings.h"

enum nsp_switch_kind {
    NSP_SWITCH_IN,
    NSP_SWITCH_BLOCKED,
    NSP_SWITCH_PREEMPTED,
    /* Records of any thread may be missing from here until the moment that this one was read. */
    NSP_SWITCH_OVERFLOW,
    NSP_SWITCH_FAULT,
    NSP_SWITCH_FAULT_OVERFLOW, /* As above, in a ring that has only faults. */
};

struct nsp_switch {
    uint64_t ns; /* On CLOCK_MONOTONIC_RAW. */
    pid_t tid;   /* In our pid namespace. */
    uint16_t cpu;
    uint8_t kind;     /* enum nsp_switch_kind */
    uint8_t tag;      /* Its source's. */
    uint64_t address; /* Of a fault. */
};

struct nsp_switches NSP_VECTOR(struct nsp_switch);

/* An event with rings of its own. */
struct nsp_switch_source {
    struct nsp_perf_code code;
    uint32_t period; /* It samples one fault in so many; 0 for none. */
    uint8_t tag;
    bool has_switches;
};

struct nsp_switch_sources NSP_VECTOR(struct nsp_switch_source);

void nsp_switch_source_describe(const struct nsp_switch_source *source,
                                struct perf_event_attr *event);

struct nsp_switch_rings {
    struct nsp_perf_rings perf;
    struct nsp_switch_sources sources;
    uint64_t lost; /* The kernel adds to it only when a ring that was full takes a record again. */
};

/* As nsp_perf_rings_open. They need closing after an error too. */
struct nsp_error *nsp_switch_rings_open(pid_t pid, const struct nsp_switch_sources *sources,
                                        struct nsp_switch_rings *rings);

void nsp_switch_rings_close(struct nsp_switch_rings *rings);

/* Replaces `switches` with the records from before `ns`, which must have passed, in order. */
void nsp_switch_rings_read(struct nsp_switch_rings *rings, uint64_t ns,
                           struct nsp_switches *switches);
