/* Holds an inquiry over the calls that a census has drawn, each weighted by those it stands for. */
#pragma once

#include "query/explain/census.h"
#include "query/explain/inquiry.h"

/* Takes `inquiry`, which has begun, as far as its conclusion. Returns whether it needs one. A call
 * of much over `most_events` is read only in parts. */
bool nsp_inquire_of_sample(struct nsp_inquiry *inquiry, struct nsp_census_subject *subject,
                           struct nsp_specimen_reader *reader, double most_events);
