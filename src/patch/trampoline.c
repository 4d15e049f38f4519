/* Writes a solved window into the plan: its moved instructions with their hooks, and the edits that
 * lead there. */
#include <sys/syscall.h>

#include "patch/hook_calls.h"
#include "x86/flags.h"

/* The position that a call is to go to instead of its target, or 0. */
static uint32_t take_call(const struct nsp_planner *planner, const struct nsp_line *line)
{
    struct nsp_gate *gate = nsp_gate_of(planner, line);
    return gate ? nsp_gate_use(gate) : nsp_detour_take_call(planner, line);
}

/* If `push %rsp` brought us here from `slid`, undoes that and takes the jump whose field it
 * returns. */
static uint32_t emit_slide_check(struct nsp_plan *plan, uint64_t origin, uint64_t slid)
{
    struct nsp_code *code = &plan->code;
    nsp_plan_step_over_red_zone(plan, origin);
    NSP_EMIT(code, 0x51); /* push %rcx */
    nsp_plan_note_origin(plan, NSP_ORIGIN_STACK_136, origin);
    NSP_EMIT(code, 0x48, 0x8b, 0x8c, 0x24, 136, 0, 0, 0); /* mov 136(%rsp), %rcx */
    NSP_EMIT(code, 0x48, 0xf7, 0xd1);                     /* not %rcx */
    NSP_EMIT(code, 0x48, 0x8d, 0x8c, 0x0c, 145, 0, 0, 0); /* lea 145(%rsp,%rcx), %rcx */
    NSP_EMIT(code, 0xe3, 2, NSP_OPCODE_HOP, 14);          /* jrcxz 1f; jmp 2f */
    NSP_EMIT(code, 0x59);                                 /* 1: pop %rcx */
    nsp_plan_note_origin(plan, NSP_ORIGIN_STACK_136, slid);
    nsp_emit_move_stack(code, NSP_RED_ZONE + 8);
    nsp_plan_note_origin(plan, NSP_ORIGIN_STACK_0, slid);
    uint32_t field = nsp_emit_jump(code);
    nsp_plan_note_origin(plan, NSP_ORIGIN_STACK_136, origin);
    NSP_EMIT(code, 0x59); /* 2: pop %rcx */
    nsp_plan_note_origin(plan, NSP_ORIGIN_STACK_128, origin);
    nsp_emit_move_stack(code, NSP_RED_ZONE);
    return field;
}

/* A system call that needs no watching is made in its own place, where debuggers expect it. */
static void emit_syscall_hooks(struct nsp_planner *planner, const struct nsp_line *syscall)
{
    struct nsp_plan *plan = planner->plan;
    int64_t number = nsp_flow_syscall(planner->request->flow, syscall->address)->number;
    if (planner->request->has_cache || number == SYS_rt_sigaction || number < 0) {
        nsp_plan_add_hook(plan, syscall->address, NSP_RT_STAND_IN, 0);
        nsp_plan_note_origin(plan, NSP_ORIGIN_STACK_0, syscall->address);
        NSP_EMIT(&plan->code, 0xe3, NSP_JUMP_SIZE); /* jrcxz past the jump below */
        nsp_plan_add_jump_back(plan, nsp_line_end(syscall));
    }
    nsp_plan_add_hook(plan, syscall->address, NSP_RT_BEFORE_SYSCALL, 0);
    nsp_plan_note_origin(plan, NSP_ORIGIN_STACK_0, syscall->address);
    NSP_EMIT(&plan->code, 0xe3, 22, 0x0f, 0x05); /* jrcxz past the jump below; syscall */
    nsp_plan_add_hook(plan, nsp_line_end(syscall), NSP_RT_AFTER_SYSCALL, 0);
    nsp_plan_add_jump_back(plan, nsp_line_end(syscall));
}

static void add_edit(struct nsp_plan *plan, uint64_t address, const uint8_t *bytes, uint8_t size)
{
    struct nsp_edit edit = {.address = address, .size = size};
    memcpy(edit.bytes, bytes, size);
    NSP_PUSH(&plan->edits, edit);
}

static void add_field_edit(struct nsp_plan *plan, uint64_t field, uint32_t position)
{
    NSP_PUSH(&plan->edits, {.address = field, .position = position, .size = 4, .aimed = true});
}

