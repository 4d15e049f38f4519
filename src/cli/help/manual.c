#include "cli/help/manual.h"

#include <ctype.h>
#include <errno.h>

#include "cli/commands.h"
#include "cli/help/layout.h"

/* Characters that roff would obey, or replace with ones that a shell does not know. */
static const char *escape_of(char c)
{
    static const char specials[] = "\\-'\"`~^";
    static const char *const escapes[] = {"\\e",   "\\-",   "\\(aq", "\\(dq",
                                          "\\(ga", "\\(ti", "\\(ha"};
    const char *at = strchr(specials, c);
    return at ? escapes[at - specials] : NULL;
}

static void put_text(FILE *page, const char *text, size_t length)
{
    for (size_t i = 0; i < length; i++)
        if (escape_of(text[i]))
            fputs(escape_of(text[i]), page);
        else
            fputc(text[i], page);
}

static void put_line(FILE *page, const char *request, const char *text)
{
    fprintf(page, "%s\\&", request);
    put_text(page, text, strlen(text));
    fputc('\n', page);
}

/* What is typed as it stands is bold, and a word in capitals is italic. */
static void put_term(FILE *page, const char *term)
{
    while (*term) {
        size_t capitals = strspn(term, "ABCDEFGHIJKLMNOPQRSTUVWXYZ");
        size_t length = capitals ? capitals : NSP_MAX(strcspn(term, " ,[]=."), 1);
        fputs(capitals ? "\\fI" : strchr(" ,[]=.", *term) ? "\\&" : "\\fB", page);
        put_text(page, term, length);
        fputs("\\fR", page);
        term += length;
    }
    fputc('\n', page);
}

struct page {
    FILE *file;
    const char *section;
};

static void enter_section(struct page *page, const char *title)
{
    if (strcmp(page->section, title) != 0)
        fprintf(page->file, ".SH %s\n", title);
    page->section = title;
}

static void put_heading(struct page *page, const char *heading)
{
    static const char *const sections[] = {"COMMANDS", "OPTIONS", "EXAMPLES"};
    for (size_t i = 0; i < NSP_LENGTH(sections); i++)
        if (!strcasecmp(heading, sections[i])) {
            enter_section(page, sections[i]);
            return;
        }
    enter_section(page, nsp_starts_with(heading, "Columns") ? "OUTPUT" : "OPTIONS");
    put_line(page->file, ".SS ", heading);
}

static void put_part(struct page *page, const struct nsp_help_part *part)
{
    switch (part->kind) {
    case NSP_HELP_USAGE:
        enter_section(page, "SYNOPSIS");
        put_term(page->file, part->term);
        fputs(".br\n", page->file);
        return;
    case NSP_HELP_HEADING:
        put_heading(page, part->text);
        return;
    case NSP_HELP_PARAGRAPH:
        if (!strcmp(page->section, "SYNOPSIS"))
            enter_section(page, "DESCRIPTION");
        else
            fputs(".PP\n", page->file);
        break;
    case NSP_HELP_ENTRY:
        if (!strcmp(page->section, "DESCRIPTION"))
            enter_section(page, "OPTIONS");
        fputs(".TP\n", page->file);
        put_term(page->file, part->term);
        break;
    case NSP_HELP_EXAMPLE:
        put_line(page->file, ".TP\n.B ", part->term);
        break;
    }
    put_line(page->file, "", part->text ? part->text : "");
}

static void put_help(struct page *page, const char *text)
{
    NSP_CLEANUP(nsp_help_deinit) struct nsp_help help = nsp_help_parse(text);
    NSP_EACH (part, &help)
        put_part(page, part);
}

static void put_command(const struct nsp_syntax *syntax, void *settings, void *page)
{
    (void)settings;
    put_help(page, syntax->help);
    enter_section(page, "SEE ALSO");
    fputs(".BR nanospan (1)\n", ((struct page *)page)->file);
}

static void put_overview(struct page *page)
{
    NSP_AUTO_FREE char *help = nsp_commands_help();
    put_help(page, help);
    enter_section(page, "EXIT STATUS");
    fputs("0 on success, 1 on a failure, and 2 for a bad command line.\n"
          ".B record\nreturns the status of the command that it ran, and\n"
          ".B diff \\-\\-fail\\-above\nreturns 3 for a regression.\n",
          page->file);
    enter_section(page, "SEE ALSO");
    for (const struct nsp_command *command = nsp_commands; command->name; command++)
        fprintf(page->file, ".BR nanospan\\-%s (1)%s\n", command->name, command[1].name ? "," : "");
    fputs(".PP\nThe guides are installed in\n.IR share/doc/nanospan .\n", page->file);
}

/* `command` is NULL for the overview. */
static struct nsp_error *write_page(const char *folder, const struct nsp_command *command)
{
    NSP_AUTO_FREE char *name =
        command ? nsp_format("nanospan-%s", command->name) : nsp_strdup("nanospan");
    NSP_AUTO_FREE char *path = nsp_format("%s/%s.1", folder, name);
    const char *purpose = command ? command->purpose : "Trace every function call of a program";
    NSP_AUTO_FREE char *summary = nsp_format("%c%s", tolower(*purpose), purpose + 1);
    struct page page = {fopen(path, "we"), "NAME"};
    if (!page.file)
        return nsp_error_system(errno, "cannot write %s", path);
    fputs(".TH ", page.file);
    for (const char *c = name; *c; c++)
        fputc(toupper(*c), page.file);
    fprintf(page.file, " 1 \"\" \"nanospan " NSP_VERSION "\"\n.nh\n.ad l\n.SH NAME\n%s \\- ", name);
    put_line(page.file, "", summary);
    if (command)
        nsp_visit_syntax(command->run, put_command, &page);
    else
        put_overview(&page);
    bool failed = ferror(page.file);
    return fclose(page.file) || failed ? nsp_error_system(errno, "cannot write %s", path) : NULL;
}

struct nsp_error *nsp_manual_write(const char *folder)
{
    for (const struct nsp_command *command = nsp_commands; command->name; command++)
        NSP_TRY(write_page(folder, command));
    return write_page(folder, NULL);
}
