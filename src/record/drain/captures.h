/* Collects the words of a thread's arguments and results, until the entry or exit that they belong
 * to. A signal handler may come between any two records, and make captures of its own. */
#pragma once

#include "runtime/layout.h"
#include "trace/values.h"

struct nsp_capture {
    uint64_t frame;
    uint64_t start; /* The step at which it began. */
    uint32_t id;    /* As in its NSP_HOOK_CAPTURE record. */
    uint32_t count;
    uint64_t words[NSP_MOST_VALUE_WORDS];
};

/* Those that are unfinished, innermost last. A zeroed one is empty. */
struct nsp_captures {
    struct nsp_capture *items;
    size_t count, capacity;
    uint32_t patience; /* Records after which they are taken to be abandoned. */
};

void nsp_captures_begin(struct nsp_captures *captures, uint64_t frame, uint32_t id, uint64_t step);

/* Takes an NSP_HOOK_WORD record. False if it is not the next word of any capture. */
bool nsp_captures_add(struct nsp_captures *captures, const struct nsp_rt_record *record);

/* Ends the capture at `frame`, and returns it until the next begins; NULL if there is none. */
const struct nsp_capture *nsp_captures_take(struct nsp_captures *captures, uint64_t frame);
