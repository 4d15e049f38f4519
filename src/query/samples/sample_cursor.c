#include "query/samples/sample_cursor.h"

#include "query/samples/samples.h"

struct nsp_sample_cursor {
    struct nsp_trace *trace;
    const struct nsp_focus *focus;
    struct nsp_focus own_focus;
    struct NSP_VECTOR(struct nsp_timed_sample) samples;
    size_t next;
    uint32_t stack; /* That the frames are of. */
    struct nsp_stack_levels levels;
    struct NSP_VECTOR(struct nsp_sample_frame) frames;
    struct nsp_stack_sample sample;
};

static int by_time(const void *left, const void *right)
{
    const struct nsp_timed_sample *a = left, *b = right;
    if (a->step != b->step)
        return NSP_COMPARE(a->step, b->step);
    return a->thread != b->thread ? NSP_COMPARE((uint32_t)a->thread, (uint32_t)b->thread)
                                  : NSP_COMPARE(a->stack, b->stack);
}

static int by_thread(const void *left, const void *right)
{
    const struct nsp_timed_sample *a = left, *b = right;
    return a->thread != b->thread ? NSP_COMPARE((uint32_t)a->thread, (uint32_t)b->thread)
                                  : by_time(a, b);
}

static void choose(struct nsp_sample_cursor *cursor, enum nsp_order order)
{
    const struct nsp_trace *trace = cursor->trace;
    NSP_AUTO_FREE bool *chosen = nsp_focus_thread_set(trace, cursor->focus);
    NSP_EACH (timed, &trace->samples->set.timed) {
        struct nsp_timed_sample sample = *timed;
        if (chosen[sample.thread] &&
            nsp_focus_clip_sample(cursor->focus, trace->whole->step_ns, &sample))
            NSP_PUSH(&cursor->samples, sample);
    }
    NSP_SORT(&cursor->samples, order == NSP_BY_TIME ? by_time : by_thread);
}

struct nsp_error *nsp_sample_cursor_open(struct nsp_trace *trace, struct nsp_filter *filter,
                                         enum nsp_order order, struct nsp_sample_cursor **out)
{
    NSP_TRY(nsp_trace_check_samples(trace, true));
    NSP_CLEANUP(nsp_sample_cursor_close_slot)
    struct nsp_sample_cursor *cursor = nsp_alloc(1, sizeof *cursor);
    *cursor = (struct nsp_sample_cursor){.trace = trace, .focus = &trace->focus};
    if (filter) {
        NSP_TRY(nsp_focus_init(&cursor->own_focus, trace, filter));
        cursor->focus = &cursor->own_focus;
    }
    NSP_TRY(nsp_focus_check_for_samples(cursor->focus));
    choose(cursor, order);
    *out = cursor;
    cursor = NULL;
    return NULL;
}

void nsp_sample_cursor_close(struct nsp_sample_cursor *cursor)
{
    if (!cursor)
        return;
    nsp_focus_deinit(&cursor->own_focus);
    NSP_RELEASE(&cursor->samples);
    NSP_RELEASE(&cursor->levels);
    NSP_RELEASE(&cursor->frames);
    free(cursor);
}

static void expand(struct nsp_sample_cursor *cursor, uint32_t stack)
{
    const struct nsp_sample_set *set = &cursor->trace->samples->set;
    nsp_stack_expand(set, cursor->stack = stack, &cursor->focus->sieve.scope, &cursor->levels);
    cursor->frames.count = 0;
    for (size_t i = cursor->levels.count; i-- > 0;) {
        struct nsp_stack_level at = cursor->levels.items[i];
        const struct nsp_sampled_frame *frame = &set->frames.frames.items[at.frame];
        const struct nsp_sampled_level *level = &nsp_frame_levels(set, frame)[at.level];
        NSP_PUSH(&cursor->frames, {.function = at.function,
                                   .line = level->file ? level->line : 0,
                                   .file = level->file,
                                   .address = frame->address,
                                   .inlined = nsp_level_is_inlined(frame, at.level),
                                   .interpreted = frame->kind == NSP_FRAME_INTERPRETED});
    }
}

const struct nsp_stack_sample *nsp_sample_cursor_next(struct nsp_sample_cursor *cursor)
{
    while (cursor->next < cursor->samples.count) {
        const struct nsp_timed_sample *sample = &cursor->samples.items[cursor->next++];
        if (sample->stack != cursor->stack)
            expand(cursor, sample->stack);
        if (!cursor->frames.count)
            continue;
        cursor->sample = (struct nsp_stack_sample){
            .thread = sample->thread,
            .off_cpu = sample->off_cpu,
            .time_ns = nsp_ns_of_steps(sample->step, cursor->trace->whole->step_ns),
            .weight_ns = NSP_MIN(sample->weight_ns, INT64_MAX),
            .depth = cursor->frames.count};
        return &cursor->sample;
    }
    cursor->frames.count = 0;
    return NULL;
}

const struct nsp_sample_frame *nsp_sample_cursor_frame(const struct nsp_sample_cursor *cursor,
                                                       size_t number)
{
    return number < cursor->frames.count ? &cursor->frames.items[number] : NULL;
}
