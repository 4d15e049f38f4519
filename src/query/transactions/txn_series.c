#include "query/transactions/txn_series.h"

#include "query/time_spans.h"

struct example {
    uint64_t seen; /* In its bucket. */
    struct nsp_txn_instance instance;
};

static uint64_t example_key(uint32_t kind, uint64_t ns)
{
    return (uint64_t)kind << 32 | nsp_histogram_bucket(ns);
}

static void *entry_of(struct nsp_map *map, uint64_t key, size_t size)
{
    void *entry = nsp_map_get_pointer(map, key);
    if (NSP_UNLIKELY(!entry)) {
        entry = nsp_alloc(1, size);
        nsp_map_put(map, key, (uintptr_t)entry);
    }
    return entry;
}

struct nsp_txn_series nsp_txn_series_for(const struct nsp_trace *trace)
{
    struct nsp_time_span span = nsp_trace_focused_time(trace);
    return (struct nsp_txn_series){.start_ns = span.from_ns,
                                   .period_ns = (span.to_ns - span.from_ns) / NSP_TXN_PERIODS + 1};
}

void nsp_txn_series_add(struct nsp_txn_series *series, const struct nsp_txn_record *record,
                        enum nsp_times times)
{
    const struct nsp_txn *txn = record->txn;
    uint64_t ns = nsp_txn_ns(&txn->total, times);
    uint64_t index =
        (NSP_MAX(txn->point_ns, series->start_ns) - series->start_ns) / series->period_ns;
    struct nsp_txn_period *period =
        entry_of(&series->periods, txn->kind, NSP_TXN_PERIODS * sizeof *period);
    period += NSP_MIN(index, NSP_TXN_PERIODS - 1);
    period->count++;
    nsp_histogram_add(&period->durations, ns, &(size_t){0});

    /* Replacing it ever more rarely costs little, and leaves one from after the warm-up. */
    struct example *example =
        entry_of(&series->examples, example_key(txn->kind, ns), sizeof *example);
    example->seen++;
    if (!(example->seen & (example->seen - 1)))
        example->instance = nsp_txn_instance_of(record, times);
}

static uint32_t number_of(const struct nsp_txn_kind *kind)
{
    return kind->slowest.items[0].txn.kind;
}

const struct nsp_txn_period *nsp_txn_series_periods(const struct nsp_txn_series *series,
                                                    const struct nsp_txn_kind *kind)
{
    return nsp_map_get_pointer(&series->periods, number_of(kind));
}

const struct nsp_txn_instance *nsp_txn_series_typical(const struct nsp_txn_series *series,
                                                      const struct nsp_txn_kind *kind)
{
    uint64_t median_ns = (uint64_t)nsp_txn_figures_of(&kind->whole.all.whole).p50_ns;
    const struct example *example =
        nsp_map_get_pointer(&series->examples, example_key(number_of(kind), median_ns));
    return example ? &example->instance : NULL;
}

void nsp_txn_series_deinit(struct nsp_txn_series *series)
{
    NSP_EACH_ENTRY (entry, &series->periods) {
        struct nsp_txn_period *periods = nsp_entry_pointer(entry);
        for (size_t period = 0; period < NSP_TXN_PERIODS; period++)
            nsp_histogram_deinit(&periods[period].durations);
    }
    nsp_map_free_values(&series->periods);
    nsp_map_free_values(&series->examples);
}
