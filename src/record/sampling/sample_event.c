#include "record/sampling/sample_event.h"

#include <errno.h>
#include <sched.h>
#include <sys/ioctl.h>

#include "machine/perf_samples.h"
#include "process/procfs.h"

#define FORMAT_LOST (1U << 4) /* Since Linux 6.0. */

enum {
    /* A ring takes the room for a whole copy, though the kernel stops at the stack's end. */
    LARGEST_COPY = 64 << 10,
    SMALLEST_COPY = 8 << 10,
    /* How long a ring should last, in case the recorder is kept from its CPU. */
    WANTED_RING_MS = 64,
    LEAST_RING_MS = 16,
    SMALLEST_RING = 512 << 10, /* The usual kernel.perf_event_mlock_kb. */
    LARGEST_RING = 32 << 20,
    ALL_RINGS = 128 << 20,
};

/* 0 if cycles cannot be sampled. A hybrid CPU would need an event for each kind of core. */
static double measure_cycles_per_ns(void)
{
    enum {
        SPIN_NS = 2000000
    };
    struct perf_event_attr event;
    nsp_perf_describe(
        (struct nsp_perf_code){PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES, .in_user = true},
        &event);
    event.sample_period = UINT32_MAX;
    event.read_format = PERF_FORMAT_TOTAL_TIME_RUNNING;
    NSP_AUTO_CLOSE int fd =
        access("/sys/devices/cpu_atom", F_OK) ? nsp_perf_open(&event, 0, -1, -1) : -1;
    if (fd < 0)
        return 0;
    for (uint64_t start = nsp_sample_clock(); nsp_sample_clock() - start < SPIN_NS;)
        continue;
    struct {
        uint64_t cycles, ns;
    } counted = {0};
    if (read(fd, &counted, sizeof counted) != sizeof counted || !counted.ns)
        return 0;
    double rate = (double)counted.cycles / (double)counted.ns;
    return rate > 0.2 && rate < 10 ? rate : 0; /* Some virtual machines count nothing. */
}

/* The period is fixed. One that the kernel adapts starts at 1 in each new thread. */
static void choose(struct nsp_sample_event *event, struct nsp_sampling_options options,
                   bool may_count)
{
    double cycles_per_ns = may_count ? measure_cycles_per_ns() : 0;
    struct nsp_perf_code code = {PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK, 0, true, true};
    if (cycles_per_ns)
        code = (struct nsp_perf_code){PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES, 0, true, true};
    struct perf_event_attr *attributes = &event->attributes;
    nsp_perf_describe(code, attributes);
    event->name = cycles_per_ns ? "cycles" : "cpu-clock";
    event->period_ns = NSP_SECOND_NS / event->hz;
    attributes->sample_period =
        cycles_per_ns ? (uint64_t)((double)event->period_ns * cycles_per_ns) : event->period_ns;
    attributes->sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME |
                              PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_REGS_USER |
                              PERF_SAMPLE_STACK_USER;
    attributes->sample_regs_user = NSP_PERF_GENERAL_REGISTERS;
    attributes->exclude_callchain_user = 1;
    attributes->read_format = FORMAT_LOST;
    attributes->mmap = attributes->mmap2 = attributes->comm = attributes->comm_exec = 1;
    attributes->task = attributes->sample_id_all = attributes->use_clockid = 1;
    attributes->clockid = CLOCK_MONOTONIC;
    attributes->context_switch = options.off_cpu;
}

/* Tries it on ourselves, and gives up what this kernel or this user cannot have. The result keeps
 * perf events in use, so that the real ones open without a wait. */
static int fit_to_kernel(struct perf_event_attr *attributes)
{
    for (;;) {
        struct perf_event_attr trial = *attributes;
        trial.disabled = 1;
        int fd = nsp_perf_open(&trial, 0, -1, -1);
        if (fd < 0 && errno == EINVAL && attributes->read_format)
            attributes->read_format = 0;
        else if (fd < 0 && (errno == EACCES || errno == EPERM) && !attributes->exclude_kernel)
            attributes->exclude_kernel = attributes->exclude_callchain_kernel = 1;
        else
            return fd;
    }
}

static size_t describe_ring(void *context, size_t source, size_t cpus, unsigned refusals,
                            struct perf_event_attr *attributes)
{
    (void)source;
    struct nsp_sample_event *event = context;
    const uint64_t hz = event->hz;
    size_t ring = LARGEST_RING;
    while (ring > SMALLEST_RING &&
           (ring * cpus > ALL_RINGS || ring / 2 >= hz * LARGEST_COPY * WANTED_RING_MS / 1024))
        ring /= 2;
    ring >>= refusals;
    size_t copy = LARGEST_COPY;
    while (copy > SMALLEST_COPY && ring < hz * copy * LEAST_RING_MS / 1024)
        copy /= 2;
    copy = NSP_MIN(copy, ring / 2);
    event->is_cramped = refusals && copy < LARGEST_COPY;
    event->ring_ns = ring / copy * event->period_ns;
    /* A little less, so that a ring too full for a sample still has room for a mapping. */
    event->attributes.sample_stack_user = (uint32_t)(copy - copy / 32);
    *attributes = event->attributes;
    return ring;
}

struct nsp_error *nsp_sample_event_open(struct nsp_sample_event *event, pid_t pid,
                                        struct nsp_sampling_options options, bool may_count)
{
    long most = nsp_kernel_setting("perf_event_max_sample_rate"); /* The kernel may lower it. */
    event->hz = most > 0 && options.hz > most ? (uint32_t)most : options.hz;
    choose(event, options, may_count);
    NSP_AUTO_CLOSE int trial = fit_to_kernel(&event->attributes);
    if (trial < 0)
        return nsp_perf_refusal(errno);
    cpu_set_t cpus;
    bool has_cpus = !sched_getaffinity(0, sizeof cpus, &cpus);
    struct nsp_error *err = nsp_perf_rings_open(
        pid, &(struct nsp_ring_plan){1, describe_ring, event, true}, &event->rings);
    if (has_cpus)
        sched_setaffinity(0, sizeof cpus, &cpus);
    return err;
}

uint64_t nsp_sample_event_end(const struct nsp_sample_event *event)
{
    uint64_t lost = 0;
    NSP_EACH (fd, &event->rings.descriptors) {
        uint64_t counts[2] = {0};
        ioctl(*fd, PERF_EVENT_IOC_DISABLE, 0);
        if (read(*fd, counts, sizeof counts) == sizeof counts)
            lost += counts[1];
    }
    return lost;
}
