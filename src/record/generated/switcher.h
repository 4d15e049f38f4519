/* What the files behind switching.h share. */
#pragma once

#include "record/generated/switching.h"
#include "record/replace/loading.h"

/* For one process. */
struct nsp_switcher {
    struct nsp_switching *switching;
    struct nsp_tracee tracee;
    struct nsp_loading loading;
    char *environment;
    size_t environment_size;
    bool is_on; /* With a file that is ours. */
    struct nsp_switched result;
};

/* Its value, or NULL. `start` ends with "=". */
const char *nsp_switcher_variable(const struct nsp_switcher *switcher, const char *start);

/* Puts a few bytes at a lower stack pointer. The second undoes that, and returns the first error.
 */
struct nsp_error *nsp_switcher_push(struct nsp_tracee *tracee, const void *data, size_t size);
struct nsp_error *nsp_switcher_pop(struct nsp_tracee *tracee, struct nsp_error *err);

/* `arguments` are as in /proc/PID/cmdline. */
struct nsp_error *nsp_switch_node(struct nsp_switcher *switcher, const char *arguments,
                                  size_t size);
struct nsp_error *nsp_switch_python(struct nsp_switcher *switcher, const char *arguments,
                                    size_t size);
