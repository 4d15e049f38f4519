#include "export/slices.h"

#include "export/sample_slices.h"
#include "export/size_watch.h"
#include "query/cursor.h"

enum {
    MOST_FACTS = 5
};

const char *const nsp_category_names[NSP_CATEGORIES] = {[NSP_CATEGORY_COUNTED] = "counted",
                                                        [NSP_CATEGORY_PROBE] = "probe",
                                                        [NSP_CATEGORY_RESUMED] = "resumed",
                                                        [NSP_CATEGORY_SCHEDULING] = "sched"};

struct slicer {
    const struct nsp_export *export;
    const struct nsp_slice_encoder *encoder;
    void *state;
    struct nsp_cursor *cursor;
    uint32_t thread, rows; /* The rows that the thread has so far. */
    uint64_t slices;
    struct nsp_arrows *arrows;
    struct nsp_slice slice;
    struct nsp_value facts[MOST_FACTS];
};

static void add_fact(struct slicer *slicer, const char *name, enum nsp_value_kind kind,
                     uint64_t bits)
{
    slicer->facts[slicer->slice.fact_count++] =
        (struct nsp_value){.name = name, .kind = kind, .bits = bits};
}

static inline void describe_beginning(struct slicer *slicer, const struct nsp_trace_event *event)
{
    struct nsp_slice *slice = &slicer->slice;
    if (NSP_UNLIKELY(event->thread != slicer->thread)) {
        slicer->thread = event->thread;
        slicer->rows = 0;
    }
    while (NSP_UNLIKELY(slicer->rows <= slice->row))
        slicer->encoder->add_row(slicer->state,
                                 &slicer->export->trace->whole->threads.items[event->thread],
                                 slicer->rows++);
    slicer->slices++;
    slice->start_ns = event->time_ns;
    slice->end_ns = event->time_ns + event->length_ns;
    slice->label = nsp_label_of_event(event);
    slice->arguments = nsp_cursor_arguments(slicer->cursor, &slice->argument_count);
    slice->arrow =
        nsp_arrow_at(slicer->arrows, event->span, slice->arguments, slice->argument_count);
    slice->category = !event->span                                  ? NSP_CATEGORY_SCHEDULING
                      : event->kind == NSP_COUNT                    ? NSP_CATEGORY_COUNTED
                      : event->kind == NSP_PROBE_HIT                ? NSP_CATEGORY_PROBE
                      : event->span->flags & NSP_SPAN_BEGAN_EARLIER ? NSP_CATEGORY_RESUMED
                                                                    : NSP_CATEGORY_CALL;
    if (slice->category == NSP_CATEGORY_RESUMED)
        add_fact(slicer, "earlier_ns", NSP_VALUE_UNSIGNED, event->span->earlier_ns);
    if (event->kind == NSP_MIGRATED)
        add_fact(slicer, "cpu", NSP_VALUE_UNSIGNED, event->cpu);
}

static inline void describe_end(struct slicer *slicer, const struct nsp_span *span)
{
    struct nsp_slice *slice = &slicer->slice;
    slice->end_ns = span->end_ns;
    slice->has_duration = true;
    slice->duration_ns = slicer->export->times == NSP_TIMES_RAW ? span->raw_ns : span->duration_ns;
    if (slicer->export->trace->flow_functions)
        add_fact(slicer, "instructions", NSP_VALUE_UNSIGNED, span->instructions);
    uint64_t paused_ns = span->end_ns - span->start_ns - span->raw_ns;
    if (paused_ns)
        add_fact(slicer, "paused_ns", NSP_VALUE_UNSIGNED, paused_ns);
    if (span->flags & NSP_SPAN_ENDS_LATER)
        add_fact(slicer, "ends_later", NSP_VALUE_BOOL, true);
    if (span->flags & NSP_SPAN_END_UNSEEN)
        add_fact(slicer, "end_unseen", NSP_VALUE_BOOL, true);
    const struct nsp_value *result = nsp_cursor_result(slicer->cursor);
    if (result) {
        struct nsp_value *fact = &slicer->facts[slice->fact_count++];
        *fact = *result;
        fact->name =
            strcmp(result->name, NSP_ITERATIONS_NAME) != 0 ? "result" : NSP_ITERATIONS_NAME;
    }
}

static void take_event(struct slicer *slicer, const struct nsp_trace_event *event)
{
    struct nsp_slice *slice = &slicer->slice;
    slice->row = event->depth / NSP_LEVELS_PER_ROW;
    slice->argument_count = slice->fact_count = 0;
    slice->has_duration = false;
    if (event->kind == NSP_LEAVE) {
        describe_end(slicer, event->span);
        slicer->encoder->end(slicer->state, slice);
        return;
    }
    describe_beginning(slicer, event);
    if (event->kind == NSP_ENTER) {
        const struct nsp_trace_event *leave = nsp_cursor_finish_call(slicer->cursor);
        if (!leave) {
            slicer->encoder->begin(slicer->state, slice);
            return;
        }
        if (slice->argument_count) /* Those in hand lasted only until the cursor moved. */
            slice->arguments = nsp_cursor_arguments(slicer->cursor, &slice->argument_count);
        describe_end(slicer, leave->span);
    }
    slicer->encoder->whole(slicer->state, slice);
}

struct nsp_error *nsp_slices_encode(const struct nsp_export *export,
                                    const struct nsp_slice_encoder *encoder, void *state,
                                    const struct nsp_output *output)
{
    if (export->trace->summary.of_samples)
        return nsp_sample_slices_encode(export, encoder, state, output);
    NSP_CLEANUP(nsp_cursor_close_slot) struct nsp_cursor *cursor = NULL;
    NSP_TRY(nsp_cursor_open(export->trace, NULL, NSP_BY_THREAD, &cursor));
    NSP_CLEANUP(nsp_arrows_deinit) struct nsp_arrows arrows = nsp_arrows_find(export->trace);
    struct slicer slicer = {
        .arrows = &arrows, .export = export, .encoder = encoder, .state = state, .cursor = cursor};
    slicer.slice.facts = slicer.facts;
    struct nsp_size_watch watch = nsp_size_watch_of(export);
    for (const struct nsp_trace_event *event;
         !ferror_unlocked(output->stream) && (event = nsp_cursor_next(cursor));) {
        take_event(&slicer, event);
        if (NSP_UNLIKELY(output->flushed + output->used >= watch.next_check))
            nsp_size_watch_check(&watch, output->flushed + output->used, slicer.slices);
    }
    nsp_size_watch_check(&watch, output->flushed + output->used, slicer.slices);
    return NULL;
}

struct nsp_notices nsp_slices_notices(const struct nsp_export *export)
{
    struct nsp_notices notices = nsp_export_notices(export, true);
    if (export->trace->summary.of_samples)
        nsp_notices_add(&notices, "slices", NSP_REMARK,
                        "A slice is a run of samples that have its function on the stack. It may "
                        "be many calls, and its ends are good to one sample.");
    if (export->trace->flow_functions || export->trace->summary.of_samples)
        return notices;
    NSP_PUSH(&notices,
             {"slices",
              nsp_strdup("Slices lie where they were measured, so their widths include the tracing "
                         "overhead. What these notices say of times holds for their duration_ns. "
                         "Leaves in the category 'counted' were not timed."),
              false});
    return notices;
}
