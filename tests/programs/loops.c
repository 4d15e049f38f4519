/* Loops and calls of known shapes. Each `once` keeps the compiler from unrolling or merging. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define KEEP __attribute__((noinline, noclone))
#define once(value) __asm__ volatile("" : "+r"(value))

KEEP long leaf(long x)
{
    once(x);
    return x + 1;
}

KEEP long nest(long rows, long columns)
{
    long sum = 0;
    for (long i = 0; i < rows; i++) { /* LOOP 1 */
        once(columns);
        for (long j = 0; j < columns; j++) /* LOOP 1.1 */
            once(sum);
        for (long j = 0; j < 2 * columns; j++) /* LOOP 1.2 */
            sum = leaf(sum);
    }
    for (long i = 0; i < columns; i++) /* LOOP 2 */
        once(sum);
    return sum;
}

#define CASES(first)                                                                               \
    case 0:                                                                                        \
        x = leaf(x) + (first);                                                                     \
        break;                                                                                     \
    case 1:                                                                                        \
        x = leaf(x) * 3;                                                                           \
        break;                                                                                     \
    case 2:                                                                                        \
        x = leaf(x) ^ 5;                                                                           \
        break;                                                                                     \
    case 3:                                                                                        \
        x = leaf(x) - 7;                                                                           \
        break;                                                                                     \
    case 4:                                                                                        \
        x = leaf(x) << 2;                                                                          \
        break;                                                                                     \
    case 5:                                                                                        \
        x = leaf(x) / 3;                                                                           \
        break;

/* Only the second switch is in a loop. */
KEEP long switches(long x, long count)
{
    switch (x % 7) {
        CASES(1)
    }
    for (long i = 0; i < count; i++)
        switch (i % 7) {
            CASES(2)
        }
    switch (x % 7) {
        CASES(3)
    }
    return x;
}

KEEP long checked(long x)
{
    if (x < 0)
        abort();
    if (x > 1000)
        exit(3);
    return leaf(x);
}

KEEP long through_pointer(long (*function)(long), long x)
{
    return function(x) + 1;
}

int main(int argc, char **argv)
{
    long sum = nest(10, 20) + switches(argc, 70) + checked(argc) + through_pointer(leaf, argc);
    printf("%ld\n", sum);
    if (argc > 1 && strcmp(argv[1], "wait") == 0) {
        fflush(stdout);
        getchar();
    }
    return 0;
}
