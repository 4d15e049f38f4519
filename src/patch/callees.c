/* Finds the callees whose end no exit hook would see, so that their callers can watch for it. */
#include "patch/window.h"

static const char *const landing_functions[] = {"setjmp",           "_setjmp",    "sigsetjmp",
                                                "__sigsetjmp",      "getcontext", "swapcontext",
                                                "__cxa_begin_catch"};

static void note_landing(struct nsp_planner *planner, const char *name, uint64_t address)
{
    if (*name != 's' && *name != '_' && *name != 'g')
        return;
    for (size_t i = 0; i < NSP_LENGTH(landing_functions); i++)
        if (name[1] == landing_functions[i][1] && strcmp(name, landing_functions[i]) == 0)
            nsp_map_put(&planner->landing_calls, address, 1);
}

static void find_landings(struct nsp_planner *planner)
{
    const struct nsp_functions *functions = planner->request->functions;
    NSP_EACH (symbol, &functions->symbols)
        note_landing(planner, symbol->name, symbol->address);
    NSP_EACH (import, &planner->imports)
        note_landing(planner, import->name, import->slot);
    NSP_EACH (plt, &functions->elf->plt)
        for (uint64_t entry = plt->start; entry < plt->end; entry += NSP_PLT_ALIGNMENT) {
            uint64_t slot = nsp_plt_slot(functions->elf, entry);
            if (slot && nsp_map_get(&planner->landing_calls, slot))
                nsp_map_put(&planner->landing_calls, entry, 1);
        }
}

static bool leaves_by_jump(const struct nsp_planner *planner, const struct nsp_departure *departure)
{
    const struct nsp_functions *functions = planner->request->functions;
    uint32_t index = nsp_functions_find(functions, departure->target);
    if (index == NSP_NO_FUNCTION || nsp_detour_site_at(planner, departure->address))
        return true;
    const struct nsp_function *callee = &functions->items[index];
    if (callee->parent != index || index == functions->items[departure->function].parent)
        return false;
    return callee->start != departure->target || !planner->plan->functions[index].treatment ||
           nsp_address_set_has(&planner->leave_by_jump, callee->start);
}

/* A function that is not timed has no end to see, but one that it jumps to may have. */
static bool hands_over(const struct nsp_planner *planner, const struct nsp_departure *departure)
{
    if (nsp_address_set_has(&planner->leave_by_jump, departure->target) ||
        (!departure->target && planner->watch_indirect_calls) ||
        nsp_detour_site_at(planner, departure->address))
        return true;
    if (!planner->request->gates.count)
        return false;
    struct nsp_reader bytes =
        nsp_elf_reader_at(planner->request->functions->elf, departure->address);
    struct nsp_line line = {.address = departure->address, .code = bytes.data};
    return nsp_insn_decode(bytes.data, bytes.size, &line.insn) && nsp_gate_of(planner, &line);
}

void nsp_planner_find_callees(struct nsp_planner *planner)
{
    enum {
        LONGEST_CHAIN = 8
    };
    const struct nsp_functions *functions = planner->request->functions;
    const struct nsp_flow_map *flow = planner->request->flow;
    find_landings(planner);
    /* A function that is not traced may catch what a timed one throws. */
    planner->watch_landings = planner->watch_direct_calls = planner->request->gates.count;
    for (size_t i = 0; i < functions->count && !planner->watch_landings; i++)
        planner->watch_landings = planner->plan->functions[i].treatment == NSP_TIMED;
    planner->watch_direct_calls |=
        planner->watch_landings && (planner->landing_calls.count || flow->has_landing_pads);
    bool changed = true;
    for (int round = 0; changed && round < LONGEST_CHAIN; round++) {
        changed = false;
        NSP_EACH (departure, &flow->departures) {
            uint32_t parent = functions->items[departure->function].parent;
            if (parent == NSP_NO_FUNCTION)
                continue;
            uint64_t start = functions->items[parent].start;
            bool timed = planner->plan->functions[parent].treatment == NSP_TIMED;
            if (nsp_address_set_has(&planner->leave_by_jump, start) ||
                !(timed ? leaves_by_jump : hands_over)(planner, departure))
                continue;
            nsp_address_set_add(&planner->leave_by_jump, start);
            planner->watch_direct_calls = changed = true;
            planner->watch_indirect_calls |= nsp_address_set_has(&flow->pointed_to, start);
        }
    }
}
