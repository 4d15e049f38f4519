#include "record/clips.h"

#include <stdio.h>

#include "process/memory.h"
#include "process/privileges.h"
#include "runtime/clip_request.h"

static struct nsp_error *carry_out(struct nsp_session *session, struct nsp_drain *drain, pid_t tid,
                                   struct nsp_clip_request *request)
{
    if (!session->options->keep.on_request)
        return nsp_error_create("this process is being recorded without --on-request");
    if (request->action == NSP_CLIP_START) {
        /* A counted leaf has the time of the last hook before it. Only a time within the thread's
         * wait divides those before the start from those after. */
        request->answer.from = nsp_tsc_now(&session->tsc);
        return NULL;
    }
    request->path[sizeof request->path - 1] = '\0';
    uint64_t to = nsp_tsc_step_at(&session->tsc, request->stop_ticks) + 1;
    struct nsp_file_rights rights;
    NSP_TRY(nsp_file_rights_read(tid, &rights));
    struct nsp_window *window = nsp_drain_cut(drain, request->answer.from, to);
    nsp_file_rights_swap(
        &rights); /* The program names the file, so it is made as by the program. */
    struct nsp_error *err = nsp_window_save(window, request->path);
    nsp_file_rights_swap(&rights);
    NSP_TRY(err);
    session->result->clips++;
    return NULL;
}

static struct nsp_error *serve(struct nsp_session *session, struct nsp_drain *drain, pid_t tid,
                               uint64_t address)
{
    NSP_AUTO_CLOSE int memory = -1;
    struct nsp_clip_request request;
    NSP_TRY(nsp_memory_open(tid, &memory));
    NSP_TRY(nsp_memory_read(memory, address, &request, sizeof request));
    struct nsp_clip_answer *answer = &request.answer;
    struct nsp_error *refusal = carry_out(session, drain, tid, &request);
    (void)snprintf(answer->refusal, sizeof answer->refusal, "%s", refusal ? refusal->message : "");
    nsp_error_destroy(refusal);
    answer->given = true;
    return nsp_memory_write(memory, address, answer, sizeof *answer);
}

void nsp_clips_serve(struct nsp_session *session, struct nsp_drain *drain, pid_t tid,
                     uint64_t address)
{
    nsp_error_destroy(serve(session, drain, tid, address)); /* It will find no answer. */
}