void nsp_plan_add_jump_edit(struct nsp_plan *plan, uint64_t address, uint8_t opcode,
                            uint32_t position)
{
    NSP_PUSH(&plan->edits, {.address = address,
                            .position = position,
                            .size = NSP_JUMP_SIZE,
                            .bytes = {opcode},
                            .aimed = true});
}

/* For the call or jump at `at`, whose target is in a variable: if that came from the GOT, goes by
 * its gate instead. A call's target has been copied to rax, and is replaced there. A callee takes
 * no flags. */
static void emit_gate_search(struct nsp_planner *planner, const struct nsp_window *window,
                             size_t at)
{
    struct nsp_plan *plan = planner->plan;
    struct nsp_code *code = &plan->code;
    const struct nsp_line *line = &window->lines.items[at];
    bool is_call = nsp_insn_is_call(&line->insn);
    NSP_AUTO_VECTOR struct nsp_gate_list loaded = {0};
    nsp_gates_loaded_for(planner, window, at, &loaded);
    NSP_EACH (gate, &loaded) {
        nsp_plan_note_origin(plan, NSP_ORIGIN_STACK_0, line->address);
        int target = is_call ? NSP_REG_RAX : nsp_insn_rm(&line->insn, line->code);
        nsp_code_aim_out(code, nsp_emit_compare_memory(code, target), (*gate)->slot);
        NSP_EMIT(code, 0x75, 0); /* jne past the rest */
        uint32_t rest = nsp_code_size(code);
        if (is_call) {
            nsp_code_aim(code, nsp_emit_lea_rax(code), nsp_gate_use(*gate));
        } else {
            nsp_planner_add_jump_hook(planner, line->address, NULL, (*gate)->slot, NSP_RT_JUMP_OUT);
            nsp_plan_add_jump_to_gate(plan, *gate);
        }
        code->bytes.items[rest - 1] = (uint8_t)(nsp_code_size(code) - rest);
    }
}

/* The callee overwrites the red zone anyway, so its target can wait there. */
static void emit_moved_call(struct nsp_planner *planner, const struct nsp_window *window, size_t at)
{
    struct nsp_plan *plan = planner->plan;
    struct nsp_code *code = &plan->code;
    const struct nsp_line *line = &window->lines.items[at];
    const struct nsp_step *step = &window->steps.items[at];
    nsp_plan_note_origin(plan, NSP_ORIGIN_STACK_0, line->address);
    NSP_EMIT(code, 0x48, 0x89, 0x44, 0x24, 0xe8); /* mov %rax, -24(%rsp) */
    uint32_t instead = take_call(planner, line);
    if (instead)
        nsp_code_aim(code, nsp_emit_lea_rax(code), instead);
    else
        nsp_emit_load_target(code, line);
    if (step->hooks & NSP_AT_DETOUR)
        nsp_detour_emit_searches(planner, line, step);
    if (step->hooks & NSP_AT_LOADED_TARGET)
        emit_gate_search(planner, window, at);
    if (!(step->choices & NSP_EMULATED)) {
        NSP_EMIT(code, 0x48, 0x89, 0x44, 0x24, 0xf8); /* mov %rax, -8(%rsp) */
        NSP_EMIT(code, 0x48, 0x8b, 0x44, 0x24, 0xe8); /* mov -24(%rsp), %rax */
        uint64_t call = nsp_line_end(line) - NSP_STACK_CALL_SIZE;
        nsp_code_aim_out(code, nsp_emit_jump(code), call);
        add_edit(plan, call, (const uint8_t[]){NSP_STACK_CALL}, NSP_STACK_CALL_SIZE);
        NSP_LAST(&plan->edits).lead = (int8_t)(call - line->address);
        return;
    }
    /* A real call, whose return address is then replaced: only this return is mispredicted. */
    NSP_EMIT(code, 0x48, 0x89, 0x44, 0x24, 0xf0);      /* mov %rax, -16(%rsp) */
    NSP_EMIT(code, 0xe8, 1, 0, 0, 0, NSP_OPCODE_INT3); /* call 1f; int3; 1: */
    nsp_plan_note_origin(plan, NSP_ORIGIN_STACK_8, line->address);
    nsp_code_aim_out(code, nsp_emit_lea_rax(code), nsp_line_end(line));
    NSP_EMIT(code, 0x48, 0x89, 0x04, 0x24);       /* mov %rax, (%rsp) */
    NSP_EMIT(code, 0x48, 0x8b, 0x44, 0x24, 0xf0); /* mov -16(%rsp), %rax */
    NSP_EMIT(code, 0xff, 0x64, 0x24, 0xf8);       /* jmp *-8(%rsp) */
}

