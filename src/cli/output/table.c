#include "cli/output/table.h"

#include <assert.h>
#include <inttypes.h>

#include "base/bytes.h"
#include "text/names.h"
#include "text/text.h"
#include "text/units.h"

enum {
    BAR_WIDTH = 8,
    NARROWEST_CUT = 12, /* Less than this says nothing, so the line overflows instead. */
    WIDEST_PADDING = 72,
};

struct column {
    struct nsp_column spec;
    size_t width;        /* Of its widest cell until the table is fitted; 0 if it is not shown. */
    size_t padded_width; /* The same, among cells up to WIDEST_PADDING. */
};

struct nsp_table {
    const struct nsp_terminal *terminal;
    struct NSP_VECTOR(struct column) columns;
    struct nsp_bytes cells; /* For each, its style, then its prefix and text, both with a NUL. */
    size_t cell_count;
};

struct nsp_error *nsp_parse_top(const char *text, uint64_t *rows)
{
    NSP_TRY(nsp_parse_count(text, rows));
    return *rows ? NULL : nsp_error_create("must be at least 1; --all shows every row");
}

struct nsp_table *nsp_table_create(const struct nsp_terminal *terminal,
                                   const struct nsp_column *columns, size_t count)
{
    struct nsp_table *table = nsp_alloc(1, sizeof *table);
    table->terminal = terminal;
    for (size_t i = 0; i < count; i++) {
        NSP_PUSH(&table->columns, {.spec = columns[i]});
        if (!columns[i].title)
            NSP_LAST(&table->columns).spec.title = "";
    }
    return table;
}

static void add_cell(struct nsp_table *table, enum nsp_style style, const char *prefix,
                     const char *text)
{
    NSP_AUTO_FREE char *harmless = nsp_text_harmless(text, table->terminal->unicode);
    NSP_PUSH(&table->cells, (uint8_t)style);
    nsp_put_string(&table->cells, prefix);
    nsp_put_string(&table->cells, harmless);

    struct column *column = &table->columns.items[table->cell_count++ % table->columns.count];
    size_t width = nsp_text_width(prefix) + nsp_text_width(harmless);
    column->width = NSP_MAX(column->width, width);
    if (width <= WIDEST_PADDING)
        column->padded_width = NSP_MAX(column->padded_width, width);
}

void nsp_table_add_prefixed(struct nsp_table *table, const char *prefix, const char *text)
{
    const struct column *column = &table->columns.items[table->cell_count % table->columns.count];
    add_cell(table, column->spec.style, prefix, text);
}

void nsp_table_add(struct nsp_table *table, const char *text)
{
    nsp_table_add_prefixed(table, "", text);
}

void nsp_table_add_id(struct nsp_table *table, uint64_t id)
{
    NSP_AUTO_FREE char *digits = nsp_format("%" PRIu64, id);
    nsp_table_add(table, digits);
}

void nsp_table_add_styled(struct nsp_table *table, enum nsp_style style, const char *text)
{
    add_cell(table, style, "", text);
}

void nsp_table_add_bound(struct nsp_table *table, double amount, bool is_count)
{
    char bound[sizeof(struct nsp_text) + sizeof "±"] = "";
    if (amount > 0)
        stpcpy(stpcpy(bound, nsp_terminal_plus_minus(table->terminal)),
               (is_count ? nsp_format_count((uint64_t)amount) : nsp_format_bound(amount)).text);
    nsp_table_add(table, bound);
}

void nsp_table_add_bar(struct nsp_table *table, double fraction)
{
    nsp_table_add_long_bar(table, fraction, BAR_WIDTH);
}

void nsp_table_add_long_bar(struct nsp_table *table, double fraction, size_t width)
{
    assert(width <= NSP_LONGEST_BAR);
    static const char *const blocks[] = {"", "▏", "▎", "▍", "▌", "▋", "▊", "▉", "█"};
    char bar[NSP_LONGEST_BAR * sizeof "█"] = "", *end = bar;
    size_t eighths = fraction > 0 ? (size_t)(NSP_MIN(fraction, 1) * (double)width * 8 + 0.5) : 0;
    while (eighths) {
        size_t part = NSP_MIN(eighths, 8);
        end = stpcpy(end, nsp_terminal_glyph(table->terminal, blocks[part], part >= 4 ? "#" : ""));
        eighths -= part;
    }
    nsp_table_add(table, bar);
}

static bool is_flexible(const struct column *column)
{
    return column->spec.kind == NSP_COLUMN_NAME || column->spec.kind == NSP_COLUMN_PATH;
}

static size_t gap_before(const struct column *column)
{
    return column->spec.joined ? 1 : 2;
}

static size_t total_width(const struct nsp_table *table)
{
    size_t width = 0;
    NSP_EACH (column, &table->columns)
        if (column->width)
            width += column->width + (width ? gap_before(column) : 0);
    return width;
}

static struct column *next_to_drop(struct nsp_table *table)
{
    struct column *next = NULL;
    NSP_EACH (column, &table->columns)
        if (column->width && column->spec.drop_order > (next ? next->spec.drop_order : 0))
            next = column;
    return next;
}

