/* A recording as a part of a parallel job. */
#pragma once

#include "record/session.h"

/* Under a launcher, makes the output a rank's file in the job's folder. Comes before the recording
 * is created. */
struct nsp_error *nsp_job_join(struct nsp_session *session);

/* Once it has been: says which rank it is. Only one of them goes on telling the user of notes. */
void nsp_job_announce(struct nsp_session *session);

/* Needs the lock. */
void nsp_job_add_rank(struct nsp_session *session, struct nsp_trace_rank rank);
