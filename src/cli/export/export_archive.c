#include "cli/export/export_archive.h"

#include <dirent.h>
#include <errno.h>
#include <ftw.h>
#include <libgen.h>
#include <signal.h>
#include <sys/stat.h>

#include "base/own_files.h"
#include "cli/export/export_file.h"

#define USUAL_NAME "traces"

enum {
    TAR_BLOCK = 512,
    OPEN_FOLDERS = 4,
};

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
    (void)status, (void)type, (void)place;
    return remove(path);
}

static void remove_tree(char **slot)
{
    if (*slot)
        nftw(*slot, remove_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS);
    free(*slot);
}

/* The caller frees them. None if it is no folder. */
static struct nsp_strings list_folder(const char *path)
{
    struct nsp_strings names = {0};
    DIR *folder = opendir(path);
    for (const struct dirent *entry; folder && (entry = readdir(folder));)
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            NSP_PUSH(&names, nsp_strdup(entry->d_name));
    if (folder)
        closedir(folder);
    return names;
}

/* The caller removes and frees *aside. */
static struct nsp_error *write_aside(const struct nsp_export_format *format,
                                     const struct nsp_export *export, const char *folder,
                                     const char *name, char **aside)
{
    NSP_AUTO_FREE char *pattern = nsp_format("%s/.nanospan-partial-XXXXXX", folder);
    if (!mkdtemp(pattern))
        return nsp_error_system(errno, "cannot write in %s", folder);
    *aside = nsp_strdup(pattern);
    signal(SIGXFSZ, SIG_IGN); /* As for any other output. */
    mode_t mask = umask(S_IRWXG | S_IRWXO);
    struct nsp_error *err = format->write_archive(export, pattern, name);
    umask(mask);
    return err;
}

static void put_tar_header(FILE *stream, const char *name, const struct stat *status)
{
    struct {
        char name[100], mode[8], owner[16], size[12], time[12], checksum[8], type, link[100];
        char magic[TAR_BLOCK - 257];
    } header = {.mode = "0000600", .checksum = "        ", .type = '0', .magic = "ustar  "};
    snprintf(header.name, sizeof header.name, "%s", name);
    snprintf(header.time, sizeof header.time, "%011o", (unsigned)status->st_mtime);
    header.size[0] = (char)0x80; /* In base 256, which has room for any. */
    uint64_t size = __builtin_bswap64((uint64_t)status->st_size);
    memcpy(header.size + sizeof header.size - sizeof size, &size, sizeof size);
    if (!(status->st_size >> 32))
        snprintf(header.size, sizeof header.size, "%011o", (unsigned)status->st_size);
    unsigned sum = 0;
    for (size_t i = 0; i < sizeof header; i++)
        sum += ((const unsigned char *)&header)[i];
    snprintf(header.checksum, sizeof header.checksum, "%06o", sum);
    fwrite(&header, sizeof header, 1, stream);
}

/* `name` is within `root`. */
static struct nsp_error *put_tar(FILE *stream, const char *root, const char *name)
{
    NSP_AUTO_FREE char *path = nsp_format("%s/%s", root, name);
    struct stat status;
    FILE *file = stat(path, &status) ? NULL : fopen(path, "rbe");
    if (!file)
        return nsp_error_system(errno, "cannot read %s", path);
    put_tar_header(stream, name, &status);
    for (char block[TAR_BLOCK] = ""; !ferror(stream) && fread(block, 1, sizeof block, file);
         memset(block, 0, sizeof block))
        fwrite(block, sizeof block, 1, stream);
    fclose(file);
    return NULL;
}

