/* The thread that empties the rings of samples. It does nothing slow, so that the rings can be
 * small and still outlast the reading of a large library. */
#pragma once

#include "machine/perf_samples.h"
#include "process/procfs.h"
#include "record/sampling/sample_event.h"

/* Besides the kernel's types of record. */
enum {
    NSP_RECORD_BLOCKED_STACK =
        1024,          /* `sample` was read from a thread that had not run since `since`. */
    NSP_RECORD_REGION, /* The body is the trampolines' business. */
};

struct nsp_collected {
    uint64_t order;
    uint64_t since;
    struct nsp_perf_record record;
    struct nsp_raw_sample sample;
    size_t size;
    uint8_t bytes[]; /* What the two borrow. */
};

struct nsp_batch {
    struct nsp_collected **items; /* Owned, and in time order. */
    size_t count, capacity;
    uint64_t until; /* All from before then has been handed over. */
};

struct nsp_collector;

/* Borrows the event. `blocked` are threads that may be so from the start. */
struct nsp_error *nsp_collector_start(struct nsp_sample_event *event,
                                      const struct nsp_pids *blocked, struct nsp_collector **out);

/* Has a record of our own join the kernel's, as of now. Thread-safe. */
void nsp_collector_insert(struct nsp_collector *collector, uint32_t type, uint32_t pid,
                          const void *body, size_t size);

/* Frees what `batch` holds, and waits for the next. False if the last has been taken. */
bool nsp_collector_next(struct nsp_collector *collector, struct nsp_batch *batch);

/* Makes the batch with all from before `ns` the last. */
void nsp_collector_stop(struct nsp_collector *collector, uint64_t ns);

/* Comes after the last batch, or in its place. Returns how many records found the queue full.
 * `*lost` is how many found a ring full, or 0 if the kernel does not count them. */
uint64_t nsp_collector_destroy(struct nsp_collector *collector, uint64_t *lost);

/* With `size` bytes, for the caller to fill in. */
struct nsp_collected *nsp_collected_create(size_t size);

/* One that takes no signals. */
struct nsp_error *nsp_quiet_thread_start(pthread_t *thread, void *(*run)(void *), void *argument);

/* Whether a thread leaves its CPU because it must wait. */
static inline bool nsp_record_blocks(const struct nsp_perf_record *record)
{
    return record->type == PERF_RECORD_SWITCH && record->misc & PERF_RECORD_MISC_SWITCH_OUT &&
           !(record->misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT);
}
