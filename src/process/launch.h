/* Starts a command as a shell would, with everything that we inherited, and holds it at its exec.
 */
#pragma once

#include <sys/types.h>

#include "base/error.h"

/* On success the child waits for nsp_tracee_init. If the exec itself failed, `*status` is what a
 * shell would exit with: 127 or 126. */
struct nsp_error *nsp_launch(char *const *command, pid_t *pid, int *status);

/* The program that a bare name stands for, for the caller to free. Else NULL. */
char *nsp_find_in_path(const char *name);

/* Ends a launched child that has not run yet. */
void nsp_launch_cancel(pid_t pid);

/* Closes our copies of what the command inherited, except stderr, so that a pipe's other end sees
 * it close when the command closes it. */
void nsp_launch_drop_descriptors(void);
