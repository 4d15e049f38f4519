/* The `record -x` patterns that would remove most of a trace's overhead. */
#pragma once

#include "cli/view.h"

struct nsp_exclusions {
    struct nsp_strings patterns; /* For fnmatch, dearest first. Empty if overhead matters little. */
    double saved_ns, whole_ns;   /* The cost of their functions' hooks, and of all hooks. */
};

struct nsp_exclusions nsp_exclusions_choose(struct nsp_view *view,
                                            const struct nsp_function_rows *functions);

/* Prints nothing if there are none. */
void nsp_exclusions_print(const struct nsp_terminal *terminal,
                          const struct nsp_exclusions *exclusions);

void nsp_exclusions_deinit(struct nsp_exclusions *exclusions);
