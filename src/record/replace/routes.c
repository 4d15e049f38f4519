/* Checks the detours that have been planned, and leads them to a process's addresses. */
#include "process/memory.h"
#include "record/adapters/adapters.h"
#include "text/text.h"

/* What became of one replacement in all of a process's modules. */
struct outcome {
    unsigned aimed, missed;
    bool at_entry, guesses_result;
};

bool nsp_routes_divert(const struct nsp_routes *routes, uint64_t slot)
{
    NSP_EACH (detour, &routes->detours)
        NSP_EACH (import, &detour->imports)
            if (*import == slot && !detour->callers.count)
                return true;
    return false;
}

uint32_t nsp_original_position(const struct nsp_module *module, uint64_t address)
{
    uint32_t index = nsp_functions_find(&module->functions, address);
    return index == NSP_NO_FUNCTION ? 0 : module->plan.functions[index].original;
}

static struct nsp_error *check_detour(const struct nsp_module *module,
                                      const struct nsp_detour *detour)
{
    if (!module->plan.functions || module->owns_gs)
        return nsp_error_create("the code of %s cannot be changed", module->elf->path);
    bool needs_entry = detour->missed || detour->is_pointed_to;
    if (detour->at_entry && needs_entry && !nsp_original_position(module, detour->function)) {
        uint32_t index = nsp_functions_find(&module->functions, detour->function);
        const char *hazard =
            index == NSP_NO_FUNCTION ? NULL : module->functions.items[index].hazard;
        return nsp_error_create("the function cannot be changed, because %s; name its callers, as "
                                "in OLD@CALLER",
                                hazard ? hazard : "there is no room for a jump at its entry");
    }
    if (detour->kind == NSP_DETOUR_BYPASSES && detour->missed)
        return nsp_error_create("a call that must reach the old function cannot be changed");
    if (detour->kind == NSP_DETOUR_REMOVES && detour->never_returns)
        return nsp_error_create("the function never returns, so no code follows its calls");
    return NULL;
}

static struct nsp_error *add_outcome(const struct nsp_module *module,
                                     const struct nsp_replacement *replacement,
                                     struct outcome *outcome)
{
    for (size_t i = 0; i < module->routes.routes.count; i++) {
        const struct nsp_detour *detour = &module->routes.detours.items[i];
        if (module->routes.routes.items[i].replacement != replacement)
            continue;
        NSP_TRY(check_detour(module, detour));
        if (detour->kind != NSP_DETOUR_REPLACES && detour->kind != NSP_DETOUR_REMOVES)
            continue;
        outcome->aimed += detour->aimed;
        outcome->missed += detour->missed;
        outcome->at_entry |= detour->at_entry && nsp_original_position(module, detour->function);
        outcome->guesses_result |= detour->guesses_result;
    }
    return NULL;
}

static struct nsp_error *review(const struct nsp_target *target,
                                const struct nsp_resolved *resolved, struct nsp_strings *notes)
{
    const struct nsp_replacement *replacement = resolved->replacement;
    struct outcome outcome = {0};
    NSP_EACH (arrival, &target->arrivals)
        NSP_TRY(
            add_outcome(target->session->modules.items[arrival->module], replacement, &outcome));
    if (!outcome.at_entry && outcome.missed)
        return nsp_error_create("%u of its %u call sites cannot be changed", outcome.missed,
                                outcome.missed + outcome.aimed);
    if (!outcome.at_entry && !outcome.aimed)
        return nsp_error_create("%s has no call that names '%s': the compiler may have inlined it, "
                                "or it is made through a pointer",
                                replacement->caller ? replacement->caller : "the program",
                                replacement->old_name);
    const char *rest = outcome.at_entry ? ", and the function's entry for all other calls"
                       : replacement->caller || !resolved->old.is_resolver
                           ? ""
                           : "; it is an ifunc, so calls through pointers and "
                             "within its library stay as they are";
    NSP_PUSH(notes, nsp_format("%s: changed %u call site%s%s", replacement->option, outcome.aimed,
                               nsp_plural(outcome.aimed), rest));
    if (outcome.guesses_result)
        NSP_PUSH(notes, nsp_format("'%s' is taken to return no floating-point value; if it does, "
                                   "build '%s' with -g",
                                   replacement->old_name, replacement->new_name));
    return NULL;
}

struct nsp_error *nsp_routes_review(struct nsp_target *target)
{
    struct nsp_replacing *replacing = &target->session->replacing;
    NSP_CLEANUP(nsp_strings_release) struct nsp_strings changes = {0};
    struct nsp_error *err = NULL;
    NSP_EACH (resolved, &replacing->resolved)
        if (!err && (err = review(target, resolved, &changes)))
            err = nsp_error_wrap(err, "%s", resolved->replacement->option);
    NSP_EACH (note, &changes)
        if (!err)
            nsp_session_note(target->session, "%s", *note);
    NSP_EACH (note, &replacing->notes)
        nsp_session_note(target->session, "%s", *note);
    NSP_EACH (resolved, &replacing->resolved)
        resolved->replacement->applied |= !err;
    return err;
}

/* A function that is itself replaced is entered past that jump. 0 if its file has been unloaded. */
static uint64_t address_of(const struct nsp_target *target, struct nsp_linked_function function)
{
    const struct nsp_session *session = target->session;
    NSP_EACH (region, &target->regions) {
        if (!region->loaded || !region->address || region->module >= session->modules.count)
            continue;
        const struct nsp_module *module = session->modules.items[region->module];
        uint32_t original = nsp_original_position(module, function.address);
        if (original && nsp_same_file(&module->file, &function.file->file))
            return region->address + original;
    }
    uint64_t bias = 0;
    NSP_EACH (mapping, &target->maps)
        if (mapping->executable && mapping->inode == function.file->inode &&
            nsp_mapping_bias(function.file->elf, mapping, &bias))
            return bias + function.address;
    return 0;
}

struct nsp_error *nsp_routes_bind(const struct nsp_target *target,
                                  const struct nsp_rt_region *region)
{
    const struct nsp_routes *routes = &target->session->modules.items[region->module]->routes;
    for (size_t i = 0; i < routes->routes.count; i++) {
        const struct nsp_detour *detour = &routes->detours.items[i];
        const struct nsp_detour_route *route = &routes->routes.items[i];
        uint64_t address = address_of(target, route->destination);
        address = address ? address : address_of(target, route->old);
        if (detour->slot)
            NSP_TRY(nsp_memory_write(target->memory, region->address + detour->slot, &address,
                                     sizeof address));
    }
    return nsp_adapters_route(target, region);
}
