#include "record/replace/safe_point.h"

#include <elf.h>
#include <elfutils/libdwfl.h>
#include <errno.h>
#include <linux/futex.h>
#include <sys/syscall.h>

#include "record/target.h"

enum {
    PATIENCE_NS = 2000000000,
    NAP_US = 500,
    MOST_FRAMES = 4096,
    LEAST_STACK = 48 * 1024, /* For the loader, and the library's constructors. */
    FIRST_RESTART_CODE = 512,
    LAST_RESTART_CODE = 516,
};

enum place {
    ELSEWHERE,
    IN_LIBC,
    IN_LOADER,
    IN_ALLOCATOR,
    IN_ALLOCATOR_HOST, /* A program that has its own. */
    UNKNOWN,
};

struct search {
    const struct nsp_safe_call *call;
    struct nsp_target target; /* For its maps and files. */
    uint64_t loader;          /* Its bias. */
    const char *obstacle;     /* In the first thread. */
    bool done;

    /* The thread in hand. */
    const struct nsp_paused_thread *thread;
    struct NSP_VECTOR(enum place) frames; /* From the innermost. */
    bool in_handler;
};

static enum place place_of(const struct search *search, uint64_t address)
{
    NSP_EACH (each, search->call->files) {
        const struct nsp_linked_file *file = *each;
        if (!nsp_range_holds(file->elf->extent, address - file->bias))
            continue;
        if (nsp_exports_find(&file->exports, "__libc_start_main", ""))
            return IN_LIBC;
        if (file->bias == search->loader)
            return IN_LOADER;
        if (!nsp_exports_find(&file->exports, "malloc", ""))
            return ELSEWHERE;
        return file->is_program ? IN_ALLOCATOR_HOST : IN_ALLOCATOR;
    }
    return UNKNOWN;
}

static pid_t next_thread(Dwfl *dwfl, void *context, void **thread)
{
    (void)dwfl;
    const struct search *search = context;
    bool is_first = !*thread;
    *thread = context;
    return is_first ? search->thread->tid : 0;
}

static bool read_word(Dwfl *dwfl, Dwarf_Addr address, Dwarf_Word *word, void *context)
{
    (void)dwfl;
    const struct search *search = context;
    return pread(search->call->memory, word, sizeof *word, (off_t)address) == sizeof *word;
}

static bool set_registers(Dwfl_Thread *thread, void *context)
{
    const struct user_regs_struct *r = &((const struct search *)context)->thread->registers;
    const Dwarf_Word words[] = {r->rax, r->rdx, r->rcx, r->rbx, r->rsi, r->rdi,
                                r->rbp, r->rsp, r->r8,  r->r9,  r->r10, r->r11,
                                r->r12, r->r13, r->r14, r->r15, r->rip};
    return dwfl_thread_state_registers(thread, 0, NSP_LENGTH(words), words);
}

static int add_frame(Dwfl_Frame *frame, void *context)
{
    struct search *search = context;
    Dwarf_Addr address = 0;
    bool interrupted = false;
    if (search->frames.count == MOST_FRAMES || !dwfl_frame_pc(frame, &address, &interrupted))
        return DWARF_CB_ABORT;
    search->in_handler |= interrupted && search->frames.count;
    NSP_PUSH(&search->frames, place_of(search, address - !interrupted));
    return DWARF_CB_OK;
}

/* NOLINTBEGIN(readability-non-const-parameter) */
static int find_no_debug_file(Dwfl_Module *module, void **data, const char *name, Dwarf_Addr base,
                              const char *file, const char *link, GElf_Word crc, char **found)
{
    (void)module, (void)data, (void)name, (void)base, (void)file, (void)link, (void)crc,
        (void)found;
    return -1;
}
/* NOLINTEND(readability-non-const-parameter) */

/* False unless it gets to the bottom of the stack. */
static bool unwind(struct search *search)
{
    static const Dwfl_Callbacks finders = {.find_debuginfo = find_no_debug_file};
    static const Dwfl_Thread_Callbacks readers = {.next_thread = next_thread,
                                                  .memory_read = read_word,
                                                  .set_initial_registers = set_registers};
    Dwfl *dwfl = dwfl_begin(&finders);
    if (!dwfl)
        return false;
    NSP_EACH (file, search->call->files) {
        const struct nsp_elf *elf = (*file)->elf;
        const struct nsp_mapping *mapping =
            nsp_maps_find(&search->target.maps, (*file)->bias + elf->extent.start);
        int fd = mapping ? nsp_target_open_file(&search->target, mapping, (*file)->is_program) : -1;
        if (fd >= 0 && !dwfl_report_elf(dwfl, elf->path, elf->path, fd, (*file)->bias, true))
            close(fd);
    }
    dwfl_report_end(dwfl, NULL, NULL);
    search->frames.count = 0;
    search->in_handler = false;
    bool whole = dwfl_attach_state(dwfl, NULL, search->thread->tid, &readers, search) &&
                 dwfl_getthread_frames(dwfl, search->thread->tid, add_frame, search) == 0;
    dwfl_end(dwfl);
    return whole;
}

