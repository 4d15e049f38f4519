/* The loops and blocks of a module that the options ask for. */
#pragma once

#include "patch/plan.h"
#include "record/session.h"

struct nsp_module;

enum nsp_inside_kind {
    NSP_INSIDE_LOOP,
    NSP_INSIDE_BLOCK,
    NSP_INSIDE_NO_LOOP, /* The place that is outside all of a function's loops. */
};

/* Its id is its index plus `first_id`. */
struct nsp_inside {
    uint64_t function; /* They are sorted by this. */
    char *symbol;      /* `FUNCTION:loop_1.2`; NULL for the place that is no loop. */
    uint64_t address, line_address;
    uint32_t outer;      /* The id of the nearest traced loop round a loop, or 0. */
    uint8_t kind;        /* enum nsp_inside_kind */
    const char *refusal; /* Why it is untraced, or NULL. */
};

/* A zeroed one is empty. */
struct nsp_insides {
    struct nsp_inside *items;
    size_t count, capacity;
    uint32_t first_id;
    struct nsp_marks marks; /* By address. */
};

/* For the functions that are to be timed. `first_id` must be set. */
void nsp_insides_choose(struct nsp_session *session, struct nsp_module *module,
                        const uint8_t *treatments);

/* As nsp_plan_init, for the module's plan. What finds no room gets its refusal. A function's loops
 * share one counter, so they are traced all or none. */
void nsp_insides_plan(struct nsp_module *module, struct nsp_plan_request *request);

/* Those of one function, which lie together. */
const struct nsp_inside *nsp_insides_of(const struct nsp_insides *insides, uint32_t function,
                                        size_t *count);

/* These need the lock. The first adds their sites, after those of the module's probes. The second
 * returns the number in the trace. */
void nsp_insides_enter(struct nsp_session *session, const struct nsp_module *module);
uint32_t nsp_insides_announce(struct nsp_session *session, const struct nsp_module *module,
                              uint32_t id);

/* Says which loops and blocks were asked for by name, and are in no function. */
void nsp_insides_finish(struct nsp_session *session);

void nsp_insides_deinit(struct nsp_insides *insides);
