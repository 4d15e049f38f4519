#include "record/supervisor.h"

#include <errno.h>
#include <sys/wait.h>

#include "process/memory.h"
#include "process/privileges.h"
#include "process/tracee.h"
#include "record/clips.h"
#include "record/identity.h"
#include "record/image.h"
#include "record/live/live.h"
#include "record/live/steering.h"
#include "record/processes.h"
#include "record/signals.h"
#include "text/text.h"

enum {
    NAP_US = 50000,
    /* How long the descendants have to end, once the command has and we were told to stop. */
    LINGER_NS = 300000000,
    NEXT_REQUEST_NS = 30000, /* One for code is soon followed by another, too soon to sleep. */
    MENTION_DAEMONS_NS = 2000000000,
};

/* A thread that ptrace watches until its exec succeeds or fails. */
struct watch {
    pid_t tid;
    struct nsp_rt_mailbox *releasing; /* Its exec has failed, and it waits here to be let go. */
};

struct supervisor {
    struct nsp_session *session;
    struct nsp_drain *drain; /* NULL once the recording has ended. */
    pid_t root;
    int status;
    const struct nsp_pids *strangers;
    struct NSP_VECTOR(struct watch) watches;
    struct nsp_thread_numbers asking;
    uint64_t root_ended, stop_asked; /* Monotonic times, or 0. */
    uint64_t translated;             /* Likewise: when a thread last asked for code. */
    bool mentioned_daemons, reaped;
};

static void answer(struct nsp_rt_mailbox *mailbox)
{
    NSP_STORE(mailbox->turn, NSP_TURN_DONE);
    nsp_futex_wake(&mailbox->turn);
}

static struct watch *find_watch(struct supervisor *supervisor, pid_t tid)
{
    NSP_EACH (watch, &supervisor->watches)
        if (watch->tid == tid)
            return watch;
    return NULL;
}

static void end_watch(struct supervisor *supervisor, pid_t tid)
{
    struct watch *watch = find_watch(supervisor, tid);
    if (watch)
        *watch = supervisor->watches.items[--supervisor->watches.count];
}

static void note_unfollowed(struct nsp_session *session, const char *path, const char *reason)
{
    NSP_AUTO_FREE char *name = nsp_text_harmless(path, true);
    nsp_session_note(session, "%s is left untraced: %s",
                     *name ? name : "a program that was started", reason);
}

static void watch_exec(struct supervisor *supervisor, pid_t tid,
                       const struct nsp_rt_mailbox *mailbox)
{
    if (find_watch(supervisor, tid))
        return;
    NSP_AUTO_CLOSE int memory = -1;
    nsp_error_destroy(nsp_memory_open(tid, &memory));
    NSP_AUTO_FREE char *path = nsp_memory_read_string(memory, mailbox->address);
    /* The thread has not looked at a script's interpreter, nor under seccomp at anything. */
    if (mailbox->request == NSP_REQUEST_EXEC_PRIVILEGED || nsp_exec_grants_privileges(tid, path)) {
        note_unfollowed(supervisor->session, path, NSP_IS_PRIVILEGED);
        return;
    }
    struct nsp_error *err = nsp_tracee_watch_exec(tid);
    if (!err)
        NSP_PUSH(&supervisor->watches, {.tid = tid});
    else if (err->code != ESRCH && !nsp_only_samples(supervisor->session->options))
        note_unfollowed(supervisor->session, path,
                        "a debugger holds its process, or ptrace is not allowed");
    nsp_error_destroy(err);
}

/* Other hooks only read through GS, but loops count through it, unchecked. */
static void unpatch_loops(struct nsp_session *session, const struct nsp_rt_thread *thread)
{
    struct nsp_task task;
    if (!session->result->loops_traced || nsp_changes_code(session->options) ||
        !nsp_identify_thread(session, thread, thread->pid, &task))
        return;
    struct nsp_error *err = nsp_live_detach(session, task.pid);
    if (err && err->code != ESRCH)
        nsp_session_note(session, "process %d keeps the hooks of its loops: %s", task.pid,
                         err->message);
    nsp_error_destroy(err);
}

