/* Runs a command and records its calls. */
#pragma once

#include "analysis/recording.h"
#include "base/vector.h"

struct nsp_globs NSP_VECTOR(const char *);

struct nsp_record_options {
    char *const *command; /* NULL-terminated. */
    const char *output;
    struct nsp_globs functions, excluded, libraries, executables;
    bool time_all, no_follow;
    uint64_t max_size;  /* 0 for the default. */
    uint32_t max_nodes; /* Likewise. */
    /* Told what the user should hear while the program still runs. */
    void (*tell)(const char *message);
};

struct nsp_record_result {
    int status; /* As a shell gives it; -1 if the command did not start or had not ended. */
    struct nsp_recording_totals totals;
    uint64_t functions_traced, functions_skipped, functions_called;
    /* For hints. The caller frees the strings, which may be NULL. */
    char *interpreter;     /* The program that runs the command, if that is a script. */
    char *largest_library; /* If it was not traced and dwarfs every executable. */
};

/* Returns when the command and all its descendants have ended, or on SIGINT, SIGTERM, SIGHUP or
 * SIGQUIT once the command itself has. Takes over this process's signals, children and stdin and
 * stdout. `result` is filled in even on failure. */
struct nsp_error *nsp_record(const struct nsp_record_options *options,
                             struct nsp_record_result *result);
