/* stepper loader|OFFSET FILE COMMAND...
 *
 * Single-steps a command's first thread, from its first instruction or from that far past the
 * program's entry point, and writes a struct step to FILE for each instruction. Exits as the
 * command does. */
#include "program.h"

#include <elf.h>
#include <sched.h>
#include <signal.h>
#include <stddef.h>
#include <sys/ptrace.h>
#include <sys/user.h>

struct step {
    uint64_t registers[17]; /* In the order of a signal's context, which ends with rip. */
    uint64_t is_repeated;   /* A string instruction, which traps once for each element. */
};

static pid_t child;

static int resume(enum __ptrace_request how, long signal)
{
    int status = 0;
    REQUIRE(ptrace(how, child, 0, signal) == 0 && waitpid(child, &status, 0) == child);
    return status;
}

static uint64_t entry_point(void)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/auxv", child);
    FILE *file = fopen(path, "r");
    REQUIRE(file);
    Elf64_auxv_t item = {0};
    while (item.a_type != AT_ENTRY)
        REQUIRE(fread(&item, sizeof item, 1, file) == 1);
    fclose(file);
    return item.a_un.a_val;
}

static void run_to(uint64_t address)
{
    long code = ptrace(PTRACE_PEEKTEXT, child, address, 0);
    REQUIRE(ptrace(PTRACE_POKETEXT, child, address, 0xccL) == 0);
    REQUIRE(WSTOPSIG(resume(PTRACE_CONT, 0)) == SIGTRAP);
    REQUIRE(ptrace(PTRACE_POKETEXT, child, address, code) == 0);
    REQUIRE(ptrace(PTRACE_POKEUSER, child, offsetof(struct user, regs.rip), address) == 0);
}

static struct step look(void)
{
    struct user_regs_struct r;
    REQUIRE(ptrace(PTRACE_GETREGS, child, 0, &r) == 0);
    return (struct step){{r.r8, r.r9, r.r10, r.r11, r.r12, r.r13, r.r14, r.r15, r.rdi, r.rsi, r.rbp,
                          r.rbx, r.rdx, r.rax, r.rcx, r.rsp, r.rip},
                         false};
}

static bool is_string_instruction(uint64_t address)
{
    unsigned long code = (unsigned long)ptrace(PTRACE_PEEKTEXT, child, address, 0);
    while ((code & 0xfe) == 0xf2 || (code & 0xfe) == 0x66 || (code & 0xf0) == 0x40)
        code >>= 8;
    return (code & 0xff) >= 0xa4 && (code & 0xff) <= 0xaf;
}

/* Whether the instruction itself raised the signal, which otherwise came before it. */
static bool has_faulted(void)
{
    siginfo_t info;
    REQUIRE(ptrace(PTRACE_GETSIGINFO, child, 0, &info) == 0);
    return info.si_code > 0 && info.si_signo != SIGCHLD;
}

static int step_to_end(FILE *out)
{
    int signal = 0;
    for (struct step step = look();;) {
        bool enters_handler = signal;
        int status = resume(PTRACE_SINGLESTEP, signal);
        bool has_ended = !WIFSTOPPED(status);
        signal = has_ended || WSTOPSIG(status) == SIGTRAP ? 0 : WSTOPSIG(status);
        struct step next = has_ended ? (struct step){0} : look();
        uint64_t rip = step.registers[REG_RIP];
        if (!signal && next.registers[REG_RIP] == rip && is_string_instruction(rip)) {
            step.is_repeated = true;
            continue;
        }
        if (!enters_handler && (!signal || has_faulted()))
            REQUIRE(fwrite(&step, sizeof step, 1, out) == 1);
        if (has_ended)
            return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
        step = next;
    }
}

int main(int argc, char **argv)
{
    REQUIRE(argc > 3);
    FILE *out = fopen(argv[2], "we");
    REQUIRE(out);
    cpu_set_t one; /* Handing over is far quicker on one CPU. */
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    sched_setaffinity(0, sizeof one, &one);
    child = fork();
    if (!child) {
        REQUIRE(ptrace(PTRACE_TRACEME, 0, 0, 0) == 0);
        execv(argv[3], argv + 3);
        _exit(127);
    }
    REQUIRE(waitpid(child, NULL, 0) == child);
    if (strcmp(argv[1], "loader") != 0)
        run_to(entry_point() + strtoull(argv[1], NULL, 0));
    int status = step_to_end(out);
    REQUIRE(fclose(out) == 0);
    return status;
}
