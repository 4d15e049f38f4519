#include "record/drain/scheduling.h"

#include <inttypes.h>
#include <linux/perf_event.h>

#include "trace/records.h"

enum {
    /* Several times the error of converting a time, and less than a switch takes. */
    TOLERANCE_NS = 300,
    BRIEF_RUN_NS = 50000, /* A loop round sched_yield runs for less, and a time slice for more. */
};

/* What the kernel has said of one thread id. */
struct history {
    struct nsp_absences absences; /* First, so that a schedule leads to its history. */
    struct nsp_faults faults;
    struct nsp_schedule *holder;
    struct nsp_absence current; /* With the CPU that it left, and no end yet. */
    bool is_absent;
    bool listed; /* Among the unclaimed, though it may have been claimed since. */
    pid_t tid;
};

/* Samples of faults share the rings of switches, since each event makes threads dearer to start.
 * All faults would crowd the switches out. */
static struct nsp_switch_sources list_sources(const struct nsp_counters *counters)
{
    struct nsp_switch_sources sources = {0};
    NSP_PUSH(&sources, {{PERF_TYPE_SOFTWARE, PERF_COUNT_SW_DUMMY, .in_user = true},
                        .tag = UINT8_MAX,
                        .has_switches = true});
    for (size_t i = 0; i < counters->count; i++) {
        const struct nsp_counter *counter = &counters->items[i];
        struct nsp_switch_source source = {counter->code, counter->scale, (uint8_t)i,
                                           nsp_counter_is_sampled(counter)};
        if (source.has_switches)
            sources.items[0] = source;
        else if (counter->kind == NSP_COUNTS_FAULTS)
            NSP_PUSH(&sources, source);
    }
    return sources;
}

static void *open_rings(void *argument)
{
    struct nsp_scheduling *scheduling = argument;
    const struct nsp_counters *counters = &scheduling->session->options->counters;
    NSP_AUTO_VECTOR struct nsp_switch_sources sources = list_sources(counters);
    scheduling->refusal = nsp_switch_rings_open(scheduling->root, &sources, &scheduling->rings);
    if (!scheduling->refusal && nsp_counters_of_kind(counters, NSP_COUNTS_FAULTS))
        scheduling->fault_costs = nsp_fault_costs_measure();
    return NULL;
}

void nsp_scheduling_open(struct nsp_scheduling *scheduling, pid_t root)
{
    scheduling->root = root;
    int code = pthread_create(&scheduling->opener, NULL, open_rings, scheduling);
    scheduling->opening = !code;
    if (code)
        scheduling->refusal = nsp_error_system(code, "starting a thread");
}

static void await_opener(struct nsp_scheduling *scheduling)
{
    if (scheduling->opening)
        pthread_join(scheduling->opener, NULL);
    scheduling->opening = false;
}

static void announce_counters(struct nsp_scheduling *scheduling)
{
    struct nsp_session *session = scheduling->session;
    const struct nsp_counters *counters = &session->options->counters;
    nsp_ring_counts_init(&scheduling->counts, counters, session->tsc.clock.step_ns,
                         scheduling->fault_costs.sample_ns);
    NSP_AUTO_VECTOR struct nsp_bytes records = {0};
    NSP_EACH (counter, counters)
        nsp_put_counter(
            &records,
            &(struct nsp_trace_counter){
                counter->name, nsp_counter_is_sampled(counter) ? counter->scale : 1,
                nsp_counts_all_faults(counter) ? (uint64_t)scheduling->fault_costs.plain_ns : 0});
    if (records.count)
        nsp_recording_add_record(session->recording, &records);
    if (counters->register_count)
        nsp_recording_add_note(session->recording, "Hardware counts include those of the hooks.");
    if (counters->faults_miss_kernel)
        nsp_recording_add_note(
            session->recording,
            "Page faults inside system calls were not counted: that " NSP_KERNEL_TAKES ".");
}

void nsp_scheduling_start(struct nsp_scheduling *scheduling)
{
    struct nsp_session *session = scheduling->session;
    await_opener(scheduling);
    nsp_tsc_bridge_init(&scheduling->bridge, &session->tsc);
    if (scheduling->rings.perf.count)
        nsp_recording_add_scheduling(session->recording);
    announce_counters(scheduling);
    if (scheduling->refusal) {
        NSP_AUTO_FREE char *note =
            nsp_format("Off-CPU time was not recorded (%s).", scheduling->refusal->message);
        nsp_recording_add_note(session->recording, note);
    }
}

