/* Chooses which nodes of call trees to show, and draws them in one table. */
#pragma once

#include "cli/output/rows.h"

struct nsp_drawing {
    enum nsp_field weight;  /* The total or the self time. */
    double min_percent;     /* Negative if not given. */
    uint64_t depth;         /* Levels that were asked for, so that no cut there is news; or 0. */
    bool may_outline;       /* It is inverted, and if large may lose its far callers. */
    bool of_roots;          /* Counted leaves are weighed against the roots' calls, not all. */
    const char *name_title; /* May be NULL. */
};

struct nsp_drawn_tree {
    struct nsp_tree tree;
    struct nsp_figures figures; /* The calls, and for a title the total, of all that it is from. */
    char *title;                /* May be NULL. */
};

/* Shares are of each tree's own time. Says what was hidden. */
void nsp_draw_trees(struct nsp_view *view, const struct nsp_drawing *drawing,
                    const struct nsp_drawn_tree *trees, size_t count);
