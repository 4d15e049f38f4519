/* The kernel's records of when a process's threads, and all that descend from it, leave a CPU and
 * come back. They arrive in a perf ring for each CPU. Not thread-safe. */
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "base/vector.h"

enum nsp_switch_kind {
    NSP_SWITCH_IN,
    NSP_SWITCH_BLOCKED,
    NSP_SWITCH_PREEMPTED,
    /* Records of any thread may be missing from here until the moment that this one was read. */
    NSP_SWITCH_OVERFLOW,
};

struct nsp_switch {
    uint64_t ns; /* On CLOCK_MONOTONIC_RAW. */
    pid_t tid;   /* In our pid namespace. */
    uint16_t cpu;
    uint16_t kind; /* enum nsp_switch_kind */
};

struct nsp_switches NSP_VECTOR(struct nsp_switch);

struct nsp_switch_rings {
    struct nsp_switch_ring {
        struct perf_event_mmap_page *control;
        uint16_t cpu;
    } * items;
    size_t count, capacity;
    size_t size;   /* Of each one's data. */
    uint64_t lost; /* The kernel adds to it only when a ring that was full takes a record again. */
};

/* `pid` must have one thread, and stand still. If nothing on the machine has used perf for a
 * second, the kernel takes an RCU grace period over it. Changes the calling thread's affinity.
 * Leaves no descriptor open. The error says what would allow it. */
struct nsp_error *nsp_switch_rings_open(pid_t pid, struct nsp_switch_rings *rings);

void nsp_switch_rings_close(struct nsp_switch_rings *rings);

/* Replaces `switches` with the records from before `ns`, which must have passed, in order. */
void nsp_switch_rings_read(struct nsp_switch_rings *rings, uint64_t ns,
                           struct nsp_switches *switches);
