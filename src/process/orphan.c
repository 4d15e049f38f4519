#include "process/orphan.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <sys/auxv.h>
#include <sys/wait.h>

#include "process/privileges.h"

enum {
    STACK_BYTES = 256 * 1024
};

struct birth {
    char *const *command;
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    int code;
};

/* Runs in our memory while we stand still, and ends with no signal to us. ASan does not know its
 * stack. */
__attribute__((no_sanitize_address)) static int give_birth(void *context)
{
    struct birth *birth = context;
    pid_t child = 0;
    birth->code = posix_spawnp(&child, birth->command[0], &birth->actions, &birth->attributes,
                               birth->command, environ);
    return 0;
}

struct nsp_error *nsp_orphan_start(char *const *command, int descriptor)
{
    if (getauxval(AT_SECURE)) /* Its user would choose what runs, by PATH or by a hard link. */
        return nsp_error_create("this program cannot start a recorder: " NSP_IS_PRIVILEGED);
    struct birth birth = {.command = command, .code = EINTR};
    sigset_t all;
    sigset_t mask;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &mask); /* No handler may run in the parent. */
    posix_spawnattr_init(&birth.attributes);
    posix_spawnattr_setsigmask(&birth.attributes, &mask);
    posix_spawnattr_setflags(&birth.attributes, POSIX_SPAWN_SETSIGMASK);
    posix_spawn_file_actions_init(&birth.actions);
    /* Onto itself, that only clears close-on-exec. */
    posix_spawn_file_actions_adddup2(&birth.actions, descriptor, descriptor);

    NSP_AUTO_FREE char *stack = nsp_resize(NULL, STACK_BYTES, 1);
    pid_t parent = clone(give_birth, stack + STACK_BYTES, CLONE_VM | CLONE_VFORK, &birth);
    if (parent < 0)
        birth.code = errno;
    else
        waitpid(parent, NULL, __WCLONE);
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
    posix_spawn_file_actions_destroy(&birth.actions);
    posix_spawnattr_destroy(&birth.attributes);
    return birth.code ? nsp_error_system(birth.code, "cannot run %s", command[0]) : NULL;
}
