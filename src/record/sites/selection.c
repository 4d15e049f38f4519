#include "record/sites/selection.h"

#include "binary/debug_info.h"
#include "record/adapters/automatic.h"
#include "record/processes.h"
#include "record/sites/callers.h"
#include "record/sites/modules.h"
#include "text/names.h"
#include "text/text.h"

/* By its whole path if the glob has a slash. `libc.so` also matches `libc.so.6`, and the soname
 * `libz.so.1` the file that it links to, `libz.so.1.2.13`. */
static bool select_file(struct nsp_globs *globs, const char *path)
{
    bool selected = false;
    NSP_EACH (glob, globs) {
        NSP_AUTO_FREE char *real = strchr(glob->text, '/') ? realpath(glob->text, NULL) : NULL;
        NSP_AUTO_FREE char *versioned = nsp_format("%s.[0-9s]*", glob->text);
        const char *name = strchr(glob->text, '/') ? path : basename(path);
        if (nsp_glob_matches(glob->text, name) || nsp_glob_matches(versioned, name) ||
            (real && !strcmp(real, path)))
            selected = glob->matched = true;
    }
    return selected;
}

bool nsp_select_executable(struct nsp_session *session, const char *path, const char *invoked)
{
    struct nsp_globs *globs = &session->options->executables;
    bool by_file = select_file(globs, path);
    return select_file(globs, invoked) || by_file || !globs->count;
}

bool nsp_select_library(struct nsp_session *session, const char *path)
{
    return select_file(&session->options->libraries, path);
}

struct nsp_naming nsp_naming_of(struct nsp_record_options *options)
{
    struct nsp_naming naming = {.items = {{"-f", &options->functions},
                                          {"--txn", &options->transactions},
                                          {"--under", &options->under},
                                          {"--trigger", &options->triggering},
                                          {"--args", &options->arguments},
                                          {"--loops", &options->loops},
                                          {"--blocks", &options->blocks},
                                          {"-x", &options->excluded}},
                                .count = NSP_LENGTH(naming.items)};
    NSP_EACH (option, &naming) {
        naming.any |= option->globs->count > 0;
        naming.typed |= option->globs->typed;
    }
    return naming;
}

/* A directory stands for all the files below it. */
static bool select_source(struct nsp_globs *globs, const char *file)
{
    bool selected = false;
    NSP_EACH (glob, globs) {
        bool has_slash = glob->text[strlen(glob->text) - 1] == '/';
        NSP_AUTO_FREE char *below = nsp_format("%s%s*", glob->text, has_slash ? "" : "/");
        if (nsp_glob_matches_path(glob->text, file) || nsp_glob_matches_path(below, file))
            selected = glob->matched = true;
    }
    return selected;
}

/* `file` is NULL if it is unknown. */
static struct nsp_choice choose(struct nsp_record_options *options,
                                const struct nsp_strings *spellings, const char *file, bool tiny,
                                bool is_caller)
{
    bool listed = nsp_globs_match(&options->functions, spellings) || is_caller;
    bool in_file = file && select_source(&options->sources, file);
    bool excluded = nsp_globs_match(&options->excluded, spellings);
    excluded |= file && select_source(&options->excluded_sources, file);
    if (excluded)
        return (struct nsp_choice){NSP_UNTRACED, false};
    /* These need a function's times, so they select it whatever -f and --file say. */
    bool needed = nsp_globs_match(&options->under, spellings);
    if (options->instructions) /* Only an entry hook, which leads into translated code. */
        return (struct nsp_choice){needed ? NSP_COUNTED : NSP_UNTRACED, false};
    needed |= nsp_globs_match(&options->triggering, spellings);
    needed |= nsp_globs_match(&options->transactions, spellings);
    needed |= nsp_globs_match(&options->loops, spellings);
    needed |= nsp_globs_match(&options->blocks, spellings);
    bool selected = listed || in_file || needed || !nsp_selects_functions(options);
    bool values = selected && nsp_globs_match(&options->arguments, spellings);
    if (!selected)
        return (struct nsp_choice){NSP_UNTRACED, false};
    bool timed = listed || needed || values || !tiny || options->time_all;
    return (struct nsp_choice){timed ? NSP_TIMED : NSP_COUNTED, values};
}

