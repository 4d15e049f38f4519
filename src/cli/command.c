#include "cli/command.h"

#include <errno.h>
#include <getopt.h>
#include <limits.h>
#include <stdarg.h>
#include <string.h>

#include "base/vector.h"
#include "text/text.h"

void nsp_tell(const char *message)
{
    NSP_AUTO_FREE char *harmless = nsp_text_harmless(message, true);
    fprintf(stderr, "nanospan: %s\n", harmless);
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

/* For a `result` of '?' or ':' from getopt_long. */
static int refuse_option(const char *command, int result, char **argv)
{
    /* Within a cluster of short options `word` is still the argument before, so only optopt can
     * name them. */
    const char *word = argv[optind - 1];
    bool is_long = !strncmp(word, "--", 2);
    int length = (int)strcspn(word, "=");
    if (result == ':' && is_long)
        return nsp_usage_error(command, "option '%s' needs a value", word);
    if (result == ':')
        return nsp_usage_error(command, "option '-%c' needs a value", optopt);
    if (!optopt)
        return nsp_usage_error(command, "unknown option '%.*s'", length, word);
    if (optopt > UCHAR_MAX || (is_long && word[length] && word[2] == optopt))
        return nsp_usage_error(command, "option '%.*s' takes no value", length, word);
    return nsp_usage_error(command, "unknown option '-%c'", optopt);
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

int nsp_parse_arguments(const struct nsp_syntax *syntax, void *settings, int argc, char **argv)
{
    NSP_AUTO_VECTOR struct NSP_VECTOR(struct option) options = {0};
    for (const struct option *own = syntax->options; own->name; own++)
        NSP_PUSH(&options, *own);
    NSP_PUSH(&options, {"help", no_argument, NULL, 'h'});
    NSP_PUSH(&options, {0});
    /* The '-' lets options follow an operand even under POSIXLY_CORRECT. */
    NSP_AUTO_FREE char *letters =
        nsp_format("%c:h%s", syntax->runs_command ? '+' : '-', syntax->letters);

    optind = opterr = 0;
    for (int option; (option = getopt_long(argc, argv, letters, options.items, NULL)) != -1;) {
        if (option == '?' || option == ':')
            return refuse_option(argv[0], option, argv);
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
