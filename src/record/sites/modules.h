/* The executables and libraries that a recording has met, each analysed and planned once. */
#pragma once

#include <sys/stat.h>

#include "patch/plan.h"
#include "record/sites/insides.h"
#include "record/sites/library_calls.h"
#include "record/sites/probes.h"

struct nsp_module {
    uint32_t number; /* In session->modules. */
    struct stat file;
    uint64_t mapped_inode; /* As /proc/PID/maps gives it, which need not be as stat does. */
    bool selected;         /* For tracing, not only for the hooks that follow processes. */
    bool traced;           /* Selected or an allocator, and fit for it. */
    bool owns_gs;          /* It uses the GS base itself, so no hook may run in its process. */
    bool is_paged_out;     /* Since planning. One that is patched again keeps its pages. */
    struct nsp_elf *elf;
    struct nsp_functions functions;
    struct nsp_flow_map flow; /* Kept only for `request`, or if the session has no recording. */
    const char *refusal;      /* Why none of its code may be changed, or NULL. */
    struct nsp_plan plan;
    struct nsp_plan_request request;   /* Under a budget, if it is traced: to plan it again. */
    uint32_t generation;               /* How often that has been done. */
    struct nsp_prototype **prototypes; /* As nsp_arguments_prepare gives them. */
    uint8_t *heap_roles; /* An enum nsp_role for each function; NULL if it has no allocator. */
    uint32_t malloc_index;
    struct nsp_library_calls library_calls;
    struct nsp_module_probes probes;
    struct nsp_insides insides;
    struct nsp_routes routes;
    struct nsp_module_runtimes *runtimes; /* Or NULL. */
    uint32_t first_id, trace_number;
};

/* As opposed to only having the hooks that follow processes. */
static inline bool nsp_module_is_wanted(const struct nsp_module *module)
{
    return module->traced || module->probes.hooks.count || module->routes.key;
}

/* Whether these are one file, unchanged. */
bool nsp_same_file(const struct stat *a, const struct stat *b);

/* Why a file is of interest. */
struct nsp_module_use {
    bool selected; /* For its functions. */
    bool supports; /* For the hooks that follow processes. */
    bool probed;   /* For any of its probes that the options name. */
    bool is_executable;
    struct nsp_routes *routes; /* Or NULL. A module that is new takes them over. */
};

/* The module for the file behind `fd`, planned now if it is new. */
struct nsp_error *nsp_modules_get(struct nsp_session *session, int fd, const char *path,
                                  struct nsp_module_use use, struct nsp_module **out);

/* Enters the function or probe with this id in the trace. Needs the lock. */
void nsp_modules_name_site(struct nsp_session *session, uint32_t id);

/* The mangled name of what has this id, and the path of its file if that is known. Needs the lock.
 */
const char *nsp_modules_site_symbol(const struct nsp_session *session, uint32_t id,
                                    struct nsp_made_name *spare, const char **path);

/* As opposed to replaced or deleted, which leaves our mapping of it as it was. */
bool nsp_module_is_overwritten(const struct nsp_module *module);

/* Gives the trace the source location of each function that was called, once the drain has ended.
 */
void nsp_modules_locate(struct nsp_session *session);

void nsp_modules_release(struct nsp_session *session);
