/* --sample: has the kernel take samples of a process and its descendants, and turns them into
 * stacks on a thread of its own. The main thread calls these, and each accepts a session that has
 * none. */
#pragma once

#include "record/session.h"

struct nsp_module;

/* Whether a running process can be sampled, as far as can be told without trying. */
struct nsp_error *nsp_sampler_check(const struct nsp_record_options *options);

/* Samples are taken from now on. A `root` that was launched must stand still. */
struct nsp_error *nsp_sampler_open(struct nsp_session *session, pid_t root);

/* Comes once the session has its recording. */
struct nsp_error *nsp_sampler_start(struct nsp_session *session);

/* Process `pid` has just been given that module's trampolines. */
void nsp_sampler_add_region(struct nsp_session *session, pid_t pid, const struct nsp_module *module,
                            const struct nsp_rt_region *region);

/* Takes no more samples. */
void nsp_sampler_stop(struct nsp_session *session);

/* Writes and names the rest, if it was started, and frees the sampler. Takes the lock. */
void nsp_sampler_finish(struct nsp_session *session);
