#include "record/scheduling.h"

#include <inttypes.h>

enum {
    /* Several times the error of converting a time, and less than a switch takes. */
    TOLERANCE_NS = 300
};

/* What the kernel has said of one thread id. */
struct history {
    struct nsp_absences absences; /* First, so that a schedule leads to its history. */
    struct nsp_schedule *holder;
    struct nsp_absence current; /* With the CPU that it left, and no end yet. */
    bool is_absent;
    bool listed; /* Among the unclaimed, though it may have been claimed since. */
    pid_t tid;
};

static void *open_rings(void *argument)
{
    struct nsp_scheduling *scheduling = argument;
    scheduling->refusal = nsp_switch_rings_open(scheduling->root, &scheduling->rings);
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

void nsp_scheduling_start(struct nsp_scheduling *scheduling)
{
    struct nsp_session *session = scheduling->session;
    await_opener(scheduling);
    nsp_tsc_bridge_init(&scheduling->bridge, &session->tsc);
    if (scheduling->rings.count)
        nsp_recording_add_scheduling(session->recording);
    if (scheduling->refusal) {
        NSP_AUTO_FREE char *note =
            nsp_format("Off-CPU time was not recorded (%s).", scheduling->refusal->message);
        nsp_recording_add_note(session->recording, note);
    }
}

void nsp_scheduling_finish(struct nsp_scheduling *scheduling)
{
    nsp_scheduling_collect(scheduling);
    if (!scheduling->overflow)
        return;
    uint64_t lost = scheduling->rings.lost;
    NSP_AUTO_FREE char *count = lost ? nsp_format("at least %" PRIu64, lost) : nsp_strdup("some");
    NSP_AUTO_FREE char *note =
        nsp_format("Off-CPU time is understated: the kernel dropped %s records of context "
                   "switches, which came faster than the recorder read them.",
                   count);
    nsp_recording_add_warning(scheduling->session->recording, note);
    scheduling->session->options->tell(note);
}

static void destroy_history(struct history *history)
{
    if (history)
        free(history->absences.items);
    free(history);
}

void nsp_scheduling_close(struct nsp_scheduling *scheduling)
{
    await_opener(scheduling);
    nsp_switch_rings_close(&scheduling->rings);
    nsp_error_destroy(scheduling->refusal);
    for (size_t i = 0; i < scheduling->histories.capacity; i++)
        destroy_history((struct history *)(uintptr_t)scheduling->histories.entries[i].value);
    nsp_map_deinit(&scheduling->histories);
    NSP_RELEASE(&scheduling->unclaimed);
    NSP_RELEASE(&scheduling->switches);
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
    history->absences.tolerance = (uint64_t)(TOLERANCE_NS / scheduling->session->tsc.clock.step_ns);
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

void nsp_scheduling_pair(struct nsp_scheduling *scheduling, uint64_t step)
{
    NSP_EACH (record, &scheduling->switches) {
        if (record->kind == NSP_SWITCH_OVERFLOW) {
            scheduling->overflow = step;
            continue;
        }
        struct history *history = history_of(scheduling, record->tid);
        uint64_t at = nsp_tsc_bridge_step(&scheduling->bridge, record->ns);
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
    if (!scheduling->rings.count)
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
            if (history->absences.count || (history->is_absent && history->current.start >= step))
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
    if (!scheduling->rings.count)
        return;
    if (!tid) {
        nsp_recording_add_note(scheduling->session->recording,
                               "Off-CPU time is missing for threads whose ids are unknown, as when "
                               "they start under a seccomp filter.");
        return;
    }
    struct history *history = history_of(scheduling, tid);
    if (history->holder) /* It has died, and we have yet to notice. */
        history->holder->absences = NULL;
    history->holder = schedule;
    history->absences.told = 0;
    schedule->absences = &history->absences;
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
