/* The main thread's loop: answers requests from traced threads, collects processes that end, and
 * passes on signals. */
#pragma once

#include "process/procfs.h"
#include "record/drain/drain.h"

struct nsp_supervision {
    struct nsp_drain *drain;
    pid_t root;                       /* Launched, and held. */
    const struct nsp_pids *strangers; /* Children that we had before. */
    /* Ends the drain, if --duration passes. The processes are then only waited for. */
    void (*finish)(void *context, uint64_t step);
    void *context;
};

/* Starts the root, and returns when all is over: with its status as a shell gives it, or -1 if it
 * has not ended. */
int nsp_supervise(struct nsp_session *session, const struct nsp_supervision *supervision);

/* Appends our children's ids. */
void nsp_list_children(struct nsp_pids *children);
