#include "record/adapters/adapters.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <stdio.h>

#include "binary/dynamic_symbols.h"
#include "process/installation.h"
#include "record/adapters/span_sites.h"
#include "text/text.h"
#include "text/units.h"

bool nsp_listed(const char *list, const char *text)
{
    char glob[64];
    for (size_t length = 0; list && *list; list += length + strspn(list + length, " ")) {
        length = strcspn(list, " ");
        if (*list != *text && !strchr("*?[", *list))
            continue;
        snprintf(glob, sizeof glob, "%.*s", (int)length, list);
        if (!fnmatch(glob, text, 0))
            return true;
    }
    return false;
}

/* A wrapper needs to have seen all calls from the start, and translated code fires no probe. */
static bool are_on(const struct nsp_session *session)
{
    const struct nsp_record_options *options = session->options;
    return session->recording && !options->no_adapters && !options->pid && !options->instructions &&
           !nsp_map_get(&options->excluded.places, nsp_map_key_of("*"));
}

/* Each returns an index of nsp_runtimes, or their count. */

static size_t runtime_of_library(const struct nsp_session *session, const char *path)
{
    size_t runtime = 0;
    while (runtime < nsp_runtime_count &&
           !nsp_listed(nsp_runtimes[runtime].libraries, basename(path)) &&
           !(session->adapters && nsp_strings_contain(&session->adapters[runtime].libraries, path)))
        runtime++;
    return runtime;
}

static size_t runtime_of_adapter(const char *path)
{
    const char *name = basename(path);
    for (size_t i = 0; nsp_starts_with(name, NSP_ADAPTER_PREFIX) && i < nsp_runtime_count; i++) {
        const char *adapter = nsp_runtimes[i].adapter, *rest = name + strlen(NSP_ADAPTER_PREFIX);
        if (adapter && nsp_starts_with(rest, adapter) && rest[strlen(adapter)] == '.')
            return i;
    }
    return nsp_runtime_count;
}

static bool has_symbol(const struct nsp_elf *elf, const char *list, bool is_defined)
{
    NSP_AUTO_VECTOR struct nsp_dynamic_symbols symbols = {0};
    nsp_dynamic_symbols_read(elf, &symbols);
    NSP_EACH (symbol, &symbols)
        if ((symbol->value != 0) == is_defined && nsp_listed(list, symbol->name))
            return true;
    return false;
}

bool nsp_mapping_has_symbol(const struct nsp_target *target, const struct nsp_mapping *mapping,
                            const char *list, bool is_defined)
{
    struct nsp_elf *elf = nsp_target_open_library(target, mapping);
    bool has = elf && has_symbol(elf, list, is_defined);
    nsp_elf_destroy(elf);
    return has;
}

void nsp_adapters_recognise(const struct nsp_target *target, const struct nsp_mapping *mapping)
{
    struct nsp_session *session = target->session;
    for (size_t i = 0; session->adapters && i < nsp_runtime_count; i++)
        if (session->adapters[i].is_imported &&
            runtime_of_library(session, mapping->path) == nsp_runtime_count &&
            nsp_mapping_has_symbol(target, mapping, nsp_runtimes[i].exports, true))
            NSP_PUSH(&session->adapters[i].libraries, nsp_strdup(mapping->path));
}

bool nsp_adapters_want(const struct nsp_session *session, const char *path)
{
    return are_on(session) && (runtime_of_library(session, path) < nsp_runtime_count ||
                               runtime_of_adapter(path) < nsp_runtime_count);
}

struct nsp_error *nsp_adapter_open(const struct nsp_runtime *runtime, struct nsp_adapter *adapter)
{
    NSP_AUTO_FREE char *path = nsp_adapter_path(runtime->adapter);
    NSP_AUTO_CLOSE int fd = path ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    struct nsp_elf *elf = NULL;
    if (fd >= 0)
        nsp_error_destroy(nsp_elf_open(fd, path, &elf));
    if (elf)
        nsp_wraps_init(&adapter->wraps, elf);
    nsp_elf_destroy(elf);
    if (!path || !adapter->wraps.state_at)
        return nsp_error_create("its adapter is %s: install %s, and build nanospan again",
                                path ? "unreadable" : "missing", runtime->package);
    adapter->path = nsp_strdup(path);
    return NULL;
}

/* Looked for at the first call. Says so if it is missing. */
static struct nsp_adapter *adapter_of(struct nsp_session *session, size_t runtime)
{
    if (!session->adapters)
        session->adapters = nsp_alloc(nsp_runtime_count, sizeof *session->adapters);
    struct nsp_adapter *adapter = &session->adapters[runtime];
    if (adapter->is_sought)
        return adapter;
    adapter->is_sought = true;
    const struct nsp_runtime *row = &nsp_runtimes[runtime];
    struct nsp_error *err = row->adapter ? nsp_adapter_open(row, adapter) : NULL;
    if (err)
        nsp_session_note(session, "the calls of %s are not recorded, because %s", row->title,
                         err->message);
    session->result->lacks_adapter |= !adapter->path;
    nsp_error_destroy(err);
    if (!row->adapter)
        nsp_session_note(session, "there is no adapter for %s; --libcalls times its calls",
                         row->title);
    return adapter;
}

static struct nsp_module_runtimes *runtimes_of(struct nsp_module *module)
{
    if (!module->runtimes)
        module->runtimes = nsp_alloc(1, sizeof *module->runtimes);
    return module->runtimes;
}

