#include "query/transactions/txn_comparison.h"

#include <math.h>

#include "query/caveats.h"
#include "query/transactions/txn_notices.h"

#define MATTERS 0.01 /* Of a kind's median. */

enum {
    BASELINES_FOR_TAILS = 3 /* Fewer do not show how much a tail varies. */
};

struct nsp_error *nsp_txn_comparison_add(struct nsp_txn_comparison *comparison,
                                         struct nsp_trace *trace, struct nsp_txn_query *query,
                                         enum nsp_times times)
{
    NSP_PUSH(&comparison->runs, {0});
    return nsp_txn_stats_init(&NSP_LAST(&comparison->runs), trace, query, times, 0);
}

/* A pair's spreads, while they are gathered. */
struct subject {
    struct nsp_txn_pair pair;
    struct nsp_txn_baselines baselines;
    const struct nsp_txn_spread *new;
    size_t kind_place, place;
};

struct subjects {
    struct subject *items;
    size_t count, capacity;
    struct nsp_map places; /* From a hash of the names to an index plus 1. */
};

static void gather(struct subjects *subjects, struct nsp_txn_pair names,
                   const struct nsp_txn_spread *spread, bool is_new)
{
    uint64_t kind_key = nsp_map_key_of(names.kind), key = kind_key;
    if (names.from)
        key += 3 * nsp_map_key_of(names.from) + 5 * nsp_map_key_of(names.to);
    if (!subjects->items || !nsp_map_get(&subjects->places, key)) {
        nsp_map_put(&subjects->places, key, subjects->count + 1);
        NSP_PUSH(subjects, {.pair = names,
                            .kind_place = nsp_map_get(&subjects->places, kind_key),
                            .place = subjects->count});
    }
    struct subject *subject = &subjects->items[nsp_map_get(&subjects->places, key) - 1];
    if (is_new)
        subject->new = spread;
    else
        NSP_PUSH(&subject->baselines, spread);
}

static void gather_run(struct subjects *subjects, const struct nsp_txn_stats *run, bool is_new)
{
    NSP_EACH (kind, &run->kinds) {
        const struct nsp_txn_route *all = &kind->whole.all;
        if (all->whole.count)
            gather(subjects, (struct nsp_txn_pair){.kind = kind->name}, &all->whole, is_new);
        NSP_EACH (segment, &all->segments)
            if (segment->to != NSP_TXN_NONE)
                gather(
                    subjects,
                    (struct nsp_txn_pair){.kind = kind->name,
                                          .from = nsp_txn_point_name(&run->reader, segment->from),
                                          .to = nsp_txn_point_name(&run->reader, segment->to)},
                    segment, is_new);
    }
}

static int by_kind(const void *left, const void *right)
{
    const struct subject *a = left, *b = right;
    return a->kind_place != b->kind_place ? NSP_COMPARE(a->kind_place, b->kind_place)
                                          : NSP_COMPARE(a->place, b->place);
}

static void add_counts(struct nsp_txn_pair *pair, size_t side,
                       const struct nsp_counter_set *counters, const struct nsp_txn_spread *spread)
{
    if (!spread || !spread->counts || spread->is_wait)
        return;
    nsp_counts_add(counters, &pair->sums[side], spread->counts);
    pair->samples[side] += spread->count;
}

static struct nsp_txn_pair judge(const struct subject *subject,
                                 const struct nsp_counter_set *counters)
{
    struct nsp_txn_pair pair = subject->pair;
    NSP_EACH (baseline, &subject->baselines)
        add_counts(&pair, NSP_OLD, counters, *baseline);
    add_counts(&pair, NSP_NEW, counters, subject->new);
    NSP_EACH (baseline, &subject->baselines)
        pair.counts[NSP_OLD] += (*baseline)->count;
    pair.counts[NSP_OLD] /= NSP_MAX(subject->baselines.count, 1);
    pair.counts[NSP_NEW] = subject->new ? subject->new->count : 0;
    for (enum nsp_txn_quantile quantile = 0; quantile < NSP_TXN_QUANTILES; quantile++)
        pair.shifts[quantile] = nsp_txn_judge(&subject->baselines, subject->new, quantile);
    pair.verdict = pair.shifts[NSP_TXN_MEDIAN].verdict;
    if (pair.verdict == NSP_VERDICT_SAME && nsp_is_real(pair.shifts[NSP_TXN_TAIL].verdict))
        pair.verdict = pair.shifts[NSP_TXN_TAIL].verdict;
    return pair;
}

static double growth_ns(const struct nsp_txn_shift *shift, double threshold)
{
    double ns = shift->ns[NSP_NEW] - shift->ns[NSP_OLD];
    return shift->verdict == NSP_VERDICT_SLOWER && ns > threshold * shift->ns[NSP_OLD] ? ns : 0;
}

