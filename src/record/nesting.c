#include "record/nesting.h"

#include "record/modules.h"

#pragma GCC optimize("no-tree-slp-vectorize")
#define SITE(kind) ((uint32_t)(kind) << NSP_HOOK_SHIFT)

enum {
    BATCH = 1024,
    LONG_GAP_NS = 500,
    DEEPEST_INHERITANCE = 1024
};

void nsp_nesting_init(struct nsp_nesting *nesting, struct nsp_session *session)
{
    nesting->session = session;
    nsp_nesting_keep_time(nesting);
}

void nsp_nesting_deinit(struct nsp_nesting *nesting)
{
    for (size_t i = 0; i < NSP_REMEMBERED_FORKS; i++)
        NSP_RELEASE(&nesting->forks[i].calls);
    NSP_RELEASE(&nesting->batch);
}

void nsp_nesting_keep_time(struct nsp_nesting *nesting)
{
    const uint64_t stride = UINT64_C(1) << 45;
    const struct nsp_tsc *tsc = &nesting->session->tsc;
    uint64_t ticks = (__builtin_ia32_rdtsc() - tsc->start.ticks) & -stride;
    ticks = (int64_t)ticks > 0 ? ticks - stride : 0;
    nesting->origin = (struct nsp_time_origin){(tsc->start.ticks + ticks - tsc->half_step) << 16,
                                               nsp_tsc_steps(tsc, ticks), tsc->steps_per_tick};
}

/* Before the origin's own if the record is from before the origin. */
static inline int64_t step_of(struct nsp_time_origin origin, const struct nsp_rt_record *record)
{
    uint64_t stamp = 0; /* With two bytes of the frame below it, as a fraction of a tick. */
    memcpy(&stamp, (const char *)record + 4, sizeof stamp);
    __int128 scaled = (__int128)(int64_t)(stamp - origin.stamp) * (int64_t)origin.steps_per_tick;
    return (int64_t)origin.step + (int64_t)(scaled >> 64);
}

static inline uint32_t kind_of(uint32_t site)
{
    return site >> NSP_HOOK_SHIFT;
}

static inline bool is_jump(uint32_t kind)
{
    return kind == NSP_HOOK_JUMP || kind == NSP_HOOK_JUMP_OUT || kind == NSP_HOOK_JUMP_AT_ONCE;
}

bool nsp_record_step(const struct nsp_nesting *nesting, const struct nsp_rt_record *record,
                     uint64_t *step)
{
    uint32_t kind = kind_of(NSP_LOAD(record->site));
    if (!kind || kind == NSP_HOOK_COUNT || kind == NSP_HOOK_JUMP_OUT ||
        kind == NSP_HOOK_JUMP_AT_ONCE || kind > NSP_HOOK_GONE)
        return false;
    int64_t signed_step = step_of(nesting->origin, record);
    *step = (uint64_t)NSP_MAX(signed_step, 0);
    return true;
}

void nsp_nester_flush(struct nsp_nester *nester)
{
    struct nsp_nesting *nesting = nester->nesting;
    if (nesting->deliver)
        nesting->deliver(nester, nesting->batch.items, nesting->batch.count);
    else
        nsp_track_append(nester->track, nesting->batch.items, nesting->batch.count);
    nesting->batch.count = 0;
}

void nsp_nester_emit(struct nsp_nester *nester, enum nsp_event_kind kind, uint64_t value,
                     uint32_t function)
{
    struct nsp_nesting *nesting = nester->nesting;
    if (nesting->batch.count >= BATCH)
        nsp_nester_flush(nester);
    NSP_PUSH(&nesting->batch, {value, function, kind});
}

/* A step before `now` takes no time. It comes from a hook that a signal handler overtook, or, if
 * the next is early too, from a CPU whose clock is behind: then the thread's time goes on from
 * there. */
