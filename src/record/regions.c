/* The regions that hold a process's trampolines. */
#include <errno.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "patch/apply.h"
#include "patch/rewrite.h"
#include "process/link_map.h"
#include "process/memory.h"
#include "record/sampling/sampler.h"
#include "record/target.h"

enum {
    HUGE_PAGE = 2 << 20,
    ATTEMPTS = 4, /* At a mapping. Another thread may take the place first. */
    MOST_SPARES = 4,
};

#define CODE_MAPPING(address, size)                                                                \
    (uint64_t[6])                                                                                  \
    {                                                                                              \
        address, size, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE,   \
            UINT64_MAX                                                                             \
    }

struct nsp_error *nsp_target_read_regions(struct nsp_target *target)
{
    uint32_t count = 0;
    NSP_TRY(nsp_memory_read(target->memory, target->arena + NSP_IN_ARENA(image.region_count),
                            &count, sizeof count));
    count = NSP_MIN(count, (uint32_t)NSP_RT_REGIONS);
    NSP_RESERVE(&target->regions, count);
    NSP_TRY(nsp_memory_read(target->memory, target->arena + NSP_IN_ARENA(image.regions),
                            target->regions.items, count * sizeof *target->regions.items));
    for (const struct nsp_rt_region *at = target->regions.items;
         count && at < target->regions.items + count; at++)
        if (at->size > INT32_MAX || at->exit_count > at->size / 8 ||
            at->semaphore_count > at->size / 8)
            return nsp_error_create("it has written over its table of trampolines");
    target->regions.count = count;
    return NULL;
}

struct nsp_error *nsp_target_write_regions(const struct nsp_target *target)
{
    uint32_t count = (uint32_t)target->regions.count;
    size_t first = target->regions_unchanged, size = sizeof *target->regions.items;
    if (first < count)
        NSP_TRY(nsp_memory_write(target->memory,
                                 target->arena + NSP_IN_ARENA(image.regions) + first * size,
                                 target->regions.items + first, (count - first) * size));
    return nsp_memory_write(target->memory, target->arena + NSP_IN_ARENA(image.region_count),
                            &count, sizeof count);
}

static struct nsp_error *ask_to_map(struct nsp_target *target, uint64_t address, uint64_t size,
                                    uint64_t *result)
{
    enum {
        SHORT_NAPS = 100,
        MOST_NAPS = 200,
        NAP_MICROSECONDS = 100000
    };
    struct nsp_rt_mailbox *mailbox = target->mailbox;
    mailbox->address = address;
    mailbox->size = size;
    NSP_STORE(mailbox->turn, NSP_TURN_MAP);
    nsp_futex_wake(&mailbox->turn);
    /* Its wake-up cannot be counted on under seccomp, so start with short naps. */
    for (long nap = 0; NSP_LOAD(mailbox->turn) == NSP_TURN_MAP; nap++) {
        if (nap > MOST_NAPS || kill(target->pid, 0) < 0)
            return nsp_error_system(nap > MOST_NAPS ? ETIMEDOUT : errno, "asking it to map memory");
        nsp_futex_wait(&mailbox->turn, NSP_TURN_MAP, nap < SHORT_NAPS ? 500 : NAP_MICROSECONDS);
    }
    /* Any process can write there, and must not choose where this one is written to. */
    *result = NSP_LOAD(mailbox->address);
    int code = *result > (uint64_t)-NSP_PAGE ? (int)-*result : EPROTO;
    return *result == address ? NULL : nsp_error_system(code, "mapping its trampolines");
}

static uint64_t take_near(struct nsp_target *target, const struct nsp_elf *elf, uint64_t bias,
                          uint64_t size)
{
    return nsp_maps_take_near(&target->maps, bias + elf->extent.start, bias + elf->extent.end,
                              size);
}

struct nsp_error *nsp_target_map_code(struct nsp_target *target, const struct nsp_elf *elf,
                                      uint64_t bias, uint64_t size, uint64_t *out)
{
    for (int attempt = 1;; attempt++) {
        uint64_t address = take_near(target, elf, bias, size);
        if (!address && target->maps.is_partial) {
            NSP_TRY(nsp_maps_read(target->pid, &target->maps));
            address = take_near(target, elf, bias, size);
        }
        if (!address)
            return nsp_error_create("no room for its trampolines within 2 GB of it");
        uint64_t result = 0;
        struct nsp_error *err =
            target->tracee ? nsp_tracee_syscall(target->tracee, "mapping its trampolines", SYS_mmap,
                                                CODE_MAPPING(address, size), &result)
                           : ask_to_map(target, address, size, &result);
        if (!err) {
            *out = address;
            /* Fewer page faults now, and fewer TLB misses in every hook. */
            if (size >= HUGE_PAGE && target->tracee && !target->confined)
                nsp_error_destroy(nsp_tracee_syscall(target->tracee, "madvise", SYS_madvise,
                                                     (uint64_t[6]){address, size, MADV_HUGEPAGE},
                                                     NULL));
            return NULL;
        }
        if (err->code != EEXIST || attempt == ATTEMPTS)
            return err;
        nsp_error_destroy(err);
        NSP_TRY(nsp_maps_read(target->pid, &target->maps));
    }
}

static uint64_t region_size_of(const struct nsp_module *module)
{
    return module->plan.edits.count && !module->owns_gs ? nsp_plan_region_size(&module->plan) : 0;
}

