/* Spends CPU time, or waits, beneath stacks that are hard to unwind. */
#include "program.h"

#include <alloca.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/syscall.h>
#include <ucontext.h>

static volatile uint64_t sink;

static long milliseconds_on(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

#define FOR_CPU_MS(length)                                                                         \
    for (long end = milliseconds_on(CLOCK_THREAD_CPUTIME_ID) + (length);                           \
         milliseconds_on(CLOCK_THREAD_CPUTIME_ID) < end;)

INLINED void churn(long turns)
{
    uint64_t value = sink;
    /* clang-format off */
    REPEAT(turns) { value = value * value + 7; __asm__("" : "+r"(value)); } /* the hot line */
    /* clang-format on */
    sink = value;
}

TRACED void spin(long turns)
{
    churn(turns);
}

TRACED void burn(long milliseconds)
{
    FOR_CPU_MS(milliseconds)
    spin(100000);
}

#define CALLER(name, ...)                                                                          \
    TRACED void name(void)                                                                         \
    {                                                                                              \
        __VA_ARGS__;                                                                               \
        BARRIER();                                                                                 \
    }

CALLER(one_third, spin(77777))
CALLER(two_thirds, spin(2L * 77777))

TRACED void shares(void)
{
    FOR_CPU_MS(600)
    {
        one_third();
        two_thirds();
    }
}

TRACED void on_signal(int number)
{
    burn(number == SIGUSR1 ? 60 : 0);
    BARRIER();
}

TRACED void with_alloca(size_t size)
{
    memset(alloca(size), 1, size);
    burn(60);
    __asm__ volatile("" : : "r"(alloca(size)));
}

TRACED void realigned(size_t size)
{
    _Alignas(256) char aligned[256] = {0};
    char *more = memset(alloca(size), 1, size);
    burn(60);
    __asm__ volatile("" : : "r"(aligned), "r"(more) : "memory");
}

TRACED int compare(const void *left, const void *right)
{
    burn(60);
    return *(const int *)left - *(const int *)right;
}

CALLER(signalled, signal(SIGUSR1, on_signal); raise(SIGUSR1))
CALLER(sorting, qsort((int[]){2, 1}, 2, sizeof(int), compare))
CALLER(in_vdso, FOR_CPU_MS(60) REPEAT (5000) clock_gettime(CLOCK_MONOTONIC, &(struct timespec){0}))
CALLER(in_kernel, FOR_CPU_MS(60) REPEAT (500) syscall(SYS_getppid))
CALLER(coroutine, burn(60))

TRACED void switching(void)
{
    static char stack[1 << 16];
    static ucontext_t here, there;
    getcontext(&there);
    there.uc_stack = (stack_t){.ss_sp = memset(stack, 0, sizeof stack), .ss_size = sizeof stack};
    there.uc_link = &here;
    makecontext(&there, coroutine, 0);
    swapcontext(&here, &there);
}

TRACED void frames(void)
{
    with_alloca(1000 + sink % 2);
    realigned(1000 + sink % 2);
    signalled();
    sorting();
    in_vdso();
    in_kernel();
    switching();
    BARRIER();
}

TRACED void *in_thread(void *unused)
{
    pthread_setname_np(pthread_self(), "worker");
    burn(80);
    return unused;
}

static void run_thread(void *(*run)(void *))
{
    pthread_t thread;
    REQUIRE(!pthread_create(&thread, NULL, run, NULL) && !pthread_join(thread, NULL));
}

CALLER(in_child, burn(80))
CALLER(after_exec, burn(80))

/* Takes the path of a copy of itself. */
TRACED void family(void)
{
    run_thread(in_thread);
    pid_t child = fork();
    if (!child) {
        in_child();
        execl(arguments[2], arguments[2], "after_exec", NULL);
    }
    REQUIRE(reap(child) == 0);
}

/* NOLINTNEXTLINE(misc-no-recursion): that is its point. */
TRACED void descend(int levels, long turns)
{
    char room[2000];
    __asm__ volatile("" : : "r"(memset(room, 1, sizeof room)) : "memory");
    if (levels)
        descend(levels - 1, turns);
    else if (turns)
        spin(turns);
    else
        burn(300);
    if (!turns)
        _exit(0); /* With the stack as it is, for a recorder that is behind. */
    BARRIER();
}

CALLER(deep, descend(99, 0))
CALLER(goes_deep, descend(99, 300000))
static void (*volatile pointer)(long) = spin;
CALLER(stays_shallow, pointer(300000))

/* What the first leaves on the stack is still there while the second runs. */
TRACED void alternating(void)
{
    for (int turn = 0; turn < 1000; turn++) {
        if (turn >= 200)
            goes_deep();
        stays_shallow();
    }
}

/* The two leave the same frames in the same places, and only their leaves differ. */
/* NOLINTNEXTLINE(misc-no-recursion): that is its point. */
TRACED void dive(int levels, void (*leaf)(void))
{
    char room[2000];
    __asm__ volatile("" : : "r"(room) : "memory");
    if (levels)
        dive(levels - 1, leaf);
    else
        leaf();
    BARRIER();
}

CALLER(left_leaf, spin(100000))
CALLER(right_leaf, spin(100001))
CALLER(left, dive(50, left_leaf))
CALLER(right, dive(50, right_leaf))
CALLER(twins, FOR_CPU_MS(200)(left(), right()))

INLINED uint64_t divide(uint64_t value, uint64_t by)
{
    uint64_t high = 7;
    __asm__ volatile("divq %2" : "+a"(value), "+d"(high) : "r"(by) : "cc"); /* slow line */
    return value;
}

TRACED void skidding(void)
{
    static char block[16 << 20];
    FOR_CPU_MS(150)
    {
        uint64_t value = sink;
        REPEAT (10000)
            value = divide(value, 1000003) ^ 0x55;
        sink = value;
    }
    FOR_CPU_MS(150)
    {
        char *to = block;
        size_t size = sizeof block;
        __asm__ volatile("rep stosb" : "+D"(to), "+c"(size) : "a"(0) : "memory"); /* rep line */
    }
}

BUSY_FUNCTION(tiny)
CALLER(twice, tiny(); tiny())
CALLER(hooked, FOR_CPU_MS(250) REPEAT (10000) twice())

static void *load(const char *path)
{
    void *library = dlopen(path, RTLD_NOW);
    REQUIRE(library);
    return library;
}

TRACED void call_library(void *library)
{
    void (*run)(void (*)(long)) = (void (*)(void (*)(long)))dlsym(library, "run_plugin");
    run(burn);
    BARRIER();
}

/* Takes two libraries, which the loader will put in the same place. The second has no path. */
TRACED void plugins(void)
{
    void *library = load(arguments[2]);
    call_library(library);
    dlclose(library);
    int copy = memfd_create("plugin", 0);
    REQUIRE(sendfile(copy, open(arguments[3], O_RDONLY), NULL, 1 << 30) > 0);
    char path[64];
    snprintf(path, sizeof path, "/proc/self/fd/%d", copy);
    call_library(load(path));
    puts("ready");
    getchar(); /* Until then it can be read. */
}

CALLER(long_nap, sleep_ms(300))
CALLER(short_naps, REPEAT (300) usleep(300))

TRACED void naps(void)
{
    long start = milliseconds_on(CLOCK_MONOTONIC);
    long_nap();
    short_naps();
    burn(50);
    printf("%ld\n", milliseconds_on(CLOCK_MONOTONIC) - start);
}

static int orders[2], reports[2];

TRACED void *old_thread(void *unused)
{
    for (char byte = 0; read(orders[0], &byte, 1) == 1;) {
        burn(80);
        REQUIRE(write(reports[1], "", 1) == 1);
    }
    return unused;
}

/* Works in each way for each line. It may be given a library. */
TRACED void resident(void)
{
    void *library = arguments[2] ? load(arguments[2]) : NULL;
    pthread_t thread;
    REQUIRE(!pipe(orders) && !pipe(reports) && !pthread_create(&thread, NULL, old_thread, NULL));
    puts("ready");
    for (char line[16]; fgets(line, sizeof line, stdin); puts("done")) {
        REQUIRE(write(orders[1], "", 1) == 1 && read(reports[0], line, 1) == 1);
        run_thread(in_thread);
        if (library)
            call_library(library);
    }
}

MAIN(SCENARIO(shares), SCENARIO(frames), SCENARIO(family), SCENARIO(after_exec), SCENARIO(deep),
     SCENARIO(alternating), SCENARIO(twins), SCENARIO(skidding), SCENARIO(hooked),
     SCENARIO(plugins), SCENARIO(naps), SCENARIO(resident))
