#include "record/live/attachment.h"

#include <elf.h>
#include <errno.h>
#include <poll.h>
#include <sys/syscall.h>

#include "record/java/agent.h"
#include "record/live/live.h"
#include "record/live/steering.h"
#include "record/name_list.h"
#include "record/sampling/sampler.h"
#include "record/signals.h"
#include "trace/records.h"

enum {
    MOST_EXECS = 5, /* While we plan, as by a shell and the wrappers that it starts. */
    MOST_NAPS = 200,
    NAP_US = 1000,
    EXEC_CHECK_NS = 200000000,
};

/* Differs from one exec to the next, where addresses are random. 0 amid an exec or an exit. */
static uint64_t program_of(pid_t pid)
{
    pid_t tid = nsp_proc_live_thread(pid);
    return nsp_proc_auxiliary(tid, AT_RANDOM) + nsp_proc_auxiliary(tid, AT_ENTRY);
}

static struct nsp_error *attach(struct nsp_session *session)
{
    pid_t pid = session->options->pid;
    nsp_java_agent_attach(session, pid);
    if (nsp_only_samples(session->options))
        return NULL;
    for (int execs = 0;; execs++) {
        for (int naps = 0; naps < MOST_NAPS && !program_of(pid) && nsp_proc_live_thread(pid);
             naps++)
            usleep(NAP_US);
        uint64_t program = program_of(pid);
        struct nsp_error *err = nsp_live_attach(session, pid);
        if (!err)
            return NULL;
        if (!nsp_proc_live_thread(pid)) {
            nsp_error_destroy(err);
            return nsp_error_create("process %d has ended", pid);
        }
        if (execs == MOST_EXECS || (err->code != ESRCH && program == program_of(pid)))
            return nsp_error_wrap(err, "cannot attach to process %d", pid);
        nsp_error_destroy(err);
    }
}

/* Such as a server's workers, in which its work may all be done. NULL if there are none. */
static char *list_children(pid_t pid)
{
    NSP_AUTO_VECTOR struct nsp_pids children = {0};
    nsp_proc_children(pid, &children);
    struct nsp_name_list ids = {0};
    NSP_EACH (child, &children) {
        NSP_AUTO_FREE char *id = nsp_format("%d", *child);
        if (*child != getpid() && nsp_proc_live_thread(*child))
            nsp_name_list_add(&ids, id);
    }
    return nsp_name_list_finish(&ids);
}

/* By a descriptor where the kernel has them, since an id may be given out again. */
static bool has_ended(pid_t pid, int descriptor)
{
    return descriptor < 0 ? !nsp_proc_live_thread(pid)
                          : poll(&(struct pollfd){.fd = descriptor, .events = POLLIN}, 1, 0) > 0;
}

/* Returns whether to go on. */
static bool follow_exec(struct nsp_session *session, struct nsp_drain *drain)
{
    pid_t pid = session->options->pid;
    if (nsp_only_samples(session->options))
        return true;
    /* Asked twice, since the thread that it is read through may just have ended. */
    if (nsp_live_is_traced(session, pid) || !program_of(pid) || nsp_live_is_traced(session, pid))
        return true;
    nsp_drain_process_ended(drain, pid, false);
    struct nsp_error *err = attach(session);
    bool is_traced = !err;
    if (err)
        nsp_session_note(session, "it ran another program, and %s", err->message);
    nsp_error_destroy(err);
    return is_traced;
}

static void watch(struct nsp_steering *steering, int descriptor)
{
    struct nsp_session *session = steering->session;
    struct nsp_rt_pool *pool = session->pool.shared;
    pid_t pid = session->options->pid;
    uint32_t loads = 0;
    uint64_t exec_checked = 0;
    for (;;) {
        uint32_t rung = NSP_LOAD(pool->request_bell);
        long nap = nsp_steering_turn(steering);
        if (!nap || nsp_signals_asked_to_stop() || !NSP_LOAD(pool->recorder))
            return;
        if (has_ended(pid, descriptor)) {
            nsp_session_tell(session, "process %d has ended", pid);
            return;
        }
        if (nsp_instant_now().ns - exec_checked >= EXEC_CHECK_NS) {
            if (!follow_exec(session, steering->drain))
                return;
            exec_checked = nsp_instant_now().ns;
        }
        if (loads != NSP_LOAD(pool->loads)) {
            loads = NSP_LOAD(pool->loads);
            nsp_steering_update(steering);
        }
        nsp_futex_wait(&pool->request_bell, rung, nap);
    }
}

struct nsp_error *nsp_attend(struct nsp_session *session, struct nsp_drain *drain,
                             struct nsp_output_trial *output, uint64_t *end)
{
    const struct nsp_record_options *options = session->options;
    NSP_AUTO_CLOSE int descriptor = (int)syscall(SYS_pidfd_open, options->pid, 0);
    NSP_AUTO_VECTOR struct nsp_bytes record = {0};
    nsp_put_attached(&record, (uint32_t)options->pid);
    nsp_session_lock(session);
    nsp_recording_add_record(session->recording, &record);
    nsp_session_unlock(session);
    nsp_signals_take(&session->pool.shared->request_bell, options->keep.window_ns);
    NSP_AUTO_FREE char *children = options->no_follow ? NULL : list_children(options->pid);
    struct nsp_error *err = attach(session);
    NSP_CLEANUP(nsp_steering_deinit) struct nsp_steering steering;
    nsp_steering_init(&steering, session, drain);
    if (!err) {
        nsp_output_confirm(output);
        if (children)
            nsp_session_note(
                session,
                "the children that it had already are not traced: %s; attach to one by its own id",
                children);
        session->result->attach_pause_ns = session->result->paused_ns;
        if (options->attached)
            options->attached(options, session->result);
        if (options->remote)
            options->remote->started(options->pid);
        watch(&steering, descriptor);
    }
    uint64_t paused_ns = session->result->paused_ns;
    nsp_sampler_stop(session);
    *end = nsp_steering_detach(&steering);
    session->result->detach_pause_ns = session->result->paused_ns - paused_ns;
    if (NSP_LOAD(session->pool.shared->execs) >=
        NSP_MAX(session->images.count, 1)) /* Not all its own. */
        nsp_session_note(session, "programs that it started are not traced: they would have had to "
                                  "wait to be patched");
    nsp_signals_release();
    return err;
}
