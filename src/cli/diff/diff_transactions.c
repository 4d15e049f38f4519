/* `nanospan diff --by transaction`. */
#include <math.h>

#include "cli/diff/diff_output.h"
#include "cli/output/counter_output.h"
#include "cli/txn/txn_output.h"
#include "query/transactions/txn_comparison.h"
#include "text/text.h"

enum {
    LABEL_WIDTH = 24,
};

static const char *const quantile_names[NSP_TXN_QUANTILES] = {"p50", "p99"};
static const char *const side_names[NSP_SIDES] = {[NSP_OLD] = "old", [NSP_NEW] = "new"};

struct diff {
    struct nsp_view *view;
    struct NSP_VECTOR(struct nsp_trace *) earlier; /* The baselines that the view did not open. */
    struct nsp_txn_comparison comparison;
    uint64_t top;
    double threshold_percent;
    bool comparable, checked, regressed;
};

static const char *verdict_name(enum nsp_verdict verdict)
{
    return verdict == NSP_VERDICT_UNMATCHED ? "too few" : nsp_verdict_name(verdict);
}

static enum nsp_style style_of(enum nsp_verdict verdict)
{
    return verdict == NSP_VERDICT_SLOWER   ? NSP_STYLE_WARNING
           : verdict == NSP_VERDICT_FASTER ? NSP_STYLE_ACCENT
           : nsp_is_real(verdict)          ? NSP_STYLE_PLAIN
                                           : NSP_STYLE_DIM;
}

static void print_heading(const struct diff *diff)
{
    static const struct nsp_column columns[] = {
        {.kind = NSP_COLUMN_TEXT, .style = NSP_STYLE_BOLD},
        {.title = "transactions"},
        {.title = "elapsed", .drop_order = 1},
        {.title = "trace", .kind = NSP_COLUMN_PATH, .wanted_width = LABEL_WIDTH},
    };
    const struct nsp_terminal *terminal = &diff->view->terminal;
    struct nsp_table *table = nsp_table_create(terminal, columns, NSP_LENGTH(columns));
    NSP_EACH (run, &diff->comparison.runs) {
        const struct nsp_trace *trace = run->reader.trace;
        nsp_table_add(table, trace == diff->view->trace ? "new" : "old");
        nsp_table_add(table, nsp_format_count(run->count).text);
        nsp_table_add(table, nsp_format_time(trace->summary.duration_ns).text);
        nsp_table_add(table, trace->path);
    }
    nsp_table_finish(table);
    nsp_view_print_notices(diff->view, &diff->comparison.notices, true);
    nsp_terminal_blank_line(terminal);
}

static struct nsp_text growth_of(const struct nsp_txn_shift *shift)
{
    return nsp_format_growth(shift->ns[NSP_OLD], shift->ns[NSP_NEW] - shift->ns[NSP_OLD]);
}

static void add_shift(struct nsp_table *table, const struct nsp_txn_pair *pair,
                      const struct nsp_txn_shift *shift)
{
    bool in_both = pair->counts[NSP_OLD] && pair->counts[NSP_NEW];
    enum nsp_style style = style_of(shift->verdict);
    nsp_table_add_styled(table, style,
                         in_both ? nsp_format_delta(shift->ns[NSP_NEW] - shift->ns[NSP_OLD]).text
                                 : "");
    nsp_table_add_styled(table, style, in_both ? growth_of(shift).text : "");
    nsp_table_add_bound(table, shift->noise_ns, false);
    for (size_t side = 0; side < NSP_SIDES; side++)
        nsp_table_add(table, pair->counts[side] ? nsp_format_time(shift->ns[side]).text : "");
}

static char *label_of(const struct diff *diff, const struct nsp_txn_pair *pair)
{
    return pair->from
               ? nsp_txn_segment_label(&diff->view->terminal, pair->kind, pair->from, pair->to)
               : nsp_strdup(pair->kind);
}

