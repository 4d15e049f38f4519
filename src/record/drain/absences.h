/* The stretches in which one thread was off its CPU, from when they are known until they are
 * spliced into the gaps between its events. All times are steps. */
#pragma once

#include "base/vector.h"
#include "trace/event.h"

struct nsp_absence {
    uint64_t start, end;
    uint16_t cpu; /* To which it came back. */
    bool preempted, migrated;
};

/* A zeroed one is empty. */
struct nsp_absences {
    struct nsp_absence *items; /* In order. */
    size_t count, capacity;
    uint64_t tolerance; /* By how much their clock and the events' may disagree. */
    uint64_t brief_run; /* Preemptions in one gap that are less far apart are told as one. */
    uint64_t now;       /* Where the last events ended. */
    uint64_t told;      /* How much of the gap in progress has been told ahead of its event. */
    bool after_untimed; /* The gap in progress holds untimed hooks. */
};

struct nsp_spliced NSP_VECTOR(struct nsp_event);

/* The event that a result leads up to, or failing that the last. Nothing goes between them. */
static inline const struct nsp_event *nsp_skip_result(const struct nsp_event *event,
                                                      const struct nsp_event *end)
{
    while (event->kind == NSP_EVENT_RESULT && event + 1 < end)
        event++;
    return event;
}

uint64_t nsp_steps_of_events(const struct nsp_event *events, size_t count);

/* Forgets those that start before `step`. */
void nsp_absences_forget(struct nsp_absences *absences, uint64_t step);

bool nsp_absences_start_between(const struct nsp_absences *absences, uint64_t from, uint64_t to);

/* The thread waited for the recorder from `from` to `to`: only its migrations then are kept. */
void nsp_absences_excuse(struct nsp_absences *absences, uint64_t from, uint64_t to);

/* The thread ends at `step`, so an absence in progress then does too. */
void nsp_absences_cut(struct nsp_absences *absences, uint64_t step);

/* Takes the thread's next `*count` events, which end at step `end`, and returns them with the
 * absences in their gaps: in `spliced`, or as they are if there is none. The time between any two
 * hooks stays the same. An absence in which the thread seems to have run a hook is dropped. */
const struct nsp_event *nsp_absences_splice(struct nsp_absences *absences,
                                            const struct nsp_event *events, size_t *count,
                                            uint64_t end, struct nsp_spliced *spliced);

/* The thread's events so far end at `now`, and it has had no more by `step`, where an absence
 * ends. Fills `spliced` with the gap up to there, which the next splice then leaves out. */
void nsp_absences_tell_early(struct nsp_absences *absences, uint64_t now, uint64_t step,
                             struct nsp_spliced *spliced);
