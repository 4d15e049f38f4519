/* A thread's events on their way to the trie and the timeline:
 *
 *     events ─ scope ─┬─ trie
 *                     └─ thinner ─ timeline */
#include "analysis/recording/flight.h"
#include "analysis/recording/recording_state.h"
#include "trace/records.h"

#define CHUNK_EVENTS ((128U << 10) - SLICE) /* So that a column fits one zstd block. */
#define BUFFER_BUDGET (8U << 20)            /* For all tracks' unwritten events. */
#define SLICE 1024U                         /* Events between checks of the limits. */
#define NO_LEAF UINT32_MAX

/* A chunk lists at most this many open calls, and ends before it could close one that it does not
 * list. Listing all of a deep stack in every chunk would be quadratic. */
#define LISTED_FRAMES 2048U
#define LISTED_AT_DEATH 1024U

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
    bool trie_sees_all = !recording->flight && nsp_scope_is_whole(&recording->scope);
    track->real = trie_sees_all ? &track->thread.stack.open : &track->unfiltered;
    track->listed = recording->thins ? &track->thinned : track->real;
    track->thinner = (struct nsp_thinner){
        .costs = &recording->profile.costs, .least = recording->least_steps, .sums_gaps = true};
    track->last_hook = step;
    track->last_leaf = NO_LEAF;
    track->pieces.head.start = track->pieces.head.end = NSP_FLOW_START;
    nsp_recording_expect_track(recording, step);
    if (!recording->profile.threads.count && step >= recording->latest_step) {
        recording->loner = track;
        recording->company_step = UINT64_MAX;
    }
    nsp_profile_begin(&recording->profile, &track->thread);
    return track;
}

void nsp_recording_expect_track(struct nsp_recording *recording, uint64_t step)
{
    recording->company_step = NSP_MIN(recording->company_step, step);
}

void nsp_track_review_pause(struct nsp_track *track, uint64_t step, uint64_t steps)
{
    if (track == track->recording->loner && step <= track->recording->company_step)
        track->thread.facts.paused_alone += steps;
}

static void mark_setup(const struct nsp_track *track)
{
    const struct nsp_open_calls *calls = &track->thread.stack.open;
    for (size_t depth = nsp_open_calls_depth(calls), own = depth; depth; depth--)
        nsp_put_mpi_setup(nsp_recording_records(track->recording),
                          calls->frames.items[depth].function,
                          depth == own ? NSP_SETUP_IN_SELF : NSP_SETUP_IN_TOTAL);
}

void nsp_track_note_setup(struct nsp_track *track, bool is_ending)
{
    if (track->recording->flight) /* A window has its own sums. */
        return;
    uint64_t paused = track->thread.stack.open.time.paused;
    track->is_ending_mpi = is_ending;
    *(is_ending ? &track->paused_until_ending : &track->thread.facts.paused_in_setup) = paused;
    NSP_EACH (thread, &track->recording->profile.threads)
        if (*thread == &track->thread || (*thread)->facts.pid != track->thread.facts.pid)
            mark_setup((struct nsp_track *)*thread);
}

static uint64_t step_of(const struct nsp_track *track, const struct nsp_open_calls *calls)
{
    return track->thread.facts.start_step + nsp_thread_time_steps(&calls->time);
}

static void list_frames(struct nsp_track *track)
{
    const struct nsp_open_calls *calls = track->listed;
    size_t depth = nsp_open_calls_depth(calls), resumed = calls->earlier.count;
    track->unlisted_frames = depth - NSP_MIN(depth, LISTED_FRAMES);
    struct nsp_frame inner = {.start = calls->time.now, .paused = calls->time.paused};
    NSP_AUTO_VECTOR struct nsp_events arguments = {0};
    for (; depth > track->unlisted_frames; depth--) {
        struct nsp_frame frame = calls->frames.items[depth];
        struct nsp_run earlier = {0};
        if (frame.flags & NSP_FRAME_RESUMED)
            earlier = calls->earlier.items[--resumed];
        arguments.count = 0;
        nsp_open_calls_add_arguments(calls, depth, &arguments);
        nsp_timeline_add_frame(&track->encoder,
                               (struct nsp_timeline_frame){frame.function,
                                                           nsp_cost_minus(inner.start, frame.start),
                                                           inner.paused - frame.paused, earlier.net,
                                                           earlier.overhead, 0, arguments.count},
                               arguments.items);
        inner = frame;
    }
}

