/* Demangling. name_shorten.c fits the results to a width. */
#include "text/names.h"

#include <libiberty/demangle.h>
#include <setjmp.h>
#include <stdbool.h>
#include <string.h>

#include "base/bytes.h"

/* A symbol can refer back to its own parts, so a few hundred bytes may stand for terabytes. */
#define LONGEST_NAME (256 << 10)

struct demangling {
    struct nsp_bytes name;
    jmp_buf too_long;
};

typedef int demangler(const char *symbol, int options, demangle_callbackref take, void *context);

static void take_text(const char *text, size_t size, void *context)
{
    struct demangling *demangling = context;
    if (demangling->name.count + size > LONGEST_NAME)
        longjmp(demangling->too_long, 1); /* Nothing else stops them. They work on the stack. */
    NSP_RESERVE(&demangling->name, size + 1);
    nsp_put_bytes(&demangling->name, text, size);
}

static bool run_demangler(demangler *run, const char *symbol, int options,
                          struct demangling *demangling)
{
    if (setjmp(demangling->too_long))
        return false;
    return run(symbol, options, take_text, demangling);
}

/* NULL if it fails, or if the name is too long. */
static char *demangle_with(demangler *run, const char *symbol, int options)
{
    struct demangling demangling;
    demangling.name = (struct nsp_bytes){0};
    if (run_demangler(run, symbol, options, &demangling))
        nsp_put_string(&demangling.name, "");
    else
        NSP_RELEASE(&demangling.name);
    return (char *)demangling.name.items;
}

/* What follows a mangled Rust name. The legacy scheme has dots of its own, up to its hash. */
static const char *rust_suffix(const char *symbol)
{
    enum {
        HASH_DIGITS = 16
    };
    if (nsp_starts_with(symbol, "_R"))
        return strchrnul(symbol, '.');
    for (const char *hash = strstr(symbol, "17h"); hash; hash = strstr(hash + 1, "17h")) {
        const char *digits = hash + strlen("17h");
        if (strspn(digits, "0123456789abcdef") == HASH_DIGITS && digits[HASH_DIGITS] == 'E')
            return digits + HASH_DIGITS + 1;
    }
    return NULL;
}

/* Each of these returns NULL if `symbol` is not of its language. */
static char *demangle_rust(const char *symbol)
{
    const char *suffix = rust_suffix(symbol);
    NSP_AUTO_FREE char *name =
        suffix ? demangle_with(rust_demangle_callback, symbol, DMGL_NO_OPTS) : NULL;
    return name ? nsp_format("%s%s", name, suffix) : NULL;
}

static char *demangle_fortran(const char *symbol)
{
    static const char separator[] = "_MOD_";
    if (!nsp_starts_with(symbol, "__"))
        return NULL;
    /* gfortran writes module names in lower case, which sets them apart from C's macro-like ones.
     */
    const char *module = symbol + 2, *end = strstr(module, separator);
    if (!end || *module < 'a' || *module > 'z' || !end[strlen(separator)])
        return NULL;
    return nsp_format("%.*s::%s", (int)(end - module), module, end + strlen(separator));
}

/* The demangler prints the parameters of a thunk's target even when asked for none. */
static void drop_parameters(char *name)
{
    char *close = strrchr(name, ')');
    if (!close || (close[1] && close[1] != ' '))
        return;
    size_t depth = 0;
    for (char *at = close; at > name; at--) {
        depth += *at == ')';
        if (*at == '(' && !--depth) {
            *at = '\0';
            return;
        }
    }
}

/* Takes the return type off a template's signature. DMGL_RET_DROP would, but it also takes those
 * of the function types among the template's arguments. */
static void drop_return_type(char *signature, const char *name)
{
    size_t length = strlen(name);
    for (char *at = strstr(signature, name); length && at; at = strstr(at + 1, name)) {
        if (at[length] == '(' && (at == signature || at[-1] == ' ')) {
            memmove(signature, at, strlen(at) + 1);
            return;
        }
    }
}

