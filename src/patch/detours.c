/* Writes the stubs of detours, and what leads to them. */
#include "patch/window.h"
#include "runtime/shield.h"

enum {
    OPCODE_RETURN = 0xc3
};

/* What the direct callers of a function may expect of it beyond the ABI. */
struct expectations {
    bool shielded;        /* The newcomer may not meet them. */
    uint64_t results;     /* The registers that a call may be seen to change. */
    uint32_t stack_bytes; /* The most of any call that leads to it. */
    unsigned vector_bytes;
};

/* The compiler knows a caller's footprint too, unless that calls something unknown, so its own
 * callers count as well. Returns whether any of them calls, as opposed to jumps. */
static bool survey_callers(const struct nsp_planner *planner, const struct nsp_direct_calls *calls,
                           uint32_t index, struct expectations *expected)
{
    enum {
        UNSEEN,
        OPAQUE,
        TRANSPARENT
    };
    const struct nsp_functions *functions = planner->request->functions;
    NSP_AUTO_FREE uint8_t *states = nsp_alloc(functions->count, 1);
    states[index] = TRANSPARENT;
    bool called = false;
    for (bool again = true; again;) {
        again = false;
        NSP_EACH (call, calls) {
            if (states[call->callee] != TRANSPARENT)
                continue;
            called |= call->is_call;
            expected->stack_bytes = NSP_MAX(expected->stack_bytes, call->stack_bytes);
            if (states[call->caller] != UNSEEN)
                continue;
            struct nsp_footprint caller =
                nsp_footprint_of(functions, planner->request->flow, call->caller);
            expected->vector_bytes = NSP_MAX(expected->vector_bytes, caller.use.vector_bytes);
            /* A cold part calls on behalf of its parent. */
            bool is_part = functions->items[call->caller].parent != call->caller;
            states[call->caller] = caller.calls_unknown && !is_part ? OPAQUE : TRANSPARENT;
            again |= states[call->caller] == TRANSPARENT;
        }
    }
    return called;
}

static struct expectations expectations_of(const struct nsp_planner *planner,
                                           const struct nsp_direct_calls *calls,
                                           struct nsp_detour *detour)
{
    struct expectations expected = {.results = NSP_RESULT_REGISTERS};
    const struct nsp_functions *functions = planner->request->functions;
    uint32_t index = nsp_functions_find(functions, detour->function);
    if (index == NSP_NO_FUNCTION || detour->kind == NSP_DETOUR_BYPASSES)
        return expected;
    struct nsp_footprint old = nsp_footprint_of(functions, planner->request->flow, index);
    if (old.calls_unknown || !survey_callers(planner, calls, index, &expected))
        return expected;

    if (!old.may_jump_away)
        expected.results &= old.use.written;
    /* It may return an argument where it came. With no code at all, it can do nothing else. */
    const struct nsp_function *function = &functions->items[index];
    bool is_empty = function->code[nsp_function_entry(function) - function->start] == OPCODE_RETURN;
    if (detour->knows_result ? detour->returns_real : is_empty)
        expected.results |= NSP_XMM0;
    if (detour->kind == NSP_DETOUR_REMOVES)
        return expected;

    const struct nsp_footprint *new = &detour->newcomer;
    uint64_t written = new->calls_unknown || new->may_jump_away ? UINT64_MAX : new->use.written;
    uint64_t damage = written & NSP_SCRATCH_REGISTERS & ~old.use.written & ~expected.results;
    expected.shielded = damage || new->use.uses_stack;
    detour->guesses_result =
        damage & NSP_XMM0 && !detour->knows_result && !(expected.results & NSP_RAX);
    return expected;
}

static enum nsp_rt_routine shield_for(unsigned vector_bytes)
{
    /* A program may have code for wider vectors than this processor has. */
    if (vector_bytes > 32 && __builtin_cpu_supports("avx512bw"))
        return NSP_RT_SHIELD_ZMM;
    return vector_bytes > 16 && __builtin_cpu_supports("avx") ? NSP_RT_SHIELD_YMM
                                                              : NSP_RT_SHIELD_XMM;
}

static uint32_t add_data(struct nsp_code *code, const void *data, size_t size)
{
    while (nsp_code_size(code) % sizeof(uint64_t))
        NSP_EMIT(code, NSP_OPCODE_INT3);
    nsp_put_bytes(&code->bytes, data, size);
    return nsp_code_size(code) - (uint32_t)size;
}

/* A timed function that jumps to the stub enters one hook earlier. Returns the position. */
static uint32_t begin_stub(struct nsp_plan *plan)
{
    nsp_plan_add_hook(plan, NSP_ORIGIN_ANY_ENTRY, NSP_RT_JUMP_OUT, 0);
    nsp_plan_note_origin(plan, NSP_ORIGIN_STACK_0, NSP_ORIGIN_ANY_ENTRY);
    return nsp_code_size(&plan->code);
}

