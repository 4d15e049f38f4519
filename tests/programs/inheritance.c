/* Prints what a process inherits; with an argument, then execs itself to print it again. */
#include "program.h"

#include <fcntl.h>
#include <sys/personality.h>
#include <sys/prctl.h>

TRACED void print_lines(const char *path, const char *const *prefixes)
{
    char line[256];
    FILE *file = fopen(path, "r");
    REQUIRE(file);
    while (fgets(line, sizeof line, file))
        for (const char *const *prefix = prefixes; *prefix; prefix++)
            if (!strncmp(line, *prefix, strlen(*prefix)))
                fputs(line, stdout);
    fclose(file);
}

int main(int argc, char **argv)
{
    char directory[4096];
    int subreaper = 0, death_signal = 0;
    printf("errno %d\n", errno);
    for (int fd = 0; fd < 1024; fd++)
        if (fcntl(fd, F_GETFD) >= 0)
            printf("descriptor %d: %x %x\n", fd, fcntl(fd, F_GETFD), fcntl(fd, F_GETFL));
    for (int i = 0; i < argc; i++)
        printf("argument [%s]\n", argv[i]);
    for (char **variable = environ; *variable; variable++)
        puts(*variable);
    print_lines("/proc/self/status",
                (const char *[]){"Name", "Umask", "TracerPid", "Threads", "SigPnd", "ShdPnd",
                                 "SigBlk", "SigIgn", "SigCgt", "NoNewPrivs", "Cpus_allowed", NULL});
    print_lines("/proc/self/limits", (const char *[]){"Max", NULL});
    prctl(PR_GET_CHILD_SUBREAPER, &subreaper);
    prctl(PR_GET_PDEATHSIG, &death_signal);
    printf("%s %d %d %d %x\n", getcwd(directory, sizeof directory), subreaper, death_signal,
           nice(0), personality(0xffffffff));
    REQUIRE(wait(NULL) < 0 && errno == ECHILD);
    fflush(stdout);
    if (argc > 1)
        execl(argv[0], "renamed", NULL);
    return 0;
}
