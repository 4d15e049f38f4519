/* Measures what a hook costs on this machine, now. */
#pragma once

#include "record/clock.h"

struct nsp_error *nsp_overhead_measure(const struct nsp_tsc *tsc, struct nsp_overhead *overhead);
