#include "record/supervisor.h"

#include <errno.h>
#include <signal.h>
#include <sys/wait.h>

#include "process/memory.h"
#include "process/tracee.h"
#include "record/image.h"

enum {
    NAP_US = 50000,
    /* A signal sent to the whole process group has reached the command already. If it has not ended
     * by now, the signal may have been for us alone. */
    FORWARD_AFTER_NS = 200000000,
    /* How long the descendants have to end, once the command has and we were told to stop. */
    LINGER_NS = 300000000,
    MENTION_DAEMONS_NS = 2000000000,
};

/* All that signal handlers touch. */
static struct {
    uint32_t *bell;
    volatile sig_atomic_t stop, forward;
} signalled;

/* A thread that ptrace watches until its exec succeeds or fails. */
struct watch {
    pid_t tid;
    struct nsp_rt_mailbox *releasing; /* Its exec has failed, and it waits here to be let go. */
};

struct supervisor {
    struct nsp_session *session;
    struct nsp_drain *drain;
    pid_t root;
    int status;
    const struct nsp_pids *strangers;
    struct NSP_VECTOR(struct watch) watches;
    struct nsp_thread_numbers asking;
    uint64_t root_ended, stop_asked, forward_asked; /* Monotonic times, or 0. */
    bool mentioned_daemons, reaped;
};

static void on_signal(int number, siginfo_t *info, void *context)
{
    (void)context;
    int saved = errno;
    if (number != SIGCHLD) {
        signalled.stop = true;
        if (info->si_code != SI_KERNEL || number == SIGHUP) /* A terminal's keys reach the group. */
            signalled.forward = number;
    }
    uint32_t *bell = NSP_LOAD(signalled.bell);
    if (bell)
        nsp_bell_ring(bell);
    errno = saved;
}

static void take_signals(uint32_t *bell)
{
    static const int numbers[] = {SIGCHLD, SIGINT, SIGTERM, SIGHUP, SIGQUIT};
    signalled.bell = bell;
    struct sigaction action = {.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO | SA_RESTART};
    sigset_t taken;
    sigemptyset(&taken);
    for (size_t i = 0; i < NSP_LENGTH(numbers); i++) {
        struct sigaction inherited;
        sigaction(numbers[i], NULL, &inherited);
        if (inherited.sa_handler != SIG_IGN) /* As under nohup. */
            sigaction(numbers[i], &action, NULL);
        sigaddset(&taken, numbers[i]);
    }
    pthread_sigmask(SIG_UNBLOCK, &taken, NULL);
}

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

static void note_unfollowed(struct nsp_session *session, pid_t tid, uint64_t path,
                            const char *reason)
{
    NSP_AUTO_CLOSE int memory = -1;
    nsp_error_destroy(nsp_memory_open(tid, &memory));
    NSP_AUTO_FREE char *name = nsp_memory_read_string(memory, path);
    nsp_session_note(session, "%s is left untraced: %s",
                     *name ? name : "a program that was started", reason);
}

static void watch_exec(struct supervisor *supervisor, pid_t tid, uint64_t path)
{
    struct nsp_error *err = find_watch(supervisor, tid) ? NULL : nsp_tracee_watch_exec(tid);
    if (!err && !find_watch(supervisor, tid))
        NSP_PUSH(&supervisor->watches, {.tid = tid});
    else if (err && err->code != ESRCH)
        note_unfollowed(supervisor->session, tid, path,
                        "a debugger holds its process, or ptrace is not allowed");
    nsp_error_destroy(err);
}

