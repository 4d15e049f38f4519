#include <math.h>

#include "cli/output/counter_output.h"
#include "cli/output/histogram_table.h"
#include "cli/output/table.h"
#include "cli/txn/txn_output.h"
#include "text/names.h"
#include "text/text.h"
#include "text/units.h"

enum {
    LABEL_WIDTH = 26,
    ROUTE_WIDTH = 44,
    DETAILED_KINDS = 3,
    MOST_SEGMENTS = 25,
    MOST_STEPS = 100,
};

static const char *without_kind(const char *point, const char *kind)
{
    return nsp_starts_with(point, kind) && point[strlen(kind)] == ':' ? point + strlen(kind) + 1
                                                                      : point;
}

static const char *arrow(const struct nsp_terminal *terminal)
{
    return nsp_terminal_glyph(terminal, " → ", " > ");
}

/* The length of the `provider:` that both names start with, or 0. */
static size_t shared_provider(const char *from, const char *to)
{
    size_t length = nsp_provider_length(from);
    return length == nsp_provider_length(to) && !strncmp(from, to, length) ? length : 0;
}

char *nsp_txn_segment_label(const struct nsp_terminal *terminal, const char *kind, const char *from,
                            const char *to)
{
    size_t shared = shared_provider(from, to);
    return nsp_format("%s%s%s", without_kind(from + shared, kind), arrow(terminal),
                      without_kind(to + shared, kind));
}

/* One kind's part of the text. */
struct page {
    const struct nsp_txn_report *report;
    const struct nsp_terminal *terminal;
    const struct nsp_txn_kind *kind;
    bool marked; /* Some row has `~`. */
};

static const char *point_name(const struct page *page, uint32_t point)
{
    return without_kind(nsp_txn_point_name(&page->report->stats->reader, point), page->kind->name);
}

static char *label_of(const struct page *page, uint32_t from, uint32_t to)
{
    if (to == NSP_TXN_NONE)
        return nsp_strdup(point_name(page, to));
    return nsp_txn_segment_label(page->terminal, page->kind->name, point_name(page, from),
                                 point_name(page, to));
}

static struct nsp_text time_or_nothing(uint64_t ns)
{
    return ns ? nsp_format_time((double)ns) : (struct nsp_text){""};
}

static void finish_table(const struct page *page, struct nsp_table *table, size_t count,
                         size_t shown, const char *noun)
{
    nsp_table_finish(table);
    if (shown < count)
        nsp_terminal_say(page->terminal, NSP_STYLE_DIM, "Hid %s more %s%s; --all shows them.",
                         nsp_format_count(count - shown).text, noun, nsp_plural(count - shown));
    nsp_terminal_blank_line(page->terminal);
}

/* `share_title` names what the first column is a share of. */
static struct nsp_table *create_table(const struct page *page, const char *share_title,
                                      const char *title, enum nsp_column_kind kind, size_t width)
{
    const struct nsp_column columns[] = {
        {.title = share_title, .drop_order = 1},
        {.title = "count"},
        {.title = "passes", .drop_order = 4},
        {.title = "min", .drop_order = 8},
        {.title = "mean", .drop_order = 5},
        {.title = "p50"},
        {.title = "p95", .drop_order = 7},
        {.title = "p99"},
        {.title = "p99.9", .drop_order = 3},
        {.title = "max", .drop_order = 2},
        {.title = "stddev", .drop_order = 9},
        {.title = "off CPU", .drop_order = 6},
        {.kind = NSP_COLUMN_TEXT, .style = NSP_STYLE_WARNING, .joined = true},
        {.title = title, .kind = kind, .wanted_width = width},
    };
    return nsp_table_create(page->terminal, columns, NSP_LENGTH(columns));
}

static void add_row(struct page *page, struct nsp_table *table, const char *share,
                    const struct nsp_txn_spread *spread, const char *label, enum nsp_style style)
{
    struct nsp_txn_figures figures =
        spread->count ? nsp_txn_figures_of(spread) : (struct nsp_txn_figures){0};
    const double times[] = {figures.min_ns, figures.mean_ns, figures.p50_ns, figures.p95_ns,
                            figures.p99_ns, figures.p999_ns, figures.max_ns, figures.deviation_ns};
    const struct nsp_txn_times *sums = &spread->times;
    nsp_table_add(table, share);
    nsp_table_add(table, nsp_format_count(spread->count).text);
    nsp_table_add(table,
                  spread->passes > spread->count ? nsp_format_count(spread->passes).text : "");
    for (size_t i = 0; i < NSP_LENGTH(times); i++)
        nsp_table_add(table, spread->count ? nsp_format_time(times[i]).text : "-");
    nsp_table_add(table, sums->off_cpu_ns
                             ? nsp_format_share((double)sums->off_cpu_ns, (double)sums->raw_ns).text
                             : "");
    nsp_table_add(table, figures.overhead_dominates ? "~" : "");
    nsp_table_add_styled(table, style, label);
    page->marked |= figures.overhead_dominates;
}