void nsp_scheduling_finish(struct nsp_scheduling *scheduling)
{
    nsp_scheduling_collect(scheduling);
    if (scheduling->counts.losses.count) {
        const char *warning = "Some counts are unknown: the kernel dropped records, which came "
                              "faster than the recorder read them.";
        nsp_recording_add_warning(scheduling->session->recording, warning);
        scheduling->session->options->tell(warning);
    }
    if (!scheduling->overflow)
        return;
    uint64_t lost = scheduling->rings.lost;
    NSP_AUTO_FREE char *count = lost ? nsp_format("at least %" PRIu64, lost) : nsp_strdup("some");
    NSP_AUTO_FREE char *note =
        nsp_format("Off-CPU time is understated: the kernel dropped %s of its records of context "
                   "switches, which came faster than the recorder read them.",
                   count);
    nsp_recording_add_warning(scheduling->session->recording, note);
    scheduling->session->options->tell(note);
}

static void destroy_history(struct history *history)
{
    free(history->absences.items);
    free(history->faults.items);
    free(history);
}

void nsp_scheduling_close(struct nsp_scheduling *scheduling)
{
    await_opener(scheduling);
    nsp_switch_rings_close(&scheduling->rings);
    nsp_error_destroy(scheduling->refusal);
    NSP_EACH_ENTRY (entry, &scheduling->histories)
        destroy_history(nsp_entry_pointer(entry));
    nsp_map_deinit(&scheduling->histories);
    NSP_RELEASE(&scheduling->unclaimed);
    NSP_RELEASE(&scheduling->switches);
    nsp_ring_counts_deinit(&scheduling->counts);
}

static void list_as_unclaimed(struct nsp_scheduling *scheduling, struct history *history)
{
    if (!history->listed)
        NSP_PUSH(&scheduling->unclaimed, history);
    history->listed = true;
}

static struct history *history_of(struct nsp_scheduling *scheduling, pid_t tid)
{
    struct history *history = nsp_map_get_pointer(&scheduling->histories, (uint64_t)tid);
    if (history)
        return history;
    history = nsp_alloc(1, sizeof *history);
    history->tid = tid;
    history->absences.brief_run = nsp_tsc_steps_in(&scheduling->session->tsc, BRIEF_RUN_NS);
    history->absences.tolerance = nsp_tsc_steps_in(&scheduling->session->tsc, TOLERANCE_NS);
    nsp_map_put(&scheduling->histories, (uint64_t)tid, (uintptr_t)history);
    list_as_unclaimed(scheduling, history);
    return history;
}

static void end_absence(const struct nsp_scheduling *scheduling, struct history *history,
                        uint64_t step, uint16_t cpu)
{
    struct nsp_absence absence = history->current;
    /* After an overflow, it may have come back and left again unseen. */
    if (history->is_absent && absence.start > scheduling->overflow && step >= absence.start)
        NSP_PUSH(&history->absences,
                 {absence.start, step, cpu, absence.preempted, cpu != absence.cpu});
    history->is_absent = false;
}

static void take_overflow(struct nsp_scheduling *scheduling, const struct nsp_switch *record,
                          struct nsp_ring_loss loss)
{
    struct nsp_ring_counts *counts = &scheduling->counts;
    if (record->kind == NSP_SWITCH_OVERFLOW)
        scheduling->overflow = loss.to;
    loss.counters = record->kind == NSP_SWITCH_OVERFLOW
                        ? counts->switches | counts->migrations | counts->cpu_time
                        : 1U << record->tag;
    nsp_ring_counts_lose(counts, loss);
}

