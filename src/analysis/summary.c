#include "analysis/summary.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>

#include "analysis/figures.h"
#include "analysis/joined/joined.h"
#include "analysis/ranks.h"
#include "analysis/trie_codec.h"
#include "base/bisect.h"
#include "trace/records.h"

/* A file up to this size takes only a few milliseconds to verify, so opening it does. */
#define VERIFIED_SIZE (8U << 20)

struct opened {
    struct nsp_summary summary; /* First, so that a summary is one of these. */
    char *path;
    struct nsp_trace_file *file;
    struct nsp_chunk_entries directory;
    struct nsp_trace_contents contents; /* Its tree and index are filled when rebuilt. */
    /* If not NULL, it fills the contents, and `file` moves among its parts. */
    struct nsp_joined *joined;
    struct nsp_progress *progress;
    bool rebuilt, verified, indexed;
};

static int compare_tracks(const void *left, const void *right)
{
    const struct nsp_trace_thread *a = left, *b = right;
    return NSP_COMPARE(a->track, b->track);
}

static double overhead_error_ns(const struct nsp_summary *summary, struct nsp_cost traced)
{
    return summary->catalog->has_instructions ? 0 : nsp_cost_error_ns(traced, summary->step_ns);
}

void nsp_summary_add_thread(struct nsp_summary *summary, const struct nsp_trace_thread *thread,
                            size_t number)
{
    struct nsp_thread_row row = {
        .number = number,
        .pid = thread->pid,
        .tid = thread->tid,
        .name = thread->name,
        .has_rank = thread->has_rank,
        .rank = thread->rank,
        .events = thread->events,
        .calls = thread->calls,
        .instructions = thread->instructions,
        .items = thread->items,
        .start_ns = (double)thread->start_step * summary->step_ns,
        .end_ns = (double)thread->end_step * summary->step_ns,
        .traced_ns = (double)thread->traced.steps * summary->step_ns,
        .overhead_ns = nsp_cost_overhead_ns(thread->traced, summary->step_ns),
        .paused_ns = (double)thread->paused * summary->step_ns,
    };
    row.overhead_ns = NSP_MIN(row.overhead_ns, row.traced_ns);
    NSP_PUSH(&summary->threads, row);
    summary->unseen_ends += thread->unseen_ends;
    summary->events += row.events;
    summary->calls += row.calls;
    summary->instructions += row.instructions;
    summary->traced_ns += row.traced_ns;
    summary->overhead_ns += row.overhead_ns;
    summary->overhead_error_ns += overhead_error_ns(summary, thread->traced);
    summary->paused_ns += row.paused_ns;
}

void nsp_summary_forget_threads(struct nsp_summary *summary)
{
    memset(&summary->threads, 0, sizeof summary->threads);
    summary->unseen_ends = summary->events = summary->calls = summary->instructions = 0;
    summary->traced_ns = summary->overhead_ns = summary->overhead_error_ns = summary->paused_ns = 0;
}

void nsp_summary_set_sums(struct nsp_summary *summary, uint64_t calls, struct nsp_cost traced)
{
    summary->calls = calls;
    summary->traced_ns = (double)traced.steps * summary->step_ns;
    summary->overhead_ns = fmin(nsp_cost_overhead_ns(traced, summary->step_ns), summary->traced_ns);
    summary->overhead_error_ns = overhead_error_ns(summary, traced);
}

/* At most how much tracing delayed the threads that others may have waited for. */
static void find_delays(struct nsp_summary *summary)
{
    const struct nsp_catalog *catalog = summary->catalog;
    double step_ns = summary->step_ns;
    const struct nsp_trace_thread *threads = catalog->threads.items;
    size_t count = catalog->threads.count;
    NSP_AUTO_FREE uint64_t *next_start = nsp_alloc(count + 1, sizeof *next_start);
    next_start[count] = UINT64_MAX;
    for (size_t i = count; i-- > 0;)
        next_start[i] = NSP_MIN(next_start[i + 1], threads[i].start_step);

    double delay_ns = 0;
    uint64_t last_end = 0;
    bool shared = false;
    for (size_t i = 0; i < count; i++) {
        const struct nsp_trace_thread *thread = &threads[i];
        if (thread->start_step < last_end || thread->end_step > next_start[i + 1]) {
            shared = true;
            /* Other ranks may wait for a process's only thread. */
            uint64_t harmless =
                catalog->ranks.count ? thread->paused_in_setup : thread->paused_alone;
            summary->setup_delay_ns += (double)thread->paused_in_setup * step_ns;
            delay_ns += (double)(thread->paused - harmless) * step_ns +
                        fmin(nsp_cost_overhead_ns(thread->traced, step_ns) +
                                 nsp_cost_error_ns(thread->traced, step_ns),
                             (double)thread->traced.steps * step_ns);
        }
        last_end = NSP_MAX(last_end, thread->end_step);
    }
    summary->shared_delay_ns = shared ? delay_ns + (double)catalog->held_steps * step_ns : 0;
}