struct local_branch {
    uint32_t field, target;
    bool to_door;
    uint32_t source;
};
struct local_branches NSP_VECTOR(struct local_branch);

/* The step that slides into this one, or NSP_NO_STEP. */
static uint32_t slider_of(const struct nsp_window *window, size_t at)
{
    const struct nsp_step *step = &window->steps.items[at];
    return step->choices & NSP_SLID_INTO ? (uint32_t)at - 1 : step->sled_from;
}

static void emit_library_return(struct nsp_planner *planner, const struct nsp_line *line)
{
    struct nsp_plan *plan = planner->plan;
    const struct nsp_gate *gate = nsp_gate_of(planner, line - 1);
    nsp_plan_add_capture(plan, line->address, NSP_RT_CAPTURE_RETURNED,
                         gate ? gate->result_recipe : 0);
    nsp_code_aim_out(&plan->code,
                     nsp_plan_add_aimed_hook(plan, line->address, NSP_RT_LIBRARY_RETURN),
                     line->address);
}

/* For a `ret` of this step's function; 0 if it has none. */
static uint32_t result_recipe(const struct nsp_planner *planner, const struct nsp_step *step)
{
    uint32_t parent = planner->request->functions->items[step->function].parent;
    return parent == NSP_NO_FUNCTION ? 0 : planner->plan->functions[parent].result_recipe;
}

/* What runs when control arrives from outside the function. */
static void emit_door(struct nsp_planner *planner, struct nsp_window *window, size_t at,
                      struct local_branches *branches)
{
    const struct nsp_line *line = &window->lines.items[at];
    struct nsp_step *step = &window->steps.items[at];
    struct nsp_plan *plan = planner->plan;
    step->door = nsp_code_size(&plan->code);
    uint32_t slider = slider_of(window, at);
    if (slider != NSP_NO_STEP)
        NSP_PUSH(branches,
                 {emit_slide_check(plan, line->address, window->lines.items[slider].address),
                  slider, true, 0});
    if (step->hooks & NSP_AT_LIBRARY_RETURN || step->traits & NSP_STEP_ENDS_CALL)
        emit_library_return(planner, line);
    if (step->hooks & NSP_AT_LOADER)
        nsp_plan_add_hook(plan, line->address, NSP_RT_MODULES_CHANGED, 0);
    if (step->hooks & NSP_AT_FIND_FDE) {
        nsp_plan_add_hook(plan, line->address, NSP_RT_FIND_FDE, 0);
        nsp_plan_note_origin(plan, NSP_ORIGIN_STACK_0, line->address);
        NSP_EMIT(&plan->code, 0xe3, 1, 0xc3); /* jrcxz 1f; ret; 1: */
    }
    if (step->hooks & NSP_AT_DETOUR)
        nsp_detour_emit_entry(planner, line, step);
    if (step->hooks & NSP_AT_ENTRY) {
        struct nsp_plan_function *function = &plan->functions[step->function];
        if (function->treatment == NSP_TIMED)
            nsp_planner_add_timed_entry(planner, line->address, NSP_HOOK_ENTER, step->function);
        else if (planner->request->has_cache)
            nsp_code_aim_out(&plan->code,
                             nsp_plan_add_aimed_hook(plan, line->address, NSP_RT_ENTER_CACHE),
                             planner->request->functions->items[step->function].start);
        else
            nsp_plan_add_hook(plan, line->address, NSP_RT_UNTIMED,
                              nsp_planner_site(planner, NSP_HOOK_COUNT, step->function));
        function->body = nsp_code_size(&plan->code);
    }
    if (planner->request->has_loops)
        nsp_marks_emit_door(planner, window, at);
    step->body = nsp_code_size(&plan->code);
    if (step->hooks & NSP_AT_SWITCH)
        nsp_plan_add_hook(plan, line->address, NSP_RT_UNTIMED,
                          (uint32_t)NSP_HOOK_SWITCH << NSP_HOOK_SHIFT);
}

