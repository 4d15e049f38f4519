/* Kernels' names. Each file's constructors register its kernels' host functions, and a kernel's
 * `__device_stub__` function exchanges that for a handle when it first runs. */
#include <pthread.h>

#include "adapters/cuda/calls.h"
#include "adapters/handles.h"

struct known {
    struct handled address; /* Of the host function, or the handle. */
    struct kernel kernel;   /* The name is the program's, and the key is 0 until it is needed. */
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct handles kernels;

/* Where there is no handle, as without a GPU, the host function with this bit stands in for it.
 */
#define STAND_IN (UINT64_C(1) << 63)

static void remember(const void *address, struct kernel kernel)
{
    pthread_mutex_lock(&lock);
    /* A library may take the place of one that was closed. */
    struct known *known = (struct known *)*handles_find(&kernels, HANDLE(address));
    if (!known && (known = malloc(sizeof *known))) {
        known->address.handle = HANDLE(address);
        handles_add(&kernels, &known->address);
    }
    if (known)
        known->kernel = kernel;
    pthread_mutex_unlock(&lock);
}

struct kernel find_kernel(const void *address)
{
    struct kernel unknown = {"unknown", 0};
    pthread_mutex_lock(&lock);
    struct known *known = (struct known *)*handles_find(&kernels, HANDLE(address) & ~STAND_IN);
    struct kernel *kernel = known ? &known->kernel : &unknown;
    if (!kernel->key)
        kernel->key = nsp_text_key(kernel->name);
    struct kernel found = *kernel;
    pthread_mutex_unlock(&lock);
    return found;
}

const void *real_handle(const void *handle)
{
    return HANDLE(handle) & STAND_IN ? NULL : handle;
}

#define REGISTRATION                                                                               \
    void **binary, const char *host, char *device, const char *name, int limit, uint3 *thread,     \
        uint3 *block, dim3 *block_size, dim3 *grid_size, int *warp_size
NSP_ORIGINAL(void(REGISTRATION), __cudaRegisterFunction);
NSP_WRAPPER(void, __cudaRegisterFunction, REGISTRATION)
{
    if (name)
        remember(host, (struct kernel){name, 0});
    nsp_original___cudaRegisterFunction(binary, host, device, name, limit, thread, block,
                                        block_size, grid_size, warp_size);
}

NSP_ORIGINAL(cudaError_t(const void **, const void *), __cudaGetKernel);
NSP_WRAPPER(cudaError_t, __cudaGetKernel, const void **handle, const void *host)
{
    if (enter_call()) /* It loads the kernel's code, and may have to compile it. */
        NSP_SPAN_BEGIN(NSP_SPAN_MANAGES, "__cudaGetKernel");
    cudaError_t result = nsp_original___cudaGetKernel(handle, host);
    if (leave_call())
        NSP_SPAN_END("__cudaGetKernel");
    if (*handle)
        remember(*handle, find_kernel(host));
    else
        *handle = (const void *)(HANDLE(host) | STAND_IN);
    return result;
}

NSP_ORIGINAL(cudaError_t(const void **, const void *), cudaGetKernel);
NSP_WRAPPER(cudaError_t, cudaGetKernel, const void **handle, const void *host)
{
    cudaError_t result = nsp_original_cudaGetKernel(handle, host);
    if (result == cudaSuccess)
        remember(*handle, find_kernel(host));
    return result;
}
