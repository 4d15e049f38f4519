#include "cli/command.h"

#include <errno.h>
#include <getopt.h>
#include <stdarg.h>
#include <string.h>

#include "base/vector.h"
#include "text/near_names.h"
#include "text/text.h"

void nsp_tell(const char *message)
{
    NSP_AUTO_FREE char *harmless = nsp_text_harmless(message, true);
    fprintf(stderr, "nanospan: %s\n", harmless);
}

void nsp_warn(const char *message)
{
    NSP_AUTO_FREE char *warning = nsp_format("warning: %s", message);
    nsp_tell(warning);
}

void nsp_print_note(void *quiet, const char *text, bool is_routine)
{
    if (!is_routine || !*(const bool *)quiet)
        nsp_tell(text);
}

int nsp_fail(struct nsp_error *err)
{
    nsp_tell(err->message);
    nsp_error_destroy(err);
    return 1;
}

int nsp_usage_error(const char *command, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    NSP_AUTO_FREE char *message = nsp_vformat(format, args);
    va_end(args);
    nsp_tell(message);
    fprintf(stderr, "Try 'nanospan %s%s--help'.\n", command ? command : "", command ? " " : "");
    return 2;
}

/* `name` is as typed, without its dashes. */
static int refuse_name(const char *command, const struct option *options, const char *name)
{
    NSP_AUTO_FREE char *longer = NULL;
    struct nsp_near_names near = {.glob = name};
    for (const struct option *option = options; option->name; option++) {
        nsp_near_names_offer(&near, option->name);
        if (*name && nsp_starts_with(option->name, name))
            nsp_text_append(&longer, " or ", "'--%s'", option->name);
    }
    for (size_t i = 0; i < NSP_NEAR_NAMES && near.best[i].name; i++) {
        NSP_AUTO_FREE char *bare = near.best[i].name;
        near.best[i].name = nsp_format("--%s", bare);
    }
    NSP_AUTO_FREE char *suggestion = nsp_near_names_finish(&near);
    return longer ? nsp_usage_error(command, "option '--%s' could be %s", name, longer)
                  : nsp_usage_error(command, "unknown option '--%s'%s", name, suggestion);
}

/* For a `result` of '?' or ':' from getopt_long, which was reading `word`. */
static int refuse_option(const char *command, const struct option *options, int result,
                         const char *word)
{
    if (!nsp_starts_with(word, "--"))
        return nsp_usage_error(
            command, result == ':' ? "option '-%c' needs a value" : "unknown option '-%c'", optopt);
    NSP_AUTO_FREE char *name = nsp_format("%.*s", (int)strcspn(word + 2, "="), word + 2);
    if (!optopt)
        return refuse_name(command, options, name);
    return nsp_usage_error(command, "option '--%s' %s", name,
                           result == ':' ? "needs a value" : "takes no value");
}

/* getopt would read `-from` as `-f rom`. */
static bool lacks_a_dash(const struct option *options, const char *word)
{
    size_t length = strcspn(word, "=");
    for (; *word == '-' && options->name; options++)
        if (strlen(options->name) + 1 == length && nsp_starts_with(word + 1, options->name))
            return true;
    return false;
}

/* getopt takes any word for a value, so with an empty variable `-o $OUT -- ./program` would write
 * to a file named `--`. */
static bool is_no_value(const struct option *options, const char *word)
{
    if (!nsp_starts_with(word, "--"))
        return false;
    for (; word[2] && options->name; options++)
        if (!strcmp(word + 2, options->name))
            return true;
    return !word[2];
}

/* Consumes `err`, which `option` caused. */
static int refuse_value(const char *command, const struct option *options, int option,
                        struct nsp_error *err)
{
    while (options->name && options->val != option)
        options++;
    if (options->name)
        err = nsp_error_wrap(err, "--%s", options->name);
    int status = nsp_usage_error(command, "%s", err->message);
    nsp_error_destroy(err);
    return status;
}

/* Set only within nsp_visit_syntax, since a command has no argument to pass it in. */
static struct visitor {
    nsp_syntax_visitor *visit;
    void *context;
} visitor;

void nsp_visit_syntax(int (*command)(int argc, char **argv), nsp_syntax_visitor *visit,
                      void *context)
{
    visitor = (struct visitor){visit, context};
    command(1, (char *[]){"", NULL});
    visitor = (struct visitor){0};
}

int nsp_parse_arguments(const struct nsp_syntax *syntax, void *settings, int argc, char **argv)
{
    if (visitor.visit) {
        visitor.visit(syntax, settings, visitor.context);
        return 0;
    }
    NSP_AUTO_VECTOR struct NSP_VECTOR(struct option) options = {0};
    for (const struct option *own = syntax->options; own->name; own++)
        NSP_PUSH(&options, *own);
    NSP_PUSH(&options, {"help", no_argument, NULL, 'h'});
    NSP_PUSH(&options, {0});
    /* The '-' lets options follow an operand even under POSIXLY_CORRECT. */
    NSP_AUTO_FREE char *letters =
        nsp_format("%c:h%s", syntax->runs_command ? '+' : '-', syntax->letters);

    optind = opterr = 0;
    for (;;) {
        int next = NSP_MAX(optind, 1);
        const char *word = next < argc ? argv[next] : "";
        if (lacks_a_dash(options.items, word))
            return nsp_usage_error(argv[0], "unknown option '%s'; did you mean '-%s'?", word, word);
        int option = getopt_long(argc, argv, letters, options.items, NULL);
        if (option == -1)
            break;
        if (option == '?' || option == ':')
            return refuse_option(argv[0], options.items, option, word);
        if (optarg == argv[optind - 1] && is_no_value(options.items, optarg))
            return nsp_usage_error(argv[0], "option '%s' needs a value before '%s'", word, optarg);
        if (option == 'h') {
            fputs(syntax->help, stdout);
            return 0;
        }
        struct nsp_error *err = syntax->take(settings, option, optarg);
        if (err)
            return refuse_value(argv[0], options.items, option, err);
    }
    for (int i = optind; i < argc && !syntax->runs_command; i++) {
        struct nsp_error *err = syntax->take(settings, NSP_OPERAND, argv[i]);
        if (err)
            return refuse_value(argv[0], options.items, NSP_OPERAND, err);
    }
    return NSP_GO_ON;
}

int nsp_finish_output(int status)
{
    if ((fflush(stdout) == 0 && !ferror(stdout)) || errno == EPIPE)
        return status;
    return nsp_fail(nsp_error_system(errno, "writing the output"));
}
