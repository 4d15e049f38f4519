/* Takes the text of a --help apart, for the manual pages and for completion. */
#pragma once

#include "base/vector.h"

enum nsp_help_kind {
    NSP_HELP_USAGE,
    NSP_HELP_PARAGRAPH,
    NSP_HELP_HEADING, /* Without its colon. */
    NSP_HELP_ENTRY,   /* An option, a column or the like, in `term`. */
    NSP_HELP_EXAMPLE, /* A command line in `term`, and perhaps a comment. */
};

struct nsp_help_part {
    enum nsp_help_kind kind;
    char *term, *text; /* Each on one line, or NULL. */
};

struct nsp_help NSP_VECTOR(struct nsp_help_part);

struct nsp_help nsp_help_parse(const char *text);
void nsp_help_deinit(struct nsp_help *help);

/* The entry for `--name`, or NULL. `*value` is what it calls the option's value, such as FILE, or
 * "", for the caller to free. */
const struct nsp_help_part *nsp_help_find_option(const struct nsp_help *help, const char *name,
                                                 char **value);
