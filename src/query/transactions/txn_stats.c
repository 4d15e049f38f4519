#ifndef __clang__
#pragma GCC optimize("no-tree-slp-vectorize") /* As in analysis/call_stack.c. */
#endif

#include "query/transactions/txn_stats.h"

#include <math.h>

#include "query/transactions/txn_series.h"

/* Keys that no route or text is likely to have. */
#define POOL UINT64_MAX
#define NO_VALUE 0

double nsp_txn_ranked(const struct nsp_bins *bins, double rank)
{
    const struct nsp_bin *bin = bins->items;
    for (; rank > (double)bin->count && bin < &NSP_LAST(bins); bin++)
        rank -= (double)bin->count;
    return bin->sum / (double)bin->count;
}

struct nsp_txn_figures nsp_txn_figures_of(const struct nsp_txn_spread *spread)
{
    double ns[5];
    nsp_histogram_percentiles(&spread->histogram, (unsigned[]){0, 50, 95, 99, 100}, ns,
                              NSP_LENGTH(ns));
    NSP_AUTO_VECTOR struct nsp_bins bins = nsp_histogram_bins(&spread->histogram, NSP_FINEST_BINS);
    uint64_t count = spread->count, slower = count / 1000;
    long double mean = (long double)spread->sum_ns / count;
    long double variance = (long double)spread->squares / count - mean * mean;
    return (struct nsp_txn_figures){
        .min_ns = ns[0],
        .mean_ns = (double)mean,
        .p50_ns = ns[1],
        .p95_ns = ns[2],
        .p99_ns = ns[3],
        .p999_ns = slower ? nsp_txn_ranked(&bins, (double)(count - slower)) : ns[4],
        .max_ns = ns[4],
        .deviation_ns = sqrt(fmax((double)variance, 0)),
        .overhead_dominates = spread->times.overhead_ns > spread->times.raw_ns / 2};
}

static struct nsp_counts *counts_of(struct nsp_txn_spread *spread)
{
    if (!spread->counts)
        spread->counts = nsp_alloc(1, sizeof *spread->counts);
    return spread->counts;
}

static inline void add_sample(struct nsp_txn_stats *stats, struct nsp_txn_spread *spread,
                              const struct nsp_txn_times *times, uint64_t passes)
{
    uint64_t ns = nsp_txn_ns(times, stats->reader.times);
    spread->count++;
    spread->passes += passes;
    spread->sum_ns += ns;
    spread->squares += (unsigned __int128)ns * ns;
    nsp_txn_times_add(&spread->times, times);
    nsp_histogram_add(&spread->histogram, ns, &stats->memory);
}

static void merge(struct nsp_txn_stats *stats, struct nsp_txn_spread *into,
                  const struct nsp_txn_spread *from)
{
    into->count += from->count;
    into->passes += from->passes;
    into->sum_ns += from->sum_ns;
    into->squares += from->squares;
    nsp_txn_times_add(&into->times, &from->times);
    if (from->counts)
        nsp_counts_add(&stats->reader.counters, counts_of(into), from->counts);
    nsp_histogram_merge(&into->histogram, &from->histogram, &stats->memory);
}

static void add_segment(struct nsp_txn_stats *stats, struct nsp_txn_route *route,
                        struct nsp_txn_segment segment)
{
    NSP_PUSH(&route->segments,
             {.from = segment.from, .to = segment.to, .is_wait = segment.is_wait});
    stats->spread_count++;
}

static struct nsp_txn_spread *pooled_segment(struct nsp_txn_stats *stats,
                                             struct nsp_txn_route *pool,
                                             struct nsp_txn_segment segment)
{
    uint64_t key = nsp_txn_segment_key(&segment);
    if (!nsp_map_get(&pool->places, key)) {
        add_segment(stats, pool, segment);
        nsp_map_put(&pool->places, key, pool->segments.count);
    }
    return &pool->segments.items[nsp_map_get(&pool->places, key) - 1];
}

