/* The arrows of a timeline: from each send to its receive, and from a launch to what it ran on a
 * device. */
#pragma once

#include "query/cursor.h"

/* A zeroed one is none. */
struct nsp_arrow_end {
    uint64_t id; /* The same at both ends. */
    bool is_head;
};

struct nsp_message_end {
    uint64_t time_ns;
    uint32_t thread, function;
    struct nsp_arrow_end end;
};

struct nsp_arrows {
    const struct nsp_trace *trace;
    struct NSP_VECTOR(struct nsp_message_end) ends; /* By thread, then by time. */
    size_t next;
    bool *has_ends; /* By function. */
};

/* Those with both ends in the trace's focus. */
struct nsp_arrows nsp_arrows_find(struct nsp_trace *trace);
/* Without those of messages. */
struct nsp_arrows nsp_arrows_find_launches(struct nsp_trace *trace);
void nsp_arrows_deinit(struct nsp_arrows *arrows);

/* The slow path of nsp_arrow_at. */
struct nsp_arrow_end nsp_arrows_look_up(struct nsp_arrows *arrows, const struct nsp_span *span,
                                        const struct nsp_value *arguments, size_t count);

/* What is attached to the start of `span`. Spans come as from a cursor that goes by thread. */
static inline struct nsp_arrow_end nsp_arrow_at(struct nsp_arrows *arrows,
                                                const struct nsp_span *span,
                                                const struct nsp_value *arguments, size_t count)
{
    return count && arrows->has_ends[span->function]
               ? nsp_arrows_look_up(arrows, span, arguments, count)
               : (struct nsp_arrow_end){0};
}
