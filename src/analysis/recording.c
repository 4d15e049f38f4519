#include "analysis/recording.h"

#include <assert.h>
#include <time.h>

#include "analysis/profile.h"
#include "analysis/trie_codec.h"
#include "trace/records.h"
#include "trace/timeline.h"

#define DEFAULT_MAX_SIZE (UINT64_C(4) << 30)
#define CATALOG_CHUNK_SIZE (256U << 10)
#define CHUNK_EVENTS ((128U << 10) - SLICE) /* So that a column fits one zstd block. */
#define CHUNK_FRAMING 96                    /* About what a chunk takes besides its columns. */
#define BUFFER_BUDGET (8U << 20)            /* For all tracks' unwritten events. */
#define SLICE 1024U                         /* Events between checks of the limits. */

/* A chunk lists at most this many open calls, and ends before it could close one that it does not
 * list. Listing all of a deep stack in every chunk would be quadratic. */
#define LISTED_FRAMES 2048U

/* Room kept for the final statistics: a fixed part, and at most this much for their growth. */
#define MIN_RESERVE (16U << 10)
#define GROWTH_RESERVE (16U << 20)
#define WEIGHT_PER_STORED_BYTE 12

struct nsp_track {
    struct nsp_profile_thread thread; /* First, so that the profile's threads are tracks. */
    struct nsp_recording *recording;
    struct nsp_timeline_encoder encoder;
    struct nsp_timeline_head head; /* Of the chunk in the encoder. */
    size_t unlisted_frames;
    size_t buffered; /* Its share of the recording's; 0 if no chunk is begun. */
};

struct nsp_recording {
    struct nsp_writer *writer;
    struct nsp_profile profile;
    struct nsp_catalog timing; /* Only its clock and anchors are filled. */
    struct nsp_bytes records;  /* For the next catalog chunk. */
    bool names_pending;        /* They must precede the next chunk that has function numbers. */
    struct nsp_map notes;      /* Their hashes. */
    struct nsp_map roots, triggers;
    uint32_t module_count, function_count;
    uint64_t track_count;
    uint64_t max_size;
    uint64_t latest_step;
    size_t buffered; /* Bytes in the tracks' encoders. */
    uint64_t unwritten_lost;
    struct nsp_recording_totals totals;
    struct nsp_cost traced;
    uint64_t paused;
};

static void write_records(struct nsp_recording *recording)
{
    if (recording->unwritten_lost)
        nsp_put_lost(&recording->records, recording->unwritten_lost);
    if (recording->records.count)
        nsp_writer_put(recording->writer, (struct nsp_chunk_entry){.type = NSP_CHUNK_CATALOG},
                       &(struct nsp_block){&recording->records, NSP_PACK_REPEATS}, 1, NSP_NO_LIMIT);
    recording->records.count = 0;
    recording->unwritten_lost = 0;
    recording->names_pending = false;
}

/* Where the next record goes. */
static struct nsp_bytes *records_of(struct nsp_recording *recording)
{
    if (recording->records.count >= CATALOG_CHUNK_SIZE)
        write_records(recording);
    return &recording->records;
}

/* The file size at which the timeline and the threads' trees stop. */
static uint64_t timeline_limit(const struct nsp_recording *recording)
{
    const struct nsp_profile *profile = &recording->profile;
    uint64_t max_size = recording->max_size;
    uint64_t weight = profile->live_weight + nsp_trie_weight(&profile->merged) +
                      nsp_function_table_weight(&profile->functions);
    uint64_t reserve = weight / WEIGHT_PER_STORED_BYTE + NSP_MIN(max_size / 16, GROWTH_RESERVE);
    reserve = NSP_MIN(reserve, max_size / 2) + recording->records.count + MIN_RESERVE;
    return max_size - NSP_MIN(reserve, max_size);
}

static bool write_tree(struct nsp_recording *recording, struct nsp_chunk_entry entry,
                       const struct nsp_trie *trie, uint64_t limit)
{
    if (recording->names_pending)
        write_records(recording);
    NSP_AUTO_VECTOR struct nsp_bytes bytes = {0};
    nsp_trie_encode(trie, &bytes);
    return nsp_writer_put(recording->writer, entry, &(struct nsp_block){&bytes, NSP_PACK_NOISE}, 1,
                          limit);
}

