/* The options of <nanospan/instrument.h>, which are those of the commands. */
#pragma once

#include <getopt.h>

#include "nanospan/instrument.h"
#include "record/record.h"

struct nsp_listener {
    nsp_note_handler *hear; /* Or NULL. */
    void *context;
};

struct nsp_options {
    struct nsp_listener listener;
    struct nsp_record_options record;
    struct nsp_strings words; /* The same, for a recorder's command line. */
    bool names_output;
    bool speaks_of_tracing; /* Some option is about what is traced or kept. */
};

/* All that nsp_options_set takes. */
extern const struct option nsp_option_table[];

/* Those that choose a process and its functions, which `list` and `top` have too. */
enum {
    NSP_OPTION_FUNCTIONS_FROM = 512,
    NSP_OPTION_CALLERS_OF,
    NSP_OPTION_SOURCE,
    NSP_OPTION_EXCLUDE_SOURCE,
    NSP_OPTION_LIB,
    NSP_FIRST_FREE_OPTION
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

#define NSP_SELECTION_HELP                                                                         \
    "  -f, --function GLOB      Only these\n"                                                      \
    "  -x, --exclude GLOB       Not these\n"                                                       \
    "      --functions-from FILE  A glob for -f on each line, or !GLOB for -x\n"                   \
    "      --callers-of GLOB    Only those that call these\n"                                      \
    "      --file GLOB          Only those of these source files or folders\n"                     \
    "      --exclude-file GLOB  Not those of these\n"                                              \
    "      --lib GLOB           Also those of the libraries with these file names\n"

/* Why they cannot go together, or NULL. `record.command` must be set. */
const char *nsp_options_find_conflict(const struct nsp_options *whole);

/* The same as an error, for that command, or if it is NULL, for that process. */
struct nsp_error *nsp_options_check(const struct nsp_options *options, char *const *command,
                                    pid_t pid);

/* The entry of `table` with that name, or an error that suggests others. */
struct nsp_error *nsp_option_find(const struct option *table, const char *name,
                                  const struct option **found);
