/* Globs, and the ways in which they may name a function or a file. */
#pragma once

#include "base/error.h"
#include "base/map.h"
#include "base/vector.h"

/* Refuses a glob that is empty or malformed, quoting it. */
struct nsp_error *nsp_glob_check(const char *glob);

/* A name like `operator[]` also stands for itself. */
bool nsp_glob_matches(const char *glob, const char *text);

/* Whether it matches the whole path, or its end from any slash. */
bool nsp_glob_matches_path(const char *glob, const char *path);

/* Adds the ways in which a user may name `symbol`, the plain name first; if `typed`, the one with
 * parameters too. */
void nsp_add_spellings(struct nsp_strings *spellings, const char *symbol, bool typed);

/* Whether it matches any of those ways. */
bool nsp_glob_names(const char *glob, const char *symbol);

struct nsp_glob {
    char *text;
    bool matched; /* So far. */
};

/* A zeroed one is empty. Plain names are looked up by hash, so there may be very many. */
struct nsp_globs {
    struct nsp_glob *items;
    size_t count, capacity;
    struct nsp_map places; /* From the hash of a text to its index plus 1. */
    struct NSP_VECTOR(size_t) wild;
    bool typed; /* One of them has parameters. */
};

/* Checks and copies `text`. A repeat is dropped. */
struct nsp_error *nsp_globs_add(struct nsp_globs *globs, const char *text);

/* Marks each glob that matches any of `spellings`, and returns whether one does. */
bool nsp_globs_match(struct nsp_globs *globs, const struct nsp_strings *spellings);

/* Leaves it empty. */
void nsp_globs_deinit(struct nsp_globs *globs);
