/* `nanospan annotate`: a function's source and assembly, with how often each part ran. */
#include <inttypes.h>

#include "cli/command.h"
#include "cli/module_files.h"
#include "cli/notices.h"
#include "cli/report_details.h"
#include "cli/report_lines.h"
#include "cli/rows.h"
#include "cli/source_text.h"
#include "query/flow_functions.h"
#include "query/sample_counts.h"
#include "text/names.h"
#include "text/text.h"
#include "text/units.h"
#include "x86/decode.h"
#include "x86/disassemble.h"

static const char help[] =
    "Usage: nanospan annotate [OPTIONS] FUNCTION [FILE]\n"
    "\n"
    "Lists a function's instructions under their source lines, with the samples of\n"
    "each, or how often it ran. FUNCTION may be a glob. FILE holds samples or\n"
    "instructions, and is " NSP_DEFAULT_TRACE " by default.\n"
    "\n"
    "Options:\n"
    "      --by WHAT        instruction (default), or line for the source alone\n"
    "      --source-dir DIR Look for source files here first\n"
    "      --all            Show every function that matches, not the 3 largest\n"
    "      --measure WHAT   Count instructions or samples\n" NSP_SAMPLES_HELP NSP_TEXT_HELP
    "\n" NSP_FILTER_HELP "\n"
    "Columns:\n"
    "  share     Of the function's own instructions or samples\n"
    "  count     Its runs or samples; of a line, the sum over its instructions\n"
    "  address   As the program or library was linked, and as objdump has it\n"
    "\n"
    "Examples:\n"
    "  nanospan annotate parse\n"
    "  nanospan annotate --by line 'Lexer::*'\n"
    "  nanospan annotate memcpy --under handle_request\n";

enum {
    OPTION_BY = NSP_VIEW_OWN_OPTION,
    OPTION_SOURCE,
    SHOWN_FUNCTIONS = 3,
    SHARE_WIDTH = 6,
    ADDRESS_WIDTH = 8,
    MOST_IDLE_LINES = 8, /* Between two that ran. */
};

static const double hot_share = 0.05;

struct settings {
    bool by_line;
    const char *folder;
};

struct listing {
    const struct nsp_function_row *row;
    const struct nsp_address_count *addresses;
    size_t count;
    uint64_t sum;
};

struct listings NSP_VECTOR(struct listing);

struct printer {
    struct nsp_view *view;
    struct nsp_source_texts texts;
    const struct listing *listing;
    int count_width, address_width;
};

static struct nsp_error *take_option(void *opaque, int option, const char *value)
{
    struct settings *settings = opaque;
    if (option == OPTION_SOURCE) {
        settings->folder = value;
        return NULL;
    }
    settings->by_line = !strcmp(value, "line");
    return settings->by_line || !strcmp(value, "instruction")
               ? NULL
               : nsp_error_create("'%s' is not instruction or line", value);
}

static struct nsp_error *prepare(struct nsp_view *view, void *opaque)
{
    (void)opaque;
    if (view->measure && !strcmp(view->measure, "time"))
        return nsp_error_create("an instruction has a count, but no time");
    return view->name ? NULL : nsp_error_create("name a function");
}

static int by_falling_sum(const void *left, const void *right)
{
    const struct listing *a = left, *b = right;
    return a->sum != b->sum ? NSP_COMPARE(b->sum, a->sum) : NSP_COMPARE(a->row, b->row);
}

/* Both vectors rise by function. */
static struct listings find_listings(const struct nsp_function_rows *rows,
                                     const struct nsp_address_counts *addresses,
                                     const bool *matches)
{
    struct listings listings = {0};
    size_t next = 0;
    NSP_EACH (row, rows) {
        while (next < addresses->count && addresses->items[next].function < row->function)
            next++;
        if (!matches[row->function] || next == addresses->count)
            continue;
        struct listing listing = {.row = row, .addresses = &addresses->items[next]};
        for (; next < addresses->count && addresses->items[next].function == row->function;
             next++) {
            listing.count++;
            listing.sum += addresses->items[next].count;
        }
        if (listing.count)
            NSP_PUSH(&listings, listing);
    }
    NSP_SORT(&listings, by_falling_sum);
    return listings;
}

