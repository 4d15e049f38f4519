#include "record/live/steering.h"

#include <errno.h>
#include <linux/kcmp.h>
#include <sys/syscall.h>

#include "record/live/live.h"
#include "record/live/unpatching.h"

enum {
    CHECK_NS = 10000000,
    IDLE_NS = 50000000,
};

void nsp_steering_init(struct nsp_steering *steering, struct nsp_session *session,
                       struct nsp_drain *drain)
{
    uint64_t now = nsp_instant_now().ns;
    *steering = (struct nsp_steering){session, drain, {.session = session}, now, now};
    if (session->meters[NSP_BUDGET_METER])
        nsp_budget_restart(&steering->budget);
}

void nsp_steering_deinit(struct nsp_steering *steering)
{
    nsp_budget_deinit(&steering->budget);
}

/* A child of vfork runs in its parent's memory, which is not safe to change through it. */
static bool is_guest(pid_t pid)
{
    struct nsp_task_status status;
    return nsp_task_status_read(pid, &status) &&
           syscall(SYS_kcmp, pid, status.parent, KCMP_VM, 0, 0) == 0;
}

/* A child that was forked a moment ago may have yet to say so. */
static void add_children(const struct nsp_map *parents, struct nsp_pids *pids)
{
    NSP_AUTO_VECTOR struct nsp_pids all = {0};
    nsp_proc_list(0, &all);
    struct nsp_task_status status;
    NSP_EACH (pid, &all)
        if (!nsp_map_get(parents, (uint64_t)*pid) && nsp_task_status_read(*pid, &status) &&
            nsp_map_get(parents, (uint64_t)status.parent))
            NSP_PUSH(pids, *pid);
}

/* Each process is changed before its children are sought, so none is forked unchanged and missed.
 * Returns whether it failed for any. */
static bool change_each(struct nsp_steering *steering,
                        struct nsp_error *(*change)(struct nsp_session *session, pid_t pid),
                        const char *failure)
{
    struct nsp_session *session = steering->session;
    NSP_CLEANUP(nsp_map_deinit) struct nsp_map done = {0};
    NSP_AUTO_VECTOR struct nsp_pids pids = {0};
    bool failed = false;
    NSP_EACH (image, &session->images)
        NSP_PUSH(&pids, (pid_t)image->pid);
    /* A server may never stop forking, but a child of one that needed no pause needs none. */
    for (bool again = true; again; pids.count = 0) {
        bool is_first = !done.count;
        uint64_t paused_ns = session->result->paused_ns;
        nsp_drain_list_processes(steering->drain, &pids);
        if (!is_first)
            add_children(&done, &pids);
        NSP_EACH (pid, &pids) {
            if (nsp_map_get(&done, (uint64_t)*pid) || !nsp_live_is_traced(session, *pid))
                continue;
            nsp_map_put(&done, (uint64_t)*pid, 1);
            struct nsp_error *err = is_guest(*pid) ? NULL : change(session, *pid);
            if (err && err->code != ESRCH && nsp_live_is_traced(session, *pid)) {
                nsp_session_note(session, "process %d %s: %s", *pid, failure, err->message);
                failed = true;
            }
            nsp_error_destroy(err);
        }
        again = is_first ? done.count > 0 : paused_ns != session->result->paused_ns;
    }
    return failed;
}

void nsp_steering_update(struct nsp_steering *steering)
{
    change_each(steering, nsp_live_update, "keeps the patches that it had");
}

uint64_t nsp_steering_detach(struct nsp_steering *steering)
{
    uint64_t step = nsp_tsc_now(&steering->session->tsc);
    steering->session->result->stays_patched = change_each(
        steering, nsp_live_detach, "stays patched, with idle hooks, until the next attach");
    return step;
}

static void keep_to_budget(struct nsp_steering *steering)
{
    NSP_AUTO_VECTOR struct nsp_pids pids = {0};
    nsp_drain_list_processes(steering->drain, &pids);
    if (!nsp_budget_check(&steering->budget, &pids))
        return;
    NSP_AUTO_VECTOR struct nsp_site_ids gone = {0};
    nsp_unpatch_marked(steering->session, &gone);
    nsp_steering_update(steering);
    if (gone.count)
        nsp_unpatch_announce(steering->session, &gone);
    nsp_drain_catch_up(steering->drain);
    nsp_budget_restart(&steering->budget);
}

long nsp_steering_turn(struct nsp_steering *steering)
{
    struct nsp_session *session = steering->session;
    const struct nsp_record_options *options = session->options;
    if (options->remote && options->remote->asks_to_detach())
        return 0;
    if (session->meters[NSP_BUDGET_METER] &&
        nsp_instant_now().ns - steering->budget.checked_ns >= CHECK_NS)
        keep_to_budget(steering);
    uint64_t now = nsp_instant_now().ns;
    uint64_t next = now + (session->meters[NSP_BUDGET_METER] ? CHECK_NS : IDLE_NS);
    uint64_t end = options->duration_ns ? steering->start_ns + options->duration_ns : UINT64_MAX;
    /* The last interval is a little short, by what the others ran over. */
    if (options->watcher.show &&
        (now - steering->shown_ns >= options->watcher.interval_ns || now >= end)) {
        nsp_drain_catch_up(steering->drain);
        if (!nsp_watcher_show(session, now - steering->shown_ns))
            return 0;
        steering->shown_ns = now;
    }
    if (options->watcher.show)
        next = NSP_MIN(next, steering->shown_ns + options->watcher.interval_ns);
    return now >= end ? 0 : (long)((NSP_MIN(next, end) - now) / 1000 + 1);
}
