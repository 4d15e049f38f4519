/* The runtime's ways to launch a kernel. A `__device_stub__` function calls the first two. */
#include "adapters/cuda/calls.h"

void begin_launch(struct kernel kernel, dim3 grid, dim3 block, size_t shared, const void *stream)
{
    uint64_t key = nsp_send_keyed_text(kernel.name, kernel.key), launch = number_launch();
    NSP_FIRE(NSP_NAMED_MANAGES, "*:launch",
             "name, grid_x, grid_y, grid_z, block, shared, stream, launch", key, grid.x, grid.y,
             grid.z, block.x * block.y * block.z, shared, stream, launch);
}

void end_launch(void)
{
    NSP_SPAN_END("*:launch");
}

#define LAUNCH(symbol, passed)                                                                     \
    CUDA_WRAP(symbol, begin_launch(find_kernel(kernel), grid, block, shared, stream),              \
              end_launch(), (passed, grid, block, arguments, shared, stream), const void *kernel,  \
              dim3 grid, dim3 block, void **arguments, size_t shared, cudaStream_t stream)

LAUNCH(cudaLaunchKernel, kernel)
LAUNCH(cudaLaunchKernel_ptsz, kernel)
LAUNCH(__cudaLaunchKernel, real_handle(kernel))
LAUNCH(__cudaLaunchKernel_ptsz, real_handle(kernel))
LAUNCH(cudaLaunchCooperativeKernel, kernel)
LAUNCH(cudaLaunchCooperativeKernel_ptsz, kernel)

static void begin_configured(const cudaLaunchConfig_t *given, const void *kernel)
{
    cudaLaunchConfig_t config = given ? *given : (cudaLaunchConfig_t){0};
    begin_launch(find_kernel(kernel), config.gridDim, config.blockDim, config.dynamicSmemBytes,
                 config.stream);
}

#define CONFIGURED_LAUNCH(symbol)                                                                  \
    CUDA_WRAP(symbol, begin_configured(config, kernel), end_launch(), (config, kernel, arguments), \
              const cudaLaunchConfig_t *config, const void *kernel, void **arguments)

CONFIGURED_LAUNCH(cudaLaunchKernelExC)
CONFIGURED_LAUNCH(cudaLaunchKernelExC_ptsz)
