#include "query/transactions/txn_notices.h"

#include "text/text.h"
#include "text/units.h"

static void add_incomplete(struct nsp_notices *notices, const struct nsp_txn_counts *sum)
{
    static const char *const reasons[NSP_TXN_FLAWS] = {[NSP_TXN_NO_BEGIN] = "with no begin",
                                                       [NSP_TXN_NO_END] = "with no end",
                                                       [NSP_TXN_NO_RESUME] = "never resumed",
                                                       [NSP_TXN_CUT_BY_LOSS] = "cut by lost events",
                                                       [NSP_TXN_CROWDED_OUT] = "given up on"};
    NSP_AUTO_FREE char *list = NULL;
    for (size_t flaw = NSP_TXN_WHOLE + 1; flaw < NSP_TXN_FLAWS; flaw++)
        if (sum->ended[flaw])
            nsp_text_append(&list, ", ", "%s %s", nsp_format_count(sum->ended[flaw]).text,
                            reasons[flaw]);
    uint64_t count = nsp_txn_incomplete(sum);
    if (count)
        nsp_notices_add(notices, "incomplete", NSP_REMARK,
                        "Left out %s incomplete transaction%s: %s.", nsp_format_count(count).text,
                        nsp_plural(count), list);
    if (sum->ended[NSP_TXN_CROWDED_OUT])
        nsp_notices_add(notices, "crowded_out", NSP_REMARK,
                        "Over %d transactions of a kind were open on a thread, or over %s were "
                        "suspended, so the oldest were given up on. Is an end missing?",
                        NSP_TXN_DEEPEST, nsp_format_count(NSP_TXN_MOST_SUSPENDED).text);
}

static const char *why_none(const struct nsp_trace *trace)
{
    const struct nsp_trace_omissions *omitted = &trace->whole->catalog->omitted;
    if (trace->filter_text)
        return "No transaction passes the filter.";
    return omitted->min_ns || omitted->depth || omitted->rooted ? "No transaction was kept."
                                                                : "No transaction ran.";
}

static void add_reading_notices(struct nsp_notices *notices, const struct nsp_txn_reader *reader)
{
    struct nsp_txn_counts sum = {0};
    for (size_t i = 0; i < reader->sites.kinds.count; i++) {
        const struct nsp_txn_counts *counts = &reader->counts[i];
        if (!counts->chosen)
            continue;
        for (size_t flaw = 0; flaw < NSP_TXN_FLAWS; flaw++)
            sum.ended[flaw] += counts->ended[flaw];
        sum.warm_up += counts->warm_up;
        sum.rejected += counts->rejected;
    }
    if (!reader->sites.kinds.count && reader->trace->whole->catalog->has_instructions)
        nsp_notices_add(notices, "no_transactions", NSP_REMARK,
                        "An instruction trace has no probes, and so no transactions of its own: "
                        "--txn FUNCTION makes one of each call.");
    else if (!reader->sites.kinds.count)
        nsp_notices_add(
            notices, "no_transactions", NSP_REMARK,
            "The trace has no transactions. To record some, mark them with "
            "NSP_TXN_BEGIN and NSP_TXN_END from <nanospan/probe.h> and use record "
            "--probes '*', or use record --txn FUNCTION. In this trace, --txn FUNCTION "
            "makes one of each call, and --begin PROBE --end PROBE of what lies between.");
    else if (!sum.ended[NSP_TXN_WHOLE] && !nsp_txn_incomplete(&sum))
        nsp_notices_add(notices, "no_transactions", NSP_REMARK, "%s", why_none(reader->trace));
    add_incomplete(notices, &sum);
    if (sum.warm_up)
        nsp_notices_add(notices, "warm_up", NSP_REMARK, "Skipped %s as warm-up.",
                        nsp_format_count(sum.warm_up).text);
    if (sum.rejected)
        nsp_notices_add(notices, "rejected", NSP_REMARK, "Left out %s by %s.",
                        nsp_format_count(sum.rejected).text,
                        !reader->query->min_ns            ? "--where"
                        : reader->query->conditions.count ? "--where and --min-time"
                                                          : "--min-time");
}

/* Probes are all kept, but of a function only the slow calls, which are no fair sample. */
static void add_thinning(struct nsp_notices *notices, const struct nsp_txn_reader *reader)
{
    const struct nsp_catalog *catalog = reader->trace->whole->catalog;
    NSP_AUTO_FREE char *names = NULL;
    NSP_CLEANUP(nsp_map_deinit) struct nsp_map named = {0};
    for (size_t i = 0; catalog->omitted.min_ns && i < catalog->functions.count; i++) {
        const struct nsp_txn_site *site = &reader->sites.by_function[i];
        if (!(site->actions & NSP_SITE_CALL) || !reader->counts[site->kind].chosen ||
            nsp_map_get(&named, site->kind + 1))
            continue;
        nsp_map_put(&named, site->kind + 1, 1);
        nsp_text_append(&names, ", ", "%s", reader->sites.kinds.items[site->kind]);
    }
    if (names)
        nsp_notices_add(notices, "thinned", NSP_WARNING,
                        "The count and times of %s are of only the calls of at least %s "
                        "(record --min-time). report has the figures of all calls.",
                        names, nsp_format_time((double)catalog->omitted.min_ns).text);
}

