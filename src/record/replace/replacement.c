#include "record/replace/replacement.h"

char *nsp_replacement_spell(const char *old_name, const char *caller, const char *new_name)
{
    return nsp_format("%s%s%s%s%s", old_name, caller ? "@" : "", caller ? caller : "",
                      new_name ? "=" : "", new_name ? new_name : "");
}

static struct nsp_error *add(struct nsp_replacements *replacements, const char *old_name,
                             const char *caller, const char *new_name)
{
    if (!*old_name || (caller && !*caller))
        return nsp_error_create("the name of a function is empty");
    if (new_name && !*new_name)
        return nsp_error_create("the new function has no name; --remove takes calls away");
    NSP_AUTO_FREE char *text = nsp_replacement_spell(old_name, caller, new_name);
    char *option = nsp_format("--%s '%s'", new_name ? "replace" : "remove", text);
    NSP_EACH (known, replacements)
        if (!strcmp(known->option, option)) {
            free(option);
            return NULL;
        }
    NSP_PUSH(replacements, {.old_name = nsp_strdup(old_name),
                            .caller = caller ? nsp_strdup(caller) : NULL,
                            .new_name = new_name ? nsp_strdup(new_name) : NULL,
                            .option = option});
    return NULL;
}

/* The first `=` that a name can follow, unlike those of `operator==(int)` and `operator<=>`. */
static char *find_separator(char *text)
{
    char *sign = strchr(text, '=');
    while (sign && sign[1] &&
           (strchr("=@>", sign[1]) || (sign[1] == '(' && !nsp_starts_with(sign + 1, "(anonymous"))))
        sign = strchr(sign + 1, '=');
    return sign;
}

/* Ends the text at `sign`, which may be NULL, and returns what follows. */
static char *cut(char *sign)
{
    if (sign)
        *sign++ = '\0';
    return sign;
}

static char *trim(char *name)
{
    for (size_t length = name ? strlen(name) : 0; length && name[length - 1] == ' ';)
        name[--length] = '\0';
    return name ? name + strspn(name, " ") : NULL;
}

struct nsp_error *nsp_replacements_parse(struct nsp_replacements *replacements, const char *text,
                                         bool removes)
{
    NSP_AUTO_FREE char *old_name = nsp_strdup(text);
    char *new_name = removes ? NULL : cut(find_separator(old_name));
    if (!removes && !new_name)
        return nsp_error_create("'%s' is not OLD=NEW or OLD@CALLER=NEW", text);
    char *caller = cut(strchr(old_name, '@'));
    return add(replacements, trim(old_name), trim(caller), trim(new_name));
}

void nsp_replacements_release(struct nsp_replacements *replacements)
{
    NSP_EACH (replacement, replacements) {
        free(replacement->old_name);
        free(replacement->caller);
        free(replacement->new_name);
        free(replacement->option);
    }
    NSP_RELEASE(replacements);
}
