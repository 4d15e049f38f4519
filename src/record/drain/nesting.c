#include "record/drain/nesting.h"

#include "record/drain/loop_spans.h"
#include "record/drain/nester_parts.h"
#include "record/drain/spans.h"
#include "record/sites/modules.h"

#ifndef __clang__
#pragma GCC optimize("no-tree-slp-vectorize")
#endif

enum {
    BATCH = 1024,
    DEEPEST_INHERITANCE = 1024,
    /* In all threads. Past that, those with more than their share start afresh. */
    MOST_OPEN_CALLS = 1 << 22,
    FAIR_DEPTH = MOST_OPEN_CALLS / NSP_RT_THREADS,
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
    nsp_adapter_texts_deinit(&nesting->texts);
    NSP_RELEASE(&nesting->batch);
}

void nsp_nester_flush(struct nsp_nester *nester)
{
    struct nsp_nesting *nesting = nester->nesting;
    nsp_nester_check_time(nester);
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

void nsp_nester_emit_timed(struct nsp_nester *nester, enum nsp_event_kind kind, uint32_t function)
{
    nsp_nester_emit(nester, kind, nester->untold, function);
    nester->untold = 0;
}

void nsp_nester_close(struct nsp_nester *nester, bool seen)
{
    nsp_nester_tell_time(nester);
    nsp_loops_tell_iterations(nester);
    if (nester->calls.items[--nester->calls.count].inherited)
        nsp_nester_emit(nester, NSP_EVENT_SUSPEND, 0, 0);
    else
        nsp_nester_emit(nester, seen ? NSP_EVENT_CLOSE : NSP_EVENT_CLOSE_UNSEEN,
                        seen ? 0 : nester->gap, 0);
}

void nsp_nester_suspend(struct nsp_nester *nester, size_t first)
{
    for (; nester->calls.count > first; nester->calls.count--) {
        nsp_loops_tell_iterations(nester);
        nsp_nester_emit(nester, NSP_EVENT_SUSPEND, 0, 0);
    }
}

void nsp_nester_push(struct nsp_nester *nester, struct nsp_call call, enum nsp_link link)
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
    nsp_nester_push(nester, call, link);
}

/* Whether there is a call at `frame`, which is then the innermost. */
static bool reach(struct nsp_nester *nester, uint64_t frame, enum nsp_sighting sighting)
{
    if (!nsp_is_innermost(nester, frame))
        nsp_nester_go_to(nester, frame, sighting);
    return nsp_is_innermost(nester, frame);
}

/* Whether the call is, or may be, running untraced code that has taken over its frame. */
static bool has_left(const struct nsp_nester *nester, const struct nsp_call *call)
{
    return call->jump ||
           (call != nester->calls.items && nsp_site_is_library_call(nester, call->site));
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
    nsp_nester_emit_timed(nester, found ? NSP_EVENT_LEAVE : NSP_EVENT_TICK, 0);
    nester->calls.count -= found;
    while (nsp_is_innermost(nester, frame))
        nsp_nester_close(nester, true);
}

/* Makes the innermost call the caller of function `id`, whose frame is `frame`. */
static enum nsp_link find_caller(struct nsp_nester *nester, uint64_t frame, uint32_t id,
                                 bool by_jump)
{
    if (by_jump ? reach(nester, frame, NSP_SIGHTING_INSIDE)
                : nsp_is_innermost(nester, frame) &&
                      nsp_has_jumped_to(nester, &NSP_LAST(&nester->calls), id))
        return NSP_LINK_CHAIN;
    enum nsp_link link = nsp_nester_go_to(nester, frame, NSP_SIGHTING_ENTRY);
    while (nsp_is_innermost(nester, frame)) { /* It takes the place of one that has ended unseen. */
        link = NSP_LAST(&nester->calls).link;
        nsp_nester_close(nester, false);
    }
    return link;
}

void nsp_nester_emit_data(struct nsp_nester *nester, enum nsp_event_kind kind,
                          const struct nsp_rt_record *shared, size_t skipped)
{
    for (const struct nsp_rt_record *datum = nsp_data_of(shared) + skipped; datum < shared; datum++)
        NSP_PUSH(&nester->nesting->batch, {datum->frame, 0, kind});
}

