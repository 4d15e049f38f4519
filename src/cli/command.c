#include "cli/command.h"

#include <errno.h>
#include <getopt.h>
#include <limits.h>
#include <stdarg.h>
#include <string.h>

#include "cli/text.h"

void nsp_tell(const char *message)
{
    NSP_AUTO_FREE char *harmless = nsp_text_harmless(message, true);
    fprintf(stderr, "nanospan: %s\n", harmless);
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

int nsp_option_error(const char *command, int result, char **argv)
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

int nsp_finish_output(int status)
{
    if ((fflush(stdout) == 0 && !ferror(stdout)) || errno == EPIPE)
        return status;
    return nsp_fail(nsp_error_system(errno, "writing the output"));
}

char *nsp_shell_quote(const char *word)
{
    static const char bare[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
                               "0123456789_-+=.,:/@%";
    size_t length = strlen(word);
    if (length && strspn(word, bare) == length)
        return nsp_strdup(word);
    char *quoted = nsp_alloc(length + 1, strlen("'\\''")), *end = quoted;
    *end++ = '\'';
    for (; *word; word++) {
        if (*word == '\'')
            end = stpcpy(end, "'\\'");
        *end++ = *word;
    }
    *end = '\'';
    return quoted;
}
