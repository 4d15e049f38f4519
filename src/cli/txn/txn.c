/* `nanospan txn`: how long transactions took, and where. */
#include <inttypes.h>

#include "cli/command.h"
#include "cli/output/table.h"
#include "cli/txn/txn_output.h"
#include "text/text.h"
#include "text/units.h"

static const char help[] =
    "Usage: nanospan txn [OPTIONS] [FILE]\n"
    "\n"
    "Shows how long each kind of transaction took: end to end, in each segment\n"
    "between two probes, and by route. FILE is " NSP_DEFAULT_TRACE " by default.\n"
    "\n"
    "Options:\n"
    "      --routes         The segments of each route, apart\n"
    "      --by DATUM       A group for each value: NAME, PROBE.NAME or PROBE.NUMBER\n"
    "      --slowest N      List only the N slowest of each kind\n"
    "      --show N         Show the Nth slowest of each kind, probe by probe\n"
    "  -n, --top N          Show the first N kinds, groups and routes (default 10)\n"
    "      --all            Show every row\n" NSP_VIEW_HELP "\n" NSP_TXN_HELP "\n" NSP_FILTER_HELP
    "  Here -f names kinds, -x kinds or probes, and -t applies to whole transactions.\n"
    "\n"
    "Columns and marks:\n"
    "  p50, p99  Half, and 99%, took at most this long\n"
    "  passes    Through a segment in a loop; a transaction's time there is their sum\n"
    "  off CPU   The share of the time in which its thread was blocked or preempted\n"
    "  ~         Over half of the measured time was tracing overhead\n"
    "\n"
    "Examples:\n"
    "  nanospan record --probes '*' -- ./server; nanospan txn --skip 1000\n"
    "  nanospan txn -f order --by side --where 'size>=100'\n"
    "  nanospan txn --txn handle_request --show 1    The slowest call of a function\n";

enum {
    DEFAULT_TOP = 10,
    USUAL_SLOWEST = 3,
    USUAL_SLOWEST_IN_JSON = 10,
    OPTION_ROUTES = NSP_VIEW_OWN_OPTION,
    OPTION_BY,
    OPTION_SLOWEST,
    OPTION_SHOW,
};

struct settings {
    const char *datum;
    uint64_t top, slowest, shown_rank;
    bool by_route;
};

static struct nsp_error *take_option(void *opaque, int option, const char *value)
{
    struct settings *settings = opaque;
    if (option == OPTION_ROUTES) {
        settings->by_route = true;
        return NULL;
    }
    if (option == OPTION_BY) {
        settings->datum = value;
        return *value ? NULL : nsp_error_create("the name is empty");
    }
    if (option == 'n')
        return nsp_parse_top(value, &settings->top);
    uint64_t *count = option == OPTION_SHOW ? &settings->shown_rank : &settings->slowest;
    NSP_TRY(nsp_parse_count(value, count));
    return *count ? NULL : nsp_error_create("it must be at least 1");
}

static struct nsp_error *prepare(struct nsp_view *view, void *opaque)
{
    const struct settings *settings = opaque;
    if (settings->datum)
        NSP_PUSH(&view->query.noted, nsp_strdup(settings->datum));
    return nsp_txn_query_adopt(&view->query, &view->filter);
}

static char *replay_command(const struct nsp_view *view, const struct nsp_txn_shown *shown)
{
    const struct nsp_txn *txn = &shown->instance->txn;
    char *command = nsp_format("nanospan replay --from %" PRIu64 "ns --to %" PRIu64 "ns",
                               txn->start_ns, txn->point_ns + 1);
    NSP_CLEANUP(nsp_map_deinit) struct nsp_map named = {0};
    NSP_EACH (step, &shown->steps) {
        uint32_t tid = nsp_trace_thread(view->trace, step->thread)->tid;
        if (!nsp_map_get(&named, tid))
            nsp_text_append(&command, " ", "--thread %" PRIu32, tid);
        nsp_map_put(&named, tid, 1);
    }
    NSP_AUTO_FREE char *path = nsp_shell_quote(view->path);
    if (strcmp(view->path, NSP_DEFAULT_TRACE) != 0)
        nsp_text_append(&command, " ", "%s", path);
    return command;
}

