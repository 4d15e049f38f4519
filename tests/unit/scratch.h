/* A temporary directory that a group of tests runs in, and whole-file helpers. */
#pragma once

#include <ftw.h>
#include <stdio.h>

#include "base/bytes.h"
#include "testing.h"

static inline int scratch_enter(void **state)
{
    const char *parent = getenv("TMPDIR");
    char *path = nsp_format("%s/nanospan-test-XXXXXX", parent ? parent : "/tmp");
    *state = path;
    return mkdtemp(path) ? chdir(path) : -1;
}

static inline int scratch_remove(const char *path, const struct stat *status, int type,
                                 struct FTW *place)
{
    (void)status, (void)type, (void)place;
    return remove(path);
}

static inline int scratch_leave(void **state)
{
    NSP_AUTO_FREE char *path = *state;
    return chdir("/") || nftw(path, scratch_remove, 8, FTW_DEPTH | FTW_PHYS);
}

static inline struct nsp_bytes read_whole(const char *path)
{
    struct nsp_bytes bytes = {0};
    FILE *file = fopen(path, "rb");
    assert_non_null(file);
    for (size_t count = 1; count; bytes.count += count) {
        NSP_RESERVE(&bytes, BUFSIZ);
        count = fread(bytes.items + bytes.count, 1, BUFSIZ, file);
    }
    assert_int_equal(fclose(file), 0);
    return bytes;
}

static inline void write_whole(const char *path, const void *data, size_t size)
{
    unlink(path);
    FILE *file = fopen(path, "wb");
    assert_non_null(file);
    assert_int_equal(fwrite(data, 1, size, file), size);
    assert_int_equal(fclose(file), 0);
}
