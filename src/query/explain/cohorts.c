#include "query/explain/cohorts.h"

#include <math.h>

/* The bin of the sample that has `rank` below it. */
static const struct nsp_bin *bin_at(const struct nsp_bins *bins, uint64_t rank)
{
    const struct nsp_bin *bin = bins->items;
    for (; bin < &NSP_LAST(bins) && rank >= bin->count; bin++)
        rank -= bin->count;
    return bin;
}

struct nsp_cohorts nsp_cohorts_of(const struct nsp_histogram *durations, double percentile,
                                  double above_steps)
{
    NSP_AUTO_VECTOR struct nsp_bins bins = nsp_histogram_bins(durations, NSP_FINEST_BINS);
    struct nsp_cohorts cohorts = {0};
    NSP_EACH (bin, &bins)
        cohorts.instances += bin->count;
    if (!cohorts.instances)
        return cohorts;
    const struct nsp_bin *middle = bin_at(&bins, (cohorts.instances - 1) / 2);
    cohorts.median = middle->sum / (double)middle->count;
    if (percentile > 0) {
        double above = floor((double)cohorts.instances * (100 - percentile) / 100 + 1e-6);
        uint64_t first = bin_at(&bins, cohorts.instances - (uint64_t)fmax(above, 1))->first;
        cohorts.slow =
            NSP_MAX(first, (uint64_t)fmin(cohorts.median * NSP_LEAST_SLOWDOWN + 1, 0x1p63));
    } else {
        cohorts.slow = (uint64_t)fmin(above_steps + 1.001, 0x1p63);
    }
    NSP_EACH (bin, &bins)
        cohorts.others += bin->first < cohorts.slow ? bin->count : 0;
    cohorts.low = bin_at(&bins, cohorts.others / 4)->first;
    cohorts.high = bin_at(&bins, cohorts.others * 3 / 4 - (cohorts.others > 1))->end;
    return cohorts;
}
