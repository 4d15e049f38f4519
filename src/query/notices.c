#include "query/notices.h"

#include "query/parallel/parallel_notices.h"
#include "query/samples/samples.h"
#include "text/text.h"
#include "text/units.h"

enum {
    MOST_NOTES = 5,
    MOST_REASONS = 4,
};

#define NOTABLE_DELAY 0.05 /* Of the duration. */

void nsp_notices_deinit(struct nsp_notices *notices)
{
    NSP_EACH (notice, notices)
        free((void *)notice->message);
    NSP_RELEASE(notices);
}

void nsp_notices_add(struct nsp_notices *notices, const char *kind, bool warning,
                     const char *format, ...)
{
    va_list args;
    va_start(args, format);
    NSP_PUSH(notices, {kind, nsp_vformat(format, args), warning});
    va_end(args);
}

static bool reads_timeline(const struct nsp_trace *trace)
{
    return trace->basis == NSP_BASIS_TIMELINE || trace->needs & NSP_NEED_TIMELINE;
}

static void add_unpatched(struct nsp_notices *notices, const struct nsp_summary *summary)
{
    uint64_t count = 0;
    uint64_t first = UINT64_MAX;
    NSP_EACH (function, &summary->catalog->functions)
        if (function->unpatched_step) {
            count++;
            first = NSP_MIN(first, function->unpatched_step);
        }
    if (count)
        nsp_notices_add(notices, "unpatched", NSP_WARNING,
                        "To keep to the budget, %s function%s unpatched, from %s on. Later calls "
                        "count as their callers' own time; `report --skipped` says which and when.",
                        nsp_format_count(count).text, count == 1 ? " was" : "s were",
                        nsp_format_time((double)first * summary->step_ns).text);
}

static void add_warnings(struct nsp_notices *notices, const struct nsp_trace *trace)
{
    const struct nsp_summary *summary = trace->whole;
    uint64_t lost = summary->catalog->lost_events;
    /* Samples have no figures that are stored apart. */
    bool is_said_below = trace->summary.of_samples && trace->damage && summary->catalog->finished;
    if (summary->state != NSP_TRACE_COMPLETE && !is_said_below)
        nsp_notices_add(notices, summary->state == NSP_TRACE_CUT_OFF ? "cut_off" : "corrupt",
                        NSP_WARNING, "%s", summary->damage);
    if (trace->damage)
        nsp_notices_add(notices, "corrupt", NSP_WARNING, "%s", trace->damage);
    NSP_EACH (warning, &summary->catalog->warnings)
        nsp_notices_add(notices, "incomplete", NSP_WARNING, "%s", *warning);
    if (trace->summary.of_samples)
        return;
    if (lost)
        nsp_notices_add(
            notices, "lost_events", NSP_WARNING, "Lost %s event%s, so some calls are missing%s.",
            nsp_format_count(lost).text, nsp_plural(lost),
            summary->catalog->gaps.count ? ", and those that were open then are cut short" : "");
    add_unpatched(notices, summary);
    if (!summary->catalog->clock.invariant)
        nsp_notices_add(
            notices, "clock", NSP_WARNING,
            "The CPU's clock is not invariant: times may be wrong where its speed changed.");
}

static void add_overhead(struct nsp_notices *notices, const struct nsp_trace *trace,
                         struct nsp_notice_style style)
{
    const struct nsp_summary *summary = &trace->summary;
    bool raw = style.raw;
    nsp_notices_add(
        notices, "overhead", NSP_REMARK,
        "Times %s an estimated %s %s%s of tracing overhead, %s of what was measured%s%s.",
        raw ? "include" : "exclude", nsp_format_time(summary->overhead_ns).text,
        style.unicode ? "±" : "+-", nsp_format_time(summary->overhead_error_ns).text,
        nsp_format_share(summary->overhead_ns, summary->traced_ns).text,
        trace->filter_text && trace->basis == NSP_BASIS_STORED ? " in the whole of these threads"
                                                               : "",
        raw ? "" : "; --raw leaves it in");
    if (!raw && summary->shared_delay_ns > NOTABLE_DELAY * summary->duration_ns)
        nsp_notices_add(
            notices, "shared_delay", NSP_REMARK,
            "Tracing delayed threads and processes by up to %s. A call that waited for one of them "
            "includes that delay, and its error bound allows for it.",
            nsp_format_time(summary->shared_delay_ns).text);
    if (!raw && summary->setup_delay_ns > NOTABLE_DELAY * summary->duration_ns)
        nsp_notices_add(notices, "shared_delay", NSP_REMARK,
                        "Tracing delayed the start and end of MPI by up to %s. The error bounds of "
                        "the calls that hold them allow for it.",
                        nsp_format_time(summary->setup_delay_ns).text);
}

