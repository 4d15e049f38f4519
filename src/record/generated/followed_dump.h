/* A jitdump that is read while it grows. */
#pragma once

#include "record/generated/author.h"

struct nsp_followed_dump {
    struct nsp_author *author;
    char *path; /* For messages. */
    int fd;     /* -1 once it is closed, or if it was refused. */
    /* It is written for us alone. What has been read of it is freed, and if `path` still leads to
     * it at the end, it is removed. */
    bool is_ours;
    uint64_t offset, freed;
    struct nsp_jit_clock clock;
    struct nsp_jitdump *reader;
    struct nsp_unflushed *unflushed;
    unsigned stream_searches;
    uint64_t next_search_ns;
    uint64_t whole_until; /* All that was written before then has been read. */
};

/* Takes `fd`, and borrows `author` and `map`. The dump was begun at `ns`. */
struct nsp_followed_dump *nsp_followed_dump_create(struct nsp_author *author,
                                                   struct nsp_jit_map *map, const char *path,
                                                   int fd, uint64_t ns);

void nsp_followed_dump_read(struct nsp_followed_dump *dump, uint64_t now);

/* Whether what is yet to be read cannot change the code at `ns`. */
bool nsp_followed_dump_is_sure(const struct nsp_followed_dump *dump, uint64_t ns);

/* Warns of its faults. */
void nsp_followed_dump_close(struct nsp_followed_dump *dump);

/* For one that is closed. */
void nsp_followed_dump_destroy(struct nsp_followed_dump *dump);
