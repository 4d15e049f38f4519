/* Requests of which one in 50 is slow, each scenario for a reason of its own. */
#include "program.h"

#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <sys/mman.h>

#include <nanospan/probe.h>

enum {
    REQUESTS = 500,
    SLOW_EVERY = 50,
    BRIEF = 500,
    LONG = 100000000,
    WAIT_MS = 30,
};

INLINED void compute(long turns)
{
    for (long turn = 0; turn < turns; turn++)
        BARRIER();
}

TRACED void parse(void)
{
    compute(BRIEF);
}

TRACED void checksum(long size)
{
    compute(size);
}

TRACED void verify(long size)
{
    checksum(size);
    BARRIER();
}

TRACED void handle(void (*work)(bool slow), bool slow)
{
    parse();
    work(slow);
    BARRIER();
}

INLINED void serve(void (*prepare)(void), void (*work)(bool slow))
{
    for (int request = 1; request <= REQUESTS; request++) {
        bool slow = request % SLOW_EVERY == 0;
        if (slow && prepare)
            prepare();
        handle(work, slow);
    }
}

TRACED void verify_briefly(bool slow)
{
    (void)slow;
    verify(BRIEF);
    BARRIER();
}

static void steady(void)
{
    serve(NULL, verify_briefly);
}

TRACED void verify_all(bool slow)
{
    verify(slow ? LONG : BRIEF);
    BARRIER();
}

static void longer(void)
{
    serve(NULL, verify_all);
}

TRACED void retry(bool slow)
{
    REPEAT (slow ? 5000 : 1)
        verify(10 * (long)BRIEF);
}

static void more_often(void)
{
    serve(NULL, retry);
}

TRACED void fetch(bool slow)
{
    if (slow)
        sleep_ms(WAIT_MS);
}

static void sleeps(void)
{
    serve(NULL, fetch);
}

enum {
    PAGE = 4096,
    ARENA_PAGES = 8000
};

static char *arena;

TRACED void fill(long pages)
{
    for (long page = 0; page < pages; page++)
        ((volatile char *)arena)[page * PAGE] = 1;
}

TRACED void buffer(bool slow)
{
    fill(slow ? ARENA_PAGES : 1);
    BARRIER();
}

static void drop_arena(void)
{
    if (!arena)
        arena = mmap(NULL, (size_t)ARENA_PAGES * PAGE, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(arena, (size_t)ARENA_PAGES * PAGE, MADV_NOHUGEPAGE);
    REQUIRE(madvise(arena, (size_t)ARENA_PAGES * PAGE, MADV_DONTNEED) == 0);
}

static void faults(void)
{
    drop_arena();
    serve(drop_arena, buffer);
}

/* Each faults a little, and the slow ones a little more, which is not why they are slow. */
TRACED void fill_and_verify(bool slow)
{
    drop_arena();
    for (long page = 0; page < (slow ? 100 : 20); page++)
        ((volatile char *)arena)[page * PAGE] = 1;
    compute(slow ? LONG : BRIEF);
}

static void faults_aside(void)
{
    serve(NULL, fill_and_verify);
}

static void order_faults(void)
{
    for (int order = 1; order <= REQUESTS; order++) {
        drop_arena();
        NSP_TXN_BEGIN(order);
        parse();
        NSP_PROBE(parsed);
        buffer(order % SLOW_EVERY == 0);
        NSP_TXN_END(order);
    }
}

static pthread_mutex_t table = PTHREAD_MUTEX_INITIALIZER;
static sem_t wanted, taken;

TRACED void write_snapshot(void)
{
    sleep_ms(WAIT_MS);
}

TRACED void save_table(void)
{
    pthread_mutex_lock(&table);
    sem_post(&taken);
    write_snapshot();
    pthread_mutex_unlock(&table);
    BARRIER();
}

static void *save_on_demand(void *unused)
{
    while (!sem_wait(&wanted))
        save_table();
    return unused;
}

static void demand_save(void)
{
    sem_post(&wanted);
    sem_wait(&taken);
}

TRACED void update(bool slow)
{
    (void)slow;
    pthread_mutex_lock(&table);
    pthread_mutex_unlock(&table);
    BARRIER();
}

INLINED void start_thread(void *(*run)(void *))
{
    REQUIRE(sem_init(&wanted, 0, 0) == 0 && sem_init(&taken, 0, 0) == 0);
    REQUIRE(pthread_create(&(pthread_t){0}, NULL, run, NULL) == 0);
}

static void contends(void)
{
    start_thread(save_on_demand);
    serve(demand_save, update);
}

INLINED void pin(int cpu)
{
    cpu_set_t only = {0};
    CPU_SET(cpu, &only);
    REQUIRE(sched_setaffinity(0, sizeof only, &only) == 0);
}

static _Atomic bool rival_busy;

static void *compete_on_demand(void *unused)
{
    while (!sem_wait(&wanted)) {
        compute(LONG);
        rival_busy = false;
    }
    return unused;
}

TRACED void give_way(bool slow)
{
    if (!slow)
        return;
    rival_busy = true;
    sem_post(&wanted);
    while (rival_busy)
        sched_yield();
}

static void preempted(void)
{
    pin(sched_getcpu());
    start_thread(compete_on_demand);
    serve(NULL, give_way);
}

static cpu_set_t allowed;

TRACED void wander(bool slow)
{
    REPEAT (slow ? 40 : 0) {
        int cpu = sched_getcpu();
        do
            cpu = (cpu + 1) % CPU_SETSIZE;
        while (!CPU_ISSET(cpu, &allowed));
        pin(cpu);
    }
}

static void migrates(void)
{
    REQUIRE(sched_getaffinity(0, sizeof allowed, &allowed) == 0);
    pin(sched_getcpu());
    serve(NULL, wander);
}

static void order_stages(void)
{
    for (int order = 1; order <= REQUESTS; order++) {
        long items = order % SLOW_EVERY ? BRIEF + order % 7 : LONG;
        NSP_TXN_BEGIN(order);
        parse();
        NSP_PROBE_DATA(parsed, items);
        compute(items);
        NSP_PROBE(priced);
        NSP_TXN_END(order);
    }
}

static void *finish_orders(void *unused)
{
    for (int order = 1; !sem_wait(&wanted); order++) {
        fetch(order % SLOW_EVERY == 0);
        NSP_TXN_RESUME(order, order);
        NSP_TXN_END(order);
        sem_post(&taken);
    }
    return unused;
}

static void order_queue(void)
{
    start_thread(finish_orders);
    for (int order = 1; order <= REQUESTS; order++) {
        NSP_TXN_BEGIN(order);
        NSP_TXN_SUSPEND(order, order);
        sem_post(&wanted);
        sem_wait(&taken);
    }
}

MAIN(SCENARIO(order_stages), SCENARIO(order_queue), SCENARIO(steady), SCENARIO(longer),
     SCENARIO(more_often), SCENARIO(sleeps), SCENARIO(contends), SCENARIO(preempted),
     SCENARIO(migrates), SCENARIO(faults), SCENARIO(faults_aside), SCENARIO(order_faults))
