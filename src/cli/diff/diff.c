/* `nanospan diff`: what really changed between two traces. */
#include <math.h>

#include "cli/command.h"
#include "cli/diff/diff_output.h"
#include "cli/output/table.h"
#include "query/caveats.h"
#include "text/names.h"
#include "text/units.h"

static const char help[] =
    "Usage: nanospan diff [OPTIONS] OLD... NEW\n"
    "\n"
    "Compares two traces, which may be of different builds, and lists the changes\n"
    "that noise does not explain. With -f, lists the functions that match, changed\n"
    "or not, by their total times. Transactions are compared segment by segment, and\n"
    "several OLD traces then show how much runs vary. Instruction traces are compared\n"
    "by their counts of instructions, which have no noise, and samples by the time\n"
    "that they stand for.\n"
    "\n"
    "Options:\n"
    "      --by WHAT        function, path or transaction; the last is the default\n"
    "                       for a trace that holds nothing else\n"
    "      --total          Compare total times, not self times\n"
    "      --fail-above P%  Exit with status 3 on a regression: a function that is\n"
    "                       over P% slower, by at least 1% of the run, or a whole run\n"
    "                       that is over P% slower. With -f, only those functions\n"
    "                       count. Status 1 means that the traces cannot be judged.\n"
    "                       Transactions and their segments are judged by medians\n"
    "  -n, --top N          Show the first N rows (default 25)\n"
    "      --all            Show every row, changed or not\n" NSP_SAMPLES_HELP NSP_VIEW_HELP
    "\n" NSP_TXN_HELP "\n" NSP_FILTER_HELP "\n"
    "Columns:\n"
    "  old, new  Time on the CPU or blocked; time lost to preemption is left out\n"
    "  noise     What the difference had to exceed to be real\n"
    "  calls     The old count and its change, which is real unless timing chose them\n"
    "\n"
    "Examples:\n"
    "  nanospan diff nanospan.data.old nanospan.data    The last two recordings\n"
    "  nanospan diff --by path old.data new.data        Where in the call tree\n"
    "  nanospan diff --fail-above 5% old.data new.data  A check for CI\n"
    "  nanospan diff a.data b.data c.data new.data      Transactions, against 3 runs\n";

enum {
    DEFAULT_TOP = 25,
    STATUS_REGRESSED = 3,
    OPTION_BY = NSP_VIEW_OWN_OPTION,
    OPTION_TOTAL,
    OPTION_FAIL_ABOVE,
};

enum subject {
    BY_DEFAULT,
    BY_FUNCTION,
    BY_PATH,
    BY_TRANSACTION,
};

struct settings {
    enum subject by;
    bool total;
    uint64_t top;
    double threshold_percent; /* Negative if not given. */
    struct nsp_globs functions;
    bool regressed; /* The outcome. */
};

static struct nsp_error *take_option(void *opaque, int option, const char *value)
{
    struct settings *settings = opaque;
    switch (option) {
    case OPTION_BY:
        settings->by = !strcmp(value, "function")                               ? BY_FUNCTION
                       : !strcmp(value, "path")                                 ? BY_PATH
                       : !strcmp(value, "transaction") || !strcmp(value, "txn") ? BY_TRANSACTION
                                                                                : BY_DEFAULT;
        return settings->by ? NULL
                            : nsp_error_create("'%s' is not function, path or transaction", value);
    case OPTION_TOTAL:
        settings->total = true;
        return NULL;
    case OPTION_FAIL_ABOVE:
        return nsp_parse_growth(value, &settings->threshold_percent);
    case 'f':
        return nsp_globs_add(&settings->functions, value);
    default:
        return nsp_parse_top(value, &settings->top);
    }
}

/* A trace that does not open is left for the view to complain of. */
static bool holds_only_transactions(const char *path)
{
    NSP_CLEANUP(nsp_trace_close_slot) struct nsp_trace *trace = NULL;
    nsp_error_destroy(nsp_trace_open_narrowed(path, NULL, 0, NULL, &trace));
    return trace && nsp_txn_presence(trace) == NSP_ONLY_TRANSACTIONS;
}

