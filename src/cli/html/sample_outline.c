/* The flame chart that the timeline exports make of samples, as marks. */
#include "cli/html/page.h"
#include "export/sample_slices.h"

struct collector {
    struct nsp_outline outline;
    size_t most;
    uint32_t thread;
    struct nsp_outline_marks open;
};

static void add_row(void *state, const struct nsp_thread_row *thread, uint32_t row)
{
    (void)row;
    struct collector *collector = state;
    collector->thread = (uint32_t)thread->number;
}

static void begin(void *state, const struct nsp_slice *slice)
{
    struct collector *collector = state;
    bool is_call = slice->label >= NSP_LABEL_FIRST_FUNCTION;
    NSP_PUSH(&collector->open, {.start_ns = slice->start_ns,
                                .thread = collector->thread,
                                .function = is_call ? slice->label - NSP_LABEL_FIRST_FUNCTION : 0,
                                .depth = (uint32_t)collector->open.count,
                                .kind = is_call ? NSP_LEAVE : NSP_BLOCKED});
}

static void end(void *state, const struct nsp_slice *slice)
{
    struct collector *collector = state;
    struct nsp_outline_mark mark = collector->open.items[--collector->open.count];
    mark.end_ns = NSP_MAX(slice->end_ns, mark.start_ns);
    mark.duration_ns = mark.end_ns - mark.start_ns;
    nsp_outline_add(&collector->outline, mark, collector->most);
}

/* The marks come from a second opening, and the page reads their numbers by the first. */
static struct nsp_error *check_numbering(const struct nsp_summary *first,
                                         const struct nsp_summary *second)
{
    return first->catalog->functions.count == second->catalog->functions.count &&
                   first->threads.count == second->threads.count
               ? NULL
               : nsp_error_create("the trace is corrupt, or still being written");
}

struct nsp_outline nsp_page_outline_samples(struct nsp_page *page, size_t most)
{
    static const struct nsp_slice_encoder encoder = {
        .add_row = add_row, .begin = begin, .end = end};
    struct nsp_view *view = page->view;
    NSP_CLEANUP(nsp_trace_close_slot) struct nsp_trace *trace = NULL;
    struct collector collector = {.outline.time = nsp_trace_focused_time(view->trace),
                                  .most = most};
    struct nsp_error *err = nsp_trace_open_narrowed(
        view->path, &view->filter, NSP_NEED_TIMELINE | view->sample_flags | NSP_SAMPLES_TIMED, NULL,
        &trace);
    if (!err)
        err = check_numbering(view->trace->whole, trace->whole);
    if (!err)
        err = nsp_sample_slices_encode(&(struct nsp_export){.trace = trace}, &encoder, &collector,
                                       &(struct nsp_output){.stream = page->file});
    if (err)
        nsp_notices_add(&page->notes, "timeline", NSP_REMARK, "There is no timeline: %s.",
                        err->message);
    nsp_error_destroy(err);
    NSP_RELEASE(&collector.open);
    nsp_outline_finish(&collector.outline, most);
    return collector.outline;
}
