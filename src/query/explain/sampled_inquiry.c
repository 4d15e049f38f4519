#include "query/explain/sampled_inquiry.h"

#include <math.h>

/* What finding and reading a stretch of a call takes, in events that are read. */
#define STRETCH_COST (4.0 * NSP_STRETCH_EVENTS)

/* Sums over the calls that were drawn from a group. */
struct drawing {
    double drawn;
    double sure, sure_extra_ns;     /* Those that were sure to be. */
    double chancy, chancy_extra_ns; /* The others, each divided by its chance. */
    struct nsp_weight scale; /* What makes the latter stand for just the rest of the group. */
};

/* Takes each call into the sample of values about as often as its weight says, and no more calls
 * than the weights leave evidence for. */
struct resampler {
    double weights, squares, taken;
};

struct hearing {
    struct nsp_inquiry *inquiry;
    struct nsp_census_subject *subject;
    struct nsp_specimen_reader *reader;
    double most_events;
    struct nsp_ledger ledger;
    struct drawing drawings[NSP_COHORTS];
};

static enum nsp_cohort cohort_of(const struct hearing *hearing, const struct nsp_specimen *call)
{
    return nsp_cohort_of(&hearing->inquiry->cohorts,
                         nsp_steps_of_cost(call->cost, hearing->ledger.times));
}

static double ns_of(const struct hearing *hearing, const struct nsp_specimen *call)
{
    return nsp_cost_duration_ns(call->cost, hearing->ledger.times,
                                hearing->inquiry->trace->whole->step_ns);
}

static double sum_ns(const struct hearing *hearing, const struct nsp_census_group *group)
{
    return (double)group->fractions / NSP_STEP_FRACTIONS * hearing->inquiry->trace->whole->step_ns;
}

static void add_drawn(struct hearing *hearing, const struct nsp_specimen *call)
{
    struct drawing *drawing = &hearing->drawings[cohort_of(hearing, call)];
    double extra_ns = fmax(ns_of(hearing, call) - hearing->inquiry->explanation->typical_ns, 0);
    drawing->drawn++;
    *(call->chance < 1 ? &drawing->chancy : &drawing->sure) += 1 / call->chance;
    *(call->chance < 1 ? &drawing->chancy_extra_ns : &drawing->sure_extra_ns) +=
        extra_ns / call->chance;
}

static void weigh_group(struct hearing *hearing, enum nsp_cohort which,
                        struct nsp_census_group *group)
{
    struct drawing *drawing = &hearing->drawings[which];
    if (drawing->chancy <= 0 && group->spare.events) {
        NSP_PUSH(&hearing->subject->drawn, group->spare);
        add_drawn(hearing, &group->spare);
        group->spare.packed = NULL;
    }
    double count = (double)group->count;
    double extra_ns = sum_ns(hearing, group) - count * hearing->inquiry->explanation->typical_ns;
    if (drawing->chancy > 0)
        drawing->scale.count = fmax(count - drawing->sure, 1) / drawing->chancy;
    if (drawing->chancy_extra_ns > 0)
        drawing->scale.time = fmax(extra_ns - drawing->sure_extra_ns, 0) / drawing->chancy_extra_ns;
}

static struct nsp_weight weight_of(const struct hearing *hearing, const struct nsp_specimen *call)
{
    struct nsp_weight scale = hearing->drawings[cohort_of(hearing, call)].scale;
    return call->chance < 1
               ? (struct nsp_weight){scale.count / call->chance, scale.time / call->chance}
               : NSP_ITSELF_ALONE;
}

static size_t resample(struct resampler *resampler, double weight)
{
    double before = floor(resampler->taken);
    resampler->taken += weight * resampler->weights / resampler->squares;
    double due = floor(resampler->taken) - before;
    return due > 0 ? (size_t)due : 0; /* It is NaN if no call has any weight. */
}

static bool read_call(struct hearing *hearing, const struct nsp_specimen *call)
{
    double stretches = fmax(hearing->most_events / STRETCH_COST, 2);
    if ((double)call->events <= (stretches + 1) * STRETCH_COST)
        return nsp_specimen_read(hearing->reader, call, &hearing->ledger);
    hearing->inquiry->explanation->partly_read++;
    return nsp_specimen_read_parts(hearing->reader, call, (size_t)stretches, &hearing->ledger);
}

