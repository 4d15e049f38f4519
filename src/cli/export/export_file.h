/* Where an export goes. A regular file takes its name only once it is whole, so a failure or a kill
 * leaves what was there before. Pipes, devices and descriptors are written in place. */
#pragma once

#include <stdio.h>

#include "base/error.h"

/* A zeroed one is closed. An open one must not move. */
struct nsp_export_file {
    FILE *stream;
    bool is_regular, is_terminal;

    const char *name; /* For messages. */
    int fd, write_error;
    char *final_path;     /* NULL if it is written in place. */
    char *temporary_path; /* NULL while it has no name at all. */
};

/* `path` is borrowed; NULL or "-" stands for standard output. Refuses the file at `trace_path`,
 * under any name, and any other trace. A new file is readable by its owner alone, as a trace is.
 * Whether or not this fails, the caller closes *file. */
struct nsp_error *nsp_export_file_open(struct nsp_export_file *file, const char *path,
                                       const char *trace_path);

/* Likewise for writing a trace, which may replace another. The commit keeps that as PATH.old. */
struct nsp_error *nsp_export_file_open_trace(struct nsp_export_file *file, const char *path,
                                             const char *trace_path);

/* Whether `path` is standard output, a pipe, a device or a descriptor, and so has no files beside
 * it. */
bool nsp_export_is_stream(const char *path);

/* Only the refusal, for a further trace that is being read. */
struct nsp_error *nsp_export_file_check(const char *path, const char *trace_path);

/* Puts the file in its place, unless a write failed. A closed pipe is no error. */
struct nsp_error *nsp_export_file_commit(struct nsp_export_file *file);

/* Discards a file that was not committed. */
void nsp_export_file_close(struct nsp_export_file *file);
