#include "record/selection.h"

#include <fnmatch.h>

#include "binary/debug_info.h"
#include "binary/names.h"
#include "patch/plan.h"

void nsp_selection_init(struct nsp_session *session)
{
    const struct nsp_record_options *options = session->options;
    session->matched = nsp_alloc(options->functions.count + options->excluded.count +
                                     options->libraries.count + options->executables.count,
                                 sizeof(bool));
    session->near_names = nsp_alloc(options->functions.count, sizeof(char *));
}

void nsp_selection_deinit(struct nsp_session *session)
{
    for (size_t i = 0; session->near_names && i < session->options->functions.count; i++)
        free(session->near_names[i]);
    free((void *)session->near_names);
    free(session->matched);
}

/* A name like `operator[]` also stands for itself. */
static bool glob_matches(const char *glob, const char *name)
{
    return strcmp(glob, name) == 0 || fnmatch(glob, name, 0) == 0;
}

/* By its whole path if the glob has a slash. `libc.so` also matches `libc.so.6`, and the soname
 * `libz.so.1` the file that it links to, `libz.so.1.2.13`. */
static bool select_file(const struct nsp_globs *globs, bool *matched, const char *path)
{
    bool selected = false;
    for (size_t i = 0; i < globs->count; i++) {
        const char *glob = globs->items[i];
        NSP_AUTO_FREE char *real = strchr(glob, '/') ? realpath(glob, NULL) : NULL;
        NSP_AUTO_FREE char *versioned = nsp_format("%s.[0-9s]*", glob);
        const char *name = strchr(glob, '/') ? path : basename(path);
        if (glob_matches(glob, name) || glob_matches(versioned, name) ||
            (real && !strcmp(real, path)))
            selected = matched[i] = true;
    }
    return selected;
}

static bool *excluded_matched(const struct nsp_session *session)
{
    return session->matched + session->options->functions.count;
}

static bool *libraries_matched(const struct nsp_session *session)
{
    return excluded_matched(session) + session->options->excluded.count;
}

static bool *executables_matched(const struct nsp_session *session)
{
    return libraries_matched(session) + session->options->libraries.count;
}

bool nsp_select_executable(struct nsp_session *session, const char *path, const char *invoked)
{
    const struct nsp_globs *globs = &session->options->executables;
    bool by_file = select_file(globs, executables_matched(session), path);
    return select_file(globs, executables_matched(session), invoked) || by_file || !globs->count;
}

bool nsp_select_library(struct nsp_session *session, const char *path)
{
    return select_file(&session->options->libraries, libraries_matched(session), path);
}

/* `Cache<int>::find<char>` gives `Cache::find`. An operator's name is left as it is. */
static char *without_arguments(const char *name)
{
    char *bare = nsp_strdup(name), *end = bare;
    size_t depth = 0;
    for (; *name && (depth || !nsp_starts_with(name, "::operator")); name++) {
        depth += *name == '<';
        if (!depth)
            *end++ = *name;
        depth -= depth && *name == '>';
    }
    memcpy(end, name, strlen(name) + 1);
    return bare;
}

/* The ways in which a user may name a symbol. */
static void add_spellings(struct nsp_strings *spellings, const char *symbol)
{
    char *plain = nsp_name_plain(symbol);
    NSP_PUSH(spellings, plain);
    if (strcmp(plain, symbol) != 0)
        NSP_PUSH(spellings, nsp_strdup(symbol));
    if (strchr(plain, '<') && plain[0] != '<')
        NSP_PUSH(spellings, without_arguments(plain));
    size_t stem = nsp_name_stem_length(plain);
    if (stem && plain[stem - 1] == '_' && plain[0] != '_') /* Fortran adds an underscore. */
        NSP_PUSH(spellings, nsp_format("%.*s", (int)stem - 1, plain));
    if (plain[stem])
        NSP_PUSH(spellings, nsp_format("%.*s", (int)stem, plain));
}

static bool any_spelling_matches(const char *glob, const struct nsp_strings *spellings)
{
    NSP_EACH (spelling, spellings)
        if (glob_matches(glob, *spelling))
            return true;
    return false;
}

/* Whether the glob differs from a spelling only in case, or by leaving out its scope. */
static bool nearly_matches(const char *glob, const struct nsp_strings *spellings)
{
    NSP_EACH (spelling, spellings)
        for (const char *part = *spelling; part; part = strstr(part, "::")) {
            part += strspn(part, ":");
            if (fnmatch(glob, part, FNM_CASEFOLD) == 0)
                return true;
        }
    return false;
}

static bool any_has_parameters(const struct nsp_globs *globs)
{
    NSP_EACH (glob, globs)
        if (strchr(*glob, '('))
            return true;
    return false;
}

