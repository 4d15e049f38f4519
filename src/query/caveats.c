#include "query/caveats.h"

#include <math.h>

#include "text/text.h"
#include "text/units.h"

#define MOST_NAMELESS 0.1 /* Of a run's time. */
#define LEAST_IN_COMMON 0.1
#define NOTABLE_DRIFT 0.05

/* The latest notice is a reason why the traces cannot be judged. */
static void object(struct nsp_caveats *caveats)
{
    if (!caveats->objection)
        caveats->objection = NSP_LAST(&caveats->notices).message;
}

static bool is_kind(const struct nsp_notice *notice, const char *kind)
{
    return !strcmp(notice->kind, kind);
}

bool nsp_notice_spoils(const struct nsp_notice *notice)
{
    /* A glob may well match in only one of the traces. */
    bool harmless = is_kind(notice, "unmatched") || is_kind(notice, "clock");
    return is_kind(notice, "empty") || is_kind(notice, "no_transactions") ||
           (notice->warning && !harmless);
}

/* The others are said once for the pair, or do not bear on its figures. */
static bool is_passed_on(const struct nsp_notice *notice, const struct nsp_trace *trace)
{
    if (is_kind(notice, "paths_folded"))
        return trace->needs & NSP_NEED_TREE;
    if (is_kind(notice, "interpolated"))
        return !trace->summary.by_instructions;
    return !is_kind(notice, "filtered") && !is_kind(notice, "overhead") &&
           !is_kind(notice, "shared_delay") && !is_kind(notice, "profile") &&
           !is_kind(notice, "sampling");
}

static bool says(const struct nsp_notices *notices, const char *message)
{
    NSP_EACH (notice, notices)
        if (!strcmp(notice->message, message))
            return true;
    return false;
}

static void add_sides(struct nsp_caveats *caveats, const struct nsp_comparison *comparison)
{
    static const char *const names[NSP_SIDES] = {"the old trace", "the new trace"};
    struct nsp_notices own[NSP_SIDES];
    for (size_t side = 0; side < NSP_SIDES; side++)
        own[side] = nsp_notices_of(comparison->traces[side], (struct nsp_notice_style){0});
    for (size_t side = 0; side < NSP_SIDES; side++) {
        NSP_EACH (notice, &own[side]) {
            bool in_both = says(&own[!side], notice->message);
            if (!is_passed_on(notice, comparison->traces[side]) || (in_both && side == NSP_NEW))
                continue;
            nsp_notices_add(&caveats->notices, notice->kind, nsp_notice_spoils(notice), "In %s: %s",
                            in_both ? "both traces" : names[side], notice->message);
            if (nsp_notice_spoils(notice))
                object(caveats);
        }
    }
    for (size_t side = 0; side < NSP_SIDES; side++)
        nsp_notices_deinit(&own[side]);
}

static void add_overhead(struct nsp_caveats *caveats, const struct nsp_comparison *comparison)
{
    double old_ns = comparison->traces[NSP_OLD]->summary.overhead_ns,
           new_ns = comparison->traces[NSP_NEW]->summary.overhead_ns;
    if (old_ns > 0 || new_ns > 0)
        nsp_notices_add(&caveats->notices, "overhead", NSP_REMARK,
                        "Times %s an estimated %s (old) and %s (new) of tracing overhead.",
                        comparison->times == NSP_TIMES_RAW ? "include" : "exclude",
                        nsp_format_time(old_ns).text, nsp_format_time(new_ns).text);
}

static bool have_same_arguments(const struct nsp_strings *old, const struct nsp_strings *new)
{
    for (size_t i = 1; old->count == new->count &&i < old->count; i++)
        if (strcmp(old->items[i], new->items[i]) != 0)
            return false;
    return old->count == new->count;
}

bool nsp_kept_differently(const struct nsp_summary *a, const struct nsp_summary *b)
{
    return a->catalog->omitted.depth != b->catalog->omitted.depth ||
           a->catalog->omitted.rooted != b->catalog->omitted.rooted ||
           !a->catalog->window.reason != !b->catalog->window.reason;
}

bool nsp_ended_differently(const struct nsp_summary *a, const struct nsp_summary *b)
{
    return a->status != b->status && a->status >= 0 && b->status >= 0;
}

static void add_differences(struct nsp_caveats *caveats, const struct nsp_summary *old,
                            const struct nsp_summary *new)
{
    if (nsp_ended_differently(old, new)) {
        nsp_notices_add(&caveats->notices, "status", NSP_WARNING,
                        "The program's exit status was %d and is now %d.", old->status,
                        new->status);
        object(caveats);
    }
    if (nsp_kept_differently(old, new)) {
        nsp_notices_add(&caveats->notices, "recording", NSP_WARNING,
                        "The traces were recorded with different --depth, --under or --last.");
        object(caveats);
    }
    if (!have_same_arguments(&old->catalog->command, &new->catalog->command))
        nsp_notices_add(&caveats->notices, "arguments", NSP_REMARK,
                        "The program had different arguments.");
}

