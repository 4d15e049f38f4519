#include "analysis/recording/recording.h"

#include <assert.h>
#include <math.h>
#include <time.h>

#include "analysis/recording/flight.h"
#include "analysis/recording/recording_state.h"
#include "analysis/trie_codec.h"
#include "text/names.h"
#include "trace/records.h"
#include "trace/timeline.h"

#define DEFAULT_MAX_SIZE (UINT64_C(4) << 30)
#define CATALOG_CHUNK_SIZE (256U << 10)

/* A profile stays small however many threads come and go. */
#define PROFILE_THREAD_TREES (16U << 20)

/* Room kept for the final statistics: a fixed part, and at most this much for their growth. */
#define MIN_RESERVE (16U << 10)
#define GROWTH_RESERVE (16U << 20)
#define WEIGHT_PER_STORED_BYTE 12
#define NAMES_PER_CODE_BYTE 2

void nsp_recording_write_records(struct nsp_recording *recording)
{
    if (recording->unwritten_lost)
        nsp_put_lost(&recording->records, recording->unwritten_lost);
    if (recording->records.count)
        nsp_writer_put(recording->writer, (struct nsp_chunk_entry){.type = NSP_CHUNK_CATALOG},
                       &(struct nsp_block){&recording->records, NSP_PACK_REPEATS}, 1, NSP_NO_LIMIT);
    if (recording->flight)
        nsp_flight_add_names(recording->flight, &recording->records);
    recording->records.count = 0;
    recording->unwritten_lost = 0;
    recording->names_pending = false;
}

struct nsp_bytes *nsp_recording_records(struct nsp_recording *recording)
{
    if (recording->records.count >= CATALOG_CHUNK_SIZE)
        nsp_recording_write_records(recording);
    return &recording->records;
}

uint64_t nsp_recording_timeline_limit(const struct nsp_recording *recording)
{
    const struct nsp_profile *profile = &recording->profile;
    uint64_t max_size = recording->max_size;
    uint64_t weight = profile->live_weight + nsp_trie_weight(&profile->merged) +
                      nsp_function_table_weight(&profile->functions);
    uint64_t reserve = weight / WEIGHT_PER_STORED_BYTE + NSP_MIN(max_size / 16, GROWTH_RESERVE);
    reserve += NAMES_PER_CODE_BYTE * recording->code.unnamed_bytes +
               nsp_code_encoder_size(&recording->code.encoder);
    reserve = NSP_MIN(reserve, max_size / 2) + recording->records.count + MIN_RESERVE +
              nsp_room_for_samples(recording);
    return max_size - NSP_MIN(reserve, max_size);
}

static bool write_tree(struct nsp_recording *recording, struct nsp_chunk_entry entry,
                       const struct nsp_trie *trie, uint64_t limit)
{
    if (recording->names_pending)
        nsp_recording_write_records(recording);
    NSP_AUTO_VECTOR struct nsp_bytes bytes = {0};
    nsp_trie_encode(trie, &bytes);
    return nsp_writer_put(recording->writer, entry, &(struct nsp_block){&bytes, NSP_PACK_NOISE}, 1,
                          limit);
}

static void write_thread_tree(void *context, uint64_t track, const struct nsp_trie *part)
{
    struct nsp_recording *recording = context;
    uint64_t limit = nsp_recording_timeline_limit(recording);
    limit = NSP_MIN(limit - NSP_MIN(recording->buffered, limit), recording->thread_tree_limit);
    if (nsp_writer_size(recording->writer) < limit)
        write_tree(recording,
                   (struct nsp_chunk_entry){.type = NSP_CHUNK_THREAD_TREE, .track = track}, part,
                   limit);
}

static void write_setup(struct nsp_recording *recording,
                        const struct nsp_recording_options *options)
{
    nsp_put_setup(&recording->records, options->start_unix_ns, &options->clock, &options->overhead);
    for (char *const *argument = options->command; argument && *argument; argument++)
        nsp_put_argument(&recording->records, *argument);
    nsp_recording_write_records(recording);
    nsp_writer_flush(recording->writer);
}

static void set_keeping(struct nsp_recording *recording,
                        const struct nsp_recording_options *options)
{
    const struct nsp_keeping *keep = &options->keep;
    uint64_t half_free = nsp_writer_free_space(recording->writer) / 2;
    bool in_memory = keep->window_ns || keep->on_request;
    recording->max_size =
        keep->max_size && !in_memory ? keep->max_size : NSP_MIN(half_free, DEFAULT_MAX_SIZE);
    recording->thread_tree_limit =
        keep->profile && !keep->max_size ? PROFILE_THREAD_TREES : NSP_NO_LIMIT;
    recording->scope = (struct nsp_scope){.rooted = keep->rooted, .depth = keep->depth};
    recording->has_timeline = !keep->profile;
    recording->thins = keep->min_ns || !nsp_scope_is_whole(&recording->scope);
    recording->least_steps = (uint64_t)ceil((double)keep->min_ns / options->clock.step_ns);
    if (in_memory)
        recording->flight = nsp_flight_create(recording, options);
    if (keep->profile || recording->thins)
        nsp_put_omissions(
            &recording->records,
            &(struct nsp_trace_omissions){keep->profile, keep->min_ns, keep->depth, keep->rooted});
}