static void advance(struct nsp_nester *nester, uint64_t step)
{
    if (step < nester->now && nester->behind_at == nester->now && step >= nester->behind)
        nester->now = nester->behind;
    if (step < nester->now) {
        nester->behind = step;
        nester->behind_at = nester->now;
        return;
    }
    nester->behind_at = 0;
    nester->untold += step - nester->now;
    nester->now = step;
}

void nsp_nester_tell_time(struct nsp_nester *nester)
{
    /* A record with no time of its own takes that of the next, unless that is a wait. */
    for (uint64_t step = 0; nester->ahead && nester->ahead < nester->ahead_end; nester->ahead++)
        if (nsp_record_step(nester->nesting, nester->ahead, &step)) {
            if (kind_of(nester->ahead->site) == NSP_HOOK_WAITED)
                step -= NSP_MIN(step, nsp_tsc_steps(&nester->nesting->session->tsc,
                                                    nester->ahead->frame & NSP_RECORD_MASK));
            advance(nester, NSP_MAX(step, nester->now));
            break;
        }
    nester->ahead = NULL;
    if (!nester->untold)
        return;
    nsp_nester_emit(nester, NSP_EVENT_ELAPSE, nester->untold, 0);
    nester->gap = nester->untold + nester->carried;
    nester->untold = 0;
}

static void emit_timed(struct nsp_nester *nester, enum nsp_event_kind kind, uint32_t function)
{
    nsp_nester_emit(nester, kind, nester->untold, function);
    nester->untold = 0;
}

void nsp_nester_close(struct nsp_nester *nester, bool seen)
{
    nsp_nester_tell_time(nester);
    if (nester->calls.items[--nester->calls.count].inherited)
        nsp_nester_emit(nester, NSP_EVENT_SUSPEND, 0, 0);
    else
        nsp_nester_emit(nester, seen ? NSP_EVENT_CLOSE : NSP_EVENT_CLOSE_UNSEEN,
                        seen ? 0 : nester->gap, 0);
}

static void push(struct nsp_nester *nester, struct nsp_call call, enum nsp_link link)
{
    bool starts_segment = link == NSP_LINK_FAR || link == NSP_LINK_FOREIGN;
    call.link = (uint16_t)link;
    call.base = starts_segment ? (uint32_t)nester->calls.count : NSP_LAST(&nester->calls).base;
    NSP_PUSH(&nester->calls, call);
}

void nsp_nester_resume(struct nsp_nester *nester, struct nsp_call call, enum nsp_link link,
                       uint64_t steps)
{
    nsp_nester_emit(nester, NSP_EVENT_RESUME, steps,
                    nester->nesting->session->sites.items[call.site].function);
    push(nester, call, link);
}

static bool is_innermost(const struct nsp_nester *nester, uint64_t frame)
{
    return NSP_LAST(&nester->calls).frame == frame;
}

/* Whether there is a call at `frame`, which is then the innermost. */
static bool reach(struct nsp_nester *nester, uint64_t frame, enum nsp_sighting sighting)
{
    if (!is_innermost(nester, frame))
        nsp_nester_go_to(nester, frame, sighting);
    return is_innermost(nester, frame);
}

static bool is_library_call(const struct nsp_nester *nester, uint32_t id)
{
    return nester->nesting->session->sites.items[id].is_library_call;
}

/* Whether the call is, or may be, running untraced code that has taken over its frame. */
static bool has_left(const struct nsp_nester *nester, const struct nsp_call *call)
{
    return call->jump || (call != nester->calls.items && is_library_call(nester, call->site));
}

/* If the capture in hand is that of function `id`. */
static void emit_values(struct nsp_nester *nester, enum nsp_event_kind kind, uint32_t id)
{
    const struct nsp_capture *capture = nester->capture;
    for (size_t i = 0; capture && capture->id == id && i < capture->count; i++)
        nsp_nester_emit(nester, kind, capture->words[i], 0);
}

