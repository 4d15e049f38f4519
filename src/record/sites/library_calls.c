#include "record/sites/library_calls.h"

#include "record/adapters/adapters.h"
#include "record/name_list.h"
#include "record/processes.h"
#include "record/sites/arguments.h"
#include "record/sites/modules.h"
#include "record/sites/selection.h"

/* Every C++ and Rust program points to one, which only the unwinder calls. */
static bool is_personality(const char *name)
{
    return strstr(name, "_personality");
}

static struct nsp_choice choose_import(struct nsp_session *session, const char *name)
{
    return session->options->library_calls || nsp_is_process_call(name)
               ? nsp_select_library_call(session, name)
               : (struct nsp_choice){NSP_UNTRACED, false};
}

static void note_pointers(struct nsp_session *session, struct nsp_module *module)
{
    struct nsp_library_calls *calls = &module->library_calls;
    NSP_AUTO_VECTOR struct nsp_imports pointers = {0};
    nsp_imported_pointers_read(module->elf, &pointers);
    NSP_CLEANUP(nsp_map_deinit) struct nsp_map unseen = {0};
    NSP_EACH (pointer, &pointers)
        if (pointer->is_function && !pointer->definition && !is_personality(pointer->name))
            nsp_map_put(&unseen, nsp_map_key_of(pointer->name), 1);
    NSP_EACH (import, &calls->imports)
        import->escapes = nsp_map_get(&unseen, nsp_map_key_of(import->name));
    NSP_EACH (import, &calls->imports)
        nsp_map_remove(&unseen, nsp_map_key_of(import->name));
    NSP_EACH (pointer, &pointers) {
        uint64_t key = nsp_map_key_of(pointer->name);
        if (nsp_map_get(&unseen, key) && choose_import(session, pointer->name).treatment)
            NSP_PUSH(&calls->ungated, nsp_strdup(pointer->name));
        nsp_map_remove(&unseen, key);
    }
}

void nsp_library_calls_choose(struct nsp_session *session, struct nsp_module *module)
{
    struct nsp_library_calls *calls = &module->library_calls;
    NSP_AUTO_VECTOR struct nsp_imports imports = {0};
    nsp_imports_read(module->elf, &imports);
    struct nsp_debug_info *info = NULL;
    bool opened = false;
    NSP_EACH (import, &imports) {
        if (import->is_data || import->definition || !*import->name ||
            nsp_routes_divert(&module->routes, import->slot))
            continue;
        struct nsp_choice choice = choose_import(session, import->name);
        if (!choice.treatment)
            continue;
        if (choice.values && !opened)
            info = nsp_debug_info_open(module->elf);
        opened |= choice.values;
        NSP_PUSH(&calls->gates,
                 {.slot = import->slot, .canonical = import->canonical, .values = choice.values});
        NSP_PUSH(&calls->imports,
                 {.name = nsp_strdup(import->name),
                  .version = nsp_strdup(import->version),
                  .is_function = import->is_function,
                  .declaration = choice.values && info
                                     ? nsp_prototype_of_declaration(info, import->name)
                                     : NULL});
    }
    nsp_debug_info_destroy(info);
    note_pointers(session, module);
}

void nsp_library_calls_review(struct nsp_session *session, struct nsp_module *module)
{
    enum {
        USED = 1,
        ESCAPES = 2
    };
    struct nsp_library_calls *calls = &module->library_calls;
    /* A function may have one slot for its calls and another for its address. */
    NSP_CLEANUP(nsp_map_deinit) struct nsp_map states = {0};
    for (size_t i = 0; i < calls->gates.count; i++) {
        const struct nsp_gate *gate = &calls->gates.items[i];
        const struct nsp_gated_import *import = &calls->imports.items[i];
        uint64_t key = nsp_map_key_of(import->name);
        bool escapes = import->is_function && (gate->escapes || gate->canonical || import->escapes);
        uint64_t state =
            nsp_map_get(&states, key) | (gate->used ? USED : 0) | (escapes ? ESCAPES : 0);
        if (state && !is_personality(import->name))
            nsp_map_put(&states, key, state);
    }
    struct nsp_name_list partly = {0};
    NSP_EACH (import, &calls->imports) {
        uint64_t key = nsp_map_key_of(import->name);
        uint64_t state = nsp_map_get(&states, key);
        nsp_map_remove(&states, key);
        session->result->functions_traced += state & USED;
        if (state == (USED | ESCAPES))
            nsp_name_list_add(&partly, import->name);
        else if (state == ESCAPES)
            NSP_PUSH(&calls->ungated, nsp_strdup(import->name));
    }
    NSP_AUTO_FREE char *names = nsp_name_list_finish(&partly);
    if (names)
        nsp_session_note(session,
                         "%s takes the address of %s: calls through such a pointer are not traced",
                         module->elf->path, names);
}