static void write_thread_tree(void *context, uint64_t track, const struct nsp_trie *part)
{
    struct nsp_recording *recording = context;
    uint64_t limit = timeline_limit(recording);
    limit -= NSP_MIN(recording->buffered, limit);
    if (nsp_writer_size(recording->writer) < limit)
        write_tree(recording,
                   (struct nsp_chunk_entry){.type = NSP_CHUNK_THREAD_TREE, .track = track}, part,
                   limit);
}

struct nsp_error *nsp_recording_create(const struct nsp_recording_options *options,
                                       struct nsp_recording **out)
{
    assert(options->clock.step_ns > 0);
    struct nsp_writer *writer = NULL;
    NSP_TRY(nsp_writer_create(options->path, &writer));
    struct nsp_recording *recording = nsp_alloc(1, sizeof *recording);
    recording->writer = writer;
    recording->timing.clock = options->clock;
    recording->max_size = options->keep.max_size;
    if (!options->keep.max_size) {
        uint64_t half_free = nsp_writer_free_space(writer) / 2;
        recording->max_size = NSP_MIN(half_free, DEFAULT_MAX_SIZE);
    }
    nsp_profile_init(&recording->profile, options->keep.max_nodes);
    nsp_hook_costs_init(&recording->profile.costs, &options->overhead, options->clock.step_ns);
    recording->profile.sink = write_thread_tree;
    recording->profile.sink_context = recording;

    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    nsp_put_setup(&recording->records, now.tv_sec * 1000000000 + now.tv_nsec, &options->clock,
                  &options->overhead);
    for (char *const *argument = options->command; argument && *argument; argument++)
        nsp_put_argument(&recording->records, *argument);
    write_records(recording);
    nsp_writer_flush(writer);
    *out = recording;
    return NULL;
}

static void list_frames(struct nsp_track *track)
{
    const struct nsp_call_stack *stack = &track->thread.stack;
    size_t depth = nsp_call_stack_depth(stack);
    track->unlisted_frames = depth - NSP_MIN(depth, LISTED_FRAMES);
    struct nsp_frame inner = {.start = stack->now, .paused = stack->paused};
    for (; depth > track->unlisted_frames; depth--) {
        struct nsp_frame frame = stack->frames.items[depth];
        nsp_timeline_add_frame(&track->encoder,
                               (struct nsp_timeline_frame){frame.function,
                                                           nsp_cost_minus(inner.start, frame.start),
                                                           inner.paused - frame.paused});
        inner = frame;
    }
}

static void begin_chunk(struct nsp_track *track)
{
    const struct nsp_profile_thread *thread = &track->thread;
    track->head = (struct nsp_timeline_head){
        .track = thread->facts.track,
        .pid = thread->facts.pid,
        .tid = thread->facts.tid,
        .step = nsp_profile_step(thread),
        .depth = nsp_call_stack_depth(&thread->stack),
    };
    track->encoder.width = nsp_timeline_width(track->recording->function_count);
    list_frames(track);
}

static void write_chunk(struct nsp_track *track)
{
    struct nsp_recording *recording = track->recording;
    if (recording->names_pending)
        write_records(recording);
    track->head.name = track->thread.facts.name;
    nsp_timeline_write(&track->encoder, &track->head, recording->writer);
    recording->buffered -= track->buffered;
    track->buffered = 0;
}

/* Frees the buffers too, so that a thread that has gone idle holds none. */
static void write_all_chunks(struct nsp_recording *recording)
{
    NSP_EACH (thread, &recording->profile.threads) {
        struct nsp_track *track = (struct nsp_track *)*thread;
        if (track->buffered)
            write_chunk(track);
        nsp_timeline_encoder_deinit(&track->encoder);
    }
}

void nsp_recording_anchor(struct nsp_recording *recording, uint64_t step, uint64_t monotonic_ns)
{
    struct nsp_trace_anchor anchor = {step, monotonic_ns};
    nsp_catalog_add_anchor(&recording->timing, anchor);
    nsp_put_anchor(&recording->records, anchor);
    write_records(recording);
    write_all_chunks(recording);
    nsp_writer_flush(recording->writer);
}

