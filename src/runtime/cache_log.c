/* Keeps each thread in a log with room, and hands the full ones to the recorder. */
#include "runtime/cache.h"

void nsp_cache_mark(struct nsp_cache_thread *self, uint8_t kind, uint16_t value, uint8_t done)
{
    /* A few are always free; more come in a row only from a storm of nested signals. */
    if (!self->log || self->marks == (struct nsp_cache_mark *)(self->log + 1))
        return;
    struct nsp_cache_mark *mark = self->marks++;
    *mark = (struct nsp_cache_mark){__builtin_ia32_rdtsc(),
                                    (uint32_t)(self->cursor - self->log->bytes), value, done, 0};
    NSP_STORE(mark->kind, kind);
}

void nsp_cache_reopen_log(struct nsp_cache_thread *self)
{
    struct nsp_rt_pool *pool = &nsp_rt_arena()->pool;
    uint32_t log = pool->threads[self->number].log;
    self->log = log - 1 < NSP_CACHE_LOGS ? nsp_cache_log(pool, log - 1) : 0;
    if (!self->log)
        return;
    struct nsp_cache_mark *last = self->log->marks;
    for (size_t count = sizeof self->log->marks / sizeof *last; count > 1; count -= count / 2)
        if (last[count / 2].kind)
            last += count / 2;
    self->marks = last + 1;
    uint32_t bytes = NSP_LOAD(last->bytes); /* Any process can write there. */
    self->cursor = self->log->bytes + (bytes < NSP_LOG_MARKS ? bytes : 0);
}

void nsp_cache_close_log(struct nsp_cache_thread *self)
{
    struct nsp_rt_pool *pool = &nsp_rt_arena()->pool;
    if (!self->log)
        return;
    uint32_t number = (uint32_t)(self->log - nsp_cache_log(pool, 0));
    self->log = 0;
    NSP_STORE(pool->threads[self->number].log, 0);
    nsp_rt_emit(self->number, NSP_HOOK_WAITED, NSP_HOOK_FIRST_LOG + number, 0);
    nsp_rt_set_bit(pool->busy_threads, self->number);
}

static bool is_full(const struct nsp_cache_thread *self)
{
    const uint8_t *start = self->log->bytes;
    return self->cursor - start >= NSP_LOG_BYTES_FULL ||
           (uint8_t *)self->marks - start >= NSP_LOG_MARKS_FULL;
}

static bool open_log(struct nsp_cache_thread *self)
{
    struct nsp_rt_pool *pool = &nsp_rt_arena()->pool;
    uint32_t number = nsp_rt_await_bit(pool->free_logs, NSP_CACHE_LOGS);
    if (number >= NSP_CACHE_LOGS)
        return false;
    self->log = nsp_cache_log(pool, number);
    self->cursor = self->log->bytes;
    self->marks = self->log->marks;
    for (size_t at = 0; nsp_cache()->is_partial && at < NSP_LOG_SIZE; at += NSP_PAGE)
        ((volatile uint8_t *)self->log)[at] = 0; /* Or a page fault would make some call slow. */
    NSP_STORE(pool->threads[self->number].log, number + 1);
    unsigned processor = 0; /* Linux keeps the CPU's number in the low 12 bits. */
    __builtin_ia32_rdtscp(&processor);
    pool->threads[self->number].cpu = processor & 0xfff;
    nsp_cache_mark(self, NSP_MARK_HELD, 0, 0);
    return true;
}

bool nsp_cache_ready_log(struct nsp_cache_thread *self)
{
    if (self->log && is_full(self))
        nsp_cache_close_log(self);
    if (!self->log && !open_log(self))
        return false;
    self->marks_full = NSP_LOG_MARKS_FULL;
    self->limit = (uint64_t)self->cursor + NSP_TICK_BYTES;
    self->minus_limit = -self->limit;
    return true;
}
