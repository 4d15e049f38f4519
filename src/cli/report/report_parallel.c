#include "cli/report/report_parallel.h"

#include <math.h>

#include "cli/output/notices.h"
#include "cli/output/table.h"
#include "text/text.h"
#include "text/units.h"

enum {
    USUAL_ROWS = 16,
    USUAL_LATE_THREADS = 5,
    USUAL_PATHS = 3,
    BAR_WIDTH = 20,
    PATH_WIDTH = 40,
};

#define NOTABLE_SHARE 0.02

static void print_efficiencies(const struct nsp_view *view, const struct nsp_balance *balance)
{
    static const struct nsp_column columns[] = {
        {.kind = NSP_COLUMN_TEXT, .style = NSP_STYLE_BOLD},
        {.kind = NSP_COLUMN_NUMBER},
        {.kind = NSP_COLUMN_TEXT, .style = NSP_STYLE_DIM},
    };
    const struct {
        const char *name;
        double share;
        const char *meaning;
    } rows[] = {
        {"parallel efficiency", balance->parallel_efficiency, "mean computation / elapsed"},
        {"  load balance", balance->load_balance, "mean / greatest computation"},
        {"  communication efficiency", balance->communication_efficiency,
         "greatest computation / elapsed"},
    };
    nsp_terminal_say(&view->terminal, NSP_STYLE_PLAIN,
                     "In the %s%s:", nsp_format_time(balance->elapsed_ns).text,
                     balance->is_unfinished   ? " after MPI_Init"
                     : balance->is_after_init ? " between MPI_Init and MPI_Finalize"
                                              : " elapsed");
    struct nsp_table *table = nsp_table_create(&view->terminal, columns, NSP_LENGTH(columns));
    for (size_t i = 0; i < NSP_LENGTH(rows); i++) {
        nsp_table_add(table, rows[i].name);
        nsp_table_add(table, nsp_format_share(rows[i].share, 1).text);
        nsp_table_add(table, rows[i].meaning);
    }
    nsp_table_finish(table);
    nsp_terminal_blank_line(&view->terminal);
}

/* A rank's times are its threads' mean, so that every row adds up to the elapsed time. */
static double mean_ns(const struct nsp_worker *worker, size_t doing)
{
    return worker->ns[doing] / (double)worker->threads;
}

static int busiest_first(const void *left, const void *right)
{
    const struct nsp_worker *a = left, *b = right;
    int order = NSP_COMPARE(mean_ns(b, NSP_COMPUTING), mean_ns(a, NSP_COMPUTING));
    return order ? order : NSP_COMPARE(a->thread->number, b->thread->number);
}

static void add_worker(struct nsp_table *table, const struct nsp_balance *balance,
                       const struct nsp_worker *worker, const char *id, const char *name)
{
    nsp_table_add(table, id);
    for (size_t doing = 0; doing < NSP_DOINGS; doing++) {
        nsp_table_add(table, nsp_format_time(mean_ns(worker, doing)).text);
        nsp_table_add(table, nsp_format_share(mean_ns(worker, doing), balance->elapsed_ns).text);
    }
    nsp_table_add_long_bar(table, mean_ns(worker, NSP_COMPUTING) / fmax(balance->elapsed_ns, 1),
                           BAR_WIDTH);
    nsp_table_add(table, name);
}

/* Of too many, the busiest and the idlest. */
static void print_workers(const struct nsp_view *view, const struct nsp_balance *balance,
                          bool of_ranks, size_t top)
{
    const struct nsp_column columns[] = {
        {.title = of_ranks ? "rank" : "tid"},
        {.title = "computation"},
        {.style = NSP_STYLE_DIM, .joined = true, .drop_order = 1},
        {.title = "communication"},
        {.style = NSP_STYLE_DIM, .joined = true, .drop_order = 2},
        {.title = "waiting"},
        {.style = NSP_STYLE_DIM, .joined = true, .drop_order = 3},
        {.kind = NSP_COLUMN_TEXT, .style = NSP_STYLE_ACCENT, .drop_order = 4},
        {.title = "thread", .kind = NSP_COLUMN_TEXT},
    };
    NSP_AUTO_VECTOR struct nsp_workers workers = of_ranks ? balance->ranks : balance->threads;
    NSP_UNSHARE(&workers);
    size_t hidden = workers.count - NSP_MIN(top, workers.count), busiest = top - top / 2;
    if (hidden)
        NSP_SORT(&workers, busiest_first);
    struct nsp_table *table = nsp_table_create(&view->terminal, columns, NSP_LENGTH(columns));
    struct nsp_worker all = {0};
    for (size_t i = 0; i < workers.count; i++) {
        const struct nsp_worker *worker = &workers.items[i];
        all.threads += worker->threads;
        for (size_t doing = 0; doing < NSP_DOINGS; doing++)
            all.ns[doing] += worker->ns[doing];
        if (hidden && i >= busiest && i - busiest < hidden)
            continue;
        NSP_AUTO_FREE char *id =
            nsp_format("%u", of_ranks ? worker->thread->rank : worker->thread->tid);
        add_worker(table, balance, worker, id, of_ranks ? "" : worker->thread->name);
    }
    if (workers.count > 1)
        add_worker(table, balance, &all, "mean", "");
    nsp_table_finish(table);
    if (hidden)
        nsp_terminal_say(&view->terminal, NSP_STYLE_PLAIN,
                         "Hid %s %s%s between the busiest and the idlest; --all shows every one.",
                         nsp_format_count(hidden).text, of_ranks ? "rank" : "thread",
                         nsp_plural(hidden));
    nsp_terminal_blank_line(&view->terminal);
}

