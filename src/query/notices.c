#include "query/notices.h"

#include "query/trace.h"
#include "text/text.h"
#include "text/units.h"

enum {
    MOST_NOTES = 5,
    MOST_REASONS = 4,
};

#define NOTABLE_DELAY 0.05 /* Of the duration. */

#define WARNING true
#define REMARK false

void nsp_notices_deinit(struct nsp_notices *notices)
{
    NSP_EACH (notice, notices)
        free((void *)notice->message);
    NSP_RELEASE(notices);
}

NSP_PRINTF(4, 5)
static void add(struct nsp_notices *notices, const char *kind, bool warning, const char *format,
                ...)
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

static void add_warnings(struct nsp_notices *notices, const struct nsp_trace *trace)
{
    const struct nsp_summary *summary = trace->whole;
    uint64_t lost = summary->catalog->lost_events;
    if (summary->state != NSP_TRACE_COMPLETE)
        add(notices, summary->state == NSP_TRACE_CUT_OFF ? "cut_off" : "corrupt", WARNING, "%s",
            summary->damage);
    if (trace->damage)
        add(notices, "corrupt", WARNING, "%s", trace->damage);
    NSP_EACH (warning, &summary->catalog->warnings)
        add(notices, "incomplete", WARNING, "%s", *warning);
    if (lost)
        add(notices, "lost_events", WARNING, "Lost %s event%s, so some calls are missing.",
            nsp_format_count(lost).text, nsp_plural(lost));
    if (!summary->catalog->clock.invariant)
        add(notices, "clock", WARNING,
            "The CPU's clock is not invariant: times may be wrong where its speed changed.");
}

static void add_overhead(struct nsp_notices *notices, const struct nsp_trace *trace,
                         struct nsp_notice_style style)
{
    const struct nsp_summary *summary = &trace->summary;
    bool raw = style.raw;
    add(notices, "overhead", REMARK,
        "Times %s an estimated %s %s%s of tracing overhead, %s of what was measured%s%s.",
        raw ? "include" : "exclude", nsp_format_time(summary->overhead_ns).text,
        style.unicode ? "±" : "+-", nsp_format_time(summary->overhead_error_ns).text,
        nsp_format_share(summary->overhead_ns, summary->traced_ns).text,
        trace->filter_text && trace->basis == NSP_BASIS_STORED ? " in the whole of these threads"
                                                               : "",
        raw ? "" : "; --raw leaves it in");
    if (!raw && summary->shared_delay_ns > NOTABLE_DELAY * summary->duration_ns)
        add(notices, "shared_delay", REMARK,
            "Tracing delayed threads and processes by up to %s. A call that waited for one of them "
            "includes that delay, and its error bound allows for it.",
            nsp_format_time(summary->shared_delay_ns).text);
}

