/* What the traced programs share. Most hold several scenarios, and run the one argv[1] names. */
#pragma once

#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <errno.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

/* A function that keeps its name and its every call, whatever the optimiser does inside it. */
#ifdef __clang__
#define TRACED static __attribute__((used, noinline))
#else
#define TRACED static __attribute__((used, noipa))
#endif

#define INLINED static inline __attribute__((always_inline))
#define LENGTH(array) (sizeof(array) / sizeof *(array))

/* Keeps the call before it from becoming a jump, and an empty function from being dropped. */
#define BARRIER() __asm__ volatile("" ::: "memory")

#define REQUIRE(condition)                                                                         \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            fprintf(stderr, "%s:%d: failed: %s\n", __FILE__, __LINE__, #condition);                \
            _exit(70);                                                                             \
        }                                                                                          \
    } while (0)

/* A function that is timed by default, since it has a loop, and makes no call or system call. */
#define BUSY_FUNCTION(name)                                                                        \
    TRACED void name(void)                                                                         \
    {                                                                                              \
        for (volatile int turn = 0; turn < 2; turn = turn + 1)                                     \
            BARRIER();                                                                             \
    }

#define REPEAT(times) for (long repeat = 0; repeat < (times); repeat++)

INLINED void sleep_ms(long milliseconds)
{
    struct timespec left = {milliseconds / 1000, milliseconds % 1000 * 1000000};
    while (nanosleep(&left, &left))
        continue;
}

/* The child's status as a shell gives it. */
INLINED int reap(pid_t child)
{
    int status = 0;
    REQUIRE(child > 0);
    while (waitpid(child, &status, __WALL) != child)
        REQUIRE(errno == EINTR);
    return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

struct scenario {
    const char *name;
    void (*run)(void);
};

/* The whole command line, for the scenarios that need it. */
static char **arguments __attribute__((unused));

#define SCENARIO(function)                                                                         \
    {                                                                                              \
#function, function                                                                        \
    }

#define MAIN(...)                                                                                  \
    int main(int argc, char **argv)                                                                \
    {                                                                                              \
        static const struct scenario scenarios[] = {__VA_ARGS__};                                  \
        size_t chosen = 0;                                                                         \
        REQUIRE(argc > 1);                                                                         \
        while (strcmp(scenarios[chosen].name, argv[1]) != 0)                                       \
            REQUIRE(++chosen < LENGTH(scenarios));                                                 \
        arguments = argv;                                                                          \
        setvbuf(stdout, NULL, _IOLBF, 0);                                                          \
        scenarios[chosen].run();                                                                   \
        return 0;                                                                                  \
    }
