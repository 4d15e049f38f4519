/* Names some functions for a note: `a, b, c and 12 more`. */
#pragma once

#include "text/names.h"
#include "text/text.h"

/* A zeroed one is empty. */
struct nsp_name_list {
    char *text;
    size_t count;
};

enum {
    NSP_MOST_LISTED_NAMES = 4
};

static inline void nsp_name_list_add(struct nsp_name_list *list, const char *symbol)
{
    if (list->count++ >= NSP_MOST_LISTED_NAMES)
        return;
    NSP_AUTO_FREE char *name = nsp_name_plain(symbol);
    nsp_text_append(&list->text, ", ", "%s", name);
}

/* Hands the text to the caller; NULL if there are no names. */
static inline char *nsp_name_list_finish(struct nsp_name_list *list)
{
    if (list->count > NSP_MOST_LISTED_NAMES)
        nsp_text_append(&list->text, " ", "and %zu more", list->count - NSP_MOST_LISTED_NAMES);
    return list->text;
}
