#include "analysis/joined/clock_fit.h"

#include <assert.h>
#include <math.h>

#define MOST_DRIFT 0.05
#define SWEEP_BUDGET 3e6 /* Points that are fitted again. */

enum {
    BISECTIONS = 48,
    MOST_SWEEPS = 200,
};

/* The precedences from one clock to another that can be the tightest under any lines. */
struct hull {
    size_t first, count;
    uint32_t from, to;
    double slack_ns; /* The least. */
};

struct hull_numbers NSP_VECTOR(uint32_t);

/* At the time `ns` of the clock in hand, its correction is at least or at most `bound_ns`. */
struct bound {
    double ns, bound_ns;
};

struct bounds NSP_VECTOR(struct bound);

struct fit {
    struct nsp_joined_clock *clocks;
    size_t count;
    double least_ns;
    struct nsp_precedences points;
    struct NSP_VECTOR(struct hull) hulls;
    struct hull_numbers *hulls_of; /* By clock. */
    bool *is_placed;
    struct bounds floors, ceilings;
};

static int by_clocks_and_time(const void *left, const void *right)
{
    const struct nsp_precedence *a = left, *b = right;
    if (a->to != b->to || a->from != b->from)
        return a->to != b->to ? NSP_COMPARE(a->to, b->to) : NSP_COMPARE(a->from, b->from);
    return a->sent_ns != b->sent_ns ? NSP_COMPARE(a->sent_ns, b->sent_ns)
                                    : NSP_COMPARE(a->received_ns, b->received_ns);
}

static bool is_below(const struct nsp_precedence *a, const struct nsp_precedence *b,
                     const struct nsp_precedence *c)
{
    double to_b = b->received_ns - b->sent_ns - (a->received_ns - a->sent_ns);
    double to_c = c->received_ns - c->sent_ns - (a->received_ns - a->sent_ns);
    return to_b * (c->sent_ns - a->sent_ns) < to_c * (b->sent_ns - a->sent_ns);
}

static void find_hulls(struct fit *fit, struct nsp_precedences *all)
{
    NSP_SORT(all, by_clocks_and_time);
    NSP_EACH (point, all) {
        if (point == all->items || point[-1].from != point->from || point[-1].to != point->to) {
            NSP_PUSH(&fit->hulls_of[point->from], (uint32_t)fit->hulls.count);
            NSP_PUSH(&fit->hulls_of[point->to], (uint32_t)fit->hulls.count);
            NSP_PUSH(&fit->hulls, {fit->points.count, 0, point->from, point->to, 0});
        }
        struct hull *hull = &NSP_LAST(&fit->hulls);
        while (fit->points.count >= hull->first + 2 &&
               !is_below(&NSP_LAST(&fit->points) - 1, &NSP_LAST(&fit->points), point))
            fit->points.count--;
        NSP_PUSH(&fit->points, *point);
        hull->count = fit->points.count - hull->first;
    }
}

static const struct hull *hull_at(const struct fit *fit, uint32_t number)
{
    assert(fit->hulls.items);
    return &fit->hulls.items[number];
}

static double fixed(const struct fit *fit, uint32_t clock, double ns)
{
    return nsp_clock_fix_apply(&fit->clocks[clock].fix, ns);
}

/* From the clocks that are placed. */
static void gather_bounds(struct fit *fit, uint32_t clock)
{
    fit->floors.count = fit->ceilings.count = 0;
    NSP_EACH (number, &fit->hulls_of[clock]) {
        const struct hull *hull = hull_at(fit, *number);
        if (!fit->is_placed[hull->to == clock ? hull->from : hull->to])
            continue;
        for (size_t i = hull->first; i < hull->first + hull->count; i++) {
            struct nsp_precedence point = fit->points.items[i];
            if (hull->to == clock)
                NSP_PUSH(&fit->floors, {point.received_ns, fixed(fit, hull->from, point.sent_ns) +
                                                               fit->least_ns - point.received_ns});
            else
                NSP_PUSH(&fit->ceilings, {point.sent_ns, fixed(fit, hull->to, point.received_ns) -
                                                             fit->least_ns - point.sent_ns});
        }
    }
}

/* The bound that is tightest on the offset, given the drift: the greatest if `sign` is 1, and the
 * least if it is -1. */
static struct bound tightest(const struct bounds *bounds, double drift, double sign)
{
    struct bound best = {0, -sign * INFINITY};
    NSP_EACH (bound, bounds) {
        double offset_ns = bound->bound_ns - drift * bound->ns;
        if (sign * offset_ns > sign * best.bound_ns)
            best = (struct bound){bound->ns, offset_ns};
    }
    return best;
}

