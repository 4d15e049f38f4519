#include "query/regressions.h"

#include <math.h>

#include "text/text.h"
#include "text/units.h"

#define MATTERS 0.01      /* Of the old run's time. */
#define MOST_NAMELESS 0.1 /* Of a run's time. */
#define LEAST_IN_COMMON 0.1
#define NOTABLE_DRIFT 0.05

#define WARNING true
#define REMARK false

static const char *const side_names[] = {"old", "new"};

static void add(struct nsp_notices *notices, const char *kind, bool warning, char *message)
{
    NSP_PUSH(notices, {kind, message, warning});
}

static void add_side(struct nsp_notices *notices, const struct nsp_trace *trace, const char *side)
{
    NSP_CLEANUP(nsp_notices_deinit)
    struct nsp_notices own = nsp_notices_of(trace, (struct nsp_notice_style){0});
    NSP_EACH (notice, &own) {
        bool is_empty = !strcmp(notice->kind, "empty");
        /* A glob may well match in only one of the traces. */
        bool harmless = !strcmp(notice->kind, "unmatched") || !strcmp(notice->kind, "clock");
        if (notice->warning || is_empty)
            add(notices, notice->kind, !harmless,
                nsp_format("In the %s trace: %s", side, notice->message));
    }
}

static bool have_same_arguments(const struct nsp_strings *old, const struct nsp_strings *new)
{
    for (size_t i = 1; old->count == new->count &&i < old->count; i++)
        if (strcmp(old->items[i], new->items[i]) != 0)
            return false;
    return old->count == new->count;
}

static void add_differences(struct nsp_notices *notices, const struct nsp_summary *old,
                            const struct nsp_summary *new)
{
    const struct nsp_catalog *a = old->catalog, *b = new->catalog;
    if (old->status != new->status && old->status >= 0 && new->status >= 0)
        add(notices, "status", WARNING,
            nsp_format("The program's exit status was %d and is now %d.", old->status,
                       new->status));
    if (a->omitted.depth != b->omitted.depth || a->omitted.rooted != b->omitted.rooted ||
        !a->window.reason != !b->window.reason)
        add(notices, "recording", WARNING,
            nsp_strdup("The traces were recorded with different --depth, --under or --last."));
    if (!have_same_arguments(&a->command, &b->command))
        add(notices, "arguments", REMARK, nsp_strdup("The program had different arguments."));
}

static void add_matching(struct nsp_notices *notices, const struct nsp_comparison *comparison)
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
            nameless += pair->unmatched && own->present;
            retimed += own->timed && other->present && !other->timed;
            nameless_ns += pair->unmatched ? ns : 0;
            common_ns += other->present ? ns : 0;
        }
        nameless_share = fmax(nameless_share, whole_ns > 0 ? nameless_ns / whole_ns : 0);
        common_share = fmax(common_share, whole_ns > 0 ? common_ns / whole_ns : 1);
    }
    if (nameless)
        add(notices, "nameless", nameless_share > MOST_NAMELESS,
            nsp_format(
                "%s function%s of stripped code, with %s of the time, cannot be matched, since a "
                "name like sub_1a40 is only an address. Their counterparts may seem added or "
                "removed.",
                nsp_format_count(nameless).text, nsp_plural(nameless),
                nsp_format_share(nameless_share, 1).text));
    else if (common_share < LEAST_IN_COMMON)
        add(notices, "unrelated", WARNING,
            nsp_format("The functions that both traces have take only %s of the time.",
                       nsp_format_share(common_share, 1).text));
    if (retimed)
        add(notices, "retimed", REMARK,
            nsp_format("%s function%s timed in one trace and only counted in the other, so only "
                       "calls are compared; record --time-all times every function.",
                       nsp_format_count(retimed).text, retimed == 1 ? " is" : "s are"));
}

