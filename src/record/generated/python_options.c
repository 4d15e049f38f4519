#include "record/generated/python_options.h"

#include <string.h>

static bool is_option(const char *value, const char *name)
{
    return strcspn(value, "=") == strlen(name) && !strncmp(value, name, strlen(name));
}

struct nsp_python_wishes nsp_python_wishes_read(const char *arguments, size_t size)
{
    struct nsp_python_wishes wishes = {0};
    char awaited = '0'; /* The option whose value comes next. The first word is the program. */
    for (const char *word = arguments; word < arguments + size; word += strlen(word) + 1) {
        const char *value = word;
        if (!awaited && !strcmp(word, "--check-hash-based-pycs")) {
            awaited = '-';
            continue;
        }
        if (!awaited) {
            if (word[0] != '-' || !word[1] || word[1] == '-') /* The rest is the script's. */
                break;
            size_t flags = strcspn(word, "cmWX");
            wishes.ignores_environment |= strcspn(word, "EI") < flags;
            awaited = word[flags];
            if (awaited == 'c' || awaited == 'm')
                break;
            if (!awaited || !word[flags + 1])
                continue;
            value = word + flags + 1;
        }
        wishes.has_trampolines |=
            awaited == 'X' && (is_option(value, "perf") || is_option(value, "perf_jit"));
        awaited = 0;
    }
    return wishes;
}
