/* Changes the traced processes while they run, for --budget, --duration and attaching. It belongs
 * to the main thread. */
#pragma once

#include "record/drain/drain.h"
#include "record/live/budget.h"

struct nsp_steering {
    struct nsp_session *session;
    struct nsp_drain *drain;
    struct nsp_budget budget;
    uint64_t start_ns, shown_ns; /* Monotonic. */
};

/* Once the first process is patched. */
void nsp_steering_init(struct nsp_steering *steering, struct nsp_session *session,
                       struct nsp_drain *drain);
void nsp_steering_deinit(struct nsp_steering *steering);

/* Does what is due. Returns the microseconds until more may be, or 0 once --duration has passed. */
long nsp_steering_turn(struct nsp_steering *steering);

/* Brings each process up to date with its libraries and their plans. */
void nsp_steering_update(struct nsp_steering *steering);

/* Restores each process, and returns the step at which that began. */
uint64_t nsp_steering_detach(struct nsp_steering *steering);
