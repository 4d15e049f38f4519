/* The code of a foreign trace, decoded once into straight runs, and added to the recording as it
 * is met. */
#pragma once

#include "analysis/recording/recording_instructions.h"
#include "machine/machine.h"

/* What a run's last instruction is to Intel PT. */
enum nsp_pt_run_end {
    NSP_PT_FALLS, /* No branch: the run was too long, or its code ends. */
    NSP_PT_JUMP,
    NSP_PT_CALL,
    NSP_PT_TRANSACTION,
    NSP_PT_PAGING, /* A write to CR3, which may turn tracing off. */
    /* These take a packet. */
    NSP_PT_BRANCH,
    NSP_PT_RETURN,
    NSP_PT_JUMP_INDIRECT,
    NSP_PT_CALL_INDIRECT,
    NSP_PT_FAR,
};

struct nsp_pt_run_object {
    uint64_t start, end;
    const uint8_t *bytes;
    uint32_t number; /* In the recording. */
    struct nsp_map runs;
};

struct nsp_pt_run {
    uint64_t start, end, target; /* The target is `end` if the instruction has none. */
    struct nsp_pt_run *links[2]; /* To the runs at `end` and `target` in this object, once known. */
    struct nsp_pt_run_object *object;
    uint32_t place; /* In the recording, plus 1; 0 until it is needed. */
    uint8_t instructions, kind;
    bool takes_place; /* Whatever its successor is, as itrace/piece.h has it. */
};

/* Start with the first two set. */
struct nsp_pt_runs {
    struct nsp_recording *recording;
    struct nsp_machine *machine;
    struct nsp_map objects;
    bool met_kernel; /* Code of the kernel's ran, and was missing. */
};

struct nsp_pt_run *nsp_pt_runs_find(struct nsp_pt_runs *runs, struct nsp_space *space,
                                    uint64_t address);

/* NULL if the code there is not known. */
static inline struct nsp_pt_run *nsp_pt_runs_at(struct nsp_pt_runs *runs, struct nsp_space *space,
                                                uint64_t address)
{
    struct nsp_pt_run *run = nsp_map_get_pointer(&space->cache, address);
    return NSP_LIKELY(run) ? run : nsp_pt_runs_find(runs, space, address);
}

/* Why there is no run there. The caller frees it. */
char *nsp_pt_runs_explain(struct nsp_pt_runs *runs, struct nsp_space *space, uint64_t address);

/* How many of the run's instructions come before the one at `address`; 0 if none is there. */
unsigned nsp_pt_run_count_before(const struct nsp_pt_run *run, uint64_t address);

static inline bool nsp_is_kernel_address(uint64_t address)
{
    return address >> 63;
}

void nsp_pt_runs_deinit(struct nsp_pt_runs *runs);