/* Returns whether the thread may go on. */
static bool serve(struct supervisor *supervisor, struct nsp_rt_thread *shared)
{
    struct nsp_session *session = supervisor->session;
    struct nsp_rt_thread thread = *shared;
    if (thread.mailbox.request == NSP_REQUEST_TRANSLATE && session->options->instructions) {
        nsp_instructions_serve(session, &thread);
        supervisor->translated = nsp_instant_now().ns;
        return true;
    }
    struct nsp_task task = {0};
    bool known = nsp_identify_thread(session, &thread, thread.mailbox.tid, &task);
    switch (thread.mailbox.request) {
    case NSP_REQUEST_EXEC:
    case NSP_REQUEST_EXEC_PRIVILEGED:
        if (known)
            watch_exec(supervisor, task.tid, &thread.mailbox);
        else
            nsp_session_note_untraced(
                session, "a program that was started is left untraced: its process does "
                         "not let itself be inspected");
        break;
    case NSP_REQUEST_EXEC_FAILED: {
        struct watch *watch = find_watch(supervisor, task.tid);
        if (!watch)
            break;
        if (watch->releasing) /* It has asked again. */
            return watch->releasing != &shared->mailbox;
        watch->releasing = &shared->mailbox;
        nsp_tracee_interrupt(task.tid);
        return false;
    }
    case NSP_REQUEST_MODULES:
        if (known)
            nsp_image_update(session, task.tid, thread.image, &shared->mailbox);
        else if (session->options->libraries.count)
            nsp_session_note(session, "libraries are left untraced in a process that does not let "
                                      "itself be inspected");
        break;
    case NSP_REQUEST_CLIP:
        if (known)
            nsp_clips_serve(session, supervisor->drain, task.tid, thread.mailbox.address);
        break;
    case NSP_REQUEST_GIVE_UP:
        nsp_session_note_untraced(
            session, "a process is untraced from where it forbade reading the clock or "
                     "took the GS register");
        unpatch_loops(session, &thread);
        break;
    default:
        nsp_session_lock(session);
        nsp_session_note_damage(session, 0);
        nsp_session_unlock(session);
    }
    return true;
}

static void serve_requests(struct supervisor *supervisor)
{
    struct nsp_rt_pool *pool = supervisor->session->pool.shared;
    nsp_pool_take_threads(pool->asking_threads, &supervisor->asking);
    NSP_EACH (number, &supervisor->asking) {
        struct nsp_rt_thread *thread = &pool->threads[*number];
        if (NSP_LOAD(thread->mailbox.turn) == NSP_TURN_RECORDER && serve(supervisor, thread))
            answer(&thread->mailbox);
    }
}

/* Its file was not known in time. It must not share the pool with processes that have less. */
static void let_go_of_privileged(struct nsp_session *session, pid_t pid)
{
    NSP_AUTO_FREE char *path = nsp_proc_executable(pid);
    note_unfollowed(session, path ? path : "",
                    geteuid() ? NSP_IS_PRIVILEGED
                        ", and runs without those, since it was being watched"
                              : NSP_IS_PRIVILEGED);
    nsp_tracee_release(&(struct nsp_tracee){.pid = pid, .memory = -1});
}

static void on_exec(struct supervisor *supervisor, pid_t pid)
{
    struct nsp_session *session = supervisor->session;
    uint64_t stopped = nsp_tsc_now(&session->tsc);
    nsp_drain_process_ended(supervisor->drain, pid, false);
    nsp_processes_tell_exec(session, pid, stopped);
    if (nsp_program_grants_privileges(pid))
        let_go_of_privileged(session, pid);
    else
        nsp_image_start(session, pid);
    nsp_drain_process_held(supervisor->drain, pid, stopped);
}

static void on_stop(struct supervisor *supervisor, pid_t pid, int status)
{
    pid_t former = 0;
    if (nsp_tracee_has_execed(pid, status, &former)) {
        end_watch(supervisor, former);
        end_watch(supervisor, pid);
        on_exec(supervisor, pid);
        return;
    }
    const struct watch *watch = find_watch(supervisor, pid);
    if (!watch) {
        if (pid == supervisor->root && !supervisor->root_ended)
            nsp_signals_stop_with(pid, WSTOPSIG(status));
        return;
    }
    struct nsp_rt_mailbox *releasing = watch->releasing;
    nsp_tracee_pass_stop(pid, status, releasing);
    if (releasing) {
        end_watch(supervisor, pid);
        answer(releasing);
    }
}

static bool is_stranger(const struct supervisor *supervisor, pid_t pid)
{
    NSP_EACH (stranger, supervisor->strangers)
        if (*stranger == pid)
            return true;
    return false;
}

