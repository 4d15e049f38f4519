#include "record/drain/spans.h"

#include "record/drain/nester_parts.h"
#include "record/job.h"
#include "record/sites/modules.h"
#include "trace/parallel.h"
#include "trace/records.h"

enum {
    /* A callback that begins a span may have a deeper frame than the calls that the span holds, */
    HEADROOM = 16 * 1024,
    LEGROOM = 256 * 1024, /* and those may lie beneath much of the runtime's code. */
};

static const struct nsp_site *site_of(const struct nsp_nester *nester, uint32_t id)
{
    return &nester->nesting->session->sites.items[id];
}

static bool is_span_named(const struct nsp_nester *nester, const struct nsp_call *call,
                          uint32_t name)
{
    return call != nester->calls.items && site_of(nester, call->site)->is_probe &&
           site_of(nester, call->site)->span_name == name;
}

/* Follows its ENTER event. `frame` is the stack pointer at the probe. */
static inline void open_span(struct nsp_nester *nester, const struct nsp_rt_record *record,
                             uint32_t id, uint64_t frame)
{
    for (const struct nsp_rt_record *word = nsp_data_of(record); word < record; word++)
        NSP_PUSH(&nester->nesting->batch, {word->frame, 0, NSP_EVENT_ARGUMENT});
    NSP_RESERVE(&nester->calls, 1);
    uint32_t depth = (uint32_t)nester->calls.count++;
    struct nsp_call *span = &nester->calls.items[depth], *top = span - 1;
    bool is_near = depth > 1 && top->frame - frame < INT32_MAX;
    uint64_t own = (is_near ? top->frame - 1 : frame + HEADROOM) | 1;
    *span = (struct nsp_call){.frame = own,
                              .reach = {1, (uint32_t)(own - frame) + LEGROOM},
                              .site = id,
                              .base = is_near ? top->base : depth,
                              .link = is_near ? NSP_LINK_NEAR : NSP_LINK_FAR};
}

static void abandon_span(struct nsp_nester *nester, uint32_t module)
{
    const struct nsp_site *top = site_of(nester, NSP_LAST(&nester->calls).site);
    if (nester->calls.count > 1 && top->is_probe && top->module == module)
        nsp_nester_close(nester, false);
    nsp_nester_emit_timed(nester, NSP_EVENT_TICK, 0);
}

static void end_span(struct nsp_nester *nester, uint32_t name)
{
    size_t depth = nester->calls.count - 1;
    while (depth && !is_span_named(nester, &nester->calls.items[depth], name))
        depth--;
    while (depth && nester->calls.count > depth + 1)
        nsp_nester_close(nester, NSP_LAST(&nester->calls).frame & 1);
    bool leaves = depth && !NSP_LAST(&nester->calls).inherited;
    nsp_nester_emit_timed(nester, leaves ? NSP_EVENT_LEAVE : NSP_EVENT_TICK, 0);
    if (leaves)
        nester->calls.count--;
    else if (depth)
        nsp_nester_close(nester, true);
}

/* The program may have scribbled on the words, and the catalog must stay readable. */
static void take_fact(struct nsp_nester *nester, const struct nsp_rt_record *record, uint32_t role)
{
    struct nsp_session *session = nester->nesting->session;
    const struct nsp_rt_record *words = nsp_data_of(record);
    ptrdiff_t count = record - words;
    if (count < 2 || words[0].frame >= words[1].frame || words[1].frame > INT32_MAX)
        return;
    uint32_t rank = (uint32_t)words[0].frame, size = (uint32_t)words[1].frame;
    NSP_AUTO_VECTOR struct nsp_bytes records = {0};
    if (role == NSP_TELLS_RANK)
        nsp_job_add_rank(session, (struct nsp_trace_rank){nester->pid, rank, size});
    if (role == NSP_TELLS_COMMUNICATOR && count == 5 && words[4].frame <= 2) {
        nsp_put_communicator(
            &records, &(struct nsp_trace_communicator){words[2].frame, words[3].frame, nester->pid,
                                                       rank, size, (uint32_t)words[4].frame});
        nsp_recording_add_record(session->recording, &records);
    }
}

void nsp_spans_take(struct nsp_nester *nester, const struct nsp_rt_record *record, uint32_t id,
                    uint64_t frame)
{
    const struct nsp_site *site = site_of(nester, id);
    if (site->span_role == NSP_SPAN_ENDS) {
        end_span(nester, site->span_name);
        return;
    }
    if (site->span_role == NSP_SPAN_ABANDONED) {
        nsp_nester_go_to(nester, frame, NSP_SIGHTING_INSIDE);
        abandon_span(nester, site->module);
        return;
    }
    if (site->span_role == NSP_TELLS_NOTE)
        nsp_recording_add_note(nester->nesting->session->recording,
                               nsp_modules_site_symbol(nester->nesting->session, id,
                                                       &(struct nsp_made_name){0},
                                                       &(const char *){NULL}));
    if (!nsp_is_span_role(site->span_role)) {
        take_fact(nester, record, site->span_role);
        nsp_nester_emit_timed(nester, NSP_EVENT_TICK, 0);
        return;
    }
    if (site->function == NSP_UNNAMED)
        nsp_modules_name_site(nester->nesting->session, id);
    nsp_nester_go_to(nester, frame, NSP_SIGHTING_INSIDE);
    nsp_nester_emit_timed(nester, NSP_EVENT_ENTER, site->function);
    open_span(nester, record, id, frame);
}

const struct nsp_rt_record *nsp_spans_take_plain(struct nsp_nester *nester,
                                                 const struct nsp_rt_record *first,
                                                 const struct nsp_rt_record *end)
{
    const struct nsp_session *session = nester->nesting->session;
    struct nsp_events *batch = &nester->nesting->batch;
    if (nester->family->switches || nester->family->parking.tree)
        return first;
    for (const struct nsp_rt_record *record = first; record < end; record++) {
        __builtin_prefetch(record + 64);
        uint32_t hook = NSP_LOAD(record->site), id = hook - NSP_SITE_OF(NSP_HOOK_ENTER);
        if (hook == NSP_HOOK_DATUM)
            continue;
        if (id >= session->sites.count || site_of(nester, id)->data != NSP_SPAN_DATA)
            break;
        const struct nsp_site *site = site_of(nester, id);
        const struct nsp_call *top = &NSP_LAST(&nester->calls);
        uint64_t frame = record->frame & NSP_RECORD_MASK;
        int64_t gap = nsp_step_of(nester->nesting->origin, record) - (int64_t)nester->now;
        if (gap < 0)
            break;
        if (site->span_role == NSP_SPAN_ENDS && is_span_named(nester, top, site->span_name) &&
            !top->inherited) {
            NSP_PUSH(batch, {(uint64_t)gap, 0, NSP_EVENT_LEAVE});
            nester->calls.count--;
        } else if (site->function != NSP_UNNAMED && frame < top->frame) {
            NSP_PUSH(batch, {(uint64_t)gap, site->function, NSP_EVENT_ENTER});
            open_span(nester, record, id, frame);
        } else {
            break;
        }
        nester->now += (uint64_t)gap;
        first = record + 1;
    }
    return first;
}
