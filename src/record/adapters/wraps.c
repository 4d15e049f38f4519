#include "record/adapters/wraps.h"

#include "binary/dynamic_symbols.h"

/* The wrap for what follows `prefix` in `symbol`; NULL if it does not start so. */
static struct nsp_wrap *wrap_after(struct nsp_wraps *wraps, const char *symbol, const char *prefix)
{
    if (!nsp_starts_with(symbol, prefix))
        return NULL;
    uint64_t key = nsp_map_key_of(symbol + strlen(prefix));
    if (!nsp_map_get(&wraps->by_name, key)) {
        NSP_PUSH(wraps, {0});
        nsp_map_put(&wraps->by_name, key, wraps->count);
    }
    return &wraps->items[nsp_map_get(&wraps->by_name, key) - 1];
}

void nsp_wraps_init(struct nsp_wraps *wraps, const struct nsp_elf *adapter)
{
    *wraps = (struct nsp_wraps){0};
    NSP_AUTO_VECTOR struct nsp_dynamic_symbols symbols = {0};
    nsp_dynamic_symbols_read(adapter, &symbols);
    NSP_EACH (symbol, &symbols) {
        if (!strcmp(symbol->name, "nsp_adapter_state"))
            wraps->state_at = symbol->value;
        struct nsp_wrap *wrap = wrap_after(wraps, symbol->name, "nsp_original_");
        if (wrap)
            wrap->original_at = symbol->value;
        wrap = wrap_after(wraps, symbol->name, "nsp_wrapper_");
        if (wrap)
            wrap->wrapper = symbol->value;
        wrap = wrap_after(wraps, symbol->name, "nsp_inner_wrapper_");
        if (wrap)
            *wrap = (struct nsp_wrap){symbol->value, wrap->original_at, true};
    }
}

void nsp_wraps_deinit(struct nsp_wraps *wraps)
{
    nsp_map_deinit(&wraps->by_name);
    NSP_RELEASE(wraps);
}

const struct nsp_wrap *nsp_wraps_find(const struct nsp_wraps *wraps, uint64_t key)
{
    uint64_t place = nsp_map_get(&wraps->by_name, key);
    return place ? &wraps->items[place - 1] : NULL;
}