struct nsp_error *nsp_recording_create(const struct nsp_recording_options *given,
                                       struct nsp_recording **out)
{
    struct nsp_recording_options options = *given;
    assert(options.clock.step_ns > 0);
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    if (!options.start_unix_ns)
        options.start_unix_ns = now.tv_sec * 1000000000 + now.tv_nsec;
    struct nsp_writer *writer = NULL;
    NSP_TRY(nsp_writer_create(options.path, &writer));
    struct nsp_recording *recording = *out = nsp_alloc(1, sizeof *recording);
    recording->writer = writer;
    recording->timing.clock = options.clock;
    nsp_profile_init(&recording->profile, options.keep.max_nodes);
    nsp_hook_costs_init(&recording->profile.costs, &options.overhead, options.clock.step_ns);
    recording->profile.sink = write_thread_tree;
    recording->profile.sink_context = recording;
    write_setup(recording, &options);
    set_keeping(recording, &options);
    return NULL;
}

void nsp_recording_anchor(struct nsp_recording *recording, uint64_t step, uint64_t monotonic_ns)
{
    struct nsp_trace_anchor anchor = {step, monotonic_ns};
    nsp_catalog_add_anchor(&recording->timing, anchor);
    /* Without a timeline the file must not grow with the length of the run. */
    if (recording->has_timeline && !recording->flight)
        nsp_put_anchor(&recording->records, anchor);
    if (recording->samples)
        nsp_samples_flush(recording->samples);
    nsp_recording_write_records(recording);
    nsp_tracks_flush(recording);
    nsp_writer_flush(recording->writer);
}

uint32_t nsp_recording_add_module(struct nsp_recording *recording, const char *path,
                                  const char *build_id, uint32_t functions_traced)
{
    nsp_put_module(nsp_recording_records(recording), path, build_id, functions_traced);
    return recording->module_count++;
}

uint32_t nsp_recording_add_function(struct nsp_recording *recording, uint32_t module,
                                    const char *symbol, uint64_t address, bool counted)
{
    assert(module < recording->module_count);
    nsp_put_function(nsp_recording_records(recording), module, symbol, address, counted);
    recording->names_pending = true;
    if (nsp_timeline_width(recording->function_count + 1) !=
        nsp_timeline_width(recording->function_count))
        nsp_tracks_flush(recording);
    return recording->function_count++;
}

void nsp_recording_give_role(struct nsp_recording *recording, uint32_t function, enum nsp_role role,
                             const char *transaction)
{
    nsp_put_role(nsp_recording_records(recording), function, role, transaction);
    recording->probe_count += nsp_is_probe_role(role);
    recording->names_pending = true;
}

void nsp_recording_add_root(struct nsp_recording *recording, uint32_t function)
{
    nsp_scope_give_role(&recording->scope, function, NSP_ROLE_ROOT);
}

void nsp_recording_add_trigger(struct nsp_recording *recording, uint32_t function,
                               const char *symbol, uint64_t ns)
{
    nsp_flight_add_trigger(recording->flight, function, nsp_name_plain(symbol), ns);
}

void nsp_recording_add_txn_trigger(struct nsp_recording *recording, uint32_t function,
                                   enum nsp_role role, const char *kind, uint64_t ns)
{
    nsp_flight_add_trigger(recording->flight, function, nsp_strdup(kind), ns);
    nsp_txn_watch_add(&recording->txn_triggers, function, role, kind);
}

bool nsp_recording_needs_settling(const struct nsp_recording *recording)
{
    return recording->txn_triggers.held.count;
}

void nsp_recording_settle(struct nsp_recording *recording, uint64_t step)
{
    nsp_txn_watch_settle(&recording->txn_triggers, &recording->triggers, step);
}

void nsp_recording_locate_function(struct nsp_recording *recording, uint32_t function,
                                   const char *file, uint32_t line)
{
    assert(function < recording->function_count);
    nsp_put_location(nsp_recording_records(recording), function, file, line);
}

void nsp_recording_add_skipped(struct nsp_recording *recording, uint32_t module, const char *symbol,
                               const char *reason)
{
    assert(module < recording->module_count);
    nsp_put_skipped(nsp_recording_records(recording), module, symbol, reason);
}