uint64_t nsp_trigger_limit(const struct nsp_record_options *options,
                           const struct nsp_strings *spellings)
{
    uint64_t limit = UINT64_MAX;
    NSP_EACH (trigger, &options->triggers)
        NSP_EACH (spelling, spellings)
            if (nsp_glob_matches(trigger->glob, *spelling))
                limit = NSP_MIN(limit, trigger->ns);
    return limit;
}

/* The drain knows a function by its best name alone, which a glob for an alias does not match. */
static void note_roles(struct nsp_session *session, const struct nsp_strings *spellings,
                       const char *symbol)
{
    struct nsp_record_options *options = session->options;
    uint64_t key = nsp_map_key_of(symbol);
    bool is_root = nsp_globs_match(&options->under, spellings);
    bool is_transaction = nsp_globs_match(&options->transactions, spellings);
    uint64_t limit = nsp_trigger_limit(options, spellings);
    if (!is_root && !is_transaction && limit == UINT64_MAX)
        return;
    nsp_session_lock(session);
    if (is_root)
        nsp_map_put(&session->roots, key, 1);
    if (is_transaction)
        nsp_map_put(&session->transactions, key, 1);
    if (limit != UINT64_MAX)
        nsp_map_put(&session->trigger_limits, key, limit + 1);
    nsp_session_unlock(session);
}

struct nsp_choice nsp_select_library_call(struct nsp_session *session, const char *symbol)
{
    NSP_CLEANUP(nsp_strings_release) struct nsp_strings spellings = {0};
    nsp_add_spellings(&spellings, symbol, nsp_naming_of(session->options).typed);
    struct nsp_choice choice =
        choose(session->options, &spellings, NULL, false,
               session->options->is_automatic && nsp_is_process_call(symbol));
    if (choice.treatment == NSP_TIMED)
        note_roles(session, &spellings, symbol);
    return choice;
}

bool nsp_select_span(struct nsp_session *session, const char *name)
{
    struct nsp_strings spellings = {(char *[]){(char *)name}, 1, 1};
    nsp_globs_match(&session->options->functions, &spellings);
    if (nsp_globs_match(&session->options->excluded, &spellings))
        return false;
    note_roles(session, &spellings, name);
    return true;
}

struct inlined_search {
    const char *glob;
    const char *except;
    struct nsp_strings hosts;
};

static bool is_wanted(void *context, const char *name)
{
    const char *glob = ((struct inlined_search *)context)->glob;
    /* DWARF gives a function with internal linkage no scope in its name. */
    const char *scope = strrchr(glob, ':');
    return nsp_glob_names(glob, name) ||
           (scope && !strpbrk(scope, "*?") && strcmp(scope + 1, name) == 0);
}

static void add_host(void *context, const char *name, const char *host)
{
    (void)name;
    struct nsp_strings *hosts = &((struct inlined_search *)context)->hosts;
    NSP_AUTO_FREE char *plain = nsp_name_plain(host);
    if (hosts->count < 1000 && strcmp(plain, ((struct inlined_search *)context)->except) != 0 &&
        !nsp_strings_contain(hosts, plain))
        NSP_PUSH(hosts, nsp_strdup(plain));
}

char *nsp_list_inlining_hosts(struct nsp_debug_info *info, const char *glob, const char *except)
{
    struct inlined_search search = {.glob = glob, .except = except};
    nsp_debug_info_find_inlined(info, is_wanted, add_host, &search);
    char *list = NULL;
    for (size_t i = 0; i < NSP_MIN(search.hosts.count, NSP_MOST_MENTIONS); i++)
        nsp_text_append(&list, ", ", "%s", search.hosts.items[i]);
    if (search.hosts.count > NSP_MOST_MENTIONS)
        nsp_text_append(&list, " ", "and others");
    nsp_strings_release(&search.hosts);
    return list;
}

