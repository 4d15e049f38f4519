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
    struct nsp_switched result; /* It counts once it has a file. */
};

/* Its value, or NULL. `start` ends with "=". */
const char *nsp_switcher_variable(const struct nsp_switcher *switcher, const char *start);

/* Refuses a process that our system calls might kill. */
struct nsp_error *nsp_switcher_run_loader(struct nsp_switcher *switcher);

/* Puts a few bytes at a lower stack pointer. The second undoes that, and returns the first error.
 */
struct nsp_error *nsp_switcher_push(struct nsp_tracee *tracee, const void *data, size_t size);
struct nsp_error *nsp_switcher_pop(struct nsp_tracee *tracee, struct nsp_error *err);

/* Gives it an empty file in memory, which nobody has to remove, as descriptor `*number`. */
struct nsp_error *nsp_switcher_create_file(struct nsp_tracee *tracee, const char *name,
                                           uint64_t *number);

/* Opens its descriptor `number` as the result's file. */
struct nsp_error *nsp_switcher_take_file(struct nsp_switcher *switcher, uint64_t number);

struct nsp_error *nsp_switcher_close(struct nsp_tracee *tracee, uint64_t number);

/* `arguments` are as in /proc/PID/cmdline. */
struct nsp_error *nsp_switch_node(struct nsp_switcher *switcher, const char *arguments,
                                  size_t size);
struct nsp_error *nsp_switch_python(struct nsp_switcher *switcher, const char *arguments,
                                    size_t size);
