/* Threads that leave their CPUs. Each `measured` call prints what the kernel's own accounts say of
 * it, on stderr. */
#include "program.h"

#include <dlfcn.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

struct account {
    long blocks, preemptions, wall_ns, cpu_ns;
};

INLINED long read_clock(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

INLINED struct account read_account(void)
{
    struct rusage usage;
    getrusage(RUSAGE_THREAD, &usage);
    return (struct account){usage.ru_nvcsw, usage.ru_nivcsw, read_clock(CLOCK_MONOTONIC_RAW),
                            read_clock(CLOCK_THREAD_CPUTIME_ID)};
}

INLINED struct account since(struct account start)
{
    struct account now = read_account();
    return (struct account){now.blocks - start.blocks, now.preemptions - start.preemptions,
                            now.wall_ns - start.wall_ns, now.cpu_ns - start.cpu_ns};
}

TRACED struct account measured(void (*work)(void))
{
    struct account start = read_account();
    work();
    return since(start);
}

/* The truth about the call lies between what is measured inside it and around it. */
INLINED void measure(void (*work)(void))
{
    struct account start = read_account();
    struct account inner = measured(work);
    struct account outer = since(start);
    fprintf(stderr, "account %d %ld %ld %ld %ld %ld %ld\n", gettid(), inner.blocks, outer.blocks,
            inner.preemptions, outer.preemptions, inner.wall_ns - inner.cpu_ns,
            outer.wall_ns - outer.cpu_ns);
}

/* Moves to the nth of the CPUs that it started with, or the last. */
INLINED void pin(int nth)
{
    static cpu_set_t allowed;
    if (!CPU_COUNT(&allowed))
        REQUIRE(sched_getaffinity(0, sizeof allowed, &allowed) == 0);
    int chosen = 0;
    for (int cpu = 0; cpu < CPU_SETSIZE && nth >= 0; cpu++)
        if (CPU_ISSET(cpu, &allowed)) {
            chosen = cpu;
            nth--;
        }
    cpu_set_t only = {0};
    CPU_SET(chosen, &only);
    REQUIRE(sched_setaffinity(0, sizeof only, &only) == 0 && sched_getcpu() == chosen);
}

INLINED pthread_t start_thread(void *(*run)(void *))
{
    pthread_t thread;
    REQUIRE(pthread_create(&thread, NULL, run, NULL) == 0);
    return thread;
}

TRACED void nap(void)
{
    sleep_ms(10);
}

TRACED void take_naps(void)
{
    REPEAT (5)
        nap();
}

static void naps(void)
{
    measure(take_naps);
}

TRACED void compute(void)
{
    long end = read_clock(CLOCK_THREAD_CPUTIME_ID) + 40000000;
    while (read_clock(CLOCK_THREAD_CPUTIME_ID) < end)
        continue;
}

static void *compete(void *unused)
{
    measure(compute);
    return unused;
}

static void rivals(void)
{
    pin(0);
    pthread_t rival = start_thread(compete);
    compete(NULL);
    pthread_join(rival, NULL);
}

TRACED void hop(int nth)
{
    pin(nth);
}

TRACED void stay(void)
{
    nap();
    BARRIER();
}

static void hops(void)
{
    pin(0);
    REPEAT (10) {
        hop(repeat % 2 == 0);
        stay();
    }
}

static void *nap_and_return(void *unused)
{
    naps();
    return unused;
}

static void *exec_naps(void *unused)
{
    execl(arguments[0], arguments[0], "naps", NULL);
    return unused;
}

/* A thread, a child, an orphan that starts after the command has ended, and an exec that is not
 * the first thread's. */
static void family(void)
{
    pthread_join(start_thread(nap_and_return), NULL);
    int ends[2];
    REQUIRE(pipe(ends) == 0);
    if (fork() == 0) {
        close(ends[1]);
        REQUIRE(read(ends[0], &(char){0}, 1) == 0);
        pid_t child = fork();
        naps();
        _exit(child ? reap(child) : 0);
    }
    pthread_join(start_thread(exec_naps), NULL);
}

static void pid_namespace(void)
{
    if (unshare(CLONE_NEWUSER | CLONE_NEWPID) < 0)
        return;
    pid_t child = fork();
    if (child == 0) {
        sleep_ms(200); /* Time for the recorder to find who it is. */
        naps();
        _exit(0);
    }
    REQUIRE(reap(child) == 0);
}

static int there[2], back[2];

static void *return_serves(void *unused)
{
    for (char ball; read(there[0], &ball, 1) == 1;)
        REQUIRE(write(back[1], &ball, 1) == 1);
    return unused;
}

/* With no traced call all the while. */
TRACED void serve(void)
{
    char ball = 0;
    long rounds = strtol(arguments[2], NULL, 10);
    REPEAT (rounds)
        REQUIRE(write(there[1], &ball, 1) == 1 && read(back[0], &ball, 1) == 1);
}

INLINED void start_partner(void)
{
    pin(0);
    REQUIRE(pipe(there) == 0 && pipe(back) == 0);
    start_thread(return_serves);
}

static void ping_pong(void)
{
    start_partner();
    measure(serve);
}

/* Its parent is the recorder, which it stops while the rings overflow. */
static void overflow(void)
{
    start_partner();
    kill(getppid(), SIGSTOP);
    nap();
    serve();
    compute();
    kill(getppid(), SIGCONT);
    sleep_ms(300);
    naps();
}

BUSY_FUNCTION(tiny)

static void *continue_recorder(void *unused)
{
    sleep_ms(300);
    kill(getppid(), SIGCONT);
    return unused;
}

TRACED void outrun(void)
{
    REPEAT (300000)
        tiny();
}

TRACED void load_library(void)
{
    nap();
    REQUIRE(dlopen("libm.so.6", RTLD_NOW));
    nap();
    BARRIER();
}

static void waits_for_recorder(void)
{
    kill(getppid(), SIGSTOP);
    pthread_t waker = start_thread(continue_recorder);
    outrun();
    pthread_join(waker, NULL);
    load_library();
}

static pthread_barrier_t started;

static void *hang(void *unused)
{
    pthread_barrier_wait(&started);
    pause();
    return unused;
}

static void exits_while_blocked(void)
{
    pthread_barrier_init(&started, NULL, 2);
    start_thread(hang);
    pthread_barrier_wait(&started);
    sleep_ms(200);
}

static void killed_while_blocked(void)
{
    exits_while_blocked();
    raise(SIGKILL);
}

/* Runs the rest of the command line with perf_event_open failing, as a container would. */
static void forbid_perf(void)
{
    uint32_t code = (uint32_t)strtol(arguments[2], NULL, 10);
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_perf_event_open, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | code),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
    struct sock_fprog filter = {LENGTH(steps), steps};
    REQUIRE(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    REQUIRE(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0);
    REQUIRE(execv(arguments[3], arguments + 3) == 0);
}

MAIN(SCENARIO(naps), SCENARIO(rivals), SCENARIO(hops), SCENARIO(family), SCENARIO(pid_namespace),
     SCENARIO(ping_pong), SCENARIO(overflow), SCENARIO(waits_for_recorder),
     SCENARIO(exits_while_blocked), SCENARIO(killed_while_blocked), SCENARIO(forbid_perf))
