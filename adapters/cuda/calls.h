/* What the parts of the CUDA adapter share. The host's side wraps the runtime (calls.c, launches.c)
 * and needs no GPU. CUPTI adds the device's side (activities.c), and the calls that reach the
 * driver without passing a wrapper (driver.c). */
#pragma once

#include <cuda_runtime_api.h>
#include <stdbool.h>
#include <stdint.h>

#include "adapters/texts.h"

/* The outermost call of CUDA that this thread is in. A runtime that is linked in calls its own
 * wrappers, and any runtime calls the driver. */
extern __thread struct open_call {
    unsigned depth;
    uint64_t launch; /* Its number, if it gives the device work; else 0. */
} open_call;

/* Numbers the open call, uniquely in the process. */
uint64_t number_launch(void);

/* False if the call is no span, being inside another. */
static inline bool enter_call(void)
{
    if (open_call.depth++)
        return false;
    open_call.launch = 0;
    return true;
}

static inline bool leave_call(void)
{
    return !--open_call.depth;
}

/* `begin` and `end` are the statements that bound its span. */
#define CUDA_WRAP(symbol, begin, end, arguments, ...)                                              \
    NSP_ORIGINAL(cudaError_t(__VA_ARGS__), symbol);                                                \
    NSP_WRAPPER(cudaError_t, symbol, __VA_ARGS__)                                                  \
    {                                                                                              \
        if (enter_call())                                                                          \
            begin;                                                                                 \
        cudaError_t result = nsp_original_##symbol arguments;                                      \
        if (leave_call())                                                                          \
            end;                                                                                   \
        return result;                                                                             \
    }

struct kernel {
    const char *name; /* Mangled. */
    uint64_t key;     /* Of that. */
};

/* By its host function or its handle. */
struct kernel find_kernel(const void *address);

/* What the runtime is to be given for a handle that __cudaGetKernel's wrapper made. */
const void *real_handle(const void *handle);

void begin_launch(struct kernel kernel, dim3 grid, dim3 block, size_t shared, const void *stream);
void end_launch(void);
