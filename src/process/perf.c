#include "process/perf.h"

#include <errno.h>
#include <linux/perf_event.h>
#include <sys/syscall.h>

#include "process/procfs.h"

bool nsp_perf_same_event(struct nsp_perf_code a, struct nsp_perf_code b)
{
    return a.type == b.type && a.config == b.config && a.config1 == b.config1 &&
           a.in_user == b.in_user && a.in_kernel == b.in_kernel;
}

void nsp_perf_describe(struct nsp_perf_code code, struct perf_event_attr *event)
{
    *event = (struct perf_event_attr){.size = sizeof *event,
                                      .type = code.type,
                                      .config = code.config,
                                      .config1 = code.config1,
                                      .exclude_user = !code.in_user,
                                      .exclude_kernel = !code.in_kernel,
                                      .exclude_hv = 1};
}

int nsp_perf_open(const struct perf_event_attr *event, pid_t pid, int cpu, int group)
{
    return (int)syscall(SYS_perf_event_open, event, pid, cpu, group, PERF_FLAG_FD_CLOEXEC);
}

int nsp_perf_open_as_allowed(struct perf_event_attr *event, pid_t pid, int cpu)
{
    int fd = nsp_perf_open(event, pid, cpu, -1);
    if (fd >= 0 || (errno != EACCES && errno != EPERM) || event->exclude_kernel ||
        event->exclude_user)
        return fd;
    event->exclude_kernel = 1;
    return nsp_perf_open(event, pid, cpu, -1);
}

struct nsp_error *nsp_perf_refusal(int code)
{
    long level = nsp_kernel_setting("perf_event_paranoid");
    if (code == EACCES && level > 2)
        return nsp_error_create("kernel.perf_event_paranoid is %ld; set it to 2, or record as root",
                                level);
    if (code == EACCES || code == EPERM)
        return nsp_error_create("a seccomp filter or a security module forbids perf_event_open; "
                                "in a container, add CAP_PERFMON");
    if (code == ENOSYS || code == ENOENT || code == ENODEV)
        return nsp_error_create("the kernel or the sandbox has no perf events; it takes "
                                "CONFIG_PERF_EVENTS and leave to call perf_event_open");
    if (code == EMFILE || code == ENFILE)
        return nsp_error_create("no file descriptor was free; raise `ulimit -n`");
    return nsp_error_system(code, "perf_event_open");
}