/* Returns its id. Needs the lock. */
static uint32_t add_site(struct nsp_session *session, struct nsp_library_function function)
{
    enum {
        REACH = 2048
    }; /* How far down a library most likely calls back. */
    NSP_PUSH(&session->sites, {.reach = {1, REACH},
                               .function = NSP_UNNAMED,
                               .address = UINT32_MAX,
                               .module = (uint32_t)session->library_functions.count,
                               .is_library_call = true});
    NSP_PUSH(&session->library_functions, function);
    return (uint32_t)session->sites.count - 1;
}

void nsp_library_calls_enter(struct nsp_session *session, const struct nsp_module *module)
{
    const struct nsp_library_calls *calls = &module->library_calls;
    for (size_t i = 0; i < calls->gates.count; i++)
        add_site(session, (struct nsp_library_function){.symbol = calls->imports.items[i].name,
                                                        .trace_module = module->trace_number,
                                                        .address = calls->gates.items[i].slot});
    NSP_EACH (name, &calls->ungated)
        nsp_recording_add_skipped(session->recording, module->trace_number, *name,
                                  "the program calls this library function only through pointers");
    session->result->functions_skipped += calls->ungated.count;
}

void nsp_library_calls_deinit(struct nsp_library_calls *calls)
{
    NSP_EACH (import, &calls->imports) {
        free(import->name);
        free(import->version);
        nsp_prototype_destroy(import->declaration);
    }
    NSP_RELEASE(&calls->imports);
    NSP_RELEASE(&calls->gates);
    nsp_strings_release(&calls->ungated);
}

struct nsp_provider *nsp_provider_get(struct nsp_session *session, int fd, const char *path)
{
    struct stat file;
    if (fstat(fd, &file) < 0)
        return NULL;
    NSP_EACH (known, &session->providers)
        if (nsp_same_file(&(*known)->file, &file))
            return *known;
    struct nsp_elf *elf = NULL;
    nsp_error_destroy(nsp_elf_open(fd, path, &elf));
    if (!elf)
        return NULL;
    struct nsp_provider *provider = nsp_alloc(1, sizeof *provider);
    *provider = (struct nsp_provider){.file = file, .elf = elf, .trace_number = NSP_UNNAMED};
    nsp_exports_init(&provider->exports, elf);
    NSP_EACH (module, &session->modules)
        if ((*module)->traced && nsp_same_file(&(*module)->file, &file)) {
            provider->traced = *module;
            provider->trace_number = (*module)->trace_number;
        }
    NSP_PUSH(&session->providers, provider);
    return provider;
}

static bool has_own_hooks(const struct nsp_provider *provider, const struct nsp_symbol *symbol)
{
    const struct nsp_module *module = provider->traced;
    uint32_t index =
        module ? nsp_functions_find(&module->functions, symbol->address) : NSP_NO_FUNCTION;
    return index != NSP_NO_FUNCTION && module->functions.items[index].start == symbol->address &&
           module->plan.functions[index].treatment;
}

static struct nsp_prototype *read_prototype(struct nsp_provider *provider,
                                            const struct nsp_symbol *symbol)
{
    if (!provider->opened)
        provider->info = nsp_debug_info_open_with_locations(provider->elf);
    provider->opened = true;
    if (!provider->info)
        return NULL;
    return symbol->is_resolver ? nsp_prototype_of_ifunc(provider->info, symbol->address)
                               : nsp_prototype_of_definition(provider->info, symbol, 0);
}

