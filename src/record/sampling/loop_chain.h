/* Many loops run at the pace of one chain of instructions, each of which waits for the one before.
 * The others cost nothing, since the CPU does them meanwhile. But it retires several instructions
 * at once, so an interrupt often comes just after one of those. */
#pragma once

#include "x86/listing.h"

#define NSP_LONGEST_CHAINED_LOOP 256 /* Instructions. */

/* `lines` are a loop with no loop or call in it, from its head to its branch back. For each, sets
 * `holders` to the index of the instruction that has the time of an interrupt just after it: its
 * own, unless it is beside such a chain. False, with nothing set, if the loop has no chain. */
bool nsp_loop_find_holders(const struct nsp_line *lines, size_t count, size_t *holders);
