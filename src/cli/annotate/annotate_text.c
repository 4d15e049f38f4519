#include <inttypes.h>

#include "cli/annotate/annotate_listing.h"
#include "cli/output/notices.h"
#include "cli/output/source_text.h"
#include "cli/report/report_details.h"
#include "text/names.h"
#include "text/text.h"
#include "text/units.h"

enum {
    SHOWN_FUNCTIONS = 3,
    SHARE_WIDTH = 6,
    ADDRESS_WIDTH = 8,
    MOST_IDLE_LINES = 8, /* Between two that ran. */
};

static const double hot_share = 0.05;

struct printer {
    struct nsp_view *view;
    struct nsp_source_texts texts;
    const struct nsp_annotation *listing;
    int count_width, address_width;
};

/* Consumes `text`. */
static void print_row(const struct printer *printer, uint64_t count, enum nsp_style style,
                      char *text)
{
    const struct nsp_terminal *terminal = &printer->view->terminal;
    double whole = (double)printer->listing->sum;
    NSP_AUTO_FREE char *line = nsp_format(
        "%*s  %*s  %s", SHARE_WIDTH, count ? nsp_format_share((double)count, whole).text : "",
        printer->count_width, count ? nsp_format_count(count).text : "", text);
    free(text);
    NSP_AUTO_FREE char *harmless = nsp_text_harmless(line, terminal->unicode);
    NSP_AUTO_FREE char *cut =
        nsp_text_keep_start(harmless, terminal->width ? terminal->width : SIZE_MAX);
    nsp_terminal_write(terminal, (double)count >= hot_share * whole ? NSP_STYLE_WARNING : style,
                       cut);
    nsp_terminal_blank_line(terminal);
}

static void print_titles(struct printer *printer, uint64_t largest, const char *rest)
{
    printer->count_width = (int)NSP_MAX(strlen(nsp_format_count(largest).text), strlen("count"));
    nsp_terminal_line(&printer->view->terminal, NSP_STYLE_BOLD, "%*s  %*s  %s", SHARE_WIDTH,
                      "share", printer->count_width, "count", rest);
}

static void print_source_heading(struct printer *printer, const struct nsp_line_count *line,
                                 uint64_t count)
{
    char *text = line->file ? nsp_format("%s:%u", basename(line->file), line->line)
                            : nsp_strdup("(no line)");
    NSP_AUTO_FREE char *inlined = line->inlined ? nsp_name_plain(line->inlined) : NULL;
    const char *source = nsp_source_text(&printer->texts, line->file, line->line);
    if (source)
        nsp_text_append(&text, "  ", "%s", source + strspn(source, " "));
    if (inlined)
        nsp_text_append(&text, "  ", "[inlined %s]", inlined);
    print_row(printer, count, NSP_STYLE_ACCENT, text);
}

/* A function may have been sampled in several pieces of code: as compiled anew, or inlined. */
static bool starts_piece(const struct nsp_annotation *listing, size_t i)
{
    const struct nsp_address_count *address = &listing->addresses[i];
    return !i || address->object != address[-1].object || address->kind != address[-1].kind ||
           address->host != address[-1].host;
}

static void print_piece_heading(struct printer *printer, size_t first)
{
    static const char *const kinds[NSP_FRAME_KINDS] = {"Compiled", "In the kernel",
                                                       "Compiled at run time", "Interpreted"};
    const struct nsp_annotation *listing = printer->listing;
    const struct nsp_address_count *address = &listing->addresses[first];
    uint64_t sum = address->count;
    for (size_t i = first + 1; i < listing->count && !starts_piece(listing, i); i++)
        sum += listing->addresses[i].count;
    bool is_inlined = address->host != address->function;
    if (sum == listing->sum && !is_inlined && address->bytes && address->kind == NSP_FRAME_NATIVE)
        return;
    char *text = is_inlined ? nsp_format("Inlined into %s",
                                         nsp_trace_name(printer->view->trace, address->host))
                            : nsp_strdup(kinds[address->kind]);
    if (!address->bytes && address->kind != NSP_FRAME_INTERPRETED)
        nsp_text_append(&text, "; ",
                        "the trace lacks this code, so only what was sampled is listed");
    if (first)
        nsp_terminal_blank_line(&printer->view->terminal);
    print_row(printer, sum, NSP_STYLE_BOLD, text);
}

static void print_instructions(struct printer *printer)
{
    struct nsp_trace *trace = printer->view->trace;
    const struct nsp_annotation *listing = printer->listing;
    printer->address_width = ADDRESS_WIDTH;
    for (size_t i = 0; i < listing->count; i++)
        printer->address_width = NSP_MAX(
            printer->address_width, snprintf(NULL, 0, "%" PRIx64, listing->addresses[i].address));
    NSP_AUTO_FREE char *titles = nsp_format("%*s  instruction", printer->address_width, "address");
    print_titles(printer, listing->sum, titles);
    struct nsp_line_count last = {0};
    for (size_t i = 0; i < listing->count; i++) {
        const struct nsp_address_count *address = &listing->addresses[i];
        if (trace->summary.of_samples && starts_piece(listing, i)) {
            print_piece_heading(printer, i);
            last = (struct nsp_line_count){0};
        } else if (i && address->bytes &&
                   address->address > address[-1].address + address[-1].length) {
            print_row(printer, 0, NSP_STYLE_DIM, nsp_format("%*s", printer->address_width, "..."));
        }
        if (!address->bytes && !address->address) {
            print_source_heading(printer, &address->line, address->count);
            continue;
        }
        if (address->line.file != last.file || address->line.line != last.line)
            print_source_heading(printer, &address->line, 0);
        last = address->line;
        struct nsp_disassembly text;
        const char *target = nsp_annotation_disassemble(trace, address, &text);
        char *row = nsp_format("%*" PRIx64 "%s%-*s", printer->address_width, address->address,
                               *text.mnemonic ? "  " : "", *text.operands ? 6 : 0, text.mnemonic);
        if (*text.operands)
            nsp_text_append(&row, " ", "%s", text.operands);
        if (target)
            nsp_text_append(&row, "  ; ", "%s", target);
        print_row(printer, address->count, NSP_STYLE_PLAIN, row);
    }
}

