/* What a thread does when it leaves translated code: mostly, it asks the recorder for more. */
#include <linux/errno.h>
#include <linux/futex.h>
#include <sys/syscall.h>

#include "runtime/cache.h"

enum {
    FREE,
    TAKEN,
    WANTED
};

bool nsp_cache_lock(void)
{
    static const long patience[2] = {0, 250000000};
    uint32_t *lock = &nsp_cache()->lock;
    if (__atomic_compare_exchange_n(lock, &(uint32_t){FREE}, TAKEN, false, __ATOMIC_ACQUIRE,
                                    __ATOMIC_RELAXED))
        return true;
    while (__atomic_exchange_n(lock, WANTED, __ATOMIC_ACQUIRE) != FREE)
        if (nsp_rt_syscall(SYS_futex, (long)lock, FUTEX_WAIT_PRIVATE, WANTED, (long)patience, 0,
                           0) == -ETIMEDOUT &&
            nsp_rt_syscall(SYS_getpid, 0, 0, 0, 0, 0, 0) != nsp_rt_arena()->image.settings.pid) {
            NSP_STORE(nsp_cache()->gap, NSP_GAP_STOPPED);
            return false;
        }
    return true;
}

void nsp_cache_unlock(void)
{
    uint32_t *lock = &nsp_cache()->lock;
    if (__atomic_exchange_n(lock, FREE, __ATOMIC_RELEASE) == WANTED)
        nsp_rt_syscall(SYS_futex, (long)lock, FUTEX_WAKE_PRIVATE, 1, 0, 0, 0);
}

static void shut_all_doors(void)
{
    struct nsp_cache *cache = nsp_cache();
    for (size_t i = 0; i < NSP_CACHE_DOOR_SLOTS; i++) {
        cache->jump_doors[i] = (uint64_t)nsp_cache_miss;
        cache->call_doors[i] = (uint64_t)nsp_cache_call_miss;
    }
}

void nsp_cache_empty(void)
{
    struct nsp_cache *cache = nsp_cache();
    shut_all_doors();
    cache->lock = cache->row_count = 0;
    cache->ranges.count = cache->answer.stamp = 0;
}

static enum nsp_cache_gap ask(uint32_t thread, struct nsp_cache_request request)
{
    struct nsp_cache *cache = nsp_cache();
    struct nsp_cache_answer *answer = &cache->answer;
    cache->request = request;
    cache->request.has_forked = cache->has_forked;
    cache->has_forked = false;
    answer->gap = NSP_GAP_UNREADABLE;
    answer->store_count = answer->forgets = 0;
    bool answered = nsp_rt_ask(thread, NSP_REQUEST_TRANSLATE, (uint64_t)cache);
    enum nsp_cache_gap gap = answered ? answer->gap : NSP_GAP_UNRECORDED;
    if (!gap)
        NSP_STORE(cache->row_count, answer->row_count);
    if (answer->forgets) {
        shut_all_doors();
        nsp_cache_recall_threads();
    }
    for (uint32_t i = 0; !gap && i < answer->store_count; i++) {
        struct nsp_cache_store store = answer->stores[i];
        void *place = (char *)cache + store.offset;
        if (store.size == sizeof store.value)
            *(volatile uint64_t *)place = store.value;
        else
            *(volatile uint32_t *)place = (uint32_t)store.value;
    }
    return gap;
}

enum nsp_cache_gap nsp_cache_ask(uint32_t thread, struct nsp_cache_request request)
{
    uint32_t rows = NSP_LOAD(nsp_cache()->row_count);
    if (!nsp_cache_lock())
        return NSP_GAP_STOPPED;
    /* Threads often want the same code at once, so one that has waited for another looks again. */
    bool may_have_it = request.reason != NSP_VISIT_REMAP && rows != nsp_cache()->row_count;
    enum nsp_cache_gap gap = may_have_it ? NSP_GAP_NONE : ask(thread, request);
    nsp_cache_unlock();
    return gap;
}

nsp_cache_way nsp_cache_take(struct nsp_cache_thread *self, nsp_cache_way way)
{
    /* It may have been away from its CPU, or in a handler, so a sequence that it is in must abort.
     */
    *self->sequence = 0;
    self->unsequenced = 1;
    __builtin_ia32_wrgsbase64((uint64_t)self);
    return way;
}

