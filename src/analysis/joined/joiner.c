#include "analysis/joined/joiner.h"

#include <math.h>
#include <signal.h>

#include "analysis/joined/figures.h"
#include "analysis/module_key.h"
#include "text/text.h"
#include "trace/parallel.h"

enum {
    SIGNAL_STATUS = 128
};

/* Makes `field` of the vector's last item a moment. It holds one of the part's own steps. */
#define ADD_MOMENT(joined, part, vector, field)                                                    \
    NSP_PUSH(&(joined)->moments,                                                                   \
             {(void *const *)&(vector)->items,                                                     \
              (size_t)((char *)&NSP_LAST(vector).field - (char *)(vector)->items),                 \
              NSP_LAST(vector).field, part})

static uint32_t join_module(struct nsp_joiner *joiner, const struct nsp_trace_module *module)
{
    struct nsp_catalog *catalog = &joiner->joined->contents->catalog;
    uint64_t key = nsp_module_key(module->path, module->build_id);
    if (!nsp_map_get(&joiner->modules, key)) {
        NSP_PUSH(&catalog->modules, {nsp_strdup(module->path), nsp_strdup(module->build_id), 0});
        nsp_map_put(&joiner->modules, key, catalog->modules.count);
    }
    uint32_t number = (uint32_t)nsp_map_get(&joiner->modules, key) - 1;
    uint32_t *traced = &catalog->modules.items[number].functions_traced;
    *traced = NSP_MAX(*traced, module->functions_traced);
    return number;
}

#define SWAP(a, b)                                                                                 \
    do {                                                                                           \
        __typeof__(a) swapped = (a);                                                               \
        (a) = (b);                                                                                 \
        (b) = swapped;                                                                             \
    } while (0)

/* Takes from `function` what the joined one lacks. */
static uint32_t join_function(struct nsp_joiner *joiner, struct nsp_trace_function *function,
                              uint32_t module)
{
    struct nsp_catalog *catalog = &joiner->joined->contents->catalog;
    uint64_t key =
        nsp_map_key_with(nsp_map_key_with(nsp_map_key_of(function->symbol), function->address),
                         (uint64_t)module << 1 | function->counted);
    uint64_t found = nsp_map_get(&joiner->functions, key);
    if (!found) {
        NSP_PUSH(&catalog->functions, {.symbol = nsp_strdup(function->symbol),
                                       .file = nsp_strdup(""),
                                       .address = function->address,
                                       .module = module,
                                       .counted = function->counted});
        nsp_map_put(&joiner->functions, key, found = catalog->functions.count);
    }
    struct nsp_trace_function *joined = &catalog->functions.items[found - 1];
    if (!*joined->file) {
        SWAP(joined->file, function->file);
        joined->line = function->line;
    }
    joined->setup = NSP_MAX(joined->setup, function->setup);
    if (!joined->role) {
        joined->role = function->role;
        SWAP(joined->transaction, function->transaction);
    }
    if (!joined->signature.parameters.count && !joined->signature.results.count)
        SWAP(joined->signature, function->signature);
    return (uint32_t)found - 1;
}

