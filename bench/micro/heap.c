/* heap [COUNT]: allocates and frees a small block that many times, and prints what each pair took.
 */
#include "workload.h"

int main(int argc, char **argv)
{
    long count = count_argument(argc, argv, 1, 10000000);
    double start = now_ns();
    for (long i = 0; i < count; i++) {
        void *volatile block = malloc(32 + (size_t)i % 64);
        free(block);
    }
    print_timing("each_ns", (now_ns() - start) / (double)count);
    return 0;
}
