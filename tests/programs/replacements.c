/* A library to load into replaced.c. */
#include "program.h"

#include <pthread.h>

/* NOLINTBEGIN(cert-err34-c): atoi is the function to replace. */

#ifndef LINKAGE
#define LINKAGE
#endif

long scale(long x) LINKAGE;

static long bonus;

#ifdef THREAD
static void *allocate(void *unused)
{
    for (;;)
        free(malloc(5000));
    return unused;
}
#endif

__attribute__((constructor)) static void start(void)
{
    REQUIRE(getenv("PATH"));
    bonus = 1000;
    errno = ERANGE;
    __asm__ volatile("xorps %%xmm0, %%xmm0; xorps %%xmm1, %%xmm1" ::: "xmm0", "xmm1");
#ifdef THREAD
    pthread_t thread;
    REQUIRE(!pthread_create(&thread, NULL, allocate, NULL));
#endif
}

TRACED long helper(long x)
{
    return scale(x);
}

long far_wrapper(long x)
{
    return helper(x) + bonus;
}

/* It has the name of the function that it replaces. */
long triple(long x)
{
    return -x;
}

int far_atoi(const char *text)
{
    return atoi(text) + (int)bonus;
}

#ifdef MISSING
void nowhere(void);

void calls_nowhere(void)
{
    nowhere();
}
#endif

/* NOLINTEND(cert-err34-c) */