static char *demangle_cxx(const char *symbol, bool typed)
{
    /* Without parameters the demangler stops after the name, and so misses any suffix. */
    NSP_AUTO_FREE char *name = nsp_starts_with(symbol, "_Z")
                                   ? demangle_with(cplus_demangle_v3_callback, symbol, DMGL_ANSI)
                                   : NULL;
    if (!name)
        return NULL;
    char *signature =
        typed ? demangle_with(cplus_demangle_v3_callback, symbol, DMGL_ANSI | DMGL_PARAMS) : NULL;
    if (signature) {
        drop_return_type(signature, name);
        return signature;
    }
    if (nsp_starts_with(symbol, "_ZT") || nsp_starts_with(symbol, "_ZGT"))
        drop_parameters(name);
    return nsp_format("%s%s", name, strchrnul(symbol, '.'));
}

/* ThinLTO's hash tells a reader nothing. */
static char *drop_hash(char *name)
{
    char *suffix = strstr(name, ".llvm.");
    if (suffix && suffix != name) {
        char *rest = suffix + strlen(".llvm.");
        rest += strspn(rest, "0123456789");
        if (!*rest || *rest == '.')
            memmove(suffix, rest, strlen(rest) + 1);
    }
    return name;
}

static char *demangle_function(const char *symbol, bool typed)
{
    if (*symbol != '_')
        return nsp_strdup(symbol);
    char *name = demangle_rust(symbol); /* First, since its legacy names are valid C++ too. */
    if (!name)
        name = demangle_cxx(symbol, typed);
    if (!name)
        name = demangle_fortran(symbol);
    return name ? name : nsp_strdup(symbol);
}

static char *demangle(const char *symbol, bool typed)
{
    /* No mangled name has a colon or an at sign. */
    const char *part = *symbol == '_' ? strpbrk(symbol, ":@") : NULL;
    NSP_AUTO_FREE char *function = part ? nsp_format("%.*s", (int)(part - symbol), symbol) : NULL;
    char *name = demangle_function(part ? function : symbol, typed);
    name = typed ? name : drop_hash(name);
    NSP_AUTO_FREE char *start = part ? name : NULL;
    return part ? nsp_format("%s%s", start, part) : name;
}

char *nsp_name_plain(const char *symbol)
{
    return demangle(symbol, false);
}

char *nsp_name_typed(const char *symbol)
{
    return demangle(symbol, true);
}

/* The length left once one `.kind` or `.kind.number` is taken off the end. */
static size_t strip_suffix(const char *name, size_t length)
{
    static const char *const kinds[] = {".cold",  ".constprop",   ".isra",       ".part",
                                        ".llvm",  ".lto_priv",    ".localalias", ".__uniq",
                                        ".clone", ".specialized", ".__part"};
    size_t end = length;
    while (end && name[end - 1] >= '0' && name[end - 1] <= '9')
        end--;
    if (end < length && (!end || name[--end] != '.'))
        return length;
    const char *dot = memrchr(name, '.', end);
    if (!dot || dot == name)
        return length;
    size_t start = (size_t)(dot - name);
    for (size_t i = 0; i < NSP_LENGTH(kinds); i++)
        if (strlen(kinds[i]) == end - start && nsp_starts_with(dot, kinds[i]))
            return start;
    return length;
}

size_t nsp_name_stem_length(const char *name)
{
    size_t length = strlen(name);
    for (size_t before = 0; length != before;) {
        before = length;
        length = strip_suffix(name, length);
    }
    return length;
}

size_t nsp_provider_length(const char *probe)
{
    static const char *const bounds[] = {"begin", "end", "suspend", "resume"};
    size_t length = strcspn(probe, ":") + 1;
    if (!probe[length - 1] || probe[length] == ':')
        return 0;
    for (size_t i = 0; i < NSP_LENGTH(bounds); i++)
        if (!strcmp(probe + length, bounds[i]))
            return 0;
    return length;
}
