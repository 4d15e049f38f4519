#include "record/pool.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <time.h>
#include <xxhash.h>

#include "patch/plan.h"

void nsp_futex_wait(uint32_t *word, uint32_t value, long microseconds)
{
    struct timespec timeout = {microseconds / 1000000, microseconds % 1000000 * 1000};
    syscall(SYS_futex, word, FUTEX_WAIT, value, &timeout);
}

void nsp_futex_wake(uint32_t *word)
{
    syscall(SYS_futex, word, FUTEX_WAKE, INT_MAX);
}

void nsp_bell_ring(uint32_t *bell)
{
    __atomic_fetch_add(bell, 1, __ATOMIC_SEQ_CST);
    nsp_futex_wake(bell);
}

char *nsp_pool_name(void)
{
    NSP_CLEANUP(nsp_code_deinit) struct nsp_code code = {0};
    nsp_code_add_runtime(&code);
    return nsp_format(NSP_POOL_PREFIX "-%08x",
                      XXH32(code.bytes.items, code.bytes.count, sizeof(struct nsp_rt_arena)));
}

/* A memory file reaches any process that we can ptrace. But `ulimit -f` caps its size, and then
 * System V memory has to do. */
static void *create_memory(struct nsp_pool *pool, size_t size)
{
    NSP_AUTO_FREE char *name = nsp_pool_name();
    pool->fd = memfd_create(strchr(name, ':') + 1, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (pool->fd >= 0 && ftruncate(pool->fd, (off_t)size) == 0 &&
        fcntl(pool->fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) == 0)
        return mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, pool->fd, 0);
    if (errno != EFBIG)
        return MAP_FAILED;
    close(pool->fd);
    pool->fd = -1;
    pool->segment = shmget(IPC_PRIVATE, size, SHM_NORESERVE | 0600);
    if (pool->segment < 0)
        return MAP_FAILED;
    void *memory = shmat(pool->segment, NULL, 0);
    shmctl(pool->segment, IPC_RMID,
           NULL); /* Linux still lets others attach, until the last leaves. */
    return memory;
}

struct nsp_error *nsp_pool_init(struct nsp_pool *pool)
{
    *pool = (struct nsp_pool){.most_blocks = NSP_RT_BLOCKS};
    void *memory = create_memory(pool, sizeof *pool->shared);
    if (memory == MAP_FAILED)
        return nsp_error_system(errno,
                                "creating %zu MB of shared memory, which ulimit -v must allow",
                                sizeof *pool->shared >> 20);
    pool->shared = memory;
    memset(pool->shared->free_threads, 0xff, sizeof pool->shared->free_threads);
    pool->shared->free_threads[0] &= ~UINT64_C(1);
    nsp_pool_issue(pool, NSP_RT_BACKLOG);

    pool->robust_entry.next = &pool->robust_head.list;
    pool->robust_head.list.next = &pool->robust_entry;
    pool->robust_head.futex_offset =
        (long)((uintptr_t)&pool->shared->recorder - (uintptr_t)&pool->robust_entry);
    if (syscall(SYS_set_robust_list, &pool->robust_head, sizeof pool->robust_head) < 0)
        return nsp_error_system(errno, "registering a robust futex");
    pool->shared->recorder = pool->owner = (uint32_t)gettid();
    return NULL;
}

void nsp_pool_abandon(struct nsp_pool *pool)
{
    NSP_STORE(pool->is_abandoned, true);
    __atomic_store_n(&pool->shared->recorder, 0, __ATOMIC_RELEASE);
    nsp_bell_ring(&pool->shared->supply_bell);
}

void nsp_pool_deinit(struct nsp_pool *pool)
{
    if (pool->shared) {
        nsp_pool_abandon(pool);
        syscall(SYS_set_robust_list, NULL, sizeof pool->robust_head);
        if (pool->is_lossy) /* Its processes keep it mapped. Zeros say that nobody serves. */
            madvise(pool->shared, sizeof *pool->shared, MADV_REMOVE);
        munmap(pool->shared, sizeof *pool->shared);
    }
    nsp_close_slot(&pool->fd);
}

void nsp_pool_issue(struct nsp_pool *pool, uint32_t count)
{
    while (pool->issued < NSP_MIN(count, pool->most_blocks))
        nsp_rt_set_bit(pool->shared->free_blocks, pool->issued++);
}

static void publish_returned(struct nsp_pool *pool)
{
    if (pool->returned)
        __atomic_fetch_or(&pool->shared->free_blocks[pool->returned_word], pool->returned,
                          __ATOMIC_SEQ_CST);
    pool->returned = 0;
}

bool nsp_pool_check_owner(struct nsp_pool *pool)
{
    if (NSP_LOAD(pool->shared->recorder) == pool->owner || NSP_LOAD(pool->is_abandoned))
        return true;
    NSP_STORE(pool->shared->recorder, pool->owner);
    return false;
}

bool nsp_pool_claim_block(struct nsp_pool *pool, uint64_t block)
{
    uint64_t bit = UINT64_C(1) << block % 64;
    if (block >= pool->most_blocks || pool->claimed[block / 64] & bit)
        return false;
    pool->claimed[block / 64] |= bit;
    return true;
}

void nsp_pool_return_block(struct nsp_pool *pool, uint32_t block, uint32_t used)
{
    pool->claimed[block / 64] &= ~(UINT64_C(1) << block % 64);
    /* Or a link that a process has forged could lead round the same blocks again and again. */
    NSP_STORE(pool->shared->blocks[block].link, nsp_rt_unlinked(0, 0));
    memset(pool->shared->blocks[block].records, 0, used * sizeof(struct nsp_rt_record));
    if (block / 64 != pool->returned_word)
        publish_returned(pool);
    pool->returned_word = block / 64;
    pool->returned |= UINT64_C(1) << block % 64;
}

void nsp_pool_return_thread(struct nsp_pool *pool, uint32_t thread)
{
    memset(&pool->shared->threads[thread], 0, sizeof pool->shared->threads[thread]);
    nsp_rt_set_bit(pool->shared->free_threads, thread);
}

void nsp_pool_feed(struct nsp_pool *pool)
{
    publish_returned(pool);
    if (pool->is_lossy || !__atomic_load_n(&pool->shared->starving, __ATOMIC_SEQ_CST))
        return;
    __atomic_store_n(&pool->shared->starving, 0, __ATOMIC_SEQ_CST);
    nsp_bell_ring(&pool->shared->supply_bell);
}

void nsp_pool_reopen(struct nsp_pool *pool)
{
    if (pool->is_lossy && NSP_LOAD(pool->shared->starving))
        NSP_STORE(pool->shared->starving, 0);
}

void nsp_pool_take_threads(uint64_t *set, struct nsp_thread_numbers *threads)
{
    threads->count = 0;
    for (uint32_t first = 0; first < NSP_RT_THREADS; first += 64) {
        uint64_t *word = &set[first / 64];
        if (!__atomic_load_n(word, __ATOMIC_RELAXED))
            continue;
        for (uint64_t bits = __atomic_exchange_n(word, 0, __ATOMIC_SEQ_CST); bits; bits &= bits - 1)
            NSP_PUSH(threads, first + (uint32_t)__builtin_ctzll(bits));
    }
}
