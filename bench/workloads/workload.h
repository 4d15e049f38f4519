/* What every benchmark program shares. Standard output is the same on every run; timings go to
 * standard error as `KEY VALUE` lines. All is inlined, so that it adds no calls to a trace. */
#pragma once

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define INLINE static inline __attribute__((always_inline))

/* A function that keeps its name and is really called. */
#ifdef __clang__
#define CALLED static __attribute__((noinline))
#else
#define CALLED static __attribute__((noipa))
#endif

INLINE __attribute__((noreturn)) void die(const char *why)
{
    fprintf(stderr, "error: %s\n", why);
    exit(1);
}

INLINE void *allocate(size_t size)
{
    void *memory = calloc(1, size);
    if (!memory)
        die("out of memory");
    return memory;
}

/* The count in argv[index], or `fallback` if there is none. */
INLINE long count_argument(int argc, char **argv, int index, long fallback)
{
    if (argc <= index)
        return fallback;
    char *end = NULL;
    long count = strtol(argv[index], &end, 10);
    if (end == argv[index] || *end || count < 0)
        die("expected a count");
    return count;
}

INLINE double now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

INLINE void print_timing(const char *key, double ns)
{
    fprintf(stderr, "%s %.3f\n", key, ns);
}

/* A linear congruential generator's best 31 bits. */
INLINE uint32_t next_random(uint64_t *state)
{
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)(*state >> 33);
}
