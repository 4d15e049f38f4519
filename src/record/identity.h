/* Finds a traced thread among the machine's, though it may know itself by the ids of another pid
 * namespace, and though what it says of itself may be false. */
#pragma once

#include <sys/types.h>

#include "record/session.h"

struct nsp_task {
    pid_t pid, tid;
};

/* Our ids for the thread that `thread` describes, whose own id is `tid`. False if it has gone, or
 * if it is not one of this recording's. The pid is 0 if it does not know its own. */
bool nsp_identify_thread(const struct nsp_session *session, const struct nsp_rt_thread *thread,
                         uint32_t tid, struct nsp_task *task);