/* Returns whether the thread may go on. */
static bool serve(struct supervisor *supervisor, struct nsp_rt_thread *shared)
{
    struct nsp_session *session = supervisor->session;
    struct nsp_rt_thread thread = *shared;
    struct nsp_task task = {0};
    bool known = nsp_image_identify(session, &thread, thread.mailbox.tid, &task);
    switch (thread.mailbox.request) {
    case NSP_REQUEST_EXEC:
        if (known)
            watch_exec(supervisor, task.tid, thread.mailbox.address);
        else
            nsp_session_note(session,
                             "a program that was started is left untraced: its process does "
                             "not let itself be inspected");
        break;
    case NSP_REQUEST_EXEC_PRIVILEGED:
        note_unfollowed(session, task.tid, thread.mailbox.address,
                        "it is set-user-ID, set-group-ID or has file capabilities");
        break;
    case NSP_REQUEST_EXEC_FAILED: {
        struct watch *watch = find_watch(supervisor, task.tid);
        if (!watch)
            break;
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
    case NSP_REQUEST_GIVE_UP:
        nsp_session_note(session,
                         "a process is untraced from where it forbade reading the clock or "
                         "took the GS register");
        break;
    default:
        break;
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

static void on_stop(struct supervisor *supervisor, pid_t pid, int status)
{
    pid_t former = 0;
    if (nsp_tracee_has_execed(pid, status, &former)) {
        end_watch(supervisor, former);
        end_watch(supervisor, pid);
        nsp_drain_process_ended(supervisor->drain, pid);
        nsp_image_start(supervisor->session, pid);
        return;
    }
    const struct watch *watch = find_watch(supervisor, pid);
    struct nsp_rt_mailbox *releasing = watch ? watch->releasing : NULL;
    nsp_tracee_pass_stop(pid, status, releasing || !watch);
    if (releasing) {
        end_watch(supervisor, pid);
        answer(releasing);
    }
}

/* Returns whether we have any children left. */
static bool collect_children(struct supervisor *supervisor)
{
    for (;;) {
        int status = 0;
        pid_t pid = waitpid(-1, &status, WNOHANG | __WALL);
        if (pid <= 0)
            return pid == 0;
        if (WIFSTOPPED(status)) {
            on_stop(supervisor, pid, status);
            continue;
        }
        end_watch(supervisor, pid);
        nsp_drain_process_ended(supervisor->drain, pid);
        supervisor->reaped = true;
        if (pid == supervisor->root && !supervisor->root_ended) {
            supervisor->status = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
            supervisor->root_ended = nsp_instant_now().ns;
        }
    }
}

void nsp_list_children(struct nsp_pids *children)
{
    siginfo_t unused;
    if (waitid(P_ALL, 0, &unused, WEXITED | WNOHANG | WNOWAIT | __WALL) < 0)
        return;
    NSP_AUTO_VECTOR struct nsp_pids all = {0};
    nsp_proc_list(0, &all);
    struct nsp_task_status status;
    NSP_EACH (pid, &all)
        if (nsp_task_status_read(*pid, &status) && status.parent == getpid())
            NSP_PUSH(children, *pid);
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
        NSP_EACH (stranger, supervisor->strangers)
            strangers += *child == *stranger;
    return strangers == children.count;
}

static void forward_signal(struct supervisor *supervisor, uint64_t now)
{
    if (signalled.forward && !supervisor->forward_asked)
        supervisor->forward_asked = now;
    if (!signalled.forward || now - supervisor->forward_asked < FORWARD_AFTER_NS)
        return;
    kill(supervisor->root, signalled.forward);
    signalled.forward = 0;
    supervisor->forward_asked = 0;
}

/* Called while we still have children. */
static bool is_over(struct supervisor *supervisor)
{
    uint64_t now = nsp_instant_now().ns;
    if (!supervisor->root_ended) {
        forward_signal(supervisor, now);
        return false;
    }
    if (supervisor->session->options->no_follow || only_strangers_left(supervisor))
        return true;
    if (signalled.stop && !supervisor->stop_asked)
        supervisor->stop_asked = now;
    if (signalled.stop && now - supervisor->stop_asked >= LINGER_NS) {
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

int nsp_supervise(struct nsp_session *session, struct nsp_drain *drain, pid_t root,
                  const struct nsp_pids *strangers)
{
    struct supervisor supervisor = {
        .session = session, .drain = drain, .root = root, .status = -1, .strangers = strangers};
    uint32_t *bell = &session->pool.shared->request_bell;
    take_signals(bell);
    nsp_image_start(session, root);
    for (;;) {
        uint32_t rung = NSP_LOAD(*bell);
        if (!collect_children(&supervisor) || is_over(&supervisor))
            break;
        serve_requests(&supervisor);
        nsp_futex_wait(bell, rung, NAP_US);
    }
    NSP_STORE(signalled.bell, NULL);
    NSP_RELEASE(&supervisor.watches);
    NSP_RELEASE(&supervisor.asking);
    return supervisor.status;
}
