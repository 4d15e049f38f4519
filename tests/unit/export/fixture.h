/* Seeded traces, and their exports in memory. */
#pragma once

#include "export/export.h"
#include "scratch.h"

enum {
    SEEDS = 12,
    TIMED_FUNCTIONS = 6,
    FUNCTIONS = 9,
};

struct sample {
    uint64_t seed;
    size_t depth;         /* That its calls wander around. */
    char *const *symbols; /* FUNCTIONS of them; NULL for f0, f1 and so on. */
};

/* Records three threads, whose tids are 10, 11 and 12, and opens that with every need. */
struct nsp_trace *open_sample(struct sample sample);

/* With a NUL after it, which is not counted. The caller releases it. */
struct nsp_bytes exported(const struct nsp_export_format *format, struct nsp_export export);
