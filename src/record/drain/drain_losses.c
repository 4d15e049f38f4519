#include "record/drain/drain_state.h"
#include "trace/records.h"

void nsp_drain_note_gap(struct nsp_nester *nester, uint64_t from, uint64_t to)
{
    const struct nsp_drained_thread *thread = (struct nsp_drained_thread *)nester;
    NSP_AUTO_VECTOR struct nsp_bytes record = {0};
    nsp_put_gap(&record, (struct nsp_trace_gap){from, to, thread->shown_pid, thread->shown_tid});
    nsp_recording_add_record(nester->nesting->session->recording, &record);
}

uint64_t nsp_drain_check_count(struct nsp_drain *drain, uint64_t count)
{
    if (!count || count <= __builtin_ia32_rdtsc() - drain->session->tsc.start.ticks)
        return count;
    nsp_session_note_damage(drain->session, 0);
    return 0;
}

void nsp_drain_count_drops(struct nsp_drain *drain, struct nsp_drained_thread *thread)
{
    struct nsp_session *session = drain->session;
    uint64_t dropped = nsp_drain_check_count(
        drain, NSP_LOAD(session->pool.shared->threads[thread->number].dropped));
    if (dropped <= thread->dropped)
        return;
    nsp_recording_add_lost(session->recording, dropped - thread->dropped);
    for (size_t i = 0; i < NSP_METERS; i++)
        if (session->meters[i])
            session->meters[i]->lost += dropped - thread->dropped;
    thread->dropped = dropped;
}

bool nsp_drain_settle_drops(struct nsp_drain *drain, struct nsp_drained_thread *thread,
                            uint64_t step)
{
    struct nsp_nester *nester = &thread->stream.nester;
    nsp_drain_count_drops(drain, thread);
    if (!nester->track || !drain->session->pool.shared->threads[thread->number].is_losing)
        return false;
    nsp_drain_note_gap(nester, nester->now, NSP_MAX(step, nester->now));
    nsp_nester_cut(nester, nester->now);
    return true;
}
