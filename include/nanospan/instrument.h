/* Lists a program's functions, and traces or replaces them in a process. Link with -lnanospan.
 *
 * The work on a process is done by a recorder, which needs a process to itself. nsp_process_launch
 * and nsp_process_attach start one that is not the caller's child, and leave the caller's signals
 * and streams alone. Or the caller can be the recorder, as `nanospan record` and `top` are.
 *
 * Errors are as in <nanospan/trace.h>. An object belongs to one thread at a time, and structs that
 * the library hands out may gain fields at their ends. */
#ifndef NANOSPAN_INSTRUMENT_H
#define NANOSPAN_INSTRUMENT_H

#include <sys/types.h>

#include "trace.h"

#ifdef __cplusplus
extern "C" {
#endif

struct nsp_options;
struct nsp_program;
struct nsp_process;

/* Options */

/* New ones have the defaults of `record`, which traces all functions to nanospan.data. But if they
 * go on to change code, and say nothing of tracing, nothing is traced and no file is written. */
struct nsp_options *nsp_options_create(void);
void nsp_options_destroy(struct nsp_options *options);

/* Takes an option of `record` without its dashes, such as ("output", "run.trace") or ("load",
 * "fix.so"). `value` is NULL for one that takes none. */
struct nsp_error *nsp_options_set(struct nsp_options *options, const char *name, const char *value);

/* Traces the functions that `glob` matches, and those of other such calls, instead of all. */
struct nsp_error *nsp_options_trace(struct nsp_options *options, const char *glob);

/* Redirects the calls of a function: those in `caller`, or all if that is NULL. If `new_name` is
 * NULL, removes them. The names are looked up at the launch or the attach. */
struct nsp_error *nsp_options_replace(struct nsp_options *options, const char *old_name,
                                      const char *caller, const char *new_name);

/* Functions and call sites */

struct nsp_program_function {
    const char *name;       /* Demangled, without parameters. */
    const char *typed_name; /* With them. */
    const char *symbol;     /* Mangled. */
    const char *module;     /* The path of its executable or library. */
    const char *file;       /* "" if unknown. */
    uint32_t line;          /* 0 if unknown. */
    uint32_t blocks;
    uint64_t address; /* At link time. */
    uint64_t size;
    const char *refusal; /* Why it cannot be traced, or NULL. */
    bool shared;         /* Its module is a library. */
};

struct nsp_program_call {
    uint64_t address;
    const char *name, *symbol; /* Of the function that it calls; NULL if that is by a pointer. */
    const char *file;          /* "" if unknown. */
    uint32_t line;
    bool is_jump; /* A tail call. */
};

/* Reads a program's or library's file, or the files of a process, which is not stopped. `options`
 * choose functions and libraries as for tracing, and must outlive the result. They may be NULL. */
struct nsp_error *nsp_program_open(const char *path, struct nsp_options *options,
                                   struct nsp_program **out);
struct nsp_error *nsp_program_open_process(pid_t pid, struct nsp_options *options,
                                           struct nsp_program **out);
void nsp_program_close(struct nsp_program *program);

/* Each is numbered from 0, is NULL past the last, and lasts as long as the program. */
const struct nsp_program_function *nsp_program_function(struct nsp_program *program, size_t number);
const struct nsp_program_call *nsp_program_call(struct nsp_program *program, size_t function,
                                                size_t number);

/* Processes */

/* Both return once the code has been changed. `options` are not used afterwards.
 *
 * `command` is as for execvp, and inherits what a child would. On an error it has not run. */
struct nsp_error *nsp_process_launch(char *const *command, const struct nsp_options *options,
                                     struct nsp_process **out);
struct nsp_error *nsp_process_attach(pid_t pid, const struct nsp_options *options,
                                     struct nsp_process **out);

pid_t nsp_process_id(const struct nsp_process *process);

/* What the recorder has said so far, such as how many call sites it changed. Each is numbered from
 * 0, is NULL past the last, and lasts as long as the process. */
const char *nsp_process_note(struct nsp_process *process, size_t number);

/* Restores the code, and returns when the trace is whole. The program runs on. */
struct nsp_error *nsp_process_detach(struct nsp_process *process);

/* Waits until a launched program and all that it started have ended, and gives its status as a
 * shell does. For one that was attached to, waits until the recording ends, and gives -1. */
struct nsp_error *nsp_process_wait(struct nsp_process *process, int *status);

/* Detaches if need be, as the recorder also does when the caller ends. */
void nsp_process_close(struct nsp_process *process);

/* Being the recorder */

/* A routine note is one that `record --quiet` leaves out. It may be called on another thread. */
typedef void nsp_note_handler(void *context, const char *text, bool is_routine);
void nsp_options_listen(struct nsp_options *options, nsp_note_handler *handler, void *context);

/* Times are net of overhead, and of the calls that ended. */
struct nsp_glimpse_row {
    const char *name, *module;
    uint64_t calls;
    double total_ns, p50_ns, p99_ns, max_ns; /* Valid if `timed`. */
    bool timed;     /* Some call has ended, and it is no probe or counted leaf. */
    bool unpatched; /* For the budget, so it lacks its later calls. */
};

/* The figures since the last one. It lasts until its handler returns. */
struct nsp_glimpse {
    uint64_t interval_ns;
    uint64_t lost_events;
    uint64_t functions_traced, functions_unpatched; /* Now. */
    double overhead_ns;
    const struct nsp_glimpse_row **rows; /* The functions that ran. The handler may sort them. */
    size_t row_count;
};

/* Returns false to detach. The interval is 10 ms or more. */
typedef bool nsp_glimpse_handler(void *context, struct nsp_glimpse *glimpse);
struct nsp_error *nsp_options_watch(struct nsp_options *options, uint64_t interval_ns,
                                    nsp_glimpse_handler *handler, void *context);

/* Both take over the caller's signals and children for good, so they refuse a caller that has
 * several threads, or has recorded before. They use up `options`, which can then only be destroyed.
 *
 * A launch hands the caller's descriptors but stderr over to the command, and returns as
 * nsp_process_wait does. `status` is set on an error too, and is -1 if there is none. Under
 * MPICH's mpirun, which kills with no warning, it returns in a child: the caller's own process
 * waits for that, and exits as it does.
 *
 * An attach returns once it has detached: after the option "duration", on SIGINT, SIGTERM, SIGHUP
 * or SIGQUIT, when a handler says so, or when the process has ended. */
struct nsp_error *nsp_recorder_launch(char *const *command, struct nsp_options *options,
                                      int *status);
struct nsp_error *nsp_recorder_attach(pid_t pid, struct nsp_options *options);

#ifdef __cplusplus
}
#endif

#endif
