/* What `record --sample` was asked for. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
    NSP_USUAL_HZ = 999,  /* Out of step with timers. */
    NSP_MOST_HZ = 100000 /* The kernel's clock event goes no faster. */
};

struct nsp_sampling_options {
    uint32_t hz; /* 0 for no samples. */
    bool off_cpu;
};