static void add_pauses(struct nsp_notices *notices, const struct nsp_summary *summary)
{
    if (summary->paused_ns > 0)
        nsp_notices_add(notices, "paused", NSP_REMARK,
                        "Threads were paused for the recorder for %s in all. Elapsed time includes "
                        "that; calls' times do not.",
                        nsp_format_time(summary->paused_ns).text);
}

static void add_limits(struct nsp_notices *notices, const struct nsp_trace *trace)
{
    const struct nsp_summary *summary = &trace->summary;
    if (summary->timeline_stopped && reads_timeline(trace))
        nsp_notices_add(
            notices, "timeline_stopped", NSP_WARNING,
            "The timeline stopped after %s, at the size limit (record --max-size), so later calls "
            "are missing here.",
            nsp_format_time(summary->timeline_stopped_ns).text);
    else if (summary->timeline_stopped)
        nsp_notices_add(
            notices, "timeline_stopped", NSP_REMARK,
            "The timeline stopped after %s, at the size limit (record --max-size). Calls and times "
            "still cover the whole run.",
            nsp_format_time(summary->timeline_stopped_ns).text);
    if ((summary->folded_paths || summary->folded_calls) && trace->needs != NSP_NEED_TIMELINE)
        nsp_notices_add(
            notices, "paths_folded", NSP_REMARK,
            "The call tree outgrew its budget, so rare paths with %s call%s are folded. Figures by "
            "function stay exact.",
            nsp_format_count(summary->folded_calls).text, nsp_plural(summary->folded_calls));
    if (summary->catalog->attached_pid)
        nsp_notices_add(
            notices, "attached", NSP_REMARK,
            "The process was attached while it ran. Calls that had begun are missing, so "
            "their callees are roots.");
    if (summary->unseen_ends)
        nsp_notices_add(
            notices, "unseen_ends", NSP_REMARK,
            "%s call%s ended unseen, by a throw, a kill or a jump to untraced code; the error "
            "bounds allow for that.",
            nsp_format_count(summary->unseen_ends).text, nsp_plural(summary->unseen_ends));
}

struct reason {
    const char *text;
    size_t count;
};

static int by_text(const void *left, const void *right)
{
    const struct reason *a = left, *b = right;
    return strcmp(a->text, b->text);
}

static int by_falling_count(const void *left, const void *right)
{
    const struct reason *a = left, *b = right;
    return a->count != b->count ? NSP_COMPARE(b->count, a->count) : by_text(a, b);
}

static void add_skipped(struct nsp_notices *notices, const struct nsp_catalog *catalog, bool whole)
{
    NSP_AUTO_VECTOR struct NSP_VECTOR(struct reason) each = {0};
    NSP_AUTO_VECTOR struct NSP_VECTOR(struct reason) reasons = {0};
    NSP_EACH (skipped, &catalog->skipped)
        NSP_PUSH(&each, {.text = skipped->reason});
    NSP_SORT(&each, by_text);
    NSP_EACH (reason, &each) {
        if (!reasons.count || by_text(reason, &NSP_LAST(&reasons)) != 0)
            NSP_PUSH(&reasons, *reason);
        NSP_LAST(&reasons).count++;
    }
    NSP_SORT(&reasons, by_falling_count);

    NSP_AUTO_FREE char *list = NULL;
    size_t left = each.count;
    for (size_t i = 0; i < reasons.count && (whole || i < MOST_REASONS); i++) {
        nsp_text_append(&list, "; ", "%s (%s)", reasons.items[i].text,
                        nsp_format_count(reasons.items[i].count).text);
        left -= reasons.items[i].count;
    }
    if (left)
        nsp_text_append(&list, "; ", "other reasons (%s)", nsp_format_count(left).text);
    if (list)
        nsp_notices_add(notices, "skipped", NSP_REMARK,
                        "Could not trace %s function%s, which report --skipped lists: %s.",
                        nsp_format_count(each.count).text, nsp_plural(each.count), list);
}