static uint32_t write_plain_stub(struct nsp_plan *plan, const struct nsp_detour *detour,
                                 uint64_t results)
{
    struct nsp_code *code = &plan->code;
    uint32_t stub = begin_stub(plan);
    if (detour->kind != NSP_DETOUR_REMOVES) {
        nsp_code_aim(code, nsp_emit_jump_through(code), detour->slot);
        return stub;
    }
    if (results & NSP_RAX)
        NSP_EMIT(code, 0x31, 0xc0); /* xor %eax, %eax */
    if (results & NSP_RDX)
        NSP_EMIT(code, 0x31, 0xd2); /* xor %edx, %edx */
    if (results & NSP_XMM0)
        NSP_EMIT(code, 0x0f, 0x57, 0xc0); /* xorps %xmm0, %xmm0 */
    if (results & NSP_XMM1)
        NSP_EMIT(code, 0x0f, 0x57, 0xc9); /* xorps %xmm1, %xmm1 */
    NSP_EMIT(code, OPCODE_RETURN);
    return stub;
}

static uint32_t write_shielded_stub(struct nsp_plan *plan, const struct nsp_detour *detour,
                                    const struct expectations *expected, uint32_t stack_bytes)
{
    struct nsp_code *code = &plan->code;
    uint64_t results = expected->results;
    struct nsp_rt_shield shield = {.stack_bytes = (uint16_t)stack_bytes,
                                   .results = (results & NSP_RAX ? NSP_SHIELD_RAX : 0) |
                                              (results & NSP_RDX ? NSP_SHIELD_RDX : 0) |
                                              (results & NSP_XMM0 ? NSP_SHIELD_XMM0 : 0) |
                                              (results & NSP_XMM1 ? NSP_SHIELD_XMM1 : 0)};
    uint32_t position = add_data(code, &shield, sizeof shield);
    nsp_code_aim(code, position, detour->slot);
    uint32_t stub = begin_stub(plan);
    nsp_emit_move_stack(code, -NSP_RED_ZONE);
    nsp_plan_note_origin(plan, NSP_ORIGIN_STACK_128, NSP_ORIGIN_ANY_ENTRY);
    NSP_EMIT(code, 0x50); /* push %rax */
    nsp_plan_note_origin(plan, NSP_ORIGIN_STACK_136, NSP_ORIGIN_ANY_ENTRY);
    nsp_code_aim(code, nsp_emit_lea_rax(code), position);
    nsp_code_aim(code, nsp_emit_jump(code),
                 nsp_runtime_routine(shield_for(expected->vector_bytes)));
    return stub;
}

static void write_stubs(struct nsp_planner *planner, const struct nsp_direct_calls *calls,
                        struct nsp_detour *detour)
{
    struct nsp_plan *plan = planner->plan;
    const struct nsp_function *functions = planner->request->functions->items;
    struct expectations expected = expectations_of(planner, calls, detour);
    if (detour->kind != NSP_DETOUR_REMOVES)
        detour->slot = add_data(&plan->code, &(uint64_t){0}, sizeof(uint64_t));
    detour->plain_stub = detour->entry_stub = write_plain_stub(plan, detour, expected.results);
    NSP_CLEANUP(nsp_map_deinit) struct nsp_map stubs = {0}; /* By stack bytes. */
    NSP_EACH (site, &planner->detour_sites) {
        if (site->detour != detour)
            continue;
        site->stub = detour->plain_stub;
        if (!expected.shielded || site->import)
            continue;
        /* A direct call reaches the entry only if its site cannot be changed. */
        bool may_stay = !site->is_call || functions[site->function].hazard;
        uint32_t bytes = may_stay ? expected.stack_bytes : site->stack_bytes;
        if (!nsp_map_get(&stubs, bytes))
            nsp_map_put(&stubs, bytes, write_shielded_stub(plan, detour, &expected, bytes));
        site->stub = (uint32_t)nsp_map_get(&stubs, bytes);
        if (may_stay)
            detour->entry_stub = site->stub;
    }
}

void nsp_detours_write(struct nsp_planner *planner, bool *wanted)
{
    if (!planner->request->detours.count)
        return;
    NSP_AUTO_VECTOR struct nsp_direct_calls calls = {0};
    nsp_detours_find_sites(planner, &calls);
    NSP_EACH (site, &planner->detour_sites)
        wanted[site->function] = true;
    NSP_EACH (search, &planner->detour_searches)
        wanted[search->function] = true;
    NSP_EACH (detour, &planner->request->detours) {
        uint32_t index = nsp_functions_find(planner->request->functions, detour->function);
        if (detour->at_entry && index != NSP_NO_FUNCTION)
            wanted[index] = true;
        detour->is_pointed_to |=
            nsp_address_set_has(&planner->request->flow->pointed_to, detour->function);
        if (detour->kind != NSP_DETOUR_EXEMPTS)
            write_stubs(planner, &calls, detour);
    }
}