static void print_kinds(struct page *page)
{
    const struct nsp_txn_stats *stats = page->report->stats;
    size_t shown = NSP_MIN(stats->kinds.count, page->report->top);
    struct nsp_table *table = create_table(page, NULL, "transaction", NSP_COLUMN_NAME, LABEL_WIDTH);
    for (size_t i = 0; i < shown; i++)
        add_row(page, table, "", &stats->kinds.items[i].whole.all.whole, stats->kinds.items[i].name,
                NSP_STYLE_PLAIN);
    finish_table(page, table, stats->kinds.count, shown, "kind");
}

static uint64_t time_of(const struct nsp_txn_spread *segment)
{
    return segment->sum_ns;
}

static uint64_t heap_calls_of(const struct nsp_txn_spread *segment)
{
    return segment->times.heap.allocations + segment->times.heap.frees;
}

/* A table keeps the order of the route, but gives its rows to the segments that weigh most. */
static bool has_row(const struct page *page, const struct nsp_txn_route *route,
                    const struct nsp_txn_spread *segment,
                    uint64_t (*weigh)(const struct nsp_txn_spread *))
{
    if (page->report->view->all)
        return true;
    size_t heavier = 0;
    NSP_EACH (other, &route->segments) {
        heavier += other < segment ? weigh(other) >= weigh(segment) : weigh(other) > weigh(segment);
        if (heavier == MOST_SEGMENTS)
            return false;
    }
    return true;
}

static void print_segments(struct page *page, const struct nsp_txn_route *route)
{
    size_t shown = 0;
    double whole_ns = 0;
    NSP_EACH (segment, &route->segments)
        whole_ns += (double)segment->sum_ns;
    struct nsp_table *table = create_table(page, "time", "segment", NSP_COLUMN_PATH, LABEL_WIDTH);
    NSP_EACH (segment, &route->segments) {
        if (!has_row(page, route, segment, time_of))
            continue;
        NSP_AUTO_FREE char *label = label_of(page, segment->from, segment->to);
        add_row(page, table, nsp_format_share((double)segment->sum_ns, whole_ns).text, segment,
                label, NSP_STYLE_PLAIN);
        shown++;
    }
    add_row(page, table, "", &route->whole, "end to end", NSP_STYLE_BOLD);
    finish_table(page, table, route->segments.count, shown, "segment");
}

static void add_heap_row(struct nsp_table *table, const struct nsp_txn_spread *spread,
                         const char *label, enum nsp_style style)
{
    const struct nsp_heap_use *heap = &spread->times.heap;
    const uint64_t calls[] = {heap->allocations, heap->frees};
    for (size_t i = 0; i < NSP_LENGTH(calls); i++) {
        double mean = (double)calls[i] / (double)spread->count;
        NSP_AUTO_FREE char *each = nsp_format("%.2f", mean);
        nsp_table_add(table, nsp_format_count(calls[i]).text);
        nsp_table_add(table, mean < 100 ? each : nsp_format_count((uint64_t)llround(mean)).text);
    }
    nsp_table_add(table, nsp_format_size(heap->bytes).text);
    nsp_table_add(table, nsp_format_size(heap->bytes / spread->count).text);
    nsp_table_add_styled(table, style, label);
}

static void print_heap(const struct page *page, const struct nsp_txn_route *route)
{
    static const struct nsp_column columns[] = {
        {.title = "allocations"},
        {.title = "each", .drop_order = 1},
        {.title = "frees"},
        {.title = "each", .drop_order = 3},
        {.title = "bytes"},
        {.title = "each", .drop_order = 2},
        {.title = "heap use in", .kind = NSP_COLUMN_PATH, .wanted_width = LABEL_WIDTH},
    };
    struct nsp_table *table = nsp_table_create(page->terminal, columns, NSP_LENGTH(columns));
    size_t count = 0, shown = 0;
    NSP_EACH (segment, &route->segments) {
        if (route->segments.count < 2 || !heap_calls_of(segment))
            continue;
        count++;
        if (!has_row(page, route, segment, heap_calls_of))
            continue;
        shown++;
        NSP_AUTO_FREE char *label = label_of(page, segment->from, segment->to);
        add_heap_row(table, segment, label, NSP_STYLE_PLAIN);
    }
    add_heap_row(table, &route->whole, "end to end", NSP_STYLE_BOLD);
    finish_table(page, table, count, shown, "segment");
}

