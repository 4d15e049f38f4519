#include "record/drain/adapter_messages.h"

#include "record/drain/nester_parts.h"
#include "record/job.h"
#include "record/sites/modules.h"
#include "trace/parallel.h"
#include "trace/records.h"

enum {
    MOST_NOTES = 100
};

static void note_setup(struct nsp_nester *nester, bool is_ending)
{
    nsp_nester_tell_time(nester);
    nsp_nester_flush(nester);
    nsp_track_note_setup(nester->track, is_ending);
}

/* The program may have scribbled on the words, and the catalog must stay readable. */
static void take_fact(struct nsp_nester *nester, const struct nsp_rt_record *words, size_t count,
                      uint32_t role)
{
    struct nsp_session *session = nester->nesting->session;
    if (count < 2 || words[0].frame >= words[1].frame || words[1].frame > INT32_MAX)
        return;
    uint32_t rank = (uint32_t)words[0].frame, size = (uint32_t)words[1].frame;
    NSP_AUTO_VECTOR struct nsp_bytes records = {0};
    if (role == NSP_TELLS_RANK) {
        nsp_job_add_rank(session, (struct nsp_trace_rank){nester->pid, rank, size});
        note_setup(nester, false);
    }
    if (role == NSP_TELLS_COMMUNICATOR && count == 5 && words[4].frame <= 2) {
        nsp_put_communicator(
            &records, &(struct nsp_trace_communicator){words[2].frame, words[3].frame, nester->pid,
                                                       rank, size, (uint32_t)words[4].frame});
        nsp_recording_add_record(session->recording, &records);
    }
}

static void take_device_span(struct nsp_nester *nester, const struct nsp_rt_record *words,
                             size_t count, uint32_t id)
{
    enum {
        HEAD = 4
    };
    struct nsp_session *session = nester->nesting->session;
    if (count < HEAD || count > HEAD + NSP_DEVICE_ARGUMENTS)
        return;
    struct nsp_device_span span = {.start = nsp_tsc_step_at(&session->tsc, words[1].frame),
                                   .end = nsp_tsc_step_at(&session->tsc, words[2].frame),
                                   .device = (uint32_t)(words[3].frame >> 32),
                                   .stream = (uint32_t)words[3].frame,
                                   .function = nsp_adapter_texts_name(
                                       &nester->nesting->texts, session, id, words->frame, HEAD),
                                   .argument_count = (uint32_t)(count - HEAD)};
    for (size_t i = HEAD; i < count; i++)
        span.arguments[i - HEAD] = words[i].frame;
    span.end = NSP_MIN(span.end, nester->now); /* It was over before it was told. */
    nester->family->devices.pid = nester->pid;
    if (span.start <= span.end)
        nsp_devices_add(&nester->family->devices, nester->nesting, &span);
    else
        nsp_recording_add_lost(session->recording, 1);
}

static void take_note(struct nsp_nesting *nesting, const char *note)
{
    if (note && nesting->texts.told.count < MOST_NOTES &&
        !nsp_map_get(&nesting->texts.told, nsp_map_key_of(note))) {
        nsp_map_put(&nesting->texts.told, nsp_map_key_of(note), 1);
        nsp_recording_add_note(nesting->session->recording, note);
        nsp_session_tell(nesting->session, "%s", note);
    }
}

static void take_release(struct nsp_nester *nester, uint64_t id, uint32_t site)
{
    struct nsp_family *family = nester->family;
    if (!family->releases)
        family->releases = nsp_alloc(NSP_REMEMBERED_RELEASES, sizeof *family->releases);
    family->releases[id % NSP_REMEMBERED_RELEASES] = (struct nsp_release){id, nester->now, site};
}

void nsp_adapter_messages_take(struct nsp_nester *nester, const struct nsp_rt_record *record,
                               uint32_t id)
{
    size_t count = (size_t)(record - nsp_data_of(record));
    struct nsp_rt_record words[NSP_MOST_DATA]; /* A copy, which cannot change once it is checked. */
    memcpy(words, record - count, count * sizeof *words);
    uint32_t role = nsp_site_of(nester, id)->span_role;
    if (role == NSP_TELLS_TEXT)
        nsp_adapter_texts_add(&nester->nesting->texts, words, count);
    else if (role == NSP_TELLS_NOTE)
        take_note(nester->nesting, count ? nsp_adapter_text(&nester->nesting->texts, words->frame)
                                         : nsp_modules_site_symbol(nester->nesting->session, id,
                                                                   &(struct nsp_made_name){0},
                                                                   &(const char *){NULL}));
    else if (role == NSP_TELLS_DEVICES && count)
        nester->family->devices.is_recording = words->frame;
    else if (role == NSP_TELLS_END)
        note_setup(nester, true);
    else if (role == NSP_RELEASES && count)
        take_release(nester, words->frame, id);
    else if (role == NSP_DEVICE_WORKS || role == NSP_DEVICE_TRANSFERS)
        take_device_span(nester, words, count, id);
    else
        take_fact(nester, words, count, role);
    nsp_nester_emit_timed(nester, NSP_EVENT_TICK, 0);
}
