/* --args: finds the prototypes of the chosen functions, and gives their signatures to the trace. */
#pragma once

#include "record/name_list.h"
#include "record/sites/selection.h"

/* One for each function, NULL where none is wanted or known; or NULL if none is wanted at all. */
struct nsp_prototype **nsp_arguments_prepare(struct nsp_session *session,
                                             const struct nsp_functions *functions,
                                             const struct nsp_choice *choices);

/* Accepts NULL. */
void nsp_arguments_release(struct nsp_prototype **prototypes, size_t count);

/* Whether the runtime can read strings, under the seccomp `filters` that it inherits from us. */
bool nsp_arguments_may_read_strings(struct nsp_session *session, unsigned filters);

/* Says that these functions have no DWARF in `where`, and consumes the list. */
void nsp_arguments_note_untyped(struct nsp_session *session, struct nsp_name_list *untyped,
                                const char *where);

/* For the trace's function `number`. `prototype` may be NULL. Needs the lock. */
void nsp_arguments_announce(struct nsp_session *session, const struct nsp_prototype *prototype,
                            uint32_t number);