static void print_counters(const struct page *page, const struct nsp_txn_route *route)
{
    if (!route->whole.counts)
        return;
    struct nsp_counter_rows rows = {0};
    NSP_EACH (segment, &route->segments) {
        if (route->segments.count > 1 && segment->counts && !segment->is_wait &&
            has_row(page, route, segment, time_of))
            NSP_PUSH(&rows, {label_of(page, segment->from, segment->to), segment->counts,
                             segment->count, NSP_STYLE_PLAIN});
    }
    NSP_PUSH(&rows,
             {nsp_strdup("end to end"), route->whole.counts, route->whole.count, NSP_STYLE_BOLD});
    nsp_print_counters(page->terminal, &page->report->stats->reader.counters, "on average, in",
                       &rows);
}

/* The points between its ends, each once, with a `+` for one that a loop comes back to. */
static char *describe_route(const struct page *page, const struct nsp_txn_route *route)
{
    if (route->is_pool)
        return nsp_strdup("(other routes)");
    char *text = NULL;
    const struct nsp_txn_spread *segments = route->segments.items;
    for (size_t i = 0; i < route->segments.count; i++) {
        size_t earlier = 0, arrivals = 0;
        for (size_t j = 0; j < route->segments.count; j++) {
            earlier += j < i && segments[j].to == segments[i].to;
            arrivals += segments[j].to == segments[i].to;
        }
        const char *name = point_name(page, segments[i].to);
        bool is_end = i + 1 == route->segments.count && !strcmp(name, "end");
        name += shared_provider(point_name(page, segments[i].from), name);
        if (!earlier && !is_end)
            nsp_text_append(&text, arrow(page->terminal), "%s%s", name, arrivals > 1 ? "+" : "");
    }
    return text ? text : nsp_strdup("(no probe)");
}

static struct nsp_text share_of_count(const struct nsp_txn_route *part,
                                      const struct nsp_txn_group *whole)
{
    return nsp_format_share((double)part->whole.count, (double)whole->all.whole.count);
}

static void print_routes(struct page *page, const struct nsp_txn_group *group)
{
    size_t shown = NSP_MIN(group->routes.count, page->report->top);
    struct nsp_table *table = create_table(page, "share", "route", NSP_COLUMN_PATH, ROUTE_WIDTH);
    for (size_t i = 0; i < shown; i++) {
        const struct nsp_txn_route *route = &group->routes.items[i];
        NSP_AUTO_FREE char *label = describe_route(page, route);
        add_row(page, table, share_of_count(route, group).text, &route->whole, label,
                NSP_STYLE_PLAIN);
    }
    finish_table(page, table, group->routes.count, shown, "route");
    for (size_t i = 0; page->report->by_route && i < shown; i++) {
        NSP_AUTO_FREE char *label = describe_route(page, &group->routes.items[i]);
        nsp_terminal_say(page->terminal, NSP_STYLE_BOLD, "%s, route %zu: %s", page->kind->name,
                         i + 1, label);
        print_segments(page, &group->routes.items[i]);
        print_counters(page, &group->routes.items[i]);
    }
}

static void print_groups(struct page *page)
{
    const struct nsp_txn_kind *kind = page->kind;
    size_t shown = NSP_MIN(kind->groups.count, page->report->top);
    struct nsp_table *table = create_table(page, "share", page->report->view->query.noted.items[0],
                                           NSP_COLUMN_PATH, LABEL_WIDTH);
    for (size_t i = 0; i < shown; i++) {
        const struct nsp_txn_group *group = &kind->groups.items[i];
        add_row(page, table, share_of_count(&group->all, &kind->whole).text, &group->all.whole,
                group->is_pool ? "(other values)"
                : group->value ? group->value
                               : "(none)",
                NSP_STYLE_PLAIN);
    }
    finish_table(page, table, kind->groups.count, shown, "value");
}

static uint32_t tid_of(const struct page *page, uint32_t thread)
{
    return nsp_trace_thread(page->report->view->trace, thread)->tid;
}

