/* Hides calls by their function, their depth or their callers. The time of a hidden call, and its
 * hooks, go to the nearest caller that is shown. */
#pragma once

#include "trace/event.h"

enum {
    NSP_ROLE_HIDDEN = 1,
    NSP_ROLE_ROOT = 2,
};

/* A zeroed one shows every call. */
struct nsp_scope {
    struct NSP_VECTOR(uint8_t) roles; /* By function; those past its end have none. */
    bool hides;                       /* Some function has NSP_ROLE_HIDDEN. */
    bool rooted;                      /* Only the roots and what is beneath them is shown. */
    uint64_t depth;                   /* Of shown calls; 0 for any. */
};

static inline bool nsp_scope_is_whole(const struct nsp_scope *scope)
{
    return !scope->hides && !scope->rooted && !scope->depth;
}

void nsp_scope_give_role(struct nsp_scope *scope, uint32_t function, uint8_t role);

/* Where a call stands. A zeroed one is outside of all calls. */
struct nsp_level {
    uint32_t depth; /* The calls that are shown, down to this one. */
    bool under_root, shown;
    bool hid_probe; /* The latest that was hit in it. */
};

static inline struct nsp_level nsp_scope_descend(const struct nsp_scope *scope,
                                                 struct nsp_level caller, uint32_t function)
{
    uint8_t role = function < scope->roles.count ? scope->roles.items[function] : 0;
    bool under_root = caller.under_root | !scope->rooted | (role >> 1);
    bool shown = under_root & !(role & NSP_ROLE_HIDDEN) & (caller.depth <= scope->depth - 1);
    return (struct nsp_level){caller.depth + shown, under_root, shown, false};
}

/* Those of one thread's open calls. A zeroed one is empty. */
struct nsp_levels NSP_VECTOR(struct nsp_level);

/* Rewrites `count` events to `out`, which may be the same place, and returns how many are left. */
size_t nsp_scope_apply(const struct nsp_scope *scope, struct nsp_levels *levels,
                       const struct nsp_event *events, size_t count, struct nsp_event *out);