struct nsp_notices nsp_comparison_notices(const struct nsp_comparison *comparison)
{
    struct nsp_notices notices = {0};
    struct nsp_trace *const *traces = comparison->traces;
    for (size_t side = 0; side < NSP_SIDES; side++)
        add_side(&notices, traces[side], side_names[side]);
    add_differences(&notices, traces[NSP_OLD]->whole, traces[NSP_NEW]->whole);
    add_matching(&notices, comparison);
    bool any_chosen = !comparison->chooses;
    for (size_t i = 0; i < comparison->functions.count; i++)
        any_chosen |= comparison->functions.subjects[i].chosen &&
                      !comparison->functions.pairs[i].unmatched &&
                      comparison->functions.pairs[i].sides[NSP_NEW].present;
    if (!any_chosen)
        add(&notices, "not_run", WARNING,
            nsp_strdup("No function that -f names can be compared in the new trace."));
    if (traces[NSP_NEW]->filter_text)
        add(&notices, "filtered", REMARK,
            nsp_format("Filtered by %s.", traces[NSP_NEW]->filter_text));
    if (fabs(comparison->drift - 1) > NOTABLE_DRIFT)
        add(&notices, "drift", REMARK,
            nsp_format("The typical function's calls took %.0f%% %s. A change that most functions "
                       "share is put down to the machine; if the build caused it, it is real.",
                       100 * fabs(comparison->drift - 1),
                       comparison->drift > 1 ? "longer" : "less time"));
    if (!comparison->conditions.knows_off_cpu)
        add(&notices, "no_scheduling", REMARK,
            nsp_strdup("Time off the CPU is not known for both traces, so the noise is wider."));
    return notices;
}

static bool exceeds(const struct nsp_pair *pair, enum nsp_part part, double threshold)
{
    const struct nsp_change *change = &pair->changes[part];
    if (change->timed)
        return change->real_ns > threshold * change->ns[NSP_OLD];
    return !pair->unmatched && (double)pair->sides[NSP_NEW].calls >
                                   (1 + threshold) * (double)pair->sides[NSP_OLD].calls;
}

struct order {
    const struct nsp_pair *pairs;
    enum nsp_part part;
};

static int by_falling_cost(const void *left, const void *right, void *context)
{
    const struct order *order = context;
    size_t a = *(const size_t *)left, b = *(const size_t *)right;
    int result = NSP_COMPARE(order->pairs[b].changes[order->part].real_ns,
                             order->pairs[a].changes[order->part].real_ns);
    return result ? result : NSP_COMPARE(a, b);
}

/* The most time that functions may have given up to others: by going away, or by leaving to callees
 * what they did themselves. */
static double given_up_ns(const struct nsp_comparison *comparison)
{
    double ns = 0;
    for (size_t i = 0; i < comparison->functions.count; i++) {
        const struct nsp_pair *pair = &comparison->functions.pairs[i];
        const struct nsp_change *self = &pair->changes[NSP_PART_SELF],
                                *total = &pair->changes[NSP_PART_TOTAL];
        double fall_ns = self->ns[NSP_OLD] - self->ns[NSP_NEW] / comparison->drift;
        double callees_rise_ns =
            total->ns[NSP_NEW] / comparison->drift - total->ns[NSP_OLD] + fall_ns;
        ns += fmax(fmax(fmin(fall_ns, callees_rise_ns), -self->real_ns), 0);
    }
    return ns;
}

struct scales {
    double threshold;
    double old_ns, growth_ns, given_up_ns; /* Of the whole run. */
};

static bool matters(const struct scales *scales, enum nsp_verdict verdict, double real_ns)
{
    double least =
        verdict == NSP_VERDICT_ADDED ? scales->threshold : fmin(MATTERS, scales->threshold);
    if (real_ns <= least * scales->old_ns)
        return false;
    /* New functions and calls may only have taken over work from others. */
    return verdict == NSP_VERDICT_SLOWER || scales->growth_ns > real_ns / 2 ||
           scales->given_up_ns < real_ns / 2;
}

struct nsp_regressions nsp_find_regressions(const struct nsp_comparison *comparison,
                                            double threshold)
{
    const struct nsp_pairing *functions = &comparison->functions;
    struct order order = {functions->pairs, comparison->chooses ? NSP_PART_TOTAL : NSP_PART_SELF};
    double old_ns = comparison->whole_ns[NSP_OLD];
    struct scales scales = {threshold, old_ns,
                            comparison->whole_ns[NSP_NEW] / comparison->drift - old_ns,
                            given_up_ns(comparison)};
    struct nsp_regressions found = {0};
    for (size_t i = 0; i < functions->count; i++) {
        const struct nsp_pair *pair = &functions->pairs[i];
        const struct nsp_change *self = &pair->changes[NSP_PART_SELF];
        found.net_ns += nsp_is_in_whole(comparison, pair) ? self->real_ns : 0;
        if (functions->subjects[i].chosen && exceeds(pair, order.part, threshold) &&
            (comparison->chooses || matters(&scales, self->verdict, self->real_ns)))
            NSP_PUSH(&found.functions, i);
    }
    if (found.functions.count)
        qsort_r(found.functions.items, found.functions.count, sizeof(size_t), by_falling_cost,
                &order);
    /* The sum is held to what new work is. */
    found.of_whole = !comparison->chooses && matters(&scales, NSP_VERDICT_ADDED, found.net_ns);
    return found;
}
