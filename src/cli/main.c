#include "cli/commands.h"
#include "cli/help/completion.h"
#include "cli/help/manual.h"
#include "cli/slips.h"
#include "text/near_names.h"

static int refuse_command(const char *word)
{
    if (strchr(word, '/'))
        return nsp_usage_error(
            NULL, "unknown command '%s'; to trace it, type: nanospan record -- %s", word, word);
    const char *meant = nsp_slip_of_command(word);
    if (meant)
        return nsp_usage_error(NULL, "unknown command '%s'; did you mean 'nanospan %s'?", word,
                               meant);
    struct nsp_near_names near = {.glob = word};
    if (*word == '-') {
        nsp_near_names_offer(&near, "--help");
        nsp_near_names_offer(&near, "--version");
    } else {
        for (const struct nsp_command *command = nsp_commands; command->name; command++)
            nsp_near_names_offer(&near, command->name);
    }
    NSP_AUTO_FREE char *suggestion = nsp_near_names_finish(&near);
    if (*word == '-')
        return nsp_usage_error(NULL, "unknown option '%s'%s", word,
                               *suggestion ? suggestion : "; the command comes first");
    return nsp_usage_error(NULL, "unknown command '%s'%s", word, suggestion);
}

static int run(int argc, char **argv)
{
    const struct nsp_command *command = nsp_command_find(argv[0]);
    return command ? command->run(argc, argv) : refuse_command(argv[0]);
}

static int print_help(FILE *stream, int status)
{
    NSP_AUTO_FREE char *help = nsp_commands_help();
    fputs(help, stream);
    return status;
}

static bool asks_for_help(const char *word)
{
    return !strcmp(word, "--help") || !strcmp(word, "-h") || !strcmp(word, "help");
}

static int dispatch(int argc, char **argv)
{
    if (argc < 2)
        return print_help(stderr, 2);
    const char *word = argv[1];
    if (!strcmp(word, "--version") || !strcmp(word, "-V") || !strcmp(word, "version")) {
        puts("nanospan " NSP_VERSION);
        return 0;
    }
    if (asks_for_help(word))
        return argc > 2 && !asks_for_help(argv[2]) ? run(2, (char *[]){argv[2], "--help", NULL})
                                                   : print_help(stdout, 0);
    /* These two are for the scripts in completions/, and for the build. */
    if (!strcmp(word, "--complete") && argc > 2) {
        nsp_complete(argv + 2, (size_t)argc - 2);
        return 0;
    }
    if (!strcmp(word, "--write-manual") && argc == 3) {
        struct nsp_error *err = nsp_manual_write(argv[2]);
        return err ? nsp_fail(err) : 0;
    }
    return run(argc - 1, argv + 1);
}

int main(int argc, char **argv)
{
    return nsp_finish_output(dispatch(argc, argv));
}
