#include "query/explain/draws.h"

#include "query/explain/explanation.h"

/* Steps from `first` up to `end`. */
struct range {
    uint64_t first, end;
};

static struct range slow_range(const struct nsp_cohorts *cohorts)
{
    return (struct range){cohorts->slow, UINT64_MAX};
}

static struct range typical_range(const struct nsp_cohorts *cohorts)
{
    return (struct range){cohorts->low, NSP_MIN(cohorts->high, cohorts->slow)};
}

/* A bin that the range divides is taken to be evenly filled. */
static struct nsp_census_group sum_bins(const struct nsp_bins *bins, struct range range)
{
    struct nsp_census_group group = {0};
    NSP_EACH (bin, bins) {
        uint64_t first = NSP_MAX(bin->first, range.first), end = NSP_MIN(bin->end, range.end);
        if (first >= end)
            continue;
        double share = (double)(end - first) / (double)(bin->end - bin->first);
        uint64_t count = nsp_ns_of_steps(bin->count, share);
        group.count += count;
        group.fractions +=
            nsp_ns_of_steps(count, bin->sum / (double)bin->count * NSP_STEP_FRACTIONS);
    }
    return group;
}

void nsp_draws_plan(struct nsp_census_subject *subject, double coverage, double events,
                    double draws)
{
    const struct nsp_cohorts *cohorts = &subject->cohorts;
    subject->cohorts = nsp_cohorts_of(&subject->durations, NSP_DEFAULT_PERCENTILE, 0);
    NSP_AUTO_VECTOR struct nsp_bins bins = nsp_histogram_bins(&subject->durations, NSP_FINEST_BINS);
    struct nsp_census_group slow = sum_bins(&bins, slow_range(cohorts));
    struct nsp_census_group typical = sum_bins(&bins, typical_range(cohorts));
    subject->share_of_step =
        coverage * NSP_STEP_FRACTIONS / (double)NSP_MAX(slow.fractions, NSP_STEP_FRACTIONS);
    subject->slow_share = coverage / (double)NSP_MAX(slow.count, 1);
    subject->other_share = coverage / (double)NSP_MAX(typical.count, 1);
    bool has_tail =
        cohorts->instances >= NSP_FEWEST_INSTANCES && NSP_LAST(&bins).end > cohorts->slow;
    subject->events = has_tail || subject->wants_firsts ? events : 0;
    subject->draws = has_tail || subject->wants_firsts ? draws : 0;
    nsp_census_forget(subject);
    if (!subject->counts_all)
        subject->typical = typical;
}

bool nsp_draws_regroup(struct nsp_census_subject *subject)
{
    struct nsp_cohorts was = subject->cohorts;
    struct nsp_cohorts *now = &subject->cohorts;
    *now = nsp_cohorts_of(&subject->durations, NSP_DEFAULT_PERCENTILE, 0);
    return now->instances >= NSP_FEWEST_INSTANCES &&
           (now->slow != was.slow || now->low != was.low || now->high != was.high ||
            2 * now->instances < was.instances);
}

static bool could_be_spare(const struct nsp_specimen *call, struct range range,
                           enum nsp_times times)
{
    uint64_t steps = nsp_steps_of_cost(call->cost, times);
    return call->events && call->chance < 1 && steps >= range.first && steps < range.end;
}

static void make_do(const struct nsp_census_subject *subject, struct nsp_census_group *group,
                    struct range range, enum nsp_times times)
{
    NSP_AUTO_VECTOR struct nsp_bins bins = nsp_histogram_bins(&subject->durations, NSP_FINEST_BINS);
    struct nsp_specimen spare = group->spare;
    *group = sum_bins(&bins, range);
    group->spare = spare;
    /* Only a bucket's very first is the same however many CPUs there were. */
    bool is_taken[NSP_BUCKETS] = {0};
    NSP_EACH (call, &subject->firsts) {
        bool *taken = &is_taken[nsp_histogram_bucket(nsp_steps_of_cost(call->cost, times))];
        if (!*taken && !could_be_spare(&spare, range, times) && could_be_spare(call, range, times))
            group->spare = *call; /* The latest is least likely to have run cold. */
        *taken = true;
    }
    if (group->spare.packed != spare.packed)
        free(spare.packed);
    if (!could_be_spare(&group->spare, range, times))
        group->spare.events = 0;
}

void nsp_draws_make_do(struct nsp_census_subject *subject, enum nsp_times times)
{
    make_do(subject, &subject->slow, slow_range(&subject->cohorts), times);
    make_do(subject, &subject->typical, typical_range(&subject->cohorts), times);
}
