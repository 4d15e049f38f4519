/* Gives a process the memory that its hooks use. */
#include <elf.h>
#include <errno.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/syscall.h>

#include "process/memory.h"
#include "record/sites/arguments.h"
#include "record/target.h"

static const char action[] = "mapping the event buffers";

/* Anywhere, if `*address` is 0. After mlockall a new mapping would be filled and pinned whole, but
 * not one that grows from an unlocked page. */
static struct nsp_error *map_lazily(const struct nsp_target *target, uint64_t *address,
                                    uint64_t size, uint64_t flags, uint64_t fd)
{
    struct nsp_tracee *tracee = target->tracee;
    uint64_t place = *address;
    uint64_t arguments[6] = {0, NSP_PAGE, PROT_READ | PROT_WRITE, flags, fd};
    if (!tracee->status.locks_memory) {
        arguments[0] = place;
        arguments[1] = size;
        arguments[3] |= place ? MAP_FIXED : 0;
        return nsp_tracee_syscall(tracee, action, SYS_mmap, arguments, address);
    }
    uint64_t seed[6] = {0, NSP_PAGE};
    NSP_TRY(nsp_tracee_syscall(tracee, action, SYS_mmap, arguments, &seed[0]));
    uint64_t growth[6] = {seed[0], NSP_PAGE, size, MREMAP_MAYMOVE | (place ? MREMAP_FIXED : 0),
                          place};
    struct nsp_error *err = nsp_tracee_syscall(tracee, action, SYS_munlock, seed, NULL);
    err = err ? err : nsp_tracee_syscall(tracee, action, SYS_mremap, growth, address);
    if (err)
        nsp_error_destroy(nsp_tracee_syscall(tracee, "munmap", SYS_munmap, seed, NULL));
    return err;
}

static struct nsp_error *map_pool(struct nsp_target *target, uint64_t arena)
{
    uint64_t address = arena + NSP_IN_ARENA(pool);
    uint64_t scratch = arena + NSP_IN_ARENA(local.descriptions);
    struct nsp_tracee *tracee = target->tracee;
    const struct nsp_pool *pool = &target->session->pool;
    if (pool->fd < 0 && (target->confined || !nsp_proc_shares_namespace(target->pid, "ipc")))
        return nsp_error_create("its sandbox keeps the event buffers out while `ulimit -f` is set");
    if (pool->fd < 0)
        return nsp_tracee_syscall(tracee, action, SYS_shmat,
                                  (uint64_t[6]){(uint64_t)pool->segment, address, SHM_REMAP}, NULL);
    uint64_t fd = 0;
    struct nsp_error *err = nsp_tracee_open_file(tracee, pool->fd, scratch, &fd);
    if (err && !target->confined) {
        nsp_error_destroy(err);
        err = nsp_tracee_send_file(tracee, pool->fd, scratch, &fd);
    }
    if (err && err->code == EMFILE)
        return nsp_error_wrap(err,
                              "it has no descriptor to spare; `prlimit --nofile` gives it more");
    if (err)
        return err;
    err = map_lazily(target, &address, sizeof *pool->shared, MAP_SHARED, fd);
    nsp_tracee_queue(tracee, NULL, SYS_close, (uint64_t[6]){fd});
    return err;
}

/* Under a seccomp filter, makes only the system calls that the dynamic loader is about to. */
struct nsp_error *nsp_target_map_arena(struct nsp_target *target,
                                       const struct nsp_rt_settings *settings)
{
    struct nsp_tracee *tracee = target->tracee;
    if (target->confined && !nsp_proc_auxiliary(target->pid, AT_BASE))
        return nsp_error_create("it is a static program under a seccomp filter");
    /* Of an old one, only the part that must start empty. */
    uint64_t start = target->arena ? target->arena + NSP_IN_ARENA(local) : 0;
    uint64_t size = start ? sizeof(struct nsp_rt_local) : sizeof(struct nsp_rt_arena);
    struct nsp_error *err =
        map_lazily(target, &start, size, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, UINT64_MAX);
    if (err && err->code == ENOMEM)
        return nsp_error_wrap(err, "its `ulimit -v` must leave %zu MB", (size_t)size >> 20);
    NSP_TRY(err);
    uint64_t arena = target->arena ? target->arena : start;
    uint64_t local = arena + NSP_IN_ARENA(local);
    uint64_t pool = arena + NSP_IN_ARENA(pool);
    err = map_pool(target, arena);
    if (err && !target->arena)
        nsp_error_destroy(
            nsp_tracee_syscall(tracee, "munmap", SYS_munmap, (uint64_t[6]){start, size}, NULL));
    if (err)
        return err;
    if (!target->confined) {
        nsp_tracee_queue(tracee, "madvise", SYS_madvise,
                         (uint64_t[6]){local, sizeof(struct nsp_rt_local), MADV_WIPEONFORK});
        nsp_tracee_queue(tracee, "madvise", SYS_madvise,
                         (uint64_t[6]){pool, sizeof(struct nsp_rt_pool), MADV_DONTDUMP});
    }
    if (!target->arena)
        nsp_maps_add(&target->maps, arena, size);
    target->arena = arena;
    tracee->registers.gs_base = local;
    return nsp_memory_write(target->memory, arena, settings, sizeof *settings);
}

struct nsp_error *nsp_target_find_arena(const struct nsp_target *target, uint64_t *arena)
{
    NSP_AUTO_FREE char *name = nsp_pool_name();
    *arena = 0;
    NSP_EACH (mapping, &target->maps) {
        if (!nsp_starts_with(mapping->path, NSP_POOL_PREFIX) || mapping->offset)
            continue;
        uint32_t recorder = 0;
        NSP_TRY(nsp_memory_read(target->memory,
                                mapping->start + offsetof(struct nsp_rt_pool, recorder), &recorder,
                                sizeof recorder));
        recorder &= FUTEX_TID_MASK;
        if (recorder && recorder != target->session->pool.owner)
            return nsp_error_create("nanospan records it already, as process %u; stop that first",
                                    recorder);
        uint64_t start = mapping->start - NSP_IN_ARENA(pool), cookie = 0;
        if (strcmp(mapping->path, name) == 0)
            NSP_TRY(nsp_memory_read(target->memory, start + NSP_IN_ARENA(image.settings.cookie),
                                    &cookie, sizeof cookie));
        *arena = cookie ? start : *arena; /* One with none has been set aside. */
    }
    return NULL;
}

struct nsp_rt_settings nsp_target_describe(struct nsp_target *target)
{
    struct nsp_session *session = target->session;
    struct nsp_task_status ours = {0};
    struct nsp_task_status its = {0};
    nsp_task_status_read(getpid(), &ours);
    if (target->tracee)
        its = target->tracee->status;
    else
        nsp_task_status_read(target->pid, &its);
    target->image = (uint32_t)session->images.count;
    return (struct nsp_rt_settings){
        .cookie = session->cookie,
        .number = target->image,
        .reads_strings = nsp_arguments_may_read_strings(session, ours.seccomp_filters),
        .confined = its.seccomp_filters > ours.seccomp_filters,
        .foreign = its.namespaces > ours.namespaces,
        .pid = (uint32_t)its.inner_tid,
        .counters = nsp_counters_for_runtime(&session->options->counters),
        .only_pid = session->options->no_follow ? (uint32_t)its.inner_tid : 0};
}

void nsp_target_add_image(struct nsp_target *target, pid_t pid)
{
    struct nsp_session *session = target->session;
    nsp_session_lock(session);
    NSP_PUSH(&session->images, {.pid = (uint32_t)pid, .arena = target->arena});
    nsp_session_unlock(session);
}