static void add_late_path(struct nsp_table *table, const struct nsp_balance *balance,
                          const struct nsp_late_path *path)
{
    NSP_AUTO_VECTOR struct nsp_path_names names = nsp_balance_path(balance, path->path);
    NSP_AUTO_FREE char *text = NULL;
    NSP_EACH (name, &names)
        nsp_text_append(&text, " > ", "%s", *name);
    nsp_table_add(table, "");
    nsp_table_add(table, nsp_format_time(path->caused_ns).text);
    nsp_table_add(table, nsp_format_time(path->directly_ns).text);
    nsp_table_add(table, nsp_format_count(path->waits).text);
    nsp_table_add_prefixed(table, "  ", text);
}

/* Says what the late senders leave unexplained, if that is much. */
static bool print_gaps(const struct nsp_view *view, const struct nsp_balance *balance)
{
    const struct nsp_terminal *terminal = &view->terminal;
    if (nsp_trace_order_doubt(view->trace))
        nsp_terminal_say(terminal, NSP_STYLE_PLAIN,
                         "Here a wait for another rank counts as communication, and a call that "
                         "was not kept as computation.");
    else if (balance->activity->messages.lone_receives)
        nsp_terminal_say(terminal, NSP_STYLE_PLAIN,
                         "A wait for a rank that is not in the trace counts as communication.");
    else if (balance->caused_ns < balance->waiting_ns / 2)
        nsp_terminal_say(terminal, NSP_STYLE_PLAIN,
                         "Late senders explain only %s of the %s of waiting. The rest is idleness, "
                         "or in tests, locks and other calls that name no partner.",
                         nsp_format_time(balance->caused_ns).text,
                         nsp_format_time(balance->waiting_ns).text);
    else
        return false;
    return true;
}

static void print_lateness(const struct nsp_view *view, const struct nsp_balance *balance,
                           size_t top)
{
    static const struct nsp_column columns[] = {
        {.title = "share"},
        {.title = "waiting caused"},
        {.title = "directly", .drop_order = 1},
        {.title = "waits", .drop_order = 2},
        {.title = "late sender and call path", .kind = NSP_COLUMN_PATH, .wanted_width = PATH_WIDTH},
    };
    struct nsp_table *table = nsp_table_create(&view->terminal, columns, NSP_LENGTH(columns));
    size_t shown = NSP_MIN(balance->late.count, top);
    for (const struct nsp_late_thread *late = balance->late.items; shown--; late++) {
        NSP_AUTO_FREE char *name = nsp_format("%s (tid %u)", late->thread->name, late->thread->tid);
        nsp_table_add(table, nsp_format_share(late->caused_ns, balance->caused_ns).text);
        nsp_table_add(table, nsp_format_time(late->caused_ns).text);
        nsp_table_add(table, nsp_format_time(late->directly_ns).text);
        nsp_table_add(table, "");
        nsp_table_add_styled(table, NSP_STYLE_BOLD, name);
        for (size_t i = 0; i < late->paths.count; i++)
            if (view->all || !i ||
                (i < USUAL_PATHS &&
                 late->paths.items[i].caused_ns >= NOTABLE_SHARE * balance->caused_ns))
                add_late_path(table, balance, &late->paths.items[i]);
    }
    nsp_table_finish(table);
    if (balance->late.count > top)
        nsp_terminal_say(&view->terminal, NSP_STYLE_PLAIN,
                         "Hid %s more; --all shows every thread and path.",
                         nsp_format_count(balance->late.count - top).text);
    if (print_gaps(view, balance) || balance->late.count)
        nsp_terminal_blank_line(&view->terminal);
}

struct nsp_error *nsp_report_parallel(struct nsp_view *view, uint64_t top)
{
    NSP_CLEANUP(nsp_balance_deinit) struct nsp_balance balance = {0};
    NSP_TRY(nsp_balance_find(view->trace, &balance));
    if (view->json) {
        nsp_write_balance(view, &balance);
        return NULL;
    }
    top = view->all ? SIZE_MAX : top;
    nsp_view_print_heading(view);
    print_efficiencies(view, &balance);
    if (balance.ranks.count)
        print_workers(view, &balance, true, top ? top : USUAL_ROWS);
    if (balance.threads.count > balance.ranks.count)
        print_workers(view, &balance, false, top ? top : USUAL_ROWS);
    nsp_print_traffic(view, &balance, top ? top : USUAL_LATE_THREADS);
    print_lateness(view, &balance, top ? top : USUAL_LATE_THREADS);
    nsp_notices_print(view, NSP_NOTICE_REMARK);
    return NULL;
}
