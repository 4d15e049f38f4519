#include "record/drain/spans.h"

#include "record/drain/adapter_messages.h"
#include "record/drain/nester_parts.h"
#include "record/sites/modules.h"
#include "trace/parallel.h"

#ifndef __clang__
#pragma GCC optimize("no-tree-slp-vectorize")
#endif

enum {
    /* A callback that begins a span may have a deeper frame than the calls that the span holds, */
    HEADROOM = 16 * 1024,
    LEGROOM = 256 * 1024, /* and those may lie beneath much of the runtime's code. */
};

static bool is_span_named(const struct nsp_nester *nester, const struct nsp_call *call,
                          uint32_t name)
{
    return call != nester->calls.items && nsp_site_of(nester, call->site)->is_probe &&
           nsp_site_of(nester, call->site)->span_name == name;
}

/* Makes top[1], at `depth`, a span whose probe has the stack pointer `frame`. */
static inline void place_span(struct nsp_call *top, uint32_t depth, uint32_t id, uint64_t frame)
{
    bool is_near = depth > 1 && top->frame - frame < INT32_MAX;
    uint64_t own = (is_near ? top->frame - 1 : frame + HEADROOM) | 1;
    top[1] = (struct nsp_call){.frame = own,
                               .reach = {1, (uint32_t)(own - frame) + LEGROOM},
                               .site = id,
                               .base = is_near ? top->base : depth,
                               .link = is_near ? NSP_LINK_NEAR : NSP_LINK_FAR};
}

/* Follows its ENTER event. The probe's first `skipped` words are no arguments. */
static void open_span(struct nsp_nester *nester, const struct nsp_rt_record *record, uint32_t id,
                      uint64_t frame, size_t skipped)
{
    nsp_nester_emit_data(nester, NSP_EVENT_ARGUMENT, record, skipped);
    NSP_RESERVE(&nester->calls, 1);
    place_span(&NSP_LAST(&nester->calls), (uint32_t)nester->calls.count, id, frame);
    nester->calls.count++;
}

static inline bool is_span_of(const struct nsp_nester *nester, const struct nsp_call *call,
                              uint32_t module)
{
    return call != nester->calls.items && nsp_site_of(nester, call->site)->is_probe &&
           nsp_site_of(nester, call->site)->module == module;
}

/* After a probe that ends the innermost span of its adapter. */
static void close_span(struct nsp_nester *nester, uint32_t module)
{
    size_t depth = nester->calls.count - 1;
    while (depth && !is_span_of(nester, &nester->calls.items[depth], module))
        depth--;
    while (depth && nester->calls.count > depth)
        nsp_nester_close(nester, NSP_LAST(&nester->calls).frame & 1);
}

static void abandon_span(struct nsp_nester *nester, uint32_t module)
{
    if (is_span_of(nester, &NSP_LAST(&nester->calls), module))
        nsp_nester_close(nester, false);
    nsp_nester_emit_timed(nester, NSP_EVENT_TICK, 0);
}

static void end_span(struct nsp_nester *nester, uint32_t name)
{
    size_t depth = nester->calls.count - 1;
    while (depth && !is_span_named(nester, &nester->calls.items[depth], name))
        depth--;
    /* A span of work ends as soon as the body that it holds returns, even from a tail jump. */
    bool is_work =
        depth && nsp_site_of(nester, nester->calls.items[depth].site)->span_role == NSP_SPAN_WORKS;
    while (depth && nester->calls.count > depth + 1)
        nsp_nester_close(nester, NSP_LAST(&nester->calls).frame & 1 ||
                                     (is_work && NSP_LAST(&nester->calls).jump));
    bool leaves = depth && !NSP_LAST(&nester->calls).inherited;
    nsp_nester_emit_timed(nester, leaves ? NSP_EVENT_LEAVE : NSP_EVENT_TICK, 0);
    if (leaves)
        nester->calls.count--;
    else if (depth)
        nsp_nester_close(nester, true);
}

/* The time since then is left for the next record to tell. */
static void backdate(struct nsp_nester *nester, uint64_t ticks)
{
    uint64_t step = nsp_tsc_step_at(&nester->nesting->session->tsc, ticks);
    uint64_t back = NSP_MIN(nester->untold, nester->now - NSP_MIN(step, nester->now));
    nester->untold -= back;
    nester->now -= back;
}

bool nsp_spans_may_backdate(const struct nsp_nester *nester)
{
    const struct nsp_site *site =
        nester->calls.count > 1 ? nsp_site_of(nester, NSP_LAST(&nester->calls).site) : NULL;
    return nester->is_late ||
           (site && site->data == NSP_SPAN_DATA && site->span_role == NSP_LATE_WAITS);
}

void nsp_spans_end_wait(struct nsp_nester *nester)
{
    const struct nsp_release *releases = nester->family->releases;
    const struct nsp_release *release =
        releases ? &releases[nester->awaited % NSP_REMEMBERED_RELEASES] : NULL;
    if (!nester->awaited || !nsp_spans_may_backdate(nester) || nester->calls.count < 2 ||
        !release || release->id < nester->awaited)
        return;
    if (release->id == nester->awaited) /* If not, it was long ago. */
        nsp_nester_advance(nester, NSP_MAX(release->step, nester->now));
    struct nsp_session *session = nester->nesting->session;
    struct nsp_call next = NSP_LAST(&nester->calls);
    next.site = release->site;
    nsp_nester_close(nester, true);
    session->sites.items[next.site].function =
        nsp_adapter_texts_name(&nester->nesting->texts, session, next.site, 0, 1);
    nsp_nester_emit_timed(nester, NSP_EVENT_ENTER, nsp_site_of(nester, next.site)->function);
    nsp_nester_push(nester, next, next.link);
    nsp_nester_flush(nester);
}