static void begin_chunk(struct nsp_track *track)
{
    const struct nsp_trace_thread *facts = &track->thread.facts;
    track->head = (struct nsp_timeline_head){
        .track = facts->track,
        .pid = facts->pid,
        .tid = facts->tid,
        .step = step_of(track, track->listed),
        .depth = nsp_open_calls_depth(track->listed),
    };
    track->encoder.width = nsp_timeline_width(track->recording->function_count);
    track->has_chunks = true;
    list_frames(track);
}

/* In a window, the chunk stands for the thread's time until `end_step`. */
static void write_chunk_until(struct nsp_track *track, uint64_t end_step)
{
    struct nsp_recording *recording = track->recording;
    if (recording->names_pending)
        nsp_recording_write_records(recording);
    track->head.name = track->thread.facts.name;
    struct nsp_block blocks[NSP_MAX_BLOCKS];
    size_t count = nsp_timeline_finish(&track->encoder, &track->head, blocks);
    struct nsp_chunk_entry entry = {NSP_CHUNK_TIMELINE, track->head.track, track->head.step, 0};
    if (recording->flight)
        nsp_flight_add_chunk(recording->flight, entry, end_step, blocks, count);
    else
        nsp_writer_put(recording->writer, entry, blocks, count, NSP_NO_LIMIT);
    nsp_timeline_encoder_clear(&track->encoder);
    recording->buffered -= track->buffered;
    track->buffered = 0;
}

static void write_chunk(struct nsp_track *track)
{
    write_chunk_until(track, step_of(track, track->listed));
}

void nsp_tracks_flush(struct nsp_recording *recording)
{
    NSP_EACH (thread, &recording->profile.threads) {
        struct nsp_track *track = (struct nsp_track *)*thread;
        if (track->buffered)
            write_chunk(track);
        nsp_timeline_encoder_deinit(&track->encoder); /* A thread may have gone idle. */
        nsp_track_write_pieces(track);
        nsp_piece_encoder_release(&track->pieces);
    }
}

static void stop_timeline(struct nsp_recording *recording)
{
    recording->has_timeline = false;
    recording->totals.timeline_stopped = true;
    nsp_put_timeline_stop(&recording->records, recording->latest_step);
    nsp_recording_write_records(recording);
    nsp_writer_flush(recording->writer);
}

void nsp_recording_make_room(struct nsp_recording *recording)
{
    uint64_t limit = recording->flight ? NSP_NO_LIMIT : nsp_recording_timeline_limit(recording);
    if (recording->buffered <= BUFFER_BUDGET &&
        nsp_writer_size(recording->writer) + recording->buffered <= limit)
        return;
    nsp_tracks_flush(recording);
    /* Stopping a little early spares a run of ever smaller chunks. */
    if (nsp_writer_size(recording->writer) + recording->max_size / 256 >= limit)
        stop_timeline(recording);
}

/* Comes while the listed calls are as the events find them. At most a slice at a time. */
static void add_to_timeline(struct nsp_track *track, const struct nsp_event *events, size_t count)
{
    if (track->recording->has_timeline)
        nsp_recording_make_room(track->recording);
    if (!track->recording->has_timeline)
        return;
    bool may_close_unlisted = track->unlisted_frames &&
                              nsp_open_calls_depth(track->listed) < track->unlisted_frames + count;
    if (track->buffered && (track->encoder.tokens.count >= CHUNK_EVENTS || may_close_unlisted))
        write_chunk(track);
    if (!track->buffered)
        begin_chunk(track);
    nsp_timeline_add_events(&track->encoder, events, count);
    size_t buffered = nsp_timeline_size(&track->encoder) + NSP_CHUNK_FRAMING;
    track->recording->buffered += buffered - track->buffered;
    track->buffered = buffered;
}