static double room_ns(const struct fit *fit, double drift)
{
    return tightest(&fit->ceilings, drift, -1).bound_ns - tightest(&fit->floors, drift, 1).bound_ns;
}

/* The room is concave in the drift. Bounds that do not overlap in time would favour any drift at
 * all, so there is none unless it is needed, or much better. */
static double best_drift(const struct fit *fit)
{
    double low = -MOST_DRIFT, high = MOST_DRIFT;
    for (int i = 0; i < BISECTIONS; i++) {
        double drift = (low + high) / 2;
        bool rises = tightest(&fit->floors, drift, 1).ns > tightest(&fit->ceilings, drift, -1).ns;
        *(rises ? &low : &high) = drift;
    }
    bool is_bounded = fabs(low) < 0.99 * MOST_DRIFT;
    return is_bounded && room_ns(fit, low) > 2 * room_ns(fit, 0) ? low : 0;
}

/* Puts the clock in the middle of its room. With a bound on one side only, it goes right up to that
 * if `hug`, and else as little as it must from its first guess. */
static void place(struct fit *fit, uint32_t clock, bool hug)
{
    gather_bounds(fit, clock);
    struct nsp_clock_fix *fix = &fit->clocks[clock].fix;
    bool is_enclosed = fit->floors.count && fit->ceilings.count;
    fix->drift = is_enclosed ? best_drift(fit) : 0;
    double floor_ns = tightest(&fit->floors, fix->drift, 1).bound_ns;
    double ceiling_ns = tightest(&fit->ceilings, fix->drift, -1).bound_ns;
    if (is_enclosed)
        fix->offset_ns = (floor_ns + ceiling_ns) / 2;
    else if (hug && (fit->floors.count || fit->ceilings.count))
        fix->offset_ns = fit->floors.count ? floor_ns : ceiling_ns;
    else
        fix->offset_ns = fmin(fmax(floor_ns, 0), ceiling_ns);
    fit->is_placed[clock] = true;
}

/* Next is the clock that placed ones bound on most sides. */
static void place_all(struct fit *fit)
{
    NSP_AUTO_FREE uint8_t *sides = nsp_alloc(fit->count, sizeof *sides);
    for (size_t placed = 0; placed < fit->count; placed++) {
        uint32_t next = 0;
        for (uint32_t i = 1; i < fit->count; i++)
            if (fit->is_placed[next] || (!fit->is_placed[i] && __builtin_popcount(sides[i]) >
                                                                   __builtin_popcount(sides[next])))
                next = i;
        place(fit, next, true);
        NSP_EACH (number, &fit->hulls_of[next]) {
            const struct hull *hull = hull_at(fit, *number);
            sides[hull->from] |= hull->from != next ? 1 : 0;
            sides[hull->to] |= hull->to != next ? 2 : 0;
        }
    }
}

/* Returns the least. */
static double find_slacks(struct fit *fit)
{
    double least_ns = INFINITY;
    NSP_EACH (hull, &fit->hulls) {
        hull->slack_ns = INFINITY;
        for (size_t i = hull->first; i < hull->first + hull->count; i++) {
            const struct nsp_precedence *point = &fit->points.items[i];
            hull->slack_ns = fmin(hull->slack_ns, fixed(fit, hull->to, point->received_ns) -
                                                      fixed(fit, hull->from, point->sent_ns));
        }
        least_ns = fmin(least_ns, hull->slack_ns);
    }
    return least_ns;
}

/* Each clock has been placed among the earlier ones alone. */
static void refine(struct fit *fit)
{
    double sweeps = fmin(SWEEP_BUDGET / (double)(fit->points.count + 1), MOST_SWEEPS);
    for (int sweep = 0; !sweep || (sweep < sweeps && find_slacks(fit) < fit->least_ns); sweep++)
        for (uint32_t clock = (uint32_t)fit->count; clock-- > 1;)
            place(fit, clock, false);
}

/* A clock could move until the slack along some chain from the first clock, or back to it, is used
 * up. Where lines do not fit, they are off by at least as much as they miss by. */
