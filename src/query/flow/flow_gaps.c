/* Counts the gaps of an instruction trace, which takes its notes but no walk through its code. */
#include "query/flow/instructions.h"

static void count_in_chunk(struct nsp_trace *trace, uint64_t offset, struct nsp_piece_chunk *pieces)
{
    struct nsp_chunk chunk = {0};
    struct nsp_error *err =
        nsp_trace_file_read(nsp_summary_file(trace->whole), offset, NSP_CHUNK_PIECES, &chunk);
    if (!err)
        err = nsp_piece_chunk_read(pieces, &chunk);
    if (err) { /* Whoever reads the instructions reports it. */
        nsp_error_destroy(err);
        return;
    }
    NSP_EACH (note, &pieces->notes)
        if (note->kind == NSP_NOTE_GAP && !trace->gaps++)
            trace->gap_reason = nsp_strdup(note->text);
}

void nsp_trace_count_gaps(struct nsp_trace *trace)
{
    if (!trace->whole->catalog->has_instructions || trace->gaps)
        return;
    NSP_CLEANUP(nsp_piece_chunk_deinit) struct nsp_piece_chunk pieces = {0};
    NSP_EACH (thread, &trace->focus.threads) {
        size_t count = 0;
        const struct nsp_chunk_entry *chunks =
            nsp_summary_entries(trace->whole, trace->whole->catalog->threads.items[*thread].track,
                                NSP_CHUNK_PIECES, &count);
        for (size_t i = 0; i < count; i++)
            count_in_chunk(trace, chunks[i].offset, &pieces);
    }
}
