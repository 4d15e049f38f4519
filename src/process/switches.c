#include "process/switches.h"

#include <errno.h>
#include <linux/perf_event.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <time.h>

#include "process/procfs.h"

enum {
    PAGE = 4096,
    MOST_CPUS = 8192,
    MOST_EVENTS = 16384,
    MOST_ATTEMPTS = 3,
    /* Rings count as the user's locked memory, of which the program's own io_uring may need some.
     * The usual limit on that is 8 MB. */
    ALL_RINGS = 2 << 20,
    LARGEST_RING = 1 << 20,
    SMALLEST_RING = 16 << 10,
    SMALLEST_FAULT_RING = 256 << 10, /* 8,192 faults, which may come in as many microseconds. */
    /* A ring with no more room than this may refuse a switch, and the count that goes before it. */
    LEAST_ROOM = 64,
};

/* In 64-bit words from a record's header. */
enum {
    SWITCH_IDS = 1,
    SWITCH_TIME = 2,
    FAULT_ADDRESS = 3, /* A sample starts as a switch does. */
    LOST_COUNT = 2,
};

void nsp_switch_source_describe(const struct nsp_switch_source *source,
                                struct perf_event_attr *event)
{
    nsp_perf_describe(source->code, event);
    event->sample_period = source->period;
    event->sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR;
    event->sample_id_all = 1;
    event->context_switch = source->has_switches;
    event->use_clockid = 1;
    event->clockid = CLOCK_MONOTONIC_RAW;
}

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
static struct nsp_error *add_ring(struct nsp_switch_rings *rings,
                                  const struct nsp_switch_source *source,
                                  const struct nsp_pids *tids, int cpu, size_t size)
{
    struct perf_event_attr event;
    nsp_switch_source_describe(source, &event);
    event.inherit = 1;
    NSP_AUTO_CLOSE int first = -1;
    NSP_EACH (tid, tids) {
        int fd = nsp_perf_open_as_allowed(&event, *tid, cpu);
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
        void *memory = mmap(NULL, PAGE + size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
        if (memory == MAP_FAILED)
            return nsp_error_system(errno, "locking memory for it, which `ulimit -l` or "
                                           "kernel.perf_event_mlock_kb must allow");
        NSP_PUSH(rings, {memory, (uint16_t)cpu, source->tag, source->has_switches});
    }
    return first < 0 ? nsp_perf_refusal(ESRCH) : NULL;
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
                                  const struct nsp_switch_sources *sources,
                                  struct nsp_switch_rings *rings)
{
    NSP_TRY(allow_events(tids->count, cpus->count * sources->count));
    size_t size = LARGEST_RING;
    while (size > SMALLEST_RING && size * cpus->count > ALL_RINGS)
        size /= 2;
    size_t fault_size = NSP_MAX(size, SMALLEST_FAULT_RING);
    /* The user's other recordings may have locked most of the allowance. */
    for (;; fault_size /= 2, size = NSP_MIN(size, fault_size)) {
        *rings = (struct nsp_switch_rings){0};
        struct nsp_error *err = NULL;
        NSP_EACH (source, sources)
            for (size_t i = 0; !err && i < cpus->count; i++)
                err = add_ring(rings, source, tids, cpus->items[i],
                               source->has_switches ? size : fault_size);
        if (!err)
            return NULL;
        nsp_switch_rings_close(rings);
        if (size == PAGE || (err->code != EPERM && err->code != ENOMEM))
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
struct nsp_error *nsp_switch_rings_open(pid_t pid, const struct nsp_switch_sources *sources,
                                        struct nsp_switch_rings *rings)
{
    NSP_AUTO_VECTOR struct cpu_numbers cpus = {0};
    NSP_TRY(list_cpus(&cpus));
    for (int attempt = 1;; attempt++) {
        NSP_AUTO_VECTOR struct nsp_pids tids = {0};
        nsp_proc_list(pid, &tids);
        NSP_TRY(open_for(&tids, &cpus, sources, rings));
        note_latecomers(pid, &tids, &rings->latecomers);
        if (!rings->latecomers.count || attempt == MOST_ATTEMPTS)
            return NULL;
        nsp_switch_rings_close(rings);
    }
}

void nsp_switch_rings_close(struct nsp_switch_rings *rings)
{
    nsp_map_deinit(&rings->latecomers);
    NSP_EACH (ring, rings)
        munmap(ring->control, PAGE + ring->control->data_size);
    NSP_EACH (fd, &rings->descriptors)
        close(*fd);
    NSP_RELEASE(&rings->descriptors);
    NSP_RELEASE(rings);
}

/* A record may wrap round the ring's end, but a word does not. */
static uint64_t word_at(const struct perf_event_mmap_page *control, uint64_t offset, size_t index)
{
    uint64_t word = 0;
    offset = (offset + index * sizeof word) & (control->data_size - 1);
    memcpy(&word, (const char *)control + control->data_offset + offset, sizeof word);
    return word;
}

static enum nsp_switch_kind kind_of(struct perf_event_header header)
{
    if (header.type == PERF_RECORD_SAMPLE)
        return NSP_SWITCH_FAULT;
    if (!(header.misc & PERF_RECORD_MISC_SWITCH_OUT))
        return NSP_SWITCH_IN;
    return header.misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT ? NSP_SWITCH_PREEMPTED
                                                             : NSP_SWITCH_BLOCKED;
}

static void read_ring(struct nsp_switch_rings *rings, const struct nsp_switch_ring *ring,
                      uint64_t ns, struct nsp_switches *switches)
{
    struct perf_event_mmap_page *control = ring->control;
    const uint64_t first = control->data_tail;
    const uint64_t head = __atomic_load_n(&control->data_head, __ATOMIC_ACQUIRE);
    if (head == first)
        return;
    uint64_t tail = first;
    uint64_t latest = ns;
    for (struct perf_event_header header; tail < head; tail += header.size) {
        memcpy(&header, &(uint64_t){word_at(control, tail, 0)}, sizeof header);
        if (header.type == PERF_RECORD_LOST && ring->has_switches)
            rings->lost += word_at(control, tail, LOST_COUNT);
        if (header.type != PERF_RECORD_SWITCH && header.type != PERF_RECORD_SAMPLE)
            continue;
        if (word_at(control, tail, SWITCH_TIME) >= ns)
            break;
        latest = word_at(control, tail, SWITCH_TIME);
        NSP_PUSH(switches, {latest, (pid_t)(word_at(control, tail, SWITCH_IDS) >> 32), ring->cpu,
                            kind_of(header), ring->tag, word_at(control, tail, FAULT_ADDRESS)});
    }
    __atomic_store_n(&control->data_tail, tail, __ATOMIC_SEQ_CST);
    /* The kernel's own word of a loss may come after later records on other CPUs, or never. */
    if (__atomic_load_n(&control->data_head, __ATOMIC_SEQ_CST) - first >=
        control->data_size - LEAST_ROOM)
        NSP_PUSH(switches, {latest, 0, ring->cpu,
                            ring->has_switches ? NSP_SWITCH_OVERFLOW : NSP_SWITCH_FAULT_OVERFLOW,
                            ring->tag, 0});
}

static int compare_times(const void *a, const void *b)
{
    const struct nsp_switch *first = a;
    const struct nsp_switch *second = b;
    return first->ns != second->ns ? NSP_COMPARE(first->ns, second->ns)
                                   : NSP_COMPARE(first->kind, second->kind);
}

/* A thread's record is whole before its next is begun. So, whichever rings they are in, none from
 * before `ns` is seen without those that led to it. */
void nsp_switch_rings_read(struct nsp_switch_rings *rings, uint64_t ns,
                           struct nsp_switches *switches)
{
    switches->count = 0;
    NSP_EACH (ring, rings)
        read_ring(rings, ring, ns, switches);
    if (switches->count && (switches->items[0].cpu != NSP_LAST(switches).cpu ||
                            switches->items[0].tag != NSP_LAST(switches).tag))
        NSP_SORT(switches, compare_times);
}