/* Returns whether we have any children left. */
static bool collect_children(struct supervisor *supervisor)
{
    for (;;) {
        int status = 0;
        pid_t pid = waitpid(-1, &status, WNOHANG | WUNTRACED | __WALL);
        if (pid <= 0)
            return pid == 0;
        if (WIFSTOPPED(status)) {
            on_stop(supervisor, pid, status);
            continue;
        }
        end_watch(supervisor, pid);
        if (supervisor->drain)
            nsp_drain_process_ended(supervisor->drain, pid, WIFSIGNALED(status));
        if (supervisor->drain && !is_stranger(supervisor, pid))
            nsp_processes_tell_end(supervisor->session, pid, status);
        supervisor->reaped = true;
        if (pid == supervisor->root && !supervisor->root_ended) {
            supervisor->status = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
            supervisor->root_ended = nsp_instant_now().ns;
            nsp_signals_stop_forwarding();
        }
    }
}

void nsp_list_children(struct nsp_pids *children)
{
    siginfo_t unused;
    if (waitid(P_ALL, 0, &unused, WEXITED | WNOHANG | WNOWAIT | __WALL) < 0)
        return;
    nsp_proc_children(getpid(), children);
}

/* The shell's `>(tee log)` is a child of ours that will not end before we do. */
static bool only_strangers_left(struct supervisor *supervisor)
{
    if (!supervisor->strangers->count || !supervisor->reaped)
        return false;
    supervisor->reaped = false;
    NSP_AUTO_VECTOR struct nsp_pids children = {0};
    nsp_list_children(&children);
    size_t strangers = 0;
    NSP_EACH (child, &children)
        strangers += is_stranger(supervisor, *child);
    return strangers == children.count;
}

/* Called while we still have children. */
static bool is_over(struct supervisor *supervisor)
{
    uint64_t now = nsp_instant_now().ns;
    if (!supervisor->root_ended) {
        nsp_signals_forward(supervisor->root, now);
        return false;
    }
    if (supervisor->session->options->no_follow || only_strangers_left(supervisor))
        return true;
    if (nsp_signals_asked_to_stop() && !supervisor->stop_asked)
        supervisor->stop_asked = now;
    if (nsp_signals_asked_to_stop() && now - supervisor->stop_asked >= LINGER_NS) {
        nsp_session_note(supervisor->session,
                         "the recording was stopped while some processes ran on");
        return true;
    }
    if (!supervisor->mentioned_daemons && now - supervisor->root_ended >= MENTION_DAEMONS_NS) {
        nsp_session_tell(
            supervisor->session,
            "the command has ended, but not all that it started; Ctrl-C stops the recording");
        supervisor->mentioned_daemons = true;
    }
    return false;
}

/* Returns the microseconds until the next turn. */
static long steer(struct supervisor *supervisor, const struct nsp_supervision *supervision,
                  struct nsp_steering *steering)
{
    /* A thread that is watched cannot be paused, and will soon ring. */
    long nap = supervisor->watches.count ? NAP_US : nsp_steering_turn(steering);
    if (nap)
        return nap;
    supervision->finish(supervision->context, nsp_steering_detach(steering));
    supervisor->drain = NULL;
    const struct nsp_record_options *options = supervisor->session->options;
    if (!options->remote && !options->watcher.show)
        nsp_session_tell(supervisor->session, "--duration has passed, so the trace is written; the "
                                              "command runs on untraced");
    return NAP_US;
}

int nsp_supervise(struct nsp_session *session, const struct nsp_supervision *supervision)
{
    struct supervisor supervisor = {.session = session,
                                    .drain = supervision->drain,
                                    .root = supervision->root,
                                    .status = -1,
                                    .strangers = supervision->strangers};
    uint32_t *bell = &session->pool.shared->request_bell;
    nsp_signals_take(bell, session->options->keep.window_ns);
    nsp_processes_tell_exec(session, supervision->root, 0);
    nsp_image_start(session, supervision->root);
    if (session->options->remote && !session->replacing.failure)
        session->options->remote->started(supervision->root);
    NSP_CLEANUP(nsp_steering_deinit) struct nsp_steering steering;
    nsp_steering_init(&steering, session, supervision->drain);
    for (;;) {
        uint32_t rung = NSP_LOAD(*bell);
        if (!collect_children(&supervisor) || is_over(&supervisor))
            break;
        if (supervisor.drain)
            serve_requests(&supervisor);
        while (NSP_LOAD(*bell) == rung &&
               nsp_instant_now().ns - supervisor.translated < NEXT_REQUEST_NS)
            __builtin_ia32_pause();
        nsp_futex_wait(bell, rung,
                       supervisor.drain ? steer(&supervisor, supervision, &steering) : NAP_US);
    }
    nsp_signals_release();
    NSP_RELEASE(&supervisor.watches);
    NSP_RELEASE(&supervisor.asking);
    return supervisor.status;
}
