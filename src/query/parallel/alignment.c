#include "query/parallel/alignment.h"

#include <math.h>

#include "analysis/joined/clock_fit.h"
#include "analysis/joined/remarks.h"
#include "query/parallel/activity.h"
#include "text/text.h"
#include "text/units.h"

enum {
    MOST_CLOCKS = 4, /* That get a sentence each. */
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
        leaver = clock < hub || member->end < leaver->end ? member : leaver;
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
    nsp_activity_destroy(trace->activity); /* Its times are about to move. */
    trace->activity = NULL;
    joined->contradictions = nsp_clocks_fit(joined->clocks.items, joined->clocks.count,
                                            &gatherer.found, LEAST_STEPS * trace->whole->step_ns);
    NSP_RELEASE(&gatherer.found);
    nsp_summary_set_times(trace->whole);
    return NULL;
}

char *nsp_clock_name(const struct nsp_joined *joined, size_t clock)
{
    NSP_AUTO_VECTOR struct nsp_numbers parts = {0};
    for (uint32_t i = 0; i < joined->parts.count; i++)
        if (joined->parts.items[i].is_open && joined->parts.items[i].clock == clock)
            NSP_PUSH(&parts, i);
    NSP_AUTO_FREE char *names = nsp_parts_text(joined, &parts);
    const char *host = joined->clocks.items[clock].host;
    return *host ? nsp_format("%s (%s)", host, names) : nsp_strdup(names);
}

double nsp_clock_shift_ns(const struct nsp_joined *joined, size_t clock)
{
    NSP_EACH (part, &joined->parts)
        if (part->is_open && part->clock == clock)
            return nsp_clock_fix_apply(part->translation.fix, part->translation.origin_ns) -
                   part->translation.origin_ns;
    return 0;
}

static void describe_clock(struct nsp_notices *notices, const struct nsp_joined *joined,
                           size_t number, const char *reference)
{
    const struct nsp_joined_clock *clock = &joined->clocks.items[number];
    NSP_AUTO_FREE char *name = nsp_clock_name(joined, number);
    double shift_ns = nsp_clock_shift_ns(joined, number);
    NSP_AUTO_FREE char *text =
        nsp_format("The clock of %s was moved %s %s from its time of day", name,
                   nsp_format_time(fabs(shift_ns)).text, shift_ns < 0 ? "back" : "forward");
    if (clock->fix.drift != 0)
        nsp_text_append(&text, ", ", "and made %.3g ppm %s", fabs(clock->fix.drift) * 1e6,
                        clock->fix.drift < 0 ? "slower" : "faster");
    if (isfinite(clock->error_ns))
        nsp_text_append(&text, ". ", "Messages tie it to that of %s within %s.", reference,
                        nsp_format_time(clock->error_ns).text);
    else
        nsp_text_append(&text, ". ", "Too few messages tie it to that of %s to bound its error.",
                        reference);
    nsp_notices_add(notices, "clock_shift", NSP_REMARK, "%s", text);
}

static void add_jumps(struct nsp_notices *notices, const struct nsp_joined *joined)
{
    uint64_t jumps = 0;
    double most_ns = 0;
    NSP_EACH (clock, &joined->clocks) {
        jumps += clock->fix.jumps.count;
        most_ns = fmax(most_ns, clock->fix.jumps.count ? NSP_LAST(&clock->fix.jumps).total_ns : 0);
    }
    if (jumps)
        nsp_notices_add(notices, "clock_jumps", NSP_REMARK,
                        "The clocks did not drift steadily, so they jump forward at %s receive%s, "
                        "each clock by up to %s in all. That lengthens those calls.",
                        nsp_format_count(jumps).text, nsp_plural(jumps),
                        nsp_format_time(most_ns).text);
    if (joined->contradictions)
        nsp_notices_add(notices, "clock_order", NSP_WARNING,
                        "%s message%s may seem to arrive before being sent, under any clocks.",
                        nsp_format_count(joined->contradictions).text,
                        nsp_plural(joined->contradictions));
}

static void add_clocks(struct nsp_notices *notices, const struct nsp_joined *joined, bool whole)
{
    NSP_AUTO_FREE char *reference = nsp_clock_name(joined, 0);
    size_t aligned = 0;
    double most_shift_ns = 0, most_error_ns = 0;
    for (size_t i = 1; i < joined->clocks.count; i++) {
        aligned += joined->clocks.items[i].is_aligned;
        most_shift_ns = fmax(most_shift_ns, fabs(nsp_clock_shift_ns(joined, i)));
        if (joined->clocks.items[i].is_aligned)
            most_error_ns = fmax(most_error_ns, joined->clocks.items[i].error_ns);
    }
    for (size_t i = 1; (whole || aligned <= MOST_CLOCKS) && i < joined->clocks.count; i++)
        if (joined->clocks.items[i].is_aligned)
            describe_clock(notices, joined, i, reference);
    if (!whole && aligned > MOST_CLOCKS)
        nsp_notices_add(notices, "clock_shift", NSP_REMARK,
                        "%s clocks were moved by up to %s, and messages tie them to that of %s "
                        "within %s; info --all lists them.",
                        nsp_format_count(aligned).text, nsp_format_time(most_shift_ns).text,
                        reference,
                        isfinite(most_error_ns) ? nsp_format_time(most_error_ns).text : "no bound");
    size_t others = joined->clocks.count - 1 - aligned;
    if (others)
        nsp_notices_add(notices, "clock_guess", NSP_REMARK,
                        "%s of the trace's %s clocks %s set only by the time of day here, so times "
                        "compare between them only as well as that does.",
                        nsp_format_count(others).text, nsp_format_count(joined->clocks.count).text,
                        others == 1 ? "is" : "are");
    add_jumps(notices, joined);
}

static void add_lone_messages(struct nsp_notices *notices, const struct nsp_activity *activity)
{
    const struct nsp_message_counts *counts = &activity->messages;
    NSP_AUTO_FREE char *example = NULL;
    NSP_EACH (operation, &activity->operations) {
        if (!nsp_operation_is_lone(operation))
            continue;
        bool is_send = operation->kind == NSP_SEND;
        example = nsp_format(
            "%s %s rank %d with tag %d, at %s",
            nsp_thread_of_call(activity, operation->start_call)->name,
            is_send ? "sent to" : "received from", operation->peer, operation->tag,
            nsp_format_time((double)operation->start * activity->trace->whole->step_ns).text);
        break;
    }
    if (example)
        nsp_notices_add(notices, "unmatched_messages", NSP_WARNING,
                        "%s send%s and %s receive%s have no partner in the trace. For example, %s.",
                        nsp_format_count(counts->lone_sends).text, nsp_plural(counts->lone_sends),
                        nsp_format_count(counts->lone_receives).text,
                        nsp_plural(counts->lone_receives), example);
}

void nsp_add_parallel_notices(struct nsp_notices *notices, const struct nsp_trace *trace,
                              bool whole)
{
    const struct nsp_joined *joined = nsp_summary_joined(trace->whole);
    if (joined && joined->clocks.count > 1)
        add_clocks(notices, joined, whole);
    const char *doubt = nsp_trace_order_doubt(trace);
    if (trace->activity && !doubt)
        add_lone_messages(notices, trace->activity);
    else if (trace->activity && nsp_trace_has_runtimes(trace))
        nsp_notices_add(notices, "unmatched_messages", NSP_WARNING,
                        "Messages and barriers are not matched, as %s.", doubt);
}
