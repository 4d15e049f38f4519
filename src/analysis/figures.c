#include "analysis/figures.h"

#include <math.h>

#include "trace/parallel.h"

_Static_assert(NSP_FOLDED == NSP_TRIE_FOLDED, "nodes keep their function numbers");

/* Rounding to steps moves an interval by under a step, with a deviation of at most half of one.
 * Over many intervals the bound is three deviations of their sum. */
#define ROUNDING_STEPS 1.5

/* Calls this many and this short show by their durations what they may have waited. */
#define MANY_CALLS 8
#define SHORT_CALL_NS 100e3

struct scale {
    const struct nsp_catalog *catalog;
    const struct nsp_summary *summary;
    double step_ns;
    double delay_rate; /* The shared delay, as a part of the run's duration. */
    bool corrected, knows_off_cpu, by_instructions, of_samples, by_samples;
};

struct estimate {
    double ns, error_ns;
    double waited_ns; /* The part of the error that may be other threads' overhead. */
};

static struct scale scale_of(const struct nsp_summary *summary, enum nsp_times times)
{
    return (struct scale){summary->catalog,
                          summary,
                          summary->step_ns,
                          summary->shared_delay_ns / fmax(summary->duration_ns, 1),
                          times == NSP_TIMES_CORRECTED,
                          summary->knows_off_cpu,
                          summary->by_instructions,
                          summary->of_samples,
                          summary->by_samples};
}

static double steps_of(uint32_t doubt, double unit, struct nsp_cost whole)
{
    return doubt == UINT32_MAX ? (double)whole.steps : doubt * unit;
}

static struct estimate estimate(const struct scale *scale, struct nsp_cost cost,
                                struct nsp_doubt doubt, uint64_t intervals, double delay_ns,
                                double most_waited_ns)
{
    double raw = (double)cost.steps * scale->step_ns;
    double rounding = fmin((double)intervals, ROUNDING_STEPS * sqrt((double)intervals));
    double raw_error = (rounding + steps_of(doubt.ends, 1, cost)) * scale->step_ns;
    if (!scale->corrected)
        return (struct estimate){raw, raw_error, 0};
    double ns = fmax(raw - nsp_cost_overhead_ns(cost, scale->step_ns), 0);
    /* Whatever the hooks cost, the truth lies between zero and the raw time. */
    double widest = fmax(ns, raw + raw_error - ns);
    /* Each thread that ran the function may have waited out all of the delay. */
    double waiters = (double)NSP_MIN(intervals, scale->catalog->threads.count);
    double waited =
        fmin(steps_of(doubt.waits, NSP_STEPS_PER_WAIT, cost) * scale->step_ns, waiters * delay_ns);
    waited = fmin(waited, fmin(most_waited_ns, ns));
    double error = raw_error + nsp_cost_error_ns(cost, scale->step_ns) + waited;
    return (struct estimate){ns, fmin(error, widest), waited};
}

/* Hooks cut a self time into pieces, each rounded to steps. Their overhead tells about how many. */
static uint64_t self_intervals(const struct scale *scale, const struct nsp_node *node)
{
    double hook_ns = scale->catalog->overhead.timed_ns;
    double hooks = hook_ns > 0 ? nsp_cost_overhead_ns(node->self, scale->step_ns) / hook_ns : 0;
    return NSP_MAX(node->calls, (uint64_t)fmin(hooks, 1e18));
}

static void add_percentiles(struct nsp_figures *figures, const struct nsp_histogram *durations,
                            double step_ns)
{
    static const unsigned percents[] = {0, 50, 90, 99, 100};
    double steps[NSP_LENGTH(percents)];
    nsp_histogram_percentiles(durations, percents, steps, NSP_LENGTH(percents));
    figures->min_ns = steps[0] * step_ns;
    figures->p50_ns = steps[1] * step_ns;
    figures->p90_ns = steps[2] * step_ns;
    figures->p99_ns = steps[3] * step_ns;
    figures->max_ns = steps[4] * step_ns;
    figures->has_percentiles = true;
}

/* A call that spins on a lock is never blocked, but takes longer than one that finds it free. If
 * even the shortest call spun, it met the other threads' delay at about its mean rate. */
