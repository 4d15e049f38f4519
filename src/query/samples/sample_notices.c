#include "query/samples/samples.h"
#include "text/text.h"
#include "text/units.h"

#define NOTABLE_TRUNCATION 0.1 /* Of the samples. */

static void add_losses(struct nsp_notices *notices, const struct nsp_trace *trace)
{
    const struct nsp_sample_losses *losses = &trace->whole->catalog->sample_losses;
    const struct nsp_sample_set *set = &trace->samples->set;
    double count = (double)set->count;
    if (losses->lost &&
        trace->whole->catalog->sampling.off_cpu) /* The kernel counts both as one. */
        nsp_notices_add(notices, "lost_samples", NSP_WARNING,
                        "Lost %s record%s of samples or of the starts and ends of waits, so the "
                        "code that ran or waited then counts for too little.",
                        nsp_format_count(losses->lost).text, nsp_plural(losses->lost));
    else if (losses->lost)
        nsp_notices_add(notices, "lost_samples", NSP_WARNING,
                        "Lost %s sample%s (%s), so the code that ran then counts for too little.",
                        nsp_format_count(losses->lost).text, nsp_plural(losses->lost),
                        nsp_format_share((double)losses->lost, count + (double)losses->lost).text);
    if (losses->throttles)
        nsp_notices_add(notices, "throttled", NSP_WARNING,
                        "The kernel throttled the sampling %s time%s%s%s, so the code that ran "
                        "then counts for too little. A lower rate avoids that.",
                        nsp_format_count(losses->throttles).text, nsp_plural(losses->throttles),
                        losses->throttled_ns ? ", for " : "",
                        losses->throttled_ns ? nsp_format_time((double)losses->throttled_ns).text
                                             : "");
    if (set->truncated)
        nsp_notices_add(notices, "truncated", (double)set->truncated > NOTABLE_TRUNCATION * count,
                        "%s stack%s (%s) %s truncated, and shown beneath (missing callers). The "
                        "totals of those callers are too low.",
                        nsp_format_count(set->truncated).text, nsp_plural(set->truncated),
                        nsp_format_share((double)set->truncated, count).text,
                        set->truncated == 1 ? "is" : "are");
    bool needs_times = nsp_focus_is_timed(&trace->focus) || trace->sample_flags & NSP_SAMPLES_TIMED;
    if (set->untimed && needs_times)
        nsp_notices_add(notices, "timeline_stopped", NSP_WARNING,
                        "%s sample%s (%s) kept no time (record --max-size or --profile), and %s "
                        "missing here.",
                        nsp_format_count(set->untimed).text, nsp_plural(set->untimed),
                        nsp_format_share((double)set->untimed, count).text,
                        set->untimed == 1 ? "is" : "are");
}

static void add_method(struct nsp_notices *notices, const struct nsp_trace *trace)
{
    const struct nsp_sampling *sampling = &trace->whole->catalog->sampling;
    const struct nsp_summary *summary = trace->samples->summary;
    NSP_AUTO_FREE char *each =
        sampling->period_ns ? nsp_format("A sample (%s) stands for %s on a CPU", sampling->event,
                                         nsp_format_time((double)sampling->period_ns).text)
                            : nsp_format("The samples are of %s, and not of time", sampling->event);
    nsp_notices_add(
        notices, "sampling", NSP_REMARK,
        "%s%s. A count of N has a sampling error of about 2*sqrt(N), at 95%% "
        "confidence.%s",
        each, sampling->off_cpu ? ", or for one whole wait" : "",
        sampling->period_ns
            ? " Interrupts come late, so the shares of a tight loop's lines are estimates."
            : "");
    if (summary->folded_paths)
        nsp_notices_add(notices, "paths_folded", NSP_REMARK,
                        "The call tree outgrew its budget, so its rarest paths are folded. Figures "
                        "by function stay exact.");
}

void nsp_add_sample_notices(struct nsp_notices *notices, const struct nsp_trace *trace)
{
    const struct nsp_summary *whole = trace->whole;
    bool shows = trace->summary.of_samples;
    if (trace->samples) {
        add_losses(notices, trace);
        if (shows && !trace->summary.samples)
            nsp_notices_add(notices, "empty", NSP_REMARK, "%s",
                            whole->samples ? "No sample passes the filter."
                                           : "The trace is empty: it holds no samples.");
        else
            add_method(notices, trace);
    }
    if (shows && whole->calls)
        nsp_notices_add(notices, "sources", NSP_REMARK,
                        "These figures are of samples. The trace holds %s traced call%s too, which "
                        "report shows without --samples.",
                        nsp_format_count(whole->calls).text,
                        whole->calls == 1 ? " or probe hit" : "s and probe hits");
    else if (!shows && trace->sample_flags & NSP_SAMPLES_ACCEPTED)
        nsp_notices_add(
            notices, "sources", NSP_REMARK,
            "The trace holds both calls and samples; --samples shows only the latter%s.",
            trace->samples && trace->focus.sieve.least_steps ? ", which --min-time does not filter"
                                                             : "");
}
