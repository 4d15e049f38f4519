#include "query/explain/explanation.h"

#include "query/explain/inquiry.h"

enum {
    MOST_HELD_BYTES = 48 << 20, /* Of slow instances. Past that, they take a pass of their own. */
    MOST_LOCKS_SOUGHT = 4,
};

/* What the passes over the timeline gather. */
struct reading {
    struct nsp_inquiry inquiry;
    struct nsp_histogram durations;
    struct NSP_VECTOR(struct nsp_instance) held; /* Slow ones, until the typical are known. */
    size_t held_bytes;
    uint64_t seen;
};

static void forget_instances(struct reading *reading)
{
    NSP_EACH (instance, &reading->held)
        nsp_instance_deinit(instance);
    NSP_RELEASE(&reading->held);
    nsp_histogram_deinit(&reading->durations);
    reading->held_bytes = reading->seen = 0;
}

static void end_reading(struct reading *reading)
{
    forget_instances(reading);
    nsp_inquiry_deinit(&reading->inquiry);
}

static struct nsp_cohorts divide(const struct nsp_inquiry *inquiry,
                                 const struct nsp_histogram *durations)
{
    return nsp_cohorts_of(durations, inquiry->question->percentile,
                          (double)inquiry->question->above_ns / inquiry->trace->whole->step_ns);
}

static struct nsp_cohorts divide_stored(const struct nsp_inquiry *inquiry)
{
    const struct nsp_subject *subject = &inquiry->explanation->subject;
    NSP_CLEANUP(nsp_histogram_deinit) struct nsp_histogram durations = {0};
    NSP_AUTO_VECTOR struct nsp_function_rows rows =
        nsp_summary_functions(inquiry->trace->whole, inquiry->question->times);
    NSP_EACH (row, &rows)
        if (subject->functions && subject->functions[row->function] && row->durations)
            nsp_histogram_merge(&durations, row->durations, &(size_t){0});
    return divide(inquiry, &durations);
}

static void count_instance(void *context, const struct nsp_instance *instance)
{
    struct reading *reading = context;
    reading->seen++;
    nsp_histogram_add(&reading->durations, instance->steps, &(size_t){0});
}

static void hold_slow(struct reading *reading, const struct nsp_instance *instance)
{
    nsp_inquiry_count_slow(&reading->inquiry, nsp_worst_case_of(instance));
    reading->held_bytes += sizeof *instance + instance->entries.count * sizeof(struct nsp_entry) +
                           instance->words.count * sizeof(uint64_t) +
                           instance->results.count * sizeof(struct nsp_datum);
    if (reading->held_bytes <= MOST_HELD_BYTES)
        NSP_PUSH(&reading->held, nsp_instance_copy(instance));
}

static void sort_instance(void *context, const struct nsp_instance *instance)
{
    struct reading *reading = context;
    count_instance(reading, instance);
    if (nsp_cohort_of(&reading->inquiry.cohorts, instance->steps) == NSP_SLOW)
        hold_slow(reading, instance);
    else
        nsp_inquiry_take_other(&reading->inquiry, instance, 1, 1);
}

static void judge_if_slow(void *context, const struct nsp_instance *instance)
{
    struct reading *reading = context;
    if (nsp_cohort_of(&reading->inquiry.cohorts, instance->steps) == NSP_SLOW)
        nsp_inquiry_judge(&reading->inquiry, instance, NSP_ITSELF_ALONE, 1);
}

static struct nsp_error *run_pass(struct reading *reading,
                                  void (*take)(void *, const struct nsp_instance *))
{
    struct nsp_inquiry *inquiry = &reading->inquiry;
    struct nsp_instance_walk walk = {.places = take == count_instance ? NULL : &inquiry->places,
                                     .times = inquiry->question->times,
                                     .take = take,
                                     .context = reading};
    NSP_TRY(nsp_walk_instances(inquiry->trace, &inquiry->explanation->subject, &walk));
    inquiry->explanation->incomplete = walk.incomplete;
    inquiry->explanation->warm_up = walk.warm_up;
    inquiry->explanation->rejected = walk.rejected;
    return NULL;
}

static struct nsp_error *sort_instances(struct reading *reading)
{
    forget_instances(reading);
    nsp_inquiry_begin(&reading->inquiry);
    return run_pass(reading, sort_instance);
}

/* The stored durations save a pass, unless they prove to be of other calls than the timeline
 * yields, as under recursion. */
static struct nsp_error *gather(struct reading *reading)
{
    struct nsp_inquiry *inquiry = &reading->inquiry;
    if (!inquiry->trace->filter_text && !inquiry->question->query->given)
        inquiry->cohorts = divide_stored(inquiry);
    NSP_TRY(inquiry->cohorts.instances ? sort_instances(reading)
                                       : run_pass(reading, count_instance));
    if (nsp_stored_cohorts_hold(inquiry->trace, &inquiry->cohorts, reading->seen))
        return NULL;
    inquiry->cohorts = divide(inquiry, &reading->durations);
    return inquiry->cohorts.instances ? sort_instances(reading) : NULL;
}

struct nsp_error *nsp_explanation_find_locks(struct nsp_explanation *explanation,
                                             struct nsp_trace *trace)
{
    size_t sought = 0;
    NSP_EACH (cause, &explanation->causes)
        if (cause->worst.wait.end_ns && nsp_may_take_lock(trace, cause->place.function) &&
            sought++ < MOST_LOCKS_SOUGHT)
            NSP_TRY(nsp_find_lock(trace, cause->worst.stretch.start_ns, cause->worst.wait,
                                  &cause->lock));
    return NULL;
}

struct nsp_error *nsp_explain(struct nsp_trace *trace, const struct nsp_question *question,
                              struct nsp_explanation *out)
{
    *out = (struct nsp_explanation){0};
    NSP_TRY(nsp_subject_init(&out->subject, trace, question->name, question->query));
    NSP_TRY(nsp_subject_keep_only(&out->subject, trace, &question->functions));
    out->from_ns =
        nsp_ns_of_steps(nsp_subject_allow_for_budget(&out->subject, trace), trace->whole->step_ns);
    NSP_CLEANUP(end_reading)
    struct reading reading = {
        .inquiry = {.trace = trace, .question = question, .explanation = out}};
    nsp_inquiry_begin(&reading.inquiry);
    NSP_TRY(gather(&reading));
    if (!nsp_inquiry_sum_up(&reading.inquiry))
        return NULL;
    if (reading.held_bytes > MOST_HELD_BYTES)
        NSP_TRY(run_pass(&reading, judge_if_slow));
    else
        NSP_EACH (instance, &reading.held)
            judge_if_slow(&reading, instance);
    nsp_inquiry_conclude(&reading.inquiry);
    return nsp_explanation_find_locks(out, trace);
}

void nsp_explanation_deinit(struct nsp_explanation *explanation)
{
    NSP_EACH (cause, &explanation->causes) {
        free(cause->name);
        free(cause->callers);
    }
    NSP_RELEASE(&explanation->causes);
    NSP_RELEASE(&explanation->telltales);
    nsp_subject_deinit(&explanation->subject);
}
