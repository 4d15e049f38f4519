#include "import/perf_sampled.h"

#include <libgen.h>
#include <math.h>
#include <stdio.h>
#include <time.h>

#include "import/finishing.h"
#include "import/perf_events.h"
#include "import/perf_stream.h"
#include "machine/perf_tasks.h"
#include "record/generated/jit_source.h"
#include "record/sampling/kernel_frames.h"
#include "record/sampling/losses.h"
#include "text/text.h"
#include "text/units.h"

#define KERNEL_MAPPING "[kernel.kallsyms]" /* And the symbol whose address it gives. */

struct import {
    struct nsp_perf_file file;
    struct nsp_perf_kept kept;
    struct nsp_machine machine;
    const struct perf_event_attr *event;
    struct nsp_jit_clock conversion; /* From the file, if it has one. */
    const char *kernel_anchor;
    uint64_t kernel_anchor_address;

    struct nsp_resolver_options resolving;
    struct nsp_resolver *resolver;
    uint64_t first_ns;
    uint64_t *left_out; /* Samples, by event. */
    uint64_t damaged;
    struct nsp_loss_reader loss_reader;
    struct nsp_sample_losses losses;
    uint64_t lost_samples; /* Newer versions of perf also say so in a record of their own. */
    struct nsp_map threads;
};

static void import_deinit(struct import *import)
{
    nsp_perf_file_deinit(&import->file);
    nsp_machine_deinit(&import->machine);
    NSP_EACH (body, &import->kept)
        free(*body);
    NSP_RELEASE(&import->kept);
    free(import->left_out);
    nsp_map_deinit(&import->loss_reader.throttled);
    nsp_map_deinit(&import->threads);
}

bool nsp_perf_is_sampled(struct nsp_reader contents)
{
    NSP_CLEANUP(nsp_perf_file_deinit) struct nsp_perf_file file = {0};
    struct nsp_error *err = nsp_perf_file_init(&file, contents);
    bool sampled = !err;
    nsp_error_destroy(err);
    /* perf describes a processor's trace before it writes any sample. */
    struct nsp_perf_record record = {0};
    while (sampled && nsp_perf_file_next(&file, &record) && record.type != PERF_RECORD_SAMPLE)
        sampled = record.type != NSP_PERF_AUXTRACE_INFO;
    return sampled && (record.type == PERF_RECORD_SAMPLE || !file.damage ||
                       (file.events.count && file.events.items->type < PERF_TYPE_MAX));
}

static void read_conversion(struct import *import, struct nsp_reader body)
{
    uint64_t shift = nsp_read_fixed(&body, 8), mult = nsp_read_fixed(&body, 8);
    uint64_t zero = nsp_read_fixed(&body, 8);
    if (mult && shift < 64 && !body.failed)
        import->conversion = (struct nsp_jit_clock){
            .ticks = 1, .ns = zero, .ns_per_tick = ldexp((double)mult, -(int)shift)};
}

static void read_kernel_mapping(struct import *import, struct nsp_perf_record record)
{
    nsp_read_bytes(&record.body, 24); /* The thread, the start and the size. */
    uint64_t address = nsp_read_fixed(&record.body, 8);
    nsp_read_bytes(&record.body, record.type == PERF_RECORD_MMAP2 ? 32 : 0);
    const char *name = nsp_read_string(&record.body);
    if (nsp_starts_with(name, KERNEL_MAPPING)) {
        import->kernel_anchor = name + strlen(KERNEL_MAPPING);
        import->kernel_anchor_address = address;
    }
}

/* Reads what perf puts before the first sample, which for a piped file includes its header. */
static void read_prologue(struct import *import)
{
    struct nsp_perf_file *file = &import->file;
    struct nsp_reader start = file->records;
    const char *damage = file->damage;
    for (struct nsp_perf_record record;
         nsp_perf_file_next(file, &record) && record.type != PERF_RECORD_SAMPLE;) {
        if (record.type == NSP_PERF_TIME_CONV)
            read_conversion(import, record.body);
        else if (record.type == PERF_RECORD_MMAP || record.type == PERF_RECORD_MMAP2)
            read_kernel_mapping(import, record);
    }
    file->records = start;
    file->damage = damage;
    file->has_whole_header = true;
}

/* Each boot puts the kernel somewhere else. */
static bool is_our_kernel(const struct import *import)
{
    FILE *symbols = import->kernel_anchor_address && import->machine.binaries.same_kernel
                        ? fopen(NSP_KERNEL_SYMBOLS, "re")
                        : NULL;
    NSP_AUTO_FREE char *ending = nsp_format(" %s\n", symbols ? import->kernel_anchor : "");
    bool found = false, is_ours = false;
    for (char line[512]; symbols && !found && fgets(line, sizeof line, symbols);) {
        found = strstr(line, ending);
        is_ours = found && strtoull(line, NULL, 16) == import->kernel_anchor_address;
    }
    if (symbols)
        fclose(symbols);
    return is_ours;
}

static bool has_exact_addresses(const struct perf_event_attr *event)
{
    return event->precise_ip > 1 ||
           (event->type != PERF_TYPE_HARDWARE && event->type != PERF_TYPE_HW_CACHE &&
            event->type != PERF_TYPE_RAW && !nsp_perf_counts_ns(event));
}

