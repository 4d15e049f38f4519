/* Decides from the user's globs which files and functions to trace. */
#pragma once

#include "binary/functions.h"
#include "record/session.h"

void nsp_selection_init(struct nsp_session *session);
void nsp_selection_deinit(struct nsp_session *session);

/* `invoked` is the path given to exec, which may be a link or a script. */
bool nsp_select_executable(struct nsp_session *session, const char *path, const char *invoked);
bool nsp_select_library(struct nsp_session *session, const char *path);

/* Sets an enum nsp_treatment for each function. Says where a named one has been inlined. */
void nsp_select_functions(struct nsp_session *session, const struct nsp_functions *functions,
                          uint8_t *treatments);

/* Says which globs have matched nothing in the whole recording. */
void nsp_selection_finish(struct nsp_session *session);
