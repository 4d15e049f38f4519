/* spin [CALLS [STEPS]]: calls a function that takes 1 us, and prints how long that took. Passing
 * the steps that one run printed makes another do the same work. */
#include "workload.h"

/* A chain of dependent multiplications. Waiting on the clock instead would overshoot by a reading,
 * and would hide any of the tracer's time that fell inside the wait. */
INLINE uint64_t multiply(uint64_t value, long steps)
{
    for (long i = 0; i < steps; i++)
        __asm__ volatile("imul %0, %0" : "+r"(value));
    return value;
}

CALLED uint64_t spin(uint64_t value, long steps)
{
    return multiply(value, steps);
}

INLINE long steps_per_microsecond(void)
{
    enum {
        STEPS = 100000
    };
    double best = 1e18;
    for (int attempt = 0; attempt < 200; attempt++) {
        double start = now_ns();
        multiply(3, STEPS);
        double elapsed = now_ns() - start;
        best = elapsed < best ? elapsed : best;
    }
    return (long)(STEPS * 1000.0 / best);
}

int main(int argc, char **argv)
{
    long calls = count_argument(argc, argv, 1, 100000);
    long steps = argc > 2 ? count_argument(argc, argv, 2, 0) : steps_per_microsecond();
    uint64_t value = 3;
    double start = now_ns();
    for (long i = 0; i < calls; i++)
        value = spin(value, steps);
    print_timing("elapsed_ns", now_ns() - start);
    fprintf(stderr, "steps %ld\n", steps);
    return 0;
}
