/* Gets the agent into JVMs that are sampled. Each call does nothing to any other process, and notes
 * why if it fails. They are for the main thread. */
#pragma once

#include "record/session.h"

#define NSP_JVM_LIBRARY "libjvm.so"

/* The caller frees `*path`. The error says what would provide it. */
struct nsp_error *nsp_java_agent_find(char **path);

/* For a process that is stopped at its exec. */
void nsp_java_agent_add(struct nsp_session *session, pid_t pid);

/* For one that is running. */
void nsp_java_agent_attach(struct nsp_session *session, pid_t pid);
