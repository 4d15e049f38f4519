#include "cli/report/report_ranking.h"

#include "text/text.h"
#include "text/units.h"

enum {
    NAME_WIDTH = 28,
    CROWDED_NAME_WIDTH = 24, /* Beside the time off the CPU. */
};

static const double notable_off_cpu = 0.01; /* Of the time. */

static const struct nsp_sort_key sort_keys[] = {
    {"self", NSP_FIELD_SELF, NSP_FIELD_SELF, NSP_FIELD_SELF},
    {"total", NSP_FIELD_TOTAL, NSP_FIELD_TOTAL, NSP_FIELD_SELF},
    {"calls", NSP_FIELD_CALLS, NSP_FIELD_CALLS, NSP_FIELD_CALLS},
    {"p50", NSP_FIELD_P50, NSP_FIELD_SELF, NSP_FIELD_SELF},
    {"p99", NSP_FIELD_P99, NSP_FIELD_SELF, NSP_FIELD_SELF},
    {"max", NSP_FIELD_MAX, NSP_FIELD_SELF, NSP_FIELD_SELF},
    {"off-cpu", NSP_FIELD_OFF_CPU, NSP_FIELD_OFF_CPU, NSP_FIELD_SELF_OFF_CPU},
    {"overhead", NSP_FIELD_OVERHEAD, NSP_FIELD_OVERHEAD, NSP_FIELD_OVERHEAD},
    {"name", NSP_FIELD_NAME, NSP_FIELD_SELF, NSP_FIELD_SELF},
};

struct nsp_error *nsp_sort_key_find(const char *name, const struct nsp_sort_key **out)
{
    NSP_AUTO_FREE char *known = NULL;
    for (size_t i = 0; i < NSP_LENGTH(sort_keys); i++) {
        if (!name || !strcmp(name, sort_keys[i].name)) {
            *out = &sort_keys[i];
            return NULL;
        }
        nsp_text_append(&known, ", ", "%s", sort_keys[i].name);
    }
    return nsp_error_create("'%s' is not one of %s", name, known);
}

static int by_rank(const void *left, const void *right)
{
    const struct nsp_rank *a = left, *b = right;
    int order = a->name ? strcmp(a->name, b->name) : NSP_COMPARE(b->value, a->value);
    if (!order)
        order = NSP_COMPARE(b->row.figures->calls, a->row.figures->calls);
    return order ? order : NSP_COMPARE(a->source, b->source);
}

/* Puts the best `top` first, in order. Any that beats the last of them so far is moved to a pool
 * behind them, which is sorted in when it is as large. */
static void sort_best(struct nsp_rank *ranks, size_t count, size_t top)
{
    size_t end = top;
    qsort(ranks, end, sizeof *ranks, by_rank);
    for (size_t i = top; i < count; i++) {
        if (by_rank(&ranks[i], &ranks[top - 1]) > 0)
            continue;
        struct nsp_rank better = ranks[i];
        ranks[i] = ranks[end];
        ranks[end++] = better;
        if (end == 2 * top) {
            qsort(ranks, end, sizeof *ranks, by_rank);
            end = top;
        }
    }
    qsort(ranks, end, sizeof *ranks, by_rank);
}

static size_t count_shown(const struct nsp_ranking_table *ranking)
{
    size_t count = ranking->ranks.count;
    return ranking->view->all || ranking->view->json ? count : NSP_MIN(count, ranking->top);
}

void nsp_ranking_sort(struct nsp_ranking_table *ranking)
{
    enum nsp_field field = ranking->sort->field;
    NSP_EACH (rank, &ranking->ranks) {
        rank->value = nsp_field_value(rank->row.figures, field);
        rank->name = field == NSP_FIELD_NAME ? nsp_row_name(ranking->view, &rank->row) : NULL;
    }
    if (count_shown(ranking) < ranking->ranks.count)
        sort_best(ranking->ranks.items, ranking->ranks.count, count_shown(ranking));
    else
        NSP_SORT(&ranking->ranks, by_rank);
}

/* Over the ranks from `first` on. */
static double sum_of(const struct nsp_ranking_table *ranking, size_t first, enum nsp_field field)
{
    double sum = 0;
    for (size_t i = first; i < ranking->ranks.count; i++) {
        double value = nsp_field_value(ranking->ranks.items[i].row.figures, field);
        sum += NSP_MAX(value, 0);
    }
    return sum;
}

static double most_of(const struct nsp_ranking_table *ranking, size_t count, enum nsp_field field)
{
    double most = 0;
    for (size_t i = 0; i < count; i++) {
        double value = nsp_field_value(ranking->ranks.items[i].row.figures, field);
        most = NSP_MAX(most, value);
    }
    return most;
}