static void add_matching(struct nsp_caveats *caveats, const struct nsp_comparison *comparison)
{
    size_t nameless = 0, retimed = 0;
    double nameless_share = 0, common_share = 0;
    for (size_t side = 0; side < NSP_SIDES; side++) {
        double nameless_ns = 0, common_ns = 0, whole_ns = comparison->whole_ns[side];
        for (size_t i = 0; i < comparison->functions.count; i++) {
            const struct nsp_pair *pair = &comparison->functions.pairs[i];
            const struct nsp_observation *own = &pair->sides[side], *other = &pair->sides[!side];
            double ns =
                nsp_is_in_whole(comparison, pair) ? pair->changes[NSP_PART_SELF].ns[side] : 0;
            bool is_nameless = pair->unmatched && !pair->unpatched;
            nameless += is_nameless && own->present;
            retimed += own->timed && other->present && !other->timed;
            nameless_ns += is_nameless ? ns : 0;
            common_ns += other->present ? ns : 0;
        }
        nameless_share = fmax(nameless_share, whole_ns > 0 ? nameless_ns / whole_ns : 0);
        common_share = fmax(common_share, whole_ns > 0 ? common_ns / whole_ns : 1);
    }
    if (nameless) {
        nsp_notices_add(
            &caveats->notices, "nameless", nameless_share > MOST_NAMELESS,
            "%s function%s of stripped code, with %s of the time, cannot be matched, since a "
            "name like sub_1a40 is only an address. Their counterparts may seem added or "
            "removed.",
            nsp_format_count(nameless).text, nsp_plural(nameless),
            nsp_format_share(nameless_share, 1).text);
        if (nameless_share > MOST_NAMELESS)
            object(caveats);
    } else if (common_share < LEAST_IN_COMMON) {
        nsp_notices_add(&caveats->notices, "unrelated", NSP_WARNING,
                        "The functions that both traces have take only %s of the time.",
                        nsp_format_share(common_share, 1).text);
        object(caveats);
    }
    if (retimed)
        nsp_notices_add(&caveats->notices, "retimed", NSP_REMARK,
                        "%s function%s timed in one trace and only counted in the other, so only "
                        "calls are compared; record --time-all times every function.",
                        nsp_format_count(retimed).text, retimed == 1 ? " is" : "s are");
}

static void add_all(struct nsp_caveats *caveats, const struct nsp_comparison *comparison)
{
    struct nsp_trace *const *traces = comparison->traces;
    bool of_samples = nsp_compares_samples(&comparison->conditions);
    add_sides(caveats, comparison);
    add_differences(caveats, traces[NSP_OLD]->whole, traces[NSP_NEW]->whole);
    add_matching(caveats, comparison);
    bool any_chosen = !comparison->chooses;
    for (size_t i = 0; i < comparison->functions.count; i++)
        any_chosen |= comparison->functions.subjects[i].chosen &&
                      !comparison->functions.pairs[i].unmatched &&
                      comparison->functions.pairs[i].sides[NSP_NEW].present;
    if (!any_chosen) {
        nsp_notices_add(&caveats->notices, "not_run", NSP_WARNING,
                        "No function that -f names can be compared in the new trace.");
        object(caveats);
    }
    if (traces[NSP_NEW]->filter_text)
        nsp_notices_add(&caveats->notices, "filtered", NSP_REMARK, "Filtered by %s.",
                        traces[NSP_NEW]->filter_text);
    if (fabs(comparison->drift - 1) > NOTABLE_DRIFT)
        nsp_notices_add(&caveats->notices, "drift", NSP_REMARK,
                        "The typical function%s took %.0f%% %s. A change that most functions "
                        "share is put down to the machine; if the build caused it, it is real.",
                        of_samples ? "" : "'s calls", 100 * fabs(comparison->drift - 1),
                        comparison->drift > 1 ? "longer" : "less time");
    if (comparison->conditions.exact &&
        (nsp_focus_is_timed(&traces[NSP_NEW]->focus) || comparison->conditions.cut)) {
        nsp_notices_add(
            &caveats->notices, "sampled", NSP_WARNING,
            "Timing decides which instructions are here, so counts may differ by chance.");
        object(caveats);
    }
    if (of_samples)
        nsp_notices_add(
            &caveats->notices, "sampling", NSP_REMARK,
            "Times are estimated from samples, so more calls and slower calls look alike. The "
            "noise allows for the sampling error, and for a change in the machine's speed.");
    else if (!comparison->conditions.knows_off_cpu && !comparison->conditions.exact)
        nsp_notices_add(&caveats->notices, "no_scheduling", NSP_REMARK,
                        "Time off the CPU is not known for both traces, so the noise is wider.");
    if (comparison->conditions.sampled)
        nsp_notices_add(&caveats->notices, "sampled", NSP_REMARK,
                        "Timing decides which calls are here, so only the time of a call is "
                        "compared, and not their number.");
    add_overhead(caveats, comparison);
}

struct nsp_caveats nsp_caveats_of(const struct nsp_comparison *comparison)
{
    struct nsp_caveats caveats = {0};
    add_all(&caveats, comparison);
    return caveats;
}

void nsp_caveats_deinit(struct nsp_caveats *caveats)
{
    nsp_notices_deinit(&caveats->notices);
}