static void add_to_pool(struct nsp_txn_stats *stats, struct nsp_txn_route *pool,
                        const struct nsp_txn_record *record)
{
    struct nsp_txn_leg other = {.segment = {.from = NSP_TXN_NONE, .to = NSP_TXN_NONE}};
    struct nsp_counts other_counts = {0};
    NSP_EACH (leg, &record->legs) {
        const struct nsp_counts *counts =
            record->counting ? &record->counting->legs.items[leg - record->legs.items] : NULL;
        if (leg->segment.to != NSP_TXN_NONE &&
            (stats->spread_count < NSP_TXN_MOST_SPREADS ||
             nsp_map_get(&pool->places, nsp_txn_segment_key(&leg->segment)))) {
            struct nsp_txn_spread *spread = pooled_segment(stats, pool, leg->segment);
            add_sample(stats, spread, &leg->segment.times, leg->passes);
            if (counts)
                nsp_counts_add_sample(&stats->reader.counters, counts_of(spread), counts);
        } else {
            nsp_txn_times_add(&other.segment.times, &leg->segment.times);
            other.passes += leg->passes;
            if (counts)
                nsp_counts_add(&stats->reader.counters, &other_counts, counts);
        }
    }
    if (!other.passes)
        return;
    struct nsp_txn_spread *spread = pooled_segment(stats, pool, other.segment);
    add_sample(stats, spread, &other.segment.times, other.passes);
    if (record->counting)
        nsp_counts_add_sample(&stats->reader.counters, counts_of(spread), &other_counts);
}

static void add_counts(const struct nsp_counter_set *counters, struct nsp_txn_route *route,
                       const struct nsp_txn_counting *counting)
{
    nsp_counts_add_sample(counters, counts_of(&route->whole), &counting->total);
    for (size_t i = 0; !route->is_pool && i < NSP_MIN(counting->legs.count, route->segments.count);
         i++)
        nsp_counts_add_sample(counters, counts_of(&route->segments.items[i]),
                              &counting->legs.items[i]);
}

static size_t place_new_route(struct nsp_txn_stats *stats, struct nsp_txn_group *group,
                              const struct nsp_txn_record *record)
{
    bool is_pool =
        group->routes.count >= NSP_TXN_MOST_ROUTES || stats->spread_count >= NSP_TXN_MOST_SPREADS;
    uint64_t key = is_pool ? POOL : record->route;
    if (!nsp_map_get(&group->places, key)) {
        NSP_PUSH(&group->routes, {.key = key, .is_pool = is_pool});
        nsp_map_put(&group->places, key, group->routes.count);
        for (size_t i = 0; !is_pool && i < record->legs.count; i++)
            add_segment(stats, &NSP_LAST(&group->routes), record->legs.items[i].segment);
    }
    return nsp_map_get(&group->places, key);
}

static inline void add_to_group(struct nsp_txn_stats *stats, struct nsp_txn_group *group,
                                const struct nsp_txn_record *record)
{
    size_t place = nsp_map_get(&group->places, record->route);
    if (NSP_UNLIKELY(!place))
        place = place_new_route(stats, group, record);
    struct nsp_txn_route *route = &group->routes.items[place - 1];
    add_sample(stats, &route->whole, &record->txn->total, 1);
    if (NSP_UNLIKELY(record->counting))
        add_counts(&stats->reader.counters, route, record->counting);
    if (NSP_UNLIKELY(route->is_pool)) {
        add_to_pool(stats, route, record);
        return;
    }
    for (size_t i = 0; i < NSP_MIN(record->legs.count, route->segments.count); i++)
        add_sample(stats, &route->segments.items[i], &record->legs.items[i].segment.times,
                   record->legs.items[i].passes);
}

