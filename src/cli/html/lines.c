/* The hottest source lines of samples or instructions, and if asked the text around them. */
#include "cli/html/page.h"
#include "cli/html/prose.h"
#include "cli/output/source_text.h"
#include "cli/report/report_lines.h"
#include "text/text.h"
#include "text/units.h"

enum {
    MOST_LINES = 3000,
    MOST_QUOTED = 500,
    CONTEXT_LINES = 6,
    WIDEST_LINE = 240,
};

static void write_source(struct nsp_json *json, struct nsp_source_texts *texts,
                         const struct nsp_line_counts *lines)
{
    NSP_CLEANUP(nsp_map_deinit) struct nsp_map written = {0};
    nsp_json_begin_array(json, "source");
    for (size_t i = 0; i < NSP_MIN(lines->count, MOST_QUOTED); i++) {
        const struct nsp_line_count *hot = &lines->items[i];
        for (uint64_t line = NSP_MAX(hot->line, CONTEXT_LINES + 1) - CONTEXT_LINES;
             hot->file && line <= (uint64_t)hot->line + CONTEXT_LINES; line++) {
            const char *text = nsp_source_text(texts, hot->file, (uint32_t)line);
            uint64_t key = nsp_map_key_of(hot->file) + line;
            if (!text || nsp_map_get(&written, key))
                continue;
            nsp_map_put(&written, key, 1);
            NSP_AUTO_FREE char *harmless = nsp_text_harmless(text, true);
            NSP_AUTO_FREE char *start = nsp_text_keep_start(harmless, WIDEST_LINE);
            nsp_json_begin_object(json, NULL);
            nsp_json_string(json, "file", hot->file);
            nsp_json_integer(json, "line", line);
            nsp_json_string(json, "text", start);
            nsp_json_end_object(json);
        }
    }
    nsp_json_end_array(json);
}

static void write_quotes(struct nsp_page *page, struct nsp_json *json,
                         const struct nsp_line_counts *lines, const char *folder)
{
    NSP_CLEANUP(nsp_source_texts_deinit)
    struct nsp_source_texts texts = {.recorded_unix_ns =
                                         page->view->summary->catalog->start_unix_ns,
                                     .folder = *folder ? folder : NULL};
    write_source(json, &texts, lines);
    struct nsp_prose prose;
    nsp_prose_open(&prose);
    nsp_source_texts_warn(&texts, &prose.terminal, false);
    if (texts.missing.count)
        nsp_terminal_say(
            &prose.terminal, NSP_STYLE_DIM,
            "Could not read %s source file%s, such as %s; --source-dir DIR looks there.",
            nsp_format_count(texts.missing.count).text, nsp_plural(texts.missing.count),
            texts.missing.items[0]);
    if (lines->count > MOST_QUOTED)
        nsp_terminal_say(&prose.terminal, NSP_STYLE_DIM,
                         "Source text is included around the %d hottest lines.", MOST_QUOTED);
    nsp_prose_write_json(&prose, json);
}

struct nsp_error *nsp_page_write_lines(struct nsp_page *page, const char *source_folder)
{
    struct nsp_view view = *page->view;
    NSP_CLEANUP(nsp_trace_close_slot) struct nsp_trace *samples = NULL;
    if (view.trace->samples && !view.summary->of_samples) {
        NSP_TRY(nsp_trace_open_narrowed(
            view.path, &page->view->filter,
            NSP_NEED_TIMELINE | NSP_SAMPLES_ACCEPTED | NSP_SAMPLES_PREFERRED, NULL, &samples));
        view = nsp_page_view_of(page, samples);
    }
    if (!view.summary->of_samples && !view.summary->by_instructions)
        return NULL;
    NSP_AUTO_VECTOR struct nsp_line_counts lines = {0};
    struct nsp_error *err = nsp_report_count_lines(&view, &lines);
    if (err)
        nsp_notices_add(&page->notes, "lines", NSP_REMARK, "There are no hot lines: %s.",
                        err->message);
    nsp_error_destroy(err);
    if (err || !lines.count)
        return NULL;
    double whole = 0;
    NSP_EACH (line, &lines)
        whole += nsp_line_amount(&view, line);
    if (lines.count > MOST_LINES)
        nsp_notices_add(&page->notes, "lines", NSP_REMARK,
                        "The page has the %s hottest of %s lines; 'nanospan report --by line "
                        "--all' lists every one.",
                        nsp_format_count(MOST_LINES).text, nsp_format_count(lines.count).text);
    lines.count = NSP_MIN(lines.count, MOST_LINES);

    struct nsp_json json;
    nsp_page_begin_json(page, &json);
    nsp_json_string(&json, "measure", nsp_view_measure(&view));
    nsp_json_time(&json, "whole", true, whole);
    nsp_report_lines(&view, &lines, 0, &json);
    if (source_folder)
        write_quotes(page, &json, &lines, source_folder);
    nsp_page_end_part(page, &json, "lines");
    nsp_page_add_tab(page, "lines");
    return NULL;
}
