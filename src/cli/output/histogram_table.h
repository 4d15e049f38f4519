/* A histogram of durations, as a table with bars. */
#pragma once

#include "analysis/histogram.h"
#include "cli/output/terminal.h"

/* Its values are in steps of `step_ns`. `noun` heads the column of counts. */
void nsp_print_histogram(const struct nsp_terminal *terminal, const struct nsp_histogram *histogram,
                         double step_ns, const char *noun);
