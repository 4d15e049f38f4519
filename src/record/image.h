/* Puts the runtime and the patches into a process: at its exec, and as it loads libraries. */
#pragma once

#include <sys/types.h>

#include "record/session.h"

/* Prepares a process that is stopped at its exec, and lets it go. If that fails, it runs untraced
 * and a note says why. */
void nsp_image_start(struct nsp_session *session, pid_t pid);

/* Patches the libraries that have appeared, for a thread that waits on `mailbox`. */
void nsp_image_update(struct nsp_session *session, pid_t tid, uint32_t image,
                      struct nsp_rt_mailbox *mailbox);

struct nsp_task {
    pid_t pid, tid;
};

/* Our ids for the thread that `thread` describes, whose own id is `tid`. False if it has gone, or
 * if it is not one of this recording's. The pid is 0 if it does not know its own. */
bool nsp_image_identify(const struct nsp_session *session, const struct nsp_rt_thread *thread,
                        uint32_t tid, struct nsp_task *task);

void nsp_images_release(struct nsp_session *session);