/* Returns the other function that it leads to, or NULL; borrowed. */
static const char *disassemble(struct nsp_trace *trace, const struct nsp_address_count *address,
                               struct nsp_disassembly *text)
{
    *text = (struct nsp_disassembly){0};
    if (address->bytes)
        nsp_disassemble(address->bytes, address->length, address->address, text);
    if (trace->summary.of_samples) {
        uint32_t function = text->target
                                ? nsp_sampled_function_at(trace, address->host, text->target)
                                : NSP_NO_SOURCE;
        return function == NSP_NO_SOURCE ? NULL : nsp_trace_name(trace, function);
    }
    uint64_t bias = nsp_flow_shown_bias(trace->flow_functions, address->object);
    struct nsp_arrival to =
        nsp_flow_function_at(trace->flow_functions, address->object, text->target + bias);
    bool named = text->target && !(to.traits & NSP_CODE_UNNAMED) &&
                 (to.function != address->function || to.traits & NSP_CODE_ENTRY);
    return named ? nsp_trace_name(trace, to.function) : NULL;
}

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
static bool starts_piece(const struct listing *listing, size_t i)
{
    const struct nsp_address_count *address = &listing->addresses[i];
    return !i || address->object != address[-1].object || address->kind != address[-1].kind ||
           address->host != address[-1].host;
}

static void print_piece_heading(struct printer *printer, size_t first)
{
    static const char *const kinds[NSP_FRAME_KINDS] = {"Compiled", "In the kernel",
                                                       "Compiled at run time", "Interpreted"};
    const struct listing *listing = printer->listing;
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
    const struct listing *listing = printer->listing;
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
        const char *target = disassemble(trace, address, &text);
        char *row = nsp_format("%*" PRIx64 "%s%-*s", printer->address_width, address->address,
                               *text.mnemonic ? "  " : "", *text.operands ? 6 : 0, text.mnemonic);
        if (*text.operands)
            nsp_text_append(&row, " ", "%s", text.operands);
        if (target)
            nsp_text_append(&row, "  ; ", "%s", target);
        print_row(printer, address->count, NSP_STYLE_PLAIN, row);
    }
}

/* The function's own file comes first, and what has no line last. */
static int by_file_and_line(const void *left, const void *right, void *own_file)
{
    const struct nsp_line_count *a = left, *b = right;
    if (a->file == b->file)
        return NSP_COMPARE(a->line, b->line);
    if (!a->file || !b->file)
        return a->file ? -1 : 1;
    int order = !strcmp(b->file, own_file) - !strcmp(a->file, own_file);
    return order ? order : strcmp(a->file, b->file);
}

