#include "record/instructions.h"

#include <elf.h>
#include <errno.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "process/memory.h"
#include "record/identity.h"
#include "record/target.h"
#include "record/translated_files.h"

/* Just below a position-independent program, whose operands it can then reach as they are. Any
 * other has its heap in the way. */
static uint64_t choose_place(struct nsp_target *target, uint64_t size)
{
    uint64_t program = nsp_proc_auxiliary(target->pid, AT_PHDR);
    return program > UINT32_MAX ? nsp_maps_take_near(&target->maps, program, program, size) : 0;
}

struct nsp_error *nsp_instructions_map_cache(struct nsp_target *target)
{
    uint64_t size = sizeof(struct nsp_cache) + NSP_CACHE_ALIGNMENT;
    uint64_t cache = 0;
    NSP_TRY(nsp_maps_read(target->pid, &target->maps));
    NSP_TRY(nsp_tracee_syscall(
        target->tracee, "mapping writable code for its translation", SYS_mmap,
        (uint64_t[6]){choose_place(target, size), size, PROT_READ | PROT_WRITE | PROT_EXEC,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, UINT64_MAX},
        &cache));
    nsp_error_destroy(nsp_tracee_syscall(target->tracee, "madvise", SYS_madvise,
                                         (uint64_t[6]){cache, size, MADV_DONTDUMP}, NULL));
    target->session->images.items[target->image].cache =
        (cache + NSP_CACHE_ALIGNMENT - 1) & -(uint64_t)NSP_CACHE_ALIGNMENT;
    return NULL;
}

static uint64_t cache_of(const struct nsp_target *target)
{
    return target->session->images.items[target->image].cache;
}

struct nsp_error *nsp_instructions_start(struct nsp_target *target)
{
    struct user_regs_struct *registers = &target->tracee->registers;
    uint64_t cache = cache_of(target);
    uint64_t rip = 0;
    uint64_t gs_base = 0;
    NSP_TRY(nsp_cache_install(target->memory, cache, target->arena + NSP_IN_ARENA(pool), &rip,
                              &gs_base));
    if (target->session->options->under.count)
        NSP_TRY(nsp_cache_make_partial(target->memory, cache, target->arena));
    NSP_TRY(nsp_tracee_restore(target->tracee));
    registers->rax = registers->rip;
    registers->rcx = NSP_VISIT_START;
    registers->rip = rip;
    registers->gs_base = gs_base;
    return nsp_tracee_store_registers(target->tracee);
}

static int compare_moves(const void *left, const void *right)
{
    return NSP_COMPARE(((const struct nsp_cache_move *)left)->address,
                       ((const struct nsp_cache_move *)right)->address);
}

struct nsp_error *nsp_instructions_list_moves(const struct nsp_target *target)
{
    const struct nsp_session *session = target->session;
    NSP_AUTO_VECTOR struct NSP_VECTOR(struct nsp_cache_move) moves = {0};
    NSP_EACH (region, &target->regions)
        if (region->address && region->module < session->modules.count)
            NSP_EACH (move, &session->modules.items[region->module]->plan.moves)
                NSP_PUSH(&moves, {move->address + region->bias, region->address + move->position});
    if (moves.count > NSP_CACHE_MOVES)
        return nsp_error_create("--under matches too many of its functions");
    NSP_SORT(&moves, compare_moves);
    NSP_TRY(nsp_memory_write(target->memory, cache_of(target) + NSP_IN_CACHE(moves), moves.items,
                             moves.count * sizeof *moves.items));
    return nsp_memory_write(target->memory, cache_of(target) + NSP_IN_CACHE(move_count),
                            &moves.count, sizeof moves.count);
}

/* Each holds a descriptor. */
static void free_ended_spaces(struct nsp_translating *translating)
{
    if (translating->spaces.count < translating->spaces_swept + translating->spaces_swept / 4 + 4)
        return;
    struct nsp_map left = {0};
    NSP_EACH_ENTRY (entry, &translating->spaces) {
        struct nsp_space *space = nsp_entry_pointer(entry);
        if (nsp_space_exists(space))
            nsp_map_put(&left, entry->key, (uintptr_t)space);
        else
            nsp_space_destroy(space);
    }
    nsp_map_deinit(&translating->spaces);
    translating->spaces = left;
    translating->spaces_swept = left.count;
}

/* The space whose cache had this stamp, or NULL. */
static const struct nsp_space *find_parent(const struct nsp_translating *translating,
                                           uint64_t stamp)
{
    for (size_t at = 0; stamp && at < NSP_LENGTH(translating->forked); at++)
        if (translating->forked[at] && nsp_space_stamp(translating->forked[at]) == stamp)
            return translating->forked[at];
    NSP_EACH_ENTRY (entry, &translating->spaces)
        if (stamp && nsp_space_stamp(nsp_entry_pointer(entry)) == stamp)
            return nsp_entry_pointer(entry);
    return NULL;
}

static struct nsp_space *create_space(struct nsp_session *session, int memory, uint64_t cache)
{
    const struct nsp_space *parent =
        find_parent(&session->translating, nsp_cache_read_stamp(memory, cache));
    struct nsp_code_sink sink = nsp_translated_files_sink(session);
    return parent ? nsp_space_copy(parent, memory)
                  : nsp_space_create(memory, cache, session->options->under.count, sink);
}

/* If this fails, the thread finds the answer that it wrote itself, and leaves a gap. */
void nsp_instructions_serve(struct nsp_session *session, const struct nsp_rt_thread *thread)
{
    struct nsp_translating *translating = &session->translating;
    struct nsp_space *space = nsp_map_get_pointer(&translating->spaces, thread->process);
    struct nsp_task task = {.tid = (pid_t)thread->mailbox.tid};
    if ((!space || thread->foreign) &&
        !nsp_identify_thread(session, thread, thread->mailbox.tid, &task))
        return;
    int memory = -1;
    if (!space)
        nsp_error_destroy(nsp_memory_open(task.tid, &memory));
    if (memory >= 0) {
        space = create_space(session, memory, session->images.items[thread->image].cache);
        free_ended_spaces(translating);
        nsp_map_put(&translating->spaces, thread->process, (uintptr_t)space);
    }
    struct nsp_space *as_forked = NULL;
    nsp_session_lock(session);
    nsp_error_destroy(space ? nsp_space_serve(space, task.tid, ++translating->stamp, &as_forked)
                            : NULL);
    nsp_session_unlock(session);
    if (!as_forked)
        return;
    size_t at = translating->fork_count++ % NSP_LENGTH(translating->forked);
    nsp_space_destroy(translating->forked[at]);
    translating->forked[at] = as_forked;
}

void nsp_translating_deinit(struct nsp_translating *translating)
{
    NSP_EACH_ENTRY (entry, &translating->spaces)
        nsp_space_destroy(nsp_entry_pointer(entry));
    nsp_map_deinit(&translating->spaces);
    for (size_t at = 0; at < NSP_LENGTH(translating->forked); at++)
        nsp_space_destroy(translating->forked[at]);
    nsp_translated_files_release(translating);
}