void nsp_spans_take(struct nsp_nester *nester, const struct nsp_rt_record *record, uint32_t id,
                    uint64_t frame)
{
    struct nsp_session *session = nester->nesting->session;
    struct nsp_site *site = &session->sites.items[id];
    uint32_t role = site->span_role;
    bool is_named = role >= NSP_NAMED_WAITS && role <= NSP_NAMED_MANAGES;
    bool is_late = role == NSP_LATE_WAITS || role == NSP_LATE_END;
    uint64_t word = nsp_data_of(record)->frame;
    nester->is_late = role == NSP_LATE_END;
    if (is_late)
        backdate(nester, word);
    if (role == NSP_SPAN_ENDS || role == NSP_LATE_END) {
        end_span(nester, site->span_name);
        return;
    }
    if (role == NSP_SPAN_ABANDONED) {
        nsp_nester_go_to(nester, frame, NSP_SIGHTING_INSIDE);
        abandon_span(nester, site->module);
        return;
    }
    if (role == NSP_PROBE_AND_END) {
        if (site->function == NSP_UNNAMED)
            nsp_modules_name_site(session, id);
        nsp_nester_go_to(nester, frame, NSP_SIGHTING_INSIDE);
        nsp_nester_emit_timed(nester, NSP_EVENT_PROBE, site->function);
        nsp_nester_emit_data(nester, NSP_EVENT_DATUM, record, 0);
        close_span(nester, site->module);
        return;
    }
    size_t skipped = is_late ? 2 : is_named;
    if (is_late)
        nester->awaited = record[-1].frame;
    if (is_named || is_late) {
        site->function = nsp_adapter_texts_name(&nester->nesting->texts, session, id,
                                                is_named ? word : 0, skipped);
    } else if (!nsp_is_span_role(role)) {
        nsp_adapter_messages_take(nester, record, id);
        return;
    } else if (site->function == NSP_UNNAMED) {
        nsp_modules_name_site(session, id);
    }
    if (nsp_uses_other_stacks(nester) || frame >= NSP_LAST(&nester->calls).frame)
        nsp_nester_go_to(nester, frame, NSP_SIGHTING_INSIDE);
    nsp_nester_emit_timed(nester, NSP_EVENT_ENTER, site->function);
    open_span(nester, record, id, frame, skipped);
}

static inline struct nsp_event *put_words(struct nsp_event *event, const struct nsp_rt_record *word,
                                          const struct nsp_rt_record *end, enum nsp_event_kind kind)
{
    for (; word < end; word++)
        *event++ = (struct nsp_event){word->frame, 0, kind};
    return event;
}

const struct nsp_rt_record *nsp_spans_take_plain(struct nsp_nester *nester,
                                                 const struct nsp_rt_record *first,
                                                 const struct nsp_rt_record *end)
{
    if (nsp_uses_other_stacks(nester))
        return first;
    struct nsp_nesting *nesting = nester->nesting;
    const struct nsp_site *sites = nesting->session->sites.items;
    const uint32_t site_count = (uint32_t)nesting->session->sites.count;
    const struct nsp_time_origin origin = nesting->origin;
    struct nsp_call *top = &NSP_LAST(&nester->calls), *root = nester->calls.items;
    const struct nsp_call *last = root + nester->calls.capacity - 1;
    struct nsp_event *event = nesting->batch.items + nesting->batch.count;
    int64_t now = (int64_t)nester->now;
    const struct nsp_rt_record *record = first;
    for (const struct nsp_rt_record *words = nsp_data_of(first); record < end; words = ++record) {
        __builtin_prefetch(record + 64);
        __builtin_prefetch(record + 68);
        uint32_t hook = 0;
        while ((hook = NSP_LOAD(record->site)) == NSP_HOOK_DATUM && record + 1 < end)
            record++;
        uint32_t id = hook - NSP_SITE_OF(NSP_HOOK_ENTER);
        if (id >= site_count || !sites[id].is_probe || record - words > NSP_MOST_DATA)
            break;
        const struct nsp_site *site = &sites[id];
        uint32_t role = site->data == NSP_SPAN_DATA ? site->span_role : NSP_IS_PROBE;
        uint64_t frame = record->frame & NSP_RECORD_MASK;
        int64_t step = nsp_step_of(origin, record);
        uint64_t gap = (uint64_t)(step - now);
        if (step < now)
            break;
        if (role == NSP_SPAN_ENDS) {
            if (!is_span_named(nester, top, site->span_name) || top->inherited)
                break;
            *event++ = (struct nsp_event){gap, 0, NSP_EVENT_LEAVE};
            top--;
        } else if (site->function == NSP_UNNAMED || frame >= top->frame) {
            break;
        } else if (nsp_is_span_role(role) && top < last) {
            *event = (struct nsp_event){gap, site->function, NSP_EVENT_ENTER};
            event = put_words(event + 1, words, record, NSP_EVENT_ARGUMENT);
            place_span(top, (uint32_t)(top - root) + 1, id, frame);
            top++;
        } else {
            bool ends = role == NSP_PROBE_AND_END && is_span_of(nester, top, site->module) &&
                        !top->inherited;
            if (!ends && role != NSP_IS_PROBE)
                break;
            *event = (struct nsp_event){gap, site->function, NSP_EVENT_PROBE};
            event = put_words(event + 1, words, record, NSP_EVENT_DATUM);
            if (ends) {
                *event++ = (struct nsp_event){0, 0, NSP_EVENT_CLOSE};
                top--;
            }
        }
        now = step;
    }
    nester->calls.count = (size_t)(top - root) + 1;
    nesting->batch.count = (size_t)(event - nesting->batch.items);
    nester->now = (uint64_t)now;
    return record;
}
