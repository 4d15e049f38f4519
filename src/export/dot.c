/* The call graph in Graphviz's language. Beside its label, each node and edge has its exact figures
 * as attributes, for scripts. */
#include <inttypes.h>
#include <math.h>

#include "export/call_graph.h"
#include "export/export.h"
#include "export/labels.h"
#include "text/names.h"
#include "text/text.h"
#include "text/units.h"

enum {
    NAME_WIDTH = 48,
    LEGEND_WIDTH = 110,
    LONGEST_TEXT = 1000, /* Older versions refuse a string of 16 KB. */
};

/* Part of a quoted label. Graphviz expands HTML's entities even there. */
static void write_escaped(FILE *stream, const char *text, size_t size)
{
    for (const char *c = text; c < text + size; c++) {
        if (*c == '"' || *c == '\\')
            fputc('\\', stream);
        fputc(*c, stream);
        if (*c == '&')
            fputs("amp;", stream);
    }
}

/* As lines of the legend, flush left and broken at spaces. `text` is harmless. */
static void write_paragraph(FILE *stream, const char *prefix, const char *text)
{
    NSP_AUTO_FREE char *cut = nsp_text_keep_start(text, LONGEST_TEXT);
    fputs(prefix, stream);
    size_t column = strlen(prefix);
    for (const char *word = cut; *word;) {
        size_t size = strcspn(word, " ");
        size += strspn(word + size, " ");
        if (column && column + size > LEGEND_WIDTH) {
            fputs("\\l", stream);
            column = 0;
        }
        write_escaped(stream, word, size);
        column += size;
        word += size;
    }
    fputs("\\l", stream);
}

static void write_legend(const struct nsp_export *export, const struct nsp_call_graph *graph)
{
    FILE *stream = export->stream;
    NSP_AUTO_FREE char *command = nsp_export_command(export);
    fputs("  label=\"", stream);
    write_paragraph(stream, "", command);
    if (graph->hidden_nodes || graph->hidden_edges) {
        NSP_AUTO_FREE char *hidden = nsp_format(
            "Hid %s function%s and %s edge%s with the least time and calls; --nodes N shows more. "
            "Dotted edges pass through hidden functions.",
            nsp_format_count(graph->hidden_nodes).text, nsp_plural(graph->hidden_nodes),
            nsp_format_count(graph->hidden_edges).text, nsp_plural(graph->hidden_edges));
        write_paragraph(stream, "", hidden);
    }
    NSP_CLEANUP(nsp_notices_deinit) struct nsp_notices notices = nsp_export_notices(export, false);
    NSP_EACH (notice, &notices)
        write_paragraph(stream, notice->warning ? "Warning: " : "", notice->message);
    fputs("\";\n", stream);
}

static double share_of(const struct nsp_call_graph *graph, double amount)
{
    return fmin(amount / fmax(graph->whole, 1), 1);
}

static void write_attribute(FILE *stream, const struct nsp_call_graph *graph, const char *name,
                            double amount)
{
    fprintf(stream, ", %s_%s=%" PRIu64, name, graph->unit, nsp_ns_of_steps(1, amount));
}

static void begin_label(FILE *stream, const struct nsp_call_graph *graph, uint64_t calls)
{
    if (graph->has_calls)
        fprintf(stream, "calls=%" PRIu64 ", ", calls);
    fputs("label=\"", stream);
}

static void write_calls(FILE *stream, uint64_t calls)
{
    fprintf(stream, "%s call%s", nsp_format_count(calls).text, nsp_plural(calls));
}

static void write_amount(FILE *stream, const struct nsp_call_graph *graph, const char *name,
                         double amount)
{
    fprintf(stream, "\\n%s %s (%s)", name, nsp_format_amount(amount, graph->by_count).text,
            nsp_format_share(amount, graph->whole).text);
}

