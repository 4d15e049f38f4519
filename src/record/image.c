#include "record/image.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/syscall.h>

#include "patch/apply.h"
#include "process/link_map.h"
#include "process/memory.h"
#include "process/procfs.h"
#include "process/tracee.h"
#include "record/arguments.h"
#include "record/modules.h"

/* A process whose modules are being patched. One of `tracee` and `mailbox` maps memory in it. */
struct target {
    struct nsp_session *session;
    pid_t pid;
    int memory;
    struct nsp_tracee *tracee;
    struct nsp_rt_mailbox *mailbox;
    bool confined; /* By a seccomp filter. */
    uint32_t image;
    uint64_t arena;
    struct nsp_maps maps;
    struct NSP_VECTOR(struct nsp_rt_region) regions; /* A copy of its own table. */
    struct NSP_VECTOR(struct nsp_load) arrivals;
};

static void target_deinit(struct target *target)
{
    nsp_maps_deinit(&target->maps);
    NSP_RELEASE(&target->regions);
    NSP_RELEASE(&target->arrivals);
}

static bool name_is_among(const char *path, const char *const *globs)
{
    for (; *globs; globs++)
        if (fnmatch(*globs, basename(path), 0) == 0)
            return true;
    return false;
}

/* The libraries that make the system calls, load the libraries and unwind the stacks. */
static bool is_support_library(const char *path)
{
    static const char *const globs[] = {"libc.so*", "libc-[0-9]*.so", "libpthread-[0-9]*.so",
                                        "ld-*.so*", "libgcc_s.so*",   NULL};
    return name_is_among(path, globs);
}

static void note_size(struct nsp_session *session, const struct nsp_mapping *mapping,
                      bool is_library)
{
    static const char *const language_libraries[] = {
        "libm.so*",    "libstdc++.so*", "libc++.so*", "libgfortran.so*",
        "lib?san.so*", "libubsan.so*",  NULL};
    uint64_t size = mapping->end - mapping->start;
    if (!is_library) {
        session->largest_executable = NSP_MAX(session->largest_executable, size);
    } else if (size > session->largest_library &&
               !name_is_among(mapping->path, language_libraries)) {
        session->largest_library = size;
        free(session->result->largest_library);
        session->result->largest_library = nsp_strdup(basename(mapping->path));
    }
}

/* The bias at which `module` is loaded if `mapping` is its code. */
static bool bias_of(const struct nsp_module *module, const struct nsp_mapping *mapping,
                    uint64_t *bias)
{
    NSP_EACH (segment, &module->elf->segments)
        if (segment->executable && (segment->offset & -(uint64_t)NSP_PAGE) == mapping->offset) {
            *bias = mapping->start - (segment->address & -(uint64_t)NSP_PAGE);
            return true;
        }
    return false;
}

/* Whether the file is loaded there whole, and is the one that we opened. */
static bool is_loaded(const struct target *target, const struct nsp_elf *elf, uint64_t bias)
{
    uint8_t header[1024];
    const struct nsp_segment *first = &elf->segments.items[0];
    size_t size = NSP_MIN(sizeof header, first->file_size);
    if (first->executable || first->writable) /* Only the ELF header is sure to be unchanged. */
        size = NSP_MIN(size, 64);
    struct nsp_error *err = nsp_memory_read(target->memory, bias + first->address, header, size);
    nsp_error_destroy(err);
    return !err && memcmp(header, first->data, size) == 0;
}

/* As open(2) does. */
static int open_mapped(const struct target *target, const struct nsp_mapping *mapping,
                       bool is_executable)
{
    NSP_AUTO_FREE char *inside = is_executable && target->tracee
                                     ? nsp_format("/proc/%d/exe", target->pid)
                                     : nsp_format("/proc/%d/root%s", target->pid, mapping->path);
    int fd = open(inside, O_RDONLY | O_CLOEXEC);
    /* The path is ours if the process has only changed its root. */
    return fd < 0 ? open(mapping->path, O_RDONLY | O_CLOEXEC) : fd;
}