static void bound_errors(struct fit *fit)
{
    double missed_ns = fmax(-find_slacks(fit), 0);
    NSP_AUTO_FREE double *earlier = nsp_alloc(fit->count, sizeof *earlier);
    NSP_AUTO_FREE double *later = nsp_alloc(fit->count, sizeof *later);
    for (size_t i = 1; i < fit->count; i++)
        earlier[i] = later[i] = INFINITY;
    for (bool has_changed = true; has_changed;) {
        has_changed = false;
        NSP_EACH (hull, &fit->hulls) {
            double slack_ns = fabs(hull->slack_ns);
            has_changed |= earlier[hull->from] + slack_ns < earlier[hull->to] ||
                           later[hull->to] + slack_ns < later[hull->from];
            earlier[hull->to] = fmin(earlier[hull->to], earlier[hull->from] + slack_ns);
            later[hull->from] = fmin(later[hull->from], later[hull->to] + slack_ns);
        }
    }
    for (size_t i = 0; i < fit->count; i++) {
        fit->clocks[i].error_ns = i ? fmax(earlier[i], later[i]) + missed_ns : 0;
        fit->clocks[i].is_aligned = fit->hulls_of[i].count;
    }
}

static int by_clock_and_arrival(const void *left, const void *right)
{
    const struct nsp_precedence *a = left, *b = right;
    return a->to != b->to ? NSP_COMPARE(a->to, b->to) : NSP_COMPARE(a->received_ns, b->received_ns);
}

static void jump_if_early(struct fit *fit, const struct nsp_precedence *point)
{
    struct nsp_clock_fix *fix = &fit->clocks[point->to].fix;
    double early_ns = fixed(fit, point->from, point->sent_ns) + fit->least_ns -
                      fixed(fit, point->to, point->received_ns);
    if (early_ns <= 0)
        return;
    double total_ns = early_ns + (fix->jumps.count ? NSP_LAST(&fix->jumps).total_ns : 0);
    NSP_PUSH(&fix->jumps, {point->received_ns - fit->least_ns, total_ns});
}

/* A receive is taken up once the sender's clock has had all its jumps until the send. Returns how
 * many could not be, as they wait for each other. */
static size_t add_jumps(struct fit *fit, struct nsp_precedences *all)
{
    NSP_SORT(all, by_clock_and_arrival);
    NSP_AUTO_FREE struct {
        const struct nsp_precedence *next, *end;
    } *queues = nsp_alloc(fit->count, sizeof *queues);
    NSP_EACH (point, all) {
        queues[point->to].next = queues[point->to].next ? queues[point->to].next : point;
        queues[point->to].end = point + 1;
    }
    size_t contradictions = 0;
    /* A chain of clocks, each of which waits for the next. */
    NSP_AUTO_VECTOR struct NSP_VECTOR(uint32_t) chain = {0};
    NSP_AUTO_FREE bool *is_chained = nsp_alloc(fit->count, sizeof *is_chained);
    for (uint32_t first = 0; first < fit->count; first++) {
        while (chain.count || queues[first].next != queues[first].end) {
            if (!chain.count)
                NSP_PUSH(&chain, first);
            uint32_t clock = NSP_LAST(&chain);
            is_chained[clock] = true;
            const struct nsp_precedence *point = queues[clock].next;
            const struct nsp_precedence *before = queues[point->from].next;
            bool must_wait =
                before != queues[point->from].end && before->received_ns <= point->sent_ns;
            if (must_wait && !is_chained[point->from]) {
                NSP_PUSH(&chain, point->from);
                continue;
            }
            if (must_wait)
                contradictions++;
            else
                jump_if_early(fit, point);
            queues[clock].next++;
            is_chained[clock] = false;
            chain.count--;
        }
    }
    return contradictions;
}

size_t nsp_clocks_fit(struct nsp_joined_clock *clocks, size_t count,
                      struct nsp_precedences *precedences, double least_ns)
{
    struct fit fit = {.clocks = clocks,
                      .count = count,
                      .least_ns = least_ns,
                      .hulls_of = nsp_alloc(count, sizeof *fit.hulls_of),
                      .is_placed = nsp_alloc(count, sizeof *fit.is_placed)};
    find_hulls(&fit, precedences);
    place_all(&fit);
    refine(&fit);
    bound_errors(&fit);
    /* Less than a part in a million is rounding. */
    size_t contradictions =
        find_slacks(&fit) < 0.999999 * least_ns ? add_jumps(&fit, precedences) : 0;
    for (size_t i = 0; i < count; i++)
        NSP_RELEASE(&fit.hulls_of[i]);
    free(fit.hulls_of);
    free(fit.is_placed);
    NSP_RELEASE(&fit.points);
    NSP_RELEASE(&fit.hulls);
    NSP_RELEASE(&fit.floors);
    NSP_RELEASE(&fit.ceilings);
    return contradictions;
}
