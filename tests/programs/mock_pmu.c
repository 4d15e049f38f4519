/* mock_pmu REGISTERS COMMAND...: runs a command as if the CPU had that many counters. Opening one
 * gives a file that holds a made-up user page; the command's own handler must emulate rdpmc. Exits
 * with 77 if the kernel cannot do this. */
#include "program.h"

#include <fcntl.h>
#include <linux/filter.h>
#include <linux/perf_event.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <stddef.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>

enum {
    UNSUPPORTED = 77,
    MOST_THREADS = 1 << 22
};

static int listener;
static unsigned registers;
static uint8_t group_sizes[MOST_THREADS]; /* Of each thread's latest. */

/* Returns the caller's descriptor, or minus an errno. */
static int open_counter(const struct seccomp_notif *call, const struct perf_event_attr *event)
{
    bool leads = (int)call->data.args[3] < 0;
    uint8_t *size = &group_sizes[call->pid];
    if (!leads && (event->pinned || *size == registers))
        return -EINVAL;
    *size = leads ? 1 : *size + 1;
    struct perf_event_mmap_page page = {
        .index = *size, .offset = 1 << 20, .cap_user_rdpmc = 1, .pmc_width = 48};
    int file = memfd_create("mock-counter", MFD_CLOEXEC);
    REQUIRE(write(file, &page, sizeof page) == sizeof page);
    struct seccomp_notif_addfd gift = {.id = call->id, .srcfd = file, .newfd_flags = O_CLOEXEC};
    int fd = ioctl(listener, SECCOMP_IOCTL_NOTIF_ADDFD, &gift);
    close(file);
    return fd < 0 ? -EIO : fd;
}

static void *serve(void *unused)
{
    for (;;) {
        struct seccomp_notif call = {0};
        if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &call) < 0)
            continue;
        struct perf_event_attr event = {.type = PERF_TYPE_SOFTWARE};
        process_vm_readv((pid_t)call.pid, &(struct iovec){&event, PERF_ATTR_SIZE_VER0}, 1,
                         &(struct iovec){(void *)call.data.args[0], PERF_ATTR_SIZE_VER0}, 1, 0);
        struct seccomp_notif_resp answer = {.id = call.id};
        if (event.type == PERF_TYPE_SOFTWARE) {
            answer.flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE;
        } else {
            int result = open_counter(&call, &event);
            answer.val = result < 0 ? 0 : result;
            answer.error = result < 0 ? result : 0;
        }
        ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &answer);
    }
    return unused;
}

int main(int argc, char **argv)
{
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_perf_event_open, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    REQUIRE(argc > 2 && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    registers = (unsigned)strtoul(argv[1], NULL, 10);
    listener = (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER,
                            &(struct sock_fprog){LENGTH(rules), rules});
    if (listener < 0)
        return UNSUPPORTED;
    pid_t child = fork();
    if (!child) {
        execv(argv[2], argv + 2);
        _exit(127);
    }
    REQUIRE(pthread_create(&(pthread_t){0}, NULL, serve, NULL) == 0);
    return reap(child);
}