/* `matched` has a flag for each -f glob. */
static enum nsp_treatment choose(struct nsp_session *session, const struct nsp_function *function,
                                 bool *matched)
{
    const struct nsp_record_options *options = session->options;
    NSP_CLEANUP(nsp_strings_release) struct nsp_strings spellings = {0};
    if (options->functions.count || options->excluded.count) {
        struct nsp_made_name spare;
        add_spellings(&spellings, nsp_function_name(function, &spare));
        if (any_has_parameters(&options->functions) || any_has_parameters(&options->excluded))
            NSP_PUSH(&spellings, nsp_name_typed(nsp_function_name(function, &spare)));
        for (uint32_t i = 1; i < function->name_count; i++)
            add_spellings(&spellings, function->names[i].name);
    }
    bool named = false, excluded = false;
    for (size_t i = 0; i < options->functions.count; i++) {
        const char *glob = options->functions.items[i];
        if (any_spelling_matches(glob, &spellings))
            named = matched[i] = true;
        else if (!matched[i] && !session->near_names[i] && nearly_matches(glob, &spellings))
            session->near_names[i] = nsp_strdup(spellings.items[0]);
    }
    for (size_t i = 0; i < options->excluded.count; i++)
        if (any_spelling_matches(options->excluded.items[i], &spellings))
            excluded = excluded_matched(session)[i] = true;
    if (excluded)
        return NSP_UNTRACED;
    if (options->functions.count)
        return named ? NSP_TIMED : NSP_UNTRACED;
    return function->brief && function->is_leaf && !options->time_all ? NSP_COUNTED : NSP_TIMED;
}

struct inlined_search {
    const char *glob;
    struct nsp_strings hosts;
};

static bool is_wanted(void *context, const char *name)
{
    NSP_CLEANUP(nsp_strings_release) struct nsp_strings spellings = {0};
    add_spellings(&spellings, name);
    const char *glob = ((struct inlined_search *)context)->glob;
    /* DWARF gives a function with internal linkage no scope in its name. */
    const char *scope = strrchr(glob, ':');
    return any_spelling_matches(glob, &spellings) ||
           (scope && !strpbrk(scope, "*?") && strcmp(scope + 1, name) == 0);
}

static void add_host(void *context, const char *name, const char *host)
{
    (void)name;
    struct nsp_strings *hosts = &((struct inlined_search *)context)->hosts;
    NSP_AUTO_FREE char *plain = nsp_name_plain(host);
    if (hosts->count < 1000 && !nsp_strings_contain(hosts, plain))
        NSP_PUSH(hosts, nsp_strdup(plain));
}

/* Returns whether it found any. */
static bool tell_where_inlined(struct nsp_session *session, struct nsp_debug_info *info,
                               const char *glob)
{
    enum {
        SHOWN = 8
    };
    struct inlined_search search = {.glob = glob};
    nsp_debug_info_find_inlined(info, is_wanted, add_host, &search);
    char *list = nsp_strdup("");
    for (size_t i = 0; i < NSP_MIN(search.hosts.count, SHOWN); i++) {
        NSP_AUTO_FREE char *shorter = list;
        list = nsp_format("%s%s%s", shorter, i ? ", " : "", search.hosts.items[i]);
    }
    bool found = search.hosts.count;
    if (found)
        nsp_session_note(session, "'%s' has no code of its own to trace: it was inlined into %s%s",
                         glob, list, search.hosts.count > SHOWN ? " and others" : "");
    free(list);
    nsp_strings_release(&search.hosts);
    return found;
}

void nsp_select_functions(struct nsp_session *session, const struct nsp_functions *functions,
                          uint8_t *treatments)
{
    const struct nsp_globs *globs = &session->options->functions;
    NSP_AUTO_FREE bool *matched = nsp_alloc(globs->count, sizeof *matched);
    for (uint32_t i = 0; i < functions->count; i++)
        if (functions->items[i].parent == i)
            treatments[i] = (uint8_t)choose(session, &functions->items[i], matched);

    struct nsp_debug_info *info = NULL;
    for (size_t i = 0; i < globs->count; i++) {
        if (!matched[i] && !session->matched[i] && !info)
            info = nsp_debug_info_open(functions->elf);
        session->matched[i] = session->matched[i] || matched[i] ||
                              (info && tell_where_inlined(session, info, globs->items[i]));
    }
    nsp_debug_info_destroy(info);
}

static void tell_unmatched(struct nsp_session *session, const struct nsp_globs *globs,
                           const bool *matched, const char *option, const char *what)
{
    for (size_t i = 0; i < globs->count; i++)
        if (!matched[i])
            nsp_session_note(session, "%s '%s' matched no %s", option, globs->items[i], what);
}

void nsp_selection_finish(struct nsp_session *session)
{
    const struct nsp_record_options *options = session->options;
    for (size_t i = 0; i < options->functions.count; i++) {
        if (session->matched[i] || !session->near_names[i])
            continue;
        nsp_session_note(session, "-f '%s' matched no function; did you mean '%s'?",
                         options->functions.items[i], session->near_names[i]);
        session->matched[i] = true;
    }
    tell_unmatched(session, &options->functions, session->matched, "-f",
                   "function: it may be in a library (add --lib), stripped, or inlined in a build "
                   "without -g");
    tell_unmatched(session, &options->excluded, excluded_matched(session), "-x", "function");
    tell_unmatched(session, &options->libraries, libraries_matched(session), "--lib",
                   "library that was loaded");
    tell_unmatched(session, &options->executables, executables_matched(session), "--exe",
                   "program that ran");
}
