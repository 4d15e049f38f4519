/* The lines of `replay`. */
#pragma once

#include "cli/view.h"
#include "query/cursor.h"

/* Prints the cursor's events, until they end or the output fails. */
void nsp_replay_print(struct nsp_view *view, struct nsp_cursor *cursor);
