/* A process whose modules are being patched. survey.c finds them, regions.c makes room for their
 * trampolines, and arena.c gives the process the runtime's memory. */
#pragma once

#include "process/procfs.h"
#include "process/tracee.h"
#include "record/modules.h"

struct nsp_target {
    struct nsp_session *session;
    pid_t pid;
    int memory;
    /* One of these maps memory in it. */
    struct nsp_tracee *tracee;
    struct nsp_rt_mailbox *mailbox;
    bool confined; /* By a seccomp filter. */
    uint32_t image;
    uint64_t arena;
    struct nsp_maps maps;
    struct NSP_VECTOR(struct nsp_rt_region) regions; /* A copy of its own table. */
    struct NSP_VECTOR(struct nsp_load) arrivals;
};

static inline void nsp_target_deinit(struct nsp_target *target)
{
    nsp_maps_deinit(&target->maps);
    NSP_RELEASE(&target->regions);
    NSP_RELEASE(&target->arrivals);
}

/* survey.c */

/* Lists the modules that are new, and marks the regions of those that have gone. */
struct nsp_error *nsp_target_survey(struct nsp_target *target);

/* Whether --exe lets in the program at `path`, which that process runs. */
bool nsp_is_selected_program(struct nsp_session *session, pid_t pid, int memory, const char *path);

/* The bias at which the file is loaded, if `mapping` is its code. */
bool nsp_mapping_bias(const struct nsp_elf *elf, const struct nsp_mapping *mapping, uint64_t *bias);

/* As open(2) does. */
int nsp_target_open_file(const struct nsp_target *target, const struct nsp_mapping *mapping,
                         bool is_executable);

/* regions.c */

/* The table entry for a module that has arrived: one that it had before, if that is in reach. */
struct nsp_rt_region *nsp_target_choose_region(struct nsp_target *target,
                                               const struct nsp_module *module, uint64_t bias);

struct nsp_error *nsp_target_map_region(struct nsp_target *target, const struct nsp_module *module,
                                        struct nsp_rt_region *region);

/* arena.c */

struct nsp_error *nsp_target_create_image(struct nsp_target *target);
