/* Where an instruction trace's code came from: functions, source lines and inlining. Addresses are
 * a module's link-time ones, that is, less the bias of their code object. */
#pragma once

#include "base/map.h"
#include "trace/catalog.h"
#include "trace/file.h"
#include "trace/packing.h"

#define NSP_NO_SOURCE UINT32_MAX /* In place of a function or a frame. */

struct nsp_source_line {
    const char *file;      /* NULL if it is unknown. */
    uint32_t line, column; /* Each 0 likewise. */
};

/* One inlined copy of a function. */
struct nsp_source_frame {
    const char *symbol; /* Mangled where the compiler said how. */
    uint64_t start;     /* Of the part of it that the rows which name it lie in. */
    uint32_t parent;    /* An earlier frame, or NSP_NO_SOURCE if it lies directly in a function. */
    struct nsp_source_line call;
};

/* Addresses that have all this in common. */
struct nsp_source_row {
    uint64_t start, end;
    uint32_t module;
    uint32_t function; /* The catalog's, or NSP_NO_SOURCE. */
    uint32_t frame;    /* The innermost, or NSP_NO_SOURCE. */
    struct nsp_source_line at;
};

/* The next sources chunk, of one module. A zeroed one is empty. */
struct nsp_source_encoder {
    struct nsp_bytes strings, frames, spans, owners, files, lines, columns;
    struct nsp_map string_numbers;
    uint32_t frame_count;
    uint64_t last_frame_start;
    struct nsp_source_row last;
};

/* Each copies its strings. Frames are numbered from 0 in each chunk, and rows rise. */
uint32_t nsp_source_put_frame(struct nsp_source_encoder *encoder,
                              const struct nsp_source_frame *frame);
void nsp_source_put_row(struct nsp_source_encoder *encoder, const struct nsp_source_row *row);

/* Returns the number of blocks, which are borrowed from the encoder. */
size_t nsp_source_encoder_finish(const struct nsp_source_encoder *encoder,
                                 struct nsp_block blocks[NSP_MAX_BLOCKS]);
void nsp_source_encoder_deinit(struct nsp_source_encoder *encoder);

/* A zeroed one is empty. Once sealed it never changes, so threads may share it. Equal strings have
 * equal pointers. */
struct nsp_sources {
    struct NSP_VECTOR(struct nsp_source_row) rows; /* Once sealed, by module and address. */
    struct NSP_VECTOR(struct nsp_source_frame) frames;
    struct nsp_map strings;
};

/* Adds a sources chunk. On error, what came before the fault stays. */
struct nsp_error *nsp_sources_read(struct nsp_sources *sources, const struct nsp_chunk *chunk,
                                   const struct nsp_catalog *catalog);

/* Comes after the last chunk. */
void nsp_sources_seal(struct nsp_sources *sources);

/* NULL if nothing is known of that address. */
const struct nsp_source_row *nsp_sources_find(const struct nsp_sources *sources, uint32_t module,
                                              uint64_t address);

void nsp_sources_deinit(struct nsp_sources *sources);
