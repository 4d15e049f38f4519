/* Finds the other files of the tree that this code was built or installed in, wherever that has
 * been moved, and whether the code is in the executable or in libnanospan. The caller frees paths.
 */
#pragma once

#define NSP_ADAPTER_PREFIX "libnanospan-"

/* The real path of lib/nanospan/libnanospan-NAME.so; NULL if it is missing. */
char *nsp_adapter_path(const char *name);

/* The real path of bin/nanospan; NULL if it is missing. */
char *nsp_recorder_path(void);
