/* Loads an agent into a running HotSpot JVM, by the protocol that jcmd uses. */
#pragma once

#include <sys/types.h>

#include "jvm/tables.h"

/* The protocol starts with a SIGQUIT, which would end another kind of process, and make a JVM that
 * does not listen print its threads. So `tables` are consulted first. */
struct nsp_error *nsp_jvm_attach_agent(pid_t pid, const struct nsp_jvm_tables *tables,
                                       const char *agent, const char *option);
