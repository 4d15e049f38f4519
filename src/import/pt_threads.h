/* Decodes all of a trace's streams in time order, and gives each stretch to its thread. */
#pragma once

#include "import/import.h"
#include "import/pt_flow.h"

/* Adds a track for each thread to the recording of `decoding->runs`, and counts in `result`. */
void nsp_pt_decode_threads(struct nsp_pt_decoding *decoding, struct nsp_pt_source *source,
                           struct nsp_progress *progress, struct nsp_import_result *result);
