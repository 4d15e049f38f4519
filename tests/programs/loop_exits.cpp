// Loops that are left, or interrupted, in every way. Each function has one loop, which counts
// itself: `expect FUNCTION RUNS ITERATIONS` goes to stderr. Build it with -fno-tree-ch, or the
// compiler takes the first iteration out of the loop.
#include <setjmp.h>
#include <signal.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <thread>
#include <vector>

#include <nanospan/probe.h>

#define KEEP extern "C" __attribute__((noipa))

struct Count {
    const char *name;
    volatile long runs, iterations;
};
static Count counts[32];

static void print_counts()
{
    for (const Count &count : counts)
        if (count.name)
            fprintf(stderr, "expect %s %ld %ld\n", count.name, count.runs, count.iterations);
}

// One instruction each, so that a signal cannot come between reading and writing.
#define ADD(place) __asm__ volatile("lock incq %0" : "+m"(place) : : "memory")
#define LOOP_AS(number)                                                                            \
    counts[number].name = __func__;                                                                \
    ADD(counts[number].runs);                                                                      \
    for (long i = 0;; i++)                                                                         \
        if (({                                                                                     \
                __asm__ volatile("" : "+r"(i));                                                    \
                ADD(counts[number].iterations);                                                    \
                true;                                                                              \
            }))
#define LOOP LOOP_AS(__COUNTER__)

KEEP void after()
{
    __asm__ volatile("");
}

KEEP long returns(long limit)
{
    LOOP
    {
        if (i == limit)
            return i;
    }
}

KEEP long jumps_away(long limit, long (*next)(long))
{
    LOOP
    {
        if (i == limit)
            return next(i);
    }
}

KEEP long recurses(long depth) // NOLINT(misc-no-recursion)
{
    LOOP
    {
        if (i == depth)
            return i;
        recurses(depth - 1);
    }
}

KEEP void throws(long limit)
{
    LOOP
    {
        if (i == limit)
            throw 1;
    }
}

KEEP void passes_throw()
{
    LOOP
    {
        if (i == 3)
            throws(5);
    }
}

KEEP void catches_inside()
{
    LOOP
    {
        if (i == 7)
            return;
        try {
            passes_throw();
        } catch (int) {
            __asm__ volatile("");
        }
    }
}

KEEP void catches_outside()
{
    try {
        LOOP
        {
            if (i == 9)
                throws(2);
        }
    } catch (int) {
        after();
    }
}

static sigjmp_buf landing;

KEEP void jumps_back(long limit)
{
    LOOP
    {
        if (i == limit)
            siglongjmp(landing, 1);
        if (i < 0)
            return;
    }
}

KEEP void lands_outside()
{
    if (sigsetjmp(landing, 1)) {
        after();
        return;
    }
    LOOP
    {
        if (i == 4)
            jumps_back(6);
    }
}

static volatile long *volatile forbidden;
static volatile long allowed;

// It makes no call, so nothing but a signal ends it.
KEEP void faults(long limit)
{
    volatile long *volatile places[] = {&allowed, forbidden};
    LOOP
    {
        *places[i == limit] = i;
    }
}

KEEP void survives_fault()
{
    signal(SIGSEGV, [](int) { siglongjmp(landing, 1); });
    if (!sigsetjmp(landing, 1))
        faults(1000);
    after();
}

static ucontext_t contexts[2];

KEEP void yields()
{
    LOOP
    {
        if (i == 50)
            return;
        swapcontext(&contexts[1], &contexts[0]);
    }
}

KEEP void resumes()
{
    static char stack[1 << 16];
    getcontext(&contexts[1]);
    contexts[1].uc_stack = {stack, 0, sizeof stack};
    contexts[1].uc_link = &contexts[0];
    makecontext(&contexts[1], yields, 0);
    LOOP
    {
        if (i == 102)
            return;
        if (i % 2)
            swapcontext(&contexts[0], &contexts[1]);
    }
}

static volatile long alarms;

KEEP void handles(int)
{
    ADD(alarms);
    LOOP
    {
        if (i == 10)
            return;
    }
}

KEEP void is_interrupted()
{
    LOOP
    {
        if (alarms >= 2000)
            return;
        if (i % 64 == 0)
            returns(i % 5);
    }
}

KEEP void forks()
{
    LOOP
    {
        if (i == 3 && fork() == 0)
            alarms = -1;
        if (i == 100000)
            break;
    }
    if (alarms < 0)
        _exit(0);
    wait(nullptr);
}

KEEP void is_probed(long limit)
{
    LOOP
    {
        NSP_PROBE(turn);
        if (i == limit)
            return;
    }
}

KEEP void exits()
{
    LOOP
    {
        if (i == 12)
            exit(0);
    }
}

static void with_signals()
{
    signal(SIGALRM, handles);
    itimerval often = {{0, 40}, {0, 40}}, never = {};
    setitimer(ITIMER_REAL, &often, nullptr);
    is_interrupted();
    setitimer(ITIMER_REAL, &never, nullptr);
}

static void with_threads()
{
    std::vector<std::thread> threads;
    threads.reserve(8);
    for (int i = 0; i < 8; i++)
        threads.emplace_back(jumps_away, 200000 + i, returns);
    for (std::thread &thread : threads)
        thread.join();
}

int main(int, char **argv)
{
    static const struct {
        const char *name;
        void (*run)();
    } cases[] = {{"return", [] { returns(20); }},
                 {"tail", [] { jumps_away(30, returns); }},
                 {"recursion", [] { recurses(5); }},
                 {"catch_inside", catches_inside},
                 {"catch_outside", catches_outside},
                 {"longjmp", lands_outside},
                 {"fault", survives_fault},
                 {"coroutine", resumes},
                 {"signals", with_signals},
                 {"threads", with_threads},
                 {"fork", forks},
                 {"probe", [] { is_probed(5); }},
                 {"exit", exits},
                 {"crash", [] { faults(12345); }}};
    atexit(print_counts);
    for (const auto &one : cases)
        if (strcmp(argv[1], one.name) == 0)
            one.run();
    after();
}
