#include "record/live/live.h"

#include <errno.h>
#include <linux/seccomp.h>

#include "process/access.h"
#include "process/memory.h"
#include "record/live/live_changes.h"

#define LIVE(name, its_session, its_pid)                                                           \
    NSP_CLEANUP(nsp_live_deinit)                                                                   \
    struct nsp_live name = {.target = {.session = (its_session), .memory = -1}, .pid = (its_pid)}

/* Reads what it has of any recording's. */
static struct nsp_error *open_process(struct nsp_live *live)
{
    struct nsp_target *target = &live->target;
    target->pid = nsp_proc_live_thread(live->pid);
    if (!target->pid)
        return nsp_error_system(ESRCH, "it has ended");
    NSP_TRY(nsp_memory_open(target->pid, &target->memory));
    NSP_TRY(nsp_maps_read(target->pid, &target->maps));
    NSP_TRY(nsp_target_find_arena(target, &target->arena));
    if (!target->arena)
        return NULL;
    NSP_TRY(nsp_memory_read(target->memory, target->arena, &live->settings, sizeof live->settings));
    target->image = live->settings.number;
    return nsp_target_read_regions(target);
}

static bool is_ours(const struct nsp_live *live)
{
    const struct nsp_session *session = live->target.session;
    return live->settings.cookie == session->cookie && live->target.image < session->images.count;
}

static void add_change(struct nsp_live *live, const struct nsp_elf *elf, uint64_t bias,
                       const struct nsp_module *module, size_t old)
{
    NSP_PUSH(&live->changes, {.text = {elf, live->target.memory, bias},
                              .module = module,
                              .old = old,
                              .new = NSP_NO_REGION});
}

static void add_arrivals(struct nsp_live *live)
{
    NSP_EACH (arrival, &live->target.arrivals) {
        const struct nsp_module *module = live->target.session->modules.items[arrival->module];
        if (module->plan.edits.count && !module->owns_gs)
            add_change(live, module->elf, arrival->bias, module, NSP_NO_REGION);
    }
}

/* NULL if its module has been unloaded. Another session's numbers mean nothing, so then the file is
 * whichever is mapped there. */
static struct nsp_error *find_file(struct nsp_live *live, const struct nsp_rt_region *region,
                                   const struct nsp_elf **elf)
{
    const struct nsp_target *target = &live->target;
    const struct nsp_mapping *mapping = nsp_maps_find(&target->maps, region->code);
    *elf = NULL;
    if (!mapping || !mapping->executable || !mapping->inode)
        return NULL;
    if (is_ours(live) && region->module < target->session->modules.count) {
        const struct nsp_module *module = target->session->modules.items[region->module];
        *elf = module->mapped_inode == mapping->inode ? module->elf : NULL;
    } else {
        NSP_AUTO_FREE char *executable = nsp_proc_executable(target->pid);
        NSP_AUTO_CLOSE int fd =
            nsp_target_open_file(target, mapping, executable && !strcmp(executable, mapping->path));
        struct nsp_elf *opened = NULL;
        NSP_TRY(fd < 0
                    ? nsp_error_system(errno, "opening %s, to undo an earlier recording's patches",
                                       mapping->path)
                    : nsp_elf_open(fd, mapping->path, &opened));
        NSP_PUSH(&live->files, opened);
        *elf = opened;
    }
    if (*elf && !nsp_target_has_file(target, *elf, region->bias))
        *elf = NULL;
    return NULL;
}

static struct nsp_error *unpatch(struct nsp_live *live)
{
    struct nsp_target *target = &live->target;
    for (size_t i = 0; i < target->regions.count; i++) {
        struct nsp_rt_region *region = &target->regions.items[i];
        const struct nsp_elf *elf = NULL;
        if (region->loaded && region->address)
            NSP_TRY(find_file(live, region, &elf));
        if (elf)
            add_change(live, elf, region->bias, NULL, i);
        else if (region->module != NSP_REGION_RETIRED)
            *region = (struct nsp_rt_region){
                .address = region->address, .size = region->size, .module = NSP_REGION_SPARE};
    }
    live->settings.off = true;
    if (live->changes.count)
        NSP_TRY(nsp_live_commit(live));
    return live->refused ? nsp_error_create("some of its patches cannot be undone") : NULL;
}

/* Any of its threads may have a filter of its own. */
static struct nsp_error *find_confinement(struct nsp_live *live)
{
    struct nsp_task_status ours = {0};
    struct nsp_task_status its;
    NSP_AUTO_VECTOR struct nsp_pids tids = {0};
    nsp_task_status_read(getpid(), &ours);
    nsp_proc_list(live->pid, &tids);
    NSP_EACH (tid, &tids) {
        if (!nsp_task_status_read(*tid, &its))
            continue;
        if (its.seccomp_mode == SECCOMP_MODE_STRICT)
            return nsp_error_create("its strict seccomp mode forbids reading the clock");
        live->settings.confined |= its.seccomp_filters > ours.seccomp_filters;
    }
    return NULL;
}

