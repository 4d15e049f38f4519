#include "record/drain/adapter_texts.h"

#include "record/adapters/span_sites.h"
#include "trace/parallel.h"

enum {
    MOST_BYTES = 64 << 20
};

void nsp_adapter_texts_deinit(struct nsp_adapter_texts *texts)
{
    NSP_EACH_ENTRY (entry, &texts->texts)
        NSP_RELEASE((struct nsp_bytes *)nsp_entry_pointer(entry));
    nsp_map_free_values(&texts->texts);
    nsp_map_deinit(&texts->functions);
    nsp_map_deinit(&texts->told);
}

void nsp_adapter_texts_add(struct nsp_adapter_texts *texts, const struct nsp_rt_record *words,
                           size_t count)
{
    if (count != 2 + NSP_TEXT_PIECE / sizeof words->frame || texts->size >= MOST_BYTES)
        return;
    uint64_t key = words[0].frame, offset = words[1].frame;
    if (!offset && !nsp_map_get(&texts->texts, key))
        nsp_map_put(&texts->texts, key, (uintptr_t)nsp_alloc(1, sizeof(struct nsp_bytes)));
    struct nsp_bytes *text = nsp_map_get_pointer(&texts->texts, key);
    /* Each thread sends it anew. */
    if (!text || text->count != offset || offset > NSP_LONGEST_TEXT)
        return;
    for (size_t i = 2; i < count; i++)
        nsp_put_fixed(text, words[i].frame, sizeof words->frame);
    texts->size += NSP_TEXT_PIECE;
}

const char *nsp_adapter_text(const struct nsp_adapter_texts *texts, uint64_t key)
{
    const struct nsp_bytes *text = nsp_map_get_pointer(&texts->texts, key);
    return text && text->count && !NSP_LAST(text) ? (const char *)text->items : NULL;
}

uint32_t nsp_adapter_texts_name(struct nsp_adapter_texts *texts, struct nsp_session *session,
                                uint32_t id, uint64_t key, size_t skipped)
{
    const char *text = nsp_adapter_text(texts, key);
    uint64_t both = (text ? key : 0) + id * UINT64_C(0x9e3779b97f4a7c15);
    if (nsp_map_get(&texts->functions, both))
        return (uint32_t)nsp_map_get(&texts->functions, both) - 1;
    const struct nsp_module *module = session->modules.items[session->sites.items[id].module];
    struct nsp_probe probe = *module->probes.entries.items[id - module->probes.first_id].probe;
    NSP_AUTO_FREE char *name = *probe.name == '*'
                                   ? nsp_format("%s%s", text ? text : "unknown", probe.name + 1)
                                   : nsp_strdup(probe.name);
    struct nsp_parameters *parameters = &probe.signature.parameters;
    skipped = NSP_MIN(skipped, parameters->count);
    *parameters = (struct nsp_parameters){skipped ? parameters->items + skipped : parameters->items,
                                          parameters->count - skipped, 0};
    probe.name = name;
    bool is_on_device = probe.role == NSP_DEVICE_WORKS || probe.role == NSP_DEVICE_TRANSFERS;
    if (is_on_device && !texts->device_module)
        texts->device_module =
            nsp_recording_add_module(session->recording, NSP_DEVICE_MODULE, "", 0) + 1;
    probe.role = NSP_CLASS_OF(probe.role);
    uint32_t function = nsp_span_announce(
        session, module, &probe, is_on_device ? texts->device_module - 1 : module->trace_number);
    nsp_map_put(&texts->functions, both, function + 1);
    return function;
}