static void add_notes(struct nsp_notices *notices, const struct nsp_strings *notes, bool whole)
{
    size_t shown = whole ? notes->count : NSP_MIN(notes->count, MOST_NOTES);
    for (size_t i = 0; i < shown; i++)
        nsp_notices_add(notices, "note", NSP_REMARK, "%s", notes->items[i]);
    if (shown < notes->count)
        nsp_notices_add(notices, "note", NSP_REMARK, "%s more note%s; info --all lists every one.",
                        nsp_format_count(notes->count - shown).text,
                        nsp_plural(notes->count - shown));
}

static void add_window(struct nsp_notices *notices, const struct nsp_summary *summary)
{
    const char *reason = summary->catalog->window.reason;
    if (reason)
        nsp_notices_add(notices, "window", NSP_REMARK,
                        "This is a window of a longer run: the %s up to %.6f s, when %s.",
                        nsp_format_time(summary->duration_ns).text,
                        (summary->start_ns + summary->duration_ns) / 1e9, reason);
}

static void add_deaths(struct nsp_notices *notices, const struct nsp_catalog *catalog)
{
    size_t count = 0;
    NSP_EACH (death, &catalog->deaths)
        count += death->functions.count || catalog->has_instructions;
    if (count)
        nsp_notices_add(notices, "deaths", NSP_REMARK,
                        "%s thread%s crashed or %s killed; replay --crash shows where.",
                        nsp_format_count(count).text, nsp_plural(count),
                        count == 1 ? "was" : "were");
}

static void add_omissions(struct nsp_notices *notices, const struct nsp_trace *trace)
{
    const struct nsp_catalog *catalog = trace->whole->catalog;
    const struct nsp_trace_omissions *omitted = &catalog->omitted;
    if (omitted->rooted)
        nsp_notices_add(
            notices, "under", NSP_REMARK,
            "Only chosen functions and what ran beneath them were kept (record --under).");
    if (omitted->depth)
        nsp_notices_add(
            notices, "depth", NSP_REMARK,
            "Calls more than %s deep were not kept (record --depth); their time is their callers' "
            "own.",
            nsp_format_count(omitted->depth).text);
    if (omitted->timeline)
        nsp_notices_add(notices, "profile", NSP_REMARK,
                        "The trace has no timeline (record --profile).");
    if (!omitted->min_ns)
        return;
    struct nsp_text least = nsp_format_time((double)omitted->min_ns);
    bool asked_for = trace->focus.sieve.least_steps >=
                     (uint64_t)((double)omitted->min_ns / catalog->clock.step_ns);
    if (trace->needs == NSP_NEED_TIMELINE)
        nsp_notices_add(notices, "min_time", NSP_REMARK,
                        "The timeline has only the calls of at least %s (record --min-time).",
                        least.text);
    else if (trace->basis == NSP_BASIS_TIMELINE || catalog->window.reason || !catalog->finished)
        nsp_notices_add(
            notices, "min_time", !asked_for,
            "These figures have only the calls of at least %s (record --min-time); the time of "
            "shorter ones counts as their callers' own.",
            least.text);
    else
        nsp_notices_add(
            notices, "min_time", NSP_REMARK,
            "The timeline has only the calls of at least %s (record --min-time); these figures "
            "count all calls.",
            least.text);
}

