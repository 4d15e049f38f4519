#include "export/size_watch.h"

#include "text/units.h"

enum {
    /* The UI holds the whole file while it sorts the events, and more for each slice: version 47
     * took 180 to 360 bytes, as its tables doubled. */
    VIEWER_BYTES_PER_SLICE = 300,
    CHECKS = 1024, /* Before the output alone reaches the limit. */
};

/* The part of the limit that a suggested filter aims for, since its result is an estimate. */
#define SUGGESTED_SHARE 0.5

static bool exports_whole_threads(const struct nsp_trace *trace)
{
    const struct nsp_catalog *catalog = trace->whole->catalog;
    return !catalog->omitted.min_ns && !catalog->timeline_stopped &&
           !nsp_focus_is_timed(&trace->focus) && nsp_scope_is_whole(&trace->focus.sieve.scope);
}

struct nsp_size_watch nsp_size_watch_of(const struct nsp_export *export)
{
    return (struct nsp_size_watch){
        .export = export,
        .expected_slices = exports_whole_threads(export->trace) ? export->trace->summary.calls : 0,
        .next_check = export->viewer_memory ? export->viewer_memory / CHECKS : UINT64_MAX};
}

/* At most this many calls take `ns` or longer, as far as the percentiles tell. */
static double calls_lasting(const struct nsp_function_rows *rows, double ns)
{
    double calls = 0;
    NSP_EACH (row, rows) {
        const struct nsp_figures *figures = &row->figures;
        double share = !figures->has_percentiles ? figures->timed
                       : ns > figures->max_ns    ? 0
                       : ns > figures->p99_ns    ? 0.01
                       : ns > figures->p90_ns    ? 0.1
                       : ns > figures->p50_ns    ? 0.5
                                                 : 1;
        calls += share * (double)figures->calls;
    }
    return calls;
}

/* The least of 1ns, 2ns, 5ns, 10ns and so on that leaves at most `slices`. The caller frees
 * it. */
static char *min_time_leaving(const struct nsp_trace *trace, double slices)
{
    static const char *const units[] = {"ns", "us", "ms", "s"};
    static const unsigned steps[] = {1, 2, 5, 10, 20, 50, 100, 200, 500};
    NSP_AUTO_VECTOR struct nsp_function_rows rows =
        nsp_summary_functions(trace->whole, NSP_TIMES_RAW);
    double in_force_ns = (double)NSP_MAX(trace->focus.sieve.least_steps, 1) * trace->whole->step_ns;
    double unit_ns = 1;
    for (size_t unit = 0; unit < NSP_LENGTH(units); unit++) {
        for (size_t step = 0; step < NSP_LENGTH(steps); step++) {
            double ns = steps[step] * unit_ns;
            if (ns > in_force_ns &&
                (ns > trace->whole->duration_ns || calls_lasting(&rows, ns) <= slices))
                return nsp_format("%u%s", steps[step], units[unit]);
        }
        unit_ns *= 1000;
    }
    return nsp_strdup("1000s");
}

void nsp_size_watch_check(struct nsp_size_watch *watch, uint64_t bytes, uint64_t slices)
{
    const struct nsp_export *export = watch->export;
    if (watch->next_check == UINT64_MAX || !slices)
        return;
    watch->next_check = bytes + export->viewer_memory / CHECKS;
    double limit = (double)export->viewer_memory;
    double per_slice = (double)bytes / (double)slices + VIEWER_BYTES_PER_SLICE;
    double needed = per_slice * (double)NSP_MAX(slices, watch->expected_slices);
    /* By the next check it could be too late. */
    if (needed + 2 * limit / CHECKS <= limit)
        return;
    watch->next_check = UINT64_MAX;
    NSP_AUTO_FREE char *amount =
        watch->expected_slices
            ? nsp_format("about %s", nsp_format_size((uint64_t)NSP_MIN(needed, 0x1p63)).text)
            : nsp_strdup("more");
    NSP_AUTO_FREE char *min_time =
        min_time_leaving(export->trace, SUGGESTED_SHARE * limit / per_slice);
    bool of_samples = export->trace->summary.of_samples;
    NSP_AUTO_FREE char *message = nsp_format(
        "Perfetto's UI stops near %s of memory, and will need %s to open this export. To make it "
        "fit, add %s %s, or pick a stretch of the %s with --from and --to.",
        nsp_format_size(export->viewer_memory).text, amount, of_samples ? "--depth" : "--min-time",
        of_samples ? "N" : min_time, nsp_format_time(export->trace->whole->duration_ns).text);
    export->warn(export->context, message);
}
