/* Puts an adapter's wrappers in the places of a runtime's functions. A shared runtime's dynamic
 * symbols are given the wrappers' addresses, which every later lookup then finds, and the slots
 * that were bound before are rewritten. A runtime that is linked in has detours. */
#include <errno.h>

#include "binary/dynamic_symbols.h"
#include "binary/relocations.h"
#include "process/memory.h"
#include "record/adapters/adapters.h"
#include "record/adapters/handshake.h"

struct redirection {
    uint64_t original, wrapper; /* In the process. */
    bool is_inner;
    bool is_interposed; /* Another file defines that name too. */
};

/* Of one adapter, in one process. */
struct binding {
    const struct nsp_target *target;
    const struct nsp_wraps *wraps;
    uint64_t bias;
    uint32_t runtime;
    struct nsp_map taken; /* The wraps that have a function. Of two copies, the first has them. */
    struct NSP_VECTOR(struct redirection) redirections;
    struct nsp_map by_name; /* From a name's hash to an index of those plus 1. */
    uint32_t functions;
};

static void binding_deinit(struct binding *binding)
{
    nsp_map_deinit(&binding->taken);
    nsp_map_deinit(&binding->by_name);
    NSP_RELEASE(&binding->redirections);
}

static struct nsp_error *write_word(const struct nsp_target *target, uint64_t address,
                                    uint64_t word)
{
    return nsp_memory_write(target->memory, address, &word, sizeof word);
}

/* Sets `*wrapper` to what is to take the calls of the function at `original`, or 0. */
static struct nsp_error *take(struct binding *binding, uint64_t key, uint64_t original,
                              uint64_t *wrapper)
{
    const struct nsp_wrap *wrap = nsp_wraps_find(binding->wraps, key);
    *wrapper = 0;
    if (!wrap || nsp_map_get(&binding->taken, key))
        return NULL;
    nsp_map_put(&binding->taken, key, 1);
    binding->functions += wrap->wrapper != 0;
    *wrapper = wrap->wrapper ? binding->bias + wrap->wrapper : 0;
    return wrap->original_at
               ? write_word(binding->target, binding->bias + wrap->original_at, original)
               : NULL;
}

/* Past the jump at its entry, if there was room for one. */
static uint64_t original_of(const struct nsp_module *module, const struct nsp_rt_region *region,
                            uint64_t address)
{
    uint32_t position = nsp_original_position(module, address);
    return position ? region->address + position : region->bias + address;
}

static struct nsp_error *lead(const struct nsp_target *target, const struct nsp_rt_region *region,
                              const struct nsp_linked_in *function, uint64_t destination)
{
    const struct nsp_detours *detours = &nsp_region_module(target, region)->routes.detours;
    uint32_t slot = function->detour ? detours->items[function->detour - 1].slot : 0;
    return slot && region->address && destination
               ? write_word(target, region->address + slot, destination)
               : NULL;
}

static struct nsp_error *bind_copy(struct binding *binding, const struct nsp_module *module,
                                   const struct nsp_rt_region *region)
{
    NSP_EACH (function, &module->runtimes->linked_in) {
        uint64_t wrapper = 0;
        if (function->runtime == binding->runtime)
            NSP_TRY(take(binding, function->key, original_of(module, region, function->address),
                         &wrapper));
        NSP_TRY(lead(binding->target, region, function, wrapper));
    }
    return NULL;
}

