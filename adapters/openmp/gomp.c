/* libgomp's regions, loops, barriers and critical sections. An entry point's aliases, such as the
 * nonmonotonic forms of a loop, reach its wrapper too, but are listed in case they ever differ. */
#include "adapters/openmp/gomp.h"

#include <stdbool.h>

NSP_ORIGINAL(int(void), omp_get_thread_num);
NSP_ORIGINAL(int(void), omp_get_num_threads);

GOMP_WAIT(barrier, "barrier")
GOMP_WAIT(barrier_cancel, "barrier")
GOMP_WAIT(single_copy_start, "copy_wait")
GOMP_WAIT(single_copy_end, "copy_wait")
GOMP_WAIT(atomic_start, "atomic_wait")

#define EXCLUSIVE(start, end, span)                                                                \
    GOMP_WRAP(start, BEGIN_WAIT(span "_wait"), END(span "_wait"); BEGIN_WORK(span))                \
    GOMP_WRAP(end, END(span), )
EXCLUSIVE(critical_start, critical_end, "critical")
EXCLUSIVE(critical_name_start, critical_name_end, "critical")

/* A runtime that is linked in calls the wrapper of ordered_start too, between two chunks. */
static __thread bool is_between_chunks;
#define NEXT_CHUNK(schedule)                                                                       \
    GOMP_WRAP(loop_ordered_##schedule##_next, is_between_chunks = true, is_between_chunks = false) \
    GOMP_WRAP(loop_ull_ordered_##schedule##_next, is_between_chunks = true,                        \
              is_between_chunks = false)
NEXT_CHUNK(static)
NEXT_CHUNK(dynamic)
NEXT_CHUNK(guided)
NEXT_CHUNK(runtime)

static void enter_ordered(void)
{
    END("ordered_wait");
    BEGIN_WORK("ordered");
}

GOMP_WRAP(ordered_start, if (!is_between_chunks) BEGIN_WAIT("ordered_wait"),
          if (!is_between_chunks) enter_ordered())
GOMP_WRAP(ordered_end, END("ordered"), )

/* These take an argument for each loop of a nest. */
GOMP_WRAP_LONG(doacross_wait, 26, BEGIN_WAIT("ordered_wait"), END("ordered_wait"))
GOMP_WRAP_LONG(doacross_ull_wait, 26, BEGIN_WAIT("ordered_wait"), END("ordered_wait"))

/* Regions */

enum sharing {
    NO_SHARING,
    SHARES_LOOP,
    SHARES_SECTIONS
};

/* It takes the place of the body's data. */
struct region {
    void *reductions; /* GOMP_parallel_reductions reads the first word of those. */
    void (*body)(void *data);
    void *data;
    uint64_t number, iterations;
    enum sharing sharing; /* That the region is combined with. */
};

/* Its body runs inside the span of its loop or sections, and so must not end that. */
static __thread bool is_combined;

static void run_body(const struct region *region)
{
    bool was_combined = is_combined;
    is_combined = region->sharing != NO_SHARING;
    if (region->sharing == SHARES_LOOP)
        begin_loop(region->iterations);
    if (region->sharing == SHARES_SECTIONS)
        BEGIN_WORK("sections");
    region->body(region->data);
    if (region->sharing == SHARES_LOOP)
        END("loop");
    if (region->sharing == SHARES_SECTIONS)
        END("sections");
    is_combined = was_combined;
}

static void run_share(void *data)
{
    const struct region *region = data;
    int thread = nsp_original_omp_get_thread_num();
    begin_share(region->number, thread, nsp_original_omp_get_num_threads());
    run_body(region);
    begin_join(region->number, thread);
}

static void open_region(struct region *region, long *body, long *data)
{
    region->body = (void (*)(void *)) * body;
    region->data = (void *)*data;
    region->number = begin_region();
    /* A runtime that is linked in has only the functions that something uses. */
    if (!nsp_original_omp_get_thread_num || !nsp_original_omp_get_num_threads)
        return;
    *body = (long)run_share;
    *data = (long)region;
}

static uint64_t count_iterations(bool up, uint64_t start, uint64_t end, uint64_t step)
{
    uint64_t distance = up ? end - start : start - end, stride = up ? step : -step;
    return stride && (up ? start < end : start > end) ? (distance - 1) / stride + 1 : 0;
}

static uint64_t count_signed(long start, long end, long step)
{
    const uint64_t sign = UINT64_C(1) << 63;
    return count_iterations(step > 0, (uint64_t)start ^ sign, (uint64_t)end ^ sign, (uint64_t)step);
}

#define OPEN_REGION(...)                                                                           \
    struct region region = ((struct region){__VA_ARGS__});                                         \
    open_region(&region, &a, &b)
#define CLOSE_REGION                                                                               \
    if (a == (long)run_share)                                                                      \
        end_join(region.number);                                                                   \
    END("parallel")
#define PARALLEL_LOOP(schedule)                                                                    \
    GOMP_WRAP_LONG(parallel_loop_##schedule, 2,                                                    \
                   OPEN_REGION(.sharing = SHARES_LOOP, .iterations = count_signed(d, e, f)),       \
                   CLOSE_REGION)

GOMP_WRAP(parallel, OPEN_REGION(.sharing = NO_SHARING), CLOSE_REGION)
GOMP_WRAP(parallel_reductions, OPEN_REGION(.reductions = *(void **)b), CLOSE_REGION)
GOMP_WRAP(parallel_sections, OPEN_REGION(.sharing = SHARES_SECTIONS), CLOSE_REGION)
PARALLEL_LOOP(static)
PARALLEL_LOOP(dynamic)
PARALLEL_LOOP(guided)
PARALLEL_LOOP(runtime)
PARALLEL_LOOP(nonmonotonic_dynamic)
PARALLEL_LOOP(nonmonotonic_guided)
PARALLEL_LOOP(nonmonotonic_runtime)
PARALLEL_LOOP(maybe_nonmonotonic_runtime)

/* Loops and sections */

#define LOOP(kind)                                                                                 \
    GOMP_WRAP_LONG(loop_##kind, 3, begin_loop(count_signed(a, b, c)), )                            \
    GOMP_WRAP_LONG(                                                                                \
        loop_ull_##kind, 4,                                                                        \
        begin_loop(count_iterations((uint8_t)a, (uint64_t)b, (uint64_t)c, (uint64_t)d)), )
#define DOACROSS(kind)                                                                             \
    GOMP_WRAP_LONG(loop_doacross_##kind, 2, begin_loop(*(const uint64_t *)b), )                    \
    GOMP_WRAP_LONG(loop_ull_doacross_##kind, 2, begin_loop(*(const uint64_t *)b), )
#define SCHEDULE(kind) LOOP(kind) LOOP(ordered_##kind) DOACROSS(kind)

SCHEDULE(start)
SCHEDULE(static_start)
SCHEDULE(dynamic_start)
SCHEDULE(guided_start)
SCHEDULE(runtime_start)
LOOP(nonmonotonic_dynamic_start)
LOOP(nonmonotonic_guided_start)
LOOP(nonmonotonic_runtime_start)
LOOP(maybe_nonmonotonic_runtime_start)

GOMP_WRAP(sections_start, BEGIN_WORK("sections"), )
GOMP_WRAP(sections2_start, BEGIN_WORK("sections"), )

#define ENDS(construct, span)                                                                      \
    GOMP_WRAP(construct##_end_nowait, if (!is_combined) END(span), )                               \
    GOMP_WRAP(construct##_end, END(span); BEGIN_WAIT("barrier"), END("barrier"))                   \
    GOMP_WRAP(construct##_end_cancel, END(span); BEGIN_WAIT("barrier"), END("barrier"))
ENDS(loop, "loop")
ENDS(sections, "sections")
