/* Whether we may trace a process, and if not, why and what the user can do. */
#pragma once

#include <sys/types.h>

#include "base/error.h"

/* Changes nothing in the process. */
struct nsp_error *nsp_access_check(pid_t pid);

/* The same for perf events, which neither Yama nor a debugger stands in the way of. */
struct nsp_error *nsp_access_check_watching(pid_t pid);

/* For a refusal, with errno value `code`, of ptrace or of the thread's memory. */
NSP_NEW_ERROR struct nsp_error *nsp_access_explain(pid_t tid, int code);