static struct nsp_error *open_module(struct target *target, const struct nsp_mapping *mapping,
                                     struct nsp_module_use use, struct nsp_module **module)
{
    NSP_AUTO_CLOSE int fd = open_mapped(target, mapping, use.is_executable);
    if (fd < 0)
        return nsp_error_system(errno, "opening it");
    return nsp_modules_get(target->session, fd, mapping->path, use, module);
}

static void consider(struct target *target, const struct nsp_mapping *mapping, bool is_executable)
{
    struct nsp_session *session = target->session;
    NSP_AUTO_FREE char *invoked =
        is_executable && session->options->executables.count
            ? nsp_memory_read_string(target->memory, nsp_proc_auxiliary(target->pid, AT_EXECFN))
            : NULL;
    bool selected = is_executable ? nsp_select_executable(session, mapping->path,
                                                          invoked ? invoked : mapping->path)
                                  : nsp_select_library(session, mapping->path);
    bool supports = is_executable || is_support_library(mapping->path);
    if (is_executable || !supports)
        note_size(session, mapping, !is_executable);
    bool probed = nsp_searches_libraries(session->options) && (selected || !is_executable);
    if (!selected && !supports && !probed)
        return;
    struct nsp_module *module = NULL;
    struct nsp_error *err =
        open_module(target, mapping,
                    (struct nsp_module_use){selected, supports, probed, is_executable}, &module);
    uint64_t bias = 0;
    if (err) {
        if (selected || supports) /* Not all that is mapped as code is a library. */
            nsp_session_note(session, "%s is left untraced: %s", mapping->path, err->message);
        nsp_error_destroy(err);
    } else if (module && bias_of(module, mapping, &bias) && is_loaded(target, module->elf, bias)) {
        module->mapped_inode = mapping->inode;
        NSP_PUSH(&target->arrivals, {module->number, bias});
    }
}

static bool covers(const struct target *target, uint32_t number, uint64_t bias,
                   const struct nsp_mapping *mapping)
{
    if (number >= target->session->modules.count)
        return false;
    const struct nsp_module *module = target->session->modules.items[number];
    return module->mapped_inode == mapping->inode &&
           nsp_range_holds(module->elf->extent, mapping->start - bias);
}

/* Lists the modules that are new, and marks the regions of those that have gone. */
static struct nsp_error *survey(struct target *target)
{
    NSP_TRY(nsp_maps_read(target->pid, &target->maps));
    NSP_AUTO_FREE char *executable = nsp_proc_executable(target->pid);
    bool runs_loader = executable && is_support_library(executable); /* As in `ld.so ./program`. */
    NSP_AUTO_FREE bool *present = nsp_alloc(target->regions.count, sizeof *present);
    NSP_EACH (mapping, &target->maps) {
        if (!mapping->executable || !mapping->inode)
            continue;
        bool known = false;
        for (size_t i = 0; i < target->regions.count; i++) {
            const struct nsp_rt_region *region = &target->regions.items[i];
            if (region->loaded && covers(target, region->module, region->bias, mapping))
                known = present[i] = true;
        }
        NSP_EACH (arrival, &target->arrivals)
            known |= covers(target, arrival->module, arrival->bias, mapping);
        bool is_executable = executable && strcmp(executable, mapping->path) == 0;
        if (!known && (!is_executable || target->tracee))
            consider(target, mapping,
                     is_executable || (runs_loader && !strstr(basename(mapping->path), ".so")));
    }
    for (size_t i = 0; i < target->regions.count; i++)
        target->regions.items[i].loaded = present[i];
    return NULL;
}

