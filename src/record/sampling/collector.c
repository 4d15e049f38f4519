#include "record/sampling/collector.h"

#include <pthread.h>
#include <signal.h>
#include <time.h>

#include "record/sampling/blocked_threads.h"

enum {
    BATCH_NS = 5000000,
    SHORTEST_NAP_NS = 100000,
    SHORTEST_WATCH_NS = 1000000, /* Between looks for blocked threads. */
    MOST_QUEUED_BYTES = 256 << 20,
    TRAILER_SIZE = 16, /* The ids and the time. */
};

struct nsp_collector {
    struct nsp_sample_event *event;
    pthread_t thread;
    /* The thread's own. */
    struct nsp_batch gathered;
    struct nsp_blocked_threads blocked;
    uint64_t order, dropped, lost;
    uint8_t straightened[1 << 16]; /* A record that wraps round its ring's end. */

    pthread_mutex_t lock; /* Guards all below. */
    pthread_cond_t has_batch, must_stop;
    struct nsp_batch queued;
    struct nsp_batch own; /* Records of ours that are not yet in order. */
    size_t queued_bytes;  /* Atomic. */
    uint64_t stop_ns;     /* Or 0. */
    bool is_ready, has_ended;
};

struct nsp_collected *nsp_collected_create(size_t size)
{
    struct nsp_collected *item = nsp_resize(NULL, 1, sizeof *item + size);
    *item = (struct nsp_collected){.size = size};
    return item;
}

static void release_batch(struct nsp_batch *batch)
{
    NSP_EACH (item, batch)
        free(*item);
    NSP_RELEASE(batch);
}

static void move_items(struct nsp_batch *to, struct nsp_batch *from)
{
    NSP_EACH (item, from)
        NSP_PUSH(to, *item);
    from->count = 0;
}

/* Moves the bytes to `*room`. */
static void keep_bytes(struct nsp_reader *reader, uint8_t **room)
{
    if (reader->size)
        memcpy(*room, reader->data, reader->size);
    reader->data = *room;
    *room += reader->size;
}

/* False if it is not from before `until`. */
static bool take_record(struct nsp_collector *collector, struct nsp_perf_record record,
                        uint64_t until)
{
    struct nsp_raw_sample sample = {0};
    if (record.type == PERF_RECORD_SAMPLE) {
        if (!nsp_perf_read_sample(&collector->event->attributes, &record, &sample))
            return true;
        record = (struct nsp_perf_record){record.type, .pid = sample.pid, .tid = sample.tid,
                                          .ns = sample.ns};
    } else if (record.body.size >= TRAILER_SIZE) {
        record.body.size -= TRAILER_SIZE;
        struct nsp_reader trailer =
            nsp_reader_over(record.body.data + record.body.size, TRAILER_SIZE);
        record.pid = (uint32_t)nsp_read_fixed(&trailer, 4);
        record.tid = (uint32_t)nsp_read_fixed(&trailer, 4);
        record.ns = nsp_read_fixed(&trailer, 8);
    }
    if (record.ns >= until)
        return false;
    bool is_dispensable = record.type == PERF_RECORD_SAMPLE || record.type == PERF_RECORD_SWITCH;
    if (is_dispensable &&
        __atomic_load_n(&collector->queued_bytes, __ATOMIC_RELAXED) > MOST_QUEUED_BYTES) {
        collector->dropped++;
        return true;
    }
    struct nsp_collected *item =
        nsp_collected_create(record.body.size + sample.kernel_chain.size + sample.stack.size);
    uint8_t *room = item->bytes;
    keep_bytes(&record.body, &room);
    keep_bytes(&sample.kernel_chain, &room);
    keep_bytes(&sample.stack, &room);
    sample.user_chain = nsp_reader_over(NULL, 0);
    item->record = record;
    item->sample = sample;
    item->order = collector->order++;
    NSP_PUSH(&collector->gathered, item);
    return true;
}

static void read_ring(struct nsp_collector *collector, struct perf_event_mmap_page *control,
                      uint64_t until)
{
    const uint8_t *data = (const uint8_t *)control + control->data_offset;
    const uint64_t head = __atomic_load_n(&control->data_head, __ATOMIC_ACQUIRE);
    for (uint64_t tail = control->data_tail; tail < head;) {
        size_t at = tail & (control->data_size - 1), before_end = control->data_size - at;
        struct perf_event_header header;
        memcpy(&header, data + at, sizeof header);
        struct nsp_reader bytes = nsp_reader_over(data + at, header.size);
        if (header.size > before_end) {
            memcpy(collector->straightened, data + at, before_end);
            memcpy(collector->straightened + before_end, data, header.size - before_end);
            bytes.data = collector->straightened;
        }
        struct nsp_perf_record record;
        if (!nsp_perf_read_record(&bytes, &record) || !take_record(collector, record, until))
            return;
        tail += header.size;
        __atomic_store_n(&control->data_tail, tail, __ATOMIC_RELEASE);
    }
}

static int by_time(const void *left, const void *right)
{
    const struct nsp_collected *a = *(struct nsp_collected *const *)left;
    const struct nsp_collected *b = *(struct nsp_collected *const *)right;
    return a->record.ns != b->record.ns ? NSP_COMPARE(a->record.ns, b->record.ns)
                                        : NSP_COMPARE(a->order, b->order);
}

/* Leaves all from before now, or from before the stop, gathered and in order. Returns that time. */
static uint64_t gather(struct nsp_collector *collector, bool *is_last)
{
    struct nsp_batch *gathered = &collector->gathered;
    pthread_mutex_lock(&collector->lock);
    *is_last = collector->stop_ns;
    uint64_t until = *is_last ? collector->stop_ns : nsp_sample_clock();
    move_items(gathered, &collector->own);
    pthread_mutex_unlock(&collector->lock);
    NSP_EACH (ring, &collector->event->rings)
        read_ring(collector, ring->control, until);
    NSP_SORT(gathered, by_time);
    return until;
}

