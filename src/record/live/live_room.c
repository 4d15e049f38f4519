/* The pause in which a running process is given its arena and regions. It keeps both for good,
 * since a thread may always be left in a hook, and they serve again at the next attach. */
#include <errno.h>

#include "process/memory.h"
#include "record/live/leftovers.h"
#include "record/live/live_changes.h"

enum {
    PATIENT_ATTEMPTS = 8,
    ATTEMPTS_FOR_ARENA = 40, /* A thread may only lack a CPU, and would cost a second arena. */
    /* How many bytes of trampolines can be written in the time of a pause. */
    BYTES_PER_PAUSE = 128 << 10,
    BYTES_PER_THREAD = 8 << 10,
};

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
    NSP_TRY(nsp_leftovers_map_arena(target, &idle));
    NSP_TRY(nsp_tracee_flush(target->tracee));
    NSP_EACH (thread, &pause->threads)
        thread->registers.gs_base = target->tracee->registers.gs_base;
    return live->settings.confined ? introduce_threads(live, pause) : NULL;
}

static void give_regions(struct nsp_live *live)
{
    struct nsp_target *target = &live->target;
    NSP_EACH (change, &live->changes) {
        struct nsp_rt_region *region = NULL;
        if (!change->refusal)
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

/* Whether to fill the regions while the threads wait, rather than stop them a second time. */
static bool is_quick_to_fill(const struct nsp_live *live, size_t threads)
{
    uint64_t bytes = 0;
    NSP_EACH (change, &live->changes)
        bytes += change->new == NSP_NO_REGION ? 0 : live->target.regions.items[change->new].size;
    /* For --args, binding the gates reads debug information. A sampler has locks of its own. */
    const struct nsp_session *session = live->target.session;
    return bytes <= BYTES_PER_PAUSE + threads * BYTES_PER_THREAD &&
           !session->options->arguments.count && !session->sampler;
}

static bool is_worth_waiting(const struct nsp_live *live, const struct nsp_contexts *contexts,
                             unsigned attempt)
{
    unsigned patience = 0;
    NSP_EACH (region, &live->target.regions)
        for (size_t i = 0; region->module == NSP_REGION_RETIRED && i < contexts->count; i++)
            if (contexts->items[i].ip - region->address < region->size)
                patience = NSP_MAX(patience, live->is_new && !contexts->items[i].saved_at
                                                 ? ATTEMPTS_FOR_ARENA
                                                 : PATIENT_ATTEMPTS);
    return attempt < patience;
}

static struct nsp_error *make_room_in_pause(struct nsp_pause *pause)
{
    struct nsp_live *live = pause->context;
    struct nsp_target *target = &live->target;
    NSP_AUTO_VECTOR struct nsp_contexts contexts = {0};
    NSP_TRY(nsp_live_look(pause, &contexts));
    nsp_leftovers_free_regions(target, &contexts);
    if (is_worth_waiting(live, &contexts, pause->attempt))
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
    NSP_TRY(err);
    NSP_TRY(nsp_target_write_regions(target));
    if (!live->is_new)
        return NULL;
    nsp_target_add_image(target, live->pid);
    return is_quick_to_fill(live, pause->threads.count) ? nsp_live_commit_now(pause, &contexts)
                                                        : NULL;
}

struct nsp_error *nsp_live_apply(struct nsp_live *live)
{
    nsp_live_inspect(live);
    /* The pause's child takes the lock in our name. If we were killed while the drain had it, that
     * child would wait for ever, and so would the process. */
    struct nsp_session *session = live->target.session;
    if (live->is_new)
        nsp_session_lock(session);
    struct nsp_error *err = nsp_live_pause(live, make_room_in_pause);
    if (live->is_new)
        nsp_session_unlock(session);
    NSP_TRY(err);
    return nsp_live_commit(live);
}
