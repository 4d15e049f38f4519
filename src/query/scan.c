#include "query/scan.h"

#include "analysis/profile.h"
#include "analysis/tally.h"
#include "base/parallel.h"

enum {
    /* A long thread is cut into ranges of time, at the same places however many CPUs there are. */
    PIECES = 32,
    FEWEST_CHUNKS = 8,
    MOST_TREES = 2, /* Each may come to hold most of the paths. */
};

struct scan {
    struct nsp_trace *trace;
    struct nsp_scan_pieces pieces;
    struct nsp_trace_thread *sums; /* By piece. */
    size_t next_piece;             /* Atomic. */
};

struct worker {
    struct scan *scan;
    struct nsp_tally *tally;    /* NULL if a tree is wanted. */
    struct nsp_profile profile; /* The tally too charges its `costs`. */
    struct nsp_error *damage;
};

/* Whether the chunk lists only some of its open calls. A piece that began there would first read
 * all since the stack was last shallow. */
static bool starts_deep(const struct nsp_trace *trace, struct nsp_lane_source source, size_t chunk)
{
    source.chunks += chunk;
    source.count = 1;
    NSP_CLEANUP(nsp_lane_deinit) struct nsp_lane lane = {0};
    nsp_lane_init(&lane, &trace->focus.sieve, source, 0, UINT64_MAX);
    return lane.unlisted;
}

size_t nsp_scan_cut(const struct nsp_trace *trace, const size_t *threads, size_t count,
                    struct nsp_scan_pieces *pieces)
{
    size_t total = 0, first = 0;
    for (size_t i = 0; i < count; i++)
        total += nsp_lane_chunks(nsp_trace_lane_source(trace, threads[i], NULL), trace->focus.from,
                                 trace->focus.to, &first);
    /* The calls of an instruction trace can be told only from the thread's start. */
    size_t stride = trace->flow_functions ? total : NSP_MAX(total / PIECES, FEWEST_CHUNKS);
    struct nsp_trace_file *file = nsp_trace_file_borrow(nsp_summary_file(trace->whole));
    for (size_t i = 0; i < count; i++) {
        struct nsp_lane_source source = nsp_trace_lane_source(trace, threads[i], file);
        size_t end = nsp_lane_chunks(source, trace->focus.from, trace->focus.to, &first);
        end += first;
        for (uint64_t from = trace->focus.from; first < end; first += stride) {
            if (first + stride < end && starts_deep(trace, source, first + stride))
                continue;
            /* Just past a chunk's start, so that the next piece need not read the chunk before. */
            uint64_t to =
                first + stride < end ? source.chunks[first + stride].step + 1 : trace->focus.to;
            NSP_PUSH(pieces, {.index = i, .number = threads[i], .from = from, .to = to});
            from = NSP_MAX(from, to);
        }
    }
    nsp_trace_file_close(file);
    return total;
}

static struct nsp_trace_thread sum_by_path(struct nsp_profile *profile, struct nsp_lane *lane)
{
    struct nsp_profile_thread thread = {0};
    nsp_profile_begin(profile, &thread);
    for (struct nsp_event_run run; (run = nsp_lane_next(lane)).count;)
        nsp_profile_apply(profile, &thread, run.items, run.count);
    nsp_profile_end(profile, &thread);
    return thread.facts;
}

static struct nsp_trace_thread sum_by_function(struct nsp_tally *tally, struct nsp_lane *lane)
{
    for (struct nsp_event_run run; (run = nsp_lane_next(lane)).count;)
        nsp_tally_apply(tally, run.items, run.count);
    return nsp_tally_end_thread(tally);
}

