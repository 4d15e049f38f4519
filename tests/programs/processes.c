/* Starts processes in every way. Each calls parent_work and child_work a known number of times, and
 * each new program is this one, running `execed`. */
#include "signals.h"

#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/syscall.h>

BUSY_FUNCTION(parent_work)
BUSY_FUNCTION(child_work)
BUSY_FUNCTION(execed_work)
BUSY_FUNCTION(background_work)

#define EXECED_COMMAND ((char *[]){arguments[0], "execed", NULL})

TRACED void execed(void)
{
    REPEAT (7)
        execed_work();
    puts("execed");
}

TRACED void be_parent(void)
{
    REPEAT (10)
        parent_work();
}

TRACED void be_child(void)
{
    REPEAT (1000)
        child_work();
}

INLINED void finish_fork(pid_t child)
{
    if (!child) {
        be_child();
        _exit(0);
    }
    be_parent();
    REQUIRE(reap(child) == 0);
}

INLINED void exec_self(void)
{
    execv(arguments[0], EXECED_COMMAND);
    _exit(71);
}

TRACED void plain_fork(void)
{
    finish_fork(fork());
}

TRACED void fork_by_syscall_function(void)
{
    finish_fork((pid_t)syscall(SYS_fork));
}

TRACED void fork_by_instruction(void)
{
    long result = SYS_fork;
    __asm__ volatile("syscall" : "+a"(result) : : "rcx", "r11", "memory");
    finish_fork((pid_t)result);
}

TRACED void fork_by_clone3(void)
{
    uint64_t request[8] = {[4] = SIGCHLD};
    long result = syscall(SYS_clone3, request, sizeof request);
    finish_fork(result < 0 ? fork() : (pid_t)result); /* Some containers refuse clone3. */
}

/* No patcher has seen this system call instruction. */
TRACED void fork_from_generated_code(void)
{
    static const uint8_t code[] = {0xb8, SYS_fork, 0, 0, 0, 0x0f, 0x05, 0xc3};
    void *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(page, code, sizeof code);
    REQUIRE(!mprotect(page, 4096, PROT_READ | PROT_EXEC));
    finish_fork(((pid_t(*)(void))page)());
}

TRACED void fork_and_leave_at_once(void)
{
    be_parent();
    if (!fork()) {
        sleep_ms(50);
        be_child();
    }
}

TRACED void daemonize(void)
{
    be_parent();
    REQUIRE(!daemon(0, 0));
    sleep_ms(50);
    be_child();
}

TRACED void daemon_that_execs(void)
{
    be_parent();
    REQUIRE(!daemon(1, 1));
    sleep_ms(50);
    for (int fd = 3; fd < 1024; fd++)
        close(fd);
    exec_self();
}

TRACED void split(int levels)
{
    if (!levels) {
        child_work();
        return;
    }
    pid_t parent = getpid(), child = fork();
    split(levels - 1);
    if (getpid() == parent)
        REQUIRE(reap(child) == 0);
}

TRACED void fork_tree(void)
{
    split(6);
}

static volatile bool finished;

TRACED void *work_in_background(void *unused)
{
    while (!finished) {
        REPEAT (100)
            background_work();
        sched_yield();
    }
    return unused;
}

INLINED pthread_t start_thread(void *(*body)(void *))
{
    pthread_t thread;
    REQUIRE(!pthread_create(&thread, NULL, body, NULL));
    return thread;
}

TRACED void *fork_here(void *unused)
{
    plain_fork();
    return unused;
}

TRACED void fork_among_threads(void)
{
    pthread_t busy = start_thread(work_in_background);
    pthread_join(start_thread(fork_here), NULL);
    finished = true;
    pthread_join(busy, NULL);
}

static volatile pid_t forked = -1;

TRACED void fork_at_step(int number)
{
    if (number == SIGTRAP && forked && (forked = fork()))
        REQUIRE(reap(forked) == 0);
}

/* Each child returns from the handler into the hook that its parent was in. */
TRACED void fork_inside_hooks(void)
{
    on_signal(SIGTRAP, fork_at_step, 0);
    START_STEPPING();
    background_work();
    STOP_STEPPING();
    if (!forked) {
        be_child();
        _exit(0);
    }
    be_parent();
}

TRACED void vfork_and_exit(void)
{
    pid_t child = vfork(); // NOLINT(clang-analyzer-security.insecureAPI.vfork)
    finish_fork(child);    // NOLINT(clang-analyzer-unix.Vfork)
}

TRACED void vfork_and_exec(void)
{
    pid_t child = vfork(); // NOLINT(clang-analyzer-security.insecureAPI.vfork)
    if (!child)
        exec_self(); // NOLINT(clang-analyzer-unix.Vfork)
    finish_fork(child);
}

TRACED void fork_and_exec(void)
{
    pid_t child = fork();
    if (!child)
        exec_self();
    finish_fork(child);
}