static void add_names(struct nsp_joiner *joiner, size_t number, struct nsp_catalog *own)
{
    struct nsp_joined *joined = joiner->joined;
    struct nsp_catalog *catalog = &joined->contents->catalog;
    struct nsp_translation *translation = &joined->parts.items[number].translation;
    NSP_AUTO_FREE uint32_t *modules = nsp_alloc(own->modules.count, sizeof *modules);
    for (size_t i = 0; i < own->modules.count; i++)
        modules[i] = join_module(joiner, &own->modules.items[i]);
    translation->function_count = own->functions.count;
    translation->functions = nsp_alloc(own->functions.count + 1, sizeof *translation->functions);
    for (size_t i = 0; i < own->functions.count; i++) {
        struct nsp_trace_function *function = &own->functions.items[i];
        size_t at = translation->functions[i] =
            join_function(joiner, function, modules[function->module]);
        if (function->unpatched_step)
            NSP_PUSH(&joined->moments,
                     {(void *const *)&catalog->functions.items,
                      at * sizeof *function + offsetof(struct nsp_trace_function, unpatched_step),
                      function->unpatched_step, number});
    }
    NSP_EACH (skipped, &own->skipped) {
        uint64_t key = nsp_map_key_with(
            nsp_map_key_with(nsp_map_key_of(skipped->symbol), modules[skipped->module]),
            nsp_map_key_of(skipped->reason));
        /* Namesakes in one part are all kept. */
        uint64_t first = nsp_map_get(&joiner->skipped, key);
        if (first && first != number + 1)
            continue;
        nsp_map_put(&joiner->skipped, key, number + 1);
        NSP_PUSH(&catalog->skipped, {nsp_strdup(skipped->symbol), nsp_strdup(skipped->reason),
                                     modules[skipped->module]});
    }
}

/* A rank that the job has already belongs to another launch. */
static uint32_t join_job(struct nsp_joiner *joiner, const struct nsp_catalog *own, int64_t named)
{
    NSP_AUTO_VECTOR struct nsp_numbers ranks = {0};
    uint32_t size = 0;
    NSP_EACH (rank, &own->ranks) {
        NSP_PUSH(&ranks, rank->rank);
        size = NSP_MAX(size, rank->size);
    }
    if (!ranks.count && named >= 0)
        NSP_PUSH(&ranks, (uint32_t)named);
    if (!ranks.count)
        return 0;
    uint64_t key = nsp_map_key_of(own->host.job ? own->host.job : "");
    struct nsp_joined_job *job = NULL;
    NSP_EACH (other, &joiner->jobs)
        if (!job && other->key == key && !nsp_map_get(&other->ranks, ranks.items[0]) &&
            (!size || !other->size || size == other->size))
            job = other;
    if (!job) {
        NSP_PUSH(&joiner->jobs, {.key = key});
        job = &NSP_LAST(&joiner->jobs);
    }
    job->size = NSP_MAX(job->size, size);
    NSP_EACH (rank, &ranks)
        nsp_map_put(&job->ranks, *rank, 1);
    return (uint32_t)(job - joiner->jobs.items);
}

static void add_threads(struct nsp_joiner *joiner, size_t number, struct nsp_summary *summary,
                        uint32_t job, struct nsp_map *tracks)
{
    struct nsp_joined *joined = joiner->joined;
    struct nsp_part *part = &joined->parts.items[number];
    struct nsp_catalog *catalog = &joined->contents->catalog;
    double scale = nsp_translation_scale(&part->translation);
    part->first_thread = catalog->threads.count;
    for (size_t i = 0; i < summary->catalog->threads.count; i++) {
        struct nsp_trace_thread thread = summary->catalog->threads.items[i];
        nsp_map_put(tracks, thread.track, catalog->threads.count + 1);
        thread.track = catalog->threads.count;
        thread.pid = nsp_joined_claim_id(joiner->joined, number, thread.pid);
        if (thread.tid < NSP_FIRST_DEVICE_TID)
            thread.tid = nsp_joined_claim_id(joiner->joined, number, thread.tid);
        thread.name = nsp_strdup(thread.name);
        thread.paused = nsp_scaled(thread.paused, scale);
        thread.paused_alone = 0;
        thread.paused_in_setup = nsp_scaled(thread.paused_in_setup, scale);
        thread.traced = nsp_cost_scaled(thread.traced, scale);
        thread.part = (uint32_t)number;
        thread.job = job;
        NSP_PUSH(&catalog->threads, thread);
        ADD_MOMENT(joined, number, &catalog->threads, start_step);
        ADD_MOMENT(joined, number, &catalog->threads, end_step);
        size_t count = 0;
        const struct nsp_chunk_entry *chunks = nsp_summary_chunks(summary, i, &count);
        for (size_t j = 0; j < count; j++) {
            NSP_PUSH(&joined->contents->index,
                     {NSP_CHUNK_TIMELINE, thread.track, chunks[j].step, chunks[j].offset});
            ADD_MOMENT(joined, number, &joined->contents->index, step);
        }
    }
}

