#include "query/time_spans.h"

struct nsp_time_span nsp_trace_focused_time(const struct nsp_trace *trace)
{
    double step_ns = trace->whole->step_ns;
    uint64_t from_ns = NSP_MAX(nsp_ns_of_steps(trace->focus.from, step_ns),
                               nsp_ns_of_steps(1, trace->whole->start_ns));
    uint64_t to_ns = nsp_trace_end_ns(trace);
    if (trace->focus.to != UINT64_MAX)
        to_ns = NSP_MIN(to_ns, nsp_ns_of_steps(trace->focus.to, step_ns));
    return (struct nsp_time_span){from_ns, NSP_MAX(from_ns, to_ns)};
}

static double chunks_in(const struct nsp_trace *trace, struct nsp_time_span span)
{
    uint64_t from = nsp_trace_step_at(trace, (double)span.from_ns);
    uint64_t to = nsp_trace_step_at(trace, (double)span.to_ns) + 1;
    size_t chunks = 0;
    NSP_EACH (number, &trace->focus.threads)
        if (trace->whole->catalog->threads.items[*number].end_step >= from)
            chunks += nsp_lane_chunks(nsp_trace_lane_source(trace, *number, NULL), from, to,
                                      &(size_t){0});
    return (double)chunks;
}

/* At least 1. */
static double all_chunks(const struct nsp_trace *trace)
{
    size_t chunks = 0;
    for (size_t i = 0; i < trace->whole->threads.count; i++)
        chunks += nsp_trace_lane_source(trace, i, NULL).count;
    return (double)NSP_MAX(chunks, 1);
}

struct nsp_time_span nsp_time_span_with_margin(struct nsp_time_span core, uint64_t margin_ns,
                                               struct nsp_time_span limits)
{
    return (struct nsp_time_span){
        NSP_MAX(core.from_ns - NSP_MIN(core.from_ns, margin_ns), limits.from_ns),
        NSP_MIN(core.to_ns + margin_ns, limits.to_ns)};
}

struct nsp_time_span nsp_trace_widen(const struct nsp_trace *trace, struct nsp_time_span core,
                                     double share)
{
    struct nsp_time_span limits = nsp_trace_focused_time(trace);
    double most = chunks_in(trace, core) + share * all_chunks(trace);
    uint64_t fits = 1, too_wide = limits.to_ns - limits.from_ns + 1;
    while (too_wide - fits > 1 + fits / 16) {
        uint64_t margin = fits + (too_wide - fits) / 2;
        *(chunks_in(trace, nsp_time_span_with_margin(core, margin, limits)) <= most ? &fits
                                                                                    : &too_wide) =
            margin;
    }
    return nsp_time_span_with_margin(core, fits, limits);
}

double nsp_trace_share_of(const struct nsp_trace *trace, struct nsp_time_span span)
{
    return chunks_in(trace, span) / all_chunks(trace);
}
