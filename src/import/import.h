/* Converts another tool's trace into one of ours. */
#pragma once

#include "base/error.h"
#include "base/progress.h"
#include "base/vector.h"

struct nsp_import_options {
    const char *source; /* A bundle's trace.json, a perf.data file, or a folder with either. */
    const char *output;
    const char *root;              /* A folder that stands for the other machine's /, or NULL. */
    const char *event;             /* Of a sampled recording's, the one to import; or NULL. */
    struct nsp_progress *progress; /* May be NULL. */
};

struct nsp_import_result {
    uint64_t instructions, threads, gaps, file_size;
    bool is_sampled;
    uint64_t samples, truncated, lost;
    uint64_t unowned;    /* Stretches of a CPU's data that no context switch gives to a thread. */
    uint64_t unreadable; /* Streams with data but no block. */
    struct nsp_strings warnings; /* Which the trace holds too. The caller releases them. */
};

/* `result` is zeroed. */
struct nsp_error *nsp_import(const struct nsp_import_options *options,
                             struct nsp_import_result *result);
