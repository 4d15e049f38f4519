/* The files that another process has open. Any thread's id will do for `pid`. */
#pragma once

#include <sys/types.h>

#include "base/vector.h"

struct nsp_descriptors NSP_VECTOR(int);

/* Their numbers, for the caller to release; none if it has gone, or hides them from us. */
struct nsp_descriptors nsp_descriptors_list(pid_t pid);

/* The path by which we reach one. The caller frees it. */
char *nsp_descriptor_path(pid_t pid, int number);

/* The last part of its file's path, which may end with " (deleted)"; "" if it is closed. Unlike a
 * stat, this never waits for a file server. The caller frees it. */
char *nsp_descriptor_file_name(pid_t pid, int number);
