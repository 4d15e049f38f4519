/* The list of commands, from which help, completion and the manual pages are made. */
#pragma once

#include "cli/command.h"

struct nsp_command {
    const char *name;
    int (*run)(int argc, char **argv);
    const char *purpose;
};

/* Ends with a zeroed one. */
extern const struct nsp_command nsp_commands[];

/* NULL if there is none of that name. */
const struct nsp_command *nsp_command_find(const char *name);

/* The text of `nanospan --help`, for the caller to free. */
char *nsp_commands_help(void);
