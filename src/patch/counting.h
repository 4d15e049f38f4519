/* Hardware counters cost the hooks nothing unless a plan is changed to read them. */
#pragma once

#include "patch/plan.h"

/* Makes each timed hook of the runtime in `code` read the thread's counters just before the clock.
 */
void nsp_code_read_counters(struct nsp_code *code);