static struct nsp_error *prepare(struct nsp_view *view, void *opaque)
{
    struct settings *settings = opaque;
    bool asks_for_transactions = view->earlier_paths.count || view->query.given;
    if (settings->by == BY_DEFAULT)
        settings->by = asks_for_transactions ||
                               (!settings->total && !(view->sample_flags & NSP_SAMPLES_REQUIRED) &&
                                holds_only_transactions(view->path))
                           ? BY_TRANSACTION
                           : BY_FUNCTION;
    view->filter.lenient = true;
    view->needs |= settings->by == BY_PATH ? NSP_NEED_TREE : 0;
    if (settings->by != BY_TRANSACTION)
        return !asks_for_transactions
                   ? NULL
                   : nsp_error_create("%s only for --by transaction",
                                      view->query.given ? "the options that choose transactions are"
                                                        : "several baselines are");
    if (settings->total)
        return nsp_error_create("--total is not for transactions");
    view->needs = NSP_NEED_TIMELINE;
    nsp_view_refuse_samples(view);
    NSP_EACH (glob, &settings->functions)
        NSP_TRY(nsp_filter_add(&view->filter, "function", glob->text));
    return nsp_txn_query_adopt(&view->query, &view->filter);
}

const char *nsp_diff_objection(const struct nsp_notices *notices)
{
    NSP_EACH (notice, notices)
        if (notice->warning)
            return notice->message;
    return NULL;
}

struct nsp_error *nsp_diff_refusal(double threshold_percent, const char *objection)
{
    return threshold_percent >= 0 && objection
               ? nsp_error_create("--fail-above cannot judge these traces. %s", objection)
               : NULL;
}

const char *nsp_verdict_name(enum nsp_verdict verdict)
{
    static const char *const names[NSP_VERDICTS] = {
        [NSP_VERDICT_SAME] = "same",
        [NSP_VERDICT_SLOWER] = "slower",
        [NSP_VERDICT_FASTER] = "faster",
        [NSP_VERDICT_MORE_CALLS] = "more calls",
        [NSP_VERDICT_FEWER_CALLS] = "fewer calls",
        [NSP_VERDICT_ADDED] = "added",
        [NSP_VERDICT_REMOVED] = "removed",
        [NSP_VERDICT_UNMATCHED] = "unmatched",
    };
    return names[verdict];
}

const char *nsp_diff_verdict_name(const struct nsp_diff *diff, enum nsp_verdict verdict)
{
    if (diff->comparison->conditions.exact &&
        (verdict == NSP_VERDICT_SLOWER || verdict == NSP_VERDICT_FASTER))
        return verdict == NSP_VERDICT_SLOWER ? "more" : "fewer";
    return nsp_verdict_name(verdict);
}

char *nsp_diff_name(const struct nsp_diff *diff, const struct nsp_compared *subject, bool typed)
{
    const struct nsp_trace_function *function = nsp_subject_function(diff->comparison, subject);
    if (!function)
        return nsp_strdup(nsp_trace_name(diff->view->trace, NSP_FOLDED));
    NSP_AUTO_FREE char *stem = nsp_symbol_stem(function);
    return typed ? nsp_name_typed(stem) : nsp_name_plain(stem);
}

const char *nsp_diff_module(const struct nsp_diff *diff, const struct nsp_compared *subject)
{
    const struct nsp_trace_function *function = nsp_subject_function(diff->comparison, subject);
    return function
               ? nsp_trace_module_name(diff->comparison->traces[subject->side], function->module)
               : NULL;
}

static int by_importance(const void *left, const void *right, void *context)
{
    const struct nsp_diff *diff = context;
    size_t indices[] = {*(const size_t *)left, *(const size_t *)right};
    double keys[2][4];
    for (size_t i = 0; i < NSP_LENGTH(indices); i++) {
        const struct nsp_pair *pair = &diff->rows->pairs[indices[i]];
        const struct nsp_change *change = &pair->changes[diff->part];
        keys[i][0] = nsp_is_real(change->verdict);
        keys[i][1] = fabs(change->real_ns);
        double calls =
            fabs((double)pair->sides[NSP_NEW].calls - (double)pair->sides[NSP_OLD].calls);
        keys[i][2] = fmax(change->ns[NSP_OLD], change->ns[NSP_NEW]);
        keys[i][3] = calls;
    }
    for (size_t key = 0; key < NSP_LENGTH(keys[0]); key++)
        if (keys[0][key] != keys[1][key])
            return NSP_COMPARE(keys[1][key], keys[0][key]);
    return NSP_COMPARE(indices[0], indices[1]);
}

