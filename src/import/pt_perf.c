/* The Intel PT in a perf.data file. */

#include "base/bisect.h"
#include "import/perf_events.h"
#include "import/pt_blocks.h"
#include "import/pt_source.h"
#include "machine/perf_tasks.h"

#define AUXTRACE_INTEL_PT 1
#define MOST_PADDING 7 /* perf rounds each chunk up to 8 bytes, with zeros. */
#define LOST "the kernel's buffer was full, and trace data was lost"
#define BETWEEN_SNAPSHOTS "nothing was kept between two snapshots"

/* The words of AUXTRACE_INFO. Older files have fewer. */
enum info {
    PMU_TYPE,
    TIME_SHIFT,
    TIME_MULT,
    TIME_ZERO,
    TIME_IS_VALID,
    TSC_MASK,
    WHOLE_RETURNS_MASK,
    SWITCH_MODE,
    SNAPSHOTS,
    PER_CPU,
    MTC_MASK,
    MTC_PERIOD_MASK,
    TSC_CTC_NUMERATOR,
    TSC_CTC_DENOMINATOR,
    CYC_MASK,
    NOMINAL_RATIO,
    INFO_WORDS
};

#define SWITCHES_ARE_TRACEPOINTS 1

struct chunk {
    uint32_t owner;    /* A CPU, or in a file that is not per CPU, a thread. */
    uint64_t position; /* In all that the owner wrote. */
    struct nsp_reader data;
    uint32_t tid; /* That perf was asked to trace. */
};

struct reading {
    struct nsp_pt_source *source;
    struct nsp_perf_file file;
    uint64_t info[INFO_WORDS];
    bool has_info, has_lost_records;
    struct nsp_map stream_of; /* By owner: its index, plus 1. */
    struct NSP_VECTOR(struct chunk) chunks, losses;
    struct NSP_VECTOR(uint64_t) ends; /* By stream: the position after its last chunk. */
};

static void drop_reading(struct reading *reading)
{
    nsp_perf_file_deinit(&reading->file);
    nsp_map_deinit(&reading->stream_of);
    NSP_RELEASE(&reading->chunks);
    NSP_RELEASE(&reading->losses);
    NSP_RELEASE(&reading->ends);
}

/* Reads every record, which also completes the header of a piped file. */
static struct nsp_error *find_info(struct reading *reading)
{
    for (struct nsp_perf_record record; nsp_perf_file_next(&reading->file, &record);) {
        if (record.type == NSP_PERF_COMPRESSED || record.type == NSP_PERF_COMPRESSED2)
            return nsp_error_create("it is compressed; record it without -z");
        if (record.type != NSP_PERF_AUXTRACE_INFO || reading->has_info)
            continue;
        reading->has_info = (uint32_t)nsp_read_fixed(&record.body, 8) == AUXTRACE_INTEL_PT;
        for (size_t i = 0; i < INFO_WORDS; i++)
            reading->info[i] = nsp_read_fixed(&record.body, 8);
    }
    if (reading->has_info)
        return NULL;
    if (reading->file.damage)
        return nsp_error_create("it has no Intel PT data before offset %zu, where %s",
                                reading->file.damage_offset, reading->file.damage);
    return nsp_error_create(
        "it has no Intel PT data; record that with: perf record -e intel_pt//u");
}

/* perf writes `GenuineIntel,6,85,4`. */
static struct pt_cpu parse_cpuid(const char *text)
{
    static const char vendor[] = "GenuineIntel";
    if (!nsp_starts_with(text, vendor))
        return (struct pt_cpu){0};
    unsigned long numbers[3] = {0};
    char *at = (char *)text + strlen(vendor);
    for (size_t i = 0; i < NSP_LENGTH(numbers) && *at == ','; i++)
        numbers[i] = strtoul(at + 1, &at, 10);
    return (struct pt_cpu){pcv_intel, (uint16_t)numbers[0], (uint8_t)numbers[1],
                           (uint8_t)numbers[2]};
}

static void set_conversion(struct nsp_pt_source *source, uint64_t shift, uint64_t mult,
                           uint64_t zero)
{
    if (!source->conversion.mult && nsp_tsc_rate_is_possible(mult, shift))
        source->conversion = (struct nsp_tsc_conversion){zero, (uint32_t)mult, (uint32_t)shift};
}

static struct nsp_error *configure(struct reading *reading)
{
    struct nsp_pt_source *source = reading->source;
    const uint64_t *info = reading->info;
    const struct perf_event_attr *pt = NULL;
    NSP_EACH (event, &reading->file.events) {
        if (!pt && event->type == info[PMU_TYPE])
            pt = event;
        if (!event->sample_id_all || !(event->sample_type & PERF_SAMPLE_TIME))
            source->machine.timeless = true;
    }
    if (!pt)
        return nsp_error_create("it has Intel PT data, but no such event");
    source->machine.timeless |= !(pt->config & info[TSC_MASK]);
    source->returns_are_whole = pt->config & info[WHOLE_RETURNS_MASK];
    source->has_fine_times = pt->config & (info[MTC_MASK] | info[CYC_MASK]);
    if (info[TIME_IS_VALID])
        set_conversion(source, info[TIME_SHIFT], info[TIME_MULT], info[TIME_ZERO]);

