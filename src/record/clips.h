/* --on-request: answers a program that starts and stops clips of its own run. The latest events are
 * always kept, so a start is only told the time, and a stop saves those since then. */
#pragma once

#include "record/drain/drain.h"

/* Answers the struct nsp_clip_request that waiting thread `tid` has at `address`. Takes the lock,
 * but not while it writes the file. */
void nsp_clips_serve(struct nsp_session *session, struct nsp_drain *drain, pid_t tid,
                     uint64_t address);
