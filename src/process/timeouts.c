#include "process/timeouts.h"

#include <sched.h>
#include <sys/syscall.h>
#include <time.h>

#include "base/clock.h"
#include "base/map.h"
#include "process/procfs.h"

enum {
    NS_PER_MS = 1000000,
    CLOCK_DOUBT = 1000, /* NTP may set the two clocks apart by half of one part in this many. */
};

static bool is_timed_wait(uint64_t number, uint64_t timeout)
{
    return (number == SYS_epoll_wait || number == SYS_epoll_pwait) && (int)timeout > 0;
}

/* Where it will return to, or 0 if it is not asleep in one. */
static uint64_t find_timed_wait(pid_t tid)
{
    uint64_t words[9] = {0}; /* The number, six arguments, rsp and rip. */
    NSP_AUTO_FREE char *text = nsp_proc_read(tid, "syscall", NULL);
    char *at = text;
    for (size_t i = 0; text && i < NSP_LENGTH(words); i++)
        words[i] = strtoull(at, &at, 0);
    return is_timed_wait(words[0], words[4]) ? words[8] : 0;
}

struct schedule {
    uint64_t ran_ns; /* When it last did, by its CPU's own clock. 0 if that is unknown. */
    uint64_t sleeps;
};

static const char *value_of(const char *text, const char *key)
{
    const char *line = text ? strstr(text, key) : NULL;
    const char *colon = line ? strchr(line, ':') : NULL;
    return colon ? colon + 1 : "";
}

static struct schedule schedule_of(pid_t tid)
{
    NSP_AUTO_FREE char *text = nsp_proc_read(tid, "sched", NULL);
    char *point = NULL;
    uint64_t ms = strtoull(value_of(text, "\nse.exec_start "), &point, 10);
    return (struct schedule){*point == '.' ? ms * NS_PER_MS + strtoull(point + 1, NULL, 10) : 0,
                             strtoull(value_of(text, "\nnr_voluntary_switches "), NULL, 10)};
}

/* How far that CPU's clock is behind ours, or 0 if we cannot run there. Each leaves out its own
 * interrupts and stolen time, so they drift apart. */
static uint64_t measure_lag(uint64_t cpu)
{
    cpu_set_t allowed;
    cpu_set_t only;
    CPU_ZERO(&only);
    CPU_SET(cpu, &only);
    if (sched_getaffinity(0, sizeof allowed, &allowed) < 0 ||
        sched_setaffinity(0, sizeof only, &only) < 0)
        return 0;
    struct timespec unused;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &unused); /* Brings our own reading up to date. */
    uint64_t ran_ns = schedule_of(gettid()).ran_ns;
    uint64_t lag = ran_ns ? nsp_clock_ns(CLOCK_MONOTONIC) - ran_ns : 0;
    sched_setaffinity(0, sizeof allowed, &allowed);
    return lag;
}

static int compare_sleepers(const void *left, const void *right)
{
    const struct nsp_sleep *a = left, *b = right;
    return NSP_COMPARE(a->tid, b->tid);
}

void nsp_sleeps_find(const struct nsp_pause *pause, struct nsp_sleeps *sleeps)
{
    NSP_AUTO_VECTOR struct nsp_pids tids = {0};
    NSP_CLEANUP(nsp_maps_deinit) struct nsp_maps maps = {0};
    NSP_CLEANUP(nsp_map_deinit) struct nsp_map lags = {0};
    nsp_pause_list(pause, &tids);
    NSP_EACH (tid, &tids) {
        uint64_t ip = find_timed_wait(*tid);
        if (ip && !maps.count)
            nsp_error_destroy(nsp_maps_read(*tid, &maps));
        if (!ip || !nsp_maps_is_in_libc(&maps, ip))
            continue;
        struct schedule schedule = schedule_of(*tid);
        uint64_t cpu = (uint64_t)nsp_thread_last_cpu(*tid);
        if (!schedule.ran_ns || cpu >= CPU_SETSIZE)
            continue;
        if (!nsp_map_get(&lags, cpu + 1))
            nsp_map_put(&lags, cpu + 1, measure_lag(cpu));
        uint64_t lag = nsp_map_get(&lags, cpu + 1);
        /* It must have slept throughout. */
        if (lag && find_timed_wait(*tid) == ip && schedule_of(*tid).ran_ns == schedule.ran_ns)
            NSP_PUSH(sleeps, {*tid, ip, schedule.sleeps, schedule.ran_ns + lag});
    }
    NSP_SORT(sleeps, compare_sleepers);
}

void nsp_sleeps_shorten(const struct nsp_sleeps *sleeps, struct nsp_pause *pause)
{
    NSP_EACH (thread, &pause->threads) {
        struct user_regs_struct *call = &thread->registers;
        if (call->rax != (uint64_t)-NSP_ERESTARTNOHAND || !is_timed_wait(call->orig_rax, call->r10))
            continue;
        const struct nsp_sleep *sleep = NSP_SEARCH(sleeps, compare_sleepers, {.tid = thread->tid});
        /* The stop is one more sleep. After any other, this may be a later call. */
        if (!sleep || sleep->ip != call->rip || schedule_of(thread->tid).sleeps != sleep->count + 1)
            continue;
        uint64_t now = nsp_clock_ns(CLOCK_MONOTONIC);
        uint64_t slept_ns = now - NSP_MIN(now, sleep->since_ns);
        uint64_t slept_ms = (slept_ns - slept_ns / CLOCK_DOUBT) / NS_PER_MS;
        call->r10 = (uint32_t)call->r10 - NSP_MIN(slept_ms, (uint32_t)call->r10);
    }
}
