/* The processes of <nanospan/instrument.h>: starts a recorder, and listens to it. */
#include <errno.h>
#include <sys/socket.h>

#include "instrument/link.h"
#include "instrument/options.h"
#include "process/installation.h"
#include "process/orphan.h"

struct nsp_process {
    int link;
    pid_t pid; /* 0 until it has started. */
    struct nsp_strings notes;
    char *failure; /* NULL until the recording has finished; then perhaps "". */
    bool has_status;
    int status;
};

/* False if there is none. */
static bool receive(struct nsp_process *process, int flags)
{
    char packet[NSP_LONGEST_PACKET];
    ssize_t size = 0;
    while ((size = recv(process->link, packet, sizeof packet - 1, flags)) < 0 && errno == EINTR)
        continue;
    if (size <= 0)
        return false;
    packet[size] = '\0';
    const char *text = packet + 1;
    if (*packet == NSP_PACKET_NOTE) {
        NSP_PUSH(&process->notes, nsp_strdup(text));
    } else if (*packet == NSP_PACKET_STARTED) {
        process->pid = (pid_t)strtol(text, NULL, 10);
    } else if (*packet == NSP_PACKET_FINISHED && !process->failure) {
        process->failure = nsp_strdup(text);
    } else if (*packet == NSP_PACKET_STATUS) {
        process->status = (int)strtol(text, NULL, 10);
        process->has_status = true;
    }
    return true;
}

static struct nsp_error *await_finish(struct nsp_process *process)
{
    while (!process->failure)
        if (!receive(process, 0))
            return nsp_error_create("the recorder has died");
    return *process->failure ? nsp_error_create("%s", process->failure) : NULL;
}

/* `target` is the end of its command line. */
static struct nsp_error *start_recorder(const struct nsp_options *options, char *const *target,
                                        int *link)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return nsp_error_system(errno, "cannot start the recorder");
    *link = ends[0];
    NSP_AUTO_CLOSE int far_end = ends[1];
    NSP_AUTO_FREE char *recorder = nsp_recorder_path();
    NSP_AUTO_FREE char *link_option = nsp_format("--" NSP_LINK_OPTION "=%d", far_end);
    NSP_AUTO_VECTOR struct nsp_strings words = {0};
    NSP_PUSH(&words, recorder ? recorder : "nanospan"); /* Failing that, any on the PATH. */
    NSP_PUSH(&words, "record");
    NSP_PUSH(&words, link_option);
    if (nsp_changes_code(&options->record) && !options->speaks_of_tracing) {
        NSP_PUSH(&words, "--exclude=*");
        NSP_PUSH(&words, "--output=/dev/null");
        NSP_PUSH(&words, "--no-sched");
    }
    NSP_EACH (word, &options->words)
        NSP_PUSH(&words, *word);
    for (; *target; target++)
        NSP_PUSH(&words, *target);
    NSP_PUSH(&words, NULL);
    return nsp_orphan_start(words.items, far_end);
}

static struct nsp_error *start(const struct nsp_options *options, char *const *target,
                               struct nsp_process **out)
{
    if (options->listener.hear || options->record.watcher.show)
        return nsp_error_create(
            "handlers are called only by nsp_recorder_launch and nsp_recorder_attach");
    struct nsp_process *process = nsp_alloc(1, sizeof *process);
    process->link = -1;
    struct nsp_error *err = start_recorder(options, target, &process->link);
    while (!err && !process->pid && !process->failure && receive(process, 0))
        continue;
    if (!err && !process->pid)
        err = await_finish(process);
    if (err)
        nsp_process_close(process);
    else
        *out = process;
    return err;
}

struct nsp_error *nsp_process_launch(char *const *command, const struct nsp_options *options,
                                     struct nsp_process **out)
{
    NSP_TRY(nsp_options_check(options, command, 0));
    NSP_AUTO_VECTOR struct nsp_strings target = {0};
    NSP_PUSH(&target, "--");
    for (; *command; command++)
        NSP_PUSH(&target, *command);
    NSP_PUSH(&target, NULL);
    return start(options, target.items, out);
}

struct nsp_error *nsp_process_attach(pid_t pid, const struct nsp_options *options,
                                     struct nsp_process **out)
{
    NSP_TRY(nsp_options_check(options, NULL, pid));
    NSP_AUTO_FREE char *option = nsp_format("--pid=%d", pid);
    return start(options, (char *[]){option, NULL}, out);
}

pid_t nsp_process_id(const struct nsp_process *process)
{
    return process->pid;
}

const char *nsp_process_note(struct nsp_process *process, size_t number)
{
    while (number >= process->notes.count && receive(process, MSG_DONTWAIT))
        continue;
    return number < process->notes.count ? process->notes.items[number] : NULL;
}

struct nsp_error *nsp_process_detach(struct nsp_process *process)
{
    shutdown(process->link, SHUT_WR); /* Unlike a close, it is not held up by a fork's copy. */
    return await_finish(process);
}

struct nsp_error *nsp_process_wait(struct nsp_process *process, int *status)
{
    while (!process->has_status)
        if (!receive(process, 0))
            return nsp_error_create("the recorder has died");
    *status = process->status;
    return await_finish(process);
}

void nsp_process_close(struct nsp_process *process)
{
    if (!process)
        return;
    if (process->pid)
        nsp_error_destroy(nsp_process_detach(process));
    nsp_close_slot(&process->link);
    nsp_strings_release(&process->notes);
    free(process->failure);
    free(process);
}
