/* The commands, and how they talk to the user. Each takes its own name as argv[0], answers --help,
 * and returns the exit status. */
#pragma once

#include <stdio.h>

#include "base/error.h"

#define NSP_DEFAULT_TRACE "nanospan.data"

int nsp_command_record(int argc, char **argv);
int nsp_command_report(int argc, char **argv);
int nsp_command_tree(int argc, char **argv);
int nsp_command_info(int argc, char **argv);

/* Prints `nanospan: message` to stderr, consumes `err` and returns 1. */
int nsp_fail(struct nsp_error *err);

/* Prints the message and a pointer to --help, and returns 2. `command` is NULL before one is known.
 */
int nsp_usage_error(const char *command, const char *format, ...) NSP_PRINTF(2, 3);

/* The usage error for a `result` of '?' or ':' from getopt_long, called with opterr = 0 and an
 * option string that starts with ':' (after any '+'). Options with no short form need values above
 * 255. */
int nsp_option_error(const char *command, int result, char **argv);

/* Flushes stdout and returns `status`, or 1 after saying why the output was not all written. */
int nsp_finish_output(int status);

/* Prints `nanospan: message` to stderr, from any thread. Control characters and bytes that are not
 * UTF-8 come out as `\xNN`. */
void nsp_tell(const char *message);

/* One shell word, quoted only if it must be. The caller frees it. */
char *nsp_shell_quote(const char *word);