struct nsp_error *nsp_target_map_spares(struct nsp_target *target)
{
    const struct nsp_queued_call *calls[MOST_SPARES];
    size_t count = 0;
    NSP_EACH (arrival, &target->arrivals) {
        const struct nsp_module *module = target->session->modules.items[arrival->module];
        uint64_t size = region_size_of(module);
        /* libc will lie near the loader, and have about as many hooks. */
        bool is_loader = module->plan.loader_hook && target->arrivals.count == 2 && !module->traced;
        uint64_t sizes[] = {size < HUGE_PAGE ? size : 0, is_loader ? size + NSP_PAGE : 0};
        for (size_t i = 0; i < NSP_LENGTH(sizes) && count < MOST_SPARES; i++) {
            uint64_t address =
                sizes[i] ? take_near(target, module->elf, arrival->bias, sizes[i]) : 0;
            if (address)
                calls[count++] = nsp_tracee_queue(target->tracee, NULL, SYS_mmap,
                                                  CODE_MAPPING(address, sizes[i]));
        }
    }
    NSP_TRY(nsp_tracee_flush(target->tracee));
    for (size_t i = 0; i < count; i++)
        if (calls[i]->result == calls[i]->arguments[0])
            NSP_PUSH(&target->regions, {.address = calls[i]->result,
                                        .size = calls[i]->arguments[1],
                                        .module = NSP_REGION_SPARE});
    return NULL;
}

/* Of the free entries, the smallest region that will do, or else one with no region. */
static struct nsp_rt_region *find_free(struct nsp_target *target, const struct nsp_module *module,
                                       uint64_t bias, uint64_t size)
{
    struct nsp_range extent = module->elf->extent;
    struct nsp_rt_region *best = NULL;
    struct nsp_rt_region *blank = NULL;
    NSP_EACH (region, &target->regions) {
        if (region->loaded ||
            (region->module != module->number && region->module != NSP_REGION_SPARE))
            continue;
        uint64_t low = NSP_MIN(region->address, bias + extent.start);
        uint64_t high = NSP_MAX(region->address + region->size, bias + extent.end);
        if (!region->address)
            blank = region;
        else if (size && region->size >= size && high - low < INT32_MAX &&
                 (!best || region->size < best->size))
            best = region;
    }
    return best ? best : blank;
}

struct nsp_error *nsp_target_take_region(struct nsp_target *target, const struct nsp_module *module,
                                         uint64_t bias, struct nsp_rt_region **out)
{
    uint64_t size = region_size_of(module);
    struct nsp_rt_region *region = *out = find_free(target, module, bias, size);
    if (!region && target->regions.count == NSP_RT_REGIONS)
        return nsp_error_create("it has loaded over %d traced libraries", NSP_RT_REGIONS);
    if (!region) {
        NSP_PUSH(&target->regions, {0});
        region = *out = &NSP_LAST(&target->regions);
    }
    target->regions_unchanged =
        NSP_MIN(target->regions_unchanged, (size_t)(region - target->regions.items));
    *region = (struct nsp_rt_region){.address = region->address,
                                     .size = region->size,
                                     .bias = bias,
                                     .module = module->number,
                                     .generation = module->generation,
                                     .loaded = true};
    if (!size || region->address)
        return NULL;
    NSP_TRY(nsp_target_map_code(target, module->elf, bias, size, &region->address));
    region->size = size;
    return NULL;
}

static void remember_load(struct nsp_target *target, struct nsp_load load)
{
    struct nsp_image *image = &target->session->images.items[target->image];
    NSP_EACH (known, &image->loads)
        if (known->module == load.module && known->bias == load.bias)
            return;
    nsp_session_lock(target->session);
    NSP_PUSH(&image->loads, load);
    nsp_session_unlock(target->session);
}

struct nsp_error *nsp_target_fill_region(struct nsp_target *target, const struct nsp_module *module,
                                         struct nsp_rt_region *region)
{
    region->module = module->number;
    if (module->traced)
        remember_load(target, (struct nsp_load){module->number, region->bias});
    NSP_TRY(nsp_plan_write_region(&module->plan, target->memory, target->arena + NSP_IN_ARENA(pool),
                                  region));
    nsp_sampler_add_region(target->session, target->pid, module, region);
    return NULL;
}

struct nsp_error *nsp_target_write_edits(const struct nsp_target *target,
                                         const struct nsp_rt_region *region,
                                         const struct nsp_module *module,
                                         const struct nsp_contexts *contexts)
{
    NSP_EACH (context, contexts) {
        uint64_t ip = nsp_plan_redirect(&module->plan, region, context->ip);
        if (ip != context->ip)
            NSP_TRY(nsp_context_move(context, target->memory, ip));
    }
    NSP_TRY(nsp_plan_write_edits(&module->plan, module->elf, target->memory, region));
    return nsp_region_move_semaphores(region, target->memory, true);
}

bool nsp_target_find_providers(struct nsp_target *target, const struct nsp_module *module,
                               uint64_t bias, struct nsp_providers *providers)
{
    NSP_AUTO_VECTOR struct nsp_load_order libraries = {0};
    if (module->library_calls.gates.count && module->elf->debug_slot)
        nsp_link_map_read(target->memory, bias + module->elf->debug_slot, &target->maps,
                          &libraries);
    NSP_EACH (library, &libraries) {
        NSP_AUTO_CLOSE int fd = nsp_target_open_file(target, *library, false);
        struct nsp_provider *provider = nsp_provider_get(target->session, fd, (*library)->path);
        if (provider)
            NSP_PUSH(providers, provider);
    }
    return libraries.count;
}

struct nsp_error *nsp_target_bind_gates(struct nsp_target *target, const struct nsp_module *module,
                                        const struct nsp_rt_region *region, bool *bound)
{
    NSP_AUTO_VECTOR struct nsp_providers providers = {0};
    if (!nsp_target_find_providers(target, module, region->bias, &providers))
        return NULL;
    *bound = true;
    return nsp_library_calls_bind(target->session, module, &providers, target->memory,
                                  region->address);
}