void nsp_adapters_identify(struct nsp_session *session, struct nsp_module *module)
{
    if (!are_on(session))
        return;
    size_t runtime = runtime_of_library(session, module->elf->path);
    if (runtime < nsp_runtime_count) {
        runtimes_of(module)->provided = 1U << runtime;
        adapter_of(session, runtime);
    }
    for (size_t i = 0; module->selected && i < nsp_runtime_count; i++)
        if (nsp_runtimes[i].exports && has_symbol(module->elf, nsp_runtimes[i].exports, false))
            adapter_of(session, i)->is_imported = true;
    runtime = runtime_of_adapter(module->elf->path);
    if (runtime == nsp_runtime_count)
        return;
    runtimes_of(module)->is_adapter = true;
    module->runtimes->adapted = (uint32_t)runtime;
    module->traced = false; /* Its functions would stand between a span and its caller. */
    nsp_wraps_init(&module->runtimes->wraps, module->elf);
    nsp_span_sites_choose(session, module);
}

/* Returns its place plus 1. */
static uint32_t add_detour(struct nsp_module *module, uint64_t address)
{
    struct nsp_detours *detours = &module->routes.detours;
    for (size_t i = 0; i < detours->count; i++)
        if (detours->items[i].function == address) /* An alias; or --replace, which wins. */
            return i < module->routes.routes.count ? 0 : (uint32_t)i + 1;
    NSP_PUSH(detours, {.kind = NSP_DETOUR_REPLACES,
                       .function = address,
                       .at_entry = true,
                       .newcomer = {.calls_unknown = true}});
    return (uint32_t)detours->count;
}

static void take_functions(struct nsp_session *session, struct nsp_module *module, uint32_t runtime,
                           uint8_t *treatments)
{
    const struct nsp_wraps *wraps = &adapter_of(session, runtime)->wraps;
    NSP_EACH (symbol, &module->functions.symbols) {
        uint64_t key = nsp_map_key_of(symbol->name);
        const struct nsp_wrap *wrap = nsp_wraps_find(wraps, key);
        uint32_t index = nsp_functions_find(&module->functions, symbol->address);
        if (index != NSP_NO_FUNCTION && module->runtimes->is_static &&
            !nsp_selects_functions(session->options) &&
            nsp_listed(nsp_runtimes[runtime].internals, symbol->name))
            treatments[index] = NSP_UNTRACED;
        if (!wrap || symbol->is_resolver || index == NSP_NO_FUNCTION)
            continue;
        if (wrap->wrapper)
            treatments[index] = NSP_UNTRACED;
        if (module->runtimes->is_static)
            NSP_PUSH(&module->runtimes->linked_in,
                     {key, symbol->address, runtime,
                      wrap->wrapper ? add_detour(module, symbol->address) : 0});
    }
}

void nsp_adapters_plan(struct nsp_session *session, struct nsp_module *module, uint8_t *treatments)
{
    bool may_hold_copies = are_on(session) && module->traced && !module->runtimes;
    for (uint32_t i = 0; i < nsp_runtime_count; i++) {
        const char *marker = nsp_runtimes[i].marker;
        if (may_hold_copies && marker && nsp_functions_symbol(&module->functions, marker)) {
            if (!module->elf->interpreter && !strstr(basename(module->elf->path), ".so")) {
                nsp_session_note(session,
                                 "%s is linked statically, so it can load no adapter for %s",
                                 module->elf->path, nsp_runtimes[i].title);
                continue;
            }
            runtimes_of(module)->provided |= 1U << i;
            module->runtimes->is_static = true;
        }
        if (module->runtimes && module->runtimes->provided >> i & 1)
            take_functions(session, module, i, treatments);
    }
}

bool nsp_adapters_wrap(struct nsp_session *session, const char *path, const char *symbol)
{
    size_t runtime = are_on(session) ? runtime_of_library(session, path) : nsp_runtime_count;
    if (runtime == nsp_runtime_count)
        return false;
    const struct nsp_wrap *wrap =
        nsp_wraps_find(&adapter_of(session, runtime)->wraps, nsp_map_key_of(symbol));
    return wrap && wrap->wrapper;
}

const struct nsp_module *nsp_region_module(const struct nsp_target *target,
                                           const struct nsp_rt_region *region)
{
    const struct nsp_session *session = target->session;
    return region->loaded && region->module < session->modules.count
               ? session->modules.items[region->module]
               : NULL;
}

void nsp_adapters_finish(struct nsp_session *session)
{
    NSP_AUTO_FREE char *found = NULL;
    for (size_t i = 0; session->adapters && i < nsp_runtime_count; i++) {
        const struct nsp_adapter *adapter = &session->adapters[i];
        if (adapter->is_bound)
            nsp_text_append(&found, "; ", "%s, and wrapped %s of its functions",
                            nsp_runtimes[i].title, nsp_format_count(adapter->functions).text);
        else if (adapter->is_awaited)
            nsp_session_note(session, "the program did not load %s, so its calls of %s are missing",
                             adapter->path, nsp_runtimes[i].title);
    }
    snprintf(session->result->runtimes, sizeof session->result->runtimes, "%s", found ? found : "");
}

void nsp_module_runtimes_destroy(struct nsp_module_runtimes *runtimes)
{
    if (!runtimes)
        return;
    NSP_RELEASE(&runtimes->linked_in);
    nsp_wraps_deinit(&runtimes->wraps);
    nsp_map_deinit(&runtimes->span_functions);
    free(runtimes);
}

void nsp_adapters_release(struct nsp_session *session)
{
    for (size_t i = 0; session->adapters && i < nsp_runtime_count; i++) {
        free(session->adapters[i].path);
        nsp_strings_release(&session->adapters[i].libraries);
        nsp_wraps_deinit(&session->adapters[i].wraps);
    }
    free(session->adapters);
    nsp_map_deinit(&session->runtime_users);
}
