/* The flight recorder: decides when a recording's window is saved, and writes each such file in a
 * thread of its own. A saved window is an ordinary trace of that stretch of time. */
#pragma once

#include "analysis/recording/history.h"

struct nsp_flight;

/* Borrows the recording, and the strings of `options`. */
struct nsp_flight *nsp_flight_create(struct nsp_recording *recording,
                                     const struct nsp_recording_options *options);

/* Catalog records that every saved window needs. */
void nsp_flight_add_names(struct nsp_flight *flight, const struct nsp_bytes *records);

void nsp_flight_add_chunk(struct nsp_flight *flight, struct nsp_chunk_entry entry,
                          uint64_t end_step, const struct nsp_block *blocks, size_t count);
void nsp_flight_add_mark(struct nsp_flight *flight, struct nsp_history_mark mark);

/* The tracer held a thread for that many steps, shortly before `step`. A window reaches back as
 * much further, since a crash often comes just after its code was translated. */
void nsp_flight_add_hold(struct nsp_flight *flight, uint64_t step, uint64_t steps);

/* A thread's instructions end at `step` with a signal, and its death was noticed later. A window
 * that has the death reaches back from the signal, however long other threads ran on. */
void nsp_flight_add_fault(struct nsp_flight *flight, uint64_t step, uint64_t noticed);

/* Takes over `death`. Its thread's pieces are kept from step `lead_in`, however short the window.
 */
void nsp_flight_add_death(struct nsp_flight *flight, struct nsp_trace_death death, uint32_t pid,
                          uint64_t step, uint64_t lead_in);

/* Takes over `name`. */
void nsp_flight_add_trigger(struct nsp_flight *flight, uint32_t function, char *name, uint64_t ns);

/* Waits for the files that are being written, gives the last window to the recording itself, which
 * is an ordinary one from then on, and frees the flight. */
void nsp_flight_finish(struct nsp_flight *flight);
