#include "record/live/live_changes.h"

#include <errno.h>

#include "patch/apply.h"
#include "process/memory.h"

static void clear_changes(struct nsp_live *live)
{
    NSP_EACH (change, &live->changes) {
        NSP_RELEASE(&change->patched);
        NSP_RELEASE(&change->fixes);
        nsp_error_destroy(change->refusal);
    }
    NSP_RELEASE(&live->changes);
}

void nsp_live_deinit(struct nsp_live *live)
{
    clear_changes(live);
    NSP_EACH (file, &live->files)
        nsp_elf_destroy(*file);
    NSP_RELEASE(&live->files);
    nsp_close_slot(&live->target.memory);
    nsp_target_deinit(&live->target);
}

struct nsp_error *nsp_live_pause(struct nsp_live *live,
                                 struct nsp_error *(*work)(struct nsp_pause *pause))
{
    struct nsp_session *session = live->target.session;
    struct nsp_pause pause = {
        .pid = live->pid, .is_descendant = !session->options->pid, .work = work, .context = live};
    struct nsp_error *err = nsp_pause_run(&pause);
    session->result->paused_ns += pause.longest_ns;
    return err;
}

struct nsp_error *nsp_live_look(struct nsp_pause *pause, struct nsp_contexts *contexts)
{
    struct nsp_target *target = &((struct nsp_live *)pause->context)->target;
    /* After an exec, our descriptor is of memory that has gone. */
    if (pread(target->memory, &(char){0}, 1, 0) == 0)
        return nsp_error_system(ESRCH, "it ran another program");
    target->pid = pause->threads.items[0].tid;
    NSP_TRY(nsp_maps_read(target->pid, &target->maps));
    nsp_contexts_find(pause, target->memory, &target->maps, contexts);
    return NULL;
}

/* NULL if the change has none, or one with no trampolines. */
static struct nsp_rt_region *region_of(const struct nsp_live *live, size_t index)
{
    struct nsp_rt_region *regions = live->target.regions.items;
    return index != NSP_NO_REGION && regions[index].address ? &regions[index] : NULL;
}

/* Of the file whose code is there; 0 if none is. */
static uint64_t inode_of(const struct nsp_live *live, const struct nsp_live_change *change)
{
    const struct nsp_rt_region *region = region_of(live, change->old);
    region = region ? region : region_of(live, change->new);
    const struct nsp_mapping *mapping =
        region ? nsp_maps_find(&live->target.maps, region->code) : NULL;
    return mapping && mapping->executable ? mapping->inode : 0;
}

/* A library may be unloaded at any moment outside a pause, and the program's data take its place.
 */
static bool is_executable(const struct nsp_live *live, uint64_t address)
{
    NSP_AUTO_FREE char *executable = nsp_proc_executable(live->target.pid);
    const struct nsp_mapping *mapping = nsp_maps_find(&live->target.maps, address);
    return executable && mapping && !strcmp(mapping->path, executable);
}

static struct nsp_error *inspect(struct nsp_live *live, struct nsp_live_change *change)
{
    const struct nsp_module *module = change->module;
    struct nsp_range extent = nsp_plan_extent(&module->plan);
    uint64_t bias = change->text.bias;
    NSP_TRY(nsp_text_compare(change->text, extent, &change->patched));
    if (change->patched.count)
        return nsp_error_create("its code differs from its file, as under a uprobe or a hot patch");
    NSP_AUTO_VECTOR struct nsp_providers providers = {0};
    nsp_target_find_providers(&live->target, module, bias, &providers); /* To have them read. */
    return is_executable(live, bias + extent.start)
               ? nsp_plan_touch_pages(&module->plan, module->elf, change->text.memory,
                                      &(struct nsp_rt_region){.bias = bias})
               : NULL;
}

void nsp_live_inspect(struct nsp_live *live)
{
    NSP_EACH (change, &live->changes)
        if (!region_of(live, change->old) && change->module->plan.edits.count)
            change->refusal = inspect(live, change);
}

static struct nsp_error *prepare(struct nsp_live *live, struct nsp_live_change *change)
{
    const struct nsp_rt_region *old = region_of(live, change->old);
    struct nsp_rt_region *new = region_of(live, change->new);
    if (old)
        NSP_TRY(nsp_text_compare(
            change->text,
            (struct nsp_range){old->code - old->bias, old->code - old->bias + old->code_size},
            &change->patched));
    if (new) {
        NSP_TRY(nsp_target_fill_region(&live->target, change->module, new));
        NSP_TRY(nsp_target_bind_gates(&live->target, change->module, new, &(bool){false}));
    }
    NSP_EACH (region, &live->target.regions)
        if (region == old ||
            (region->module == NSP_REGION_RETIRED && region->bias == change->text.bias))
            NSP_TRY(nsp_region_fix_exits(region, change->text.memory,
                                         new ? &change->module->plan : NULL, new, &change->fixes));
    change->inode = inode_of(live, change);
    return NULL;
}

