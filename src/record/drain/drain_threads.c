/* Follows each thread, and its process, from its first record to its end. */
#include <errno.h>
#include <signal.h>

#include "process/procfs.h"
#include "record/drain/drain_state.h"
#include "record/drain/spans.h"
#include "record/identity.h"
#include "record/processes.h"

static struct nsp_drained_process *find_process(struct nsp_drain *drain,
                                                const struct nsp_rt_thread *description, pid_t pid)
{
    struct nsp_drained_process *owner =
        nsp_map_get_pointer(&drain->processes, description->process);
    if (owner && (!description->pid || description->pid == owner->inner_pid))
        return owner;
    struct nsp_drained_process *process = nsp_alloc(1, sizeof *process);
    *process = (struct nsp_drained_process){
        .number = description->process, .inner_pid = description->pid, .pid = pid};
    if (!owner && !description->is_guest)
        nsp_map_put(&drain->processes, process->number, (uintptr_t)process);
    return process;
}

static void leave_process(struct nsp_drain *drain, struct nsp_drained_process *process)
{
    if (--process->threads)
        return;
    if (nsp_map_get_pointer(&drain->processes, process->number) == process)
        nsp_map_remove(&drain->processes, process->number);
    nsp_devices_finish(&process->family.devices, &drain->nesting);
    free(process->family.releases);
    nsp_parking_deinit(&process->family.parking);
    NSP_RELEASE(&process->family.members);
    free(process);
}

static bool is_sound(const struct nsp_rt_thread *thread)
{
    enum {
        HIGHEST_ID = 1 << 22 /* The kernel's PID_MAX_LIMIT. */
    };
    return thread->started == 1 && thread->pid <= HIGHEST_ID && thread->tid <= HIGHEST_ID &&
           thread->parent < NSP_RT_THREADS && thread->foreign <= 1 && thread->is_guest <= 1;
}

struct nsp_drained_thread *nsp_drain_meet_thread(struct nsp_drain *drain, uint32_t number)
{
    struct nsp_session *session = drain->session;
    if (!number || number >= NSP_RT_THREADS)
        return NULL;
    const struct nsp_rt_thread *shared = &session->pool.shared->threads[number];
    if (drain->threads[number] || !NSP_LOAD(shared->started))
        return drain->threads[number];

    struct nsp_drained_thread *thread = nsp_alloc_aligned(1, sizeof *thread);
    *thread = (struct nsp_drained_thread){
        .description = *shared, .number = number, .place = drain->live.count};
    const struct nsp_rt_thread *description = &thread->description;
    if (!is_sound(description)) { /* It is read all the same, or it would take every block. */
        nsp_session_note_damage(session, 0);
        thread->description = (struct nsp_rt_thread){.image = UINT32_MAX};
    }
    struct nsp_task task = {(pid_t)description->pid, (pid_t)description->tid};
    if (description->foreign && !nsp_identify_thread(session, description, description->tid, &task))
        task = (struct nsp_task){0};
    thread->tid = task.tid;
    if (description->image < session->images.count)
        thread->arena = session->images.items[description->image].arena;
    nsp_scheduling_claim(drain->scheduling, task.tid, &thread->schedule);
    thread->process = find_process(drain, description, task.pid);
    thread->process->threads++;
    nsp_stream_init(&thread->stream, session, number);
    NSP_PUSH(&drain->live, thread);
    return drain->threads[number] = thread;
}

/* The runtime keeps it up to date when the thread starts and ends. */
static const char *name_of(struct nsp_drain *drain, struct nsp_drained_thread *thread)
{
    char *name = thread->description.name;
    if (!thread->renamed || thread->stream.nester.ended)
        memcpy(name, drain->session->pool.shared->threads[thread->number].name, NSP_RT_NAME_SIZE);
    name[NSP_RT_NAME_SIZE - 1] = '\0';
    return name;
}

