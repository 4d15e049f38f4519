/* What is to change in a running process, and the two pauses that do it: one makes room, and the
 * other changes the code. An attach may do both in one. */
#pragma once

#include "patch/rewrite.h"
#include "record/target.h"

#define NSP_NO_REGION SIZE_MAX

/* Of one module's code. */
struct nsp_live_change {
    struct nsp_text_view text;
    const struct nsp_module *module; /* Whose plan is to apply; NULL for none. */
    size_t old, new;                 /* In the target's regions, or NSP_NO_REGION. */
    /* Found on the way. */
    uint64_t inode;
    struct nsp_ranges patched;
    struct nsp_field_fixes fixes;
    struct nsp_error *refusal; /* Why it is left out. */
};

struct nsp_live {
    struct nsp_target target; /* Its `pid` is that of a thread that lives. */
    pid_t pid;
    struct nsp_rt_settings settings; /* What it is left with. */
    bool is_new;                     /* To this session, so that it needs an arena. */
    struct NSP_VECTOR(struct nsp_live_change) changes;
    bool is_committed; /* They have been made already. */
    size_t refused;
    bool is_worthwhile; /* Some change that was made does more than follow the process. */
    struct NSP_VECTOR(struct nsp_elf *) files; /* Those of the changes that no module owns. */
};

void nsp_live_deinit(struct nsp_live *live);

/* Gives each change, all of which have a module, its new region, and commits them. */
struct nsp_error *nsp_live_apply(struct nsp_live *live);

/* Does the part of their preparation that needs no region. */
void nsp_live_inspect(struct nsp_live *live);

/* Makes them within the pause that gave them their regions. nsp_live_commit must still follow. */
struct nsp_error *nsp_live_commit_now(struct nsp_pause *pause, struct nsp_contexts *contexts);

/* Makes the changes, and then empties the list. Those that cannot be made are noted, and counted.
 */
struct nsp_error *nsp_live_commit(struct nsp_live *live);

/* Pauses the process for `work`, whose context is `live`. */
struct nsp_error *nsp_live_pause(struct nsp_live *live,
                                 struct nsp_error *(*work)(struct nsp_pause *pause));

/* In a pause: reads the maps anew, and finds the contexts. */
struct nsp_error *nsp_live_look(struct nsp_pause *pause, struct nsp_contexts *contexts);
