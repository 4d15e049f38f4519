#include "query/samples/samples.h"

#include "analysis/figures.h"

static bool has_calls(const struct nsp_summary *whole, bool besides_probes)
{
    bool has_functions = !besides_probes;
    NSP_EACH (function, &whole->catalog->functions)
        has_functions |= !nsp_is_probe(function);
    return whole->catalog->has_instructions ||
           (has_functions && (whole->calls || whole->traced_ns > 0));
}

static bool shows_samples(const struct nsp_trace *trace)
{
    if (!trace->whole->catalog->has_samples || !(trace->sample_flags & NSP_SAMPLES_ACCEPTED))
        return false;
    /* Probes alone make no tree. */
    bool shows_probes = trace->sample_flags & (NSP_SAMPLES_BESIDE | NSP_SAMPLES_TIMED);
    return trace->sample_flags & (NSP_SAMPLES_PREFERRED | NSP_SAMPLES_REQUIRED) ||
           !has_calls(trace->whole, !shows_probes);
}

struct nsp_error *nsp_trace_check_samples(const struct nsp_trace *trace, bool needs_times)
{
    if (!trace->whole->catalog->has_samples)
        return nsp_error_create("%s holds no samples: record them with 'nanospan record --sample'",
                                trace->path);
    if (needs_times && trace->samples->set.untimed && !trace->samples->set.timed.count)
        return nsp_error_create("%s was recorded with --profile or too low a --max-size, and has "
                                "no times for its samples",
                                trace->path);
    return NULL;
}

struct nsp_error *nsp_focus_check_for_samples(const struct nsp_focus *focus)
{
    return focus->sieve.least_steps
               ? nsp_error_create("--min-time chooses calls, and samples have none")
               : NULL;
}

struct nsp_error *nsp_trace_load_samples(struct nsp_trace *trace, const struct nsp_filter *filter)
{
    const struct nsp_catalog *catalog = trace->whole->catalog;
    if (trace->sample_flags & NSP_SAMPLES_REQUIRED)
        NSP_TRY(nsp_trace_check_samples(trace, false));
    if (catalog->has_samples && trace->sample_flags & NSP_SAMPLES_REFUSED &&
        !has_calls(trace->whole, false))
        return nsp_error_create(
            "%s holds only samples, which have no calls or events for this view: use report, tree "
            "or annotate, or 'export --format perfetto' for their timeline",
            trace->path);
    bool shows = shows_samples(trace);
    if (!shows && !(catalog->has_samples && trace->sample_flags & NSP_SAMPLES_BESIDE))
        return NULL;
    NSP_TRY(nsp_summary_load_index(trace->whole));
    struct nsp_trace_samples *samples = trace->samples = nsp_alloc(1, sizeof *samples);
    samples->summary = shows ? &trace->summary : &samples->summary_beside;
    samples->functions = shows ? &trace->functions : &samples->functions_beside;
    bool needs_times = trace->sample_flags & NSP_SAMPLES_TIMED ||
                       (filter && (filter->from.given || filter->to.given));
    nsp_sample_set_read(&samples->set, trace->whole, needs_times);
    trace->whole->samples = samples->set.count;
    samples->walker = (struct nsp_sample_walker){.set = &samples->set,
                                                 .function_count = catalog->functions.count};
    if (samples->set.damage && !trace->damage)
        trace->damage = nsp_format("The samples are corrupt (%s); later ones are missing, or have "
                                   "no names.",
                                   samples->set.damage->message);
    return shows ? nsp_trace_check_samples(trace, needs_times) : NULL;
}

bool nsp_focus_clip_sample(const struct nsp_focus *focus, double step_ns,
                           struct nsp_timed_sample *sample)
{
    if (sample->step >= focus->to)
        return false;
    if (!sample->off_cpu)
        return sample->step >= focus->from;
    uint64_t start = NSP_MAX(sample->step, focus->from);
    uint64_t before_ns = nsp_ns_of_steps(start - sample->step, step_ns);
    if (before_ns && before_ns >= sample->weight_ns)
        return false;
    sample->weight_ns -= before_ns;
    if (focus->to != UINT64_MAX)
        sample->weight_ns = NSP_MIN(sample->weight_ns, nsp_ns_of_steps(focus->to - start, step_ns));
    sample->step = start;
    return true;
}

static void choose_sums(struct nsp_trace *trace)
{
    struct nsp_trace_samples *samples = trace->samples;
    const struct nsp_focus *focus = &trace->focus;
    if (nsp_focus_has_range(focus)) {
        struct nsp_sample_tally tally = {0};
        NSP_EACH (timed, &samples->set.timed) {
            struct nsp_timed_sample sample = *timed;
            if (nsp_focus_clip_sample(focus, trace->whole->step_ns, &sample))
                nsp_sample_tally_add(&tally,
                                     &(struct nsp_sample_entry){.count = 1,
                                                                .weight_ns = sample.weight_ns,
                                                                .thread = sample.thread,
                                                                .stack = sample.stack,
                                                                .off_cpu = sample.off_cpu});
        }
        nsp_sample_tally_seal(&tally);
        samples->sums = tally.sums;
    } else {
        samples->sums = samples->set.sums;
        samples->set.sums = (struct nsp_sample_sums){0};
    }
    NSP_AUTO_FREE bool *chosen = nsp_focus_thread_set(trace, focus);
    size_t kept = 0;
    NSP_EACH (sum, &samples->sums)
        if (chosen[sum->thread])
            samples->sums.items[kept++] = *sum;
    samples->sums.count = kept;
}

