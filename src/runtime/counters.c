/* Opens a thread's hardware counters, and records what they read. */
#include <linux/mman.h>
#include <linux/perf_event.h>
#include <sys/syscall.h>

#include "runtime/runtime.h"

typedef const volatile struct perf_event_mmap_page user_page;

static void unmap_pages(uint64_t *pages)
{
    for (uint64_t *page = pages; page < pages + NSP_RT_COUNTERS && *page; page++) {
        nsp_rt_syscall(SYS_munmap, (long)*page, NSP_PAGE, 0, 0, 0, 0);
        NSP_STORE(*page, 0);
    }
}

/* A mapping keeps its event alive, so no descriptor stays open. All of them, or none. */
static void map_pages(const struct nsp_rt_counters *counters, uint64_t *pages)
{
    long leader = -1;
    uint32_t mapped = 0;
    for (; mapped < counters->count; mapped++) {
        long fd = nsp_rt_syscall(SYS_perf_event_open, (long)&counters->events[mapped], 0, -1,
                                 leader, PERF_FLAG_FD_CLOEXEC, 0);
        if (fd < 0)
            break;
        long page = nsp_rt_syscall(SYS_mmap, 0, NSP_PAGE, PROT_READ, MAP_SHARED, fd, 0);
        if (leader < 0)
            leader = fd;
        else
            nsp_rt_syscall(SYS_close, fd, 0, 0, 0, 0, 0);
        if (page < 0)
            break;
        (void)((user_page *)page)->lock; /* Its fault is not the program's. */
        pages[mapped] = (uint64_t)page;
    }
    if (leader >= 0)
        nsp_rt_syscall(SYS_close, leader, 0, 0, 0, 0, 0);
    if (mapped < counters->count)
        unmap_pages(pages);
}

/* A thread need not say that it ends, so its pages stay until its slot is used again. */
void nsp_rt_open_counters(uint32_t thread, bool is_guest)
{
    struct nsp_rt_arena *arena = nsp_rt_arena();
    const struct nsp_rt_settings *settings = &arena->image.settings;
    uint64_t *pages = arena->local.counter_pages[thread];
    if (!settings->counters.count)
        return;
    if (settings->confined) {
        pages[0] = 0;
        return;
    }
    unmap_pages(pages);
    if (!is_guest) /* Its pages would stay behind in its parent. */
        map_pages(&settings->counters, pages);
}

/* As <linux/perf_event.h> prescribes. False if the event has no register now. */
static bool read_counter(user_page *page, uint64_t *value, uint32_t *idle_ns)
{
    for (;;) {
        uint32_t version = page->lock;
        uint32_t index = page->cap_user_rdpmc ? page->index : 0;
        if (index) {
            uint32_t low = 0, high = 0, unused_bits = (64U - page->pmc_width) % 64;
            __asm__ volatile("rdpmc" : "=a"(low), "=d"(high) : "c"(index - 1) : "memory");
            int64_t bits = (int64_t)(((uint64_t)high << 32 | low) << unused_bits);
            *value = (uint64_t)page->offset + (uint64_t)(bits >> unused_bits);
            *idle_ns = (uint32_t)(page->time_enabled - page->time_running);
        }
        if (page->lock == version)
            return index;
    }
}

void nsp_rt_read_counters(void)
{
    struct nsp_rt_arena *arena = nsp_rt_arena();
    uint32_t thread = nsp_rt_slot_number();
    if (arena->local.slots[thread].owner != ~__builtin_ia32_rdfsbase64())
        return; /* The hook will start the thread, and come here again. */
    uint64_t start = __builtin_ia32_rdtsc();
    const uint64_t *pages = arena->local.counter_pages[thread];
    for (uint32_t i = 0; i < arena->image.settings.counters.count; i++) {
        uint64_t value = 0;
        uint32_t idle_ns = 0;
        bool read = pages[0] && read_counter((user_page *)pages[i], &value, &idle_ns);
        struct nsp_rt_record *record = nsp_rt_reserve(thread);
        if (!record)
            return;
        record->frame = value;
        record->time = idle_ns;
        NSP_STORE(record->site, NSP_HOOK_READING | (read ? 0 : NSP_READING_FAILED) | i);
    }
    nsp_rt_emit(thread, NSP_HOOK_WAITED, 0, __builtin_ia32_rdtsc() - start);
}
