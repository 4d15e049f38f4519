#include "query/explain/lock_holder.h"

#include <fnmatch.h>

enum role {
    ROLE_UNKNOWN,
    ROLE_NONE,
    ROLE_TAKES,           /* The lock is the first argument. */
    ROLE_RELEASES,        /* Likewise. */
    ROLE_RELEASES_SECOND, /* A wait on a condition, which gives up its mutex. */
};

struct frame {
    uint32_t function;
    uint64_t start_ns, address; /* The address is 0 if unknown. */
};

struct thread {
    struct NSP_VECTOR(struct frame) frames;
    uint32_t busy_function; /* Its longest call since the lock last changed hands. */
    uint64_t busy_ns, busy_since_ns;
};

struct search {
    struct nsp_trace *trace;
    struct nsp_cursor *cursor;
    uint8_t *roles; /* By function. */
    struct thread *threads;
    struct nsp_lock *lock;
};

static void end_search(struct search *search)
{
    for (size_t i = 0; i < search->trace->whole->threads.count; i++)
        NSP_RELEASE(&search->threads[i].frames);
    free(search->threads);
    free(search->roles);
    nsp_cursor_close(search->cursor);
}

/* The first pattern that matches decides. `clock` and `block` are no locks. */
static enum role role_by_name(const char *name)
{
    static const struct {
        const char *pattern;
        enum role role;
    } patterns[] = {
        {"*cond_*wait*", ROLE_RELEASES_SECOND},
        {"*unlock*", ROLE_RELEASES},
        {"lock", ROLE_TAKES},
        {"*[_:]lock", ROLE_TAKES},
        {"*[_:]lock[_@]*", ROLE_TAKES},
        {"*_timedlock*", ROLE_TAKES},
        {"*_clocklock*", ROLE_TAKES},
        {"*rdlock*", ROLE_TAKES},
        {"*wrlock*", ROLE_TAKES},
    };
    for (size_t i = 0; i < NSP_LENGTH(patterns); i++)
        if (!fnmatch(patterns[i].pattern, name, FNM_CASEFOLD))
            return patterns[i].role;
    return ROLE_NONE;
}

bool nsp_may_take_lock(struct nsp_trace *trace, uint32_t function)
{
    return function == NSP_NO_FUNCTION ||
           role_by_name(nsp_trace_name(trace, function)) == ROLE_TAKES;
}

static enum role role_of(struct search *search, uint32_t function)
{
    if (!search->roles[function])
        search->roles[function] = (uint8_t)role_by_name(nsp_trace_name(search->trace, function));
    return search->roles[function];
}

static uint64_t address_of_lock(struct search *search, uint32_t function)
{
    enum role role = role_of(search, function);
    size_t count = 0, at = role == ROLE_RELEASES_SECOND;
    const struct nsp_value *arguments =
        role == ROLE_NONE ? NULL : nsp_cursor_arguments(search->cursor, &count);
    return at < count && arguments[at].kind == NSP_VALUE_POINTER ? arguments[at].bits : 0;
}

static const struct nsp_trace_event *next_event(struct search *search)
{
    const struct nsp_trace_event *event = nsp_cursor_next(search->cursor);
    if (!event)
        return NULL;
    struct thread *thread = &search->threads[event->thread];
    if (event->kind == NSP_ENTER)
        NSP_PUSH(&thread->frames, {event->span->function, event->time_ns,
                                   address_of_lock(search, event->span->function)});
    else if (event->kind == NSP_LEAVE)
        thread->frames.count--;
    return event;
}

/* Returns when the call that takes the lock began. Of nested ones, the innermost with an address
 * counts, or else the outermost. */
static uint64_t find_taking_call(struct search *search, struct nsp_stretch wait)
{
    const struct nsp_trace_event *event = next_event(search);
    while (event && (event->thread != wait.thread || event->time_ns < wait.start_ns ||
                     event->kind != NSP_BLOCKED))
        event = event->time_ns <= wait.end_ns ? next_event(search) : NULL;
    const struct thread *waiter = &search->threads[wait.thread];
    for (size_t i = event ? waiter->frames.count : 0; i-- > 0;) {
        const struct frame *frame = &waiter->frames.items[i];
        if (role_of(search, frame->function) != ROLE_TAKES)
            break;
        search->lock->knowledge = frame->address ? NSP_LOCK_NO_HOLDER : NSP_LOCK_NO_ADDRESS;
        search->lock->function = frame->function;
        search->lock->address = frame->address;
        if (frame->address)
            return frame->start_ns;
    }
    return 0;
}

