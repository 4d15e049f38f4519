#include "record/drain/drain.h"

#include <sched.h>
#include <signal.h>

#include "record/drain/drain_state.h"
#include "record/signals.h"

enum {
    /* A thread cannot say when it has filled a block: that would take a system call. */
    SHORTEST_NAP_US = 500,
    LONGEST_NAP_US = 4000,
    UNTRACED_NAP_US = 20000, /* With only samples, no thread fills a block. */
    SWEEP_NS = 20000000,
    SWEEP_NS_PER_PROCESS = 100000,
    RARE_CHECK_NS = 1000000000,
    ANCHOR_NS = 1000000000,
    LOSSY_BACKLOG = 4096, /* Blocks, which are touched only once the recorder falls behind. */
    MANY_SWITCHES = 32,   /* In one turn. */
};

/* A scheduler may well put a thread that naps on the same CPU as a busy one, though others are
 * idle. There our work would slow the program, and count as its functions' time. */
static void keep_out_of_the_way(struct nsp_drain *drain)
{
    const struct nsp_rt_thread *threads = drain->session->pool.shared->threads;
    cpu_set_t free_cpus = drain->allowed_cpus;
    NSP_EACH (number, &drain->busy)
        CPU_CLR(threads[*number].cpu, &free_cpus);
    if (!CPU_ISSET(sched_getcpu(), &free_cpus))
        sched_setaffinity(0, sizeof free_cpus,
                          CPU_COUNT(&free_cpus) ? &free_cpus : &drain->allowed_cpus);
}

/* A turn over many processes is long, and grows until the budget has had the lock to make a cut.
 * Triggers count on whole turns. */
static bool should_yield(const struct nsp_drain *drain)
{
    const struct nsp_session *session = drain->session;
    return session->meters[NSP_BUDGET_METER] && NSP_LOAD(session->contenders) &&
           !nsp_recording_needs_settling(session->recording);
}

/* Returns whether more blocks wait. */
static bool serve_busy_threads(struct nsp_drain *drain, size_t most_blocks)
{
    struct nsp_session *session = drain->session;
    struct nsp_pool *pool = &session->pool;
    nsp_nesting_keep_time(&drain->nesting);
    nsp_pool_take_threads(pool->shared->busy_threads, &drain->busy);
    if (most_blocks == NSP_BLOCKS_PER_TURN)
        keep_out_of_the_way(drain);
    NSP_EACH (number, &drain->busy) {
        struct nsp_drained_thread *thread = nsp_drain_meet_thread(drain, *number);
        if (thread && !thread->stream.nester.track)
            nsp_drain_start_track(drain, thread);
    }
    nsp_pool_issue(pool, (pool->is_lossy ? LOSSY_BACKLOG : NSP_RT_BACKLOG) +
                             (uint32_t)drain->live.count + pool->held_back + drain->leaked);
    nsp_drain_issue_logs(drain);
    bool more = false;
    NSP_EACH (number, &drain->busy) {
        struct nsp_drained_thread *thread = drain->threads[*number];
        if (!thread)
            continue;
        bool waits = most_blocks == NSP_BLOCKS_PER_TURN && should_yield(drain);
        if (waits || nsp_drain_read_thread(drain, thread, most_blocks)) {
            nsp_rt_set_bit(pool->shared->busy_threads, *number);
            more = true;
        }
        if (thread->stream.nester.ended)
            nsp_drain_end_thread(drain, thread, 0, 0, true);
        nsp_pool_feed(pool);
    }
    return more;
}

/* Finds the threads that died without a word, and reads what idle ones have left unread. Threads
 * seldom do that but with their whole process, so one for each process is checked often. */
