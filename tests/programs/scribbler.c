/* Writes over the memory that it shares with the recorder: `scribbler SCENARIO [SEED]`. Every id
 * that it makes up is its own or no process's. */
#include "program.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <nanospan/probe.h>
#include <pthread.h>
#include <sys/mman.h>
#include <x86intrin.h>

#include "runtime/cache_layout.h"

#define SITE(kind, id) ((uint32_t)(kind) << NSP_HOOK_SHIFT | (uint32_t)(id))
#define NOBODY 0x7f000000U

static struct nsp_rt_pool *pool;
static struct nsp_rt_arena *arena;
static struct nsp_rt_slot *own_slot;
static char pool_range[64];
static uint64_t state;
static volatile bool is_over;

INLINED uint64_t random_word(void)
{
    uint64_t word = state += UINT64_C(0x9e3779b97f4a7c15);
    word = (word ^ word >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    return word ^ word >> 27;
}

INLINED uint64_t below(uint64_t end)
{
    return random_word() % end;
}

/* Of any magnitude, and often at an edge. */
INLINED uint64_t any_number(void)
{
    uint64_t number = random_word() >> below(64);
    return below(4) ? number : below(3) - 1;
}

BUSY_FUNCTION(leaf)

TRACED long step(long depth, const char *text)
{
    NSP_PROBE_DATA(stepping, depth, text);
    NSP_TXN_BEGIN(order);
    for (long i = 0; i < 3; i++)
        leaf();
    long result = depth ? step(depth - 1, text) + 1 : 0;
    NSP_TXN_END(order);
    return result;
}

INLINED void work(long rounds)
{
    REPEAT (rounds)
        step(repeat % 4, "text");
}

static void *work_until_over(void *unused)
{
    for (int round = 0; round < 2000 && !is_over; round++)
        work(20);
    return unused;
}

static void begin(void)
{
    FILE *maps = fopen("/proc/self/maps", "r");
    for (char line[512]; !pool && fgets(line, sizeof line, maps);)
        if (strstr(line, "/memfd:nanospan") && sscanf(line, "%63s", pool_range) == 1)
            pool = (void *)strtoul(line, NULL, 16);
    fclose(maps);
    REQUIRE(pool);
    arena = (void *)((char *)pool - NSP_IN_ARENA(pool));
    state = arguments[2] ? strtoul(arguments[2], NULL, 10) : 1;
    work(100);
    own_slot = arena->local.slots;
    while (own_slot->tid != (uint32_t)getpid())
        REQUIRE(++own_slot < arena->local.slots + NSP_RT_THREADS);
}

INLINED struct nsp_rt_thread *own_thread(void)
{
    return &pool->threads[own_slot - arena->local.slots];
}

/* As a hook would, unless the block is full. */
INLINED struct nsp_rt_record *reserve(void)
{
    uint64_t cursor = NSP_CURSOR_STEP;
    __asm__ volatile("xadd %0, %1" : "+r"(cursor), "+m"(own_slot->cursor) : : "memory");
    return (int64_t)cursor >> NSP_CURSOR_ROOM_SHIFT > 0 ? (void *)((char *)pool + (uint32_t)cursor)
                                                        : NULL;
}

INLINED void forge(uint32_t site, uint64_t frame, uint64_t time)
{
    struct nsp_rt_record *record = reserve();
    if (!record) {
        leaf();
        record = reserve();
    }
    if (!record)
        return;
    record->frame = (frame & NSP_RECORD_MASK) | time << 48;
    record->time = (uint32_t)(time >> 16);
    NSP_STORE(record->site, site);
}

/* The id of `leaf`, from the entry that it has just recorded. */
INLINED uint32_t id_of_leaf(void)
{
    for (;;) {
        leaf();
        uint64_t cursor = own_slot->cursor;
        uint32_t site = ((struct nsp_rt_record *)((char *)pool + (uint32_t)cursor))[-2].site;
        if (site >> NSP_HOOK_SHIFT == NSP_HOOK_ENTER)
            return site & NSP_HOOK_ID_MASK;
    }
}

/* An end would hide all that follows. */
INLINED uint32_t any_site(void)
{
    uint32_t kind = below(2) ? 1 + (uint32_t)below(4) : (uint32_t)below(16);
    static const uint32_t whole[] = {NSP_HOOK_DATUM,      NSP_HOOK_DATUM,
                                     NSP_HOOK_ITERATIONS, NSP_HOOK_ITERATIONS_LEFT,
                                     NSP_HOOK_READING,    SITE(NSP_HOOK_EXIT, 0)};
    if (!below(4) || kind == NSP_HOOK_END)
        return whole[below(LENGTH(whole))];
    uint64_t id = below(8) ? below(below(2) ? 48 : 4096) : any_number();
    return SITE(kind, (below(4) ? id : below(2)) & NSP_HOOK_ID_MASK) |
           (below(16) ? 0 : NSP_HOOK_SAME_RETURN);
}

static void records(void)
{
    begin();
    uint64_t frame = (uintptr_t)__builtin_frame_address(0);
    REPEAT (100000) {
        frame = below(64) ? frame + 8 * below(17) - 72 : any_number();
        forge(any_site(), below(8) ? frame : any_number(),
              __rdtsc() + (below(16) ? 0 : any_number() * (below(3) - 1)));
        if (!below(64))
            work(1);
    }
}

/* Changes records while the recorder reads them. */
static void race(void)
{
    begin();
    pthread_t workers[2];
    for (size_t i = 0; i < LENGTH(workers); i++)
        REQUIRE(!pthread_create(&workers[i], NULL, work_until_over, NULL));
    forge(SITE(NSP_HOOK_EXIT, 1), 0, __rdtsc());
    REPEAT (2000000) {
        struct nsp_rt_record *record =
            &pool->blocks[below(64)].records[below(NSP_RT_BLOCK_RECORDS)];
        if (record->site)
            record->site = below(2) ? any_site() : record->site;
        if (!below(4))
            record->frame = any_number();
    }
    is_over = true;
    for (size_t i = 0; i < LENGTH(workers); i++)
        pthread_join(workers[i], NULL);
}

static void future(void)
{
    begin();
    uint32_t id = id_of_leaf();
    uint64_t frame = (uintptr_t)__builtin_frame_address(0) - 64;
    forge(SITE(NSP_HOOK_ENTER, id), frame, __rdtsc());
    forge(SITE(NSP_HOOK_EXIT, 0), frame, __rdtsc() + (UINT64_C(1) << 46));
    work(100);
}

/* Links its block to a ring of empty ones, and waits until the recorder has nearly gone round. */
static void ring(void)
{
    enum {
        FIRST = 2000,
        LAST = 2999
    };
    begin();
    for (uint64_t block = FIRST; block <= LAST; block++)
        pool->blocks[block].link = block == LAST ? FIRST : block + 1;
    size_t last_record = (uint32_t)own_slot->cursor - sizeof(struct nsp_rt_record);
    size_t own = (last_record - offsetof(struct nsp_rt_pool, blocks)) / sizeof *pool->blocks;
    NSP_STORE(pool->blocks[own].link, FIRST);
    nsp_rt_set_bit(pool->busy_threads, (uint32_t)(own_thread() - pool->threads));
    while (NSP_LOAD(pool->blocks[LAST - 1].link) == LAST)
        usleep(1000);
    work(100);
}

static void threads(void)
{
    begin();
    for (uint32_t number = 2; number < NSP_RT_THREADS; number += 1 + (uint32_t)below(8)) {
        pool->threads[number] = (struct nsp_rt_thread){
            .link = below(2) ? below(NSP_RT_BLOCKS) : any_number(),
            .started = 1,
            .pid = below(2) ? (uint32_t)getpid() : NOBODY,
            .tid = below(2) ? (uint32_t)getpid() : NOBODY,
            .process = (uint32_t)any_number(),
            .image = (uint32_t)any_number(),
            .lineage = (uint32_t)any_number(),
            .parent = below(2) ? number + 1 : (uint32_t)any_number(),
            .is_guest = (uint32_t)below(2),
            .cpu = (uint32_t)any_number(),
            .name = "\xff\x1b[2J\n567890123",
            .log = (uint32_t)any_number(),
            .is_losing = (uint32_t)below(2),
            .dropped = any_number(),
        };
        pool->iterations[number].count = any_number();
        nsp_rt_set_bit(pool->busy_threads, number);
        work(!below(16));
    }
}

static void requests(void)
{
    begin();
    struct nsp_rt_thread *forged = &pool->threads[100];
    for (uint32_t round = 0; round < 100; round++) {
        *forged = *own_thread();
        forged->started = 0;
        forged->image = below(8) ? forged->image : (uint32_t)any_number();
        uint32_t request = round ? (uint32_t)below(NSP_REQUEST_CLIP + 2) : 0;
        /* Nothing is to wait for an exec of ours. */
        forged->mailbox = (struct nsp_rt_mailbox){
            .request = request,
            .tid = below(4) && request != NSP_REQUEST_EXEC ? (uint32_t)getpid() : NOBODY,
            .address = below(2) ? any_number() : (uintptr_t)&pool->threads[200],
            .size = any_number()};
        NSP_STORE(forged->mailbox.turn, NSP_TURN_RECORDER);
        nsp_rt_set_bit(pool->asking_threads, 100);
        while (NSP_LOAD(forged->mailbox.turn) == NSP_TURN_RECORDER)
            usleep(100);
    }
}

/* The counts, bells and sets before the threads. */
static void header(void)
{
    begin();
    uint32_t *words = (uint32_t *)&pool->request_bell;
    size_t count = (size_t)((uint32_t *)pool->threads - words);
    pool->lost = UINT64_MAX;
    REPEAT (2000) {
        size_t at = below(below(2) ? 16 : count);
        words[at] = (uint32_t)any_number();
        work(5);
    }
    pool->missed_calls = UINT64_MAX;
}

/* No block or log is free, or will come back. */
static void famine(void)
{
    begin();
    REPEAT (20) {
        memset(pool->free_blocks, 0, sizeof pool->free_blocks);
        memset(pool->free_logs, 0, sizeof pool->free_logs);
        work(500);
    }
}

static void logs(void)
{
    begin();
    REPEAT (400) {
        uint32_t number = own_thread()->log;
        struct nsp_cache_log *log = nsp_cache_log(pool, number && below(2) ? number - 1 : below(8));
        struct nsp_cache_mark *mark = &log->marks[below(below(2) ? 8 : LENGTH(log->marks))];
        *mark = (struct nsp_cache_mark){any_number(), (uint32_t)any_number(), (uint16_t)below(20),
                                        (uint8_t)random_word(), (uint8_t)below(12)};
        uint64_t word = random_word();
        memcpy(log->bytes + below(below(2) ? 1024 : sizeof log->bytes - 8), &word, sizeof word);
        work(100);
    }
}

/* Only root can open the file, and its seals refuse even root. */
static void shrink(void)
{
    begin();
    char path[128];
    snprintf(path, sizeof path, "/proc/self/map_files/%s", pool_range);
    int file = open(path, O_RDWR);
    REQUIRE(file < 0 || ftruncate(file, 0) < 0);
    REQUIRE(!madvise(pool, sizeof *pool, MADV_REMOVE));
    work(1000);
}

/* Its own table of trampolines, which the recorder reads when a library is loaded. */
static void regions(void)
{
    begin();
    REPEAT (20) {
        uint32_t count = arena->image.region_count;
        for (struct nsp_rt_region *region = arena->image.regions + count;
             region < arena->image.regions + count + 4; region++)
            *region = (struct nsp_rt_region){.address = below(2) << 46 | 1UL << 45,
                                             .size = below(2) ? any_number() : 1 << 20,
                                             .bias = any_number(),
                                             .module = (uint32_t)any_number(),
                                             .loaded = 1,
                                             .exit_count = (uint32_t)any_number()};
        arena->image.region_count = below(2) ? count + 4 : (uint32_t)any_number() | count;
        void *library = dlopen("libm.so.6", RTLD_NOW);
        REQUIRE(library && !dlclose(library));
        arena->image.region_count = count;
    }
}

MAIN(SCENARIO(records), SCENARIO(race), SCENARIO(future), SCENARIO(ring), SCENARIO(threads),
     SCENARIO(requests), SCENARIO(header), SCENARIO(famine), SCENARIO(logs), SCENARIO(shrink),
     SCENARIO(regions))
