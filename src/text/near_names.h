/* Finds the names that someone may have meant by a glob that matched nothing. */
#pragma once

#include "base/vector.h"

enum {
    NSP_NEAR_NAMES = 3
};

/* Set `glob`, which is borrowed, and zero the rest. */
struct nsp_near_names {
    const char *glob;
    struct nsp_near_name {
        char *name;
        size_t distance;
    } best[NSP_NEAR_NAMES];
};

void nsp_near_names_offer(struct nsp_near_names *near, const char *name);

/* `; did you mean 'a' or 'b'?`, or "" if none came near, for the caller to free. Releases the
 * names. */
char *nsp_near_names_finish(struct nsp_near_names *near);