static void add_row(const struct diff *diff, struct nsp_table *table,
                    const struct nsp_txn_pair *pair)
{
    bool by_tail = pair->verdict != pair->shifts[NSP_TXN_MEDIAN].verdict;
    NSP_AUTO_FREE char *change =
        nsp_format("%s%s", by_tail ? "p99 " : "", verdict_name(pair->verdict));
    NSP_AUTO_FREE char *label = label_of(diff, pair);
    nsp_table_add_styled(table, style_of(pair->verdict), change);
    for (size_t quantile = 0; quantile < NSP_TXN_QUANTILES; quantile++)
        add_shift(table, pair, &pair->shifts[quantile]);
    nsp_table_add(table,
                  nsp_format_count(pair->counts[pair->counts[NSP_NEW] ? NSP_NEW : NSP_OLD]).text);
    if (pair->from)
        nsp_table_add_prefixed(table, "  ", label);
    else
        nsp_table_add_styled(table, NSP_STYLE_BOLD, label);
}

/* A kind's one segment would only repeat it. */
static bool is_redundant(const struct diff *diff, const struct nsp_txn_pair *pair)
{
    return pair->from && !pair[-1].from &&
           (pair == &NSP_LAST(&diff->comparison.pairs) || !pair[1].from);
}

/* Where all do not fit, unchanged segments give way. */
static void print_rows(const struct diff *diff)
{
    static const struct nsp_column columns[] = {
        {.title = "change", .kind = NSP_COLUMN_TEXT},
        NSP_CHANGE_COLUMNS("p50"),
        {.title = "p99", .drop_order = 1},
        {.joined = true, .drop_order = 1},
        NSP_NOISE_COLUMN("p99 noise", 6),
        {.title = "old p99", .drop_order = 7},
        {.title = "new p99", .drop_order = 8},
        {.title = "count", .drop_order = 5},
        {.title = "transaction", .kind = NSP_COLUMN_PATH, .wanted_width = LABEL_WIDTH},
    };
    const struct nsp_terminal *terminal = &diff->view->terminal;
    size_t count = 0, real = 0, shown = 0;
    NSP_EACH (pair, &diff->comparison.pairs) {
        count += !is_redundant(diff, pair);
        real += !is_redundant(diff, pair) && nsp_is_real(pair->verdict);
    }
    struct nsp_table *table = nsp_table_create(terminal, columns, NSP_LENGTH(columns));
    NSP_EACH (pair, &diff->comparison.pairs) {
        if (is_redundant(diff, pair) || shown == diff->top ||
            (count > diff->top && pair->from && !nsp_is_real(pair->verdict)))
            continue;
        add_row(diff, table, pair);
        shown++;
    }
    nsp_table_finish(table);
    if (!count)
        return;
    nsp_terminal_blank_line(terminal);
    nsp_terminal_say(terminal, NSP_STYLE_PLAIN, "%s real change%s in %s row%s.%s",
                     real ? nsp_format_count(real).text : "No", real > 1 ? "s" : "",
                     nsp_format_count(count).text, nsp_plural(count),
                     shown < count ? " --all lists every one." : "");
}

/* For each kind, and the segments that changed. They may say why, and are not judged. */
static void print_counters(const struct diff *diff)
{
    struct nsp_counter_rows rows = {0};
    NSP_EACH (pair, &diff->comparison.pairs) {
        if (!diff->comparison.counters.count || is_redundant(diff, pair) ||
            rows.count / NSP_SIDES >= diff->top ||
            (pair->from && !nsp_is_real(pair->verdict) && !diff->view->all))
            continue;
        NSP_AUTO_FREE char *label = label_of(diff, pair);
        for (size_t side = 0; side < NSP_SIDES; side++)
            if (pair->samples[side])
                NSP_PUSH(&rows,
                         {nsp_format("%s %s%s", side_names[side], pair->from ? "  " : "", label),
                          &pair->sums[side], pair->samples[side],
                          pair->from ? NSP_STYLE_PLAIN : NSP_STYLE_BOLD});
    }
    if (!rows.count)
        return;
    nsp_terminal_blank_line(&diff->view->terminal);
    nsp_print_counters(&diff->view->terminal, &diff->comparison.counters, "on average, in", &rows);
}

