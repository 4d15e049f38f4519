/* Finds the catalog's function for each that samples name, and adds those that it lacks. */
#pragma once

#include "trace/catalog.h"
#include "trace/frame_chunk.h"

/* Set the first, and zero the rest. */
struct nsp_sample_names {
    struct nsp_catalog *catalog;
    struct nsp_map modules, functions;
    bool started;
};

/* Makes each frame's module, and each level's function, the catalog's. A frame with no level gets
 * one, if it is described or in a stack. */
void nsp_name_frames(struct nsp_sample_names *names, struct nsp_sampled_frames *frames);

void nsp_sample_names_deinit(struct nsp_sample_names *names);