/* OpenMP's workers are idle until their process ends, but tell of that only then. */
static void mark_idleness(struct nsp_catalog *catalog)
{
    NSP_EACH (function, &catalog->functions)
        if (function->role == NSP_WAITS && !strcmp(function->symbol, "omp:idle"))
            function->setup = NSP_SETUP_IN_SELF;
}

static void describe_parts(struct opened *opened)
{
    struct nsp_summary *summary = &opened->summary;
    free(summary->damage);
    summary->damage = nsp_joined_damage(opened->joined);
    summary->state = opened->joined->state;
    summary->file_size = opened->joined->size;
    summary->shared_delay_ns = fmin(summary->shared_delay_ns, summary->duration_ns);
    summary->setup_delay_ns =
        fmin(summary->setup_delay_ns, summary->duration_ns - summary->shared_delay_ns);
}

/* Fills the public part from the catalog. */
static void summarize(struct opened *opened)
{
    struct nsp_summary *summary = &opened->summary;
    struct nsp_catalog *catalog = &opened->contents.catalog;
    double step_ns = nsp_catalog_step_ns(catalog);
    if (catalog->has_instructions) /* No hooks ran. */
        catalog->overhead = (struct nsp_overhead){0};
    free(summary->damage);
    NSP_RELEASE(&summary->threads);
    *summary = (struct nsp_summary){
        .catalog = catalog,
        .format_version = nsp_trace_file_version(opened->file),
        .file_size = nsp_trace_file_size(opened->file),
        .step_ns = step_ns,
        .duration_ns = (double)catalog->last_anchor.step * step_ns,
        .knows_off_cpu = catalog->scheduling && !catalog->has_instructions,
        .by_instructions = catalog->has_instructions,
        .status = catalog->finished ? catalog->status : -1,
        .timeline_stopped = catalog->timeline_stopped,
        .timeline_stopped_ns = (double)catalog->stop_step * step_ns,
        .folded_paths = catalog->folded_paths,
        .folded_calls = catalog->folded_calls,
    };
    NSP_SORT(&catalog->threads, compare_tracks);
    nsp_ranks_label_threads(catalog, -1);
    NSP_EACH (thread, &catalog->threads) {
        nsp_summary_add_thread(summary, thread, summary->threads.count);
        summary->duration_ns = NSP_MAX(summary->duration_ns, NSP_LAST(&summary->threads).end_ns);
    }
    if (catalog->window.reason) {
        summary->start_ns = (double)catalog->window.start_step * step_ns;
        summary->duration_ns =
            (double)(catalog->window.end_step - catalog->window.start_step) * step_ns;
    }
    if (!catalog->has_instructions)
        find_delays(summary);
    mark_idleness(catalog);
    if (opened->joined)
        describe_parts(opened);
}

static struct nsp_error *read_stored(struct opened *opened, uint64_t directory)
{
    struct nsp_catalog *catalog = &opened->contents.catalog;
    NSP_TRY(nsp_trace_file_list(opened->file, directory, NSP_CHUNK_DIRECTORY, &opened->directory));
    NSP_EACH (entry, &opened->directory) {
        if (entry->type != NSP_CHUNK_CATALOG && entry->type != NSP_CHUNK_FUNCTIONS)
            continue;
        struct nsp_chunk chunk = {0};
        NSP_TRY(nsp_trace_file_read(opened->file, entry->offset, entry->type, &chunk));
        if (entry->type == NSP_CHUNK_CATALOG)
            NSP_TRY(nsp_records_read(chunk.blocks[0], catalog));
        else
            NSP_TRY(nsp_function_table_decode(&opened->contents.functions, &chunk,
                                              catalog->functions.count));
    }
    return catalog->finished ? NULL : nsp_error_create("its directory is incomplete");
}

