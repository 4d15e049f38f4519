/* The command line of `record`. */
#pragma once

#include "record/record.h"

/* Returns as nsp_parse_arguments does. `options` borrows from `argv`. */
int nsp_record_options_parse(struct nsp_record_options *options, bool *quiet, int argc,
                             char **argv);
