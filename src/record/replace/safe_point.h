/* Finds a thread of a running process that can call dlopen: one that holds no lock of the loader's,
 * of an allocator's, or of any other part of libc that is not just waiting. */
#pragma once

#include "process/tracee.h"
#include "record/replace/linked_files.h"

struct nsp_safe_call {
    pid_t pid;
    int memory;
    const struct nsp_linked_files *files;
    /* Runs with that thread borrowed, as a pause's work does. The others run on. */
    struct nsp_error *(*work)(struct nsp_tracee *tracee, void *context);
    void *context;
};

/* If no thread comes to such a point within a few seconds, the error says what stood in the way. */
struct nsp_error *nsp_call_at_safe_point(const struct nsp_safe_call *call);
