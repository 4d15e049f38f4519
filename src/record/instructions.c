#include "record/instructions.h"

#include <elf.h>
#include <errno.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/syscall.h>

#include "analysis/recording_instructions.h"
#include "process/memory.h"
#include "record/code_names.h"
#include "record/identity.h"
#include "record/target.h"
#include "translate/space.h"

#define MOST_COPIED_BYTES (256U << 20)
#define NO_FILE UINT32_MAX

struct nsp_translated_file {
    struct stat file; /* Zeroed for the vDSO. */
    struct nsp_elf *elf;
    uint32_t module;
    bool is_mapped; /* So `elf` changes if the file does. */
};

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

/* NULL if it cannot be read. */
static struct nsp_elf *open_vdso(pid_t tid, const struct nsp_mapping *mapping)
{
    NSP_AUTO_CLOSE int memory = -1;
    nsp_error_destroy(nsp_memory_open(tid, &memory));
    size_t size = mapping->end - mapping->start;
    NSP_AUTO_FREE uint8_t *bytes = nsp_alloc(size, 1);
    nsp_error_destroy(nsp_memory_read(memory, mapping->start, bytes, size));
    struct nsp_elf *elf = NULL;
    nsp_error_destroy(nsp_elf_open_bytes(bytes, size, mapping->path, &elf));
    return elf;
}

/* Code is named at the end, by when a program that reloads a library may have overwritten it. So
 * this returns a private copy, or -1 for a file that is too large or the system's. */
static int copy_file(struct nsp_translating *translating, int fd, const char *path, size_t size)
{
    if (nsp_starts_with(path, "/usr/") || size > MOST_COPIED_BYTES - translating->copied_bytes)
        return -1;
    int copy = memfd_create("elf", MFD_CLOEXEC);
    if (copy >= 0 && sendfile(copy, fd, &(off_t){0}, size) == (ssize_t)size) {
        translating->copied_bytes += size;
        return copy;
    }
    nsp_close_slot(&copy);
    return -1;
}

/* NULL if the file has no hooks yet. */
static const struct nsp_module *patched_module(const struct nsp_session *session,
                                               const struct stat *file)
{
    NSP_EACH (module, &session->modules)
        if ((*module)->plan.edits.count && nsp_same_file(&(*module)->file, file))
            return *module;
    return NULL;
}

/* NULL if it is of no ELF file that can be read. */
static const struct nsp_translated_file *file_of(struct nsp_session *session, pid_t tid,
                                                 const struct nsp_mapping *mapping)
{
    struct nsp_translating *translating = &session->translating;
    bool is_vdso = strcmp(mapping->path, "[vdso]") == 0;
    if (!is_vdso && !mapping->inode)
        return NULL;
    NSP_AUTO_FREE char *executable = nsp_proc_executable(tid);
    NSP_AUTO_CLOSE int fd =
        is_vdso ? -1
                : nsp_target_open_file(&(struct nsp_target){.pid = tid}, mapping,
                                       executable && !strcmp(executable, mapping->path));
    struct nsp_translated_file found = {0};
    if (!is_vdso && (fd < 0 || fstat(fd, &found.file) < 0))
        return NULL;
    NSP_EACH (known, &translating->files)
        if (nsp_same_file(&known->file, &found.file))
            return known;
    NSP_AUTO_CLOSE int copy =
        is_vdso ? -1 : copy_file(translating, fd, mapping->path, (size_t)found.file.st_size);
    found.is_mapped = !is_vdso && copy < 0;
    if (is_vdso)
        found.elf = open_vdso(tid, mapping);
    else
        nsp_error_destroy(nsp_elf_open(found.is_mapped ? fd : copy, mapping->path, &found.elf));
    if (!found.elf)
        return NULL;
    const struct nsp_module *module = patched_module(session, &found.file);
    found.module =
        module && module->traced
            ? module->trace_number
            : nsp_recording_add_module(session->recording, mapping->path, found.elf->build_id, 0);
    NSP_PUSH(&translating->files, found);
    return &NSP_LAST(&translating->files);
}

/* The mapping may be any part of a segment, since the program may have changed the protection of
 * some. */
static bool find_bias(const struct nsp_elf *elf, const struct nsp_mapping *mapping, uint64_t *bias)
{
    NSP_EACH (segment, &elf->segments)
        if (segment->executable && mapping->offset < segment->offset + segment->file_size &&
            segment->offset < mapping->offset + (mapping->end - mapping->start)) {
            *bias = mapping->start - mapping->offset + segment->offset - segment->address;
            return true;
        }
    return false;
}

