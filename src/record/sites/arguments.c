#include "record/sites/arguments.h"

#include <errno.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include "trace/records.h"

struct nsp_prototype **nsp_arguments_prepare(struct nsp_session *session,
                                             const struct nsp_functions *functions,
                                             const struct nsp_choice *choices)
{
    struct nsp_prototype **prototypes = NULL;
    struct nsp_debug_info *info = NULL;
    struct nsp_name_list untyped = {0};
    for (size_t i = 0; i < functions->count; i++) {
        const struct nsp_function *function = &functions->items[i];
        if (!choices[i].values || function->hazard)
            continue;
        if (!prototypes) {
            prototypes = nsp_alloc(functions->count, sizeof(struct nsp_prototype *));
            info = nsp_debug_info_open_with_locations(functions->elf);
        }
        struct nsp_symbol symbol =
            function->name_count ? *function->names : (struct nsp_symbol){.name = ""};
        symbol.address = function->start;
        prototypes[i] =
            info ? nsp_prototype_of_definition(info, &symbol, function->frame_size) : NULL;
        struct nsp_made_name spare;
        if (!prototypes[i])
            nsp_name_list_add(&untyped, nsp_function_name(function, &spare));
    }
    nsp_debug_info_destroy(info);
    nsp_arguments_note_untyped(session, &untyped, functions->elf->path);
    return prototypes;
}

void nsp_arguments_release(struct nsp_prototype **prototypes, size_t count)
{
    for (size_t i = 0; prototypes && i < count; i++)
        nsp_prototype_destroy(prototypes[i]);
    free((void *)prototypes);
}

/* A filter cannot be read, and may kill, so a child tries the runtime's system calls. */
static bool child_can_read_itself(void)
{
    pid_t child = fork();
    if (!child) {
        unsigned char byte = 0;
        struct iovec place = {&byte, sizeof byte};
        prctl(PR_SET_DUMPABLE, 0);
        syscall(SYS_mincore, NULL, 0, &byte);
        _exit(syscall(SYS_process_vm_readv, getpid(), &place, 1, &place, 1, 0) != 1);
    }
    int status = -1;
    while (child > 0 && waitpid(child, &status, 0) < 0 && errno == EINTR)
        continue;
    return !status;
}

bool nsp_arguments_may_read_strings(struct nsp_session *session, unsigned filters)
{
    if (session->tried_strings || !session->options->arguments.count)
        return session->reads_strings;
    session->tried_strings = true;
    session->reads_strings = !filters || child_can_read_itself();
    if (!session->reads_strings)
        nsp_session_note(
            session, "strings are shown as addresses: a seccomp filter forbids process_vm_readv");
    return session->reads_strings;
}

void nsp_arguments_note_untyped(struct nsp_session *session, struct nsp_name_list *untyped,
                                const char *where)
{
    NSP_AUTO_FREE char *names = nsp_name_list_finish(untyped);
    if (names)
        nsp_session_note(session,
                         "no arguments or results are recorded for %s: there is no debug "
                         "information (DWARF, from -g) for them in %s",
                         names, where);
}

void nsp_arguments_announce(struct nsp_session *session, const struct nsp_prototype *prototype,
                            uint32_t number)
{
    if (!prototype)
        return;
    NSP_AUTO_VECTOR struct nsp_bytes records = {0};
    nsp_put_signature(&records, number, &prototype->signature);
    nsp_recording_add_record(session->recording, &records);
}
