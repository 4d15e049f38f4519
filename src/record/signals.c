#include "record/signals.h"

#include <errno.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "record/pool.h"

enum {
    WITNESS_NS = 100000000
}; /* Time for the witness to be scheduled. */

static const int stop_signals[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT};

/* Handlers take no argument, so the state is here. The sets have a bit for each signal. */
static struct {
    uint32_t *bell;
    uint32_t received;
    uint32_t *witnessed; /* Shared with the witness. */
    pid_t witness;
    uint64_t noticed; /* When `received` was first seen not to be empty, or 0. */
    bool stop;
} signals;

static sigset_t stop_set(void)
{
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < NSP_LENGTH(stop_signals); i++)
        sigaddset(&set, stop_signals[i]);
    return set;
}

static _Noreturn void stand_witness(pid_t parent)
{
    sigset_t set = stop_set();
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    prctl(PR_SET_NAME, "signal witness"); /* Out of the way of `pkill nanospan`. */
    closefrom(0);
    while (getppid() == parent) {
        int number = sigwaitinfo(&set, NULL);
        if (number > 0)
            __atomic_fetch_or(signals.witnessed, 1U << number, __ATOMIC_SEQ_CST);
    }
    _exit(0);
}

void nsp_signals_start_witness(void)
{
    void *page = mmap(NULL, sizeof *signals.witnessed, PROT_READ | PROT_WRITE,
                      MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (page == MAP_FAILED)
        return;
    signals.witnessed = page;
    pid_t parent = getpid();
    sigset_t set = stop_set();
    pthread_sigmask(SIG_BLOCK, &set, NULL); /* For us, until nsp_signals_take. */
    signals.witness = fork();
    if (signals.witness == 0)
        stand_witness(parent);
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
    if (number != SIGCHLD) {
        NSP_STORE(signals.stop, true);
        __atomic_fetch_or(&signals.received, 1U << number, __ATOMIC_SEQ_CST);
    }
    uint32_t *bell = NSP_LOAD(signals.bell);
    if (bell)
        nsp_bell_ring(bell);
    errno = saved;
}

void nsp_signals_take(uint32_t *bell)
{
    signals.bell = bell;
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART};
    sigaction(SIGCHLD, &action, NULL);
    /* Even one that we inherited as ignored: the command may have a handler for it all the same. */
    for (size_t i = 0; i < NSP_LENGTH(stop_signals); i++) {
        struct sigaction inherited;
        sigaction(stop_signals[i], NULL, &inherited);
        if (inherited.sa_handler != SIG_IGN || stop_signals[i] != SIGHUP) /* As under nohup. */
            sigaction(stop_signals[i], &action, NULL);
    }
    sigset_t set = stop_set();
    sigaddset(&set, SIGCHLD);
    pthread_sigmask(SIG_UNBLOCK, &set, NULL);
}

void nsp_signals_release(void)
{
    NSP_STORE(signals.bell, NULL);
}

bool nsp_signals_asked_to_stop(void)
{
    return NSP_LOAD(signals.stop);
}

void nsp_signals_forward(pid_t command, uint64_t now_ns)
{
    if (!signals.noticed && NSP_LOAD(signals.received))
        signals.noticed = now_ns;
    if (!signals.noticed || now_ns - signals.noticed < WITNESS_NS)
        return;
    signals.noticed = 0;
    uint32_t ours = __atomic_exchange_n(&signals.received, 0, __ATOMIC_SEQ_CST);
    if (signals.witnessed)
        ours &= ~__atomic_exchange_n(signals.witnessed, 0, __ATOMIC_SEQ_CST);
    for (; ours; ours &= ours - 1)
        kill(command, __builtin_ctz(ours));
}
