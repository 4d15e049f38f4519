#include "cli/replay/replay_text.h"

#include "text/names.h"
#include "text/text.h"
#include "text/units.h"

enum {
    NS_DIGITS = 9,
    DURATION_WIDTH = 9,
    MOST_LEVELS = 60, /* Of indentation, before it starts afresh. */
    LONGEST_START = 128 + 2 * MOST_LEVELS,
    SHORTEST_NAME = 60, /* However narrow the terminal is. */
    SHORT_NS = 1000,    /* Nearly every call is shorter. */
    NS_PER_SECOND = 1000000000,
};

struct name {
    char *text;
    size_t length;
};

/* Padded to its width. */
struct duration {
    char text[32];
};

struct printer {
    struct nsp_view *view;
    struct nsp_cursor *cursor;
    struct name *names; /* By function, as far as they were needed. */
    struct duration short_durations[SHORT_NS], blank, untimed;
    size_t seconds_width, duration_width;
    size_t tid_width; /* 0 if there is one thread. */
    /* The calls of a leaf that are yet to be printed. */
    struct nsp_trace_event leaf_event;
    uint32_t leaf;
    uint64_t leaf_calls;
    struct nsp_output output;
};

static inline char *pad(char *at, size_t width, size_t used)
{
    memset(at, ' ', 24);
    return at + width - NSP_MIN(used, width);
}

static struct duration pad_duration(const struct printer *printer, const char *text)
{
    struct duration duration;
    memset(duration.text, ' ', sizeof duration.text);
    size_t length = NSP_MIN(strlen(text), printer->duration_width + 1);
    memcpy(duration.text + printer->duration_width + 1 - length, text, length);
    return duration;
}

/* In the view's measure. */
static struct duration format_duration(const struct printer *printer, uint64_t amount)
{
    return pad_duration(
        printer, nsp_format_amount((double)amount, printer->view->summary->by_instructions).text);
}

static inline void put_text(struct printer *printer, const char *text)
{
    nsp_output_text(&printer->output, text);
}

static inline void set_style(struct printer *printer, enum nsp_style style)
{
    if (printer->view->terminal.color)
        put_text(printer, nsp_style_code(style));
}

static void put_harmless(struct printer *printer, const char *text)
{
    const char *plain = text;
    while (*plain >= ' ' && *plain <= '~')
        plain++;
    NSP_AUTO_FREE char *harmless =
        *plain ? nsp_text_harmless(text, printer->view->terminal.unicode) : NULL;
    put_text(printer, harmless ? harmless : text);
}

static inline void put_name(struct printer *printer, uint32_t function)
{
    struct name *name = &printer->names[function];
    if (NSP_UNLIKELY(!name->text)) {
        const struct nsp_terminal *terminal = &printer->view->terminal;
        size_t width = NSP_MAX(terminal->width * 2 / 3, SHORTEST_NAME);
        NSP_AUTO_FREE char *shortened =
            nsp_name_shorten(nsp_trace_name(printer->view->trace, function),
                             terminal->width && terminal->unicode ? width : SIZE_MAX);
        name->text = nsp_text_harmless(shortened, terminal->unicode);
        name->length = strlen(name->text);
    }
    nsp_output_bytes(&printer->output, name->text, name->length);
}

/* All that comes before the call: `duration` and `mark` fill the duration's column. */
static inline void start_line(struct printer *printer, const struct nsp_trace_event *event,
                              struct duration duration, char mark)
{
    set_style(printer, NSP_STYLE_DIM);
    char *at = nsp_output_reserve(&printer->output, LONGEST_START);
    uint64_t seconds = event->time_ns / NS_PER_SECOND;
    at = nsp_write_integer(pad(at, printer->seconds_width, nsp_digit_count(seconds)), seconds);
    *at++ = '.';
    at = nsp_write_digits(at, event->time_ns % NS_PER_SECOND, NS_DIGITS);
    if (printer->tid_width) {
        uint32_t tid = printer->view->trace->whole->threads.items[event->thread].tid;
        at = nsp_write_integer(pad(at, printer->tid_width, nsp_digit_count(tid)), tid);
    }
    if (printer->view->terminal.color)
        at = stpcpy(at, nsp_style_code(NSP_STYLE_PLAIN));
    memcpy(at, duration.text, sizeof duration.text);
    at += printer->duration_width + 1;
    *at++ = mark;
    *at++ = ' ';
    uint32_t levels = event->depth % MOST_LEVELS;
    if (event->depth >= MOST_LEVELS) {
        *at++ = '[';
        at = nsp_write_integer(at, event->depth - levels);
        *at++ = ']';
    }
    memset(at, ' ', (size_t)2 * MOST_LEVELS);
    nsp_output_commit(&printer->output, at + (size_t)2 * levels);
}