static void sum_up(struct nsp_trace *trace)
{
    struct nsp_trace_samples *samples = trace->samples;
    struct nsp_summary *summary = samples->summary;
    const struct nsp_sampling *sampling = &trace->whole->catalog->sampling;
    *summary = *trace->whole;
    nsp_summary_forget_threads(summary);
    summary->of_samples = true;
    summary->by_instructions = false;
    summary->by_samples = !sampling->off_cpu || !sampling->period_ns;
    summary->knows_off_cpu = sampling->off_cpu;
    summary->samples = summary->folded_calls = 0;
    summary->folded_paths = summary == &trace->summary ? trace->tree.folded_paths : 0;
    NSP_EACH (number, &trace->focus.threads) {
        struct nsp_cost cost = samples->threads[*number];
        if (!nsp_cost_samples(cost))
            continue;
        const struct nsp_thread_row *whole = &trace->whole->threads.items[*number];
        struct nsp_thread_row row = *whole;
        row.events = row.calls = 0;
        row.overhead_ns = row.paused_ns = 0;
        row.traced_ns = (double)cost.steps;
        NSP_PUSH(&summary->threads, row);
        summary->samples += nsp_cost_samples(cost);
        summary->traced_ns += row.traced_ns;
    }
}

struct nsp_error *nsp_trace_narrow_samples(struct nsp_trace *trace)
{
    struct nsp_trace_samples *samples = trace->samples;
    bool shows = samples->summary == &trace->summary;
    if (shows)
        NSP_TRY(nsp_focus_check_for_samples(&trace->focus));
    choose_sums(trace);
    samples->threads = nsp_alloc(trace->whole->threads.count, sizeof *samples->threads);
    samples->frames = nsp_alloc(samples->set.frames.frames.count, sizeof *samples->frames);
    if (shows) {
        nsp_trie_deinit(&trace->tree);
        trace->basis = NSP_BASIS_SAMPLES;
    }
    nsp_sample_walk(
        &samples->walker, samples->sums.items, samples->sums.count, &trace->focus.sieve.scope,
        &(struct nsp_sample_results){samples->functions,
                                     shows && trace->needs & NSP_NEED_TREE ? &trace->tree : NULL,
                                     samples->threads, samples->frames});
    sum_up(trace);
    if (!shows)
        trace->summary.samples = samples->summary->samples;
    return NULL;
}

void nsp_trace_samples_destroy(struct nsp_trace_samples *samples)
{
    if (!samples)
        return;
    nsp_sample_set_deinit(&samples->set);
    nsp_function_table_deinit(&samples->functions_beside);
    nsp_sample_walker_deinit(&samples->walker);
    nsp_map_deinit(&samples->entries);
    NSP_RELEASE(&samples->summary_beside.threads);
    NSP_RELEASE(&samples->sums);
    free(samples->threads);
    free(samples->frames);
    free(samples->thread_ends);
    free(samples);
}

static void sort_by_thread(struct nsp_trace_samples *samples, size_t threads)
{
    size_t *ends = samples->thread_ends = nsp_alloc(threads + 1, sizeof *ends);
    NSP_EACH (sum, &samples->sums)
        ends[sum->thread + 1]++;
    for (size_t i = 1; i < threads; i++)
        ends[i] += ends[i - 1];
    struct nsp_sample_sum *sorted = nsp_alloc(samples->sums.count, sizeof *sorted);
    NSP_EACH (sum, &samples->sums)
        sorted[ends[sum->thread]++] = *sum;
    free(samples->sums.items);
    samples->sums = (struct nsp_sample_sums){sorted, samples->sums.count, samples->sums.count};
}

void nsp_sampled_thread_trie(struct nsp_trace *trace, size_t number, struct nsp_trie *out)
{
    struct nsp_trace_samples *samples = trace->samples;
    if (!samples->thread_ends)
        sort_by_thread(samples, trace->whole->threads.count);
    size_t first = number ? samples->thread_ends[number - 1] : 0;
    nsp_sample_walk(&samples->walker, samples->sums.items + first,
                    samples->thread_ends[number] - first, &trace->focus.sieve.scope,
                    &(struct nsp_sample_results){.tree = out});
}

struct nsp_figures nsp_sampled_figures(const struct nsp_trace *trace, struct nsp_cost cost)
{
    return nsp_figures_of_node(
        &(struct nsp_node){.function = NSP_FOLDED, .total = cost, .self = cost},
        trace->samples->summary, NSP_TIMES_RAW);
}

void nsp_add_samples_to_rows(const struct nsp_trace *trace, struct nsp_function_rows *rows)
{
    const struct nsp_trace_samples *samples = trace->samples;
    NSP_AUTO_VECTOR struct nsp_function_rows sampled =
        nsp_figures_of_functions(samples->functions, samples->summary, NSP_TIMES_RAW);
    struct nsp_function_rows joined = {0};
    for (size_t i = 0, j = 0; i < rows->count || j < sampled.count;) {
        uint32_t traced = i < rows->count ? rows->items[i].function : UINT32_MAX;
        const struct nsp_function_row *other =
            j < sampled.count && sampled.items[j].function <= traced ? &sampled.items[j++] : NULL;
        if (other && other->function < traced)
            NSP_PUSH(&joined, {other->function,
                               {.of_samples = true,
                                .inlined = other->figures.inlined,
                                .interpreted = other->figures.interpreted},
                               other->durations,
                               true});
        else
            NSP_PUSH(&joined, rows->items[i++]);
        struct nsp_figures *figures = &NSP_LAST(&joined).figures;
        figures->has_samples = true;
        if (other) {
            figures->samples = other->figures.samples;
            figures->self_samples = other->figures.self_samples;
        }
    }
    free(rows->items);
    *rows = joined;
}
