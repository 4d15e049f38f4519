/* Prints each sampled stack of a trace with its time, innermost frame first.
 *
 *     stacks nanospan.data [FUNCTION] */
#include <inttypes.h>
#include <nanospan/trace.h>
#include <stdio.h>

static void print_samples(struct nsp_trace *trace, struct nsp_sample_cursor *cursor)
{
    for (const struct nsp_stack_sample *sample; (sample = nsp_sample_cursor_next(cursor));) {
        printf("%" PRIu64 " ns, thread %" PRIu32 ", %s\n", sample->time_ns,
               nsp_trace_thread(trace, sample->thread)->tid,
               sample->off_cpu ? "blocked" : "running");
        for (size_t i = 0; i < sample->depth; i++) {
            const struct nsp_sample_frame *frame = nsp_sample_cursor_frame(cursor, i);
            printf("\t%s\t%s:%" PRIu32 "%s\n", nsp_trace_function(trace, frame->function)->name,
                   frame->file ? frame->file : "?", frame->line, frame->inlined ? "\tinlined" : "");
        }
    }
}

int main(int argc, char **argv)
{
    if (argc != 2 && argc != 3) {
        fputs("usage: stacks TRACE [FUNCTION]\n", stderr);
        return 2;
    }
    struct nsp_trace *trace = NULL;
    struct nsp_sample_cursor *cursor = NULL;
    struct nsp_filter *filter = nsp_filter_create();
    struct nsp_error *err = nsp_trace_open(argv[1], &trace);
    if (!err && argc == 3)
        err = nsp_filter_add(filter, "under", argv[2]);
    if (!err)
        err = nsp_sample_cursor_open(trace, filter, NSP_BY_TIME, &cursor);
    if (err)
        fprintf(stderr, "stacks: %s\n", nsp_error_message(err));
    else
        print_samples(trace, cursor);
    int status = err ? 1 : 0;
    nsp_error_destroy(err);
    nsp_sample_cursor_close(cursor);
    nsp_filter_destroy(filter);
    nsp_trace_close(trace);
    return status;
}
