/* `nanospan info`: how a trace was recorded and what it holds. */
#include <time.h>

#include "cli/command.h"
#include "cli/info/info_processes.h"
#include "cli/output/notices.h"
#include "cli/output/table.h"
#include "cli/report/report_parallel.h"
#include "query/samples/samples.h"
#include "text/text.h"
#include "text/units.h"

static const char help[] =
    "Usage: nanospan info [OPTIONS] [FILE]\n"
    "\n"
    "Says how a trace was recorded and what it holds: the command, the clock, the\n"
    "cost of tracing, modules, the process tree and threads. FILE is\n" NSP_DEFAULT_TRACE
    " by default.\n"
    "\n"
    "Options:\n"
    "      --all            Show every row and note, not the first few\n" NSP_SAMPLES_HELP
        NSP_VIEW_HELP "\n" NSP_FILTER_HELP "\n"
    "Examples:\n"
    "  nanospan info\n"
    "  nanospan info --all run.data\n"
    "  nanospan info --json | jq '.threads[].name'\n";

enum {
    MOST_ROWS = 10,
    PATH_WIDTH = 40,
};

static const char *const state_names[] = {[NSP_TRACE_COMPLETE] = "complete",
                                          [NSP_TRACE_CUT_OFF] = "cut off",
                                          [NSP_TRACE_CORRUPT] = "corrupt"};

static struct nsp_text format_date(const struct nsp_catalog *catalog, bool iso)
{
    time_t seconds = catalog->start_unix_ns / 1000000000;
    struct nsp_text date = {""};
    struct tm parts;
    if (iso && gmtime_r(&seconds, &parts))
        strftime(date.text, sizeof date.text, "%FT%TZ", &parts);
    if (!iso && localtime_r(&seconds, &parts))
        strftime(date.text, sizeof date.text, "%F %T %z", &parts);
    return date;
}

NSP_PRINTF(3, 4)
static void print_fact(const struct nsp_view *view, const char *label, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    NSP_AUTO_FREE char *fact = nsp_vformat(format, args);
    va_end(args);
    NSP_AUTO_FREE char *padded = nsp_format("%-10s", label);
    nsp_terminal_write(&view->terminal, NSP_STYLE_BOLD, padded);
    nsp_terminal_line(&view->terminal, NSP_STYLE_PLAIN, "%s", fact);
}

static void print_status(const struct nsp_view *view)
{
    int status = view->summary->status;
    const char *signal_name = nsp_signal_of_status(status);
    if (status < 0)
        print_fact(view, "status", "unknown: the recording ended first");
    else if (signal_name)
        print_fact(view, "status", "%d (SIG%s)", status, signal_name);
    else
        print_fact(view, "status", "%d", status);
}

static void print_hooks(const struct nsp_view *view)
{
    const struct nsp_overhead *hooks = &view->summary->catalog->overhead;
    const char *plus_minus = nsp_terminal_plus_minus(&view->terminal);
    print_fact(view, "hooks",
               "%.1f %s%.1f ns to time an entry or exit, %.1f %s%.1f ns to count a leaf",
               hooks->timed_ns, plus_minus, hooks->timed_error_ns, hooks->untimed_ns, plus_minus,
               hooks->untimed_error_ns);
    print_fact(view, "", "%.1f %s%.0f ns for an entry or exit after long-running code",
               hooks->sparse_ns, plus_minus, hooks->sparse_error_ns);
}

static bool has_hooks(const struct nsp_summary *summary)
{
    return !summary->catalog->has_instructions && !summary->of_samples;
}

static void print_samples(const struct nsp_view *view)
{
    const struct nsp_catalog *catalog = view->summary->catalog;
    const struct nsp_trace_samples *samples = view->trace->samples;
    NSP_AUTO_FREE char *how = nsp_strdup(catalog->sampling.event);
    if (catalog->sampling.period_ns)
        nsp_text_append(&how, " ", "at %.0f Hz", 1e9 / (double)catalog->sampling.period_ns);
    if (catalog->sampling.off_cpu)
        nsp_text_append(&how, ", ", "and of waits");
    print_fact(view, "samples", "%s, of %s", nsp_format_count(samples->summary->samples).text, how);
    print_fact(view, "", "%s lost, %s truncated; throttled %s time%s",
               nsp_format_count(catalog->sample_losses.lost).text,
               nsp_format_count(samples->set.truncated).text,
               nsp_format_count(catalog->sample_losses.throttles).text,
               nsp_plural(catalog->sample_losses.throttles));
}