INLINED int spawn(const char *path, pid_t *child)
{
    return posix_spawn(child, path, NULL, NULL, EXECED_COMMAND, environ);
}

TRACED void spawn_after_failure(void)
{
    pid_t child = 0;
    REQUIRE(spawn("/dev/null", &child) == EACCES);
    REQUIRE(spawn(arguments[0], &child) == 0);
    finish_fork(child);
}

TRACED void *spawn_several(void *unused)
{
    REPEAT (5) {
        pid_t child = 0;
        REQUIRE(spawn(arguments[0], &child) == 0 && reap(child) == 0);
    }
    return unused;
}

TRACED void spawn_from_many_threads(void)
{
    pthread_t threads[4];
    REPEAT (4)
        threads[repeat] = start_thread(spawn_several);
    REPEAT (4)
        pthread_join(threads[repeat], NULL);
}

TRACED void through_shell(void)
{
    char line[20];
    setenv("SELF", arguments[0], 1);
    FILE *output = popen("\"$SELF\" execed | cat", "r");
    REQUIRE(output && fgets(line, sizeof line, output) && pclose(output) == 0);
    be_parent();
}

TRACED void exec_after_failures(void)
{
    close(open("empty", O_CREAT | O_WRONLY, 0700));
    REQUIRE(execv("missing", arguments) < 0 && errno == ENOENT);
    REQUIRE(execv("/dev/null", arguments) < 0 && errno == EACCES);
    REQUIRE(execv("empty", arguments) < 0 && errno == ENOEXEC);
    REQUIRE(syscall(SYS_execve, 1L, arguments, environ) < 0 && errno == EFAULT);
    be_parent();
    exec_self();
}

TRACED void *exec_here(void *unused)
{
    be_parent();
    exec_self();
    return unused;
}

TRACED void exec_from_thread(void)
{
    start_thread(work_in_background);
    pthread_join(start_thread(exec_here), NULL);
}

TRACED void *exec_once_alone(void *unused)
{
    sleep_ms(30);
    return exec_here(unused);
}

TRACED void exec_after_main_thread_ended(void)
{
    start_thread(exec_once_alone);
    pthread_exit(NULL);
}

TRACED void exec_descriptor(void)
{
    be_parent();
    fexecve(open(arguments[0], O_RDONLY | O_CLOEXEC), EXECED_COMMAND, environ);
}

TRACED void exec_from_memory(void)
{
    int original = open(arguments[0], O_RDONLY);
    int copy = memfd_create("copy", MFD_CLOEXEC);
    while (sendfile(copy, original, NULL, 1 << 20) > 0)
        continue;
    be_parent();
    fexecve(copy, EXECED_COMMAND, environ);
}

TRACED void exec_with_signals_blocked(void)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    raise(SIGTRAP);
    be_parent();
    exec_self();
}

/* Runs the command that follows. */
TRACED void launch(void)
{
    pid_t child = 0;
    be_parent();
    REQUIRE(!posix_spawn(&child, arguments[2], NULL, NULL, arguments + 2, environ));
    exit(reap(child));
}

/* Tracing must not turn a stop into anything else. */
TRACED void stop_and_continue(void)
{
    int status = 0;
    pid_t child = fork();
    if (!child) {
        raise(SIGSTOP);
        exec_self();
    }
    REQUIRE(waitpid(child, &status, WUNTRACED) == child && WIFSTOPPED(status));
    kill(child, SIGCONT);
    finish_fork(child);
}

TRACED void new_pid_namespace(void)
{
    REQUIRE(!unshare(CLONE_NEWUSER | CLONE_NEWPID));
    pid_t child = fork();
    if (!child) {
        REQUIRE(getpid() == 1);
        be_child();
        fork_and_exec();
        _exit(0);
    }
    REQUIRE(reap(child) == 0);
}

MAIN(SCENARIO(execed), SCENARIO(plain_fork), SCENARIO(fork_by_syscall_function),
     SCENARIO(fork_by_instruction), SCENARIO(fork_by_clone3), SCENARIO(fork_from_generated_code),
     SCENARIO(fork_and_leave_at_once), SCENARIO(daemonize), SCENARIO(daemon_that_execs),
     SCENARIO(fork_tree), SCENARIO(fork_among_threads), SCENARIO(fork_inside_hooks),
     SCENARIO(vfork_and_exit), SCENARIO(vfork_and_exec), SCENARIO(fork_and_exec),
     SCENARIO(spawn_after_failure), SCENARIO(spawn_from_many_threads), SCENARIO(through_shell),
     SCENARIO(exec_after_failures), SCENARIO(exec_from_thread),
     SCENARIO(exec_after_main_thread_ended), SCENARIO(exec_descriptor), SCENARIO(exec_from_memory),
     SCENARIO(exec_with_signals_blocked), SCENARIO(launch), SCENARIO(stop_and_continue),
     SCENARIO(new_pid_namespace))
