/* The pause in which a running process is given its arena and regions. It keeps both for good,
 * since a thread may always be left in a hook, and they serve again at the next attach. */
#include <errno.h>

#include "process/memory.h"
#include "record/live/live_changes.h"

enum {
    PATIENT_ATTEMPTS = 8
};

/* Returns whether any retired region is still in use. */
static bool free_regions(struct nsp_target *target, const struct nsp_contexts *contexts)
{
    bool any = false;
    NSP_EACH (region, &target->regions) {
        if (region->module != NSP_REGION_RETIRED)
            continue;
        bool is_used = false;
        NSP_EACH (context, contexts)
            is_used |= context->ip - region->address < region->size;
        region->module = is_used ? NSP_REGION_RETIRED : NSP_REGION_SPARE;
        any |= is_used;
    }
    return any;
}

/* Whether it points into an arena, which ends in a pool, perhaps that of another version. */
static bool is_our_gs(const struct nsp_maps *maps, uint64_t gs_base)
{
    const struct nsp_mapping *mapping = nsp_maps_find(maps, gs_base);
    return mapping && mapping != &NSP_LAST(maps) &&
           nsp_starts_with(mapping[1].path, NSP_POOL_PREFIX);
}

static struct nsp_error *check_unchanged(const struct nsp_live *live, const struct nsp_pause *pause)
{
    const struct nsp_target *target = &live->target;
    uint64_t arena = 0;
    NSP_TRY(nsp_target_find_arena(target, &arena));
    NSP_EACH (thread, &pause->threads)
        if (thread->registers.gs_base && !is_our_gs(&target->maps, thread->registers.gs_base))
            return nsp_error_create("it uses the GS register");
    return arena == target->arena ? NULL : nsp_error_create("another nanospan came first");
}

static struct nsp_error *introduce_threads(const struct nsp_live *live,
                                           const struct nsp_pause *pause)
{
    const struct nsp_target *target = &live->target;
    struct NSP_VECTOR(struct nsp_rt_introduction) known NSP_AUTO_VECTOR = {0};
    struct nsp_task_status status;
    NSP_EACH (thread, &pause->threads)
        if (known.count < NSP_RT_THREADS && nsp_task_status_read(thread->tid, &status))
            NSP_PUSH(&known, {thread->registers.fs_base, (uint64_t)status.inner_tid});
    uint32_t count = (uint32_t)known.count;
    NSP_TRY(nsp_memory_write(target->memory, target->arena + NSP_IN_ARENA(local.introductions),
                             known.items, count * sizeof *known.items));
    return nsp_memory_write(target->memory, target->arena + NSP_IN_ARENA(local.introduction_count),
                            &count, sizeof count);
}

static struct nsp_error *give_arena(struct nsp_live *live, struct nsp_pause *pause)
{
    struct nsp_target *target = &live->target;
    struct nsp_rt_settings idle = live->settings;
    idle.off = true;
    NSP_TRY(nsp_target_map_arena(target, &idle));
    NSP_EACH (thread, &pause->threads)
        thread->registers.gs_base = target->tracee->registers.gs_base;
    if (live->settings.confined)
        NSP_TRY(introduce_threads(live, pause));
    return nsp_maps_read(target->pid, &target->maps);
}

static void give_regions(struct nsp_live *live)
{
    struct nsp_target *target = &live->target;
    NSP_EACH (change, &live->changes) {
        struct nsp_rt_region *region = NULL;
        change->refusal =
            nsp_target_take_region(target, change->module, change->text.bias, &region);
        change->new = region ? (size_t)(region - target->regions.items) : NSP_NO_REGION;
    }
    NSP_EACH (change, &live->changes) /* Until the code is changed. */
        if (change->new != NSP_NO_REGION) {
            target->regions.items[change->new].loaded = false;
            target->regions.items[change->new].module = NSP_REGION_SPARE;
        }
}

static struct nsp_error *make_room_in_pause(struct nsp_pause *pause)
{
    struct nsp_live *live = pause->context;
    struct nsp_target *target = &live->target;
    NSP_AUTO_VECTOR struct nsp_contexts contexts = {0};
    NSP_TRY(nsp_live_look(pause, &contexts));
    if (free_regions(target, &contexts) && pause->attempt < PATIENT_ATTEMPTS)
        return nsp_error_system(EAGAIN, "a thread is still in an old trampoline");
    if (live->is_new)
        NSP_TRY(check_unchanged(live, pause));
    struct nsp_tracee tracee;
    struct nsp_error *err =
        nsp_tracee_adopt(&tracee, pause, target->memory, &target->maps, live->settings.confined);
    if (err && err->code == EPERM)
        return nsp_error_wrap(err, "its seccomp filter might kill it for mapping memory; run "
                                   "nanospan as root, outside any container");
    target->tracee = &tracee;
    if (!err && live->is_new)
        err = give_arena(live, pause);
    if (!err)
        give_regions(live);
    target->tracee = NULL;
    nsp_error_destroy(nsp_tracee_restore(&tracee)); /* Fails only if it has been killed. */
    return err ? err : nsp_target_write_regions(target);
}

struct nsp_error *nsp_live_make_room(struct nsp_live *live)
{
    return nsp_live_pause(live, make_room_in_pause);
}
