/* The kernel's record of a sample, whatever fields its event has asked for. */
#pragma once

#include "binary/eh_registers.h"
#include "machine/perf_file.h"

/* Its readers borrow from the record. */
struct nsp_raw_sample {
    uint32_t pid, tid; /* NSP_PERF_NONE if they are not known. */
    uint64_t ns;       /* On the event's clock. */
    uint64_t period;   /* In what the event counts. */
    uint64_t ip;
    bool in_kernel;
    /* 64-bit addresses, innermost first: an instruction's, and then return addresses. */
    struct nsp_reader kernel_chain, user_chain;
    uint64_t registers[NSP_DWARF_REGISTERS]; /* The program's. */
    uint32_t known;                          /* A bit for each of them. */
    struct nsp_reader stack;                 /* From the stack pointer up. */
};

/* What to ask for in `sample_regs_user`: the general registers and the instruction pointer. */
#define NSP_PERF_GENERAL_REGISTERS UINT64_C(0xff01ff)

/* False if the record is too short for its fields. */
bool nsp_perf_read_sample(const struct perf_event_attr *event, const struct nsp_perf_record *record,
                          struct nsp_raw_sample *sample);
