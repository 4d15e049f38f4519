#include "record/attachment.h"

#include <errno.h>
#include <poll.h>
#include <sys/syscall.h>

#include "record/live.h"
#include "record/signals.h"
#include "record/steering.h"
#include "trace/records.h"

enum {
    MOST_EXECS = 5, /* While we plan, as by a shell and the wrappers that it starts. */
    EXEC_CHECK_NS = 200000000,
};

static struct nsp_error *attach(struct nsp_session *session)
{
    pid_t pid = session->options->pid;
    for (int execs = 0;; execs++) {
        struct nsp_error *err = nsp_live_attach(session, pid);
        if (!err || err->code != ESRCH || execs == MOST_EXECS || !nsp_proc_live_thread(pid))
            return err ? nsp_error_wrap(err, "cannot attach to process %d", pid) : NULL;
        nsp_error_destroy(err);
    }
}

/* By a descriptor where the kernel has them, since an id may be given out again. */
static bool has_ended(pid_t pid, int descriptor)
{
    return descriptor < 0 ? !nsp_proc_live_thread(pid)
                          : poll(&(struct pollfd){.fd = descriptor, .events = POLLIN}, 1, 0) > 0;
}

/* Returns whether it is traced. */
static bool follow_exec(struct nsp_session *session, struct nsp_drain *drain)
{
    pid_t pid = session->options->pid;
    if (!nsp_proc_live_thread(pid) || nsp_live_is_traced(session, pid) ||
        !nsp_proc_live_thread(pid))
        return true;
    nsp_drain_process_ended(drain, pid, false);
    struct nsp_error *err = attach(session);
    if (err && err->code != ESRCH)
        nsp_session_note(session, "it ran another program; %s", err->message);
    bool is_traced = !err;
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

struct nsp_error *nsp_attend(struct nsp_session *session, struct nsp_drain *drain, uint64_t *end)
{
    const struct nsp_record_options *options = session->options;
    NSP_AUTO_CLOSE int descriptor = (int)syscall(SYS_pidfd_open, options->pid, 0);
    NSP_AUTO_VECTOR struct nsp_bytes record = {0};
    nsp_put_attached(&record, (uint32_t)options->pid);
    nsp_session_lock(session);
    nsp_recording_add_record(session->recording, &record);
    nsp_session_unlock(session);
    nsp_signals_take(&session->pool.shared->request_bell, options->keep.window_ns);
    struct nsp_error *err = attach(session);
    NSP_CLEANUP(nsp_steering_deinit) struct nsp_steering steering;
    nsp_steering_init(&steering, session, drain);
    if (!err) {
        session->result->attach_pause_ns = session->result->paused_ns;
        if (options->attached)
            options->attached(options, session->result);
        watch(&steering, descriptor);
    }
    uint64_t paused_ns = session->result->paused_ns;
    *end = nsp_steering_detach(&steering);
    session->result->detach_pause_ns = session->result->paused_ns - paused_ns;
    if (NSP_LOAD(session->pool.shared->execs) >=
        NSP_MAX(session->images.count, 1)) /* Not all its own. */
        nsp_session_note(session, "programs that it started are not traced: they would have had to "
                                  "wait to be patched");
    nsp_signals_release();
    return err;
}
