#include "query/transactions/txn_steps.h"

#include "text/text.h"

struct search {
    const struct nsp_txn *wanted;
    struct nsp_cursor *cursor;
    struct nsp_txn_steps *found;
    const struct nsp_trace_event *event;
    struct nsp_counter_set counters;
};

void nsp_txn_steps_release(struct nsp_txn_steps *steps)
{
    NSP_EACH (step, steps)
        free(step->data);
    NSP_RELEASE(steps);
}

static void destroy_steps(void *steps)
{
    nsp_txn_steps_release(steps);
    free(steps);
}

static char *describe_data(struct nsp_cursor *cursor, const struct nsp_trace_event *event)
{
    char *text = NULL;
    const struct nsp_value *result = nsp_cursor_result(cursor);
    if (event->kind == NSP_LEAVE)
        return result ? nsp_format("return=%s", result->text) : NULL;
    size_t count = 0;
    const struct nsp_value *values = nsp_cursor_arguments(cursor, &count);
    for (size_t i = 0; i < count; i++)
        nsp_text_append(&text, ", ", "%s%s%s", values[i].name, *values[i].name ? "=" : "",
                        values[i].text);
    return text;
}

/* Several may begin within one step of the clock, so each of those is followed to its end. */
static void observe(void *context, enum nsp_txn_change change, struct nsp_txn *txn,
                    const struct nsp_txn_segment *segment)
{
    const struct search *search = context;
    const struct nsp_txn *wanted = search->wanted;
    if (change == NSP_TXN_ABANDONED || txn->kind != wanted->kind ||
        txn->start_ns != wanted->start_ns || txn->first_thread != wanted->first_thread)
        return;
    if (!txn->user)
        txn->user = nsp_alloc(1, sizeof(struct nsp_txn_steps));
    struct nsp_txn_steps *steps = txn->user;
    if (change == NSP_TXN_BEGINS)
        nsp_txn_steps_release(steps);
    if (steps->count == NSP_TXN_MOST_STEPS) {
        free(steps->items[--steps->count].data);
        steps->left_out++;
    }
    struct nsp_counts lap = {0};
    nsp_counts_lap(&search->counters, segment && !segment->is_wait ? &lap : NULL, &steps->mark,
                   nsp_cursor_counts(search->cursor));
    NSP_PUSH(steps, {segment ? *segment : (struct nsp_txn_segment){.to = txn->point}, txn->point_ns,
                     txn->thread, describe_data(search->cursor, search->event), lap});
    if (change == NSP_TXN_COMPLETES && txn->point_ns == wanted->point_ns && !search->found->count) {
        *search->found = *steps;
        *steps = (struct nsp_txn_steps){0};
    }
}

struct nsp_error *nsp_txn_retrace(struct nsp_trace *trace, const struct nsp_txn_sites *sites,
                                  const struct nsp_txn *txn, struct nsp_txn_steps *steps)
{
    NSP_CLEANUP(nsp_cursor_close_slot) struct nsp_cursor *cursor = NULL;
    NSP_TRY(nsp_cursor_open(trace, NULL, NSP_BY_TIME, &cursor));
    nsp_cursor_want(cursor, sites->matters);
    nsp_cursor_seek(cursor, txn->start_ns);
    struct search search = {txn, cursor, steps, NULL, nsp_counter_set_of(trace->whole->catalog)};
    NSP_CLEANUP(nsp_txn_tracker_destroy_slot)
    struct nsp_txn_tracker *tracker = nsp_txn_tracker_create(
        trace, sites, (struct nsp_txn_observer){observe, destroy_steps, &search});
    while (!steps->count && (search.event = nsp_cursor_next(cursor)))
        nsp_txn_tracker_take(tracker, cursor, search.event);
    return steps->count ? NULL
                        : nsp_error_create("%s changed while it was being read", trace->path);
}