/* A timed hook has seen the end of the call at `frame`, and of those that jumped to it. */
static void leave(struct nsp_nester *nester, uint64_t frame, enum nsp_sighting sighting)
{
    bool found = reach(nester, frame, sighting) && !NSP_LAST(&nester->calls).inherited;
    if (found)
        emit_values(nester, NSP_EVENT_RESULT, NSP_LAST(&nester->calls).site | NSP_HOOK_OF_RESULT);
    emit_timed(nester, found ? NSP_EVENT_LEAVE : NSP_EVENT_TICK, 0);
    nester->calls.count -= found;
    while (is_innermost(nester, frame))
        nsp_nester_close(nester, true);
}

static bool is_in_plt(const struct nsp_module *module, uint64_t bias, uint32_t target)
{
    NSP_EACH (plt, &module->elf->plt)
        if (((target - bias - plt->start) & NSP_HOOK_ID_MASK) < plt->end - plt->start)
            return true;
    return false;
}

static bool is_heap_function(const struct nsp_nester *nester, uint32_t id)
{
    const struct nsp_session *session = nester->nesting->session;
    const struct nsp_module *module = session->modules.items[session->sites.items[id].module];
    return module->heap_roles && module->heap_roles[id - module->first_id];
}

/* Whether `call` jumped to function `id`, rather than to untraced code that has since returned. */
static bool has_jumped_to(const struct nsp_nester *nester, const struct nsp_call *call, uint32_t id)
{
    const struct nsp_session *session = nester->nesting->session;
    if (!call->jump || nester->image >= session->images.count || is_library_call(nester, id) ||
        is_library_call(nester, call->site))
        return false;
    const struct nsp_module *from = session->modules.items[session->sites.items[call->site].module];
    const struct nsp_module *to = session->modules.items[session->sites.items[id].module];
    uint64_t start = to->functions.items[id - to->first_id].start;
    /* Before lazy binding, a jump's target is still in the PLT. libc reaches its own heap so. */
    bool may_bind = to != from || is_heap_function(nester, id) ||
                    (kind_of(call->jump) != NSP_HOOK_JUMP_OUT && !from->elf->interpreter);
    NSP_EACH (load, &session->images.items[nester->image].loads) {
        if (load->module == to->number && !((load->bias + start - call->jump) & NSP_HOOK_ID_MASK)) {
            session->sites.items[id].address = call->jump & NSP_HOOK_ID_MASK;
            return true;
        }
        if (load->module == from->number && may_bind && is_in_plt(from, load->bias, call->jump))
            return true;
    }
    return false;
}

/* If the function that jumps is in this chain already, go on from there: every caller-callee pair
 * still gets its count, and a tail-calling interpreter does not nest without bound. */
static void fold_cycle(struct nsp_nester *nester)
{
    size_t last = nester->calls.count - 1;
    const struct nsp_call *calls = nester->calls.items;
    for (size_t i = last; calls[i].link == NSP_LINK_CHAIN; i--)
        if (calls[i - 1].site == calls[last].site) {
            while (nester->calls.count > i)
                nsp_nester_close(nester, true);
            break;
        }
    NSP_LAST(&nester->calls).jump = 0;
}

/* Whether function `id`, which has the frame and return address of the innermost call, was reached
 * through the untraced code that this jumped to. If not, the same instruction has called again. */
static bool has_jumped_through(const struct nsp_nester *nester, uint32_t id)
{
    const struct nsp_call *called = &NSP_LAST(&nester->calls);
    bool in_library = is_library_call(nester, called->site);
    if (is_library_call(nester, id))
        return called->jump && !in_library;
    if (in_library && !called->jump) /* It was called, by an instruction that calls nothing else. */
        return true;
    if (kind_of(called->jump) != NSP_HOOK_JUMP_OUT)
        return false;
    bool stayed_in_module = !in_library && !(called->jump & NSP_HOOK_ID_MASK);
    while (called->link == NSP_LINK_CHAIN)
        called--;
    /* A traced caller would have seen the return. */
    bool caller_watches =
        called[-1].frame - called->frame - called[-1].reach.least <= called[-1].reach.span &&
        !is_library_call(nester, called[-1].site);
    /* An instruction that called something else does not call malloc or free next. */
    return called->site != id &&
           (stayed_in_module || caller_watches || is_heap_function(nester, id));
}

