#include "analysis/recording/txn_watch.h"

enum {
    MOST_OPEN = 1024, /* On one thread. */
    MOST_SUSPENDED = 1 << 18,
};

struct nsp_watched_probe {
    uint64_t kind; /* The key of its name. */
    enum nsp_role role;
};

struct nsp_watched_hit {
    struct nsp_watched_thread *thread;
    uint64_t step, serial;
    uint64_t clock; /* Its thread's steps, less overhead and waits for the recorder. It may wrap. */
    uint64_t id;
    uint32_t function;
};

struct open_txn {
    uint64_t kind, start; /* By its thread's clock. */
    bool is_whole;
};

struct nsp_watched_thread {
    struct NSP_VECTOR(struct open_txn) open;
    struct nsp_watched_hit waiting; /* For its id, if it has a thread. */
    uint32_t pid;
    size_t users; /* Its track, and the hits that are held. */
};

void nsp_txn_watch_add(struct nsp_txn_watch *watch, uint32_t function, enum nsp_role role,
                       const char *kind)
{
    while (watch->probes.count <= function)
        NSP_PUSH(&watch->probes, {0});
    watch->probes.items[function] = (struct nsp_watched_probe){nsp_map_key_of(kind), role};
    if (role == NSP_IS_SUSPEND || role == NSP_IS_RESUME)
        nsp_map_put(&watch->moving_kinds, nsp_map_key_of(kind), 1);
}

static void push(struct nsp_watched_thread *thread, struct open_txn txn)
{
    if (thread->open.count == MOST_OPEN)
        NSP_ERASE(&thread->open, 0, MOST_OPEN / 2);
    NSP_PUSH(&thread->open, txn);
}

/* Takes the innermost of its kind off the thread. False unless it was seen from its begin. */
static bool pop(const struct nsp_watched_hit *hit, uint64_t kind, uint64_t *steps)
{
    struct nsp_watched_thread *thread = hit->thread;
    for (size_t i = thread->open.count; i-- > 0;) {
        struct open_txn txn = thread->open.items[i];
        if (txn.kind != kind)
            continue;
        NSP_ERASE(&thread->open, i, 1);
        *steps = (uint64_t)NSP_MAX((int64_t)(hit->clock - txn.start), 0);
        return txn.is_whole;
    }
    return false;
}

/* Returns the value that `key` had. */
static uint64_t forget_suspended(struct nsp_txn_watch *watch, uint64_t key)
{
    struct nsp_map *map =
        nsp_map_get(&watch->suspended, key) ? &watch->suspended : &watch->older_suspended;
    uint64_t value = nsp_map_get(map, key);
    if (value)
        nsp_map_remove(map, key);
    return value;
}

static void note_suspended(struct nsp_txn_watch *watch, uint64_t key, uint64_t value)
{
    if (watch->suspended.count == MOST_SUSPENDED) {
        nsp_map_deinit(&watch->older_suspended);
        watch->older_suspended = watch->suspended;
        watch->suspended = (struct nsp_map){0};
    }
    nsp_map_put(&watch->suspended, key, value);
}

static void apply(struct nsp_txn_watch *watch, const struct nsp_watch *limits,
                  const struct nsp_watched_hit *hit)
{
    const struct nsp_watched_probe *probe = &watch->probes.items[hit->function];
    uint64_t steps = 0;
    if (probe->role == NSP_IS_BEGIN) {
        push(hit->thread, (struct open_txn){probe->kind, hit->clock, true});
    } else if (probe->role == NSP_IS_END) {
        if (pop(hit, probe->kind, &steps) && steps > limits->limits.items[hit->function])
            limits->fire(limits->context, hit->function, hit->step, steps);
    } else {
        uint64_t key = (probe->kind + hit->thread->pid) * 0x9e3779b97f4a7c15U ^ hit->id;
        uint64_t after_start =
            forget_suspended(watch, key); /* One step after, so as not to be 0. */
        if (probe->role == NSP_IS_RESUME)
            push(hit->thread,
                 (struct open_txn){probe->kind, hit->clock - (hit->step + 1 - after_start),
                                   after_start});
        else if (pop(hit, probe->kind, &steps))
            note_suspended(watch, key, hit->step + 1 - steps);
    }
}

static void apply_or_hold(struct nsp_txn_watch *watch, const struct nsp_watch *limits,
                          const struct nsp_watched_hit *hit)
{
    if (!nsp_map_get(&watch->moving_kinds, watch->probes.items[hit->function].kind)) {
        apply(watch, limits, hit);
        return;
    }
    hit->thread->users++;
    NSP_PUSH(&watch->held, *hit);
}

void nsp_txn_watch_take(struct nsp_txn_watch *watch, const struct nsp_watch *limits,
                        struct nsp_watched_thread **own, struct nsp_watched_events events)
{
    if (!*own) {
        *own = nsp_alloc(1, sizeof **own);
        **own = (struct nsp_watched_thread){.pid = events.pid, .users = 1};
    }
    struct nsp_watched_thread *thread = *own;
    struct nsp_thread_time *time = &events.time;
    NSP_EACH (event, &events) {
        nsp_thread_time_pass(time, events.costs, *event);
        if (event->kind == NSP_EVENT_DATUM && thread->waiting.thread) {
            thread->waiting.id = event->value;
            apply_or_hold(watch, limits, &thread->waiting);
            thread->waiting.thread = NULL;
        }
        if (event->kind != NSP_EVENT_PROBE || event->function >= watch->probes.count)
            continue;
        enum nsp_role role = watch->probes.items[event->function].role;
        struct nsp_watched_hit hit = {.thread = thread,
                                      .step = events.start_step + nsp_thread_time_steps(time),
                                      .serial = watch->hits++,
                                      .clock =
                                          time->now.steps - time->now.overhead / NSP_STEP_FRACTIONS,
                                      .function = event->function};
        if (role == NSP_IS_BEGIN || role == NSP_IS_END)
            apply_or_hold(watch, limits, &hit);
        else if (role == NSP_IS_SUSPEND || role == NSP_IS_RESUME)
            thread->waiting = hit;
    }
}

void nsp_watched_thread_release(struct nsp_watched_thread *thread)
{
    if (!thread || --thread->users)
        return;
    NSP_RELEASE(&thread->open);
    free(thread);
}

static int by_time(const void *left, const void *right)
{
    const struct nsp_watched_hit *a = left, *b = right;
    return a->step != b->step ? NSP_COMPARE(a->step, b->step) : NSP_COMPARE(a->serial, b->serial);
}

void nsp_txn_watch_settle(struct nsp_txn_watch *watch, const struct nsp_watch *limits,
                          uint64_t step)
{
    NSP_SORT(&watch->held, by_time);
    size_t kept = 0;
    NSP_EACH (hit, &watch->held) {
        if (hit->step >= step) {
            watch->held.items[kept++] = *hit;
            continue;
        }
        apply(watch, limits, hit);
        nsp_watched_thread_release(hit->thread);
    }
    watch->held.count = kept;
}

void nsp_txn_watch_deinit(struct nsp_txn_watch *watch)
{
    NSP_RELEASE(&watch->probes);
    NSP_RELEASE(&watch->held);
    nsp_map_deinit(&watch->moving_kinds);
    nsp_map_deinit(&watch->suspended);
    nsp_map_deinit(&watch->older_suspended);
    *watch = (struct nsp_txn_watch){0};
}