static void print_slowest(const struct page *page)
{
    static const struct nsp_column columns[] = {
        {.title = "slowest"},
        {.title = "took"},
        {.title = "off CPU", .drop_order = 2},
        {.title = "began at", .drop_order = 1},
        {.title = "thread", .drop_order = 3},
        {.title = "most"},
        {.title = "in", .kind = NSP_COLUMN_PATH, .joined = true, .wanted_width = LABEL_WIDTH},
    };
    struct nsp_table *table = nsp_table_create(page->terminal, columns, NSP_LENGTH(columns));
    bool has_probes = page->kind->whole.all.segments.count > 1;
    size_t rank = 0;
    NSP_EACH (slow, &page->kind->slowest) {
        NSP_AUTO_FREE char *start = nsp_format("%.6f s", (double)slow->txn.start_ns / 1e9);
        NSP_AUTO_FREE char *label = label_of(page, slow->longest.from, slow->longest.to);
        uint64_t longest_ns = nsp_txn_ns(&slow->longest.times, page->report->view->times);
        nsp_table_add_id(table, ++rank);
        nsp_table_add(table, nsp_format_time((double)slow->ns).text);
        nsp_table_add(table, time_or_nothing(slow->txn.total.off_cpu_ns).text);
        nsp_table_add(table, start);
        nsp_table_add_id(table, tid_of(page, slow->txn.first_thread));
        nsp_table_add(table, has_probes ? nsp_format_time((double)longest_ns).text : "");
        nsp_table_add(table, has_probes ? label : "");
    }
    finish_table(page, table, 0, 0, "");
}

static void add_step(const struct page *page, struct nsp_table *table,
                     const struct nsp_txn_shown *shown, size_t number)
{
    const struct nsp_txn_step *step = &shown->steps.items[number];
    const struct nsp_txn_times *times = &step->segment.times;
    uint64_t ns = nsp_txn_ns(times, page->report->view->times);
    NSP_AUTO_FREE char *label = nsp_strdup(point_name(page, step->segment.to));
    if (step->data)
        nsp_text_append(&label, " ", "(%s)", step->data);
    nsp_table_add(table,
                  nsp_format_time((double)(step->time_ns - shown->steps.items->time_ns)).text);
    nsp_table_add(table, number ? nsp_format_time((double)ns).text : "");
    nsp_table_add_bar(table, (double)ns / fmax((double)shown->instance->ns, 1));
    nsp_table_add(table, time_or_nothing(times->off_cpu_ns).text);
    if (!number || step->thread != step[-1].thread)
        nsp_table_add_id(table, tid_of(page, step->thread));
    else
        nsp_table_add(table, "");
    NSP_AUTO_FREE char *harmless = nsp_text_harmless(label, page->terminal->unicode);
    size_t width = page->terminal->width;
    NSP_AUTO_FREE char *cut =
        nsp_text_keep_start(harmless, width ? width - NSP_MIN(width / 2, LABEL_WIDTH) : SIZE_MAX);
    nsp_table_add(table, cut);
}

/* Of as many steps as are listed. */
static void print_step_counters(const struct page *page, const struct nsp_txn_shown *shown,
                                size_t listed)
{
    struct nsp_counter_rows rows = {0};
    for (size_t i = 1; shown->steps.count > 2 && i < listed; i++) {
        const struct nsp_txn_step *step =
            i + 1 < listed ? &shown->steps.items[i] : &NSP_LAST(&shown->steps);
        if (!step->segment.is_wait)
            NSP_PUSH(&rows, {label_of(page, step->segment.from, step->segment.to), &step->counts, 1,
                             NSP_STYLE_PLAIN});
    }
    NSP_PUSH(&rows, {nsp_strdup("end to end"), &shown->instance->counts, 1, NSP_STYLE_BOLD});
    nsp_print_counters(page->terminal, &page->report->stats->reader.counters, "in", &rows);
}