static struct nsp_error *rewrite(struct nsp_live *live, const struct nsp_live_change *change,
                                 struct nsp_contexts *contexts)
{
    int memory = live->target.memory;
    const struct nsp_rt_region *old = region_of(live, change->old);
    const struct nsp_rt_region *new = region_of(live, change->new);
    NSP_TRY(nsp_text_restore(change->text, &change->patched));
    NSP_EACH (fix, &change->fixes)
        NSP_TRY(nsp_memory_write(memory, fix->address, &fix->value, sizeof fix->value));
    if (old)
        NSP_TRY(nsp_region_move_semaphores(old, memory, false));
    if (!new)
        return NULL;
    return nsp_target_write_edits(&live->target, new, change->module, contexts);
}

static void settle_regions(struct nsp_live *live, const struct nsp_live_change *change)
{
    struct nsp_rt_region *regions = live->target.regions.items;
    if (change->old != NSP_NO_REGION) {
        regions[change->old].loaded = false;
        regions[change->old].module =
            regions[change->old].address ? NSP_REGION_RETIRED : NSP_REGION_SPARE;
    }
    if (change->new != NSP_NO_REGION) {
        regions[change->new].loaded = true;
        regions[change->new].module = change->module->number;
        regions[change->new].generation = change->module->generation;
    }
}

/* The detours of different modules lead into one another, so they change together or not at all. */
static struct nsp_error *check_detours(const struct nsp_live *live)
{
    NSP_EACH (change, &live->changes)
        if (change->refusal && change->module && change->module->routes.key)
            return nsp_error_create("%s cannot be changed: %s", change->text.elf->path,
                                    change->refusal->message);
    return NULL;
}

static struct nsp_error *bind_detours(const struct nsp_live *live)
{
    const struct nsp_target *target = &live->target;
    NSP_EACH (region, &target->regions)
        if (!live->settings.off && region->loaded && region->address &&
            region->module < target->session->modules.count)
            NSP_TRY(nsp_routes_bind(target, region));
    return NULL;
}

/* It may also be back, a few pages away. */
static bool is_unloaded(const struct nsp_live *live, const struct nsp_live_change *change)
{
    return !nsp_target_has_file(&live->target, change->text.elf, change->text.bias) ||
           (!change->refusal && inode_of(live, change) != change->inode);
}

/* The process may have changed the other settings since they were read. */
static struct nsp_error *write_off(const struct nsp_live *live)
{
    return nsp_memory_write(live->target.memory,
                            live->target.arena + NSP_IN_ARENA(image.settings.off),
                            &live->settings.off, sizeof live->settings.off);
}

static struct nsp_error *make_changes(struct nsp_pause *pause, struct nsp_contexts *contexts)
{
    struct nsp_live *live = pause->context;
    /* First, since a thread that is in the way may be kept there by handlers that tracing slows. */
    if (live->settings.off)
        NSP_TRY(write_off(live));
    NSP_EACH (change, &live->changes) {
        if (is_unloaded(live, change)) {
            nsp_error_destroy(change->refusal);
            change->refusal = nsp_error_system(ESRCH, "it was unloaded");
        }
        const struct nsp_rt_region *old = change->refusal ? NULL : region_of(live, change->old);
        for (size_t i = 0; old && i < contexts->count; i++) {
            struct nsp_context *context = &contexts->items[i];
            pause->awaits_busy_thread = !nsp_paused_thread_is_in_syscall(context->thread);
            NSP_TRY(nsp_context_leave_patch(context, change->text, old));
        }
    }
    NSP_TRY(check_detours(live));
    NSP_EACH (change, &live->changes) {
        if (change->refusal)
            continue;
        NSP_TRY(rewrite(live, change, contexts));
        settle_regions(live, change);
    }
    NSP_TRY(bind_detours(live));
    NSP_TRY(nsp_target_write_regions(&live->target));
    return live->is_new ? write_off(live) : NULL;
}

static void prepare_all(struct nsp_live *live)
{
    NSP_EACH (change, &live->changes)
        if (!change->refusal)
            change->refusal = prepare(live, change);
}

static struct nsp_error *commit_in_pause(struct nsp_pause *pause)
{
    NSP_AUTO_VECTOR struct nsp_contexts contexts = {0};
    NSP_TRY(nsp_live_look(pause, &contexts));
    return make_changes(pause, &contexts);
}

struct nsp_error *nsp_live_commit_now(struct nsp_pause *pause, struct nsp_contexts *contexts)
{
    struct nsp_live *live = pause->context;
    prepare_all(live);
    live->is_committed = true;
    return make_changes(pause, contexts);
}

struct nsp_error *nsp_live_commit(struct nsp_live *live)
{
    if (!live->is_committed) {
        prepare_all(live);
        NSP_TRY(nsp_live_pause(live, commit_in_pause));
    }
    NSP_EACH (change, &live->changes) {
        bool is_refused = change->refusal && change->refusal->code != ESRCH;
        live->refused += is_refused;
        live->is_worthwhile |=
            !change->refusal && change->module && nsp_module_is_wanted(change->module);
        if (is_refused)
            nsp_session_note(live->target.session, "%s is left %s: %s", change->text.elf->path,
                             change->old == NSP_NO_REGION ? "untraced" : "patched as it was",
                             change->refusal->message);
        nsp_elf_page_out(change->text.elf);
    }
    clear_changes(live);
    return NULL;
}
