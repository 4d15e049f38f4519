/* Finds the adapters that were built or installed with this executable. */
#pragma once

#define NSP_ADAPTER_PREFIX "libnanospan-"

/* The real path of lib/nanospan/libnanospan-NAME.so, for the caller to free; NULL if it is missing.
 */
char *nsp_adapter_path(const char *name);
