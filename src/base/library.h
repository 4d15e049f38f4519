/* For libraries that are loaded only when needed. Each has a list of its functions, whose entries
 * are `each(prefix, name)`. */
#pragma once

#include <dlfcn.h>

/* Makes the list the members of a struct. */
/* NOLINTNEXTLINE(bugprone-macro-parentheses) */
#define NSP_LIBRARY_POINTER(prefix, name) __typeof__(prefix##name) *name;

/* Makes it the rest of a condition, which fills the struct `*functions` from `library`. */
#define NSP_LIBRARY_FIND(prefix, name)                                                             \
    &&(functions->name = (__typeof__(functions->name))dlsym(library, #prefix #name))
