/* The options of `record --sample`. */
#pragma once

#include "record/record.h"

/* `text` is NULL for the usual rate. */
struct nsp_error *nsp_sampling_take_rate(struct nsp_sampling_options *sampling, const char *text);

/* Why they cannot go with the others, or NULL. */
const char *nsp_sampling_find_conflict(const struct nsp_record_options *options);
