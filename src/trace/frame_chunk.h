/* The chunks that say what the frames of sampled stacks are: their functions, lines and code. */
#pragma once

#include "base/map.h"
#include "trace/continued_block.h"
#include "trace/file.h"
#include "trace/packing.h"
#include "trace/samples.h"

#define NSP_FRAME_BLOCKS 8

/* A zeroed one is ready. Its numbers count on from one chunk to the next. */
struct nsp_frame_encoder {
    struct nsp_bytes blocks[NSP_FRAME_BLOCKS];
    struct nsp_map strings, modules, functions;
    struct NSP_VECTOR(uint64_t) code_starts; /* Code N's is at N - 1. */
    struct nsp_continued_packer string_packer;
    struct nsp_bytes packed_strings;
    struct nsp_frame_context {
        uint64_t address, code_start;
        uint32_t frame, code, function, line;
        uint32_t symbol, entry_code; /* Of the functions block. */
    } last;
};

/* As their namesakes in analysis/recording/recording_samples.h. */
uint32_t nsp_frame_put_module(struct nsp_frame_encoder *encoder, const char *path,
                              const char *build_id);
uint32_t nsp_frame_put_code(struct nsp_frame_encoder *encoder, uint64_t start);
void nsp_frame_put_bytes(struct nsp_frame_encoder *encoder, uint32_t code, const uint8_t *bytes,
                         size_t size);
void nsp_frame_put_description(struct nsp_frame_encoder *encoder, uint32_t frame,
                               const struct nsp_frame_description *description);

/* Borrows the next chunk's blocks, until it is cleared for the one after. */
void nsp_frame_encoder_finish(struct nsp_frame_encoder *encoder,
                              struct nsp_block blocks[NSP_FRAME_BLOCKS]);
size_t nsp_frame_encoder_size(const struct nsp_frame_encoder *encoder);
void nsp_frame_encoder_clear(struct nsp_frame_encoder *encoder);
void nsp_frame_encoder_deinit(struct nsp_frame_encoder *encoder);

struct nsp_sampled_module {
    const char *path, *build_id;
};

/* One function may be listed again, with more or less known of it. */
struct nsp_sampled_function {
    const char *symbol;
    const char *file; /* NULL if it is unknown. */
    uint64_t entry;
    uint32_t module, line;
};

struct nsp_sampled_level {
    const char *file; /* NULL if it is unknown. */
    uint32_t line, function;
};

struct nsp_sampled_frame {
    uint64_t address;
    uint32_t first_level, level_count; /* Innermost first. */
    uint32_t module, code;
    uint8_t kind;
    bool inlined, described; /* Without the second, it is all zeros. */
    bool in_stack;           /* For whoever reads the stacks to set. */
};

struct nsp_sampled_code {
    uint64_t start, size;
    uint8_t *bytes; /* NULL if they were not kept, and the size is then 0. */
};

/* A zeroed one is empty. All its numbers are valid indices, and equal files have equal pointers. */
struct nsp_sampled_frames {
    struct nsp_strings strings;
    struct nsp_strings made_names; /* Of functions that have none. */
    struct nsp_continued_unpacker string_unpacker;
    struct NSP_VECTOR(struct nsp_sampled_module) modules;
    struct NSP_VECTOR(struct nsp_sampled_function) functions;
    struct NSP_VECTOR(struct nsp_sampled_level) levels;
    struct NSP_VECTOR(struct nsp_sampled_frame) frames;
    struct NSP_VECTOR(struct nsp_sampled_code) codes; /* Code N is at N - 1. */
    size_t memory;                                    /* Of strings and bytes. */
};

/* Adds the trace's next frames chunk. On error, what came before the fault stays. */
struct nsp_error *nsp_sampled_frames_read(struct nsp_sampled_frames *frames,
                                          const struct nsp_chunk *chunk);

/* Adds undescribed frames, up to and including that one. */
void nsp_sampled_frames_cover(struct nsp_sampled_frames *frames, uint32_t frame);

void nsp_sampled_frames_deinit(struct nsp_sampled_frames *frames);