    struct pt_config *config = &source->config;
    config->cpu = parse_cpuid(reading->file.cpuid);
    config->cpuid_0x15_ebx = (uint32_t)info[TSC_CTC_NUMERATOR];
    config->cpuid_0x15_eax = (uint32_t)info[TSC_CTC_DENOMINATOR];
    config->nom_freq = (uint8_t)info[NOMINAL_RATIO];
    uint64_t mask = info[MTC_PERIOD_MASK];
    config->mtc_freq = mask ? (pt->config & mask) >> __builtin_ctzll(mask) & 15 : 0;

    source->machine.binaries.same_kernel = nsp_perf_is_of_our_kernel(&reading->file);
    NSP_EACH (word, &reading->file.command)
        NSP_PUSH(&source->command, nsp_strdup(*word));
    return NULL;
}

static size_t stream_index(struct reading *reading, uint32_t owner)
{
    uint64_t number = nsp_map_get(&reading->stream_of, owner);
    if (number)
        return number - 1;
    struct nsp_pt_stream stream = {
        .pid = NSP_PERF_NONE, .tid = NSP_PERF_NONE, .cpu = NSP_PERF_NONE};
    *(reading->info[PER_CPU] ? &stream.cpu : &stream.tid) = owner;
    NSP_PUSH(&reading->source->streams, stream);
    NSP_PUSH(&reading->ends, 0);
    nsp_map_put(&reading->stream_of, owner, reading->ends.count);
    return reading->ends.count - 1;
}

static void add_switch(struct reading *reading, struct nsp_perf_record record)
{
    if (!reading->info[PER_CPU] || record.cpu == NSP_PERF_NONE)
        return;
    struct nsp_pt_switch change = {record.ns, record.pid, record.tid,
                                   record.misc & PERF_RECORD_MISC_SWITCH_OUT};
    if (record.type == PERF_RECORD_ITRACE_START) {
        change.pid = (uint32_t)nsp_read_fixed(&record.body, 4);
        change.tid = (uint32_t)nsp_read_fixed(&record.body, 4);
    }
    size_t index = stream_index(reading, record.cpu);
    NSP_PUSH(&reading->source->streams.items[index].switches, change);
}

static void take_record(struct reading *reading, struct nsp_perf_record record)
{
    struct nsp_reader *body = &record.body;
    bool per_cpu = reading->info[PER_CPU];
    uint64_t words[5];
    for (size_t i = 0; i < NSP_LENGTH(words); i++)
        words[i] = nsp_read_fixed(body, 8);
    *body = nsp_reader_over(body->data, body->size);
    switch (record.type) {
    case NSP_PERF_AUXTRACE: /* Size, position, reference, queue and thread, CPU. */
        NSP_PUSH(&reading->chunks, {(uint32_t)(per_cpu ? words[4] : words[3] >> 32), words[1],
                                    record.payload, (uint32_t)(words[3] >> 32)});
        break;
    case PERF_RECORD_AUX: /* Position, size, flags. */
        if (words[2] & PERF_AUX_FLAG_TRUNCATED)
            NSP_PUSH(&reading->losses,
                     {.owner = per_cpu ? record.cpu : record.tid, .position = words[0] + words[1]});
        break;
    case NSP_PERF_TIME_CONV:
        set_conversion(reading->source, words[0], words[1], words[2]);
        break;
    case PERF_RECORD_LOST:
        reading->has_lost_records = true;
        break;
    case PERF_RECORD_SWITCH:
    case PERF_RECORD_SWITCH_CPU_WIDE:
    case PERF_RECORD_ITRACE_START:
        add_switch(reading, record);
        break;
    default:
        nsp_perf_add_change(&reading->file, record, &reading->source->machine);
    }
}

/* Snapshots of a ring may overlap. The later one then holds the earlier one's last block. */
static void add_snapshot(struct nsp_pt_stream *stream, struct nsp_reader data)
{
    if (stream->parts.count) {
        struct nsp_pt_part *last = &NSP_LAST(&stream->parts);
        const uint8_t *end = last->data + last->size, *block = NULL;
        for (const uint8_t *at = last->data; (at = nsp_pt_find_sync(at, end));
             at += NSP_PT_SYNC_SIZE)
            block = at;
        for (size_t i = 0; block && i < MOST_PADDING && !end[-1]; i++)
            end--;
        const uint8_t *again =
            block ? memmem(data.data, data.size, block, (size_t)(end - block)) : NULL;
        if (again) {
            last->size = (size_t)(block - last->data);
            data = nsp_reader_over(again, (size_t)(data.data + data.size - again));
        } else {
            last->loss = BETWEEN_SNAPSHOTS;
        }
    }
    NSP_PUSH(&stream->parts, {data.data, data.size, NULL});
}

