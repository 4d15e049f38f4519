/* Processes that are in a system call which a stop would disturb. Each prints "ready", and checks
 * the call's result after a line of input. */
#include "program.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/uio.h>

/* The instruction after its `syscall` needs a hook. */
long bare_read(int fd, void *data, size_t size);
__asm__(".text\n.p2align 4\n.type bare_read, @function\nbare_read: .cfi_startproc\n"
        "mov $0, %eax\nsyscall\nret\n.cfi_endproc\n.size bare_read, . - bare_read\n.p2align 5");

static void bare(void)
{
    char line[8];
    puts("ready");
    REQUIRE(bare_read(0, line, sizeof line) == 1);
    puts("done");
}

enum {
    SIZE = 4 << 20,
    STEP = SIZE / 8,
};

static unsigned char sent[SIZE], received[SIZE];
static int ends[2];

static bool is_way(const char *name)
{
    return !strcmp(arguments[2], name);
}

static void *transfer(void *unused)
{
    struct iovec parts[] = {{sent, 7}, {sent, 0}, {sent + 7, STEP}, {sent + 7 + STEP, 0}};
    parts[3].iov_len = SIZE - 7 - STEP;
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = LENGTH(parts)};
    ssize_t size = is_way("send")      ? send(ends[1], sent, SIZE, MSG_NOSIGNAL)
                   : is_way("writev")  ? writev(ends[1], parts, LENGTH(parts))
                   : is_way("sendmsg") ? sendmsg(ends[1], &message, 0)
                   : is_way("recv")    ? recv(ends[0], received, SIZE, MSG_WAITALL)
                                       : write(ends[1], sent, SIZE);
    REQUIRE(is_way("closed") ? size >= STEP && size < SIZE : size == SIZE);
    return unused;
}

/* Each line of input lets an eighth of the data through. */
static void stream(void)
{
    pthread_t thread;
    signal(SIGPIPE, SIG_IGN);
    for (size_t i = 0; i < SIZE; i++)
        sent[i] = (unsigned char)(i % 251);
    REQUIRE(!(is_way("pipe") ? pipe(ends) : socketpair(AF_UNIX, SOCK_STREAM, 0, ends)));
    REQUIRE(!pthread_create(&thread, NULL, transfer, NULL));
    puts("ready");
    for (size_t at = 0; at < SIZE && getchar() != EOF;) {
        for (size_t end = at + STEP; at < end;) {
            ssize_t size = is_way("recv") ? write(ends[1], sent + at, end - at)
                                          : read(ends[0], received + at, end - at);
            REQUIRE(size > 0);
            at += (size_t)size;
        }
        puts("moved");
    }
    if (is_way("closed"))
        close(ends[0]);
    REQUIRE(!pthread_join(thread, NULL));
    REQUIRE(!memcmp(sent, received, is_way("closed") ? STEP : SIZE));
}

static long now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

/* Waits for input, or for argv[2] milliseconds. */
static void timed(void)
{
    int timeout = (int)strtol(arguments[2], NULL, 10);
    int poller = epoll_create1(0);
    struct epoll_event event = {.events = EPOLLIN};
    REQUIRE(!epoll_ctl(poller, EPOLL_CTL_ADD, 0, &event));
    puts("ready");
    long start = now_ms();
    int count = epoll_wait(poller, &event, 1, timeout);
    REQUIRE(count == 1 || (count == 0 && now_ms() - start >= timeout));
    puts("done");
    while (getchar() != EOF)
        continue;
}

/* Keeps every ordinary thread off its CPU for a while, from the next line of input on. */
static void hog(void)
{
    puts("ready");
    getchar();
    int refused = sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){1});
    puts(refused ? "refused" : "hogging");
    for (long start = now_ms(); !refused && now_ms() - start < 300;)
        continue;
}

MAIN(SCENARIO(bare), SCENARIO(stream), SCENARIO(timed), SCENARIO(hog))