uint32_t nsp_recording_add_module(struct nsp_recording *recording, const char *path,
                                  const char *build_id, uint32_t functions_traced)
{
    nsp_put_module(records_of(recording), path, build_id, functions_traced);
    return recording->module_count++;
}

uint32_t nsp_recording_add_function(struct nsp_recording *recording, uint32_t module,
                                    const char *symbol, uint64_t address, bool counted)
{
    assert(module < recording->module_count);
    nsp_put_function(records_of(recording), module, symbol, address, counted);
    recording->names_pending = true;
    if (nsp_timeline_width(recording->function_count + 1) !=
        nsp_timeline_width(recording->function_count))
        write_all_chunks(recording);
    return recording->function_count++;
}

void nsp_recording_add_root(struct nsp_recording *recording, uint32_t function)
{
    nsp_map_put(&recording->roots, function, 1);
}

void nsp_recording_add_trigger(struct nsp_recording *recording, uint32_t function, uint64_t ns)
{
    nsp_map_put(&recording->triggers, function, ns + 1);
}

void nsp_recording_locate_function(struct nsp_recording *recording, uint32_t function,
                                   const char *file, uint32_t line)
{
    assert(function < recording->function_count);
    nsp_put_location(records_of(recording), function, file, line);
}

void nsp_recording_add_skipped(struct nsp_recording *recording, uint32_t module, const char *symbol,
                               const char *reason)
{
    assert(module < recording->module_count);
    nsp_put_skipped(records_of(recording), module, symbol, reason);
}

void nsp_recording_add_note(struct nsp_recording *recording, const char *note)
{
    uint64_t hash = nsp_map_key_of(note);
    if (nsp_map_get(&recording->notes, hash))
        return;
    nsp_map_put(&recording->notes, hash, 1);
    nsp_put_note(records_of(recording), note);
}

void nsp_recording_add_scheduling(struct nsp_recording *recording)
{
    nsp_put_scheduling(records_of(recording));
}

void nsp_recording_add_record(struct nsp_recording *recording, const struct nsp_bytes *record)
{
    nsp_put_bytes(records_of(recording), record->items, record->count);
    recording->names_pending = true;
}

void nsp_recording_add_lost(struct nsp_recording *recording, uint64_t events)
{
    recording->totals.lost_events += events;
    recording->unwritten_lost += events;
}

void nsp_recording_add_held(struct nsp_recording *recording, uint64_t steps)
{
    nsp_put_held(records_of(recording), steps);
    recording->paused += steps;
}

struct nsp_track *nsp_track_begin(struct nsp_recording *recording, uint32_t pid, uint32_t tid,
                                  const char *name, uint64_t step)
{
    struct nsp_track *track = nsp_alloc(1, sizeof *track);
    track->recording = recording;
    track->thread.facts = (struct nsp_trace_thread){.track = recording->track_count++,
                                                    .pid = pid,
                                                    .tid = tid,
                                                    .name = nsp_strdup(name ? name : ""),
                                                    .start_step = step};
    nsp_profile_begin(&recording->profile, &track->thread);
    return track;
}

static void stop_timeline(struct nsp_recording *recording)
{
    recording->totals.timeline_stopped = true;
    nsp_put_timeline_stop(&recording->records, recording->latest_step);
    write_records(recording);
    nsp_writer_flush(recording->writer);
}

/* Keeps the buffers and the file within their limits. */
static void make_room(struct nsp_recording *recording)
{
    uint64_t limit = timeline_limit(recording);
    if (recording->buffered <= BUFFER_BUDGET &&
        nsp_writer_size(recording->writer) + recording->buffered <= limit)
        return;
    write_all_chunks(recording);
    /* Stopping a little early spares a run of ever smaller chunks. */
    if (nsp_writer_size(recording->writer) + recording->max_size / 256 >= limit)
        stop_timeline(recording);
}

/* Comes before the profile has seen the events, while the stack is as they find it. */
static void add_to_timeline(struct nsp_track *track, const struct nsp_event *events, size_t count)
{
    bool may_close_unlisted = track->unlisted_frames && nsp_call_stack_depth(&track->thread.stack) <
                                                            track->unlisted_frames + count;
    if (track->buffered && (track->encoder.tokens.count >= CHUNK_EVENTS || may_close_unlisted))
        write_chunk(track);
    if (!track->buffered)
        begin_chunk(track);
    nsp_timeline_add_events(&track->encoder, events, count);
    size_t buffered = nsp_timeline_size(&track->encoder) + CHUNK_FRAMING;
    track->recording->buffered += buffered - track->buffered;
    track->buffered = buffered;
}