/* A callee ends first, and so keeps its place against a caller that is hardly longer. */
static void note_call(struct thread *thread, const struct nsp_span *span, uint64_t since_ns)
{
    uint64_t ns = span->end_ns - NSP_MIN(NSP_MAX(span->start_ns, since_ns), span->end_ns);
    if (thread->busy_since_ns == since_ns && ns <= thread->busy_ns + thread->busy_ns / 8)
        return;
    thread->busy_function = span->function;
    thread->busy_ns = ns;
    thread->busy_since_ns = since_ns;
}

static void note_release(struct search *search, uint32_t number, uint64_t since_ns, uint64_t now_ns)
{
    const struct thread *thread = &search->threads[number];
    struct nsp_lock *lock = search->lock;
    if (now_ns - since_ns < lock->held_ns)
        return;
    lock->knowledge = NSP_LOCK_HOLDER;
    lock->thread = number;
    lock->held_ns = now_ns - since_ns;
    lock->releaser = lock->busy_function = NSP_NO_FUNCTION;
    for (size_t i = 0; i < thread->frames.count; i++)
        if (role_of(search, thread->frames.items[i].function) == ROLE_NONE)
            lock->releaser = thread->frames.items[i].function;
    if (thread->busy_since_ns == since_ns && 2 * thread->busy_ns > lock->held_ns) {
        lock->busy_function = thread->busy_function;
        lock->busy_ns = thread->busy_ns;
    }
}

static void find_holder(struct search *search, struct nsp_stretch wait, uint64_t since_ns)
{
    const struct nsp_thread_row *rows = search->trace->whole->threads.items;
    for (const struct nsp_trace_event *event;
         (event = next_event(search)) && event->time_ns <= wait.end_ns;) {
        struct thread *thread = &search->threads[event->thread];
        if (event->thread == wait.thread || rows[event->thread].pid != rows[wait.thread].pid)
            continue;
        if (event->kind == NSP_LEAVE && role_of(search, event->span->function) == ROLE_NONE) {
            note_call(thread, event->span, since_ns);
        } else if (event->kind == NSP_ENTER && event->time_ns >= since_ns &&
                   !(event->span->flags & NSP_SPAN_BEGAN_EARLIER) &&
                   NSP_LAST(&thread->frames).address == search->lock->address &&
                   role_of(search, event->span->function) != ROLE_TAKES) {
            note_release(search, event->thread, since_ns, event->time_ns);
            since_ns = event->time_ns;
        }
    }
}

static void restart(struct search *search, uint64_t time_ns)
{
    for (size_t i = 0; i < search->trace->whole->threads.count; i++)
        search->threads[i].frames.count = 0;
    nsp_cursor_seek(search->cursor, time_ns);
}

struct nsp_error *nsp_find_lock(struct nsp_trace *trace, uint64_t from_ns, struct nsp_stretch wait,
                                struct nsp_lock *lock)
{
    *lock = (struct nsp_lock){0};
    NSP_CLEANUP(end_search)
    struct search search = {.trace = trace,
                            .roles = nsp_alloc(trace->whole->catalog->functions.count, 1),
                            .threads =
                                nsp_alloc(trace->whole->threads.count, sizeof(struct thread)),
                            .lock = lock};
    NSP_TRY(nsp_cursor_open(trace, &(struct nsp_filter){0}, NSP_BY_TIME, &search.cursor));
    restart(&search, from_ns);
    uint64_t began_ns = find_taking_call(&search, wait);
    if (lock->knowledge == NSP_LOCK_NO_HOLDER) {
        restart(&search, began_ns);
        find_holder(&search, wait, began_ns);
    }
    return NULL;
}