/* Makes the innermost call the caller of function `id`, whose frame is `frame`. */
static enum nsp_link find_caller(struct nsp_nester *nester, uint64_t frame, uint32_t id,
                                 bool by_jump)
{
    if (by_jump
            ? reach(nester, frame, NSP_SIGHTING_INSIDE)
            : is_innermost(nester, frame) && has_jumped_to(nester, &NSP_LAST(&nester->calls), id))
        return NSP_LINK_CHAIN;
    enum nsp_link link = nsp_nester_go_to(nester, frame, NSP_SIGHTING_ENTRY);
    while (is_innermost(nester, frame)) { /* It takes the place of one that has ended unseen. */
        link = NSP_LAST(&nester->calls).link;
        nsp_nester_close(nester, false);
    }
    return link;
}

static void hit_probe(struct nsp_nester *nester, struct nsp_site site, uint64_t frame)
{
    struct nsp_events *batch = &nester->nesting->batch;
    reach(nester, frame, NSP_SIGHTING_INSIDE);
    emit_timed(nester, NSP_EVENT_PROBE, site.function);
    NSP_RESERVE(batch, site.data);
    batch->count +=
        nsp_probe_data_take(&nester->data, frame, site.data, batch->items + batch->count);
}

static void enter(struct nsp_nester *nester, uint32_t kind, uint32_t id, uint64_t frame)
{
    struct nsp_session *session = nester->nesting->session;
    bool same_return = id & NSP_HOOK_SAME_RETURN;
    id &= ~(uint32_t)NSP_HOOK_SAME_RETURN;
    if (id >= session->sites.count) {
        nsp_recording_add_lost(session->recording, 1);
        return;
    }
    if (session->sites.items[id].function == NSP_UNNAMED)
        nsp_modules_name_site(session, id);
    struct nsp_site site = session->sites.items[id];
    if (site.is_probe) {
        hit_probe(nester, site, frame);
        return;
    }
    bool by_jump = kind == NSP_HOOK_ENTER_BY_JUMP || kind == NSP_HOOK_COUNT_AND_EXIT ||
                   (same_return && is_innermost(nester, frame) && has_jumped_through(nester, id));
    enum nsp_link link = find_caller(nester, frame, id, by_jump);
    if (kind == NSP_HOOK_ENTER || kind == NSP_HOOK_ENTER_BY_JUMP) {
        if (link == NSP_LINK_CHAIN)
            fold_cycle(nester);
        emit_timed(nester, NSP_EVENT_ENTER, site.function);
        emit_values(nester, NSP_EVENT_ARGUMENT, id);
        /* A library function that was reached by a jump has no hook where it returns. */
        uint32_t jump = site.is_library_call && same_return ? SITE(NSP_HOOK_JUMP_OUT) : 0;
        push(nester,
             (struct nsp_call){.frame = frame, .reach = site.reach, .site = id, .jump = jump},
             link);
        return;
    }
    nsp_nester_emit(nester, NSP_EVENT_COUNT, 0, site.function);
    if (kind == NSP_HOOK_COUNT_AND_EXIT) {
        leave(nester, frame, NSP_SIGHTING_INSIDE);
    } else if (link == NSP_LINK_CHAIN && !is_library_call(nester, NSP_LAST(&nester->calls).site) &&
               kind_of(NSP_LAST(&nester->calls).jump) != NSP_HOOK_JUMP_OUT) {
        nester->ahead = NULL; /* The jump's own time was a moment ago. */
        while (is_innermost(nester, frame))
            nsp_nester_close(nester, true);
    }
}

