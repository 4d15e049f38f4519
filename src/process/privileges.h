/* What an exec would give a process, and what a process may do to files. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/error.h"

#define NSP_IS_PRIVILEGED "it is set-user-ID, set-group-ID or has file capabilities"

/* Whether thread `tid`, if untraced, would get other ids or capabilities by running `path`, which
 * may be a script. False if the file cannot be found. */
bool nsp_exec_grants_privileges(pid_t tid, const char *path);

/* The same of the file that it has just begun to run. */
bool nsp_program_grants_privileges(pid_t pid);

/* Fails if this process runs with other ids than those of the user who started it. */
struct nsp_error *nsp_refuse_borrowed_ids(void);

struct nsp_file_rights {
    uid_t user;
    gid_t group;
    size_t group_count;
    gid_t groups[256]; /* Any more are left out. */
};

struct nsp_error *nsp_file_rights_read(pid_t tid, struct nsp_file_rights *rights);

/* Gives them to the calling thread alone, and leaves in `rights` those that it had. Only root has
 * more than the processes that it may trace, so for others it does nothing. */
void nsp_file_rights_swap(struct nsp_file_rights *rights);
