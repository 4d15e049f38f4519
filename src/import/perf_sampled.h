/* Imports the samples in a perf.data file. */
#pragma once

#include "import/import.h"
#include "machine/perf_file.h"

/* Whether it is an ordinary recording, and not one of Intel PT. */
bool nsp_perf_is_sampled(struct nsp_reader contents);

/* `contents` are those of `path`. */
struct nsp_error *nsp_import_samples(const struct nsp_import_options *options, const char *path,
                                     struct nsp_reader contents, struct nsp_import_result *result);
