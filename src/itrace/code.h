/* The code that an instruction trace ran: its objects, their bytes, and the places. */
#pragma once

#include "itrace/piece.h"
#include "trace/file.h"
#include "trace/packing.h"

/* The next code chunk. A zeroed one is empty. */
struct nsp_code_encoder {
    struct nsp_bytes objects, stretches, bytes, places;
    uint64_t last_stretch, last_place; /* Addresses. */
};

void nsp_code_put_object(struct nsp_code_encoder *encoder, struct nsp_code_object object);
void nsp_code_put_bytes(struct nsp_code_encoder *encoder, uint32_t object, uint64_t address,
                        const uint8_t *bytes, size_t size);
void nsp_code_put_place(struct nsp_code_encoder *encoder, uint32_t object, uint64_t address);

static inline size_t nsp_code_encoder_size(const struct nsp_code_encoder *encoder)
{
    return encoder->objects.count + encoder->stretches.count + encoder->bytes.count +
           encoder->places.count;
}

/* Returns the number of blocks, which are borrowed from the encoder. */
size_t nsp_code_encoder_finish(const struct nsp_code_encoder *encoder,
                               struct nsp_block blocks[NSP_MAX_BLOCKS]);

/* Leaves it empty. */
void nsp_code_encoder_deinit(struct nsp_code_encoder *encoder);

struct nsp_code_place {
    uint64_t address;
    uint32_t object; /* Always a valid index. */
};

struct nsp_code_stretch {
    uint64_t address;
    size_t at, size; /* In `bytes`. */
    uint32_t object;
};

/* A zeroed one is empty. Once sealed it never changes, so threads may share it. */
struct nsp_traced_code {
    struct NSP_VECTOR(struct nsp_code_object) objects; /* A module is valid, or NSP_NO_MODULE. */
    struct NSP_VECTOR(struct nsp_code_place) places;
    struct NSP_VECTOR(struct nsp_code_stretch) stretches;
    struct nsp_bytes bytes;
};

/* Adds the trace's next code chunk. On error, what came before the fault stays. */
struct nsp_error *nsp_traced_code_read(struct nsp_traced_code *code, const struct nsp_chunk *chunk,
                                       size_t module_count);

/* Comes after the last chunk. */
void nsp_traced_code_seal(struct nsp_traced_code *code);

/* The object's bytes from `address` on, as far as they are known; NULL if there are none. */
const uint8_t *nsp_traced_code_bytes(const struct nsp_traced_code *code, uint32_t object,
                                     uint64_t address, size_t *size);

void nsp_traced_code_deinit(struct nsp_traced_code *code);
