/* Passes over calls that a reader has no use for, several times as fast as a walk takes them. */
#pragma once

#include "query/walk.h"

/* Between two events of `walk`: takes the whole calls that come next, as far as none of them or
 * their callees is `wanted`, by function, and nothing else happens in them. Times, depths and the
 * odometer stay exact; the self times and error bounds of the spans around them do not. */
void nsp_walk_skim(struct nsp_walk *walk, const bool *wanted);
