#include "record/counters/topdown.h"

#include <cpuid.h>

#include "record/counters/pfm.h"

/* Most are raw codes, since libpfm4 may be older than the CPU, and its version 4.13 misencodes
 * TOPDOWN:BACKEND_BOUND_SLOTS. */
/* clang-format off */
#define ZEN(width) {                                                                               \
    {"topdown-slots", "cycles", width},                                                            \
    {"topdown-retired", "rc1", 1},         /* ex_ret_ops */                                        \
    {"topdown-issued", "r07aa", 1},        /* de_src_op_disp.all */                                \
    {"topdown-frontend", "r1000001a0", 1}, /* de_no_dispatch_per_slot.no_ops_from_frontend */      \
    {"topdown-backend", "r100001ea0", 1},  /* de_no_dispatch_per_slot.backend_stalls */            \
    {0}}
/* clang-format on */

static const struct nsp_topdown_part zen_4[] = ZEN(6), zen_5[] = ZEN(8);

static const struct nsp_topdown_part from_sandy_bridge[] = {
    {"topdown-slots", "cycles", 4},
    {"topdown-retired", "UOPS_RETIRED:RETIRE_SLOTS", 1},
    {"topdown-issued", "UOPS_ISSUED:ANY", 1},
    {"topdown-frontend", "IDQ_UOPS_NOT_DELIVERED:CORE", 1},
    {"topdown-recovery", "INT_MISC:RECOVERY_CYCLES", 4},
    {0},
};

/* Not PERF_METRICS, whose 8-bit fractions are too coarse for a short segment. */
static const struct nsp_topdown_part from_ice_lake[] = {
    {"topdown-slots", "r01a4", 1},    /* TOPDOWN.SLOTS_P */
    {"topdown-retired", "r02c2", 1},  /* UOPS_RETIRED.SLOTS */
    {"topdown-frontend", "r019c", 1}, /* IDQ_UOPS_NOT_DELIVERED.CORE */
    {"topdown-backend", "r02a4", 1},  /* TOPDOWN.BACKEND_BOUND_SLOTS */
    {0},
};

const struct nsp_topdown_part *nsp_topdown_parts_of_amd(uint32_t signature)
{
    uint32_t family = (signature >> 8 & 0xf) + (signature >> 20 & 0xff);
    uint32_t series = signature >> 16 & 0xf; /* The model's upper digit. */
    if (family == 0x19)                      /* Zen 3 shares it. */
        return series == 1 || series >= 6 ? zen_4 : NULL;
    return family == 0x1a ? zen_5 : NULL;
}

static bool is_known(const char *event)
{
    struct nsp_error *err = nsp_pfm_encode(event, false, &(struct nsp_perf_code){0});
    bool known = !err;
    nsp_error_destroy(err);
    return known;
}

const struct nsp_topdown_part *nsp_topdown_parts_of_intel(void)
{
    if (is_known("TOPDOWN:SLOTS_P") ||
        access("/sys/bus/event_source/devices/cpu/events/slots", F_OK) == 0 ||
        access("/sys/bus/event_source/devices/cpu_core/events/slots", F_OK) == 0)
        return from_ice_lake;
    return is_known("IDQ_UOPS_NOT_DELIVERED:CORE") ? from_sandy_bridge : NULL;
}

const struct nsp_topdown_part *nsp_topdown_parts(void)
{
    unsigned signature = 0, unused = 0;
    __get_cpuid(1, &signature, &unused, &unused, &unused);
    return __builtin_cpu_is("amd") ? nsp_topdown_parts_of_amd(signature)
                                   : nsp_topdown_parts_of_intel();
}
