/* Evaluates the DWARF expressions of unwind rules. */
#pragma once

#include "base/reader.h"
#include "unwind/cursor.h"

/* `cfa`, unless it is NULL, starts on the stack. False if the program is damaged, or needs a
 * register or memory that is not known. */
bool nsp_unwind_evaluate(struct nsp_reader program, const struct nsp_unwind_cursor *cursor,
                         const uint64_t *cfa, uint64_t *value);
