/* Each attempt has a tracer of its own, whose exit lets all threads go in one step. Detached one by
 * one, the first would take the CPUs and leave the rest waiting. */
#include "process/pause.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>

#include "base/clock.h"
#include "base/map.h"
#include "process/access.h"
#include "process/timeouts.h"
#include "process/transfers.h"

enum {
    POLL_NS = 15000,
    FIRST_PATIENCE_NS = 50000000, /* It doubles each time that a thread will not stop. */
    LAST_PATIENCE_NS = 1600000000,
    MOST_ATTEMPTS = 100,      /* About 2 s, */
    MOST_BUSY_ATTEMPTS = 250, /* and 10. */
    RETRY_NS = 300000,
    WATCHDOG_S = 20,
};

struct tracer {
    struct nsp_pause *pause;
    pid_t tid;
    uint64_t patience_ns, start_ns;
    bool finished;
    struct nsp_map met;
    struct nsp_pids stopping;
    struct nsp_error *err;
};

static void nap(long ns)
{
    nanosleep(&(struct timespec){0, ns}, NULL);
}

/* A stop makes epoll_wait and its kin fail with EINTR. With this code instead the kernel makes the
 * call again, unless a handler runs. After `close` the descriptor has gone regardless. */
static void restart_interrupted_call(struct user_regs_struct *registers)
{
    if ((int64_t)registers->orig_rax >= 0 && registers->orig_rax != SYS_close &&
        (int64_t)registers->rax == -EINTR)
        registers->rax = (uint64_t)-NSP_ERESTARTNOHAND;
}

/* Returns whether it has stopped or ended. Nothing is collected, so that its parent still can. */
static bool settle(struct tracer *tracer, pid_t tid)
{
    siginfo_t stop = {0};
    if (waitid(P_PID, (id_t)tid, &stop, WSTOPPED | WEXITED | WNOHANG | WNOWAIT | __WALL) < 0)
        return true;
    if (!stop.si_pid)
        return false;
    struct nsp_paused_thread thread = {.tid = tid};
    if (stop.si_code != CLD_TRAPPED || ptrace(PTRACE_GETREGS, tid, 0, &thread.found) < 0)
        return true;
    thread.registers = thread.found;
    restart_interrupted_call(&thread.registers);
    if (stop.si_status >> 8) {
        NSP_PUSH(&tracer->pause->threads, thread);
        return true;
    }
    /* A signal came first. The thread takes it, and stops before its next instruction. */
    ptrace(PTRACE_SETREGS, tid, 0, &thread.registers);
    ptrace(PTRACE_INTERRUPT, tid, 0, 0);
    ptrace(PTRACE_CONT, tid, 0, (long)stop.si_status);
    return false;
}

/* Not while one only waits for a CPU, as under a cgroup's quota: the stop has woken it, so its call
 * would fail with EINTR. */
static bool should_give_up(const struct tracer *tracer)
{
    uint64_t waited_ns = nsp_clock_ns(CLOCK_MONOTONIC) - tracer->start_ns;
    if (waited_ns <= tracer->patience_ns)
        return false;
    NSP_EACH (tid, &tracer->stopping)
        if (nsp_thread_is_runnable(*tid))
            return waited_ns > LAST_PATIENCE_NS;
    return true;
}

static struct nsp_error *await_stops(struct tracer *tracer)
{
    struct nsp_pids *stopping = &tracer->stopping;
    for (;; nap(POLL_NS)) {
        bool gives_up = should_give_up(tracer);
        for (size_t i = stopping->count; i-- > 0;)
            if (settle(tracer, stopping->items[i]))
                stopping->items[i] = stopping->items[--stopping->count];
        if (!stopping->count)
            return NULL;
        if (gives_up)
            return nsp_error_system(ETIMEDOUT,
                                    "its thread %d does not stop, as in a wait for a disk or for a "
                                    "child of vfork",
                                    stopping->items[0]);
    }
}

void nsp_pause_list(const struct nsp_pause *pause, struct nsp_pids *tids)
{
    if (pause->only)
        NSP_PUSH(tids, pause->only);
    else
        nsp_proc_list(pause->pid, tids);
}

static struct nsp_error *seize_new_threads(struct tracer *tracer)
{
    NSP_AUTO_VECTOR struct nsp_pids tids = {0};
    nsp_pause_list(tracer->pause, &tids);
    NSP_EACH (tid, &tids) {
        if (*tid == tracer->pause->except || nsp_map_get(&tracer->met, (uint64_t)*tid))
            continue;
        nsp_map_put(&tracer->met, (uint64_t)*tid, 1);
        if (ptrace(PTRACE_SEIZE, *tid, 0, PTRACE_O_TRACESYSGOOD) == 0) {
            NSP_PUSH(&tracer->stopping, *tid);
            continue;
        }
        int code = errno;
        if (code != ESRCH && nsp_thread_is_alive(*tid))
            return nsp_access_explain(*tid, code);
    }
    return NULL;
}

