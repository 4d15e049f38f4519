#include "process/calls.h"

#include <elf.h>
#include <errno.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "process/memory.h"

enum {
    LARGEST_VECTOR_STATE = 65536,
    DIRECTION_FLAG = 0x400
};

/* Runs from `registers` to the system call at `address`, with that stack pointer unless it is 0,
 * and leaves in them what it had there. */
static struct nsp_error *run(struct nsp_tracee *tracee, struct user_regs_struct *registers,
                             uint64_t address, uint64_t stack)
{
    NSP_TRY(nsp_tracee_transfer(tracee, PTRACE_SETREGS, registers));
    do {
        NSP_TRY(nsp_tracee_run_to_syscall_stop(tracee));
        NSP_TRY(nsp_tracee_transfer(tracee, PTRACE_GETREGS, registers));
    } while (registers->rip != address + NSP_SYSCALL_SIZE || (stack && registers->rsp != stack));
    /* A seccomp filter may refuse a call that is cancelled, but not one that the loader makes. */
    struct user_regs_struct harmless = *registers;
    harmless.orig_rax = SYS_close;
    harmless.rdi = UINT32_MAX;
    NSP_TRY(nsp_tracee_transfer(tracee, PTRACE_SETREGS, &harmless));
    NSP_TRY(nsp_tracee_run_to_syscall_stop(tracee));
    registers->rax = registers->orig_rax;
    registers->orig_rax = UINT64_MAX;
    registers->rip = address;
    return NULL;
}

static struct nsp_error *run_blocked(struct nsp_tracee *tracee, struct user_regs_struct *registers,
                                     uint64_t address, uint64_t stack)
{
    uint64_t mask = 0;
    uint64_t all = UINT64_MAX;
    if (ptrace(PTRACE_GETSIGMASK, tracee->pid, sizeof mask, &mask) < 0 ||
        ptrace(PTRACE_SETSIGMASK, tracee->pid, sizeof all, &all) < 0)
        return nsp_error_system(errno, "ptrace");
    struct nsp_error *err = run(tracee, registers, address, stack);
    ptrace(PTRACE_SETSIGMASK, tracee->pid, sizeof mask, &mask);
    return err;
}

struct nsp_error *nsp_tracee_run_to(struct nsp_tracee *tracee, uint64_t address)
{
    uint8_t code[NSP_SYSCALL_SIZE];
    NSP_TRY(nsp_memory_read(tracee->memory, address, code, sizeof code));
    NSP_TRY(nsp_memory_write(tracee->memory, address, NSP_SYSCALL_CODE, sizeof code));
    struct nsp_error *err = run_blocked(tracee, &tracee->registers, address, 0);
    nsp_error_destroy(nsp_memory_write(tracee->memory, address, code, sizeof code));
    return err ? err : nsp_tracee_store_registers(tracee);
}

struct nsp_error *nsp_tracee_call(struct nsp_tracee *tracee, const struct nsp_foreign_call *call,
                                  uint64_t *result)
{
    NSP_CLEANUP(nsp_maps_deinit) struct nsp_maps maps = {0};
    NSP_TRY(nsp_maps_read(tracee->pid, &maps));
    uint64_t end = nsp_find_syscall(tracee->memory, &maps); /* For the function to return to. */
    if (!end)
        return nsp_error_create("it has no vDSO");
    struct user_regs_struct registers = tracee->registers;
    size_t size = call->text ? strlen(call->text) + 1 : 0;
    uint64_t stack = nsp_stack_room(registers.rsp, size);
    registers.rsp = stack - sizeof end;
    registers.rip = call->function;
    registers.rdi = call->text ? stack : call->arguments[0];
    registers.rsi = call->arguments[1];
    registers.rdx = call->arguments[2];
    registers.rax = 0;
    registers.orig_rax = UINT64_MAX; /* No system call is to be restarted. */
    registers.eflags &= ~(uint64_t)DIRECTION_FLAG;
    NSP_TRY(nsp_memory_write(tracee->memory, stack, call->text, size));
    NSP_TRY(nsp_memory_write(tracee->memory, registers.rsp, &end, sizeof end));
    NSP_AUTO_FREE void *state = nsp_alloc(LARGEST_VECTOR_STATE, 1);
    struct iovec vectors = {state, LARGEST_VECTOR_STATE};
    if (ptrace(PTRACE_GETREGSET, tracee->pid, NT_X86_XSTATE, &vectors) < 0)
        return nsp_error_system(errno, "ptrace");
    struct nsp_error *err = run_blocked(tracee, &registers, end, stack);
    *result = registers.rax;
    ptrace(PTRACE_SETREGSET, tracee->pid, NT_X86_XSTATE, &vectors);
    return err ? err : nsp_tracee_store_registers(tracee);
}
