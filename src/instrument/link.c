#include "instrument/link.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>

#include "instrument/recorder.h"
#include "process/launch.h"
#include "text/text.h"

/* The recorder's callbacks take no argument for it, and a process has one recorder. */
static struct {
    int socket;
    _Atomic unsigned dropped_notes;
    bool finished;
} peer;

static bool send_packet(enum nsp_packet_kind kind, const char *text, int flags)
{
    char packet[NSP_LONGEST_PACKET];
    snprintf(packet, sizeof packet, "%c%s", kind, text);
    return send(peer.socket, packet, strlen(packet), flags | MSG_NOSIGNAL) > 0;
}

static void send_number(enum nsp_packet_kind kind, int number)
{
    NSP_AUTO_FREE char *text = nsp_format("%d", number);
    send_packet(kind, text, 0);
}

/* The program must not wait for a caller that does not read. */
static void send_note(void *context, const char *note, bool is_routine)
{
    (void)context;
    if (!is_routine)
        peer.dropped_notes += !send_packet(NSP_PACKET_NOTE, note, MSG_DONTWAIT);
}

static void send_start(pid_t pid)
{
    send_number(NSP_PACKET_STARTED, pid);
}

/* `failure` is empty if there was none. */
static void send_finish(const char *failure)
{
    if (peer.finished)
        return;
    peer.finished = true;
    NSP_AUTO_FREE char *dropped = nsp_format("the trace has %u more note%s", peer.dropped_notes,
                                             nsp_plural(peer.dropped_notes));
    if (peer.dropped_notes)
        send_packet(NSP_PACKET_NOTE, dropped, 0);
    send_packet(NSP_PACKET_FINISHED, failure, 0);
}

static void send_early_finish(const struct nsp_error *err, const struct nsp_record_result *result)
{
    const char *trouble = result->stays_patched ? "its code could not be restored" : "";
    send_finish(err ? err->message : trouble);
}

static bool has_hung_up(void)
{
    struct pollfd end = {.fd = peer.socket, .events = POLLIN};
    return poll(&end, 1, 0) > 0;
}

struct nsp_error *nsp_record_linked(struct nsp_options *options, int link)
{
    static const struct nsp_remote_control remote = {send_start, has_hung_up, send_early_finish};
    int type = 0;
    if (getsockopt(link, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof type}) < 0)
        return nsp_error_system(errno, "--" NSP_LINK_OPTION " is for libnanospan");
    peer.socket = link;
    fcntl(link, F_SETFD, FD_CLOEXEC);
    /* The recorder wakes for this signal anyway. */
    fcntl(link, F_SETSIG, SIGCHLD);
    fcntl(link, F_SETOWN, getpid());
    fcntl(link, F_SETFL, O_ASYNC);
    if (options->record.pid)
        nsp_launch_drop_descriptors();
    nsp_options_listen(options, send_note, NULL);
    options->record.remote = &remote;

    int status = -1;
    struct nsp_error *err = nsp_recorder_run(options, &status);
    send_finish(err ? err->message : "");
    send_number(NSP_PACKET_STATUS, status);
    nsp_error_destroy(err);
    return NULL;
}
