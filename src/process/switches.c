#include "process/switches.h"

#include <linux/perf_event.h>
#include <time.h>

enum {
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

static size_t describe_ring(void *context, size_t source, size_t cpus, unsigned refusals,
                            struct perf_event_attr *event)
{
    const struct nsp_switch_source *described =
        &((struct nsp_switch_sources *)context)->items[source];
    nsp_switch_source_describe(described, event);
    size_t size = LARGEST_RING;
    while (size > SMALLEST_RING && size * cpus > ALL_RINGS)
        size /= 2;
    size_t fault_size = NSP_MAX(size, SMALLEST_FAULT_RING) >> refusals;
    return described->has_switches ? NSP_MIN(size, fault_size) : fault_size;
}

struct nsp_error *nsp_switch_rings_open(pid_t pid, const struct nsp_switch_sources *sources,
                                        struct nsp_switch_rings *rings)
{
    *rings = (struct nsp_switch_rings){.sources = *sources};
    NSP_UNSHARE(&rings->sources);
    return nsp_perf_rings_open(
        pid, &(struct nsp_ring_plan){sources->count, describe_ring, &rings->sources, false},
        &rings->perf);
}

void nsp_switch_rings_close(struct nsp_switch_rings *rings)
{
    nsp_perf_rings_close(&rings->perf);
    NSP_RELEASE(&rings->sources);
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

static void read_ring(struct nsp_switch_rings *rings, const struct nsp_perf_ring *ring, uint64_t ns,
                      struct nsp_switches *switches)
{
    struct perf_event_mmap_page *control = ring->control;
    const struct nsp_switch_source *source = &rings->sources.items[ring->source];
    const uint64_t first = control->data_tail;
    const uint64_t head = __atomic_load_n(&control->data_head, __ATOMIC_ACQUIRE);
    if (head == first)
        return;
    uint64_t tail = first;
    uint64_t latest = ns;
    for (struct perf_event_header header; tail < head; tail += header.size) {
        memcpy(&header, &(uint64_t){word_at(control, tail, 0)}, sizeof header);
        if (header.type == PERF_RECORD_LOST && source->has_switches)
            rings->lost += word_at(control, tail, LOST_COUNT);
        if (header.type != PERF_RECORD_SWITCH && header.type != PERF_RECORD_SAMPLE)
            continue;
        if (word_at(control, tail, SWITCH_TIME) >= ns)
            break;
        latest = word_at(control, tail, SWITCH_TIME);
        NSP_PUSH(switches, {latest, (pid_t)(word_at(control, tail, SWITCH_IDS) >> 32), ring->cpu,
                            kind_of(header), source->tag, word_at(control, tail, FAULT_ADDRESS)});
    }
    __atomic_store_n(&control->data_tail, tail, __ATOMIC_SEQ_CST);
    /* The kernel's own word of a loss may come after later records on other CPUs, or never. */
    if (__atomic_load_n(&control->data_head, __ATOMIC_SEQ_CST) - first >=
        control->data_size - LEAST_ROOM)
        NSP_PUSH(switches, {latest, 0, ring->cpu,
                            source->has_switches ? NSP_SWITCH_OVERFLOW : NSP_SWITCH_FAULT_OVERFLOW,
                            source->tag, 0});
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
    NSP_EACH (ring, &rings->perf)
        read_ring(rings, ring, ns, switches);
    if (switches->count && (switches->items[0].cpu != NSP_LAST(switches).cpu ||
                            switches->items[0].tag != NSP_LAST(switches).tag))
        NSP_SORT(switches, compare_times);
}
