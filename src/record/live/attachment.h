/* The main thread's loop for a process that was running already. */
#pragma once

#include "record/drain/drain.h"
#include "trace/output.h"

/* Attaches, and detaches once --duration has passed, a signal asks for it, or the process has
 * ended. Sets `*end` to the step at which tracing stopped. Confirms `output` once attached. */
struct nsp_error *nsp_attend(struct nsp_session *session, struct nsp_drain *drain,
                             struct nsp_output_trial *output, uint64_t *end);
