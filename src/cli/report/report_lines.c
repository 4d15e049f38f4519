#include "cli/report/report_lines.h"

#include "cli/output/source_text.h"
#include "cli/output/table.h"
#include "query/samples/sample_counts.h"
#include "text/names.h"
#include "text/text.h"
#include "text/units.h"

enum {
    NAME_WIDTH = 24,
    CODE_WIDTH = 50,
};

struct nsp_error *nsp_report_count_lines(struct nsp_view *view, struct nsp_line_counts *lines)
{
    if (view->summary->of_samples) {
        *lines = nsp_count_sampled_lines(view->trace);
        return NULL;
    }
    NSP_AUTO_VECTOR struct nsp_address_counts addresses = {0};
    NSP_TRY(nsp_count_addresses(view->trace, &addresses));
    *lines = nsp_count_lines(addresses.items, addresses.count);
    return view->summary->by_instructions
               ? NULL
               : nsp_error_create("a line has instructions, but no time");
}

void nsp_line_write_json(const struct nsp_view *view, struct nsp_json *json,
                         const struct nsp_line_count *line)
{
    NSP_AUTO_FREE char *inlined = line->inlined ? nsp_name_plain(line->inlined) : NULL;
    nsp_json_string(json, "file", line->file);
    nsp_json_optional(json, "line", line->file, line->line);
    nsp_json_string(json, "inlined", inlined);
    if (view->summary->of_samples)
        nsp_json_optional(json, "self_ns", view->summary->catalog->sampling.period_ns, line->ns);
    else
        nsp_json_integer(json, "self_instructions", line->count);
    nsp_json_optional(json, "self_samples", view->summary->of_samples, line->count);
}

static const char *module_of(const struct nsp_view *view, const struct nsp_line_count *line)
{
    return nsp_trace_module_name(view->trace,
                                 view->summary->catalog->functions.items[line->function].module);
}

static void write_lines(struct nsp_view *view, const struct nsp_line_counts *lines,
                        struct nsp_json *json)
{
    nsp_json_begin_array(json, "lines");
    NSP_EACH (line, lines) {
        nsp_json_begin_object(json, NULL);
        nsp_json_string(json, "function", nsp_trace_name(view->trace, line->function));
        nsp_json_string(json, "module", module_of(view, line));
        nsp_line_write_json(view, json, line);
        nsp_json_end_object(json);
    }
    nsp_json_end_array(json);
}

double nsp_line_amount(const struct nsp_view *view, const struct nsp_line_count *line)
{
    return (double)(nsp_summary_is_by_count(view->summary) ? line->count : line->ns);
}

static void add_line(struct nsp_view *view, struct nsp_table *table, struct nsp_source_texts *texts,
                     const struct nsp_line_count *line)
{
    NSP_AUTO_FREE char *place =
        line->file
            ? nsp_format("%s:%u", basename(line->file), line->line)
            : nsp_format(*module_of(view, line) == '[' ? "%s" : "(%s)", module_of(view, line));
    const char *text = nsp_source_text(texts, line->file, line->line);
    NSP_AUTO_FREE char *harmless =
        nsp_text_harmless(text ? text + strspn(text, " ") : "", view->terminal.unicode);
    NSP_AUTO_FREE char *code =
        nsp_text_keep_start(harmless, view->terminal.width ? CODE_WIDTH : SIZE_MAX);
    nsp_table_add(table, nsp_format_amount(nsp_line_amount(view, line),
                                           nsp_summary_is_by_count(view->summary))
                             .text);
    nsp_table_add(table, place);
    nsp_table_add(table, view->summary->of_samples && line->inlined ? "i" : "");
    nsp_table_add(table, nsp_trace_name(view->trace, line->function));
    nsp_table_add(table, code);
}

void nsp_report_lines(struct nsp_view *view, const struct nsp_line_counts *lines, uint64_t top,
                      struct nsp_json *json)
{
    static const struct nsp_column columns[] = {
        {.title = "share", .drop_order = 1},
        {.kind = NSP_COLUMN_TEXT, .style = NSP_STYLE_ACCENT, .joined = true, .drop_order = 3},
        {.title = "self"},
        {.title = "line", .kind = NSP_COLUMN_TEXT},
        {.style = NSP_STYLE_WARNING},
        {.title = "function", .kind = NSP_COLUMN_NAME, .wanted_width = NAME_WIDTH},
        {.title = "source", .kind = NSP_COLUMN_TEXT, .style = NSP_STYLE_DIM, .drop_order = 2},
    };
    if (json) {
        write_lines(view, lines, json);
        return;
    }
    size_t shown = view->all ? lines->count : NSP_MIN(lines->count, top);
    double whole = 0, hidden = 0;
    bool lacks_lines = false, has_inlined = false;
    for (size_t i = 0; i < lines->count; i++) {
        whole += nsp_line_amount(view, &lines->items[i]);
        hidden += i < shown ? 0 : nsp_line_amount(view, &lines->items[i]);
        has_inlined |= i < shown && view->summary->of_samples && lines->items[i].inlined;
        lacks_lines |= i < shown && !lines->items[i].file;
    }
    NSP_CLEANUP(nsp_source_texts_deinit)
    struct nsp_source_texts texts = {.recorded_unix_ns = view->summary->catalog->start_unix_ns};
    struct nsp_table *table = nsp_table_create(&view->terminal, columns, NSP_LENGTH(columns));
    for (const struct nsp_line_count *line = lines->items; shown && line < lines->items + shown;
         line++) {
        nsp_table_add(table, nsp_format_share(nsp_line_amount(view, line), whole).text);
        nsp_table_add_bar(table, nsp_line_amount(view, line) /
                                     NSP_MAX(nsp_line_amount(view, lines->items), 1));
        add_line(view, table, &texts, line);
    }
    nsp_table_finish(table);
    if (has_inlined)
        nsp_terminal_say(&view->terminal, NSP_STYLE_DIM, "i inlined, in some or all samples");
    nsp_terminal_blank_line(&view->terminal);
    if (lacks_lines)
        nsp_terminal_say(&view->terminal, NSP_STYLE_PLAIN,
                         "A row with a module in place of its line has no debug information.");
    nsp_source_texts_warn(&texts, &view->terminal, false);
    if (shown < lines->count)
        nsp_terminal_say(&view->terminal, NSP_STYLE_PLAIN,
                         "Hid %s more line%s, with %s of the %s; --all or -n N shows more.",
                         nsp_format_count(lines->count - shown).text,
                         nsp_plural(lines->count - shown), nsp_format_share(hidden, whole).text,
                         nsp_view_measure(view));
}