static void sweep(struct nsp_drain *drain, uint64_t now, bool all)
{
    uint64_t rare = nsp_tsc_steps_in(&drain->session->tsc, RARE_CHECK_NS);
    for (size_t i = drain->live.count; i-- > 0;) {
        struct nsp_drained_thread *thread = drain->live.items[i];
        struct nsp_drained_process *process = thread->process;
        if (!all && should_yield(drain))
            return;
        bool first = process->checked != now;
        if (first) {
            process->alive = process->checked;
            process->checked = now;
            nsp_devices_settle(&process->family.devices, &drain->nesting, all ? UINT64_MAX : now);
        }
        nsp_drain_count_drops(drain, thread);
        nsp_drain_limit_absences(drain, thread);
        if (all || first || process->ending || process->end || now - thread->alive >= rare)
            nsp_drain_check_thread(drain, thread, now);
        else if (drain->session->options->triggers.count)
            nsp_drain_read_thread(drain, thread, 1);
    }
    drain->next_sweep =
        now + nsp_tsc_steps_in(&drain->session->tsc,
                               SWEEP_NS + drain->processes.count * SWEEP_NS_PER_PROCESS);
}

/* Processes stop recording once they find that word clear. */
static void check_owner(struct nsp_session *session)
{
    if (!nsp_pool_check_owner(&session->pool))
        nsp_session_note_damage(session, 0);
}

static void add_anchor(struct nsp_drain *drain)
{
    struct nsp_session *session = drain->session;
    struct nsp_instant instant = nsp_instant_now();
    uint64_t step = nsp_tsc_step_at(&session->tsc, instant.ticks);
    uint64_t lost = __atomic_exchange_n(&session->pool.shared->lost, 0, __ATOMIC_RELAXED);
    nsp_recording_add_lost(session->recording, nsp_drain_check_count(drain, lost));
    check_owner(session);
    nsp_recording_anchor(session->recording, step, instant.ns);
    drain->next_anchor = step + nsp_tsc_steps_in(&drain->session->tsc, ANCHOR_NS);
}

/* Brings every thread up to date, so that a window which ends now lacks nothing. Returns that step.
 */
static uint64_t reach_present(struct nsp_drain *drain)
{
    uint64_t now = nsp_tsc_now(&drain->session->tsc);
    serve_busy_threads(drain, NSP_RT_BACKLOG);
    sweep(drain, now, true);
    for (size_t i = 0; i < drain->live.count; i++)
        nsp_drain_tell_absence(drain, drain->live.items[i], now);
    add_anchor(drain);
    return now;
}

/* Under triggers a sweep reads each thread's last block, so with the full ones that is all. */
static void sweep_and_settle(struct nsp_drain *drain, uint64_t now)
{
    bool settles = nsp_recording_needs_settling(drain->session->recording);
    if (settles)
        serve_busy_threads(drain, NSP_RT_BACKLOG);
    sweep(drain, now, false);
    if (settles)
        nsp_recording_settle(drain->session->recording, now);
}

static bool has_any(const uint64_t *set, size_t words)
{
    uint64_t any = 0;
    for (size_t i = 0; i < words; i++)
        any |= __atomic_load_n(&set[i], __ATOMIC_RELAXED);
    return any;
}

/* A thread waits though nothing is left to read: some block or log will never come back. */
static void relieve_starving(struct nsp_drain *drain)
{
    struct nsp_pool *pool = &drain->session->pool;
    bool lacks_blocks = !has_any(pool->shared->free_blocks, NSP_LENGTH(pool->shared->free_blocks));
    bool lacks_logs = drain->logs_issued &&
                      !has_any(pool->shared->free_logs, NSP_LENGTH(pool->shared->free_logs));
    if (lacks_blocks || lacks_logs)
        drain->leaked = NSP_MIN(drain->leaked + 16, (uint32_t)NSP_RT_BLOCKS);
    NSP_STORE(pool->shared->exhausted, (lacks_blocks && pool->issued == pool->most_blocks) ||
                                           (lacks_logs && drain->leaked == NSP_RT_BLOCKS));
}

/* A confined thread cannot ring for the main thread itself. */
static void pass_on_requests(struct nsp_drain *drain)
{
    struct nsp_rt_pool *shared = drain->session->pool.shared;
    if (has_any(shared->asking_threads, NSP_LENGTH(shared->asking_threads)))
        nsp_bell_ring(&shared->request_bell);
}