void nsp_cache_recall_threads(void)
{
    struct nsp_cache *cache = nsp_cache();
    for (size_t word = 0; word < NSP_CACHE_THREADS / 64; word++)
        for (uint64_t used = NSP_LOAD(cache->used_threads[word]); used; used &= used - 1) {
            struct nsp_cache_thread *thread =
                &cache->threads[64 * word + (size_t)__builtin_ctzll(used)];
            NSP_STORE(thread->marks_full, 0);
            NSP_STORE(thread->limit, 0);
            NSP_STORE(thread->minus_limit, 0);
        }
}

void nsp_cache_stop(struct nsp_cache_thread *self, enum nsp_cache_gap gap)
{
    if (!self->is_guest && !__atomic_exchange_n(&nsp_cache()->gap, gap, __ATOMIC_SEQ_CST))
        nsp_cache_recall_threads();
    nsp_cache_restore_handlers();
    nsp_cache_mark(self, NSP_MARK_GAP, (uint16_t)gap, 0);
    nsp_cache_close_log(self);
    if (!nsp_cache()->is_partial)
        nsp_rt_before_syscall(&(struct nsp_rt_registers){.rax = SYS_exit});
}

nsp_cache_way nsp_cache_give_up(struct nsp_cache_thread *self, enum nsp_cache_gap gap)
{
    nsp_cache_stop(self, gap);
    if (nsp_cache()->is_partial) {
        /* Its hook comes before the system call, where the thread will not pass. */
        if (self->reason == NSP_VISIT_SYSCALL && nsp_cache_find_obstacle(self->registers))
            nsp_cache_announce(self->registers);
        nsp_cache_run_natively(self);
    }
    return nsp_cache_take(self, nsp_cache_go_native);
}

nsp_cache_way nsp_cache_resume(struct nsp_cache_thread *self)
{
    enum nsp_cache_gap gap = NSP_LOAD(nsp_cache()->gap);
    if (!gap && (!self->number || !nsp_cache_ready_log(self)))
        gap = NSP_GAP_UNRECORDED;
    if (!gap && self->number > NSP_CACHE_THREADS)
        gap = NSP_GAP_THREADS;
    nsp_cache_watch_stack(self, self->registers[RSP]);
    return gap ? nsp_cache_give_up(self, gap) : nsp_cache_take(self, nsp_cache_go_on);
}

static void start_process(struct nsp_cache_thread *self)
{
    struct nsp_cache *cache = nsp_cache();
    nsp_cache_scaled_doors = (uint64_t)cache->jump_doors / sizeof *cache->jump_doors;
    cache->used_threads[0] = 1;
    self->sequence = &self->unsequenced;
    nsp_cache_first_thread[0] = (uint64_t)cache->threads;
    nsp_cache_first_thread[1] = sizeof cache->threads;
    nsp_cache_watch_syscalls();
    nsp_cache_catch_faults();
    if (cache->is_partial)
        nsp_cache_run_natively(self);
    nsp_cache_empty();
    self->number = nsp_rt_start_thread(0);
    if (self->number) /* Its track starts with its first record. */
        nsp_rt_emit(self->number, NSP_HOOK_WAITED, 0, 0);
}

nsp_cache_way nsp_cache_visit(struct nsp_cache_thread *self)
{
    nsp_rt_use_slot(self->number);
    if (self->reason == NSP_VISIT_SYSCALL && !NSP_LOAD(nsp_cache()->gap))
        return nsp_cache_syscall(self);
    if (self->reason == NSP_VISIT_START)
        start_process(self);
    bool has_returned = nsp_cache_has_returned(self);
    nsp_cache_mark(self, has_returned ? NSP_MARK_RETURNED : NSP_MARK_BREAK, 0, 0);
    if (has_returned)
        nsp_cache_run_natively(self);
    self->told_loader = self->reason == NSP_VISIT_LOADER;
    if (self->told_loader) {
        nsp_rt_modules_changed();
        nsp_cache_mark(self, NSP_MARK_HELD, 0, 0);
    }
    if (self->reason == NSP_VISIT_FULL) /* Or an exec has failed. */
        nsp_rt_after_syscall(&(struct nsp_rt_registers){.rax = (uint64_t)-1});
    if (self->reason > NSP_VISIT_STALE || NSP_LOAD(nsp_cache()->gap))
        return nsp_cache_resume(self);
    enum nsp_cache_gap gap = nsp_cache_ask(
        self->number, (struct nsp_cache_request){.address = self->target, .reason = self->reason});
    nsp_cache_mark(self, NSP_MARK_HELD, 0, 0);
    if (gap == NSP_GAP_NOT_CODE)
        return nsp_cache_take(self, nsp_cache_go_native);
    return gap ? nsp_cache_give_up(self, gap) : nsp_cache_resume(self);
}
