/* An epoll_wait that is made again after a stop would wait its whole timeout again, and so hold up
 * the timers of an event loop. The kernel does not say what is left, but the scheduler knows when
 * the thread last ran. */
#pragma once

#include "process/pause.h"

/* Of the threads that are asleep in a timed epoll_wait. */
struct nsp_sleeps NSP_VECTOR(struct nsp_sleep);

struct nsp_sleep {
    pid_t tid;
    uint64_t ip;       /* In libc, which has no further use for the timeout's register. */
    uint64_t count;    /* Of the times that the thread has slept. */
    uint64_t since_ns; /* On CLOCK_MONOTONIC, and never too early. */
};

/* Just before the pause's threads are stopped. */
void nsp_sleeps_find(const struct nsp_pause *pause, struct nsp_sleeps *sleeps);

/* Takes the time that they have slept off the timeouts of the paused threads. */
void nsp_sleeps_shorten(const struct nsp_sleeps *sleeps, struct nsp_pause *pause);
