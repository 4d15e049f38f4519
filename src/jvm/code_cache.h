/* The code that a running JVM has generated, each blob of it read when it is first asked for. */
#pragma once

#include "jvm/methods.h"

/* It describes the instructions that END at `offset`. */
struct nsp_jvm_record {
    uint32_t offset, scope;
};

struct nsp_jvm_blob {
    uint64_t start; /* Of its header. */
    struct nsp_range code;
    char *name; /* Of its kind, or of the one stub that it holds. */
    uint32_t frame_size, frame_complete;
    bool is_gone;
    struct nsp_jvm_checks checks;

    /* For a compiled method, or the wrapper of a native one. */
    struct nsp_jvm_method *method;
    uint32_t id;
    struct NSP_VECTOR(struct nsp_jvm_record) records; /* By offset. */
    uint64_t scopes, metadata;
    struct nsp_map methods;     /* By their index in `metadata`. */
    uint64_t deopt_handlers[2]; /* A frame that is to be deoptimized returns to one of these... */
    uint32_t original_pc_at;    /* ...and has its true address this far up. */

    uint32_t number; /* Counts the cache's blobs, from 0. */
};

struct nsp_jvm_heap {
    struct nsp_range memory;
    uint64_t map;
    unsigned segment_shift;
};

/* It owns every blob that it has given out, gone or not. */
struct nsp_jvm_code_cache {
    struct nsp_jvm_layout layout;
    struct nsp_jvm_methods methods;
    uint64_t round;
    /* Code that has just gone. A sample of this round may be of that, or of what took its place. */
    struct nsp_ranges doubtful;
    struct NSP_VECTOR(struct nsp_jvm_heap) heaps;
    struct {
        const struct nsp_jvm_blob *blob;
        uint64_t start, size;
        uint8_t bytes[8192];
    } scopes; /* The part that was read last. */
    struct nsp_map by_start, by_area, names;
    struct NSP_VECTOR(struct nsp_jvm_blob *) all;
};

/* One method of an inline chain. */
struct nsp_jvm_level {
    const struct nsp_jvm_method *method;
    uint32_t line;
};
struct nsp_jvm_levels NSP_VECTOR(struct nsp_jvm_level);

/* NULL if no code is at `address`, or it is doubtful. */
struct nsp_jvm_blob *nsp_jvm_blob_at(struct nsp_jvm_code_cache *cache, uint64_t address);

/* False if its memory has been given up. */
bool nsp_jvm_blob_is_current(struct nsp_jvm_code_cache *cache, struct nsp_jvm_blob *blob);

/* The one that describes the byte at `address`; NULL past the last. */
const struct nsp_jvm_record *nsp_jvm_record_at(const struct nsp_jvm_blob *blob, uint64_t address);

/* Appends the inline chain at a compiled method's `address`, innermost first. */
void nsp_jvm_blob_levels(struct nsp_jvm_code_cache *cache, struct nsp_jvm_blob *blob,
                         uint64_t address, struct nsp_jvm_levels *levels);

void nsp_jvm_code_cache_deinit(struct nsp_jvm_code_cache *cache);
