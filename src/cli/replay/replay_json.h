/* The events of `replay --json`. */
#pragma once

#include "cli/view.h"
#include "query/cursor.h"

/* Writes the cursor's events into the open array, until they end or the output fails. */
void nsp_replay_write_json(struct nsp_view *view, struct nsp_cursor *cursor, struct nsp_json *json);
