#include "cli/slips.h"

#include <elf.h>
#include <sys/stat.h>

#include "text/text.h"
#include "trace/sniffing.h"

const char *nsp_slip_of_command(const char *word)
{
    static const char *const meanings[][2] = {
        {"run", "record -- PROGRAM"},
        {"trace", "record -- PROGRAM"},
        {"profile", "record -- PROGRAM"},
        {"stat", "record -- PROGRAM"},
        {"sample", "record --sample -- PROGRAM"},
        {"attach", "record -p PID"},
        {"live", "top -p PID"},
        {"show", "report"},
        {"view", "report"},
        {"graph", "tree"},
        {"script", "replay"},
        {"compare", "diff OLD NEW"},
        {"convert", "export"},
        {"flame", "export -o flame.svg"},
        {"flamegraph", "export -o flame.svg"},
        {"ls", "list PROGRAM"},
    };
    for (size_t i = 0; i < NSP_LENGTH(meanings); i++)
        if (!strcmp(word, meanings[i][0]))
            return meanings[i][1];
    return NULL;
}

char *nsp_slip_of_file(const char *path)
{
    NSP_AUTO_FREE char *quoted = nsp_shell_quote(path);
    if (nsp_file_starts_with(path, "PERFILE2"))
        return nsp_format("it is perf's, so first type: nanospan import %s", quoted);
    if (nsp_file_starts_with(path, ELFMAG) && !access(path, X_OK))
        return nsp_format("it is a program, so first type: nanospan record -- %s%s",
                          strchr(path, '/') ? "" : "./", quoted);
    return NULL;
}

struct nsp_error *nsp_require_folder(const char *path)
{
    struct stat entry;
    return stat(path, &entry) || !S_ISDIR(entry.st_mode)
               ? nsp_error_create("%s is not a folder", path)
               : NULL;
}
