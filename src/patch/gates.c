#include "patch/gates.h"

#include "patch/recipes.h"
#include "patch/window.h"
#include "process/memory.h"

static int compare_slots(const void *a, const void *b)
{
    return NSP_COMPARE(((const struct nsp_gate *)a)->slot, ((const struct nsp_gate *)b)->slot);
}

/* NULL if that slot has none. */
static struct nsp_gate *find_gate(const struct nsp_gates *gates, uint64_t slot)
{
    return NSP_SEARCH(gates, compare_slots, {.slot = slot});
}

struct nsp_gate *nsp_gate_at(const struct nsp_planner *planner, uint64_t address)
{
    const struct nsp_plan_request *request = planner->request;
    if (!request->gates.count || !nsp_ranges_find(&request->functions->elf->plt, address))
        return NULL;
    return find_gate(&request->gates, nsp_plt_slot(request->functions->elf, address));
}

struct nsp_gate *nsp_gate_of(const struct nsp_planner *planner, const struct nsp_line *line)
{
    struct nsp_gate *gate = NULL;
    if (nsp_insn_is_relative(&line->insn))
        gate = nsp_gate_at(planner, nsp_line_target(line));
    else if (line->insn.traits & NSP_INSN_RIP)
        gate = find_gate(&planner->request->gates, nsp_line_operand(line));
    return gate && !nsp_detour_site_at(planner, line->address) ? gate : NULL;
}

struct nsp_gate *nsp_gate_loaded_by(const struct nsp_planner *planner, const struct nsp_line *line)
{
    bool loads =
        line->insn.flow == NSP_FLOW_NEXT && !nsp_insn_is_comparison(&line->insn, line->code);
    return loads ? nsp_gate_of(planner, line) : NULL;
}

/* Two names may share an address, as memcpy and memmove do. So loads into the target's own register
 * come first, and of those the nearest before it. */
void nsp_gates_loaded_for(const struct nsp_planner *planner, const struct nsp_window *window,
                          size_t at, struct nsp_gate_list *loaded)
{
    const struct nsp_line *lines = window->lines.items;
    int target = nsp_insn_rm(&lines[at].insn, lines[at].code);
    size_t count = window->lines.count;
    NSP_CLEANUP(nsp_map_deinit) struct nsp_map listed = {0};
    for (size_t back = 1; count && back < 2 * count; back++) {
        size_t i = (at + 2 * count - back) % count;
        struct nsp_gate *gate = nsp_gate_loaded_by(planner, &lines[i]);
        if (!gate || window->steps.items[i].function != window->steps.items[at].function ||
            (back < count && nsp_insn_reg(&lines[i].insn, lines[i].code) != target) ||
            nsp_map_get(&listed, gate->slot))
            continue;
        nsp_map_put(&listed, gate->slot, 1);
        NSP_PUSH(loaded, gate);
    }
}

static uint32_t entry_site(uint32_t id)
{
    return (uint32_t)NSP_HOOK_ENTER << NSP_HOOK_SHIFT | id;
}

/* With room for any other. */
static uint32_t reserve_recipe(struct nsp_code *code, uint32_t id, bool result)
{
    uint32_t position = nsp_code_add_recipe(code, NULL, id, result);
    while (nsp_code_size(code) < position + NSP_LONGEST_RECIPE)
        NSP_EMIT(code, 0);
    return position;
}

/* Returns the address of the entry's jump, and emits what comes before that but for an endbr64:
 * mold's entries tell the lazy binder their number there. */
static uint64_t copy_plt_preamble(struct nsp_code *code, const struct nsp_elf *elf, uint64_t entry)
{
    struct nsp_reader bytes = nsp_elf_reader_at(elf, entry);
    struct nsp_insn insn;
    while (nsp_insn_decode(bytes.data + bytes.offset, nsp_reader_left(&bytes), &insn) &&
           insn.flow == NSP_FLOW_NEXT) {
        const uint8_t *original = nsp_read_bytes(&bytes, insn.length);
        if (!(insn.traits & NSP_INSN_ENDBR))
            nsp_put_bytes(&code->bytes, original, insn.length);
    }
    return entry + bytes.offset;
}

