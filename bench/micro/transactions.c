/* transactions COUNT [handed]: transactions of three segments, on two routes. Those that are
 * `handed` also suspend and resume, a thousand at a time. */
#include <nanospan/probe.h>

#include <stdlib.h>

enum {
    BATCH = 1000
};

static void run_whole(long count)
{
    for (long number = 0; number < count; number++) {
        NSP_TXN_BEGIN(request);
        NSP_PROBE_DATA(parsed, number % 4);
        if (number % 8)
            NSP_PROBE(hit);
        else
            NSP_PROBE(miss);
        NSP_TXN_END(request);
    }
}

static void run_handed(long count)
{
    for (long first = 0; first < count; first += BATCH) {
        long end = first + BATCH < count ? first + BATCH : count;
        for (long number = first; number < end; number++) {
            NSP_TXN_BEGIN(job);
            NSP_TXN_SUSPEND(job, number - first);
        }
        for (long number = first; number < end; number++) {
            NSP_TXN_RESUME(job, number - first);
            NSP_TXN_END(job);
        }
    }
}

int main(int argc, char **argv)
{
    long count = argc > 1 ? strtol(argv[1], NULL, 10) : BATCH;
    (argc > 2 ? run_handed : run_whole)(count);
    return 0;
}
