/* Tells the trace when processes fork, exec and end, and knows the library calls that do that. */
#pragma once

#include "record/session.h"

/* Globs, up to a NULL. */
extern const char *const nsp_process_calls[];

/* Whether a library function of that name starts a process or a program, or waits for one. */
bool nsp_is_process_call(const char *name);

/* Needs the lock. */
void nsp_processes_tell(struct nsp_session *session, struct nsp_process_event event);

/* For a process that is stopped at its exec, which was at `step`. Takes the lock. */
void nsp_processes_tell_exec(struct nsp_session *session, pid_t pid, uint64_t step);

/* For a child of ours that has ended with this status of waitpid's. Takes the lock. */
void nsp_processes_tell_end(struct nsp_session *session, pid_t pid, int status);
