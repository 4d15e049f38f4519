/* Hooks inside a function, for its loops and blocks.
 *
 * Each block is in one *place*: its innermost traced loop, or outside them all. Control that goes
 * from one place to another passes a hook that names the new place, from which the recorder works
 * out which loops end and begin. Naming the same place twice changes nothing, so a block that
 * control reaches in ways that cannot be told apart just has the hook for all of them.
 *
 * A header adds one to the thread's counter of iterations. Each hook that names a place first hands
 * that count in, and so does a block that is about to call: the callee may never come back. */
#pragma once

#include "binary/graph.h"

enum nsp_mark_trait {
    NSP_MARK_IN_LOOP = 1 << 0,
    NSP_MARK_ITERATES = 1 << 1,
    NSP_MARK_ALLOWS_INC = 1 << 2, /* No flag that `inc` changes is live at its start. */
    NSP_MARK_HANDS_IN = 1 << 3,
    NSP_MARK_UNSURE = 1 << 4, /* Other ways than its function's own branches lead to it. */
    NSP_MARK_CALLS = 1 << 5,
};

/* One block. Ids are those by which records name things. */
struct nsp_mark {
    uint64_t address;
    uint32_t function; /* Never a part. */
    uint32_t place;    /* An id; 0 if its function has no traced loops. */
    uint32_t block;    /* Its own id; 0 if it is not counted. */
    uint8_t traits;    /* enum nsp_mark_trait */
    /* Set by the plan, if there was room for its own hook, and for all that loops need in it. */
    bool counted, follows_loops;
};
struct nsp_marks NSP_VECTOR(struct nsp_mark);

/* Appends a mark for each block of `graph`, which has its loops. `places` has the id of each loop
 * that is traced and 0 for the others; `outside` is the id for no loop, or 0 if none is traced. */
void nsp_marks_add(struct nsp_marks *marks, const struct nsp_graph *graph, const uint32_t *places,
                   uint32_t outside);