static void add_thread_facts(struct nsp_joiner *joiner, size_t number, struct nsp_catalog *own,
                             const struct nsp_map *tracks)
{
    struct nsp_joined *joined = joiner->joined;
    const struct nsp_part *part = &joined->parts.items[number];
    struct nsp_catalog *catalog = &joined->contents->catalog;
    NSP_EACH (death, &own->deaths) {
        if (!nsp_map_get(tracks, death->track))
            continue;
        NSP_PUSH(&catalog->deaths, {.track = nsp_map_get(tracks, death->track) - 1,
                                    .last_step = death->last_step,
                                    .depth = death->depth});
        NSP_EACH (function, &death->functions)
            NSP_PUSH(&NSP_LAST(&catalog->deaths).functions, part->translation.functions[*function]);
        ADD_MOMENT(joined, number, &catalog->deaths, last_step);
    }
    NSP_EACH (gap, &own->gaps) {
        NSP_PUSH(&catalog->gaps, {gap->start_step, gap->end_step, nsp_part_id(part, gap->pid),
                                  nsp_part_id(part, gap->tid)});
        ADD_MOMENT(joined, number, &catalog->gaps, start_step);
        ADD_MOMENT(joined, number, &catalog->gaps, end_step);
    }
}

static void add_processes(struct nsp_joiner *joiner, size_t number, struct nsp_catalog *own)
{
    struct nsp_catalog *catalog = &joiner->joined->contents->catalog;
    NSP_EACH (event, &own->process_events) {
        event->pid = nsp_joined_claim_id(joiner->joined, number, event->pid);
        if (event->kind == NSP_PROCESS_IS_FORKED && event->value)
            event->value = nsp_joined_claim_id(joiner->joined, number, event->value);
        NSP_PUSH(&catalog->process_events, *event);
        event->command = NULL;
        ADD_MOMENT(joiner->joined, number, &catalog->process_events, step);
    }
    NSP_EACH (rank, &own->ranks)
        if (rank->pid)
            NSP_PUSH(&catalog->ranks, {nsp_joined_claim_id(joiner->joined, number, rank->pid),
                                       rank->rank, rank->size});
    NSP_EACH (communicator, &own->communicators) {
        communicator->pid = nsp_joined_claim_id(joiner->joined, number, communicator->pid);
        NSP_PUSH(&catalog->communicators, *communicator);
    }
}

static void add_clock(struct nsp_joiner *joiner, struct nsp_part *part,
                      const struct nsp_summary *summary)
{
    struct nsp_joined *joined = joiner->joined;
    const struct nsp_catalog *own = summary->catalog;
    const struct nsp_trace_host *host = &own->host;
    bool is_known = host->clock && *host->clock && own->anchored;
    uint64_t key = is_known ? nsp_map_key_of(host->clock) : joiner->added;
    if (!nsp_map_get(&joiner->clocks, key)) {
        NSP_PUSH(&joined->clocks, {.id = nsp_strdup(is_known ? host->clock : ""),
                                   .host = nsp_strdup(host->name ? host->name : ""),
                                   .to_unix_ns = (int64_t)(host->unix_ns - host->monotonic_ns),
                                   .error_ns = joined->clocks.count ? INFINITY : 0});
        nsp_map_put(&joiner->clocks, key, joined->clocks.count);
    }
    part->clock = nsp_map_get(&joiner->clocks, key) - 1;
    uint64_t anchor_unix_ns = is_known ? own->first_anchor.monotonic_ns +
                                             (uint64_t)joined->clocks.items[part->clock].to_unix_ns
                                       : (uint64_t)own->start_unix_ns;
    if (!joiner->added)
        joiner->base_unix_ns = (int64_t)anchor_unix_ns;
    part->translation.step_ns = summary->step_ns;
    part->translation.origin_ns =
        (double)(int64_t)(anchor_unix_ns - (uint64_t)joiner->base_unix_ns) -
        (is_known ? (double)own->first_anchor.step * summary->step_ns : 0);
    part->translation.joined_step_ns = joiner->step_ns;
}

