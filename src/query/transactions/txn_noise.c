#include "query/transactions/txn_noise.h"

#include <math.h>

#define DEVIATIONS 3.0

/* How far one run is presumed to lie from another, until baselines show it. These are standard
 * deviations of natural logarithms, so 0.05 is about 5%. */
#define STEADY_SWING 0.05
#define FICKLE_SWING 0.15 /* More, where samples are unlike each other. */
#define QUEUE_SWING 0.6   /* More again, where they are so for being suspended. */
#define TAIL_SWING 0.3
#define LEAST_REACH 0.05 /* Over a step of the histogram. */

#define UNSHARED_HOOK_ERROR 0.6
#define MISPREDICTION_NS 30.0
#define WAKE_UP_NS 50e3
#define WAKE_UP_SWING 4.0 /* Times a wait that is shorter than that. */

static const struct {
    double fraction;
    uint64_t fewest;
} quantiles[NSP_TXN_QUANTILES] = {[NSP_TXN_MEDIAN] = {0.5, NSP_TXN_FEWEST_FOR_MEDIAN},
                                  [NSP_TXN_TAIL] = {0.99, NSP_TXN_FEWEST_FOR_TAIL}};

/* One quantile of one run. */
struct estimate {
    double ns, below_ns, above_ns; /* The last two: how far other samples could have put it. */
    double swing;
    double hooks_ns, scheduler_ns;
};

static struct estimate estimate_of(const struct nsp_txn_spread *spread,
                                   enum nsp_txn_quantile quantile)
{
    NSP_AUTO_VECTOR struct nsp_bins bins = nsp_histogram_bins(&spread->histogram, NSP_FINEST_BINS);
    const struct nsp_txn_times *sums = &spread->times;
    double count = (double)spread->count, fraction = quantiles[quantile].fraction;
    double rank = count * fraction, ranks = DEVIATIONS * sqrt(rank * (1 - fraction));
    double ns = nsp_txn_ranked(&bins, rank);
    double suspended = (double)sums->suspended_ns / fmax((double)sums->raw_ns, 1);
    double variation = nsp_shape_of(&spread->histogram, 1).variation;
    double off_cpu_ns = (double)sums->off_cpu_ns / count;
    double running_ns = ((double)spread->sum_ns - (double)sums->suspended_ns) / count - off_cpu_ns;
    double wait_ns = fmin(fmax(ns - running_ns, 0),
                          ((double)spread->sum_ns / count - running_ns) / (1 - fraction));
    struct estimate estimate = {.ns = ns,
                                .below_ns = ns - nsp_txn_ranked(&bins, rank - ranks),
                                .above_ns = nsp_txn_ranked(&bins, rank + ranks) - ns,
                                .swing = STEADY_SWING +
                                         variation * (FICKLE_SWING + QUEUE_SWING * suspended),
                                .hooks_ns = hypot(UNSHARED_HOOK_ERROR * (double)sums->error_ns,
                                                  MISPREDICTION_NS * (double)spread->passes) /
                                            count,
                                .scheduler_ns = fmin(WAKE_UP_SWING * wait_ns, WAKE_UP_NS)};
    if (quantile == NSP_TXN_TAIL) {
        estimate.swing += TAIL_SWING;
        /* Preemptions may all have struck the slowest, and then make up this much of each. */
        if (sums->preemptions)
            estimate.scheduler_ns += fmin(off_cpu_ns / (1 - fraction), ns);
    }
    return estimate;
}

struct estimates NSP_VECTOR(struct estimate);

static int by_rising_time(const void *left, const void *right)
{
    const struct estimate *a = left, *b = right;
    return NSP_COMPARE(a->ns, b->ns);
}

/* The greatest logarithm of a ratio that runs of one build are believed to differ by. The presumed
 * swing counts as one more baseline's distance from the rest. */
static double reach_of(const struct estimates *baselines, double middle_ns, double presumed)
{
    double squares = presumed * presumed;
    NSP_EACH (baseline, baselines)
        squares += 2 * pow(log((baseline->ns + 1) / (middle_ns + 1)), 2);
    return fmax(DEVIATIONS * sqrt(squares / (double)baselines->count), LEAST_REACH);
}

struct nsp_txn_shift nsp_txn_judge(const struct nsp_txn_baselines *baselines,
                                   const struct nsp_txn_spread *new, enum nsp_txn_quantile quantile)
{
    struct estimate after = new ? estimate_of(new, quantile) : (struct estimate){0};
    struct nsp_txn_shift shift = {.verdict = NSP_VERDICT_ADDED, .ns[NSP_NEW] = after.ns};
    NSP_AUTO_VECTOR struct estimates olds = {0};
    uint64_t fewest = new ? new->count : 0;
    NSP_EACH (baseline, baselines) {
        NSP_PUSH(&olds, estimate_of(*baseline, quantile));
        fewest = NSP_MIN(fewest, (*baseline)->count);
    }
    if (!olds.count)
        return shift;
    NSP_SORT(&olds, by_rising_time);
    struct estimate before = olds.items[olds.count / 2];
    shift.ns[NSP_OLD] = (before.ns + olds.items[(olds.count - 1) / 2].ns) / 2;
    shift.verdict = new ? NSP_VERDICT_UNMATCHED : NSP_VERDICT_REMOVED;
    if (fewest < quantiles[quantile].fewest)
        return shift;

    bool grew = shift.ns[NSP_NEW] > shift.ns[NSP_OLD];
    const struct estimate *high = grew ? &after : &before, *low = grew ? &before : &after;
    double lesser_ns = shift.ns[grew ? NSP_OLD : NSP_NEW];
    double reach = reach_of(&olds, shift.ns[NSP_OLD], fmax(before.swing, after.swing));
    shift.noise_ns = hypot(high->below_ns, low->above_ns) + high->scheduler_ns +
                     hypot(expm1(reach) * lesser_ns, fmax(before.hooks_ns, after.hooks_ns));
    bool is_real = fabs(shift.ns[NSP_NEW] - shift.ns[NSP_OLD]) > shift.noise_ns;
    shift.verdict = !is_real ? NSP_VERDICT_SAME : grew ? NSP_VERDICT_SLOWER : NSP_VERDICT_FASTER;
    return shift;
}
