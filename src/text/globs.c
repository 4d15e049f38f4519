#include "text/globs.h"

#include <fnmatch.h>
#include <wctype.h>

#include "text/names.h"

/* Checks the bracket expression at *at, and moves to its closing bracket. */
static const char *fault_in_brackets(const char **at)
{
    const char *c = *at + 1;
    c += *c == '!' || *c == '^';
    for (const char *first = c; *c && (*c != ']' || c == first); c++) {
        const char *class_end = nsp_starts_with(c, "[:") ? strstr(c + 2, ":]") : NULL;
        if (class_end) {
            NSP_AUTO_FREE char *name = nsp_format("%.*s", (int)(class_end - c - 2), c + 2);
            if (!wctype(name))
                return "it names an unknown character class";
            c = class_end + 1;
        } else if (*c == '\\' && c[1]) {
            c++;
        } else if (c[1] == '-' && c[2] && c[2] != ']' && (uint8_t)c[2] < (uint8_t)*c) {
            return "a range in it runs backwards";
        }
    }
    *at = c;
    return *c ? NULL : "a '[' in it is not closed";
}

struct nsp_error *nsp_glob_check(const char *glob)
{
    const char *fault = glob[strspn(glob, " \t")] ? NULL : "it is empty";
    for (const char *at = glob; !fault && *at; at++) {
        if (*at == '\\')
            fault = *++at ? NULL : "it ends in a backslash";
        else if (*at == '[' && at[1] != ']') /* That is `operator[]`. */
            fault = fault_in_brackets(&at);
        if (fault)
            break;
    }
    return fault ? nsp_error_create("'%s' is not a glob: %s", glob, fault) : NULL;
}

bool nsp_glob_matches(const char *glob, const char *text)
{
    return strcmp(glob, text) == 0 || fnmatch(glob, text, 0) == 0;
}

bool nsp_glob_matches_path(const char *glob, const char *path)
{
    while (nsp_starts_with(glob, "./"))
        glob += 2;
    for (const char *end = path; end; end = strchr(end, '/')) {
        if (end == path && nsp_glob_matches(glob, path))
            return true;
        end += *end == '/';
        if (nsp_glob_matches(glob, end))
            return true;
    }
    return false;
}

/* `Cache<int>::find<char>` gives `Cache::find`. An operator's name is left as it is. */
static char *without_arguments(const char *name)
{
    char *bare = nsp_strdup(name), *end = bare;
    size_t depth = 0;
    for (; *name && (depth || !nsp_starts_with(name, "::operator")); name++) {
        depth += *name == '<';
        if (!depth)
            *end++ = *name;
        depth -= depth && *name == '>';
    }
    memcpy(end, name, strlen(name) + 1);
    return bare;
}

void nsp_add_spellings(struct nsp_strings *spellings, const char *symbol, bool typed)
{
    char *plain = nsp_name_plain(symbol);
    NSP_PUSH(spellings, plain);
    if (strcmp(plain, symbol) != 0)
        NSP_PUSH(spellings, nsp_strdup(symbol));
    if (strchr(plain, '<') && plain[0] != '<')
        NSP_PUSH(spellings, without_arguments(plain));
    size_t stem = nsp_name_stem_length(plain);
    if (stem && plain[stem - 1] == '_' && plain[0] != '_') /* Fortran adds an underscore. */
        NSP_PUSH(spellings, nsp_format("%.*s", (int)stem - 1, plain));
    if (plain[stem])
        NSP_PUSH(spellings, nsp_format("%.*s", (int)stem, plain));
    if (typed)
        NSP_PUSH(spellings, nsp_name_typed(symbol));
}

bool nsp_glob_names(const char *glob, const char *symbol)
{
    NSP_CLEANUP(nsp_strings_release) struct nsp_strings spellings = {0};
    nsp_add_spellings(&spellings, symbol, strchr(glob, '('));
    NSP_EACH (spelling, &spellings)
        if (nsp_glob_matches(glob, *spelling))
            return true;
    return false;
}

struct nsp_error *nsp_globs_add(struct nsp_globs *globs, const char *text)
{
    NSP_TRY(nsp_glob_check(text));
    uint64_t key = nsp_map_key_of(text);
    if (nsp_map_get(&globs->places, key))
        return NULL;
    if (strpbrk(text, "*?[\\"))
        NSP_PUSH(&globs->wild, globs->count);
    NSP_PUSH(globs, {.text = nsp_strdup(text)});
    nsp_map_put(&globs->places, key, globs->count);
    globs->typed |= strchr(text, '(') != NULL;
    return NULL;
}

bool nsp_globs_match(struct nsp_globs *globs, const struct nsp_strings *spellings)
{
    bool any = false;
    for (size_t i = 0; globs->count && i < spellings->count; i++) {
        const char *spelling = spellings->items[i];
        size_t place = nsp_map_get(&globs->places, nsp_map_key_of(spelling));
        if (place)
            any = globs->items[place - 1].matched = true;
        NSP_EACH (index, &globs->wild) {
            struct nsp_glob *glob = &globs->items[*index];
            if (!(any && glob->matched) && fnmatch(glob->text, spelling, 0) == 0)
                any = glob->matched = true;
        }
    }
    return any;
}

void nsp_globs_deinit(struct nsp_globs *globs)
{
    NSP_EACH (glob, globs)
        free(glob->text);
    nsp_map_deinit(&globs->places);
    NSP_RELEASE(&globs->wild);
    NSP_RELEASE(globs);
}
