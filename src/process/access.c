#include "process/access.h"

#include <errno.h>
#include <sys/ptrace.h>
#include <sys/stat.h>

#include "process/memory.h"
#include "process/privileges.h"
#include "process/procfs.h"

static struct nsp_error *explain_tracer(pid_t tracer)
{
    NSP_AUTO_FREE char *name = nsp_proc_read(tracer, "comm", NULL);
    return nsp_error_create("process %d (%.*s) traces it already; detach that first", tracer,
                            name ? (int)strcspn(name, "\n") : 0, name ? name : "");
}

struct nsp_error *nsp_access_explain(pid_t tid, int code)
{
    struct nsp_task_status status;
    if (!nsp_task_status_read(tid, &status))
        return nsp_error_system(ESRCH, "it has ended");
    if (status.tracer)
        return explain_tracer(status.tracer);
    if (code != EPERM && code != EACCES)
        return nsp_error_system(code, "ptrace");
    /* The kernel itself would say that there is no such tracee. */
    if (ptrace(PTRACE_CONT, 0, NULL, NULL) < 0 && errno != ESRCH)
        return nsp_error_create("a seccomp filter forbids ptrace; in a container, add "
                                "CAP_SYS_PTRACE, or attach from outside it");
    long yama = nsp_kernel_setting("yama/ptrace_scope");
    if (yama > 2)
        return nsp_error_create("kernel.yama.ptrace_scope is 3, which forbids it until a reboot");
    if (geteuid() == 0)
        return nsp_error_create("a container or a security module forbids ptrace; give the "
                                "container CAP_SYS_PTRACE, or attach from outside it");
    if (status.user != getuid())
        return nsp_error_create("it belongs to user %u; run nanospan as that user or as root",
                                status.user);
    if (yama > 0)
        return nsp_error_create("kernel.yama.ptrace_scope is %ld; set it to 0, or run nanospan as "
                                "root",
                                yama);
    return nsp_error_create("it has privileges, has changed its ids or has made itself "
                            "undumpable; run nanospan as root");
}

/* Sets `*tid` to a thread of it that lives. */
static struct nsp_error *find_process(pid_t pid, pid_t *tid, struct nsp_task_status *status)
{
    NSP_TRY(nsp_refuse_borrowed_ids());
    if (!nsp_task_status_read(pid, status))
        return nsp_error_create("there is no such process; `pgrep -a NAME` finds its id");
    if (status->pid != pid)
        return nsp_error_create("that is a thread; name its process, %d", status->pid);
    if (pid == getpid())
        return nsp_error_create("that is nanospan itself");
    *tid = nsp_proc_live_thread(pid);
    if (!*tid || !nsp_task_status_read(*tid, status))
        return nsp_error_create("it has ended, and only waits for its parent to collect it");
    return NULL;
}

static struct nsp_error *check_program(pid_t tid)
{
    NSP_AUTO_FREE char *executable = nsp_proc_executable(tid);
    return executable ? NULL : nsp_error_create("it is a kernel thread, or it is ending");
}

struct nsp_error *nsp_access_check_watching(pid_t pid)
{
    pid_t tid = 0;
    struct nsp_task_status status;
    NSP_TRY(find_process(pid, &tid, &status));
    NSP_AUTO_FREE char *values = nsp_proc_read(tid, "auxv", NULL);
    return !values && errno == EACCES ? nsp_access_check(pid) : check_program(tid);
}

struct nsp_error *nsp_access_check(pid_t pid)
{
    pid_t tid = 0;
    struct nsp_task_status status;
    NSP_TRY(find_process(pid, &tid, &status));
    if (status.tracer)
        return explain_tracer(status.tracer);
    NSP_AUTO_CLOSE int memory = -1;
    struct nsp_error *err = nsp_memory_open(tid, &memory);
    int code = err ? err->code : 0;
    nsp_error_destroy(err);
    if (code && code != ESRCH)
        return nsp_access_explain(tid, code);
    return check_program(tid);
}
