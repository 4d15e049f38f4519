/* Decides which detours each file of a process needs. */
#include <inttypes.h>

#include "binary/prototypes.h"
#include "record/replace/loading.h"
#include "record/target.h"

struct routing {
    struct nsp_replacing *replacing;
    const struct nsp_linked_files *files;
};

void nsp_routes_deinit(struct nsp_routes *routes)
{
    NSP_EACH (detour, &routes->detours) {
        NSP_RELEASE(&detour->imports);
        NSP_RELEASE(&detour->callers);
    }
    NSP_RELEASE(&routes->detours);
    NSP_RELEASE(&routes->routes);
}

static struct nsp_routes *routes_of(struct nsp_replacing *replacing, struct nsp_linked_file *file)
{
    NSP_EACH (routed, &replacing->files)
        if (routed->file == file)
            return &routed->routes;
    NSP_PUSH(&replacing->files, {.file = file});
    return &NSP_LAST(&replacing->files).routes;
}

struct nsp_routes *nsp_replacing_routes(struct nsp_replacing *replacing,
                                        const struct nsp_mapping *mapping)
{
    uint64_t bias = 0;
    NSP_EACH (routed, &replacing->files)
        if (routed->file->inode == mapping->inode &&
            nsp_mapping_bias(routed->file->elf, mapping, &bias) && bias == routed->file->bias)
            return &routed->routes;
    return NULL;
}

static void find_imports(const struct routing *routing, const struct nsp_linked_file *file,
                         struct nsp_linked_function function, struct nsp_addresses *slots)
{
    NSP_AUTO_VECTOR struct nsp_imports imports = {0};
    nsp_imports_read(file->elf, &imports);
    NSP_EACH (import, &imports)
        if (nsp_same_function(nsp_loading_definition(routing->files, file, import), function))
            NSP_PUSH(slots, import->slot);
}

/* Gives `file` a detour for its calls of the old function, if it can have any: those that `caller`
 * makes, unless that is NULL. */
static void add(const struct routing *routing, const struct nsp_resolved *resolved,
                struct nsp_linked_file *file, const struct nsp_linked_function *caller,
                struct nsp_detour detour)
{
    struct nsp_linked_function old = resolved->old;
    detour.function = file == old.file && !old.is_resolver ? old.address : 0;
    find_imports(routing, file, old, &detour.imports);
    if (!detour.function && !detour.imports.count)
        return;
    NSP_AUTO_VECTOR struct nsp_symbols copies = {0};
    if (caller) {
        NSP_PUSH(&detour.callers, caller->address);
        if (!detour.only_jumps)
            nsp_linked_copies(*caller, &copies);
    }
    NSP_EACH (copy, &copies)
        NSP_PUSH(&detour.callers, copy->address);
    struct nsp_detour_route route = {resolved->replacement, old,
                                     detour.kind == NSP_DETOUR_REPLACES ? resolved->new : old};
    routes_of(routing->replacing, route.destination.file);

    struct nsp_routes *routes = routes_of(routing->replacing, file);
    NSP_PUSH(&routes->detours, detour);
    NSP_PUSH(&routes->routes, route);
    /* All else follows from these. */
    NSP_AUTO_FREE char *identity =
        nsp_format("%" PRIx64 " %p %d %p %" PRIx64 " %p %" PRIx64, routes->key,
                   (void *)route.replacement, detour.kind, (void *)old.file, old.address,
                   (void *)route.destination.file, route.destination.address);
    routes->key = nsp_map_key_of(identity);
}

/* Returns whether DWARF says where the function's result goes. */
static bool read_result(struct nsp_linked_function function, bool *is_real)
{
    struct nsp_debug_info *info =
        function.file ? nsp_debug_info_open_with_locations(function.file->elf) : NULL;
    struct nsp_symbol symbol = {.address = function.address, .name = function.symbol};
    struct nsp_prototype *prototype = info ? nsp_prototype_of_definition(info, &symbol, 0) : NULL;
    bool known = prototype && (!prototype->signature.results.count || prototype->result.count);
    *is_real =
        known && prototype->result.count && prototype->result.items->operand == NSP_DWARF_XMM0;
    nsp_prototype_destroy(prototype);
    nsp_debug_info_destroy(info);
    return known;
}

/* The detour that does what the user asked. */
static struct nsp_detour describe(const struct nsp_resolved *resolved)
{
    struct nsp_linked_function new = resolved->new;
    struct nsp_detour detour = {.kind = new.file ? NSP_DETOUR_REPLACES : NSP_DETOUR_REMOVES,
                                .newcomer = {.calls_unknown = true},
                                .takes_loads = resolved->caller.file || resolved->old.is_resolver};
    const struct nsp_functions *functions = new.file ? nsp_linked_functions(new.file) : NULL;
    uint32_t index = functions ? nsp_functions_find(functions, new.address) : NSP_NO_FUNCTION;
    if (index != NSP_NO_FUNCTION)
        detour.newcomer = nsp_footprint_of(functions, NULL, index);
    detour.knows_result =
        read_result(new, &detour.returns_real) || read_result(resolved->old, &detour.returns_real);
    return detour;
}

static bool is_diverted_at_entry(const struct nsp_replacing *replacing,
                                 struct nsp_linked_function function)
{
    NSP_EACH (resolved, &replacing->resolved)
        if (nsp_same_function(resolved->old, function) && !resolved->caller.file)
            return !function.is_resolver;
    return false;
}

/* The new function, and the libraries that were added, call the old one itself. */
static void route_wrappers(const struct routing *routing, const struct nsp_resolved *resolved)
{
    bool diverted = is_diverted_at_entry(routing->replacing, resolved->old);
    struct nsp_detour detour = {.kind = diverted ? NSP_DETOUR_BYPASSES : NSP_DETOUR_EXEMPTS,
                                .takes_loads = true};
    if (resolved->new.file && !resolved->new.file->is_added &&
        (diverted || resolved->old.is_resolver))
        add(routing, resolved, resolved->new.file, &resolved->new, detour);
    NSP_EACH (file, routing->files)
        if ((*file)->is_added && diverted)
            add(routing, resolved, *file, NULL, detour);
}

/* The program's own sites change even where the entry would catch their calls, so that they can be
 * counted. */
static void route_all_calls(const struct routing *routing, const struct nsp_resolved *resolved)
{
    struct nsp_linked_function old = resolved->old;
    if (!old.is_resolver)
        add(routing, resolved, old.file, &old,
            (struct nsp_detour){.kind = NSP_DETOUR_BYPASSES, .only_jumps = true});
    struct nsp_detour detour = describe(resolved);
    NSP_EACH (export, &old.file->exports)
        detour.is_pointed_to |= export->symbol.address == old.address;
    NSP_EACH (file, routing->files) {
        detour.at_entry = *file == old.file && !old.is_resolver;
        if (!(*file)->is_added && (detour.at_entry || (*file)->is_program || old.is_resolver))
            add(routing, resolved, *file, NULL, detour);
    }
}

void nsp_replacing_route(struct nsp_replacing *replacing, const struct nsp_linked_files *files)
{
    struct routing routing = {replacing, files};
    NSP_EACH (resolved, &replacing->resolved)
        if (resolved->caller.file)
            add(&routing, resolved, resolved->caller.file, &resolved->caller, describe(resolved));
    NSP_EACH (resolved, &replacing->resolved)
        route_wrappers(&routing, resolved);
    NSP_EACH (resolved, &replacing->resolved)
        if (!resolved->caller.file)
            route_all_calls(&routing, resolved);
}