static double most_spun_ns(const struct scale *scale, const struct nsp_node *node,
                           const struct nsp_figures *figures)
{
    const struct nsp_catalog *catalog = scale->catalog;
    if (node->function != NSP_FOLDED &&
        !strcmp(catalog->modules.items[catalog->functions.items[node->function].module].path,
                NSP_DEVICE_MODULE))
        return 0;
    if (!scale->knows_off_cpu || !figures->has_percentiles || node->calls < MANY_CALLS ||
        figures->p50_ns > SHORT_CALL_NS)
        return INFINITY;
    double ns = (double)node->total.steps * scale->step_ns;
    double even_ns = fmin((double)node->calls * figures->min_ns, ns);
    return ns - even_ns + even_ns * scale->delay_rate;
}

/* Waits are measured, so only the time on a CPU has a sampling error. */
static double sampling_error_ns(const struct scale *scale, struct nsp_cost cost)
{
    double on_cpu_ns = (double)(cost.steps - cost.overhead);
    return NSP_SAMPLING_DEVIATIONS * sqrt(on_cpu_ns * (double)scale->catalog->sampling.period_ns);
}

static struct nsp_figures figures_of_samples(const struct scale *scale, const struct nsp_node *node)
{
    return (struct nsp_figures){.samples = nsp_cost_samples(node->total),
                                .self_samples = nsp_cost_samples(node->self),
                                .total_ns = (double)node->total.steps,
                                .self_ns = (double)node->self.steps,
                                .total_error_ns = sampling_error_ns(scale, node->total),
                                .self_error_ns = sampling_error_ns(scale, node->self),
                                .off_cpu_ns = (double)node->total.overhead,
                                .self_off_cpu_ns = (double)node->self.overhead,
                                .blocked_ns = (double)node->total.overhead,
                                .self_blocked_ns = (double)node->self.overhead,
                                .timed = true,
                                .has_off_cpu = scale->knows_off_cpu,
                                .has_samples = true,
                                .of_samples = true,
                                .by_samples = scale->by_samples,
                                .inlined = node->flags & NSP_NODE_INLINED,
                                .interpreted = node->flags & NSP_NODE_INTERPRETED};
}

/* `durations` and `off_cpu` may be NULL. */
static struct nsp_figures figures_of(const struct scale *scale, const struct nsp_node *node,
                                     const struct nsp_histogram *durations,
                                     const struct nsp_off_cpu *off_cpu)
{
    if (scale->of_samples)
        return figures_of_samples(scale, node);
    const struct nsp_overhead *overhead = &scale->catalog->overhead;
    struct nsp_figures figures = {.calls = node->calls, .iterations = nsp_node_iterations(node)};
    figures.is_loop = node->function != NSP_FOLDED &&
                      scale->catalog->functions.items[node->function].role == NSP_IS_LOOP;
    if (node->function != NSP_FOLDED && scale->catalog->functions.items[node->function].counted) {
        figures.hook_cost_ns = (double)node->calls * overhead->untimed_ns;
        return figures;
    }
    if (durations && !nsp_histogram_is_empty(durations))
        add_percentiles(&figures, durations, scale->step_ns);
    if (scale->catalog->has_instructions) {
        figures.timed = figures.has_instructions = true;
        figures.by_instructions = scale->by_instructions;
        figures.instructions = nsp_cost_instructions(node->total);
        figures.self_instructions = nsp_cost_instructions(node->self);
        figures.total_ns = (double)node->total.steps * scale->step_ns;
        figures.self_ns = (double)node->self.steps * scale->step_ns;
        return figures;
    }
    double spun_ns = most_spun_ns(scale, node, &figures);
    double blocked_ns = off_cpu ? (double)off_cpu->total.blocked_steps * scale->step_ns : 0;
    struct estimate total =
        estimate(scale, node->total, node->total_doubt, NSP_MAX(node->calls, 1),
                 nsp_summary_delay_in(scale->summary, node->function, false), spun_ns + blocked_ns);
    struct estimate self =
        estimate(scale, node->self, node->self_doubt, self_intervals(scale, node),
                 nsp_summary_delay_in(scale->summary, node->function, true), spun_ns + blocked_ns);
    double raw_ns = (double)node->total.steps * scale->step_ns;
    figures.timed = true;
    figures.total_ns = total.ns;
    figures.total_error_ns = total.error_ns;
    /* Where the callees were corrected to below zero, self time would come out above the total. */
    figures.self_ns = fmin(self.ns, total.ns);
    figures.self_error_ns = self.error_ns + (self.ns - figures.self_ns);
    figures.overhead_ns = fmin(nsp_cost_overhead_ns(node->total, scale->step_ns), raw_ns);
    figures.hook_error_ns = nsp_cost_error_ns(node->total, scale->step_ns);
    figures.self_hook_error_ns = nsp_cost_error_ns(node->self, scale->step_ns);
    figures.waited_error_ns = total.waited_ns;
    figures.self_waited_error_ns = self.waited_ns;
    figures.hook_cost_ns = 2 * (double)node->calls * overhead->timed_ns;
    /* That it may have spun widens the bound, but is too rare to mark it for. */
    double waited_ns =
        off_cpu || isfinite(spun_ns) ? fmin(total.waited_ns, blocked_ns) : total.waited_ns;
    figures.overhead_dominates =
        2 * (nsp_cost_overhead_ns(node->total, scale->step_ns) + waited_ns) > raw_ns;
    figures.self_includes_leaves = node->flags & NSP_NODE_CALLS_LEAVES;
    return figures;
}

