/* Shows a recording's figures while it runs. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/vector.h"

struct nsp_session;

/* Times are net of overhead, and of the calls that ended. */
struct nsp_glimpse_row {
    char *name;
    const char *module;
    uint64_t calls;
    bool timed;     /* Some call has ended, and it is no probe or counted leaf. */
    bool unpatched; /* For the budget, so it lacks its later calls. */
    double total_ns, p50_ns, p99_ns, max_ns;
};

/* Of the time since the last one. */
struct nsp_glimpse {
    uint64_t interval_ns;
    uint64_t lost_events;
    uint64_t functions_traced, functions_unpatched; /* Now. */
    double overhead_ns;
    struct NSP_VECTOR(struct nsp_glimpse_row) rows;
};

struct nsp_watcher {
    /* NULL for none. May reorder the rows. Returns whether to go on. */
    bool (*show)(void *context, struct nsp_glimpse *glimpse);
    void *context;
    uint64_t interval_ns;
};

/* Calls the session's watcher, and returns what that does. Takes the lock. */
bool nsp_watcher_show(struct nsp_session *session, uint64_t interval_ns);
