/* The file that `nanospan html` writes: the page that web/ builds, and then named parts. A part is
 * a JSON document, most often one that a command's --json also writes. It is compressed, so that
 * the browser unpacks only what it shows, and in base64, so that no name can end its element.
 * web/src/data/ has their shapes. */
#pragma once

#include "base/bytes.h"
#include "cli/html/template.h"
#include "cli/view.h"
#include "query/outline.h"
#include "query/tails.h"

/* A function or a kind of transaction whose slow instances deserve a closer look. */
struct nsp_suspect {
    char *name;
    const struct nsp_tail *tail; /* NULL for a transaction. */
    /* Its slowest instance. The time is empty if that was not found. */
    struct nsp_time_span time;
    uint32_t thread, last_thread;
    uint64_t duration_ns;
};

/* Set the first two, and zero the rest. It must not move. */
struct nsp_page {
    struct nsp_view *view;
    FILE *file;

    uint64_t size;            /* Of the parts so far. */
    struct nsp_notices notes; /* On what the page leaves out. Their kinds name its tabs. */
    struct nsp_strings tabs;  /* Those that have data. */
    struct nsp_function_rows functions;
    struct nsp_tails tails;
    struct NSP_VECTOR(struct nsp_suspect) suspects; /* Transactions first, then by their tails. */
    struct nsp_function_rows table;                 /* Those of the function table, in order. */
    struct nsp_survey *survey;
    struct nsp_page_transactions *transactions; /* NULL unless they are to be read. */
    struct nsp_outline outline;

    FILE *part, *packed_stream;
    struct nsp_gzip *gzip;
    char *packed;
    size_t packed_size;
};

void nsp_page_write_head(struct nsp_page *page);

/* Points `view`, which is the page's or a copy, at a new part, which its JSON writers then fill. */
void nsp_page_begin_part(struct nsp_page *page, struct nsp_view *view);

/* Likewise, for the page's view, and opens the root object of `json`. */
void nsp_page_begin_json(struct nsp_page *page, struct nsp_json *json);

/* `json` is that of nsp_page_begin_json, or NULL. The name holds only letters, digits and dashes.
 */
NSP_PRINTF(3, 4)
void nsp_page_end_part(struct nsp_page *page, struct nsp_json *json, const char *name_format, ...);

void nsp_page_add_tab(struct nsp_page *page, const char *name);

/* Runs both at once, and puts the parts of the second after those of the first. The second may use
 * only the trace's figures and names, the baseline, the table and the transactions. */
struct nsp_error *nsp_page_write_beside(struct nsp_page *page,
                                        struct nsp_error *(*first)(struct nsp_page *page),
                                        struct nsp_error *(*second)(struct nsp_page *page));

/* A copy of the page's view, of another trace. */
struct nsp_view nsp_page_view_of(const struct nsp_page *page, struct nsp_trace *trace);

void nsp_page_deinit(struct nsp_page *page);

/* These come before all that follow. The second finds what is wrong with the query. */
void nsp_page_choose_table(struct nsp_page *page);
struct nsp_error *nsp_page_open_transactions(struct nsp_page *page);
void nsp_page_close_transactions(struct nsp_page *page);

/* The pass for nsp_page_write_timeline. It needs no transactions, as that does. */
void nsp_page_read_outline(struct nsp_page *page, struct nsp_scan_guest guest);

/* Each writes the parts of one tab, if the trace has data for it. They come in this order. */
void nsp_page_write_parallel(struct nsp_page *page);
struct nsp_error *nsp_page_write_comparison(struct nsp_page *page);
struct nsp_error *nsp_page_write_transactions(struct nsp_page *page);
void nsp_page_write_timeline(struct nsp_page *page);
void nsp_page_write_functions(struct nsp_page *page);
void nsp_page_write_details(struct nsp_page *page);
void nsp_page_write_flames(struct nsp_page *page);
void nsp_page_write_thread_flames(struct nsp_page *page);
/* `source_folder` is NULL for no source text, and "" for no folder to try first. */
struct nsp_error *nsp_page_write_lines(struct nsp_page *page, const char *source_folder);
/* For each row of the table, in the room that the other parts have left. */
void nsp_page_write_findings(struct nsp_page *page);
struct nsp_error *nsp_page_write_explanations(struct nsp_page *page);
void nsp_page_write_overview(struct nsp_page *page);

/* The first comes before the timeline, and returns a guest for its pass. The survey stays
 * NULL if the trace has no calls to go by. */
struct nsp_scan_guest nsp_page_begin_survey(struct nsp_page *page);
struct nsp_error *nsp_page_finish_survey(struct nsp_page *page);
void nsp_page_end_survey(struct nsp_page *page);

enum {
    NSP_PAGE_OVERVIEW_ROWS = 8
};

/* A function's row as `report` has it, with its id, as members of the open object. */
void nsp_page_write_function(struct nsp_view *view, struct nsp_json *json,
                             const struct nsp_function_row *row);

/* The bounds of figures that are counts of samples, likewise. */
void nsp_page_write_sampling_errors(struct nsp_json *json, const struct nsp_figures *figures);

/* The members `arrows` and `launches` of the timeline. */
void nsp_page_write_arrows(struct nsp_page *page, struct nsp_json *json);
void nsp_page_write_launches(struct nsp_page *page, struct nsp_json *json);

/* As nsp_outline_trace, for a trace of samples. It is empty if they have no times. */
struct nsp_outline nsp_page_outline_samples(struct nsp_page *page, size_t most);

/* The view's, less what could hide the bounds of transactions. It borrows from that. */
struct nsp_filter nsp_page_transaction_filter(const struct nsp_page *page);

/* Whether that is less than the view's. */
bool nsp_page_filters_calls(const struct nsp_page *page);
