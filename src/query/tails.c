#include "query/tails.h"

#include "analysis/histogram.h"
#include "query/explain/explanation.h"

static double excess_of(const struct nsp_function_row *row, double step_ns)
{
    NSP_AUTO_VECTOR struct nsp_bins bins = nsp_histogram_bins(row->durations, NSP_FINEST_BINS);
    uint64_t left = NSP_MAX(row->figures.calls / 100, 1);
    double excess_ns = 0;
    for (size_t i = bins.count; i-- > 0 && left;) {
        const struct nsp_bin *bin = &bins.items[i];
        uint64_t taken = NSP_MIN(left, bin->count);
        excess_ns +=
            (double)taken * (bin->sum / (double)bin->count * step_ns - row->figures.p50_ns);
        left -= taken;
    }
    return excess_ns;
}

static int by_falling_excess(const void *left, const void *right)
{
    const struct nsp_tail *a = left, *b = right;
    return a->excess_ns != b->excess_ns ? NSP_COMPARE(b->excess_ns, a->excess_ns)
                                        : NSP_COMPARE(a->row->function, b->row->function);
}

struct nsp_tails nsp_find_tails(const struct nsp_function_rows *rows, double step_ns)
{
    struct nsp_tails tails = {0};
    NSP_EACH (row, rows) {
        const struct nsp_figures *figures = &row->figures;
        if (figures->has_percentiles && figures->calls >= NSP_FEWEST_INSTANCES &&
            figures->max_ns > 2 * NSP_MAX(figures->p50_ns, step_ns))
            NSP_PUSH(&tails, {row, excess_of(row, step_ns)});
    }
    NSP_SORT(&tails, by_falling_excess);
    return tails;
}
