#include "events/lane.h"

enum {
    BATCH = 512 /* Stays in the first cache. */
};

static size_t chunks_before(const struct nsp_chunk_entry *chunks, size_t count, uint64_t step)
{
    if (!count || chunks->step >= step)
        return 0;
    return nsp_last_at_most(&chunks->step, count, sizeof *chunks, step - 1) + 1;
}

size_t nsp_lane_chunks(struct nsp_lane_source source, uint64_t from, uint64_t to, size_t *first)
{
    *first = 0;
    if (source.maker)
        return from < to && source.start_step < to ? source.count : 0;
    size_t end = chunks_before(source.chunks, source.count, to);
    *first = chunks_before(source.chunks, source.count, from);
    *first -= *first > 0;
    return from < to ? end - NSP_MIN(*first, end) : 0;
}

/* Consumes `err`, and returns false. */
static bool stop_at_damage(struct nsp_lane *lane, struct nsp_error *err)
{
    const struct nsp_translation *translation = lane->source.translation;
    lane->damage = translation ? nsp_error_wrap(err, "%s", translation->place.name) : err;
    return false;
}

static bool open_chunk(struct nsp_lane *lane, size_t index)
{
    uint64_t offset = lane->source.chunks[index].offset;
    struct nsp_chunk chunk = {0};
    lane->next_chunk = index + 1;
    nsp_progress_add(lane->source.progress, 1);
    const struct nsp_translation *translation = lane->source.translation;
    if (translation)
        nsp_trace_file_move(lane->source.context, &translation->place);
    struct nsp_error *err = lane->source.read(lane->source.context, offset, &chunk);
    if (err)
        return stop_at_damage(lane, err);
    err =
        nsp_timeline_open(&lane->timeline, &chunk,
                          translation ? translation->function_count : lane->sieve->function_count);
    if (err)
        return stop_at_damage(lane, nsp_error_in_chunk(err, offset));
    if (translation)
        lane->own_step = nsp_translate_chunk(translation, &lane->timeline);
    return true;
}

static void resume_listed_calls(struct nsp_lane *lane)
{
    const struct nsp_timeline *timeline = &lane->timeline;
    struct nsp_cost since = {0};
    NSP_EACH (frame, &timeline->frames)
        since = nsp_cost_plus(since, frame->cost);
    for (size_t i = timeline->frames.count; i-- > 0;) {
        const struct nsp_timeline_frame *frame = &timeline->frames.items[i];
        struct nsp_run run = nsp_run_of(since);
        nsp_add_resume(
            &lane->read, frame->function,
            (struct nsp_run){run.net + frame->earlier_net, run.overhead + frame->earlier_overhead});
        for (size_t word = 0; word < frame->word_count; word++)
            NSP_PUSH(&lane->read, timeline->arguments.items[frame->first_word + word]);
        since = nsp_cost_minus(since, frame->cost);
    }
}

static void start_at(struct nsp_lane *lane, uint64_t step, uint64_t from, uint64_t to)
{
    lane->step = step;
    lane->start = NSP_MAX(from, step);
    lane->range =
        (struct nsp_time_range){.costs = lane->costs, .from = from, .to = to, .step = step};
}

void nsp_lane_init(struct nsp_lane *lane, const struct nsp_sieve *sieve,
                   struct nsp_lane_source source, uint64_t from, uint64_t to)
{
    const struct nsp_hook_costs *costs =
        source.translation ? source.translation->costs : &sieve->costs;
    *lane = (struct nsp_lane){.sieve = sieve,
                              .costs = costs,
                              .source = source,
                              .thinner = {.costs = costs, .least = sieve->least_steps}};
    const struct nsp_timeline *timeline = &lane->timeline;
    size_t index = 0;
    lane->exhausted = !nsp_lane_chunks(source, from, to, &index);
    if (source.maker && !lane->exhausted) {
        lane->maker_state = source.maker->open(&source);
        start_at(lane, source.start_step, from, to);
        return;
    }
    lane->exhausted = lane->exhausted || !open_chunk(lane, index);
    /* A deep stack is listed only in part, and then an earlier chunk must tell the rest. */
    while (!lane->exhausted && index && timeline->head.depth > timeline->frames.count)
        lane->exhausted = !open_chunk(lane, --index);
    if (lane->exhausted)
        return;
    start_at(lane, timeline->head.step, from, to);
    lane->unlisted = timeline->head.depth - timeline->frames.count;
    lane->depth = timeline->frames.count;
    resume_listed_calls(lane);
}

/* The calls that nothing named end as if they were not there. */
static void hide_unlisted_ends(struct nsp_lane *lane)
{
    size_t depth = lane->depth;
    NSP_EACH (event, &lane->read) {
        if (!depth && nsp_event_is(*event, NSP_CLOSES | NSP_DESCRIBES_CALL)) {
            lane->unlisted -= nsp_event_is(*event, NSP_CLOSES);
            *event = event->kind == NSP_EVENT_LEAVE
                         ? (struct nsp_event){event->value, 0, NSP_EVENT_TICK}
                         : (struct nsp_event){.kind = NSP_EVENT_ELAPSE};
        }
        depth += (size_t)nsp_event_nesting(*event);
    }
}

