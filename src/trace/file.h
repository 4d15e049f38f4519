/* Reads a trace file's chunks, trusting nothing in it. Not thread-safe. */
#pragma once

#include <stdbool.h>

#include "base/error.h"
#include "base/progress.h"
#include "base/reader.h"
#include "base/vector.h"
#include "trace/format.h"

#define NSP_ANY_CHUNK 0

/* The one chunk of a merged file, which lists the traces that follow it. */
#define NSP_CHUNK_PARTS 32

struct nsp_trace_file;

/* A trace that is a stretch of a file. */
struct nsp_trace_place {
    char *path;
    char *name; /* For messages. */
    uint64_t offset, size;
};

/* A chunk whose checksum holds. Its blocks are borrowed until the file's next read. */
struct nsp_chunk {
    uint32_t type;
    uint64_t next; /* The offset of the chunk after it. */
    /* Unpacked. Those that the chunk lacks, and all those of an unknown type, are empty. */
    struct nsp_reader blocks[NSP_MAX_BLOCKS];
};

struct nsp_chunk_entries NSP_VECTOR(struct nsp_chunk_entry);

/* Checks the header. The first chunk is at NSP_TRACE_HEADER_SIZE. */
struct nsp_error *nsp_trace_file_open(const char *path, struct nsp_trace_file **out);

/* Likewise. Offsets then count from the place's start. Borrows `place`. */
struct nsp_error *nsp_trace_file_open_place(const struct nsp_trace_place *place,
                                            struct nsp_trace_file **out);

/* A reader that is at no place yet. */
struct nsp_trace_file *nsp_trace_file_create(void);

/* Goes to a place whose header has been checked. Its file is opened by the next read. */
void nsp_trace_file_move(struct nsp_trace_file *file, const struct nsp_trace_place *place);

/* For a reader at a place: closes its descriptor until the next read. */
void nsp_trace_file_rest(struct nsp_trace_file *file);

bool nsp_trace_file_is_merged(struct nsp_trace_file *file);

/* A reader of the same file for another thread, to be closed before `file`. */
struct nsp_trace_file *nsp_trace_file_borrow(const struct nsp_trace_file *file);

/* Accepts NULL. */
void nsp_trace_file_close(struct nsp_trace_file *file);

/* As it was when opened. */
uint64_t nsp_trace_file_size(const struct nsp_trace_file *file);
uint32_t nsp_trace_file_version(const struct nsp_trace_file *file);

/* `type` is the one expected, or NSP_ANY_CHUNK. The error's code is ENODATA if the file ends before
 * the chunk does. */
struct nsp_error *nsp_trace_file_read(struct nsp_trace_file *file, uint64_t offset, uint32_t type,
                                      struct nsp_chunk *chunk);

/* Reads the whole file, and checks every chunk's checksum. */
struct nsp_error *nsp_trace_file_verify(struct nsp_trace_file *file, struct nsp_progress *progress);

/* Consumes `cause`, and returns it saying which chunk it is about. */
NSP_NEW_ERROR struct nsp_error *nsp_error_in_chunk(struct nsp_error *cause, uint64_t offset);

/* Where the end chunk says the directory is; 0 if the file does not end with one. */
uint64_t nsp_trace_file_find_directory(struct nsp_trace_file *file);

/* Appends the entries of the index or directory chunk at `offset`. */
struct nsp_error *nsp_trace_file_list(struct nsp_trace_file *file, uint64_t offset, uint32_t type,
                                      struct nsp_chunk_entries *entries);
