/* What the commands that show a trace have in common: their options, opening the file, and the
 * start and end of their output. */
#pragma once

#include <getopt.h>

#include "analysis/summary.h"
#include "base/map.h"
#include "cli/json.h"
#include "cli/terminal.h"

/* The lines of --help for the options that nsp_view_run takes itself, but for --all. */
#define NSP_VIEW_HELP                                                                              \
    "      --raw            Times as measured, with the tracing overhead left in\n"                \
    "      --json           Everything as JSON, with times in nanoseconds\n"                       \
    "      --width COLUMNS  Fit this width, not the terminal's; 0 cuts nothing\n"                  \
    "      --color WHEN     always, never, or auto: on a terminal, unless NO_COLOR\n"              \
    "  -h, --help           Show this help\n"

/* A command numbers its own options that have no short form from here. */
enum {
    NSP_VIEW_OWN_OPTION = 512
};

struct nsp_view {
    const char *path;
    struct nsp_summary *summary;
    struct nsp_terminal terminal;
    enum nsp_times times;
    bool json, all;
    struct nsp_map names; /* From function to plain name, as far as they were asked for. */
};

struct nsp_view_command {
    const char *help;
    const char *short_options;         /* NULL if it has no options of its own. */
    const struct option *long_options; /* Ends with a zeroed one. */
    /* An error is reported as a usage error. */
    struct nsp_error *(*take_option)(void *settings, int option, const char *value);
    struct nsp_error *(*show)(struct nsp_view *view, const void *settings);
};

/* Parses the arguments, opens the trace and shows it. Returns the exit status. */
int nsp_view_run(const struct nsp_view_command *command, void *settings, int argc, char **argv);

/* The plain name of a function or of NSP_FOLDED, demangled on first use. It dies with the view. */
const char *nsp_view_name(struct nsp_view *view, uint32_t function);

/* The module's file name; borrowed. */
const char *nsp_view_module(const struct nsp_view *view, uint32_t module);

/* The recorded command as a shell would take it. The caller frees it. */
char *nsp_view_command_line(const struct nsp_view *view);

/* Prints the command, the size of the run, and the warnings. */
void nsp_view_print_heading(const struct nsp_view *view);

/* Opens the root object, with the members that every view has. */
struct nsp_json nsp_view_begin_json(const struct nsp_view *view);
