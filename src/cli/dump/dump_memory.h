/* Where each thread's last `dump` stopped, for --continue. It is kept in one small file of the
 * user's, in $XDG_RUNTIME_DIR or else the temporary directory. */
#pragma once

#include <stdint.h>

#include "base/error.h"

#define NSP_NO_ITEM UINT64_MAX

/* Sets *id to NSP_NO_ITEM if that thread of that very file has not been dumped. */
struct nsp_error *nsp_dump_recall(const char *trace_path, size_t thread, uint64_t *id);
struct nsp_error *nsp_dump_remember(const char *trace_path, size_t thread, uint64_t id);
