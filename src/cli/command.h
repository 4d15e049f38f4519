/* The commands, and how they talk to the user. Each takes its own name as argv[0], answers --help,
 * and returns the exit status. */
#pragma once

#include <getopt.h>
#include <stdio.h>

#include "base/error.h"
#include "trace/format.h"

int nsp_command_record(int argc, char **argv);
int nsp_command_top(int argc, char **argv);
int nsp_command_report(int argc, char **argv);
int nsp_command_tree(int argc, char **argv);
int nsp_command_replay(int argc, char **argv);
int nsp_command_dump(int argc, char **argv);
int nsp_command_annotate(int argc, char **argv);
int nsp_command_txn(int argc, char **argv);
int nsp_command_explain(int argc, char **argv);
int nsp_command_list(int argc, char **argv);
int nsp_command_diff(int argc, char **argv);
int nsp_command_html(int argc, char **argv);
int nsp_command_export(int argc, char **argv);
int nsp_command_import(int argc, char **argv);
int nsp_command_merge(int argc, char **argv);
int nsp_command_info(int argc, char **argv);
int nsp_command_doctor(int argc, char **argv);

/* Prints `nanospan: message` to stderr, consumes `err` and returns 1. */
int nsp_fail(struct nsp_error *err);

/* Prints the message and a pointer to --help, and returns 2. `command` is NULL before one is known.
 */
int nsp_usage_error(const char *command, const char *format, ...) NSP_PRINTF(2, 3);

enum {
    NSP_OPERAND = 1, /* In place of an option. */
    NSP_GO_ON = -1,  /* In place of an exit status. */
};

struct nsp_syntax {
    const char *help;
    const char *letters;          /* As for getopt, without `h`. */
    const struct option *options; /* Without `help`. Those with no letter have values above 255. */
    /* An error is reported as a usage error of that option. */
    struct nsp_error *(*take)(void *settings, int option, const char *value);
    bool runs_command; /* Options end at the first operand, whose index is left in `optind`. */
};

/* Returns NSP_GO_ON, or the exit status after printing the help or a usage error. */
int nsp_parse_arguments(const struct nsp_syntax *syntax, void *settings, int argc, char **argv);

/* Runs a command only as far as its nsp_parse_arguments, and shows `visit` what that was given. */
typedef void nsp_syntax_visitor(const struct nsp_syntax *syntax, void *settings, void *context);
void nsp_visit_syntax(int (*command)(int argc, char **argv), nsp_syntax_visitor *visit,
                      void *context);

/* Flushes stdout and returns `status`, or 1 after saying why the output was not all written. */
int nsp_finish_output(int status);

/* Prints `nanospan: message` to stderr, from any thread. Control characters and bytes that are not
 * UTF-8 come out as `\xNN`. */
void nsp_tell(const char *message);

/* Likewise, as `nanospan: warning: message`. */
void nsp_warn(const char *message);

/* For nsp_options_listen. `quiet` points to a bool. */
void nsp_print_note(void *quiet, const char *text, bool is_routine);
