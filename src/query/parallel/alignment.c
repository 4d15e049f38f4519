#include "query/parallel/alignment.h"

#include "analysis/joined/clock_fit.h"
#include "query/parallel/activity.h"

enum {
    /* Times are rounded to steps before the fit and after it. */
    LEAST_STEPS = 2,
};

struct gatherer {
    const struct nsp_activity *activity;
    const struct nsp_joined *joined;
    struct nsp_precedences found;
};

static const struct nsp_part *part_of(const struct gatherer *gatherer, uint32_t call)
{
    return &gatherer->joined->parts.items[nsp_thread_of_call(gatherer->activity, call)->part];
}

static double guess_at(const struct nsp_part *part, uint64_t step)
{
    return (double)step * part->translation.joined_step_ns + part->translation.joined_origin_ns;
}

/* The start of `first` came before the end of `second`. */
static void add_precedence(struct gatherer *gatherer, const struct nsp_operation *first,
                           const struct nsp_operation *second)
{
    if (second->end_call == NSP_NONE)
        return;
    const struct nsp_part *from = part_of(gatherer, first->start_call);
    const struct nsp_part *to = part_of(gatherer, second->end_call);
    if (from->clock != to->clock)
        NSP_PUSH(&gatherer->found, {guess_at(from, first->start), guess_at(to, second->end),
                                    (uint32_t)from->clock, (uint32_t)to->clock});
}

/* Each member is tied to the first clock's last to come and first to leave. */
static void add_meeting(struct gatherer *gatherer, const struct nsp_meeting *meeting)
{
    const struct nsp_operation *operations = gatherer->activity->operations.items;
    const uint32_t *members = gatherer->activity->members.items + meeting->first;
    const struct nsp_operation *comer = NULL, *leaver = NULL;
    size_t hub = SIZE_MAX;
    for (size_t i = 0; i < meeting->count; i++) {
        const struct nsp_operation *member = &operations[members[i]];
        size_t clock = part_of(gatherer, member->start_call)->clock;
        if (!member->holds_all || member->end_call == NSP_NONE || clock > hub)
            continue;
        leaver = !leaver || clock < hub || member->end < leaver->end ? member : leaver;
        comer = member;
        hub = clock;
    }
    for (size_t i = 0; comer && i < meeting->count; i++) {
        add_precedence(gatherer, &operations[members[i]], leaver);
        add_precedence(gatherer, comer, &operations[members[i]]);
    }
}

struct nsp_error *nsp_trace_align_clocks(struct nsp_trace *trace)
{
    struct nsp_joined *joined = nsp_summary_joined(trace->whole);
    if (!joined || joined->clocks.count < 2 || !nsp_trace_has_messages(trace) ||
        nsp_trace_order_doubt(trace))
        return NULL;
    NSP_TRY(nsp_summary_load_index(trace->whole));
    struct gatherer gatherer = {.activity = nsp_trace_activity(trace), .joined = joined};
    NSP_EACH (send, &gatherer.activity->operations)
        if (nsp_receive_of(gatherer.activity, send))
            add_precedence(&gatherer, send, nsp_receive_of(gatherer.activity, send));
    NSP_EACH (meeting, &gatherer.activity->meetings)
        add_meeting(&gatherer, meeting);
    nsp_activity_forget_times(trace->activity);
    joined->contradictions = nsp_clocks_fit(joined->clocks.items, joined->clocks.count,
                                            &gatherer.found, LEAST_STEPS * trace->whole->step_ns);
    NSP_RELEASE(&gatherer.found);
    nsp_summary_set_times(trace->whole);
    return NULL;
}

double nsp_clock_shift_ns(const struct nsp_joined *joined, size_t clock)
{
    NSP_EACH (part, &joined->parts)
        if (part->is_open && part->clock == clock)
            return nsp_clock_fix_apply(part->translation.fix, part->translation.origin_ns) -
                   part->translation.origin_ns;
    return 0;
}
