/* Takes functions out of their modules' plans. Each is planned anew as a whole, because neighbours
 * lend each other room, and callers have hooks for their callees' sake. */
#pragma once

#include "record/session.h"

/* Whether the site is a function that is patched, and that no option depends on. Needs the lock. */
bool nsp_can_unpatch(const struct nsp_session *session, uint32_t id);

struct nsp_site_ids NSP_VECTOR(uint32_t);

/* Gives a new plan to each module that has a site newly marked `is_unpatched`, and appends the
 * sites that those leave out. */
void nsp_unpatch_marked(struct nsp_session *session, struct nsp_site_ids *gone);

/* Tells the trace and the user, once the processes have the new plans. Takes the lock. */
void nsp_unpatch_announce(struct nsp_session *session, const struct nsp_site_ids *gone);
