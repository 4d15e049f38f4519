/* What `top` prints for each interval. */
#pragma once

#include <sys/types.h>

#include "cli/output/terminal.h"
#include "nanospan/instrument.h"

enum nsp_top_key {
    NSP_TOP_TOTAL,
    NSP_TOP_CALLS,
    NSP_TOP_P50,
    NSP_TOP_P99,
    NSP_TOP_MAX,
    NSP_TOP_KEYS
};

struct nsp_top {
    struct nsp_terminal terminal;
    pid_t pid;
    enum nsp_top_key key;
    uint64_t rows; /* 0 to decide by the terminal. */
    bool json;
    uint64_t tables; /* So far. */
    int write_error; /* An errno, once the output has failed. */
};

/* For nsp_options_watch; its context is a struct nsp_top. Stops once nobody reads. */
bool nsp_top_show(void *context, struct nsp_glimpse *glimpse);