/* Settles the columns' widths. Returns the titles of those dropped, or NULL. */
static char *fit(struct nsp_table *table)
{
    size_t limit = table->terminal->width, whole_width = 0;
    struct column *flexible = NULL;
    NSP_EACH (column, &table->columns) {
        if (!column->width)
            continue;
        size_t title_width = nsp_text_width(column->spec.title);
        size_t cell_width = limit ? column->width : column->padded_width;
        column->width = NSP_MAX(NSP_MAX(cell_width, title_width), 1);
        if (limit && is_flexible(column)) {
            flexible = column;
            whole_width = column->width;
            column->width = NSP_MIN(whole_width, NSP_MAX(column->spec.wanted_width, NARROWEST_CUT));
        }
    }

    char *dropped = NULL;
    NSP_AUTO_VECTOR struct nsp_strings titles = {0}; /* Borrowed. Columns may share one. */
    for (struct column *next;
         limit && total_width(table) > limit && (next = next_to_drop(table));) {
        next->width = 0;
        if (*next->spec.title && !nsp_strings_contain(&titles, next->spec.title))
            nsp_text_append(&dropped, ", ", "%s", next->spec.title);
        NSP_PUSH(&titles, (char *)next->spec.title);
    }

    if (flexible) {
        size_t others = total_width(table) - flexible->width;
        size_t room = limit > others + NARROWEST_CUT ? limit - others : NARROWEST_CUT;
        flexible->width = NSP_MIN(whole_width, room);
    }
    return dropped;
}

static char *shorten_name(const struct nsp_terminal *terminal, const char *plain, size_t room)
{
    /* The shortener takes every character for one column, which is too few for wide ones and for
     * an ellipsis spelt in ASCII. */
    _Static_assert(sizeof "…" == sizeof "...", "one replaces the other in place");
    for (size_t characters = room;; characters--) {
        char *name = nsp_name_shorten(plain, characters);
        for (char *cut; !terminal->unicode && (cut = strstr(name, "…"));)
            memset(cut, '.', strlen("…"));
        if (nsp_text_width(name) <= room || characters <= 1)
            return name;
        free(name);
    }
}

/* Spaces are owed until text follows them, so that no line ends in any. */
struct line {
    size_t owed;
    bool begun;
};

static void print_cell(const struct nsp_table *table, struct line *line,
                       const struct column *column, enum nsp_style style, const char *prefix,
                       const char *text)
{
    const struct nsp_terminal *terminal = table->terminal;
    if (!column->width)
        return;
    NSP_AUTO_FREE char *shortened = NULL;
    size_t prefix_width = nsp_text_width(prefix), width = prefix_width + nsp_text_width(text);
    if (width > column->width && terminal->width && is_flexible(column)) {
        size_t room = NSP_MAX(column->width, prefix_width + NARROWEST_CUT) - prefix_width;
        shortened = column->spec.kind == NSP_COLUMN_PATH ? nsp_text_keep_end(text, room)
                                                         : shorten_name(terminal, text, room);
        text = shortened;
        width = prefix_width + nsp_text_width(text);
    }

    size_t padding = column->width > width ? column->width - width : 0;
    bool right = column->spec.kind == NSP_COLUMN_NUMBER;
    line->owed += (line->begun ? gap_before(column) : 0) + (right ? padding : 0);
    line->begun = true;
    if (width) {
        for (; line->owed; line->owed--)
            fputc_unlocked(' ', terminal->stream);
        nsp_terminal_write(terminal, NSP_STYLE_DIM, prefix);
        nsp_terminal_write(terminal, style, text);
    }
    line->owed += right ? 0 : padding;
}

static void print_titles(const struct nsp_table *table)
{
    struct line line = {0};
    bool any = false;
    NSP_EACH (column, &table->columns) {
        print_cell(table, &line, column, NSP_STYLE_BOLD, "", column->spec.title);
        any |= column->width && *column->spec.title;
    }
    if (any)
        nsp_terminal_blank_line(table->terminal);
}

void nsp_table_finish(struct nsp_table *table)
{
    assert(table->cell_count % table->columns.count == 0);
    NSP_AUTO_FREE char *dropped = fit(table);
    print_titles(table);
    const char *cell = (const char *)table->cells.items;
    for (size_t row = table->cell_count / table->columns.count; row; row--) {
        struct line line = {0};
        NSP_EACH (column, &table->columns) {
            const char *prefix = cell + 1, *text = prefix + strlen(prefix) + 1;
            print_cell(table, &line, column, (enum nsp_style)cell[0], prefix, text);
            cell = text + strlen(text) + 1;
        }
        nsp_terminal_blank_line(table->terminal);
    }
    if (dropped)
        nsp_terminal_say(table->terminal, NSP_STYLE_DIM,
                         "Left out to fit: %s (--width 0 shows them).", dropped);
    NSP_RELEASE(&table->columns);
    NSP_RELEASE(&table->cells);
    free(table);
}