static void print_check(const struct diff *diff)
{
    NSP_AUTO_FREE char *list = NULL;
    size_t count = 0;
    NSP_EACH (pair, &diff->comparison.pairs) {
        NSP_AUTO_FREE char *label = label_of(diff, pair);
        for (size_t quantile = 0; quantile < NSP_TXN_QUANTILES; quantile++)
            if (pair->regressed[quantile] && !is_redundant(diff, pair) &&
                count++ < NSP_NAMED_REGRESSIONS)
                nsp_text_append(&list, ", ", "%s%s%s %s %s", pair->from ? pair->kind : "",
                                pair->from ? ": " : "", label, quantile_names[quantile],
                                growth_of(&pair->shifts[quantile]).text);
    }
    nsp_diff_count_unnamed(&list, count);
    nsp_diff_print_outcome(&diff->view->terminal, diff->threshold_percent, list);
}

static void write_run(struct nsp_json *json, const char *key, const struct nsp_txn_stats *run)
{
    nsp_json_begin_object(json, key);
    nsp_json_string(json, "path", run->reader.trace->path);
    nsp_json_integer(json, "transactions", run->count);
    nsp_json_time(json, "duration_ns", true, run->reader.trace->summary.duration_ns);
    nsp_json_end_object(json);
}

static void write_pair(const struct diff *diff, struct nsp_json *json,
                       const struct nsp_txn_pair *pair)
{
    nsp_json_string(json, "change", verdict_name(pair->verdict));
    nsp_json_bool(json, "significant", nsp_is_real(pair->verdict));
    nsp_json_integer(json, "old_count", pair->counts[NSP_OLD]);
    nsp_json_integer(json, "new_count", pair->counts[NSP_NEW]);
    for (size_t quantile = 0; quantile < NSP_TXN_QUANTILES; quantile++) {
        const struct nsp_txn_shift *shift = &pair->shifts[quantile];
        nsp_json_begin_object(json, quantile_names[quantile]);
        nsp_json_string(json, "change", verdict_name(shift->verdict));
        nsp_json_time(json, "old_ns", pair->counts[NSP_OLD], shift->ns[NSP_OLD]);
        nsp_json_time(json, "new_ns", pair->counts[NSP_NEW], shift->ns[NSP_NEW]);
        nsp_json_signed(json, "delta_ns", pair->counts[NSP_OLD] && pair->counts[NSP_NEW],
                        shift->ns[NSP_NEW] - shift->ns[NSP_OLD]);
        nsp_json_time(json, "noise_ns", shift->noise_ns > 0, ceil(shift->noise_ns));
        nsp_json_bool(json, "regressed", diff->checked && pair->regressed[quantile]);
        nsp_json_end_object(json);
    }
    for (size_t side = 0; side < NSP_SIDES; side++) {
        nsp_json_begin_object(json, side_names[side]);
        nsp_write_counters(json, &diff->comparison.counters, &pair->sums[side],
                           pair->samples[side]);
        nsp_json_end_object(json);
    }
}

static void write_kinds(const struct diff *diff, struct nsp_json *json)
{
    const struct nsp_txn_pair *pairs = diff->comparison.pairs.items;
    size_t count = diff->comparison.pairs.count;
    nsp_json_begin_array(json, "transactions");
    for (size_t i = 0; i < count;) {
        nsp_json_begin_object(json, NULL);
        nsp_json_string(json, "name", pairs[i].kind);
        write_pair(diff, json, &pairs[i]);
        nsp_json_begin_array(json, "segments");
        for (i++; i < count && pairs[i].from; i++) {
            nsp_json_begin_object(json, NULL);
            nsp_json_string(json, "from", pairs[i].from);
            nsp_json_string(json, "to", pairs[i].to);
            write_pair(diff, json, &pairs[i]);
            nsp_json_end_object(json);
        }
        nsp_json_end_array(json);
        nsp_json_end_object(json);
    }
    nsp_json_end_array(json);
}