static void add_jit_source(struct import *import, const char *path, const char *folder,
                           struct nsp_strings *warnings)
{
    struct stat source = {0};
    stat(path, &source);
    struct nsp_jit_setting setting = {.root = import->machine.binaries.root,
                                      .beside = folder,
                                      .owner = source.st_uid,
                                      .warnings = warnings};
    const struct perf_event_attr *event = import->event;
    nsp_jit_setting_read_clocks(&setting); /* For want of the file's own rate of the TSC. */
    double ns_per_tick =
        import->conversion.ticks ? import->conversion.ns_per_tick : setting.clock.ns_per_tick;
    setting.clock = event->use_clockid ? (struct nsp_jit_clock){0} : import->conversion;
    setting.clock.ns_per_tick = ns_per_tick;
    setting.clock.is_monotonic = event->use_clockid && event->clockid == CLOCK_MONOTONIC;
    nsp_resolver_add_source(import->resolver, nsp_jit_source(&import->resolving, &setting, NULL));
}

static void take_sample(struct import *import, const struct perf_event_attr *event,
                        const struct nsp_perf_record *record)
{
    struct nsp_raw_sample raw;
    if (!nsp_perf_is_same_event(event, import->event)) {
        import->left_out[event - import->file.events.items]++;
    } else if (!nsp_perf_read_sample(event, record, &raw)) {
        import->damaged++;
    } else {
        nsp_map_put(&import->threads, raw.tid, true);
        nsp_resolver_add(
            import->resolver, &raw,
            (struct nsp_sample){.step = raw.ns - NSP_MIN(raw.ns, import->first_ns),
                                .weight_ns = nsp_perf_counts_ns(event) ? raw.period : 0});
    }
}

static void take(void *context, const struct perf_event_attr *event,
                 const struct nsp_perf_record *record)
{
    struct import *import = context;
    struct nsp_reader body = record->body;
    struct nsp_change change;
    struct nsp_sample_losses losses;
    if (!import->first_ns)
        import->first_ns = record->ns;
    if (record->type == PERF_RECORD_SAMPLE) {
        take_sample(import, event, record);
    } else if (nsp_loss_read(&import->loss_reader, record, &losses)) {
        nsp_sample_losses_add(&import->losses, losses);
    } else if (record->type == PERF_RECORD_LOST_SAMPLES) {
        import->lost_samples += nsp_read_fixed(&body, 8);
    } else if (nsp_perf_read_change(&import->file, *record, &import->machine.binaries, &change)) {
        nsp_resolver_change(import->resolver, &change);
    }
}

static void add_warnings(const struct import *import, struct nsp_import_result *result)
{
    struct nsp_strings *warnings = &result->warnings;
    const struct nsp_perf_file *file = &import->file;
    if (file->damage)
        NSP_PUSH(warnings, nsp_perf_file_describe_damage(file));
    if (import->damaged)
        NSP_PUSH(warnings,
                 nsp_format("%s damaged sample%s left out", nsp_format_count(import->damaged).text,
                            nsp_plural(import->damaged)));
    for (size_t i = 0; i < file->events.count; i++)
        if (import->left_out[i])
            NSP_PUSH(warnings,
                     nsp_format("%s sample%s of %s left out; --event chooses another event",
                                nsp_format_count(import->left_out[i]).text,
                                nsp_plural(import->left_out[i]),
                                nsp_perf_sampling(file, &file->events.items[i]).event));
    NSP_EACH (binary, &import->machine.binaries.all)
        if ((*binary)->why_missing && (*binary)->path[0] == '/' && (*binary)->path[1] != '/' &&
            *(*binary)->build_id)
            NSP_PUSH(warnings, nsp_format("the code of %s is missing: %s", (*binary)->path,
                                          (*binary)->why_missing));
    if (!result->samples)
        NSP_PUSH(warnings, nsp_strdup("it has no samples"));
}

static struct nsp_error *open_source(struct import *import, struct nsp_reader contents,
                                     const char *event)
{
    NSP_TRY(nsp_perf_file_init(&import->file, contents));
    read_prologue(import);
    import->machine.binaries.same_kernel = nsp_perf_is_of_our_kernel(&import->file);
    import->left_out = nsp_alloc(import->file.events.count, sizeof *import->left_out);
    return nsp_perf_choose_event(&import->file, event, &import->event);
}

struct nsp_error *nsp_import_samples(const struct nsp_import_options *options, const char *path,
                                     struct nsp_reader contents, struct nsp_import_result *result)
{
    NSP_CLEANUP(import_deinit) struct import import = {.machine.binaries.root = options->root};
    struct nsp_error *err = open_source(&import, contents, options->event);
    if (err)
        return nsp_error_wrap(err, "%s", path);
    struct nsp_recording *recording = NULL;
    NSP_TRY(nsp_import_begin(options->output, path, import.file.command.items,
                             import.file.command.count, 1, &recording));
    struct nsp_sampling sampling = nsp_perf_sampling(&import.file, import.event);
    struct nsp_sample_writer *writer = nsp_recording_begin_samples(recording, &sampling);
    nsp_samples_mark_imported(writer);
    import.resolving = (struct nsp_resolver_options){
        recording, writer, &import.machine,
        .kernel_symbols = is_our_kernel(&import) ? NSP_KERNEL_SYMBOLS : NULL,
        .has_exact_addresses = has_exact_addresses(import.event)};
    import.resolver = nsp_resolver_create(&import.resolving);
    NSP_AUTO_FREE char *folder = nsp_strdup(path);
    add_jit_source(&import, path, dirname(folder), &result->warnings);

    nsp_perf_stream(&import.file, &import.kept, options->progress, take, &import);
    nsp_resolver_finish(import.resolver);
    import.losses.lost = NSP_MAX(import.losses.lost, import.lost_samples);
    nsp_samples_add_losses(writer, import.losses);
    result->is_sampled = true;
    result->samples = nsp_samples_count(writer, &result->truncated);
    result->lost = import.losses.lost;
    result->threads = import.threads.count;
    add_warnings(&import, result);
    return nsp_import_finish(recording, result);
}
