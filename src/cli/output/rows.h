/* How the figures of a function or a call path are shown, in a table or as JSON. */
#pragma once

#include "cli/output/table.h"
#include "cli/view.h"

/* The lines of --help that explain a row. */
#define NSP_ROWS_HELP                                                                              \
    "  self      Time in the function itself and in its untimed callees\n"                         \
    "  total     Time from entry to return; recursion counts once\n"                               \
    "  error     The true time lies within this bound either way\n"                                \
    "  p50, p99  Half, and 99%, of single calls took at most this long\n"                          \
    "  ~         Over half of the measured time may be tracing overhead\n"                         \
    "  *         Its self time includes leaves too short to time. Those are counted\n"             \
    "            exactly and show no times; record --time-all times them\n"                        \
    "  !         Unpatched for the budget, so its later calls are missing\n"                       \
    "  ^         A probe, whose hits are counted\n"                                                \
    "  i, b      In some or all of its samples it was inlined, or run as bytecode\n"

enum nsp_field {
    NSP_FIELD_SHARE,
    NSP_FIELD_BAR,
    NSP_FIELD_SELF,
    NSP_FIELD_SELF_ERROR,
    NSP_FIELD_TOTAL,
    NSP_FIELD_TOTAL_ERROR,
    NSP_FIELD_OFF_CPU,
    NSP_FIELD_SELF_OFF_CPU,
    NSP_FIELD_CALLS,
    NSP_FIELD_ITERATIONS,
    NSP_FIELD_P50,
    NSP_FIELD_P99,
    NSP_FIELD_MAX,
    NSP_FIELD_OVERHEAD,
    NSP_FIELD_MARKS,
    NSP_FIELD_NAME,
    NSP_FIELD_NOTE,
    NSP_FIELD_SOURCE,
    NSP_FIELD_MODULE,
    NSP_FIELDS
};

struct nsp_rows_layout {
    struct {
        enum nsp_field field;
        unsigned drop_order; /* As in struct nsp_column. */
    } columns[NSP_FIELDS];
    size_t count;
    const char *name_title, *note_title; /* The first is NULL for "function". */
    bool names_are_paths;
    size_t name_width; /* Worth dropping columns for. */
    enum nsp_field sorted_by;
    enum nsp_field share;   /* What the share and the bar show. */
    double whole, full_bar; /* The values of that which are 100%, and which fill the bar. */
};

struct nsp_row {
    uint32_t function; /* May be NSP_FOLDED. */
    const struct nsp_figures *figures;
    /* Each may be NULL. */
    const char *label; /* The name of a row that is no function's. */
    const char *note;
    const char *branches; /* Drawn before the name. */
    bool recursive;
    bool partial; /* Its total misses the calls in folded paths. */
};

/* Borrows the view and the layout. */
struct nsp_rows {
    struct nsp_view *view;
    const struct nsp_rows_layout *layout;
    struct nsp_table *table;
    struct nsp_map
        namesakes; /* From a name's hash to the first function with it, and how others differ. */
    size_t count;
    unsigned marks; /* Those that the legend must explain. */
};

/* The value of a field that holds a figure; -1 where it was not measured. Self and total are in the
 * figures' measure. */
double nsp_field_value(const struct nsp_figures *figures, enum nsp_field field);

/* Its label, or its function's plain name; borrowed. */
const char *nsp_row_name(struct nsp_view *view, const struct nsp_row *row);

void nsp_rows_init(struct nsp_rows *rows, struct nsp_view *view,
                   const struct nsp_rows_layout *layout);

/* Comes for all rows before any is added, so that functions with one name can be told apart. */
void nsp_rows_expect(struct nsp_rows *rows, uint32_t function);

void nsp_rows_add(struct nsp_rows *rows, const struct nsp_row *row);

/* A bold row with only a name, a total and calls, after an empty one unless it is the first. */
void nsp_rows_add_heading(struct nsp_rows *rows, const char *title,
                          const struct nsp_figures *figures);

/* Prints the table and releases the rows. Returns the marks that it used. */
unsigned nsp_rows_print(struct nsp_rows *rows);

/* Explains marks, and ends with an empty line. */
void nsp_rows_print_legend(const struct nsp_terminal *terminal, unsigned used);

/* Both of those. */
void nsp_rows_finish(struct nsp_rows *rows);

/* Writes the row's name, module and figures into the open object. */
void nsp_row_write_json(struct nsp_view *view, struct nsp_json *json, const struct nsp_row *row);

/* The total and self figures, with their error bounds. */
void nsp_amounts_write_json(const struct nsp_view *view, struct nsp_json *json,
                            const struct nsp_figures *figures);

/* Who a thread is, and the figures that nsp_trace_thread_figures gives it. */
void nsp_thread_write_json(struct nsp_json *json, const struct nsp_thread_row *thread,
                           const struct nsp_figures *figures);
