#include "query/parallel/balance.h"

#include <math.h>

#include "query/parallel/lateness.h"

/* Starting and ending MPI take long, and say nothing of the program. */
static void find_elapsed(struct nsp_balance *balance)
{
    const struct nsp_trace *trace = balance->activity->trace;
    const struct nsp_thread_activity *threads = balance->activity->threads;
    for (size_t i = 0; i < trace->whole->threads.count; i++) {
        balance->is_after_init |= threads[i].initialises;
        balance->is_unfinished |= threads[i].initialises && !threads[i].finalizes;
    }
    uint64_t first = UINT64_MAX, last = 0;
    for (size_t i = 0; i < trace->whole->threads.count; i++) {
        if (balance->is_after_init ? !threads[i].initialises : !threads[i].uses_runtime)
            continue;
        first = NSP_MIN(first, threads[i].first);
        last = NSP_MAX(last, threads[i].last);
    }
    balance->start_ns = (double)NSP_MAX(first, trace->focus.from) * trace->whole->step_ns;
    balance->elapsed_ns =
        (double)nsp_steps_in_focus(&trace->focus, first, last) * trace->whole->step_ns;
}

static void add_thread(struct nsp_balance *balance, size_t number, uint64_t in_transfers)
{
    const struct nsp_summary *whole = balance->activity->trace->whole;
    const uint64_t *steps = balance->activity->threads[number].steps;
    in_transfers = NSP_MIN(in_transfers, steps[NSP_COMMUNICATING]);
    const uint64_t moved[NSP_DOINGS] = {steps[NSP_COMPUTING],
                                        steps[NSP_COMMUNICATING] - in_transfers,
                                        steps[NSP_WAITING] + in_transfers};
    struct nsp_worker worker = {
        .thread = &whole->threads.items[number], .threads = 1, .idle_ns = balance->elapsed_ns};
    for (size_t doing = 0; doing < NSP_DOINGS; doing++) {
        worker.ns[doing] = fmin((double)moved[doing] * whole->step_ns, worker.idle_ns);
        worker.idle_ns -= worker.ns[doing];
    }
    worker.ns[NSP_WAITING] += worker.idle_ns;
    balance->waiting_ns += worker.ns[NSP_WAITING];
    NSP_PUSH(&balance->threads, worker);
}

static int by_rank(const void *left, const void *right)
{
    const struct nsp_thread_row *a = ((const struct nsp_worker *)left)->thread,
                                *b = ((const struct nsp_worker *)right)->thread;
    return a->rank != b->rank ? NSP_COMPARE(a->rank, b->rank) : NSP_COMPARE(a->number, b->number);
}

static void sum_ranks(struct nsp_balance *balance)
{
    const struct nsp_trace_thread *facts = balance->activity->trace->whole->catalog->threads.items;
    NSP_EACH (worker, &balance->threads) {
        if (!worker->thread->has_rank)
            continue;
        const struct nsp_thread_row *last =
            balance->ranks.count ? NSP_LAST(&balance->ranks).thread : NULL;
        if (!last || last->rank != worker->thread->rank ||
            facts[last->number].job != facts[worker->thread->number].job)
            NSP_PUSH(&balance->ranks, {.thread = worker->thread});
        struct nsp_worker *rank = &NSP_LAST(&balance->ranks);
        rank->threads++;
        rank->idle_ns += worker->idle_ns;
        for (size_t doing = 0; doing < NSP_DOINGS; doing++)
            rank->ns[doing] += worker->ns[doing];
    }
}

static void find_efficiencies(struct nsp_balance *balance)
{
    double mean_ns = 0, most_ns = 0;
    NSP_EACH (worker, &balance->threads) {
        mean_ns += worker->ns[NSP_COMPUTING] / (double)balance->threads.count;
        most_ns = fmax(most_ns, worker->ns[NSP_COMPUTING]);
    }
    balance->load_balance = most_ns > 0 ? fmin(mean_ns / most_ns, 1) : 1;
    balance->communication_efficiency = balance->elapsed_ns > 0 ? most_ns / balance->elapsed_ns : 0;
    balance->parallel_efficiency = balance->load_balance * balance->communication_efficiency;
}

static int by_ends(const void *left, const void *right)
{
    const struct nsp_traffic *a = left, *b = right;
    return a->from != b->from ? NSP_COMPARE(a->from, b->from) : NSP_COMPARE(a->to, b->to);
}

