/* For --libcalls, and for the calls that start or await processes: which of an executable's imports
 * get gates, and which library's function each stands for. A gate starts as a function of the
 * executable. Once the loader has found the libraries, it is bound, in that process alone, to the
 * function of the one that provides it. */
#pragma once

#include <sys/stat.h>

#include "binary/exports.h"
#include "patch/gates.h"
#include "record/session.h"

struct nsp_module;

/* A library that an executable was linked with. */
struct nsp_provider {
    struct stat file;
    struct nsp_elf *elf;
    struct nsp_exports exports;
    const struct nsp_module *traced; /* If --lib chose it. */
    uint32_t trace_number;           /* NSP_UNNAMED until it provides something. */
    uint32_t provided;               /* Functions, to the first executable that needed it. */
    struct nsp_map ids;              /* From an export to its id plus 1. */
    struct nsp_debug_info *info;     /* Opened on demand, for one binding. */
    bool opened;
};

struct nsp_gated_import {
    char *name, *version;
    bool is_function; /* For certain, unlike a weak symbol that start-up code tests. */
    bool escapes;     /* Data holds its address. */
    struct nsp_prototype *declaration; /* The executable's, for --args; or NULL. */
};

/* An executable's. A zeroed one is empty. */
struct nsp_library_calls {
    struct nsp_gates gates;
    struct NSP_VECTOR(struct nsp_gated_import) imports; /* One for each gate. */
    struct nsp_strings ungated;                         /* Functions that only data refers to. */
};

/* Before the module is planned. */
void nsp_library_calls_choose(struct nsp_session *session, struct nsp_module *module);

/* After that: counts what can be traced, and notes what cannot. */
void nsp_library_calls_review(struct nsp_session *session, struct nsp_module *module);

/* Adds the gates' sites, which follow the module's own, and lists what is skipped. Needs the lock.
 */
void nsp_library_calls_enter(struct nsp_session *session, const struct nsp_module *module);

void nsp_library_calls_deinit(struct nsp_library_calls *calls);

/* The provider for the file behind `fd`; NULL if it cannot be read. */
struct nsp_provider *nsp_provider_get(struct nsp_session *session, int fd, const char *path);

/* Binds the gates in the module's region at `region`. `providers` are in the loader's order. */
struct nsp_error *nsp_library_calls_bind(struct nsp_session *session,
                                         const struct nsp_module *module,
                                         const struct nsp_providers *providers, int memory,
                                         uint64_t region);

/* Releases the session's providers and library functions. */
void nsp_providers_release(struct nsp_session *session);
