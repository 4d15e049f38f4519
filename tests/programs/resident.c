/* Processes to attach to. Each prints "ready", and runs until its input ends. */
#include "program.h"

#include <dlfcn.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <nanospan/probe.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stddef.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/select.h>
#include <sys/socket.h>
#include <sys/syscall.h>

BUSY_FUNCTION(step)

TRACED void handle(long number)
{
    NSP_TXN_BEGIN(request);
    step();
    NSP_PROBE_DATA(first, number);
    step();
    NSP_PROBE_DATA(second, number);
    NSP_TXN_END(request);
}

TRACED void rare(void)
{
    step();
    BARRIER();
}

static void work(long count)
{
    static long served;
    REPEAT (count)
        handle(served++);
    rare();
}

TRACED void batch(long count)
{
    work(count);
}

static void *work_in_thread(void *count)
{
    work((long)count);
    return NULL;
}

static void call_library(const char *path, long count)
{
    static void *library;
    static unsigned (*function)(unsigned, void (*)(void));
    if (path && library)
        dlclose(library);
    if (path) {
        REQUIRE((library = dlopen(path, RTLD_NOW)));
        REQUIRE((function = (__typeof__(function))dlsym(library, "encode")));
    }
    REQUIRE(function);
    function((unsigned)count, step);
}

/* Kills the process for the calls that an attach makes in it, or that a hook might. */
static void confine(void)
{
    static const unsigned forbidden[] = {SYS_mmap, SYS_openat, SYS_madvise, SYS_gettid, SYS_getpid};
    struct sock_filter rules[2 * LENGTH(forbidden) + 2] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr))};
    for (size_t i = 0; i < LENGTH(forbidden); i++) {
        rules[1 + 2 * i] = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ, forbidden[i], 0, 1);
        rules[2 + 2 * i] = (struct sock_filter)BPF_STMT(BPF_RET, SECCOMP_RET_KILL_PROCESS);
    }
    rules[LENGTH(rules) - 1] = (struct sock_filter)BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW);
    REQUIRE(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    REQUIRE(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER,
                  &(struct sock_fprog){LENGTH(rules), rules}) == 0);
}

/* Obeys lines such as `work 100`, and answers each with its pid. After `fork` the child does. */
TRACED void serve(void)
{
    char line[4096];
    pid_t pid = getpid();
    setvbuf(stdin, NULL, _IONBF, 0);
    puts("ready");
    while (fgets(line, sizeof line, stdin)) {
        const char *verb = strtok(line, " \n");
        const char *word = strtok(NULL, "\n");
        long count = word ? strtol(word, NULL, 10) : 0;
        pthread_t thread;
        if (!strcmp(verb, "work")) {
            work(count);
        } else if (!strcmp(verb, "batch")) {
            batch(count);
        } else if (!strcmp(verb, "thread")) {
            REQUIRE(!pthread_create(&thread, NULL, work_in_thread, (void *)count));
            REQUIRE(!pthread_join(thread, NULL));
        } else if (!strcmp(verb, "fork")) {
            pid_t child = fork();
            if (child)
                _exit(reap(child));
            pid = getpid();
        } else if (!strcmp(verb, "system")) {
            REQUIRE(system("true") == 0); /* NOLINT(cert-env33-c) */
        } else if (!strcmp(verb, "exec")) {
            execv(arguments[0], arguments);
        } else if (!strcmp(verb, "load") || !strcmp(verb, "call")) {
            call_library(*verb == 'l' ? word : NULL, *verb == 'l' ? 0 : count);
        } else if (!strcmp(verb, "confine")) {
            confine();
        } else if (!strcmp(verb, "lock")) {
            REQUIRE(!mlockall(MCL_CURRENT | MCL_FUTURE));
        }
        printf("%d\n", pid);
    }
}

static void *serve_in_thread(void *unused)
{
    serve();
    exit(unused != NULL);
}

static void headless(void)
{
    pthread_t thread;
    REQUIRE(!pthread_create(&thread, NULL, serve_in_thread, NULL));
    pthread_exit(NULL);
}

static void *spin(void *unused)
{
    for (;;)
        work(20000);
    return unused;
}

static void hot(void)
{
    pthread_t thread;
    REQUIRE(!pthread_create(&thread, NULL, spin, NULL));
    serve();
}

static void *keep_forking(void *unused)
{
    for (;;) {
        pid_t child = fork();
        if (!child) {
            work(20000);
            _exit(0);
        }
        REQUIRE(reap(child) == 0);
    }
    return unused;
}

static void forking(void)
{
    pthread_t thread;
    REPEAT (2)
        REQUIRE(!pthread_create(&thread, NULL, keep_forking, NULL));
    serve();
}

/* Loads the library argv[2] for a moment, and then keeps data where that was. */
static void *keep_reloading(void *unused)
{
    for (unsigned turn = 0;; turn++) {
        void *library = dlopen(arguments[2], RTLD_NOW);
        Dl_info place;
        REQUIRE(library && dladdr(dlsym(library, "encode"), &place));
        usleep(turn * 37 % 2000);
        dlclose(library);
        size_t size = 4 * (size_t)getpagesize();
        char *data = mmap(place.dli_fbase, size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        REQUIRE(data != MAP_FAILED);
        usleep(300);
        REQUIRE(!data[0] && !memcmp(data, data + 1, size - 1));
        munmap(data, size);
    }
    return unused;
}

static void reloading(void)
{
    pthread_t thread;
    REQUIRE(!pthread_create(&thread, NULL, keep_reloading, NULL));
    serve();
}

enum {
    WAYS_TO_BLOCK = 9,
    AGES_S = 1000
};

/* None of these calls may return. */
TRACED void *block(void *way)
{
    int pair[2];
    sigset_t set;
    struct timespec ages = {AGES_S, 0};
    sigemptyset(&set);
    sigaddset(&set, SIGUSR1);
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM, 0, pair) == 0);
    if ((long)way == 0)
        epoll_wait(epoll_create1(0), &(struct epoll_event){0}, 1, -1);
    if ((long)way == 1)
        epoll_pwait(epoll_create1(0), &(struct epoll_event){0}, 1, AGES_S * 1000, &set);
    if ((long)way == 2)
        sigtimedwait(&set, NULL, &ages);
    if ((long)way == 3)
        nanosleep(&ages, NULL);
    if ((long)way == 4)
        poll(NULL, 0, AGES_S * 1000);
    if ((long)way == 5)
        select(0, NULL, NULL, NULL, &(struct timeval){AGES_S, 0});
    if ((long)way == 6)
        sigsuspend(&set);
    if ((long)way == 7)
        REQUIRE(!setsockopt(pair[0], SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){AGES_S, 0},
                            sizeof(struct timeval)));
    if ((long)way >= 7)
        recv(pair[0], &ages, 1, 0);
    fprintf(stderr, "way %ld of blocking returned: %s\n", (long)way, strerror(errno));
    _exit(70);
}

/* The first thread, in which an attach makes its system calls, blocks in the way argv[2] says. */
static void blocked(void)
{
    pthread_t thread;
    REPEAT (WAYS_TO_BLOCK)
        REQUIRE(!pthread_create(&thread, NULL, block, (void *)repeat));
    REQUIRE(!pthread_create(&thread, NULL, serve_in_thread, NULL));
    block((void *)strtol(arguments[2], NULL, 10));
}

MAIN(SCENARIO(serve), SCENARIO(headless), SCENARIO(hot), SCENARIO(reloading), SCENARIO(forking),
     SCENARIO(blocked))
