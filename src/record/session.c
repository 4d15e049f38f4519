#include "record/session.h"

#include <stdarg.h>

enum {
    MOST_NOTES = 1000 /* Some name what a traced process has chosen, such as a program. */
};

void nsp_session_lock(struct nsp_session *session)
{
    __atomic_fetch_add(&session->contenders, 1, __ATOMIC_SEQ_CST);
    pthread_mutex_lock(&session->lock);
    __atomic_fetch_sub(&session->contenders, 1, __ATOMIC_SEQ_CST);
}

void nsp_session_unlock(struct nsp_session *session)
{
    pthread_mutex_unlock(&session->lock);
}

void nsp_session_note(struct nsp_session *session, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    char *note = nsp_vformat(format, args);
    va_end(args);
    if (session->notes.count > MOST_NOTES || nsp_strings_contain(&session->notes, note)) {
        free(note);
        return;
    }
    if (session->notes.count == MOST_NOTES) {
        free(note);
        note = nsp_strdup("there is more to say, but only the first 1,000 notes are kept");
    }
    NSP_PUSH(&session->notes, note);
    if (!session->recording)
        return;
    session->options->tell(note);
    nsp_session_lock(session);
    nsp_recording_add_note(session->recording, note);
    nsp_session_unlock(session);
}

void nsp_session_note_untraced(struct nsp_session *session, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    NSP_AUTO_FREE char *note = nsp_vformat(format, args);
    va_end(args);
    if (!nsp_only_samples(session->options))
        nsp_session_note(session, "%s", note);
}

void nsp_session_note_damage(struct nsp_session *session, uint64_t lost)
{
    nsp_recording_add_lost(session->recording, lost);
    if (session->is_damaged)
        return;
    session->is_damaged = true;
    nsp_recording_add_warning(session->recording,
                              "Records were damaged: a traced program wrote over the memory that "
                              "holds them. Calls, times and threads may be missing or wrong.");
    nsp_session_tell(session, "records were damaged: a traced program wrote over the memory that "
                              "holds them");
}

void nsp_session_tell(const struct nsp_session *session, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    NSP_AUTO_FREE char *message = nsp_vformat(format, args);
    va_end(args);
    if (session->options && session->options->tell)
        session->options->tell(message);
}

void nsp_session_release_notes(struct nsp_session *session)
{
    nsp_strings_release(&session->notes);
    nsp_map_free_values(&session->source_names);
}
