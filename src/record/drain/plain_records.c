/* The quick path for the common records. It must do just what nesting.c's take_any does. */
#include "record/drain/nester_parts.h"

#ifndef __clang__
#pragma GCC optimize("no-tree-slp-vectorize")
#endif

static inline bool is_jump(uint32_t kind)
{
    return kind == NSP_HOOK_JUMP || kind == NSP_HOOK_JUMP_OUT || kind == NSP_HOOK_JUMP_AT_ONCE;
}

/* Whether the function at `top` is not already in the chain of tail jumps that led to it. */
static inline bool chain_can_grow(const struct nsp_call *top)
{
    for (const struct nsp_call *call = top; call->link == NSP_LINK_CHAIN; call--)
        if (call[-1].site == top->site)
            return false;
    return true;
}

/* How far below `top` a probe may be. With one stack, any depth of untraced code may lie between.
 */
static inline uint64_t deepest_probe(const struct nsp_call *top, bool has_one_stack)
{
    return has_one_stack ? top->frame : (uint64_t)top->reach.least + top->reach.span;
}

/* Takes a run of probes, each with all its data, that lie at most `deepest` below `frame`. Returns
 * how many records that is, and so how many events. */
static __attribute__((noinline)) size_t take_probes(const struct nsp_nesting *nesting,
                                                    const struct nsp_rt_record *first,
                                                    const struct nsp_rt_record *end,
                                                    struct nsp_event *event, int64_t *now,
                                                    uint64_t frame, uint64_t deepest)
{
    const struct nsp_site *sites = nesting->session->sites.items;
    const uint32_t site_count = (uint32_t)nesting->session->sites.count;
    const struct nsp_time_origin origin = {nesting->origin.stamp, 0,
                                           nesting->origin.steps_per_tick};
    const struct nsp_rt_record *record = first;
    int64_t last = *now;
    while (record < end) {
        __builtin_prefetch(record + 64);
        __builtin_prefetch(record + 68);
        size_t data = 0;
        uint32_t site = 0;
        while ((site = NSP_LOAD(record[data].site)) == NSP_HOOK_DATUM && record + data + 1 < end) {
            event[data + 1] = (struct nsp_event){record[data].frame, 0, NSP_EVENT_DATUM};
            data++;
        }
        uint32_t id = site - NSP_SITE_OF(NSP_HOOK_ENTER);
        int64_t step = nsp_step_of(origin, record + data);
        if (id >= site_count || !sites[id].is_probe || sites[id].data != data ||
            sites[id].function == NSP_UNNAMED || step < last ||
            frame - (record[data].frame & NSP_RECORD_MASK) > deepest)
            break;
        *event = (struct nsp_event){(uint64_t)(step - last), sites[id].function, NSP_EVENT_PROBE};
        last = step;
        record += data + 1;
        event += data + 1;
    }
    *now = last;
    return (size_t)(record - first);
}

