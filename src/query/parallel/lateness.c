/* A call *waits* from its start until the last thread that it needs has come. That thread may be
 * late only because it waited itself. So a wait is compared with what both threads waited since
 * they were last together: what the late one waited beyond the other is passed on to those waits,
 * and the rest is its own. Waits are settled from the last to the first. */
#include "query/parallel/lateness.h"

#include <math.h>

#include "analysis/trie.h"

/* What a call waited for. */
struct need {
    uint64_t ready; /* 0 if it did not wait. */
    uint64_t met;   /* When a meeting that held it was complete, or 0. */
    uint32_t cause; /* The late call. */
};

struct wait {
    uint64_t ready, steps;
    uint64_t before; /* The sum of the thread's earlier waits. */
    uint64_t since;  /* When it was last together with the late thread. */
    /* For each step of this and the thread's earlier waits, how much has been passed on to it. */
    double share;
    uint32_t call, cause;
};

struct tracer {
    const struct nsp_activity *activity;
    struct need *needs;                   /* By call. */
    struct NSP_VECTOR(struct wait) waits; /* By thread, then by time. */
    size_t *first_waits;                  /* By thread, and one more. */
};

static uint64_t begin_of(const struct nsp_runtime_call *call)
{
    return call->start - NSP_MIN(call->polled, call->start);
}

/* `call` could not end before the call `cause` came, at `step`. */
static void add_need(struct tracer *tracer, uint32_t call, uint32_t cause, uint64_t step)
{
    if (call == NSP_NONE)
        return;
    const struct nsp_runtime_call *calls = tracer->activity->calls.items;
    struct need *need = &tracer->needs[call];
    if (step > begin_of(&calls[call]) && step > need->ready &&
        calls[call].thread != calls[cause].thread) {
        need->ready = step;
        need->cause = cause;
    }
}

/* What came only after a call had ended did not hold it. */
static void need_if_during(struct tracer *tracer, uint32_t call, uint32_t cause, uint64_t step)
{
    if (call != NSP_NONE && step <= tracer->activity->calls.items[call].end)
        add_need(tracer, call, cause, step);
}

static void find_message_needs(struct tracer *tracer)
{
    const struct nsp_activity *activity = tracer->activity;
    NSP_EACH (operation, &activity->operations) {
        if (operation->partner == NSP_NONE)
            continue;
        const struct nsp_operation *other = &activity->operations.items[operation->partner];
        need_if_during(tracer, operation->end_call, other->start_call, other->start);
        /* As MPI_Mprobe does. */
        if (operation->kind == NSP_RECEIVE && other->start <= operation->start)
            need_if_during(tracer, operation->start_call, other->start_call, other->start);
    }
    /* A large message may move only once the other side waits for it too. */
    NSP_EACH (operation, &activity->operations) {
        if (operation->partner == NSP_NONE || operation->end_call == NSP_NONE)
            continue;
        uint32_t cause = activity->operations.items[operation->partner].end_call;
        if (cause == NSP_NONE)
            continue;
        const struct nsp_runtime_call *call = &activity->calls.items[operation->end_call];
        uint64_t ready = NSP_MAX(tracer->needs[operation->end_call].ready, call->start);
        uint64_t step = begin_of(&activity->calls.items[cause]);
        if (step > ready + (call->end - call->start) / 2)
            need_if_during(tracer, operation->end_call, cause, step);
    }
}

/* Whatever the operation, a member waited for the last that came before it left. */
static void find_meeting_needs(struct tracer *tracer, const struct nsp_meeting *meeting)
{
    const struct nsp_operation *operations = tracer->activity->operations.items;
    const uint32_t *members = tracer->activity->members.items + meeting->first;
    for (size_t i = 0; i < meeting->count; i++) {
        const struct nsp_operation *member = &operations[members[i]];
        if (member->end_call == NSP_NONE)
            continue;
        uint64_t left = member->kind == NSP_TEAM_JOIN ? UINT64_MAX : member->end;
        size_t low = i;
        for (size_t high = meeting->count - 1; low < high;) {
            size_t middle = high - (high - low) / 2;
            if (operations[members[middle]].start <= left)
                low = middle;
            else
                high = middle - 1;
        }
        const struct nsp_operation *last = &operations[members[low]];
        add_need(tracer, member->end_call, last->start_call, last->start);
        /* A team's barrier says nothing of other processes. */
        if (member->holds_all && member->kind == NSP_COLLECTIVE && meeting->count > 1)
            tracer->needs[member->end_call].met = last->start;
    }
}

static void list_waits(struct tracer *tracer, size_t thread)
{
    const struct nsp_activity *activity = tracer->activity;
    const struct nsp_thread_activity *own = &activity->threads[thread];
    NSP_CLEANUP(nsp_map_deinit) struct nsp_map together = {0}; /* By thread. */
    uint64_t met = 0, previous = 0, sum = 0;
    tracer->first_waits[thread] = tracer->waits.count;
    for (size_t i = own->first_call; i < own->first_call + own->call_count; i++) {
        const struct need *need = &tracer->needs[i];
        uint64_t begin = NSP_MAX(begin_of(&activity->calls.items[i]), previous);
        if (need->ready > begin) {
            uint32_t other = activity->calls.items[need->cause].thread;
            uint64_t since = NSP_MAX(nsp_map_get(&together, other), met);
            NSP_PUSH(&tracer->waits,
                     {need->ready, need->ready - begin, sum, since, 0, (uint32_t)i, need->cause});
            nsp_map_put(&together, other, need->ready);
            sum += need->ready - begin;
            previous = need->ready;
        }
        met = NSP_MAX(met, need->met);
    }
    tracer->first_waits[thread + 1] = tracer->waits.count;
}

