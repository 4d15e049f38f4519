#include "record/processes.h"

#include <sys/wait.h>

#include "process/procfs.h"
#include "text/text.h"
#include "trace/records.h"

enum {
    MOST_EVENTS = 100000, /* A flight recorder keeps them all, however long it runs. */
    COMMAND_WIDTH = 200,
};

const char *const nsp_process_calls[] = {
    "fork",    "_Fork",   "vfork",   "forkpty", "daemon", "posix_spawn", "posix_spawnp",
    "system",  "popen",   "pclose",  "wait",    "wait3",  "wait4",       "waitid",
    "waitpid", "execl",   "execle",  "execlp",  "execv",  "execve",      "execveat",
    "execvp",  "execvpe", "fexecve", NULL};

bool nsp_is_process_call(const char *name)
{
    for (const char *const *call = nsp_process_calls; *call; call++)
        if (!strcmp(*call, name))
            return true;
    return false;
}

void nsp_processes_tell(struct nsp_session *session, struct nsp_process_event event)
{
    if (!session->recording || !event.pid || session->process_events++ > MOST_EVENTS)
        return;
    if (session->process_events > MOST_EVENTS) {
        nsp_recording_add_note(
            session->recording,
            "The process tree has only the first 100,000 forks, execs and ends.");
        return;
    }
    NSP_AUTO_VECTOR struct nsp_bytes record = {0};
    nsp_put_process_event(&record, &event);
    nsp_recording_add_record(session->recording, &record);
}

/* As a shell would take it, cut to a line or two. NULL if it cannot be read. */
static char *read_command(pid_t pid)
{
    size_t size = 0;
    NSP_AUTO_FREE char *words = nsp_proc_read(pid, "cmdline", &size);
    NSP_AUTO_FREE char *line = NULL;
    for (size_t at = 0; words && at < NSP_MIN(size, (size_t)4 * COMMAND_WIDTH);
         at += strlen(words + at) + 1) {
        NSP_AUTO_FREE char *quoted = nsp_shell_quote(words + at);
        nsp_text_append(&line, " ", "%s", quoted);
    }
    NSP_AUTO_FREE char *harmless = line ? nsp_text_harmless(line, true) : NULL;
    return harmless ? nsp_text_keep_start(harmless, COMMAND_WIDTH) : NULL;
}

void nsp_processes_tell_exec(struct nsp_session *session, pid_t pid, uint64_t step)
{
    NSP_AUTO_FREE char *command = read_command(pid);
    nsp_session_lock(session);
    nsp_processes_tell(session, (struct nsp_process_event){.step = step,
                                                           .pid = (uint32_t)pid,
                                                           .kind = NSP_PROCESS_EXECS,
                                                           .command = command});
    nsp_session_unlock(session);
}

void nsp_processes_tell_end(struct nsp_session *session, pid_t pid, int status)
{
    bool killed = WIFSIGNALED(status);
    nsp_session_lock(session);
    nsp_processes_tell(session,
                       (struct nsp_process_event){
                           .step = nsp_tsc_now(&session->tsc),
                           .pid = (uint32_t)pid,
                           .kind = killed ? NSP_PROCESS_IS_KILLED : NSP_PROCESS_EXITS,
                           .value = (uint32_t)(killed ? WTERMSIG(status) : WEXITSTATUS(status))});
    nsp_session_unlock(session);
}
