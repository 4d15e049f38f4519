/* single_step OUT loader|OFFSET COMMAND...: steps the first thread of COMMAND, from its first
 * instruction or from that far past the program's entry point, and exits as it does. Writes
 * OUT.steps and OUT.registers, with a record for each instruction; OUT.maps, with the mappings at
 * the end; and OUT.vdso. */
#define _GNU_SOURCE 1
#include <Zydis/Zydis.h>

#include <elf.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

struct __attribute__((packed)) step {
    uint64_t address;
    uint8_t length;
    char kind; /* Branch, jump, call, the last two Indirect, return, far, or other. */
};

struct registers {
    uint64_t values[REG_RIP + 1]; /* In the order of a signal's context. */
    uint64_t is_repeated;         /* A string instruction, which traps once for each element. */
};

static void check(int holds, const char *what)
{
    if (holds)
        return;
    perror(what);
    exit(1);
}

static FILE *create(const char *prefix, const char *suffix)
{
    char path[4096];
    snprintf(path, sizeof path, "%s.%s", prefix, suffix);
    FILE *file = fopen(path, "w");
    check(file != NULL, path);
    return file;
}

static int open_proc(pid_t pid, const char *name)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/%s", pid, name);
    int fd = open(path, O_RDONLY);
    check(fd >= 0, path);
    return fd;
}

static struct step describe(int memory, uint64_t address)
{
    uint8_t bytes[ZYDIS_MAX_INSTRUCTION_LENGTH];
    ssize_t size = pread(memory, bytes, sizeof bytes, (off_t)address);
    ZydisDecoder decoder;
    ZydisDecodedInstruction insn;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    check(size > 0 &&
              ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(&decoder, NULL, bytes, size, &insn)),
          "decode");
    int direct = insn.raw.imm[0].is_relative;
    ZydisInstructionCategory category = insn.meta.category;
    const char *kind = category == ZYDIS_CATEGORY_COND_BR     ? "b"
                       : category == ZYDIS_CATEGORY_UNCOND_BR ? (direct ? "j" : "J")
                       : category == ZYDIS_CATEGORY_CALL      ? (direct ? "c" : "C")
                       : category == ZYDIS_CATEGORY_RET       ? "r"
                       : category == ZYDIS_CATEGORY_SYSCALL   ? "f"
                                                              : "o";
    return (struct step){address, insn.length, *kind};
}

static void save_mappings(pid_t pid, int memory, const char *prefix)
{
    FILE *maps = fdopen(open_proc(pid, "maps"), "r");
    FILE *copy = create(prefix, "maps"), *vdso = create(prefix, "vdso");
    for (char line[4200], bytes[1 << 16]; fgets(line, sizeof line, maps);) {
        fputs(line, copy);
        char *dash = NULL;
        uint64_t start = strtoull(line, &dash, 16), size = strtoull(dash + 1, NULL, 16) - start;
        if (strstr(line, "[vdso]")) {
            check(size <= sizeof bytes && pread(memory, bytes, size, (off_t)start) > 0, "vdso");
            fwrite(bytes, 1, size, vdso);
        }
    }
    check(!fclose(maps) && !fclose(copy) && !fclose(vdso), "close");
}

static int resume(pid_t pid, enum __ptrace_request how, long signal)
{
    int status = 0;
    check(!ptrace(how, pid, 0, signal) && waitpid(pid, &status, 0) == pid, "resume");
    return status;
}

static void run_past_entry(pid_t pid, uint64_t offset)
{
    int auxiliary = open_proc(pid, "auxv");
    Elf64_auxv_t item = {0};
    while (item.a_type != AT_ENTRY)
        check(read(auxiliary, &item, sizeof item) == sizeof item, "auxv");
    close(auxiliary);
    uint64_t address = item.a_un.a_val + offset;
    long code = ptrace(PTRACE_PEEKTEXT, pid, address, 0);
    ptrace(PTRACE_POKETEXT, pid, address, 0xccL);
    check(WSTOPSIG(resume(pid, PTRACE_CONT, 0)) == SIGTRAP, "breakpoint");
    ptrace(PTRACE_POKETEXT, pid, address, code);
    ptrace(PTRACE_POKEUSER, pid, offsetof(struct user, regs.rip), address);
}

static struct registers look(pid_t pid)
{
    struct user_regs_struct r;
    check(!ptrace(PTRACE_GETREGS, pid, 0, &r), "registers");
    return (struct registers){{r.r8, r.r9, r.r10, r.r11, r.r12, r.r13, r.r14, r.r15, r.rdi, r.rsi,
                               r.rbp, r.rbx, r.rdx, r.rax, r.rcx, r.rsp, r.rip},
                              false};
}

/* Whether the instruction itself raised the signal, which otherwise came before it. */
static bool has_faulted(pid_t pid)
{
    siginfo_t info;
    check(!ptrace(PTRACE_GETSIGINFO, pid, 0, &info), "signal");
    return info.si_code > 0 && info.si_signo != SIGCHLD;
}

static void step_until_exit(pid_t pid, int memory, const char *prefix)
{
    FILE *steps = create(prefix, "steps"), *states = create(prefix, "registers");
    struct registers before = look(pid);
    for (int status = 0, signal = 0; status >> 16 != PTRACE_EVENT_EXIT;) {
        struct step step = describe(memory, before.values[REG_RIP]);
        bool enters_handler = signal;
        status = resume(pid, PTRACE_SINGLESTEP, signal);
        signal = WSTOPSIG(status) == SIGTRAP ? 0 : WSTOPSIG(status);
        struct registers after = look(pid);
        if (!signal && !enters_handler && step.kind == 'o' &&
            after.values[REG_RIP] == step.address) {
            before.is_repeated = true;
            continue;
        }
        if (!enters_handler && (!signal || has_faulted(pid))) {
            fwrite(&step, sizeof step, 1, steps);
            fwrite(&before, sizeof before, 1, states);
        }
        before = after;
    }
    check(!fclose(steps) && !fclose(states), "close");
}

int main(int argc, char **argv)
{
    check(argc > 3, "usage");
    cpu_set_t one; /* Handing over is far quicker on one CPU. */
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    sched_setaffinity(0, sizeof one, &one);
    pid_t pid = fork();
    if (!pid) {
        ptrace(PTRACE_TRACEME, 0, 0, 0);
        execvp(argv[3], argv + 3);
        _exit(127);
    }
    int status = 0;
    check(waitpid(pid, &status, 0) == pid && WIFSTOPPED(status), argv[3]);
    ptrace(PTRACE_SETOPTIONS, pid, 0, PTRACE_O_TRACEEXIT | PTRACE_O_EXITKILL);
    int memory = open_proc(pid, "mem");
    if (strcmp(argv[2], "loader") != 0)
        run_past_entry(pid, strtoull(argv[2], NULL, 0));
    step_until_exit(pid, memory, argv[1]);
    save_mappings(pid, memory, argv[1]);
    status = resume(pid, PTRACE_CONT, 0);
    return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}