static char *describe_damage(const struct nsp_summary *summary, const struct nsp_error *corruption)
{
    NSP_AUTO_FREE char *cause =
        corruption ? nsp_format("The trace is corrupt (%s)", corruption->message)
                   : nsp_strdup("The trace is cut off (the recorder was killed, ran out of disk or "
                                "is still running)");
    if (summary->timeline_stopped)
        return nsp_format("%s; figures cover only the first %.3f s, after which the file was at "
                          "its size limit.",
                          cause, summary->timeline_stopped_ns / 1e9);
    return nsp_format("%s; figures cover only the events before that point.", cause);
}

/* Replaces the contents with what the timeline gives. Consumes `corruption`, which is what was
 * wrong with the stored ones, or NULL if the file has no end. */
static struct nsp_error *rebuild(struct opened *opened, struct nsp_error *corruption)
{
    nsp_trace_contents_deinit(&opened->contents);
    struct nsp_error *stop = nsp_rebuild(opened->file, opened->progress, &opened->contents);
    if (stop && (corruption || stop->code != ENODATA)) {
        nsp_error_destroy(corruption);
        corruption = stop;
    } else {
        nsp_error_destroy(stop);
    }
    opened->rebuilt = true;
    opened->indexed = false;
    summarize(opened);
    opened->summary.state = corruption ? NSP_TRACE_CORRUPT : NSP_TRACE_CUT_OFF;
    opened->summary.damage = describe_damage(&opened->summary, corruption);
    if (opened->contents.catalog.clock.step_ns > 0) {
        nsp_error_destroy(corruption);
        return NULL;
    }
    return corruption ? nsp_error_wrap(corruption, "%s is corrupt from its start", opened->path)
                      : nsp_error_create("%s is cut off before any data", opened->path);
}

void nsp_summary_verify(struct nsp_summary *summary)
{
    struct opened *opened = (struct opened *)summary;
    if (opened->rebuilt || opened->verified)
        return;
    opened->verified = true;
    if (opened->joined) {
        nsp_joined_verify(opened->joined);
        describe_parts(opened);
        return;
    }
    struct nsp_error *err = nsp_trace_file_verify(opened->file, opened->progress);
    if (!err)
        return;
    summary->state = NSP_TRACE_CORRUPT;
    summary->damage = nsp_format(
        "The trace is corrupt (%s); these figures are stored apart, and are intact.", err->message);
    nsp_error_destroy(err);
}

static struct nsp_error *load(struct opened *opened)
{
    uint64_t directory = nsp_trace_file_find_directory(opened->file);
    struct nsp_error *corruption = directory ? read_stored(opened, directory) : NULL;
    if (!directory || corruption)
        return rebuild(opened, corruption);
    summarize(opened);
    return NULL;
}

static struct opened *create(const char *path, struct nsp_progress *progress)
{
    struct opened *opened = nsp_alloc(1, sizeof *opened);
    opened->path = nsp_strdup(path);
    opened->progress = progress;
    return opened;
}

static struct nsp_error *hand_over(struct opened *opened, struct nsp_error *err,
                                   struct nsp_summary **out)
{
    if (err) {
        nsp_summary_destroy(&opened->summary);
        return err;
    }
    *out = &opened->summary;
    return NULL;
}

struct nsp_error *nsp_summary_open_part(const struct nsp_trace_place *place,
                                        struct nsp_summary **out)
{
    struct opened *opened = create(place->name, NULL);
    struct nsp_error *err = nsp_trace_file_open_place(place, &opened->file);
    if (!err && nsp_trace_file_is_merged(opened->file))
        err = nsp_error_create("%s is a merged trace itself", place->name);
    return hand_over(opened, err ? err : load(opened), out);
}

