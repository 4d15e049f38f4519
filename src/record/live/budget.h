/* --budget: watches what the hooks cost, and takes functions out of the plans when that is too
 * much. Overhead is paid from a small store that the budget refills, so a short burst costs no
 * function. */
#pragma once

#include "process/procfs.h"
#include "record/session.h"

struct nsp_budget {
    struct nsp_session *session;
    double store_ns;
    uint64_t checked_ns;   /* Monotonic. */
    struct nsp_map clocks; /* By pid: its CPU time then, plus 1. */
    /* Since the meter was cleared. */
    double busy_ns, native_ns;
    double seen_cost_ns, seen_waits_ns;
};

/* Whenever the patches have changed. Takes the lock, as does the next. */
void nsp_budget_restart(struct nsp_budget *budget);

/* `pids` are the processes that are traced. Returns whether it has marked any site `is_unpatched`.
 */
bool nsp_budget_check(struct nsp_budget *budget, const struct nsp_pids *pids);

void nsp_budget_deinit(struct nsp_budget *budget);