static void add_limits(struct nsp_notices *notices, const struct nsp_txn_kind *kind)
{
    const struct nsp_txn_group *whole = &kind->whole;
    if (whole->routes.count && NSP_LAST(&whole->routes).is_pool)
        nsp_notices_add(
            notices, "routes_pooled", NSP_REMARK,
            "%s took too many routes, so all after the first %zu are pooled; --via folds "
            "them onto fewer probes.",
            kind->name, whole->routes.count - 1);
    NSP_EACH (segment, &whole->all.segments)
        if (segment->to == NSP_TXN_NONE)
            nsp_notices_add(notices, "segments_pooled", NSP_REMARK,
                            "%s passed too many different segments, so some are pooled as (other); "
                            "--via folds them onto fewer probes.",
                            kind->name);
    if (kind->groups.count && NSP_LAST(&kind->groups).is_pool)
        nsp_notices_add(notices, "values_pooled", NSP_REMARK,
                        "%s had too many values, so all after the first %d are pooled; --where "
                        "picks a range.",
                        kind->name, NSP_TXN_MOST_GROUPS);
}

static void add_unknown_counts(struct nsp_notices *notices, const struct nsp_txn_stats *stats)
{
    const struct nsp_counter_set *counters = &stats->reader.counters;
    NSP_AUTO_FREE char *names = NULL;
    uint64_t most = 0;
    for (size_t i = 0; i < counters->count; i++) {
        uint64_t unknown = 0;
        NSP_EACH (kind, &stats->kinds) {
            const struct nsp_counts *sums = kind->whole.all.whole.counts;
            unknown += sums ? sums->losses[counters->items[i].number] : 0;
        }
        if (unknown)
            nsp_text_append(&names, ", ", "%s", counters->items[i].name);
        most = NSP_MAX(most, unknown);
    }
    if (most)
        nsp_notices_add(notices, "counts_unknown", NSP_REMARK,
                        "Counts are unknown, and left out, in %s of %s transactions: %s. A thread "
                        "was under seccomp or had no free counter, or the kernel dropped records.",
                        nsp_format_count(most).text, nsp_format_count(stats->count).text, names);
}

static void add_overhead(struct nsp_notices *notices, const struct nsp_txn_stats *stats,
                         struct nsp_notice_style style)
{
    struct nsp_txn_times sum = {0};
    double count = (double)stats->count;
    NSP_EACH (kind, &stats->kinds)
        nsp_txn_times_add(&sum, &kind->whole.all.whole.times);
    if (count > 0)
        nsp_notices_add(
            notices, "overhead", NSP_REMARK,
            "Times %s an estimated %s %s%s of tracing overhead a transaction, %s of what "
            "was measured%s.",
            style.raw ? "include" : "exclude",
            nsp_format_time((double)sum.overhead_ns / count).text, style.unicode ? "±" : "+-",
            nsp_format_time((double)sum.error_ns / count).text,
            nsp_format_share((double)sum.overhead_ns, (double)sum.raw_ns).text,
            style.raw ? "" : "; --raw leaves it in");
}

struct nsp_notices nsp_txn_notices(const struct nsp_txn_stats *stats, struct nsp_notice_style style)
{
    const struct nsp_trace *trace = stats->reader.trace;
    struct nsp_notices notices = {0};
    NSP_AUTO_VECTOR struct nsp_notices general = nsp_notices_of(trace, style);
    NSP_EACH (notice, &general) {
        const char *kind = notice->kind;
        if (!strcmp(kind, "overhead") || !strcmp(kind, "empty") || !strcmp(kind, "filtered") ||
            !strcmp(kind, "unseen_ends") || !strcmp(kind, "shared_delay"))
            free((void *)notice->message); /* It speaks of calls. */
        else
            NSP_PUSH(&notices, *notice);
    }
    if (trace->filter_text)
        nsp_notices_add(&notices, "filtered", NSP_REMARK, "Filtered by %s.", trace->filter_text);
    add_thinning(&notices, &stats->reader);
    add_reading_notices(&notices, &stats->reader);
    NSP_EACH (kind, &stats->kinds)
        add_limits(&notices, kind);
    add_unknown_counts(&notices, stats);
    if (!trace->whole->catalog->has_instructions)
        add_overhead(&notices, stats, style);
    return notices;
}
