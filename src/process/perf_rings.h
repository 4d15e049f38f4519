/* Perf events on all of a process's threads and on all that descend from them, with a ring for each
 * CPU. */
#pragma once

#include "base/map.h"
#include "base/vector.h"
#include "process/perf.h"

struct nsp_ring_plan {
    size_t sources; /* Events, each with rings of its own. */
    /* Fills in the event, and returns the bytes in each of its rings: a power of two, which is to
     * shrink with each of the kernel's refusals to lock that much. */
    size_t (*describe)(void *context, size_t source, size_t cpus, unsigned refusals,
                       struct perf_event_attr *event);
    void *context;
    bool keeps_descriptors; /* Otherwise none stays open for a process with one thread. */
};

struct nsp_perf_rings {
    struct nsp_perf_ring {
        struct perf_event_mmap_page *control;
        uint16_t cpu;
        uint8_t source;
    } * items;
    size_t count, capacity;
    struct NSP_VECTOR(int) descriptors;
    /* Ids of threads that started during the opening, and may lack events. */
    struct nsp_map latecomers;
};

/* If nothing on the machine has used perf for a second, the kernel takes an RCU grace period over
 * it. Changes the calling thread's affinity. The error says what would allow it. */
struct nsp_error *nsp_perf_rings_open(pid_t pid, const struct nsp_ring_plan *plan,
                                      struct nsp_perf_rings *rings);

void nsp_perf_rings_close(struct nsp_perf_rings *rings);
