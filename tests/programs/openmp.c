/* Each OpenMP construct, a known number of times. The argument names the scenario. */
#include <omp.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define TRACED __attribute__((noinline))

enum {
    THREADS = 3,
    ROUNDS = 5,
    ITEMS = 60
};

static long total;

TRACED void work(long amount)
{
    __atomic_fetch_add(&total, amount, __ATOMIC_RELAXED);
}

TRACED void regions(void)
{
    for (int round = 0; round < ROUNDS; round++) {
#pragma omp parallel num_threads(THREADS) /* region */
        {
            work(1);
#pragma omp barrier
            work(2);
        }
    }
}

TRACED void loops(void)
{
#pragma omp parallel for schedule(dynamic) num_threads(THREADS)
    for (int i = 0; i < ITEMS; i++)
        work(i);
#pragma omp parallel num_threads(THREADS)
    {
#pragma omp for schedule(guided)
        for (int i = 2 * ITEMS; i > 0; i -= 2)
            work(i);
#pragma omp for schedule(runtime) nowait
        for (unsigned long long i = 0; i < (unsigned long long)ITEMS + !getpid(); i++)
            work((long)i);
#pragma omp for schedule(dynamic) ordered
        for (int i = 0; i < ITEMS; i++) {
#pragma omp ordered
            printf("%d ", i);
        }
#pragma omp sections
        {
            work(1);
#pragma omp section
            work(2);
        }
        work(0);
    }
}

TRACED void exclusion(void)
{
    omp_lock_t lock;
    omp_nest_lock_t nested;
    omp_init_lock(&lock);
    omp_init_nest_lock(&nested);
#pragma omp parallel num_threads(THREADS)
    for (int round = 0; round < ROUNDS; round++) {
#pragma omp critical
        work(1);
#pragma omp critical(named)
        work(2);
        omp_set_lock(&lock);
        work(omp_test_lock(&lock)); /* It fails. */
        omp_unset_lock(&lock);
        omp_set_nest_lock(&nested);
        omp_set_nest_lock(&nested);
        omp_unset_nest_lock(&nested);
        omp_unset_nest_lock(&nested);
    }
}

TRACED long fibonacci(int n) /* NOLINT(misc-no-recursion) */
{
    long a = 0, b = 0;
    if (n < 2)
        return n;
#pragma omp task shared(a) /* task */
    a = fibonacci(n - 1);
#pragma omp task shared(b) if (n > 4)
    b = fibonacci(n - 2);
#pragma omp taskwait
    return a + b;
}

TRACED void tasks(void)
{
#pragma omp parallel num_threads(THREADS)
#pragma omp single
    {
        work(fibonacci(10));
#pragma omp taskgroup
        {
#pragma omp task /* nested */
            work(1);
        }
    }
}

/* These make the runtime read and write the data that it hands to a body. */
TRACED void reductions(void)
{
    long sum = 0;
#pragma omp parallel num_threads(THREADS) reduction(task, + : sum)
    {
#pragma omp task in_reduction(+ : sum)
        sum += 7;
    }
#pragma omp parallel num_threads(THREADS)
#pragma omp single
#pragma omp taskloop num_tasks(6) reduction(+ : sum)
    for (int i = 0; i < ITEMS; i++)
        sum += i;
    work(sum);
}

TRACED void nesting(void)
{
    omp_set_max_active_levels(2);
#pragma omp parallel num_threads(2)
    for (int round = 0; round < ROUNDS; round++) {
#pragma omp parallel num_threads(2)
        work(omp_get_level());
    }
}

/* The teams' threads serve the regions that follow. */
TRACED void teams(void)
{
#pragma omp teams num_teams(2)
    work(1);
    regions();
}

TRACED void cancelling(void)
{
#pragma omp parallel num_threads(THREADS)
    {
        if (omp_get_thread_num() == 1) {
#pragma omp cancel parallel
        }
#pragma omp barrier
        work(1);
    }
    regions();
}

/* In the first region thread 1 is late by 100 ms. After each, the serial part takes 200. */
TRACED void imbalance(void)
{
    for (int round = 0; round < 2; round++) {
        static int arrived;
#pragma omp parallel num_threads(THREADS)
        {
            __atomic_fetch_add(&arrived, 1, __ATOMIC_SEQ_CST);
            while (!round && omp_get_thread_num() == 1 &&
                   __atomic_load_n(&arrived, __ATOMIC_SEQ_CST) < THREADS)
                usleep(1000);
            if (!round && omp_get_thread_num() == 1)
                usleep(100000);
        }
        usleep(200000);
    }
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } scenarios[] = {{"regions", regions},     {"loops", loops},           {"exclusion", exclusion},
                     {"tasks", tasks},         {"reductions", reductions}, {"nesting", nesting},
                     {"imbalance", imbalance}, {"cancelling", cancelling}, {"teams", teams}};
    for (size_t i = 0; i < sizeof scenarios / sizeof *scenarios; i++)
        if (argc > 1 && !strcmp(argv[1], scenarios[i].name))
            scenarios[i].run();
    printf("%ld\n", total);
    return 0;
}
