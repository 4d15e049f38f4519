/* Has Node.js and CPython describe their code. Their switches are set by a call inside the process,
 * before it starts, so its arguments and environment stay as they were. */
#pragma once

#include "record/replace/linked_files.h"

struct nsp_session;

/* A process that was switched on. */
struct nsp_switched {
    pid_t pid;
    uint64_t ns; /* On CLOCK_MONOTONIC. */
    bool is_python;
    int file;      /* Our descriptor of Python's table, or else of a jitdump. */
    char path[32]; /* Of that dump, in case the process ends before it has removed it; or "". */
};

/* A zeroed one is ready. */
struct nsp_switching {
    /* The main thread's own. */
    struct nsp_linked_files known;
    struct nsp_map runtimes;  /* What each program is, by a hash of its file's status. */
    struct nsp_map v8_builds; /* What has been found in each, by its nsp_linked_file. */
    struct nsp_map v8_files;  /* See v8_files.h. */
    /* Under the session's lock, until the sampler takes them. Oldest first. */
    struct NSP_VECTOR(struct nsp_switched) switched;
};

/* For a process that is stopped at its exec. If it is one of those runtimes, this runs its loader.
 */
void nsp_switching_start(struct nsp_session *session, pid_t pid);

/* The library that is loaded into CPython. The caller frees *path. */
struct nsp_error *nsp_python_adapter_find(char **path);

void nsp_switching_deinit(struct nsp_switching *switching);
