/* A signal handler may fork, and its child then returns into whatever the signal interrupted. If
 * that was this runtime, the child holds its parent's addresses in the pool, and may write there at
 * any later time. Blocking signals would cost each hook two system calls. So the parent finds the
 * blocks that it has left half written, and the child covers them with memory of its own. */
#include <asm/signal.h>
#include <linux/mman.h>
#include <sys/syscall.h>

#include "runtime/runtime.h"

enum {
    /* A handler that leaves by siglongjmp tears a block for good, and the child needs some. */
    MOST_COVERED = NSP_RT_BACKLOG / 2
};

#define SIGNAL_BIT(number) (UINT64_C(1) << ((number)-1))

uint64_t nsp_rt_defer_signals(void)
{
    /* The kernel kills a thread that causes one of these while it is blocked. */
    const uint64_t deferred =
        ~(SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGBUS) | SIGNAL_BIT(SIGTRAP) | SIGNAL_BIT(SIGSYS));
    uint64_t before = UINT64_MAX;
    if (!nsp_rt_arena()->image.settings.confined)
        nsp_rt_syscall(SYS_rt_sigprocmask, SIG_BLOCK, (long)&deferred, (long)&before, sizeof before,
                       0, 0);
    return before;
}

void nsp_rt_allow_signals(const uint64_t *before)
{
    if (*before != UINT64_MAX) /* No mask has SIGKILL. */
        nsp_rt_syscall(SYS_rt_sigprocmask, SIG_SETMASK, (long)before, 0, sizeof *before, 0, 0);
}

static bool has_hole(const struct nsp_rt_block *block, uint64_t count)
{
    for (const struct nsp_rt_record *record = block->records; count--; record++)
        if (!NSP_LOAD(record->site))
            return true;
    return false;
}

static bool is_full(const struct nsp_rt_block *block)
{
    return NSP_LOAD(block->link) < NSP_RT_BLOCKS;
}

static bool is_torn(const struct nsp_rt_block *block, uint64_t cursor)
{
    int64_t room = nsp_rt_room_of(cursor);
    if (&block->link == nsp_rt_link_of(cursor))
        return has_hole(block, NSP_RT_BLOCK_RECORDS - (uint64_t)(room > 0 ? room : 0));
    /* The recorder unlinks a block before it wipes it. */
    return is_full(block) && has_hole(block, NSP_RT_BLOCK_RECORDS) && is_full(block);
}

void nsp_rt_find_torn_blocks(uint32_t thread)
{
    struct nsp_rt_arena *arena = nsp_rt_arena();
    for (uint32_t word = 0; word < NSP_RT_BLOCKS / 64; word++)
        for (uint64_t bits = NSP_LOAD(arena->local.taken_blocks[word]); bits; bits &= bits - 1) {
            uint32_t block = word * 64 + (uint32_t)__builtin_ctzll(bits);
            uint16_t *use = &arena->image.block_uses[block], seen = NSP_LOAD(*use);
            if ((seen & ~(NSP_BLOCK_TORN | NSP_BLOCK_IN_HAND)) != thread)
                continue;
            uint16_t found =
                is_torn(&arena->pool.blocks[block], NSP_LOAD(arena->local.slots[thread].cursor))
                    ? seen | NSP_BLOCK_TORN
                    : seen & ~NSP_BLOCK_TORN;
            if (found != seen) /* Another thread may have taken it meanwhile. */
                __atomic_compare_exchange_n(use, &seen, found, false, __ATOMIC_SEQ_CST,
                                            __ATOMIC_RELAXED);
            if (found != thread)
                arena->image.settings.has_torn_blocks = 1;
        }
}

void nsp_rt_cover_torn_blocks(void)
{
    struct nsp_rt_arena *arena = nsp_rt_arena();
    struct nsp_rt_image *image = &arena->image;
    if (!image->settings.has_torn_blocks || image->settings.confined)
        return;
    image->settings.has_torn_blocks = 0;
    for (uint32_t block = 0; block < NSP_RT_BLOCKS && image->covered_count < MOST_COVERED;
         block++) {
        if (!(image->block_uses[block] & (NSP_BLOCK_TORN | NSP_BLOCK_IN_HAND)))
            continue;
        image->block_uses[block] = 0;
        image->covered_count++;
        nsp_rt_set_bit(image->covered_blocks, block);
        nsp_rt_syscall(SYS_mmap, (long)&arena->pool.blocks[block], sizeof(struct nsp_rt_block),
                       PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    }
}
