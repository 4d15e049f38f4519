/* The regions that hold a process's trampolines. */
#include <errno.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "patch/apply.h"
#include "record/target.h"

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
    *result = mailbox->address;
    return *result > (uint64_t)-NSP_PAGE
               ? nsp_error_system((int)-*result, "mapping its trampolines")
               : NULL;
}

struct nsp_error *nsp_target_map_region(struct nsp_target *target, const struct nsp_module *module,
                                        struct nsp_rt_region *region)
{
    enum {
        HUGE_PAGE = 2 << 20,
        ATTEMPTS = 4
    }; /* Another thread may take the place first. */
    struct nsp_range extent = module->elf->extent;
    uint64_t size = nsp_plan_region_size(&module->plan);
    for (int attempt = 1;; attempt++) {
        uint64_t address = nsp_maps_take_near(&target->maps, region->bias + extent.start,
                                              region->bias + extent.end, size);
        if (!address)
            return nsp_error_create("no room for its trampolines within 2 GB of it");
        uint64_t arguments[6] = {address, size, PROT_READ | PROT_EXEC,
                                 MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, UINT64_MAX};
        uint64_t result = 0;
        struct nsp_error *err = target->tracee
                                    ? nsp_tracee_syscall(target->tracee, "mapping its trampolines",
                                                         SYS_mmap, arguments, &result)
                                    : ask_to_map(target, address, size, &result);
        if (!err) {
            region->address = address;
            region->size = size;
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

struct nsp_rt_region *nsp_target_choose_region(struct nsp_target *target,
                                               const struct nsp_module *module, uint64_t bias)
{
    struct nsp_range extent = module->elf->extent;
    NSP_EACH (region, &target->regions) {
        uint64_t low = NSP_MIN(region->address, bias + extent.start);
        uint64_t high = NSP_MAX(region->address + region->size, bias + extent.end);
        if (!region->loaded && region->module == module->number &&
            (!region->address || high - low < INT32_MAX))
            return region;
    }
    if (target->regions.count == NSP_RT_REGIONS)
        return NULL;
    NSP_PUSH(&target->regions, {.module = module->number});
    return &NSP_LAST(&target->regions);
}