static void print_line(struct printer *printer, const char *file, uint32_t line, uint64_t count)
{
    const char *source = nsp_source_text(&printer->texts, file, line);
    if (source || count)
        print_row(printer, count, count ? NSP_STYLE_PLAIN : NSP_STYLE_DIM,
                  nsp_format("%5u%s%s", line, source && *source ? "  " : "", source ? source : ""));
}

static void print_lines(struct printer *printer)
{
    NSP_AUTO_VECTOR struct nsp_line_counts lines =
        nsp_annotation_lines(printer->view, printer->listing);
    print_titles(printer, printer->listing->sum, " line  source");
    struct nsp_line_count last = {0};
    NSP_EACH (line, &lines) {
        if (!line->file) {
            print_row(printer, line->count, NSP_STYLE_PLAIN, nsp_strdup("(no line)"));
            continue;
        }
        if (line->file != last.file)
            print_row(printer, 0, NSP_STYLE_ACCENT, nsp_strdup(line->file));
        else if (line->line - last.line > MOST_IDLE_LINES + 1)
            print_row(printer, 0, NSP_STYLE_DIM, nsp_strdup("  ..."));
        else
            while (++last.line < line->line)
                print_line(printer, line->file, last.line, 0);
        print_line(printer, line->file, line->line, line->count);
        last = *line;
    }
}

static void print_sum(const struct nsp_view *view, const struct nsp_annotation *listing)
{
    const struct nsp_summary *summary = view->summary;
    uint64_t calls = listing->row->figures.calls, sum = listing->sum;
    if (summary->of_samples)
        nsp_terminal_say(&view->terminal, NSP_STYLE_PLAIN,
                         "%s sample%s (%s) in its own code and what was inlined there",
                         nsp_format_count(sum).text, nsp_plural(sum),
                         nsp_format_share((double)sum, (double)summary->samples).text);
    else
        nsp_terminal_say(&view->terminal, NSP_STYLE_PLAIN,
                         "%s instruction%s of its own (%s) in %s call%s",
                         nsp_format_count(sum).text, nsp_plural(sum),
                         nsp_format_share((double)sum, (double)summary->instructions).text,
                         nsp_format_count(calls).text, nsp_plural(calls));
}

static void say_why_none(const struct nsp_view *view)
{
    bool is_only_a_caller = view->summary->of_samples && !view->trace->filter_text;
    nsp_terminal_say(&view->terminal, NSP_STYLE_PLAIN, "No instruction of that function %s.",
                     view->trace->filter_text ? "passes the filter"
                     : is_only_a_caller       ? "has a sample"
                                              : "ran");
    if (!is_only_a_caller)
        return;
    NSP_AUTO_FREE char *name = nsp_shell_quote(view->name);
    nsp_terminal_say(&view->terminal, NSP_STYLE_PLAIN,
                     "tree --samples --root %s shows the samples in what it called, and record "
                     "--instructions counts every instruction.",
                     name);
}

void nsp_annotations_print(struct nsp_view *view, const struct nsp_annotation_style *settings,
                           const struct nsp_annotations *listings)
{
    const struct nsp_terminal *terminal = &view->terminal;
    struct printer printer = {.view = view,
                              .texts = {.recorded_unix_ns = view->summary->catalog->start_unix_ns,
                                        .folder = settings->folder}};
    size_t shown = view->all ? listings->count : NSP_MIN(listings->count, SHOWN_FUNCTIONS);
    nsp_view_print_heading(view);
    for (size_t i = 0; i < shown; i++) {
        const struct nsp_annotation *listing = printer.listing = &listings->items[i];
        nsp_details_print_title(view, listing->row->function);
        print_sum(view, listing);
        nsp_terminal_blank_line(terminal);
        if (settings->by_line)
            print_lines(&printer);
        else
            print_instructions(&printer);
        nsp_terminal_blank_line(terminal);
    }
    if (!shown)
        say_why_none(view);
    if (shown < listings->count)
        nsp_terminal_say(terminal, NSP_STYLE_PLAIN, "Hid %s more function%s; --all shows them.",
                         nsp_format_count(listings->count - shown).text,
                         nsp_plural(listings->count - shown));
    nsp_source_texts_warn(&printer.texts, terminal, true);
    nsp_source_texts_deinit(&printer.texts);
    nsp_notices_print(view, NSP_NOTICE_REMARK);
}