/* Returns whether work is left. */
static bool take_turn(struct nsp_drain *drain)
{
    struct nsp_session *session = drain->session;
    bool starving = NSP_LOAD(session->pool.shared->starving);
    drain->switching = nsp_scheduling_collect(drain->scheduling) >= MANY_SWITCHES;
    uint64_t start = drain->scheduling->known;
    bool more = serve_busy_threads(drain, NSP_BLOCKS_PER_TURN);
    nsp_scheduling_forget_unclaimed(drain->scheduling, start);
    if ((starving && !drain->busy.count) || NSP_LOAD(session->pool.shared->exhausted))
        relieve_starving(drain);
    nsp_pool_feed(&session->pool);
    for (size_t i = 0; starving && session->pool.is_lossy && i < drain->live.count; i++)
        nsp_drain_count_drops(drain, drain->live.items[i]);
    if (!more)
        nsp_pool_reopen(&session->pool);
    uint64_t now = nsp_tsc_now(&session->tsc);
    if (now >= drain->next_sweep)
        sweep_and_settle(drain, now);
    if (now >= drain->next_anchor)
        add_anchor(drain);
    if (nsp_signals_take_save_request())
        nsp_recording_request_save(session->recording, now, "SIGUSR2 came");
    if (nsp_recording_wants_to_save(session->recording, now)) {
        nsp_instructions_name_code(session);
        nsp_recording_save(session->recording, reach_present(drain));
    }
    return more;
}

static void *run(void *argument)
{
    struct nsp_drain *drain = argument;
    struct nsp_session *session = drain->session;
    uint32_t *bell = &session->pool.shared->drain_bell;
    long nap = SHORTEST_NAP_US;
    const long longest_nap = nsp_only_samples(session->options) ? UNTRACED_NAP_US : LONGEST_NAP_US;
    pthread_mutex_lock(&session->lock);
    sem_post(&drain->locked);
    nsp_scheduling_start(drain->scheduling);
    pthread_mutex_unlock(&session->lock);
    for (;;) {
        uint32_t rung = NSP_LOAD(*bell);
        if (NSP_LOAD(drain->stopping))
            return NULL;
        while (NSP_LOAD(session->contenders))
            sched_yield();
        pthread_mutex_lock(&session->lock);
        uint64_t start = nsp_instant_now().ns;
        bool more = take_turn(drain);
        /* Each wake-up may preempt the program, so under a budget a light turn is as none. */
        bool is_light = session->meters[NSP_BUDGET_METER] &&
                        nsp_instant_now().ns - start < (uint64_t)nap * 1000 / 4;
        nap = (drain->busy.count || drain->switching) && !is_light
                  ? SHORTEST_NAP_US
                  : NSP_MIN(nap + nap / 4, longest_nap);
        bool failed = nsp_recording_failed(session->recording);
        pthread_mutex_unlock(&session->lock);
        if (failed) {
            nsp_pool_abandon(&session->pool);
            nsp_session_tell(session, "the trace cannot be written; the program runs on untraced");
            return NULL;
        }
        pass_on_requests(drain);
        if (!more)
            nsp_futex_wait(bell, rung, nap);
    }
}

static void catch_up(struct nsp_nester *nester, uint64_t step)
{
    nsp_stream_read((struct nsp_stream *)nester, step, NSP_RT_BLOCKS);
}

struct nsp_error *nsp_drain_start(struct nsp_session *session, struct nsp_scheduling *scheduling,
                                  struct nsp_drain **out)
{
    struct nsp_drain *drain = nsp_alloc(1, sizeof *drain);
    drain->session = session;
    nsp_nesting_init(&drain->nesting, session);
    drain->nesting.meet_threads = nsp_drain_meet_busy_threads;
    drain->nesting.catch_up = catch_up;
    drain->nesting.deliver = nsp_drain_deliver;
    drain->nesting.take_log = nsp_drain_take_log;
    drain->nesting.lose = nsp_drain_note_gap;
    drain->scheduling = scheduling;
    if (session->options->slowest)
        drain->slowest = nsp_slowest_create(session->options->slowest);
    sched_getaffinity(0, sizeof drain->allowed_cpus, &drain->allowed_cpus);
    drain->next_anchor = nsp_tsc_steps_in(&drain->session->tsc, ANCHOR_NS / 10);
    nsp_session_lock(session);
    nsp_recording_anchor(session->recording, 0, session->tsc.start.ns);
    nsp_session_unlock(session);

