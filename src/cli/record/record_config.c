#include "cli/record/record_config.h"

#include <ctype.h>
#include <errno.h>
#include <ini.h>

#include "instrument/function_list.h"
#include "instrument/options.h"

enum {
    LONGEST_LINE = 16384
};

struct config {
    FILE *file;
    const struct nsp_syntax *syntax;
    void *settings;
    struct nsp_strings *values;
    size_t line;
    bool has_options;
    struct nsp_error *err; /* Of that line. */
};

/* As fgets, but it counts lines, and refuses those that inih would cut short. */
static char *read_line(char *line, int size, void *context)
{
    struct config *config = context;
    int length = 0, c = getc(config->file);
    if (c == EOF)
        return NULL;
    config->line++;
    for (; c != EOF && c != '\n' && c != '\r'; c = getc(config->file)) {
        if (!c || length == size - 1) {
            config->err = nsp_error_create(c ? "the line is too long"
                                             : "NUL bytes: save it as UTF-8 text, not UTF-16");
            return NULL;
        }
        line[length++] = (char)c;
    }
    if (c == '\r' && (c = getc(config->file)) != '\n')
        ungetc(c, config->file);
    line[length] = '\0';
    return line;
}

static struct nsp_error *find_option(const struct option *options, const char *name,
                                     const struct option **found)
{
    NSP_AUTO_FREE char *plain = nsp_strdup(name + strspn(name, "-"));
    for (char *c = plain; *c; c++)
        *c = (char)(*c == '_' ? '-' : tolower((unsigned char)*c));
    return nsp_option_find(options, plain, found);
}

static struct nsp_error *parse_switch(const char *value, bool *on)
{
    static const char *const words[] = {"no", "yes", "false", "true", "off", "on", "0", "1"};
    for (size_t i = 0; i < NSP_LENGTH(words); i++)
        if (!strcasecmp(value, words[i])) {
            *on = i % 2;
            return NULL;
        }
    return nsp_error_create("'%s' is neither yes nor no", value);
}

static struct nsp_error *check_value(const char *value)
{
    if (!*value)
        return nsp_error_create("it needs a value");
    NSP_TRY(nsp_line_check(value, "value"));
    return strchr("\"'", *value) ? nsp_error_create("%s lacks its closing quote", value) : NULL;
}

static struct nsp_error *take_value(struct config *config, const struct option *option,
                                    const char *text)
{
    size_t length = strlen(text);
    bool quoted =
        length > 1 && strchr("\"'", *text) && strchr(text + 1, *text) == text + length - 1;
    NSP_PUSH(config->values, nsp_format("%.*s", (int)length - 2 * quoted, text + quoted));
    const char *value = NSP_LAST(config->values);
    NSP_TRY(check_value(value));
    bool is_word = option->has_arg == optional_argument && !isdigit((unsigned char)*value);
    if (option->has_arg && !is_word)
        return config->syntax->take(config->settings, option->val, value);
    bool on = false;
    NSP_TRY(parse_switch(value, &on));
    return on ? config->syntax->take(config->settings, option->val, NULL) : NULL;
}

static struct nsp_error *take_pair(struct config *config, const char *section, const char *name,
                                   const char *value)
{
    if (*section && strcasecmp(section, NSP_CONFIG_SECTION) != 0)
        return nsp_error_create("it is under [%s], but the only section is [%s]", section,
                                NSP_CONFIG_SECTION);
    const struct option *option = NULL;
    NSP_TRY(find_option(config->syntax->options, name, &option));
    if (!strcmp(option->name, "config"))
        return nsp_error_create("one file cannot name another; repeat --config instead");
    struct nsp_error *err = take_value(config, option, value);
    return err ? nsp_error_wrap(err, "%s", option->name) : NULL;
}

static int handle_pair(void *context, const char *section, const char *name, const char *value)
{
    struct config *config = context;
    config->has_options = true;
    config->err = take_pair(config, section, name, value);
    return !config->err;
}

struct nsp_error *nsp_config_read(const char *path, const struct nsp_syntax *syntax, void *settings,
                                  struct nsp_strings *values)
{
    static char comment_starts[] = ";#";
    struct config config = {fopen(path, "re"), syntax, settings, values, 0, false, NULL};
    if (!config.file)
        return nsp_error_system(errno, "cannot read %s", path);
    ini_allow_multiline = false;
    ini_stop_on_first_error = true;
    ini_inline_comment_prefixes = comment_starts;
    ini_max_line = LONGEST_LINE;
    bool malformed = ini_parse_stream(read_line, &config, handle_pair, &config);
    int failure = ferror(config.file) ? errno : 0;
    fclose(config.file);
    if (malformed && !config.err)
        config.err = nsp_error_create("expected 'OPTION = VALUE', as in 'probes = parsed' or "
                                      "'quiet = yes', or a comment that starts with ';'");
    if (config.err)
        return nsp_error_wrap(config.err, "%s:%zu", path, config.line);
    if (failure)
        return nsp_error_system(failure, "cannot read %s", path);
    /* Tracing everything instead would be the opposite of what was asked. */
    return config.has_options ? NULL : nsp_error_create("%s sets no option", path);
}
