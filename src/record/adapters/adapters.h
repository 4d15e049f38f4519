/* Traces the calls of MPI and other runtimes through their adapters. When a runtime's file arrives
 * in a process (adapters.c), the first of its constructors is made to open the adapter
 * (injection.c). That gives notice in turn, and its wrappers take the functions' places
 * (binding.c). Its probes are ordinary ones, with the roles of spans (span_sites.c). */
#pragma once

#include "record/adapters/runtimes.h"
#include "record/adapters/wraps.h"
#include "record/target.h"

/* One for each of nsp_runtimes. The main thread's own. */
struct nsp_adapter {
    bool is_sought;
    char *path;                   /* NULL if it is missing. */
    struct nsp_wraps wraps;       /* Of the file at that path. */
    bool is_awaited, is_bound;    /* In some process. */
    bool is_imported;             /* A traced file uses one of its `exports`. */
    struct nsp_strings libraries; /* The paths of those that have been found to define them. */
    uint32_t functions;           /* The most that it has wrapped in one process. */
};

/* A function of a runtime that is linked into a module, and that the adapter asks for. */
struct nsp_linked_in {
    uint64_t key, address; /* The hash of its name, and its start. */
    uint32_t runtime;
    uint32_t detour; /* Among the module's routes, plus 1; 0 if it has no wrapper. */
};

/* What a module has to do with runtimes. Most have none. */
struct nsp_module_runtimes {
    uint32_t provided; /* A bit for each runtime whose functions it defines. */
    bool is_static;    /* It holds copies of them, as opposed to being one's library. */
    struct NSP_VECTOR(struct nsp_linked_in) linked_in;
    bool is_adapter;
    uint32_t adapted; /* If so, the index of its runtime. */
    struct nsp_wraps wraps;
    struct nsp_map span_functions; /* From a span's name and data to its trace number plus 1. */
};

/* adapters.c */

/* Sets the `path` and `wraps` of a zeroed adapter, for a runtime that has one; or says what would
 * provide it. */
struct nsp_error *nsp_adapter_open(const struct nsp_runtime *runtime, struct nsp_adapter *adapter);

/* Whether any of the globs in `list`, as runtimes.h has them, matches `text`. */
bool nsp_listed(const char *list, const char *text);

/* Whether the mapped file defines, or else refers to, a dynamic symbol that is in `list`. */
bool nsp_mapping_has_symbol(const struct nsp_target *target, const struct nsp_mapping *mapping,
                            const char *list, bool is_defined);

/* For a library that is new: sees if its exports make it a runtime's, whatever its name. */
void nsp_adapters_recognise(const struct nsp_target *target, const struct nsp_mapping *mapping);

/* Whether the file is a runtime's library or an adapter. */
bool nsp_adapters_want(const struct nsp_session *session, const char *path);

/* For a new module: sets its `runtimes` if it is such a file, and chooses an adapter's probes. */
void nsp_adapters_identify(struct nsp_session *session, struct nsp_module *module);

/* For a module whose functions have been chosen: finds the runtimes that are linked into it, and
 * leaves untraced the functions that will have spans. */
void nsp_adapters_plan(struct nsp_session *session, struct nsp_module *module, uint8_t *treatments);

/* Whether the library at `path` is a runtime's, and calls of its `symbol` will have spans. */
bool nsp_adapters_wrap(struct nsp_session *session, const char *path, const char *symbol);

/* The module that is loaded there, or NULL. */
const struct nsp_module *nsp_region_module(const struct nsp_target *target,
                                           const struct nsp_rt_region *region);

/* Says in the result what was found, and notes the adapters that did not load. */
void nsp_adapters_finish(struct nsp_session *session);

void nsp_module_runtimes_destroy(struct nsp_module_runtimes *runtimes);
void nsp_adapters_release(struct nsp_session *session);

/* injection.c */

/* Once the arrivals have their regions, and while the target can map memory. */
void nsp_adapters_inject(struct nsp_target *target);

/* binding.c */

/* Once the arrivals are patched. */
struct nsp_error *nsp_adapters_bind(struct nsp_target *target);

/* For a region that has been filled, before any thread can use it: leads the detours of a runtime
 * that is linked into its module. */
struct nsp_error *nsp_adapters_route(const struct nsp_target *target,
                                     const struct nsp_rt_region *region);
