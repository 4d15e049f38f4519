/* The spans that both of OpenMP's adapters record, so that a trace reads the same from either. */
#pragma once

#include <stdint.h>

#include "adapters/adapter.h"

#define BEGIN_WORK(name) NSP_SPAN_BEGIN(NSP_SPAN_WORKS, "omp:" name)
#define BEGIN_WAIT(name) NSP_SPAN_BEGIN(NSP_SPAN_WAITS, "omp:" name)
#define END(name) NSP_SPAN_END("omp:" name)

/* On the thread that starts it. Returns its number in the process, from 1. */
uint64_t begin_region(void);

/* One thread's part of a region. It ends the thread's idleness. */
void begin_share(uint64_t region, int thread, int threads);

/* A thread of the runtime's own has no region to work in. */
void begin_idling(void);

/* The same, but it has been so since that reading of the clock, when its last join ended. */
void have_idled_since(uint64_t ticks);

void begin_loop(uint64_t iterations);

void spawn_task(void);
