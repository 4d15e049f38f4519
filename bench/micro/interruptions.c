/* interruptions [SECONDS]: reads the clock without a break, beneath more stack than a sample
 * copies, and prints how long it was kept from that by interrupts. */
#include <string.h>

#include "workload.h"

enum {
    SHORTEST_NS = 500,
    LONGEST_NS = 100000, /* A longer gap is another thread's turn. */
};

static double cpu_ns(void)
{
    return (double)clock() * 1e9 / CLOCKS_PER_SEC;
}

int main(int argc, char **argv)
{
    char stack[64 << 10];
    __asm__ volatile("" : : "r"(memset(stack, 1, sizeof stack)) : "memory");
    double wanted = 1e9 * (double)count_argument(argc, argv, 1, 2);
    double interrupted = 0;
    double last = now_ns();
    for (double ran = 0; ran < wanted;) {
        double now = now_ns();
        double gap = now - last < LONGEST_NS ? now - last : 0;
        ran += gap;
        interrupted += gap > SHORTEST_NS ? gap : 0;
        last = now;
    }
    print_timing("interrupted_ns", interrupted);
    print_timing("cpu_ns", cpu_ns());
    return 0;
}
