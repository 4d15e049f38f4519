#include "analysis/samples/sample_names.h"

#include <xxhash.h>

#include "analysis/module_key.h"

#define UNKNOWN "(unknown)"
#define MISSING_CALLERS "(missing callers)"
#define NO_MODULE "[unknown]"

/* The keys under which a function is found, from the most exact. */
enum {
    BY_ENTRY,
    BY_DEFINITION,
    BY_SYMBOL,
    KEYS
};

static uint64_t key_of(const struct nsp_sampled_function *function, unsigned kind)
{
    uint64_t fields[] = {kind, function->module, nsp_map_key_of(function->symbol),
                         kind == BY_ENTRY        ? function->entry
                         : kind == BY_DEFINITION ? nsp_map_key_of(function->file) + function->line
                                                 : 0};
    return XXH3_64bits(fields, sizeof fields);
}

static bool has_key(const struct nsp_sampled_function *function, unsigned kind)
{
    return kind == BY_SYMBOL || (kind == BY_ENTRY ? function->entry != 0 : function->file != NULL);
}

static void list_function(struct nsp_sample_names *names,
                          const struct nsp_sampled_function *function, uint32_t number)
{
    for (unsigned kind = 0; kind < KEYS; kind++) {
        if (!has_key(function, kind))
            continue;
        uint64_t key = key_of(function, kind);
        if (!nsp_map_get(&names->functions, key))
            nsp_map_put(&names->functions, key, number + 1);
    }
}

static void start(struct nsp_sample_names *names)
{
    const struct nsp_catalog *catalog = names->catalog;
    NSP_AUTO_FREE uint32_t *firsts = nsp_alloc(catalog->modules.count, sizeof *firsts);
    for (uint32_t i = 0; i < catalog->modules.count; i++) {
        const struct nsp_trace_module *module = &catalog->modules.items[i];
        uint64_t key = nsp_module_key(module->path, module->build_id);
        if (!nsp_map_get(&names->modules, key))
            nsp_map_put(&names->modules, key, i + 1);
        firsts[i] = (uint32_t)nsp_map_get(&names->modules, key) - 1;
    }
    for (uint32_t i = 0; i < catalog->functions.count; i++) {
        const struct nsp_trace_function *traced = &catalog->functions.items[i];
        if (!nsp_is_probe(traced))
            list_function(names,
                          &(struct nsp_sampled_function){
                              traced->symbol, *traced->file ? traced->file : NULL, traced->address,
                              firsts[traced->module], traced->line},
                          i);
    }
    names->started = true;
}

static uint32_t find_module(struct nsp_sample_names *names, struct nsp_sampled_module module)
{
    uint64_t key = nsp_module_key(module.path, module.build_id);
    if (!nsp_map_get(&names->modules, key)) {
        NSP_PUSH(&names->catalog->modules,
                 {.path = nsp_strdup(module.path), .build_id = nsp_strdup(module.build_id)});
        nsp_map_put(&names->modules, key, names->catalog->modules.count);
    }
    return (uint32_t)nsp_map_get(&names->modules, key) - 1;
}

/* They have one module and symbol. An inlined copy has no entry, and a first description no file.
 */
static bool may_be(const struct nsp_trace_function *known, const struct nsp_sampled_function *new)
{
    if (known->address && new->entry)
        return known->address == new->entry;
    if (!*known->file || !new->file)
        return true;
    return !strcmp(known->file, new->file) &&
           (known->address || new->entry || !known->line || !new->line || known->line == new->line);
}

/* `function` has the catalog's module. */
static uint32_t find_function(struct nsp_sample_names *names,
                              const struct nsp_sampled_function *function)
{
    struct nsp_catalog *catalog = names->catalog;
    uint64_t found = 0;
    for (unsigned kind = 0; kind < KEYS && !found; kind++) {
        found =
            has_key(function, kind) ? nsp_map_get(&names->functions, key_of(function, kind)) : 0;
        found = found && may_be(&catalog->functions.items[found - 1], function) ? found : 0;
    }
    if (!found) {
        NSP_PUSH(&catalog->functions, {.symbol = nsp_strdup(function->symbol),
                                       .file = nsp_strdup(""),
                                       .module = function->module});
        found = catalog->functions.count;
    }
    struct nsp_trace_function *known = &catalog->functions.items[found - 1];
    known->address = known->address ? known->address : function->entry;
    if (function->file && !*known->file) {
        free(known->file);
        known->file = nsp_strdup(function->file);
        known->line = function->line;
    }
    list_function(names, function, (uint32_t)found - 1);
    return (uint32_t)found - 1;
}

static void name_nameless(struct nsp_sample_names *names, struct nsp_sampled_frames *frames,
                          struct nsp_sampled_frame *frame)
{
    if (!frame->described)
        frame->module = find_module(names, (struct nsp_sampled_module){NO_MODULE, ""});
    bool is_missing = frame == &frames->frames.items[NSP_MISSING_CALLERS];
    struct nsp_sampled_function function = {.symbol = is_missing ? MISSING_CALLERS : UNKNOWN,
                                            .module = frame->module};
    frame->first_level = (uint32_t)frames->levels.count;
    frame->level_count = 1;
    NSP_PUSH(&frames->levels, {.function = find_function(names, &function)});
}

void nsp_name_frames(struct nsp_sample_names *names, struct nsp_sampled_frames *frames)
{
    if (!names->started)
        start(names);
    NSP_AUTO_FREE uint32_t *modules = nsp_alloc(frames->modules.count, sizeof *modules);
    for (size_t i = 0; i < frames->modules.count; i++)
        modules[i] = find_module(names, frames->modules.items[i]);
    /* Each is the catalog's plus 1, once a description that counts has named it. */
    NSP_AUTO_FREE uint32_t *functions = nsp_alloc(frames->functions.count, sizeof *functions);
    NSP_EACH (frame, &frames->frames) {
        frame->module = frame->described ? modules[frame->module] : 0;
        for (uint32_t i = 0; i < frame->level_count; i++) {
            struct nsp_sampled_level *level = &frames->levels.items[frame->first_level + i];
            if (!functions[level->function]) {
                struct nsp_sampled_function function = frames->functions.items[level->function];
                function.module = modules[function.module];
                function.symbol = *function.symbol ? function.symbol : UNKNOWN;
                functions[level->function] = find_function(names, &function) + 1;
            }
            level->function = functions[level->function] - 1;
        }
        if (!frame->level_count && (frame->described || frame->in_stack))
            name_nameless(names, frames, frame);
    }
    /* Where no definition is known, the lines at least tell the file. */
    NSP_EACH (frame, &frames->frames) {
        for (uint32_t i = 0; i < frame->level_count; i++) {
            const struct nsp_sampled_level *level = &frames->levels.items[frame->first_level + i];
            struct nsp_trace_function *function = &names->catalog->functions.items[level->function];
            if (level->file && !*function->file) {
                free(function->file);
                function->file = nsp_strdup(level->file);
            }
        }
    }
    NSP_RELEASE(&frames->modules);
    NSP_RELEASE(&frames->functions);
}

void nsp_sample_names_deinit(struct nsp_sample_names *names)
{
    nsp_map_deinit(&names->modules);
    nsp_map_deinit(&names->functions);
}