/* Only the first part's counters are candidates, since all parts must have one. */
static void add_counters(struct nsp_joiner *joiner, struct nsp_part *part,
                         const struct nsp_catalog *own)
{
    struct nsp_trace_counters *counters = &joiner->joined->contents->catalog.counters;
    memset(part->translation.counters, NSP_NO_COUNTER, sizeof part->translation.counters);
    for (size_t i = 0; i < own->counters.count; i++) {
        const struct nsp_trace_counter *counter = &own->counters.items[i];
        if (!joiner->added)
            NSP_PUSH(counters, {nsp_strdup(counter->name), counter->period, counter->fault_ns});
        size_t at = 0;
        while (at < counters->count && strcmp(counters->items[at].name, counter->name) != 0)
            at++;
        joiner->has_other_counters |= at == counters->count;
        if (at == counters->count)
            continue;
        counters->items[at].period = NSP_MAX(counters->items[at].period, counter->period);
        part->translation.counters[i] = (uint8_t)at;
        joiner->counter_parts[at]++;
    }
}

static void add_sampling(struct nsp_catalog *catalog, const struct nsp_catalog *own)
{
    static const char unlike[] =
        "The parts were sampled at different rates or of different events, so their counts do not "
        "add up; --measure time weighs them.";
    if (!catalog->has_samples) {
        catalog->sampling = own->sampling;
        catalog->sampling.event = nsp_strdup(own->sampling.event);
    } else if ((catalog->sampling.period_ns != own->sampling.period_ns ||
                strcmp(catalog->sampling.event, own->sampling.event) != 0) &&
               !nsp_strings_contain(&catalog->warnings, unlike)) {
        NSP_PUSH(&catalog->warnings, nsp_strdup(unlike));
    }
    catalog->has_samples = true;
    catalog->sampling.off_cpu |= own->sampling.off_cpu;
    nsp_sample_losses_add(&catalog->sample_losses, own->sample_losses);
}

/* The joined trace lacks what any part does. */
static void add_omissions(struct nsp_joiner *joiner, size_t number, const struct nsp_catalog *own)
{
    struct nsp_catalog *catalog = &joiner->joined->contents->catalog;
    struct nsp_trace_omissions *omitted = &catalog->omitted;
    omitted->timeline |= own->omitted.timeline;
    omitted->rooted |= own->omitted.rooted;
    omitted->min_ns = NSP_MAX(omitted->min_ns, own->omitted.min_ns);
    if (own->omitted.depth && (!omitted->depth || own->omitted.depth < omitted->depth))
        omitted->depth = own->omitted.depth;
    catalog->scheduling = own->scheduling && (catalog->scheduling || !joiner->added);
    catalog->clock.invariant = own->clock.invariant && (catalog->clock.invariant || !joiner->added);
    catalog->is_imported = own->is_imported && (catalog->is_imported || !joiner->added);
    catalog->attached_pid = NSP_MAX(catalog->attached_pid, own->attached_pid);
    catalog->lost_events += own->lost_events;
    if (own->has_samples)
        add_sampling(catalog, own);
    catalog->folded_paths += own->folded_paths;
    catalog->folded_calls += own->folded_calls;
    catalog->timeline_stopped |= own->timeline_stopped;
    struct nsp_part *part = &joiner->joined->parts.items[number];
    catalog->held_steps += nsp_scaled(own->held_steps, nsp_translation_scale(&part->translation));
    part->stop_step = own->timeline_stopped ? own->stop_step : UINT64_MAX;
    part->start_step = own->window.start_step;
    part->end_step = own->window.reason ? own->window.end_step : own->last_anchor.step;
    if (own->window.reason && !joiner->windows++)
        catalog->window.reason = nsp_strdup(own->window.reason);
}

