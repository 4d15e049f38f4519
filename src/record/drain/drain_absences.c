#include "record/drain/drain_state.h"
#include "record/drain/spans.h"

enum {
    /* How many absences a thread may have in one gap before the older half is told. */
    MOST_ABSENCES = 256,
    MOST_ABSENCES_IN_A_WAIT = 16384,
    MOST_ABSENCES_IN_A_LATE_SPAN = 1 << 18, /* It may turn out to have ended among them. */
    MOST_FAULTS = 256,                      /* Likewise, before they are merged. */
};

/* False if the record is not that of a wait for the recorder. */
static bool find_wait(const struct nsp_drain *drain, const struct nsp_rt_record *record,
                      uint64_t *from, uint64_t *to)
{
    if (NSP_LOAD(record->site) >> NSP_HOOK_SHIFT != NSP_HOOK_WAITED ||
        !nsp_record_step(&drain->nesting, record, to))
        return false;
    uint64_t steps = nsp_tsc_steps(&drain->session->tsc, record->frame & NSP_RECORD_MASK);
    *from = *to - NSP_MIN(steps, *to);
    return true;
}

/* A PAUSE does not say where in its gap the wait was, but the block in hand does. */
static void excuse_waits(struct nsp_drain *drain, struct nsp_drained_thread *thread)
{
    const struct nsp_stream *stream = &thread->stream;
    const struct nsp_rt_block *blocks = drain->session->pool.shared->blocks;
    if (stream->block >= NSP_RT_BLOCKS)
        return;
    /* Each block begins with the wait for it, so two of those bound the time that one covers. */
    const struct nsp_rt_record *records = blocks[stream->block].records;
    uint64_t next = NSP_LOAD(*stream->link);
    uint64_t from = 0;
    uint64_t to = 0;
    uint64_t unused = 0;
    if (next >= NSP_RT_BLOCKS || !find_wait(drain, blocks[next].records, &unused, &to))
        to = nsp_tsc_now(&drain->session->tsc);
    nsp_scheduling_reach(drain->scheduling, to);
    find_wait(drain, records, &from, &unused);
    if (!nsp_absences_start_between(thread->schedule.absences, from, to))
        return;
    for (size_t i = stream->position; i < NSP_RT_BLOCK_RECORDS && NSP_LOAD(records[i].site); i++)
        if (find_wait(drain, &records[i], &from, &to))
            nsp_absences_excuse(thread->schedule.absences, from, to);
}

/* The events end at step `end`. */
static void append_with_counts(struct nsp_drain *drain, struct nsp_drained_thread *thread,
                               const struct nsp_event *events, size_t count, uint64_t end)
{
    events =
        nsp_ring_counts_splice(&drain->scheduling->counts, nsp_schedule_faults(&thread->schedule),
                               thread->arena, events, &count, end);
    nsp_track_append(thread->stream.nester.track, events, count);
}

void nsp_drain_deliver(struct nsp_nester *nester, const struct nsp_event *events, size_t count)
{
    struct nsp_drain *drain = nsp_drain_of(nester->nesting);
    struct nsp_drained_thread *thread = (struct nsp_drained_thread *)nester;
    for (size_t i = 0; i < NSP_METERS; i++)
        if (drain->session->meters[i])
            nsp_meter_take(drain->session->meters[i], &thread->metered[i], events, count);
    if (count && thread->schedule.absences) {
        excuse_waits(drain, thread);
        events = nsp_absences_splice(thread->schedule.absences, events, &count,
                                     nester->now - nester->untold, &drain->spliced);
    }
    append_with_counts(drain, thread, events, count, nester->now - nester->untold);
}

/* For the recorder. What is told then cannot be excused later. */
static bool may_be_waiting(const struct nsp_drain *drain, const struct nsp_drained_thread *thread)
{
    const struct nsp_rt_thread *shared = &drain->session->pool.shared->threads[thread->number];
    return NSP_LOAD(shared->mailbox.turn) != NSP_TURN_DONE ||
           thread->stream.position % NSP_RT_BLOCK_RECORDS == 0;
}

static void tell_absences_until(struct nsp_drain *drain, struct nsp_drained_thread *thread,
                                uint64_t step)
{
    const struct nsp_nester *nester = &thread->stream.nester;
    nsp_absences_tell_early(thread->schedule.absences, nester->now, step, &drain->spliced);
    append_with_counts(drain, thread, drain->spliced.items, drain->spliced.count,
                       nester->now + thread->schedule.absences->told);
}

static void limit_faults(struct nsp_drain *drain, struct nsp_drained_thread *thread)
{
    const struct nsp_faults *before = nsp_schedule_faults(&thread->schedule);
    if (!before || before->count < MOST_FAULTS)
        return;
    uint64_t step = before->items[before->count - MOST_FAULTS / 2].step;
    if (!nsp_drain_read_thread(drain, thread, NSP_BLOCKS_PER_TURN) && thread->schedule.absences)
        nsp_faults_merge(nsp_schedule_faults(&thread->schedule), step, thread->arena);
}

/* The newest stay, in case a hook has read the clock but not yet written its record. */
void nsp_drain_limit_absences(struct nsp_drain *drain, struct nsp_drained_thread *thread)
{
    limit_faults(drain, thread);
    struct nsp_absences *absences = thread->schedule.absences;
    if (!absences || absences->count < MOST_ABSENCES)
        return;
    uint64_t step = absences->items[absences->count - MOST_ABSENCES / 2].end;
    const struct nsp_stream *stream = &thread->stream;
    bool was_waiting = may_be_waiting(drain, thread);
    if (nsp_drain_read_thread(drain, thread, NSP_BLOCKS_PER_TURN) || stream->nester.ended ||
        !thread->schedule.absences)
        return;
    if (!stream->nester.track) {
        nsp_absences_forget(absences, step);
        return;
    }
    size_t most = nsp_spans_may_backdate(&stream->nester)        ? MOST_ABSENCES_IN_A_LATE_SPAN
                  : was_waiting || may_be_waiting(drain, thread) ? MOST_ABSENCES_IN_A_WAIT
                                                                 : 0;
    if (absences->count >= most)
        tell_absences_until(drain, thread, step);
}

void nsp_drain_tell_absence(struct nsp_drain *drain, struct nsp_drained_thread *thread,
                            uint64_t step)
{
    const struct nsp_nester *nester = &thread->stream.nester;
    if (nester->track && nester->now < step && !may_be_waiting(drain, thread) &&
        nsp_scheduling_split(drain->scheduling, &thread->schedule, step))
        tell_absences_until(drain, thread, step);
}
