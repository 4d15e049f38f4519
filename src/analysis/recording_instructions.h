/* Adds instruction traces to a recording. Like the rest of it, not thread-safe. */
#pragma once

#include "analysis/recording.h"
#include "itrace/piece.h"

/* Objects and places are each numbered from 0 in the order added. Each comes, with the bytes of its
 * instructions, before the first piece that needs it. */
uint32_t nsp_recording_add_code(struct nsp_recording *recording, struct nsp_code_object object);
uint32_t nsp_recording_add_place(struct nsp_recording *recording, uint32_t object,
                                 uint64_t address);

/* Whole instructions. They may include some that never run, and overlap those added before. */
void nsp_recording_add_bytes(struct nsp_recording *recording, uint32_t object, uint64_t address,
                             const uint8_t *bytes, size_t size);

/* A piece has at most a few million instructions, since a reader starts only where one does. */
void nsp_track_add_piece(struct nsp_track *track, const struct nsp_piece *piece);