void nsp_track_append(struct nsp_track *track, const struct nsp_event *events, size_t count)
{
    struct nsp_recording *recording = track->recording;
    for (size_t done = 0; done < count && !nsp_recording_failed(recording); done += SLICE) {
        size_t slice = NSP_MIN(count - done, SLICE);
        if (!recording->totals.timeline_stopped)
            make_room(recording);
        if (!recording->totals.timeline_stopped)
            add_to_timeline(track, events + done, slice);
        nsp_profile_apply(&recording->profile, &track->thread, events + done, slice);
        recording->latest_step = NSP_MAX(recording->latest_step, nsp_profile_step(&track->thread));
    }
}

void nsp_track_open_steps(const struct nsp_track *track, size_t count, uint64_t *steps)
{
    if (nsp_recording_failed(track->recording))
        memset(steps, 0, count * sizeof *steps);
    else
        nsp_call_stack_open_steps(&track->thread.stack, count, steps);
}

void nsp_track_end(struct nsp_track *track, const char *name)
{
    struct nsp_recording *recording = track->recording;
    struct nsp_trace_thread *facts = &track->thread.facts;
    if (name) {
        free(facts->name);
        facts->name = nsp_strdup(name);
    }
    if (facts->events && !recording->totals.timeline_stopped) {
        if (!track->buffered)
            begin_chunk(track);
        track->head.last = true;
        write_chunk(track);
    }
    nsp_profile_end(&recording->profile, &track->thread);
    recording->totals.calls += facts->calls;
    recording->traced = nsp_cost_plus(recording->traced, facts->traced);
    recording->paused += facts->paused;
    nsp_put_thread(records_of(recording), facts);
    nsp_timeline_encoder_deinit(&track->encoder);
    free(facts->name);
    free(track);
}

bool nsp_recording_failed(const struct nsp_recording *recording)
{
    return nsp_writer_failed(recording->writer);
}

/* Folds the tree until it fits. If the exact parts of the file are over the limit by themselves,
 * the tree may take as much again as the limit. */
static void write_merged_tree(struct nsp_recording *recording)
{
    struct nsp_trie *merged = &recording->profile.merged;
    struct nsp_chunk_entry entry = {.type = NSP_CHUNK_TREE};
    uint64_t limit = recording->max_size - NSP_MIN(recording->max_size, CHUNK_FRAMING);
    if (nsp_writer_size(recording->writer) + 2 * (uint64_t)CHUNK_FRAMING > limit)
        limit += nsp_writer_size(recording->writer);
    while (!write_tree(recording, entry, merged, merged->nodes.count > 2 ? limit : NSP_NO_LIMIT) &&
           !nsp_recording_failed(recording))
        nsp_trie_fold(merged, nsp_trie_weight(merged) / 3 * 2);
}

struct nsp_error *nsp_recording_finish(struct nsp_recording *recording, int status,
                                       struct nsp_recording_totals *totals)
{
    struct nsp_profile *profile = &recording->profile;
    write_records(recording);
    nsp_function_table_write(&profile->functions, recording->writer);
    write_merged_tree(recording);
    nsp_put_finish(&recording->records, status, profile->merged.folded_paths,
                   profile->merged.folded_calls);
    write_records(recording);

    double step_ns = nsp_catalog_step_ns(&recording->timing);
    *totals = recording->totals;
    totals->traced_ns = (double)recording->traced.steps * step_ns;
    double overhead_ns = nsp_cost_overhead_ns(recording->traced, step_ns);
    totals->overhead_ns = NSP_MIN(overhead_ns, totals->traced_ns);
    totals->paused_ns = (double)recording->paused * step_ns;
    totals->paths_folded = profile->merged.folded_paths;
    struct nsp_error *err = nsp_writer_finish(recording->writer, &totals->file_size);

    nsp_profile_deinit(profile);
    nsp_map_deinit(&recording->notes);
    nsp_map_deinit(&recording->roots);
    nsp_map_deinit(&recording->triggers);
    NSP_RELEASE(&recording->records);
    free(recording);
    return err;
}