void nsp_nester_note_unknown_site(const struct nsp_nester *nester)
{
    struct nsp_session *session = nester->nesting->session;
    if (session->pool.is_lossy) /* A thread may have stood in an earlier recording's trampoline. */
        nsp_recording_add_lost(session->recording, 1);
    else
        nsp_session_note_damage(session, 1);
}

static void enter(struct nsp_nester *nester, const struct nsp_rt_record *shared, uint32_t kind,
                  uint32_t id, uint64_t frame)
{
    struct nsp_session *session = nester->nesting->session;
    bool same_return = id & NSP_HOOK_SAME_RETURN;
    id &= ~(uint32_t)NSP_HOOK_SAME_RETURN;
    if (id >= session->sites.count) {
        nsp_nester_note_unknown_site(nester);
        return;
    }
    if (session->sites.items[id].data == NSP_SPAN_DATA) {
        nsp_spans_take(nester, shared, id, frame);
        return;
    }
    if (session->sites.items[id].function == NSP_UNNAMED)
        nsp_modules_name_site(session, id);
    struct nsp_site site = session->sites.items[id];
    if (site.is_probe) {
        if (!nsp_loops_host_at(nester, frame))
            reach(nester, frame, NSP_SIGHTING_INSIDE);
        nsp_nester_emit_timed(nester, NSP_EVENT_PROBE, site.function);
        nsp_nester_emit_data(nester, NSP_EVENT_DATUM, shared, 0);
        return;
    }
    if (site.is_inside) { /* A block. */
        nsp_loops_find_host(nester, id, frame);
        nsp_nester_emit(nester, NSP_EVENT_COUNT, 0, site.function);
        return;
    }
    nsp_loops_leave(nester, frame,
                    kind == NSP_HOOK_ENTER_BY_JUMP || kind == NSP_HOOK_COUNT_AND_EXIT);
    bool by_jump =
        kind == NSP_HOOK_ENTER_BY_JUMP || kind == NSP_HOOK_COUNT_AND_EXIT ||
        (same_return && nsp_is_innermost(nester, frame) && nsp_has_jumped_through(nester, id));
    enum nsp_link link = find_caller(nester, frame, id, by_jump);
    if (kind == NSP_HOOK_ENTER || kind == NSP_HOOK_ENTER_BY_JUMP) {
        if (link == NSP_LINK_CHAIN)
            nsp_fold_cycle(nester);
        nsp_nester_emit_timed(nester, NSP_EVENT_ENTER, site.function);
        emit_values(nester, NSP_EVENT_ARGUMENT, id);
        nsp_nester_emit_data(nester, NSP_EVENT_ARGUMENT, shared, 0);
        /* A library function that was reached by a jump has no hook where it returns. */
        uint32_t jump = site.is_library_call && same_return ? NSP_SITE_OF(NSP_HOOK_JUMP_OUT) : 0;
        nsp_nester_push(
            nester,
            (struct nsp_call){.frame = frame, .reach = site.reach, .site = id, .jump = jump}, link);
        return;
    }
    nsp_nester_emit(nester, NSP_EVENT_COUNT, 0, site.function);
    if (kind == NSP_HOOK_COUNT_AND_EXIT) {
        leave(nester, frame, NSP_SIGHTING_INSIDE);
    } else if (link == NSP_LINK_CHAIN &&
               !nsp_site_is_library_call(nester, NSP_LAST(&nester->calls).site) &&
               nsp_hook_of(NSP_LAST(&nester->calls).jump) != NSP_HOOK_JUMP_OUT) {
        nester->ahead = NULL; /* The jump's own time was a moment ago. */
        while (nsp_is_innermost(nester, frame))
            nsp_nester_close(nester, true);
    }
}

/* If a timed record at `frame` ends a capture, takes that in hand and its time out. */
static void end_capture(struct nsp_nester *nester, uint32_t kind, uint64_t frame, uint64_t step)
{
    bool may_end = kind == NSP_HOOK_ENTER || kind == NSP_HOOK_ENTER_BY_JUMP ||
                   kind == NSP_HOOK_EXIT || kind == NSP_HOOK_RETURNED;
    nester->capture =
        may_end && nester->captures.count ? nsp_captures_take(&nester->captures, frame) : NULL;
    if (nester->capture)
        nsp_nester_wait(nester, step, step - NSP_MIN(step, nester->capture->start));
}