static void check(struct nsp_txn_pair *pair, const struct nsp_txn_pair *whole, size_t baselines,
                  double threshold)
{
    double share = (double)pair->counts[NSP_NEW] / fmax((double)whole->counts[NSP_NEW], 1);
    pair->regressed[NSP_TXN_MEDIAN] =
        share * growth_ns(&pair->shifts[NSP_TXN_MEDIAN], threshold) >
        fmin(MATTERS, threshold) * whole->shifts[NSP_TXN_MEDIAN].ns[NSP_OLD];
    pair->regressed[NSP_TXN_TAIL] = pair == whole && baselines >= BASELINES_FOR_TAILS &&
                                    growth_ns(&pair->shifts[NSP_TXN_TAIL], threshold) > 0;
}

static void add_notices_of(struct nsp_notices *notices, const struct nsp_txn_stats *run,
                           const struct nsp_trace *new)
{
    const struct nsp_trace *trace = run->reader.trace;
    NSP_CLEANUP(nsp_notices_deinit)
    struct nsp_notices own = nsp_txn_notices(run, (struct nsp_notice_style){0});
    NSP_EACH (notice, &own) {
        const char *kind = notice->kind;
        bool is_partial = !strcmp(kind, "incomplete") || !strcmp(kind, "window") ||
                          !strcmp(kind, "depth") || !strcmp(kind, "under");
        if (notice->warning || nsp_notice_spoils(notice) || is_partial)
            nsp_notices_add(notices, kind, nsp_notice_spoils(notice), "In %s: %s", trace->path,
                            notice->message);
    }
    if (nsp_kept_differently(trace->whole, new->whole))
        nsp_notices_add(notices, "kept", NSP_WARNING,
                        "%s and %s were recorded with different --depth, --under or --last.",
                        trace->path, new->path);
    if (nsp_ended_differently(trace->whole, new->whole))
        nsp_notices_add(notices, "status", NSP_WARNING,
                        "The program's exit status was %d in %s and is now %d.",
                        trace->whole->status, trace->path, new->whole->status);
}

static void add_notices(struct nsp_txn_comparison *comparison)
{
    const struct nsp_trace *new = NSP_LAST(&comparison->runs).reader.trace;
    NSP_EACH (run, &comparison->runs)
        add_notices_of(&comparison->notices, run, new);
    bool any_judged = false;
    NSP_EACH (pair, &comparison->pairs)
        any_judged |= pair->shifts[NSP_TXN_MEDIAN].noise_ns > 0;
    if (!any_judged)
        nsp_notices_add(&comparison->notices, "unrelated", NSP_WARNING,
                        "No kind of transaction completed %d times in both old and new.",
                        NSP_TXN_FEWEST_FOR_MEDIAN);
    if (new->filter_text)
        nsp_notices_add(&comparison->notices, "filtered", NSP_REMARK, "Filtered by %s.",
                        new->filter_text);
}

static bool are_same(const struct nsp_counter_set *a, const struct nsp_counter_set *b)
{
    bool same = a->count == b->count;
    for (size_t i = 0; same && i < a->count; i++)
        same =
            a->items[i].number == b->items[i].number && !strcmp(a->items[i].name, b->items[i].name);
    return same;
}

static void choose_counters(struct nsp_txn_comparison *comparison)
{
    const struct nsp_counter_set *counters = &NSP_LAST(&comparison->runs).reader.counters;
    bool shared = true;
    NSP_EACH (run, &comparison->runs)
        shared &= are_same(&run->reader.counters, counters);
    if (shared)
        comparison->counters = *counters;
    else
        nsp_notices_add(
            &comparison->notices, "counters", NSP_REMARK,
            "Counters are left out: the traces were recorded with different --counters.");
}

void nsp_txn_comparison_finish(struct nsp_txn_comparison *comparison, double threshold)
{
    choose_counters(comparison);
    NSP_AUTO_VECTOR struct subjects subjects = {0};
    gather_run(&subjects, &NSP_LAST(&comparison->runs), true);
    for (size_t i = 0; i + 1 < comparison->runs.count; i++)
        gather_run(&subjects, &comparison->runs.items[i], false);
    nsp_map_deinit(&subjects.places);
    NSP_SORT(&subjects, by_kind);
    size_t whole = 0;
    NSP_EACH (subject, &subjects) {
        whole = subject->pair.from ? whole : comparison->pairs.count;
        NSP_PUSH(&comparison->pairs, judge(subject, &comparison->counters));
        check(&NSP_LAST(&comparison->pairs), &comparison->pairs.items[whole],
              subject->baselines.count, threshold);
        NSP_RELEASE(&subject->baselines);
    }
    add_notices(comparison);
}

void nsp_txn_comparison_deinit(struct nsp_txn_comparison *comparison)
{
    NSP_EACH (run, &comparison->runs)
        nsp_txn_stats_deinit(run);
    NSP_RELEASE(&comparison->runs);
    NSP_RELEASE(&comparison->pairs);
    nsp_notices_deinit(&comparison->notices);
}
