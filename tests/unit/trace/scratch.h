/* A temporary directory that a group of tests runs in, and whole-file helpers. */
#pragma once

#include <dirent.h>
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

static inline int scratch_leave(void **state)
{
    NSP_AUTO_FREE char *path = *state;
    DIR *directory = opendir(path);
    if (!directory)
        return -1;
    for (struct dirent *entry = readdir(directory); entry; entry = readdir(directory))
        unlinkat(dirfd(directory), entry->d_name, 0);
    closedir(directory);
    return chdir("/") || rmdir(path);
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
