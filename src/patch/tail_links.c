/* Writes the stubs that tail jumps go by, once every function's treatment is settled. */
#include "patch/hook_calls.h"

/* Returns the position that a tail jump to `target` should go to. */
static uint32_t emit_tail_stub(struct nsp_planner *planner, uint64_t target, bool is_reentry)
{
    struct nsp_plan *plan = planner->plan;
    const struct nsp_functions *functions = planner->request->functions;
    uint32_t stub = nsp_code_size(&plan->code);
    uint32_t index = nsp_functions_find(functions, target);
    bool is_entry =
        index != NSP_NO_FUNCTION && (is_reentry || functions->items[index].start == target);
    const struct nsp_plan_function *callee = is_entry ? &plan->functions[index] : NULL;
    if (callee && callee->treatment) {
        if (is_reentry)
            return callee->body;
        if (callee->treatment == NSP_TIMED)
            nsp_planner_add_timed_entry(planner, target, NSP_HOOK_ENTER_BY_JUMP, index);
        else
            nsp_plan_add_hook(plan, target, NSP_RT_TIMED,
                              nsp_planner_site(planner, NSP_HOOK_COUNT_AND_EXIT, index));
        nsp_plan_note_origin(plan, NSP_ORIGIN_STACK_0, target);
        nsp_code_aim(&plan->code, nsp_emit_jump(&plan->code), callee->body);
        return stub;
    }
    uint64_t slot = index == NSP_NO_FUNCTION ? nsp_plt_slot(functions->elf, target) : 0;
    struct nsp_gate *gate = nsp_gate_at(planner, target);
    if (slot)
        nsp_planner_add_jump_hook(planner, gate ? NSP_ORIGIN_ANY_ENTRY : target, NULL, slot,
                                  NSP_RT_JUMP);
    else if (!is_reentry)
        nsp_plan_add_hook(plan, target, NSP_RT_JUMP_OUT, 0);
    if (gate)
        nsp_plan_add_jump_to_gate(plan, gate);
    else
        nsp_plan_add_jump_back(plan, target);
    return stub;
}

void nsp_trampolines_link_tails(struct nsp_planner *planner)
{
    struct nsp_map stubs = {0};
    NSP_EACH (link, &planner->tail_links) {
        uint64_t key = link->target * 2 + link->is_reentry;
        uint32_t stub = (uint32_t)nsp_map_get(&stubs, key);
        if (!stub) {
            stub = emit_tail_stub(planner, link->target, link->is_reentry);
            nsp_map_put(&stubs, key, stub);
        }
        if (link->is_edit)
            planner->plan->edits.items[link->place].position = stub;
        else
            nsp_code_aim(&planner->plan->code, link->place, stub);
    }
    nsp_map_deinit(&stubs);
}
