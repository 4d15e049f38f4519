#include "record/counters/counters.h"

#include <errno.h>
#include <linux/perf_event.h>
#include <sys/mman.h>

void nsp_counters_deinit(struct nsp_counters *counters)
{
    NSP_EACH (counter, counters)
        free(counter->name);
    NSP_RELEASE(counters);
}

uint32_t nsp_counters_of_kind(const struct nsp_counters *counters, enum nsp_counter_kind kind)
{
    uint32_t set = 0;
    for (size_t i = 0; i < counters->count; i++)
        set |= (counters->items[i].kind == kind ? 1U : 0) << i;
    return set;
}

/* The group is pinned, so that the kernel counts all of the time or says that it cannot. */
static void describe_register(const struct nsp_counters *counters, uint32_t place,
                              struct perf_event_attr *event)
{
    nsp_perf_describe(counters->registers[place], event);
    event->size = sizeof(struct nsp_rt_event);
    event->pinned = !place;
}

struct nsp_rt_counters nsp_counters_for_runtime(const struct nsp_counters *counters)
{
    _Static_assert(sizeof(struct nsp_rt_event) == PERF_ATTR_SIZE_VER1, "up to config2");
    struct nsp_rt_counters all = {.count = counters->register_count};
    for (uint32_t i = 0; i < all.count; i++) {
        struct perf_event_attr event;
        describe_register(counters, i, &event);
        memcpy(&all.events[i], &event, sizeof all.events[i]);
    }
    return all;
}

/* The errno of opening it alone, or 0. */
static int try_alone(struct nsp_perf_code code)
{
    struct perf_event_attr event;
    nsp_perf_describe(code, &event);
    NSP_AUTO_CLOSE int fd = nsp_perf_open(&event, 0, -1, -1);
    return fd < 0 ? errno : 0;
}

static struct nsp_error *explain_refusal(struct nsp_perf_code code, int failure)
{
    int basic =
        try_alone((struct nsp_perf_code){PERF_TYPE_SOFTWARE, PERF_COUNT_SW_DUMMY, .in_user = true});
    if (basic)
        return nsp_perf_refusal(basic);
    if (code.in_kernel && (failure == EACCES || failure == EPERM))
        return nsp_error_create("counting in the kernel " NSP_KERNEL_TAKES);
    if (failure != ENOENT && failure != EINVAL && failure != EOPNOTSUPP && failure != ENOSPC)
        return nsp_error_system(failure, "perf_event_open");
    if (try_alone(
            (struct nsp_perf_code){PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES, .in_user = true}))
        return nsp_error_create(
            "the kernel has no hardware counters here, as in many virtual machines");
    if (try_alone(code))
        return nsp_error_create("this CPU cannot count it for one thread");
    return nsp_error_create("the CPU has too few counters for it and those before it; record "
                            "them in separate runs");
}

struct trial {
    int leader;
    uint32_t count;
    struct perf_event_mmap_page *pages[NSP_RT_COUNTERS];
};

static void end_trial(struct trial *trial)
{
    while (trial->count)
        munmap(trial->pages[--trial->count], NSP_PAGE);
    nsp_close_slot(&trial->leader);
}

/* Adds the next register to the group, as runtime/counters.c will. */
static struct nsp_error *try_register(const struct nsp_counters *counters, struct trial *trial)
{
    struct perf_event_attr event;
    describe_register(counters, trial->count, &event);
    int fd = nsp_perf_open(&event, 0, -1, trial->leader);
    if (fd < 0)
        return explain_refusal(counters->registers[trial->count], errno);
    NSP_AUTO_CLOSE int member __attribute__((unused)) = trial->count ? fd : -1;
    trial->leader = trial->count ? trial->leader : fd;
    struct perf_event_mmap_page *page = mmap(NULL, NSP_PAGE, PROT_READ, MAP_SHARED, fd, 0);
    if (page == MAP_FAILED)
        return nsp_error_system(errno, "locking a page for it, which `ulimit -l` must allow");
    trial->pages[trial->count++] = page;
    if (!page->cap_user_rdpmc)
        return nsp_error_create("the kernel forbids rdpmc; /sys/bus/event_source/devices/cpu/rdpmc "
                                "must be 1");
    if (!page->index)
        return nsp_error_create("no hardware counter is free for it; kernel.nmi_watchdog holds "
                                "one, and a hybrid CPU counts only on its large cores");
    return NULL;
}

static struct nsp_error *try_software(struct nsp_counters *counters,
                                      const struct nsp_counter *counter)
{
    struct perf_event_attr event;
    nsp_perf_describe(counter->code, &event);
    NSP_AUTO_CLOSE int fd = nsp_perf_open_as_allowed(&event, 0, -1);
    if (fd < 0)
        return explain_refusal(counter->code, errno);
    counters->faults_miss_kernel |=
        counter->kind == NSP_COUNTS_FAULTS && counter->code.in_kernel && event.exclude_kernel;
    return NULL;
}

struct nsp_error *nsp_counters_try(struct nsp_counters *counters)
{
    NSP_CLEANUP(end_trial) struct trial trial = {.leader = -1};
    NSP_EACH (counter, counters) {
        struct nsp_error *err = NULL;
        if (counter->kind != NSP_COUNTS_HARDWARE)
            err = try_software(counters, counter);
        else if (counter->place == trial.count)
            err = try_register(counters, &trial);
        if (err)
            return nsp_error_wrap(err, "cannot count %s", counter->name);
    }
    return NULL;
}