static void add_remarks(struct nsp_joiner *joiner, size_t number, const struct nsp_summary *summary)
{
    struct nsp_catalog *catalog = &joiner->joined->contents->catalog;
    const struct nsp_catalog *own = summary->catalog;
    NSP_EACH (note, &own->notes)
        nsp_remarks_add(&joiner->notes, *note, number);
    NSP_EACH (warning, &own->warnings)
        nsp_remarks_add(&joiner->warnings, *warning, number);
    if (own->window.reason)
        nsp_remarks_add(&joiner->notes, "Only a window of the run was kept.", number);
    int status = summary->status;
    const char *signal_name = status > SIGNAL_STATUS ? sigabbrev_np(status - SIGNAL_STATUS) : NULL;
    NSP_AUTO_FREE char *ending = signal_name
                                     ? nsp_format("The program was killed by SIG%s.", signal_name)
                                     : nsp_format("The program exited with status %d.", status);
    if (status > 0)
        nsp_remarks_add(&joiner->endings, ending, number);
    /* A launcher ends the other ranks when one fails, and that one is the news. */
    bool is_echo =
        catalog->status == SIGNAL_STATUS + SIGTERM || catalog->status == SIGNAL_STATUS + SIGKILL;
    if (!catalog->status || (status > 0 && (catalog->status < 0 || is_echo)))
        catalog->status = status;
}

static int64_t only_rank(const struct nsp_catalog *own, int64_t named)
{
    NSP_EACH (rank, &own->ranks)
        if (rank->rank != own->ranks.items->rank)
            return -1;
    return own->ranks.count ? own->ranks.items->rank : named;
}

void nsp_joiner_add(struct nsp_joiner *joiner, size_t number, struct nsp_summary *summary)
{
    struct nsp_trace_contents *contents = joiner->joined->contents;
    struct nsp_part *part = &joiner->joined->parts.items[number];
    struct nsp_catalog *own = nsp_summary_own_catalog(summary);
    if (!joiner->added) {
        SWAP(contents->catalog.command, own->command);
        contents->catalog.start_unix_ns = own->start_unix_ns;
    }
    contents->catalog.start_unix_ns = NSP_MIN(contents->catalog.start_unix_ns, own->start_unix_ns);
    uint32_t job = join_job(joiner, own, part->rank);
    part->rank = only_rank(own, part->rank);
    part->overhead = own->overhead;
    part->is_open = true;
    nsp_ranks_label_threads(own, own->ranks.count ? -1 : part->rank);
    add_clock(joiner, part, summary);
    add_names(joiner, number, own);
    NSP_CLEANUP(nsp_map_deinit) struct nsp_map tracks = {0};
    add_threads(joiner, number, summary, job, &tracks);
    add_thread_facts(joiner, number, own, &tracks);
    add_processes(joiner, number, own);
    add_counters(joiner, part, own);
    add_omissions(joiner, number, own);
    add_remarks(joiner, number, summary);
    nsp_function_table_add_part(&contents->functions, &nsp_summary_contents(summary)->functions,
                                &part->translation);
    joiner->added++;
}

static void keep_shared_counters(struct nsp_joiner *joiner)
{
    struct nsp_catalog *catalog = &joiner->joined->contents->catalog;
    uint8_t places[NSP_MOST_COUNTERS];
    size_t kept = 0;
    for (size_t i = 0; i < catalog->counters.count; i++) {
        bool is_shared = joiner->counter_parts[i] >= joiner->added;
        places[i] = is_shared ? (uint8_t)kept : NSP_NO_COUNTER;
        if (is_shared)
            catalog->counters.items[kept++] = catalog->counters.items[i];
        else
            free(catalog->counters.items[i].name);
    }
    if (kept < catalog->counters.count || joiner->has_other_counters)
        NSP_PUSH(&catalog->notes, nsp_strdup("Counters that only some parts have are left out."));
    NSP_EACH (part, &joiner->joined->parts)
        for (size_t i = 0; part->is_open && i < NSP_MOST_COUNTERS; i++)
            if (part->translation.counters[i] < catalog->counters.count)
                part->translation.counters[i] = places[part->translation.counters[i]];
    catalog->counters.count = kept;
}

