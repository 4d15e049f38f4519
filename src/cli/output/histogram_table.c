#include "cli/output/histogram_table.h"

#include <math.h>

#include "cli/output/table.h"
#include "text/units.h"

enum {
    MOST_BINS = 12,
    BAR_WIDTH = 24,
    TEXT_WIDTH = 50, /* The columns beside the bar. */
};

struct scales {
    double step_ns;
    struct nsp_bin whole;
    uint64_t fullest;
    size_t bar_width;
};

static void add_bin(struct nsp_table *table, const struct scales *scales, struct nsp_bin bin)
{
    nsp_table_add(table, nsp_format_time((double)bin.first * scales->step_ns).text);
    nsp_table_add(table, nsp_format_time((double)bin.end * scales->step_ns).text);
    nsp_table_add(table, nsp_format_count(bin.count).text);
    nsp_table_add(table, bin.count
                             ? nsp_format_share((double)bin.count, (double)scales->whole.count).text
                             : "");
    nsp_table_add(table, bin.count ? nsp_format_share(bin.sum, scales->whole.sum).text : "");
    nsp_table_add_long_bar(table, log1p((double)bin.count) / log1p((double)scales->fullest),
                           scales->bar_width);
}

void nsp_print_histogram(const struct nsp_terminal *terminal, const struct nsp_histogram *histogram,
                         double step_ns, const char *noun)
{
    NSP_AUTO_FREE char *bar_title = nsp_format("%s, log scale", noun);
    const struct nsp_column columns[] = {
        {.title = "from"},
        {.title = "under"},
        {.title = noun},
        {.title = "share", .drop_order = 1},
        {.title = "of time", .drop_order = 2},
        {.title = bar_title, .kind = NSP_COLUMN_TEXT, .style = NSP_STYLE_ACCENT, .drop_order = 3},
    };
    size_t width = terminal->width, room = width ? width - NSP_MIN(width, TEXT_WIDTH) : BAR_WIDTH;
    struct scales scales = {.step_ns = step_ns, .bar_width = NSP_MIN(room, BAR_WIDTH)};
    NSP_AUTO_VECTOR struct nsp_bins bins = nsp_histogram_outline(histogram, MOST_BINS);
    NSP_EACH (bin, &bins) {
        scales.whole.count += bin->count;
        scales.whole.sum += bin->sum;
        scales.fullest = NSP_MAX(scales.fullest, bin->count);
    }
    struct nsp_table *table = nsp_table_create(terminal, columns, NSP_LENGTH(columns));
    NSP_EACH (bin, &bins) {
        if (bin > bins.items && bin[-1].end < bin->first)
            add_bin(table, &scales, (struct nsp_bin){.first = bin[-1].end, .end = bin->first});
        add_bin(table, &scales, *bin);
    }
    nsp_table_finish(table);
}
