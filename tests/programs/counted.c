/* Transactions whose counts are known. The `emulated_` scenarios run under mock_pmu.c. */
#include "program.h"

#include <linux/filter.h>
#include <linux/perf_event.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <ucontext.h>

#include <nanospan/probe.h>

enum {
    JOBS = 20,
    PAGE = 4096,
    PAGES = 100,
    WIDTH = 48, /* Of a counter, as mock_pmu.c has it. */
};

INLINED void touch_fresh_pages(long pages)
{
    char *memory =
        mmap(NULL, pages * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(memory != MAP_FAILED);
    madvise(memory, pages * PAGE, MADV_NOHUGEPAGE);
    for (long page = 0; page < pages; page++)
        ((volatile char *)memory)[page * PAGE] = 1;
    munmap(memory, pages * PAGE);
}

TRACED void fault_and_sleep(void)
{
    NSP_TXN_BEGIN(job);
    touch_fresh_pages(PAGES);
    NSP_PROBE(filled);
    sleep_ms(1);
    NSP_TXN_END(job);
}

/* Prints the kernel's own sums for all jobs but the first. */
static void jobs(void)
{
    struct rusage before = {0}, after = {0};
    getrusage(RUSAGE_THREAD, &before);
    fault_and_sleep();
    getrusage(RUSAGE_THREAD, &before);
    REPEAT (JOBS)
        fault_and_sleep();
    getrusage(RUSAGE_THREAD, &after);
    printf("%ld %ld\n", after.ru_minflt + after.ru_majflt - before.ru_minflt - before.ru_majflt,
           after.ru_nvcsw + after.ru_nivcsw - before.ru_nvcsw - before.ru_nivcsw);
}

/* Each fills blocks that this process has never touched. */
static void storm(void)
{
    REPEAT (JOBS) {
        NSP_TXN_BEGIN(job);
        for (int hit = 0; hit < 10000; hit++)
            NSP_PROBE(hit);
        NSP_TXN_END(job);
    }
}

/* With no event for longer than the recorder keeps faults one by one. */
static void long_gap(void)
{
    REPEAT (2) {
        NSP_TXN_BEGIN(job);
        for (int round = 0; round < 10; round++) {
            touch_fresh_pages(500);
            sleep_ms(10);
        }
        NSP_TXN_END(job);
    }
}

/* The recorder stands still while more faults come than a ring holds. */
static void overflow(void)
{
    fault_and_sleep();
    sleep_ms(20);
    REQUIRE(kill(getppid(), SIGSTOP) == 0);
    NSP_TXN_BEGIN(job);
    REPEAT (200)
        touch_fresh_pages(500);
    NSP_TXN_END(job);
    REQUIRE(kill(getppid(), SIGCONT) == 0);
}

INLINED void run_thread(void *(*run)(void *))
{
    pthread_t thread;
    REQUIRE(pthread_create(&thread, NULL, run, NULL) == 0 && pthread_join(thread, NULL) == 0);
}

INLINED void confine(void)
{
    struct sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
    REQUIRE(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    REQUIRE(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){1, &allow}) == 0);
}

static void *one_job(void *unused)
{
    fault_and_sleep();
    return unused;
}

static void confined(void)
{
    confine();
    run_thread(one_job);
}

static volatile int is_asked;

static void *job_when_asked(void *unused)
{
    while (!is_asked)
        sleep_ms(50);
    return one_job(unused);
}

/* Starts threads until it reads a line, and then each does a job. */
static void growing(void)
{
    pthread_t threads[600];
    size_t started = 0;
    while (started < LENGTH(threads) && !poll(&(struct pollfd){.events = POLLIN}, 1, 0)) {
        REQUIRE(pthread_create(&threads[started++], NULL, job_when_asked, NULL) == 0);
        if (started == 200) /* So many take a while to attach to. */
            puts("ready");
        usleep(100);
    }
    getchar();
    is_asked = 1;
    while (started)
        pthread_join(threads[--started], NULL);
    puts("done");
    getchar();
}

/* 2 instructions a turn. */
static void spin(void)
{
    NSP_TXN_BEGIN(job);
    long turns = 200000000;
    __asm__ volatile("1: dec %0; jnz 1b" : "+r"(turns));
    NSP_TXN_END(job);
}

