#include "record/identity.h"

#include "process/memory.h"
#include "process/procfs.h"

/* Whether the process has this recording's arena, and is the address space numbered `process`. */
static bool is_process(const struct nsp_session *session, pid_t pid, uint64_t arena,
                       uint32_t process)
{
    NSP_AUTO_CLOSE int memory = -1;
    uint64_t cookie = 0;
    uint32_t number = 0;
    struct nsp_error *err = nsp_memory_open(pid, &memory);
    if (!err)
        err = nsp_memory_read(memory, arena + NSP_IN_ARENA(image.settings.cookie), &cookie,
                              sizeof cookie);
    if (!err)
        err = nsp_memory_read(memory, arena + NSP_IN_ARENA(local.process), &number, sizeof number);
    nsp_error_destroy(err);
    return cookie == session->cookie && number == process;
}

bool nsp_identify_thread(const struct nsp_session *session, const struct nsp_rt_thread *thread,
                         uint32_t tid, struct nsp_task *task)
{
    if (thread->image >= session->images.count || !tid)
        return false;
    uint64_t arena = session->images.items[thread->image].arena;
    if (!thread->foreign) {
        *task = (struct nsp_task){(pid_t)thread->pid, (pid_t)tid};
        return is_process(session, task->tid, arena, thread->process);
    }
    NSP_AUTO_VECTOR struct nsp_pids processes = {0};
    nsp_proc_list(0, &processes);
    for (size_t i = processes.count; i-- > 0;) { /* It is likely to be among the newest. */
        struct nsp_task_status status;
        if (!nsp_task_status_read(processes.items[i], &status) || status.namespaces < 2 ||
            (thread->pid && status.inner_tid != (pid_t)thread->pid) ||
            !is_process(session, status.pid, arena, thread->process))
            continue;
        NSP_AUTO_VECTOR struct nsp_pids threads = {0};
        nsp_proc_list(status.pid, &threads);
        NSP_EACH (candidate, &threads)
            if (nsp_task_status_read(*candidate, &status) && status.inner_tid == (pid_t)tid) {
                *task = (struct nsp_task){status.pid, *candidate};
                return true;
            }
    }
    return false;
}
