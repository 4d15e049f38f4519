/* A flame graph as one picture. It has no script, so trackers that show SVG files accept it. */
#include "analysis/pruning.h"
#include "base/map.h"
#include "export/export.h"
#include "export/labels.h"
#include "text/text.h"
#include "text/units.h"

/* In pixels. */
enum {
    WIDTH = 1200,
    MARGIN = 16,
    GRAPH_WIDTH = WIDTH - 2 * MARGIN,
    GRAPH_TOP = 64,
    ROW = 18,
    NOTE_ROW = 15,
    PADDING = 4,
};

enum {
    MOST_LEVELS = 200,
    FEWEST_LETTERS = 7,
    TITLE_COLUMNS = 125,
    NOTE_COLUMNS = 170,
};

#define LETTER_WIDTH 6.7 /* Of the frames' monospaced font. */
#define NARROWEST 0.4

struct frame {
    double x, width; /* The width is 0 if it is not drawn. */
    double scale;    /* Pixels for each unit of its children's weight. */
    double next_x;   /* Of its next child. */
};

struct graph {
    const struct nsp_export *export;
    struct nsp_tree tree;
    struct frame *frames; /* By node; then the root's. */
    double whole;
    size_t levels, hidden;
    bool has_overhead;
};

static void write_text(FILE *stream, const char *harmless)
{
    for (const char *c = harmless; *c; c++) {
        /* U+FFFE and U+FFFF are UTF-8, but not XML. */
        if (nsp_starts_with(c, "\xef\xbf\xbe") || nsp_starts_with(c, "\xef\xbf\xbf")) {
            fprintf(stream, "\\xef\\xbf\\x%02x", (uint8_t)c[2]);
            c += 2;
        } else if (strchr("<>&", *c)) {
            fputs(*c == '<' ? "&lt;" : *c == '>' ? "&gt;" : "&amp;", stream);
        } else {
            fputc(*c, stream);
        }
    }
}

static double weight_of(const struct nsp_tree_node *node)
{
    return nsp_node_weight(node, NSP_RANK_BY_TOTAL);
}

static size_t parent_of(const struct graph *graph, const struct nsp_tree_node *node)
{
    return node->parent == NSP_NO_PARENT ? graph->tree.count : node->parent;
}

/* No time is corrected to below zero, so children may add up to more than their parent. They then
 * shrink to fit. */
static void lay_out(struct graph *graph)
{
    size_t count = graph->tree.count;
    NSP_AUTO_FREE double *inner = nsp_alloc(count + 1, sizeof *inner);
    NSP_EACH (node, &graph->tree)
        inner[parent_of(graph, node)] += weight_of(node);
    graph->whole = inner[count];
    graph->frames[count] =
        (struct frame){.scale = GRAPH_WIDTH / NSP_MAX(graph->whole, 1), .next_x = MARGIN};
    for (size_t i = 0; i < count; i++) {
        const struct nsp_tree_node *node = &graph->tree.items[i];
        struct frame *parent = &graph->frames[parent_of(graph, node)];
        double weight = weight_of(node), width = weight * parent->scale;
        if (width < NARROWEST || node->depth >= MOST_LEVELS) {
            graph->hidden += weight > 0;
            continue;
        }
        graph->frames[i] = (struct frame){parent->next_x, width, width / NSP_MAX(weight, inner[i]),
                                          parent->next_x};
        parent->next_x += width;
        graph->levels = NSP_MAX(graph->levels, node->depth + 1);
        graph->has_overhead |= node->figures.overhead_dominates;
    }
}

static void write_tooltip(const struct graph *graph, const struct nsp_tree_node *node,
                          const char *name)
{
    FILE *stream = graph->export->stream;
    const struct nsp_figures *figures = &node->figures;
    bool is_count = nsp_figures_are_counts(figures);
    fputs("<title>", stream);
    write_text(stream, name);
    fprintf(stream, "\n%s%s", nsp_format_amount(weight_of(node), is_count).text,
            figures->by_instructions ? " instructions"
            : is_count               ? " samples"
                                     : "");
    if (!is_count && figures->total_error_ns > 0)
        fprintf(stream, " ±%s", nsp_format_bound(figures->total_error_ns).text);
    fputs(", ", stream);
    write_text(stream, nsp_format_share(weight_of(node), graph->whole).text);
    fprintf(stream, "; self %s", nsp_format_amount(nsp_figures_self(figures), is_count).text);
    if (!figures->of_samples)
        fprintf(stream, "; %s call%s", nsp_format_count(figures->calls).text,
                nsp_plural(figures->calls));
    fputs("</title>", stream);
}

static void write_frame(const struct graph *graph, const struct nsp_tree_node *node,
                        const struct frame *frame)
{
    /* The colour only sets neighbours apart, so nothing is lost to those who cannot see it. */
    static const char *const fills[] = {"#f9c784", "#f6b26b", "#fbd99d",
                                        "#f4a878", "#f7cf6e", "#f8bb95"};
    FILE *stream = graph->export->stream;
    NSP_AUTO_FREE char *name =
        nsp_label_name(graph->export->trace, nsp_label_of_function(node->function));
    size_t y = GRAPH_TOP + (graph->levels - 1 - node->depth) * ROW;
    fputs("<g>", stream);
    write_tooltip(graph, node, name);
    fprintf(
        stream, "<rect x=\"%.2f\" y=\"%zu\" width=\"%.2f\" height=\"%d\" rx=\"2\" fill=\"%s\"/>",
        frame->x, y, frame->width - (frame->width > 2 ? 0.6 : 0), ROW - 1,
        node->function == NSP_FOLDED ? "#d5d8de" : fills[nsp_map_key_of(name) % NSP_LENGTH(fills)]);
    double letters = (frame->width - 2 * PADDING) / LETTER_WIDTH;
    if (letters >= FEWEST_LETTERS) {
        const char *mark = node->figures.overhead_dominates ? " ~" : "";
        NSP_AUTO_FREE char *label = nsp_text_keep_start(name, (size_t)letters - strlen(mark));
        fprintf(stream, "<text x=\"%.2f\" y=\"%zu\">", frame->x + PADDING, y + ROW - 6);
        write_text(stream, label);
        fprintf(stream, "%s</text>", mark);
    }
    fputs("</g>\n", stream);
}

