#include "patch/hook_calls.h"

#include "patch/recipes.h"

extern const uint8_t nsp_runtime_code[];
extern const uint64_t nsp_runtime_size;

void nsp_code_add_runtime(struct nsp_code *code)
{
    nsp_put_bytes(&code->bytes, nsp_runtime_code, nsp_runtime_size);
}

uint32_t nsp_runtime_routine(enum nsp_rt_routine routine)
{
    return ((const struct nsp_rt_header *)nsp_runtime_code)->routines[routine];
}

uint32_t nsp_code_add_recipe(struct nsp_code *code, const struct nsp_prototype *prototype,
                             uint32_t id, bool result)
{
    while (nsp_code_size(code) % _Alignof(struct nsp_rt_recipe))
        NSP_EMIT(code, NSP_OPCODE_INT3);
    uint32_t position = nsp_code_size(code);
    nsp_recipe_put(&code->bytes, prototype, id, result);
    return position;
}

/* Says where the code that follows came from, for unwinders. */
void nsp_plan_note_origin(struct nsp_plan *plan, enum nsp_origin_kind kind, uint64_t origin)
{
    uint32_t here = nsp_code_size(&plan->code);
    if (plan->origins.count) {
        const struct nsp_rt_origin *last = &NSP_LAST(&plan->origins);
        uint32_t implied = last->address + (kind == NSP_ORIGIN_COPY ? here - last->start : 0);
        if (last->kind == kind && kind != NSP_ORIGIN_HOOK && implied == (uint32_t)origin)
            return;
    }
    NSP_PUSH(&plan->origins, {.start = here, .kind = kind, .address = (uint32_t)origin});
}

static void emit_routine_call(struct nsp_code *code, enum nsp_rt_routine routine)
{
    nsp_code_aim(code, nsp_emit_call(code), nsp_runtime_routine(routine));
}

void nsp_code_add_hook(struct nsp_code *code, enum nsp_rt_routine routine, uint32_t argument)
{
    nsp_emit_move_stack(code, -NSP_RED_ZONE);
    nsp_emit_push(code, argument);
    emit_routine_call(code, routine);
}

void nsp_plan_add_hook(struct nsp_plan *plan, uint64_t origin, enum nsp_rt_routine routine,
                       uint32_t argument)
{
    nsp_plan_note_origin(plan, NSP_ORIGIN_HOOK, origin);
    nsp_code_add_hook(&plan->code, routine, argument);
}

uint32_t nsp_plan_add_aimed_hook(struct nsp_plan *plan, uint64_t origin,
                                 enum nsp_rt_routine routine)
{
    uint32_t start = nsp_code_size(&plan->code);
    nsp_plan_add_hook(plan, origin, routine, 0);
    return start + NSP_HOOK_ARGUMENT_END - (uint32_t)sizeof(uint32_t);
}

void nsp_plan_add_capture(struct nsp_plan *plan, uint64_t origin, enum nsp_rt_routine routine,
                          uint32_t recipe)
{
    if (recipe)
        nsp_code_aim(&plan->code, nsp_plan_add_aimed_hook(plan, origin, routine), recipe);
}

uint32_t nsp_gate_use(struct nsp_gate *gate)
{
    gate->used = true;
    return gate->position;
}

void nsp_plan_add_jump_to_gate(struct nsp_plan *plan, struct nsp_gate *gate)
{
    nsp_plan_note_origin(plan, NSP_ORIGIN_STACK_0, NSP_ORIGIN_ANY_ENTRY);
    nsp_code_aim(&plan->code, nsp_emit_jump(&plan->code), nsp_gate_use(gate));
}

void nsp_plan_step_over_red_zone(struct nsp_plan *plan, uint64_t origin)
{
    nsp_plan_note_origin(plan, NSP_ORIGIN_STACK_0, origin);
    nsp_emit_move_stack(&plan->code, -NSP_RED_ZONE);
    nsp_plan_note_origin(plan, NSP_ORIGIN_STACK_128, origin);
}

void nsp_planner_add_jump_hook(struct nsp_planner *planner, uint64_t origin,
                               const struct nsp_line *line, uint64_t slot,
                               enum nsp_rt_routine routine)
{
    struct nsp_plan *plan = planner->plan;
    nsp_plan_step_over_red_zone(plan, origin);
    if (line)
        nsp_emit_push_target(&plan->code, line, NSP_RED_ZONE);
    else
        nsp_code_aim_out(&plan->code, nsp_emit_push_memory(&plan->code), slot);
    nsp_plan_note_origin(plan, NSP_ORIGIN_STACK_136, origin);
    const struct nsp_import *import = slot ? nsp_imports_find(&planner->imports, slot) : NULL;
    if (import && !import->definition)
        routine = NSP_RT_JUMP_OUT;
    emit_routine_call(&plan->code, routine);
}

void nsp_plan_add_jump_back(struct nsp_plan *plan, uint64_t address)
{
    nsp_plan_note_origin(plan, NSP_ORIGIN_STACK_0, address);
    nsp_code_aim_out(&plan->code, nsp_emit_jump(&plan->code), address);
}

uint32_t nsp_planner_site(const struct nsp_planner *planner, uint32_t kind, uint32_t function)
{
    return kind << NSP_HOOK_SHIFT | (planner->request->first_id + function);
}

void nsp_plan_add_hook_with_data(struct nsp_plan *plan, uint64_t address,
                                 const struct nsp_operands *operands, uint32_t argument)
{
    _Static_assert(NSP_DATA_ROOM == 8 * NSP_MOST_DATA + 8, "hooks.S takes them all");
    struct nsp_code *code = &plan->code;
    nsp_plan_step_over_red_zone(plan, address);
    NSP_EMIT(code, 0x50); /* push %rax */
    nsp_plan_note_origin(plan, NSP_ORIGIN_STACK_136, address);
    for (size_t i = 0; i < operands->count; i++) {
        nsp_emit_load_operand(code, &operands->items[i], NSP_RED_ZONE + 8);
        uint8_t place = (uint8_t)(8 * (i - operands->count - 1));
        NSP_EMIT(code, 0x48, 0x89, 0x44, 0x24, place); /* mov %rax, place(%rsp) */
        NSP_EMIT(code, 0x48, 0x8b, 0x04, 0x24);        /* mov (%rsp), %rax */
    }
    NSP_EMIT(code, 0x48, 0xc7, 0x44, 0x24, (uint8_t)(-8 - NSP_DATA_ROOM)); /* movq $, -(%rsp) */
    nsp_put_fixed(&code->bytes, 8 * (operands->count + 1), 4);
    NSP_EMIT(code, 0xc7, 0x04, 0x24); /* movl $argument, (%rsp) */
    nsp_put_fixed(&code->bytes, argument, 4);
    emit_routine_call(code, NSP_RT_TIMED_WITH_DATA);
}

void nsp_planner_add_timed_entry(struct nsp_planner *planner, uint64_t origin, uint32_t kind,
                                 uint32_t function)
{
    struct nsp_plan *plan = planner->plan;
    uint32_t recipe = plan->functions[function].argument_recipe;
    NSP_AUTO_VECTOR struct nsp_operands operands = {0};
    if (recipe && nsp_arguments_as_operands(planner->request->prototypes[function], &operands)) {
        nsp_plan_add_hook_with_data(plan, origin, &operands,
                                    nsp_planner_site(planner, kind, function));
        return;
    }
    nsp_plan_add_capture(plan, origin, NSP_RT_CAPTURE, recipe);
    nsp_plan_add_hook(plan, origin, NSP_RT_TIMED, nsp_planner_site(planner, kind, function));
}