/* Of a call that has ended. */
static inline void start_timed_line(struct printer *printer, const struct nsp_trace_event *event,
                                    const struct nsp_span *span)
{
    uint64_t ns = printer->view->times == NSP_TIMES_RAW ? span->raw_ns : span->duration_ns;
    uint64_t amount = printer->view->summary->by_instructions ? span->instructions : ns;
    start_line(printer, event,
               amount < SHORT_NS ? printer->short_durations[amount]
                                 : format_duration(printer, amount),
               span->duration_ns < span->raw_ns / 2 ? '~' : ' ');
}

static inline void put_call(struct printer *printer, const struct nsp_span *span)
{
    if (span->flags & NSP_SPAN_BEGAN_EARLIER)
        put_text(printer, "... ");
    put_name(printer, span->function);
    put_text(printer, "(");
    size_t count = 0;
    const struct nsp_value *values = nsp_cursor_arguments(printer->cursor, &count);
    for (size_t i = 0; i < count; i++) {
        put_text(printer, i ? ", " : "");
        put_harmless(printer, values[i].name);
        put_text(printer, *values[i].name ? "=" : "");
        put_harmless(printer, values[i].text);
    }
    put_text(printer, ")");
}

static void put_remarks(struct printer *printer, const struct nsp_span *span)
{
    NSP_AUTO_FREE char *remarks = NULL;
    if (span->earlier_ns && printer->view->times != NSP_TIMES_RAW &&
        !printer->view->summary->by_instructions)
        nsp_text_append(&remarks, ", ", "%s since it began",
                        nsp_format_time((double)(span->earlier_ns + span->duration_ns)).text);
    if (span->off_cpu_ns)
        nsp_text_append(&remarks, ", ", "off CPU %s",
                        nsp_format_time((double)span->off_cpu_ns).text);
    if (span->preemptions)
        nsp_text_append(&remarks, ", ", "%s preemption%s", nsp_format_count(span->preemptions).text,
                        nsp_plural(span->preemptions));
    if (span->migrations)
        nsp_text_append(&remarks, ", ", "%s migration%s", nsp_format_count(span->migrations).text,
                        nsp_plural(span->migrations));
    if (span->flags & NSP_SPAN_END_UNSEEN)
        nsp_text_append(&remarks, ", ", "end not seen");
    if (!remarks)
        return;
    set_style(printer, NSP_STYLE_DIM);
    put_text(printer, "  [");
    put_text(printer, remarks);
    put_text(printer, "]");
    set_style(printer, NSP_STYLE_PLAIN);
}

static inline void end_call(struct printer *printer, const struct nsp_span *span)
{
    const struct nsp_value *result = nsp_cursor_result(printer->cursor);
    if (result) {
        put_text(printer, " = ");
        put_harmless(printer, result->text);
        put_text(printer, *result->name ? " " : "");
        put_harmless(printer, result->name);
    }
    if (span->flags & NSP_SPAN_ENDS_LATER)
        put_text(printer, " ...");
    if (span->flags | span->off_cpu_ns | span->migrations)
        put_remarks(printer, span);
    put_text(printer, "\n");
}

static inline void print_entry(struct printer *printer, const struct nsp_trace_event *event)
{
    struct nsp_trace_event entry = *event;
    const struct nsp_trace_event *end = nsp_cursor_finish_call(printer->cursor);
    if (end)
        start_timed_line(printer, &entry, end->span);
    else
        start_line(printer, &entry, printer->blank, ' ');
    put_call(printer, entry.span);
    if (end)
        end_call(printer, end->span);
    else
        put_text(printer, " {\n");
}

static inline void print_leaves(struct printer *printer)
{
    start_line(printer, &printer->leaf_event, printer->untimed, ' ');
    put_name(printer, printer->leaf);
    put_text(printer, "()");
    if (printer->leaf_calls > 1) {
        put_text(printer, " x");
        nsp_output_integer(&printer->output, printer->leaf_calls);
    }
    put_text(printer, "\n");
    printer->leaf_calls = 0;
}