struct nsp_error *nsp_summary_open_joined(struct nsp_trace_places *places, const char *name,
                                          struct nsp_progress *progress, struct nsp_summary **out)
{
    struct opened *opened = create(name, progress);
    opened->file = nsp_trace_file_create();
    struct nsp_error *err =
        nsp_joined_open(places, name, progress, &opened->contents, &opened->joined);
    if (!err)
        summarize(opened);
    return hand_over(opened, err, out);
}

struct nsp_error *nsp_summary_open(const char *path, struct nsp_progress *progress,
                                   struct nsp_summary **out)
{
    NSP_CLEANUP(nsp_trace_places_deinit) struct nsp_trace_places places = {0};
    bool is_joined = false;
    NSP_TRY(nsp_trace_places_add(&places, path, &is_joined));
    if (is_joined)
        return nsp_summary_open_joined(&places, path, progress, out);
    struct opened *opened = create(path, progress);
    struct nsp_error *err = nsp_trace_file_open(path, &opened->file);
    if (!err)
        err = load(opened);
    if (!err && opened->summary.file_size <= VERIFIED_SIZE)
        nsp_summary_verify(&opened->summary);
    return hand_over(opened, err, out);
}

struct nsp_joined *nsp_summary_joined(const struct nsp_summary *summary)
{
    return ((const struct opened *)summary)->joined;
}

const struct nsp_trace_contents *nsp_summary_contents(const struct nsp_summary *summary)
{
    return &((const struct opened *)summary)->contents;
}

void nsp_summary_set_times(struct nsp_summary *summary)
{
    nsp_joined_set_times(nsp_summary_joined(summary));
    summarize((struct opened *)summary);
}

void nsp_summary_destroy(struct nsp_summary *summary)
{
    if (!summary)
        return;
    struct opened *opened = (struct opened *)summary;
    free(summary->damage);
    NSP_RELEASE(&summary->threads);
    nsp_trace_contents_deinit(&opened->contents);
    NSP_RELEASE(&opened->directory);
    nsp_trace_file_close(opened->file);
    nsp_joined_destroy(opened->joined);
    free(opened->path);
    free(opened);
}

struct nsp_function_rows nsp_summary_functions(const struct nsp_summary *summary,
                                               enum nsp_times times)
{
    const struct opened *opened = (const struct opened *)summary;
    return nsp_figures_of_functions(&opened->contents.functions, summary, times);
}

static struct nsp_error *read_tree(struct opened *opened, const struct nsp_chunk_entry *entry,
                                   struct nsp_trie *into)
{
    struct nsp_chunk chunk = {0};
    NSP_TRY(nsp_trace_file_read(opened->file, entry->offset, entry->type, &chunk));
    return nsp_trie_decode(into, chunk.blocks[0], opened->contents.catalog.functions.count);
}

static struct nsp_error *read_merged_tree(struct opened *opened, struct nsp_trie *into)
{
    for (size_t i = opened->directory.count; i-- > 0;)
        if (opened->directory.items[i].type == NSP_CHUNK_TREE)
            return read_tree(opened, &opened->directory.items[i], into);
    return nsp_error_create("its directory lists no call tree");
}

static int compare_entries(const void *left, const void *right)
{
    const struct nsp_chunk_entry *a = left, *b = right;
    if (a->track != b->track)
        return NSP_COMPARE(a->track, b->track);
    return a->type != b->type ? NSP_COMPARE(a->type, b->type) : NSP_COMPARE(a->offset, b->offset);
}

struct nsp_error *nsp_summary_load_index(struct nsp_summary *summary)
{
    struct opened *opened = (struct opened *)summary;
    if (opened->indexed)
        return NULL;
    if (opened->joined)
        nsp_joined_prepare_costs(opened->joined);
    struct nsp_error *corruption = NULL;
    NSP_EACH (entry, &opened->directory)
        if (entry->type == NSP_CHUNK_INDEX && !opened->rebuilt && !corruption)
            corruption = nsp_trace_file_list(opened->file, entry->offset, entry->type,
                                             &opened->contents.index);
    if (corruption)
        NSP_TRY(rebuild(opened, corruption));
    NSP_SORT(&opened->contents.index, compare_entries);
    opened->indexed = true;
    return NULL;
}

