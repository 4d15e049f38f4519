/* An opened trace's instructions: the code and its sources, and readers of the threads' flow.
 *
 *     nsp_flow_reader_seek(reader, thread, 0, SIZE_MAX);
 *     for (struct nsp_leg leg; nsp_flow_reader_next(reader, &leg);)
 *         for (size_t i = 0; i < leg.run_count; i++)
 *             count(leg.runs[i]->number); */
#pragma once

#include "itrace/sources.h"
#include "itrace/walker.h"
#include "query/trace.h"

/* It never changes, so threads may share it. */
struct nsp_instructions {
    const struct nsp_summary *summary;
    struct nsp_traced_code code;
    struct nsp_sources sources;
};

/* Read at the first call, and dies with the trace. It is an error if this is no instruction trace.
 * Damage is noted in the trace, and leaves code missing or unnamed. As nsp_summary_load_index, it
 * may rebuild the summary. */
struct nsp_error *nsp_trace_instructions(struct nsp_trace *trace,
                                         const struct nsp_instructions **out);

/* Accepts NULL. */
void nsp_instructions_destroy(struct nsp_instructions *instructions);

/* What is known of an address in a code object; NULL if nothing is. */
const struct nsp_source_row *nsp_instructions_source(const struct nsp_instructions *instructions,
                                                     uint32_t object, uint64_t address);

/* The chunks of a thread, by its number in the whole trace. Each entry's `step` is its first id. */
const struct nsp_chunk_entry *nsp_instructions_chunks(const struct nsp_instructions *instructions,
                                                      size_t thread, size_t *count);

/* It belongs to one thread, and has its own runs, which it keeps from one seek to the next. */
struct nsp_flow_reader;

struct nsp_flow_reader *nsp_flow_reader_create(const struct nsp_instructions *instructions);

/* Accepts NULL. */
void nsp_flow_reader_destroy(struct nsp_flow_reader *reader);

/* The runs that it has met, by number. */
struct nsp_run_cache *nsp_flow_reader_runs(struct nsp_flow_reader *reader);

/* Makes it read that thread's chunks from `first` up to `end`, which may be past the last. */
void nsp_flow_reader_seek(struct nsp_flow_reader *reader, size_t thread, size_t first, size_t end);

/* Makes it read only the piece that holds item `id`, which the thread has. */
void nsp_flow_reader_seek_piece(struct nsp_flow_reader *reader, size_t thread, uint64_t id);

/* False at the end. A chunk that cannot be read is one damaged leg, with all its items counted as
 * instructions. The leg's list lasts until the next call, and its texts until the next piece. */
bool nsp_flow_reader_next(struct nsp_flow_reader *reader, struct nsp_leg *leg);

/* When the instructions from some point up to the next note began. */
struct nsp_pace {
    uint64_t step;          /* Of the latest time note, or NSP_NOT_KNOWN before the first. */
    uint64_t timed_at;      /* The instructions before that note. */
    uint64_t held;          /* Steps since it that were the tracer's. */
    double per_instruction; /* Steps. */
};

/* For a point in the piece that was read last, such as a leg's start. */
struct nsp_pace nsp_flow_reader_pace(struct nsp_flow_reader *reader,
                                     const struct nsp_flow_point *point);

/* The steps from `pace.step` until that many of the thread's instructions had run. */
static inline double nsp_pace_elapsed(struct nsp_pace pace, uint64_t instructions)
{
    return (double)pace.held +
           pace.per_instruction * (double)(int64_t)(instructions - pace.timed_at);
}
