/* The longest calls of the whole run, and all those around the suspects' slowest instances. */
#include "cli/html/page.h"
#include "text/units.h"

enum {
    MOST_MARKS = 100000,
    MOST_CLOSE_UPS = 8,
    MOST_CLOSE_UP_MARKS = 8000,
    MOST_SUSPECTS = 48,
    LEAST_MARGIN_NS = 2000,
};

struct close_up {
    size_t thread;
    struct nsp_outline outline;
};

struct close_ups NSP_VECTOR(struct close_up);

static void add_suspects(struct nsp_page *page, const struct nsp_outline *outline)
{
    for (size_t i = 0; i < NSP_MIN(page->tails.count, MOST_SUSPECTS); i++) {
        const struct nsp_tail *tail = &page->tails.items[i];
        const struct nsp_outline_mark *mark = nsp_outline_longest(outline, tail->row->function);
        struct nsp_suspect suspect = {
            .name = nsp_strdup(nsp_trace_name(page->view->trace, tail->row->function)),
            .tail = tail};
        if (mark) {
            suspect.time = (struct nsp_time_span){mark->start_ns, mark->end_ns};
            suspect.thread = suspect.last_thread = mark->thread;
            suspect.duration_ns = mark->duration_ns;
        }
        NSP_PUSH(&page->suspects, suspect);
    }
}

/* Callers and callees are often slow together. Within a thinned close-up, only a much shorter call
 * is worth one of its own. */
static bool is_shown(const struct close_ups *close_ups, const struct nsp_suspect *suspect)
{
    struct nsp_time_span wanted = suspect->time;
    NSP_EACH (close_up, close_ups) {
        struct nsp_time_span shown = close_up->outline.time;
        if (close_up->thread == suspect->thread && shown.from_ns <= wanted.from_ns &&
            shown.to_ns >= wanted.to_ns &&
            (!close_up->outline.least_ns ||
             2 * (wanted.to_ns - wanted.from_ns) > shown.to_ns - shown.from_ns))
            return true;
    }
    return false;
}

/* It has a margin, unless that would cost the instance its own detail. */
static void add_close_up(const struct nsp_view *view, struct close_ups *close_ups, size_t thread,
                         struct nsp_time_span time)
{
    const uint64_t margins_ns[] = {NSP_MAX((time.to_ns - time.from_ns) / 16, LEAST_MARGIN_NS),
                                   LEAST_MARGIN_NS};
    struct nsp_outline outline = {0};
    for (size_t i = 0; i < NSP_LENGTH(margins_ns) && (!i || outline.least_ns); i++) {
        nsp_outline_deinit(&outline);
        outline = nsp_outline_thread(
            view->trace, thread,
            nsp_time_span_with_margin(time, margins_ns[i], nsp_trace_focused_time(view->trace)),
            view->times, MOST_CLOSE_UP_MARKS);
    }
    NSP_PUSH(close_ups, {thread, outline});
}

static struct close_ups look_closer(struct nsp_page *page)
{
    struct close_ups close_ups = {0};
    NSP_EACH (suspect, &page->suspects) {
        struct nsp_time_span time = suspect->time;
        if (!time.to_ns || is_shown(&close_ups, suspect) || close_ups.count >= MOST_CLOSE_UPS)
            continue;
        /* Transactions come from a second opening, by which time the trace may have grown. */
        if (NSP_MAX(suspect->thread, suspect->last_thread) >=
            page->view->trace->whole->threads.count)
            continue;
        add_close_up(page->view, &close_ups, suspect->thread, time);
        if (suspect->last_thread != suspect->thread)
            add_close_up(page->view, &close_ups, suspect->last_thread, time);
    }
    return close_ups;
}

/* Columns of small numbers compress to a fraction of what rows would. */
#define WRITE_COLUMN(key, value)                                                                   \
    do {                                                                                           \
        nsp_json_begin_array(json, key);                                                           \
        NSP_EACH (mark, &outline->marks)                                                           \
            nsp_json_integer(json, NULL, value);                                                   \
        nsp_json_end_array(json);                                                                  \
    } while (0)

static uint64_t gap_before(const struct nsp_outline_marks *marks,
                           const struct nsp_outline_mark *mark)
{
    return mark->start_ns -
           (mark > marks->items && mark[-1].thread == mark->thread ? mark[-1].start_ns : 0);
}

static void write_outline(struct nsp_json *json, const struct nsp_outline *outline, bool *named)
{
    nsp_json_integer(json, "from_ns", outline->time.from_ns);
    nsp_json_integer(json, "to_ns", outline->time.to_ns);
    nsp_json_integer(json, "least_ns", outline->least_ns);
    nsp_json_begin_object(json, "marks");
    WRITE_COLUMN("thread", mark->thread);
    WRITE_COLUMN("gap_ns", gap_before(&outline->marks, mark));
    WRITE_COLUMN("width_ns", mark->end_ns - mark->start_ns);
    WRITE_COLUMN("deducted_ns", mark->end_ns - mark->start_ns - mark->duration_ns);
    WRITE_COLUMN("error_ns", mark->error_ns);
    WRITE_COLUMN("function", mark->function);
    WRITE_COLUMN("depth", mark->depth);
    WRITE_COLUMN("kind", mark->kind);
    WRITE_COLUMN("flags", mark->flags);
    nsp_json_end_object(json);
    NSP_EACH (mark, &outline->marks)
        if (mark->kind == NSP_LEAVE || mark->kind == NSP_COUNT || mark->kind == NSP_PROBE_HIT)
            named[mark->function] = true;
}

