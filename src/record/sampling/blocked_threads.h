/* Reads the stacks of threads while they are blocked. Only root may have the kernel take a sample
 * as a thread leaves its CPU, and that would cost the program a copy for each switch. */
#pragma once

#include "record/sampling/collector.h"

/* A zeroed one is empty. */
struct nsp_blocked_threads {
    struct nsp_map unread; /* From a thread's id to when it blocked. */
    size_t next;           /* Where in that to go on, if there was no time for all. */
};

/* For one that may have been blocked since before the recording. */
void nsp_blocked_threads_suspect(struct nsp_blocked_threads *threads, uint32_t tid);

/* Takes the kernel's records in time order. */
void nsp_blocked_threads_follow(struct nsp_blocked_threads *threads,
                                const struct nsp_perf_record *record);

/* Appends a record for each that has blocked anew, or as many as it can by `deadline`. */
void nsp_blocked_threads_read(struct nsp_blocked_threads *threads, uint64_t deadline,
                              struct nsp_batch *batch);

void nsp_blocked_threads_deinit(struct nsp_blocked_threads *threads);
