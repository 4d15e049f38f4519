/* What perf's records say of threads and mappings. */
#pragma once

#include "machine/machine.h"
#include "machine/perf_file.h"

/* Adds the change that the record stands for, if any. The file's header must be whole. */
void nsp_perf_add_change(const struct nsp_perf_file *file, struct nsp_perf_record record,
                         struct nsp_machine *machine);

/* The same, for a caller that applies it. False for any other record. A name borrows from it. */
bool nsp_perf_read_change(const struct nsp_perf_file *file, struct nsp_perf_record record,
                          struct nsp_binaries *binaries, struct nsp_change *out);
