#include "record/counters/fault_costs.h"

#include <linux/perf_event.h>
#include <math.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "process/switches.h"
#include "runtime/layout.h"

enum {
    PAGES = 15,
    ROUNDS = 5,
    USUAL_NS = 1000, /* If it cannot be measured. */
};

static int compare_times(const void *a, const void *b)
{
    return NSP_COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

static double median_of(uint64_t *ns, size_t count)
{
    qsort(ns, count, sizeof *ns, compare_times);
    uint64_t median = ns[count / 2];
    return (double)median;
}

static double time_faults(void)
{
    const size_t size = (size_t)PAGES * NSP_PAGE;
    char *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED)
        return USUAL_NS;
    madvise(pages, size, MADV_NOHUGEPAGE);
    uint64_t ns[PAGES];
    for (size_t i = 0; i < PAGES; i++) {
        uint64_t start = nsp_clock_ns(CLOCK_MONOTONIC);
        ((volatile char *)pages)[i * NSP_PAGE] = 1;
        ns[i] = nsp_clock_ns(CLOCK_MONOTONIC) - start;
    }
    munmap(pages, size);
    return fmax(median_of(ns, PAGES), 1);
}

static double time_sampled_faults(void)
{
    const size_t size = (size_t)2 * NSP_PAGE;
    struct perf_event_attr event;
    nsp_switch_source_describe(
        &(struct nsp_switch_source){
            {PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS, .in_user = true}, .period = 1},
        &event);
    NSP_AUTO_CLOSE int fd = nsp_perf_open(&event, 0, -1, -1);
    void *ring = mmap(NULL, size, PROT_READ, MAP_SHARED, fd, 0);
    if (ring == MAP_FAILED)
        return 0;
    double ns = time_faults();
    munmap(ring, size);
    return ns;
}

/* In rounds that take turns, since all of one may be slow, as when the host must serve its pages.
 */
struct nsp_fault_costs nsp_fault_costs_measure(void)
{
    uint64_t sampled[ROUNDS], plain[ROUNDS];
    for (size_t round = 0; round < ROUNDS; round++) {
        sampled[round] = (uint64_t)time_sampled_faults();
        plain[round] = (uint64_t)time_faults();
    }
    double plain_ns = median_of(plain, ROUNDS);
    return (struct nsp_fault_costs){plain_ns, fmax(median_of(sampled, ROUNDS) - plain_ns, 0)};
}