/* Takes out the `steps` before `step`, or those of them that no other record has passed. */
static void wait(struct nsp_nester *nester, uint64_t step, uint64_t steps)
{
    steps = NSP_MIN(steps, step > nester->now ? step - nester->now : 0);
    nester->now += steps;
    nsp_nester_emit(nester, NSP_EVENT_PAUSE, steps, 0);
    if (nester->captures.count) /* So that they are not taken out twice. */
        NSP_LAST(&nester->captures).start += steps;
}

/* A loop of counted leaves reads the clock only when it takes a new block. Telling the time then
 * keeps its calls spread over the timeline as they were. A short gap is better left whole, for the
 * hook that ends it to be charged by. */
static void wait_in_place(struct nsp_nester *nester, uint64_t step, uint64_t steps)
{
    uint64_t before = step - NSP_MIN(nester->now + steps, step);
    if (!nester->captures.count &&
        (double)before * nester->nesting->session->tsc.clock.step_ns >= LONG_GAP_NS) {
        nsp_nester_emit(nester, NSP_EVENT_ELAPSE, before, 0);
        nester->now += before;
        nester->carried += before;
    }
    wait(nester, step, steps);
    nester->carried_at = nester->now;
}

/* If a timed record at `frame` ends a capture, takes that in hand and its time out. */
static void end_capture(struct nsp_nester *nester, uint32_t kind, uint64_t frame, uint64_t step)
{
    bool may_end = kind == NSP_HOOK_ENTER || kind == NSP_HOOK_ENTER_BY_JUMP ||
                   kind == NSP_HOOK_EXIT || kind == NSP_HOOK_RETURNED;
    nester->capture =
        may_end && nester->captures.count ? nsp_captures_take(&nester->captures, frame) : NULL;
    if (nester->capture)
        wait(nester, step, step - NSP_MIN(step, nester->capture->start));
}

static void remember_fork(struct nsp_nester *nester, uint32_t lineage)
{
    struct nsp_fork *fork = &nester->nesting->forks[lineage % NSP_REMEMBERED_FORKS];
    fork->lineage = lineage;
    fork->calls.count = 0;
    for (size_t i = 1; i < NSP_MIN(nester->calls.count, DEEPEST_INHERITANCE); i++)
        NSP_PUSH(&fork->calls, nester->calls.items[i]);
}

bool nsp_nester_inherit(struct nsp_nester *nester, uint32_t lineage)
{
    struct nsp_fork *fork = &nester->nesting->forks[lineage % NSP_REMEMBERED_FORKS];
    if (fork->lineage != lineage)
        return false;
    NSP_EACH (call, &fork->calls) {
        call->inherited = true;
        nsp_nester_resume(nester, *call, call->link, 0);
    }
    nsp_nester_flush(nester);
    NSP_RELEASE(&fork->calls);
    return true;
}

