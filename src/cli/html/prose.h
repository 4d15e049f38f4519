/* Catches the sentences that a command would print, so that the page says the same. */
#pragma once

#include "cli/output/terminal.h"
#include "text/json.h"

/* It must not move while it is open. */
struct nsp_prose {
    struct nsp_terminal terminal; /* Print to this. */
    char *text;
    size_t size;
};

void nsp_prose_open(struct nsp_prose *prose);

/* Closes it, and writes the member `prose`: [{style, text}], for each line that is not empty. */
void nsp_prose_write_json(struct nsp_prose *prose, struct nsp_json *json);