struct nsp_figures nsp_figures_of_node(const struct nsp_node *node,
                                       const struct nsp_summary *summary, enum nsp_times times)
{
    struct scale scale = scale_of(summary, times);
    return figures_of(&scale, node, scale.corrected ? &node->durations : NULL, NULL);
}

void nsp_figures_add_own(struct nsp_figures *sum, const struct nsp_figures *more)
{
    sum->calls += more->calls;
    sum->self_instructions += more->self_instructions;
    sum->has_instructions |= more->has_instructions;
    sum->by_instructions |= more->by_instructions;
    sum->self_samples += more->self_samples;
    sum->has_samples |= more->has_samples;
    sum->of_samples |= more->of_samples;
    sum->by_samples |= more->by_samples;
    sum->self_ns += more->self_ns;
    sum->self_error_ns = more->of_samples ? hypot(sum->self_error_ns, more->self_error_ns)
                                          : sum->self_error_ns + more->self_error_ns;
    sum->self_off_cpu_ns += more->self_off_cpu_ns;
    sum->hook_cost_ns += more->hook_cost_ns;
    sum->timed |= more->timed;
    sum->has_off_cpu |= more->has_off_cpu;
}

struct nsp_function_rows nsp_figures_of_functions(const struct nsp_function_table *table,
                                                  const struct nsp_summary *summary,
                                                  enum nsp_times times)
{
    struct scale scale = scale_of(summary, times);
    struct nsp_function_rows rows = {0};
    /* One pass, where a look-up for each function would miss the cache. */
    NSP_AUTO_FREE uint32_t *indices = nsp_alloc(table->raw.count, sizeof *indices);
    for (uint32_t i = 1; i < table->rows.nodes.count; i++)
        if (table->rows.nodes.items[i].function < table->raw.count)
            indices[table->rows.nodes.items[i].function] = i;
    NSP_RESERVE(&rows, table->rows.nodes.count);
    for (uint32_t function = 0; function < table->raw.count; function++) {
        uint32_t index = indices[function];
        if (!index)
            continue;
        const struct nsp_node *row = &table->rows.nodes.items[index];
        const struct nsp_histogram *durations =
            scale.corrected ? &row->durations : &table->raw.items[function];
        if (scale.of_samples) {
            NSP_PUSH(&rows, {function, figures_of_samples(&scale, row), durations, true});
            continue;
        }
        struct nsp_off_cpu off_cpu = nsp_function_table_off_cpu(table, function);
        struct nsp_figures figures =
            figures_of(&scale, row, durations, summary->knows_off_cpu ? &off_cpu : NULL);
        figures.has_off_cpu = figures.timed && summary->knows_off_cpu;
        figures.off_cpu_ns = fmin((double)off_cpu.total.steps * scale.step_ns, figures.total_ns);
        figures.self_off_cpu_ns = fmin((double)off_cpu.self.steps * scale.step_ns, figures.self_ns);
        figures.blocked_ns =
            fmin((double)off_cpu.total.blocked_steps * scale.step_ns, figures.off_cpu_ns);
        figures.self_blocked_ns =
            fmin((double)off_cpu.self.blocked_steps * scale.step_ns, figures.self_off_cpu_ns);
        figures.blocks = off_cpu.total.blocks;
        figures.self_blocks = off_cpu.self.blocks;
        NSP_PUSH(&rows, (struct nsp_function_row){function, figures, durations,
                                                  row->flags & NSP_NODE_RECURSIVE});
    }
    return rows;
}

