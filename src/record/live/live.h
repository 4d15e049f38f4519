/* Patches and unpatches processes whose threads are running. All that can be is done beforehand, so
 * that they are paused only briefly. Each fails with ESRCH if the process has ended or run another
 * program meanwhile. */
#pragma once

#include "record/session.h"

/* Finds, before anything is set up, what would keep us out. */
struct nsp_error *nsp_live_check(struct nsp_session *session, pid_t pid);

/* Undoes first whatever a recorder that died has left. */
struct nsp_error *nsp_live_attach(struct nsp_session *session, pid_t pid);

/* These do nothing to a process that this session does not trace. */

/* Patches the libraries that it has loaded since, and the modules that have a newer plan. */
struct nsp_error *nsp_live_update(struct nsp_session *session, pid_t pid);

struct nsp_error *nsp_live_detach(struct nsp_session *session, pid_t pid);

bool nsp_live_is_traced(struct nsp_session *session, pid_t pid);
