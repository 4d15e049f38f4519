/* calls rdtsc|timed|leaf|empty [COUNT]: repeats one tiny operation and prints what each took. */
#include <string.h>
#include <x86intrin.h>

#include "workload.h"

/* The two are alike. The benchmark has the tracer time the first and count the second. */
CALLED uint64_t timed(uint64_t value)
{
    return value * 0x12345 + 0x6789a;
}

CALLED uint64_t leaf(uint64_t value)
{
    return value * 0x12345 + 0x6789a;
}

CALLED void empty(void)
{
}

CALLED void repeat_rdtsc(long count)
{
    for (long i = 0; i < count; i++) {
        __rdtsc();
        __rdtsc();
    }
}

CALLED void repeat_timed(long count)
{
    for (long i = 0; i < count; i++)
        __asm__ volatile("" : : "r"(timed((uint64_t)i)));
}

CALLED void repeat_leaf(long count)
{
    for (long i = 0; i < count; i++)
        __asm__ volatile("" : : "r"(leaf((uint64_t)i)));
}

CALLED void repeat_empty(long count)
{
    for (long i = count; i > 0; i--)
        empty();
}

int main(int argc, char **argv)
{
    const char *kind = argc > 1 ? argv[1] : "";
    void (*repeat)(long) = strcmp(kind, "rdtsc") == 0   ? repeat_rdtsc
                           : strcmp(kind, "timed") == 0 ? repeat_timed
                           : strcmp(kind, "leaf") == 0  ? repeat_leaf
                           : strcmp(kind, "empty") == 0 ? repeat_empty
                                                        : NULL;
    long count = count_argument(argc, argv, 2, 10000000);
    if (!repeat || !count)
        die("usage: calls rdtsc|timed|leaf|empty [COUNT]");

    double start = now_ns();
    repeat(count);
    print_timing("each_ns", (now_ns() - start) / (double)count);
    return 0;
}
