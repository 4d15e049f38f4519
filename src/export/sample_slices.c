#include "export/sample_slices.h"

#include "export/size_watch.h"
#include "query/samples/sample_cursor.h"

#define UNTIMED_WIDTH_NS 1000 /* Of a sample that stands for no time. */

struct open_slice {
    uint64_t first_sample;
    uint32_t label;
    bool inlined;
};

struct chart {
    const struct nsp_export *export;
    const struct nsp_slice_encoder *encoder;
    void *state;
    struct NSP_VECTOR(struct open_slice) open, wanted; /* Outermost first. */
    uint32_t thread, rows;
    uint64_t samples, slices;
    uint64_t start_ns, end_ns; /* Of the latest sample. */
};

static void close_down_to(struct chart *chart, size_t depth, uint64_t end_ns)
{
    for (; chart->open.count > depth; chart->open.count--) {
        const struct open_slice *open = &NSP_LAST(&chart->open);
        const struct nsp_value facts[] = {{.name = "samples",
                                           .kind = NSP_VALUE_UNSIGNED,
                                           .bits = chart->samples - open->first_sample},
                                          {.name = "inlined", .kind = NSP_VALUE_BOOL, .bits = 1}};
        chart->encoder->end(
            chart->state,
            &(struct nsp_slice){.end_ns = end_ns,
                                .row = (uint32_t)((chart->open.count - 1) / NSP_LEVELS_PER_ROW),
                                .facts = facts,
                                .fact_count = 1 + open->inlined});
    }
}

static void open_next(struct chart *chart)
{
    struct open_slice open = chart->wanted.items[chart->open.count];
    uint32_t row = (uint32_t)(chart->open.count / NSP_LEVELS_PER_ROW);
    while (chart->rows <= row)
        chart->encoder->add_row(chart->state,
                                &chart->export->trace->whole->threads.items[chart->thread],
                                chart->rows++);
    chart->encoder->begin(chart->state,
                          &(struct nsp_slice){.start_ns = chart->start_ns,
                                              .row = row,
                                              .label = open.label,
                                              .category = open.label == NSP_LABEL_BLOCKED
                                                              ? NSP_CATEGORY_SCHEDULING
                                                              : NSP_CATEGORY_CALL});
    NSP_PUSH(&chart->open, open);
    chart->slices++;
}

static void add_sample(struct chart *chart, const struct nsp_sample_cursor *cursor,
                       const struct nsp_stack_sample *sample)
{
    chart->wanted.count = 0;
    for (size_t i = sample->depth; i-- > 0;) {
        const struct nsp_sample_frame *frame = nsp_sample_cursor_frame(cursor, i);
        NSP_PUSH(&chart->wanted,
                 {chart->samples, nsp_label_of_function(frame->function), frame->inlined});
    }
    if (sample->off_cpu)
        NSP_PUSH(&chart->wanted, {chart->samples, NSP_LABEL_BLOCKED, false});

    /* Samples come a little unevenly. After a longer gap, the thread was not running. */
    uint64_t slack_ns = chart->export->trace->whole->catalog->sampling.period_ns / 2;
    if (sample->thread != chart->thread ||
        sample->time_ns - NSP_MIN(slack_ns, sample->time_ns) > chart->end_ns)
        close_down_to(chart, 0, chart->end_ns);
    size_t shared = 0;
    while (shared < chart->open.count && shared < chart->wanted.count &&
           chart->open.items[shared].label == chart->wanted.items[shared].label)
        shared++;
    close_down_to(chart, shared, sample->time_ns);
    chart->rows = sample->thread == chart->thread ? chart->rows : 0;
    chart->thread = sample->thread;
    chart->start_ns = sample->time_ns;
    chart->end_ns = sample->time_ns + (sample->weight_ns ? sample->weight_ns : UNTIMED_WIDTH_NS);
    while (chart->open.count < chart->wanted.count)
        open_next(chart);
    chart->samples++;
}

struct nsp_error *nsp_sample_slices_encode(const struct nsp_export *export,
                                           const struct nsp_slice_encoder *encoder, void *state,
                                           const struct nsp_output *output)
{
    NSP_CLEANUP(nsp_sample_cursor_close_slot) struct nsp_sample_cursor *cursor = NULL;
    NSP_TRY(nsp_sample_cursor_open(export->trace, NULL, NSP_BY_THREAD, &cursor));
    struct chart chart = {.export = export, .encoder = encoder, .state = state};
    struct nsp_size_watch watch = nsp_size_watch_of(export);
    for (const struct nsp_stack_sample *sample;
         !ferror_unlocked(output->stream) && (sample = nsp_sample_cursor_next(cursor));) {
        add_sample(&chart, cursor, sample);
        if (output->flushed + output->used >= watch.next_check)
            nsp_size_watch_check(&watch, output->flushed + output->used, chart.slices);
    }
    close_down_to(&chart, 0, chart.end_ns);
    NSP_RELEASE(&chart.open);
    NSP_RELEASE(&chart.wanted);
    return NULL;
}
