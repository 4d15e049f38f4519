/* What an adapter asks of the recorder, by the names that adapters/adapter.h gives its symbols. */
#pragma once

#include "base/map.h"
#include "binary/elf.h"

/* For one function of the runtime. Addresses are the adapter's link-time ones, or 0. */
struct nsp_wrap {
    uint64_t wrapper;
    uint64_t original_at; /* The pointer that is to lead to the function. */
    bool is_inner;        /* The wrapper takes the runtime's own calls too. */
};

/* A zeroed one is empty. */
struct nsp_wraps {
    struct nsp_wrap *items;
    size_t count, capacity;
    struct nsp_map by_name; /* From the hash of a function's name to an index plus 1. */
    uint64_t state_at;      /* Its enum nsp_adapter_state. */
};

void nsp_wraps_init(struct nsp_wraps *wraps, const struct nsp_elf *adapter);
void nsp_wraps_deinit(struct nsp_wraps *wraps);

/* By nsp_map_key_of its name; NULL if there is none. */
const struct nsp_wrap *nsp_wraps_find(const struct nsp_wraps *wraps, uint64_t key);
