#include "query/regressions.h"

#include <math.h>

#define MATTERS 0.01 /* Of the old run's time. */

static bool exceeds(const struct nsp_pair *pair, enum nsp_part part, double threshold)
{
    const struct nsp_change *change = &pair->changes[part];
    if (change->timed)
        return change->real_ns > threshold * (change->ns[NSP_OLD] + fmax(change->moved_ns, 0));
    return nsp_is_real(change->verdict) && (double)pair->sides[NSP_NEW].calls >
                                               (1 + threshold) * (double)pair->sides[NSP_OLD].calls;
}

static double rise_of(const struct nsp_change *change)
{
    return change->ns[NSP_NEW] - change->ns[NSP_OLD] - change->moved_ns;
}

/* Whether it rose by over the threshold and by `least_ns`, though noise may explain that. */
static bool is_undecided(const struct nsp_pair *pair, enum nsp_part part, double threshold,
                         double least_ns)
{
    const struct nsp_change *change = &pair->changes[part];
    return !pair->unmatched && !exceeds(pair, part, threshold) &&
           rise_of(change) > fmax(threshold * (change->ns[NSP_NEW] - rise_of(change)), least_ns);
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

static int by_falling_rise(const void *left, const void *right, void *context)
{
    const struct order *order = context;
    size_t a = *(const size_t *)left, b = *(const size_t *)right;
    int result = NSP_COMPARE(rise_of(&order->pairs[b].changes[order->part]),
                             rise_of(&order->pairs[a].changes[order->part]));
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
        /* Time that moved to it offsets that of the functions which it left. */
        bool by_time = self->verdict == NSP_VERDICT_SLOWER || self->verdict == NSP_VERDICT_FASTER;
        if (nsp_is_in_whole(comparison, pair))
            found.net_ns +=
                self->real_ns + (by_time && !comparison->conditions.sampled ? self->moved_ns : 0);
        if (functions->subjects[i].chosen && exceeds(pair, order.part, threshold) &&
            (comparison->chooses || matters(&scales, self->verdict, self->real_ns)))
            NSP_PUSH(&found.functions, i);
        if (functions->subjects[i].chosen &&
            is_undecided(pair, order.part, threshold, comparison->chooses ? 0 : threshold * old_ns))
            NSP_PUSH(&found.undecided, i);
    }
    if (found.undecided.count)
        qsort_r(found.undecided.items, found.undecided.count, sizeof(size_t), by_falling_rise,
                &order);
    if (found.functions.count)
        qsort_r(found.functions.items, found.functions.count, sizeof(size_t), by_falling_cost,
                &order);
    const struct nsp_change *on_cpu = &comparison->on_cpu;
    if (on_cpu->real_ns > 0)
        found.net_ns = fmax(found.net_ns, on_cpu->real_ns);
    /* The sum is held to what new work is. */
    found.of_whole = !comparison->chooses && matters(&scales, NSP_VERDICT_ADDED, found.net_ns);
    found.whole_undecided =
        !comparison->chooses && !found.of_whole && rise_of(on_cpu) > threshold * old_ns;
    return found;
}

void nsp_regressions_deinit(struct nsp_regressions *regressions)
{
    NSP_RELEASE(&regressions->functions);
    NSP_RELEASE(&regressions->undecided);
}