static void write_names(struct nsp_trace *trace, struct nsp_json *json, const bool *named)
{
    nsp_json_begin_array(json, "names");
    for (uint32_t i = 0; i < trace->whole->catalog->functions.count; i++)
        nsp_json_string(json, NULL, named[i] ? nsp_trace_name(trace, i) : "");
    nsp_json_end_array(json);
}

static void write_threads(struct nsp_trace *trace, struct nsp_json *json)
{
    nsp_json_begin_array(json, "threads");
    NSP_EACH (thread, &trace->summary.threads) {
        nsp_json_begin_object(json, NULL);
        nsp_json_integer(json, "id", thread->number);
        nsp_json_integer(json, "pid", thread->pid);
        nsp_json_integer(json, "tid", thread->tid);
        nsp_json_string(json, "name", thread->name);
        nsp_json_optional(json, "rank", thread->has_rank, thread->rank);
        nsp_json_time(json, "start_ns", true, thread->start_ns);
        nsp_json_time(json, "end_ns", true, thread->end_ns);
        nsp_json_end_object(json);
    }
    nsp_json_end_array(json);
}

static void write_slowest(const struct nsp_page *page, struct nsp_json *json)
{
    nsp_json_begin_array(json, "slowest");
    NSP_EACH (suspect, &page->suspects) {
        if (!suspect->time.to_ns)
            continue;
        nsp_json_begin_object(json, NULL);
        nsp_json_string(json, "name", suspect->name);
        nsp_json_integer(json, "thread", suspect->thread);
        nsp_json_integer(json, "start_ns", suspect->time.from_ns);
        nsp_json_integer(json, "end_ns", suspect->time.to_ns);
        nsp_json_integer(json, "duration_ns", suspect->duration_ns);
        nsp_json_end_object(json);
    }
    nsp_json_end_array(json);
}

static void write_part(struct nsp_page *page, const struct nsp_outline *outline,
                       const struct close_ups *close_ups)
{
    struct nsp_trace *trace = page->view->trace;
    NSP_AUTO_FREE bool *named = nsp_alloc(trace->whole->catalog->functions.count, sizeof *named);
    struct nsp_json json;
    nsp_page_begin_json(page, &json);
    nsp_json_begin_object(&json, "outline");
    write_outline(&json, outline, named);
    nsp_json_end_object(&json);
    nsp_json_begin_array(&json, "close_ups");
    NSP_EACH (close_up, close_ups) {
        nsp_json_begin_object(&json, NULL);
        nsp_json_integer(&json, "thread", close_up->thread);
        write_outline(&json, &close_up->outline, named);
        nsp_json_end_object(&json);
    }
    nsp_json_end_array(&json);
    write_names(trace, &json, named);
    write_threads(trace, &json);
    write_slowest(page, &json);
    nsp_page_write_arrows(page, &json);
    nsp_page_write_launches(page, &json);
    nsp_json_bool(&json, "knows_off_cpu",
                  trace->whole->catalog->scheduling && !trace->flow_functions &&
                      !trace->summary.of_samples);
    nsp_json_bool(&json, "sampled", page->view->summary->of_samples);
    nsp_page_end_part(page, &json, "timeline");
    nsp_page_add_tab(page, "timeline");
}

static bool has_timeline(const struct nsp_page *page)
{
    return !page->view->summary->catalog->omitted.timeline && page->functions.count;
}

void nsp_page_read_outline(struct nsp_page *page, struct nsp_scan_guest guest)
{
    struct nsp_view *view = page->view;
    if (!has_timeline(page))
        return;
    page->outline = view->summary->of_samples ? nsp_page_outline_samples(page, MOST_MARKS)
                                              : nsp_outline_trace(view->trace, &page->functions,
                                                                  view->times, MOST_MARKS, guest);
}

void nsp_page_write_timeline(struct nsp_page *page)
{
    if (!has_timeline(page))
        return;
    const struct nsp_outline *outline = &page->outline;
    add_suspects(page, outline);
    NSP_AUTO_VECTOR struct close_ups close_ups =
        outline->least_ns ? look_closer(page) : (struct close_ups){0};
    if (outline->least_ns)
        nsp_notices_add(
            &page->notes, "timeline", NSP_REMARK,
            "The timeline leaves out probes, and calls and absences under %s%s. 'nanospan html "
            "--from TIME --to TIME' keeps more of a shorter time.",
            nsp_format_time((double)outline->least_ns).text,
            close_ups.count ? ", except in the marked stretches around the slowest calls" : "");
    if (outline->marks.count || outline->least_ns)
        write_part(page, outline, &close_ups);
    NSP_EACH (close_up, &close_ups)
        nsp_outline_deinit(&close_up->outline);
}
