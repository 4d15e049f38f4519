/* What a process has written to a file through glibc's stdio, and not flushed yet. A runtime's last
 * and hottest code waits there, and Ctrl-C loses it. */
#pragma once

#include <sys/types.h>

#include "base/bytes.h"

struct nsp_unflushed;

/* NULL if none of the process's streams leads to the file that we have open as `fd`. */
struct nsp_unflushed *nsp_unflushed_open(pid_t pid, int fd);
/* Accepts NULL. */
void nsp_unflushed_close(struct nsp_unflushed *unflushed);

/* Replaces `bytes` with what is to follow the file's end, and sets `*offset` to that end. False if
 * the process was just flushing, or has gone. */
bool nsp_unflushed_read(const struct nsp_unflushed *unflushed, uint64_t *offset,
                        struct nsp_bytes *bytes);
