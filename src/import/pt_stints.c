#include "import/pt_stints.h"

#include "base/bisect.h"

uint64_t nsp_tsc_to_ns(const struct nsp_tsc_conversion *conversion, uint64_t tsc)
{
    return conversion->zero +
           (uint64_t)((unsigned __int128)tsc * conversion->mult >> conversion->shift);
}

uint64_t nsp_ns_to_tsc(const struct nsp_tsc_conversion *conversion, uint64_t ns)
{
    return (uint64_t)(((unsigned __int128)(ns - conversion->zero) << conversion->shift) /
                      conversion->mult);
}

/* At one time, a thread leaves before the next comes. */
static int by_time(const void *left, const void *right)
{
    const struct nsp_pt_switch *a = left, *b = right;
    return a->ns != b->ns ? NSP_COMPARE(a->ns, b->ns) : b->out - a->out;
}

struct nsp_stints nsp_stints_of(const struct nsp_pt_decoding *decoding,
                                struct nsp_pt_stream *stream)
{
    NSP_SORT(&stream->switches, by_time);
    struct nsp_stints stints = {0};
    int64_t before = NSP_NO_TICK;
    NSP_EACH (change, &stream->switches) {
        uint64_t tsc = nsp_ns_to_tsc(&decoding->source->conversion, change->ns);
        int64_t tick = NSP_MAX(nsp_pt_tick(decoding, tsc), before);
        struct nsp_stint *open =
            stints.count && NSP_LAST(&stints).end == INT64_MAX ? &NSP_LAST(&stints) : NULL;
        /* A thread that has exited leaves under no id. */
        bool same =
            open && (open->tid == change->tid || (change->out && change->tid == NSP_PERF_NONE));
        if (same && !change->out && !decoding->source->is_bundle)
            continue; /* perf also says when tracing starts. */
        if (open) {
            open->end = tick;
            open->has_end = same && change->out;
        }
        if (!change->out)
            NSP_PUSH(&stints, {tick, INT64_MAX, change->pid, change->tid, .has_start = true});
        else if (!same)
            NSP_PUSH(&stints, {before, tick, change->pid, change->tid, .has_end = true});
        before = tick;
    }
    return stints;
}

struct nsp_stint *nsp_stints_find(const struct nsp_stints *stints, int64_t tick)
{
    size_t ended = NSP_BISECT(i, stints->count, stints->items[i].end <= tick);
    return ended < stints->count ? &stints->items[ended] : NULL;
}
