#include "import/pt_threads.h"

#include "base/heap.h"
#include "import/pt_stints.h"

#define TSC_PACKET_BITS 56

struct thread {
    struct nsp_piece_builder builder;
    uint32_t tid, cpu;
    bool has_data;
};

struct lane {
    struct nsp_pt_flow flow;
    const struct nsp_pt_stream *stream;
    struct nsp_stints stints;
    struct thread *thread; /* The last to run. */
    int64_t tick;
    uint64_t offset; /* As far as the progress has been counted. */
};

struct stint_end {
    struct nsp_stint *stint;
    struct lane *lane;
};

struct merge {
    struct nsp_pt_decoding *decoding;
    struct nsp_pt_source *source;
    struct nsp_import_result *result;
    struct lane *lanes;
    struct NSP_VECTOR(struct lane *) heap; /* The earliest first. */
    struct NSP_VECTOR(struct stint_end) ends;
    size_t ends_passed;
    struct NSP_VECTOR(struct thread *) threads;
    struct nsp_map thread_of; /* By pid and tid. */
};

static struct thread *thread_of(struct merge *merge, uint32_t pid, uint32_t tid, int64_t tick)
{
    uint64_t key = (uint64_t)pid << 32 | tid;
    struct thread *thread = nsp_map_get_pointer(&merge->thread_of, key);
    if (thread)
        return thread;
    struct nsp_recording *recording = merge->decoding->runs.recording;
    const char *name = nsp_machine_thread_name(&merge->source->machine, tid);
    thread = nsp_alloc(1, sizeof *thread);
    *thread = (struct thread){
        .builder = {.recording = recording,
                    .track = nsp_track_begin(recording, pid, tid, name, (uint64_t)NSP_MAX(tick, 0)),
                    .tick = NSP_NO_TICK},
        .tid = tid,
        .cpu = NSP_PERF_NONE};
    NSP_PUSH(&merge->threads, thread);
    nsp_map_put(&merge->thread_of, key, (uintptr_t)thread);
    return thread;
}

static bool is_wanted(const struct merge *merge, const struct nsp_stint *stint)
{
    if (merge->source->is_bundle)
        return nsp_machine_space(&merge->source->machine, stint->pid, false);
    return stint->pid && stint->tid != NSP_PERF_NONE; /* The idle task has only kernel code. */
}

/* `tick` is when the stint is first known to have been running. */
static struct thread *begin_stint(struct merge *merge, const struct lane *lane,
                                  struct nsp_stint *stint, int64_t tick)
{
    tick = stint->has_start ? NSP_MIN(stint->start, tick) : tick;
    struct thread *thread = thread_of(merge, stint->pid, stint->tid, tick);
    if (stint->begun)
        return thread;
    stint->begun = true;
    nsp_builder_time(&thread->builder, tick);
    if (thread->cpu != lane->stream->cpu)
        nsp_builder_note(&thread->builder, NSP_NOTE_CPU, lane->stream->cpu);
    thread->cpu = lane->stream->cpu;
    if (merge->source->is_bundle && thread->has_data && !stint->has_start)
        nsp_builder_gap(&thread->builder, "the thread's switch onto CPU %u is missing",
                        thread->cpu);
    return thread;
}

static void mark_loss(struct thread *thread)
{
    nsp_builder_gap(&thread->builder, "the thread ran on CPU %u, whose trace is missing here",
                    thread->cpu);
}

/* The time by which it is known to have been running. */
static int64_t last_known(const struct nsp_stint *stint)
{
    return stint->end == INT64_MAX ? stint->start : stint->end;
}

static void end_bundle_stint(struct merge *merge, const struct lane *lane, struct nsp_stint *stint)
{
    struct thread *thread = begin_stint(merge, lane, stint, last_known(stint));
    if (thread->has_data && !stint->has_data)
        mark_loss(thread);
    if (thread->has_data && !stint->has_end && stint->end != INT64_MAX)
        nsp_builder_gap(&thread->builder, "the thread's switch off CPU %u is missing", thread->cpu);
}

/* A stint of perf's with no data may have been spent in the kernel. */
static void end_perf_stint(struct merge *merge, const struct lane *lane, struct nsp_stint *stint)
{
    if (!stint->begun && !lane->flow.lost)
        return;
    struct thread *thread = begin_stint(merge, lane, stint, last_known(stint));
    if (lane->flow.lost && !nsp_builder_ends_with_gap(&thread->builder))
        mark_loss(thread);
    if (stint->has_end)
        nsp_builder_time(&thread->builder, stint->end);
}