/* As lines that fit. */
static void add_note(struct nsp_strings *lines, const char *prefix, const char *message)
{
    NSP_AUTO_FREE char *text = nsp_format("%s%s", prefix, message);
    char *line = NULL, *rest = NULL;
    for (char *word = strtok_r(text, " ", &rest); word; word = strtok_r(NULL, " ", &rest)) {
        if (line && nsp_text_width(line) + nsp_text_width(word) >= NOTE_COLUMNS) {
            NSP_PUSH(lines, line);
            line = NULL;
        }
        nsp_text_append(&line, " ", "%s", word);
    }
    if (line)
        NSP_PUSH(lines, line);
}

static struct nsp_strings notes_of(const struct graph *graph)
{
    struct nsp_strings lines = {0};
    NSP_CLEANUP(nsp_notices_deinit)
    struct nsp_notices notices = nsp_export_notices(graph->export, false);
    if (graph->has_overhead)
        add_note(&lines, "~ ",
                 "Over half of the measured time may be tracing overhead. Point at a frame for its "
                 "error bound.");
    if (graph->hidden)
        nsp_notices_add(&notices, "hidden", NSP_REMARK,
                        "Left out %s call path%s too narrow to draw, or over %d deep.",
                        nsp_format_count(graph->hidden).text, nsp_plural(graph->hidden),
                        MOST_LEVELS);
    NSP_EACH (notice, &notices)
        add_note(&lines, notice->warning ? "Warning: " : "", notice->message);
    return lines;
}

static void write_line(FILE *stream, size_t y, const char *attributes, const char *harmless)
{
    fprintf(stream, "<text x=\"%d\" y=\"%zu\" %s>", MARGIN, y, attributes);
    write_text(stream, harmless);
    fputs("</text>\n", stream);
}

static void write_heading(const struct graph *graph)
{
    const struct nsp_summary *summary = &graph->export->trace->summary;
    NSP_AUTO_FREE char *command = nsp_export_command(graph->export);
    NSP_AUTO_FREE char *title = nsp_text_keep_start(command, TITLE_COLUMNS);
    NSP_AUTO_FREE char *subtitle =
        graph->levels
            ? nsp_format("%s%s in %s thread%s. Callees stand on their callers.",
                         nsp_format_amount(graph->whole, nsp_summary_is_by_count(summary)).text,
                         summary->by_instructions ? " instructions"
                         : summary->by_samples    ? " samples"
                                                  : "",
                         nsp_format_count(summary->threads.count).text,
                         nsp_plural(summary->threads.count))
            : nsp_strdup("The trace has no timed calls to draw.");
    write_line(graph->export->stream, 28, "font-size=\"16\" font-weight=\"600\"", title);
    write_line(graph->export->stream, 47, "font-size=\"12\" fill=\"#5b6472\"", subtitle);
}

static struct nsp_error *write_svg(const struct nsp_export *export)
{
    NSP_AUTO_VECTOR struct nsp_tree tree = nsp_trace_tree(export->trace, export->times);
    NSP_AUTO_FREE struct frame *frames = nsp_alloc(tree.count + 1, sizeof *frames);
    struct graph graph = {.export = export, .tree = tree, .frames = frames};
    lay_out(&graph);
    NSP_CLEANUP(nsp_strings_release) struct nsp_strings notes = notes_of(&graph);
    size_t bottom = GRAPH_TOP + graph.levels * ROW + PADDING;
    size_t height = bottom + notes.count * NOTE_ROW + MARGIN;

    FILE *stream = export->stream;
    fprintf(stream,
            "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
            "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%zu\" viewBox=\"0 0 "
            "%d %zu\" "
            "font-family=\"system-ui, sans-serif\" font-size=\"11\" fill=\"#1b1f27\">\n"
            "<rect width=\"100%%\" height=\"100%%\" fill=\"#fff\"/>\n",
            WIDTH, height, WIDTH, height);
    write_heading(&graph);
    fputs("<g font-family=\"ui-monospace, Menlo, Consolas, monospace\">\n", stream);
    for (size_t i = 0; i < tree.count; i++)
        if (frames[i].width > 0)
            write_frame(&graph, &tree.items[i], &frames[i]);
    fputs("</g>\n", stream);
    for (size_t i = 0; i < notes.count; i++)
        write_line(stream, bottom + (i + 1) * NOTE_ROW, "fill=\"#5b6472\"", notes.items[i]);
    fputs("</svg>\n", stream);
    return NULL;
}

const struct nsp_export_format nsp_export_svg = {.name = "svg",
                                                 .extensions = {".svg"},
                                                 .needs = NSP_NEED_TREE,
                                                 .holds_notices = true,
                                                 .write = write_svg};