static struct nsp_line_counts lines_of(const struct nsp_view *view, const struct listing *listing)
{
    struct nsp_line_counts lines = nsp_count_lines(listing->addresses, listing->count);
    qsort_r(lines.items, lines.count, sizeof *lines.items, by_file_and_line,
            view->summary->catalog->functions.items[listing->row->function].file);
    return lines;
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
    NSP_AUTO_VECTOR struct nsp_line_counts lines = lines_of(printer->view, printer->listing);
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

static void print_sum(const struct nsp_view *view, const struct listing *listing)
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

static void print_listings(struct nsp_view *view, const struct settings *settings,
                           const struct listings *listings)
{
    const struct nsp_terminal *terminal = &view->terminal;
    struct printer printer = {.view = view,
                              .texts = {.recorded_unix_ns = view->summary->catalog->start_unix_ns,
                                        .folder = settings->folder}};
    size_t shown = view->all ? listings->count : NSP_MIN(listings->count, SHOWN_FUNCTIONS);
    nsp_view_print_heading(view);
    for (size_t i = 0; i < shown; i++) {
        const struct listing *listing = printer.listing = &listings->items[i];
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
        nsp_terminal_say(terminal, NSP_STYLE_PLAIN, "No instruction of that function %s.",
                         view->trace->filter_text    ? "passes the filter"
                         : view->summary->of_samples ? "has a sample"
                                                     : "ran");
    if (shown < listings->count)
        nsp_terminal_say(terminal, NSP_STYLE_PLAIN, "Hid %s more function%s; --all shows them.",
                         nsp_format_count(listings->count - shown).text,
                         nsp_plural(listings->count - shown));
    nsp_source_texts_warn(&printer.texts, terminal, true);
    nsp_source_texts_deinit(&printer.texts);
    nsp_notices_print(view, NSP_NOTICE_REMARK);
}

static void write_listing(struct nsp_view *view, const struct listing *listing,
                          struct nsp_json *json)
{
    nsp_row_write_json(
        view, json,
        &(struct nsp_row){.function = listing->row->function, .figures = &listing->row->figures});
    NSP_AUTO_VECTOR struct nsp_line_counts lines = lines_of(view, listing);
    nsp_json_begin_array(json, "lines");
    NSP_EACH (line, &lines) {
        nsp_json_begin_object(json, NULL);
        nsp_line_write_json(view, json, line);
        nsp_json_end_object(json);
    }
    nsp_json_end_array(json);
    nsp_json_begin_array(json, "code");
    for (size_t i = 0; i < listing->count; i++) {
        const struct nsp_address_count *address = &listing->addresses[i];
        struct nsp_line_count line = address->line;
        line.count = address->count;
        struct nsp_disassembly text;
        const char *target = disassemble(view->trace, address, &text);
        nsp_json_begin_object(json, NULL);
        nsp_json_optional(json, "address", address->address || address->bytes, address->address);
        if (view->summary->of_samples) {
            nsp_json_optional(json, "piece", address->object, address->object);
            nsp_json_string(json, "inlined_into",
                            address->host == address->function
                                ? NULL
                                : nsp_trace_name(view->trace, address->host));
        }
        nsp_json_string(json, "mnemonic", address->bytes ? text.mnemonic : NULL);
        nsp_json_string(json, "operands", address->bytes ? text.operands : NULL);
        nsp_json_string(json, "target", target);
        nsp_line_write_json(view, json, &line);
        nsp_json_end_object(json);
    }
    nsp_json_end_array(json);
}

/* The trace keeps only the hottest code. */
static void add_missing_bytes(struct nsp_address_counts *addresses, struct nsp_module_files *files)
{
    NSP_EACH (address, addresses) {
        if (address->bytes || address->kind != NSP_FRAME_NATIVE || !address->address)
            continue;
        struct nsp_reader code = nsp_module_bytes(
            files, files->catalog->functions.items[address->host].module, address->address);
        struct nsp_insn insn;
        if (code.size && nsp_insn_decode(code.data, code.size, &insn)) {
            address->bytes = code.data;
            address->length = insn.length;
        }
    }
}

static struct nsp_error *show(struct nsp_view *view, void *settings)
{
    NSP_AUTO_VECTOR struct nsp_address_counts addresses = {0};
    if (!view->summary->of_samples)
        NSP_TRY(nsp_count_addresses(view->trace, &addresses));
    NSP_CLEANUP(nsp_globs_deinit) struct nsp_globs name = {0};
    NSP_TRY(nsp_globs_add(&name, view->name));
    NSP_AUTO_FREE bool *matches = NULL;
    NSP_TRY(nsp_trace_match(view->trace, "annotate", &name, &matches));
    NSP_CLEANUP(nsp_module_files_deinit)
    struct nsp_module_files files = {.catalog = view->summary->catalog};
    if (view->summary->of_samples) {
        addresses = nsp_count_sampled_addresses(view->trace, matches);
        add_missing_bytes(&addresses, &files);
    }
    NSP_AUTO_VECTOR struct nsp_function_rows rows = nsp_trace_functions(view->trace, view->times);
    NSP_AUTO_VECTOR struct listings listings = find_listings(&rows, &addresses, matches);
    if (!view->json) {
        print_listings(view, settings, &listings);
        return NULL;
    }
    struct nsp_json json;
    nsp_view_begin_json(view, &json);
    nsp_json_begin_array(&json, "functions");
    NSP_EACH (listing, &listings) {
        nsp_json_begin_object(&json, NULL);
        write_listing(view, listing, &json);
        nsp_json_end_object(&json);
    }
    nsp_json_end_array(&json);
    nsp_json_end_object(&json);
    return NULL;
}

int nsp_command_annotate(int argc, char **argv)
{
    static const struct option options[] = {
        {"by", required_argument, NULL, OPTION_BY},
        {"source-dir", required_argument, NULL, OPTION_SOURCE},
        {0},
    };
    static const struct nsp_view_command command = {.help = help,
                                                    .long_options = options,
                                                    .needs = NSP_NEED_FUNCTIONS,
                                                    .sample_flags = NSP_SAMPLES_ACCEPTED |
                                                                    NSP_SAMPLES_PREFERRED,
                                                    .takes_name = true,
                                                    .has_no_times = true,
                                                    .take_option = take_option,
                                                    .prepare = prepare,
                                                    .show = show};
    return nsp_view_run(&command, &(struct settings){0}, argc, argv);
}
