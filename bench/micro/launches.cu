/* launches ROUNDS: launches an empty kernel over and over, and prints the time of each launch. */
#include "workload.h"

__global__ void nothing()
{
}

int main(int argc, char **argv)
{
    if (argc != 2)
        return 2;
    long rounds = count_argument(argc, argv, 1, 0);
    nothing<<<1, 1>>>();
    bool has_gpu = cudaDeviceSynchronize() == cudaSuccess;
    double start = now_ns();
    for (long round = 0; round < rounds; round++)
        nothing<<<1, 1>>>();
    cudaDeviceSynchronize();
    print_timing("each_ns", (now_ns() - start) / rounds);
    fprintf(stderr, "has_gpu %d\n", has_gpu);
    return 0;
}
