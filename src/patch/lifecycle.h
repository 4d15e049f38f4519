/* The few places at which the runtime follows a process, whatever is traced: system calls that
 * start or end something, the loader's notice of a new library, and the unwinder's lookup. */
#pragma once

#include "binary/flow.h"

#define NSP_LOADER_NOTICE "_dl_debug_state"
#define NSP_UNWINDER_LOOKUP "_Unwind_Find_FDE"

bool nsp_syscall_is_followed(const struct nsp_functions *functions,
                             const struct nsp_syscall_site *site);

/* Flags the functions that may hold such a place, and their neighbours, without decoding any: a
 * library that is not traced needs only these analysed. */
void nsp_lifecycle_find_functions(const struct nsp_functions *functions, bool *found);