/* Asleep in the kernel, and not for one of libc's own locks, which use plain FUTEX_WAIT. */
static bool is_waiting(const struct user_regs_struct *registers)
{
    uint64_t code = -registers->rax;
    if ((int64_t)registers->orig_rax < 0 || code < FIRST_RESTART_CODE || code > LAST_RESTART_CODE)
        return false;
    bool is_futex = registers->orig_rax == SYS_futex;
    return !is_futex || ((int)registers->rsi & FUTEX_CMD_MASK) == FUTEX_WAIT_BITSET;
}

/* A coroutine's stack has no known end. A thread's has its descriptor at the top. */
static bool has_stack_room(const struct search *search)
{
    const struct user_regs_struct *registers = &search->thread->registers;
    const struct nsp_mapping *stack = nsp_maps_find(&search->target.maps, registers->rsp);
    if (!stack || !strcmp(stack->path, "[stack]"))
        return stack;
    return registers->fs_base > registers->rsp && registers->fs_base < stack->end &&
           registers->rsp - stack->start >= LEAST_STACK;
}

/* NULL if the thread is at a safe point. */
static const char *find_obstacle(struct search *search)
{
    bool whole = unwind(search);
    bool waits = is_waiting(&search->thread->registers);
    const enum place *frames = search->frames.items;
    size_t first = 0;
    size_t end = search->frames.count;
    /* libc starts each thread, the first of them on behalf of the program's _start. */
    if (end > 1 && frames[end - 1] != IN_LIBC && frames[end - 2] == IN_LIBC)
        end--;
    while (end && frames[end - 1] == IN_LIBC)
        end--;
    while (waits && first < end && frames[first] == IN_LIBC)
        first++;
    if (search->in_handler)
        return "is in a signal handler";
    for (size_t i = first; i < end; i++) {
        if (frames[i] == IN_LOADER)
            return "is in the loader, or in a constructor";
        if (frames[i] == IN_ALLOCATOR || (frames[i] == IN_ALLOCATOR_HOST && !waits))
            return "may be in its allocator";
    }
    for (size_t i = first; i < end; i++) {
        if (frames[i] == IN_LIBC)
            return "is at work in libc, or has been called back by it";
        whole &= frames[i] != UNKNOWN;
    }
    if (!whole || end == search->frames.count || first == end)
        return "has a stack that cannot be unwound";
    return has_stack_room(search) ? NULL : "has too little stack, or is in a coroutine";
}

static struct nsp_error *call_if_safe(struct nsp_pause *pause)
{
    struct search *search = pause->context;
    search->thread = pause->threads.items;
    const char *obstacle = find_obstacle(search);
    search->obstacle = search->obstacle && pause->only != pause->pid ? search->obstacle : obstacle;
    if (obstacle)
        return NULL;
    search->done = true;
    struct nsp_tracee tracee;
    struct nsp_error *err =
        nsp_tracee_adopt(&tracee, pause, search->call->memory, &search->target.maps,
                         nsp_thread_is_confined(pause->only));
    if (err)
        return err;
    alarm(0); /* Once the call is under way, the thread has no way back without us. */
    err = nsp_tracee_borrow(&tracee);
    if (!err)
        err = search->call->work(&tracee, search->call->context);
    nsp_error_destroy(nsp_tracee_restore(&tracee)); /* Fails only if it has been killed. */
    return err;
}

static struct nsp_error *try_threads(struct search *search)
{
    pid_t pid = search->call->pid;
    NSP_AUTO_VECTOR struct nsp_pids tids = {0};
    nsp_proc_list(pid, &tids);
    NSP_TRY(nsp_maps_read(search->target.pid, &search->target.maps));
    NSP_EACH (tid, &tids) {
        struct nsp_pause pause = {
            .pid = pid, .only = *tid, .work = call_if_safe, .context = search};
        struct nsp_error *err = nsp_pause_run(&pause);
        if (search->done || (err && err->code != ESRCH))
            return err;
        nsp_error_destroy(err);
    }
    return NULL;
}

struct nsp_error *nsp_call_at_safe_point(const struct nsp_safe_call *call)
{
    pid_t alive = nsp_proc_live_thread(call->pid);
    struct search search = {
        .call = call, .target = {.pid = alive}, .loader = nsp_proc_auxiliary(alive, AT_BASE)};
    struct nsp_error *err = NULL;
    uint64_t start = nsp_instant_now().ns;
    while (!(err = try_threads(&search)) && !search.done &&
           nsp_instant_now().ns - start < PATIENCE_NS)
        usleep(NAP_US);
    nsp_target_deinit(&search.target);
    NSP_RELEASE(&search.frames);
    if (err || search.done)
        return err;
    return nsp_error_create("no thread came to a point where it can safely call dlopen: the first "
                            "%s",
                            search.obstacle ? search.obstacle : "has ended");
}
