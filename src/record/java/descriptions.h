/* Describes the sites of Java stacks to the writer of samples, and keeps hot code for `annotate`.
 */
#pragma once

#include "analysis/recording/recording_samples.h"
#include "jvm/frames.h"
#include "jvm/link_reader.h"

/* What all of a recording's JVMs share. Zero it, and set `writer`. */
struct nsp_java_descriptions {
    struct nsp_sample_writer *writer;
    struct nsp_jvm_levels levels; /* Scratch. */
    struct nsp_map strings;       /* Copies that outlive a JVM, by their hashes. */
    struct NSP_VECTOR(struct nsp_java_listing) listings;
    uint64_t listed_bytes;
};

struct nsp_java_code {
    uint32_t number; /* The writer's. */
    uint32_t hits;
    int16_t *skids; /* By offset; NULL until it has a hit. */
};

/* One JVM's part. Zero it, and set the pointers. */
struct nsp_java_describer {
    struct nsp_java_descriptions *shared;
    struct nsp_jvm_frames *frames;
    struct nsp_jvm_link_reader *link;
    struct NSP_VECTOR(struct nsp_java_code) codes; /* By their blobs' numbers. */
};

/* The writer's frame. `is_innermost` counts a sample for its code, and `skids` gives that to the
 * instruction before (record/sampling/skid.h). */
uint32_t nsp_java_describe(struct nsp_java_describer *describer, struct nsp_jvm_site *site,
                           bool is_innermost, bool skids);

void nsp_java_describer_deinit(struct nsp_java_describer *describer);

/* Hands over the code that the writer wants, and frees everything. */
void nsp_java_descriptions_finish(struct nsp_java_descriptions *descriptions);
