/* Writes a trace file's chunks, its index and its directory. A failed write is remembered, makes
 * later ones no-ops, and is returned by nsp_writer_finish. Not thread-safe. */
#pragma once

#include <stdbool.h>

#include "trace/packing.h"

#define NSP_NO_LIMIT UINT64_MAX

struct nsp_writer;

/* Opens `path` as nsp_output_open does. */
struct nsp_error *nsp_writer_create(const char *path, struct nsp_writer **out);

/* Adds a chunk, unless that would take the file past `limit` bytes. `entry.offset` is ignored. */
bool nsp_writer_put(struct nsp_writer *writer, struct nsp_chunk_entry entry,
                    const struct nsp_block *blocks, size_t count, uint64_t limit);

/* Hands buffered chunks to the kernel. */
void nsp_writer_flush(struct nsp_writer *writer);

/* An upper bound on the file's size, were it finished now. */
uint64_t nsp_writer_size(const struct nsp_writer *writer);

/* Bytes free on the file's disk; NSP_NO_LIMIT if that is unknown or it has none. */
uint64_t nsp_writer_free_space(const struct nsp_writer *writer);

bool nsp_writer_failed(const struct nsp_writer *writer);

/* Ends the file and frees the writer. Sets *size to the bytes written, even on error. */
struct nsp_error *nsp_writer_finish(struct nsp_writer *writer, uint64_t *size);
