/* --replace, --remove and --load. Before a process is patched, its names are looked up
 * (replacing.c), and each file that has to change is given detours (routing.c). Those are planned
 * with the file's hooks, and then led to the addresses of that process (routes.c). */
#pragma once

#include "patch/detours.h"
#include "record/replace/linked_files.h"
#include "record/replace/replacement.h"
#include "runtime/layout.h"

struct nsp_module;
struct nsp_session;
struct nsp_target;

struct nsp_detour_route {
    struct nsp_replacement *replacement;
    struct nsp_linked_function old, destination;
};

/* One file's detours. A zeroed one is empty. */
struct nsp_routes {
    struct nsp_detours detours;
    struct NSP_VECTOR(struct nsp_detour_route)
        routes;   /* For each detour but those of adapters, which come last. */
    uint64_t key; /* Equal routes of one file share a plan. */
};

void nsp_routes_deinit(struct nsp_routes *routes);

/* A replacement, in one process. */
struct nsp_resolved {
    struct nsp_replacement *replacement;
    struct nsp_linked_function old, caller, new;
};

/* The main thread's own. A zeroed one is ready. */
struct nsp_replacing {
    struct nsp_linked_files known;
    struct nsp_error *failure; /* Why the command was not let run. */

    /* For the process that is about to be patched: */
    pid_t pid;
    bool is_command; /* It was named by the user, so it is not to run without its changes. */
    bool is_running;
    struct NSP_VECTOR(struct nsp_resolved) resolved;
    struct NSP_VECTOR(struct nsp_routed_file {
        struct nsp_linked_file *file;
        struct nsp_routes routes;
    }) files;
    struct nsp_strings notes;
};

/* replacing.c */

/* For a process that is stopped at its exec: runs its loader, looks up the names and loads the
 * libraries. Needs no recording yet, and does nothing the second time. */
struct nsp_error *nsp_replacing_prepare(struct nsp_session *session, pid_t pid, bool is_command);

/* The same for a process that is about to be attached to. */
struct nsp_error *nsp_replacing_prepare_running(struct nsp_session *session, pid_t pid);

/* Once that process has been patched, or has failed to be. */
void nsp_replacing_forget(struct nsp_replacing *replacing);

/* At the end: why the command was not let run, or that some replacement was never made. */
struct nsp_error *nsp_replacing_finish(struct nsp_session *session);

void nsp_replacing_deinit(struct nsp_replacing *replacing);

/* routing.c */

/* Turns what has been resolved into routes. `files` are the process's. */
void nsp_replacing_route(struct nsp_replacing *replacing, const struct nsp_linked_files *files);

/* NULL unless the mapped file has to change or holds a destination. */
struct nsp_routes *nsp_replacing_routes(struct nsp_replacing *replacing,
                                        const struct nsp_mapping *mapping);

/* routes.c */

/* Whether all calls through this GOT slot go elsewhere. */
bool nsp_routes_divert(const struct nsp_routes *routes, uint64_t slot);

/* The position just past the detour at the entry of the function at `address`, or 0. */
uint32_t nsp_original_position(const struct nsp_module *module, uint64_t address);

/* After the survey: refuses what could not be planned, or else says what will change. */
struct nsp_error *nsp_routes_review(struct nsp_target *target);

/* Writes the destinations into a region that is loaded, before any thread can use it. That is
 * needed again whenever another module gets a new region. */
struct nsp_error *nsp_routes_bind(const struct nsp_target *target,
                                  const struct nsp_rt_region *region);
