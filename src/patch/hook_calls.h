/* The code by which a trampoline calls the runtime's routines, and goes back. hooks.S describes how
 * each is called. */
#pragma once

#include "patch/window.h"

/* For a routine whose argument is a distance. Returns the field to aim. */
uint32_t nsp_plan_add_aimed_hook(struct nsp_plan *plan, uint64_t origin,
                                 enum nsp_rt_routine routine);

/* Returns its position. */
uint32_t nsp_gate_use(struct nsp_gate *gate);

void nsp_plan_add_jump_to_gate(struct nsp_plan *plan, struct nsp_gate *gate);

void nsp_plan_step_over_red_zone(struct nsp_plan *plan, uint64_t origin);

/* The target is that of the indirect jump `line`, or if that is NULL, what GOT slot `slot` holds.
 */
void nsp_planner_add_jump_hook(struct nsp_planner *planner, uint64_t origin,
                               const struct nsp_line *line, uint64_t slot,
                               enum nsp_rt_routine routine);

void nsp_plan_add_jump_back(struct nsp_plan *plan, uint64_t address);

uint32_t nsp_planner_site(const struct nsp_planner *planner, uint32_t kind, uint32_t function);

/* One hook records its data too, from where hooks.S says. The slot of that hook's argument holds
 * rax while they are gathered. */
void nsp_plan_add_hook_with_data(struct nsp_plan *plan, uint64_t address,
                                 const struct nsp_operands *operands, uint32_t argument);

/* A timed hook, with the arguments of that function if they are wanted. */
void nsp_planner_add_timed_entry(struct nsp_planner *planner, uint64_t origin, uint32_t kind,
                                 uint32_t function);
