/* scale KIND COUNT: does one thing many times over. Each unit of the job calls `unit` once. */
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include "workload.h"

enum {
    SMALL_STACK = 32 * 1024,
    STACK_PER_LEVEL = 32,
    PARKED_DEPTH = 1000,
    PAGE = 4096,
    RET = 0xc3,
};

static pthread_barrier_t barrier;
static uint64_t state;
static void (*at_bottom)(void); /* What `descend` ends with, or NULL. */
static ucontext_t scheduler, *running;

CALLED void *unit(void *waits)
{
    if (waits)
        pthread_barrier_wait(&barrier);
    return NULL;
}

static pthread_t start(void *(*run)(void *), void *argument, size_t stack)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, stack);
    pthread_attr_setguardsize(&attributes, 0);
    pthread_t thread = 0;
    if (pthread_create(&thread, &attributes, run, argument))
        die("cannot create a thread");
    pthread_attr_destroy(&attributes);
    return thread;
}

static void threads_at_once(long count)
{
    pthread_t *threads = allocate((size_t)count * sizeof *threads);
    pthread_barrier_init(&barrier, NULL, (unsigned)count);
    for (long i = 0; i < count; i++)
        threads[i] = start(unit, &barrier, SMALL_STACK);
    for (long i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    free(threads);
}

static void threads_in_turn(long count)
{
    for (long i = 0; i < count; i++)
        pthread_join(start(unit, NULL, SMALL_STACK), NULL);
}

static void run_children(long count, int execs)
{
    for (long i = 0; i < count; i++) {
        pid_t child = fork();
        if (!child && execs)
            execl("/proc/self/exe", "scale", "once", NULL);
        if (!child)
            _exit(unit(NULL) || execs);
        int status = 1;
        if (child < 0 || waitpid(child, &status, 0) != child || status)
            die("a child failed");
    }
}

static void forks(long count)
{
    run_children(count, 0);
}

static void execs(long count)
{
    run_children(count, 1);
}

/* Each waits until the last has begun. */
static void processes_at_once(long count)
{
    int ends[2];
    char byte = 0;
    if (pipe(ends))
        die("cannot create a pipe");
    for (long i = 0; i < count; i++) {
        pid_t child = fork();
        if (child < 0)
            die("cannot fork");
        if (!child)
            _exit(unit(NULL) || close(ends[1]) || read(ends[0], &byte, 1));
    }
    close(ends[1]);
    while (wait(NULL) > 0)
        continue;
}

/* NOLINTNEXTLINE(misc-no-recursion) */
CALLED void descend(long levels)
{
    unit(NULL);
    if (levels > 1)
        descend(levels - 1);
    else if (at_bottom)
        at_bottom();
    __asm__ volatile("");
}

static void *descend_from(void *levels)
{
    descend(*(long *)levels);
    return NULL;
}

static void depth(long count)
{
    pthread_join(start(descend_from, &count, (size_t)count * STACK_PER_LEVEL + (1 << 20)), NULL);
}

static void yield(void)
{
    swapcontext(running, &scheduler);
}

static void coroutine(void)
{
    descend(PARKED_DEPTH);
}

/* All those calls are on stacks that are switched out, and then each stack runs to its end. */
static void parked(long count)
{
    const size_t size = SMALL_STACK + PARKED_DEPTH * STACK_PER_LEVEL;
    ucontext_t *first = allocate((size_t)count / PARKED_DEPTH * sizeof *first);
    ucontext_t *end = first + count / PARKED_DEPTH;
    at_bottom = yield;
    for (running = first; running < end; running++) {
        getcontext(running);
        running->uc_stack = (stack_t){.ss_sp = allocate(size), .ss_size = size};
        running->uc_link = &scheduler;
        makecontext(running, coroutine, 0);
        swapcontext(&scheduler, running);
    }
    for (running = first; running < end; running++)
        swapcontext(&scheduler, running);
}

static void fork_and_wait(void)
{
    int status = 0;
    pid_t child = fork();
    if (child < 0 || (child && waitpid(child, &status, 0) != child) || status)
        die("a child failed");
}

/* The child returns through them all. */
static void inherited(long count)
{
    at_bottom = fork_and_wait;
    descend(count);
}

static uint8_t *allocate_code(size_t size)
{
    uint8_t *code = mmap(NULL, size, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (code == MAP_FAILED)
        die("out of memory");
    return memset(code, RET, size);
}

static void seal_code(uint8_t *code, size_t size)
{
    if (mprotect(code, size, PROT_READ | PROT_EXEC))
        die("cannot make code executable");
}

static void handlers(long count)
{
    uint8_t *code = allocate_code((size_t)count);
    seal_code(code, (size_t)count);
    for (long i = 0; i < count; i++) {
        if (signal(SIGUSR1, (void (*)(int))(code + i)) == SIG_ERR || raise(SIGUSR1))
            die("cannot raise a signal");
        unit(NULL);
    }
}

/* Each is a function of long instructions. */
static void code_pages(long count)
{
    static const uint8_t movabs[10] = {0x48, 0xb8};
    uint8_t *code = allocate_code((size_t)count * PAGE);
    for (long page = 0; page < count; page++)
        for (size_t at = 0; at + sizeof movabs < PAGE; at += sizeof movabs)
            memcpy(code + page * PAGE + at, movabs, sizeof movabs);
    seal_code(code, (size_t)count * PAGE);
    for (long page = 0; page < count; page++) {
        ((void (*)(void))(code + page * PAGE))();
        unit(NULL);
    }
}

/* Loads libunit0.so and so on, from the current folder. */
static void modules(long count)
{
    for (long i = 0; i < count; i++) {
        char name[64];
        snprintf(name, sizeof name, "./libunit%ld.so", i);
        void *library = dlopen(name, RTLD_NOW);
        void (*function)(void) = library ? (void (*)(void))dlsym(library, "unit") : NULL;
        if (!function)
            die(dlerror());
        function();
    }
}

CALLED void left(int levels);
CALLED void right(int levels);

/* NOLINTBEGIN(misc-no-recursion) */
INLINE void branch(int levels)
{
    for (uint32_t bits = next_random(&state); levels && bits % 4; bits /= 4)
        (bits & 1 ? left : right)(levels - 1);
    __asm__ volatile("");
}

CALLED void left(int levels)
{
    branch(levels);
}

CALLED void right(int levels)
{
    branch(levels);
}
/* NOLINTEND(misc-no-recursion) */

/* Nothing but calls, along paths that no compressor can foresee. Prints how many units it did. */
static void seconds(long count)
{
    long units = 0;
    for (double end = now_ns() + (double)count * 1e9; now_ns() < end; units++) {
        unit(NULL);
        left(8);
    }
    print_timing("units", (double)units);
}

static void once(long count)
{
    (void)count;
    unit(NULL);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(long count);
    } kinds[] = {{"threads-at-once", threads_at_once},
                 {"threads-in-turn", threads_in_turn},
                 {"processes-at-once", processes_at_once},
                 {"forks", forks},
                 {"execs", execs},
                 {"depth", depth},
                 {"parked", parked},
                 {"inherited", inherited},
                 {"handlers", handlers},
                 {"code-pages", code_pages},
                 {"modules", modules},
                 {"seconds", seconds},
                 {"once", once}};
    for (size_t i = 0; argc > 1 && i < sizeof kinds / sizeof *kinds; i++)
        if (strcmp(argv[1], kinds[i].name) == 0) {
            kinds[i].run(count_argument(argc, argv, 2, 1));
            return 0;
        }
    die("usage: scale KIND COUNT");
}
