/* Rebuilds a trace's statistics from its timeline, for a file whose stored ones are missing. */
#pragma once

#include "analysis/function_table.h"
#include "trace/catalog.h"
#include "trace/file.h"

/* A zeroed one is empty. */
struct nsp_trace_contents {
    struct nsp_catalog catalog;
    struct nsp_function_table functions;
    struct nsp_trie tree;
    struct nsp_chunk_entries index; /* Of the chunks that belong to threads. */
};

/* Reads chunks in order and replays them into empty `contents`, whose threads are then
 * the replayed ones. Returns what stopped it before the end of the file, as nsp_trace_file_read
 * does; `contents` holds all that came before. */
struct nsp_error *nsp_rebuild(struct nsp_trace_file *file, struct nsp_progress *progress,
                              struct nsp_trace_contents *contents);

void nsp_trace_contents_deinit(struct nsp_trace_contents *contents);