static struct nsp_error *write_as_tar(const struct nsp_export_format *format,
                                      const struct nsp_export *export, const char *path)
{
    NSP_CLEANUP(nsp_export_file_close) struct nsp_export_file file = {0};
    NSP_TRY(nsp_export_file_open(&file, path, export->trace->path));
    if (file.is_terminal)
        return nsp_error_create("%s is a binary format: name a file with -o", format->name);
    signal(SIGPIPE, SIG_IGN); /* Or what is aside would stay. */
    const char *scratch = getenv("TMPDIR");
    NSP_CLEANUP(remove_tree) char *aside = NULL;
    NSP_TRY(
        write_aside(format, export, scratch && *scratch ? scratch : "/tmp", USUAL_NAME, &aside));
    NSP_TRY(put_tar(file.stream, aside, USUAL_NAME ".otf2"));
    NSP_TRY(put_tar(file.stream, aside, USUAL_NAME ".def"));
    NSP_AUTO_FREE char *folder = nsp_format("%s/" USUAL_NAME, aside);
    NSP_CLEANUP(nsp_strings_release) struct nsp_strings members = list_folder(folder);
    NSP_EACH (member, &members) {
        NSP_AUTO_FREE char *name = nsp_format(USUAL_NAME "/%s", *member);
        NSP_TRY(put_tar(file.stream, aside, name));
    }
    fwrite((char[2 *TAR_BLOCK]){0}, 2, TAR_BLOCK, file.stream);
    return nsp_export_file_commit(&file);
}

/* Only an earlier archive is replaced. */
static struct nsp_error *check_room(const char *stem, const char *extension, const char *trace_path)
{
    NSP_AUTO_FREE char *anchor = nsp_format("%s%s", stem, extension);
    NSP_AUTO_FREE char *definitions = nsp_format("%s.def", stem);
    struct stat status;
    bool is_free =
        lstat(stem, &status) || (S_ISDIR(status.st_mode) && !nsp_entry_is_planted(stem, &status));
    NSP_CLEANUP(nsp_strings_release) struct nsp_strings members = list_folder(stem);
    NSP_EACH (member, &members) {
        const char *end = *member + strspn(*member, "0123456789");
        is_free &= end > *member && (!strcmp(end, ".evt") || !strcmp(end, ".def"));
    }
    if (!is_free || (!access(definitions, F_OK) && access(anchor, F_OK)))
        return nsp_error_create("cannot write %s: %s is in the way, and is of no earlier archive",
                                anchor, is_free ? definitions : stem);
    NSP_TRY(nsp_export_file_check(definitions, trace_path));
    return nsp_export_file_check(anchor, trace_path);
}

static struct nsp_error *write_in_folder(const struct nsp_export_format *format,
                                         const struct nsp_export *export, const char *folder,
                                         const char *name)
{
    NSP_AUTO_FREE char *stem = nsp_format("%s/%s", folder, name);
    NSP_TRY(check_room(stem, format->extensions[0], export->trace->path));
    NSP_CLEANUP(remove_tree) char *aside = NULL;
    NSP_TRY(write_aside(format, export, folder, name, &aside));
    remove_tree(&(char *){nsp_strdup(stem)});
    const char *const endings[] = {"", ".def", format->extensions[0]};
    for (size_t i = 0; i < NSP_LENGTH(endings); i++) {
        NSP_AUTO_FREE char *from = nsp_format("%s/%s%s", aside, name, endings[i]);
        NSP_AUTO_FREE char *to = nsp_format("%s%s", stem, endings[i]);
        if (rename(from, to))
            return nsp_error_system(errno, "cannot write %s", to);
    }
    return NULL;
}

struct nsp_error *nsp_export_archive(const struct nsp_export_format *format,
                                     const struct nsp_export *export, const char *path)
{
    if (nsp_export_is_stream(path))
        return write_as_tar(format, export, path);
    size_t stem_length = nsp_export_stem_length(format, path);
    NSP_AUTO_FREE char *stem = nsp_format("%.*s", (int)stem_length, path);
    const char *name = stem + stem_length;
    while (name > stem && name[-1] != '/')
        name--;
    if (path[stem_length] && name[strspn(name, ".")]) {
        NSP_AUTO_FREE char *copy = nsp_strdup(stem);
        return write_in_folder(format, export, dirname(copy), name);
    }
    bool is_new = false;
    NSP_TRY(nsp_own_folder_make(path, &is_new));
    struct nsp_error *err = write_in_folder(format, export, path, USUAL_NAME);
    if (err && is_new)
        rmdir(path);
    return err;
}
