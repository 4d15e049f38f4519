/* Finds the instructions that name a function which has a detour. */
#include "base/map.h"
#include "patch/window.h"

enum {
    MOST_STACK_BYTES = 1024, /* A shield copies them at every call. */
};

static bool holds(const struct nsp_addresses *addresses, uint64_t address)
{
    NSP_EACH (item, addresses)
        if (*item == address)
            return true;
    return false;
}

/* The GOT slot that the instruction reads, or jumps through by way of the PLT; or 0. */
static uint64_t slot_of(const struct nsp_elf *elf, const struct nsp_line *line)
{
    if (!nsp_insn_is_relative(&line->insn))
        return nsp_line_operand(line);
    uint64_t target = nsp_line_target(line);
    return nsp_ranges_find(&elf->plt, target) ? nsp_plt_slot(elf, target) : 0;
}

/* `caller` is the function that `line` is in, or is in a part of. */
static bool is_site_of(const struct nsp_detour *detour, const struct nsp_line *line, uint64_t slot,
                       const struct nsp_function *caller)
{
    uint64_t head = caller->start;
    if ((detour->callers.count && !holds(&detour->callers, head)) ||
        (detour->only_jumps && (nsp_insn_is_call(&line->insn) || slot)))
        return false;
    if (slot)
        return holds(&detour->imports, slot);
    if (!detour->function || !nsp_insn_is_relative(&line->insn))
        return false;
    uint64_t target = nsp_line_target(line);
    if (head != detour->function || nsp_insn_is_call(&line->insn))
        return target == detour->function;
    /* A loop, which is no call. It may skip an endbr64. */
    return detour->only_jumps && (target == head || target == nsp_function_entry(caller));
}

/* With -fno-plt, a function may load an address from the GOT once, and call it many times. Its
 * calls are checked as they run, so that the address stays the function's own wherever it is
 * stored. */
static void add_searches(struct nsp_planner *planner, const struct nsp_listing *listing,
                         const struct nsp_detour_sites *loads)
{
    bool is_first = true;
    for (size_t i = 0; loads->count && i < listing->count; i++) {
        const struct nsp_line *line = &listing->items[i];
        if (!nsp_calls_variable(planner, line))
            continue;
        NSP_EACH (load, loads) {
            struct nsp_detour_site search = *load;
            search.address = line->address;
            search.is_call = nsp_insn_is_call(&line->insn);
            search.is_repeat = !is_first;
            NSP_PUSH(&planner->detour_searches, search);
        }
        is_first = false;
    }
}

static void add_load(struct nsp_detour_sites *loads, struct nsp_detour_site load)
{
    NSP_EACH (known, loads)
        if (known->import == load.import)
            return;
    NSP_PUSH(loads, load);
}

/* `named` has the functions and the GOT slots of all detours. */
static void scan_function(struct nsp_planner *planner, const struct nsp_map *named, uint32_t index,
                          const struct nsp_listing *listing, struct nsp_direct_calls *calls)
{
    const struct nsp_functions *functions = planner->request->functions;
    const struct nsp_function *function = &functions->items[index];
    const struct nsp_function *head =
        function->parent == NSP_NO_FUNCTION ? function : &functions->items[function->parent];
    NSP_AUTO_VECTOR struct nsp_detour_sites loads = {0};
    uint64_t grown = head == function ? 0 : head->frame_size;
    NSP_EACH (line, listing) {
        grown += nsp_insn_stack_growth(&line->insn, line->code);
        bool is_relative = nsp_insn_is_relative(&line->insn);
        if (!is_relative && !(line->insn.traits & NSP_INSN_RIP))
            continue;
        bool is_call = nsp_insn_is_call(&line->insn);
        /* Arguments lie within the caller's frame. */
        uint64_t frame = NSP_MAX(grown, head->frame_size) & -UINT64_C(8);
        uint32_t stack_bytes = is_call ? (uint32_t)NSP_MIN(frame, MOST_STACK_BYTES) : 0;
        uint64_t target = is_relative ? nsp_line_target(line) : function->start;
        if (target < function->start || target >= function->end || (is_call && is_relative)) {
            uint32_t callee = nsp_functions_find(functions, target);
            if (callee != NSP_NO_FUNCTION)
                NSP_PUSH(calls, {index, callee, stack_bytes, is_call});
        }

        uint64_t slot = slot_of(functions->elf, line);
        if (slot ? !nsp_map_get(named, slot)
                 : !nsp_map_get(named, target) && !nsp_map_get(named, head->start))
            continue;
        NSP_EACH (detour, &planner->request->detours) {
            if (!is_site_of(detour, line, slot, head))
                continue;
            detour->never_returns |= is_call && line == &NSP_LAST(listing);
            struct nsp_detour_site site = {.address = line->address,
                                           .detour = detour,
                                           .import = slot,
                                           .function = index,
                                           .stack_bytes = stack_bytes,
                                           .is_call = is_call};
            if (detour->kind == NSP_DETOUR_EXEMPTS)
                break;
            if (line->insn.flow != NSP_FLOW_NEXT)
                NSP_PUSH(&planner->detour_sites, site);
            else if (detour->takes_loads && !nsp_insn_is_comparison(&line->insn, line->code))
                add_load(&loads, site);
            break;
        }
    }
    add_searches(planner, listing, &loads);
}

void nsp_detours_find_sites(struct nsp_planner *planner, struct nsp_direct_calls *calls)
{
    const struct nsp_functions *functions = planner->request->functions;
    NSP_AUTO_VECTOR struct nsp_listing listing = {0};
    NSP_CLEANUP(nsp_map_deinit) struct nsp_map named = {0};
    NSP_EACH (detour, &planner->request->detours) {
        nsp_map_put(&named, detour->function, 1);
        NSP_EACH (import, &detour->imports)
            nsp_map_put(&named, *import, 1);
    }
    for (uint32_t i = 0; i < functions->count; i++) {
        const struct nsp_function *function = &functions->items[i];
        listing.count = 0;
        nsp_listing_append(&listing, function->code, function->start, function->end);
        scan_function(planner, &named, i, &listing, calls);
    }
}

struct nsp_detour_sites nsp_detour_sites_at(const struct nsp_detour_sites *sites, uint64_t address)
{
    size_t last = nsp_last_at_most(sites->items, sites->count, sizeof *sites->items, address);
    struct nsp_detour_sites found = {0};
    while (sites->count && found.count <= last &&
           sites->items[last - found.count].address == address)
        found.items = &sites->items[last - found.count++];
    return found;
}

struct nsp_detour_site *nsp_detour_site_at(const struct nsp_planner *planner, uint64_t address)
{
    return nsp_detour_sites_at(&planner->detour_sites, address).items;
}
