#include "pinned.h"

#include <errno.h>
#include <malloc.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

/* The region holds the stack, then what is allocated before run_pinned, then what is after. */
#define REGION ((char *)0x200000000000)
#define STACK_SIZE (16UL << 20)
#define LATE_HEAP (1UL << 30)
#define REGION_SIZE (4UL << 30)

enum {
    ALIGNMENT = 16,
    SIZE_CLASSES = 33
};

/* Precedes each block. Blocks hold a power of two of bytes, and are never split or joined. */
struct header {
    struct header *next_free;
    size_t size_class;
};

static struct {
    atomic_flag lock;
    size_t used; /* Bytes of the region; 0 until it is mapped. */
    struct header *free[SIZE_CLASSES];
} heap = {.lock = ATOMIC_FLAG_INIT};

static void lock_heap(void)
{
    while (atomic_flag_test_and_set_explicit(&heap.lock, memory_order_acquire))
        continue;
    if (heap.used)
        return;
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    if (mmap(REGION, REGION_SIZE, PROT_READ | PROT_WRITE, flags, -1, 0) != REGION)
        abort();
    heap.used = STACK_SIZE;
}

static void unlock_heap(void)
{
    atomic_flag_clear_explicit(&heap.lock, memory_order_release);
}

static struct header *carve(size_t alignment, size_t size_class)
{
    size_t start = (heap.used + sizeof(struct header) + alignment - 1) & -alignment;
    size_t end = start + (1UL << size_class);
    if (end > REGION_SIZE)
        return NULL;
    heap.used = end;
    struct header *block = (struct header *)(REGION + start) - 1;
    block->size_class = size_class;
    return block;
}

void *memalign(size_t alignment, size_t size)
{
    if (size > REGION_SIZE)
        return NULL;
    size_t size_class = size <= ALIGNMENT ? 4 : 64 - (size_t)__builtin_clzl(size - 1);
    lock_heap();
    struct header *block = alignment <= ALIGNMENT ? heap.free[size_class] : NULL;
    if (block)
        heap.free[size_class] = block->next_free;
    else
        block = carve(alignment < ALIGNMENT ? ALIGNMENT : alignment, size_class);
    unlock_heap();
    return block ? block + 1 : NULL;
}

void free(void *ptr)
{
    if (!ptr)
        return;
    struct header *block = (struct header *)ptr - 1;
    lock_heap();
    block->next_free = heap.free[block->size_class];
    heap.free[block->size_class] = block;
    unlock_heap();
}

size_t malloc_usable_size(void *ptr)
{
    return ptr ? 1UL << ((struct header *)ptr - 1)->size_class : 0;
}

void *malloc(size_t size)
{
    return memalign(ALIGNMENT, size);
}

void *aligned_alloc(size_t alignment, size_t size)
{
    return memalign(alignment, size);
}

int posix_memalign(void **memptr, size_t alignment, size_t size)
{
    *memptr = memalign(alignment, size);
    return *memptr ? 0 : ENOMEM;
}

void *calloc(size_t nmemb, size_t size)
{
    size_t total = 0;
    void *memory = __builtin_mul_overflow(nmemb, size, &total) ? NULL : memalign(ALIGNMENT, total);
    return memory ? memset(memory, 0, total) : NULL;
}

void *realloc(void *ptr, size_t size)
{
    size_t capacity = malloc_usable_size(ptr);
    if (ptr && size <= capacity)
        return ptr;
    void *larger = memalign(ALIGNMENT, size);
    if (larger && ptr) {
        memcpy(larger, ptr, capacity);
        free(ptr);
    }
    return larger;
}

time_t time(time_t *timer)
{
    if (timer)
        *timer = 0;
    return 0;
}

clock_t clock(void)
{
    return 0;
}

struct job {
    void (*work)(long);
    long argument;
};

static void *run_job(void *pointer)
{
    /* How much was allocated so far depends on which libraries a tool has preloaded. */
    lock_heap();
    memset(heap.free, 0, sizeof heap.free);
    heap.used = LATE_HEAP;
    unlock_heap();

    const struct job *job = pointer;
    job->work(job->argument);
    return NULL;
}

void run_pinned(void (*work)(long), long argument)
{
    lock_heap(); /* Maps the region. */
    unlock_heap();

    struct job job = {work, argument};
    pthread_attr_t attributes;
    pthread_t thread;
    if (pthread_attr_init(&attributes) || pthread_attr_setstack(&attributes, REGION, STACK_SIZE) ||
        pthread_create(&thread, &attributes, run_job, &job) || pthread_join(thread, NULL))
        abort();
    pthread_attr_destroy(&attributes);
}
