#include "query/parallel/activity.h"

#include "base/parallel.h"
#include "query/parallel/thread_reader.h"

enum {
    EVENTS_PER_WORKER = 1 << 12
};

struct worker {
    struct nsp_activity own;
    const struct nsp_span_kind *kinds;
    size_t first, end;
    struct nsp_error *damage;
};

static void work(void *item)
{
    struct worker *worker = item;
    worker->damage = nsp_activity_read(&worker->own, worker->kinds, worker->first, worker->end);
}

static void renumber(uint32_t *index, size_t before)
{
    *index += *index == NSP_NONE ? 0 : (uint32_t)before;
}

/* Equal paths of two workers stay apart, since they are of different threads. */
static void absorb(struct nsp_activity *activity, struct worker *worker)
{
    struct nsp_activity *own = &worker->own;
    for (size_t i = worker->first; i < worker->end; i++)
        activity->threads[i].first_call += activity->calls.count;
    NSP_EACH (operation, &own->operations) {
        renumber(&operation->start_call, activity->calls.count);
        renumber(&operation->end_call, activity->calls.count);
    }
    NSP_EACH (call, &own->calls)
        renumber(&call->path, activity->paths.count);
    NSP_EACH (path, &own->paths)
        renumber(&path->parent, activity->paths.count);
    NSP_ABSORB(&activity->operations, &own->operations);
    NSP_ABSORB(&activity->calls, &own->calls);
    NSP_ABSORB(&activity->paths, &own->paths);
}

/* Each worker takes about as many events as the others. One thread may end the request of another,
 * so where there are messages it takes whole parts. */
static void read_threads(struct nsp_activity *activity)
{
    const struct nsp_summary *whole = activity->trace->whole;
    const struct nsp_trace_thread *threads = whole->catalog->threads.items;
    NSP_AUTO_FREE struct nsp_span_kind *kinds = nsp_span_kinds(whole->catalog);
    struct worker workers[NSP_MOST_WORKERS] = {0};
    size_t most = nsp_parallel_pieces(whole->events, EVENTS_PER_WORKER), count = 0;
    uint64_t events = 0;
    bool has_messages = nsp_trace_has_messages(activity->trace);
    for (size_t i = 0; i < whole->threads.count; events += threads[i++].events) {
        if (!i || (count < most && (!has_messages || threads[i].part != threads[i - 1].part) &&
                   events >= whole->events / most * count))
            workers[count++] = (struct worker){.own = *activity, .kinds = kinds, .first = i};
        workers[count - 1].end = i + 1;
    }
    nsp_progress_begin(activity->trace->progress, whole->threads.count);
    nsp_parallel_run(work, workers, count, sizeof *workers);
    *activity = count ? workers[0].own : *activity;
    for (size_t i = 0; i < count; i++) {
        nsp_trace_note_damage(activity->trace, workers[i].damage);
        if (i)
            absorb(activity, &workers[i]);
    }
}

bool nsp_trace_has_runtimes(const struct nsp_trace *trace)
{
    NSP_EACH (function, &trace->whole->catalog->functions)
        if (nsp_is_span_role(function->role))
            return true;
    return false;
}

bool nsp_trace_has_messages(const struct nsp_trace *trace)
{
    NSP_EACH (function, &trace->whole->catalog->functions)
        if (nsp_action_of(function))
            return true;
    return false;
}

const char *nsp_trace_order_doubt(const struct nsp_trace *trace)
{
    const struct nsp_catalog *catalog = trace->whole->catalog;
    if (catalog->omitted.timeline)
        return "the trace has no timeline";
    if (catalog->omitted.min_ns || catalog->omitted.depth || catalog->omitted.rooted)
        return "the timeline has only some of the calls";
    if (catalog->window.reason)
        return "the trace is a window of a longer run";
    return catalog->lost_events ? "events were lost" : NULL;
}

const struct nsp_activity *nsp_trace_activity(struct nsp_trace *trace)
{
    if (trace->activity && trace->activity->threads)
        return trace->activity;
    nsp_activity_destroy(trace->activity);
    struct nsp_activity *activity = trace->activity = nsp_alloc(1, sizeof *activity);
    activity->trace = trace;
    activity->threads = nsp_alloc(trace->whole->threads.count, sizeof *activity->threads);
    if (nsp_trace_has_runtimes(trace))
        read_threads(activity);
    if (!nsp_trace_order_doubt(trace))
        nsp_activity_match(activity);
    return activity;
}

void nsp_activity_forget_times(struct nsp_activity *activity)
{
    free(activity->threads);
    activity->threads = NULL;
    NSP_RELEASE(&activity->calls);
    NSP_RELEASE(&activity->operations);
    NSP_RELEASE(&activity->paths);
    NSP_RELEASE(&activity->meetings);
    NSP_RELEASE(&activity->members);
}

void nsp_activity_destroy(struct nsp_activity *activity)
{
    if (!activity)
        return;
    nsp_activity_forget_times(activity);
    free(activity->lone_example);
    free(activity);
}