static void write_node(const struct nsp_export *export, const struct nsp_call_graph *graph,
                       size_t index)
{
    FILE *stream = export->stream;
    const struct nsp_function_row *node = &graph->nodes.items[index];
    const struct nsp_figures *figures = &node->figures;
    NSP_AUTO_FREE char *name = nsp_label_name(export->trace, nsp_label_of_function(node->function));
    NSP_AUTO_FREE char *brief = nsp_name_shorten(name, NAME_WIDTH);
    NSP_AUTO_FREE char *full = nsp_name_shorten(name, LONGEST_TEXT);
    NSP_AUTO_FREE char *quoted = nsp_quote(full, '\\');
    fprintf(stream, "  n%zu [function=%s, ", index, quoted);
    begin_label(stream, graph, figures->calls);
    write_escaped(stream, brief, strlen(brief));
    fputs(figures->inlined ? " (inlined)" : "", stream);
    if (graph->has_calls) {
        fputs("\\n", stream);
        write_calls(stream, figures->calls);
    }
    if (figures->is_loop)
        fprintf(stream, ", %s iteration%s", nsp_format_count(figures->iterations).text,
                nsp_plural(figures->iterations));
    if (!figures->timed) {
        fputs("\\ncounted, not timed\", style=\"rounded,dashed\"];\n", stream);
        return;
    }
    write_amount(stream, graph, "total", nsp_figures_total(figures));
    write_amount(stream, graph, "self", nsp_figures_self(figures));
    fputc('"', stream);
    write_attribute(stream, graph, "total", nsp_figures_total(figures));
    write_attribute(stream, graph, "self", nsp_figures_self(figures));
    /* Orange, and deeper with more self time. The root sets small shares apart. */
    fprintf(stream, ", fillcolor=\"0.07 %.2f 1\"];\n",
            sqrt(share_of(graph, nsp_figures_self(figures))));
}

static void write_edge(FILE *stream, const struct nsp_call_graph *graph,
                       const struct nsp_graph_edge *edge)
{
    fprintf(stream, "  n%u -> n%u [", edge->caller, edge->callee);
    begin_label(stream, graph, edge->calls);
    fputc(' ', stream);
    if (graph->has_calls)
        write_calls(stream, edge->calls);
    if (graph->nodes.items[edge->callee].figures.timed) {
        fprintf(stream, "%s%s\"", graph->has_calls ? "\\n " : "",
                nsp_format_amount(edge->total, graph->by_count).text);
        write_attribute(stream, graph, "total", edge->total);
        fprintf(stream, ", penwidth=%.1f", 1 + 4 * share_of(graph, edge->total));
    } else {
        fputc('"', stream);
    }
    fprintf(stream, "%s];\n", edge->indirect ? ", style=dotted" : "");
}

static struct nsp_error *write_dot(const struct nsp_export *export)
{
    NSP_CLEANUP(nsp_call_graph_deinit)
    struct nsp_call_graph graph =
        nsp_call_graph_of(export->trace, export->times, export->most_nodes);
    fputs("digraph calls {\n"
          "  graph [fontname=Helvetica, labelloc=t, labeljust=l, ranksep=0.3];\n"
          "  node [fontname=Helvetica, fontsize=12, shape=box, style=\"rounded,filled\"];\n"
          "  edge [fontname=Helvetica, fontsize=10, color=gray35];\n",
          export->stream);
    write_legend(export, &graph);
    for (size_t i = 0; i < graph.nodes.count; i++)
        write_node(export, &graph, i);
    NSP_EACH (edge, &graph.edges)
        write_edge(export->stream, &graph, edge);
    fputs("}\n", export->stream);
    return NULL;
}

const struct nsp_export_format nsp_export_dot = {.name = "dot",
                                                 .extensions = {".dot", ".gv"},
                                                 .needs = NSP_NEED_FUNCTIONS | NSP_NEED_TREE,
                                                 .holds_notices = true,
                                                 .write = write_dot};