static void add_limits(struct nsp_notices *notices, const struct nsp_trace *trace)
{
    const struct nsp_summary *summary = &trace->summary;
    if (summary->timeline_stopped && reads_timeline(trace))
        add(notices, "timeline_stopped", WARNING,
            "The timeline stopped after %s, at the size limit (record --max-size), so later calls "
            "are missing here.",
            nsp_format_time(summary->timeline_stopped_ns).text);
    else if (summary->timeline_stopped)
        add(notices, "timeline_stopped", REMARK,
            "The timeline stopped after %s, at the size limit (record --max-size). Calls and times "
            "still cover the whole run.",
            nsp_format_time(summary->timeline_stopped_ns).text);
    if ((summary->folded_paths || summary->folded_calls) && trace->needs != NSP_NEED_TIMELINE)
        add(notices, "paths_folded", REMARK,
            "The call tree outgrew its budget, so rare paths with %s call%s are folded. Figures by "
            "function stay exact.",
            nsp_format_count(summary->folded_calls).text, nsp_plural(summary->folded_calls));
    if (summary->unseen_ends)
        add(notices, "unseen_ends", REMARK,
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
        add(notices, "skipped", REMARK,
            "Could not trace %s function%s, which report --skipped lists: %s.",
            nsp_format_count(each.count).text, nsp_plural(each.count), list);
}

static void add_notes(struct nsp_notices *notices, const struct nsp_strings *notes, bool whole)
{
    size_t shown = whole ? notes->count : NSP_MIN(notes->count, MOST_NOTES);
    for (size_t i = 0; i < shown; i++)
        add(notices, "note", REMARK, "%s", notes->items[i]);
    if (shown < notes->count)
        add(notices, "note", REMARK, "%s more note%s; info --all lists every one.",
            nsp_format_count(notes->count - shown).text, nsp_plural(notes->count - shown));
}

static void add_window(struct nsp_notices *notices, const struct nsp_summary *summary)
{
    const char *reason = summary->catalog->window.reason;
    if (reason)
        add(notices, "window", REMARK,
            "This is a window of a longer run (record --last): the %s up to %.6f s, when %s.",
            nsp_format_time(summary->duration_ns).text,
            (summary->start_ns + summary->duration_ns) / 1e9, reason);
}

static void add_deaths(struct nsp_notices *notices, const struct nsp_catalog *catalog)
{
    size_t count = 0;
    NSP_EACH (death, &catalog->deaths)
        count += death->functions.count > 0;
    if (count)
        add(notices, "deaths", REMARK,
            "%s thread%s crashed or %s killed; replay --crash shows where.",
            nsp_format_count(count).text, nsp_plural(count), count == 1 ? "was" : "were");
}

static void add_omissions(struct nsp_notices *notices, const struct nsp_trace *trace)
{
    const struct nsp_catalog *catalog = trace->whole->catalog;
    const struct nsp_trace_omissions *omitted = &catalog->omitted;
    if (omitted->rooted)
        add(notices, "under", REMARK,
            "Only chosen functions and what ran beneath them were kept (record --under).");
    if (omitted->depth)
        add(notices, "depth", REMARK,
            "Calls more than %s deep were not kept (record --depth); their time is their callers' "
            "own.",
            nsp_format_count(omitted->depth).text);
    if (omitted->timeline)
        add(notices, "profile", REMARK, "The trace has no timeline (record --profile).");
    if (!omitted->min_ns)
        return;
    struct nsp_text least = nsp_format_time((double)omitted->min_ns);
    bool asked_for = trace->focus.sieve.least_steps >=
                     (uint64_t)((double)omitted->min_ns / catalog->clock.step_ns);
    if (trace->needs == NSP_NEED_TIMELINE)
        add(notices, "min_time", REMARK,
            "The timeline has only the calls of at least %s (record --min-time).", least.text);
    else if (trace->basis == NSP_BASIS_TIMELINE || catalog->window.reason || !catalog->finished)
        add(notices, "min_time", !asked_for,
            "These figures have only the calls of at least %s (record --min-time); the time of "
            "shorter ones counts as their callers' own.",
            least.text);
    else
        add(notices, "min_time", REMARK,
            "The timeline has only the calls of at least %s (record --min-time); these figures "
            "count all calls.",
            least.text);
}

static void add_filter(struct nsp_notices *notices, const struct nsp_trace *trace)
{
    const struct nsp_focus *focus = &trace->focus;
    NSP_EACH (warning, &focus->warnings)
        add(notices, "unmatched", WARNING, "%s", *warning);
    if (trace->basis == NSP_BASIS_FOLDED_TREES)
        add(notices, "estimated", WARNING,
            "These figures come from a call tree that folds rare paths or deep recursion, so the "
            "filter may have missed some calls.");
    if (!trace->filter_text)
        return;
    bool hides = focus->sieve.scope.hides || focus->sieve.scope.depth || focus->sieve.least_steps;
    bool cuts = focus->from || focus->to != UINT64_MAX;
    add(notices, "filtered", REMARK, "Filtered by %s.%s%s", trace->filter_text,
        hides ? " The time of hidden calls counts as their callers' own." : "",
        cuts ? " Calls that cross the ends of the range are cut there." : "");
}

struct nsp_notices nsp_notices_of(const struct nsp_trace *trace, struct nsp_notice_style style)
{
    const struct nsp_summary *summary = &trace->summary;
    struct nsp_notices notices = {0};
    add_warnings(&notices, trace);
    if (!trace->whole->calls && trace->whole->traced_ns <= 0)
        add(&notices, "empty", REMARK, "The trace is empty: it holds no calls.");
    else if (!summary->calls && summary->traced_ns <= 0)
        add(&notices, "empty", REMARK, "No call passes the filter.");
    add_filter(&notices, trace);
    add_window(&notices, summary);
    add_deaths(&notices, summary->catalog);
    add_omissions(&notices, trace);
    add_skipped(&notices, summary->catalog, style.whole);
    add_notes(&notices, &summary->catalog->notes, style.whole);
    add_limits(&notices, trace);
    if (summary->calls)
        add_overhead(&notices, trace, style);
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