/* They start just short of where their sign changes from minus to plus. */
static __thread uint64_t registers[8] = {-1000, -1000, -1000, -1000, -1000, -1000, -1000, -1000};
static struct perf_event_mmap_page *volatile page_to_disturb;

static void emulate_rdpmc(int number, siginfo_t *info, void *context)
{
    (void)number, (void)info;
    greg_t *saved = ((ucontext_t *)context)->uc_mcontext.gregs;
    REQUIRE(memcmp((void *)saved[REG_RIP], "\x0f\x33", 2) == 0);
    struct perf_event_mmap_page *page = page_to_disturb;
    if (page && page->index - 1 == saved[REG_RCX]) { /* As a context switch would. */
        page->lock += 2;
        page->offset += 1000000;
        registers[saved[REG_RCX]] -= 1000000;
        page_to_disturb = NULL;
        saved[REG_RAX] = saved[REG_RDX] = 0x1234;
    } else {
        uint64_t value = registers[saved[REG_RCX]] % (UINT64_C(1) << WIDTH);
        saved[REG_RAX] = (uint32_t)value;
        saved[REG_RDX] = (uint32_t)(value >> 32);
    }
    saved[REG_RIP] += 2;
}

INLINED void emulate(void)
{
    struct sigaction action = {.sa_sigaction = emulate_rdpmc, .sa_flags = SA_SIGINFO};
    REQUIRE(sigaction(SIGSEGV, &action, NULL) == 0);
}

/* Returns how many there are, and makes that of the first counter writable. */
INLINED int find_pages(struct perf_event_mmap_page **first)
{
    FILE *maps = fopen("/proc/self/maps", "r");
    int count = 0;
    for (char line[512]; fgets(line, sizeof line, maps);) {
        struct perf_event_mmap_page *page = (void *)strtoul(line, NULL, 16);
        if (!strstr(line, "mock-counter"))
            continue;
        count++;
        if (page->index == 1 && mprotect(page, PAGE, PROT_READ | PROT_WRITE) == 0)
            *first = page;
    }
    fclose(maps);
    return count;
}

INLINED void count(uint64_t first, uint64_t second)
{
    registers[0] += first;
    registers[1] += second;
    BARRIER();
}

TRACED void finish_job(void)
{
    count(50, 200);
    NSP_TXN_END(job);
}

/* Ends in a jump. */
TRACED void emulated_job(long number)
{
    NSP_TXN_BEGIN(job);
    count(300, 100);
    NSP_PROBE_DATA(filled, number);
    finish_job();
}

static void *emulated_jobs(void *unused)
{
    REPEAT (JOBS) {
        emulated_job(repeat);
        count(7777, 7777);
    }
    return unused;
}

static void emulated_family(void)
{
    emulate();
    int free_descriptor = dup(0);
    close(free_descriptor);
    emulated_jobs(NULL);
    REPEAT (3)
        run_thread(emulated_jobs);
    pid_t child = fork();
    emulated_jobs(NULL);
    if (!child)
        _exit(0);
    REQUIRE(reap(child) == 0);
    REQUIRE(dup(0) == free_descriptor);
}

/* Prints how many pages are left. */
static void emulated_threads(void)
{
    emulate();
    REPEAT (100) {
        run_thread(emulated_jobs);
        sleep_ms(2);
    }
    printf("%d\n", find_pages(&(struct perf_event_mmap_page *){0}));
}

/* Of six jobs, the third, fourth and sixth cannot be counted. */
static void emulated_troubles(void)
{
    struct perf_event_mmap_page *page = NULL;
    emulate();
    emulated_job(1);
    REQUIRE(find_pages(&page) == 2 && page);

    NSP_TXN_BEGIN(job);
    page_to_disturb = page;
    count(300, 100);
    finish_job();

    NSP_TXN_BEGIN(job);
    page->time_enabled += 5000; /* It had no register for a while. */
    finish_job();

    page->index = 0;
    emulated_job(4);
    page->index = 1;
    emulated_job(5);
    confine();
    run_thread(one_job);
}

MAIN(SCENARIO(jobs), SCENARIO(storm), SCENARIO(long_gap), SCENARIO(overflow), SCENARIO(confined),
     SCENARIO(growing), SCENARIO(spin), SCENARIO(emulated_family), SCENARIO(emulated_threads),
     SCENARIO(emulated_troubles))
