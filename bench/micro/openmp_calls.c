/* openmp_calls KIND ROUNDS: uses one construct over and over, and prints the time of each round. */
#include <string.h>

#include "workload.h"

static volatile long sink;

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    long rounds = count_argument(argc, argv, 2, 0);
#pragma omp parallel
    sink = 0;
    double start = now_ns();
    for (long round = 0; !strcmp(argv[1], "region") && round < rounds; round++) {
#pragma omp parallel
        (void)sink;
    }
    char kind = argv[1][0];
#pragma omp parallel
    for (long round = 0; kind != 'r' && round < rounds; round++) {
        if (kind == 'b') {
#pragma omp barrier
        } else if (kind == 'c') {
#pragma omp critical
            (void)sink;
        } else {
#pragma omp task
            (void)sink;
        }
    }
    print_timing("each_ns", (now_ns() - start) / (double)rounds);
    return 0;
}
