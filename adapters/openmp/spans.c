#include "adapters/openmp/spans.h"

#include <pthread.h>

enum {
    REMEMBERED_ENDS = 4096
};

static struct region_end {
    uint64_t region, ticks;
} ends[REMEMBERED_ENDS];

static __thread uint64_t joined; /* The region whose end this worker awaits, or 0. */
static __thread bool has_worked;
static pthread_key_t exit_key;
static bool has_key;

uint64_t begin_region(void)
{
    static uint64_t regions;
    uint64_t region = __atomic_add_fetch(&regions, 1, __ATOMIC_RELAXED);
    NSP_SPAN_BEGIN_DATA(NSP_SPAN_MANAGES, "omp:parallel", region);
    return region;
}

/* If too many regions have passed to know when it ended, nearly all of the time was idle. */
void leave_join(void)
{
    if (!joined)
        return;
    const struct region_end *end = &ends[joined % REMEMBERED_ENDS];
    uint64_t latest = __atomic_load_n(&end->region, __ATOMIC_ACQUIRE);
    uint64_t ticks = latest == joined ? end->ticks : latest > joined ? 0 : __builtin_ia32_rdtsc();
    joined = 0;
    NSP_FIRE(NSP_LATE_END, "omp:join", "ticks", ticks);
    NSP_FIRE(NSP_LATE_WAITS, "omp:idle", "ticks, awaited", ticks, joined);
    END("idle");
}

static void on_worker_exit(void *unused)
{
    (void)unused;
    leave_join();
}

__attribute__((constructor)) static void create_key(void)
{
    has_key = !pthread_key_create(&exit_key, on_worker_exit);
}

void begin_share(uint64_t region, int thread, int threads)
{
    if (thread) /* Otherwise a task may have started the region, in the midst of that wait. */
        leave_join();
    NSP_SPAN_BEGIN_DATA(NSP_SPAN_WORKS, "omp:share", region, thread, threads);
}

void begin_join(uint64_t region, bool is_worker)
{
    END("share");
    if (!is_worker) {
        BEGIN_WAIT("join");
        return;
    }
    if (!has_worked && has_key)
        pthread_setspecific(exit_key, &exit_key);
    has_worked = true;
    joined = region;
    NSP_FIRE(NSP_LATE_WAITS, "omp:join", "ticks, awaited", (uint64_t)__builtin_ia32_rdtsc(),
             region);
}

void end_join(uint64_t region)
{
    struct region_end *end = &ends[region % REMEMBERED_ENDS];
    end->ticks = __builtin_ia32_rdtsc();
    __atomic_store_n(&end->region, region, __ATOMIC_RELEASE);
    NSP_FIRE(NSP_RELEASES, "omp:idle", "region", region);
    END("join");
}

void begin_loop(uint64_t iterations)
{
    NSP_SPAN_BEGIN_DATA(NSP_SPAN_WORKS, "omp:loop", iterations);
}

void spawn_task(void)
{
    NSP_POINT_(NSP_TEXT_(NSP_PLAIN_PROBE), "omp:spawn", "omp:spawn");
}
