#include "query/comparison.h"

const struct nsp_trace_function *nsp_subject_function(const struct nsp_comparison *comparison,
                                                      const struct nsp_compared *subject)
{
    const struct nsp_catalog *catalog = comparison->traces[subject->side]->whole->catalog;
    return subject->function == NSP_FOLDED ? NULL : &catalog->functions.items[subject->function];
}

/* A function's clones, apart from the parts that were split from them. */
struct clones {
    struct nsp_observation seen;
    struct nsp_histogram durations;
};

/* A part is mostly called by the rest of its function, so only their self times add up. */
static struct nsp_observation join(const struct clones *wholes, const struct clones *parts,
                                   double step_ns)
{
    bool by_parts = !wholes->seen.present || parts->seen.parts[NSP_PART_TOTAL].wall_ns >
                                                 wholes->seen.parts[NSP_PART_TOTAL].wall_ns;
    const struct clones *greater = by_parts ? parts : wholes, *lesser = by_parts ? wholes : parts;
    struct nsp_observation seen = greater->seen;
    seen.calls = NSP_MAX(seen.calls, lesser->seen.calls);
    seen.shape = nsp_shape_of(&greater->durations, step_ns);
    nsp_timing_add(&seen.parts[NSP_PART_SELF], &lesser->seen.parts[NSP_PART_SELF]);
    return seen;
}

static void observe_functions(struct nsp_comparison *comparison, enum nsp_side side)
{
    const struct nsp_trace *trace = comparison->traces[side];
    struct nsp_pairing *pairing = &comparison->functions;
    NSP_AUTO_VECTOR struct nsp_function_rows rows = nsp_trace_functions(trace, comparison->times);
    NSP_AUTO_FREE struct clones *clones = nsp_alloc(2 * pairing->count, sizeof *clones);
    size_t memory = 0;
    NSP_EACH (row, &rows) {
        size_t number = comparison->counterparts.numbers[side][row->function];
        bool is_part = nsp_is_split_off(&trace->whole->catalog->functions.items[row->function]);
        struct clones *own = &clones[2 * number + is_part];
        nsp_observation_add(&own->seen, &row->figures);
        nsp_histogram_merge(&own->durations, row->durations, &memory);
    }
    for (size_t i = 0; i < pairing->count; i++) {
        pairing->pairs[i].sides[side] =
            join(&clones[2 * i], &clones[2 * i + 1], trace->whole->step_ns);
        nsp_histogram_deinit(&clones[2 * i].durations);
        nsp_histogram_deinit(&clones[2 * i + 1].durations);
    }
}

static void name_subjects(struct nsp_comparison *comparison)
{
    struct nsp_pairing *pairing = &comparison->functions;
    NSP_AUTO_FREE bool *in_old = nsp_alloc(pairing->count, sizeof *in_old);
    for (enum nsp_side side = 0; side < NSP_SIDES; side++) {
        const struct nsp_catalog *catalog = comparison->traces[side]->whole->catalog;
        for (uint32_t i = 0; i < catalog->functions.count; i++) {
            uint32_t number = comparison->counterparts.numbers[side][i];
            pairing->pairs[number].ran_in_both |= side == NSP_NEW && in_old[number];
            in_old[number] |= side == NSP_OLD;
            pairing->subjects[number] = (struct nsp_compared){.function = i,
                                                              .side = side,
                                                              .parent = NSP_NO_PARENT,
                                                              .chosen = !comparison->chooses};
            pairing->pairs[number].unpatched |= catalog->functions.items[i].unpatched_step != 0;
            pairing->pairs[number].unmatched =
                pairing->pairs[number].unpatched ||
                nsp_is_unmatchable(catalog, i, comparison->traces[!side]->whole->catalog);
        }
    }
}

/* Fails unless the glob matches in some trace. */
static struct nsp_error *choose(struct nsp_comparison *comparison, const char *glob)
{
    NSP_CLEANUP(nsp_globs_deinit) struct nsp_globs one = {0};
    NSP_TRY(nsp_globs_add(&one, glob));
    struct nsp_error *misses[NSP_SIDES];
    for (size_t side = 0; side < NSP_SIDES; side++) {
        NSP_AUTO_FREE bool *matches = NULL;
        misses[side] = nsp_trace_match(comparison->traces[side], "-f", &one, &matches);
        for (size_t i = 0; i < comparison->traces[side]->whole->catalog->functions.count; i++)
            comparison->functions.subjects[comparison->counterparts.numbers[side][i]].chosen |=
                matches[i];
    }
    bool nowhere = misses[NSP_OLD] && misses[NSP_NEW];
    nsp_error_destroy(misses[NSP_OLD]);
    if (nowhere)
        return misses[NSP_NEW];
    nsp_error_destroy(misses[NSP_NEW]);
    return NULL;
}

