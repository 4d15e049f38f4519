/* single_step OUT LIMIT COMMAND...: steps the first thread of COMMAND, until it exits or has run
 * LIMIT instructions. Writes OUT.steps, with an address, a length and a kind for each instruction;
 * OUT.maps, with the mappings at the end; and OUT.vdso. */
#define _GNU_SOURCE 1
#include <Zydis/Zydis.h>

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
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
    int status = 0, signal = 0;
    check(waitpid(pid, &status, 0) == pid && WIFSTOPPED(status), argv[3]);
    ptrace(PTRACE_SETOPTIONS, pid, 0, PTRACE_O_TRACEEXIT | PTRACE_O_EXITKILL);
    int memory = open_proc(pid, "mem");
    FILE *steps = create(argv[1], "steps");
    struct step last = {0};
    for (long left = strtol(argv[2], NULL, 10); left && status >> 16 != PTRACE_EVENT_EXIT;) {
        struct step step =
            describe(memory, ptrace(PTRACE_PEEKUSER, pid, offsetof(struct user, regs.rip), 0));
        ptrace(PTRACE_SINGLESTEP, pid, 0, signal);
        check(waitpid(pid, &status, 0) == pid && WIFSTOPPED(status), "step");
        int delivered = signal;
        signal = WSTOPSIG(status) == SIGTRAP ? 0 : WSTOPSIG(status);
        /* A signal's arrival and its delivery run nothing, and a string instruction repeats. */
        if (signal || delivered || (step.address == last.address && step.kind == 'o'))
            continue;
        fwrite(&step, sizeof step, 1, steps);
        last = step;
        left--;
    }
    save_mappings(pid, memory, argv[1]);
    return fclose(steps) != 0;
}
