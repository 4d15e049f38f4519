#include "cli/notices.h"

#include "text/text.h"
#include "text/units.h"

enum {
    MOST_NOTES = 5,
    MOST_REASONS = 4,
};

#define NOTABLE_DELAY 0.05 /* Of the duration. */

struct notice {
    const char *kind;
    enum nsp_notice_level level;
    char *message;
};

struct notices NSP_VECTOR(struct notice);

static void release_notices(struct notices *notices)
{
    NSP_EACH (notice, notices)
        free(notice->message);
    NSP_RELEASE(notices);
}

NSP_PRINTF(4, 5)
static void add(struct notices *notices, const char *kind, enum nsp_notice_level level,
                const char *format, ...)
{
    va_list args;
    va_start(args, format);
    NSP_PUSH(notices, {kind, level, nsp_vformat(format, args)});
    va_end(args);
}

static void add_warnings(struct notices *notices, const struct nsp_summary *summary)
{
    uint64_t lost = summary->catalog->lost_events;
    if (summary->state != NSP_TRACE_COMPLETE)
        add(notices, summary->state == NSP_TRACE_CUT_OFF ? "cut_off" : "corrupt",
            NSP_NOTICE_WARNING, "%s", summary->damage);
    if (lost)
        add(notices, "lost_events", NSP_NOTICE_WARNING,
            "Lost %s event%s, so some calls are missing.", nsp_format_count(lost).text,
            nsp_plural(lost));
    if (!summary->catalog->clock.invariant)
        add(notices, "clock", NSP_NOTICE_WARNING,
            "The CPU's clock is not invariant: times may be wrong where its speed changed.");
}

static void add_overhead(struct notices *notices, const struct nsp_view *view)
{
    const struct nsp_summary *summary = view->summary;
    bool raw = view->times == NSP_TIMES_RAW;
    add(notices, "overhead", NSP_NOTICE_REMARK,
        "Times %s an estimated %s %s%s of tracing overhead, %s of what was measured%s.",
        raw ? "include" : "exclude", nsp_format_time(summary->overhead_ns).text,
        view->json ? "+-" : nsp_terminal_plus_minus(&view->terminal),
        nsp_format_time(summary->overhead_error_ns).text,
        nsp_format_share(summary->overhead_ns, summary->traced_ns).text,
        raw ? "" : "; --raw leaves it in");
    if (!raw && summary->shared_delay_ns > NOTABLE_DELAY * summary->duration_ns)
        add(notices, "shared_delay", NSP_NOTICE_REMARK,
            "Tracing delayed threads and processes by up to %s. A call that waited for one of them "
            "includes that delay, and its error bound allows for it.",
            nsp_format_time(summary->shared_delay_ns).text);
}

static void add_limits(struct notices *notices, const struct nsp_summary *summary)
{
    if (summary->timeline_stopped)
        add(notices, "timeline_stopped", NSP_NOTICE_REMARK,
            "The timeline stopped after %s, at the size limit (record --max-size). Calls and times "
            "still cover the whole run.",
            nsp_format_time(summary->timeline_stopped_ns).text);
    if (summary->folded_paths || summary->folded_calls)
        add(notices, "paths_folded", NSP_NOTICE_REMARK,
            "The call tree outgrew its budget, so rare paths with %s call%s are folded. Figures by "
            "function stay exact.",
            nsp_format_count(summary->folded_calls).text, nsp_plural(summary->folded_calls));
    if (summary->unseen_ends)
        add(notices, "unseen_ends", NSP_NOTICE_REMARK,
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

static void add_skipped(struct notices *notices, const struct nsp_catalog *catalog, bool whole)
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
        add(notices, "skipped", NSP_NOTICE_REMARK,
            "Could not trace %s function%s, which report --skipped lists: %s.",
            nsp_format_count(each.count).text, nsp_plural(each.count), list);
}

static void add_notes(struct notices *notices, const struct nsp_strings *notes, bool whole)
{
    size_t shown = whole ? notes->count : NSP_MIN(notes->count, MOST_NOTES);
    for (size_t i = 0; i < shown; i++)
        add(notices, "note", NSP_NOTICE_REMARK, "%s", notes->items[i]);
    if (shown < notes->count)
        add(notices, "note", NSP_NOTICE_REMARK, "%s more note%s; info --all lists every one.",
            nsp_format_count(notes->count - shown).text, nsp_plural(notes->count - shown));
}

static struct notices collect(const struct nsp_view *view)
{
    const struct nsp_summary *summary = view->summary;
    bool whole = view->json || view->all;
    struct notices notices = {0};
    add_warnings(&notices, summary);
    if (!summary->calls)
        add(&notices, "empty", NSP_NOTICE_REMARK, "The trace is empty: it holds no calls.");
    add_skipped(&notices, summary->catalog, whole);
    add_notes(&notices, &summary->catalog->notes, whole);
    add_limits(&notices, summary);
    if (summary->calls)
        add_overhead(&notices, view);
    return notices;
}

void nsp_notices_print(const struct nsp_view *view, enum nsp_notice_level level)
{
    NSP_CLEANUP(release_notices) struct notices notices = collect(view);
    NSP_EACH (notice, &notices) {
        if (notice->level != level)
            continue;
        if (level == NSP_NOTICE_WARNING)
            nsp_terminal_say(&view->terminal, NSP_STYLE_WARNING, "Warning: %s", notice->message);
        else
            nsp_terminal_say(&view->terminal, NSP_STYLE_PLAIN, "%s", notice->message);
    }
}

void nsp_notices_write_json(const struct nsp_view *view, struct nsp_json *json)
{
    NSP_CLEANUP(release_notices) struct notices notices = collect(view);
    nsp_json_begin_array(json, "notices");
    NSP_EACH (notice, &notices) {
        nsp_json_begin_object(json, NULL);
        nsp_json_string(json, "kind", notice->kind);
        nsp_json_bool(json, "warning", notice->level == NSP_NOTICE_WARNING);
        nsp_json_string(json, "message", notice->message);
        nsp_json_end_object(json);
    }
    nsp_json_end_array(json);
}