static void add_thinned_to_timeline(struct nsp_track *track)
{
    struct nsp_events *thinned = &track->recording->thinned;
    for (size_t done = 0; done < thinned->count; done += SLICE) {
        size_t slice = NSP_MIN(thinned->count - done, SLICE);
        add_to_timeline(track, thinned->items + done, slice);
        nsp_open_calls_apply(&track->thinned, track->thinner.costs, thinned->items + done, slice);
    }
    thinned->count = 0;
}

static void append_slice(struct nsp_track *track, const struct nsp_event *events, size_t count)
{
    struct nsp_recording *recording = track->recording;
    const struct nsp_event *kept = events;
    size_t kept_count = count;
    if (!nsp_scope_is_whole(&recording->scope)) {
        NSP_RESERVE(&recording->scoped, count);
        kept = recording->scoped.items;
        kept_count = nsp_scope_apply(&recording->scope, &track->levels, events, count,
                                     recording->scoped.items);
    }
    if (!recording->thins) {
        add_to_timeline(track, kept, kept_count);
    } else if (recording->has_timeline) {
        nsp_thinner_apply(&track->thinner, kept, kept_count, &recording->thinned);
        add_thinned_to_timeline(track);
    }
    if (!recording->flight)
        nsp_profile_apply(&recording->profile, &track->thread, kept, kept_count);
    if (recording->txn_triggers.probes.count) {
        const struct nsp_trace_thread *facts = &track->thread.facts;
        nsp_txn_watch_take(&recording->txn_triggers, &recording->triggers, &track->watched,
                           (struct nsp_watched_events){events, count, facts->pid, facts->start_step,
                                                       track->unfiltered.time,
                                                       &recording->profile.costs});
    }
    if (track->real == &track->unfiltered) {
        recording->triggers.start_step = track->thread.facts.start_step;
        nsp_open_calls_watch(&track->unfiltered, &recording->profile.costs, events, count,
                             &recording->triggers);
    }
    recording->latest_step = NSP_MAX(recording->latest_step, step_of(track, track->real));
}

void nsp_track_append(struct nsp_track *track, const struct nsp_event *events, size_t count)
{
    for (size_t done = 0; done < count && !nsp_recording_failed(track->recording); done += SLICE)
        append_slice(track, events + done, NSP_MIN(count - done, SLICE));
    uint64_t since = 0;
    while (count && !nsp_event_is(events[count - 1], NSP_TIMED_HOOKS | NSP_UNTIMED_HOOKS))
        since += nsp_event_steps(events[--count]);
    if (!count)
        return;
    track->last_leaf =
        events[count - 1].kind == NSP_EVENT_COUNT ? events[count - 1].function : NO_LEAF;
    track->last_hook = step_of(track, track->real) - since;
    track->recording->latest_hook = NSP_MAX(track->recording->latest_hook, track->last_hook);
}

void nsp_track_open_steps(const struct nsp_track *track, size_t count, uint64_t *steps)
{
    NSP_AUTO_FREE struct nsp_run *runs = nsp_alloc(count, sizeof *runs);
    if (!nsp_recording_failed(track->recording))
        nsp_open_calls_runs(track->real, count, runs);
    for (size_t i = 0; i < count; i++)
        steps[i] = runs[i].net;
}

void nsp_tracks_describe(struct nsp_recording *recording, uint64_t step)
{
    NSP_EACH (thread, &recording->profile.threads) {
        struct nsp_track *track = (struct nsp_track *)*thread;
        uint64_t last = step_of(track, track->real);
        nsp_track_write_pieces(track);
        if (recording->thins) {
            nsp_thinner_expect(&track->thinner, step - NSP_MIN(last, step), &recording->thinned);
            add_thinned_to_timeline(track);
        }
        if (!track->buffered && nsp_open_calls_depth(track->listed))
            begin_chunk(track);
        if (track->buffered || nsp_open_calls_depth(track->listed))
            write_chunk_until(track, NSP_MAX(step, last));
    }
}

