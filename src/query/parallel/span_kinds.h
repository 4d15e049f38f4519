/* What each of a runtime's functions means for the time of its thread. */
#pragma once

#include "query/parallel/activity.h"
#include "text/units.h"

enum nsp_span_part {
    NSP_NO_PART,
    NSP_INITIALISES,
    NSP_FINALIZES,
    NSP_POLLS, /* If it ends no request, it has waited for what a later call ends. */
    NSP_FORKS_TEAM,
    NSP_SHARES_REGION,
    NSP_BARS_TEAM,
    NSP_JOINS_TEAM,
};

/* A zeroed one is an ordinary function. */
struct nsp_span_kind {
    uint8_t doing;  /* enum nsp_doing */
    uint8_t action; /* enum nsp_action */
    uint8_t part;   /* enum nsp_span_part */
    uint8_t words;  /* Those of its arguments or data that matter. */
    bool is_span;
    bool only_waits; /* A barrier. */
    bool needs_all;  /* A collective whose result, if there is any, comes from every member. */
};

/* One for each function. The caller frees them. */
struct nsp_span_kind *nsp_span_kinds(const struct nsp_catalog *catalog);

/* For an MPI collective, its operation in lower case, however it was called: `bcast` for MPI_Bcast,
 * MPI_Ibcast, MPI_Bcast_c and a persistent one's probe mpi:bcast. */
struct nsp_text nsp_collective_name(const char *symbol);