static bool link_tail(struct nsp_planner *planner, const struct nsp_line *line,
                      const struct nsp_step *step, size_t place)
{
    if (!(step->hooks & (NSP_AT_TAIL_JUMP | NSP_AT_REENTRY)))
        return false;
    NSP_PUSH(&planner->tail_links, {.target = nsp_line_target(line),
                                    .place = (uint32_t)place,
                                    .is_edit = !(step->choices & NSP_MOVED),
                                    .is_reentry = step->hooks & NSP_AT_REENTRY});
    return true;
}

static enum nsp_rt_routine jump_routine(const struct nsp_planner *planner, uint32_t index)
{
    const struct nsp_function *function = &planner->request->functions->items[index];
    return function->brief && function->parent == index ? NSP_RT_JUMP_AT_ONCE : NSP_RT_JUMP;
}

/* Whether it is a `ret` that can jump to the routine which records an exit and returns. */
static bool returns_by_routine(const struct nsp_planner *planner, const struct nsp_line *line)
{
    return nsp_insn_is_plain_return(&line->insn) && !planner->request->is_sampled;
}

static void emit_instruction(struct nsp_planner *planner, const struct nsp_window *window,
                             size_t at, struct local_branches *branches)
{
    struct nsp_plan *plan = planner->plan;
    struct nsp_code *code = &plan->code;
    const struct nsp_line *line = &window->lines.items[at];
    const struct nsp_step *step = &window->steps.items[at];
    if (step->hooks & NSP_AT_DETOUR && nsp_detour_emit_site(planner, line, step))
        return;
    if (step->hooks & NSP_AT_EXIT && line->insn.flow == NSP_FLOW_RETURN)
        nsp_plan_add_capture(plan, line->address, NSP_RT_CAPTURE, result_recipe(planner, step));
    if (nsp_insn_is_call(&line->insn)) {
        emit_moved_call(planner, window, at);
    } else if (nsp_insn_is_relative(&line->insn)) {
        nsp_plan_note_origin(plan, NSP_ORIGIN_STACK_0, line->address);
        uint32_t field = nsp_emit_branch(code, line);
        if (link_tail(planner, line, step, field))
            return;
        if (step->target != NSP_NO_STEP && window->steps.items[step->target].choices & NSP_MOVED)
            NSP_PUSH(branches, {field, step->target, false, (uint32_t)at});
        else
            nsp_code_aim_out(code, field, nsp_line_target(line));
    } else if (step->hooks & NSP_AT_EXIT && returns_by_routine(planner, line)) {
        nsp_plan_note_origin(plan, NSP_ORIGIN_STACK_0, line->address);
        nsp_code_aim(code, nsp_emit_jump(code), nsp_runtime_routine(NSP_RT_EXIT_AND_RETURN));
    } else if (!(line->insn.traits & NSP_INSN_NOP)) {
        if (step->hooks & NSP_AT_LOADED_TARGET)
            emit_gate_search(planner, window, at);
        if (step->hooks & NSP_AT_EXIT && line->insn.flow == NSP_FLOW_RETURN)
            nsp_plan_add_hook(plan, line->address, NSP_RT_EXIT, 0);
        else if (step->hooks & NSP_AT_EXIT)
            nsp_planner_add_jump_hook(planner, line->address, line,
                                      line->insn.traits & NSP_INSN_RIP ? nsp_line_operand(line) : 0,
                                      jump_routine(planner, step->function));
        struct nsp_gate *gate =
            line->insn.flow == NSP_FLOW_JUMP_INDIRECT ? nsp_gate_of(planner, line) : NULL;
        if (gate) {
            nsp_plan_add_jump_to_gate(plan, gate);
            return;
        }
        nsp_plan_note_origin(plan,
                             nsp_insn_ends_flow(&line->insn) ? NSP_ORIGIN_STACK_0 : NSP_ORIGIN_COPY,
                             line->address);
        nsp_emit_copy(code, line);
    }
}

static void emit_probe(struct nsp_planner *planner, uint64_t address)
{
    struct nsp_probe_hook *hook = nsp_probe_hook_at(planner, address);
    uint32_t argument = (uint32_t)NSP_HOOK_ENTER << NSP_HOOK_SHIFT |
                        (planner->request->first_probe_id + hook->number);
    if (hook->probe->operands.count)
        nsp_plan_add_hook_with_data(planner->plan, address, &hook->probe->operands, argument);
    else
        nsp_plan_add_hook(planner->plan, address, NSP_RT_TIMED, argument);
    hook->placed = true;
}