static void write_gate(struct nsp_planner *planner, struct nsp_gate *gate, uint32_t id)
{
    struct nsp_plan *plan = planner->plan;
    gate->position = nsp_code_size(&plan->code);
    if (gate->values)
        nsp_plan_add_capture(plan, NSP_ORIGIN_ANY_ENTRY, NSP_RT_CAPTURE, gate->argument_recipe);
    nsp_plan_add_hook(plan, NSP_ORIGIN_ANY_ENTRY, NSP_RT_LIBRARY_ENTRY, entry_site(id));
    nsp_plan_note_origin(plan, NSP_ORIGIN_STACK_0, NSP_ORIGIN_ANY_ENTRY);
    const struct nsp_elf *elf = planner->request->functions->elf;
    uint64_t jump = gate->plt_entry ? copy_plt_preamble(&plan->code, elf, gate->plt_entry) : 0;
    nsp_code_aim_out(&plan->code, nsp_emit_jump_through(&plan->code), gate->slot);
    if (jump && !gate->canonical) { /* Libraries call a canonical entry too. */
        nsp_plan_add_jump_edit(plan, jump, NSP_OPCODE_JUMP, gate->position);
        gate->used = true;
    }
}

void nsp_gates_write(struct nsp_planner *planner)
{
    const struct nsp_plan_request *request = planner->request;
    const struct nsp_gates *gates = &request->gates;
    uint32_t first_id = request->first_id + (uint32_t)request->functions->count;
    NSP_EACH (plt, &request->functions->elf->plt)
        for (uint64_t entry = plt->start; entry < plt->end; entry += NSP_PLT_ALIGNMENT) {
            struct nsp_gate *gate = nsp_gate_at(planner, entry);
            if (gate)
                gate->plt_entry = entry;
        }
    NSP_EACH (gate, gates) {
        uint32_t id = first_id + (uint32_t)(gate - gates->items);
        if (gate->values) {
            gate->argument_recipe = reserve_recipe(&planner->plan->code, id, false);
            gate->result_recipe = reserve_recipe(&planner->plan->code, id, true);
        }
        write_gate(planner, gate, id);
    }
}

static uint32_t hooks_size(const struct nsp_gate *gate)
{
    return (gate->values ? 2 : 1) * NSP_HOOK_SIZE;
}

static struct nsp_error *write_recipe(int memory, uint64_t address, uint32_t id,
                                      const struct nsp_prototype *prototype, bool result)
{
    NSP_AUTO_VECTOR struct nsp_bytes recipe = {0};
    nsp_recipe_put(&recipe, prototype, id, result);
    return nsp_memory_write(memory, address, recipe.items, recipe.count);
}

struct nsp_error *nsp_gate_bind(const struct nsp_gate *gate, int memory, uint64_t region,
                                uint32_t id, const struct nsp_prototype *prototype)
{
    if (gate->values) {
        NSP_TRY(write_recipe(memory, region + gate->argument_recipe, id, prototype, false));
        NSP_TRY(write_recipe(memory, region + gate->result_recipe, id, prototype, true));
    }
    uint32_t site = entry_site(id);
    uint64_t hook = region + gate->position + hooks_size(gate) - NSP_HOOK_SIZE;
    return nsp_memory_write(memory, hook + NSP_HOOK_ARGUMENT_END - sizeof site, &site, sizeof site);
}

struct nsp_error *nsp_gate_bypass(const struct nsp_gate *gate, int memory, uint64_t region)
{
    uint8_t hop[NSP_HOP_SIZE] = {NSP_OPCODE_HOP, (uint8_t)(hooks_size(gate) - NSP_HOP_SIZE)};
    return nsp_memory_write(memory, region + gate->position, hop, sizeof hop);
}
