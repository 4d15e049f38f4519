/* Launches, copies and waits, a known number of each. With a GPU it also checks their results, and
 * prints to stderr what CUDA's events measured. The argument names the scenario. */
#include <csignal>
#include <cstdio>
#include <cstring>
#include <thread>
#include <unistd.h>

#define TRACED __attribute__((noinline))

enum {
    ITEMS = 4096,
    ROUNDS = 5
};

__global__ void scale(float *items, float factor)
{
    items[blockIdx.x * blockDim.x + threadIdx.x] *= factor;
}

namespace maths {
template <int Amount> static __global__ void add(float *items)
{
    items[blockIdx.x * blockDim.x + threadIdx.x] += Amount;
}
}

extern "C" __global__ void spin(long nanoseconds)
{
    long start, now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
    do
        asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    while (now - start < nanoseconds);
}

static float host[ITEMS], *device;

TRACED void compute()
{
    for (int round = 0; round < ROUNDS; round++)
        scale<<<ITEMS / 128, 128>>>(device, 2);
    maths::add<3><<<ITEMS / 64, 64, 256, cudaStreamPerThread>>>(device);
    long nanoseconds = 1000;
    void *arguments[] = {&nanoseconds};
    cudaLaunchKernel((void *)spin, dim3(2, 3, 4), dim3(8, 4), arguments, 0, cudaStreamLegacy);
    cudaLaunchConfig_t config = {dim3(7), dim3(32)};
    cudaLaunchKernelEx(&config, spin, nanoseconds);
}

TRACED void bystander()
{
    printf("error %d\n", cudaGetLastError());
}

TRACED void basics()
{
    for (int i = 0; i < ITEMS; i++)
        host[i] = i;
    cudaMalloc(&device, sizeof host);
    cudaMemset(device, 0, 100);
    cudaMemcpy(device, host, sizeof host, cudaMemcpyHostToDevice);
    compute();
    cudaDeviceSynchronize();
    cudaMemcpy2DAsync(host, 512, device, 512, 256, 3, cudaMemcpyDeviceToHost, cudaStreamLegacy);
    cudaStreamSynchronize(cudaStreamLegacy);
    cudaFree(device);
    printf("%g\n", host[50]);
}

/* Each runs behind another, so that the events have no launch's latency between them. */
TRACED void timed()
{
    cudaEvent_t start, end;
    cudaEventCreate(&start);
    cudaEventCreate(&end);
    for (long microseconds : {100, 1000, 10000, 100000, 1000000}) {
        spin<<<1, 1>>>(5000000);
        cudaEventRecord(start);
        spin<<<2, 1>>>(microseconds * 1000);
        cudaEventRecord(end);
        cudaEventSynchronize(end);
        float milliseconds = 0;
        cudaEventElapsedTime(&milliseconds, start, end);
        fprintf(stderr, "measured %.0f\n", milliseconds * 1e6);
    }
}

/* Two threads share a stream, and each has one of its own. */
TRACED void threads()
{
    auto launch = [] {
        cudaStream_t own;
        cudaStreamCreateWithFlags(&own, cudaStreamNonBlocking);
        for (int i = 0; i < 3000; i++) {
            spin<<<1, 1, 0, cudaStreamLegacy>>>(1000);
            spin<<<2, 1, 0, own>>>(1000);
        }
    };
    std::thread other(launch);
    launch();
    other.join();
    cudaDeviceSynchronize();
}

/* Its three kernels depend on nothing, and so overlap. */
TRACED void graph()
{
    cudaGraph_t graph;
    cudaGraphExec_t instance;
    cudaGraphNode_t node;
    long nanoseconds = 1000000;
    void *arguments[] = {&nanoseconds};
    cudaKernelNodeParams kernel = {(void *)spin, dim3(1), dim3(1), 0, arguments};
    cudaGraphCreate(&graph, 0);
    for (int i = 0; i < 3; i++)
        cudaGraphAddKernelNode(&node, graph, nullptr, 0, &kernel);
    cudaGraphInstantiate(&instance, graph);
    for (int round = 0; round < ROUNDS; round++)
        cudaGraphLaunch(instance, 0);
    cudaDeviceSynchronize();
}

TRACED void reset()
{
    spin<<<1, 1>>>(1000);
    cudaDeviceSynchronize();
    cudaDeviceReset();
    spin<<<1, 1>>>(1000);
    cudaDeviceSynchronize();
}

TRACED void crash()
{
    spin<<<1, 1>>>(1000);
    cudaDeviceSynchronize();
    sleep(2);
    raise(SIGKILL);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)();
    } scenarios[] = {{"basics", basics}, {"timed", timed}, {"threads", threads},
                     {"graph", graph},   {"reset", reset}, {"crash", crash}};
    for (const auto &scenario : scenarios)
        if (argc > 1 && !strcmp(argv[1], scenario.name))
            scenario.run();
    bystander();
    return 0;
}
