#include "cli/help/completion.h"

#include <ctype.h>

#include "cli/commands.h"
#include "cli/help/layout.h"

struct line {
    char **words; /* From the command's name on. */
    size_t last;
    const struct nsp_syntax *syntax;
    void *settings;
    struct nsp_help help;
};

/* The option whose value is in the word after this one, or if `joined`, after its '='; or NULL. */
static const struct option *option_of(const struct nsp_syntax *syntax, const char *word,
                                      bool joined)
{
    size_t length = strcspn(word, "=");
    bool is_long = nsp_starts_with(word, "--");
    if (*word != '-' || joined != (is_long && word[length]))
        return NULL;
    const char *letter = word + 1;
    for (const char *at; !is_long && *letter && (at = strchr(syntax->letters, *letter)); letter++)
        if (at[1] == ':')
            break;
    for (const struct option *option = syntax->options; option->name; option++) {
        bool is_named =
            is_long ? strlen(option->name) + 2 == length && nsp_starts_with(word + 2, option->name)
                    : *letter && !letter[1] && option->val == *letter;
        if (is_named && (joined ? option->has_arg : option->has_arg == required_argument))
            return option;
    }
    return NULL;
}

static bool accepts(const struct line *line, const struct option *option, const char *value)
{
    struct nsp_error *err = line->syntax->take(line->settings, option->val, value);
    bool is_accepted = !err;
    nsp_error_destroy(err);
    return is_accepted;
}

/* An option's choices are those words of the help that it accepts, if it is choosy at all. */
static void offer_choices(const struct line *line, const struct option *option)
{
    if (accepts(line, option, "not-a-choice"))
        return;
    NSP_CLEANUP(nsp_strings_release) struct nsp_strings tried = {0};
    for (const char *at = line->syntax->help; *at;) {
        size_t length = 0;
        while (isalnum((unsigned char)at[length]) || at[length] == '-')
            length++;
        NSP_AUTO_FREE char *word = nsp_format("%.*s", (int)length, at);
        at += NSP_MAX(length, 1);
        if (!islower((unsigned char)*word) || nsp_strings_contain(&tried, word))
            continue;
        NSP_PUSH(&tried, nsp_strdup(word));
        if (accepts(line, option, NSP_LAST(&tried)))
            printf("%s\t\n", word);
    }
}

static void complete_value(const struct line *line, const struct option *option)
{
    static const char *const kinds[][2] = {{"FILE", "files"},
                                           {"OUT", "files"},
                                           {"LIBRARY", "files"},
                                           {"DIR", "folders"},
                                           {"PID", "pids"}};
    NSP_AUTO_FREE char *value = NULL;
    nsp_help_find_option(&line->help, option->name, &value);
    for (size_t i = 0; i < NSP_LENGTH(kinds); i++)
        if (!strcmp(value, kinds[i][0])) {
            puts(kinds[i][1]);
            return;
        }
    puts("words");
    offer_choices(line, option);
}

static void offer_options(const struct line *line)
{
    puts("words\n--help\tShow this help");
    for (const struct option *option = line->syntax->options; option->name; option++) {
        NSP_AUTO_FREE char *value = NULL;
        const struct nsp_help_part *entry = nsp_help_find_option(&line->help, option->name, &value);
        if (entry)
            printf("--%s\t%s\n", option->name, entry->text ? entry->text : "");
    }
}

static void complete_line(const struct line *line)
{
    bool in_options = true;
    for (size_t i = 1; i <= line->last; i++) {
        const char *word = line->words[i];
        if (!in_options || *word != '-') {
            if (line->syntax->runs_command) {
                printf("command %zu\n", i);
                return;
            }
            continue;
        }
        const struct option *option = option_of(line->syntax, word, i == line->last);
        if (option && i + 1 >= line->last) {
            complete_value(line, option);
            return;
        }
        if (i == line->last) {
            offer_options(line);
            return;
        }
        in_options = strcmp(word, "--") != 0;
        i += option != NULL;
    }
    puts("files");
}

static void visit(const struct nsp_syntax *syntax, void *settings, void *context)
{
    struct line *line = context;
    line->syntax = syntax;
    line->settings = settings;
    line->help = nsp_help_parse(syntax->help);
    complete_line(line);
    nsp_help_deinit(&line->help);
}

void nsp_complete(char **words, size_t count)
{
    const struct nsp_command *command = nsp_command_find(words[0]);
    if (command && count > 1) {
        nsp_visit_syntax(command->run, visit, &(struct line){.words = words, .last = count - 1});
        return;
    }
    puts("words");
    if (count == 1 && *words[0] == '-')
        puts("--help\tShow this help\n--version\tShow the version");
    else if (count == 1 || (count == 2 && !strcmp(words[0], "help")))
        for (command = nsp_commands; command->name; command++)
            printf("%s\t%s\n", command->name, command->purpose);
}
