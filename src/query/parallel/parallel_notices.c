#include "query/parallel/parallel_notices.h"

#include <math.h>

#include "analysis/joined/remarks.h"
#include "query/parallel/activity.h"
#include "query/parallel/alignment.h"
#include "text/text.h"
#include "text/units.h"

enum {
    MOST_CLOCKS = 4 /* That get a sentence each. */
};

/* Such as `node7 (ranks 8-15)`. The caller frees it. */
static char *clock_name(const struct nsp_joined *joined, size_t clock)
{
    NSP_AUTO_VECTOR struct nsp_numbers parts = {0};
    for (uint32_t i = 0; i < joined->parts.count; i++)
        if (joined->parts.items[i].is_open && joined->parts.items[i].clock == clock)
            NSP_PUSH(&parts, i);
    NSP_AUTO_FREE char *names = nsp_parts_text(joined, &parts);
    const char *host = joined->clocks.items[clock].host;
    return *host ? nsp_format("%s (%s)", host, names) : nsp_strdup(names);
}

static void describe_clock(struct nsp_notices *notices, const struct nsp_joined *joined,
                           size_t number, const char *reference)
{
    const struct nsp_joined_clock *clock = &joined->clocks.items[number];
    NSP_AUTO_FREE char *name = clock_name(joined, number);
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
    NSP_AUTO_FREE char *reference = clock_name(joined, 0);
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
    if (activity->lone_example)
        nsp_notices_add(notices, "unmatched_messages", NSP_WARNING,
                        "%s send%s and %s receive%s have no partner in the trace. For example, %s.",
                        nsp_format_count(counts->lone_sends).text, nsp_plural(counts->lone_sends),
                        nsp_format_count(counts->lone_receives).text,
                        nsp_plural(counts->lone_receives), activity->lone_example);
}

/* In a joined trace, each part's status has told this. */
static void add_killed_ranks(struct nsp_notices *notices, const struct nsp_catalog *catalog)
{
    NSP_CLEANUP(nsp_map_deinit) struct nsp_map ranks = {0};
    NSP_EACH (rank, &catalog->ranks)
        nsp_map_put(&ranks, rank->pid, rank->rank + UINT64_C(1));
    NSP_AUTO_VECTOR struct nsp_numbers killed = {0};
    NSP_EACH (event, &catalog->process_events)
        if (event->kind == NSP_PROCESS_IS_KILLED && nsp_map_get(&ranks, event->pid))
            NSP_PUSH(&killed, (uint32_t)nsp_map_get(&ranks, event->pid) - 1);
    NSP_AUTO_FREE char *names = killed.count ? nsp_ranks_text(&killed) : NULL;
    if (names)
        nsp_notices_add(notices, "killed_ranks", NSP_WARNING,
                        "In %s: The program crashed or was killed.", names);
}

void nsp_add_parallel_notices(struct nsp_notices *notices, const struct nsp_trace *trace,
                              bool whole)
{
    const struct nsp_joined *joined = nsp_summary_joined(trace->whole);
    if (joined && joined->clocks.count > 1)
        add_clocks(notices, joined, whole);
    if (!joined)
        add_killed_ranks(notices, trace->whole->catalog);
    const char *doubt = nsp_trace_order_doubt(trace);
    if (trace->activity && !doubt)
        add_lone_messages(notices, trace->activity);
    else if (trace->activity && nsp_trace_has_runtimes(trace))
        nsp_notices_add(notices, "unmatched_messages", NSP_WARNING,
                        "Messages and barriers are not matched, as %s.", doubt);
}
