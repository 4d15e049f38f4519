/* Lets a program save parts of its own run, called clips, as traces. Link with -lnanospan.
 *
 * The program must run under `nanospan record --on-request`, or call nsp_record_relaunch. Errors
 * are as in <nanospan/trace.h>. No function here may be called from a signal handler. */
#ifndef NANOSPAN_RECORD_H
#define NANOSPAN_RECORD_H

#include "trace.h"

#ifdef __cplusplus
extern "C" {
#endif

struct nsp_clip;

/* Returns NULL if the program runs under `nanospan record --on-request`, whatever options that has.
 * Otherwise it replaces the process with that command, from PATH, which runs the program again from
 * its beginning: so call it first in `main`. After an error the program goes on as it was.
 *
 * `argv` is main's. `options` are words of `record`'s command line and then NULL, or just NULL. If
 * `record` refuses them, it says why and exits in the program's place. */
struct nsp_error *nsp_record_relaunch(char *const *argv, const char *const *options);

/* Starts a clip of all traced threads and processes, to be written to `path`. Any thread may start
 * or stop one, and clips may overlap. On an error *out is untouched. */
struct nsp_error *nsp_record_start(const char *path, struct nsp_clip **out);

/* Returns when the clip's file is whole, and frees the clip even on an error. An earlier file of
 * that name is kept as PATH.old. Accepts NULL. */
struct nsp_error *nsp_record_stop(struct nsp_clip *clip);

#ifdef __cplusplus
}
#endif

#endif
