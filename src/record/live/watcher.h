/* Shows a recording's figures while it runs. */
#pragma once

#include "nanospan/instrument.h"

struct nsp_session;

struct nsp_watcher {
    nsp_glimpse_handler *show; /* Or NULL. */
    void *context;
    uint64_t interval_ns;
};

/* Calls the session's watcher, and returns what that does. Takes the lock. */
bool nsp_watcher_show(struct nsp_session *session, uint64_t interval_ns);