static void print_timeline(const struct page *page, const struct nsp_txn_shown *shown)
{
    static const struct nsp_column columns[] = {
        {.title = "at", .drop_order = 2},
        {.title = "took"},
        {.kind = NSP_COLUMN_TEXT, .style = NSP_STYLE_ACCENT, .joined = true, .drop_order = 4},
        {.title = "off CPU", .drop_order = 1},
        {.title = "thread", .drop_order = 3},
        {.title = "to reach", .kind = NSP_COLUMN_TEXT},
    };
    nsp_terminal_say(page->terminal, NSP_STYLE_PLAIN,
                     "Number %s from the slowest, of %s, took %s. It began at %.6f s.",
                     nsp_format_count(page->report->shown_rank).text,
                     nsp_format_count(page->kind->whole.all.whole.count).text,
                     nsp_format_time((double)shown->instance->ns).text,
                     (double)shown->instance->txn.start_ns / 1e9);
    size_t count = shown->steps.count;
    size_t listed = page->report->view->all ? count : NSP_MIN(count, MOST_STEPS);
    struct nsp_table *table = nsp_table_create(page->terminal, columns, NSP_LENGTH(columns));
    for (size_t i = 0; i < listed; i++)
        add_step(page, table, shown, i + 1 < listed ? i : count - 1);
    finish_table(page, table, 0, 0, "");
    print_step_counters(page, shown, listed);
    uint64_t hidden = count - listed + shown->steps.left_out;
    if (hidden)
        nsp_terminal_say(page->terminal, NSP_STYLE_DIM,
                         "Hid the %s before the last; --all shows up to %s.",
                         nsp_format_count(hidden).text, nsp_format_count(NSP_TXN_MOST_STEPS).text);
    nsp_terminal_say(page->terminal, NSP_STYLE_PLAIN, "To see its calls:");
    nsp_terminal_line(page->terminal, NSP_STYLE_ACCENT, "  %s", shown->replay);
    nsp_terminal_blank_line(page->terminal);
}

static void print_distribution(const struct page *page)
{
    const struct nsp_txn_spread *whole = &page->kind->whole.all.whole;
    if (whole->count < 2)
        return;
    struct nsp_txn_figures figures = nsp_txn_figures_of(whole);
    nsp_print_histogram(page->terminal, &whole->histogram, 1, "count");
    nsp_terminal_say(page->terminal, NSP_STYLE_PLAIN,
                     "min %s, mean %s, p95 %s, p99.9 %s, stddev %s",
                     nsp_format_time(figures.min_ns).text, nsp_format_time(figures.mean_ns).text,
                     nsp_format_time(figures.p95_ns).text, nsp_format_time(figures.p999_ns).text,
                     nsp_format_time(figures.deviation_ns).text);
    nsp_terminal_blank_line(page->terminal);
}

static void print_kind(struct page *page, const struct nsp_txn_shown *shown)
{
    const struct nsp_txn_report *report = page->report;
    const struct nsp_txn_group *whole = &page->kind->whole;
    nsp_terminal_say(page->terminal, NSP_STYLE_BOLD, "%s", page->kind->name);
    if (report->only_slowest)
        print_slowest(page);
    if (shown && shown->instance)
        print_timeline(page, shown);
    if (report->only_slowest || shown)
        return;
    if (whole->all.segments.count > 1)
        print_segments(page, &whole->all);
    if (report->stats->reader.sites.knows_heap)
        print_heap(page, &whole->all);
    print_counters(page, &whole->all);
    if (page->kind->groups.count)
        print_groups(page);
    if (whole->routes.count > 1)
        print_routes(page, whole);
    print_distribution(page);
    print_slowest(page);
}

void nsp_txn_print(const struct nsp_txn_report *report)
{
    const struct nsp_txn_stats *stats = report->stats;
    struct page page = {.report = report, .terminal = &report->view->terminal};
    nsp_view_print_heading_of(report->view, stats->count, "transaction", report->notices);
    bool overview = !report->only_slowest && !report->shown;
    if (stats->kinds.count && overview)
        print_kinds(&page);
    size_t most =
        overview && !report->view->all ? NSP_MIN(report->top, DETAILED_KINDS) : report->top;
    size_t detailed = 0;
    for (size_t i = 0; i < stats->kinds.count; i++) {
        page.kind = &stats->kinds.items[i];
        const struct nsp_txn_shown *shown = report->shown ? &report->shown[i] : NULL;
        if (page.kind->slowest.count && (!shown || shown->instance) && detailed++ < most)
            print_kind(&page, shown);
    }
    if (detailed > most)
        nsp_terminal_say(page.terminal, NSP_STYLE_PLAIN,
                         "Hid the details of %s more kind%s; -f NAME or --all shows them.",
                         nsp_format_count(detailed - most).text, nsp_plural(detailed - most));
    if (page.marked)
        nsp_terminal_say(page.terminal, NSP_STYLE_PLAIN,
                         "~ Over half of the measured time was tracing overhead.");
    nsp_view_print_notices(report->view, report->notices, false);
    if (stats->count && !report->shown)
        nsp_terminal_say(page.terminal, NSP_STYLE_PLAIN,
                         "--show 1 shows the slowest, probe by probe.");
}