void nsp_track_add_death(struct nsp_track *track, const struct nsp_trace_death *death)
{
    struct nsp_trace_death own = *death;
    own.track = track->thread.facts.track;
    nsp_put_death(nsp_recording_records(track->recording), &own);
}

void nsp_track_killed(struct nsp_track *track, uint64_t step)
{
    struct nsp_trace_death death = {.track = track->thread.facts.track,
                                    .last_step = track->last_hook,
                                    .depth = nsp_open_calls_depth(track->real)};
    if (track->last_leaf != NO_LEAF)
        NSP_PUSH(&death.functions, track->last_leaf);
    size_t depth = death.depth;
    death.depth += death.functions.count;
    for (; depth && death.functions.count < LISTED_AT_DEATH; depth--)
        NSP_PUSH(&death.functions, track->real->frames.items[depth].function);
    track->recording->totals.killed_threads +=
        death.functions.count > 0 || track->recording->code.announced;
    if (track->recording->flight) {
        if (track->is_at_signal)
            nsp_flight_add_fault(track->recording->flight, track->last_hook, step);
        nsp_flight_add_death(track->recording->flight, death, track->thread.facts.pid, step,
                             track->is_at_signal ? track->lead_in.step : step);
        return;
    }
    nsp_track_add_death(track, &death);
    NSP_RELEASE(&death.functions);
}

/* Other threads may have waited for the hooks that ran outside of the calls that are kept. */
static void own_up_to_hidden_hooks(struct nsp_track *track)
{
    struct nsp_cost hidden = nsp_cost_minus(track->real->time.now, track->thread.facts.traced);
    uint64_t steps = NSP_MIN((hidden.overhead + hidden.error) / NSP_STEP_FRACTIONS, hidden.steps);
    nsp_put_held(nsp_recording_records(track->recording), steps);
}

static void sum_up(struct nsp_track *track)
{
    struct nsp_recording *recording = track->recording;
    const struct nsp_trace_thread *facts = &track->thread.facts;
    recording->totals.calls += facts->calls;
    recording->traced = nsp_cost_plus(recording->traced, facts->traced);
    recording->paused += facts->paused;
    nsp_put_thread(nsp_recording_records(recording), facts);
    if (recording->scope.rooted)
        own_up_to_hidden_hooks(track);
}

void nsp_track_end(struct nsp_track *track, const char *name)
{
    struct nsp_recording *recording = track->recording;
    struct nsp_trace_thread *facts = &track->thread.facts;
    if (name) {
        free(facts->name);
        facts->name = nsp_strdup(name);
    }
    if (recording->loner == track)
        recording->loner = NULL;
    nsp_track_end_pieces(track);
    if (track->has_chunks && recording->has_timeline) {
        if (!track->buffered)
            begin_chunk(track);
        track->head.last = true;
        write_chunk(track);
    }
    struct nsp_cost whole = track->thread.stack.open.time.now;
    nsp_profile_end(&recording->profile, &track->thread);
    nsp_flow_point_describe(&track->pieces.head.end, facts);
    if (track->is_ending_mpi)
        facts->paused_in_setup += facts->paused - track->paused_until_ending;
    /* With no calls to be in, what probes measure is the time between them. */
    if (facts->calls && recording->probe_count == recording->function_count)
        facts->traced = whole;
    if (!recording->flight)
        sum_up(track);
    nsp_timeline_encoder_deinit(&track->encoder);
    nsp_open_calls_deinit(&track->unfiltered);
    nsp_open_calls_deinit(&track->thinned);
    nsp_thinner_deinit(&track->thinner);
    nsp_watched_thread_release(track->watched);
    NSP_RELEASE(&track->levels);
    free(facts->name);
    free(track);
}