static int by_position(const void *left, const void *right)
{
    const struct chunk *a = left, *b = right;
    return a->owner != b->owner ? NSP_COMPARE(a->owner, b->owner)
                                : NSP_COMPARE(a->position, b->position);
}

/* The index of the first loss that sorts after the chunk's start. */
static size_t first_loss_after(const struct reading *reading, const struct chunk *chunk)
{
    return NSP_BISECT(i, reading->losses.count, by_position(&reading->losses.items[i], chunk) <= 0);
}

static void add_chunk(struct reading *reading, struct nsp_pt_stream *stream, uint64_t *end,
                      struct chunk chunk)
{
    if (stream->parts.count) {
        struct nsp_pt_part *last = &NSP_LAST(&stream->parts);
        uint64_t padding = *end - chunk.position;
        if (padding <= MOST_PADDING)
            last->size -= NSP_MIN(padding, last->size);
        else
            last->loss = LOST;
    }
    *end = chunk.position + chunk.data.size;
    for (size_t i = first_loss_after(reading, &chunk); i < reading->losses.count; i++) {
        const struct chunk *loss = &reading->losses.items[i];
        uint64_t size = loss->position - chunk.position - chunk.data.offset;
        if (loss->owner != chunk.owner || size > nsp_reader_left(&chunk.data))
            break;
        NSP_PUSH(&stream->parts, {nsp_read_bytes(&chunk.data, size), size, LOST});
    }
    size_t left = nsp_reader_left(&chunk.data);
    NSP_PUSH(&stream->parts, {nsp_read_bytes(&chunk.data, left), left, NULL});
}

static void join_chunks(struct reading *reading)
{
    struct nsp_pt_source *source = reading->source;
    NSP_SORT(&reading->losses, by_position);
    NSP_EACH (chunk, &reading->chunks) {
        size_t index = stream_index(reading, chunk->owner);
        if (!source->streams.items[index].switches.count)
            source->streams.items[index].tid = chunk->tid;
        if (!chunk->data.size)
            continue;
        if (reading->info[SNAPSHOTS])
            add_snapshot(&source->streams.items[index], chunk->data);
        else
            add_chunk(reading, &source->streams.items[index], &reading->ends.items[index], *chunk);
    }
    NSP_EACH (stream, &source->streams) {
        if (stream->tid != NSP_PERF_NONE)
            stream->pid = nsp_machine_process_of(&source->machine, stream->tid);
        if (reading->file.damage && stream->parts.count)
            NSP_LAST(&stream->parts).loss = "the rest of the file is missing";
    }
}

/* With no times, CPUs can be read only if one thread ran, on one of them. */
static bool give_to_sole_thread(struct nsp_pt_source *source)
{
    size_t used = 0;
    NSP_EACH (stream, &source->streams) {
        used += stream->parts.count > 0;
        NSP_EACH (change, &stream->switches) {
            if (stream->tid != NSP_PERF_NONE && stream->tid != change->tid)
                return false;
            stream->pid = change->pid;
            stream->tid = change->tid;
        }
        NSP_RELEASE(&stream->switches);
    }
    return used <= 1;
}

static struct nsp_error *check(struct reading *reading)
{
    struct nsp_pt_source *source = reading->source;
    source->machine.timeless |= !source->conversion.mult;
    if (reading->info[PER_CPU] && source->machine.timeless && !give_to_sole_thread(source))
        return nsp_error_create("it was recorded per CPU with no timestamps, so its threads cannot "
                                "be told apart; record with intel_pt/tsc/u, or --per-thread");
    if (reading->info[PER_CPU] && reading->info[SWITCH_MODE] == SWITCHES_ARE_TRACEPOINTS)
        return nsp_error_create("its context switches are tracepoints, as before Linux 4.3, which "
                                "are not read; record with --per-thread");
    if (reading->file.damage)
        NSP_PUSH(&source->warnings, nsp_perf_file_describe_damage(&reading->file));
    if (reading->has_lost_records)
        NSP_PUSH(&source->warnings,
                 nsp_strdup("perf lost some records of mappings and context switches, so "
                            "instructions may be missing, or given to the wrong thread"));
    return NULL;
}

struct nsp_error *nsp_pt_read_perf(struct nsp_pt_source *source, struct nsp_reader contents)
{
    NSP_CLEANUP(drop_reading) struct reading reading = {.source = source};
    NSP_TRY(nsp_perf_file_init(&reading.file, contents));
    struct nsp_reader start = reading.file.records;
    NSP_TRY(find_info(&reading));
    NSP_TRY(configure(&reading));
    reading.file.records = start;
    for (struct nsp_perf_record record; nsp_perf_file_next(&reading.file, &record);)
        take_record(&reading, record);
    join_chunks(&reading);
    return check(&reading);
}
