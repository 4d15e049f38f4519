/* Another process's memory, through /proc/PID/mem: that writes to code too, and needs no stop. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"

/* The caller closes *memory. */
struct nsp_error *nsp_memory_open(pid_t pid, int *memory);
struct nsp_error *nsp_memory_read(int memory, uint64_t address, void *data, size_t size);
struct nsp_error *nsp_memory_write(int memory, uint64_t address, const void *data, size_t size);

/* Fails while another process has claimed it. The caller closes *claim to give it up, which may be
 * -1 where no lock is to be had. */
struct nsp_error *nsp_memory_claim(pid_t tid, int *claim);

/* For the caller to free; as much as could be read, up to the longest path. */
char *nsp_memory_read_string(int memory, uint64_t address);
