/* The communication matrix: in figures for a few ranks, and as a map for many. */
#include <math.h>

#include "cli/output/table.h"
#include "cli/report/report_parallel.h"
#include "text/text.h"
#include "text/units.h"

enum {
    MOST_IN_FIGURES = 8,
    MOST_CELLS = 32,
    SHADES = 4,
    SHADE_RATIO = 10,
};

struct matrix {
    size_t size, group; /* Cells a side, and ranks to a cell. */
    uint64_t bytes[MOST_CELLS][MOST_CELLS], messages[MOST_CELLS][MOST_CELLS];
};

static void print_figures(const struct nsp_view *view, const struct matrix *matrix)
{
    struct nsp_text titles[MOST_IN_FIGURES];
    struct nsp_column columns[MOST_IN_FIGURES + 1] = {{.title = "from"}};
    for (size_t to = 0; to < matrix->size; to++) {
        snprintf(titles[to].text, sizeof titles[to].text, "to %zu", to);
        columns[to + 1].title = titles[to].text;
    }
    struct nsp_table *table = nsp_table_create(&view->terminal, columns, matrix->size + 1);
    for (size_t from = 0; from < matrix->size; from++) {
        nsp_table_add(table, nsp_format_count(from).text);
        for (size_t to = 0; to < matrix->size; to++)
            nsp_table_add(table, matrix->messages[from][to]
                                     ? nsp_format_size(matrix->bytes[from][to]).text
                                     : "-");
    }
    nsp_table_finish(table);
}

static const char *shade(const struct nsp_view *view, size_t level)
{
    static const char *const unicode[SHADES] = {"██", "▓▓", "▒▒", "░░"};
    static const char *const ascii[SHADES] = {"##", "**", "++", "--"};
    return nsp_terminal_glyph(&view->terminal, unicode[level], ascii[level]);
}

static void print_map(const struct nsp_view *view, const struct matrix *matrix)
{
    uint64_t most = 0;
    for (size_t cell = 0; cell < matrix->size * matrix->size; cell++)
        most = NSP_MAX(most, matrix->bytes[cell / matrix->size][cell % matrix->size]);
    uint64_t floors[SHADES] = {most / 2};
    for (size_t level = 1; level < SHADES - 1; level++)
        floors[level] = floors[level - 1] / SHADE_RATIO;
    NSP_AUTO_FREE char *heading = nsp_strdup("from\\to ");
    for (size_t to = 0; to < matrix->size; to += 4)
        nsp_text_append(&heading, "", "%-*zu", to + 4 < matrix->size ? 8 : 0, to * matrix->group);
    nsp_terminal_line(&view->terminal, NSP_STYLE_BOLD, "%s", heading);
    for (size_t from = 0; from < matrix->size; from++) {
        NSP_AUTO_FREE char *line = nsp_format("%7zu ", from * matrix->group);
        for (size_t to = 0; to < matrix->size; to++) {
            size_t level = 0;
            while (matrix->bytes[from][to] < floors[level])
                level++;
            nsp_text_append(&line, "", "%s",
                            matrix->messages[from][to] ? shade(view, level) : " .");
        }
        nsp_terminal_line(&view->terminal, NSP_STYLE_PLAIN, "%s", line);
    }
    NSP_AUTO_FREE char *key = matrix->group > 1 ? nsp_format("A cell sums %zu by %zu ranks.",
                                                             matrix->group, matrix->group)
                                                : NULL;
    for (size_t level = 0; level < SHADES - 1; level++)
        nsp_text_append(&key, " ", "%s from %s,", shade(view, level),
                        nsp_format_size(floors[level]).text);
    nsp_terminal_say(&view->terminal, NSP_STYLE_DIM, "%s %s less.", key, shade(view, SHADES - 1));
}

static int heaviest_first(const void *left, const void *right)
{
    const struct nsp_traffic *a = left, *b = right;
    if (a->bytes != b->bytes)
        return NSP_COMPARE(b->bytes, a->bytes);
    return a->from != b->from ? NSP_COMPARE(a->from, b->from) : NSP_COMPARE(a->to, b->to);
}

static void print_pairs(const struct nsp_view *view, const struct nsp_balance *balance, size_t top)
{
    static const struct nsp_column columns[] = {
        {.title = "from"}, {.title = "to"}, {.title = "messages"}, {.title = "bytes"}};
    NSP_AUTO_VECTOR struct nsp_traffic_matrix pairs = balance->traffic;
    NSP_UNSHARE(&pairs);
    NSP_SORT(&pairs, heaviest_first);
    struct nsp_table *table = nsp_table_create(&view->terminal, columns, NSP_LENGTH(columns));
    for (size_t i = 0; i < NSP_MIN(pairs.count, top); i++) {
        const struct nsp_traffic *pair = &pairs.items[i];
        nsp_table_add_id(table, pair->from);
        nsp_table_add_id(table, pair->to);
        nsp_table_add(table, nsp_format_count(pair->messages).text);
        nsp_table_add(table, nsp_format_size(pair->bytes).text);
    }
    nsp_terminal_blank_line(&view->terminal);
    nsp_table_finish(table);
    if (pairs.count > top)
        nsp_terminal_say(&view->terminal, NSP_STYLE_PLAIN,
                         "Hid %s more pair%s; --all shows every one.",
                         nsp_format_count(pairs.count - top).text, nsp_plural(pairs.count - top));
}

void nsp_print_traffic(const struct nsp_view *view, const struct nsp_balance *balance, size_t top)
{
    if (!balance->traffic.count)
        return;
    size_t ranks = 1;
    struct nsp_traffic sum = {0};
    NSP_EACH (pair, &balance->traffic) {
        ranks = NSP_MAX(ranks, NSP_MAX(pair->from, pair->to) + (size_t)1);
        sum.messages += pair->messages;
        sum.bytes += pair->bytes;
    }
    struct matrix matrix = {.group = (ranks - 1) / MOST_CELLS + 1};
    matrix.size = (ranks + matrix.group - 1) / matrix.group;
    NSP_EACH (pair, &balance->traffic) {
        matrix.bytes[pair->from / matrix.group][pair->to / matrix.group] += pair->bytes;
        matrix.messages[pair->from / matrix.group][pair->to / matrix.group] += pair->messages;
    }
    nsp_terminal_say(&view->terminal, NSP_STYLE_PLAIN,
                     "%s message%s between ranks, with %s:", nsp_format_count(sum.messages).text,
                     nsp_plural(sum.messages), nsp_format_size(sum.bytes).text);
    if (ranks <= MOST_IN_FIGURES)
        print_figures(view, &matrix);
    else
        print_map(view, &matrix);
    if (ranks > MOST_IN_FIGURES || view->all)
        print_pairs(view, balance, top);
    nsp_terminal_blank_line(&view->terminal);
}
