/* What /proc tells of a process. Any thread's id will do for `pid`. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/error.h"
#include "base/vector.h"

struct nsp_mapping {
    uint64_t start, end, offset, inode;
    bool readable, executable, writable, shared;
    bool replaced;    /* Or deleted: `path` no longer leads to its file. */
    const char *path; /* "" if it has none. Borrowed from the maps. */
};

struct nsp_maps {
    struct nsp_mapping *items; /* By address. */
    size_t count, capacity;
    char *text;
    bool is_partial; /* There are more, above the last. */
};

struct nsp_error *nsp_maps_read(pid_t pid, struct nsp_maps *maps);
void nsp_maps_deinit(struct nsp_maps *maps);

/* The same, but it may stop anywhere past the file that is mapped at `address`. */
struct nsp_error *nsp_maps_read_through(pid_t pid, uint64_t address, struct nsp_maps *maps);

/* Lists free addresses as taken. */
void nsp_maps_add(struct nsp_maps *maps, uint64_t start, uint64_t size);

/* The one that holds `address`, or NULL. */
const struct nsp_mapping *nsp_maps_find(const struct nsp_maps *maps, uint64_t address);

bool nsp_maps_is_in_libc(const struct nsp_maps *maps, uint64_t address);

/* Picks `size` free bytes from which all of `start` to `end` is within 2 GB, out of the way of the
 * heap and the stack, and lists them as taken. 0 if there are none. */
uint64_t nsp_maps_take_near(struct nsp_maps *maps, uint64_t start, uint64_t end, uint64_t size);

/* /proc/PID/NAME with a NUL after it, for the caller to free; NULL with errno set on failure. */
char *nsp_proc_read(pid_t pid, const char *name, size_t *size);

/* The path of its executable, for the caller to free; NULL if that cannot be read. */
char *nsp_proc_executable(pid_t pid);

/* Whether its namespace of that kind, such as "ipc", is ours. */
bool nsp_proc_shares_namespace(pid_t pid, const char *kind);

/* On CLOCK_BOOTTIME, to the kernel's tick. False if it has gone. */
bool nsp_proc_start_time(pid_t pid, uint64_t *ns);

/* Whether its first thread has ended. */
bool nsp_proc_is_zombie(pid_t pid);

/* False if it has ended, though it may not have been collected. */
bool nsp_thread_is_alive(pid_t tid);

/* Whether it runs, or waits for a CPU. */
bool nsp_thread_is_runnable(pid_t tid);

/* -1 if it has gone. */
int nsp_thread_last_cpu(pid_t tid);

/* Whether seccomp restricts it more than it does us. */
bool nsp_thread_is_confined(pid_t tid);

/* A thread through which its memory can be read: the first, unless that has ended. 0 if all have.
 */
pid_t nsp_proc_live_thread(pid_t pid);

/* The number in /proc/sys/kernel/NAME, or 0. */
long nsp_kernel_setting(const char *name);

/* An entry of its auxiliary vector, or 0. */
uint64_t nsp_proc_auxiliary(pid_t pid, uint64_t type);

struct nsp_task_status {
    pid_t pid, parent, tracer;
    uid_t user;
    pid_t inner_tid;     /* Its id in its own pid namespace. */
    unsigned namespaces; /* How many pid namespaces it has an id in, from ours inwards. */
    unsigned seccomp_mode, seccomp_filters;
    bool locks_memory;
    uint64_t ignored_signals; /* A bit for each, from 1. */
};

/* False if it has gone. */
bool nsp_task_status_read(pid_t tid, struct nsp_task_status *status);

struct nsp_pids NSP_VECTOR(pid_t);

/* 0 if it has gone. */
size_t nsp_proc_count_threads(pid_t pid);

/* Appends the ids of its child processes. */
void nsp_proc_children(pid_t pid, struct nsp_pids *children);

/* Appends the ids of all processes, or if `pid` is not 0, of its threads. */
void nsp_proc_list(pid_t pid, struct nsp_pids *ids);
