/* Adds instruction traces to a recording. Like the rest of it, not thread-safe. */
#pragma once

#include "analysis/recording/code_coverage.h"
#include "analysis/recording/recording.h"
#include "itrace/piece.h"
#include "itrace/sources.h"

/* Makes it an instruction trace, as the first code or piece does, even if none should come. */
void nsp_recording_announce_instructions(struct nsp_recording *recording);

/* Marks it as imported, with what the source's TSC read at step 0, for `dump` to show. */
void nsp_recording_set_clock_origin(struct nsp_recording *recording, uint64_t tsc);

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

/* The rest is for record/code_names.h. */

/* As nsp_code_coverage_take, for all the objects of a module. */
struct nsp_code_extents nsp_recording_take_unnamed(struct nsp_recording *recording,
                                                   uint32_t module);

/* The function at that address, which is added if this is the first call for it. */
uint32_t nsp_recording_find_function(struct nsp_recording *recording, uint32_t module,
                                     const char *symbol, uint64_t address, bool *added);

void nsp_recording_add_sources(struct nsp_recording *recording,
                               const struct nsp_source_encoder *sources);