static void sum_traffic(struct nsp_balance *balance)
{
    const struct nsp_activity *activity = balance->activity;
    const struct nsp_focus *focus = &activity->trace->focus;
    NSP_AUTO_FREE bool *is_chosen = nsp_focus_thread_set(activity->trace, focus);
    NSP_CLEANUP(nsp_map_deinit) struct nsp_map places = {0};
    NSP_EACH (send, &activity->operations) {
        const struct nsp_operation *receive = nsp_receive_of(activity, send);
        if (!receive || !nsp_steps_in_focus(focus, send->start, send->start + 1) ||
            !(is_chosen[activity->calls.items[send->start_call].thread] ||
              is_chosen[activity->calls.items[receive->end_call].thread]))
            continue;
        uint64_t key = (uint64_t)receive->peer << 32 | (uint32_t)send->peer;
        if (!nsp_map_get(&places, key)) {
            NSP_PUSH(&balance->traffic,
                     {.from = (uint32_t)receive->peer, .to = (uint32_t)send->peer});
            nsp_map_put(&places, key, balance->traffic.count);
        }
        struct nsp_traffic *traffic = &balance->traffic.items[nsp_map_get(&places, key) - 1];
        traffic->messages++;
        traffic->bytes += send->bytes;
    }
    NSP_SORT(&balance->traffic, by_ends);
}

static int by_thread_and_falling_cause(const void *left, const void *right)
{
    const struct nsp_lateness *a = left, *b = right;
    if (a->thread != b->thread)
        return NSP_COMPARE(a->thread, b->thread);
    return a->caused != b->caused ? NSP_COMPARE(b->caused, a->caused)
                                  : NSP_COMPARE(a->path, b->path);
}

static int by_falling_cause(const void *left, const void *right)
{
    const struct nsp_late_thread *a = left, *b = right;
    return a->caused_ns != b->caused_ns ? NSP_COMPARE(b->caused_ns, a->caused_ns)
                                        : NSP_COMPARE(a->thread->number, b->thread->number);
}

static void rank_lateness(struct nsp_balance *balance, struct nsp_latenesses *latenesses)
{
    const struct nsp_summary *whole = balance->activity->trace->whole;
    NSP_SORT(latenesses, by_thread_and_falling_cause);
    NSP_EACH (lateness, latenesses) {
        const struct nsp_thread_row *thread = &whole->threads.items[lateness->thread];
        if (!balance->late.count || NSP_LAST(&balance->late).thread != thread)
            NSP_PUSH(&balance->late, {.thread = thread});
        struct nsp_late_thread *late = &NSP_LAST(&balance->late);
        struct nsp_late_path path = {lateness->path, lateness->caused * whole->step_ns,
                                     lateness->directly * whole->step_ns, lateness->waits};
        NSP_PUSH(&late->paths, path);
        late->caused_ns += path.caused_ns;
        late->directly_ns += path.directly_ns;
        balance->caused_ns += path.caused_ns;
    }
    NSP_SORT(&balance->late, by_falling_cause);
}

struct nsp_error *nsp_balance_find(struct nsp_trace *trace, struct nsp_balance *balance)
{
    *balance = (struct nsp_balance){0};
    if (!nsp_trace_has_runtimes(trace))
        return nsp_error_create("%s has no calls of MPI, OpenMP or CUDA; report --by thread gives "
                                "the time of each thread",
                                trace->path);
    NSP_TRY(nsp_trace_check_timeline(trace));
    const struct nsp_activity *activity = balance->activity = nsp_trace_activity(trace);
    NSP_AUTO_FREE uint64_t *in_transfers = nsp_alloc(trace->whole->threads.count, sizeof(uint64_t));
    NSP_AUTO_VECTOR struct nsp_latenesses latenesses = nsp_find_lateness(activity, in_transfers);
    find_elapsed(balance);
    NSP_EACH (number, &trace->focus.threads)
        if (activity->threads[*number].uses_runtime)
            add_thread(balance, *number, in_transfers[*number]);
    if (!balance->threads.count)
        return nsp_error_create("%s has no calls of MPI, OpenMP or CUDA in those threads",
                                trace->path);
    NSP_SORT(&balance->threads, by_rank);
    sum_ranks(balance);
    find_efficiencies(balance);
    sum_traffic(balance);
    rank_lateness(balance, &latenesses);
    return NULL;
}

void nsp_balance_deinit(struct nsp_balance *balance)
{
    NSP_EACH (late, &balance->late)
        NSP_RELEASE(&late->paths);
    NSP_RELEASE(&balance->late);
    NSP_RELEASE(&balance->threads);
    NSP_RELEASE(&balance->ranks);
    NSP_RELEASE(&balance->traffic);
}

struct nsp_path_names nsp_balance_path(const struct nsp_balance *balance, uint32_t path)
{
    const struct nsp_activity_path *paths = balance->activity->paths.items;
    struct nsp_path_names names = {0};
    for (uint32_t at = path; at != NSP_NONE; at = paths[at].parent)
        NSP_PUSH(&names, NULL);
    for (size_t i = names.count; i-- > 0; path = paths[path].parent)
        names.items[i] = nsp_trace_name(balance->activity->trace, paths[path].function);
    return names;
}