static void print_facts(const struct nsp_view *view)
{
    const struct nsp_summary *summary = view->summary;
    const struct nsp_catalog *catalog = summary->catalog;

    NSP_AUTO_FREE char *command = nsp_trace_command_line(view->trace);
    print_fact(view, "command", "%s", command);
    print_fact(view, catalog->is_imported ? "imported" : "started", "%s",
               format_date(catalog, false).text);
    print_fact(view, "duration", "%s", nsp_format_time(summary->duration_ns).text);
    if (!catalog->is_imported)
        print_status(view);
    if (catalog->has_instructions)
        print_fact(view, "ran", "%s instruction%s", nsp_format_count(summary->instructions).text,
                   nsp_plural(summary->instructions));
    else if (!summary->of_samples)
        print_fact(view, "calls", "%s, in %s event%s; %s lost",
                   nsp_format_count(summary->calls).text, nsp_format_count(summary->events).text,
                   nsp_plural(summary->events),
                   catalog->lost_events ? nsp_format_count(catalog->lost_events).text : "none");
    if (view->trace->samples)
        print_samples(view);
    const struct nsp_activity *activity = view->trace->activity;
    if (activity)
        print_fact(view, "messages", "%s matched, with %s",
                   nsp_format_count(activity->messages.matched).text,
                   nsp_format_size(activity->messages.bytes).text);
    print_fact(view, "file", "%s, %s, format %u", view->path, state_names[summary->state],
               summary->format_version);

    NSP_AUTO_FREE char *size = nsp_strdup(nsp_format_size(summary->file_size).text);
    uint64_t all_calls = view->trace->whole->calls;
    uint64_t all_instructions = view->trace->whole->instructions;
    if (all_instructions)
        nsp_text_append(&size, ", ", "%.3g bytes an instruction",
                        (double)summary->file_size / (double)all_instructions);
    else if (all_calls)
        nsp_text_append(&size, ", ", "%.2f bytes a call",
                        (double)summary->file_size / (double)all_calls);
    else if (view->trace->whole->samples)
        nsp_text_append(&size, ", ", "%.1f bytes a sample",
                        (double)summary->file_size / (double)view->trace->whole->samples);
    print_fact(view, "size", "%s", size);
    print_fact(view, "clock", "steps of %.3g ns, %sinvariant", summary->step_ns,
               catalog->clock.invariant ? "" : "not ");
    if (has_hooks(summary))
        print_hooks(view);
    if (summary->paused_ns > 0)
        print_fact(view, "waited", "%s for the recorder, which counts in no function's time",
                   nsp_format_time(summary->paused_ns).text);
    nsp_terminal_blank_line(&view->terminal);
}

static size_t rows_to_show(const struct nsp_view *view, size_t count)
{
    return view->all ? count : NSP_MIN(count, MOST_ROWS);
}

/* Consumes `table`, which holds the first rows of `count`. */
static void finish_table(const struct nsp_view *view, struct nsp_table *table, size_t count,
                         const char *noun)
{
    nsp_table_finish(table);
    size_t hidden = count - rows_to_show(view, count);
    if (hidden)
        nsp_terminal_say(&view->terminal, NSP_STYLE_PLAIN,
                         "Hid %s more %s%s; --all shows every one.", nsp_format_count(hidden).text,
                         noun, nsp_plural(hidden));
    if (count)
        nsp_terminal_blank_line(&view->terminal);
}

struct module_counts {
    uint64_t ran, calls, skipped, samples;
};

/* One for each module. The caller frees them. */
static struct module_counts *count_by_module(const struct nsp_view *view)
{
    const struct nsp_catalog *catalog = view->summary->catalog;
    struct module_counts *counts = nsp_alloc(catalog->modules.count, sizeof *counts);
    NSP_AUTO_VECTOR struct nsp_function_rows functions =
        nsp_trace_functions(view->trace, view->times);
    if (view->trace->samples && !view->summary->of_samples)
        nsp_add_samples_to_rows(view->trace, &functions);
    NSP_EACH (row, &functions) {
        uint32_t module = catalog->functions.items[row->function].module;
        counts[module].ran += !row->figures.of_samples;
        counts[module].samples += row->figures.self_samples;
        counts[module].calls += row->figures.calls;
    }
    NSP_EACH (skipped, &catalog->skipped)
        counts[skipped->module].skipped++;
    return counts;
}

