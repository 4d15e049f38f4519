#include "record/replace/replacing.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>

#include "binary/debug_info.h"
#include "process/memory.h"
#include "record/name_list.h"
#include "record/replace/loading.h"
#include "record/sites/selection.h"
#include "record/target.h"

/* The files that a name is sought in. */
struct scopes {
    struct nsp_linked_file *program;
    struct nsp_linked_files own;        /* The program and the libraries that it came with. */
    struct nsp_linked_files with_added; /* Those of --load, and then its own. */
};

static void scopes_deinit(struct scopes *scopes)
{
    NSP_RELEASE(&scopes->own);
    NSP_RELEASE(&scopes->with_added);
}

/* The functions other than `except` that `name` was inlined into, or "". */
static const char *hosts_of(struct nsp_linked_file *file, const char *name, const char *except)
{
    NSP_AUTO_FREE char *question = nsp_format("%s\n%s", name, except);
    uint64_t key = nsp_map_key_of(question);
    if (!nsp_map_get(&file->inlinings, key)) {
        struct nsp_debug_info *info = nsp_debug_info_open(file->elf);
        NSP_AUTO_FREE char *glob = nsp_glob_quote(name);
        char *hosts = info ? nsp_list_inlining_hosts(info, glob, except) : NULL;
        nsp_map_put(&file->inlinings, key, (uintptr_t)(hosts ? hosts : nsp_strdup("")));
        nsp_debug_info_destroy(info);
    }
    return nsp_map_get_pointer(&file->inlinings, key);
}

static struct nsp_error *find_own(const struct scopes *scopes, const char *name, bool any_copy,
                                  bool explains, struct nsp_linked_function *found)
{
    struct nsp_error *err = nsp_linked_function_find(&scopes->own, name, any_copy, found);
    const char *hosts =
        err && err->code == ENOENT && explains ? hosts_of(scopes->program, name, "") : "";
    if (!*hosts)
        return err;
    nsp_error_destroy(err);
    return nsp_error_create("'%s' has no code of its own: it was inlined into %s", name, hosts);
}

static struct nsp_error *check_against_earlier(const struct nsp_replacing *replacing,
                                               const struct nsp_resolved *resolved)
{
    NSP_EACH (earlier, &replacing->resolved)
        if (nsp_same_function(earlier->old, resolved->old) &&
            nsp_same_function(earlier->caller, resolved->caller))
            return nsp_error_create("%s is for the same calls", earlier->replacement->option);
    return NULL;
}

static struct nsp_error *find_new(const struct scopes *scopes, struct nsp_resolved *resolved)
{
    const char *name = resolved->replacement->new_name;
    NSP_TRY(nsp_linked_function_find(&scopes->with_added, name, false, &resolved->new));
    if (nsp_same_function(resolved->old, resolved->new))
        return nsp_error_create("both names are those of one function");
    if (resolved->new.is_resolver)
        return nsp_error_create("'%s' is an ifunc, whose code is chosen at run time; name a "
                                "function that calls it",
                                name);
    return NULL;
}

/* Calls that the compiler has put beyond reach. */
static void note_escapes(struct nsp_replacing *replacing, const struct nsp_resolved *resolved)
{
    const struct nsp_replacement *replacement = resolved->replacement;
    const char *old = replacement->old_name;
    assert(resolved->old.file);
    NSP_AUTO_FREE char *new = nsp_name_plain(resolved->new.file ? resolved->new.symbol : "");
    const char *hosts = hosts_of(resolved->old.file, old, new);
    if (*hosts)
        NSP_PUSH(&replacing->notes,
                 nsp_format("'%s' was inlined into %s, where it runs as before", old, hosts));
    hosts = resolved->caller.file ? hosts_of(resolved->caller.file, replacement->caller, "") : "";
    if (*hosts)
        NSP_PUSH(&replacing->notes,
                 nsp_format("'%s' was inlined into %s, where its calls stay as they are",
                            replacement->caller, hosts));

    NSP_AUTO_VECTOR struct nsp_symbols copies = {0};
    nsp_linked_copies(resolved->old, &copies);
    struct nsp_name_list list = {0};
    NSP_EACH (copy, &copies)
        if (!strstr(copy->name, ".cold"))
            nsp_name_list_add(&list, copy->name);
    NSP_AUTO_FREE char *names = nsp_name_list_finish(&list);
    if (names)
        NSP_PUSH(
            &replacing->notes,
            nsp_format("the compiler copied '%s' as %s, whose calls stay as they are", old, names));
}

/* Unless it `expects` the functions, a program that lacks them is passed over. */
static struct nsp_error *resolve(struct nsp_replacing *replacing, const struct scopes *scopes,
                                 struct nsp_replacement *replacement, bool expects)
{
    struct nsp_resolved resolved = {.replacement = replacement};
    struct nsp_error *err = find_own(scopes, replacement->old_name, false, expects, &resolved.old);
    if (!err && replacement->caller)
        err = find_own(scopes, replacement->caller, true, expects, &resolved.caller);
    if (err && err->code == ENOENT && !expects) {
        nsp_error_destroy(err);
        return NULL;
    }
    if (err && err->code == ENOENT && replacing->is_command && !replacing->is_running &&
        !strchr(err->message, '?'))
        nsp_text_append(&err->message, "; ", "if it is in a program that %s starts, add --exe NAME",
                        basename(scopes->program->elf->path));
    NSP_TRY(err);
    if (replacement->new_name)
        NSP_TRY(find_new(scopes, &resolved));
    NSP_TRY(check_against_earlier(replacing, &resolved));
    note_escapes(replacing, &resolved);
    NSP_PUSH(&replacing->resolved, resolved);
    return NULL;
}

