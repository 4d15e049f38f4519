/* Reads the kernel's records of samples that it lost or did not take. */
#pragma once

#include "machine/perf_file.h"
#include "trace/samples.h"

/* A zeroed one is ready, and nsp_map_deinit frees it. */
struct nsp_loss_reader {
    struct nsp_map throttled; /* From a thread's event to when the kernel paused it. */
};

/* Takes records in time order. False, with `*losses` untouched, for one of another kind. */
bool nsp_loss_read(struct nsp_loss_reader *reader, const struct nsp_perf_record *record,
                   struct nsp_sample_losses *losses);
