/* Makes a sample in a trampoline or a hook one of the patched function, with all its callers. */
#pragma once

#include "patch/plan.h"
#include "record/sampling/resolver.h"

/* Outlives the plan, which may be made anew while samples still wait. */
struct nsp_plan_digest;

/* The caller frees it, after the resolver has finished. */
struct nsp_plan_digest *nsp_plan_digest_create(const struct nsp_plan *plan);

struct nsp_sampled_region {
    const struct nsp_plan_digest *digest;
    struct nsp_rt_region region;
};

struct nsp_trampolines;

/* It becomes a source of the resolver, and dies when that finishes. */
struct nsp_trampolines *nsp_trampolines_create(struct nsp_resolver *resolver,
                                               struct nsp_machine *machine);

/* Whether it is in the hooks, as opposed to the program's code or a copy of that. */
bool nsp_trampolines_is_in_hook(const struct nsp_trampolines *trampolines, uint32_t pid,
                                uint64_t address);

/* The process has just been given this region. */
void nsp_trampolines_add(struct nsp_trampolines *trampolines, uint32_t pid,
                         const struct nsp_sampled_region *added);
