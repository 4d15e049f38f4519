#include "record/live/unpatching.h"

#include "record/name_list.h"
#include "record/sites/modules.h"
#include "text/units.h"
#include "trace/records.h"

bool nsp_can_unpatch(const struct nsp_session *session, uint32_t id)
{
    const struct nsp_site *site = &session->sites.items[id];
    if (site->is_library_call || site->is_unpatched || site->has_insides)
        return false;
    const struct nsp_module *module = session->modules.items[site->module];
    uint32_t index = id - module->first_id;
    if (!module->request.functions || index >= module->functions.count ||
        (module->heap_roles && module->heap_roles[index]) || nsp_module_is_overwritten(module))
        return false;
    struct nsp_made_name spare;
    uint64_t key = nsp_map_key_of(nsp_function_name(&module->functions.items[index], &spare));
    return !nsp_map_get(&session->roots, key) && !nsp_map_get(&session->transactions, key) &&
           !nsp_map_get(&session->trigger_limits, key);
}

/* Appends the functions that it leaves out. One may lose the room that a neighbour lent it. */
static void replan(const struct nsp_session *session, struct nsp_module *module,
                   struct nsp_site_ids *gone)
{
    size_t count = module->functions.count;
    NSP_AUTO_FREE uint8_t *treatments = nsp_alloc(count, 1);
    size_t planned = gone->count;
    for (uint32_t i = 0; i < count; i++) {
        treatments[i] = module->plan.functions[i].treatment;
        if (treatments[i] && session->sites.items[module->first_id + i].is_unpatched) {
            treatments[i] = NSP_UNTRACED;
            NSP_PUSH(gone, module->first_id + i);
        }
    }
    module->request.treatments = treatments;
    while (planned != gone->count) {
        planned = gone->count;
        nsp_plan_deinit(&module->plan);
        nsp_insides_plan(module, &module->request);
        module->generation++;
        for (uint32_t i = 0; i < count; i++)
            if (module->plan.functions[i].treatment != treatments[i]) {
                treatments[i] = NSP_UNTRACED;
                NSP_PUSH(gone, module->first_id + i);
            }
    }
    module->request.treatments = NULL;
    for (uint32_t i = 0, id = module->insides.first_id; i < module->insides.count; i++, id++)
        if (module->insides.items[i].refusal && module->insides.items[i].symbol &&
            !session->sites.items[id].is_unpatched)
            NSP_PUSH(gone, id);
}

void nsp_unpatch_announce(struct nsp_session *session, const struct nsp_site_ids *gone)
{
    uint64_t step = nsp_tsc_now(&session->tsc);
    struct nsp_name_list names = {0};
    NSP_AUTO_VECTOR struct nsp_bytes records = {0};
    nsp_session_lock(session);
    NSP_EACH (id, gone) {
        struct nsp_site *site = &session->sites.items[*id];
        site->is_unpatched = true;
        if (site->function == NSP_UNNAMED)
            nsp_modules_name_site(session, *id);
        nsp_put_unpatched(&records, site->function, step);
        struct nsp_made_name spare;
        nsp_name_list_add(&names,
                          nsp_modules_site_symbol(session, *id, &spare, &(const char *){NULL}));
    }
    nsp_recording_add_record(session->recording, &records);
    session->result->functions_unpatched += gone->count;
    nsp_session_unlock(session);
    NSP_AUTO_FREE char *list = nsp_name_list_finish(&names);
    if (!session->options->watcher.show)
        nsp_session_tell(session, "at %s, unpatched for the budget of %g%%: %s",
                         nsp_format_time((double)step * session->tsc.clock.step_ns).text,
                         nsp_budget_of(session->options), list);
}

void nsp_unpatch_marked(struct nsp_session *session, struct nsp_site_ids *gone)
{
    NSP_EACH (module, &session->modules)
        if ((*module)->request.functions)
            replan(session, *module, gone);
}
