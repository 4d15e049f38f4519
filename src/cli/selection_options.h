/* The options that choose a process and its functions, which record, list and top share. */
#pragma once

#include "cli/command.h"
#include "record/record.h"

enum {
    NSP_OPTION_FUNCTIONS_FROM = 512,
    NSP_OPTION_CALLERS_OF,
    NSP_OPTION_SOURCE,
    NSP_OPTION_EXCLUDE_SOURCE,
    NSP_OPTION_LIB,
};

#define NSP_SELECTION_LETTERS "p:f:x:"
#define NSP_SELECTION_OPTIONS                                                                      \
    {"pid", required_argument, NULL, 'p'}, {"function", required_argument, NULL, 'f'},             \
        {"exclude", required_argument, NULL, 'x'},                                                 \
        {"functions-from", required_argument, NULL, NSP_OPTION_FUNCTIONS_FROM},                    \
        {"callers-of", required_argument, NULL, NSP_OPTION_CALLERS_OF},                            \
        {"file", required_argument, NULL, NSP_OPTION_SOURCE},                                      \
        {"exclude-file", required_argument, NULL, NSP_OPTION_EXCLUDE_SOURCE},                      \
    {                                                                                              \
        "lib", required_argument, NULL, NSP_OPTION_LIB                                             \
    }

static inline bool nsp_is_selection_option(int option)
{
    return option == 'p' || option == 'f' || option == 'x' || option >= NSP_OPTION_FUNCTIONS_FROM;
}

struct nsp_error *nsp_take_selection_option(struct nsp_record_options *options, int option,
                                            const char *value);

/* The value of --budget. */
struct nsp_error *nsp_take_budget(struct nsp_record_options *options, const char *value);

/* A time that is more than 0. */
struct nsp_error *nsp_take_period(const char *value, uint64_t *ns);
