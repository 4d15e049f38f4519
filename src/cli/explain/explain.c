/* `nanospan explain`: why the slow calls of a function, or the slow transactions, were slow. */
#include "cli/command.h"
#include "cli/explain/explain_output.h"
#include "text/units.h"

static const char help[] =
    "Usage: nanospan explain [OPTIONS] NAME [FILE]\n"
    "\n"
    "Compares the slow instances of the function or transaction NAME with typical\n"
    "ones, and ranks where the extra time went: a callee or segment that took longer\n"
    "or ran more often, a wait, the scheduler, or a value that goes with slowness.\n"
    "FILE is " NSP_DEFAULT_TRACE " by default.\n"
    "\n"
    "Options:\n"
    "      --above LIMIT    Slow is above this time or percentile: 2ms, p99.9 (p99)\n"
    "      --all            Show every cause and value, and every note\n" NSP_VIEW_HELP
    "\n" NSP_TXN_HELP "  With --txn or --begin, NAME may be left out.\n"
    "\n" NSP_FILTER_HELP
    "  Here -f never hides NAME or its probes, and one -f may take the place of NAME.\n"
    "\n"
    "Examples:\n"
    "  nanospan explain handle_request\n"
    "  nanospan explain handle_request --above 5ms --from 2s   After the warm-up\n";

enum {
    OPTION_ABOVE = NSP_VIEW_OWN_OPTION
};

static struct nsp_error *take_limit(void *settings, int option, const char *value)
{
    (void)option;
    struct nsp_question *question = settings;
    question->percentile = 0;
    if (*value != 'p' && *value != 'P')
        return nsp_parse_duration(value, &question->above_ns);
    struct nsp_error *err = nsp_parse_percent(value + 1, &question->percentile);
    if (!err && question->percentile >= 50 && question->percentile < 100)
        return NULL;
    nsp_error_destroy(err);
    return nsp_error_create("'%s' is not a percentile from p50 up to, but not at, p100", value);
}

static bool is_trace(const char *path)
{
    struct nsp_summary *summary = NULL;
    nsp_error_destroy(nsp_summary_open(path, NULL, &summary));
    nsp_summary_destroy(summary);
    return summary;
}

/* Bounds may stand for the name, and so may one -f, as it chooses a kind for `txn`. */
static struct nsp_error *require_name(struct nsp_view *view, void *settings)
{
    struct nsp_question *question = settings;
    const struct nsp_txn_bounds *bounds = &view->query.bounds;
    NSP_TRY(nsp_txn_bounds_check(bounds));
    question->query = &view->query;
    question->functions = view->filter.functions;
    view->filter.functions = (struct nsp_globs){0};
    question->name = view->name;
    const char *implied = bounds->begin.count || bounds->functions.count ? "*"
                          : question->functions.count == 1 ? question->functions.items->text
                                                           : NULL;
    if (implied && !view->path && (!view->name || is_trace(view->name))) {
        view->path = view->name;
        question->name = implied;
    }
    return question->name ? NULL : nsp_error_create("name a function or a transaction to explain");
}

static struct nsp_error *show(struct nsp_view *view, void *settings)
{
    struct nsp_question *question = settings;
    question->times = view->times;
    NSP_CLEANUP(nsp_explanation_deinit) struct nsp_explanation explanation = {0};
    NSP_TRY(nsp_explain(view->trace, question, &explanation));
    if (view->json)
        nsp_explain_write_json(view, &explanation);
    else
        nsp_explain_print(view, question, &explanation);
    return NULL;
}

int nsp_command_explain(int argc, char **argv)
{
    static const struct option options[] = {{"above", required_argument, NULL, OPTION_ABOVE}, {0}};
    static const struct nsp_view_command command = {.help = help,
                                                    .long_options = options,
                                                    .needs = NSP_NEED_TIMELINE,
                                                    .takes_name = true,
                                                    .has_query = true,
                                                    .take_option = take_limit,
                                                    .prepare = require_name,
                                                    .show = show};
    struct nsp_question question = {.percentile = NSP_DEFAULT_PERCENTILE};
    int status = nsp_view_run(&command, &question, argc, argv);
    nsp_globs_deinit(&question.functions);
    return status;
}
