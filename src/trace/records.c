#include "trace/records.h"

#include "trace/counts.h"

enum tag {
    TAG_SETUP = 1,
    TAG_ARGUMENT,
    TAG_ANCHOR,
    TAG_MODULE,
    TAG_FUNCTION,
    TAG_LOCATION,
    TAG_SKIPPED,
    TAG_NOTE,
    TAG_LOST,
    TAG_THREAD,
    TAG_TIMELINE_STOP,
    TAG_FINISH,
    TAG_HELD,
    TAG_DEATH,
    TAG_DEATH_CALL,
    TAG_OMISSIONS,
    TAG_WINDOW,
    TAG_SCHEDULING,
    TAG_PARAMETER,
    TAG_ENUMERATOR,
    TAG_WARNING,
    TAG_ROLE,
    TAG_COUNTER,
    TAG_GAP,
    TAG_ATTACHED,
    TAG_UNPATCHED,
    TAG_INSTRUCTIONS,
    TAG_SAMPLING,
    TAG_SAMPLE_LOSSES,
    TAG_HOST,
    TAG_RANK,
    TAG_COMMUNICATOR,
    TAG_PROCESS,
    TAG_MPI_SETUP,
    TAGS
};

enum {
    OMITS_TIMELINE = 1,
    ROOTED = 2
};

#define MAX_NUMBERS 16
#define MAX_STRINGS 3
#define MAX_ITEMS (1U << 24) /* Of one kind in a catalog. */
#define MAX_CONSTANT_NS 1e9

/* A record's fields are some numbers, then some strings. */
static const struct {
    uint8_t numbers, strings;
} shapes[TAGS] = {
    [TAG_SETUP] = {9, 0},     [TAG_ARGUMENT] = {0, 1},      [TAG_ANCHOR] = {2, 0},
    [TAG_MODULE] = {1, 2},    [TAG_FUNCTION] = {3, 1},      [TAG_LOCATION] = {2, 1},
    [TAG_SKIPPED] = {1, 2},   [TAG_NOTE] = {0, 1},          [TAG_LOST] = {1, 0},
    [TAG_THREAD] = {16, 1},   [TAG_TIMELINE_STOP] = {1, 0}, [TAG_FINISH] = {3, 0},
    [TAG_HELD] = {1, 0},      [TAG_DEATH] = {3, 0},         [TAG_DEATH_CALL] = {1, 0},
    [TAG_OMISSIONS] = {3, 0}, [TAG_WINDOW] = {2, 1},        [TAG_SCHEDULING] = {0, 0},
    [TAG_PARAMETER] = {4, 1}, [TAG_ENUMERATOR] = {3, 1},    [TAG_WARNING] = {0, 1},
    [TAG_GAP] = {4, 0},       [TAG_ATTACHED] = {1, 0},      [TAG_UNPATCHED] = {2, 0},
    [TAG_ROLE] = {2, 1},      [TAG_COUNTER] = {2, 1},       [TAG_INSTRUCTIONS] = {2, 0},
    [TAG_SAMPLING] = {2, 1},  [TAG_SAMPLE_LOSSES] = {3, 0}, [TAG_HOST] = {2, 3},
    [TAG_RANK] = {3, 0},      [TAG_COMMUNICATOR] = {6, 0},  [TAG_PROCESS] = {4, 1},
    [TAG_MPI_SETUP] = {2, 0},
};

struct fields {
    uint64_t numbers[MAX_NUMBERS];
    const char *strings[MAX_STRINGS];
};

