/* What the files of src/inspect/ keep for each module. */
#pragma once

#include "binary/code_map.h"
#include "binary/debug_info.h"
#include "inspect/inspection.h"
#include "record/sites/modules.h"

struct nsp_module_details {
    struct nsp_code_map map;
    const struct nsp_insides *insides; /* Borrowed. */
    struct nsp_debug_info *info;       /* May be NULL. */
    struct nsp_map files;              /* By their hashes. Owns its values. */
    struct nsp_strings names;
};

/* Fills in `listed` from a module that a session without a recording has planned. `refusal`, unless
 * it is NULL, is why nothing in its process would be traced. */
void nsp_inspected_module_init(struct nsp_inspected_module *listed, struct nsp_session *session,
                               struct nsp_module *module, const char *refusal);
void nsp_inspected_module_deinit(struct nsp_inspected_module *listed);

/* A copy of a source file's name that lasts as long as the module. */
const char *nsp_details_keep_file(struct nsp_module_details *details, const char *file);