static void remember_fork(struct nsp_nester *nester, uint32_t lineage)
{
    struct nsp_fork *fork = &nester->nesting->forks[lineage % NSP_REMEMBERED_FORKS];
    fork->lineage = lineage;
    fork->pid = nester->pid;
    fork->calls.count = 0;
    for (size_t i = 1; i < NSP_MIN(nester->calls.count, DEEPEST_INHERITANCE); i++)
        NSP_PUSH(&fork->calls, nester->calls.items[i]);
}

bool nsp_nester_inherit(struct nsp_nester *nester, uint32_t lineage)
{
    struct nsp_fork *fork = &nester->nesting->forks[lineage % NSP_REMEMBERED_FORKS];
    if (fork->lineage != lineage)
        return false;
    nester->parent_pid = fork->pid;
    NSP_EACH (call, &fork->calls) {
        call->inherited = true;
        nsp_nester_resume(nester, *call, call->link, 0);
    }
    nsp_nester_flush(nester);
    NSP_RELEASE(&fork->calls);
    return true;
}

void nsp_nester_cut(struct nsp_nester *nester, uint64_t step)
{
    if (nester->calls.count > 1)
        nsp_nester_advance(nester, NSP_MAX(step, nester->now));
    nsp_nester_tell_time(nester);
    nsp_nester_suspend(nester, 1);
    nester->captures.count = 0;
}

/* Any open call may have ended meanwhile, and another have taken its frame. */
static void resume_after_loss(struct nsp_nester *nester, uint64_t step)
{
    if (nester->nesting->lose)
        nester->nesting->lose(nester, nester->now, NSP_MAX(step, nester->now));
    nsp_nester_cut(nester, nester->now);
    nsp_nester_advance(nester, step);
}

/* Whether a hook could have written that. Ids of functions are checked where they are used. */
static bool is_sound(uint32_t site, bool has_time)
{
    uint32_t kind = nsp_hook_of(site), id = site & NSP_HOOK_ID_MASK;
    switch (kind) {
    case NSP_HOOK_WORD:
        return id <= NSP_MOST_VALUE_WORDS || site == NSP_HOOK_DATUM;
    case NSP_HOOK_EXIT:
    case NSP_HOOK_GONE:
        return has_time && !id;
    case NSP_HOOK_END:
        return has_time && id <= 1;
    case NSP_HOOK_SWITCH:
        return !id || site == NSP_HOOK_ITERATIONS || site == NSP_HOOK_ITERATIONS_LEFT;
    default:
        return has_time == nsp_hook_is_timed(kind);
    }
}