static bool is_off_cpu_notable(const struct nsp_ranking_table *ranking, size_t shown)
{
    return ranking->sort->field == NSP_FIELD_OFF_CPU ||
           most_of(ranking, shown, NSP_FIELD_OFF_CPU) >
               notable_off_cpu * most_of(ranking, shown, NSP_FIELD_TOTAL);
}

static bool is_shown(const struct nsp_ranking_table *ranking, size_t shown, enum nsp_field field)
{
    if (ranking->without & 1U << field)
        return false;
    switch (field) {
    case NSP_FIELD_OVERHEAD:
        return ranking->sort->field == field;
    case NSP_FIELD_SELF_OFF_CPU:
        return ranking->without & 1U << NSP_FIELD_OFF_CPU
                   ? is_off_cpu_notable(ranking, shown)
                   : ranking->sort->field == NSP_FIELD_OFF_CPU;
    case NSP_FIELD_OFF_CPU:
        return is_off_cpu_notable(ranking, shown);
    default:
        return true;
    }
}

static struct nsp_rows_layout lay_out(const struct nsp_ranking_table *ranking, size_t shown)
{
    static const struct nsp_rows_layout usual = {
        .columns = {{NSP_FIELD_SHARE, 1},
                    {NSP_FIELD_BAR, 3},
                    {NSP_FIELD_SELF, 0},
                    {NSP_FIELD_SELF_ERROR, 4},
                    {NSP_FIELD_TOTAL, 0},
                    {NSP_FIELD_TOTAL_ERROR, 6},
                    {NSP_FIELD_OFF_CPU, 2},
                    {NSP_FIELD_SELF_OFF_CPU, 2},
                    {NSP_FIELD_CALLS, 0},
                    {NSP_FIELD_ITERATIONS, 0},
                    {NSP_FIELD_P50, 8},
                    {NSP_FIELD_P99, 7},
                    {NSP_FIELD_MAX, 11},
                    {NSP_FIELD_OVERHEAD, 0},
                    {NSP_FIELD_NOTE, 5},
                    {NSP_FIELD_MARKS, 0},
                    {NSP_FIELD_NAME, 0},
                    {NSP_FIELD_SOURCE, 9},
                    {NSP_FIELD_MODULE, 10}},
    };
    const struct nsp_sort_key *sort = ranking->sort;
    struct nsp_rows_layout layout = {
        .name_title = ranking->noun,
        .note_title = ranking->note_title,
        .names_are_paths = ranking->names_are_paths,
        .name_width = is_off_cpu_notable(ranking, shown) ? CROWDED_NAME_WIDTH : NAME_WIDTH,
        .sorted_by = sort->field,
        .share = sort->share};
    for (size_t i = 0; i < NSP_FIELDS; i++) {
        if (!is_shown(ranking, shown, usual.columns[i].field))
            continue;
        layout.columns[layout.count] = usual.columns[i];
        if (usual.columns[i].field == sort->field)
            layout.columns[layout.count].drop_order = 0;
        layout.count++;
    }
    layout.full_bar = most_of(ranking, shown, sort->share);
    layout.whole = ranking->others + sum_of(ranking, 0, sort->whole);
    layout.whole = NSP_MAX(layout.whole, layout.full_bar);
    if (ranking->others > 0)
        layout.full_bar = layout.whole;
    return layout;
}

void nsp_ranking_print(const struct nsp_ranking_table *ranking)
{
    struct nsp_view *view = ranking->view;
    size_t count = ranking->ranks.count, shown = count_shown(ranking);
    if (!count)
        return;
    struct nsp_rows_layout layout = lay_out(ranking, shown);
    struct nsp_rows rows;
    nsp_rows_init(&rows, view, &layout);
    for (size_t i = 0; i < shown; i++)
        nsp_rows_expect(&rows, ranking->ranks.items[i].row.function);
    for (size_t i = 0; i < shown; i++)
        nsp_rows_add(&rows, &ranking->ranks.items[i].row);
    nsp_rows_finish(&rows);

    if (shown < count)
        nsp_terminal_say(
            &view->terminal, NSP_STYLE_PLAIN,
            "Hid %s more %s%s, with %s of %s%s %s; --all or -n N shows more.",
            nsp_format_count(count - shown).text, ranking->noun, nsp_plural(count - shown),
            nsp_format_share(sum_of(ranking, shown, NSP_FIELD_SELF),
                             sum_of(ranking, 0, NSP_FIELD_SELF))
                .text,
            ranking->others > 0 ? "the matches'" : "the",
            ranking->without & 1U << NSP_FIELD_SELF || nsp_summary_is_by_count(view->summary)
                ? ""
                : " self",
            nsp_view_measure(view));
}
