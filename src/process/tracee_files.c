/* Gives a tracee one of our descriptors. */
#include <errno.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "base/file_identity.h"
#include "process/descriptors.h"
#include "process/memory.h"
#include "process/tracee.h"

/* A message of one byte and one descriptor. */
struct parcel {
    struct msghdr header;
    struct iovec vector;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
    int sockets[2];
    char byte;
};

/* Points its fields to one another, for when it stands at `address`. */
static void address_parcel(struct parcel *parcel, uintptr_t address)
{
    parcel->vector = (struct iovec){(void *)(address + offsetof(struct parcel, byte)), 1};
    parcel->header =
        (struct msghdr){.msg_iov = (void *)(address + offsetof(struct parcel, vector)),
                        .msg_iovlen = 1,
                        .msg_control = (void *)(address + offsetof(struct parcel, control)),
                        .msg_controllen = sizeof parcel->control};
}

static struct nsp_error *pass_parcel(struct nsp_tracee *tracee, int fd, uint64_t scratch,
                                     const int sockets[2], uint64_t *copy)
{
    struct parcel parcel = {0};
    address_parcel(&parcel, (uintptr_t)&parcel);
    struct cmsghdr *control = (struct cmsghdr *)parcel.control;
    control->cmsg_len = CMSG_LEN(sizeof fd);
    control->cmsg_level = SOL_SOCKET;
    control->cmsg_type = SCM_RIGHTS;
    memcpy(CMSG_DATA(control), &fd, sizeof fd);
    NSP_AUTO_CLOSE int process = (int)syscall(SYS_pidfd_open, tracee->pid, 0);
    NSP_AUTO_CLOSE int sender =
        process < 0 ? -1 : (int)syscall(SYS_pidfd_getfd, process, sockets[0], 0);
    if (sender < 0 || sendmsg(sender, &parcel.header, MSG_DONTWAIT | MSG_NOSIGNAL) < 0)
        return nsp_error_system(errno, "sending it the event buffers");

    address_parcel(&parcel, scratch);
    NSP_TRY(nsp_memory_write(tracee->memory, scratch, &parcel, sizeof parcel));
    NSP_TRY(nsp_tracee_syscall(tracee, "receiving the event buffers", SYS_recvmsg,
                               (uint64_t[6]){(uint64_t)sockets[1], scratch, MSG_DONTWAIT}, NULL));
    NSP_TRY(nsp_memory_read(tracee->memory, scratch, &parcel, sizeof parcel));
    if (parcel.header.msg_flags & MSG_CTRUNC)
        return nsp_error_system(EMFILE, "receiving the event buffers");
    memcpy(&fd, CMSG_DATA(control), sizeof fd);
    *copy = (uint64_t)fd;
    return NULL;
}

struct nsp_error *nsp_tracee_send_file(struct nsp_tracee *tracee, int fd, uint64_t scratch,
                                       uint64_t *copy)
{
    int sockets[2];
    NSP_TRY(nsp_tracee_syscall(tracee, "making a socket pair", SYS_socketpair,
                               (uint64_t[6]){AF_UNIX, SOCK_DGRAM, 0, scratch}, NULL));
    NSP_TRY(nsp_memory_read(tracee->memory, scratch, sockets, sizeof sockets));
    struct nsp_error *err = pass_parcel(tracee, fd, scratch, sockets, copy);
    for (size_t i = 0; i < NSP_LENGTH(sockets); i++)
        nsp_error_destroy(nsp_tracee_syscall(tracee, "close", SYS_close,
                                             (uint64_t[6]){(uint64_t)sockets[i]}, NULL));
    return err;
}

struct nsp_error *nsp_tracee_open_file(struct nsp_tracee *tracee, int fd, uint64_t scratch,
                                       uint64_t *copy)
{
    /* Its own /proc may be another namespace's, where our id means some other process. */
    NSP_AUTO_FREE char *path = nsp_descriptor_path(getpid(), fd);
    NSP_AUTO_FREE char *as_it_sees = nsp_format("/proc/%d/root%s", tracee->pid, path);
    struct stat ours;
    if (fstat(fd, &ours) < 0 || !nsp_path_leads_to(as_it_sees, &ours))
        return nsp_error_create("its sandbox keeps the event buffers out");
    NSP_TRY(nsp_memory_write(tracee->memory, scratch, path, strlen(path) + 1));
    return nsp_tracee_syscall(tracee, "opening the event buffers", SYS_openat,
                              (uint64_t[6]){(uint64_t)AT_FDCWD, scratch, O_RDWR | O_CLOEXEC}, copy);
}
