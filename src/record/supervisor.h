/* The main thread's loop: answers requests from traced threads, collects processes that end, and
 * passes on signals. */
#pragma once

#include "process/procfs.h"
#include "record/drain.h"

/* Starts the launched process `root`, and returns when the recording is over: with its status as a
 * shell gives it, or -1 if it has not ended. `strangers` are children that we had before. */
int nsp_supervise(struct nsp_session *session, struct nsp_drain *drain, pid_t root,
                  const struct nsp_pids *strangers);

/* Appends our children's ids. */
void nsp_list_children(struct nsp_pids *children);
