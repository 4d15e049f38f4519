/* What `report --parallel --json` has. */
#include "cli/html/page.h"
#include "cli/report/report_parallel.h"
#include "text/units.h"

enum {
    MATRIX_SIDE = 128,
    MOST_WORKERS = 16384,
    MOST_LATE_THREADS = 20,
    MOST_LATE_PATHS = 3,
};

/* Sums squares of `group` ranks a side. Each is named by its first ranks. */
static struct nsp_traffic_matrix pool(const struct nsp_traffic_matrix *traffic, uint32_t group)
{
    struct nsp_traffic_matrix pooled = {0};
    NSP_CLEANUP(nsp_map_deinit) struct nsp_map places = {0};
    NSP_EACH (pair, traffic) {
        uint32_t from = pair->from / group * group, to = pair->to / group * group;
        uint64_t key = (uint64_t)from << 32 | to;
        if (!nsp_map_get(&places, key)) {
            NSP_PUSH(&pooled, {.from = from, .to = to});
            nsp_map_put(&places, key, pooled.count);
        }
        struct nsp_traffic *sum = &pooled.items[nsp_map_get(&places, key) - 1];
        sum->messages += pair->messages;
        sum->bytes += pair->bytes;
    }
    return pooled;
}

static void write_balance(struct nsp_page *page, const struct nsp_balance *balance)
{
    uint32_t last_rank = balance->ranks.count ? NSP_LAST(&balance->ranks).thread->rank : 0;
    uint32_t group = last_rank / MATRIX_SIDE + 1;
    struct nsp_balance shown = *balance;
    shown.traffic = pool(&balance->traffic, group);
    shown.ranks.count = NSP_MIN(shown.ranks.count, MOST_WORKERS);
    shown.threads.count = NSP_MIN(shown.threads.count, MOST_WORKERS);
    shown.late.count = NSP_MIN(shown.late.count, MOST_LATE_THREADS);
    NSP_UNSHARE(&shown.late);
    NSP_EACH (late, &shown.late)
        late->paths.count = NSP_MIN(late->paths.count, MOST_LATE_PATHS);
    nsp_page_begin_part(page, page->view);
    nsp_write_balance(page->view, &shown);
    nsp_page_end_part(page, NULL, "parallel");
    NSP_RELEASE(&shown.late);
    NSP_RELEASE(&shown.traffic);

    struct nsp_json json;
    nsp_page_begin_json(page, &json);
    nsp_json_integer(&json, "group", group);
    nsp_json_integer(&json, "last_rank", last_rank);
    nsp_json_time(&json, "caused_ns", true, balance->caused_ns);
    nsp_page_end_part(page, &json, "parallel-scales");
    if (group > 1 && balance->traffic.count)
        nsp_notices_add(&page->notes, "parallel", NSP_REMARK,
                        "Each row and column of the matrix sums %u ranks.", group);
    if (balance->threads.count > MOST_WORKERS)
        nsp_notices_add(
            &page->notes, "parallel", NSP_REMARK,
            "The balance lists the first %s threads and ranks; the efficiencies are of all.",
            nsp_format_count(MOST_WORKERS).text);
    if (balance->late.count > MOST_LATE_THREADS)
        nsp_notices_add(&page->notes, "parallel", NSP_REMARK,
                        "The page has the %d worst of %s late senders; 'nanospan report --parallel "
                        "--all' lists every one.",
                        MOST_LATE_THREADS, nsp_format_count(balance->late.count).text);
}

void nsp_page_write_parallel(struct nsp_page *page)
{
    if (!nsp_trace_has_runtimes(page->view->trace) || page->view->summary->of_samples)
        return;
    NSP_CLEANUP(nsp_balance_deinit) struct nsp_balance balance = {0};
    struct nsp_error *err = nsp_balance_find(page->view->trace, &balance);
    if (err) {
        nsp_notices_add(&page->notes, "parallel", NSP_REMARK, "There is no parallel view: %s.",
                        err->message);
        nsp_error_destroy(err);
        return;
    }
    write_balance(page, &balance);
    nsp_page_add_tab(page, "parallel");
}
