/* The few places at which the runtime follows a process, whatever is traced: system calls that
 * start or end something or set a handler, the loader's notice of a new library, the unwinder's
 * lookup, and switches of context. */
#pragma once

#include "binary/flow.h"

enum {
    NSP_NAMED_HOOKS = 4
};

/* The functions that get a hook at their entry. */
extern const struct nsp_named_hook {
    const char *name;
    uint16_t hook; /* enum nsp_step_hook */
} nsp_named_hooks[NSP_NAMED_HOOKS];

/* A process with a cache of translated code has its mappings followed too. */
bool nsp_syscall_is_followed(const struct nsp_functions *functions,
                             const struct nsp_syscall_site *site, bool has_cache);

/* Flags the functions that may hold such a place, and their neighbours, without decoding any: a
 * library that is not traced needs only these analysed. */
void nsp_lifecycle_find_functions(const struct nsp_functions *functions, bool has_cache,
                                  bool *found);