static void add_filter(struct nsp_notices *notices, const struct nsp_trace *trace)
{
    const struct nsp_focus *focus = &trace->focus;
    NSP_EACH (warning, &focus->warnings)
        nsp_notices_add(notices, "unmatched", NSP_WARNING, "%s", *warning);
    if (trace->basis == NSP_BASIS_FOLDED_TREES)
        nsp_notices_add(
            notices, "estimated", NSP_WARNING,
            "These figures come from a call tree that folds rare paths or deep recursion, so the "
            "filter may have missed some calls.");
    if (!trace->filter_text)
        return;
    bool hides = focus->sieve.scope.hides || focus->sieve.scope.depth || focus->sieve.least_steps;
    bool cuts = nsp_focus_has_range(focus) && !trace->summary.of_samples;
    nsp_notices_add(notices, "filtered", NSP_REMARK, "Filtered by %s.%s%s", trace->filter_text,
                    !hides ? ""
                    : trace->summary.of_samples
                        ? " Hidden functions' samples count as their callers' own."
                    : trace->summary.by_instructions
                        ? " Hidden calls' instructions count as their callers' own."
                        : " The time of hidden calls counts as their callers' own.",
                    cuts ? " Calls that cross the ends of the range are cut there." : "");
}

static void add_instructions(struct nsp_notices *notices, const struct nsp_trace *trace)
{
    if (trace->gaps)
        nsp_notices_add(notices, "gaps", NSP_WARNING,
                        "Instructions are missing at %s gap%s (%s%s). Calls are cut there, and "
                        "what follows has only the callers that it returns to.",
                        nsp_format_count(trace->gaps).text, nsp_plural(trace->gaps),
                        trace->gaps > 1 ? "the first: " : "", trace->gap_reason);
    if (!trace->flow_functions)
        return;
    nsp_notices_add(notices, "interpolated", NSP_REMARK,
                    "%sTimes are interpolated between the trace's timestamps, and include any "
                    "slowdown from tracing%s.",
                    trace->summary.by_instructions ? "Instructions are counted exactly. " : "",
                    trace->summary.by_instructions ? "; --measure time shows them" : "");
}

struct nsp_notices nsp_notices_of(const struct nsp_trace *trace, struct nsp_notice_style style)
{
    const struct nsp_summary *summary = &trace->summary;
    struct nsp_notices notices = {0};
    add_warnings(&notices, trace);
    nsp_add_parallel_notices(&notices, trace, style.whole);
    if (summary->catalog->has_samples)
        nsp_add_sample_notices(&notices, trace);
    if (summary->of_samples) {
        add_filter(&notices, trace);
        add_notes(&notices, &summary->catalog->notes, style.whole);
        return notices;
    }
    if (!trace->whole->calls && trace->whole->traced_ns <= 0 && !trace->whole->instructions)
        nsp_notices_add(&notices, "empty", NSP_REMARK, "The trace %s no %s.",
                        summary->catalog->has_samples ? "holds samples, but" : "is empty: it holds",
                        summary->catalog->has_instructions ? "instructions" : "calls");
    else if (!summary->calls && summary->traced_ns <= 0 && !summary->instructions)
        nsp_notices_add(&notices, "empty", NSP_REMARK, "No call passes the filter.");
    add_filter(&notices, trace);
    add_window(&notices, summary);
    add_deaths(&notices, summary->catalog);
    add_omissions(&notices, trace);
    add_skipped(&notices, summary->catalog, style.whole);
    add_notes(&notices, &summary->catalog->notes, style.whole);
    add_limits(&notices, trace);
    if (summary->catalog->has_instructions)
        add_instructions(&notices, trace);
    else if (summary->calls)
        add_overhead(&notices, trace, style);
    add_pauses(&notices, summary);
    return notices;
}

void nsp_notices_to_json(const struct nsp_notices *notices, struct nsp_json *json)
{
    nsp_json_begin_array(json, "notices");
    NSP_EACH (notice, notices) {
        nsp_json_begin_object(json, NULL);
        nsp_json_string(json, "kind", notice->kind);
        nsp_json_bool(json, "warning", notice->warning);
        nsp_json_string(json, "message", notice->message);
        nsp_json_end_object(json);
    }
    nsp_json_end_array(json);
}