/* Plans its modules, which is the slow part, and finds what would rule out tracing it. */
static struct nsp_error *survey_anew(struct nsp_live *live)
{
    struct nsp_target *target = &live->target;
    const struct nsp_session *session = target->session;
    size_t left = target->regions.count;
    target->regions.count = 0;
    struct nsp_error *err = nsp_replacing_prepare_running(target->session, live->pid);
    err = err ? err : nsp_target_survey(target);
    err = err ? err : nsp_routes_review(target);
    nsp_replacing_forget(&target->session->replacing);
    NSP_TRY(err);
    target->regions.count = left;
    bool any = false;
    NSP_EACH (arrival, &target->arrivals) {
        const struct nsp_module *module = session->modules.items[arrival->module];
        if (module->owns_gs)
            return nsp_error_create("it uses the GS register");
        any |= module->plan.edits.count && nsp_module_is_wanted(module);
    }
    any &= session->result->functions_traced || session->result->probes_enabled;
    return any || session->options->libraries.count || nsp_changes_code(session->options)
               ? NULL
               : nsp_error_create("it has nothing to trace");
}

struct nsp_error *nsp_live_check(struct nsp_session *session, pid_t pid)
{
    LIVE(live, session, pid);
    NSP_TRY(nsp_access_check(pid));
    return open_process(&live);
}

struct nsp_error *nsp_live_attach(struct nsp_session *session, pid_t pid)
{
    LIVE(live, session, pid);
    struct nsp_target *target = &live.target;
    if (session->pool.fd < 0) /* The next attach could not find it. */
        return nsp_error_create("that takes more than `ulimit -f` allows");
    /* Its code is written to before it has an arena that would keep a second recorder out. */
    NSP_AUTO_CLOSE int claim = -1;
    NSP_TRY(nsp_memory_claim(nsp_proc_live_thread(pid), &claim));
    NSP_TRY(open_process(&live));
    NSP_TRY(survey_anew(&live));
    NSP_TRY(unpatch(&live));

    target->pid = pid; /* The settings hold the process's id, not a thread's. */
    live.settings = nsp_target_describe(target);
    live.settings.attached = true;
    live.is_new = true;
    NSP_TRY(find_confinement(&live));
    add_arrivals(&live);
    NSP_TRY(nsp_live_apply(&live));
    return live.refused && !live.is_worthwhile ? nsp_error_create("it has nothing to trace") : NULL;
}

/* A library that was unloaded and loaded again in the same place has lost its patches. */
static void forget_reloaded(struct nsp_target *target)
{
    NSP_EACH (region, &target->regions) {
        if (!region->loaded || !region->address || region->module >= target->session->modules.count)
            continue;
        struct nsp_text_view text = {target->session->modules.items[region->module]->elf,
                                     target->memory, region->bias};
        uint64_t first = region->code - region->bias;
        NSP_AUTO_VECTOR struct nsp_ranges patched = {0};
        nsp_error_destroy(
            nsp_text_compare(text, (struct nsp_range){first, first + NSP_PAGE}, &patched));
        region->loaded = patched.count > 0;
    }
}

struct nsp_error *nsp_live_update(struct nsp_session *session, pid_t pid)
{
    LIVE(live, session, pid);
    struct nsp_target *target = &live.target;
    NSP_TRY(open_process(&live));
    if (!is_ours(&live) || live.settings.off)
        return NULL;
    forget_reloaded(target);
    NSP_TRY(nsp_target_survey(target));
    add_arrivals(&live);
    for (size_t i = 0; i < target->regions.count; i++) {
        const struct nsp_rt_region *region = &target->regions.items[i];
        const struct nsp_module *module =
            region->loaded ? session->modules.items[region->module] : NULL;
        if (module && module->generation != region->generation)
            add_change(&live, module->elf, region->bias, module, i);
    }
    return live.changes.count ? nsp_live_apply(&live) : NULL;
}

struct nsp_error *nsp_live_detach(struct nsp_session *session, pid_t pid)
{
    LIVE(live, session, pid);
    NSP_TRY(open_process(&live));
    return is_ours(&live) ? unpatch(&live) : NULL;
}

bool nsp_live_is_traced(struct nsp_session *session, pid_t pid)
{
    LIVE(live, session, pid);
    nsp_error_destroy(open_process(&live));
    return is_ours(&live);
}
