#include "analysis/rebuild.h"

#include "analysis/profile.h"
#include "itrace/piece_chunk.h"
#include "trace/records.h"
#include "trace/timeline.h"

/* Entries compress to nearly nothing, so a small file could otherwise ask for any amount of memory.
 */
#define MAX_OPEN_CALLS (1U << 25)

#define OUT_OF_ORDER "it does not follow on from its thread's previous chunk"

struct rebuild {
    struct nsp_catalog *catalog;
    struct nsp_chunk_entries *index;
    struct nsp_progress *progress;
    struct nsp_profile profile;
    struct nsp_map threads; /* From a track to its struct nsp_profile_thread, until that ends. */
    struct NSP_VECTOR(struct nsp_trace_thread) ended;
    size_t open_calls;
    struct nsp_timeline timeline;
    struct nsp_piece_chunk pieces;
};

static struct nsp_profile_thread *begin_thread(struct rebuild *rebuild,
                                               const struct nsp_timeline_head *head)
{
    struct nsp_profile_thread *thread = nsp_alloc(1, sizeof *thread);
    thread->facts = (struct nsp_trace_thread){
        .track = head->track, .pid = head->pid, .tid = head->tid, .start_step = head->step};
    if (!rebuild->threads.count) /* The catalog is read along with the timeline. */
        nsp_hook_costs_init(&rebuild->profile.costs, &rebuild->catalog->overhead,
                            rebuild->catalog->clock.step_ns);
    nsp_profile_begin(&rebuild->profile, thread);
    nsp_map_put(&rebuild->threads, head->track, (uintptr_t)thread);
    return thread;
}

static void end_thread(struct rebuild *rebuild, struct nsp_profile_thread *thread)
{
    rebuild->open_calls -= nsp_open_calls_depth(&thread->stack.open);
    uint64_t last_note = thread->facts.end_step;
    nsp_profile_end(&rebuild->profile, thread);
    thread->facts.end_step = NSP_MAX(thread->facts.end_step, last_note);
    nsp_map_remove(&rebuild->threads, thread->facts.track);
    NSP_PUSH(&rebuild->ended, thread->facts);
    free(thread);
}

static struct nsp_error *replay(struct rebuild *rebuild, const struct nsp_chunk *chunk,
                                uint64_t offset)
{
    struct nsp_timeline *timeline = &rebuild->timeline;
    NSP_TRY(nsp_timeline_open(timeline, chunk, rebuild->catalog->functions.count));
    const struct nsp_timeline_head *head = &timeline->head;
    struct nsp_profile_thread *thread = nsp_map_get_pointer(&rebuild->threads, head->track);
    if (head->depth != (thread ? nsp_open_calls_depth(&thread->stack.open) : 0))
        return nsp_error_create(OUT_OF_ORDER);
    if (rebuild->open_calls > MAX_OPEN_CALLS)
        return nsp_error_create("too many calls are open");
    if (!thread)
        thread = begin_thread(rebuild, head);
    free(thread->facts.name);
    thread->facts.name = nsp_strdup(head->name);
    NSP_PUSH(rebuild->index, {NSP_CHUNK_TIMELINE, head->track, head->step, offset});
    struct nsp_event events[NSP_MOST_EVENTS_AT_ONCE];
    for (size_t count; (count = nsp_timeline_read(timeline, events, NSP_LENGTH(events)));)
        nsp_profile_apply(&rebuild->profile, thread, events, count);
    rebuild->open_calls += nsp_open_calls_depth(&thread->stack.open) - head->depth;
    if (timeline->invalid)
        return nsp_error_create("its events are invalid");
    if (head->last)
        end_thread(rebuild, thread);
    return NULL;
}

static uint64_t first_step(const struct nsp_piece_chunk *pieces)
{
    NSP_EACH (note, &pieces->notes)
        if (note->kind == NSP_NOTE_TIME)
            return note->value;
    return 0;
}

