/* Which registers an instruction uses. Far slower than nsp_insn_decode. */
#pragma once

#include "x86/listing.h"

/* A set of registers has a bit for each, numbered as instructions encode them. */
#define NSP_GENERAL(number) (UINT64_C(1) << (number))
#define NSP_VECTOR_REGISTER(number) (UINT64_C(1) << (16 + (number)))
#define NSP_MASK_REGISTER(number) (UINT64_C(1) << (48 + (number)))
#define NSP_UPPER_HALVES (UINT64_C(1) << 56) /* Of all vectors, as vzeroupper clears them. */
#define NSP_STATUS_FLAGS (UINT64_C(1) << 57) /* Only in a struct nsp_data_flow. */

#define NSP_RAX NSP_GENERAL(0)
#define NSP_RDX NSP_GENERAL(2)
#define NSP_XMM0 NSP_VECTOR_REGISTER(0)
#define NSP_XMM1 NSP_VECTOR_REGISTER(1)
#define NSP_RESULT_REGISTERS (NSP_RAX | NSP_RDX | NSP_XMM0 | NSP_XMM1)
/* What the ABI lets a function change: all but rbx, rsp, rbp and r12 to r15. */
#define NSP_SCRATCH_REGISTERS (~UINT64_C(0xf038))

struct nsp_register_use {
    uint64_t written;
    unsigned vector_bytes; /* 32 if a ymm register is named, 64 if one that only AVX-512 has. */
    bool uses_stack;       /* Other than by pushing and popping. */
};

/* Adds the instruction's to `use`. */
void nsp_register_use_add(struct nsp_register_use *use, const struct nsp_line *line);

/* What an instruction waits for, and what waits for it. */
struct nsp_data_flow {
    uint64_t read, written;
    uint8_t cycles; /* From the one to the other, on a quick CPU whose caches hit. */
    bool loads, stores;
    bool is_slow; /* It may take much longer, as by a miss, or keep others of its kind waiting. */
};

struct nsp_data_flow nsp_data_flow_of(const struct nsp_line *line);
