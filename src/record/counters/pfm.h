/* The names that libpfm4 gives to events. The library has 40,000 relocations, so it is loaded only
 * when it is first asked. Not thread-safe. */
#pragma once

#include "process/perf.h"

/* Without a modifier in the name, `code` is for user mode, and for the kernel if `in_kernel`. */
struct nsp_error *nsp_pfm_encode(const char *name, bool in_kernel, struct nsp_perf_code *code);

/* Visits each event of this CPU's cores, once for each of its unit masks. */
struct nsp_error *nsp_pfm_list(void (*visit)(void *context, const char *name,
                                             const char *description),
                               void *context);
