/* perf_event_open, and why it fails. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"

/* The end of a sentence about an event that may not watch the kernel. */
#define NSP_KERNEL_TAKES "takes root, or kernel.perf_event_paranoid at 1 or less"

struct perf_event_attr;

/* What to count, as the kernel names it. */
struct nsp_perf_code {
    uint32_t type;
    uint64_t config, config1;
    bool in_user, in_kernel;
};

bool nsp_perf_same_event(struct nsp_perf_code a, struct nsp_perf_code b);

/* Clears `event` and names `code` in it. */
void nsp_perf_describe(struct nsp_perf_code code, struct perf_event_attr *event);

/* A descriptor, or -1 with errno set. `group` is the leader's descriptor, or -1. */
int nsp_perf_open(const struct perf_event_attr *event, pid_t pid, int cpu, int group);

/* The same, but an event that may not watch the kernel is changed to leave that out. */
int nsp_perf_open_as_allowed(struct perf_event_attr *event, pid_t pid, int cpu);

/* For the errno of a software event that leaves out the kernel. Says what would allow it. */
NSP_NEW_ERROR struct nsp_error *nsp_perf_refusal(int code);