static uint64_t bits_of(double value)
{
    uint64_t bits = 0;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static double double_of(uint64_t bits)
{
    double value = 0;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static size_t uleb_size(uint64_t value)
{
    return (size_t)(70 - __builtin_clzll(value | 1)) / 7;
}

static const char *text_of(const char *string)
{
    return string ? string : "";
}

static void put(struct nsp_bytes *out, enum tag tag, struct fields fields)
{
    size_t size = 0;
    for (size_t i = 0; i < shapes[tag].numbers; i++)
        size += uleb_size(fields.numbers[i]);
    for (size_t i = 0; i < shapes[tag].strings; i++)
        size += strlen(text_of(fields.strings[i])) + 1;
    nsp_put_uleb(out, tag);
    nsp_put_uleb(out, size);
    for (size_t i = 0; i < shapes[tag].numbers; i++)
        nsp_put_uleb(out, fields.numbers[i]);
    for (size_t i = 0; i < shapes[tag].strings; i++)
        nsp_put_string(out, text_of(fields.strings[i]));
}

void nsp_put_setup(struct nsp_bytes *out, int64_t start_unix_ns, const struct nsp_clock *clock,
                   const struct nsp_overhead *overhead)
{
    put(out, TAG_SETUP,
        (struct fields){
            .numbers = {(uint64_t)start_unix_ns, clock->invariant, bits_of(clock->step_ns),
                        bits_of(overhead->timed_ns), bits_of(overhead->timed_error_ns),
                        bits_of(overhead->untimed_ns), bits_of(overhead->untimed_error_ns),
                        bits_of(overhead->sparse_ns), bits_of(overhead->sparse_error_ns)}});
}

void nsp_put_argument(struct nsp_bytes *out, const char *argument)
{
    put(out, TAG_ARGUMENT, (struct fields){.strings = {argument}});
}

void nsp_put_anchor(struct nsp_bytes *out, struct nsp_trace_anchor anchor)
{
    put(out, TAG_ANCHOR, (struct fields){.numbers = {anchor.step, anchor.monotonic_ns}});
}

void nsp_put_module(struct nsp_bytes *out, const char *path, const char *build_id,
                    uint32_t functions_traced)
{
    put(out, TAG_MODULE, (struct fields){{functions_traced}, {path, build_id}});
}

void nsp_put_function(struct nsp_bytes *out, uint32_t module, const char *symbol, uint64_t address,
                      bool counted)
{
    put(out, TAG_FUNCTION, (struct fields){{module, address, counted}, {symbol}});
}

void nsp_put_location(struct nsp_bytes *out, uint32_t function, const char *file, uint32_t line)
{
    put(out, TAG_LOCATION, (struct fields){{function, line}, {file}});
}

static void put_parameters(struct nsp_bytes *out, uint32_t function, bool result,
                           const struct nsp_parameters *parameters)
{
    NSP_EACH (parameter, parameters) {
        put(out, TAG_PARAMETER,
            (struct fields){{function, result, parameter->type, parameter->size},
                            {parameter->name}});
        NSP_EACH (enumerator, &parameter->enumerators)
            put(out, TAG_ENUMERATOR,
                (struct fields){{function, result, enumerator->value}, {enumerator->name}});
    }
}

void nsp_put_signature(struct nsp_bytes *out, uint32_t function,
                       const struct nsp_signature *signature)
{
    put_parameters(out, function, false, &signature->parameters);
    put_parameters(out, function, true, &signature->results);
}

void nsp_put_role(struct nsp_bytes *out, uint32_t function, enum nsp_role role,
                  const char *transaction)
{
    put(out, TAG_ROLE, (struct fields){{function, role}, {transaction}});
}

void nsp_put_skipped(struct nsp_bytes *out, uint32_t module, const char *symbol, const char *reason)
{
    put(out, TAG_SKIPPED, (struct fields){{module}, {symbol, reason}});
}

void nsp_put_note(struct nsp_bytes *out, const char *note)
{
    put(out, TAG_NOTE, (struct fields){.strings = {note}});
}

void nsp_put_warning(struct nsp_bytes *out, const char *warning)
{
    put(out, TAG_WARNING, (struct fields){.strings = {warning}});
}

void nsp_put_lost(struct nsp_bytes *out, uint64_t events)
{
    put(out, TAG_LOST, (struct fields){.numbers = {events}});
}

void nsp_put_gap(struct nsp_bytes *out, struct nsp_trace_gap gap)
{
    put(out, TAG_GAP,
        (struct fields){
            .numbers = {gap.pid, gap.tid, gap.start_step, gap.end_step - gap.start_step}});
}

void nsp_put_attached(struct nsp_bytes *out, uint32_t pid)
{
    put(out, TAG_ATTACHED, (struct fields){.numbers = {pid}});
}

void nsp_put_unpatched(struct nsp_bytes *out, uint32_t function, uint64_t step)
{
    put(out, TAG_UNPATCHED, (struct fields){.numbers = {function, step}});
}

void nsp_put_mpi_setup(struct nsp_bytes *out, uint32_t function, enum nsp_setup setup)
{
    put(out, TAG_MPI_SETUP, (struct fields){.numbers = {function, setup}});
}

void nsp_put_held(struct nsp_bytes *out, uint64_t steps)
{
    put(out, TAG_HELD, (struct fields){.numbers = {steps}});
}

void nsp_put_thread(struct nsp_bytes *out, const struct nsp_trace_thread *thread)
{
    put(out, TAG_THREAD,
        (struct fields){{thread->track, thread->pid, thread->tid, thread->start_step,
                         thread->end_step - thread->start_step, thread->events, thread->calls,
                         thread->unseen_ends, thread->paused, thread->traced.steps,
                         thread->traced.overhead, thread->traced.error, thread->instructions,
                         thread->items, thread->paused_alone, thread->paused_in_setup},
                        {thread->name}});
}

void nsp_put_death(struct nsp_bytes *out, const struct nsp_trace_death *death)
{
    put(out, TAG_DEATH, (struct fields){.numbers = {death->track, death->depth, death->last_step}});
    NSP_EACH (function, &death->functions)
        put(out, TAG_DEATH_CALL, (struct fields){.numbers = {*function}});
}

void nsp_put_process_event(struct nsp_bytes *out, const struct nsp_process_event *event)
{
    put(out, TAG_PROCESS,
        (struct fields){{event->step, event->pid, event->kind, event->value}, {event->command}});
}

void nsp_put_omissions(struct nsp_bytes *out, const struct nsp_trace_omissions *omitted)
{
    uint64_t flags = (omitted->timeline ? OMITS_TIMELINE : 0) | (omitted->rooted ? ROOTED : 0);
    put(out, TAG_OMISSIONS, (struct fields){.numbers = {flags, omitted->min_ns, omitted->depth}});
}

void nsp_put_window(struct nsp_bytes *out, const struct nsp_trace_window *window)
{
    put(out, TAG_WINDOW,
        (struct fields){{window->start_step, window->end_step - window->start_step},
                        {window->reason}});
}

void nsp_put_scheduling(struct nsp_bytes *out)
{
    put(out, TAG_SCHEDULING, (struct fields){0});
}

void nsp_put_instructions(struct nsp_bytes *out, uint64_t clock_origin, bool is_imported)
{
    put(out, TAG_INSTRUCTIONS, (struct fields){.numbers = {clock_origin, is_imported}});
}

void nsp_put_sampling(struct nsp_bytes *out, const struct nsp_sampling *sampling, bool is_imported)
{
    put(out, TAG_SAMPLING,
        (struct fields){{sampling->period_ns, sampling->off_cpu | is_imported << 1},
                        {sampling->event}});
}

void nsp_put_sample_losses(struct nsp_bytes *out, const struct nsp_sample_losses *losses)
{
    put(out, TAG_SAMPLE_LOSSES,
        (struct fields){.numbers = {losses->lost, losses->throttles, losses->throttled_ns}});
}

void nsp_put_counter(struct nsp_bytes *out, const struct nsp_trace_counter *counter)
{
    put(out, TAG_COUNTER, (struct fields){{counter->period, counter->fault_ns}, {counter->name}});
}

void nsp_put_host(struct nsp_bytes *out, const struct nsp_trace_host *host)
{
    put(out, TAG_HOST,
        (struct fields){{host->unix_ns, host->monotonic_ns}, {host->name, host->clock, host->job}});
}

void nsp_put_rank(struct nsp_bytes *out, struct nsp_trace_rank rank)
{
    put(out, TAG_RANK, (struct fields){.numbers = {rank.pid, rank.rank, rank.size}});
}

void nsp_put_communicator(struct nsp_bytes *out, const struct nsp_trace_communicator *communicator)
{
    put(out, TAG_COMMUNICATOR,
        (struct fields){.numbers = {communicator->id, communicator->parent, communicator->pid,
                                    communicator->rank, communicator->size, communicator->side}});
}

void nsp_put_timeline_stop(struct nsp_bytes *out, uint64_t step)
{
    put(out, TAG_TIMELINE_STOP, (struct fields){.numbers = {step}});
}

void nsp_put_finish(struct nsp_bytes *out, int status, uint64_t folded_paths, uint64_t folded_calls)
{
    put(out, TAG_FINISH,
        (struct fields){
            .numbers = {status < 0 ? 0 : (uint64_t)status + 1, folded_paths, folded_calls}});
}

static bool add_setup(struct nsp_catalog *catalog, const uint64_t *numbers)
{
    double constants[7];
    for (size_t i = 0; i < NSP_LENGTH(constants); i++) {
        constants[i] = double_of(numbers[2 + i]);
        if (!(constants[i] >= 0 && constants[i] <= MAX_CONSTANT_NS)) /* Refuses NaN too. */
            return false;
    }
    if (constants[0] < 1 / MAX_CONSTANT_NS)
        return false;
    catalog->start_unix_ns = (int64_t)numbers[0];
    catalog->clock = (struct nsp_clock){constants[0], numbers[1] & 1};
    catalog->overhead = (struct nsp_overhead){constants[1], constants[2], constants[3],
                                              constants[4], constants[5], constants[6]};
    return true;
}

static void add_thread(struct nsp_catalog *catalog, const uint64_t *numbers, const char *name)
{
    NSP_PUSH(&catalog->threads, (struct nsp_trace_thread){
                                    .track = numbers[0],
                                    .pid = (uint32_t)numbers[1],
                                    .tid = (uint32_t)numbers[2],
                                    .name = nsp_strdup(name),
                                    .start_step = numbers[3],
                                    .end_step = numbers[3] + numbers[4],
                                    .events = numbers[5],
                                    .calls = numbers[6],
                                    .unseen_ends = numbers[7],
                                    .paused = numbers[8],
                                    .traced = {numbers[9], numbers[10], numbers[11]},
                                    .instructions = numbers[12],
                                    .items = numbers[13],
                                    .paused_alone = NSP_MIN(numbers[14], numbers[8]),
                                    .paused_in_setup = NSP_MIN(numbers[15], numbers[8]),
                                });
}

static bool add_to_signature(struct nsp_catalog *catalog, enum tag tag, const uint64_t *numbers,
                             const char *name)
{
    if (numbers[0] >= catalog->functions.count)
        return false;
    struct nsp_signature *signature = &catalog->functions.items[numbers[0]].signature;
    bool result = numbers[1] & 1;
    struct nsp_parameters *list = result ? &signature->results : &signature->parameters;
    if (tag == TAG_ENUMERATOR ? !list->count : list->count == (result ? 1 : NSP_MOST_PARAMETERS))
        return false;
    if (tag == TAG_ENUMERATOR)
        NSP_PUSH(&NSP_LAST(list).enumerators, {numbers[2], nsp_strdup(name)});
    else
        NSP_PUSH(list, {.name = nsp_strdup(name),
                        .type = (uint8_t)NSP_MIN(numbers[2], UINT8_MAX),
                        .size = (uint8_t)NSP_MIN(numbers[3], UINT8_MAX)});
    return true;
}

static bool add_role(struct nsp_catalog *catalog, const uint64_t *numbers, const char *transaction)
{
    if (numbers[0] >= catalog->functions.count)
        return false;
    struct nsp_trace_function *function = &catalog->functions.items[numbers[0]];
    enum nsp_role if_unknown = function->counted ? NSP_IS_PROBE : NSP_IS_FUNCTION;
    function->role = (uint8_t)(numbers[1] < NSP_ROLES ? numbers[1] : if_unknown);
    free(function->transaction);
    bool is_bound = nsp_is_probe(function) && function->role != NSP_IS_PROBE;
    function->transaction = is_bound ? nsp_strdup(transaction) : NULL;
    return true;
}

static bool is_full(const struct nsp_catalog *catalog)
{
    return (catalog->command.count | catalog->modules.count | catalog->functions.count |
            catalog->skipped.count | catalog->notes.count | catalog->warnings.count |
            catalog->threads.count | catalog->deaths.count | catalog->gaps.count |
            catalog->process_events.count | catalog->ranks.count | catalog->communicators.count) >=
           MAX_ITEMS;
}

/* False if the record makes no sense in this catalog. */
static bool add(struct nsp_catalog *catalog, enum tag tag, const struct fields *fields)
{
    const uint64_t *numbers = fields->numbers;
    const char *const *strings = fields->strings;
    bool has_setup = catalog->clock.step_ns > 0;
    if (has_setup == (tag == TAG_SETUP))
        return false;
    switch (tag) {
    case TAG_SETUP:
        return add_setup(catalog, numbers);
    case TAG_ARGUMENT:
        NSP_PUSH(&catalog->command, nsp_strdup(strings[0]));
        break;
    case TAG_ANCHOR:
        nsp_catalog_add_anchor(catalog, (struct nsp_trace_anchor){numbers[0], numbers[1]});
        break;
    case TAG_MODULE:
        NSP_PUSH(&catalog->modules,
                 (struct nsp_trace_module){nsp_strdup(strings[0]), nsp_strdup(strings[1]),
                                           (uint32_t)numbers[0]});
        break;
    case TAG_FUNCTION:
        if (numbers[0] >= catalog->modules.count)
            return false;
        NSP_PUSH(&catalog->functions, (struct nsp_trace_function){
                                          .symbol = nsp_strdup(strings[0]),
                                          .file = nsp_strdup(""),
                                          .address = numbers[1],
                                          .module = (uint32_t)numbers[0],
                                          .counted = numbers[2] & 1,
                                      });
        break;
    case TAG_LOCATION: {
        if (numbers[0] >= catalog->functions.count)
            return false;
        struct nsp_trace_function *function = &catalog->functions.items[numbers[0]];
        free(function->file);
        function->file = nsp_strdup(strings[0]);
        function->line = (uint32_t)numbers[1];
        break;
    }
    case TAG_PARAMETER:
    case TAG_ENUMERATOR:
        return add_to_signature(catalog, tag, numbers, strings[0]);
    case TAG_ROLE:
        return add_role(catalog, numbers, strings[0]);
    case TAG_SKIPPED:
        if (numbers[0] >= catalog->modules.count)
            return false;
        NSP_PUSH(&catalog->skipped,
                 (struct nsp_trace_skipped){nsp_strdup(strings[0]), nsp_strdup(strings[1]),
                                            (uint32_t)numbers[0]});
        break;
    case TAG_NOTE:
        NSP_PUSH(&catalog->notes, nsp_strdup(strings[0]));
        break;
    case TAG_WARNING:
        NSP_PUSH(&catalog->warnings, nsp_strdup(strings[0]));
        break;
    case TAG_LOST:
        catalog->lost_events += numbers[0];
        break;
    case TAG_GAP:
        NSP_PUSH(&catalog->gaps,
                 {numbers[2], numbers[2] + numbers[3], (uint32_t)numbers[0], (uint32_t)numbers[1]});
        return NSP_LAST(&catalog->gaps).end_step >= numbers[2];
    case TAG_ATTACHED:
        catalog->attached_pid = (uint32_t)numbers[0];
        break;
    case TAG_UNPATCHED:
        if (numbers[0] >= catalog->functions.count)
            return false;
        catalog->functions.items[numbers[0]].unpatched_step = numbers[1];
        break;
    case TAG_MPI_SETUP:
        if (numbers[0] >= catalog->functions.count || numbers[1] > NSP_SETUP_IN_SELF)
            return false;
        catalog->functions.items[numbers[0]].setup =
            (uint8_t)NSP_MAX(catalog->functions.items[numbers[0]].setup, numbers[1]);
        break;
    case TAG_HELD:
        catalog->held_steps += numbers[0];
        break;
    case TAG_THREAD:
        add_thread(catalog, numbers, strings[0]);
        break;
    case TAG_DEATH:
        NSP_PUSH(&catalog->deaths,
                 {.track = numbers[0], .depth = numbers[1], .last_step = numbers[2]});
        break;
    case TAG_DEATH_CALL:
        if (!catalog->deaths.count || numbers[0] >= catalog->functions.count)
            return false;
        NSP_PUSH(&NSP_LAST(&catalog->deaths).functions, (uint32_t)numbers[0]);
        break;
    case TAG_PROCESS:
        NSP_PUSH(&catalog->process_events, {numbers[0], (uint32_t)numbers[1], (uint32_t)numbers[2],
                                            (uint32_t)numbers[3], nsp_strdup(strings[0])});
        break;
    case TAG_OMISSIONS:
        catalog->omitted = (struct nsp_trace_omissions){numbers[0] & OMITS_TIMELINE, numbers[1],
                                                        numbers[2], numbers[0] & ROOTED};
        break;
    case TAG_WINDOW:
        free(catalog->window.reason);
        catalog->window =
            (struct nsp_trace_window){numbers[0], numbers[0] + numbers[1], nsp_strdup(strings[0])};
        break;
    case TAG_SCHEDULING:
        catalog->scheduling = true;
        break;
    case TAG_INSTRUCTIONS:
        catalog->has_instructions = true;
        catalog->is_imported |= numbers[1] != 0;
        catalog->clock_origin = NSP_MAX(catalog->clock_origin, numbers[0]);
        break;
    case TAG_SAMPLING:
        free((char *)catalog->sampling.event);
        catalog->sampling =
            (struct nsp_sampling){nsp_strdup(strings[0]), numbers[0], numbers[1] & 1};
        catalog->has_samples = true;
        catalog->is_imported |= numbers[1] >> 1 & 1;
        break;
    case TAG_SAMPLE_LOSSES:
        nsp_sample_losses_add(&catalog->sample_losses,
                              (struct nsp_sample_losses){numbers[0], numbers[1], numbers[2]});
        break;
    case TAG_COUNTER:
        if (catalog->counters.count == NSP_MOST_COUNTERS)
            return false;
        NSP_PUSH(&catalog->counters, {nsp_strdup(strings[0]), numbers[0], numbers[1]});
        break;
    case TAG_HOST:
        if (!catalog->host.name)
            catalog->host = (struct nsp_trace_host){nsp_strdup(strings[0]), nsp_strdup(strings[1]),
                                                    nsp_strdup(strings[2]), numbers[0], numbers[1]};
        break;
    case TAG_RANK:
        NSP_PUSH(&catalog->ranks,
                 {(uint32_t)numbers[0], (uint32_t)numbers[1], (uint32_t)numbers[2]});
        return (numbers[1] | numbers[2]) <= INT32_MAX;
    case TAG_COMMUNICATOR:
        NSP_PUSH(&catalog->communicators,
                 {numbers[0], numbers[1], (uint32_t)numbers[2], (uint32_t)numbers[3],
                  (uint32_t)numbers[4], (uint32_t)numbers[5]});
        return numbers[3] < numbers[4] && numbers[4] <= INT32_MAX && numbers[5] <= 2;
    case TAG_TIMELINE_STOP:
        catalog->timeline_stopped = true;
        catalog->stop_step = numbers[0];
        break;
    case TAG_FINISH:
        if (numbers[0] > INT32_MAX)
            return false;
        catalog->finished = true;
        catalog->status = (int)numbers[0] - 1;
        catalog->folded_paths = numbers[1];
        catalog->folded_calls = numbers[2];
        break;
    case TAGS:
        break;
    }
    return true;
}

struct nsp_error *nsp_records_read(struct nsp_reader block, struct nsp_catalog *catalog)
{
    while (nsp_reader_left(&block)) {
        uint64_t tag = nsp_read_uleb(&block);
        uint64_t size = nsp_read_uleb(&block);
        struct nsp_reader body = nsp_reader_over(nsp_read_bytes(&block, size), size);
        if (block.failed)
            return nsp_error_create("a catalog record overruns its chunk");
        if (!tag || tag >= TAGS)
            continue;
        if (is_full(catalog))
            return nsp_error_create("the catalog has too many threads, functions or the like");
        struct fields fields = {0};
        for (size_t i = 0; i < shapes[tag].numbers; i++)
            fields.numbers[i] = nsp_read_uleb(&body);
        for (size_t i = 0; i < shapes[tag].strings; i++)
            fields.strings[i] = nsp_read_string(&body);
        if (body.failed || !add(catalog, (enum tag)tag, &fields))
            return nsp_error_create("a catalog record of kind %u is invalid", (unsigned)tag);
    }
    return NULL;
}