static void take_any(struct nsp_nester *nester, const struct nsp_rt_record *shared,
                     const struct nsp_rt_record *end)
{
    struct nsp_rt_record record = *shared;
    uint32_t kind = kind_of(record.site);
    uint32_t id = record.site & NSP_HOOK_ID_MASK;
    uint64_t frame = record.frame & NSP_RECORD_MASK;
    uint64_t step = 0;
    bool timed = nsp_record_step(nester->nesting, &record, &step);
    nester->carried = nester->carried_at == nester->now ? nester->carried : 0;
    end_capture(nester, kind, frame, step);
    nester->gap = nester->carried;
    nester->ahead = timed ? NULL : shared + 1;
    nester->ahead_end = end;
    if (timed && kind != NSP_HOOK_WAITED)
        advance(nester, step);
    switch (kind) {
    case NSP_HOOK_ENTER:
    case NSP_HOOK_ENTER_BY_JUMP:
    case NSP_HOOK_COUNT:
    case NSP_HOOK_COUNT_AND_EXIT:
        enter(nester, kind, id, frame);
        break;
    case NSP_HOOK_EXIT:
    case NSP_HOOK_RETURNED:
        leave(nester, frame, kind == NSP_HOOK_EXIT ? NSP_SIGHTING_INSIDE : NSP_SIGHTING_RETURN);
        break;
    case NSP_HOOK_JUMP:
    case NSP_HOOK_JUMP_OUT:
    case NSP_HOOK_JUMP_AT_ONCE:
        if (reach(nester, frame, NSP_SIGHTING_INSIDE))
            NSP_LAST(&nester->calls).jump = record.site;
        if (timed)
            emit_timed(nester, NSP_EVENT_TICK, 0);
        else
            nsp_nester_emit(nester, NSP_EVENT_TOUCH, 0, 0);
        break;
    case NSP_HOOK_GONE:
        /* The frame may be a later call's by now. */
        for (bool left = has_left(nester, &NSP_LAST(&nester->calls));
             left && is_innermost(nester, frame);)
            nsp_nester_close(nester, false);
        emit_timed(nester, NSP_EVENT_TICK, 0);
        break;
    case NSP_HOOK_SWITCH:
        nsp_nester_emit(nester, NSP_EVENT_TOUCH, 0, 0);
        break;
    case NSP_HOOK_WAITED:
        wait_in_place(nester, step, nsp_tsc_steps(&nester->nesting->session->tsc, frame));
        break;
    case NSP_HOOK_FORK:
        remember_fork(nester, id);
        break;
    case NSP_HOOK_END:
        nester->ended = true;
        nester->process_ended = id;
        break;
    default:
        if (record.site == NSP_HOOK_DATUM) {
            nsp_probe_data_add(&nester->data, &record);
            nsp_nester_emit(nester, NSP_EVENT_TOUCH, 0, 0);
        } else { /* A word whose capture was given up, or the program has scribbled on it. */
            nsp_recording_add_lost(nester->nesting->session->recording, 1);
        }
    }
    nester->switching = kind == NSP_HOOK_SWITCH || (nester->switching && kind == NSP_HOOK_WAITED);
    nester->ahead = NULL;
    nsp_nester_tell_time(nester);
}

/* Whether the function at `top` is not already in the chain of tail jumps that led to it. */
static inline bool chain_can_grow(const struct nsp_call *top)
{
    for (const struct nsp_call *call = top; call->link == NSP_LINK_CHAIN; call--)
        if (call[-1].site == top->site)
            return false;
    return true;
}

/* Takes the records that concern the innermost call in the plainest way, as nearly all do, just as
 * take_any would. Returns the first that does not. */
