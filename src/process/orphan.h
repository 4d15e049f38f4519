/* Starts a program that is not our child: no SIGCHLD comes of it, and no `wait` finds it. */
#pragma once

#include "base/error.h"

/* `command` is as for execvp. The program inherits what a child would, and `descriptor` too. */
struct nsp_error *nsp_orphan_start(char *const *command, int descriptor);