/* NOLINTNEXTLINE(misc-no-recursion): once for each ancestor. */
bool nsp_drain_start_track(struct nsp_drain *drain, struct nsp_drained_thread *thread)
{
    struct nsp_session *session = drain->session;
    const struct nsp_rt_thread *description = &thread->description;
    struct nsp_nester *nester = &thread->stream.nester;
    uint64_t step = 0;
    if (!nsp_stream_first_step(&thread->stream, &drain->nesting, &step))
        return false;
    uint32_t pid = thread->process->pid ? (uint32_t)thread->process->pid : description->pid;
    if (!pid && description->image < session->images.count)
        pid = session->images.items[description->image].pid;
    uint32_t tid = thread->tid ? (uint32_t)thread->tid : description->tid;
    thread->shown_pid = pid;
    thread->shown_tid = tid;
    struct nsp_track *track =
        nsp_track_begin(session->recording, pid, tid, name_of(drain, thread), step);
    nsp_nester_init(nester, &drain->nesting, &thread->process->family, track, description->image,
                    step);
    nester->pid = pid;
    if (thread->schedule.absences) {
        nsp_scheduling_reach(drain->scheduling, step);
        nsp_absences_forget(thread->schedule.absences, step);
        nsp_faults_forget(nsp_schedule_faults(&thread->schedule), step);
    }
    if (description->lineage && !nsp_nester_inherit(nester, description->lineage)) {
        struct nsp_drained_thread *parent = nsp_drain_meet_thread(drain, description->parent);
        thread->stream.reading = true;
        if (parent)
            nsp_drain_read_thread(drain, parent, NSP_RT_BLOCKS);
        thread->stream.reading = false;
        nsp_nester_inherit(nester, description->lineage);
    }
    if (description->lineage && thread->process->pid)
        nsp_processes_tell(session, (struct nsp_process_event){step, pid, NSP_PROCESS_IS_FORKED,
                                                               nester->parent_pid, NULL});
    if (nester->calls.count > 1 && !description->is_guest)
        nsp_recording_add_note(session->recording,
                               "A forked child's time also counts in the totals of the calls that "
                               "were open at the fork.");
    return true;
}

/* NOLINTNEXTLINE(misc-no-recursion) */
bool nsp_drain_read_thread(struct nsp_drain *drain, struct nsp_drained_thread *thread,
                           size_t most_blocks)
{
    if (!thread->stream.nester.track && !nsp_drain_start_track(drain, thread))
        return false;
    return nsp_stream_read(&thread->stream, UINT64_MAX, most_blocks);
}

void nsp_drain_meet_busy_threads(struct nsp_nesting *nesting)
{
    struct nsp_drain *drain = nsp_drain_of(nesting);
    const uint64_t *busy = drain->session->pool.shared->busy_threads;
    for (uint32_t word = 0; word < NSP_RT_THREADS / 64; word++)
        for (uint64_t bits = NSP_LOAD(busy[word]); bits; bits &= bits - 1) {
            struct nsp_drained_thread *thread =
                nsp_drain_meet_thread(drain, word * 64 + (uint32_t)__builtin_ctzll(bits));
            /* A forked child is of another family, and would have its parent read. */
            if (thread && !thread->stream.nester.track && !thread->description.lineage)
                nsp_drain_start_track(drain, thread);
        }
}

void nsp_drain_end_thread(struct nsp_drain *drain, struct nsp_drained_thread *thread, uint64_t step,
                          uint64_t doubt, bool dead)
{
    struct nsp_nester *nester = &thread->stream.nester;
    struct nsp_drained_process *process = thread->process;
    nsp_drain_read_thread(drain, thread, 1);
    nsp_stream_finish(&thread->stream, dead);
    nsp_drain_take_last_log(drain, thread, dead);
    if (nester->process_ended) {
        process->end = nester->now;
        nsp_drain_meet_busy_threads(
            &drain->nesting); /* Those that had only just begun end with it. */
    }
    if (nester->ended || process->end) {
        step = nester->ended ? nester->now : process->end;
        doubt = 0;
    }
    bool was_losing = nsp_drain_settle_drops(drain, thread, step);
    if (nester->track) {
        nsp_spans_end_wait(nester);
        if (!nester->ended)
            nsp_scheduling_end(drain->scheduling, &thread->schedule, step);
        bool killed = dead && !nester->ended && !process->end && !process->left && !was_losing;
        if (killed)
            nsp_track_killed(nester->track, NSP_MAX(step, nester->now));
        if (nester->process_ended || (killed && thread->tid == process->pid))
            nsp_processes_tell(
                drain->session,
                (struct nsp_process_event){NSP_MAX(step, nester->now), (uint32_t)process->pid,
                                           killed ? NSP_PROCESS_IS_KILLED : NSP_PROCESS_EXITS,
                                           nester->status, NULL});
        if (!dead && !nester->ended && !process->end)
            nsp_nester_cut(nester, step);
        nsp_nester_miss_readings(nester);
        nsp_nester_finish(nester, step, doubt);
        if (drain->slowest)
            nsp_slowest_end_track(drain->slowest, nester->track, name_of(drain, thread));
        else
            nsp_track_end(nester->track, name_of(drain, thread));
    }
    nsp_scheduling_release(drain->scheduling, &thread->schedule);
    if (dead)
        nsp_pool_return_thread(&drain->session->pool, thread->number);
    drain->threads[thread->number] = NULL;
    drain->live.items[thread->place] = NSP_LAST(&drain->live);
    drain->live.items[thread->place]->place = thread->place;
    drain->live.count--;
    leave_process(drain, process);
    for (size_t i = 0; i < NSP_METERS; i++)
        NSP_RELEASE(&thread->metered[i].calls);
    free(thread);
}