/* It seldom has anything to do, which can be seen without it where the flags are dead. */
static void emit_return_hook(struct nsp_plan *plan, const struct nsp_window *window, size_t at)
{
    const struct nsp_line *line = &window->lines.items[at];
    bool is_landing = window->steps.items[at].hooks & NSP_AT_LANDING;
    if (!is_landing && nsp_lines_overwrite_flags(line, window->lines.count - at)) {
        nsp_plan_note_origin(plan, NSP_ORIGIN_STACK_0, line->address);
        NSP_EMIT(&plan->code, 0x65, 0x48, 0x83, 0x3c, 0x25, NSP_SLOT_JUMPED, 0, 0, 0,
                 0);                                /* cmpq $0, jumped */
        NSP_EMIT(&plan->code, 0x74, NSP_HOOK_SIZE); /* je past the hook */
    }
    nsp_plan_add_hook(plan, line->address, NSP_RT_RETURNED, is_landing);
}

static void emit_step(struct nsp_planner *planner, struct nsp_window *window, size_t at,
                      struct local_branches *branches)
{
    struct nsp_plan *plan = planner->plan;
    const struct nsp_line *line = &window->lines.items[at];
    struct nsp_step *step = &window->steps.items[at];
    bool flows_in = step->traits & NSP_STEP_FALLS_IN && step[-1].choices & NSP_MOVED;
    if (step->hooks == NSP_AT_EXIT && returns_by_routine(planner, line) &&
        slider_of(window, at) == NSP_NO_STEP && !result_recipe(planner, step)) {
        /* Whatever leads to a bare `ret` can jump straight to the routine. */
        step->door = step->body = nsp_runtime_routine(NSP_RT_EXIT_AND_RETURN);
        if (!flows_in)
            return;
    } else {
        emit_door(planner, window, at, branches);
    }
    if (step->hooks & NSP_RETURN_HOOKS)
        emit_return_hook(plan, window, at);
    if (step->hooks & NSP_AT_MARK)
        nsp_marks_emit_body(planner, window, at);
    if (step->hooks & NSP_AT_PROBE)
        emit_probe(planner, line->address);
    emit_instruction(planner, window, at, branches);
    if (step->hooks & NSP_AT_SYSCALL)
        emit_syscall_hooks(planner, line + 1);
    bool flows_on = at + 1 < window->steps.count && step[1].choices & NSP_MOVED &&
                    step[1].traits & NSP_STEP_FALLS_IN;
    if (!flows_on && !nsp_insn_ends_flow(&line->insn) && !nsp_insn_is_call(&line->insn))
        nsp_plan_add_jump_back(plan, nsp_line_end(line));
    if (flows_on && !nsp_insn_is_call(&line->insn) && nsp_marks_skip_door(window, at)) {
        nsp_plan_note_origin(plan, NSP_ORIGIN_STACK_0, nsp_line_end(line));
        NSP_PUSH(branches, {nsp_emit_jump(&plan->code), (uint32_t)at + 1, false, (uint32_t)at});
    }
}

static void edit_door(struct nsp_plan *plan, const struct nsp_line *line,
                      const struct nsp_step *step)
{
    if (step->choices & NSP_SLIDES) {
        add_edit(plan, line->address, (const uint8_t[]){NSP_OPCODE_PUSH_RSP}, 1);
        return;
    }
    if (step->island)
        add_edit(plan, line->address,
                 (const uint8_t[]){NSP_OPCODE_HOP, (uint8_t)(step->island - NSP_HOP_SIZE)},
                 NSP_HOP_SIZE);
    if (step->joins_sled) {
        add_edit(plan, line->address + (uint64_t)step->island,
                 (const uint8_t[]){NSP_OPCODE_PUSH_RSP}, 1);
        return;
    }
    nsp_plan_add_jump_edit(plan, line->address + (uint64_t)step->island, NSP_OPCODE_JUMP,
                           step->door);
}