static struct nsp_txn_group *group_of(struct nsp_txn_kind *kind, const char *value)
{
    uint64_t key = value ? nsp_map_key_of(value) : NO_VALUE;
    if (!nsp_map_get(&kind->places, key) && kind->groups.count >= NSP_TXN_MOST_GROUPS)
        key = POOL;
    if (!nsp_map_get(&kind->places, key)) {
        NSP_PUSH(&kind->groups, {.value = value && key != POOL ? nsp_strdup(value) : NULL,
                                 .is_pool = key == POOL});
        nsp_map_put(&kind->places, key, kind->groups.count);
    }
    return &kind->groups.items[nsp_map_get(&kind->places, key) - 1];
}

static int by_falling_time(const void *left, const void *right)
{
    const struct nsp_txn_instance *a = left, *b = right;
    return a->ns != b->ns ? NSP_COMPARE(b->ns, a->ns)
                          : NSP_COMPARE(a->txn.start_ns, b->txn.start_ns);
}

static void keep_slowest(struct nsp_txn_kind *kind, size_t most)
{
    NSP_SORT(&kind->slowest, by_falling_time);
    if (most && kind->slowest.count >= most) {
        kind->slowest.count = most;
        kind->slow_from_ns = NSP_LAST(&kind->slowest).ns + 1;
    }
}

struct nsp_txn_instance nsp_txn_instance_of(const struct nsp_txn_record *record,
                                            enum nsp_times times)
{
    const struct nsp_txn_segment *longest = &record->legs.items[0].segment;
    NSP_EACH (leg, &record->legs)
        if (nsp_txn_ns(&leg->segment.times, times) > nsp_txn_ns(&longest->times, times))
            longest = &leg->segment;
    struct nsp_txn_instance instance = {
        .txn = *record->txn, .ns = nsp_txn_ns(&record->txn->total, times), .longest = *longest};
    if (record->counting)
        instance.counts = record->counting->total;
    return instance;
}

static void add_slow(struct nsp_txn_stats *stats, struct nsp_txn_kind *kind,
                     const struct nsp_txn_record *record)
{
    NSP_PUSH(&kind->slowest, nsp_txn_instance_of(record, stats->reader.times));
    if (kind->slowest.count / 2 >= stats->most_slowest)
        keep_slowest(kind, stats->most_slowest);
}

static bool visit(void *context, const struct nsp_txn_record *record)
{
    struct nsp_txn_stats *stats = context;
    struct nsp_txn_kind *kind = &stats->kinds.items[record->txn->kind];
    add_to_group(stats, &kind->whole, record);
    if (record->values.count)
        add_to_group(stats, group_of(kind, record->values.items[0]), record);
    uint64_t ns = nsp_txn_ns(&record->txn->total, stats->reader.times);
    if (NSP_UNLIKELY(ns >= kind->slow_from_ns && stats->most_slowest))
        add_slow(stats, kind, record);
    if (stats->series)
        nsp_txn_series_add(stats->series, record, stats->reader.times);
    return true;
}

static int compare_shares(bool a_is_pool, const struct nsp_txn_spread *a, bool b_is_pool,
                          const struct nsp_txn_spread *b)
{
    return a_is_pool != b_is_pool ? NSP_COMPARE(a_is_pool, b_is_pool)
           : a->count != b->count ? NSP_COMPARE(b->count, a->count)
                                  : NSP_COMPARE(b->sum_ns, a->sum_ns);
}

static int commonest_route_first(const void *left, const void *right)
{
    const struct nsp_txn_route *a = left, *b = right;
    return compare_shares(a->is_pool, &a->whole, b->is_pool, &b->whole);
}

static int commonest_group_first(const void *left, const void *right)
{
    const struct nsp_txn_group *a = left, *b = right;
    return compare_shares(a->is_pool, &a->all.whole, b->is_pool, &b->all.whole);
}

