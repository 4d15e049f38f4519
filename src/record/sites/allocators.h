/* For --allocations: the heap's functions, in any file that defines malloc. They are timed, so that
 * one that calls another can be counted once, and their sizes are read with no debug information.
 */
#pragma once

#include "record/sites/modules.h"

bool nsp_exports_allocator(const struct nsp_elf *elf);

/* Overrides the treatment and the prototype of each, and fills in module->heap_roles. */
void nsp_allocators_choose(struct nsp_module *module, const struct nsp_flow_map *flow,
                           uint8_t *treatments);

/* Names malloc in the trace at once: its presence tells a count of zero from no count. Needs the
 * lock. */
void nsp_allocators_enter(struct nsp_session *session, const struct nsp_module *module);

/* Says if none was found in the whole recording. */
void nsp_allocators_finish(struct nsp_session *session);