/* A request stays in the mailbox until the next, and comes before the exec. */
static bool is_leaving(const struct nsp_drain *drain, const struct nsp_drained_thread *thread)
{
    uint32_t request =
        NSP_LOAD(drain->session->pool.shared->threads[thread->number].mailbox.request);
    return request == NSP_REQUEST_EXEC || request == NSP_REQUEST_EXEC_PRIVILEGED ||
           request == NSP_REQUEST_GIVE_UP;
}

static void refresh_name(const struct nsp_drain *drain, struct nsp_drained_thread *thread)
{
    NSP_AUTO_FREE char *file = nsp_format("task/%d/comm", thread->tid);
    NSP_AUTO_FREE char *name = nsp_proc_read(thread->tid, file, NULL);
    if (is_leaving(drain, thread)) /* The name may be the next program's. */
        return;
    thread->renamed = true;
    if (name) {
        memset(thread->description.name, 0, NSP_RT_NAME_SIZE);
        memcpy(thread->description.name, name, NSP_MIN(strcspn(name, "\n"), NSP_RT_NAME_SIZE - 1));
    }
}

/* One of its threads has gone without a word. Another may know why, and when. */
static void read_last_words(struct nsp_drain *drain, struct nsp_drained_process *process,
                            uint64_t now)
{
    if (process->ending == now)
        return;
    process->ending = now;
    nsp_drain_meet_busy_threads(&drain->nesting);
    for (size_t i = 0; i < drain->live.count; i++) {
        struct nsp_drained_thread *thread = drain->live.items[i];
        if (thread->process != process)
            continue;
        nsp_drain_read_thread(drain, thread, NSP_RT_BLOCKS);
        if (thread->stream.nester.process_ended)
            process->end = thread->stream.nester.now;
        process->left |= is_leaving(drain, thread);
    }
}

void nsp_drain_check_thread(struct nsp_drain *drain, struct nsp_drained_thread *thread,
                            uint64_t now)
{
    pid_t pid = thread->process->pid;
    bool is_gone = pid > 0 && (thread->tid > 0 ? tgkill(pid, thread->tid, 0) : kill(pid, 0)) < 0 &&
                   errno == ESRCH;
    /* A process's first thread lingers until its parent collects it. */
    if (is_gone || (pid > 0 && thread->tid == pid && nsp_proc_is_zombie(pid))) {
        read_last_words(drain, thread->process, now);
        nsp_drain_end_thread(drain, thread, now,
                             now - NSP_MAX(thread->alive, thread->process->alive), true);
        return;
    }
    if (thread->alive && !thread->renamed && thread->tid)
        refresh_name(drain, thread);
    thread->alive = now;
    nsp_drain_read_thread(drain, thread, 1);
    if (thread->stream.nester.ended)
        nsp_drain_end_thread(drain, thread, 0, 0, true);
}

void nsp_drain_end_process(struct nsp_drain *drain, pid_t pid, uint64_t now, bool killed)
{
    for (size_t i = 0; i < drain->live.count; i++) {
        struct nsp_drained_process *process = drain->live.items[i]->process;
        if (process->pid == pid) {
            read_last_words(drain, process, now);
            process->left = !killed;
        }
    }
    for (size_t i = drain->live.count; i-- > 0;)
        if (drain->live.items[i]->process->pid == pid)
            nsp_drain_end_thread(drain, drain->live.items[i], now, 0, true);
}
