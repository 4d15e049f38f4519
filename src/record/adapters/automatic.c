#include "record/adapters/automatic.h"

#include "record/adapters/adapters.h"
#include "record/processes.h"
#include "record/sites/callers.h"
#include "text/text.h"

static bool is_part_of_runtime(const char *path)
{
    for (size_t i = 0; i < nsp_runtime_count; i++)
        if (nsp_listed(nsp_runtimes[i].libraries, basename(path)) ||
            nsp_listed(nsp_runtimes[i].plugins, basename(path)))
            return true;
    return false;
}

static bool calls_runtime(const struct nsp_target *target, const struct nsp_mapping *mapping)
{
    NSP_AUTO_FREE char *callees = NULL;
    for (size_t i = 0; i < nsp_runtime_count; i++)
        if (nsp_runtimes[i].callees)
            nsp_text_append(&callees, " ", "%s", nsp_runtimes[i].callees);
    return nsp_mapping_has_symbol(target, mapping, callees, false);
}

bool nsp_auto_selects_library(const struct nsp_target *target, const struct nsp_mapping *mapping)
{
    enum {
        CALLS = 1,
        DOES_NOT
    };
    struct nsp_session *session = target->session;
    if (!session->options->is_automatic)
        return false;
    uint64_t key = nsp_map_key_of(mapping->path) + mapping->inode;
    if (!nsp_map_get(&session->runtime_users, key))
        nsp_map_put(&session->runtime_users, key,
                    !is_part_of_runtime(mapping->path) && calls_runtime(target, mapping)
                        ? CALLS
                        : DOES_NOT);
    return nsp_map_get(&session->runtime_users, key) == CALLS;
}

static void add_globs(struct nsp_globs *globs, const char *list)
{
    NSP_AUTO_FREE char *copy = nsp_strdup(list ? list : "");
    char *rest = NULL;
    for (char *glob = strtok_r(copy, " ", &rest); glob; glob = strtok_r(NULL, " ", &rest))
        nsp_error_destroy(nsp_globs_add(globs, glob));
}

static bool is_body(const struct nsp_function *function)
{
    for (uint32_t name = 0; name < function->name_count; name++)
        for (size_t i = 0; i < nsp_runtime_count; i++)
            if (nsp_listed(nsp_runtimes[i].bodies, function->names[name].name))
                return true;
    return false;
}

void nsp_auto_choose(const struct nsp_record_options *options,
                     const struct nsp_functions *functions, const struct nsp_flow_map *flow,
                     bool *chosen)
{
    NSP_CLEANUP(nsp_globs_deinit) struct nsp_globs callees = {0};
    for (const char *const *call = nsp_process_calls; *call; call++)
        add_globs(&callees, *call);
    for (size_t i = 0; i < nsp_runtime_count; i++)
        add_globs(&callees, nsp_runtimes[i].callees);
    NSP_AUTO_FREE bool *calls =
        options->no_callers ? NULL : nsp_find_callers(functions, flow, &callees);
    for (size_t i = 0; i < functions->count; i++)
        chosen[i] |= (calls && calls[i]) || is_body(&functions->items[i]);
}
