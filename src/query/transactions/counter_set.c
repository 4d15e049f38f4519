#include "query/transactions/counter_set.h"

#include <math.h>

#define SLOTS "topdown-slots"

/* By the names that record/counters/counter_names.c and record/counters/topdown.c give. */
static const struct {
    const char *key, *title, *part, *whole;
} metrics[NSP_METRICS] = {
    {"ipc", "IPC", "instructions", "cycles"},
    {"cache_miss_rate", "cache miss", "cache-misses", "cache-references"},
    {"l1_miss_rate", "L1 miss", "L1-dcache-load-misses", "L1-dcache-loads"},
    {"llc_miss_rate", "LLC miss", "LLC-load-misses", "LLC-loads"},
    {"tlb_miss_rate", "TLB miss", "dTLB-load-misses", "dTLB-loads"},
    {"branch_miss_rate", "mispredict", "branch-misses", "branch-instructions"},
    {"retiring", "retiring", "topdown-retired", SLOTS},
    {"bad_speculation", "bad spec", "topdown-retired", SLOTS},
    {"frontend_bound", "front end", "topdown-frontend", SLOTS},
    {"backend_bound", "back end", "topdown-retired", SLOTS},
};

const char *nsp_metric_key(enum nsp_metric metric)
{
    return metrics[metric].key;
}

const char *nsp_metric_title(enum nsp_metric metric)
{
    return metrics[metric].title;
}

struct nsp_counter_set nsp_counter_set_of(const struct nsp_catalog *catalog)
{
    struct nsp_counter_set set = {0};
    for (uint32_t i = 0; i < catalog->counters.count; i++)
        if (catalog->counters.items[i].period <= 1) {
            set.items[set.count++] = (struct nsp_shown_counter){catalog->counters.items[i].name, i};
            set.end = i + 1;
        }
    return set;
}

static const struct nsp_shown_counter *find(const struct nsp_counter_set *set, const char *name)
{
    for (size_t i = 0; i < set->count; i++)
        if (!strcmp(set->items[i].name, name))
            return &set->items[i];
    return NULL;
}

bool nsp_counter_set_has(const struct nsp_counter_set *set, enum nsp_metric metric)
{
    return find(set, metrics[metric].part) && find(set, metrics[metric].whole);
}

/* NAN unless both are known, and of as many samples. */
static double ratio(const struct nsp_counter_set *set, const struct nsp_counts *sums,
                    const char *part_name, const char *whole_name)
{
    const struct nsp_shown_counter *part = find(set, part_name), *whole = find(set, whole_name);
    if (!part || !whole || !sums->amounts[whole->number] ||
        sums->losses[part->number] != sums->losses[whole->number])
        return NAN;
    return (double)sums->amounts[part->number] / (double)sums->amounts[whole->number];
}

/* A CPU that does not count one of these two has it as the rest of the slots. */
static double wasted_slots(const struct nsp_counter_set *set, enum nsp_metric metric,
                           const struct nsp_counts *sums)
{
    double retiring = ratio(set, sums, "topdown-retired", SLOTS);
    double rest = 1 - retiring - ratio(set, sums, "topdown-frontend", SLOTS);
    double backend = ratio(set, sums, "topdown-backend", SLOTS);
    double bad = ratio(set, sums, "topdown-issued", SLOTS) - retiring;
    if (find(set, "topdown-recovery"))
        bad += ratio(set, sums, "topdown-recovery", SLOTS);
    if (metric == NSP_METRIC_BACKEND)
        return find(set, "topdown-backend") ? backend : rest - bad;
    return find(set, "topdown-issued") ? bad : rest - backend;
}

double nsp_metric_value(const struct nsp_counter_set *set, enum nsp_metric metric,
                        const struct nsp_counts *sums, uint64_t samples)
{
    const struct nsp_shown_counter *whole = find(set, metrics[metric].whole);
    if (!whole || !nsp_counts_known(sums, whole->number, samples))
        return NAN;
    if (metric != NSP_METRIC_BAD_SPECULATION && metric != NSP_METRIC_BACKEND)
        return ratio(set, sums, metrics[metric].part, metrics[metric].whole);
    double share = wasted_slots(set, metric, sums);
    return share < 0 ? 0 : share; /* Counters are read one after another. */
}
