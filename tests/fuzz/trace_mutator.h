/* A trace file taken apart, so that a change to it gets past the checksums and the compression. */
#pragma once

#include "targets.h"

/* Changes one thing in the file, and puts it together again. */
void fuzz_mutate_trace_file(struct nsp_bytes *file, struct fuzz_dice *dice);