static struct nsp_code_origin add_object(void *context, pid_t tid,
                                         const struct nsp_mapping *mapping, uint64_t start,
                                         uint64_t end)
{
    struct nsp_session *session = context;
    struct nsp_code_object object = {start, end, NSP_NO_MODULE, 0};
    struct nsp_code_origin origin = {.file = NO_FILE};
    const struct nsp_translated_file *file = file_of(session, tid, mapping);
    if (file && find_bias(file->elf, mapping, &object.bias)) {
        object.module = file->module;
        origin.file = (uint32_t)(file - session->translating.files.items);
    }
    const struct nsp_module *module =
        origin.file == NO_FILE ? NULL : patched_module(session, &file->file);
    if (module && module->plan.loader_hook)
        origin.loader_hook = module->plan.loader_hook + object.bias;
    origin.bias = object.bias;
    origin.number = nsp_recording_add_code(session->recording, object);
    return origin;
}

static void unpatch(void *context, const struct nsp_code_origin *origin, uint64_t address,
                    uint8_t *bytes, size_t size)
{
    const struct nsp_session *session = context;
    const struct nsp_module *module =
        origin->file == NO_FILE
            ? NULL
            : patched_module(session, &session->translating.files.items[origin->file].file);
    if (!module)
        return;
    const struct nsp_edit *edits = module->plan.edits.items;
    size_t count = module->plan.edits.count;
    address -= origin->bias;
    for (size_t i = nsp_last_at_most(edits, count, sizeof *edits, address);
         i < count && edits[i].address < address + size; i++) {
        struct nsp_reader original = nsp_elf_reader_at(module->elf, edits[i].address);
        for (uint64_t at = edits[i].address; at < edits[i].address + edits[i].size; at++) {
            uint8_t byte = (uint8_t)nsp_read_fixed(&original, 1);
            if (at - address < size)
                bytes[at - address] = byte;
        }
    }
}

static uint32_t add_place(void *context, uint32_t object, uint64_t address)
{
    struct nsp_session *session = context;
    session->place_count++;
    return nsp_recording_add_place(session->recording, object, address);
}

static void add_bytes(void *context, uint32_t object, uint64_t address, const uint8_t *bytes,
                      size_t size)
{
    nsp_recording_add_bytes(((struct nsp_session *)context)->recording, object, address, bytes,
                            size);
}

static struct nsp_space *space_at(const struct nsp_map *spaces, size_t at)
{
    return (struct nsp_space *)(uintptr_t)spaces->entries[at].value;
}

/* Each holds a descriptor. */
static void free_ended_spaces(struct nsp_translating *translating)
{
    if (translating->spaces.count < translating->spaces_swept + translating->spaces_swept / 4 + 4)
        return;
    struct nsp_map left = {0};
    for (size_t at = 0; at < translating->spaces.capacity; at++) {
        struct nsp_space *space = space_at(&translating->spaces, at);
        if (space && nsp_space_exists(space))
            nsp_map_put(&left, translating->spaces.entries[at].key, (uintptr_t)space);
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
    for (size_t at = 0; stamp && at < translating->spaces.capacity; at++) {
        const struct nsp_space *space = space_at(&translating->spaces, at);
        if (space && nsp_space_stamp(space) == stamp)
            return space;
    }
    return NULL;
}

static struct nsp_space *create_space(struct nsp_session *session, int memory, uint64_t cache)
{
    const struct nsp_space *parent =
        find_parent(&session->translating, nsp_cache_read_stamp(memory, cache));
    struct nsp_code_sink sink = {add_object, add_place, add_bytes, unpatch, session};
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

static bool was_overwritten(const struct nsp_translated_file *file)
{
    struct stat now;
    return file->is_mapped && !stat(file->elf->path, &now) && now.st_dev == file->file.st_dev &&
           now.st_ino == file->file.st_ino && !nsp_same_file(&now, &file->file);
}

void nsp_instructions_name_code(struct nsp_session *session)
{
    NSP_EACH (file, &session->translating.files) {
        if (!was_overwritten(file)) {
            nsp_name_code(session->recording, file->module, file->elf);
            continue;
        }
        NSP_AUTO_FREE char *note = nsp_format(
            "%s was overwritten during the run, so its code lacks names.", file->elf->path);
        nsp_recording_add_note(session->recording, note);
    }
}

void nsp_translating_deinit(struct nsp_translating *translating)
{
    for (size_t at = 0; at < translating->spaces.capacity; at++)
        nsp_space_destroy(space_at(&translating->spaces, at));
    nsp_map_deinit(&translating->spaces);
    for (size_t at = 0; at < NSP_LENGTH(translating->forked); at++)
        nsp_space_destroy(translating->forked[at]);
    NSP_EACH (file, &translating->files)
        nsp_elf_destroy(file->elf);
    NSP_RELEASE(&translating->files);
}