    sem_init(&drain->locked, 0, 0);
    pthread_attr_t attributes;
    sigset_t all;
    sigfillset(&all);
    sigdelset(&all, SIGBUS); /* See nsp_mapped_files_guard. */
    pthread_attr_init(&attributes);
    pthread_attr_setsigmask_np(&attributes, &all);
    pthread_attr_setstacksize(&attributes, (size_t)16 << 20);
    int code = pthread_create(&drain->worker, &attributes, run, drain);
    pthread_attr_destroy(&attributes);
    if (code) {
        free(drain);
        return nsp_error_system(code, "starting a thread");
    }
    while (sem_wait(&drain->locked) < 0)
        continue;
    *out = drain;
    return NULL;
}

void nsp_drain_process_ended(struct nsp_drain *drain, pid_t pid, bool killed)
{
    uint64_t now = nsp_tsc_now(&drain->session->tsc);
    nsp_session_lock(drain->session);
    serve_busy_threads(drain, 1);
    nsp_drain_end_process(drain, pid, now, killed);
    nsp_session_unlock(drain->session);
}

void nsp_drain_process_held(struct nsp_drain *drain, pid_t pid, uint64_t step)
{
    struct nsp_session *session = drain->session;
    uint64_t now = nsp_tsc_now(&session->tsc);
    nsp_session_lock(session);
    NSP_EACH (thread, &drain->live)
        if ((*thread)->process->pid != pid) { /* It may have waited. */
            nsp_recording_add_held(session->recording, now - NSP_MIN(step, now));
            break;
        }
    nsp_session_unlock(session);
}

struct nsp_window *nsp_drain_cut(struct nsp_drain *drain, uint64_t from, uint64_t to)
{
    struct nsp_session *session = drain->session;
    nsp_session_lock(session);
    uint64_t now = reach_present(drain);
    struct nsp_window *window =
        nsp_recording_cut(session->recording, from, NSP_MIN(to, now + 1), now);
    nsp_session_unlock(session);
    return window;
}

void nsp_drain_catch_up(struct nsp_drain *drain)
{
    nsp_session_lock(drain->session);
    serve_busy_threads(drain, LOSSY_BACKLOG);
    for (size_t i = 0; i < drain->live.count; i++) { /* Reading one may meet more. */
        nsp_drain_read_thread(drain, drain->live.items[i], 1);
        nsp_drain_count_drops(drain, drain->live.items[i]);
    }
    nsp_session_unlock(drain->session);
}

void nsp_drain_list_processes(struct nsp_drain *drain, struct nsp_pids *pids)
{
    nsp_session_lock(drain->session);
    NSP_EACH_ENTRY (entry, &drain->processes) {
        const struct nsp_drained_process *process = nsp_entry_pointer(entry);
        if (process->pid > 0)
            NSP_PUSH(pids, process->pid);
    }
    nsp_session_unlock(drain->session);
}

void nsp_drain_finish(struct nsp_drain *drain, uint64_t step)
{
    struct nsp_session *session = drain->session;
    NSP_STORE(drain->stopping, true);
    nsp_bell_ring(&session->pool.shared->drain_bell);
    pthread_join(drain->worker, NULL);

    nsp_session_lock(session); /* The sampler's thread may still be adding its last samples. */
    check_owner(session);
    nsp_pool_abandon(&session->pool);
    serve_busy_threads(drain, NSP_RT_BLOCKS);
    sweep(drain, nsp_tsc_now(&session->tsc), true);
    while (drain->live.count) /* These run on, or never knew their ids. */
        nsp_drain_end_thread(drain, NSP_LAST(&drain->live), step, 0, false);
    nsp_drain_finish_logs(drain);
    add_anchor(drain);
    nsp_session_unlock(session);

    nsp_nesting_deinit(&drain->nesting);
    nsp_map_deinit(&drain->processes);
    NSP_RELEASE(&drain->live);
    NSP_RELEASE(&drain->busy);
    NSP_RELEASE(&drain->spliced);
    free(drain);
}
