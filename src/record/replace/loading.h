/* Has a process's own dynamic loader do its work. */
#pragma once

#include "binary/relocations.h"
#include "process/tracee.h"
#include "record/replace/linked_files.h"

struct nsp_loading {
    struct nsp_linked_files *known;
    pid_t pid;
    int memory;
    struct nsp_tracee *tracee;     /* NULL if the process is running. */
    struct nsp_linked_files files; /* The process's, kept up to date. */
    uint64_t first_stack;          /* Where argc lies, until libc's constructors have run; or 0. */
};

/* Runs a process from its exec until its libraries are loaded, and no constructor has run. */
struct nsp_error *nsp_loading_run_loader(struct nsp_loading *loading);

struct nsp_error *nsp_loading_list_files(struct nsp_loading *loading);

/* Loads `library` by dlopen, unless the process has it already. */
struct nsp_error *nsp_loading_add(struct nsp_loading *loading, struct nsp_linked_file *library);

/* The function that a library's import stands for: if the loader knows none, the program's own. */
struct nsp_linked_function nsp_loading_definition(const struct nsp_linked_files *files,
                                                  const struct nsp_linked_file *library,
                                                  const struct nsp_import *import);