struct sibling {
    double weight;
    uint64_t calls;
    uint32_t parent, function, index;
};

static int compare_siblings(const void *left, const void *right)
{
    const struct sibling *a = left, *b = right;
    if (a->parent != b->parent)
        return NSP_COMPARE(a->parent, b->parent);
    if (a->weight != b->weight)
        return NSP_COMPARE(b->weight, a->weight);
    if (a->calls != b->calls)
        return NSP_COMPARE(b->calls, a->calls);
    return NSP_COMPARE(a->function, b->function);
}

/* Each node's place in depth-first order, counting the root as 0. */
static uint32_t *order_nodes(const struct scale *scale, const struct nsp_trie *trie,
                             enum nsp_ranking ranking)
{
    size_t count = trie->nodes.count;
    NSP_AUTO_FREE uint32_t *descendants = nsp_alloc(count, sizeof *descendants);
    NSP_AUTO_VECTOR struct NSP_VECTOR(struct sibling) siblings = {0};
    for (size_t i = count; i-- > 1;) {
        const struct nsp_node *node = &trie->nodes.items[i];
        descendants[node->parent] += descendants[i] + 1;
        struct nsp_cost cost = ranking == NSP_RANK_BY_SELF ? node->self : node->total;
        double weight = scale->by_instructions ? (double)nsp_cost_instructions(cost)
                        : scale->of_samples
                            ? (double)(scale->by_samples ? nsp_cost_samples(cost) : cost.steps)
                            : estimate(scale, cost, (struct nsp_doubt){0}, 0, 0, 0).ns;
        NSP_PUSH(&siblings, {weight, node->calls, node->parent, node->function, (uint32_t)i});
    }
    NSP_SORT(&siblings, compare_siblings);

    /* Parents have lower indices, so each has its place before its children come up. */
    uint32_t *places = nsp_alloc(count, sizeof *places);
    uint32_t parent = NSP_TRIE_ROOT, next = 1;
    NSP_EACH (sibling, &siblings) {
        if (sibling->parent != parent) {
            parent = sibling->parent;
            next = places[parent] + 1;
        }
        places[sibling->index] = next;
        next += descendants[sibling->index] + 1;
    }
    return places;
}

static struct nsp_tree tree_of(const struct nsp_trie *trie, const struct nsp_summary *summary,
                               enum nsp_times times, enum nsp_ranking ranking, bool inverted)
{
    struct nsp_tree tree = {0};
    if (trie->nodes.count < 2)
        return tree;
    struct scale scale = scale_of(summary, times);
    NSP_AUTO_FREE uint32_t *places = order_nodes(&scale, trie, ranking);
    tree.count = tree.capacity = trie->nodes.count - 1;
    tree.items = nsp_alloc(tree.count, sizeof *tree.items);
    NSP_AUTO_FREE uint32_t *subjects = nsp_alloc(trie->nodes.count, sizeof *subjects);
    for (size_t i = 1; i < trie->nodes.count; i++) {
        const struct nsp_node *node = &trie->nodes.items[i];
        uint32_t parent = node->parent ? places[node->parent] - 1 : NSP_NO_PARENT;
        struct nsp_node measured = *node;
        measured.function = subjects[i] =
            inverted && node->parent ? subjects[node->parent] : node->function;
        tree.items[places[i] - 1] = (struct nsp_tree_node){
            .parent = parent,
            .function = node->function,
            .depth = node->parent ? tree.items[parent].depth + 1 : 0,
            .recursive = node->flags & NSP_NODE_RECURSIVE,
            .cut = node->flags & NSP_NODE_CUT,
            .figures = nsp_figures_of_node(&measured, summary, times),
        };
    }
    return tree;
}

struct nsp_tree nsp_figures_of_tree(const struct nsp_trie *trie, const struct nsp_summary *summary,
                                    enum nsp_times times)
{
    return tree_of(trie, summary, times, NSP_RANK_BY_TOTAL, false);
}

struct nsp_tree nsp_figures_of_inverted_tree(const struct nsp_trie *trie,
                                             const struct nsp_summary *summary,
                                             enum nsp_times times, enum nsp_ranking ranking)
{
    return tree_of(trie, summary, times, ranking, true);
}