static void hand_over(struct nsp_collector *collector, uint64_t until, bool wakes, bool is_last)
{
    size_t bytes = 0;
    NSP_EACH (item, &collector->gathered)
        bytes += sizeof **item + (*item)->size;
    pthread_mutex_lock(&collector->lock);
    __atomic_store_n(&collector->queued_bytes, collector->queued_bytes + bytes, __ATOMIC_RELAXED);
    move_items(&collector->queued, &collector->gathered);
    collector->queued.until = until;
    collector->is_ready |= wakes;
    collector->has_ended = is_last;
    pthread_mutex_unlock(&collector->lock);
    if (wakes)
        pthread_cond_signal(&collector->has_batch);
}

static void nap_until(struct nsp_collector *collector, uint64_t ns)
{
    pthread_mutex_lock(&collector->lock);
    if (!collector->stop_ns)
        pthread_cond_clockwait(
            &collector->must_stop, &collector->lock, CLOCK_MONOTONIC,
            &(struct timespec){(time_t)(ns / NSP_SECOND_NS), (long)(ns % NSP_SECOND_NS)});
    pthread_mutex_unlock(&collector->lock);
}

static void *collect(void *argument)
{
    struct nsp_collector *collector = argument;
    const struct nsp_sample_event *event = collector->event;
    const bool watches = event->attributes.context_switch;
    uint64_t nap = NSP_MAX(NSP_MIN(event->ring_ns / 4, BATCH_NS), SHORTEST_NAP_NS);
    if (watches)
        nap = NSP_MIN(nap, NSP_MAX(event->period_ns, SHORTEST_WATCH_NS));
    uint64_t woken = 0;
    for (bool is_last = false; !is_last;) {
        uint64_t until = gather(collector, &is_last);
        if (watches)
            NSP_EACH (item, &collector->gathered)
                nsp_blocked_threads_follow(&collector->blocked, &(*item)->record);
        bool wakes = is_last || until - woken >= BATCH_NS;
        woken = wakes ? until : woken;
        hand_over(collector, until, wakes, is_last);
        if (watches && !is_last) /* They join the next round, which shows whether each stayed so. */
            nsp_blocked_threads_read(&collector->blocked, until + nap / 2, &collector->gathered);
        nap_until(collector, until + nap);
    }
    collector->lost = nsp_sample_event_end(collector->event);
    return NULL;
}

struct nsp_error *nsp_collector_start(struct nsp_sample_event *event,
                                      const struct nsp_pids *blocked, struct nsp_collector **out)
{
    struct nsp_collector *collector = nsp_alloc(1, sizeof *collector);
    collector->event = event;
    pthread_mutex_init(&collector->lock, NULL);
    pthread_cond_init(&collector->has_batch, NULL);
    pthread_cond_init(&collector->must_stop, NULL);
    NSP_EACH (tid, blocked)
        nsp_blocked_threads_suspect(&collector->blocked, (uint32_t)*tid);
    struct nsp_error *err = nsp_quiet_thread_start(&collector->thread, collect, collector);
    if (err) {
        nsp_blocked_threads_deinit(&collector->blocked);
        free(collector);
        return err;
    }
    *out = collector;
    return NULL;
}

struct nsp_error *nsp_quiet_thread_start(pthread_t *thread, void *(*run)(void *), void *argument)
{
    sigset_t all, before;
    sigfillset(&all);
    sigdelset(&all, SIGBUS); /* See nsp_mapped_files_guard. */
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int code = pthread_create(thread, NULL, run, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return code ? nsp_error_system(code, "starting a thread") : NULL;
}

void nsp_collector_insert(struct nsp_collector *collector, uint32_t type, uint32_t pid,
                          const void *body, size_t size)
{
    struct nsp_collected *item = nsp_collected_create(size);
    memcpy(item->bytes, body, size);
    pthread_mutex_lock(&collector->lock);
    item->record = (struct nsp_perf_record){type, .body = nsp_reader_over(item->bytes, size),
                                            .pid = pid, .tid = pid, .ns = nsp_sample_clock()};
    NSP_PUSH(&collector->own, item);
    pthread_mutex_unlock(&collector->lock);
}

bool nsp_collector_next(struct nsp_collector *collector, struct nsp_batch *batch)
{
    release_batch(batch);
    pthread_mutex_lock(&collector->lock);
    while (!collector->is_ready && !collector->has_ended)
        pthread_cond_wait(&collector->has_batch, &collector->lock);
    bool found = collector->is_ready;
    *batch = collector->queued;
    collector->queued = (struct nsp_batch){0};
    collector->is_ready = false;
    __atomic_store_n(&collector->queued_bytes, 0, __ATOMIC_RELAXED);
    pthread_mutex_unlock(&collector->lock);
    return found;
}

void nsp_collector_stop(struct nsp_collector *collector, uint64_t ns)
{
    pthread_mutex_lock(&collector->lock);
    if (!collector->stop_ns)
        collector->stop_ns = ns;
    pthread_mutex_unlock(&collector->lock);
    pthread_cond_signal(&collector->must_stop);
}

uint64_t nsp_collector_destroy(struct nsp_collector *collector, uint64_t *lost)
{
    nsp_collector_stop(collector, nsp_sample_clock());
    pthread_join(collector->thread, NULL);
    uint64_t dropped = collector->dropped;
    *lost = collector->lost;
    release_batch(&collector->queued);
    release_batch(&collector->own);
    release_batch(&collector->gathered);
    nsp_blocked_threads_deinit(&collector->blocked);
    free(collector);
    return dropped;
}
