/* Lets a program count its own calls, and print them at exit for a test to hold against the trace.
 * A function is tallied either by CALL at every call site, or by ENTERED, which names no caller. */
#pragma once

#include "program.h"

/* Aligned to its size, so that the linker lays the tallies out as an array. */
struct __attribute__((aligned(32))) tally {
    const char *caller, *callee;
    unsigned long count;
};

#define TALLY(caller, callee)                                                                      \
    ({                                                                                             \
        static struct tally site __attribute__((section("tallies"), used)) = {caller, callee, 0};  \
        __atomic_fetch_add(&site.count, 1, __ATOMIC_RELAXED);                                      \
    })

/* CALL(f)(x) is still a tail call where f(x) would be. */
#define CALL(function) (TALLY(__func__, #function), function)
#define ENTERED() TALLY("*", __func__)

extern struct tally first_tally[] __asm__("__start_tallies");
extern struct tally end_of_tallies[] __asm__("__stop_tallies");

__attribute__((destructor)) static void print_tallies(void)
{
    for (const struct tally *tally = first_tally; tally < end_of_tallies; tally++)
        if (tally->count)
            fprintf(stderr, "tally %s %s %lu\n", tally->caller, tally->callee, tally->count);
}