static struct nsp_error *bind_library(struct binding *binding, const struct nsp_elf *elf,
                                      uint64_t bias)
{
    NSP_AUTO_VECTOR struct nsp_dynamic_symbols symbols = {0};
    nsp_dynamic_symbols_read(elf, &symbols);
    NSP_CLEANUP(nsp_map_deinit) struct nsp_map by_value = {0};
    NSP_EACH (symbol, &symbols) {
        uint64_t key = nsp_map_key_of(symbol->name), wrapper = 0;
        if (symbol->value && symbol->is_function && symbol->is_default)
            NSP_TRY(take(binding, key, bias + symbol->value, &wrapper));
        if (!wrapper)
            continue;
        NSP_PUSH(&binding->redirections,
                 {.original = bias + symbol->value,
                  .wrapper = wrapper,
                  .is_inner = nsp_wraps_find(binding->wraps, key)->is_inner});
        nsp_map_put(&binding->by_name, key, binding->redirections.count);
        nsp_map_put(&by_value, symbol->value, binding->redirections.count);
    }
    /* In one write, since there may be thousands. */
    uint64_t start = symbols.count ? symbols.items->value_at : 0;
    size_t size = symbols.count ? NSP_LAST(&symbols).value_at + sizeof start - start : 0;
    NSP_AUTO_FREE uint8_t *table = nsp_alloc(size, 1);
    NSP_TRY(nsp_memory_read(binding->target->memory, bias + start, table, size));
    NSP_EACH (symbol, &symbols) {
        uint64_t alias = symbol->is_function ? nsp_map_get(&by_value, symbol->value) : 0;
        if (!alias || !binding->redirections.items)
            continue;
        uint64_t key = nsp_map_key_of(symbol->name), own = nsp_map_get(&binding->by_name, key);
        if (!own && symbol->is_default)
            nsp_map_put(&binding->by_name, key, alias);
        bool has_own = own && binding->redirections.items[own - 1].original == bias + symbol->value;
        uint64_t value = binding->redirections.items[(has_own ? own : alias) - 1].wrapper - bias;
        memcpy(table + (symbol->value_at - start), &value, sizeof value);
    }
    return by_value.count ? nsp_memory_write(binding->target->memory, bias + start, table, size)
                          : NULL;
}

static bool provides(const struct binding *binding, const struct nsp_module *module)
{
    return module && module->runtimes && module->runtimes->provided >> binding->runtime & 1;
}

static struct nsp_error *bind_definitions(struct binding *binding)
{
    NSP_EACH (region, &binding->target->regions) {
        const struct nsp_module *module = nsp_region_module(binding->target, region);
        if (provides(binding, module))
            NSP_TRY(module->runtimes->is_static ? bind_copy(binding, module, region)
                                                : bind_library(binding, module->elf, region->bias));
    }
    return NULL;
}

static struct redirection *redirection_of(const struct binding *binding, const char *name)
{
    uint64_t place = nsp_map_get(&binding->by_name, nsp_map_key_of(name));
    return place ? &binding->redirections.items[place - 1] : NULL;
}

/* If it `pins`, the file is relocated, and its calls of itself are kept from the wrappers. */
static struct nsp_error *rewrite_slots(const struct binding *binding, const struct nsp_elf *elf,
                                       uint64_t bias, bool pins)
{
    NSP_AUTO_VECTOR struct nsp_imports imports = {0};
    nsp_imports_read(elf, &imports);
    nsp_imported_pointers_read(elf, &imports);
    NSP_EACH (import, &imports) {
        const struct redirection *redirection = redirection_of(binding, import->name);
        uint64_t word = 0;
        if (!redirection)
            continue;
        if (bias + import->definition == redirection->original && !redirection->is_inner) {
            if (pins && !redirection->is_interposed)
                NSP_TRY(write_word(binding->target, bias + import->slot, redirection->original));
            continue;
        }
        NSP_TRY(nsp_memory_read(binding->target->memory, bias + import->slot, &word, sizeof word));
        if (word == redirection->original)
            NSP_TRY(write_word(binding->target, bias + import->slot, redirection->wrapper));
    }
    return NULL;
}

/* A tool that defines the same names still comes first, and reaches the wrappers by their aliases,
 * as PMPI has it, or by dlsym. */
static struct nsp_error *bind_user(const struct binding *binding, const struct nsp_elf *elf,
                                   uint64_t bias)
{
    NSP_AUTO_VECTOR struct nsp_dynamic_symbols symbols = {0};
    nsp_dynamic_symbols_read(elf, &symbols);
    bool refers = false, interposes = false;
    NSP_EACH (symbol, &symbols) {
        struct redirection *redirection = redirection_of(binding, symbol->name);
        refers |= redirection != NULL;
        if (redirection && symbol->value && !redirection->is_inner)
            interposes = redirection->is_interposed = true;
    }
    if (interposes)
        nsp_session_note(binding->target->session,
                         "%s wraps functions of %s too; the calls that it passes on or adds are "
                         "recorded, once",
                         elf->path, nsp_runtimes[binding->runtime].title);
    return refers ? rewrite_slots(binding, elf, bias, false) : NULL;
}