static int dearest_kind_first(const void *left, const void *right)
{
    const struct nsp_txn_kind *a = left, *b = right;
    int order = NSP_COMPARE(b->whole.all.whole.sum_ns, a->whole.all.whole.sum_ns);
    return order ? order : strcmp(a->name, b->name);
}

static void sum_routes(struct nsp_txn_stats *stats, struct nsp_txn_group *group)
{
    NSP_SORT(&group->routes, commonest_route_first);
    NSP_EACH (route, &group->routes) {
        merge(stats, &group->all.whole, &route->whole);
        NSP_EACH (spread, &route->segments) {
            struct nsp_txn_segment segment = {
                .from = spread->from, .to = spread->to, .is_wait = spread->is_wait};
            merge(stats, pooled_segment(stats, &group->all, segment), spread);
        }
    }
}

static void release_spread(struct nsp_txn_spread *spread)
{
    nsp_histogram_deinit(&spread->histogram);
    free(spread->counts);
}

static void release_route(struct nsp_txn_route *route)
{
    release_spread(&route->whole);
    NSP_EACH (spread, &route->segments)
        release_spread(spread);
    NSP_RELEASE(&route->segments);
    nsp_map_deinit(&route->places);
}

static void release_group(struct nsp_txn_group *group)
{
    free(group->value);
    release_route(&group->all);
    NSP_EACH (route, &group->routes)
        release_route(route);
    NSP_RELEASE(&group->routes);
    nsp_map_deinit(&group->places);
}

struct nsp_error *nsp_txn_stats_init(struct nsp_txn_stats *stats, struct nsp_trace *trace,
                                     struct nsp_txn_query *query, enum nsp_times times,
                                     size_t most_slowest)
{
    NSP_TRY(nsp_txn_stats_prepare(stats, trace, query, times));
    return nsp_txn_stats_read(stats, most_slowest, NULL);
}

struct nsp_error *nsp_txn_stats_prepare(struct nsp_txn_stats *stats, struct nsp_trace *trace,
                                        struct nsp_txn_query *query, enum nsp_times times)
{
    *stats = (struct nsp_txn_stats){0};
    return nsp_txn_reader_init(&stats->reader, trace, query, times);
}

struct nsp_error *nsp_txn_stats_read(struct nsp_txn_stats *stats, size_t most_slowest,
                                     struct nsp_txn_series *series)
{
    struct nsp_txn_reader *reader = &stats->reader;
    stats->most_slowest = most_slowest;
    stats->series = series;
    for (size_t i = 0; i < reader->sites.kinds.count; i++)
        NSP_PUSH(&stats->kinds,
                 {.name = reader->sites.kinds.items[i], .counts = &reader->counts[i]});
    NSP_TRY(nsp_txn_read(reader, NSP_BY_THREAD, visit, stats));
    size_t kept = 0;
    NSP_EACH (kind, &stats->kinds) {
        if (!kind->counts->chosen || kind->counts->first_ns == UINT64_MAX)
            continue; /* It holds nothing to release. */
        sum_routes(stats, &kind->whole);
        NSP_EACH (group, &kind->groups)
            sum_routes(stats, group);
        NSP_SORT(&kind->groups, commonest_group_first);
        keep_slowest(kind, most_slowest);
        stats->count += kind->whole.all.whole.count;
        stats->kinds.items[kept++] = *kind;
    }
    stats->kinds.count = kept;
    NSP_SORT(&stats->kinds, dearest_kind_first);
    return NULL;
}

void nsp_txn_stats_deinit(struct nsp_txn_stats *stats)
{
    NSP_EACH (kind, &stats->kinds) {
        release_group(&kind->whole);
        NSP_EACH (group, &kind->groups)
            release_group(group);
        NSP_RELEASE(&kind->groups);
        nsp_map_deinit(&kind->places);
        NSP_RELEASE(&kind->slowest);
    }
    NSP_RELEASE(&stats->kinds);
    nsp_txn_reader_deinit(&stats->reader);
}
