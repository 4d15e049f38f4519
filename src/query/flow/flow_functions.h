/* Gives every instruction of an instruction trace a function, as the views count them. */
#pragma once

#include "itrace/shadow_stack.h"
#include "query/flow/instructions.h"

/* It never changes, so threads may share it. */
struct nsp_flow_functions;

/* Adds a function to the trace's catalog for the nameless code of each module, and a module for the
 * code that is in none. Borrows the trace's instructions. */
struct nsp_error *nsp_flow_functions_create(struct nsp_trace *trace,
                                            struct nsp_flow_functions **out);

/* Accepts NULL. */
void nsp_flow_functions_destroy(struct nsp_flow_functions *functions);

/* A cold part counts as its function. */
struct nsp_arrival nsp_flow_function_at(const struct nsp_flow_functions *functions, uint32_t object,
                                        uint64_t address);

/* What to take from an object's addresses to show them. Generated code has no link-time ones. */
uint64_t nsp_flow_shown_bias(const struct nsp_flow_functions *functions, uint32_t object);
