/* --probes, --begin and --end: chooses a module's probes, and enters them in the trace. */
#pragma once

#include "patch/plan.h"
#include "record/session.h"

/* A zeroed one is empty. */
struct nsp_module_probes {
    struct nsp_probes all;
    struct nsp_probe_hooks hooks; /* Of the chosen ones. */
    struct NSP_VECTOR(struct nsp_probe_entry) entries;
    uint32_t first_id; /* That of the first entry. */
};

/* What the copies of one probe share. */
struct nsp_probe_entry {
    const struct nsp_probe *probe;
    enum nsp_role role;
    char *transaction;   /* Or NULL. */
    uint64_t trigger_ns; /* The limit of that transaction, or UINT64_MAX. */
};

/* Marks the globs that match. */
void nsp_module_probes_init(struct nsp_module_probes *probes, struct nsp_record_options *options,
                            const struct nsp_elf *elf);
void nsp_module_probes_deinit(struct nsp_module_probes *probes);

/* Fails if a glob of --under names a probe or a transaction of this process's executable, and can
 * name no function. */
struct nsp_error *nsp_probes_check_roots(struct nsp_record_options *options, pid_t pid);

/* A function with a probe that is on is no longer brief, and is timed so that the probe lies in it.
 */
void nsp_probes_mark_hosts(const struct nsp_module_probes *probes, struct nsp_functions *functions);

/* Once the module is planned, gives its probes their sites. Needs the lock. */
void nsp_probes_enter(struct nsp_session *session, const struct nsp_module *module);

/* Adds the probe with this id to the trace, and returns its number there. Needs the lock. */
uint32_t nsp_probes_announce(struct nsp_session *session, const struct nsp_module *module,
                             uint32_t id);
