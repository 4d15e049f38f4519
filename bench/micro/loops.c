/* loops KIND [COUNT]: runs one loop that does next to nothing, and prints what an iteration took.
 */
#include <string.h>

#include "workload.h"

CALLED void empty(long count)
{
    for (long i = 0; i < count; i++)
        __asm__ volatile("");
}

CALLED void multiplying(long count)
{
    uint64_t value = 1;
    for (long i = 0; i < count; i++) {
        value = value * 0x9e3779b97f4a7c15 + 1;
        __asm__ volatile("" : "+r"(value));
    }
}

CALLED void nothing(void)
{
    __asm__ volatile("");
}

CALLED void calling(long count)
{
    void (*volatile callee)(void) = nothing;
    for (long i = 0; i < count; i++)
        callee();
}

/* Each iteration of the outer loop is a run of the inner one. */
CALLED void nested(long count)
{
    for (long i = 0; i < count; i++) {
        long inner = 2;
        __asm__ volatile("" : "+r"(inner));
        while (inner--)
            __asm__ volatile("");
    }
}

int main(int argc, char **argv)
{
    const char *kind = argc > 1 ? argv[1] : "";
    void (*loop)(long) = strcmp(kind, "empty") == 0         ? empty
                         : strcmp(kind, "multiplying") == 0 ? multiplying
                         : strcmp(kind, "calling") == 0     ? calling
                         : strcmp(kind, "nested") == 0      ? nested
                                                            : NULL;
    long count = count_argument(argc, argv, 2, 10000000);
    if (!loop || !count)
        die("usage: loops empty|multiplying|calling|nested [COUNT]");

    double start = now_ns();
    loop(count);
    print_timing("each_ns", (now_ns() - start) / (double)count);
    return 0;
}
