/* What a recorder says at its end: what it traced and wrote, and what to run next. */
#pragma once

#include "record/record.h"

/* The caller releases them. */
struct nsp_strings nsp_closing_lines(const struct nsp_record_options *options,
                                     const struct nsp_record_result *result);
