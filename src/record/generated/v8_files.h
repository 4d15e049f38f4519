/* The set of the dumps and logs that V8 was given. It opens them without O_CLOEXEC, so the programs
 * that it starts would inherit them. */
#pragma once

#include <sys/types.h>

#include "base/map.h"

#define NSP_V8_LOG_NAME "v8.log"

/* Adds the file that the process has as descriptor `number`. */
void nsp_v8_files_add(struct nsp_map *files, pid_t pid, uint64_t number);

/* For any process that is stopped at its exec. */
void nsp_v8_files_close_inherited(const struct nsp_map *files, pid_t pid);
