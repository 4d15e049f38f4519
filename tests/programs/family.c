/* Starts children in each of the usual ways, and prints who is who to stderr. */
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

extern char **environ;

static void say(const char *role)
{
    fprintf(stderr, "process %s %d %d\n", role, getpid(), getppid());
}

__attribute__((noinline)) static int reap(pid_t child)
{
    int status = 0;
    waitpid(child, &status, 0);
    return status;
}

__attribute__((noinline)) static void be_child(char *self)
{
    say("child");
    pid_t grandchild = fork();
    if (!grandchild)
        execl(self, self, "two words", NULL);
    _exit(WEXITSTATUS(reap(grandchild)) + 1);
}

int main(int argc, char **argv)
{
    if (argc > 1) {
        say("execed");
        return 6;
    }
    say("root");
    pid_t child = fork();
    if (!child)
        be_child(argv[0]);
    printf("%d\n", reap(child));
    child = fork();
    if (!child) {
        say("victim");
        raise(SIGKILL);
    }
    printf("%d\n", reap(child));
    posix_spawnp(&child, "true", NULL, NULL, (char *[]){"true", NULL}, environ);
    printf("%d\n", reap(child));
    printf("%d\n", system("exit 3")); /* NOLINT(cert-env33-c) */
    return 0;
}
