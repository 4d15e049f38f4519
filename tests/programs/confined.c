/* A program that takes away from itself something that a tracer might rely on. */
#include "program.h"

#include <asm/prctl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

BUSY_FUNCTION(before)
BUSY_FUNCTION(after)

TRACED void work(long calls)
{
    REPEAT (calls)
        after();
    REQUIRE(write(STDOUT_FILENO, "worked\n", 7) == 7);
}

/* Gives the listed system calls one verdict, and all others another. */
TRACED void install_filter(const int *numbers, size_t count, uint32_t listed, uint32_t others)
{
    struct sock_filter code[32] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr))};
    for (size_t i = 0; i < count; i++)
        code[i + 1] = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ, numbers[i], count - i, 0);
    code[count + 1] = (struct sock_filter)BPF_STMT(BPF_RET, others);
    code[count + 2] = (struct sock_filter)BPF_STMT(BPF_RET, listed);
    struct sock_fprog filter = {(unsigned short)(count + 3), code};
    before();
    REQUIRE(!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
    REQUIRE(!syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &filter));
}

#define ALLOW_ONLY(...)                                                                            \
    install_filter((int[]){__VA_ARGS__}, LENGTH(((int[]){__VA_ARGS__})), SECCOMP_RET_ALLOW,        \
                   SECCOMP_RET_KILL_PROCESS)
#define FORBID(...)                                                                                \
    install_filter((int[]){__VA_ARGS__}, LENGTH(((int[]){__VA_ARGS__})), SECCOMP_RET_KILL_PROCESS, \
                   SECCOMP_RET_ALLOW)

TRACED void only_write(void)
{
    ALLOW_ONLY(SYS_write, SYS_exit_group);
    work(2000000);
}

TRACED void *work_in_thread(void *unused)
{
    work(5000);
    return unused;
}

TRACED void thread_under_filter(void)
{
    pthread_t thread;
    FORBID(SYS_getpid, SYS_gettid, SYS_getppid, SYS_prctl);
    REQUIRE(!pthread_create(&thread, NULL, work_in_thread, NULL));
    pthread_join(thread, NULL);
}

TRACED void fork_under_filter(void)
{
    ALLOW_ONLY(SYS_write, SYS_exit_group, SYS_fork, SYS_wait4);
    pid_t child = (pid_t)syscall(SYS_fork);
    if (child)
        REQUIRE(reap(child) == 0);
    else
        work(5000);
}

TRACED void execed(void)
{
    work(5000);
}

INLINED void exec_self(void)
{
    execl(arguments[0], arguments[0], "execed", NULL);
}

TRACED void exec_under_filter(void)
{
    FORBID(SYS_socket, SYS_ptrace);
    exec_self();
}

/* The filter forbids what a tracer would have the new program do, and the program never does. */
TRACED void exec_under_hostile_filter(void)
{
    FORBID(SYS_madvise, SYS_memfd_create, SYS_recvmsg, SYS_pidfd_open, SYS_getppid);
    exec_self();
}

TRACED void strict_mode(void)
{
    before();
    if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT)) /* Refused under a container's own filter. */
        puts("refused");
    work(5000);
    syscall(SYS_exit, 0);
}

TRACED void no_clock(void)
{
    before();
    REQUIRE(!prctl(PR_SET_TSC, PR_TSC_SIGSEGV));
    work(5000);
}

TRACED void own_gs_base(void)
{
    static char block[4096];
    char *base = NULL;
    before();
    REQUIRE(!syscall(SYS_arch_prctl, ARCH_SET_GS, block));
    work(5000);
    REQUIRE(!syscall(SYS_arch_prctl, ARCH_GET_GS, &base) && base == block);
    REPEAT ((long)sizeof block)
        REQUIRE(!block[repeat]);
}

TRACED void undumpable(void)
{
    before();
    REQUIRE(!prctl(PR_SET_DUMPABLE, 0));
    work(5000);
}

TRACED void exec_with_few_descriptors(void)
{
    before();
    REQUIRE(!setrlimit(RLIMIT_NOFILE, &(struct rlimit){4, 4}));
    exec_self();
}

TRACED void exec_with_little_memory(void)
{
    before();
    REQUIRE(!setrlimit(RLIMIT_AS, &(struct rlimit){32 << 20, 32 << 20}));
    exec_self();
}

MAIN(SCENARIO(only_write), SCENARIO(thread_under_filter), SCENARIO(fork_under_filter),
     SCENARIO(execed), SCENARIO(exec_under_filter), SCENARIO(exec_under_hostile_filter),
     SCENARIO(strict_mode), SCENARIO(no_clock), SCENARIO(own_gs_base), SCENARIO(undumpable),
     SCENARIO(exec_with_few_descriptors), SCENARIO(exec_with_little_memory))