static void print_modules(const struct nsp_view *view)
{
    static const struct nsp_column columns[] = {
        {.title = "functions traced"},
        {.title = "skipped"},
        {.title = "ran"},
        {.title = "calls"},
        {.title = "samples"},
        {.title = "module", .kind = NSP_COLUMN_PATH, .wanted_width = PATH_WIDTH},
    };
    const struct nsp_catalog *catalog = view->summary->catalog;
    NSP_AUTO_FREE struct module_counts *counts = count_by_module(view);
    struct nsp_table *table = nsp_table_create(&view->terminal, columns, NSP_LENGTH(columns));
    for (size_t i = 0; i < rows_to_show(view, catalog->modules.count); i++) {
        const uint64_t cells[] = {catalog->modules.items[i].functions_traced, counts[i].skipped,
                                  counts[i].ran, counts[i].calls};
        for (size_t j = 0; j < NSP_LENGTH(cells); j++)
            nsp_table_add(table, has_hooks(view->summary) ? nsp_format_count(cells[j]).text : "");
        nsp_table_add(table, view->trace->samples ? nsp_format_count(counts[i].samples).text : "");
        nsp_table_add(table, catalog->modules.items[i].path);
    }
    finish_table(view, table, catalog->modules.count, "module");
}

static uint64_t samples_of(const struct nsp_trace *trace, const struct nsp_thread_row *thread)
{
    return trace->samples ? nsp_cost_samples(trace->samples->threads[thread->number]) : 0;
}

static int busiest_first(const void *left, const void *right, void *trace)
{
    const struct nsp_thread_row *a = left, *b = right;
    if (a->instructions != b->instructions)
        return NSP_COMPARE(b->instructions, a->instructions);
    if (a->calls != b->calls)
        return NSP_COMPARE(b->calls, a->calls);
    int order = NSP_COMPARE(samples_of(trace, b), samples_of(trace, a));
    return order ? order : NSP_COMPARE(a->tid, b->tid);
}

static void print_threads(const struct nsp_view *view)
{
    bool has_instructions = view->summary->catalog->has_instructions;
    const struct nsp_column columns[] = {
        {.title = "pid"},
        {.title = "tid"},
        {.title = has_instructions ? "instructions" : "calls"},
        {.title = has_instructions ? "items" : "in calls", .drop_order = 1},
        {.title = "samples"},
        {.title = "began", .drop_order = 2},
        {.title = "ended", .drop_order = 3},
        {.title = "thread", .kind = NSP_COLUMN_TEXT},
    };
    NSP_AUTO_VECTOR struct NSP_VECTOR(struct nsp_thread_row) threads = {0};
    NSP_EACH (thread, &view->summary->threads)
        NSP_PUSH(&threads, *thread);
    if (threads.count)
        qsort_r(threads.items, threads.count, sizeof *threads.items, busiest_first, view->trace);

    struct nsp_table *table = nsp_table_create(&view->terminal, columns, NSP_LENGTH(columns));
    for (size_t i = 0; i < rows_to_show(view, threads.count); i++) {
        const struct nsp_thread_row *thread = &threads.items[i];
        double overhead_ns = view->times == NSP_TIMES_RAW ? 0 : thread->overhead_ns;
        nsp_table_add_id(table, thread->pid);
        nsp_table_add_id(table, thread->tid);
        struct nsp_text count =
            nsp_format_count(has_instructions ? thread->instructions : thread->calls);
        struct nsp_text more = has_instructions ? nsp_format_count(thread->items)
                                                : nsp_format_time(thread->traced_ns - overhead_ns);
        nsp_table_add(table, view->summary->of_samples ? "" : count.text);
        nsp_table_add(table, view->summary->of_samples ? "" : more.text);
        nsp_table_add(table, view->trace->samples
                                 ? nsp_format_count(samples_of(view->trace, thread)).text
                                 : "");
        nsp_table_add(table, nsp_format_time(thread->start_ns).text);
        nsp_table_add(table, nsp_format_time(thread->end_ns).text);
        nsp_table_add(table, thread->name);
    }
    finish_table(view, table, threads.count, "thread");
}

static void write_facts(const struct nsp_summary *summary, struct nsp_json *json)
{
    const struct nsp_catalog *catalog = summary->catalog;
    struct nsp_text date = format_date(catalog, true);
    nsp_json_string(json, "started", catalog->is_imported ? NULL : date.text);
    nsp_json_string(json, "imported", catalog->is_imported ? date.text : NULL);
    nsp_json_optional(json, "status", summary->status >= 0, (uint64_t)summary->status);
    nsp_json_integer(json, "format_version", summary->format_version);
    nsp_json_integer(json, "file_size", summary->file_size);
    nsp_json_integer(json, "events", summary->events);
    nsp_json_time(json, "paused_ns", true, summary->paused_ns);
    nsp_json_time(json, "timeline_stopped_ns", summary->timeline_stopped,
                  summary->timeline_stopped_ns);
    nsp_json_integer(json, "folded_paths", summary->folded_paths);
    nsp_json_integer(json, "folded_calls", summary->folded_calls);
    nsp_json_integer(json, "unseen_ends", summary->unseen_ends);

    nsp_json_begin_object(json, "clock");
    nsp_json_real(json, "step_ns", summary->step_ns);
    nsp_json_bool(json, "invariant", catalog->clock.invariant);
    nsp_json_end_object(json);

    nsp_json_begin_object(json, "hooks");
    nsp_json_real(json, "timed_ns", catalog->overhead.timed_ns);
    nsp_json_real(json, "timed_error_ns", catalog->overhead.timed_error_ns);
    nsp_json_real(json, "sparse_ns", catalog->overhead.sparse_ns);
    nsp_json_real(json, "sparse_error_ns", catalog->overhead.sparse_error_ns);
    nsp_json_real(json, "untimed_ns", catalog->overhead.untimed_ns);
    nsp_json_real(json, "untimed_error_ns", catalog->overhead.untimed_error_ns);
    nsp_json_end_object(json);
}

