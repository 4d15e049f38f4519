#include "record/image.h"
#include "record/java/agent.h"

#include <errno.h>
#include <signal.h>

#include "patch/apply.h"
#include "process/link_map.h"
#include "process/memory.h"
#include "record/adapters/adapters.h"

static void note_failure(struct nsp_target *target, const char *path, struct nsp_error *err)
{
    if (err && err->code != ESRCH)
        nsp_session_note_untraced(target->session, "%s is left untraced: %s", path, err->message);
    nsp_error_destroy(err);
}

/* The regions that are filled, but that nothing leads to yet. */
struct opening {
    struct nsp_target *target;
    struct NSP_VECTOR(size_t) regions;
};

static void opening_deinit(struct opening *opening)
{
    NSP_RELEASE(&opening->regions);
}

static struct nsp_error *open_regions(const struct opening *opening,
                                      const struct nsp_contexts *contexts)
{
    const struct nsp_target *target = opening->target;
    NSP_EACH (index, &opening->regions) {
        const struct nsp_rt_region *region = &target->regions.items[*index];
        struct nsp_module *module = target->session->modules.items[region->module];
        NSP_TRY(nsp_target_write_edits(target, region, module, contexts));
        if (!module->is_paged_out)
            nsp_elf_page_out(module->elf);
        module->is_paged_out = true;
    }
    return nsp_target_write_regions(target);
}

static struct nsp_error *open_in_pause(struct nsp_pause *pause)
{
    const struct opening *opening = pause->context;
    struct nsp_target *target = opening->target;
    NSP_AUTO_VECTOR struct nsp_contexts contexts = {0};
    NSP_TRY(nsp_maps_read(target->pid, &target->maps));
    nsp_contexts_find(pause, target->memory, &target->maps, &contexts);
    NSP_EACH (thread, &pause->threads)
        thread->registers.gs_base = target->tracee->registers.gs_base;
    return open_regions(opening, &contexts);
}

/* The constructor of a library that we have loaded may have started threads. */
static struct nsp_error *open_amid_threads(struct opening *opening)
{
    const struct nsp_target *target = opening->target;
    struct nsp_pause pause = {.pid = target->pid,
                              .except = target->pid,
                              .is_descendant = true,
                              .work = open_in_pause,
                              .context = opening};
    bool may_have_threads = target->tracee && target->session->options->loads.count;
    struct nsp_error *err = may_have_threads ? nsp_pause_run(&pause) : NULL;
    if (may_have_threads && (!err || err->code != ESRCH))
        return err;
    nsp_error_destroy(err);
    return open_regions(opening, &(struct nsp_contexts){0});
}

static struct nsp_error *install(struct nsp_target *target)
{
    struct nsp_session *session = target->session;
    NSP_CLEANUP(opening_deinit) struct opening opening = {.target = target};
    NSP_EACH (arrival, &target->arrivals) {
        const struct nsp_module *module = session->modules.items[arrival->module];
        if (module->owns_gs)
            nsp_session_note_untraced(session, "%s is left untraced: it uses the GS register",
                                      module->elf->path);
        struct nsp_rt_region *region = NULL;
        struct nsp_error *err = nsp_target_take_region(target, module, arrival->bias, &region);
        if (!region || (err && module->routes.key))
            return err;
        if (region->address)
            NSP_PUSH(&opening.regions, (size_t)(region - target->regions.items));
        note_failure(target, module->elf->path, err);
    }
    nsp_adapters_inject(target);
    if (target->tracee)
        NSP_TRY(nsp_tracee_restore(target->tracee));

