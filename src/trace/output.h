/* Opens the place that a trace is written to. */
#pragma once

#include <stdbool.h>
#include <sys/stat.h>

#include "base/error.h"

/* Creates a file that its owner alone can read, after renaming what was there to PATH.old. A
 * symbolic link is renamed too, not followed. Character devices and pipes are opened as they are,
 * unless another user has planted them (base/own_files.h). */
struct nsp_error *nsp_output_open(const char *path, int *fd);

/* Renames it to PATH.old, unless that would replace a file that is no trace. */
struct nsp_error *nsp_output_keep_earlier(const char *path);

/* Lets a recording that never gets going leave PATH and PATH.old as they were. */
struct nsp_output_trial {
    const char *path; /* Borrowed; NULL if there is nothing to undo. */
    char *old, *older;
    struct stat entry;
    bool existed, has_older;
};

/* Comes before nsp_output_open. Either of the others ends it, and then both do nothing. */
void nsp_output_try(struct nsp_output_trial *trial, const char *path);
void nsp_output_confirm(struct nsp_output_trial *trial);
void nsp_output_undo(struct nsp_output_trial *trial);
