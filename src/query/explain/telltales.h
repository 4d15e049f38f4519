/* Finds the arguments, results and probe data that go with slowness, in samples of the slow
 * instances and of all the others. */
#pragma once

#include "query/explain/ledger.h"

enum nsp_relation {
    NSP_EQUALS,
    NSP_AT_LEAST,
    NSP_AT_MOST,
};

struct nsp_telltale {
    uint32_t function;     /* Or probe. */
    const char *parameter; /* The trace's; NULL for the result. */
    enum nsp_relation relation;
    struct nsp_datum datum;
    double slow_share, other_share; /* Of the instances with such a value, those that it fits. */
    uint32_t blame;                 /* The one that comes with it, or UINT32_MAX. */
};

struct nsp_telltales NSP_VECTOR(struct nsp_telltale);

struct nsp_value_samples;

/* Borrows both. */
struct nsp_value_samples *nsp_value_samples_create(const struct nsp_catalog *catalog,
                                                   const struct nsp_places *places);
void nsp_value_samples_destroy(struct nsp_value_samples *samples);

/* `blame` is a slow instance's main one. */
void nsp_value_samples_add(struct nsp_value_samples *samples, const struct nsp_instance *instance,
                           bool slow, uint32_t blame);

/* At most one for each parameter, the most telling first. The caller releases the vector. */
struct nsp_telltales nsp_find_telltales(const struct nsp_value_samples *samples);
