/* The arguments of a program that is stopped at its exec. */
#pragma once

#include "process/tracee.h"

/* Makes `argument` the first after the program's name. /proc/PID/cmdline stays as it was. The
 * tracee's stack pointer changes, so its registers must be stored afterwards. */
struct nsp_error *nsp_tracee_insert_argument(struct nsp_tracee *tracee, const char *argument);
