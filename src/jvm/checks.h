/* When to see whether a method or its code is still there. The JVM uses their memory again, but
 * seldom within moments of running one that has lasted, so the gaps grow with age. Times count the
 * rounds in which samples are unwound. */
#pragma once

#include "base/memory.h"

#include <stdint.h>

#define NSP_JVM_LONGEST_GAP 8

struct nsp_jvm_checks {
    uint64_t first, next;
};

static inline bool nsp_jvm_check_is_due(const struct nsp_jvm_checks *checks, uint64_t round)
{
    return round >= checks->next;
}

static inline void nsp_jvm_check_passed(struct nsp_jvm_checks *checks, uint64_t round)
{
    checks->first = checks->next ? checks->first : round;
    checks->next = round + NSP_MIN(1 + (round - checks->first) / 8, NSP_JVM_LONGEST_GAP);
}

/* For what proves to be gone: whether samples of this round may still be of it. */
static inline bool nsp_jvm_was_in_use(const struct nsp_jvm_checks *checks, uint64_t round)
{
    return round <= checks->next + 1;
}
