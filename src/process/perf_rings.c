#include "process/perf_rings.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/user.h>

#include "process/procfs.h"

enum {
    MOST_CPUS = 8192,
    MOST_EVENTS = 16384,
    MOST_ATTEMPTS = 3,
};

/* Makes room for a descriptor for each thread and ring. */
static struct nsp_error *allow_events(size_t threads, size_t rings)
{
    struct rlimit files;
    if (threads * rings > MOST_EVENTS && threads > 1)
        return nsp_error_create("its %zu threads would take over %d perf events", threads,
                                MOST_EVENTS);
    if (threads > 1 && getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    return NULL;
}

/* An event that children inherit can have a ring only if it is bound to one CPU. The first thread's
 * is kept alive by the mapping, and the others write to that. */
static struct nsp_error *add_ring(struct nsp_perf_rings *rings, const struct nsp_ring_plan *plan,
                                  struct perf_event_attr event, const struct nsp_pids *tids,
                                  struct nsp_perf_ring ring, size_t size)
{
    event.inherit = 1;
    NSP_AUTO_CLOSE int first = -1;
    NSP_EACH (tid, tids) {
        int fd = nsp_perf_open_as_allowed(&event, *tid, ring.cpu);
        if (fd < 0 && errno == ESRCH)
            continue;
        if (fd < 0)
            return nsp_perf_refusal(errno);
        if (first >= 0) {
            NSP_PUSH(&rings->descriptors, fd);
            if (ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, first) < 0)
                return nsp_error_system(errno, "sharing a perf ring");
            continue;
        }
        first = fd;
        void *memory = mmap(NULL, PAGE_SIZE + size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
        if (memory == MAP_FAILED)
            return nsp_error_system(errno, "locking memory for it, which `ulimit -l` or "
                                           "kernel.perf_event_mlock_kb must allow");
        ring.control = memory;
        NSP_PUSH(rings, ring);
    }
    if (first < 0)
        return nsp_perf_refusal(ESRCH);
    if (plan->keeps_descriptors)
        NSP_PUSH(&rings->descriptors, fcntl(first, F_DUPFD_CLOEXEC, 0));
    return NULL;
}

struct cpu_numbers NSP_VECTOR(int);

/* Those that are online and in our cpuset. The program may widen its affinity to any of them. */
static struct nsp_error *list_cpus(struct cpu_numbers *cpus)
{
    cpu_set_t set[MOST_CPUS / CPU_SETSIZE];
    memset(set, 0xff, sizeof set);
    sched_setaffinity(0, sizeof set, set);
    if (sched_getaffinity(0, sizeof set, set) < 0)
        return nsp_error_system(errno, "listing the CPUs");
    for (int cpu = 0; cpu < MOST_CPUS; cpu++)
        if (CPU_ISSET_S(cpu, sizeof set, set))
            NSP_PUSH(cpus, cpu);
    return NULL;
}

static struct nsp_error *open_for(const struct nsp_pids *tids, const struct cpu_numbers *cpus,
                                  const struct nsp_ring_plan *plan, struct nsp_perf_rings *rings)
{
    NSP_TRY(allow_events(tids->count, cpus->count * plan->sources));
    /* The user's other recordings may have locked most of the allowance. */
    for (unsigned refusals = 0;; refusals++) {
        *rings = (struct nsp_perf_rings){0};
        struct nsp_error *err = NULL;
        size_t size = 0;
        for (size_t source = 0; !err && source < plan->sources; source++) {
            struct perf_event_attr event;
            size = plan->describe(plan->context, source, cpus->count, refusals, &event);
            for (size_t i = 0; !err && i < cpus->count; i++)
                err = add_ring(rings, plan, event, tids,
                               (struct nsp_perf_ring){.cpu = (uint16_t)cpus->items[i],
                                                      .source = (uint8_t)source},
                               size);
        }
        if (!err)
            return NULL;
        nsp_perf_rings_close(rings);
        if (size <= PAGE_SIZE || (err->code != EPERM && err->code != ENOMEM))
            return err;
        nsp_error_destroy(err);
    }
}

static void note_latecomers(pid_t pid, const struct nsp_pids *before, struct nsp_map *latecomers)
{
    NSP_AUTO_VECTOR struct nsp_pids after = {0};
    nsp_proc_list(pid, &after);
    NSP_EACH (tid, &after)
        nsp_map_put(latecomers, (uint64_t)*tid, 1);
    NSP_EACH (tid, before)
        if (nsp_map_get(latecomers, (uint64_t)*tid))
            nsp_map_remove(latecomers, (uint64_t)*tid);
}

/* A thread that starts meanwhile inherits only the events that its parent has by then, and one
 * more of its own could double its records. So all start again, which is quick the second time. */
struct nsp_error *nsp_perf_rings_open(pid_t pid, const struct nsp_ring_plan *plan,
                                      struct nsp_perf_rings *rings)
{
    NSP_AUTO_VECTOR struct cpu_numbers cpus = {0};
    NSP_TRY(list_cpus(&cpus));
    for (int attempt = 1;; attempt++) {
        NSP_AUTO_VECTOR struct nsp_pids tids = {0};
        nsp_proc_list(pid, &tids);
        NSP_TRY(open_for(&tids, &cpus, plan, rings));
        note_latecomers(pid, &tids, &rings->latecomers);
        if (!rings->latecomers.count || attempt == MOST_ATTEMPTS)
            return NULL;
        nsp_perf_rings_close(rings);
    }
}

void nsp_perf_rings_close(struct nsp_perf_rings *rings)
{
    nsp_map_deinit(&rings->latecomers);
    NSP_EACH (ring, rings)
        munmap(ring->control, PAGE_SIZE + ring->control->data_size);
    NSP_EACH (fd, &rings->descriptors)
        close(*fd);
    NSP_RELEASE(&rings->descriptors);
    NSP_RELEASE(rings);
}
