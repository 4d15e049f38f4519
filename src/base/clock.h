/* The kernel's clocks, in nanoseconds. Adapters share this, so it needs nothing but libc. */
#pragma once

#include <stdint.h>
#include <time.h>

#define NSP_SECOND_NS 1000000000

static inline uint64_t nsp_timespec_ns(struct timespec time)
{
    return (uint64_t)time.tv_sec * NSP_SECOND_NS + (uint64_t)time.tv_nsec;
}

static inline uint64_t nsp_clock_ns(clockid_t clock)
{
    struct timespec now = {0};
    clock_gettime(clock, &now);
    return nsp_timespec_ns(now);
}
