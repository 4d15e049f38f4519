/* Writes a trace's header, and its chunks, into memory. */
#pragma once

#include "trace/packing.h"

void nsp_put_trace_header(struct nsp_bytes *out);

/* False, with nothing added, if it would be over NSP_MAX_CHUNK_SIZE. */
bool nsp_put_chunk(struct nsp_bytes *out, struct nsp_packer *packer, uint32_t type,
                   const struct nsp_block *blocks, size_t count);
