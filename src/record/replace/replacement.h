/* What --replace and --remove ask for. */
#pragma once

#include "base/error.h"
#include "base/vector.h"

struct nsp_replacement {
    char *old_name;
    char *caller;   /* NULL for all calls. */
    char *new_name; /* NULL to remove them. */
    char *option;   /* As on the command line, for messages. */
    bool applied;   /* In some process, so far. */
};
struct nsp_replacements NSP_VECTOR(struct nsp_replacement);

/* As the option takes it, for the caller to free. The last two may be NULL. */
char *nsp_replacement_spell(const char *old_name, const char *caller, const char *new_name);

/* `OLD[@CALLER]=NEW`, or if `removes`, `OLD[@CALLER]`. */
struct nsp_error *nsp_replacements_parse(struct nsp_replacements *replacements, const char *text,
                                         bool removes);

void nsp_replacements_release(struct nsp_replacements *replacements);
