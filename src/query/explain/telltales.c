#include "query/explain/telltales.h"

#include <math.h>

#include "trace/values.h"

enum {
    MOST_SERIES = 128,
    SAMPLE_SIZE = 1000, /* Of each group, in each series. */
};

/* A value must fit slow instances this much more often, as a difference and as a ratio. */
#define LEAST_GAP 0.25
#define LEAST_LIFT 2
/* One exact value may account for just a part of the slow ones, if it is rare among the others. */
#define RARE_GAP 0.05
#define RARE_LIFT 10
/* Of the G-test. Chance exceeds it once in 2 x 10^7 tests, and a series takes up to 3,000. */
#define LEAST_EVIDENCE 30
#define MOSTLY 0.75

struct sample {
    struct nsp_datum datum;
    uint32_t blame;
    bool slow;
};

struct samples NSP_VECTOR(struct sample);

/* One parameter's values, or one function's results. */
struct series {
    uint32_t function;
    const char *parameter;
    struct samples cohorts[2]; /* By `slow`. */
};

/* The parameters of a function, or its result. They are sampled together, so that few are decoded.
 */
struct source {
    size_t first_series;
    uint64_t seen[2];
};

struct nsp_value_samples {
    const struct nsp_catalog *catalog;
    const struct nsp_places *places;
    struct nsp_map sources;
    struct NSP_VECTOR(struct series) series;
    struct nsp_values decoded;
    uint64_t random;
};

struct nsp_value_samples *nsp_value_samples_create(const struct nsp_catalog *catalog,
                                                   const struct nsp_places *places)
{
    struct nsp_value_samples *samples = nsp_alloc(1, sizeof *samples);
    *samples = (struct nsp_value_samples){.catalog = catalog, .places = places};
    return samples;
}

void nsp_value_samples_destroy(struct nsp_value_samples *samples)
{
    if (!samples)
        return;
    NSP_EACH (series, &samples->series) {
        NSP_RELEASE(&series->cohorts[0]);
        NSP_RELEASE(&series->cohorts[1]);
    }
    NSP_RELEASE(&samples->series);
    nsp_map_free_values(&samples->sources);
    nsp_values_deinit(&samples->decoded);
    free(samples);
}

/* NULL if there is no room for another. */
static struct source *source_of(struct nsp_value_samples *samples, uint32_t function, bool result)
{
    uint64_t key = (uint64_t)function << 1 | result;
    struct source *source = nsp_map_get_pointer(&samples->sources, key);
    if (source || samples->series.count >= MOST_SERIES)
        return source;
    source = nsp_alloc(1, sizeof *source);
    source->first_series = samples->series.count;
    nsp_map_put(&samples->sources, key, (uintptr_t)source);
    if (result)
        NSP_PUSH(&samples->series, {.function = function});
    else
        NSP_EACH (parameter, &samples->catalog->functions.items[function].signature.parameters)
            NSP_PUSH(&samples->series, {.function = function, .parameter = parameter->name});
    return source;
}

/* Reservoir sampling, the same on every run: where the next value goes, or past SAMPLE_SIZE. */
static uint64_t draw_slot(struct nsp_value_samples *samples, struct source *source, bool slow)
{
    if (!source)
        return SAMPLE_SIZE;
    uint64_t seen = source->seen[slow]++;
    samples->random = samples->random * 6364136223846793005U + 1442695040888963407U;
    return seen < SAMPLE_SIZE ? seen
                              : (uint64_t)((unsigned __int128)samples->random * (seen + 1) >> 64);
}

static void put(struct series *series, uint64_t slot, struct sample sample)
{
    struct samples *group = &series->cohorts[sample.slow];
    if (slot < group->count)
        group->items[slot] = sample;
    else
        NSP_PUSH(group, sample);
}

static void add_arguments(struct nsp_value_samples *samples, const struct nsp_instance *instance,
                          const struct nsp_entry *entry, struct sample sample)
{
    uint32_t number = samples->places->items[entry->place].function;
    struct source *source = source_of(samples, number, false);
    uint64_t slot = draw_slot(samples, source, sample.slow);
    if (slot >= SAMPLE_SIZE)
        return;
    const struct nsp_trace_function *function = &samples->catalog->functions.items[number];
    nsp_values_decode(&samples->decoded, function, false, instance->words.items + entry->first_word,
                      entry->word_count);
    bool starts_with_id = function->role == NSP_IS_SUSPEND || function->role == NSP_IS_RESUME;
    for (size_t i = starts_with_id; i < samples->decoded.count; i++) {
        sample.datum = nsp_datum_of(&samples->decoded.items[i]);
        put(&samples->series.items[source->first_series + i], slot, sample);
    }
}

static void add_result(struct nsp_value_samples *samples, const struct nsp_instance *instance,
                       const struct nsp_entry *entry, struct sample sample)
{
    struct source *source = source_of(samples, samples->places->items[entry->place].function, true);
    uint64_t slot = draw_slot(samples, source, sample.slow);
    sample.datum = instance->results.items[entry->result - 1];
    if (slot < SAMPLE_SIZE)
        put(&samples->series.items[source->first_series], slot, sample);
}

void nsp_value_samples_add(struct nsp_value_samples *samples, const struct nsp_instance *instance,
                           bool slow, uint32_t blame)
{
    if (!instance->words.count && !instance->results.count)
        return;
    NSP_EACH (entry, &instance->entries) {
        /* No one value stands for a callee that ran several times. */
        if (entry->place && entry->calls > 1)
            continue;
        if (entry->word_count)
            add_arguments(samples, instance, entry, (struct sample){.blame = blame, .slow = slow});
        if (entry->result)
            add_result(samples, instance, entry, (struct sample){.blame = blame, .slow = slow});
    }
}

