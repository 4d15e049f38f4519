/* A process whose modules are being patched. survey.c finds them, regions.c makes room for their
 * trampolines, and arena.c gives the process the runtime's memory. */
#pragma once

#include "process/contexts.h"
#include "process/procfs.h"
#include "process/tracee.h"
#include "record/sites/modules.h"

struct nsp_target {
    struct nsp_session *session;
    pid_t pid;
    int memory;
    /* One of these maps memory in it. */
    struct nsp_tracee *tracee;
    struct nsp_rt_mailbox *mailbox;
    bool confined; /* A seccomp filter applies to the system calls that we make in it. */
    uint32_t image;
    uint64_t arena;
    struct nsp_maps maps;
    struct NSP_VECTOR(struct nsp_rt_region) regions; /* A copy of its own table. */
    size_t regions_unchanged; /* How many of the first need not be written back. */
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

/* The same if none has gone, and none is new past the one at `highest`. The maps may be partial. */
struct nsp_error *nsp_target_survey_additions(struct nsp_target *target, uint64_t highest);

/* Whether --exe lets in the program at `path`, which that process runs. */
bool nsp_is_selected_program(struct nsp_session *session, pid_t pid, int memory, const char *path);

/* The bias at which the file is loaded, if `mapping` is its code. */
bool nsp_mapping_bias(const struct nsp_elf *elf, const struct nsp_mapping *mapping, uint64_t *bias);

/* As open(2) does. */
int nsp_target_open_file(const struct nsp_target *target, const struct nsp_mapping *mapping,
                         bool is_executable);

/* For the caller to destroy; NULL if the mapping is of no ELF file that can be read. */
struct nsp_elf *nsp_target_open_library(const struct nsp_target *target,
                                        const struct nsp_mapping *mapping);

/* Whether the file is loaded there whole, and is the one that we opened. */
bool nsp_target_has_file(const struct nsp_target *target, const struct nsp_elf *elf, uint64_t bias);

/* regions.c */

struct nsp_error *nsp_target_read_regions(struct nsp_target *target);
struct nsp_error *nsp_target_write_regions(const struct nsp_target *target);

/* Maps whole pages for code, within 2 GB of the file that is loaded at `bias`. */
struct nsp_error *nsp_target_map_code(struct nsp_target *target, const struct nsp_elf *elf,
                                      uint64_t bias, uint64_t size, uint64_t *out);

/* For a new program: maps spare regions for its arrivals and for its libc, in one batch. */
struct nsp_error *nsp_target_map_spares(struct nsp_target *target);

/* Marks an entry of the table as the module's, and gives it room for the trampolines, if there are
 * any. `*out` is NULL if the table is full, and is set on any other failure too. */
struct nsp_error *nsp_target_take_region(struct nsp_target *target, const struct nsp_module *module,
                                         uint64_t bias, struct nsp_rt_region **out);

struct nsp_error *nsp_target_fill_region(struct nsp_target *target, const struct nsp_module *module,
                                         struct nsp_rt_region *region);

/* Makes the module's code lead into its region, and moves the `contexts` that are in the way. */
struct nsp_error *nsp_target_write_edits(const struct nsp_target *target,
                                         const struct nsp_rt_region *region,
                                         const struct nsp_module *module,
                                         const struct nsp_contexts *contexts);

/* Appends the libraries that the gates of the module at `bias` may lead to. False if it has no
 * gates, or the loader has yet to find them. */
bool nsp_target_find_providers(struct nsp_target *target, const struct nsp_module *module,
                               uint64_t bias, struct nsp_providers *providers);

/* Sets `*bound` unless the module has no gates, or the loader has yet to find its libraries. No
 * thread may be in the region's gates. */
struct nsp_error *nsp_target_bind_gates(struct nsp_target *target, const struct nsp_module *module,
                                        const struct nsp_rt_region *region, bool *bound);

/* arena.c */

/* The settings for its image, which is to be the session's next. */
struct nsp_rt_settings nsp_target_describe(struct nsp_target *target);

/* Sets `*arena` to the one that some recording has left, or 0. Fails if another goes on. */
struct nsp_error *nsp_target_find_arena(const struct nsp_target *target, uint64_t *arena);

/* Uses the target's arena again, if it has one. Leaves three system calls queued. */
struct nsp_error *nsp_target_map_arena(struct nsp_target *target,
                                       const struct nsp_rt_settings *settings);

void nsp_target_add_image(struct nsp_target *target, pid_t pid);