/* The id of a provider's function, which every executable shares. */
static uint32_t id_of(struct nsp_session *session, struct nsp_provider *provider,
                      const struct nsp_symbol *symbol, const struct nsp_gated_import *import,
                      bool values)
{
    uint64_t known = nsp_map_get(&provider->ids, (uintptr_t)symbol);
    if (known)
        return (uint32_t)known - 1;
    struct nsp_library_function function = {.symbol = import->name, .address = symbol->address};
    function.definition = values ? read_prototype(provider, symbol) : NULL;
    function.prototype = function.definition ? function.definition : import->declaration;
    nsp_session_lock(session);
    if (provider->trace_number == NSP_UNNAMED)
        provider->trace_number = nsp_recording_add_module(
            session->recording, provider->elf->path, provider->elf->build_id, provider->provided);
    function.trace_module = provider->trace_number;
    uint32_t id = add_site(session, function);
    nsp_session_unlock(session);
    nsp_map_put(&provider->ids, (uintptr_t)symbol, id + 1);
    return id;
}

static const struct nsp_symbol *look_up(const struct nsp_providers *providers,
                                        const struct nsp_gated_import *import,
                                        struct nsp_provider **provider)
{
    NSP_EACH (candidate, providers) {
        *provider = *candidate;
        const struct nsp_symbol *symbol =
            nsp_exports_find(&(*provider)->exports, import->name, import->version);
        if (symbol)
            return symbol;
    }
    return NULL;
}

static void count_provided(const struct nsp_library_calls *calls,
                           const struct nsp_providers *providers)
{
    struct nsp_provider *provider = NULL;
    for (size_t i = 0; i < calls->gates.count; i++)
        if (calls->gates.items[i].used && look_up(providers, &calls->imports.items[i], &provider))
            provider->provided += provider->trace_number == NSP_UNNAMED;
}

struct nsp_error *nsp_library_calls_bind(struct nsp_session *session,
                                         const struct nsp_module *module,
                                         const struct nsp_providers *providers, int memory,
                                         uint64_t region)
{
    const struct nsp_library_calls *calls = &module->library_calls;
    struct nsp_name_list untyped = {0};
    struct nsp_error *err = NULL;
    count_provided(calls, providers);
    for (size_t i = 0; !err && i < calls->gates.count; i++) {
        const struct nsp_gate *gate = &calls->gates.items[i];
        const struct nsp_gated_import *import = &calls->imports.items[i];
        struct nsp_provider *provider = NULL;
        const struct nsp_symbol *symbol = gate->used ? look_up(providers, import, &provider) : NULL;
        if (!symbol || session->sites.count >= NSP_HOOK_SAME_RETURN)
            continue;
        if (has_own_hooks(provider, symbol) ||
            nsp_adapters_wrap(session, provider->elf->path, import->name)) {
            err = nsp_gate_bypass(gate, memory, region);
            continue;
        }
        uint32_t id = id_of(session, provider, symbol, import, gate->values);
        const struct nsp_prototype *prototype =
            session->library_functions.items[session->sites.items[id].module].prototype;
        if (gate->values && !prototype)
            nsp_name_list_add(&untyped, import->name);
        err = nsp_gate_bind(gate, memory, region, id, prototype);
    }
    NSP_EACH (provider, providers) {
        nsp_debug_info_destroy((*provider)->info);
        (*provider)->info = NULL;
        (*provider)->opened = false;
    }
    nsp_arguments_note_untyped(session, &untyped, "their libraries");
    return err;
}

void nsp_providers_release(struct nsp_session *session)
{
    NSP_EACH (provider, &session->providers) {
        nsp_map_deinit(&(*provider)->ids);
        nsp_exports_deinit(&(*provider)->exports);
        nsp_elf_destroy((*provider)->elf);
        free(*provider);
    }
    NSP_RELEASE(&session->providers);
    NSP_EACH (function, &session->library_functions)
        nsp_prototype_destroy(function->definition);
    NSP_RELEASE(&session->library_functions);
}