static void hear(struct hearing *hearing, bool slow)
{
    struct resampler resampler = {.taken = 0.5};
    NSP_EACH (call, &hearing->subject->drawn)
        if ((cohort_of(hearing, call) == NSP_SLOW) == slow) {
            double weight = weight_of(hearing, call).count;
            resampler.weights += weight;
            resampler.squares += weight * weight;
        }
    const struct nsp_instance *instance = &hearing->ledger.instance;
    NSP_EACH (call, &hearing->subject->drawn) {
        if ((cohort_of(hearing, call) == NSP_SLOW) != slow ||
            (cohort_of(hearing, call) == NSP_NEITHER && !hearing->subject->has_values) ||
            !read_call(hearing, call))
            continue;
        /* Read from its start, a call that crosses pieces may come out a step different. */
        hearing->ledger.instance.steps = nsp_steps_of_cost(call->cost, hearing->ledger.times);
        struct nsp_weight weight = weight_of(hearing, call);
        size_t value_samples = resample(&resampler, weight.count);
        if (slow) {
            nsp_inquiry_count_slow(hearing->inquiry, nsp_worst_case_of(instance));
            nsp_inquiry_judge(hearing->inquiry, instance, weight, value_samples);
        } else {
            nsp_inquiry_take_other(hearing->inquiry, instance, weight.count, value_samples);
        }
    }
}

static void take_slow_from_census(const struct hearing *hearing)
{
    struct nsp_inquiry *inquiry = hearing->inquiry;
    const struct nsp_specimen *call = &hearing->subject->slowest;
    double step_ns = inquiry->trace->whole->step_ns;
    inquiry->slow = hearing->subject->slow.count;
    inquiry->slow_ns = sum_ns(hearing, &hearing->subject->slow);
    inquiry->explanation->slowest = (struct nsp_worst_case){
        .stretch = {call->thread, nsp_ns_of_steps(call->start_step, step_ns),
                    nsp_ns_of_steps(call->end_step, step_ns)},
        .last_thread = call->thread,
        .duration_ns = nsp_ns_of_steps(1, ns_of(hearing, call)),
        .events = call->events / 2};
}

static void take_typical_from_census(const struct hearing *hearing)
{
    hearing->inquiry->typical = hearing->subject->typical.count;
    hearing->inquiry->typical_ns = sum_ns(hearing, &hearing->subject->typical);
}

bool nsp_inquire_of_sample(struct nsp_inquiry *inquiry, struct nsp_census_subject *subject,
                           struct nsp_specimen_reader *reader, double most_events)
{
    struct nsp_explanation *explanation = inquiry->explanation;
    struct hearing hearing = {.inquiry = inquiry,
                              .subject = subject,
                              .reader = reader,
                              .most_events = most_events,
                              .ledger = {.catalog = inquiry->trace->whole->catalog,
                                         .places = &inquiry->places,
                                         .times = inquiry->question->times},
                              .drawings[NSP_NEITHER].scale = NSP_ITSELF_ALONE};
    explanation->incomplete = subject->incomplete;
    take_slow_from_census(&hearing);
    take_typical_from_census(&hearing);
    if (!nsp_inquiry_sum_up(inquiry))
        return false;
    NSP_EACH (call, &subject->drawn)
        add_drawn(&hearing, call);
    weigh_group(&hearing, NSP_SLOW, &subject->slow);
    weigh_group(&hearing, NSP_TYPICAL, &subject->typical);

    /* Of a group that is read whole, the figures are then rounded just as nsp_explain's are. */
    inquiry->typical = 0;
    inquiry->typical_ns = 0;
    hear(&hearing, false);
    explanation->typical_read = inquiry->typical;
    if (inquiry->typical < subject->typical.count)
        take_typical_from_census(&hearing);
    nsp_inquiry_sum_up(inquiry);
    inquiry->slow = 0;
    inquiry->slow_ns = 0;
    hear(&hearing, true);
    explanation->slow_read = inquiry->slow;
    if (inquiry->slow < subject->slow.count)
        take_slow_from_census(&hearing);
    nsp_ledger_deinit(&hearing.ledger);
    explanation->is_sampled = explanation->partly_read || explanation->slow_read < inquiry->slow ||
                              explanation->typical_read < inquiry->typical;
    return nsp_inquiry_sum_up(inquiry);
}
