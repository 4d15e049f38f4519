/* A call that was drawn for a sample, and how it is read into a ledger later. */
#pragma once

#include "query/explain/ledger.h"

struct nsp_specimen {
    uint64_t order; /* Rises with its thread and its start. */
    uint32_t thread, function;
    uint64_t start_step, end_step, events;
    struct nsp_cost hooks; /* Its thread's, at its start. */
    struct nsp_cost cost;
    uint64_t preempted_steps;
    double chance;    /* Of being drawn. */
    uint32_t *packed; /* Its events; NULL if they are to be found in the file again. */
};

struct nsp_specimens NSP_VECTOR(struct nsp_specimen);

/* Keeps its events, which start at `first` in a ring whose size is `mask` + 1. */
void nsp_specimen_pack(struct nsp_specimen *specimen, const struct nsp_event *ring, uint64_t mask,
                       uint64_t first);

void nsp_specimens_deinit(struct nsp_specimens *specimens);

/* Landmarks divide a thread into stretches of about equally many events. */
struct nsp_landmark {
    uint64_t step;       /* Where a stretch ends. */
    uint64_t busy_steps; /* Its time, less overhead, pauses and preemption. */
};

struct nsp_landmarks NSP_VECTOR(struct nsp_landmark);

enum {
    NSP_STRETCH_EVENTS = 8192
};

/* Several may work at once. */
struct nsp_specimen_reader;

/* It borrows both. `landmarks` are by thread. */
struct nsp_specimen_reader *nsp_specimen_reader_create(const struct nsp_trace *trace,
                                                       const struct nsp_landmarks *landmarks);
void nsp_specimen_reader_destroy(struct nsp_specimen_reader *reader);

/* Each makes the ledger's instance of it, and is false if the timeline is damaged. The second reads
 * at most so many stretches, at equal steps of its time, and scales them up. */
bool nsp_specimen_read(struct nsp_specimen_reader *reader, const struct nsp_specimen *specimen,
                       struct nsp_ledger *ledger);
bool nsp_specimen_read_parts(struct nsp_specimen_reader *reader,
                             const struct nsp_specimen *specimen, size_t stretches,
                             struct nsp_ledger *ledger);

/* Never below 0. */
double nsp_cost_duration_ns(struct nsp_cost cost, enum nsp_times times, double step_ns);