static void write_json(const struct diff *diff)
{
    const struct nsp_txn_comparison *comparison = &diff->comparison;
    struct nsp_json json = {.output.stream = diff->view->terminal.stream};
    nsp_json_begin_object(&json, NULL);
    nsp_json_begin_array(&json, "baselines");
    for (size_t i = 0; i + 1 < comparison->runs.count; i++)
        write_run(&json, NULL, &comparison->runs.items[i]);
    nsp_json_end_array(&json);
    write_run(&json, "new", &NSP_LAST(&comparison->runs));
    nsp_json_string(&json, "filter", diff->view->trace->filter_text);
    nsp_json_bool(&json, "comparable", diff->comparable);
    nsp_notices_to_json(&comparison->notices, &json);
    if (diff->checked) {
        nsp_json_begin_object(&json, "check");
        nsp_json_real(&json, "threshold_percent", diff->threshold_percent);
        nsp_json_bool(&json, "failed", diff->regressed);
        nsp_json_end_object(&json);
    } else {
        nsp_json_null(&json, "check");
    }
    write_kinds(diff, &json);
    nsp_json_end_object(&json);
}

static void release(struct diff *diff)
{
    nsp_txn_comparison_deinit(&diff->comparison);
    NSP_EACH (trace, &diff->earlier)
        nsp_trace_close(*trace);
    NSP_RELEASE(&diff->earlier);
}

static struct nsp_error *read_runs(struct diff *diff)
{
    struct nsp_view *view = diff->view;
    NSP_EACH (path, &view->earlier_paths) {
        struct nsp_trace *trace = NULL;
        NSP_TRY(nsp_trace_open_narrowed(*path, &view->filter, view->needs, view->trace->progress,
                                        &trace));
        NSP_PUSH(&diff->earlier, trace);
        NSP_TRY(nsp_txn_comparison_add(&diff->comparison, trace, &view->query, view->times));
    }
    NSP_TRY(nsp_txn_comparison_add(&diff->comparison, view->baseline, &view->query, view->times));
    return nsp_txn_comparison_add(&diff->comparison, view->trace, &view->query, view->times);
}

void nsp_diff_write_transactions(struct nsp_view *view, struct nsp_txn_comparison *comparison)
{
    nsp_txn_comparison_finish(comparison, 0);
    write_json(&(struct diff){.view = view,
                              .comparison = *comparison,
                              .comparable = !nsp_diff_objection(&comparison->notices)});
}

struct nsp_error *nsp_diff_transactions(struct nsp_view *view, uint64_t top,
                                        double threshold_percent, bool *regressed)
{
    NSP_CLEANUP(release)
    struct diff diff = {
        .view = view, .top = view->all ? UINT64_MAX : top, .threshold_percent = threshold_percent};
    NSP_TRY(read_runs(&diff));
    nsp_txn_comparison_finish(&diff.comparison, fmax(threshold_percent, 0) / 100);
    const char *objection = nsp_diff_objection(&diff.comparison.notices);
    diff.comparable = !objection;
    diff.checked = threshold_percent >= 0 && !objection;
    NSP_EACH (pair, &diff.comparison.pairs)
        diff.regressed |=
            diff.checked && (pair->regressed[NSP_TXN_MEDIAN] || pair->regressed[NSP_TXN_TAIL]);
    *regressed = diff.regressed;
    if (view->json) {
        write_json(&diff);
    } else {
        print_heading(&diff);
        print_rows(&diff);
        print_counters(&diff);
        nsp_view_print_notices(view, &diff.comparison.notices, false);
        if (diff.checked)
            print_check(&diff);
    }
    return nsp_diff_refusal(threshold_percent, objection);
}
