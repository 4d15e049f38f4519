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

void nsp_images_release(struct nsp_session *session);
