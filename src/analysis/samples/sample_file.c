#include "analysis/samples/sample_file.h"

#include <math.h>

#include "analysis/ranks.h"

#define BATCH 512
#define MOST_SUMS (1U << 27) /* A small file must not ask for any amount of memory. */
#define MOST_TIMED (1U << 29)

struct stretch {
    uint64_t first_step, last_step; /* The second is 0 until it has a timed sample. */
    bool sampled;
};

struct reading {
    struct nsp_sample_set *set;
    struct nsp_sample_source source;
    struct nsp_sampled_stacks known;
    struct nsp_sample_tally tally;
    struct NSP_VECTOR(struct stretch) threads;
};

static struct nsp_error *read_frames(struct reading *reading)
{
    size_t count = 0;
    const struct nsp_chunk_entry *entries =
        nsp_summary_entries(reading->source.own, 0, NSP_CHUNK_FRAMES, &count);
    for (size_t i = 0; i < count; i++) {
        struct nsp_chunk chunk = {0};
        NSP_TRY(nsp_trace_file_read(nsp_summary_file(reading->source.own), entries[i].offset,
                                    NSP_CHUNK_FRAMES, &chunk));
        struct nsp_error *err = nsp_sampled_frames_read(&reading->set->frames, &chunk);
        if (err)
            return nsp_error_in_chunk(err, entries[i].offset);
    }
    return NULL;
}

static void take_entries(struct reading *reading, const struct nsp_sample_entry *entries,
                         size_t count)
{
    struct nsp_sample_set *set = reading->set;
    double steps_per_ns = 1 / reading->source.own->step_ns;
    for (const struct nsp_sample_entry *entry = entries; entry < entries + count; entry++) {
        if (!entry->count)
            continue;
        struct stretch *thread = &reading->threads.items[entry->thread];
        nsp_sample_tally_add(&reading->tally, entry);
        thread->sampled = true;
        if (!entry->timed) {
            set->untimed += entry->count;
            continue;
        }
        uint64_t end = entry->step + 1;
        if (entry->off_cpu)
            end += (uint64_t)fmin((double)entry->weight_ns * steps_per_ns, 0x1p62);
        thread->first_step = NSP_MIN(thread->first_step, entry->step);
        thread->last_step = NSP_MAX(thread->last_step, end);
        if (reading->source.with_times)
            NSP_PUSH(&set->timed,
                     {entry->step, entry->weight_ns, entry->stack, entry->thread, entry->off_cpu});
    }
}

static struct nsp_error *read_samples(struct reading *reading)
{
    size_t count = 0;
    const struct nsp_chunk_entry *entries =
        nsp_summary_entries(reading->source.own, 0, NSP_CHUNK_SAMPLES, &count);
    struct nsp_sample_decoder decoder = {.known = &reading->known};
    for (size_t i = 0; i < count; i++) {
        struct nsp_chunk chunk = {0};
        NSP_TRY(nsp_trace_file_read(nsp_summary_file(reading->source.own), entries[i].offset,
                                    NSP_CHUNK_SAMPLES, &chunk));
        nsp_sample_decoder_open(&decoder, &chunk);
        while (reading->threads.count < reading->known.threads.count)
            NSP_PUSH(&reading->threads, {.first_step = UINT64_MAX});
        struct nsp_sample_entry batch[BATCH];
        for (size_t taken; (taken = nsp_sample_decoder_read(&decoder, batch, BATCH));) {
            take_entries(reading, batch, taken);
            decoder.invalid |=
                reading->tally.sums.count > MOST_SUMS || reading->set->timed.count > MOST_TIMED;
        }
        if (decoder.invalid)
            return nsp_error_in_chunk(nsp_error_create("its samples are invalid"),
                                      entries[i].offset);
    }
    return NULL;
}

static uint64_t ids_of(uint32_t pid, uint32_t tid)
{
    return (uint64_t)pid << 32 | tid;
}

static uint64_t joined_step(const struct reading *reading, uint64_t step)
{
    const struct nsp_part *part = reading->source.part;
    return part ? nsp_translate_step(&part->translation, step) : step;
}

/* With the ids, times and rank that it has in `summary`. */
static struct nsp_trace_thread thread_of(const struct reading *reading, size_t number,
                                         const struct nsp_summary *summary)
{
    const struct nsp_sampled_thread *own = &reading->known.threads.items[number];
    const struct nsp_part *part = reading->source.part;
    struct stretch stretch = reading->threads.items[number];
    struct nsp_trace_thread thread = {
        .pid = own->pid,
        .tid = own->tid,
        .name = nsp_strdup(own->name),
        .start_step = joined_step(reading, NSP_MIN(stretch.first_step, stretch.last_step)),
        .end_step = joined_step(reading, stretch.last_step)};
    struct nsp_catalog alone = {.ranks = reading->source.own->catalog->ranks,
                                .threads = {&thread, 1, 1}};
    nsp_ranks_label_threads(&alone, part && !alone.ranks.count ? part->rank : -1);
    if (part) {
        struct nsp_joined *joined = nsp_summary_joined(summary);
        thread.part = (uint32_t)(part - joined->parts.items);
        thread.pid = nsp_joined_claim_id(joined, thread.part, thread.pid);
        thread.tid = nsp_joined_claim_id(joined, thread.part, thread.tid);
    }
    return thread;
}

