#include "record/live/watcher.h"

#include "record/live/meter.h"
#include "record/sites/modules.h"
#include "text/names.h"

static struct nsp_glimpse_row describe(const struct nsp_session *session, uint32_t id,
                                       const struct nsp_meter_row *metered)
{
    static const unsigned percents[] = {50, 99, 100};
    double steps[NSP_LENGTH(percents)] = {0};
    if (metered->ended)
        nsp_histogram_percentiles(&metered->durations, percents, steps, NSP_LENGTH(percents));
    double step_ns = session->tsc.clock.step_ns;
    struct nsp_made_name spare;
    const char *path = NULL;
    char *name = nsp_name_plain(nsp_modules_site_symbol(session, id, &spare, &path));
    return (struct nsp_glimpse_row){.name = name,
                                    .module = path ? basename(path) : "",
                                    .calls = metered->calls,
                                    .timed = metered->ended,
                                    .unpatched = session->sites.items[id].is_unpatched,
                                    .total_ns = (double)metered->net_steps * step_ns,
                                    .p50_ns = steps[0] * step_ns,
                                    .p99_ns = steps[1] * step_ns,
                                    .max_ns = steps[2] * step_ns};
}

bool nsp_watcher_show(struct nsp_session *session, uint64_t interval_ns)
{
    struct nsp_meter *meter = session->meters[NSP_WATCHER_METER];
    const struct nsp_record_result *result = session->result;
    nsp_session_lock(session);
    struct nsp_glimpse glimpse = {.interval_ns = interval_ns,
                                  .lost_events = meter->lost,
                                  .functions_traced =
                                      result->functions_traced - result->functions_unpatched,
                                  .functions_unpatched = result->functions_unpatched,
                                  .overhead_ns = nsp_meter_cost_ns(meter, &session->overhead)};
    NSP_AUTO_VECTOR struct NSP_VECTOR(struct nsp_glimpse_row) rows = {0};
    for (uint32_t id = 0; id < session->sites.count; id++) {
        uint32_t function = session->sites.items[id].function;
        const struct nsp_meter_row *row =
            function < meter->rows.count ? &meter->rows.items[function] : NULL;
        if (row && (row->calls || row->ended))
            NSP_PUSH(&rows, describe(session, id, row));
    }
    nsp_meter_clear(meter);
    nsp_session_unlock(session);
    glimpse.rows = nsp_alloc(rows.count, sizeof(void *));
    NSP_EACH (row, &rows)
        glimpse.rows[glimpse.row_count++] = row;
    const struct nsp_watcher *watcher = &session->options->watcher;
    bool goes_on = watcher->show(watcher->context, &glimpse);
    NSP_EACH (row, &rows)
        free((char *)row->name);
    free(glimpse.rows);
    return goes_on;
}
