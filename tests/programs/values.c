/* Passes values that are awkward to record. */
#include "signals.h"

#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <linux/userfaultfd.h>
#include <setjmp.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

enum {
    PAGE = 4096
};

TRACED const char *echo(const char *text)
{
    return text;
}

static char *map_pages(size_t count)
{
    char *pages =
        mmap(NULL, count * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(pages != MAP_FAILED);
    return pages;
}

TRACED void bad_pointers(void)
{
    char *pages = map_pages(4);
    char *guard = pages + (size_t)2 * PAGE;
    memset(pages, 'a', (size_t)2 * PAGE);
    REQUIRE(!mprotect(guard, PAGE, PROT_NONE) && !munmap(guard + PAGE, PAGE));
    errno = EDOM;
    echo(NULL);
    echo((const char *)1);
    echo((const char *)0x8000000000000000);
    echo((const char *)0xfffffffffffffffe);
    echo(guard);
    echo(guard + PAGE);
    echo(guard - 3);
    guard[-1] = '\0';
    echo(guard - 3);
    pages[PAGE + 2] = '\0';
    echo(pages + PAGE - 3);
    echo(pages + PAGE + 2 - 64);
    echo(pages + PAGE + 2 - 65);
    REQUIRE(errno == EDOM);
}

static void filter(unsigned call, unsigned action, unsigned otherwise)
{
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, action),
        BPF_STMT(BPF_RET | BPF_K, otherwise),
    };
    REQUIRE(!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
    REQUIRE(
        !prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){LENGTH(rules), rules}));
}

TRACED void confined(void)
{
    echo("before");
    filter(SYS_exit_group, SECCOMP_RET_ALLOW, SECCOMP_RET_KILL_PROCESS);
    echo("after");
}

TRACED void run_without_reads(void)
{
    filter(SYS_process_vm_readv, SECCOMP_RET_KILL_PROCESS, SECCOMP_RET_ALLOW);
    REQUIRE(!execv(arguments[2], arguments + 2));
}

/* Nobody serves the page, so a read of it would never end. */
TRACED void missing_page(void)
{
    char *page = map_pages(1);
    int faults = (int)syscall(SYS_userfaultfd, O_CLOEXEC);
    struct uffdio_register range = {{(uintptr_t)page, PAGE}, UFFDIO_REGISTER_MODE_MISSING, 0};
    if (faults < 0 || ioctl(faults, UFFDIO_API, &(struct uffdio_api){.api = UFFD_API}) ||
        ioctl(faults, UFFDIO_REGISTER, &range))
        puts("unavailable");
    echo(page);
    echo("present");
}

TRACED long mirror(long number, const char *parity, double half)
{
    (void)parity;
    (void)half;
    return -number;
}

INLINED void call_mirror(long number)
{
    REQUIRE(mirror(number, number % 2 ? "odd" : "even", (double)number / 2) == -number);
}

static volatile int alarms;
static sigjmp_buf restart;

TRACED void on_alarm(int number)
{
    (void)number;
    alarms = alarms + 1;
    call_mirror(alarms);
    if (alarms % 16 == 0)
        siglongjmp(restart, 1);
}

TRACED void interrupted(void)
{
    static long calls;
    if (!sigsetjmp(restart, 1)) {
        on_signal(SIGALRM, on_alarm, 0);
        setitimer(ITIMER_REAL, &(struct itimerval){{0, 40}, {0, 40}}, NULL);
    }
    while (alarms < 200 && calls < 30000)
        call_mirror(calls++);
    signal(SIGALRM, SIG_IGN);
}

TRACED void on_step(int number)
{
    call_mirror(number);
}

TRACED void stepped(void)
{
    on_signal(SIGTRAP, on_step, 0);
    START_STEPPING();
    REPEAT (8)
        call_mirror(repeat);
    STOP_STEPPING();
}

TRACED int twice(int number)
{
    return 2 * number;
}

TRACED int jump(int number)
{
    return twice(number + 1);
}

__attribute__((ms_abi)) TRACED int foreign(int first, int second)
{
    return first - second;
}

TRACED void conventions(void)
{
    REQUIRE(jump(20) == 42);
    REQUIRE(foreign(7, 3) == 4);
}

TRACED void in_child(void)
{
    pid_t child = fork();
    if (!child)
        _exit(!echo("child"));
    REQUIRE(reap(child) == 0);
}

TRACED void library(void)
{
    const char *volatile digits = "-12 drummers";
    REQUIRE(strtol(digits, NULL, 10) == -12);
    REQUIRE(strlen(digits) == 12);
}

MAIN(SCENARIO(bad_pointers), SCENARIO(confined), SCENARIO(run_without_reads),
     SCENARIO(missing_page), SCENARIO(interrupted), SCENARIO(stepped), SCENARIO(conventions),
     SCENARIO(in_child), SCENARIO(library))
