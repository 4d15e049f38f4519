#include "targets.h"

#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>

#include "commands.h"

static const struct fuzz_target targets[] = {
    {"trace", fuzz_trace, fuzz_mutate_trace},
    {"elf", fuzz_elf, fuzz_mutate_elf},
    {"code", fuzz_code, NULL},
    {"import", fuzz_import, fuzz_mutate_import},
    {"jitdump", fuzz_jitdump, NULL},
    {"perf_map", fuzz_perf_map, NULL},
    {"function_list", fuzz_function_list, NULL},
    {"config", fuzz_config, NULL},
    {"option", fuzz_option, NULL},
    {"name", fuzz_name, NULL},
};

static char *folder;

const struct fuzz_target *fuzz_target_find(const char *name)
{
    for (size_t i = 0; name && i < NSP_LENGTH(targets); i++)
        if (!strcmp(targets[i].name, name))
            return &targets[i];
    return NULL;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
    (void)status, (void)type;
    return place->level ? remove(path) : 0;
}

static void remove_folder(void)
{
    rmdir(folder);
}

static void create_folder(void)
{
    NSP_AUTO_FREE char *path =
        nsp_format("%s/nanospan-fuzz-XXXXXX", getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp");
    FUZZ_CHECK(mkdtemp(path) && (folder = realpath(path, NULL)) && !atexit(remove_folder));
    /* Nothing of the user's is read or written, and no server is asked for debug files. */
    FUZZ_CHECK(!clearenv());
    setenv("HOME", folder, 1);
    setenv("TMPDIR", folder, 1);
    setenv("XDG_RUNTIME_DIR", folder, 1);
    setenv("PAGER", "", 1);
    setenv("LANG", "C.UTF-8", 1);
}

void fuzz_target_run(const struct fuzz_target *target, const uint8_t *data, size_t size)
{
    if (!folder)
        create_folder();
    NSP_AUTO_CLOSE int before = open(".", O_PATH | O_CLOEXEC);
    FUZZ_CHECK(!chdir(folder));
    target->run(nsp_reader_over(size ? data : (const uint8_t *)"", size));
    FUZZ_CHECK(!fchdir(before) && !nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS));
}
