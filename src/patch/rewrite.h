/* For changing code that threads may be in the middle of. Undoing needs no plan, only the file and
 * what the region says of itself, so it also works after the recorder that patched has died. */
#pragma once

#include "patch/plan.h"
#include "process/contexts.h"

/* A module's code in one process. */
struct nsp_text_view {
    const struct nsp_elf *elf;
    int memory;
    uint64_t bias;
};

/* Appends the runs of pages in which `range` differs from the file. Addresses are link-time ones.
 */
struct nsp_error *nsp_text_compare(struct nsp_text_view text, struct nsp_range range,
                                   struct nsp_ranges *changed);

struct nsp_error *nsp_text_restore(struct nsp_text_view text, const struct nsp_ranges *changed);

/* Before undoing the patches of `region`: takes a context that stands at one on into the region. If
 * that takes more than jumps, fails with EAGAIN. */
struct nsp_error *nsp_context_leave_patch(struct nsp_context *context, struct nsp_text_view text,
                                          const struct nsp_rt_region *region);

/* Where to go on instead of at `address`, once `plan` is applied with `region`. */
uint64_t nsp_plan_redirect(const struct nsp_plan *plan, const struct nsp_rt_region *region,
                           uint64_t address);

struct nsp_field_fix {
    uint64_t address;
    int32_t value;
};
struct nsp_field_fixes NSP_VECTOR(struct nsp_field_fix);

/* Threads may still be in an `old` region. Appends what makes its ways out right for the module as
 * `plan` and `region` will leave it, or unpatched if those are NULL. */
struct nsp_error *nsp_region_fix_exits(const struct nsp_rt_region *old, int memory,
                                       const struct nsp_plan *plan,
                                       const struct nsp_rt_region *region,
                                       struct nsp_field_fixes *fixes);