static struct nsp_error *count_pieces(struct rebuild *rebuild, const struct nsp_chunk *chunk,
                                      uint64_t offset)
{
    NSP_TRY(nsp_piece_chunk_read(&rebuild->pieces, chunk));
    const struct nsp_piece_chunk_head *head = &rebuild->pieces.head;
    struct nsp_profile_thread *thread = nsp_map_get_pointer(&rebuild->threads, head->track);
    if (head->start.items != (thread ? thread->facts.items : 0))
        return nsp_error_create(OUT_OF_ORDER);
    if (!thread)
        thread = begin_thread(rebuild,
                              &(struct nsp_timeline_head){.track = head->track,
                                                          .pid = head->pid,
                                                          .tid = head->tid,
                                                          .step = first_step(&rebuild->pieces)});
    free(thread->facts.name);
    thread->facts.name = nsp_strdup(head->name);
    nsp_flow_point_describe(&head->end, &thread->facts);
    NSP_PUSH(rebuild->index, {NSP_CHUNK_PIECES, head->track, head->start.items, offset});
    return NULL;
}

static struct nsp_error *read_chunks(struct rebuild *rebuild, struct nsp_trace_file *file)
{
    struct nsp_chunk chunk = {0};
    nsp_progress_begin(rebuild->progress, nsp_trace_file_size(file));
    for (uint64_t at = NSP_TRACE_HEADER_SIZE; at < nsp_trace_file_size(file); at = chunk.next) {
        NSP_TRY(nsp_trace_file_read(file, at, NSP_ANY_CHUNK, &chunk));
        struct nsp_error *err = NULL;
        if (chunk.type == NSP_CHUNK_CATALOG)
            err = nsp_records_read(chunk.blocks[0], rebuild->catalog);
        else if (chunk.type < NSP_CHUNK_TYPES && rebuild->catalog->clock.step_ns <= 0)
            err = nsp_error_create("it comes before the setup record");
        else if (chunk.type == NSP_CHUNK_TIMELINE)
            err = replay(rebuild, &chunk, at);
        else if (chunk.type == NSP_CHUNK_PIECES)
            err = count_pieces(rebuild, &chunk, at);
        else if (chunk.type >= NSP_CHUNK_CODE && chunk.type <= NSP_CHUNK_SAMPLES)
            NSP_PUSH(rebuild->index, {.type = chunk.type, .offset = at});
        if (err)
            return nsp_error_in_chunk(err, at);
        nsp_progress_add(rebuild->progress, chunk.next - at);
    }
    return NULL;
}

struct nsp_error *nsp_rebuild(struct nsp_trace_file *file, struct nsp_progress *progress,
                              struct nsp_trace_contents *contents)
{
    struct nsp_catalog *catalog = &contents->catalog;
    struct rebuild rebuild = {.catalog = catalog, .index = &contents->index, .progress = progress};
    struct nsp_profile *profile = &rebuild.profile;
    nsp_profile_init(profile, 0);
    struct nsp_error *err = read_chunks(&rebuild, file);
    while (profile->threads.count)
        end_thread(&rebuild, NSP_LAST(&profile->threads));

    nsp_catalog_clear_threads(catalog);
    NSP_EACH (thread, &rebuild.ended)
        NSP_PUSH(&catalog->threads, *thread);
    catalog->folded_paths = profile->merged.folded_paths;
    catalog->folded_calls = profile->merged.folded_calls;
    contents->functions = profile->functions;
    contents->tree = profile->merged;
    profile->functions = (struct nsp_function_table){0};
    profile->merged = (struct nsp_trie){0};

    nsp_profile_deinit(profile);
    nsp_map_deinit(&rebuild.threads);
    NSP_RELEASE(&rebuild.ended);
    nsp_timeline_deinit(&rebuild.timeline);
    nsp_piece_chunk_deinit(&rebuild.pieces);
    return err;
}

void nsp_trace_contents_deinit(struct nsp_trace_contents *contents)
{
    nsp_catalog_deinit(&contents->catalog);
    nsp_function_table_deinit(&contents->functions);
    nsp_trie_deinit(&contents->tree);
    NSP_RELEASE(&contents->index);
}
