#include "record/drain/loop_spans.h"

#include "record/drain/nester_parts.h"
#include "record/sites/modules.h"

enum {
    DEEPEST_NEST = 64,
    /* What an iteration's `inc` may cost, if the loop waits for it: about six cycles. */
    ITERATION_NS = 2,
    FEW_ITERATIONS = 16, /* The error of their loop's two hooks covers them. */
};

static bool is_loop(const struct nsp_nester *nester, const struct nsp_call *call)
{
    return call != nester->calls.items && nsp_site_of(nester, call->site)->is_loop;
}

/* Whether `call` is function `host`'s, or one of its loops. */
static bool belongs_to(const struct nsp_nester *nester, const struct nsp_call *call, uint32_t host)
{
    return call != nester->calls.items &&
           (is_loop(nester, call) ? nsp_site_of(nester, call->site)->host : call->site) == host;
}

/* Its frame need not be set up yet, so any distance up to its full size will do. */
static bool is_running(const struct nsp_call *call, uint64_t frame)
{
    return call->frame - frame - 1 < (uint64_t)call->reach.least + call->reach.span;
}

static void end_callees(struct nsp_nester *nester, uint64_t frame)
{
    nsp_nester_go_to(nester, frame, NSP_SIGHTING_INSIDE);
    while (nsp_is_innermost(nester, frame))
        nsp_nester_close(nester, false);
}

void nsp_loops_find_host(struct nsp_nester *nester, uint32_t id, uint64_t frame)
{
    const struct nsp_call *top = &NSP_LAST(&nester->calls);
    if (!is_running(top, frame) || !belongs_to(nester, top, nsp_site_of(nester, id)->host))
        end_callees(nester, frame);
}

static inline uint64_t *iterations_at(struct nsp_nester *nester, size_t depth)
{
    while (nester->iterations.count <= depth)
        NSP_PUSH(&nester->iterations, 0);
    return &nester->iterations.items[depth];
}

void nsp_loops_add_iterations(struct nsp_nester *nester, uint64_t iterations)
{
    for (size_t depth = nester->calls.count; iterations && depth-- > 0;)
        if (is_loop(nester, &nester->calls.items[depth])) {
            *iterations_at(nester, depth) += iterations;
            return;
        }
}

void nsp_loops_tell_iterations(struct nsp_nester *nester)
{
    if (!is_loop(nester, &NSP_LAST(&nester->calls)))
        return;
    uint64_t *iterations = iterations_at(nester, nester->calls.count - 1);
    double steps = (double)*iterations * ITERATION_NS / nester->nesting->session->tsc.clock.step_ns;
    if (*iterations >= FEW_ITERATIONS && steps < 0x1p50)
        nsp_nester_emit(nester, NSP_EVENT_ERROR,
                        nsp_to_zigzag((uint64_t)steps * NSP_STEP_FRACTIONS), 0);
    nsp_nester_emit(nester, NSP_EVENT_ITERATIONS, *iterations, 0);
    *iterations = 0;
}

/* The count lies where a timed record has its time. */
static uint64_t count_of(const struct nsp_rt_record *record)
{
    return record->frame >> 48 | (uint64_t)record->time << 16;
}

void nsp_loops_take_count(struct nsp_nester *nester, const struct nsp_rt_record *record)
{
    uint64_t frame = record->frame & NSP_RECORD_MASK;
    if (record->site == NSP_HOOK_ITERATIONS && !is_running(&NSP_LAST(&nester->calls), frame))
        end_callees(nester, frame);
    nsp_loops_add_iterations(nester, count_of(record));
    nsp_nester_emit(nester, NSP_EVENT_TOUCH, 0, 0);
}

/* Takes a move into the next loop in, or out of the innermost. False if it is anything else. */
static inline bool take_plain_move(struct nsp_nester *nester, const struct nsp_rt_record *record,
                                   uint32_t id)
{
    const struct nsp_call *top = &NSP_LAST(&nester->calls);
    const struct nsp_site *from = nsp_site_of(nester, top->site), *to = nsp_site_of(nester, id);
    int64_t gap = nsp_step_of(nester->nesting->origin, record) - (int64_t)nester->now;
    if (!to->is_inside || gap < 0 || top->inherited ||
        to->host != (from->is_loop ? from->host : top->site))
        return false;
    struct nsp_events *batch = &nester->nesting->batch;
    if (to->is_loop && to->outer == (from->is_loop ? top->site : 0)) {
        if (to->function == NSP_UNNAMED)
            return false;
        batch->items[batch->count++] =
            (struct nsp_event){(uint64_t)gap, to->function, NSP_EVENT_ENTER};
        NSP_PUSH(&nester->calls, {.frame = top->frame - !from->is_loop,
                                  .reach = top->reach,
                                  .site = id,
                                  .base = top->base});
    } else if (from->is_loop && from->outer == (to->is_loop ? id : 0)) {
        uint64_t *iterations = iterations_at(nester, nester->calls.count - 1);
        if (*iterations >= FEW_ITERATIONS)
            return false;
        batch->items[batch->count++] = (struct nsp_event){*iterations, 0, NSP_EVENT_ITERATIONS};
        batch->items[batch->count++] = (struct nsp_event){(uint64_t)gap, 0, NSP_EVENT_LEAVE};
        *iterations = 0;
        nester->calls.count--;
    } else {
        return false;
    }
    nester->now += (uint64_t)gap;
    return true;
}

