#include "cli/help/layout.h"

#include "text/text.h"

enum {
    DEEPEST_TERM = 6 /* The indentation of an option that has no letter. */
};

/* Two blanks or more part a term from its text. */
static struct nsp_help_part split(enum nsp_help_kind kind, const char *line)
{
    const char *gap = strstr(line, "  ");
    if (gap)
        return (struct nsp_help_part){kind, nsp_format("%.*s", (int)(gap - line), line),
                                      nsp_strdup(gap + strspn(gap, " "))};
    if (kind == NSP_HELP_EXAMPLE || *line == '-')
        return (struct nsp_help_part){kind, nsp_strdup(line), NULL};
    return (struct nsp_help_part){NSP_HELP_PARAGRAPH, NULL, nsp_strdup(line)};
}

/* `above` is the part on the line before, or NULL if that is blank. */
static void add_line(struct nsp_help *help, struct nsp_help_part *above, const char *line,
                     bool in_examples)
{
    static const char usage[] = "Usage: ";
    size_t indent = strspn(line, " "), length = strlen(line);
    if (nsp_starts_with(line, usage) || (above && above->kind == NSP_HELP_USAGE))
        NSP_PUSH(help, {NSP_HELP_USAGE, nsp_strdup(line + NSP_MIN(strlen(usage), length)), NULL});
    else if (above && (indent > DEEPEST_TERM || (!indent && above->kind == NSP_HELP_PARAGRAPH)))
        nsp_text_append(&above->text, " ", "%s", line + indent);
    else if (indent)
        NSP_PUSH(help, split(in_examples ? NSP_HELP_EXAMPLE : NSP_HELP_ENTRY, line + indent));
    else if (line[length - 1] == ':')
        NSP_PUSH(help, {NSP_HELP_HEADING, NULL, nsp_format("%.*s", (int)length - 1, line)});
    else
        NSP_PUSH(help, {NSP_HELP_PARAGRAPH, NULL, nsp_strdup(line)});
}

struct nsp_help nsp_help_parse(const char *text)
{
    struct nsp_help help = {0};
    NSP_AUTO_FREE char *lines = nsp_strdup(text);
    bool after_blank = true, in_examples = false;
    for (char *rest = lines, *line; (line = strsep(&rest, "\n")); after_blank = !*line) {
        in_examples |= !strcmp(line, "Examples:");
        if (*line)
            add_line(&help, after_blank ? NULL : &NSP_LAST(&help), line, in_examples);
    }
    return help;
}

void nsp_help_deinit(struct nsp_help *help)
{
    NSP_EACH (part, help) {
        free(part->term);
        free(part->text);
    }
    NSP_RELEASE(help);
}

const struct nsp_help_part *nsp_help_find_option(const struct nsp_help *help, const char *name,
                                                 char **value)
{
    NSP_AUTO_FREE char *option = nsp_format("--%s", name);
    NSP_EACH (part, help) {
        const char *at = part->kind == NSP_HELP_ENTRY ? strstr(part->term, option) : NULL;
        if (!at || !strchr(" [", at[strlen(option)])) /* The term's end matches too. */
            continue;
        at += strlen(option);
        at += strspn(at, " [=");
        *value = nsp_format("%.*s", (int)strcspn(at, " ]"), at);
        return part;
    }
    *value = nsp_strdup("");
    return NULL;
}
