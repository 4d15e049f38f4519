#include "record/adapters/span_sites.h"

#include "record/adapters/adapters.h"
#include "record/sites/selection.h"
#include "trace/parallel.h"
#include "trace/records.h"

void nsp_span_sites_choose(struct nsp_session *session, struct nsp_module *module)
{
    struct nsp_module_probes *probes = &module->probes;
    nsp_probes_read(module->elf, &probes->all);
    NSP_EACH (probe, &probes->all) {
        bool is_span = nsp_is_span_role(probe->role) || probe->role == NSP_SPAN_ENDS ||
                       probe->role > NSP_TELLS_DEVICES;
        if (is_span && !nsp_select_span(session, probe->name))
            continue;
        NSP_PUSH(
            &probes->hooks,
            {.address = probe->address, .probe = probe, .number = (uint32_t)probes->entries.count});
        NSP_PUSH(&probes->entries, {probe, NSP_IS_PROBE, NULL, UINT64_MAX});
    }
}

void nsp_span_site_describe(struct nsp_site *site, const struct nsp_probe_entry *entry)
{
    const struct nsp_probe *probe = entry->probe;
    if (probe->role == NSP_IS_PROBE)
        return;
    site->span_name = (uint32_t)nsp_map_key_of(probe->name);
    site->span_role = probe->role;
    site->data = NSP_SPAN_DATA;
}

uint32_t nsp_span_announce(struct nsp_session *session, const struct nsp_module *module,
                           const struct nsp_probe *probe, uint32_t trace_module)
{
    struct nsp_map *functions = &module->runtimes->span_functions;
    bool is_span = nsp_is_span_role(probe->role);
    uint32_t role = is_span ? probe->role : NSP_IS_PROBE;
    uint64_t key = nsp_map_key_of(probe->name) + role;
    NSP_EACH (parameter, &probe->signature.parameters)
        key = key * 3 + nsp_map_key_of(parameter->name) + parameter->type;
    if (nsp_map_get(functions, key))
        return (uint32_t)nsp_map_get(functions, key) - 1;
    uint32_t number = nsp_recording_add_function(session->recording, trace_module, probe->name,
                                                 probe->address, !is_span);
    nsp_map_put(functions, key, number + 1);
    nsp_recording_give_role(session->recording, number, role, NULL);
    if (is_span)
        nsp_selection_announce(session, probe->name, number);
    NSP_AUTO_VECTOR struct nsp_bytes records = {0};
    nsp_put_signature(&records, number, &probe->signature);
    if (records.count)
        nsp_recording_add_record(session->recording, &records);
    return number;
}