void nsp_scheduling_pair(struct nsp_scheduling *scheduling, uint64_t step)
{
    NSP_EACH (record, &scheduling->switches) {
        uint64_t at = nsp_tsc_bridge_step(&scheduling->bridge, record->ns);
        if (record->kind == NSP_SWITCH_OVERFLOW || record->kind == NSP_SWITCH_FAULT_OVERFLOW) {
            take_overflow(scheduling, record, (struct nsp_ring_loss){.from = at, .to = step});
            continue;
        }
        struct history *history = history_of(scheduling, record->tid);
        if (record->kind == NSP_SWITCH_FAULT) {
            NSP_PUSH(&history->faults, {at, record->address, 1, record->tag});
            continue;
        }
        if (record->kind == NSP_SWITCH_IN) {
            end_absence(scheduling, history, at, record->cpu);
            continue;
        }
        history->is_absent = true;
        history->current = (struct nsp_absence){
            .start = at, .cpu = record->cpu, .preempted = record->kind == NSP_SWITCH_PREEMPTED};
    }
}

size_t nsp_scheduling_collect(struct nsp_scheduling *scheduling)
{
    if (!scheduling->rings.perf.count)
        return 0;
    const struct nsp_tsc *tsc = &scheduling->session->tsc;
    struct nsp_instant now = nsp_instant_now();
    nsp_tsc_bridge_extend(&scheduling->bridge, now);
    scheduling->known = nsp_tsc_step_at(tsc, now.ticks);
    nsp_switch_rings_read(&scheduling->rings, now.ns, &scheduling->switches);
    nsp_scheduling_pair(scheduling, nsp_tsc_now(tsc));
    return scheduling->switches.count;
}

void nsp_scheduling_forget_unclaimed(struct nsp_scheduling *scheduling, uint64_t step)
{
    for (size_t i = scheduling->unclaimed.count; i-- > 0;) {
        struct history *history = scheduling->unclaimed.items[i];
        if (!history->holder) {
            nsp_absences_forget(&history->absences, step);
            nsp_faults_forget(&history->faults, step);
            if (history->absences.count || history->faults.count ||
                (history->is_absent && history->current.start >= step))
                continue;
        }
        scheduling->unclaimed.items[i] = scheduling->unclaimed.items[--scheduling->unclaimed.count];
        history->listed = false;
        if (!history->holder) {
            nsp_map_remove(&scheduling->histories, (uint64_t)history->tid);
            destroy_history(history);
        }
    }
}

void nsp_scheduling_claim(struct nsp_scheduling *scheduling, pid_t tid,
                          struct nsp_schedule *schedule)
{
    if (!scheduling->rings.perf.count)
        return;
    if (!tid) {
        nsp_recording_add_note(scheduling->session->recording,
                               "Off-CPU time is missing for threads whose ids are unknown, as when "
                               "they start under a seccomp filter.");
        return;
    }
    if (nsp_map_get(&scheduling->rings.perf.latecomers, (uint64_t)tid)) {
        nsp_recording_add_note(
            scheduling->session->recording,
            "Off-CPU time and counts are missing for threads that started just "
            "as the recording did, and may be too low for those that they start.");
        return;
    }
    struct history *history = history_of(scheduling, tid);
    if (history->holder) /* It has died, and we have yet to notice. */
        history->holder->absences = NULL;
    history->holder = schedule;
    history->absences.told = 0;
    schedule->absences = &history->absences;
}

struct nsp_faults *nsp_schedule_faults(const struct nsp_schedule *schedule)
{
    return schedule->absences ? &((struct history *)schedule->absences)->faults : NULL;
}

void nsp_scheduling_end(struct nsp_scheduling *scheduling, const struct nsp_schedule *schedule,
                        uint64_t step)
{
    struct history *history = (struct history *)schedule->absences;
    if (!history)
        return;
    nsp_scheduling_reach(scheduling, step);
    if (history->current.start < step)
        end_absence(scheduling, history, step, history->current.cpu);
    nsp_absences_cut(&history->absences, step);
}

bool nsp_scheduling_split(struct nsp_scheduling *scheduling, const struct nsp_schedule *schedule,
                          uint64_t step)
{
    struct history *history = (struct history *)schedule->absences;
    nsp_scheduling_reach(scheduling, step);
    if (!history || !history->is_absent || history->current.start >= step)
        return false;
    end_absence(scheduling, history, step, history->current.cpu);
    history->is_absent = true;
    history->current.start = step;
    return true;
}

void nsp_scheduling_release(struct nsp_scheduling *scheduling, struct nsp_schedule *schedule)
{
    struct history *history = (struct history *)schedule->absences;
    if (!history)
        return;
    history->holder = NULL;
    schedule->absences = NULL;
    list_as_unclaimed(scheduling, history);
}
