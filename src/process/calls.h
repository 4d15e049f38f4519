/* Runs a tracee's own code, with its signals blocked. Both stop it by a system call, because a trap
 * would reset a disposition of SIGTRAP that the program has inherited. */
#pragma once

#include "process/tracee.h"

/* Lets its only thread run to `address`, where two bytes must be free to change meanwhile, and rax,
 * rcx, rdi and r11 must be dead. */
struct nsp_error *nsp_tracee_run_to(struct nsp_tracee *tracee, uint64_t address);

struct nsp_foreign_call {
    uint64_t function;
    uint64_t arguments[3];
    const char *text; /* If not NULL, a copy of it is the first argument. */
};

/* Afterwards the thread's registers are as they were. */
struct nsp_error *nsp_tracee_call(struct nsp_tracee *tracee, const struct nsp_foreign_call *call,
                                  uint64_t *result);