static struct nsp_error *open_added(struct nsp_session *session, struct nsp_linked_files *added)
{
    NSP_EACH (path, &session->options->loads) {
        NSP_AUTO_CLOSE int fd = open(*path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
        NSP_AUTO_FREE char *real = fd < 0 ? NULL : realpath(*path, NULL);
        struct nsp_linked_file *file = NULL;
        struct nsp_error *err =
            nsp_linked_file_get(&session->replacing.known, fd, real ? real : *path, &file);
        if (err)
            return nsp_error_wrap(err, "--load");
        file->is_added = true;
        NSP_PUSH(added, file);
    }
    return NULL;
}

static struct nsp_error *resolve_all(struct nsp_session *session, struct nsp_loading *loading)
{
    struct nsp_replacing *replacing = &session->replacing;
    struct nsp_record_options *options = session->options;
    assert(loading->files.count);
    NSP_CLEANUP(scopes_deinit) struct scopes scopes = {.program = loading->files.items[0]};
    NSP_TRY(open_added(session, &scopes.with_added));
    size_t added = scopes.with_added.count;
    NSP_EACH (file, &loading->files)
        if (!(*file)->is_added || (*file)->is_program) {
            NSP_PUSH(&scopes.own, *file);
            NSP_PUSH(&scopes.with_added, *file);
        }
    NSP_EACH (replacement, &options->replacements) {
        struct nsp_error *err = resolve(replacing, &scopes, replacement,
                                        replacing->is_command || options->executables.count);
        if (err && replacing->is_command)
            return nsp_error_wrap(err, "%s", replacement->option);
        if (err)
            NSP_PUSH(&replacing->notes,
                     nsp_format("%s is not applied to %s: %s", replacement->option,
                                scopes.program->elf->path, err->message));
        nsp_error_destroy(err);
    }
    bool is_wanted = replacing->resolved.count || !options->replacements.count;
    for (size_t i = 0; is_wanted && i < added; i++)
        NSP_TRY(nsp_loading_add(loading, scopes.with_added.items[i]));
    nsp_replacing_route(replacing, &loading->files);
    return NULL;
}

struct nsp_error *nsp_replacing_prepare(struct nsp_session *session, pid_t pid, bool is_command)
{
    struct nsp_replacing *replacing = &session->replacing;
    if (!nsp_changes_code(session->options) || replacing->pid == pid)
        return NULL;
    replacing->pid = pid;
    struct nsp_tracee tracee;
    struct nsp_loading loading = {.known = &replacing->known, .pid = pid, .tracee = &tracee};
    struct nsp_error *err = nsp_tracee_init(&tracee, pid);
    loading.memory = tracee.memory;
    NSP_AUTO_FREE char *path = nsp_proc_executable(pid);
    if (path && nsp_is_selected_program(session, pid, tracee.memory, path)) {
        replacing->is_command = is_command;
        err = err ? err : nsp_loading_run_loader(&loading);
        err = err ? err : resolve_all(session, &loading);
    }
    NSP_RELEASE(&loading.files);
    nsp_close_slot(&tracee.memory);
    if (!err || err->code != ESRCH)
        return err;
    nsp_error_destroy(err); /* As when a library is missing, which the loader has said. */
    return NULL;
}

struct nsp_error *nsp_replacing_prepare_running(struct nsp_session *session, pid_t pid)
{
    struct nsp_replacing *replacing = &session->replacing;
    if (!nsp_changes_code(session->options) || replacing->pid == pid)
        return NULL;
    replacing->pid = pid;
    replacing->is_running = true;
    replacing->is_command = !session->images.count; /* Or else it has run another program. */
    struct nsp_loading loading = {.known = &replacing->known, .pid = pid, .memory = -1};
    struct nsp_error *err = nsp_memory_open(nsp_proc_live_thread(pid), &loading.memory);
    err = err ? err : nsp_loading_list_files(&loading);
    err = err ? err : resolve_all(session, &loading);
    NSP_RELEASE(&loading.files);
    nsp_close_slot(&loading.memory);
    return err;
}

void nsp_replacing_forget(struct nsp_replacing *replacing)
{
    NSP_EACH (file, &replacing->files)
        nsp_routes_deinit(&file->routes);
    NSP_RELEASE(&replacing->files);
    NSP_RELEASE(&replacing->resolved);
    nsp_strings_release(&replacing->notes);
    replacing->pid = 0;
    replacing->is_command = replacing->is_running = false;
}

struct nsp_error *nsp_replacing_finish(struct nsp_session *session)
{
    struct nsp_error *err = session->replacing.failure;
    session->replacing.failure = NULL;
    NSP_EACH (replacement, &session->options->replacements) {
        if (err || replacement->applied)
            continue;
        err = nsp_error_create("%s was applied to no program that ran", replacement->option);
        nsp_session_lock(session);
        nsp_recording_add_note(session->recording, err->message);
        nsp_session_unlock(session);
    }
    return err;
}

void nsp_replacing_deinit(struct nsp_replacing *replacing)
{
    nsp_replacing_forget(replacing);
    nsp_linked_files_destroy(&replacing->known);
    nsp_error_destroy(replacing->failure);
}
