#include "jvm/attach.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/bytes.h"
#include "base/own_files.h"
#include "process/procfs.h"

#define PATIENCE_S 10
#define POLL_US 2000
#define POLLS (PATIENCE_S * 1000000 / POLL_US)

/* From this version on, a JVM makes its socket anew if that has been removed. */
#define RENEWS_SOCKET 17

static struct nsp_error *require_option(const struct nsp_jvm_tables *tables, const char *name,
                                        bool wanted)
{
    bool on = false;
    NSP_TRY(nsp_jvm_option(tables, name, &on));
    return on == wanted ? NULL : nsp_error_create("it runs with -XX:%c%s", on ? '+' : '-', name);
}

static bool has_signal_thread(pid_t pid)
{
    NSP_AUTO_VECTOR struct nsp_pids threads = {0};
    nsp_proc_list(pid, &threads);
    NSP_EACH (tid, &threads) {
        NSP_AUTO_FREE char *name = nsp_proc_read(*tid, "comm", NULL);
        if (name && nsp_starts_with(name, "Signal Dispatch"))
            return true;
    }
    return false;
}

static struct nsp_error *check_awake(pid_t pid)
{
    NSP_AUTO_FREE char *status = nsp_proc_read(pid, "status", NULL);
    const char *caught = status ? strstr(status, "\nSigCgt:") : NULL;
    if (!caught)
        return nsp_error_system(ESRCH, "it has ended");
    if (strcasestr(status, "\nState:\tT"))
        return nsp_error_create("it is stopped");
    if (!(strtoull(caught + strlen("\nSigCgt:"), NULL, 16) >> (SIGQUIT - 1) & 1))
        return nsp_error_create("it does not handle SIGQUIT");
    return NULL;
}

/* -1 unless the process itself listens there. */
static int connect_to(pid_t pid, const struct sockaddr_un *address)
{
    int link = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    const struct timeval patience = {.tv_sec = PATIENCE_S};
    struct ucred peer = {0};
    socklen_t size = sizeof peer;
    if (link >= 0 && !setsockopt(link, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience) &&
        !setsockopt(link, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience) &&
        !connect(link, (const struct sockaddr *)address, sizeof *address) &&
        !getsockopt(link, SOL_SOCKET, SO_PEERCRED, &peer, &size) && peer.pid == pid)
        return link;
    nsp_close_slot(&link);
    return -1;
}

/* A JVM starts to listen when it gets SIGQUIT and finds a file with its id. */
static struct nsp_error *wake_listener(pid_t pid, pid_t inner_pid,
                                       const struct sockaddr_un *address, int *link)
{
    for (unsigned polls = 0; !has_signal_thread(pid); polls++) {
        if (polls == POLLS || nsp_proc_is_zombie(pid) || kill(pid, 0))
            return nsp_error_create("it has not finished starting");
        usleep(POLL_US);
    }
    NSP_TRY(check_awake(pid));
    NSP_AUTO_FREE char *request = nsp_format("/proc/%d/root/tmp/.attach_pid%d", pid, inner_pid);
    NSP_AUTO_CLOSE int file = nsp_own_file_create(request);
    if (file < 0)
        return nsp_error_system(errno, "creating %s", request);
    int code = kill(pid, SIGQUIT) ? errno : 0;
    for (unsigned polls = 0; !code && (*link = connect_to(pid, address)) < 0; polls++) {
        code = polls == POLLS ? ETIMEDOUT : (kill(pid, 0) ? errno : 0);
        usleep(POLL_US);
    }
    unlink(request);
    return code ? nsp_error_system(code, "asking it to listen") : NULL;
}

static struct nsp_error *request_load(int link, const char *agent, const char *option)
{
    NSP_AUTO_VECTOR struct nsp_bytes request = {0};
    const char *const words[] = {"1", "load", agent, "true", option};
    for (size_t i = 0; i < NSP_LENGTH(words); i++)
        nsp_put_string(&request, words[i]);
    if (send(link, request.items, request.count, MSG_NOSIGNAL) != (ssize_t)request.count)
        return nsp_error_system(errno, "writing to its socket");
    char reply[512];
    size_t size = 0;
    for (ssize_t got = 1; got && size < sizeof reply - 1; size += (size_t)NSP_MAX(got, 0))
        if ((got = read(link, reply + size, sizeof reply - 1 - size)) < 0 && errno != EINTR)
            return nsp_error_system(errno == EAGAIN ? ETIMEDOUT : errno, "waiting for its reply");
    while (size && reply[size - 1] == '\n')
        size--;
    reply[size] = 0;
    if (!strcmp(reply, "0\nreturn code: 0"))
        return NULL;
    for (char *end = reply; (end = strchr(end, '\n'));)
        *end = ' ';
    return nsp_error_create("it replied \"%s\"", reply);
}

struct nsp_error *nsp_jvm_attach_agent(pid_t pid, const struct nsp_jvm_tables *tables,
                                       const char *agent, const char *option)
{
    if (!nsp_jvm_static(tables, "CodeCache::_high_bound", 8))
        return nsp_error_create("it has not started Java");
    NSP_TRY(require_option(tables, "DisableAttachMechanism", false));
    NSP_TRY(require_option(tables, "EnableDynamicAgentLoading", true));
    struct nsp_task_status status;
    if (!nsp_task_status_read(pid, &status))
        return nsp_error_system(ESRCH, "it has ended");
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "/proc/%d/root/tmp/.java_pid%d", pid,
             status.inner_tid);
    NSP_AUTO_CLOSE int link = connect_to(pid, &address);
    if (link >= 0)
        return request_load(link, agent, option);
    NSP_TRY(require_option(tables, "ReduceSignalUsage", false));
    NSP_TRY(wake_listener(pid, status.inner_tid, &address, &link));
    struct nsp_error *err = request_load(link, agent, option);
    if (nsp_jvm_static(tables, "Abstract_VM_Version::_vm_major_version", 4) >= RENEWS_SOCKET)
        unlink(address.sun_path);
    return err;
}