static void average_overheads(const struct nsp_joiner *joiner)
{
    struct nsp_overhead *mean = &joiner->joined->contents->catalog.overhead;
    double count = (double)joiner->added;
    NSP_EACH (part, &joiner->joined->parts) {
        if (!part->is_open)
            continue;
        mean->timed_ns += part->overhead.timed_ns / count;
        mean->timed_error_ns += part->overhead.timed_error_ns / count;
        mean->untimed_ns += part->overhead.untimed_ns / count;
        mean->untimed_error_ns += part->overhead.untimed_error_ns / count;
        mean->sparse_ns += part->overhead.sparse_ns / count;
        mean->sparse_error_ns += part->overhead.sparse_error_ns / count;
    }
}

static void name_missing_ranks(struct nsp_joined *joined, struct nsp_joined_job *job)
{
    NSP_EACH (part, &joined->parts) /* Those that did not open are named for that. */
        if (!part->is_open && part->rank >= 0)
            nsp_map_put(&job->ranks, (uint64_t)part->rank, 1);
    NSP_AUTO_VECTOR struct nsp_numbers present = {0};
    uint32_t highest = 0, missing = 0;
    NSP_EACH_ENTRY (entry, &job->ranks) {
        NSP_PUSH(&present, (uint32_t)entry->key);
        highest = NSP_MAX(highest, NSP_LAST(&present));
    }
    NSP_AUTO_FREE char *ranks =
        nsp_other_ranks_text(&present, job->size ? job->size : highest, &missing);
    NSP_AUTO_FREE char *sentence = nsp_format("The file%s of %s %s missing.", nsp_plural(missing),
                                              ranks, missing == 1 ? "is" : "are");
    if (missing && !nsp_strings_contain(&joined->missing, sentence))
        NSP_PUSH(&joined->missing, nsp_strdup(sentence));
}

void nsp_joiner_finish(struct nsp_joiner *joiner)
{
    struct nsp_joined *joined = joiner->joined;
    struct nsp_catalog *catalog = &joined->contents->catalog;
    catalog->clock.step_ns = joiner->step_ns;
    catalog->finished = true;
    if (joiner->windows < joiner->added) {
        free(catalog->window.reason);
        catalog->window.reason = NULL;
    }
    joined->job_count = joiner->jobs.count;
    nsp_remarks_finish(&joiner->endings, joined, NSP_ALWAYS_NAME_PARTS, &catalog->warnings);
    nsp_remarks_finish(&joiner->warnings, joined, NSP_KEEP_REMARKS_FEW, &catalog->warnings);
    if (joined->job_count > 1)
        NSP_PUSH(&catalog->notes,
                 nsp_format("The ranks are of %zu launches, whose messages are matched apart and "
                            "then summed. In parallel efficiencies, a rank counts as waiting while "
                            "its own launch is not running.",
                            joined->job_count));
    nsp_remarks_finish(&joiner->notes, joined, 0, &catalog->notes);
    keep_shared_counters(joiner);
    average_overheads(joiner);
    NSP_EACH (job, &joiner->jobs) {
        name_missing_ranks(joined, job);
        nsp_map_deinit(&job->ranks);
    }
    NSP_RELEASE(&joiner->jobs);
    nsp_map_deinit(&joiner->modules);
    nsp_map_deinit(&joiner->functions);
    nsp_map_deinit(&joiner->skipped);
    nsp_map_deinit(&joiner->clocks);
}
