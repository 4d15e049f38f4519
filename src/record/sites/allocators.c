#include "record/sites/allocators.h"

#include <fnmatch.h>

#include "binary/exports.h"
#include "binary/prototypes.h"

/* Arguments are numbered from 1. One that has no size frees. */
static const struct allocator {
    const char *glob;
    uint8_t size_at, count_at;
} allocators[] = {
    {"malloc", 1, 0},
    {"calloc", 2, 1},
    {"realloc", 2, 0},
    {"reallocarray", 3, 2},
    {"memalign", 2, 0},
    {"aligned_alloc", 2, 0},
    {"posix_memalign", 3, 0},
    {"valloc", 1, 0},
    {"pvalloc", 1, 0},
    {"mallocx", 1, 0},
    {"rallocx", 2, 0},
    {"free", 0, 0},
    {"free_sized", 0, 0},
    {"free_aligned_sized", 0, 0},
    {"dallocx", 0, 0},
    {"sdallocx", 0, 0},
    /* The global operators new and delete, but for the placement forms. */
    {"_Zn[wa]m", 1, 0},
    {"_Zn[wa]m[RS]*", 1, 0},
    {"_Zd[la]Pv", 0, 0},
    {"_Zd[la]Pv[mRS]*", 0, 0},
};

bool nsp_exports_allocator(const struct nsp_elf *elf)
{
    struct nsp_exports exports;
    nsp_exports_init(&exports, elf);
    bool found = false;
    NSP_EACH (export, &exports) /* Of any version: glibc's debugging malloc has only an old one. */
        found |= !strcmp(export->symbol.name, "malloc");
    nsp_exports_deinit(&exports);
    return found;
}

static const struct allocator *allocator_of(const struct nsp_function *function)
{
    for (uint32_t i = 0; i < function->name_count; i++) {
        const char *name = function->names[i].name;
        if (function->names[i].is_resolver || strchr(name, '.'))
            continue;
        for (size_t j = 0; j < NSP_LENGTH(allocators); j++)
            if (*name == *allocators[j].glob && !fnmatch(allocators[j].glob, name, 0))
                return &allocators[j];
    }
    return NULL;
}

static void add_parameter(struct nsp_prototype *prototype, const char *name, uint8_t number)
{
    static const uint8_t registers[] = {NSP_DWARF_RDI, NSP_DWARF_RSI, NSP_DWARF_RDX};
    if (!number)
        return;
    NSP_PUSH(&prototype->signature.parameters,
             {.name = nsp_strdup(name), .type = NSP_TYPE_UNSIGNED, .size = sizeof(size_t)});
    NSP_PUSH(&prototype->arguments,
             {.operand = registers[number - 1], .kind = NSP_IN_REGISTER, .size = sizeof(size_t)});
}

/* A fast path jumps to a slow one, which must be timed too for the call's end to be seen. */
static void time_jump_targets(const struct nsp_module *module, const struct nsp_flow_map *flow,
                              uint8_t *treatments)
{
    const struct nsp_functions *functions = &module->functions;
    NSP_AUTO_FREE bool *reached = nsp_alloc(functions->count, sizeof *reached);
    for (bool changed = true; changed;) {
        changed = false;
        NSP_EACH (jump, &flow->departures) {
            uint32_t from = functions->items[jump->function].parent;
            uint32_t to = nsp_functions_find(functions, jump->target);
            if (from == NSP_NO_FUNCTION || !(module->heap_roles[from] || reached[from]) ||
                to == NSP_NO_FUNCTION || functions->items[to].parent != to || reached[to])
                continue;
            treatments[to] = NSP_TIMED;
            reached[to] = changed = true;
        }
    }
}

void nsp_allocators_choose(struct nsp_module *module, const struct nsp_flow_map *flow,
                           uint8_t *treatments)
{
    const struct nsp_functions *functions = &module->functions;
    uint64_t address = nsp_functions_symbol(functions, "malloc");
    module->malloc_index = address ? nsp_functions_find(functions, address) : NSP_NO_FUNCTION;
    if (module->malloc_index == NSP_NO_FUNCTION)
        return;
    module->heap_roles = nsp_alloc(functions->count, sizeof *module->heap_roles);
    if (!module->prototypes)
        module->prototypes = nsp_alloc(functions->count, sizeof(struct nsp_prototype *));
    for (uint32_t i = 0; i < functions->count; i++) {
        const struct allocator *allocator =
            functions->items[i].parent == i ? allocator_of(&functions->items[i]) : NULL;
        if (!allocator)
            continue;
        treatments[i] = NSP_TIMED;
        module->heap_roles[i] = allocator->size_at ? NSP_ALLOCATES : NSP_FREES;
        if (!allocator->size_at)
            continue;
        nsp_prototype_destroy(module->prototypes[i]);
        module->prototypes[i] = nsp_alloc(1, sizeof(struct nsp_prototype));
        add_parameter(module->prototypes[i], "count", allocator->count_at);
        add_parameter(module->prototypes[i], "size", allocator->size_at);
    }
    time_jump_targets(module, flow, treatments);
}

void nsp_allocators_enter(struct nsp_session *session, const struct nsp_module *module)
{
    if (!module->heap_roles)
        return;
    for (uint32_t i = 0; i < module->functions.count; i++) {
        struct nsp_made_name spare;
        if (module->heap_roles[i] && module->plan.functions[i].treatment != NSP_TIMED)
            nsp_session_note(session, "heap calls are undercounted: %s in %s could not be timed",
                             nsp_function_name(&module->functions.items[i], &spare),
                             module->elf->path);
    }
    if (module->plan.functions[module->malloc_index].treatment == NSP_TIMED)
        nsp_modules_name_site(session, module->first_id + module->malloc_index);
}

void nsp_allocators_finish(struct nsp_session *session)
{
    bool found = false;
    NSP_EACH (module, &session->modules)
        found |= (*module)->heap_roles != NULL;
    if (session->options->allocations && !found)
        nsp_session_note(session, "--allocations found no malloc: a static program needs symbols");
}
