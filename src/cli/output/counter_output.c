#include "cli/output/counter_output.h"

#include <math.h>

#include "cli/output/table.h"
#include "text/text.h"
#include "text/units.h"

enum {
    LABEL_WIDTH = 26,
    COLUMN_GAP = 2,
    MOST_FIGURES = NSP_METRICS + NSP_MOST_COUNTERS,
};

/* A column: a counter's mean, or else a metric. */
struct figure {
    const struct nsp_shown_counter *counter;
    enum nsp_metric metric;
    char *title;
};

struct figures NSP_VECTOR(struct figure);

static struct figures choose_figures(const struct nsp_terminal *terminal,
                                     const struct nsp_counter_set *set)
{
    struct figures figures = {0};
    for (enum nsp_metric metric = 0; metric < NSP_METRICS; metric++)
        if (nsp_counter_set_has(set, metric))
            NSP_PUSH(&figures, {NULL, metric, nsp_strdup(nsp_metric_title(metric))});
    for (size_t i = 0; i < set->count; i++)
        if (!nsp_starts_with(set->items[i].name, "topdown-")) /* Their shares say it all. */
            NSP_PUSH(&figures,
                     {&set->items[i], 0, nsp_text_harmless(set->items[i].name, terminal->unicode)});
    return figures;
}

static struct nsp_text format_mean(double mean, bool is_whole)
{
    struct nsp_text text = {"<0.01"};
    if (is_whole || mean >= 100 || mean == 0)
        return nsp_format_count((uint64_t)fmin(round(mean), 0x1p63));
    if (mean >= 0.005)
        snprintf(text.text, sizeof text.text, "%.2f", mean);
    return text;
}

static struct nsp_text format_figure(const struct nsp_counter_set *set, const struct figure *figure,
                                     const struct nsp_counter_row *row)
{
    const struct nsp_shown_counter *counter = figure->counter;
    if (!counter) {
        double value = nsp_metric_value(set, figure->metric, row->sums, row->samples);
        if (isnan(value))
            return (struct nsp_text){"?"};
        return figure->metric == NSP_METRIC_IPC ? format_mean(value, false)
                                                : nsp_format_share(value, 1);
    }
    uint64_t known = nsp_counts_known(row->sums, counter->number, row->samples);
    if (!known)
        return (struct nsp_text){"?"};
    double mean = (double)row->sums->amounts[counter->number] / (double)known;
    bool is_time = !strcmp(counter->name, "task-clock") || !strcasecmp(counter->name, "cpu-clock");
    return is_time ? nsp_format_time(mean) : format_mean(mean, row->samples == 1);
}

/* How many of them fit in one table; at least one. */
static size_t count_fitting(const struct nsp_terminal *terminal, const struct nsp_counter_set *set,
                            const struct figure *figures, size_t count, const char *title,
                            const struct nsp_counter_rows *rows)
{
    size_t used = strlen(title), fitting = 0;
    NSP_EACH (row, rows)
        used = NSP_MAX(used, NSP_MIN(strlen(row->label), LABEL_WIDTH));
    for (; fitting < count; fitting++) {
        size_t width = nsp_text_width(figures[fitting].title);
        NSP_EACH (row, rows) {
            size_t cell = strlen(format_figure(set, &figures[fitting], row).text);
            width = NSP_MAX(width, cell);
        }
        used += width + COLUMN_GAP;
        if (fitting && terminal->width && used > terminal->width)
            break;
    }
    return fitting;
}

void nsp_print_counters(const struct nsp_terminal *terminal, const struct nsp_counter_set *set,
                        const char *title, struct nsp_counter_rows *rows)
{
    NSP_AUTO_VECTOR struct figures figures = choose_figures(terminal, set);
    for (size_t done = 0, count = 0; done < figures.count; done += count) {
        const struct figure *first = figures.items + done;
        count = count_fitting(terminal, set, first, figures.count - done, title, rows);
        struct nsp_column columns[MOST_FIGURES + 1] = {0};
        for (size_t i = 0; i < count; i++)
            columns[i].title = first[i].title;
        columns[count] = (struct nsp_column){
            .title = title, .kind = NSP_COLUMN_PATH, .wanted_width = LABEL_WIDTH};
        struct nsp_table *table = nsp_table_create(terminal, columns, count + 1);
        NSP_EACH (row, rows) {
            for (size_t i = 0; i < count; i++)
                nsp_table_add(table, format_figure(set, &first[i], row).text);
            nsp_table_add_styled(table, row->style, row->label);
        }
        nsp_table_finish(table);
        nsp_terminal_blank_line(terminal);
    }
    NSP_EACH (figure, &figures)
        free(figure->title);
    NSP_EACH (row, rows)
        free(row->label);
    NSP_RELEASE(rows);
}

void nsp_write_counters(struct nsp_json *json, const struct nsp_counter_set *set,
                        const struct nsp_counts *sums, uint64_t samples)
{
    static const struct nsp_counts nothing;
    sums = sums ? sums : &nothing;
    nsp_json_begin_array(json, "counters");
    for (size_t i = 0; i < set->count; i++) {
        uint32_t number = set->items[i].number;
        uint64_t known = nsp_counts_known(sums, number, samples);
        nsp_json_begin_object(json, NULL);
        nsp_json_string(json, "name", set->items[i].name);
        nsp_json_optional(json, "total", known, sums->amounts[number]);
        nsp_json_integer(json, "known", known);
        nsp_json_end_object(json);
    }
    nsp_json_end_array(json);
    nsp_json_begin_object(json, "metrics");
    for (enum nsp_metric metric = 0; metric < NSP_METRICS; metric++)
        if (nsp_counter_set_has(set, metric))
            nsp_json_real(json, nsp_metric_key(metric),
                          nsp_metric_value(set, metric, sums, samples));
    nsp_json_end_object(json);
}