static size_t entries_before(const struct nsp_chunk_entries *index, struct nsp_chunk_entry key)
{
    return NSP_BISECT(i, index->count, compare_entries(&index->items[i], &key) < 0);
}

const struct nsp_chunk_entry *nsp_summary_entries(const struct nsp_summary *summary, uint64_t track,
                                                  uint32_t type, size_t *count)
{
    const struct nsp_chunk_entries *index = &((const struct opened *)summary)->contents.index;
    size_t first = entries_before(index, (struct nsp_chunk_entry){.type = type, .track = track});
    *count =
        entries_before(index, (struct nsp_chunk_entry){.type = type + 1, .track = track}) - first;
    return *count ? index->items + first : NULL;
}

static const struct nsp_chunk_entry *entries_of(const struct opened *opened, size_t thread,
                                                uint32_t type, size_t *count)
{
    uint64_t track = opened->contents.catalog.threads.items[thread].track;
    return nsp_summary_entries(&opened->summary, track, type, count);
}

const struct nsp_chunk_entry *nsp_summary_chunks(const struct nsp_summary *summary, size_t thread,
                                                 size_t *count)
{
    return entries_of((const struct opened *)summary, thread, NSP_CHUNK_TIMELINE, count);
}

struct nsp_trace_file *nsp_summary_file(const struct nsp_summary *summary)
{
    return ((const struct opened *)summary)->file;
}

struct nsp_catalog *nsp_summary_own_catalog(struct nsp_summary *summary)
{
    return &((struct opened *)summary)->contents.catalog;
}

static struct nsp_error *add_merged_trie(struct opened *opened, struct nsp_trie *into)
{
    if (opened->joined) {
        NSP_TRY(nsp_joined_add_trie(opened->joined, NSP_ALL_THREADS, into));
        describe_parts(opened);
        return NULL;
    }
    if (!opened->rebuilt) {
        struct nsp_error *corruption = read_merged_tree(opened, into);
        if (!corruption)
            return NULL;
        nsp_trie_deinit(into);
        NSP_TRY(rebuild(opened, corruption));
    }
    nsp_trie_merge(into, &opened->contents.tree, false);
    return NULL;
}

static struct nsp_error *add_thread_trie(struct opened *opened, size_t thread,
                                         struct nsp_trie *into)
{
    const struct nsp_thread_row *row = &opened->summary.threads.items[thread];
    size_t count = 0;
    const struct nsp_chunk_entry *parts = entries_of(opened, thread, NSP_CHUNK_THREAD_TREE, &count);
    NSP_CLEANUP(nsp_trie_deinit) struct nsp_trie own = {0};
    for (size_t i = 0; i < count; i++) {
        nsp_trie_trim(&own, NSP_DEFAULT_MAX_NODES * NSP_NODE_WEIGHT);
        NSP_TRY(read_tree(opened, &parts[i], &own));
    }
    /* A thread that made every call has no tree of its own. */
    if (!count && row->calls && row->calls == opened->summary.calls) {
        if (opened->rebuilt)
            nsp_trie_merge(&own, &opened->contents.tree, false);
        else
            NSP_TRY(read_merged_tree(opened, &own));
    }
    if (nsp_trie_calls(&own) != row->calls || (!own.nodes.count && row->traced_ns > 0))
        return nsp_error_create(
            "%s has no call tree for thread %" PRIu32 ": %s", opened->path, row->tid,
            opened->rebuilt ? "it is damaged" : "the file had reached its size limit");
    own.folded_below = 0;
    nsp_trie_merge(into, &own, true);
    nsp_trie_trim(into, NSP_MAX_NODES * NSP_NODE_WEIGHT);
    return NULL;
}

struct nsp_error *nsp_summary_add_trie(struct nsp_summary *summary, size_t thread,
                                       struct nsp_trie *into)
{
    struct opened *opened = (struct opened *)summary;
    if (thread == NSP_ALL_THREADS)
        return add_merged_trie(opened, into);
    NSP_TRY(nsp_summary_load_index(summary));
    if (thread >= summary->threads.count)
        return nsp_error_create("%s has no thread number %zu", opened->path, thread);
    return opened->joined ? nsp_joined_add_trie(opened->joined, thread, into)
                          : add_thread_trie(opened, thread, into);
}