static struct nsp_error *ask_to_map(struct target *target, uint64_t address, uint64_t size,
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

static struct nsp_error *map_region(struct target *target, const struct nsp_module *module,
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

/* The table entry for a module that has arrived: one that it had before, if that is in reach. */
static struct nsp_rt_region *choose_region(struct target *target, const struct nsp_module *module,
                                           uint64_t bias)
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

static void remember_load(struct target *target, struct nsp_load load)
{
    struct nsp_image *image = &target->session->images.items[target->image];
    NSP_EACH (known, &image->loads)
        if (known->module == load.module && known->bias == load.bias)
            return;
    nsp_session_lock(target->session);
    NSP_PUSH(&image->loads, load);
    nsp_session_unlock(target->session);
}

static void note_failure(struct target *target, const char *path, struct nsp_error *err)
{
    if (err && err->code != ESRCH)
        nsp_session_note(target->session, "%s is left untraced: %s", path, err->message);
    nsp_error_destroy(err);
}

static struct nsp_error *install(struct target *target)
{
    struct nsp_session *session = target->session;
    struct NSP_VECTOR(size_t) ready NSP_AUTO_VECTOR = {0};
    NSP_EACH (arrival, &target->arrivals) {
        const struct nsp_module *module = session->modules.items[arrival->module];
        struct nsp_rt_region *region = choose_region(target, module, arrival->bias);
        if (!region)
            return nsp_error_create("it has loaded over %d traced libraries", NSP_RT_REGIONS);
        region->bias = arrival->bias;
        region->loaded = true;
        if (module->owns_gs)
            nsp_session_note(session, "%s is left untraced: it uses the GS register",
                             module->elf->path);
        if (!module->plan.edits.count || module->owns_gs)
            continue;
        struct nsp_error *err = region->address ? NULL : map_region(target, module, region);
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
        NSP_TRY(nsp_plan_write_edits(&module->plan, module->elf, target->memory, region));
        NSP_TRY(nsp_probes_raise_semaphores(&module->probes, target->memory, region->bias));
        nsp_elf_page_out(module->elf);
    }
    uint32_t count = (uint32_t)target->regions.count;
    NSP_TRY(nsp_memory_write(target->memory, target->arena + NSP_IN_ARENA(image.regions),
                             target->regions.items, count * sizeof *target->regions.items));
    return nsp_memory_write(target->memory, target->arena + NSP_IN_ARENA(image.region_count),
                            &count, sizeof count);
}

static struct nsp_error *map_pool(struct target *target, uint64_t address)
{
    struct nsp_tracee *tracee = target->tracee;
    const struct nsp_pool *pool = &target->session->pool;
    const char *action = "mapping the event buffers";
    if (pool->fd < 0 && (target->confined || !nsp_proc_shares_namespace(target->pid, "ipc")))
        return nsp_error_create("its sandbox keeps the event buffers out while `ulimit -f` is set");
    if (pool->fd < 0)
        return nsp_tracee_syscall(tracee, action, SYS_shmat,
                                  (uint64_t[6]){(uint64_t)pool->segment, address, SHM_REMAP}, NULL);
    uint64_t fd = 0;
    struct nsp_error *err = nsp_tracee_open_file(tracee, pool->fd, address, &fd);
    if (err && !target->confined) {
        nsp_error_destroy(err);
        err = nsp_tracee_send_file(tracee, pool->fd, address, &fd);
    }
    if (err)
        return err;
    err = nsp_tracee_syscall(tracee, action, SYS_mmap,
                             (uint64_t[6]){address, sizeof *pool->shared, PROT_READ | PROT_WRITE,
                                           MAP_SHARED | MAP_FIXED, fd},
                             NULL);
    nsp_error_destroy(nsp_tracee_syscall(tracee, "close", SYS_close, (uint64_t[6]){fd}, NULL));
    return err;
}

/* Under a seccomp filter, makes only the system calls that the dynamic loader is about to. */
static struct nsp_error *map_arena(struct target *target)
{
    struct nsp_tracee *tracee = target->tracee;
    if (target->confined && !nsp_proc_auxiliary(target->pid, AT_BASE))
        return nsp_error_create("it is a static program under a seccomp filter");
    uint64_t arena = 0;
    NSP_TRY(
        nsp_tracee_syscall(tracee, "mapping the event buffers", SYS_mmap,
                           (uint64_t[6]){0, sizeof(struct nsp_rt_arena), PROT_READ | PROT_WRITE,
                                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, UINT64_MAX},
                           &arena));
    uint64_t local = arena + NSP_IN_ARENA(local);
    uint64_t pool = arena + NSP_IN_ARENA(pool);
    NSP_TRY(map_pool(target, pool));
    if (!target->confined) {
        NSP_TRY(nsp_tracee_syscall(
            tracee, "madvise", SYS_madvise,
            (uint64_t[6]){local, sizeof(struct nsp_rt_local), MADV_WIPEONFORK}, NULL));
        NSP_TRY(nsp_tracee_syscall(tracee, "madvise", SYS_madvise,
                                   (uint64_t[6]){pool, sizeof(struct nsp_rt_pool), MADV_DONTDUMP},
                                   NULL));
    }
    target->arena = arena;
    tracee->registers.gs_base = local;
    return NULL;
}

static struct nsp_error *create_image(struct target *target)
{
    struct nsp_session *session = target->session;
    struct nsp_task_status ours = {0};
    struct nsp_task_status its = {0};
    nsp_task_status_read(getpid(), &ours);
    nsp_task_status_read(target->pid, &its);
    target->image = (uint32_t)session->images.count;
    struct nsp_rt_settings settings = {
        .cookie = session->cookie,
        .number = target->image,
        .reads_strings = nsp_arguments_may_read_strings(session, ours.seccomp_filters),
        .confined = its.seccomp_filters > ours.seccomp_filters,
        .foreign = its.namespaces > ours.namespaces,
        .pid = (uint32_t)its.inner_tid,
        .only_pid = session->options->no_follow ? (uint32_t)its.inner_tid : 0};
    target->confined = settings.confined;
    NSP_TRY(map_arena(target));
    nsp_session_lock(session);
    NSP_PUSH(&session->images, {.pid = (uint32_t)target->pid, .arena = target->arena});
    nsp_session_unlock(session);
    return nsp_memory_write(target->memory, target->arena, &settings, sizeof settings);
}

static struct nsp_error *prepare(struct target *target)
{
    NSP_TRY(nsp_tracee_init(target->tracee, target->pid));
    target->memory = target->tracee->memory;
    NSP_TRY(survey(target)); /* The slow part comes first, while the process is still intact. */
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
    NSP_TRY(nsp_maps_read(target->pid, &target->maps));
    return install(target);
}

static void note_process_failure(struct target *target, struct nsp_error *err)
{
    NSP_AUTO_FREE char *path = err ? nsp_proc_executable(target->pid) : NULL;
    note_failure(target, path ? path : "a process that does not let itself be inspected", err);
}

void nsp_image_start(struct nsp_session *session, pid_t pid)
{
    struct nsp_tracee tracee;
    NSP_CLEANUP(target_deinit)
    struct target target = {.session = session, .pid = pid, .tracee = &tracee};
    note_process_failure(&target, prepare(&target));
    nsp_tracee_release(&tracee);
}

/* Once, when the loader first has all its libraries. The program's own code has yet to run. */
static struct nsp_error *bind_gates(struct target *target, const struct nsp_rt_region *region)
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
        NSP_AUTO_CLOSE int fd = open_mapped(target, *library, false);
        struct nsp_provider *provider = nsp_provider_get(session, fd, (*library)->path);
        if (provider)
            NSP_PUSH(&providers, provider);
    }
    image->gates_bound = true;
    return nsp_library_calls_bind(session, module, &providers, target->memory, region->address);
}

static struct nsp_error *update(struct target *target)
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
    NSP_TRY(survey(target));
    NSP_TRY(install(target));
    NSP_EACH (region, &target->regions)
        NSP_TRY(bind_gates(target, region));
    return NULL;
}

void nsp_image_update(struct nsp_session *session, pid_t tid, uint32_t image,
                      struct nsp_rt_mailbox *mailbox)
{
    NSP_CLEANUP(target_deinit)
    struct target target = {.session = session,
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