static bool is_provider_at(const struct binding *binding, const struct nsp_mapping *mapping)
{
    NSP_EACH (region, &binding->target->regions) {
        const struct nsp_module *module = nsp_region_module(binding->target, region);
        if (provides(binding, module) &&
            nsp_range_holds(module->elf->extent, mapping->start - region->bias))
            return true;
    }
    return false;
}

static struct nsp_error *bind_users(const struct binding *binding, bool pins)
{
    const struct nsp_target *target = binding->target;
    NSP_EACH (mapping, &target->maps) {
        if (!mapping->executable || !mapping->inode || is_provider_at(binding, mapping))
            continue;
        struct nsp_elf *elf = nsp_target_open_library(target, mapping);
        uint64_t bias = 0;
        struct nsp_error *err =
            elf && nsp_mapping_bias(elf, mapping, &bias) ? bind_user(binding, elf, bias) : NULL;
        nsp_elf_destroy(elf);
        NSP_TRY(err);
    }
    NSP_EACH (region, &target->regions) {
        const struct nsp_module *module = nsp_region_module(target, region);
        if (provides(binding, module))
            NSP_TRY(rewrite_slots(binding, module->elf, region->bias, pins));
    }
    return NULL;
}

/* Returns the state of the adapter that is loaded there, or NSP_ADAPTER_MAPPED if there is none. */
static uint8_t start_binding(struct binding *binding, const struct nsp_target *target,
                             const struct nsp_rt_region *region)
{
    const struct nsp_module *module = nsp_region_module(target, region);
    uint8_t state = NSP_ADAPTER_MAPPED;
    *binding = (struct binding){0};
    if (!module || !module->runtimes || !module->runtimes->wraps.state_at)
        return state;
    *binding = (struct binding){.target = target,
                                .wraps = &module->runtimes->wraps,
                                .bias = region->bias,
                                .runtime = module->runtimes->adapted};
    nsp_error_destroy(nsp_memory_read(target->memory, region->bias + binding->wraps->state_at,
                                      &state, sizeof state));
    return state;
}

struct nsp_error *nsp_adapters_bind(struct nsp_target *target)
{
    struct nsp_session *session = target->session;
    uint32_t bound = 0; /* Of two copies of an adapter, the first is used. */
    for (size_t i = 0; session->adapters && i < target->regions.count; i++) {
        NSP_CLEANUP(binding_deinit) struct binding binding;
        uint8_t state = start_binding(&binding, target, &target->regions.items[i]);
        if (state == NSP_ADAPTER_MAPPED || bound >> binding.runtime & 1)
            continue;
        bound |= 1U << binding.runtime;
        bool is_due = state == NSP_ADAPTER_READY;
        NSP_EACH (arrival, &target->arrivals)
            is_due |= provides(&binding, session->modules.items[arrival->module]);
        if (!is_due)
            continue;
        NSP_TRY(nsp_memory_write(target->memory, binding.bias + binding.wraps->state_at,
                                 &(uint8_t){NSP_ADAPTER_BOUND}, 1));
        NSP_TRY(bind_definitions(&binding));
        if (target->maps.is_partial)
            NSP_TRY(nsp_maps_read(target->pid, &target->maps));
        if (binding.redirections.count)
            NSP_TRY(bind_users(&binding, state == NSP_ADAPTER_READY));
        struct nsp_adapter *adapter = &session->adapters[binding.runtime];
        adapter->is_bound |= binding.functions > 0;
        adapter->functions = NSP_MAX(adapter->functions, binding.functions);
    }
    return NULL;
}

struct nsp_error *nsp_adapters_route(const struct nsp_target *target,
                                     const struct nsp_rt_region *region)
{
    const struct nsp_module *module = nsp_region_module(target, region);
    if (!module || !module->runtimes || !module->runtimes->is_static)
        return NULL;
    NSP_EACH (function, &module->runtimes->linked_in)
        NSP_TRY(lead(target, region, function, original_of(module, region, function->address)));
    /* The module may have been planned anew, for the budget. */
    NSP_EACH (other, &target->regions) {
        NSP_CLEANUP(binding_deinit) struct binding binding;
        if (start_binding(&binding, target, other) == NSP_ADAPTER_BOUND &&
            provides(&binding, module))
            NSP_TRY(bind_definitions(&binding));
    }
    return NULL;
}