__attribute__((noinline)) const struct nsp_rt_record *
nsp_nester_take_plain(struct nsp_nester *nester, const struct nsp_rt_record *record,
                      const struct nsp_rt_record *end)
{
    struct nsp_nesting *nesting = nester->nesting;
    const struct nsp_site *sites = nesting->session->sites.items;
    const uint32_t site_count = (uint32_t)nesting->session->sites.count;
    const struct nsp_time_origin origin = {nesting->origin.stamp, 0,
                                           nesting->origin.steps_per_tick};
    struct nsp_call *top = &NSP_LAST(&nester->calls);
    /* Where -f leaves out the callers, most calls are outermost. */
    const struct nsp_call *plain_root = nsp_uses_other_stacks(nester) ? NULL : nester->calls.items;
    struct nsp_event *event = nesting->batch.items + nesting->batch.count;
    int64_t now = (int64_t)(nester->now - nesting->origin.step);
    for (; record < end; record++, event++) {
        __builtin_prefetch(record + 64); /* From another core's cache. */
        uint32_t site = NSP_LOAD(record->site);
        uint64_t below = top->frame - (record->frame & NSP_RECORD_MASK);
        uint32_t id = site - NSP_SITE_OF(NSP_HOOK_COUNT);
        if (id < site_count) {
            if (below - top->reach.least > top->reach.span || sites[id].function == NSP_UNNAMED)
                break;
            *event = (struct nsp_event){0, sites[id].function, NSP_EVENT_COUNT};
            continue;
        }
        int64_t step = nsp_step_of(origin, record);
        uint64_t gap = (uint64_t)(step - now);
        if (site == NSP_SITE_OF(NSP_HOOK_EXIT) || site == NSP_SITE_OF(NSP_HOOK_RETURNED)) {
            if (below || top->inherited || step < now)
                break;
            *event = (struct nsp_event){gap, 0, NSP_EVENT_LEAVE};
            while ((top--)->link == NSP_LINK_CHAIN)
                *++event =
                    (struct nsp_event){0, 0, top->inherited ? NSP_EVENT_SUSPEND : NSP_EVENT_CLOSE};
        } else if (site - NSP_SITE_OF(NSP_HOOK_ENTER) < site_count ||
                   site - NSP_SITE_OF(NSP_HOOK_ENTER_BY_JUMP) < site_count) {
            id = site & NSP_HOOK_ID_MASK;
            if (sites[id].function == NSP_UNNAMED || step < now)
                break;
            if (NSP_UNLIKELY(sites[id].is_probe)) {
                if (sites[id].data || below > deepest_probe(top, plain_root))
                    break;
                *event = (struct nsp_event){gap, sites[id].function, NSP_EVENT_PROBE};
                now = step;
                continue;
            }
            uint16_t link = NSP_LINK_NEAR;
            uint32_t base = top->base;
            if (NSP_UNLIKELY(top == plain_root) && nsp_hook_of(site) == NSP_HOOK_ENTER) {
                link = NSP_LINK_FAR;
                base = 1;
            } else if (below - top->reach.least > top->reach.span) {
                bool jumped = nsp_hook_of(site) == NSP_HOOK_ENTER_BY_JUMP ||
                              (top->jump && (top->jump & NSP_HOOK_ID_MASK) == sites[id].address);
                if (below || !jumped || !chain_can_grow(top))
                    break;
                top->jump = 0;
                link = NSP_LINK_CHAIN;
            }
            *event = (struct nsp_event){gap, sites[id].function, NSP_EVENT_ENTER};
            top[1] =
                (struct nsp_call){top->frame - below, sites[id].reach, id, base, 0, link, false};
            top++;
            if (NSP_UNLIKELY(record[-1].site == NSP_HOOK_DATUM))
                for (const struct nsp_rt_record *word = nsp_data_of(record); word < record; word++)
                    *++event = (struct nsp_event){word->frame, 0, NSP_EVENT_ARGUMENT};
        } else if (site == NSP_HOOK_DATUM) {
            int64_t later = now;
            size_t taken = take_probes(nesting, record, end, event, &later, top->frame,
                                       deepest_probe(top, plain_root));
            record += taken ? taken - 1 : 0;
            while (!taken && record + 1 < end && record[1].site == NSP_HOOK_DATUM)
                record++; /* They are left for the record that they precede. */
            event += (ptrdiff_t)taken - 1;
            now = later;
            continue;
        } else if (below || !is_jump(nsp_hook_of(site))) {
            break;
        } else if (nsp_hook_of(site) != NSP_HOOK_JUMP) {
            top->jump = site;
            *event = (struct nsp_event){0, 0, NSP_EVENT_TOUCH};
            continue;
        } else {
            if (step < now)
                break;
            top->jump = site;
            *event = (struct nsp_event){gap, 0, NSP_EVENT_TICK};
        }
        now = step;
    }
    nester->calls.count = (size_t)(top - nester->calls.items) + 1;
    nesting->batch.count = (size_t)(event - nesting->batch.items);
    nester->now = (uint64_t)now + nesting->origin.step;
    return record;
}

const struct nsp_rt_record *nsp_nester_take_plain_capture(struct nsp_nester *nester,
                                                          const struct nsp_rt_record *capture,
                                                          const struct nsp_rt_record *end)
{
    uint32_t site = NSP_LOAD(capture->site), id = site & NSP_HOOK_ID_MASK, words = 0;
    const struct nsp_rt_record *hook = capture + 1;
    if (nsp_hook_of(site) != NSP_HOOK_CAPTURE)
        return capture;
    for (;
         hook < end && NSP_LOAD(hook->site) == words + 1 && hook->time == (uint32_t)capture->frame;
         hook++)
        words++;
    bool is_result = id == (NSP_LAST(&nester->calls).site | NSP_HOOK_OF_RESULT);
    if (hook == end || words > NSP_MOST_VALUE_WORDS ||
        NSP_LOAD(hook->site) !=
            (is_result ? NSP_SITE_OF(NSP_HOOK_EXIT) : NSP_SITE_OF(NSP_HOOK_ENTER) | id) ||
        (hook->frame ^ capture->frame) & NSP_RECORD_MASK)
        return capture;
    int64_t start = nsp_step_of(nester->nesting->origin, capture);
    int64_t steps = nsp_step_of(nester->nesting->origin, hook) - start;
    if (start < (int64_t)nester->now || steps < 0)
        return capture;

    __builtin_prefetch(hook + 64);
    __builtin_prefetch(hook + 68);
    struct nsp_events *batch = &nester->nesting->batch;
    size_t before = batch->count;
    batch->items[batch->count++] = (struct nsp_event){(uint64_t)steps, 0, NSP_EVENT_PAUSE};
    for (uint32_t i = 1; is_result && i <= words; i++)
        batch->items[batch->count++] = (struct nsp_event){capture[i].frame, 0, NSP_EVENT_RESULT};
    nester->now += (uint64_t)steps;
    if (nsp_nester_take_plain(nester, hook, hook + 1) == hook) {
        nester->now -= (uint64_t)steps;
        batch->count = before;
        return capture;
    }
    for (uint32_t i = 1; !is_result && i <= words; i++)
        batch->items[batch->count++] = (struct nsp_event){capture[i].frame, 0, NSP_EVENT_ARGUMENT};
    return hook + 1;
}
