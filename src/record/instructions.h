/* --instructions: has each program run from a cache of translated code, and fills that on request.
 * It belongs to the main thread. */
#pragma once

#include "base/map.h"
#include "base/vector.h"
#include "runtime/layout.h"

struct nsp_session;
struct nsp_target;

/* A zeroed one is empty. */
struct nsp_translating {
    struct nsp_map spaces; /* By the number of their process. */
    size_t spaces_swept;   /* How many there were after those that had ended were last freed. */
    /* Spaces as they were at the latest forks, for children that have yet to ask. A ring. */
    struct nsp_space *forked[8];
    uint64_t fork_count, stamp;
    struct NSP_VECTOR(struct nsp_translated_file) files;
    uint64_t copied_bytes;                  /* Of those files. */
    struct nsp_translated_names *generated; /* NULL until code is met that is in none. */
};

/* For a process that is stopped at its exec, and has its arena. The second comes after any other
 * system call that is made in it. */
struct nsp_error *nsp_instructions_map_cache(struct nsp_target *target);
struct nsp_error *nsp_instructions_start(struct nsp_target *target);

/* With --under: tells the cache where the hooks of its regions have moved instructions to. */
struct nsp_error *nsp_instructions_list_moves(const struct nsp_target *target);

/* Answers a thread's NSP_REQUEST_TRANSLATE. Takes the lock. */
void nsp_instructions_serve(struct nsp_session *session, const struct nsp_rt_thread *thread);

/* Gives the trace the names of the code so far. Needs the lock while the drain runs. */
void nsp_instructions_name_code(struct nsp_session *session);

void nsp_translating_deinit(struct nsp_translating *translating);