    NSP_EACH (index, &opening.regions) {
        struct nsp_rt_region *region = &target->regions.items[*index];
        const struct nsp_module *module = session->modules.items[region->module];
        NSP_TRY(nsp_target_fill_region(target, module, region));
        NSP_TRY(nsp_routes_bind(target, region));
    }
    if (session->options->instructions)
        NSP_TRY(nsp_instructions_list_moves(target));
    NSP_TRY(open_amid_threads(&opening));
    /* Once, when the loader first has all its libraries. The program's own code has yet to run. */
    bool *bound = &session->images.items[target->image].gates_bound;
    NSP_EACH (region, &target->regions)
        if (!*bound && region->address && region->module < session->modules.count)
            NSP_TRY(nsp_target_bind_gates(target, session->modules.items[region->module], region,
                                          bound));
    return nsp_adapters_bind(target);
}

/* Of the program, as the first module that has one; else 0. */
static uint64_t find_debug_slot(const struct nsp_target *target)
{
    NSP_EACH (arrival, &target->arrivals) {
        const struct nsp_elf *elf = target->session->modules.items[arrival->module]->elf;
        if (elf->debug_slot && elf->interpreter)
            return arrival->bias + elf->debug_slot;
    }
    return 0;
}

static struct nsp_error *create_image(struct nsp_target *target)
{
    struct nsp_rt_settings settings = nsp_target_describe(target);
    settings.debug_slot = find_debug_slot(target);
    target->confined = settings.confined;
    if (target->confined && target->session->options->instructions)
        return nsp_error_create("it runs under a seccomp filter");
    NSP_TRY(nsp_target_map_arena(target, &settings));
    nsp_target_add_image(target, target->pid);
    return target->session->options->instructions ? nsp_instructions_map_cache(target) : NULL;
}

static struct nsp_error *prepare(struct nsp_target *target)
{
    NSP_TRY(nsp_replacing_prepare(target->session, target->pid, false));
    if (target->session->sampler)
        nsp_switching_start(target->session, target->pid);
    NSP_TRY(nsp_tracee_init(target->tracee, target->pid));
    target->memory = target->tracee->memory;
    const struct nsp_record_options *options = target->session->options;
    if (options->instructions && !options->under.count) {
        NSP_TRY(create_image(target));
        return nsp_instructions_start(target);
    }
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
    NSP_TRY(create_image(target));
    if (options->instructions) /* Its cache is missing from them. */
        NSP_TRY(nsp_maps_read(target->pid, &target->maps));
    NSP_TRY(nsp_target_map_spares(target));
    NSP_TRY(install(target));
    return options->instructions ? nsp_instructions_start(target) : NULL;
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
    nsp_java_agent_add(session, pid);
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

/* The runtime tells this itself, unless the loader was run as the program. */
static bool is_loader_busy(const struct nsp_target *target)
{
    NSP_EACH (region, &target->regions) {
        const struct nsp_module *module = nsp_region_module(target, region);
        if (module && module->elf->debug_slot)
            return nsp_link_map_is_changing(target->memory, region->bias + module->elf->debug_slot);
    }
    return false;
}

/* The kernel maps each library below the last, and lists mappings from the lowest. So the loader's
 * own list says how few of them need reading. */
static struct nsp_error *survey_again(struct nsp_target *target)
{
    struct nsp_rt_settings settings;
    NSP_TRY(nsp_memory_read(target->memory, target->arena, &settings, sizeof settings));
    uint64_t highest =
        nsp_link_map_follow(target->memory, settings.debug_slot, &settings.last_library);
    NSP_TRY(highest ? nsp_target_survey_additions(target, highest) : nsp_target_survey(target));
    return nsp_memory_write(target->memory,
                            target->arena + NSP_IN_ARENA(image.settings.last_library),
                            &settings.last_library, sizeof settings.last_library);
}

static struct nsp_error *update(struct nsp_target *target)
{
    NSP_TRY(nsp_memory_open(target->pid, &target->memory));
    NSP_TRY(nsp_target_read_regions(target));
    if (is_loader_busy(target))
        return NULL;
    NSP_TRY(survey_again(target));
    return install(target);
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
        (session->options->libraries.count || session->adapters ||
         nsp_searches_libraries(session->options)))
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