/* Until a listing shows no thread that is new, since any that runs may start another. */
static struct nsp_error *stop_threads(struct tracer *tracer)
{
    for (size_t met = SIZE_MAX; met != tracer->met.count;) {
        met = tracer->met.count;
        NSP_TRY(seize_new_threads(tracer));
        tracer->start_ns = tracer->start_ns ? tracer->start_ns : nsp_clock_ns(CLOCK_MONOTONIC);
        NSP_EACH (tid, &tracer->stopping)
            ptrace(PTRACE_INTERRUPT, *tid, 0, 0);
        NSP_TRY(await_stops(tracer));
        size_t held = tracer->pause->threads.count;
        /* Counting is quicker than another listing. */
        if (held && held == nsp_proc_count_threads(tracer->pause->pid))
            break;
    }
    return tracer->pause->threads.count ? NULL : nsp_error_system(ESRCH, "it has ended");
}

static void *trace(void *argument)
{
    struct tracer *tracer = argument;
    struct nsp_pause *pause = tracer->pause;
    tracer->tid = gettid();
    prctl(PR_SET_TIMERSLACK, 1);
    setpriority(PRIO_PROCESS, 0, PRIO_MIN); /* Where that is allowed. */
    NSP_AUTO_VECTOR struct nsp_sleeps sleeps = {0};
    nsp_sleeps_find(pause, &sleeps);
    tracer->err = stop_threads(tracer);
    nsp_sleeps_shorten(&sleeps, pause);
    if (!tracer->err)
        tracer->err = pause->work(pause);
    nsp_transfers_resume(pause);
    NSP_EACH (thread, &pause->threads)
        if (memcmp(&thread->registers, &thread->found, sizeof thread->found) != 0)
            ptrace(PTRACE_SETREGS, thread->tid, 0, &thread->registers);
    if (tracer->start_ns)
        pause->longest_ns =
            NSP_MAX(pause->longest_ns, nsp_clock_ns(CLOCK_MONOTONIC) - tracer->start_ns);
    tracer->finished = true;
    return NULL;
}

/* Out of reach of what kills us, so that no change is left half made. */
static _Noreturn void trace_apart(struct tracer *tracer)
{
    sigset_t alarms;
    sigemptyset(&alarms);
    sigaddset(&alarms, SIGALRM);
    setsid();
    prctl(PR_SET_NAME, "patcher");
    signal(SIGALRM, SIG_DFL);
    sigprocmask(SIG_UNBLOCK, &alarms, NULL);
    alarm(WATCHDOG_S); /* An exec may wait for the tracer while the tracer waits for the exec. */
    trace(tracer);
    _exit(0);
}

static struct nsp_error *run_in_process(struct tracer *tracer)
{
    /* NOLINTBEGIN(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork) */
    pid_t child = vfork();
    if (child == 0)
        trace_apart(tracer);
    /* NOLINTEND(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork) */
    if (child < 0)
        return nsp_error_system(errno, "starting a process");
    waitpid(child, NULL, 0);
    return tracer->finished ? tracer->err : nsp_error_create("the process that held it was killed");
}

/* Yama lets only an ancestor trace, which a child of ours is not. */
static struct nsp_error *run_in_thread(struct tracer *tracer)
{
    pthread_t thread;
    int code = pthread_create(&thread, NULL, trace, tracer);
    if (code)
        return nsp_error_system(code, "starting a thread");
    pthread_join(thread, NULL);
    while (tgkill(getpid(), tracer->tid, 0) == 0) /* It is joined before it lets go. */
        nap(POLL_NS);
    return tracer->err;
}

static struct nsp_error *attempt(struct nsp_pause *pause, uint64_t patience_ns)
{
    struct tracer tracer = {.pause = pause, .patience_ns = patience_ns};
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    struct nsp_error *err = pause->is_descendant ? run_in_thread(&tracer) : run_in_process(&tracer);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    nsp_map_deinit(&tracer.met);
    NSP_RELEASE(&tracer.stopping);
    NSP_RELEASE(&pause->threads);
    return err;
}

struct nsp_error *nsp_pause_run(struct nsp_pause *pause)
{
    uint64_t patience_ns = FIRST_PATIENCE_NS;
    for (pause->attempt = 0;; pause->attempt++) {
        struct nsp_error *err = attempt(pause, patience_ns);
        bool is_slow = err && err->code == ETIMEDOUT && patience_ns < LAST_PATIENCE_NS;
        unsigned most = pause->awaits_busy_thread ? MOST_BUSY_ATTEMPTS : MOST_ATTEMPTS;
        if (!is_slow && !(err && err->code == EAGAIN && pause->attempt < most))
            return err;
        nsp_error_destroy(err);
        patience_ns <<= is_slow;
        nap(is_slow ? FIRST_PATIENCE_NS : RETRY_NS * (pause->attempt + 1));
    }
}
