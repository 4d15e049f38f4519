#include "analysis/rebuild.h"

#include "analysis/profile.h"
#include "trace/records.h"
#include "trace/timeline.h"

/* Entries compress to nearly nothing, so a small file could otherwise ask for any amount of memory.
 */
#define MAX_OPEN_CALLS (1U << 25)

struct rebuild {
    struct nsp_catalog *catalog;
    uint64_t track;
    struct nsp_profile profile;
    struct nsp_map threads; /* From a track to its struct nsp_profile_thread, until that ends. */
    struct NSP_VECTOR(struct nsp_trace_thread) ended;
    size_t open_calls;
    struct nsp_timeline timeline;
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
    rebuild->open_calls -= nsp_call_stack_depth(&thread->stack);
    nsp_profile_end(&rebuild->profile, thread);
    nsp_map_remove(&rebuild->threads, thread->facts.track);
    NSP_PUSH(&rebuild->ended, thread->facts);
    free(thread);
}

static struct nsp_error *replay(struct rebuild *rebuild, const struct nsp_chunk *chunk)
{
    struct nsp_timeline *timeline = &rebuild->timeline;
    NSP_TRY(nsp_timeline_decode(chunk, rebuild->catalog->functions.count, timeline));
    const struct nsp_timeline_head *head = &timeline->head;
    if (rebuild->track != NSP_ALL_TRACKS && head->track != rebuild->track)
        return NULL;
    struct nsp_profile_thread *thread = nsp_map_get_pointer(&rebuild->threads, head->track);
    if (head->depth != (thread ? nsp_call_stack_depth(&thread->stack) : 0))
        return nsp_error_create("it does not follow on from its thread's previous chunk");
    if (rebuild->open_calls > MAX_OPEN_CALLS)
        return nsp_error_create("too many calls are open");
    if (!thread)
        thread = begin_thread(rebuild, head);
    free(thread->facts.name);
    thread->facts.name = nsp_strdup(head->name);
    nsp_profile_apply(&rebuild->profile, thread, timeline->events.items, timeline->events.count);
    rebuild->open_calls += nsp_call_stack_depth(&thread->stack) - head->depth;
    if (head->last)
        end_thread(rebuild, thread);
    return NULL;
}

static struct nsp_error *read_chunks(struct rebuild *rebuild, struct nsp_trace_file *file)
{
    struct nsp_chunk chunk = {0};
    for (uint64_t at = NSP_TRACE_HEADER_SIZE; at < nsp_trace_file_size(file); at = chunk.next) {
        NSP_TRY(nsp_trace_file_read(file, at, NSP_ANY_CHUNK, &chunk));
        struct nsp_error *err = NULL;
        if (chunk.type == NSP_CHUNK_CATALOG)
            err = nsp_records_read(chunk.blocks[0], rebuild->catalog);
        else if (chunk.type == NSP_CHUNK_TIMELINE)
            err = replay(rebuild, &chunk);
        if (err)
            return nsp_error_in_chunk(err, at);
    }
    return NULL;
}

struct nsp_error *nsp_rebuild(struct nsp_trace_file *file, uint64_t track,
                              struct nsp_trace_contents *contents)
{
    struct nsp_catalog *catalog = &contents->catalog;
    struct rebuild rebuild = {.catalog = catalog, .track = track};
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
    return err;
}

void nsp_trace_contents_deinit(struct nsp_trace_contents *contents)
{
    nsp_catalog_deinit(&contents->catalog);
    nsp_function_table_deinit(&contents->functions);
    nsp_trie_deinit(&contents->tree);
}