/* The call's own frame is where that of the call before it was. Returns the position. */
static uint32_t emit_stub_after_call(struct nsp_plan *plan, const struct nsp_line *line,
                                     uint32_t instead)
{
    uint32_t stub = nsp_code_size(&plan->code);
    nsp_plan_add_hook(plan, NSP_ORIGIN_ANY_ENTRY, NSP_RT_TIMED,
                      (uint32_t)NSP_HOOK_RETURNED << NSP_HOOK_SHIFT);
    nsp_plan_note_origin(plan, NSP_ORIGIN_STACK_0, NSP_ORIGIN_ANY_ENTRY);
    if (instead)
        nsp_code_aim(&plan->code, nsp_emit_jump(&plan->code), instead);
    else if (line->insn.flow == NSP_FLOW_CALL)
        nsp_code_aim_out(&plan->code, nsp_emit_jump(&plan->code), nsp_line_target(line));
    else
        nsp_code_aim_out(&plan->code, nsp_emit_jump_through(&plan->code), nsp_line_operand(line));
    return stub;
}

/* Aims a call that has not moved at its gate, detour or hook. The new call ends where the old one
 * did. */
static void redirect_call(struct nsp_planner *planner, const struct nsp_line *line,
                          const struct nsp_step *step)
{
    struct nsp_plan *plan = planner->plan;
    bool ends_call = step->traits & NSP_STEP_ENDS_CALL;
    bool is_fixed = line->insn.flow == NSP_FLOW_CALL || line->insn.traits & NSP_INSN_RIP;
    if (!is_fixed || step->traits & NSP_STEP_FROZEN)
        return;
    uint32_t instead = take_call(planner, line);
    if (!instead && !ends_call)
        return;
    uint64_t call = nsp_line_end(line) - NSP_JUMP_SIZE;
    for (uint64_t prefix = line->address; prefix < call; prefix++)
        add_edit(plan, prefix, (const uint8_t[]){NSP_OPCODE_NOP}, 1);
    nsp_plan_add_jump_edit(plan, call, NSP_OPCODE_CALL,
                           ends_call ? emit_stub_after_call(plan, line, instead) : instead);
}

/* Adds the calls and branches that may be aimed anew where they stand. */
static void find_edited(const struct nsp_planner *planner, struct nsp_window *window)
{
    const struct nsp_step *steps = window->steps.items;
    bool aims_calls = planner->request->gates.count || planner->detour_sites.count;
    NSP_EACH (at, &window->transfers) {
        const struct nsp_step *step = &steps[*at];
        const struct nsp_step *target = &steps[step->target == NSP_NO_STEP ? *at : step->target];
        nsp_window_make_busy(window, *at,
                             (target->choices & NSP_MOVED) | (step->traits & NSP_STEP_ENDS_CALL) |
                                 (aims_calls & nsp_insn_is_call(&window->lines.items[*at].insn)));
    }
}

static void edit_step(struct nsp_planner *planner, const struct nsp_window *window, size_t at)
{
    struct nsp_plan *plan = planner->plan;
    const struct nsp_line *line = &window->lines.items[at];
    const struct nsp_step *steps = window->steps.items, *step = &steps[at];
    uint64_t field = line->address + line->insn.imm_at;
    if (step->choices & NSP_MOVED) {
        if (nsp_window_is_door(window, at))
            edit_door(plan, line, step);
        else if (planner->request->live)
            NSP_PUSH(&plan->moves, {line->address, step->body});
    } else if (nsp_insn_is_call(&line->insn)) {
        redirect_call(planner, line, step);
    } else if (step->hooks && link_tail(planner, line, step, plan->edits.count)) {
        add_field_edit(plan, field, 0);
    } else if (step->target != NSP_NO_STEP && steps[step->target].choices & NSP_MOVED &&
               !nsp_line_is_short_branch(line)) {
        add_field_edit(plan, field, nsp_window_branch_position(window, at, step->target));
    }
}

void nsp_trampolines_write(struct nsp_planner *planner, struct nsp_window *window)
{
    struct nsp_plan *plan = planner->plan;
    struct nsp_step *steps = window->steps.items;
    NSP_AUTO_VECTOR struct local_branches branches = {0};
    NSP_EACH_BUSY (i, window)
        if (steps[i].choices & NSP_MOVED)
            emit_step(planner, window, i, &branches);
    nsp_marks_finish(planner, window);
    NSP_EACH (branch, &branches)
        nsp_code_aim(&plan->code, branch->field,
                     branch->to_door
                         ? steps[branch->target].door
                         : nsp_window_branch_position(window, branch->source, branch->target));

    find_edited(planner, window);
    NSP_EACH_BUSY (i, window)
        edit_step(planner, window, i);
}