static void pass_time(struct merge *merge, int64_t tick)
{
    const struct nsp_tsc_conversion *conversion = &merge->source->conversion;
    nsp_machine_advance(
        &merge->source->machine,
        tick == INT64_MAX ? UINT64_MAX
        : tick == NSP_NO_TICK
            ? 0
            : nsp_tsc_to_ns(conversion, merge->decoding->first_tsc + (uint64_t)tick));
    for (; merge->ends_passed < merge->ends.count; merge->ends_passed++) {
        const struct stint_end *end = &merge->ends.items[merge->ends_passed];
        if (end->stint->end > tick)
            break;
        (merge->source->is_bundle ? end_bundle_stint : end_perf_stint)(merge, end->lane,
                                                                       end->stint);
    }
}

/* Who is running on the lane's CPU; NULL if nobody that is wanted. */
static struct nsp_stint *find_stint(struct merge *merge, const struct lane *lane)
{
    bool is_bundle = merge->source->is_bundle, is_off = lane->flow.state == NSP_PT_OFF;
    struct nsp_stint *stint =
        lane->tick == NSP_NO_TICK ? NULL : nsp_stints_find(&lane->stints, lane->tick);
    /* The clock lags, so what runs between two stints of perf's belongs to the second. */
    if (stint && stint->start > lane->tick && (is_bundle || is_off))
        stint = NULL;
    if (!is_bundle && is_off && !lane->flow.lost)
        return NULL;
    merge->result->unowned += !stint && (is_bundle || !is_off);
    return stint && is_wanted(merge, stint) ? stint : NULL;
}

static void assign(struct merge *merge, struct lane *lane)
{
    struct nsp_pt_flow *flow = &lane->flow;
    const struct nsp_pt_stream *stream = lane->stream;
    struct thread *thread = NULL;
    uint32_t pid = stream->pid;
    flow->last_tick = INT64_MAX;
    struct nsp_stint *stint = stream->tid == NSP_PERF_NONE ? find_stint(merge, lane) : NULL;
    if (stream->tid != NSP_PERF_NONE) {
        thread = thread_of(merge, pid, stream->tid, lane->tick);
    } else if (stint) {
        thread = begin_stint(merge, lane, stint, lane->tick);
        stint->has_data = true;
        pid = stint->pid;
        if (merge->source->is_bundle)
            flow->last_tick = stint->end - 1;
        else if (flow->lost && !nsp_builder_ends_with_gap(&thread->builder))
            mark_loss(thread);
    }
    if (lane->thread && lane->thread != thread)
        nsp_builder_release(&lane->thread->builder);
    lane->thread = thread;
    flow->lost = false;
    flow->builder = thread ? &thread->builder : NULL;
    flow->space = thread ? nsp_machine_space(&merge->source->machine, pid, true) : NULL;
    if (thread)
        thread->has_data = true;
}

static void take_time(struct merge *merge, struct lane *lane)
{
    bool known = lane->flow.has_tsc && merge->source->conversion.mult;
    lane->tick = known ? nsp_pt_tick(merge->decoding, lane->flow.tsc) : NSP_NO_TICK;
}

static bool is_earlier(const struct lane *a, const struct lane *b)
{
    return a->tick != b->tick ? a->tick < b->tick : a < b;
}

/* The earliest timestamp. perf's clock has the bits that the packets leave out. */
static uint64_t find_first_tsc(const struct merge *merge)
{
    uint64_t first = UINT64_MAX;
    NSP_EACH (lane, &merge->heap)
        if ((*lane)->flow.has_tsc)
            first = NSP_MIN(first, (*lane)->flow.tsc);
    const struct nsp_pt_source *source = merge->source;
    const struct nsp_machine *machine = &source->machine;
    uint64_t ns = machine->changes.count ? NSP_LAST(&machine->changes).ns : 0;
    if (first == UINT64_MAX || !ns || !source->conversion.mult)
        return first == UINT64_MAX ? 0 : first;
    uint64_t distance = nsp_ns_to_tsc(&source->conversion, ns) - first;
    uint64_t half = UINT64_C(1) << (TSC_PACKET_BITS - 1);
    return first + ((distance + half) >> TSC_PACKET_BITS << TSC_PACKET_BITS);
}