static void count_sites(struct nsp_detour_sites *sites)
{
    NSP_EACH (site, sites) {
        site->detour->aimed += site->aimed && !site->is_repeat;
        site->detour->missed += !site->aimed;
    }
    NSP_RELEASE(sites);
}

void nsp_detours_finish(struct nsp_planner *planner)
{
    NSP_EACH (detour, &planner->request->detours) /* The module may have been planned before. */
        detour->aimed = detour->missed = 0;
    count_sites(&planner->detour_sites);
    count_sites(&planner->detour_searches);
}

static struct nsp_detour *detour_at_entry(const struct nsp_planner *planner, uint32_t function)
{
    NSP_EACH (detour, &planner->request->detours)
        if (detour->at_entry &&
            detour->function == planner->request->functions->items[function].start)
            return detour;
    return NULL;
}

void nsp_detours_mark(const struct nsp_planner *planner, const struct nsp_line *lines,
                      struct nsp_step *steps, size_t count, struct nsp_step *entry)
{
    /* The window may have been written before, and undone. */
    struct nsp_detour *detour = detour_at_entry(planner, entry->function);
    if (detour) {
        entry->hooks |= NSP_AT_DETOUR;
        detour->entry = lines[entry - steps].address;
        planner->plan->functions[entry->function].original = 0;
    }
    for (size_t i = 0; i < count; i++) {
        struct nsp_detour_site *site = nsp_detour_site_at(planner, lines[i].address);
        struct nsp_detour_sites searches =
            nsp_detour_sites_at(&planner->detour_searches, lines[i].address);
        if (site)
            site->aimed = false;
        NSP_EACH (search, &searches)
            search->aimed = false;
        if ((searches.count || (site && !site->is_call)) && !(steps[i].traits & NSP_STEP_FROZEN))
            steps[i].hooks |= NSP_AT_DETOUR;
    }
}

uint32_t nsp_detour_take_call(const struct nsp_planner *planner, const struct nsp_line *line)
{
    struct nsp_detour_site *site = nsp_detour_site_at(planner, line->address);
    if (!site)
        return 0;
    site->aimed = true;
    return site->stub;
}

void nsp_detour_emit_entry(struct nsp_planner *planner, const struct nsp_line *line,
                           const struct nsp_step *step)
{
    const struct nsp_detour *detour = detour_at_entry(planner, step->function);
    if (!detour || detour->entry != line->address)
        return;
    struct nsp_plan *plan = planner->plan;
    nsp_plan_note_origin(plan, NSP_ORIGIN_STACK_0, line->address);
    nsp_code_aim(&plan->code, nsp_emit_jump(&plan->code), detour->entry_stub);
    plan->functions[step->function].original = nsp_code_size(&plan->code);
}

static uint32_t stub_for_jump(uint32_t stub, const struct nsp_step *step)
{
    return stub - (step->hooks & (NSP_AT_TAIL_JUMP | NSP_AT_EXIT) ? NSP_HOOK_SIZE : 0);
}

/* A callee takes no flags. */
void nsp_detour_emit_searches(struct nsp_planner *planner, const struct nsp_line *line,
                              const struct nsp_step *step)
{
    struct nsp_code *code = &planner->plan->code;
    struct nsp_detour_sites searches =
        nsp_detour_sites_at(&planner->detour_searches, line->address);
    NSP_EACH (search, &searches) {
        uint32_t stub = search->detour->plain_stub;
        nsp_plan_note_origin(planner->plan, NSP_ORIGIN_STACK_0, line->address);
        int target = search->is_call ? NSP_REG_RAX : nsp_insn_rm(&line->insn, line->code);
        nsp_code_aim_out(code, nsp_emit_compare_memory(code, target), search->import);
        NSP_EMIT(code, 0x75, 0); /* jne past the next */
        uint32_t next = nsp_code_size(code);
        if (search->is_call)
            nsp_code_aim(code, nsp_emit_lea_rax(code), stub);
        else
            nsp_code_aim(code, nsp_emit_jump(code), stub_for_jump(stub, step));
        code->bytes.items[next - 1] = (uint8_t)(nsp_code_size(code) - next);
        search->aimed = true;
    }
}

bool nsp_detour_emit_site(struct nsp_planner *planner, const struct nsp_line *line,
                          const struct nsp_step *step)
{
    if (nsp_insn_is_call(&line->insn))
        return false;
    nsp_detour_emit_searches(planner, line, step);
    struct nsp_detour_site *site = nsp_detour_site_at(planner, line->address);
    if (!site)
        return false;
    site->aimed = true;
    if (step->hooks & NSP_AT_REENTRY) /* That skips the entry's jump along with its hook. */
        return false;
    struct nsp_code *code = &planner->plan->code;
    nsp_plan_note_origin(planner->plan, NSP_ORIGIN_STACK_0, line->address);
    uint32_t field =
        nsp_insn_is_relative(&line->insn) ? nsp_emit_branch(code, line) : nsp_emit_jump(code);
    nsp_code_aim(code, field, stub_for_jump(site->stub, step));
    return true;
}
