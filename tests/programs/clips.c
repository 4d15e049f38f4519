/* Records parts of itself through libnanospan. */
#include "program.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>

#include <nanospan/probe.h>
#include <nanospan/record.h>

BUSY_FUNCTION(inside)
BUSY_FUNCTION(outside)
BUSY_FUNCTION(background)

TRACED void leaf(void)
{
    BARRIER();
}

/* Prints the error, if there is one. */
static bool succeeds(struct nsp_error *err)
{
    if (err)
        puts(nsp_error_message(err));
    nsp_error_destroy(err);
    return !err;
}

static struct nsp_clip *start(const char *path)
{
    struct nsp_clip *clip = NULL;
    REQUIRE(succeeds(nsp_record_start(path, &clip)));
    return clip;
}

static void stop(struct nsp_clip *clip)
{
    REQUIRE(succeeds(nsp_record_stop(clip)));
}

static long calls_in(const char *path, const char *name)
{
    struct nsp_trace *trace = NULL;
    struct nsp_cursor *cursor = NULL;
    REQUIRE(succeeds(nsp_trace_open(path, &trace)));
    const struct nsp_notice *notice = NULL;
    for (size_t i = 0; (notice = nsp_trace_notice(trace, i)); i++)
        REQUIRE(!notice->warning);
    REQUIRE(succeeds(nsp_cursor_open(trace, NULL, NSP_BY_THREAD, &cursor)));
    long calls = 0;
    for (const struct nsp_span *span; (span = nsp_cursor_next_span(cursor));)
        calls += strcmp(nsp_trace_function(trace, span->function)->name, name) == 0;
    nsp_cursor_close(cursor);
    nsp_trace_close(trace);
    return calls;
}

static atomic_bool finished;

static void *keep_busy(void *unused)
{
    while (!finished) {
        REPEAT (100)
            background();
        usleep(50);
    }
    return unused;
}

/* Each clip has leaves right at both sides of both its ends. */
static void repeats(void)
{
    pthread_t threads[2];
    for (size_t i = 0; i < LENGTH(threads); i++)
        REQUIRE(!pthread_create(&threads[i], NULL, keep_busy, NULL));
    for (long round = 0; round < 20; round++) {
        struct nsp_clip *clip = NULL;
        outside();
        leaf();
        REQUIRE(!nsp_record_start("clip.data", &clip));
        leaf();
        REPEAT (round * 100)
            inside();
        leaf();
        REQUIRE(!nsp_record_stop(clip));
        leaf();
        outside();
        REQUIRE(calls_in("clip.data", "inside") == round * 100);
        REQUIRE(calls_in("clip.data", "leaf") == 2);
        REQUIRE(calls_in("clip.data", "outside") == 0);
    }
    finished = true;
    for (size_t i = 0; i < LENGTH(threads); i++)
        pthread_join(threads[i], NULL);
}

static void *work_and_stop(void *clip)
{
    REPEAT (20)
        inside();
    stop(clip);
    return NULL;
}

static void overlaps(void)
{
    struct nsp_clip *first = start("first.data");
    inside();
    struct nsp_clip *second = start("second.data");
    pthread_t thread;
    REQUIRE(!pthread_create(&thread, NULL, work_and_stop, first));
    pthread_join(thread, NULL);
    REQUIRE(!chdir("/"));
    pid_t child = fork();
    if (!child) {
        REPEAT (300)
            inside();
        _exit(0);
    }
    REQUIRE(reap(child) == 0);
    stop(second);
}

static void probes(void)
{
    NSP_PROBE_DATA(mark, 1);
    struct nsp_clip *clip = start("nanospan.data");
    NSP_PROBE_DATA(mark, 2);
    stop(clip);
    NSP_PROBE_DATA(mark, 3);
}

static void overflows(void)
{
    struct nsp_clip *clip = start("long.data");
    REPEAT (3000000)
        outside();
    stop(clip);
    clip = start("short.data");
    REPEAT (100)
        inside();
    stop(clip);
}

/* Tries a clip for each further argument. */
static void tries(void)
{
    for (char **path = arguments + 2; *path; path++) {
        struct nsp_clip *clip = NULL;
        bool started = succeeds(nsp_record_start(*path, &clip));
        if (succeeds(nsp_record_stop(clip)) && started)
            puts("saved");
    }
}

static void orphaned(void)
{
    struct nsp_clip *clip = start("clip.data");
    pid_t recorder = getppid();
    kill(recorder, SIGKILL);
    while (getppid() == recorder)
        sleep_ms(1);
    succeeds(nsp_record_stop(clip));
}

static void relaunches(void)
{
    if (succeeds(nsp_record_relaunch(arguments, NULL)))
        tries();
}

MAIN(SCENARIO(repeats), SCENARIO(overlaps), SCENARIO(probes), SCENARIO(overflows), SCENARIO(tries),
     SCENARIO(orphaned), SCENARIO(relaunches))