static int by_end(const void *left, const void *right)
{
    const struct stint_end *a = left, *b = right;
    return a->stint->end != b->stint->end ? NSP_COMPARE(a->stint->end, b->stint->end)
                                          : NSP_COMPARE(a->stint->start, b->stint->start);
}

/* Brings each lane to its first block, which tells when the trace starts. */
static void start_lanes(struct merge *merge)
{
    struct nsp_pt_source *source = merge->source;
    for (size_t i = 0; i < source->streams.count; i++) {
        struct lane *lane = &merge->lanes[i];
        lane->stream = &source->streams.items[i];
        lane->flow =
            (struct nsp_pt_flow){.decoding = merge->decoding, .blocks.stream = lane->stream};
        if (lane->stream->tid != NSP_PERF_NONE) {
            lane->thread = thread_of(merge, lane->stream->pid, lane->stream->tid, 0);
            lane->flow.builder = &lane->thread->builder;
        }
        if (nsp_pt_flow_advance(&lane->flow))
            NSP_PUSH(&merge->heap, lane);
        else if (lane->stream->parts.count && lane->stream->parts.items[0].size)
            merge->result->unreadable++;
    }
    merge->decoding->first_tsc = find_first_tsc(merge);
    nsp_recording_set_clock_origin(merge->decoding->runs.recording, merge->decoding->first_tsc);
    for (size_t i = 0; i < source->streams.count; i++) {
        struct lane *lane = &merge->lanes[i];
        take_time(merge, lane);
        lane->stints = nsp_stints_of(merge->decoding, &source->streams.items[i]);
        NSP_EACH (stint, &lane->stints)
            if (is_wanted(merge, stint))
                NSP_PUSH(&merge->ends, {stint, lane});
    }
    NSP_SORT(&merge->ends, by_end);
    size_t started = merge->heap.count; /* Only now are their times known. */
    for (merge->heap.count = 0; merge->heap.count < started;)
        NSP_HEAP_PUSH(&merge->heap, is_earlier, merge->heap.items[merge->heap.count]);
}

static uint64_t total_size(const struct nsp_pt_source *source)
{
    uint64_t size = 0;
    NSP_EACH (stream, &source->streams)
        NSP_EACH (part, &stream->parts)
            size += part->size;
    return size;
}

static void finish(struct merge *merge)
{
    struct nsp_import_result *result = merge->result;
    pass_time(merge, INT64_MAX);
    NSP_EACH (slot, &merge->threads) {
        struct thread *thread = *slot;
        nsp_builder_release(&thread->builder);
        nsp_track_end(thread->builder.track,
                      nsp_machine_thread_name(&merge->source->machine, thread->tid));
        result->threads += thread->builder.total_instructions > 0;
        result->instructions += thread->builder.total_instructions;
        result->gaps += thread->builder.gaps;
    }
    for (size_t i = 0; i < merge->source->streams.count; i++) {
        nsp_pt_flow_deinit(&merge->lanes[i].flow);
        NSP_RELEASE(&merge->lanes[i].stints);
    }
    free(merge->lanes);
    nsp_map_free_values(&merge->thread_of);
    NSP_RELEASE(&merge->threads);
    NSP_RELEASE(&merge->heap);
    NSP_RELEASE(&merge->ends);
}

void nsp_pt_decode_threads(struct nsp_pt_decoding *decoding, struct nsp_pt_source *source,
                           struct nsp_progress *progress, struct nsp_import_result *result)
{
    struct merge merge = {.decoding = decoding,
                          .source = source,
                          .result = result,
                          .lanes = nsp_alloc(source->streams.count + 1, sizeof *merge.lanes)};
    nsp_progress_begin(progress, total_size(source));
    nsp_machine_sort(&source->machine);
    nsp_machine_advance(&source->machine, 0);
    start_lanes(&merge);
    while (merge.heap.count && !nsp_recording_failed(decoding->runs.recording)) {
        struct lane *lane = merge.heap.items[0];
        nsp_progress_add(progress, lane->flow.block.offset - lane->offset);
        lane->offset = lane->flow.block.offset;
        pass_time(&merge, lane->tick);
        assign(&merge, lane);
        if (nsp_pt_flow_advance(&lane->flow)) {
            take_time(&merge, lane);
            NSP_HEAP_SINK(&merge.heap, is_earlier);
        } else {
            nsp_pt_flow_deinit(&lane->flow);
            if (lane->thread)
                nsp_builder_release(&lane->thread->builder);
            NSP_HEAP_POP(&merge.heap, is_earlier);
        }
    }
    finish(&merge);
}