static void write_modules(const struct nsp_view *view, struct nsp_json *json)
{
    const struct nsp_catalog *catalog = view->summary->catalog;
    NSP_AUTO_FREE struct module_counts *counts = count_by_module(view);
    nsp_json_begin_array(json, "modules");
    for (uint32_t i = 0; i < catalog->modules.count; i++) {
        const struct nsp_trace_module *module = &catalog->modules.items[i];
        nsp_json_begin_object(json, NULL);
        nsp_json_string(json, "name", nsp_trace_module_name(view->trace, i));
        nsp_json_string(json, "path", module->path);
        nsp_json_string(json, "build_id", *module->build_id ? module->build_id : NULL);
        nsp_json_integer(json, "functions_traced", module->functions_traced);
        nsp_json_integer(json, "functions_skipped", counts[i].skipped);
        nsp_json_optional(json, "functions_run", has_hooks(view->summary), counts[i].ran);
        nsp_json_optional(json, "calls", has_hooks(view->summary), counts[i].calls);
        nsp_json_optional(json, "self_samples", view->trace->samples, counts[i].samples);
        nsp_json_end_object(json);
    }
    nsp_json_end_array(json);
}

static void write_threads(const struct nsp_view *view, struct nsp_json *json)
{
    const struct nsp_summary *summary = view->summary;
    nsp_json_begin_array(json, "threads");
    NSP_EACH (thread, &summary->threads) {
        nsp_json_begin_object(json, NULL);
        nsp_json_optional(json, "rank", thread->has_rank, thread->rank);
        nsp_json_integer(json, "pid", thread->pid);
        nsp_json_integer(json, "tid", thread->tid);
        nsp_json_string(json, "name", thread->name);
        nsp_json_integer(json, "events", thread->events);
        nsp_json_optional(json, "instructions", summary->catalog->has_instructions,
                          thread->instructions);
        nsp_json_optional(json, "items", summary->catalog->has_instructions, thread->items);
        nsp_json_optional(json, "samples", view->trace->samples, samples_of(view->trace, thread));
        nsp_json_optional(json, "calls", has_hooks(summary), thread->calls);
        nsp_json_time(json, "start_ns", true, thread->start_ns);
        nsp_json_time(json, "end_ns", true, thread->end_ns);
        nsp_json_time(json, "traced_ns", has_hooks(summary), thread->traced_ns);
        nsp_json_time(json, "overhead_ns", has_hooks(summary), thread->overhead_ns);
        nsp_json_time(json, "paused_ns", has_hooks(summary), thread->paused_ns);
        nsp_json_end_object(json);
    }
    nsp_json_end_array(json);
}

static struct nsp_error *show(struct nsp_view *view, void *settings)
{
    (void)settings;
    if (!view->trace->activity && nsp_trace_has_messages(view->trace)) {
        NSP_TRY(nsp_summary_load_index(view->trace->whole));
        nsp_trace_activity(view->trace);
    }
    if (view->json) {
        struct nsp_json json;
        nsp_view_begin_json(view, &json);
        write_facts(view->summary, &json);
        nsp_write_messages(view->trace, &json);
        write_modules(view, &json);
        nsp_info_write_processes(view, &json);
        write_threads(view, &json);
        nsp_json_end_object(&json);
        return NULL;
    }
    nsp_notices_print(view, NSP_NOTICE_WARNING);
    print_facts(view);
    print_modules(view);
    nsp_info_print_processes(view);
    print_threads(view);
    nsp_notices_print(view, NSP_NOTICE_REMARK);
    return NULL;
}

int nsp_command_info(int argc, char **argv)
{
    static const struct nsp_view_command command = {
        .help = help,
        .needs = NSP_NEED_FUNCTIONS | NSP_NEED_CHECK | NSP_NEED_NO_FLOW,
        .sample_flags = NSP_SAMPLES_ACCEPTED | NSP_SAMPLES_BESIDE,
        .show = show};
    return nsp_view_run(&command, NULL, argc, argv);
}