/* The first of the thread's waits that lasts beyond `step`, or its end. */
static size_t wait_after(const struct tracer *tracer, size_t thread, uint64_t step)
{
    size_t first = tracer->first_waits[thread], count = tracer->first_waits[thread + 1] - first;
    const struct wait *waits = tracer->waits.items + first;
    if (!count || waits->ready > step)
        return first;
    return first + nsp_last_at_most(waits, count, sizeof *waits, step) + 1;
}

/* Of one thread's waits from `first` up to `end`, after `since`. */
static double waited(const struct tracer *tracer, size_t first, size_t end, uint64_t since)
{
    if (first >= end)
        return 0;
    const struct wait *earliest = &tracer->waits.items[first],
                      *last = &tracer->waits.items[end - 1];
    uint64_t begin = earliest->ready - earliest->steps;
    return (double)(last->before + last->steps - earliest->before -
                    (since - NSP_MIN(begin, since)));
}

/* Hands the late thread's earlier waits their part of `load`. Returns the part that is its own. */
static double pass_on(struct tracer *tracer, size_t index, double load)
{
    const struct wait *wait = &tracer->waits.items[index];
    const struct nsp_runtime_call *calls = tracer->activity->calls.items;
    uint32_t late = calls[wait->cause].thread;
    size_t first = wait_after(tracer, late, wait->since);
    size_t end = wait_after(tracer, late, wait->ready - 1);
    double excess = waited(tracer, first, end, wait->since) -
                    waited(tracer, wait_after(tracer, calls[wait->call].thread, wait->since), index,
                           wait->since);
    if (excess <= 0)
        return 1;
    double passed = fmin(excess / (double)wait->steps, 1);
    double share = load * passed / waited(tracer, first, end, 0);
    tracer->waits.items[end - 1].share += share;
    if (first > tracer->first_waits[late])
        tracer->waits.items[first - 1].share -= share;
    return 1 - passed;
}

struct turn {
    uint64_t ready;
    size_t wait;
};

static int latest_first(const void *left, const void *right)
{
    return NSP_COMPARE(((const struct turn *)right)->ready, ((const struct turn *)left)->ready);
}

static struct nsp_latenesses settle(struct tracer *tracer, uint64_t *in_transfers)
{
    const struct nsp_activity *activity = tracer->activity;
    const struct nsp_focus *focus = &activity->trace->focus;
    size_t thread_count = activity->trace->whole->threads.count;
    NSP_AUTO_FREE bool *is_chosen = nsp_focus_thread_set(activity->trace, focus);
    NSP_AUTO_VECTOR struct NSP_VECTOR(struct turn) turns = {0};
    for (size_t i = 0; i < tracer->waits.count; i++)
        NSP_PUSH(&turns, {tracer->waits.items[i].ready, i});
    NSP_SORT(&turns, latest_first);

    struct nsp_latenesses found = {0};
    NSP_CLEANUP(nsp_map_deinit) struct nsp_map places = {0};
    NSP_AUTO_FREE double *shares = nsp_alloc(thread_count, sizeof *shares);
    NSP_EACH (turn, &turns) {
        const struct wait *wait = &tracer->waits.items[turn->wait];
        const struct nsp_runtime_call *call = &activity->calls.items[wait->call];
        const struct nsp_runtime_call *cause = &activity->calls.items[wait->cause];
        uint64_t begin = wait->ready - wait->steps;
        if (call->is_transfer)
            in_transfers[call->thread] +=
                nsp_steps_in_focus(focus, NSP_MAX(begin, call->start), wait->ready);
        double own =
            is_chosen[call->thread] ? (double)nsp_steps_in_focus(focus, begin, wait->ready) : 0;
        double load = own + fmax(shares[call->thread] += wait->share, 0) * (double)wait->steps;
        double kept = pass_on(tracer, turn->wait, load);
        if (kept * load < 1)
            continue;
        uint64_t key = nsp_trie_key(cause->thread, cause->path);
        if (!found.count || !nsp_map_get(&places, key)) {
            NSP_PUSH(&found, {.thread = cause->thread, .path = cause->path});
            nsp_map_put(&places, key, found.count);
        }
        struct nsp_lateness *lateness = &found.items[nsp_map_get(&places, key) - 1];
        lateness->caused += kept * load;
        lateness->directly += kept * own;
        lateness->waits += own > 0;
    }
    return found;
}

struct nsp_latenesses nsp_find_lateness(const struct nsp_activity *activity, uint64_t *in_transfers)
{
    size_t thread_count = activity->trace->whole->threads.count;
    struct tracer tracer = {.activity = activity,
                            .needs = nsp_alloc(activity->calls.count, sizeof *tracer.needs),
                            .first_waits = nsp_alloc(thread_count + 1, sizeof *tracer.first_waits)};
    find_message_needs(&tracer);
    NSP_EACH (meeting, &activity->meetings)
        find_meeting_needs(&tracer, meeting);
    for (size_t thread = 0; thread < thread_count; thread++)
        list_waits(&tracer, thread);
    free(tracer.needs);
    struct nsp_latenesses found = settle(&tracer, in_transfers);
    free(tracer.first_waits);
    NSP_RELEASE(&tracer.waits);
    return found;
}
