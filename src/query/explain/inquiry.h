/* From instances to causes: the steps of an explanation that do not depend on how its instances are
 * found. They come in the order in which they are declared. */
#pragma once

#include "query/explain/explanation.h"

/* Set the first four, and zero the rest. */
struct nsp_inquiry {
    struct nsp_trace *trace;
    const struct nsp_question *question;
    struct nsp_explanation *explanation;
    struct nsp_cohorts cohorts;

    struct nsp_places places;
    struct nsp_jury *jury;
    struct nsp_value_samples *samples;
    uint64_t slow, typical;
    double slow_ns, typical_ns; /* Sums. */
};

/* Whether cohorts that were made of the stored durations will do, when the timeline has yielded
 * `seen` instances. For a thinned timeline they alone know the short calls. */
static inline bool nsp_stored_cohorts_hold(const struct nsp_trace *trace,
                                           const struct nsp_cohorts *cohorts, uint64_t seen)
{
    return cohorts->instances && !trace->filter_text &&
           (trace->whole->catalog->omitted.min_ns || seen == cohorts->instances);
}

/* Forgets the instances so far. */
void nsp_inquiry_begin(struct nsp_inquiry *inquiry);

/* One that is not slow stands for `count` of them. Its values go `value_samples` times into the
 * sample of values. */
void nsp_inquiry_take_other(struct nsp_inquiry *inquiry, const struct nsp_instance *instance,
                            double count, size_t value_samples);
void nsp_inquiry_count_slow(struct nsp_inquiry *inquiry, struct nsp_worst_case instance);

/* Sets the explanation's figures and verdict. Returns whether there is anything to judge. */
bool nsp_inquiry_sum_up(const struct nsp_inquiry *inquiry);

void nsp_inquiry_judge(struct nsp_inquiry *inquiry, const struct nsp_instance *slow,
                       struct nsp_weight weight, size_t value_samples);

/* Sets the causes, all but their locks, and the values. It adds to the trace's names. */
void nsp_inquiry_conclude(const struct nsp_inquiry *inquiry);

void nsp_inquiry_deinit(struct nsp_inquiry *inquiry);
