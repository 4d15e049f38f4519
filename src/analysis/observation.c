#include "analysis/observation.h"

#include <math.h>

#define SHORTEST_STALL_NS 20000.0

enum {
    FEWEST_WORST = 3,
    CALLS_PER_WORST = 200,
};

void nsp_timing_add(struct nsp_timing *sum, const struct nsp_timing *more)
{
    sum->wall_ns += more->wall_ns;
    sum->off_cpu_ns += more->off_cpu_ns;
    sum->blocked_ns += more->blocked_ns;
    sum->blocks += more->blocks;
    sum->hook_error_ns += more->hook_error_ns;
    sum->waited_error_ns += more->waited_error_ns;
    sum->error_ns += more->error_ns;
    sum->samples += more->samples;
}

void nsp_observation_add(struct nsp_observation *observation, const struct nsp_figures *figures)
{
    observation->present = true;
    observation->timed |= figures->timed;
    observation->calls += figures->calls;
    nsp_timing_add(&observation->parts[NSP_PART_SELF],
                   &(struct nsp_timing){.wall_ns = nsp_figures_self(figures),
                                        .off_cpu_ns = figures->self_off_cpu_ns,
                                        .blocked_ns = figures->self_blocked_ns,
                                        .blocks = (double)figures->self_blocks,
                                        .error_ns = figures->self_error_ns,
                                        .samples = figures->self_samples,
                                        .waited_error_ns = figures->self_waited_error_ns,
                                        .hook_error_ns = figures->self_hook_error_ns});
    nsp_timing_add(&observation->parts[NSP_PART_TOTAL],
                   &(struct nsp_timing){.wall_ns = nsp_figures_total(figures),
                                        .off_cpu_ns = figures->off_cpu_ns,
                                        .blocked_ns = figures->blocked_ns,
                                        .blocks = (double)figures->blocks,
                                        .error_ns = figures->total_error_ns,
                                        .samples = figures->samples,
                                        .waited_error_ns = figures->waited_error_ns,
                                        .hook_error_ns = figures->hook_error_ns});
}

static double mean_of(const struct nsp_bin *bin)
{
    return bin->sum / (double)bin->count;
}

/* The sample that has `rank` shorter ones before it. */
static double ranked(const struct nsp_bins *bins, uint64_t rank)
{
    const struct nsp_bin *bin = bins->items;
    for (; rank >= bin->count && bin < &NSP_LAST(bins); bin++)
        rank -= bin->count;
    return mean_of(bin);
}

struct nsp_shape nsp_shape_of(const struct nsp_histogram *durations, double step_ns)
{
    NSP_AUTO_VECTOR struct nsp_bins bins = nsp_histogram_bins(durations, NSP_FINEST_BINS);
    uint64_t count = 0;
    NSP_EACH (bin, &bins) {
        bin->sum *= step_ns;
        count += bin->count;
    }
    if (!count)
        return (struct nsp_shape){0};

    uint64_t last = count - 1, tail = NSP_MAX(count / 10, NSP_MIN(last / 2, FEWEST_WORST));
    double low = ranked(&bins, tail), high = ranked(&bins, last - tail);
    double quartiles = ranked(&bins, last - count / 4) - ranked(&bins, count / 4);
    struct nsp_shape shape = {.median_ns = ranked(&bins, last / 2),
                              .median_doubt_ns = 2 * quartiles / sqrt((double)count),
                              .variation = high > 0 ? (high - low) / (high + low) : 1};
    double fence = 2 * high + SHORTEST_STALL_NS, sum = 0, squares = 0;
    uint64_t worst = FEWEST_WORST + count / CALLS_PER_WORST;
    for (size_t i = bins.count; i-- > 0;) {
        const struct nsp_bin *bin = &bins.items[i];
        double excess = mean_of(bin) > fence ? mean_of(bin) - high : 0,
               usual = mean_of(bin) - excess;
        shape.stalls_ns += excess * (double)bin->count;
        shape.worst_stalls_ns += excess * (double)NSP_MIN(bin->count, worst);
        shape.longest_stall_ns = fmax(shape.longest_stall_ns, excess);
        worst -= NSP_MIN(bin->count, worst);
        sum += usual * (double)bin->count;
        squares += usual * usual * (double)bin->count;
    }
    shape.deviation_ns = sqrt(fmax(squares - sum * sum / (double)count, 0));
    return shape;
}