struct nsp_error *nsp_txn_shown_init(struct nsp_txn_shown *shown, const struct nsp_view *view,
                                     const struct nsp_txn_stats *stats,
                                     const struct nsp_txn_instance *instance)
{
    *shown = (struct nsp_txn_shown){.instance = instance};
    NSP_TRY(nsp_txn_retrace(view->trace, &stats->reader.sites, &instance->txn, &shown->steps));
    shown->replay = replay_command(view, shown);
    return NULL;
}

void nsp_txn_shown_deinit(struct nsp_txn_shown *shown)
{
    nsp_txn_steps_release(&shown->steps);
    free(shown->replay);
}

struct shown_list NSP_VECTOR(struct nsp_txn_shown);

static void release_shown(struct shown_list *list)
{
    NSP_EACH (shown, list)
        nsp_txn_shown_deinit(shown);
    NSP_RELEASE(list);
}

static struct nsp_error *retrace(const struct nsp_view *view, const struct nsp_txn_stats *stats,
                                 uint64_t rank, struct shown_list *list)
{
    size_t most = 0;
    NSP_EACH (kind, &stats->kinds) {
        most = NSP_MAX(most, kind->slowest.count);
        NSP_PUSH(list, {0});
        if (rank <= kind->slowest.count)
            NSP_TRY(
                nsp_txn_shown_init(&NSP_LAST(list), view, stats, &kind->slowest.items[rank - 1]));
    }
    if (most && rank > most)
        return nsp_error_create("--show %" PRIu64 ": no kind has over %s complete transaction%s",
                                rank, nsp_format_count(most).text, nsp_plural(most));
    return NULL;
}

static struct nsp_error *show(struct nsp_view *view, void *opaque)
{
    const struct settings *settings = opaque;
    uint64_t slowest = settings->slowest ? settings->slowest
                       : view->json      ? USUAL_SLOWEST_IN_JSON
                                         : USUAL_SLOWEST;
    NSP_CLEANUP(nsp_txn_stats_deinit) struct nsp_txn_stats stats = {0};
    NSP_TRY(nsp_txn_stats_init(&stats, view->trace, &view->query, view->times,
                               NSP_MAX(slowest, settings->shown_rank)));
    NSP_CLEANUP(release_shown) struct shown_list shown = {0};
    if (settings->shown_rank)
        NSP_TRY(retrace(view, &stats, settings->shown_rank, &shown));
    NSP_CLEANUP(nsp_notices_deinit)
    struct nsp_notices notices = nsp_txn_notices(&stats, nsp_view_notice_style(view));
    struct nsp_txn_report report = {.view = view,
                                    .stats = &stats,
                                    .notices = &notices,
                                    .top = view->all ? UINT64_MAX : settings->top,
                                    .by_route = settings->by_route,
                                    .only_slowest = settings->slowest,
                                    .shown_rank = settings->shown_rank,
                                    .shown = shown.items};
    if (view->json)
        nsp_txn_write_json(&report);
    else
        nsp_txn_print(&report);
    return NULL;
}

int nsp_command_txn(int argc, char **argv)
{
    static const struct option options[] = {
        {"routes", no_argument, NULL, OPTION_ROUTES},
        {"by", required_argument, NULL, OPTION_BY},
        {"slowest", required_argument, NULL, OPTION_SLOWEST},
        {"show", required_argument, NULL, OPTION_SHOW},
        {"top", required_argument, NULL, 'n'},
        {0},
    };
    static const struct nsp_view_command command = {.help = help,
                                                    .short_options = "n:",
                                                    .long_options = options,
                                                    .needs = NSP_NEED_TIMELINE,
                                                    .has_query = true,
                                                    .take_option = take_option,
                                                    .prepare = prepare,
                                                    .show = show};
    return nsp_view_run(&command, &(struct settings){.top = DEFAULT_TOP}, argc, argv);
}