static void scan_piece(struct worker *worker, size_t index, struct nsp_trace_file *file)
{
    const struct nsp_scan_piece *piece = &worker->scan->pieces.items[index];
    const struct nsp_trace *trace = worker->scan->trace;
    NSP_CLEANUP(nsp_lane_deinit) struct nsp_lane lane = {0};
    struct nsp_lane_source source = nsp_trace_lane_source(trace, piece->number, file);
    source.progress = trace->progress;
    nsp_lane_init(&lane, &trace->focus.sieve, source, piece->from, piece->to);
    worker->profile.costs = *lane.costs;
    worker->scan->sums[index] = worker->tally ? sum_by_function(worker->tally, &lane)
                                              : sum_by_path(&worker->profile, &lane);
    if (!worker->damage) {
        worker->damage = lane.damage;
        lane.damage = NULL;
    }
}

static void work(void *item)
{
    struct worker *worker = item;
    struct scan *scan = worker->scan;
    struct nsp_trace_file *file = nsp_trace_file_borrow(nsp_summary_file(scan->trace->whole));
    for (size_t next;
         (next = __atomic_fetch_add(&scan->next_piece, 1, __ATOMIC_RELAXED)) < scan->pieces.count;)
        scan_piece(worker, next, file);
    nsp_trace_file_close(file);
}

static struct nsp_trace_thread *sum_pieces(const struct scan *scan, const size_t *threads,
                                           size_t count)
{
    struct nsp_trace_thread *facts = nsp_alloc(count, sizeof *facts);
    for (size_t i = 0; i < count; i++) {
        const struct nsp_trace_thread *whole =
            &scan->trace->whole->catalog->threads.items[threads[i]];
        facts[i] = *whole;
        facts[i].calls = facts[i].unseen_ends = facts[i].paused = 0;
        facts[i].traced = (struct nsp_cost){0};
    }
    NSP_EACH (piece, &scan->pieces) {
        struct nsp_trace_thread *thread = &facts[piece->index];
        const struct nsp_trace_thread *sums = &scan->sums[piece - scan->pieces.items];
        thread->calls += sums->calls;
        thread->unseen_ends += sums->unseen_ends;
        thread->paused += sums->paused;
        thread->traced = nsp_cost_plus(thread->traced, sums->traced);
    }
    for (size_t i = 0; scan->trace->flow_functions && i < count; i++)
        facts[i].instructions = nsp_cost_instructions(facts[i].traced);
    return facts;
}

struct nsp_trace_thread *nsp_scan(struct nsp_trace *trace, const size_t *threads, size_t count,
                                  struct nsp_function_table *functions, struct nsp_trie *tree)
{
    struct scan scan = {.trace = trace};
    size_t chunks = nsp_scan_cut(trace, threads, count, &scan.pieces);
    scan.sums = nsp_alloc(scan.pieces.count, sizeof *scan.sums);
    size_t worker_count = nsp_parallel_pieces(NSP_MIN(scan.pieces.count, chunks / 4), 1);
    worker_count = tree ? NSP_MIN(worker_count, MOST_TREES) : worker_count;
    NSP_AUTO_FREE struct worker *workers = nsp_alloc(worker_count, sizeof *workers);
    for (size_t i = 0; i < worker_count; i++) {
        workers[i].scan = &scan;
        workers[i].tally =
            tree ? NULL
                 : nsp_tally_create(&workers[i].profile.costs, trace->focus.sieve.function_count);
        nsp_profile_init(&workers[i].profile, 0);
    }
    nsp_progress_begin(trace->progress, chunks);
    nsp_parallel_run(work, workers, worker_count, sizeof *workers);

    for (struct worker *worker = workers; worker < workers + worker_count; worker++) {
        if (!tree) {
            nsp_tally_finish(worker->tally, functions);
        } else {
            nsp_function_table_merge(functions, &worker->profile.functions);
            nsp_trie_merge(tree, &worker->profile.merged, true);
            nsp_trie_trim(tree, worker->profile.budget);
        }
        nsp_profile_deinit(&worker->profile);
        nsp_trace_note_damage(trace, worker->damage);
    }
    struct nsp_trace_thread *facts = sum_pieces(&scan, threads, count);
    free(scan.sums);
    NSP_RELEASE(&scan.pieces);
    return facts;
}
