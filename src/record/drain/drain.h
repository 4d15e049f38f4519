/* The thread that empties the pool into the recording, and notices when threads end. */
#pragma once

#include <sys/types.h>

#include "process/procfs.h"
#include "record/drain/scheduling.h"
#include "record/session.h"

struct nsp_drain;

/* Borrows `scheduling` and starts it. The session's lock is held until that is done, so the first
 * program may be planned meanwhile, but cannot be patched and let go. */
struct nsp_error *nsp_drain_start(struct nsp_session *session, struct nsp_scheduling *scheduling,
                                  struct nsp_drain **out);

/* Process `pid`, or the program that it was running, has just ended; if `killed`, by a signal.
 * Takes the lock. */
void nsp_drain_process_ended(struct nsp_drain *drain, pid_t pid, bool killed);

/* A new program has stood still from `step` until now, to be patched. */
void nsp_drain_process_held(struct nsp_drain *drain, pid_t pid, uint64_t step);

/* The events from step `from` until `to`, or until now if that is earlier. Takes the lock. */
struct nsp_window *nsp_drain_cut(struct nsp_drain *drain, uint64_t from, uint64_t to);

/* Takes all that the threads have written so far. Takes the lock, as does the next. */
void nsp_drain_catch_up(struct nsp_drain *drain);

/* Appends the processes that have a traced thread, each once. */
void nsp_drain_list_processes(struct nsp_drain *drain, struct nsp_pids *pids);

/* Takes all that is left, ends every thread and frees the drain. Of those that run on, nothing is
 * known after `step`. */
void nsp_drain_finish(struct nsp_drain *drain, uint64_t step);
