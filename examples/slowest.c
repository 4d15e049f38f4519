/* Finds the slowest call of a function in a trace, and lists what it called.
 *
 *     cc slowest.c -o slowest -lnanospan
 *     ./slowest nanospan.data handle_request */
#include <inttypes.h>
#include <stdio.h>

#include <nanospan/trace.h>

/* Leaves *slowest as it is if the function has no timed call. */
static struct nsp_error *find_slowest(struct nsp_trace *trace, const char *function,
                                      struct nsp_span *slowest)
{
    struct nsp_filter *filter = nsp_filter_create();
    struct nsp_cursor *cursor = NULL;
    struct nsp_error *err = nsp_filter_add(filter, "function", function);
    if (!err)
        err = nsp_cursor_open(trace, filter, NSP_BY_THREAD, &cursor);
    for (const struct nsp_span *span; !err && (span = nsp_cursor_next_span(cursor));)
        if (span->duration_ns > slowest->duration_ns)
            *slowest = *span;
    nsp_cursor_close(cursor);
    nsp_filter_destroy(filter);
    return err;
}

static struct nsp_error *list_callees(struct nsp_trace *trace, const struct nsp_span *call)
{
    struct nsp_cursor *cursor = NULL;
    struct nsp_error *err = nsp_cursor_open(trace, NULL, NSP_BY_TIME, &cursor);
    if (err)
        return err;
    nsp_cursor_seek(cursor, call->start_ns);
    uint32_t depth = UINT32_MAX; /* The call's, once it is found among all the others. */
    const struct nsp_trace_event *event;
    while ((event = nsp_cursor_next(cursor)) && event->time_ns <= call->end_ns) {
        const struct nsp_span *span = event->span;
        if (!span || event->thread != call->thread)
            continue;
        if (event->kind == NSP_ENTER && depth == UINT32_MAX && span->function == call->function)
            depth = span->depth;
        else if (event->kind == NSP_LEAVE && span->depth == depth)
            depth = UINT32_MAX; /* It may be the call before, ending as this one begins. */
        else if (event->kind == NSP_LEAVE && span->depth - 1 == depth)
            printf("%12" PRIu64 " ns  %s\n", span->duration_ns,
                   nsp_trace_function(trace, span->function)->name);
    }
    nsp_cursor_close(cursor);
    return NULL;
}

int main(int argc, char **argv)
{
    if (argc != 3) {
        fprintf(stderr, "usage: %s TRACE FUNCTION\n", argv[0]);
        return 2;
    }
    struct nsp_trace *trace = NULL;
    struct nsp_span slowest = {0};
    struct nsp_error *err = nsp_trace_open(argv[1], &trace);
    if (!err)
        err = find_slowest(trace, argv[2], &slowest);
    if (!err && slowest.duration_ns) {
        printf("%" PRIu64 " ns in thread %" PRIu32 ", %" PRIu64 " ns of it off the CPU\n",
               slowest.duration_ns, nsp_trace_thread(trace, slowest.thread)->tid,
               slowest.off_cpu_ns);
        err = list_callees(trace, &slowest);
    }
    const struct nsp_notice *notice;
    for (size_t i = 0; trace && (notice = nsp_trace_notice(trace, i)); i++)
        if (notice->warning)
            fprintf(stderr, "warning: %s\n", notice->message);
    if (err)
        fprintf(stderr, "%s\n", nsp_error_message(err));
    int status = err != NULL;
    nsp_error_destroy(err);
    nsp_trace_close(trace);
    return status;
}
