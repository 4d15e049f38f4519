#include "record/signals.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "process/launch.h"
#include "record/pool.h"

enum {
    WITNESS_NS = 100000000
}; /* Time for the witness to be scheduled. */

/* Handlers take no argument, so the state is here. The sets have a bit for each signal. */
static struct {
    uint32_t *bell;
    uint64_t received;
    uint64_t *witnessed; /* Shared with the witness. */
    pid_t witness;
    uint64_t noticed; /* When `received` was first seen not to be empty, or 0. */
    bool stop, saves, save_requested, has_stand_in;
} signals;

static bool asks_to_stop(int number)
{
    return number == SIGINT || number == SIGTERM || number == SIGHUP || number == SIGQUIT;
}

/* All that would end or stop us, and that are not about our own doings. */
static sigset_t forwarded_set(void)
{
    static const int numbers[] = {SIGINT,    SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGALRM,
                                  SIGVTALRM, SIGPROF, SIGIO,  SIGPWR,  SIGTSTP, SIGTTIN, SIGTTOU};
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < NSP_LENGTH(numbers); i++)
        sigaddset(&set, numbers[i]);
    for (int number = SIGRTMIN; number <= SIGRTMAX; number++)
        sigaddset(&set, number);
    return set;
}

static _Noreturn void stand_witness(pid_t parent)
{
    sigset_t set = forwarded_set();
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    prctl(PR_SET_NAME, "signal witness"); /* Out of the way of `pkill nanospan`. */
    closefrom(0);
    while (getppid() == parent) {
        int number = sigwaitinfo(&set, NULL);
        if (number > 0)
            __atomic_fetch_or(signals.witnessed, UINT64_C(1) << (number - 1), __ATOMIC_SEQ_CST);
    }
    _exit(0);
}

static _Noreturn void stand_in(pid_t recorder, const sigset_t *set)
{
    nsp_launch_drop_descriptors();
    int status = 0;
    while (!waitpid(recorder, &status, WNOHANG)) {
        int number = sigwaitinfo(set, NULL);
        if (number > 0 && number != SIGCHLD)
            kill(recorder, number);
    }
    _exit(WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status));
}

void nsp_signals_leave_stand_in(void)
{
    sigset_t set = forwarded_set(), inherited_mask;
    struct sigaction inherited;
    sigaddset(&set, SIGCHLD);
    pthread_sigmask(SIG_BLOCK, &set, &inherited_mask);
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &inherited);
    pid_t recorder = fork();
    if (recorder > 0)
        stand_in(recorder, &set);
    signals.has_stand_in = !recorder;
    sigaction(SIGCHLD, &inherited, NULL);
    pthread_sigmask(SIG_SETMASK, &inherited_mask, NULL);
}

void nsp_signals_start_witness(void)
{
    void *page = mmap(NULL, sizeof *signals.witnessed, PROT_READ | PROT_WRITE,
                      MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (page == MAP_FAILED)
        return;
    signals.witnessed = page;
    pid_t parent = getpid();
    sigset_t set = forwarded_set();
    pthread_sigmask(SIG_BLOCK, &set, NULL); /* For us, until nsp_signals_take. */
    signals.witness = fork();
    if (signals.witness == 0)
        stand_witness(parent);
    if (signals.has_stand_in)
        setpgid(0, 0);
}

void nsp_signals_stop_forwarding(void)
{
    /* If it has ended and been collected, its id may be another's by now. */
    if (signals.witness > 0 && waitpid(signals.witness, NULL, WNOHANG) == 0) {
        kill(signals.witness, SIGKILL);
        waitpid(signals.witness, NULL, 0);
    }
    signals.witness = 0;
}

static void on_signal(int number)
{
    int saved = errno;
    if (asks_to_stop(number))
        NSP_STORE(signals.stop, true);
    if (number == SIGUSR2 && signals.saves)
        NSP_STORE(signals.save_requested, true);
    else if (number != SIGCHLD)
        __atomic_fetch_or(&signals.received, UINT64_C(1) << (number - 1), __ATOMIC_SEQ_CST);
    uint32_t *bell = NSP_LOAD(signals.bell);
    if (bell)
        nsp_bell_ring(bell);
    errno = saved;
}

void nsp_signals_take(uint32_t *bell, bool saves)
{
    signals.saves = saves;
    signals.bell = bell;
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART};
    sigaction(SIGCHLD, &action, NULL);
    /* Even one that we inherited as ignored: the command may have a handler for it all the same. */
    sigset_t set = forwarded_set();
    for (int number = 1; number <= SIGRTMAX; number++) {
        struct sigaction inherited;
        if (sigismember(&set, number) == 1 && sigaction(number, NULL, &inherited) == 0 &&
            (inherited.sa_handler != SIG_IGN || number != SIGHUP)) /* As under nohup. */
            sigaction(number, &action, NULL);
    }
    sigaddset(&set, SIGCHLD);
    sigdelset(&set, SIGTTOU); /* While it is blocked, the terminal lets us write. */
    pthread_sigmask(SIG_UNBLOCK, &set, NULL);
}

void nsp_signals_release(void)
{
    NSP_STORE(signals.bell, NULL);
}

bool nsp_signals_take_save_request(void)
{
    return __atomic_exchange_n(&signals.save_requested, false, __ATOMIC_SEQ_CST);
}

bool nsp_signals_asked_to_stop(void)
{
    return NSP_LOAD(signals.stop);
}

void nsp_signals_stop_with(pid_t command, int number)
{
    /* Only a shell with job control will continue us. Anyone else knows just the command. */
    NSP_AUTO_CLOSE int terminal =
        number == SIGSTOP ? -1 : open("/dev/tty", O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (terminal < 0)
        return;
    struct sigaction handler;
    sigset_t set;
    sigset_t blocked;
    sigemptyset(&set);
    sigaddset(&set, number);
    sigaction(number, &(struct sigaction){.sa_handler = SIG_DFL}, &handler);
    raise(number);
    pthread_sigmask(SIG_UNBLOCK, &set, &blocked);
    pthread_sigmask(SIG_SETMASK, &blocked, NULL);
    sigaction(number, &handler, NULL);
    /* Unless it was continued with us, as by `fg`. */
    siginfo_t continued = {0};
    waitid(P_PID, (id_t)command, &continued, WCONTINUED | WNOHANG);
    if (!continued.si_pid)
        kill(command, SIGCONT);
    /* Or it would be stopped again: a SIGCONT takes back what the witness has yet to see. */
    __atomic_fetch_and(&signals.received, ~(UINT64_C(1) << (number - 1)), __ATOMIC_SEQ_CST);
}

void nsp_signals_forward(pid_t command, uint64_t now_ns)
{
    if (!signals.noticed && NSP_LOAD(signals.received))
        signals.noticed = now_ns;
    if (!signals.noticed || now_ns - signals.noticed < WITNESS_NS)
        return;
    signals.noticed = 0;
    uint64_t ours = __atomic_exchange_n(&signals.received, 0, __ATOMIC_SEQ_CST);
    if (signals.witnessed)
        ours &= ~__atomic_exchange_n(signals.witnessed, 0, __ATOMIC_SEQ_CST);
    for (; ours; ours &= ours - 1)
        kill(command, __builtin_ctzll(ours) + 1);
}