__attribute__((noinline)) static const struct nsp_rt_record *
take_plain(struct nsp_nester *nester, const struct nsp_rt_record *record,
           const struct nsp_rt_record *end)
{
    struct nsp_nesting *nesting = nester->nesting;
    const struct nsp_site *sites = nesting->session->sites.items;
    const uint32_t site_count = (uint32_t)nesting->session->sites.count;
    const struct nsp_time_origin origin = {nesting->origin.stamp, 0,
                                           nesting->origin.steps_per_tick};
    struct nsp_call *top = &NSP_LAST(&nester->calls);
    /* Where -f leaves out the callers, most calls are outermost. */
    const struct nsp_call *plain_root =
        nester->family->switches || nester->family->parking.tree ? NULL : nester->calls.items;
    struct nsp_event *event = nesting->batch.items + nesting->batch.count;
    int64_t now = (int64_t)(nester->now - nesting->origin.step);
    for (; record < end; record++, event++) {
        __builtin_prefetch(record + 64); /* From another core's cache. */
        uint32_t site = NSP_LOAD(record->site);
        uint64_t below = top->frame - (record->frame & NSP_RECORD_MASK);
        uint32_t id = site - SITE(NSP_HOOK_COUNT);
        if (id < site_count) {
            if (below - top->reach.least > top->reach.span || sites[id].function == NSP_UNNAMED)
                break;
            *event = (struct nsp_event){0, sites[id].function, NSP_EVENT_COUNT};
            continue;
        }
        int64_t step = step_of(origin, record);
        uint64_t gap = (uint64_t)(step - now);
        if (site == SITE(NSP_HOOK_EXIT) || site == SITE(NSP_HOOK_RETURNED)) {
            if (below || top->inherited || step < now)
                break;
            *event = (struct nsp_event){gap, 0, NSP_EVENT_LEAVE};
            while ((top--)->link == NSP_LINK_CHAIN)
                *++event =
                    (struct nsp_event){0, 0, top->inherited ? NSP_EVENT_SUSPEND : NSP_EVENT_CLOSE};
        } else if (site - SITE(NSP_HOOK_ENTER) < site_count ||
                   site - SITE(NSP_HOOK_ENTER_BY_JUMP) < site_count) {
            id = site & NSP_HOOK_ID_MASK;
            if (sites[id].function == NSP_UNNAMED || step < now)
                break;
            if (NSP_UNLIKELY(sites[id].is_probe)) {
                /* With one stack, any depth of untraced code may lie in between. */
                if (below >
                    (plain_root ? top->frame : (uint64_t)top->reach.least + top->reach.span))
                    break;
                *event = (struct nsp_event){gap, sites[id].function, NSP_EVENT_PROBE};
                event +=
                    nsp_probe_data_take(&nester->data, record->frame, sites[id].data, event + 1);
                now = step;
                continue;
            }
            uint16_t link = NSP_LINK_NEAR;
            uint32_t base = top->base;
            if (NSP_UNLIKELY(top == plain_root) && kind_of(site) == NSP_HOOK_ENTER) {
                link = NSP_LINK_FAR;
                base = 1;
            } else if (below - top->reach.least > top->reach.span) {
                bool jumped = kind_of(site) == NSP_HOOK_ENTER_BY_JUMP ||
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
        } else if (site == NSP_HOOK_DATUM) {
            nsp_probe_data_add(&nester->data, record);
            *event = (struct nsp_event){0, 0, NSP_EVENT_TOUCH};
            continue;
        } else if (below || !is_jump(kind_of(site))) {
            break;
        } else if (kind_of(site) != NSP_HOOK_JUMP) {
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

/* Takes a capture that nothing has interrupted, with the plain entry or exit that ends it, just as
 * take_values and take_any would. Returns the record after them, or `capture` if they are not that.
 */
static const struct nsp_rt_record *take_plain_capture(struct nsp_nester *nester,
                                                      const struct nsp_rt_record *capture,
                                                      const struct nsp_rt_record *end)
{
    uint32_t site = NSP_LOAD(capture->site), id = site & NSP_HOOK_ID_MASK, words = 0;
    const struct nsp_rt_record *hook = capture + 1;
    if (kind_of(site) != NSP_HOOK_CAPTURE)
        return capture;
    for (;
         hook < end && NSP_LOAD(hook->site) == words + 1 && hook->time == (uint32_t)capture->frame;
         hook++)
        words++;
    bool is_result = id == (NSP_LAST(&nester->calls).site | NSP_HOOK_OF_RESULT);
    if (hook == end || words > NSP_MOST_VALUE_WORDS ||
        NSP_LOAD(hook->site) != (is_result ? SITE(NSP_HOOK_EXIT) : SITE(NSP_HOOK_ENTER) | id) ||
        (hook->frame ^ capture->frame) & NSP_RECORD_MASK)
        return capture;
    int64_t start = step_of(nester->nesting->origin, capture);
    int64_t steps = step_of(nester->nesting->origin, hook) - start;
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
    if (take_plain(nester, hook, hook + 1) == hook) {
        nester->now -= (uint64_t)steps;
        batch->count = before;
        return capture;
    }
    for (uint32_t i = 1; !is_result && i <= words; i++)
        batch->items[batch->count++] = (struct nsp_event){capture[i].frame, 0, NSP_EVENT_ARGUMENT};
    return hook + 1;
}

/* Takes the records that begin a capture or add to one. Returns the first that does not. */
static const struct nsp_rt_record *take_values(struct nsp_nester *nester,
                                               const struct nsp_rt_record *record,
                                               const struct nsp_rt_record *end)
{
    for (uint32_t site; record < end && (site = NSP_LOAD(record->site)); record++) {
        __builtin_prefetch(record + 64);
        int64_t step =
            kind_of(site) == NSP_HOOK_CAPTURE ? step_of(nester->nesting->origin, record) : 0;
        if (kind_of(site) == NSP_HOOK_CAPTURE)
            nsp_captures_begin(&nester->captures, record->frame & NSP_RECORD_MASK,
                               site & NSP_HOOK_ID_MASK, (uint64_t)NSP_MAX(step, 0));
        else if (kind_of(site) != NSP_HOOK_WORD || !nsp_captures_add(&nester->captures, record))
            break;
    }
    return record;
}

size_t nsp_nester_feed(struct nsp_nester *nester, const struct nsp_rt_record *records, size_t count)
{
    const struct nsp_rt_record *record = records;
    const struct nsp_rt_record *end = records + count;
    while (!nester->ended) {
        /* A record makes one event, and one more for each call that it closes by a chain or
         * datum that it takes. */
        if (nester->nesting->batch.count >= BATCH)
            nsp_nester_flush(nester);
        NSP_RESERVE(&nester->nesting->batch,
                    (size_t)(end - record) * 2 + nester->calls.count + NSP_HELD_DATA);
        /* And it opens at most one call. Room grows with use, so that an idle thread has little. */
        size_t room = NSP_MIN((size_t)(end - record), nester->taken / 64 + 16);
        NSP_RESERVE(&nester->calls, room);
        bool is_plain = !nester->switching && !nester->captures.count;
        const struct nsp_rt_record *stop =
            is_plain ? take_plain(nester, record, record + room) : record;
        nester->taken += (size_t)(stop - record);
        record = stop;
        if (record == end || !NSP_LOAD(record->site))
            break;
        /* Each may open a call, for which there must be room. */
        while (is_plain && record < end && nester->calls.count < nester->calls.capacity) {
            const struct nsp_rt_record *next = take_plain_capture(nester, record, end);
            is_plain = next != record;
            record = next;
        }
        if (record == stop)
            record = take_values(nester, stop, end);
        if (record == stop)
            take_any(nester, record++, end);
    }
    nsp_nester_flush(nester);
    return (size_t)(record - records);
}

void nsp_nester_init(struct nsp_nester *nester, struct nsp_nesting *nesting,
                     struct nsp_family *family, struct nsp_track *track, uint32_t image,
                     uint64_t step)
{
    *nester = (struct nsp_nester){
        .nesting = nesting, .family = family, .track = track, .image = image, .now = step};
    NSP_PUSH(&nester->calls, {.frame = UINT64_MAX});
    NSP_PUSH(&family->members, nester);
}

void nsp_nester_finish(struct nsp_nester *nester, uint64_t step, uint64_t doubt)
{
    nester->carried = nester->carried_at == nester->now ? nester->carried : 0;
    if (nester->calls.count > 1)
        advance(nester, NSP_MAX(step, nester->now));
    nsp_nester_tell_time(nester);
    if (nester->ended && !nester->process_ended) /* Another thread may go on with them. */
        nsp_nester_park_foreign(nester);
    /* A call that left by a jump may have ended at any time since. */
    bool jumped = NSP_LAST(&nester->calls).jump;
    uint64_t jumped_frame = NSP_LAST(&nester->calls).frame;
    uint64_t gap = nester->gap;
    while (nester->calls.count > 1) {
        nester->gap = jumped && is_innermost(nester, jumped_frame) ? gap : NSP_MIN(doubt, gap);
        nsp_nester_close(nester, !nester->gap);
    }
    nsp_nester_flush(nester);
    NSP_RELEASE(&nester->calls);
    NSP_RELEASE(&nester->captures);
    struct nsp_family *family = nester->family;
    for (size_t i = family->members.count; i-- > 0;)
        if (family->members.items[i] == nester) {
            family->members.items[i] = family->members.items[--family->members.count];
            break;
        }
}