const struct nsp_rt_record *nsp_loops_take_plain(struct nsp_nester *nester,
                                                 const struct nsp_rt_record *record,
                                                 const struct nsp_rt_record *end)
{
    struct nsp_events *batch = &nester->nesting->batch;
    NSP_RESERVE(batch, 2 * (size_t)(end - record));
    for (; record < end && nester->calls.count > 1; record++) {
        __builtin_prefetch(record + 64);
        const struct nsp_call *top = &NSP_LAST(&nester->calls);
        uint32_t site = NSP_LOAD(record->site), id = site - NSP_SITE_OF(NSP_HOOK_RETURNED);
        if (!is_running(top, record->frame & NSP_RECORD_MASK))
            break;
        if (site == NSP_HOOK_ITERATIONS && is_loop(nester, top)) {
            *iterations_at(nester, nester->calls.count - 1) += count_of(record);
            batch->items[batch->count++] = (struct nsp_event){0, 0, NSP_EVENT_TOUCH};
        } else if (!id || id >= nester->nesting->session->sites.count ||
                   !take_plain_move(nester, record, id)) {
            break;
        }
    }
    return record;
}

static void open_loop(struct nsp_nester *nester, uint32_t id, uint64_t frame)
{
    struct nsp_session *session = nester->nesting->session;
    if (session->sites.items[id].function == NSP_UNNAMED)
        nsp_modules_name_site(session, id);
    uint32_t host = nsp_site_of(nester, id)->host;
    const struct nsp_call *top = &NSP_LAST(&nester->calls);
    struct nsp_call loop = {.reach = nsp_site_of(nester, host)->reach, .site = id};
    loop.frame = top->frame - !is_loop(nester, top);
    /* The recording began in mid-function, or another function has jumped there. Then the stack
     * pointer stands in for the frame. */
    if (!belongs_to(nester, top, host)) {
        loop.frame = NSP_MIN(loop.frame, frame + sizeof frame + 1);
        loop.reach.least = 1;
    }
    nsp_nester_emit_timed(nester, NSP_EVENT_ENTER, session->sites.items[id].function);
    nsp_nester_push(nester, loop, top == nester->calls.items ? NSP_LINK_FAR : NSP_LINK_NEAR);
}

void nsp_loops_go_to(struct nsp_nester *nester, uint32_t id, uint64_t frame)
{
    struct nsp_session *session = nester->nesting->session;
    if (id >= session->sites.count || !session->sites.items[id].is_inside) {
        nsp_nester_note_unknown_site(nester);
        return;
    }
    nsp_loops_find_host(nester, id, frame);
    const struct nsp_site *place = nsp_site_of(nester, id);
    uint32_t missing[DEEPEST_NEST]; /* From the innermost loop outwards. */
    size_t count = 0;
    for (uint32_t loop = place->is_loop ? id : 0; loop && count < DEEPEST_NEST;
         loop = nsp_site_of(nester, loop)->outer)
        missing[count++] = loop;

    bool told = false;
    for (const struct nsp_call *top;
         is_loop(nester, top = &NSP_LAST(&nester->calls)) && belongs_to(nester, top, place->host);
         told = true) {
        size_t open = 0;
        while (open < count && missing[open] != top->site)
            open++;
        if (open < count) {
            count = open;
            break;
        }
        if (told || top->inherited) {
            nsp_nester_close(nester, true);
            continue;
        }
        nsp_loops_tell_iterations(nester);
        nsp_nester_emit_timed(nester, NSP_EVENT_LEAVE, 0);
        nester->calls.count--;
    }
    if (!told && !count)
        nsp_nester_emit_timed(nester, NSP_EVENT_TICK, 0);
    while (count)
        open_loop(nester, missing[--count], frame);
}

struct nsp_call *nsp_loops_host_at(struct nsp_nester *nester, uint64_t frame)
{
    struct nsp_call *call = &NSP_LAST(&nester->calls);
    while (call->frame == frame - 1 && is_loop(nester, call))
        call--;
    return call->frame == frame ? call : NULL;
}

void nsp_loops_leave(struct nsp_nester *nester, uint64_t frame, bool seen)
{
    while (nsp_is_innermost(nester, frame - 1) && is_loop(nester, &NSP_LAST(&nester->calls)))
        nsp_nester_close(nester, seen);
}
