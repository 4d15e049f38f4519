/* Everything needed to patch one module wherever it is loaded: the trampolines, and the edits that
 * lead to them. A plan is made once and then applied to any number of processes. */
#pragma once

#include "binary/flow.h"
#include "binary/probes.h"
#include "patch/detours.h"
#include "patch/gates.h"
#include "patch/marks.h"
#include "runtime/layout.h"
#include "x86/emit.h"

enum nsp_treatment {
    NSP_UNTRACED,
    NSP_COUNTED, /* An entry hook that does not read the clock, and no other. */
    NSP_TIMED,
};

/* New bytes for the module's code. */
struct nsp_edit {
    uint64_t address;
    uint32_t position; /* If `aimed`, the last four bytes are to reach this place in the region. */
    uint8_t size;
    uint8_t bytes[NSP_JUMP_SIZE];
    bool aimed;
    int8_t lead; /* For a call that stands in for a moved one: how far from that one's start. */
};

/* A moved instruction whose old place has no jump to it. */
struct nsp_move {
    uint64_t address;
    uint32_t position;
};

struct nsp_plan_function {
    uint8_t treatment; /* enum nsp_treatment. Parts have none. */
    uint32_t body;     /* The position just past its entry hook. */
    uint32_t original; /* The position just past a detour at its entry, or 0. */
    uint32_t argument_recipe, result_recipe; /* Positions, or 0. */
    const char *refusal; /* Why it is untraced though it was asked for, or NULL. */
};

struct nsp_plan {
    struct nsp_code code; /* The runtime, then the trampolines. */
    struct NSP_VECTOR(struct nsp_rt_origin) origins;
    struct NSP_VECTOR(struct nsp_edit) edits; /* By address. None: nothing to apply. */
    struct NSP_VECTOR(struct nsp_move) moves; /* By address. Only if the request was `live`. */
    struct NSP_VECTOR(struct nsp_rt_exit) exits;
    struct nsp_addresses semaphores;     /* Of the probes that are on. */
    struct nsp_plan_function *functions; /* As numbered in struct nsp_functions. */
    uint64_t loader_hook;                /* Where the loader gives notice of libraries, or 0. */
    bool misses_children;                /* A system call that starts a program has no hook. */
};

/* A probe to turn on. */
struct nsp_probe_hook {
    uint64_t address;
    const struct nsp_probe *probe;
    uint32_t number; /* Its copies have the same. */
    bool placed;     /* Set by the plan, if there was room. */
};
struct nsp_probe_hooks NSP_VECTOR(struct nsp_probe_hook);

struct nsp_plan_request {
    const struct nsp_functions *functions;
    const struct nsp_flow_map *flow;
    /* An enum nsp_treatment for each function. NSP_COUNTED is for leaves only. */
    const uint8_t *treatments;
    /* NULL, or for each function its prototype if its values are to be recorded. */
    struct nsp_prototype *const *prototypes;
    struct nsp_gates gates;        /* Borrowed, and completed. Their ids follow the functions'. */
    uint32_t first_id;             /* Records call function N by the id first_id + N. */
    struct nsp_probe_hooks probes; /* By address. Borrowed, and completed. */
    uint32_t first_probe_id;
    struct nsp_marks marks;     /* By address. Borrowed, and completed. */
    bool has_loops;             /* In this module or another. */
    struct nsp_detours detours; /* Borrowed, and completed. */
    bool live;                  /* It may be applied while threads are in the code. */
    bool has_cache;             /* Counted functions run translated instead, whatever they call. */
    bool is_sampled;            /* A sample in an exit hook must be able to tell whose it is. */
    bool reads_counters;        /* In each timed hook. */
    bool needs_ends;            /* A call whose end is only inferred would be no transaction. */
    bool libraries_traced;      /* Functions of other modules may have hooks too. */
};

/* Besides the functions asked for, hooks the system calls, loader events and unwinder lookups that
 * the runtime follows. */
void nsp_plan_init(struct nsp_plan *plan, const struct nsp_plan_request *request);
void nsp_plan_deinit(struct nsp_plan *plan);

/* The runtime, which must come first in `code`; a call of one of its routines; where that lies. */
void nsp_code_add_runtime(struct nsp_code *code);
void nsp_code_add_hook(struct nsp_code *code, enum nsp_rt_routine routine, uint32_t argument);
uint32_t nsp_runtime_routine(enum nsp_rt_routine routine);

/* Returns its position. The arguments are those of nsp_recipe_put. */
uint32_t nsp_code_add_recipe(struct nsp_code *code, const struct nsp_prototype *prototype,
                             uint32_t id, bool result);
