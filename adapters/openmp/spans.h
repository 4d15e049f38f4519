/* The spans that both of OpenMP's adapters record, so that a trace reads the same from either. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "adapters/adapter.h"

#define BEGIN_WORK(name) NSP_SPAN_BEGIN(NSP_SPAN_WORKS, "omp:" name)
#define BEGIN_WAIT(name) NSP_SPAN_BEGIN(NSP_SPAN_WAITS, "omp:" name)
#define END(name) NSP_SPAN_END("omp:" name)

/* On the thread that starts it. Returns its number in the process, from 1. */
uint64_t begin_region(void);

/* One thread's part of a region. Thread 0 is the one that started it, and the others are workers.
 */
void begin_share(uint64_t region, int thread, int threads);

/* Ends that, and begins the wait for the other threads. A worker does not return from that wait
 * until it has another share or exits, and only then is it known when the region ended. */
void begin_join(uint64_t region, bool is_worker);

/* Ends a worker's wait, if it is in one, and the idleness that followed. A share does so too. */
void leave_join(void);

/* For thread 0, once all have arrived. */
void end_join(uint64_t region);

void begin_loop(uint64_t iterations);

void spawn_task(void);
