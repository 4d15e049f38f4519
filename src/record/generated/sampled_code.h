/* Gives the sample writer the frames of generated code. */
#pragma once

#include "analysis/recording/recording_samples.h"
#include "base/map.h"
#include "record/generated/generator.h"

/* The code in which one process was sampled. A zeroed one is empty. */
struct nsp_sampled_code {
    struct nsp_map pieces; /* By their struct nsp_jit_code. */
    struct NSP_VECTOR(struct nsp_open_frame) open;
    struct nsp_map latest_open; /* By address: an index plus 1. */
    uint64_t first_ns, stretch_start, stretch_end;
};

/* Copies of the code that was sampled, for when it is known which is hot. A zeroed one is empty. */
struct nsp_kept_code {
    struct nsp_jit_map *copies;
    struct NSP_VECTOR(uint32_t) numbers; /* The writer's, for each of them. */
};

uint32_t nsp_sampled_code_frame(struct nsp_sampled_code *sampled, struct nsp_sample_writer *writer,
                                struct nsp_jit_hit hit);

/* A frame whose code is looked up again at the end. `guess` is what is known now. If the code
 * `may_change` unseen, a frame serves only for a short stretch of the process's life. */
uint32_t nsp_sampled_code_open_frame(struct nsp_sampled_code *sampled,
                                     struct nsp_sample_writer *writer, struct nsp_jit_hit guess,
                                     uint64_t address, uint64_t ns, bool may_change);

/* Once the generator has ended: gives the frames their final description, and leaves `sampled`
 * empty. */
void nsp_sampled_code_finish(struct nsp_sampled_code *sampled, struct nsp_sample_writer *writer,
                             struct nsp_generator *generator, struct nsp_kept_code *kept);

/* After the last sample: writes the code that is hot, and leaves `kept` empty. */
void nsp_kept_code_finish(struct nsp_kept_code *kept, struct nsp_sample_writer *writer);