static void print_scheduling(struct printer *printer, const struct nsp_trace_event *event)
{
    bool moved = event->kind == NSP_MIGRATED;
    start_line(printer, event, moved ? printer->blank : format_duration(printer, event->length_ns),
               ' ');
    set_style(printer, NSP_STYLE_WARNING);
    if (moved) {
        put_text(printer, "-- moved to CPU ");
        nsp_output_integer(&printer->output, event->cpu);
    } else {
        put_text(printer,
                 event->kind == NSP_BLOCKED ? "-- off CPU: blocked" : "-- off CPU: preempted");
    }
    set_style(printer, NSP_STYLE_PLAIN);
    put_text(printer, "\n");
}

static inline void print_event(struct printer *printer, const struct nsp_trace_event *event)
{
    bool repeats = event->kind == NSP_COUNT && event->span->function == printer->leaf &&
                   event->thread == printer->leaf_event.thread;
    if (printer->leaf_calls && !repeats)
        print_leaves(printer);
    if (event->kind == NSP_ENTER) {
        print_entry(printer, event);
    } else if (event->kind == NSP_LEAVE) {
        start_timed_line(printer, event, event->span);
        put_text(printer, "} ");
        put_name(printer, event->span->function);
        end_call(printer, event->span);
    } else if (event->kind == NSP_PROBE_HIT) {
        start_line(printer, event, printer->blank, ' ');
        put_text(printer, "@ ");
        put_call(printer, event->span);
        put_text(printer, "\n");
    } else if (event->kind != NSP_COUNT) {
        print_scheduling(printer, event);
    } else if (!printer->leaf_calls++) {
        printer->leaf_event = *event;
        printer->leaf = event->span->function;
    }
}

static void print_titles(struct printer *printer)
{
    const struct nsp_summary *summary = printer->view->summary;
    printer->seconds_width =
        nsp_digit_count(nsp_trace_end_ns(printer->view->trace) / NS_PER_SECOND);
    NSP_EACH (thread, &summary->threads)
        if (summary->threads.count > 1)
            printer->tid_width =
                NSP_MAX(printer->tid_width, 2 + NSP_MAX(nsp_digit_count(thread->tid), 3));
    nsp_terminal_line(&printer->view->terminal, NSP_STYLE_BOLD, "%*s%*s %*s  call",
                      (int)printer->seconds_width + 1 + NS_DIGITS, "time", (int)printer->tid_width,
                      printer->tid_width ? "tid" : "", (int)printer->duration_width,
                      summary->by_instructions ? "instructions" : "duration");
}

void nsp_replay_print(struct nsp_view *view, struct nsp_cursor *cursor)
{
    const struct nsp_trace_event *event = nsp_cursor_next(cursor);
    if (!event) {
        if (view->summary->calls || view->summary->instructions)
            nsp_terminal_say(&view->terminal, NSP_STYLE_PLAIN, "No call passes the filter.");
        return;
    }
    size_t functions = view->summary->catalog->functions.count;
    struct printer printer = {.view = view,
                              .cursor = cursor,
                              .names = nsp_alloc(functions, sizeof *printer.names),
                              .duration_width = DURATION_WIDTH,
                              .output.stream = view->terminal.stream};
    if (view->summary->by_instructions)
        printer.duration_width = NSP_MAX(strlen(nsp_format_count(view->summary->instructions).text),
                                         strlen("instructions"));
    printer.blank = pad_duration(&printer, "");
    printer.untimed = pad_duration(&printer, "-");
    for (size_t ns = 0; ns < SHORT_NS; ns++)
        printer.short_durations[ns] = format_duration(&printer, ns);
    print_titles(&printer);
    /* Where a filter leaves few lines, each should show as soon as it is found. */
    bool trickles = view->trace->filter_text && view->terminal.width;
    for (; event && !ferror_unlocked(view->terminal.stream); event = nsp_cursor_next(cursor)) {
        print_event(&printer, event);
        if (trickles) {
            nsp_output_flush(&printer.output);
            fflush(view->terminal.stream);
        }
    }
    if (printer.leaf_calls)
        print_leaves(&printer);
    nsp_output_flush(&printer.output);
    for (size_t i = 0; i < functions; i++)
        free(printer.names[i].text);
    free(printer.names);
}
