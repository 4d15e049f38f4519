#include "adapters/openmp/spans.h"

#include <stdbool.h>

static __thread bool is_idle;

uint64_t begin_region(void)
{
    static uint64_t regions;
    uint64_t region = __atomic_add_fetch(&regions, 1, __ATOMIC_RELAXED);
    NSP_SPAN_BEGIN_DATA(NSP_SPAN_MANAGES, "omp:parallel", region);
    return region;
}

void begin_share(uint64_t region, int thread, int threads)
{
    if (is_idle)
        END("idle");
    is_idle = false;
    NSP_SPAN_BEGIN_DATA(NSP_SPAN_WORKS, "omp:share", region, thread, threads);
}

void begin_idling(void)
{
    is_idle = true;
    BEGIN_WAIT("idle");
}

void have_idled_since(uint64_t ticks)
{
    is_idle = true;
    NSP_FIRE(NSP_LATE_END, "omp:join", "ticks", ticks);
    NSP_FIRE(NSP_LATE_WAITS, "omp:idle", "ticks", ticks);
}

void begin_loop(uint64_t iterations)
{
    NSP_SPAN_BEGIN_DATA(NSP_SPAN_WORKS, "omp:loop", iterations);
}

void spawn_task(void)
{
    NSP_POINT_(NSP_TEXT_(NSP_PLAIN_PROBE), "omp:spawn", "omp:spawn");
}
