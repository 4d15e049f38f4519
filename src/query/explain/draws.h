/* What a census is to draw of one function's calls, by what is known of their durations. */
#pragma once

#include "query/explain/census.h"

/* Sets the cohorts and the shares by the subject's histogram, which it then forgets. That has the
 * part `coverage` of the calls. A group may have `events`, or else `draws` calls. */
void nsp_draws_plan(struct nsp_census_subject *subject, double coverage, double events,
                    double draws);

/* After a census that counted all: sets the cohorts by what it found. Returns whether the calls
 * were drawn for others. */
bool nsp_draws_regroup(struct nsp_census_subject *subject);

/* Then, in place of another census, and if it wanted the firsts: makes do with
 * those that were drawn. The groups' sums are then the histogram's. */
void nsp_draws_make_do(struct nsp_census_subject *subject, enum nsp_times times);
