/* The records of catalog chunks. Each `put` appends one; a NULL string is written as "". */
#pragma once

#include "base/bytes.h"
#include "base/error.h"
#include "base/reader.h"
#include "trace/catalog.h"

/* The first record of a trace. */
void nsp_put_setup(struct nsp_bytes *out, int64_t start_unix_ns, const struct nsp_clock *clock,
                   const struct nsp_overhead *overhead);
void nsp_put_argument(struct nsp_bytes *out, const char *argument);
void nsp_put_anchor(struct nsp_bytes *out, struct nsp_trace_anchor anchor);
void nsp_put_module(struct nsp_bytes *out, const char *path, const char *build_id,
                    uint32_t functions_traced);
void nsp_put_function(struct nsp_bytes *out, uint32_t module, const char *symbol, uint64_t address,
                      bool counted);
void nsp_put_location(struct nsp_bytes *out, uint32_t function, const char *file, uint32_t line);
/* Appends a record for each parameter and enumerator. */
void nsp_put_signature(struct nsp_bytes *out, uint32_t function,
                       const struct nsp_signature *signature);
void nsp_put_role(struct nsp_bytes *out, uint32_t function, enum nsp_role role,
                  const char *transaction);
void nsp_put_skipped(struct nsp_bytes *out, uint32_t module, const char *symbol,
                     const char *reason);
void nsp_put_note(struct nsp_bytes *out, const char *note);
void nsp_put_warning(struct nsp_bytes *out, const char *warning);
void nsp_put_lost(struct nsp_bytes *out, uint64_t events);
void nsp_put_gap(struct nsp_bytes *out, struct nsp_trace_gap gap);
void nsp_put_attached(struct nsp_bytes *out, uint32_t pid);
void nsp_put_unpatched(struct nsp_bytes *out, uint32_t function, uint64_t step);
void nsp_put_mpi_setup(struct nsp_bytes *out, uint32_t function, enum nsp_setup setup);
void nsp_put_held(struct nsp_bytes *out, uint64_t steps);
void nsp_put_thread(struct nsp_bytes *out, const struct nsp_trace_thread *thread);
void nsp_put_death(struct nsp_bytes *out, const struct nsp_trace_death *death);
void nsp_put_process_event(struct nsp_bytes *out, const struct nsp_process_event *event);
void nsp_put_omissions(struct nsp_bytes *out, const struct nsp_trace_omissions *omitted);
void nsp_put_window(struct nsp_bytes *out, const struct nsp_trace_window *window);
void nsp_put_scheduling(struct nsp_bytes *out);
void nsp_put_instructions(struct nsp_bytes *out, uint64_t clock_origin, bool is_imported);
void nsp_put_sampling(struct nsp_bytes *out, const struct nsp_sampling *sampling, bool is_imported);
void nsp_put_sample_losses(struct nsp_bytes *out, const struct nsp_sample_losses *losses);
void nsp_put_counter(struct nsp_bytes *out, const struct nsp_trace_counter *counter);
void nsp_put_host(struct nsp_bytes *out, const struct nsp_trace_host *host);
void nsp_put_rank(struct nsp_bytes *out, struct nsp_trace_rank rank);
void nsp_put_communicator(struct nsp_bytes *out, const struct nsp_trace_communicator *communicator);
void nsp_put_timeline_stop(struct nsp_bytes *out, uint64_t step);
void nsp_put_finish(struct nsp_bytes *out, int status, uint64_t folded_paths,
                    uint64_t folded_calls);

/* Adds a block of records to `catalog`. On error, those before the bad one stay. */
struct nsp_error *nsp_records_read(struct nsp_reader block, struct nsp_catalog *catalog);
