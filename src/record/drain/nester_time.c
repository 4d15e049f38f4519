/* A thread's time: the steps of its records, the gaps between them, and its waits. */
#include "record/drain/nester_parts.h"
#include "record/drain/spans.h"

enum {
    LONG_GAP_NS = 500,
    LEEWAY_SECONDS = 10,
    LONG_WAIT_NS = 200000, /* As for a library to be patched. */
};

void nsp_nesting_keep_time(struct nsp_nesting *nesting)
{
    const uint64_t stride = UINT64_C(1) << 45;
    const struct nsp_tsc *tsc = &nesting->session->tsc;
    uint64_t ticks = (__builtin_ia32_rdtsc() - tsc->start.ticks) & -stride;
    ticks = (int64_t)ticks > 0 ? ticks - stride : 0;
    nesting->origin = (struct nsp_time_origin){(tsc->start.ticks + ticks - tsc->half_step) << 16,
                                               nsp_tsc_steps(tsc, ticks), tsc->steps_per_tick};
    nesting->present = nsp_tsc_now(tsc);
    nesting->leeway = nsp_tsc_steps_in(tsc, LEEWAY_SECONDS * UINT64_C(1000000000));
}

bool nsp_is_future(const struct nsp_nesting *nesting, uint64_t step)
{
    return step > nesting->present + nesting->leeway &&
           step > nsp_tsc_now(&nesting->session->tsc) + nesting->leeway;
}

bool nsp_hook_is_timed(uint32_t kind)
{
    return kind && kind != NSP_HOOK_COUNT && kind != NSP_HOOK_JUMP_OUT &&
           kind != NSP_HOOK_JUMP_AT_ONCE && kind <= NSP_HOOK_GONE;
}

void nsp_nester_check_time(struct nsp_nester *nester)
{
    struct nsp_nesting *nesting = nester->nesting;
    if (!nsp_is_future(nesting, nester->now))
        return;
    nsp_session_note_damage(nesting->session, 0);
    nester->now -= nester->untold;
    nester->untold = 0;
    for (size_t i = nesting->batch.count; i-- > 0 && nsp_is_future(nesting, nester->now);) {
        uint64_t steps = nsp_event_steps(nesting->batch.items[i]);
        nesting->batch.items[i].value -= steps;
        nester->now -= NSP_MIN(steps, nester->now);
    }
}

bool nsp_record_step(const struct nsp_nesting *nesting, const struct nsp_rt_record *record,
                     uint64_t *step)
{
    if (!nsp_hook_is_timed(nsp_hook_of(NSP_LOAD(record->site))))
        return false;
    int64_t signed_step = nsp_step_of(nesting->origin, record);
    if (signed_step < 0 ? -(uint64_t)signed_step > nesting->leeway
                        : nsp_is_future(nesting, (uint64_t)signed_step))
        return false;
    *step = (uint64_t)NSP_MAX(signed_step, 0);
    return true;
}

void nsp_nester_advance(struct nsp_nester *nester, uint64_t step)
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
            if (nsp_hook_of(nester->ahead->site) == NSP_HOOK_WAITED)
                step -= NSP_MIN(step, nsp_tsc_steps(&nester->nesting->session->tsc,
                                                    nester->ahead->frame & NSP_RECORD_MASK));
            nsp_nester_advance(nester, NSP_MAX(step, nester->now));
            break;
        }
    nester->ahead = NULL;
    if (!nester->untold)
        return;
    nsp_nester_emit(nester, NSP_EVENT_ELAPSE, nester->untold, 0);
    nester->gap = nester->untold + nester->carried;
    nester->untold = 0;
}

void nsp_nester_wait(struct nsp_nester *nester, uint64_t step, uint64_t steps)
{
    steps = NSP_MIN(steps, step > nester->now ? step - nester->now : 0);
    nester->now += steps;
    nsp_nester_emit(nester, NSP_EVENT_PAUSE, steps, 0);
    struct nsp_nesting *nesting = nester->nesting;
    if (nester->family->members.count == 1 && nesting->meet_threads &&
        (double)steps * nesting->session->tsc.clock.step_ns >= LONG_WAIT_NS) {
        nesting->meet_threads(nesting);
        nsp_track_review_pause(nester->track, step, steps);
    }
    if (nester->captures.count) /* So that they are not taken out twice. */
        NSP_LAST(&nester->captures).start += steps;
}

void nsp_nester_wait_in_place(struct nsp_nester *nester, uint64_t step, uint64_t steps)
{
    uint64_t before = step - NSP_MIN(nester->now + steps, step);
    if (!nester->captures.count && !nsp_spans_may_backdate(nester) &&
        (double)before * nester->nesting->session->tsc.clock.step_ns >= LONG_GAP_NS) {
        nsp_nester_emit(nester, NSP_EVENT_ELAPSE, before, 0);
        nester->now += before;
        nester->carried += before;
    }
    nsp_nester_wait(nester, step, steps);
    nester->carried_at = nester->now;
}
