/* The probes by which adapters tell the recorder things, and which begin and end nothing on their
 * thread: ranks, communicators, texts, notes, releases of waits and a device's spans. */
#pragma once

#include "record/drain/nesting.h"

enum {
    NSP_REMEMBERED_RELEASES = 1024
};

/* The end of the waits with that id, kept at the id modulo NSP_REMEMBERED_RELEASES. */
struct nsp_release {
    uint64_t id, step;
    uint32_t site;
};

/* For the timed record of site `id`, once its time has passed. */
void nsp_adapter_messages_take(struct nsp_nester *nester, const struct nsp_rt_record *record,
                               uint32_t id);
