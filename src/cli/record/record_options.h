/* The command line of `record`, parts of which `list` and `top` share. */
#pragma once

#include "instrument/options.h"

struct nsp_record_settings {
    struct nsp_options *options;
    bool quiet;
    uint64_t link; /* The descriptor, if the library has started us. */
};

/* Returns as nsp_parse_arguments does. The options borrow the command from `argv`. */
int nsp_record_options_parse(struct nsp_record_settings *record, int argc, char **argv);

/* Sets the option of `record` that has the name which `table` gives `option`. */
struct nsp_error *nsp_take_record_option(struct nsp_options *options, const struct option *table,
                                         int option, const char *value);
