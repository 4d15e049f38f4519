/* Tells the user of the globs that have matched nothing, and of the names that come near them. */
#include "record/sites/modules.h"
#include "record/sites/selection.h"
#include "text/names.h"
#include "text/near_names.h"

static void offer_names(const struct nsp_session *session, struct nsp_near_names *near,
                        size_t count)
{
    NSP_EACH (module, &session->modules)
        for (uint32_t i = 0; count && (*module)->traced && i < (*module)->functions.count; i++) {
            const struct nsp_function *function = &(*module)->functions.items[i];
            if (function->parent != i || !function->name_count)
                continue;
            NSP_AUTO_FREE char *name = nsp_name_plain(function->names[0].name);
            for (size_t glob = 0; glob < count; glob++)
                nsp_near_names_offer(&near[glob], name);
        }
}

/* A function that nothing calls is no suggestion for itself. */
static void offer_callees(const struct nsp_session *session, struct nsp_near_names *near,
                          size_t count)
{
    offer_names(session, near, count);
    for (size_t i = 0; i < count; i++)
        if (near[i].best->name && nsp_glob_matches(near[i].glob, near[i].best->name)) {
            const char *glob = near[i].glob;
            free(nsp_near_names_finish(&near[i]));
            near[i] = (struct nsp_near_names){.glob = glob};
        }
}

static void offer_probes(const struct nsp_session *session, struct nsp_near_names *near,
                         size_t count)
{
    NSP_EACH (module, &session->modules)
        NSP_EACH (probe, &(*module)->probes.all)
            for (size_t glob = 0; glob < count; glob++) {
                NSP_AUTO_FREE char *bare = nsp_probe_bare_name(probe);
                nsp_near_names_offer(&near[glob],
                                     strchr(near[glob].glob, ':') ? probe->name : bare);
            }
}

static void offer_triggers(const struct nsp_session *session, struct nsp_near_names *near,
                           size_t count)
{
    offer_names(session, near, count);
    NSP_EACH (module, &session->modules)
        NSP_EACH (probe, &(*module)->probes.all)
            for (size_t glob = 0; probe->role == NSP_IS_BEGIN && glob < count; glob++) {
                NSP_AUTO_FREE char *kind = nsp_probe_bare_name(probe);
                nsp_near_names_offer(&near[glob], kind);
            }
}

static void offer_files(const struct nsp_session *session, struct nsp_near_names *near,
                        size_t count)
{
    NSP_EACH (module, &session->modules)
        for (size_t glob = 0; glob < count; glob++)
            nsp_near_names_offer(&near[glob], basename((*module)->elf->path));
}

static void offer_sources(const struct nsp_session *session, struct nsp_near_names *near,
                          size_t count)
{
    NSP_EACH_ENTRY (entry, &session->source_names)
        for (size_t glob = 0; glob < count; glob++)
            nsp_near_names_offer(&near[glob], nsp_entry_pointer(entry));
}

/* The commas of a C++ name are in brackets. */
static bool is_list(const char *glob)
{
    return glob[strcspn(glob, ",<([")] == ',';
}

/* `advice` stands in for near names where there are none. */
static void tell_unmatched(struct nsp_session *session, const char *option,
                           const struct nsp_globs *globs, const char *what, const char *advice,
                           void (*offer)(const struct nsp_session *session,
                                         struct nsp_near_names *near, size_t count))
{
    struct nsp_near_names near[NSP_MOST_MENTIONS] = {0};
    size_t unmatched = 0;
    NSP_EACH (glob, globs)
        if (!glob->matched && unmatched++ < NSP_MOST_MENTIONS)
            near[unmatched - 1].glob = glob->text;
    size_t mentioned = NSP_MIN(unmatched, NSP_MOST_MENTIONS);
    offer(session, near, mentioned);
    for (size_t i = 0; i < mentioned; i++) {
        bool exists = near[i].best->name && nsp_glob_matches(near[i].glob, near[i].best->name);
        NSP_AUTO_FREE char *suggestion = nsp_near_names_finish(&near[i]);
        if (exists && (offer == offer_names || offer == offer_triggers)) {
            nsp_session_note(session, "%s '%s' matched only functions that other options leave out",
                             option, near[i].glob);
            continue;
        }
        nsp_session_note(session, "%s '%s' matched no %s%s", option, near[i].glob, what,
                         is_list(near[i].glob) ? ": repeat the option, once for each glob"
                         : *suggestion         ? suggestion
                                               : advice);
    }
    if (unmatched > mentioned)
        nsp_session_note(session, "%zu more of the globs of %s matched no %s",
                         unmatched - mentioned, option, what);
}

void nsp_selection_finish(struct nsp_session *session)
{
    struct nsp_record_options *options = session->options;
    NSP_AUTO_FREE char *why = nsp_format(
        ": it may be in a library (add --lib%s), %sstripped, or inlined in a build without -g",
        options->instructions ? "" : " or --libcalls",
        options->no_follow ? "in a child (drop --no-follow), " : "");
    struct nsp_naming naming = nsp_naming_of(options);
    static const char not_probes[] = ": it takes a function, and not a probe or its transaction";
    NSP_EACH (option, &naming) {
        bool selects = option->globs == &options->functions ||
                       option->globs == &options->transactions ||
                       option->globs == &options->loops || option->globs == &options->blocks,
             is_x = option->globs == &options->excluded;
        if (option->globs == &options->triggering) {
            tell_unmatched(session, option->name, option->globs, "traced function or transaction",
                           why, offer_triggers);
            continue;
        }
        tell_unmatched(session, option->name, option->globs,
                       selects || is_x ? "function" : "traced function",
                       is_x                                    ? ""
                       : !selects && nsp_wants_probes(options) ? not_probes
                                                               : why,
                       offer_names);
    }
    tell_unmatched(session, "--callers-of", &options->callees, "function that is called by name",
                   ": its callers may use a pointer, or be in a library (add --lib)",
                   offer_callees);
    nsp_insides_finish(session);
    static const char how[] = ": `nanospan list --probes BINARY` shows those of a file";
    tell_unmatched(session, "--probes", &options->probes, "probe", how, offer_probes);
    tell_unmatched(session, "--begin", &options->begins, "probe", how, offer_probes);
    tell_unmatched(session, "--end", &options->ends, "probe", how, offer_probes);
    tell_unmatched(session, "--file", &options->sources, "source file of a function", "",
                   offer_sources);
    tell_unmatched(session, "--exclude-file", &options->excluded_sources,
                   "source file of a function", "", offer_sources);
    tell_unmatched(session, "--lib", &options->libraries, "library that was loaded", "",
                   offer_files);
    tell_unmatched(session, "--exe", &options->executables, "program that ran", "", offer_files);
}