/* Numbers in order, and then all else. */
static int by_value(const void *left, const void *right)
{
    const struct nsp_datum *a = left, *b = right;
    if (isnan(a->number) != isnan(b->number))
        return isnan(a->number) ? 1 : -1;
    int order = NSP_COMPARE(a->number, b->number);
    return order ? order : strcmp(a->text, b->text);
}

/* Some neighbours among the sorted samples. */
struct range {
    size_t first, end;
    double slow;
};

struct search {
    struct samples sorted;
    double slow, others;
    struct range best;
    enum nsp_relation relation;
    double evidence;
};

static double log_likelihood(double hits, double total)
{
    double misses = total - hits;
    return (hits > 0 ? hits * log(hits / total) : 0) +
           (misses > 0 ? misses * log(misses / total) : 0);
}

static void try_range(struct search *search, enum nsp_relation relation, struct range range)
{
    double others = (double)(range.end - range.first) - range.slow;
    double slow_share = range.slow / search->slow, other_share = others / search->others;
    bool is_rare = relation == NSP_EQUALS && slow_share >= RARE_LIFT * other_share;
    if (slow_share < other_share + (is_rare ? RARE_GAP : LEAST_GAP) ||
        slow_share < LEAST_LIFT * other_share)
        return;
    double evidence =
        2 * (log_likelihood(range.slow, search->slow) + log_likelihood(others, search->others) -
             log_likelihood(range.slow + others, search->slow + search->others));
    if (evidence <= search->evidence)
        return;
    search->best = range;
    search->relation = relation;
    search->evidence = evidence;
}

/* Equality is tried first, and so wins a tie. */
static void try_ranges(struct search *search)
{
    const struct sample *all = search->sorted.items;
    size_t count = search->sorted.count;
    bool ordered = !isnan(all[count - 1].datum.number);
    double slow_before = 0;
    for (struct range run = {0}; run.end < count; run = (struct range){run.end, run.end, 0}) {
        while (run.end < count && !by_value(&all[run.first], &all[run.end]))
            run.slow += all[run.end++].slow;
        try_range(search, NSP_EQUALS, run);
        if (ordered) {
            try_range(search, NSP_AT_LEAST,
                      (struct range){run.first, count, search->slow - slow_before});
            try_range(search, NSP_AT_MOST, (struct range){0, run.end, slow_before + run.slow});
        }
        slow_before += run.slow;
    }
}

/* The blame of most slow instances that the value fits, if the value fits most that have it. */
static uint32_t shared_blame(const struct search *search)
{
    const struct sample *all = search->sorted.items;
    uint32_t blame = UINT32_MAX;
    size_t lead = 0;
    for (size_t i = search->best.first; i < search->best.end; i++) {
        if (!all[i].slow)
            continue;
        blame = lead ? blame : all[i].blame;
        lead = all[i].blame == blame ? lead + 1 : lead - 1;
    }
    double inside = 0, anywhere = 0;
    for (size_t i = 0; i < search->sorted.count; i++) {
        bool has_it = all[i].slow && all[i].blame == blame;
        anywhere += has_it;
        inside += has_it && i >= search->best.first && i < search->best.end;
    }
    return 2 * inside > search->best.slow && inside >= MOSTLY * anywhere ? blame : UINT32_MAX;
}

static void search_series(const struct series *series, struct nsp_telltales *found)
{
    struct search search = {.evidence = LEAST_EVIDENCE};
    for (size_t group = 0; group < NSP_LENGTH(series->cohorts); group++)
        NSP_EACH (sample, &series->cohorts[group])
            if (*sample->datum.text) {
                NSP_PUSH(&search.sorted, *sample);
                *(sample->slow ? &search.slow : &search.others) += 1;
            }
    NSP_SORT(&search.sorted, by_value);
    if (search.sorted.count && search.slow > 0 && search.others > 0)
        try_ranges(&search);
    struct range best = search.best;
    if (best.end)
        NSP_PUSH(found,
                 {.function = series->function,
                  .parameter = series->parameter,
                  .relation = search.relation,
                  .datum = search.sorted
                               .items[search.relation == NSP_AT_MOST ? best.end - 1 : best.first]
                               .datum,
                  .slow_share = best.slow / search.slow,
                  .other_share = ((double)(best.end - best.first) - best.slow) / search.others,
                  .blame = shared_blame(&search)});
    NSP_RELEASE(&search.sorted);
}

/* Of two that tell as much, an argument comes before the result, which may just echo it. */
static int by_falling_gap(const void *left, const void *right)
{
    const struct nsp_telltale *a = left, *b = right;
    int order = NSP_COMPARE(lround(20 * (b->slow_share - b->other_share)),
                            lround(20 * (a->slow_share - a->other_share)));
    order = order ? order : NSP_COMPARE(!a->parameter, !b->parameter);
    return order ? order : NSP_COMPARE(a->function, b->function);
}

struct nsp_telltales nsp_find_telltales(const struct nsp_value_samples *samples)
{
    struct nsp_telltales found = {0};
    NSP_EACH (series, &samples->series)
        search_series(series, &found);
    NSP_SORT(&found, by_falling_gap);
    return found;
}
