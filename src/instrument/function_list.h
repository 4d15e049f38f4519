/* The file that `record --functions-from` reads: a glob on each line. */
#pragma once

#include "record/record.h"

/* Refuses the slips of a hand-written file, here or in `record --config`. `text` is what one line
 * gives, and is not empty; `noun` says what that is. */
struct nsp_error *nsp_line_check(const char *text, const char *noun);

/* Adds each line to the options' `functions` or, if it starts with `!`, to their `excluded`. As in
 * Extrae, `+` and a list may follow, to pick loops and blocks. Errors name the line. */
struct nsp_error *nsp_function_list_read(const char *path, struct nsp_record_options *options);
