#include "record/image.h"

#include <errno.h>
#include <signal.h>

#include "patch/apply.h"
#include "process/link_map.h"
#include "process/memory.h"
#include "record/target.h"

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

static void note_failure(struct nsp_target *target, const char *path, struct nsp_error *err)
{
    if (err && err->code != ESRCH)
        nsp_session_note(target->session, "%s is left untraced: %s", path, err->message);
    nsp_error_destroy(err);
}

static struct nsp_error *install(struct nsp_target *target)
{
    struct nsp_session *session = target->session;
    struct NSP_VECTOR(size_t) ready NSP_AUTO_VECTOR = {0};
    NSP_EACH (arrival, &target->arrivals) {
        const struct nsp_module *module = session->modules.items[arrival->module];
        struct nsp_rt_region *region = nsp_target_choose_region(target, module, arrival->bias);
        if (!region)
            return nsp_error_create("it has loaded over %d traced libraries", NSP_RT_REGIONS);
        region->bias = arrival->bias;
        region->loaded = true;
        if (module->owns_gs)
            nsp_session_note(session, "%s is left untraced: it uses the GS register",
                             module->elf->path);
        if (!module->plan.edits.count || module->owns_gs)
            continue;
        struct nsp_error *err =
            region->address ? NULL : nsp_target_map_region(target, module, region);
        if (!err)
            NSP_PUSH(&ready, (size_t)(region - target->regions.items));
        note_failure(target, module->elf->path, err);
    }
    if (target->tracee)
        NSP_TRY(nsp_tracee_restore(target->tracee));

    NSP_EACH (index, &ready) {
        struct nsp_rt_region *region = &target->regions.items[*index];
        const struct nsp_module *module = session->modules.items[region->module];
        if (module->traced)
            remember_load(target, (struct nsp_load){region->module, region->bias});
        NSP_TRY(nsp_plan_write_region(&module->plan, target->memory,
                                      target->arena + NSP_IN_ARENA(pool), region));
        NSP_TRY(nsp_routes_bind(target, region));
        NSP_TRY(nsp_plan_write_edits(&module->plan, module->elf, target->memory, region));
        NSP_TRY(nsp_region_move_semaphores(region, target->memory, true));
        nsp_elf_page_out(module->elf);
    }
    uint32_t count = (uint32_t)target->regions.count;
    NSP_TRY(nsp_memory_write(target->memory, target->arena + NSP_IN_ARENA(image.regions),
                             target->regions.items, count * sizeof *target->regions.items));
    return nsp_memory_write(target->memory, target->arena + NSP_IN_ARENA(image.region_count),
                            &count, sizeof count);
}

/* Once, when the loader first has all its libraries. The program's own code has yet to run. */
static struct nsp_error *bind_gates(struct nsp_target *target, const struct nsp_rt_region *region)
{
    struct nsp_session *session = target->session;
    struct nsp_image *image = &session->images.items[target->image];
    if (image->gates_bound || !region->address || region->module >= session->modules.count)
        return NULL;
    const struct nsp_module *module = session->modules.items[region->module];
    NSP_AUTO_VECTOR struct nsp_load_order libraries = {0};
    if (module->library_calls.gates.count && module->elf->debug_slot)
        nsp_link_map_read(target->memory, region->bias + module->elf->debug_slot, &target->maps,
                          &libraries);
    if (!libraries.count)
        return NULL;
    NSP_AUTO_VECTOR struct nsp_providers providers = {0};
    NSP_EACH (library, &libraries) {
        NSP_AUTO_CLOSE int fd = nsp_target_open_file(target, *library, false);
        struct nsp_provider *provider = nsp_provider_get(session, fd, (*library)->path);
        if (provider)
            NSP_PUSH(&providers, provider);
    }
    image->gates_bound = true;
    return nsp_library_calls_bind(session, module, &providers, target->memory, region->address);
}

static struct nsp_error *prepare(struct nsp_target *target)
{
    NSP_TRY(nsp_replacing_prepare(target->session, target->pid, false));
    NSP_TRY(nsp_tracee_init(target->tracee, target->pid));
    target->memory = target->tracee->memory;
    /* The slow part comes first, while the process is still intact. */
    NSP_TRY(nsp_target_survey(target));
    NSP_TRY(nsp_routes_review(target));
    bool any = false;
    NSP_EACH (arrival, &target->arrivals) {
        const struct nsp_module *module = target->session->modules.items[arrival->module];
        if (module->owns_gs)
            return nsp_error_create("it uses the GS register");
        any |= module->plan.edits.count;
    }
    if (!any)
        return NULL;
    NSP_TRY(nsp_target_create_image(target));
    NSP_TRY(nsp_maps_read(target->pid, &target->maps));
    NSP_TRY(install(target));
    NSP_EACH (region, &target->regions) /* Its loader may have run already. */
        NSP_TRY(bind_gates(target, region));
    return NULL;
}

static void note_process_failure(struct nsp_target *target, struct nsp_error *err)
{
    NSP_AUTO_FREE char *path = err ? nsp_proc_executable(target->pid) : NULL;
    note_failure(target, path ? path : "a process that does not let itself be inspected", err);
}

void nsp_image_start(struct nsp_session *session, pid_t pid)
{
    struct nsp_tracee tracee = {.pid = pid, .memory = -1};
    NSP_CLEANUP(nsp_target_deinit)
    struct nsp_target target = {.session = session, .pid = pid, .tracee = &tracee};
    struct nsp_error *err = prepare(&target);
    if (err && err->code != ESRCH && session->replacing.is_command) {
        session->replacing.failure = err;
        kill(pid, SIGKILL);
    } else {
        note_process_failure(&target, err);
    }
    nsp_replacing_forget(&session->replacing);
    nsp_tracee_release(&tracee);
}

static struct nsp_error *update(struct nsp_target *target)
{
    NSP_TRY(nsp_memory_open(target->pid, &target->memory));
    uint32_t count = 0;
    NSP_TRY(nsp_memory_read(target->memory, target->arena + NSP_IN_ARENA(image.region_count),
                            &count, sizeof count));
    count = NSP_MIN(count, (uint32_t)NSP_RT_REGIONS);
    NSP_RESERVE(&target->regions, count);
    NSP_TRY(nsp_memory_read(target->memory, target->arena + NSP_IN_ARENA(image.regions),
                            target->regions.items, count * sizeof *target->regions.items));
    target->regions.count = count;
    NSP_TRY(nsp_target_survey(target));
    NSP_TRY(install(target));
    NSP_EACH (region, &target->regions)
        NSP_TRY(bind_gates(target, region));
    return NULL;
}

void nsp_image_update(struct nsp_session *session, pid_t tid, uint32_t image,
                      struct nsp_rt_mailbox *mailbox)
{
    NSP_CLEANUP(nsp_target_deinit)
    struct nsp_target target = {.session = session,
                                .pid = tid,
                                .memory = -1,
                                .mailbox = mailbox,
                                .image = image,
                                .arena = session->images.items[image].arena};
    struct nsp_error *err = update(&target);
    if (err && err->code != ESRCH &&
        (session->options->libraries.count || nsp_searches_libraries(session->options)))
        nsp_session_note(session, "libraries that a process loaded are left untraced: %s",
                         err->message);
    nsp_error_destroy(err);
    nsp_close_slot(&target.memory);
}

void nsp_images_release(struct nsp_session *session)
{
    NSP_EACH (image, &session->images)
        NSP_RELEASE(&image->loads);
    NSP_RELEASE(&session->images);
}
