/* Function names as people read them. Each result is the caller's to free; a name that is not
 * mangled comes back as it is. C++, Rust (both schemes, without the hash) and gfortran's
 * `__module_MOD_name` (as `module::name`) are understood, also with the `:loop_1` or `:bb_1` of a
 * part, or the `@plt` of a stub. */
#pragma once

#include <stddef.h>

/* Qualified, with template arguments and any clone suffix, without parameters or a return type:
 * `ns::Map<int>::find.isra.0`. */
char *nsp_name_plain(const char *symbol);

/* With parameters too: `ns::Map<int>::find(int const&) const [clone .isra.0]`. */
char *nsp_name_typed(const char *symbol);

/* A plain name cut to at most `width` columns: the deepest template arguments give way first, then
 * the outer scopes, then the middle. An ellipsis marks each cut. A code point counts as one
 * column. */
char *nsp_name_shorten(const char *plain, size_t width);

/* The length of `name` without the suffixes that compilers give to a function's clones and parts
 * (`.constprop.0`, `.isra.0`, `.part.1`, `.lto_priv.0`, `.llvm.123`, `.cold`). */
size_t nsp_name_stem_length(const char *name);

/* The length of the `provider:` that a probe's name starts with, or 0. A scope's name is none. */
size_t nsp_provider_length(const char *probe);
