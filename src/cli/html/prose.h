/* Catches the sentences that a command would print, so that the page says the same. */
#pragma once

#include "base/map.h"
#include "base/vector.h"
#include "cli/output/terminal.h"
#include "text/json.h"

/* It must not move while it is open. */
struct nsp_prose {
    struct nsp_terminal terminal; /* Print to this. */
    char *text;
    size_t size;
    char *rest; /* While it is written: the lines that are left. */
};

void nsp_prose_open(struct nsp_prose *prose);

/* Closes it, and writes the member `prose`: [{style, text}], for each line that is not empty. */
void nsp_prose_write_json(struct nsp_prose *prose, struct nsp_json *json);

/* Long words, which are mostly names, so that many texts can share them. A zeroed one is empty. */
struct nsp_glossary {
    struct nsp_strings words;
    struct nsp_map numbers; /* From 1. */
};

/* Likewise, as the string `text`. Each line starts with its style's first letter, and has a tab and
 * a number in place of a word of the glossary. */
void nsp_prose_write_short(struct nsp_prose *prose, struct nsp_json *json,
                           struct nsp_glossary *glossary);

void nsp_glossary_deinit(struct nsp_glossary *glossary);
