/* Steps through HotSpot's frames in a copy of a stack: interpreted ones, compiled ones and stubs.
 * The JVM runs on meanwhile, so samples must be recent. Not thread-safe. */
#pragma once

#include "jvm/code_cache.h"
#include "unwind/run_ahead.h"

/* A place at which a frame can stand: an instruction, or an interpreted method's bytecode. */
struct nsp_jvm_site {
    uint64_t address;                    /* A return address less 1. */
    struct nsp_jvm_blob *blob;           /* NULL for a bytecode... */
    const struct nsp_jvm_method *method; /* ...of this method. */
    uint32_t frame;                      /* For the user; 0 when it first comes up. */

    bool is_call;      /* It is the last byte of one. */
    bool is_safepoint; /* A record ends after it. */
    bool has_way;
    struct nsp_way way;
};

/* Zero it, and set `cache.layout`. */
struct nsp_jvm_frames {
    struct nsp_jvm_code_cache cache;
    struct nsp_map sites;
    uint64_t call_stub_return;
};

/* Comes after samples were taken and before they are unwound. */
void nsp_jvm_frames_begin_round(struct nsp_jvm_frames *frames);

/* Moves the cursor to the caller. `*site` is where the frame stood, and is valid until the next
 * call; it is NULL for code that is unknown, or only leads from one method to another. */
enum nsp_unwound nsp_jvm_step(struct nsp_jvm_frames *frames, struct nsp_unwind_cursor *cursor,
                              struct nsp_jvm_site **site);

/* That of an instruction, or NULL. */
struct nsp_jvm_site *nsp_jvm_site_at(struct nsp_jvm_frames *frames, uint64_t address);

void nsp_jvm_frames_deinit(struct nsp_jvm_frames *frames);
