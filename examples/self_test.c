/* A test that records one part of itself, and checks the trace: a binary search of 1,024 items may
 * compare at most 11 times. It needs `nanospan` on PATH. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <nanospan/record.h>

enum {
    ITEMS = 1024,
    MOST_COMPARISONS = 11
};

static void check(struct nsp_error *err)
{
    if (!err)
        return;
    fprintf(stderr, "self_test: %s\n", nsp_error_message(err));
    nsp_error_destroy(err);
    exit(1);
}

__attribute__((noinline)) static int compare(const void *left, const void *right)
{
    return *(const int *)left - *(const int *)right;
}

static unsigned count_calls(const char *path, const char *name)
{
    struct nsp_trace *trace = NULL;
    struct nsp_cursor *cursor = NULL;
    check(nsp_trace_open(path, &trace));
    check(nsp_cursor_open(trace, NULL, NSP_BY_THREAD, &cursor));
    unsigned calls = 0;
    for (const struct nsp_span *span; (span = nsp_cursor_next_span(cursor));)
        calls += strcmp(nsp_trace_function(trace, span->function)->name, name) == 0;
    nsp_cursor_close(cursor);
    nsp_trace_close(trace);
    return calls;
}

int main(int argc, char **argv)
{
    static const char *const options[] = {"-f", "compare", NULL};
    check(nsp_record_relaunch(argv, options));

    const char *path = argc > 1 ? argv[1] : "search.data";
    static int items[ITEMS];
    for (int i = 0; i < ITEMS; i++)
        items[i] = ITEMS - i;
    qsort(items, ITEMS, sizeof *items, compare); /* These calls are not in the clip. */

    struct nsp_clip *clip = NULL;
    int wanted = 1;
    check(nsp_record_start(path, &clip));
    const void *volatile found = bsearch(&wanted, items, ITEMS, sizeof *items, compare);
    check(nsp_record_stop(clip));

    unsigned comparisons = count_calls(path, "compare");
    printf("%u comparisons\n", comparisons);
    return !found || comparisons > MOST_COMPARISONS;
}
