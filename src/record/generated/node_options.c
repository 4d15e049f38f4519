#include "record/generated/node_options.h"

#include "base/memory.h"

/* `names` has a space on either side of each. */
static bool is_among(const char *word, size_t length, const char *names)
{
    NSP_AUTO_FREE char *name = nsp_format(" %.*s ", (int)NSP_MIN(length, strcspn(word, "=")), word);
    for (char *at = name; (at = strchr(at, '_'));)
        *at = '-';
    return strstr(names, name);
}

static void take(struct nsp_node_wishes *wishes, const char *word, size_t length)
{
    wishes->forbids |= is_among(word, length,
                                " --no-perf-prof --jitless --lite-mode --build-snapshot "
                                "--build-snapshot-config --experimental-sea-config ");
    wishes->has_dump |= is_among(word, length, " --perf-prof ");
    wishes->keeps_log |=
        nsp_starts_with(word, "--log") || is_among(word, length, " --prof --prof-cpp --ll-prof ");
}

struct nsp_node_wishes nsp_node_wishes_read(const char *arguments, size_t size, const char *options)
{
    static const char with_values[] =
        " -r --require --import --loader --experimental-loader -e --eval -p --print -pe -C "
        "--conditions --input-type --title --env-file --inspect-port --watch-path ";
    struct nsp_node_wishes wishes = {0};
    for (const char *at = options; at && *(at += strspn(at, " \""));) {
        size_t length = strcspn(at, " \"");
        take(&wishes, at, length);
        at += length;
    }
    /* What follows the script's name is the script's. */
    bool is_value = true; /* The first is the program. */
    for (const char *at = arguments; at < arguments + size; at += strlen(at) + 1) {
        if (!is_value && (*at != '-' || !strcmp(at, "--") || !strcmp(at, "-")))
            break;
        take(&wishes, at, strlen(at));
        is_value = !strchr(at, '=') && is_among(at, strlen(at), with_values);
    }
    return wishes;
}
