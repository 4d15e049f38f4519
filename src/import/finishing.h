/* How every import begins and finishes its trace. */
#pragma once

#include "analysis/recording/recording.h"
#include "import/import.h"

/* With no `command`, the trace names the import of `source` as its command. */
struct nsp_error *nsp_import_begin(const char *output, const char *source,
                                   const char *const *command, size_t word_count, double step_ns,
                                   struct nsp_recording **out);

/* Gives the trace the result's warnings, and frees the recording. */
struct nsp_error *nsp_import_finish(struct nsp_recording *recording,
                                    struct nsp_import_result *result);