static bool move_on(struct nsp_lane *lane)
{
    uint64_t offset = lane->source.chunks[lane->next_chunk - 1].offset;
    if (lane->timeline.invalid)
        return stop_at_damage(
            lane, nsp_error_in_chunk(nsp_error_create("its events are invalid"), offset));
    if (lane->next_chunk == lane->source.count || !open_chunk(lane, lane->next_chunk))
        return false;
    lane->step = lane->timeline.head.step;
    if (lane->range_lags) {
        lane->range.step = lane->step;
        lane->range.depth = lane->depth;
        lane->range_lags = false;
    }
    if (lane->timeline.head.depth == lane->depth + lane->unlisted)
        return true;
    return stop_at_damage(
        lane, nsp_error_in_chunk(nsp_error_create("the next does not follow on"), offset));
}

static void end_open_calls(struct nsp_lane *lane)
{
    if (lane->depth && !lane->damage && lane->step < lane->source.open_until)
        NSP_PUSH(&lane->read, {lane->source.open_until - lane->step, 0, NSP_EVENT_ELAPSE});
    for (; lane->depth; lane->depth--)
        NSP_PUSH(&lane->read, {.kind = NSP_EVENT_SUSPEND});
    lane->exhausted = true;
}

static void read_batch(struct nsp_lane *lane)
{
    struct nsp_timeline *timeline = &lane->timeline;
    NSP_RESERVE(&lane->read, NSP_MIN(timeline->tokens.size, BATCH));
    lane->read.count =
        nsp_timeline_read(timeline, lane->read.items, NSP_MIN(lane->read.capacity, BATCH));
    if (!lane->read.count) {
        if (!move_on(lane))
            end_open_calls(lane);
        return;
    }
    if (lane->source.translation)
        lane->read.count = nsp_translate_events(lane->source.translation, &lane->own_step,
                                                lane->read.items, lane->read.count);
    if (lane->unlisted)
        hide_unlisted_ends(lane);
    lane->depth = timeline->depth - lane->unlisted;
    if (lane->source.open_until && lane->next_chunk == lane->source.count)
        NSP_EACH (event, &lane->read)
            lane->step += nsp_event_steps(*event);
}

static struct nsp_event_run take_batch(struct nsp_lane *lane)
{
    if (lane->maker_state) {
        struct nsp_event_run made = lane->source.maker->make(lane->maker_state, &lane->damage);
        lane->exhausted = !made.count;
        return made;
    }
    if (!lane->read.count)
        read_batch(lane);
    struct nsp_event_run run = {lane->read.items, lane->read.count};
    lane->read.count = 0;
    return run;
}

/* Whether the rest of the chunk lies in the range, and the next one's head can tell the range where
 * the thread is. */
static bool is_well_in_range(const struct nsp_lane *lane)
{
    const struct nsp_lane_source *source = &lane->source;
    return lane->range.begun && !source->maker && !source->translation &&
           !lane->sieve->least_steps && nsp_scope_is_whole(&lane->sieve->scope) &&
           lane->next_chunk < source->count &&
           source->chunks[lane->next_chunk].step < lane->range.to;
}

static struct nsp_event_run filter_next(struct nsp_lane *lane)
{
    const struct nsp_sieve *sieve = lane->sieve;
    struct nsp_event_run run = {0};
    while (!run.count && !lane->exhausted && !lane->range.ended) {
        run = take_batch(lane);
        if (!nsp_scope_is_whole(&sieve->scope))
            run.count =
                nsp_scope_apply(&sieve->scope, &lane->levels, run.items, run.count, run.items);
        if (sieve->least_steps) {
            lane->thinned.count = 0;
            nsp_thinner_apply(&lane->thinner, run.items, run.count, &lane->thinned);
            /* Or the range would not learn that it has ended until another slow call came. */
            nsp_thinner_catch_up(&lane->thinner, &lane->thinned);
            run = (struct nsp_event_run){lane->thinned.items, lane->thinned.count};
        }
        lane->range_lags |= is_well_in_range(lane);
        if (!lane->range_lags)
            run = nsp_time_range_apply(&lane->range, run, &lane->cut);
    }
    return run;
}

struct nsp_event_run nsp_lane_next(struct nsp_lane *lane)
{
    while (lane->stage.apply) {
        struct nsp_lane_stage stage = lane->stage;
        struct nsp_event_run given = filter_next(lane);
        if (!given.count)
            lane->stage.apply = NULL;
        struct nsp_event_run run = stage.apply(stage.context, given);
        if (run.count)
            return run;
    }
    return filter_next(lane);
}

void nsp_lane_deinit(struct nsp_lane *lane)
{
    if (lane->maker_state)
        lane->source.maker->close(lane->maker_state);
    nsp_timeline_deinit(&lane->timeline);
    NSP_RELEASE(&lane->levels);
    nsp_thinner_deinit(&lane->thinner);
    nsp_time_range_deinit(&lane->range);
    NSP_RELEASE(&lane->read);
    NSP_RELEASE(&lane->thinned);
    NSP_RELEASE(&lane->cut);
    nsp_error_destroy(lane->damage);
    *lane = (struct nsp_lane){.exhausted = true};
}
