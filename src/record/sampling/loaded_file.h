/* Puts an ELF file together again from a process's memory, as for a library that was upgraded while
 * a server ran. It has the unwind rules, the exported symbols and the build id. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

/* A descriptor for the file of that inode which is mapped at `address`, or -1. */
int nsp_loaded_file_rebuild(pid_t tid, uint64_t address, uint64_t inode);