/* The summary's number for each of the samples' threads. The caller frees the array. */
static uint32_t *join_threads(const struct reading *reading, struct nsp_summary *summary)
{
    struct nsp_catalog *catalog = nsp_summary_own_catalog(summary);
    const struct nsp_summary *own = reading->source.own;
    size_t first = reading->source.part ? reading->source.part->first_thread : 0;
    NSP_CLEANUP(nsp_map_deinit) struct nsp_map traced = {0};
    NSP_EACH (thread, &own->threads)
        if (first + thread->number < summary->threads.count)
            nsp_map_put(&traced, ids_of(thread->pid, thread->tid), first + thread->number + 1);
    uint32_t *numbers = nsp_alloc(reading->threads.count, sizeof *numbers);
    for (size_t i = 0; i < reading->threads.count; i++) {
        const struct nsp_sampled_thread *sampled = &reading->known.threads.items[i];
        if (!reading->threads.items[i].sampled)
            continue;
        struct nsp_trace_thread thread = thread_of(reading, i, summary);
        uint64_t number = nsp_map_get(&traced, ids_of(sampled->pid, sampled->tid));
        if (number) {
            struct nsp_thread_row *row = &summary->threads.items[number - 1];
            if (reading->threads.items[i].last_step)
                row->end_ns = fmax(row->end_ns, (double)thread.end_step * summary->step_ns);
            free(thread.name);
        } else {
            thread.track = catalog->threads.count ? NSP_LAST(&catalog->threads).track + 1 : 0;
            NSP_PUSH(&catalog->threads, thread);
            nsp_summary_add_thread(summary, &thread, summary->threads.count);
            number = summary->threads.count;
        }
        numbers[i] = (uint32_t)number - 1;
        summary->duration_ns =
            fmax(summary->duration_ns, (double)thread.end_step * summary->step_ns);
    }
    return numbers;
}

static void count_samples(struct nsp_sample_set *set)
{
    NSP_AUTO_FREE bool *truncated = nsp_alloc(set->stacks.count, sizeof *truncated);
    for (size_t i = 1; i < set->stacks.count; i++)
        truncated[i] = truncated[set->stacks.items[i].parent] ||
                       set->stacks.items[i].frame == NSP_MISSING_CALLERS;
    NSP_EACH (sum, &set->sums) {
        set->count += sum->count;
        set->truncated += truncated[sum->stack] ? sum->count : 0;
    }
}

void nsp_sample_file_read(struct nsp_sample_set *set, struct nsp_sample_source source,
                          struct nsp_summary *summary, struct nsp_sample_names *names)
{
    struct reading reading = {.set = set, .source = source};
    NSP_PUSH(&reading.known.stacks, {0});
    set->damage = read_frames(&reading);
    struct nsp_error *err = read_samples(&reading);
    if (err) {
        nsp_error_destroy(set->damage);
        set->damage = err;
    }
    NSP_ABSORB(&set->stacks, &reading.known.stacks);
    nsp_sample_tally_seal(&reading.tally);
    set->sums = reading.tally.sums;

    /* An empty stack becomes one of an unknown frame. */
    nsp_sampled_frames_cover(&set->frames, reading.known.guesses.highest);
    for (size_t i = 1; i < set->stacks.count; i++)
        set->frames.frames.items[set->stacks.items[i].frame].in_stack = true;
    NSP_PUSH(&set->stacks, {0, (uint32_t)set->frames.frames.count});
    NSP_PUSH(&set->frames.frames, {0});
    uint32_t unknown = (uint32_t)set->stacks.count - 1;
    NSP_AUTO_FREE uint32_t *threads = join_threads(&reading, summary);
    NSP_EACH (sum, &set->sums) {
        sum->thread = threads[sum->thread];
        NSP_LAST(&set->frames.frames).in_stack |= !sum->stack;
        sum->stack = sum->stack ? sum->stack : unknown;
    }
    NSP_EACH (sample, &set->timed) {
        sample->step = joined_step(&reading, sample->step);
        sample->thread = threads[sample->thread];
        sample->stack = sample->stack ? sample->stack : unknown;
    }
    nsp_name_frames(names, &set->frames);
    count_samples(set);
    nsp_sampled_stacks_deinit(&reading.known);
    NSP_RELEASE(&reading.threads);
}
