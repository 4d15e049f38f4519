/* The threads and executable mappings of the machine that made a trace, replayed in time order. */
#pragma once

#include "machine/binaries.h"

struct nsp_foreign_mapping {
    uint64_t start, end, offset; /* The last is in the file. */
    struct nsp_binary *binary;   /* NULL where several were mapped, in an unknown order. */
    bool end_is_guessed;
    uint64_t inode; /* 0 if it is not known. */
};

enum nsp_change_kind {
    NSP_CHANGE_MAP,
    NSP_CHANGE_NAME, /* Also says which process a thread is in. */
    NSP_CHANGE_EXEC,
    NSP_CHANGE_FORK, /* Of a process or a thread. */
    NSP_CHANGE_EXIT,
};

struct nsp_change {
    uint64_t ns; /* 0 for before all else. */
    uint32_t kind, pid, tid;
    uint32_t order; /* Filled in. */
    union {
        struct nsp_foreign_mapping mapping;
        const char *name; /* Borrowed; NULL if it is not known. */
        struct {
            uint32_t pid, tid;
        } parent;
    };
};

struct nsp_space {
    uint32_t pid;
    struct NSP_VECTOR(struct nsp_foreign_mapping) mappings; /* By address, and disjoint. */
    struct nsp_map cache; /* For the user, by address. Emptied when the mappings change. */
};

/* A zeroed one is empty. */
struct nsp_machine {
    struct nsp_binaries binaries;
    /* Nothing tells when code ran. Then an exec unmaps nothing, and an address that had two
     * meanings has none. */
    bool timeless;
    struct NSP_VECTOR(struct nsp_change) changes;
    size_t applied;
    struct nsp_map spaces;      /* By pid. */
    struct nsp_map names, pids; /* By tid. The second are plus 1. */
};

void nsp_machine_add(struct nsp_machine *machine, struct nsp_change change);

/* Comes between the last change that is added and the first that is applied. */
void nsp_machine_sort(struct nsp_machine *machine);

/* For a machine whose changes come in time order, and need not be kept. */
void nsp_machine_apply(struct nsp_machine *machine, const struct nsp_change *change);

/* Applies the changes up to then. Time does not go back. */
void nsp_machine_advance(struct nsp_machine *machine, uint64_t ns);

/* NULL if the process has not been mentioned yet, unless `create`. It lives as long as `machine`.
 */
struct nsp_space *nsp_machine_space(struct nsp_machine *machine, uint32_t pid, bool create);

/* Where code that ran at `address` came from; NULL if nothing tells. Valid until the next call. */
const struct nsp_foreign_mapping *nsp_machine_mapping(struct nsp_machine *machine,
                                                      struct nsp_space *space, uint64_t address);

/* "" if it is not known. */
const char *nsp_machine_thread_name(const struct nsp_machine *machine, uint32_t tid);

/* `tid` itself if it is not known. */
uint32_t nsp_machine_process_of(const struct nsp_machine *machine, uint32_t tid);

void nsp_machine_deinit(struct nsp_machine *machine);
