#include "process/switches.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>

enum {
    PAGE = 4096,
    MOST_CPUS = 8192,
    /* Rings count as the user's locked memory, of which the program's own io_uring may need some.
     * The usual limit on that is 8 MB. */
    ALL_RINGS = 2 << 20,
    LARGEST_RING = 1 << 20,
    SMALLEST_RING = 16 << 10,
    /* A ring with no more room than this may refuse a switch, and the count that goes before it. */
    LEAST_ROOM = 64,
};

/* In 64-bit words from a record's header. */
enum {
    SWITCH_IDS = 1,
    SWITCH_TIME = 2,
    LOST_COUNT = 2,
};

static long paranoia(void)
{
    char text[16] = "";
    NSP_AUTO_CLOSE int fd = open("/proc/sys/kernel/perf_event_paranoid", O_RDONLY | O_CLOEXEC);
    return read(fd, text, sizeof text - 1) > 0 ? strtol(text, NULL, 10) : 0;
}

static struct nsp_error *explain_refusal(int code)
{
    long level = paranoia();
    if (code == EACCES && level > 2)
        return nsp_error_create("kernel.perf_event_paranoid is %ld; set it to 2, or record as root",
                                level);
    if (code == EACCES || code == EPERM)
        return nsp_error_create("a seccomp filter or a security module forbids perf_event_open; "
                                "in a container, add CAP_PERFMON");
    if (code == ENOSYS || code == ENOENT || code == ENODEV)
        return nsp_error_create("the kernel or the sandbox has no perf events; it takes "
                                "CONFIG_PERF_EVENTS and leave to call perf_event_open");
    if (code == EMFILE || code == ENFILE)
        return nsp_error_create("no file descriptor was free; raise `ulimit -n`");
    return nsp_error_system(code, "perf_event_open");
}

/* An event that children inherit can have a ring only if it is bound to one CPU. */
static struct nsp_error *add_ring(struct nsp_switch_rings *rings, pid_t pid, int cpu)
{
    struct perf_event_attr event = {.size = sizeof event,
                                    .type = PERF_TYPE_SOFTWARE,
                                    .config = PERF_COUNT_SW_DUMMY,
                                    .sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME,
                                    .sample_id_all = 1,
                                    .context_switch = 1,
                                    .inherit = 1,
                                    .exclude_kernel = 1,
                                    .exclude_hv = 1,
                                    .use_clockid = 1,
                                    .clockid = CLOCK_MONOTONIC_RAW};
    /* The mapping keeps the event alive. */
    NSP_AUTO_CLOSE int fd =
        (int)syscall(SYS_perf_event_open, &event, pid, cpu, -1, PERF_FLAG_FD_CLOEXEC);
    if (fd < 0)
        return explain_refusal(errno);
    void *memory = mmap(NULL, PAGE + rings->size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (memory == MAP_FAILED)
        return nsp_error_system(errno, "locking memory for it, which `ulimit -l` or "
                                       "kernel.perf_event_mlock_kb must allow");
    NSP_PUSH(rings, {memory, (uint16_t)cpu});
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

struct nsp_error *nsp_switch_rings_open(pid_t pid, struct nsp_switch_rings *rings)
{
    NSP_AUTO_VECTOR struct cpu_numbers cpus = {0};
    NSP_TRY(list_cpus(&cpus));
    size_t size = LARGEST_RING;
    while (size > SMALLEST_RING && size * cpus.count > ALL_RINGS)
        size /= 2;
    for (;; size /= 2) { /* The user's other recordings may have locked most of the allowance. */
        *rings = (struct nsp_switch_rings){.size = size};
        struct nsp_error *err = NULL;
        for (size_t i = 0; !err && i < cpus.count; i++)
            err = add_ring(rings, pid, cpus.items[i]);
        if (!err)
            return NULL;
        nsp_switch_rings_close(rings);
        if (size == PAGE || (err->code != EPERM && err->code != ENOMEM))
            return err;
        nsp_error_destroy(err);
    }
}

void nsp_switch_rings_close(struct nsp_switch_rings *rings)
{
    NSP_EACH (ring, rings)
        munmap(ring->control, PAGE + rings->size);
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
        if (header.type == PERF_RECORD_LOST)
            rings->lost += word_at(control, tail, LOST_COUNT);
        if (header.type != PERF_RECORD_SWITCH)
            continue;
        if (word_at(control, tail, SWITCH_TIME) >= ns)
            break;
        latest = word_at(control, tail, SWITCH_TIME);
        NSP_PUSH(switches, {latest, (pid_t)(word_at(control, tail, SWITCH_IDS) >> 32), ring->cpu,
                            kind_of(header)});
    }
    __atomic_store_n(&control->data_tail, tail, __ATOMIC_SEQ_CST);
    /* The kernel's own word of a loss may come after later records on other CPUs, or never. */
    if (__atomic_load_n(&control->data_head, __ATOMIC_SEQ_CST) - first >= rings->size - LEAST_ROOM)
        NSP_PUSH(switches, {latest, 0, ring->cpu, NSP_SWITCH_OVERFLOW});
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
    if (switches->count && switches->items[0].cpu != NSP_LAST(switches).cpu)
        NSP_SORT(switches, compare_times);
}
