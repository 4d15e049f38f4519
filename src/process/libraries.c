#include "process/libraries.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/wait.h>

#define LOADER "/lib64/ld-linux-x86-64.so.2"

/* `NAME => PATH (ADDRESS)`, or `PATH (ADDRESS)` */
static void take_line(char *line, struct nsp_strings *libraries)
{
    char *arrow = strstr(line, " => ");
    char *path = arrow ? arrow + strlen(" => ") : line + strspn(line, "\t");
    char *address = strrchr(path, '(');
    if (!address || address == path || !strchr(path, '/'))
        return;
    address[-1] = '\0';
    char *real = realpath(path, NULL);
    if (real)
        NSP_PUSH(libraries, real);
}

/* Unlike --list, this variable makes the loader go on past a library that is missing. */
static int start_loader(const char *path, int output, pid_t *loader)
{
    NSP_AUTO_VECTOR struct nsp_strings environment = {0};
    for (char **variable = environ; *variable; variable++)
        NSP_PUSH(&environment, *variable);
    NSP_PUSH(&environment, "LD_TRACE_LOADED_OBJECTS=1");
    NSP_PUSH(&environment, NULL);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    int code = posix_spawn(loader, LOADER, &actions, NULL, (char *[]){LOADER, (char *)path, NULL},
                           environment.items);
    posix_spawn_file_actions_destroy(&actions);
    return code;
}

struct nsp_error *nsp_libraries_find(const char *path, struct nsp_strings *libraries)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return nsp_error_system(errno, "pipe");
    pid_t loader = 0;
    int code = start_loader(path, ends[1], &loader);
    close(ends[1]);
    FILE *output = code ? NULL : fdopen(ends[0], "r");
    if (!output) {
        code = code ? code : errno;
        close(ends[0]);
        return nsp_error_system(code, "cannot ask " LOADER " for the libraries of %s", path);
    }
    NSP_AUTO_FREE char *line = NULL;
    for (size_t capacity = 0; getline(&line, &capacity, output) > 0;)
        take_line(line, libraries);
    fclose(output);
    int status = 0;
    waitpid(loader, &status, 0);
    return status ? nsp_error_create(LOADER " cannot list the libraries of %s", path) : NULL;
}
