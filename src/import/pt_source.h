/* An Intel PT trace, in the one form that a bundle and a perf.data file are both read into. */
#pragma once

#include <intel-pt.h>

#include "machine/input.h"
#include "machine/machine.h"
#include "machine/perf_file.h"

/* Nanoseconds = zero + (TSC * mult >> shift). */
struct nsp_tsc_conversion {
    uint64_t zero;
    uint32_t mult; /* 0 if it is not known. */
    uint32_t shift;
};

#define NSP_MOST_TSC_SHIFT 63

/* Whether they give a TSC of between 1 MHz and 1 THz. */
bool nsp_tsc_rate_is_possible(uint64_t mult, uint64_t shift);

struct nsp_pt_part {
    const uint8_t *data;
    size_t size;
    const char *loss; /* Why data is missing after it, or NULL. */
};

struct nsp_pt_switch {
    uint64_t ns;
    uint32_t pid, tid;
    bool out;
};

/* What one thread or one CPU wrote. */
struct nsp_pt_stream {
    uint32_t pid, tid, cpu; /* Each may be NSP_PERF_NONE. With no thread, the switches tell. */
    struct NSP_VECTOR(struct nsp_pt_part) parts;
    struct NSP_VECTOR(struct nsp_pt_switch) switches; /* In any order. */
};

/* A zeroed one is empty. */
struct nsp_pt_source {
    struct pt_config config; /* With no size, buffer or errata. */
    struct nsp_tsc_conversion conversion;
    bool has_fine_times;    /* MTC or CYC packets, and what it takes to read them. */
    bool returns_are_whole; /* They are never compressed. */
    /* LLDB's rules hold: a block is one thread's, an error loses the rest of it, and only listed
     * processes are decoded. */
    bool is_bundle;
    struct NSP_VECTOR(struct nsp_pt_stream) streams;
    struct nsp_machine machine;
    struct nsp_strings command, warnings;
    struct nsp_inputs inputs;
};

/* Each fills in `source`, which needs nsp_pt_source_deinit after an error too. */
struct nsp_error *nsp_pt_read_bundle(struct nsp_pt_source *source, const char *path,
                                     struct nsp_reader contents);
struct nsp_error *nsp_pt_read_perf(struct nsp_pt_source *source, struct nsp_reader contents);

void nsp_pt_source_deinit(struct nsp_pt_source *source);