static void take_any(struct nsp_nester *nester, const struct nsp_rt_record *shared,
                     const struct nsp_rt_record *end)
{
    struct nsp_rt_record record = *shared;
    uint32_t kind = nsp_hook_of(record.site);
    if (kind == NSP_HOOK_SWITCH || kind == NSP_HOOK_RETURNED) /* They use the entries' routines. */
        record.site &= ~(uint32_t)NSP_HOOK_SAME_RETURN;
    uint32_t id = record.site & NSP_HOOK_ID_MASK;
    uint64_t frame = record.frame & NSP_RECORD_MASK;
    /* That call has ended with a span already, and this record's time would be in the next's way.
     */
    if (kind == NSP_HOOK_GONE && nsp_spans_may_backdate(nester))
        return;
    uint64_t step = 0;
    bool timed = nsp_record_step(nester->nesting, &record, &step);
    if (!is_sound(record.site, timed)) {
        nsp_session_note_damage(nester->nesting->session, 1);
        return;
    }
    nsp_nester_check_time(nester);
    nester->carried = nester->carried_at == nester->now ? nester->carried : 0;
    end_capture(nester, kind, frame, step);
    nester->gap = nester->carried;
    nester->ahead = timed ? NULL : shared + 1;
    nester->ahead_end = end;
    if (timed && kind != NSP_HOOK_WAITED)
        nsp_nester_advance(nester, step);
    switch (kind) {
    case NSP_HOOK_ENTER:
    case NSP_HOOK_ENTER_BY_JUMP:
    case NSP_HOOK_COUNT:
    case NSP_HOOK_COUNT_AND_EXIT:
        enter(nester, shared, kind, id, frame);
        break;
    case NSP_HOOK_EXIT:
    case NSP_HOOK_RETURNED:
        if (kind == NSP_HOOK_RETURNED && id)
            nsp_loops_go_to(nester, id, frame);
        else
            leave(nester, frame, kind == NSP_HOOK_EXIT ? NSP_SIGHTING_INSIDE : NSP_SIGHTING_RETURN);
        break;
    case NSP_HOOK_JUMP:
    case NSP_HOOK_JUMP_OUT:
    case NSP_HOOK_JUMP_AT_ONCE:
        /* An indirect jump may well stay in its loop. */
        if ((kind != NSP_HOOK_JUMP_OUT && nsp_loops_host_at(nester, frame)) ||
            reach(nester, frame, NSP_SIGHTING_INSIDE))
            nsp_loops_host_at(nester, frame)->jump = record.site;
        if (timed)
            nsp_nester_emit_timed(nester, NSP_EVENT_TICK, 0);
        else
            nsp_nester_emit(nester, NSP_EVENT_TOUCH, 0, 0);
        break;
    case NSP_HOOK_GONE:
        /* The frame may be a later call's by now. */
        if (nsp_loops_host_at(nester, frame) && nsp_loops_host_at(nester, frame)->jump)
            nsp_loops_leave(nester, frame, false);
        for (bool left = has_left(nester, &NSP_LAST(&nester->calls));
             left && nsp_is_innermost(nester, frame);)
            nsp_nester_close(nester, false);
        nsp_nester_emit_timed(nester, NSP_EVENT_TICK, 0);
        break;
    case NSP_HOOK_SWITCH:
        if (record.site == NSP_HOOK_ITERATIONS || record.site == NSP_HOOK_ITERATIONS_LEFT)
            nsp_loops_take_count(nester, &record);
        else
            nsp_nester_emit(nester, NSP_EVENT_TOUCH, 0, 0);
        break;
    case NSP_HOOK_WAITED:
        if (id == NSP_HOOK_AFTER_LOSS)
            resume_after_loss(nester, step);
        else if (id && nester->nesting->take_log)
            nester->nesting->take_log(nester, id - NSP_HOOK_FIRST_LOG);
        else
            nsp_nester_wait_in_place(nester, step,
                                     nsp_tsc_steps(&nester->nesting->session->tsc, frame));
        break;
    case NSP_HOOK_FORK:
        remember_fork(nester, id);
        nsp_recording_expect_track(nester->nesting->session->recording, step);
        break;
    case NSP_HOOK_END:
        nester->ended = true;
        nester->process_ended = id;
        nester->status = (uint8_t)frame;
        break;
    default:
        /* A word whose capture was given up. */
        if (record.site != NSP_HOOK_DATUM)
            nsp_recording_add_lost(nester->nesting->session->recording, 1);
    }
    nester->switching = record.site == NSP_SITE_OF(NSP_HOOK_SWITCH) ||
                        (nester->switching && kind == NSP_HOOK_WAITED);
    nester->ahead = NULL;
    nsp_nester_tell_time(nester);
}

/* Takes readings of counters, and the records that begin a capture or add to one. Returns the first
 * that does not. */
static const struct nsp_rt_record *take_values(struct nsp_nester *nester,
                                               const struct nsp_rt_record *record,
                                               const struct nsp_rt_record *end)
{
    for (uint32_t site; record < end && (site = NSP_LOAD(record->site)); record++) {
        __builtin_prefetch(record + 64);
        int64_t step = nsp_hook_of(site) == NSP_HOOK_CAPTURE
                           ? nsp_step_of(nester->nesting->origin, record)
                           : 0;
        if (nsp_hook_of(site) == NSP_HOOK_CAPTURE)
            nsp_captures_begin(&nester->captures, record->frame & NSP_RECORD_MASK,
                               site & NSP_HOOK_ID_MASK, (uint64_t)NSP_MAX(step, 0));
        else if (nsp_is_reading(site))
            nsp_nester_take_reading(nester, record);
        else if (nsp_hook_of(site) != NSP_HOOK_WORD || !nsp_captures_add(&nester->captures, record))
            break;
    }
    return record;
}

