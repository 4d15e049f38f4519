#include "query/explain/draws.h"

#include "query/explain/explanation.h"

/* A bin that lies only partly in the cohort is taken to be evenly filled. */
static struct nsp_census_group sum_bins(const struct nsp_bins *bins,
                                        const struct nsp_cohorts *cohorts, enum nsp_cohort which)
{
    struct nsp_step_range range = nsp_cohort_range(cohorts, which);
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
    struct nsp_census_group slow = sum_bins(&bins, cohorts, NSP_SLOW);
    struct nsp_census_group typical = sum_bins(&bins, cohorts, NSP_TYPICAL);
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

static bool could_be_spare(const struct nsp_specimen *call, const struct nsp_cohorts *cohorts,
                           enum nsp_cohort which, enum nsp_times times)
{
    return call->events && call->chance < 1 &&
           nsp_cohort_of(cohorts, nsp_steps_of_cost(call->cost, times)) == which;
}

static void make_do(struct nsp_census_subject *subject, enum nsp_cohort which, enum nsp_times times)
{
    const struct nsp_cohorts *cohorts = &subject->cohorts;
    struct nsp_census_group *group = which == NSP_SLOW ? &subject->slow : &subject->typical;
    NSP_AUTO_VECTOR struct nsp_bins bins = nsp_histogram_bins(&subject->durations, NSP_FINEST_BINS);
    struct nsp_specimen spare = group->spare;
    *group = sum_bins(&bins, cohorts, which);
    group->spare = spare;
    /* Only a bucket's very first is the same however many CPUs there were. */
    bool is_taken[NSP_BUCKETS] = {0};
    NSP_EACH (call, &subject->firsts) {
        bool *taken = &is_taken[nsp_histogram_bucket(nsp_steps_of_cost(call->cost, times))];
        if (!*taken && !could_be_spare(&spare, cohorts, which, times) &&
            could_be_spare(call, cohorts, which, times))
            group->spare = *call; /* The latest is least likely to have run cold. */
        *taken = true;
    }
    if (group->spare.packed != spare.packed)
        free(spare.packed);
    if (!could_be_spare(&group->spare, cohorts, which, times))
        group->spare.events = 0;
}

void nsp_draws_make_do(struct nsp_census_subject *subject, enum nsp_times times)
{
    make_do(subject, NSP_SLOW, times);
    make_do(subject, NSP_TYPICAL, times);
}
