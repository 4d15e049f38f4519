/* What the commands may ask of a cursor, beyond <nanospan/trace.h>. One that is opened with no
 * filter has that of its trace. */
#pragma once

#include "query/trace.h"
#include "trace/counts.h"

struct nsp_walk;

static inline void nsp_cursor_close_slot(struct nsp_cursor **slot)
{
    nsp_cursor_close(*slot);
}

/* From now on it may pass over calls of functions that are not `wanted`, which it borrows. The self
 * times and error bounds of spans then mean nothing. */
void nsp_cursor_want(struct nsp_cursor *cursor, const bool *wanted);

/* After an NSP_ENTER: moves to its NSP_LEAVE if nothing happens inside the call, even if other
 * threads have events before that. Else returns NULL, and stays. */
const struct nsp_trace_event *nsp_cursor_finish_call(struct nsp_cursor *cursor);

/* One thread's running sums. Only differences between two of its events mean anything. */
struct nsp_odometer {
    uint64_t paused_ns, overhead_ns, error_ns;
    uint64_t off_cpu_ns, preemptions, migrations;
    uint64_t faults; /* Meaningless unless the trace has a counter of them. */
};

/* At the latest event, which must have a span. */
struct nsp_odometer nsp_cursor_odometer(const struct nsp_cursor *cursor);

/* Likewise. Borrowed until the next event. */
const struct nsp_counts *nsp_cursor_counts(const struct nsp_cursor *cursor);

/* The walk that made the latest event. */
const struct nsp_walk *nsp_cursor_walk(const struct nsp_cursor *cursor);

/* The latest event's arguments or data as they are stored: quicker than nsp_cursor_arguments, which
 * also makes their text. */
const uint64_t *nsp_cursor_words(const struct nsp_cursor *cursor, size_t *count);
