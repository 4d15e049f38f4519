/* The runtime's copies, waits and allocations. */
#include "adapters/cuda/calls.h"

__thread struct open_call open_call;

uint64_t number_launch(void)
{
    static uint64_t launches;
    return open_call.launch = __atomic_add_fetch(&launches, 1, __ATOMIC_RELAXED);
}

/* Each has a twin for programs in which a thread has a default stream of its own. */
#define TWINS(name, suffix, begin, arguments, ...)                                                 \
    CUDA_WRAP(name, begin, NSP_SPAN_END(#name), arguments, __VA_ARGS__)                            \
    CUDA_WRAP(name##suffix, begin, NSP_SPAN_END(#name), arguments, __VA_ARGS__)
#define ALONE(name, begin, arguments, ...)                                                         \
    CUDA_WRAP(name, begin, NSP_SPAN_END(#name), arguments, __VA_ARGS__)

#define OPEN(...) __VA_ARGS__
#define BEGIN_TRANSFER(name, words, ...)                                                           \
    do {                                                                                           \
        uint64_t launch = number_launch();                                                         \
        NSP_FIRE(NSP_SPAN_TRANSFERS, #name, words ", launch", __VA_ARGS__, launch);                \
    } while (0)

/* A copy or a fill, and its asynchronous form. `data` gives the values of `words`. */
#define TRANSFER(name, words, data, arguments, ...)                                                \
    TWINS(name, _ptds, BEGIN_TRANSFER(name, words, OPEN data), arguments, __VA_ARGS__)             \
    TWINS(name##Async, _ptsz, BEGIN_TRANSFER(name##Async, words ", stream", OPEN data, stream),    \
          (OPEN arguments, stream), __VA_ARGS__, cudaStream_t stream)
#define COPY(name, bytes, arguments, ...)                                                          \
    TRANSFER(name, "bytes, kind", (bytes, (int)kind), (OPEN arguments, kind), __VA_ARGS__,         \
             enum cudaMemcpyKind kind)

COPY(cudaMemcpy, size, (to, from, size), void *to, const void *from, size_t size)
COPY(cudaMemcpyToSymbol, size, (to, from, size, offset), const void *to, const void *from,
     size_t size, size_t offset)
COPY(cudaMemcpyFromSymbol, size, (to, from, size, offset), void *to, const void *from, size_t size,
     size_t offset)
COPY(cudaMemcpy2D, width *height, (to, to_pitch, from, from_pitch, width, height), void *to,
     size_t to_pitch, const void *from, size_t from_pitch, size_t width, size_t height)
COPY(cudaMemcpy2DToArray, width *height, (to, x, y, from, pitch, width, height), cudaArray_t to,
     size_t x, size_t y, const void *from, size_t pitch, size_t width, size_t height)
COPY(cudaMemcpy2DFromArray, width *height, (to, pitch, from, x, y, width, height), void *to,
     size_t pitch, cudaArray_const_t from, size_t x, size_t y, size_t width, size_t height)
TRANSFER(cudaMemcpyPeer, "bytes, from, to", (size, source, target),
         (to, target, from, source, size), void *to, int target, const void *from, int source,
         size_t size)
TRANSFER(cudaMemset, "bytes", (size), (to, value, size), void *to, int value, size_t size)
TRANSFER(cudaMemset2D, "bytes", (width * height), (to, pitch, value, width, height), void *to,
         size_t pitch, int value, size_t width, size_t height)

/* An array's extent is in its own elements, whose size only the driver knows. */
static size_t bytes_of(const struct cudaMemcpy3DParms *copy)
{
    return copy && !copy->srcArray && !copy->dstArray
               ? copy->extent.width * copy->extent.height * copy->extent.depth
               : 0;
}

TRANSFER(cudaMemcpy3D, "bytes, kind", (bytes_of(copy), copy ? (int)copy->kind : -1), (copy),
         const struct cudaMemcpy3DParms *copy)

#define WAITS(name, ...) NSP_SPAN_BEGIN_DATA(NSP_SPAN_WAITS, #name, __VA_ARGS__)
#define MANAGES(name, ...) NSP_SPAN_BEGIN_DATA(NSP_SPAN_MANAGES, #name, __VA_ARGS__)

ALONE(cudaDeviceSynchronize, NSP_SPAN_BEGIN(NSP_SPAN_WAITS, "cudaDeviceSynchronize"), (), void)
ALONE(cudaEventSynchronize, WAITS(cudaEventSynchronize, event), (event), cudaEvent_t event)
TWINS(cudaStreamSynchronize, _ptsz, WAITS(cudaStreamSynchronize, stream), (stream),
      cudaStream_t stream)
TWINS(cudaEventRecord, _ptsz, MANAGES(cudaEventRecord, event, stream), (event, stream),
      cudaEvent_t event, cudaStream_t stream)
TWINS(cudaStreamWaitEvent, _ptsz, MANAGES(cudaStreamWaitEvent, stream, event),
      (stream, event, flags), cudaStream_t stream, cudaEvent_t event, unsigned flags)

static void begin_graph(cudaGraphExec_t graph, cudaStream_t stream)
{
    uint64_t launch = number_launch();
    MANAGES(cudaGraphLaunch, graph, stream, launch);
}

TWINS(cudaGraphLaunch, _ptsz, begin_graph(graph, stream), (graph, stream), cudaGraphExec_t graph,
      cudaStream_t stream)

ALONE(cudaMalloc, MANAGES(cudaMalloc, bytes), (place, bytes), void **place, size_t bytes)
ALONE(cudaMallocHost, MANAGES(cudaMallocHost, bytes), (place, bytes), void **place, size_t bytes)
ALONE(cudaHostAlloc, MANAGES(cudaHostAlloc, bytes), (place, bytes, flags), void **place,
      size_t bytes, unsigned flags)
ALONE(cudaMallocManaged, MANAGES(cudaMallocManaged, bytes), (place, bytes, flags), void **place,
      size_t bytes, unsigned flags)
TWINS(cudaMallocAsync, _ptsz, MANAGES(cudaMallocAsync, bytes, stream), (place, bytes, stream),
      void **place, size_t bytes, cudaStream_t stream)
ALONE(cudaFree, MANAGES(cudaFree, address), (address), void *address)
ALONE(cudaFreeHost, MANAGES(cudaFreeHost, address), (address), void *address)
TWINS(cudaFreeAsync, _ptsz, MANAGES(cudaFreeAsync, address, stream), (address, stream),
      void *address, cudaStream_t stream)

/* These have spans without data. Whichever call comes first also starts the device, which is slow.
 */
#define PLAIN(class, name)                                                                         \
    ALONE(name, NSP_SPAN_BEGIN(class, #name), (a, b, c, d, e), long a, long b, long c, long d,     \
          long e)

PLAIN(NSP_SPAN_WAITS, cudaEventQuery)
PLAIN(NSP_SPAN_MANAGES, cudaGetDeviceCount)
PLAIN(NSP_SPAN_MANAGES, cudaSetDevice)
PLAIN(NSP_SPAN_MANAGES, cudaDeviceReset)
PLAIN(NSP_SPAN_MANAGES, cudaStreamCreate)
PLAIN(NSP_SPAN_MANAGES, cudaStreamCreateWithFlags)
PLAIN(NSP_SPAN_MANAGES, cudaStreamCreateWithPriority)
PLAIN(NSP_SPAN_MANAGES, cudaEventCreate)
PLAIN(NSP_SPAN_MANAGES, cudaEventCreateWithFlags)
PLAIN(NSP_SPAN_MANAGES, cudaHostRegister)
PLAIN(NSP_SPAN_MANAGES, cudaMallocPitch)
PLAIN(NSP_SPAN_MANAGES, cudaGraphInstantiate)
TWINS(cudaStreamQuery, _ptsz, WAITS(cudaStreamQuery, stream), (stream), cudaStream_t stream)
