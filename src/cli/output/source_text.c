#include "cli/output/source_text.h"

#include <sys/stat.h>

#include "base/bytes.h"
#include "text/byte_order_mark.h"
#include "text/text.h"

enum {
    TAB_WIDTH = 4,
    LARGEST_FILE = 256 << 20,
    NAMED_FILES = 3,
};

/* NULL unless it is a plain file: the trace may name anything, such as a pipe. */
static FILE *open_plain(const char *path, struct stat *status)
{
    if (stat(path, status) || !S_ISREG(status->st_mode) || !status->st_size ||
        status->st_size > LARGEST_FILE)
        return NULL;
    return fopen(path, "re");
}

static FILE *find_file(const char *folder, const char *path, struct stat *status)
{
    for (const char *tail = path; folder && tail; tail = strchr(tail + (*tail != 0), '/')) {
        NSP_AUTO_FREE char *moved = nsp_format("%s/%s", folder, tail);
        FILE *file = open_plain(moved, status);
        if (file)
            return file;
    }
    return open_plain(path, status);
}

static char *expand_tabs(const char *line)
{
    NSP_AUTO_VECTOR struct nsp_bytes expanded = {0};
    for (; *line && *line != '\n' && strcmp(line, "\r\n") != 0; line++) {
        size_t spaces = TAB_WIDTH - expanded.count % TAB_WIDTH;
        nsp_put_bytes(&expanded, *line == '\t' ? "    " : line, *line == '\t' ? spaces : 1);
    }
    nsp_put_string(&expanded, "");
    return nsp_strdup((const char *)expanded.items);
}

static struct nsp_strings *read_lines(struct nsp_source_texts *texts, const char *path)
{
    struct nsp_strings *lines = nsp_alloc(1, sizeof *lines);
    struct stat status;
    FILE *file = find_file(texts->folder, path, &status);
    if (!file) {
        NSP_PUSH(&texts->missing, nsp_strdup(path));
        return lines;
    }
    if (status.st_mtim.tv_sec > texts->recorded_unix_ns / 1000000000)
        NSP_PUSH(&texts->changed, nsp_strdup(path));
    NSP_AUTO_FREE char *line = NULL;
    for (size_t size = 0; getline(&line, &size, file) >= 0;) {
        size_t mark = lines->count ? 0 : nsp_byte_order_mark_size(line, strlen(line));
        NSP_PUSH(lines, expand_tabs(line + mark));
    }
    fclose(file);
    return lines;
}

const char *nsp_source_text(struct nsp_source_texts *texts, const char *path, uint32_t line)
{
    if (!path)
        return NULL;
    struct nsp_strings *lines = nsp_map_get_pointer(&texts->files, nsp_map_key_of(path));
    if (!lines) {
        lines = read_lines(texts, path);
        nsp_map_put(&texts->files, nsp_map_key_of(path), (uintptr_t)lines);
    }
    return line && line <= lines->count ? lines->items[line - 1] : NULL;
}

static char *list_paths(const struct nsp_strings *paths)
{
    char *list = NULL;
    for (size_t i = 0; i < NSP_MIN(paths->count, NAMED_FILES); i++)
        nsp_text_append(&list, ", ", "%s", paths->items[i]);
    if (paths->count > NAMED_FILES)
        nsp_text_append(&list, " ", "and %zu more", paths->count - NAMED_FILES);
    return list;
}

void nsp_source_texts_warn(const struct nsp_source_texts *texts,
                           const struct nsp_terminal *terminal, bool of_missing)
{
    NSP_AUTO_FREE char *changed = list_paths(&texts->changed);
    NSP_AUTO_FREE char *missing = list_paths(&texts->missing);
    if (changed)
        nsp_terminal_say(terminal, NSP_STYLE_WARNING,
                         "Warning: the text may not be what was compiled, since it is newer than "
                         "the recording: %s.",
                         changed);
    if (missing && of_missing)
        nsp_terminal_say(terminal, NSP_STYLE_PLAIN,
                         "Could not read %s; --source-dir DIR looks there.", missing);
}

void nsp_source_texts_deinit(struct nsp_source_texts *texts)
{
    NSP_EACH_ENTRY (entry, &texts->files)
        nsp_strings_release(nsp_entry_pointer(entry));
    nsp_map_free_values(&texts->files);
    nsp_strings_release(&texts->missing);
    nsp_strings_release(&texts->changed);
}