/* Each search reads all of the debug information, so only the first few globs get one. */
static void explain_inlined(struct nsp_session *session, const struct nsp_elf *elf,
                            struct nsp_debug_info **info, struct nsp_globs *globs)
{
    size_t searches = 0;
    NSP_EACH (glob, globs) {
        if (glob->matched || searches++ >= NSP_MOST_MENTIONS)
            continue;
        if (!*info)
            *info = nsp_debug_info_open(elf);
        if (!*info)
            return;
        NSP_AUTO_FREE char *hosts = nsp_list_inlining_hosts(*info, glob->text, "");
        if (hosts)
            nsp_session_note(session,
                             "'%s' has no code of its own to trace: it was inlined into %s",
                             glob->text, hosts);
        glob->matched = hosts;
    }
}

void nsp_select_functions(struct nsp_session *session, const struct nsp_functions *functions,
                          const struct nsp_flow_map *flow, struct nsp_choice *choices)
{
    struct nsp_record_options *options = session->options;
    struct nsp_naming naming = nsp_naming_of(options);
    bool by_source = options->sources.count || options->excluded_sources.count;
    struct nsp_debug_info *info = by_source ? nsp_debug_info_open(functions->elf) : NULL;
    if (by_source && !info)
        nsp_session_note(session, "%s has no debug information, so its source files are unknown",
                         functions->elf->path);
    NSP_AUTO_FREE bool *callers = options->callees.count
                                      ? nsp_find_callers(functions, flow, &options->callees)
                                      : nsp_alloc(functions->count, sizeof *callers);
    if (options->is_automatic)
        nsp_auto_choose(options, functions, flow, callers);
    for (uint32_t i = 0; i < functions->count; i++) {
        const struct nsp_function *function = &functions->items[i];
        if (function->parent != i)
            continue;
        NSP_CLEANUP(nsp_strings_release) struct nsp_strings spellings = {0};
        struct nsp_made_name spare;
        const char *symbol = naming.any ? nsp_function_name(function, &spare) : NULL;
        if (symbol)
            nsp_function_add_spellings(function, &spellings, naming.typed);
        const char *file = NULL;
        uint32_t line = 0;
        if (info)
            nsp_debug_info_locate(info, function->start, &file, &line);
        if (file && !nsp_map_get(&session->source_names, nsp_map_key_of(basename(file))))
            nsp_map_put(&session->source_names, nsp_map_key_of(basename(file)),
                        (uintptr_t)nsp_strdup(basename(file)));
        choices[i] =
            choose(options, &spellings, file, function->brief && function->is_leaf, callers[i]);
        if (symbol && choices[i].treatment == NSP_TIMED)
            note_roles(session, &spellings, symbol);
    }
    NSP_EACH (option, &naming)
        if (option->globs != &options->excluded)
            explain_inlined(session, functions->elf, &info, option->globs);
    explain_inlined(session, functions->elf, &info, &options->callees);
    nsp_debug_info_destroy(info);
}

void nsp_selection_announce(struct nsp_session *session, const char *symbol, uint32_t number)
{
    uint64_t key = nsp_map_key_of(symbol);
    uint64_t limit = nsp_map_get(&session->trigger_limits, key);
    if (nsp_map_get(&session->roots, key))
        nsp_recording_add_root(session->recording, number);
    if (nsp_map_get(&session->transactions, key)) {
        nsp_recording_give_role(session->recording, number, NSP_IS_TRANSACTION, NULL);
        session->result->has_transactions = true;
    }
    if (limit)
        nsp_recording_add_trigger(session->recording, number, symbol, limit - 1);
}
