/* Reads what the JVM agent adds to a jitdump (jit/dump_format.h). Private to src/jit/. */
#pragma once

#include "jit/dump_fields.h"
#include "jit/map.h"

struct nsp_jit_frames NSP_VECTOR(struct nsp_jit_frame);

/* `rest` follows the entries that gave `lines`. If it tells of inlining, that goes into `frames`,
 * which `code` then borrows. False if it is damaged; nothing is changed then. */
bool nsp_java_read_inlining(struct nsp_jit_fields *rest, struct nsp_jit_code *code,
                            struct nsp_jit_lines *lines, struct nsp_jit_frames *frames);

/* `body` is a DEBUG_INFO record's, from its count of entries on. */
bool nsp_java_is_unload(struct nsp_jit_fields body);
void nsp_java_unload(struct nsp_jit_map *map, uint64_t ns, uint64_t address);
