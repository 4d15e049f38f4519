/* Which bytes of a module an instruction trace holds, and which of them have been named. */
#pragma once

#include "base/map.h"
#include "base/vector.h"

struct nsp_code_extent {
    uint64_t start, end; /* Link-time addresses. */
};
struct nsp_code_extents NSP_VECTOR(struct nsp_code_extent);

/* A zeroed one is empty. */
struct nsp_code_coverage {
    struct nsp_map held, unnamed; /* From an address over 64 to a bit for each byte. */
    struct nsp_map functions;     /* From an address to the catalog's number plus 1. */
};

/* Returns how many of the bytes are new. */
size_t nsp_code_coverage_add(struct nsp_code_coverage *coverage, uint64_t address, size_t size);

/* The bytes that are new since the last call, in order. The caller releases the vector. */
struct nsp_code_extents nsp_code_coverage_take(struct nsp_code_coverage *coverage);

void nsp_code_coverage_deinit(struct nsp_code_coverage *coverage);