static bool is_sampled(const struct nsp_trace *trace)
{
    const struct nsp_catalog *catalog = trace->whole->catalog;
    bool from_timeline = trace->basis == NSP_BASIS_TIMELINE || !catalog->finished;
    return nsp_trace_is_cut(trace) || trace->focus.sieve.least_steps ||
           (from_timeline && catalog->omitted.min_ns);
}

static struct nsp_error *check_filter(const struct nsp_trace *old, const struct nsp_trace *new)
{
    if (!new->filter_text || old->summary.calls || old->summary.traced_ns > 0 ||
        new->summary.calls || new->summary.traced_ns > 0 || old->summary.instructions ||
        new->summary.instructions)
        return NULL;
    const struct nsp_strings *reasons = &new->focus.warnings;
    return nsp_error_create("%s leaves nothing of either trace%s%s", new->filter_text,
                            reasons->count ? ": " : "", reasons->count ? reasons->items[0] : "");
}

/* By their time, so that the rates may differ. */
static struct nsp_error *weigh_samples(struct nsp_comparison *comparison)
{
    for (size_t side = 0; side < NSP_SIDES; side++) {
        struct nsp_trace *own = comparison->traces[side], *other = comparison->traces[!side];
        const struct nsp_sampling *sampling = &own->whole->catalog->sampling;
        if (!own->summary.of_samples)
            continue;
        if (!other->summary.of_samples)
            return nsp_error_create(
                "%s holds only samples, and %s holds calls; %s", own->path, other->path,
                other->whole->catalog->has_samples ? "--samples compares their samples"
                                                   : "record both the same way");
        if (!sampling->period_ns)
            return nsp_error_create("the samples of %s are of %s, and stand for no time to compare",
                                    own->path, sampling->event);
        if (sampling->off_cpu && !other->whole->catalog->sampling.off_cpu)
            return nsp_error_create(
                "%s was recorded with --off-cpu and %s was not; record both the same way",
                own->path, other->path);
        own->summary.by_samples = false;
        comparison->conditions.periods_ns[side] = (double)sampling->period_ns;
    }
    return NULL;
}

struct nsp_error *nsp_comparison_init(struct nsp_comparison *comparison, struct nsp_trace *old,
                                      struct nsp_trace *new, struct nsp_globs *chosen,
                                      enum nsp_times times)
{
    const struct nsp_catalog *catalogs[] = {old->whole->catalog, new->whole->catalog};
    *comparison = (struct nsp_comparison){
        .traces = {old, new},
        .times = times,
        .conditions = {.knows_off_cpu = old->summary.knows_off_cpu && new->summary.knows_off_cpu,
                       .concurrent = old->whole->threads.count > 1 || new->whole->threads.count > 1,
                       .sampled = !new->summary.by_instructions && !new->summary.of_samples &&
                                  (is_sampled(old) || is_sampled(new)),
                       .cut = nsp_trace_is_cut(old) || nsp_trace_is_cut(new),
                       .exact = new->summary.by_instructions},
        .counterparts = nsp_counterparts_find(catalogs),
        .chooses = chosen->count,
    };
    struct nsp_pairing *pairing = &comparison->functions;
    *pairing = nsp_pairing_create(comparison->counterparts.count);
    if (!old->flow_functions != !new->flow_functions)
        return nsp_error_create(
            "%s is an instruction trace and %s is not; record both the same way",
            (old->flow_functions ? old : new)->path, (old->flow_functions ? new : old)->path);
    NSP_TRY(weigh_samples(comparison));
    NSP_TRY(check_filter(old, new));
    name_subjects(comparison);
    NSP_EACH (glob, chosen)
        NSP_TRY(choose(comparison, glob->text));
    observe_functions(comparison, NSP_OLD);
    observe_functions(comparison, NSP_NEW);
    comparison->drift = nsp_judge(pairing->pairs, pairing->count, comparison->conditions);
    if (nsp_compares_samples(&comparison->conditions))
        comparison->on_cpu =
            nsp_judge_all_samples(pairing->pairs, pairing->count, comparison->conditions);
    for (size_t i = 0; i < pairing->count; i++) {
        const struct nsp_pair *pair = &pairing->pairs[i];
        double *sums =
            nsp_is_in_whole(comparison, pair) ? comparison->whole_ns : comparison->waits_ns;
        for (size_t side = 0; side < NSP_SIDES; side++)
            sums[side] += pair->changes[NSP_PART_SELF].ns[side];
    }
    return NULL;
}

void nsp_comparison_deinit(struct nsp_comparison *comparison)
{
    nsp_counterparts_deinit(&comparison->counterparts);
    nsp_pairing_deinit(&comparison->functions);
}

struct nsp_pairing nsp_pairing_create(size_t count)
{
    return (struct nsp_pairing){nsp_alloc(count, sizeof(struct nsp_pair)),
                                nsp_alloc(count, sizeof(struct nsp_compared)), count};
}

void nsp_pairing_deinit(struct nsp_pairing *pairing)
{
    free(pairing->pairs);
    free(pairing->subjects);
}
