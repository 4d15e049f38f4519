/* HotSpot's optimising compiler keeps a position only for the last operation of an expression,
 * though that may span lines and inlined methods. The time is mostly in its divisions and square
 * roots, whose lines the bytecodes can give back. */
#pragma once

#include "jvm/code_cache.h"

/* `levels` is the chain of the instruction that starts at `address`. If that is such an operation,
 * and its method has exactly one line with one, the chain becomes that line's. A method with none
 * gives way to the one whose code comes just before. */
void nsp_jvm_place_slow_arithmetic(struct nsp_jvm_code_cache *cache, struct nsp_jvm_blob *blob,
                                   uint64_t address, struct nsp_jvm_levels *levels);
