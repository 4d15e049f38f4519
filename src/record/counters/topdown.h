/* The events from which level 1 of the top-down method follows. query/counter_metrics.c has the
 * formulas. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct nsp_topdown_part {
    const char *name;  /* In the trace. NULL ends a list. */
    const char *event; /* As for --counters. */
    uint32_t scale;    /* To issue slots. */
};

/* For this CPU; NULL if it offers none. */
const struct nsp_topdown_part *nsp_topdown_parts(void);

/* `signature` is eax of CPUID leaf 1. */
const struct nsp_topdown_part *nsp_topdown_parts_of_amd(uint32_t signature);

/* As libpfm4 and the kernel tell the CPU. */
const struct nsp_topdown_part *nsp_topdown_parts_of_intel(void);