/* No real stacks hold so many calls, but records that a process has made up could. */
static void limit_depth(struct nsp_nester *nester)
{
    struct nsp_nesting *nesting = nester->nesting;
    size_t others = nesting->open_calls - nester->counted_calls;
    if (others + nester->calls.count > MOST_OPEN_CALLS && nester->calls.count > FAIR_DEPTH) {
        nsp_nester_cut(nester, nester->now);
        if (!nesting->has_cut_deep_calls)
            nsp_recording_add_warning(
                nesting->session->recording,
                "Over 4 million calls were open at once. Those of a deep "
                "thread were left unfinished, and its next start a new tree.");
        nesting->has_cut_deep_calls = true;
    }
    nester->counted_calls = nester->calls.count;
    nesting->open_calls = others + nester->counted_calls;
}

size_t nsp_nester_feed(struct nsp_nester *nester, const struct nsp_rt_record *records, size_t count)
{
    const struct nsp_rt_record *record = records;
    const struct nsp_rt_record *end = records + count;
    while (!nester->ended) {
        /* A record makes one event, one more for each call that it closes by a chain, and one for
         * each datum before it. A process may turn any record into a datum once it has been read.
         */
        if (nester->nesting->batch.count >= BATCH)
            nsp_nester_flush(nester);
        NSP_RESERVE(&nester->nesting->batch,
                    (size_t)(end - record) * (2 + NSP_MOST_DATA) + nester->calls.count);
        /* And it opens at most one call. Room grows with use, so that an idle thread has little. */
        size_t room = NSP_MIN((size_t)(end - record), nester->taken / 64 + 16);
        NSP_RESERVE(&nester->calls, room);
        bool is_plain = !nester->switching && !nester->captures.count;
        const struct nsp_rt_record *stop =
            is_plain ? nsp_nester_take_plain(nester, record, record + room) : record;
        nester->taken += (size_t)(stop - record);
        record = stop;
        if (record == end || !NSP_LOAD(record->site))
            break;
        /* Each may open a call, for which there must be room. */
        while (is_plain && record < end && nester->calls.count < nester->calls.capacity) {
            const struct nsp_rt_record *next = nsp_nester_take_plain_capture(nester, record, end);
            is_plain = next != record;
            record = next;
        }
        if (record == stop && !nester->switching && !nester->captures.count)
            record = nsp_spans_take_plain(nester, stop, end);
        if (record == stop && !nester->switching)
            record = nsp_loops_take_plain(nester, stop, end);
        if (record == stop)
            record = take_values(nester, stop, end);
        if (record == stop)
            take_any(nester, record++, end);
    }
    limit_depth(nester);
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
        nsp_nester_advance(nester, NSP_MAX(step, nester->now));
    nsp_nester_tell_time(nester);
    if (nester->ended && !nester->process_ended) /* Another thread may go on with them. */
        nsp_nester_park_foreign(nester);
    /* A call that left by a jump may have ended at any time since. */
    bool jumped = NSP_LAST(&nester->calls).jump;
    uint64_t jumped_frame = NSP_LAST(&nester->calls).frame;
    uint64_t gap = nester->gap;
    while (nester->calls.count > 1) {
        nester->gap = jumped && nsp_is_innermost(nester, jumped_frame) ? gap : NSP_MIN(doubt, gap);
        nsp_nester_close(nester, !nester->gap);
    }
    nsp_nester_flush(nester);
    nester->nesting->open_calls -= nester->counted_calls;
    NSP_RELEASE(&nester->calls);
    NSP_RELEASE(&nester->captures);
    NSP_RELEASE(&nester->iterations);
    struct nsp_family *family = nester->family;
    for (size_t i = family->members.count; i-- > 0;)
        if (family->members.items[i] == nester) {
            family->members.items[i] = family->members.items[--family->members.count];
            break;
        }
}
