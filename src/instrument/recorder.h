#pragma once

#include "instrument/options.h"

/* nsp_recorder_attach or nsp_recorder_launch, for options that name the process or the command, as
 * those of a command line do. `status` is -1 if there is none. */
struct nsp_error *nsp_recorder_run(struct nsp_options *options, int *status);