/* Remembers it. */
static bool is_unsaid(struct nsp_recording *recording, const char *sentence, bool is_warning)
{
    uint64_t key = nsp_map_key_with(nsp_map_key_of(sentence), is_warning);
    if (nsp_map_get(&recording->notes, key))
        return false;
    nsp_map_put(&recording->notes, key, 1);
    return true;
}

void nsp_recording_add_note(struct nsp_recording *recording, const char *note)
{
    if (is_unsaid(recording, note, false))
        nsp_put_note(nsp_recording_records(recording), note);
}

void nsp_recording_add_warning(struct nsp_recording *recording, const char *warning)
{
    if (is_unsaid(recording, warning, true))
        nsp_put_warning(nsp_recording_records(recording), warning);
}

void nsp_recording_add_scheduling(struct nsp_recording *recording)
{
    nsp_put_scheduling(nsp_recording_records(recording));
}

void nsp_recording_add_record(struct nsp_recording *recording, const struct nsp_bytes *record)
{
    nsp_put_bytes(nsp_recording_records(recording), record->items, record->count);
    recording->names_pending = true;
}

void nsp_recording_add_lost(struct nsp_recording *recording, uint64_t events)
{
    recording->totals.lost_events += events;
    if (!recording->flight)
        recording->unwritten_lost += events;
    else if (events)
        nsp_flight_add_mark(
            recording->flight,
            (struct nsp_history_mark){.step = recording->latest_step, .lost_events = events});
}

void nsp_recording_add_held(struct nsp_recording *recording, uint64_t steps)
{
    if (recording->flight) {
        nsp_flight_add_mark(
            recording->flight,
            (struct nsp_history_mark){.step = recording->latest_step, .held_steps = steps});
        return;
    }
    nsp_put_held(nsp_recording_records(recording), steps);
    recording->paused += steps;
}

bool nsp_recording_failed(const struct nsp_recording *recording)
{
    return nsp_writer_failed(recording->writer);
}

/* Folds the tree until it fits. If the exact parts of the file are over the limit by themselves,
 * the tree may take as much again as the limit. */
static void write_merged_tree(struct nsp_recording *recording)
{
    struct nsp_trie *merged = &recording->profile.merged;
    struct nsp_chunk_entry entry = {.type = NSP_CHUNK_TREE};
    uint64_t limit = recording->max_size - NSP_MIN(recording->max_size, NSP_CHUNK_FRAMING);
    if (nsp_writer_size(recording->writer) + 2 * (uint64_t)NSP_CHUNK_FRAMING > limit)
        limit += nsp_writer_size(recording->writer);
    while (!write_tree(recording, entry, merged, merged->nodes.count > 2 ? limit : NSP_NO_LIMIT) &&
           !nsp_recording_failed(recording))
        nsp_trie_fold(merged, nsp_trie_weight(merged) / 3 * 2);
}

struct nsp_error *nsp_recording_finish(struct nsp_recording *recording, int status,
                                       struct nsp_recording_totals *totals)
{
    struct nsp_profile *profile = &recording->profile;
    nsp_recording_settle(recording, UINT64_MAX);
    nsp_txn_watch_deinit(&recording->txn_triggers);
    if (recording->flight)
        nsp_flight_finish(recording->flight);
    if (recording->samples)
        nsp_samples_finish(recording->samples);
    if (recording->timing.anchored) {
        nsp_put_anchor(&recording->records, recording->timing.first_anchor);
        nsp_put_anchor(&recording->records, recording->timing.last_anchor);
    }
    nsp_recording_write_records(recording);
    nsp_function_table_write(&profile->functions, recording->writer);
    write_merged_tree(recording);
    nsp_put_finish(&recording->records, status, profile->merged.folded_paths,
                   profile->merged.folded_calls);
    nsp_recording_write_records(recording);

    double step_ns = nsp_catalog_step_ns(&recording->timing);
    *totals = recording->totals;
    totals->traced_ns = (double)recording->traced.steps * step_ns;
    double overhead_ns = nsp_cost_overhead_ns(recording->traced, step_ns);
    totals->overhead_ns = NSP_MIN(overhead_ns, totals->traced_ns);
    totals->paused_ns = (double)recording->paused * step_ns;
    totals->functions = NSP_MAX(profile->functions.rows.nodes.count, 1) - 1;
    totals->paths_folded = profile->merged.folded_paths;
    struct nsp_error *err = nsp_writer_finish(recording->writer, &totals->file_size);

    nsp_recording_release_code(recording);
    nsp_profile_deinit(profile);
    nsp_map_deinit(&recording->notes);
    NSP_RELEASE(&recording->scope.roles);
    NSP_RELEASE(&recording->triggers.limits);
    NSP_RELEASE(&recording->scoped);
    NSP_RELEASE(&recording->thinned);
    NSP_RELEASE(&recording->records);
    free(recording);
    return err;
}
