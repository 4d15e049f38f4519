#include "analysis/recording/recording_instructions.h"
#include "record/drain/drain_state.h"
#include "text/units.h"
#include "translate/log_reader.h"

enum {
    SPARE_LOGS = 48 /* That may await the drain. */
};

static void take_piece(void *context, const struct nsp_piece *piece)
{
    struct nsp_nester *nester = context;
    struct nsp_session *session = nester->nesting->session;
    session->result->instructions += piece->instructions;
    struct nsp_slowest *slowest = nsp_drain_of(nester->nesting)->slowest;
    if (slowest)
        nsp_slowest_add_piece(slowest, nester->track, piece);
    else
        nsp_track_add_piece(nester->track, piece);
    struct nsp_drained_thread *thread = (struct nsp_drained_thread *)nester;
    session->result->threads_at_signal -= thread->is_at_signal;
    thread->is_at_signal = nsp_piece_ends_at_signal(piece, thread->is_at_signal);
    session->result->threads_at_signal += thread->is_at_signal;
    const struct nsp_note *last = piece->note_count ? &piece->notes[piece->note_count - 1] : NULL;
    session->result->calls_translated += !thread->is_in_call && piece->instructions;
    thread->is_in_call =
        (thread->is_in_call || piece->instructions) && !(last && last->kind == NSP_NOTE_FILTERED);
    if (nsp_log_is_damaged(piece))
        nsp_session_note_damage(session, 0);
    if (!last || last->kind != NSP_NOTE_GAP || !nsp_log_gap_ends_process(last))
        return;
    NSP_AUTO_FREE char *note = nsp_format("Instructions are missing: %s.", last->text);
    nsp_recording_add_warning(session->recording, note);
    session->result->first_gap =
        session->result->first_gap ? session->result->first_gap : last->text;
}

static uint64_t step_at(void *context, uint64_t ticks)
{
    const struct nsp_nesting *nesting = ((const struct nsp_nester *)context)->nesting;
    uint64_t step = nsp_tsc_step_at(&nesting->session->tsc, ticks);
    if (!nsp_is_future(nesting, step))
        return step;
    nsp_session_note_damage(nesting->session, 0);
    return 0;
}

static void read_log(struct nsp_drained_thread *thread, uint32_t number, bool abandoned,
                     bool is_free)
{
    struct nsp_nester *nester = &thread->stream.nester;
    struct nsp_session *session = nester->nesting->session;
    if (number >= nsp_drain_of(nester->nesting)->logs_issued) {
        nsp_session_note_damage(session, 0);
        return;
    }
    struct nsp_cache_log *log = nsp_cache_log(session->pool.shared, number);
    nsp_log_read(log, abandoned, &thread->log_step,
                 &(struct nsp_log_listener){take_piece, step_at, nester, session->place_count});
    if (!is_free)
        return;
    nsp_log_clear(log);
    nsp_rt_set_bit(session->pool.shared->free_logs, number);
    nsp_pool_feed(&session->pool);
}

void nsp_drain_take_log(struct nsp_nester *nester, uint32_t number)
{
    read_log((struct nsp_drained_thread *)nester, number, false, true);
}

void nsp_drain_take_last_log(struct nsp_drain *drain, struct nsp_drained_thread *thread, bool dead)
{
    uint32_t log = NSP_LOAD(drain->session->pool.shared->threads[thread->number].log);
    if (log && thread->stream.nester.track)
        read_log(thread, log - 1, true, dead);
}

void nsp_drain_issue_logs(struct nsp_drain *drain)
{
    size_t wanted =
        drain->session->options->instructions ? SPARE_LOGS + drain->live.count + drain->leaked : 0;
    while (drain->logs_issued < NSP_MIN(wanted, NSP_CACHE_LOGS))
        nsp_rt_set_bit(drain->session->pool.shared->free_logs, drain->logs_issued++);
}

void nsp_drain_finish_logs(struct nsp_drain *drain)
{
    struct nsp_session *session = drain->session;
    struct nsp_record_result *result = session->result;
    if (drain->slowest)
        result->instructions = nsp_slowest_finish(drain->slowest);
    result->calls_missed =
        nsp_drain_check_count(drain, NSP_LOAD(session->pool.shared->missed_calls));
    NSP_AUTO_FREE char *missed = nsp_format(
        "Instructions are missing: %s of the calls that --under names ran untraced, as all do "
        "after a gap or under a seccomp filter.",
        nsp_format_count(result->calls_missed).text);
    if (result->calls_missed)
        nsp_recording_add_warning(session->recording, missed);
    NSP_AUTO_FREE char *chosen =
        nsp_format("Only the slowest %s of %s calls were kept (--slowest)%s.",
                   nsp_format_count(session->options->slowest).text,
                   nsp_format_count(result->calls_translated).text,
                   result->threads_at_signal ? ", and any that crashed" : "");
    if (drain->slowest && session->options->slowest < result->calls_translated)
        nsp_recording_add_warning(session->recording, chosen);
}
