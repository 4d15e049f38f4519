/* values numbers|string|library [COUNT]: repeats one call and prints what each took. */
#include <stdbool.h>
#include <string.h>

#include "workload.h"

CALLED long numbers(long count, int step, double scale)
{
    volatile long sum = count + step;
    return sum + (long)scale;
}

CALLED long string(const char *text)
{
    volatile long sum = text[0] + text[1];
    return sum;
}

int main(int argc, char **argv)
{
    const char *kind = argc > 1 ? argv[1] : "";
    long count = count_argument(argc, argv, 2, 1000000);
    bool with_numbers = strcmp(kind, "numbers") == 0;
    bool with_string = strcmp(kind, "string") == 0;
    if (!count || !(with_numbers || with_string || strcmp(kind, "library") == 0))
        die("usage: values numbers|string|library [COUNT]");

    unsigned seed = 1;
    double start = now_ns();
    for (long i = 0; i < count; i++) {
        long result = with_numbers  ? numbers(i, 3, 2.5)
                      : with_string ? string("hello, world")
                                    : rand_r(&seed);
        __asm__ volatile("" : : "r"(result));
    }
    print_timing("each_ns", (now_ns() - start) / (double)count);
    return 0;
}
