/* Which processes' samples to keep, under --no-follow and --exe. */
#pragma once

#include "machine/machine.h"
#include "record/session.h"

struct nsp_followed {
    struct nsp_session *session;
    pid_t root;
    struct nsp_map verdicts; /* By process, only for --exe. */
};

void nsp_followed_init(struct nsp_followed *followed, struct nsp_session *session, pid_t root);

/* Takes each change that the kernel tells of, once `machine` has it. */
void nsp_followed_change(struct nsp_followed *followed, const struct nsp_machine *machine,
                         const struct nsp_change *change);

bool nsp_is_followed(const struct nsp_followed *followed, uint32_t pid);

void nsp_followed_deinit(struct nsp_followed *followed);