void nsp_diff_order_rows(struct nsp_diff *diff)
{
    for (size_t i = 0; i < diff->rows->count; i++)
        if (diff->rows->subjects[i].chosen && nsp_pair_ran(&diff->rows->pairs[i]))
            NSP_PUSH(&diff->order, i);
    if (diff->order.count)
        qsort_r(diff->order.items, diff->order.count, sizeof(size_t), by_importance, diff);
}

static struct nsp_error *show(struct nsp_view *view, void *opaque)
{
    struct settings *settings = opaque;
    if (settings->by == BY_TRANSACTION)
        return nsp_diff_transactions(view, settings->top, settings->threshold_percent,
                                     &settings->regressed);
    NSP_CLEANUP(nsp_comparison_deinit) struct nsp_comparison comparison = {0};
    NSP_TRY(nsp_comparison_init(&comparison, view->baseline, view->trace, &settings->functions,
                                view->times));
    NSP_CLEANUP(nsp_pairing_deinit) struct nsp_pairing paths = {0};
    if (settings->by == BY_PATH)
        paths = nsp_compare_paths(&comparison);
    NSP_CLEANUP(nsp_caveats_deinit) struct nsp_caveats caveats = nsp_caveats_of(&comparison);
    if (nsp_txn_presence(view->trace) != NSP_NO_TRANSACTIONS)
        NSP_PUSH(
            &caveats.notices,
            {"transactions", nsp_strdup("--by transaction compares the transactions."), false});
    const char *objection = caveats.objection;

    bool checks = settings->threshold_percent >= 0;
    struct nsp_regressions regressions = {0};
    if (checks && !objection)
        regressions = nsp_find_regressions(&comparison, settings->threshold_percent / 100);
    struct nsp_diff diff = {
        .view = view,
        .comparison = &comparison,
        .rows = settings->by == BY_PATH ? &paths : &comparison.functions,
        .by_path = settings->by == BY_PATH,
        .part = settings->total || comparison.chooses ? NSP_PART_TOTAL : NSP_PART_SELF,
        .top = settings->top,
        .notices = &caveats.notices,
        .comparable = !objection,
        .regressions = checks && !objection ? &regressions : NULL,
        .threshold_percent = settings->threshold_percent,
    };
    nsp_diff_order_rows(&diff);
    if (view->json)
        nsp_diff_write_json(&diff);
    else
        nsp_diff_print(&diff);
    settings->regressed = nsp_has_regressed(&regressions);
    NSP_RELEASE(&diff.order);
    nsp_regressions_deinit(&regressions);
    return nsp_diff_refusal(settings->threshold_percent, objection);
}

int nsp_command_diff(int argc, char **argv)
{
    static const struct option options[] = {
        {"by", required_argument, NULL, OPTION_BY},
        {"total", no_argument, NULL, OPTION_TOTAL},
        {"fail-above", required_argument, NULL, OPTION_FAIL_ABOVE},
        {"function", required_argument, NULL, 'f'},
        {"top", required_argument, NULL, 'n'},
        {0},
    };
    static const struct nsp_view_command command = {.help = help,
                                                    .short_options = "n:",
                                                    .long_options = options,
                                                    .needs = NSP_NEED_FUNCTIONS,
                                                    .sample_flags = NSP_SAMPLES_ACCEPTED,
                                                    .compares = true,
                                                    .has_query = true,
                                                    .take_option = take_option,
                                                    .prepare = prepare,
                                                    .show = show};
    struct settings settings = {.top = DEFAULT_TOP, .threshold_percent = -1};
    int status = nsp_view_run(&command, &settings, argc, argv);
    nsp_globs_deinit(&settings.functions);
    return !status && settings.regressed ? STATUS_REGRESSED : status;
}
