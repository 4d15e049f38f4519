#include "query/explain/ledger.h"

#include <math.h>

enum {
    /* A longer preemption that ends on another CPU was a wait for this one, which the move cut
     * short. */
    LONGEST_MOVE_NS = 100000,
    MOST_PLACES = 1 << 17 /* Past that, the time of a new path is its caller's own. */
};

void nsp_places_init(struct nsp_places *places, uint32_t root_function)
{
    *places = (struct nsp_places){0};
    NSP_PUSH(places, {.function = root_function});
}

void nsp_places_deinit(struct nsp_places *places)
{
    nsp_map_deinit(&places->children);
    NSP_RELEASE(places);
}

static uint32_t add_place(struct nsp_places *places, uint64_t key, struct nsp_place place)
{
    if (places->children.count >= MOST_PLACES)
        return place.parent;
    uint32_t found = place.parent;
    while (found && places->items[found].function != place.function)
        found = places->items[found].parent;
    if (place.function == NSP_NO_FUNCTION || places->items[found].function != place.function) {
        found = (uint32_t)places->count;
        NSP_PUSH(places, place);
    }
    nsp_map_put(&places->children, key, found + 1);
    return found;
}

static inline uint32_t find_call(struct nsp_places *places, uint32_t parent, uint32_t function,
                                 enum nsp_place_kind kind)
{
    uint64_t key = (uint64_t)parent << 32 | function, known = nsp_map_get(&places->children, key);
    if (NSP_LIKELY(known))
        return (uint32_t)known - 1;
    return add_place(places, key, (struct nsp_place){parent, function, .kind = kind});
}

static uint32_t find_segment(struct nsp_places *places, struct nsp_place segment)
{
    uint64_t key = ~((uint64_t)segment.from << 32 | segment.to),
             known = nsp_map_get(&places->children, key);
    segment.function = NSP_NO_FUNCTION;
    return known ? (uint32_t)known - 1 : add_place(places, key, segment);
}

struct nsp_datum nsp_datum_of(const struct nsp_value *value)
{
    struct nsp_datum datum = {.number = NAN};
    if (value->kind == NSP_VALUE_SIGNED)
        datum.number = (double)(int64_t)value->bits;
    else if (value->kind == NSP_VALUE_UNSIGNED)
        datum.number = (double)value->bits;
    else if (value->kind == NSP_VALUE_REAL)
        datum.number = value->real;
    if (value->kind != NSP_VALUE_UNKNOWN)
        memcpy(datum.text, value->text, strnlen(value->text, sizeof datum.text - 1));
    return datum;
}

uint64_t nsp_instance_events(const struct nsp_instance *instance)
{
    uint64_t events = 0;
    NSP_EACH (entry, &instance->entries)
        events += entry->calls;
    return events;
}

static void *duplicate(const void *items, size_t count, size_t size)
{
    return count ? nsp_duplicate(items, count * size) : NULL;
}

#define DUPLICATE(vector)                                                                          \
    ((vector)->items = duplicate((vector)->items, (vector)->count, sizeof *(vector)->items),       \
     (vector)->capacity = (vector)->count)

struct nsp_instance nsp_instance_copy(const struct nsp_instance *instance)
{
    struct nsp_instance copy = *instance;
    DUPLICATE(&copy.entries);
    DUPLICATE(&copy.words);
    DUPLICATE(&copy.results);
    return copy;
}

void nsp_instance_deinit(struct nsp_instance *instance)
{
    NSP_RELEASE(&instance->entries);
    NSP_RELEASE(&instance->words);
    NSP_RELEASE(&instance->results);
}

static inline struct nsp_entry *current_entry(const struct nsp_ledger *ledger)
{
    return &ledger->instance.entries.items[ledger->current];
}

static inline uint32_t entry_for(struct nsp_ledger *ledger, uint32_t place)
{
    struct nsp_instance *instance = &ledger->instance;
    while (NSP_UNLIKELY(ledger->entry_of_place.count <= place))
        NSP_PUSH(&ledger->entry_of_place, 0);
    uint32_t *at = &ledger->entry_of_place.items[place];
    if (*at >= instance->entries.count || instance->entries.items[*at].place != place) {
        NSP_RESERVE(&instance->entries, 1);
        *at = (uint32_t)instance->entries.count++;
        instance->entries.items[*at] = (struct nsp_entry){.place = place};
    }
    return *at;
}

static inline uint32_t count_call(struct nsp_ledger *ledger, const struct nsp_walk *walk,
                                  uint32_t place)
{
    struct nsp_instance *instance = &ledger->instance;
    uint32_t at = entry_for(ledger, place);
    struct nsp_entry *entry = &instance->entries.items[at];
    if (entry->calls++)
        return at;
    entry->first_word = (uint32_t)instance->words.count;
    entry->word_count = (uint32_t)walk->argument_count;
    for (size_t i = 0; i < walk->argument_count; i++)
        NSP_PUSH(&instance->words, walk->argument_words[i]);
    return at;
}

static inline uint32_t count_child(struct nsp_ledger *ledger, const struct nsp_walk *walk,
                                   uint32_t function, enum nsp_place_kind kind)
{
    uint32_t place = find_call(ledger->places, current_entry(ledger)->place, function, kind);
    return count_call(ledger, walk, place);
}

static inline void keep_result(struct nsp_ledger *ledger, const struct nsp_walk *walk)
{
    if (!walk->result_count)
        return;
    nsp_values_decode(&ledger->result,
                      &ledger->catalog->functions.items[walk->event.span->function], true,
                      walk->result_words, walk->result_count);
    if (!ledger->result.count)
        return;
    NSP_PUSH(&ledger->instance.results, nsp_datum_of(ledger->result.items));
    current_entry(ledger)->result = (uint32_t)ledger->instance.results.count;
}

static inline void read_clock(struct nsp_ledger *ledger, const struct nsp_walk *walk)
{
    struct nsp_odometer odometer = nsp_walk_odometer(walk);
    uint64_t overhead_ns = ledger->times == NSP_TIMES_RAW ? 0 : odometer.overhead_ns;
    ledger->clock_ns = (int64_t)(walk->event.time_ns - odometer.paused_ns - overhead_ns);
    ledger->error_ns = odometer.error_ns;
    ledger->faults = odometer.faults;
    ledger->was_blocked = false;
    ledger->preemption_ns = 0;
}

static inline void charge_time(struct nsp_ledger *ledger, const struct nsp_walk *walk)
{
    uint64_t before_ns = (uint64_t)ledger->clock_ns, error_ns = ledger->error_ns;
    uint64_t faults = ledger->faults;
    read_clock(ledger, walk);
    ledger->instance.stretch.end_ns = walk->event.time_ns;
    struct nsp_entry *entry = current_entry(ledger);
    entry->running_ns = (int64_t)((uint64_t)entry->running_ns + ledger->clock_ns - before_ns);
    entry->error_ns += ledger->error_ns - NSP_MIN(error_ns, ledger->error_ns);
    entry->faults += (uint32_t)(ledger->faults - faults);
}

static void take_absence(struct nsp_ledger *ledger, const struct nsp_trace_event *event)
{
    struct nsp_instance *instance = &ledger->instance;
    struct nsp_entry *entry = current_entry(ledger);
    ledger->clock_ns = (int64_t)((uint64_t)ledger->clock_ns + event->length_ns);
    ledger->preemption_ns = event->kind == NSP_PREEMPTED ? event->length_ns : 0;
    instance->preempted_ns += ledger->preemption_ns;
    ledger->was_blocked = event->kind == NSP_BLOCKED;
    if (!ledger->was_blocked)
        return;
    entry->waits++;
    entry->blocked_ns += event->length_ns;
    if (event->length_ns <= instance->longest_wait.end_ns - instance->longest_wait.start_ns)
        return;
    instance->longest_wait =
        (struct nsp_stretch){event->thread, event->time_ns, event->time_ns + event->length_ns};
    instance->longest_wait_place = entry->place;
}

static void take_migration(struct nsp_ledger *ledger)
{
    ledger->instance.migrations++;
    if (ledger->preemption_ns <= LONGEST_MOVE_NS) {
        ledger->instance.preempted_ns -= ledger->preemption_ns;
        ledger->instance.moving_ns += ledger->preemption_ns;
    }
    current_entry(ledger)->moving_waits += ledger->was_blocked;
    ledger->preemption_ns = 0;
    ledger->was_blocked = false;
}

void nsp_ledger_open(struct nsp_ledger *ledger, const struct nsp_walk *walk)
{
    struct nsp_instance *instance = &ledger->instance;
    instance->stretch =
        (struct nsp_stretch){.thread = walk->event.thread, .start_ns = walk->event.time_ns};
    instance->last_thread = walk->event.thread;
    instance->longest_wait = (struct nsp_stretch){0};
    instance->preempted_ns = instance->moving_ns = instance->migrations = 0;
    instance->entries.count = instance->words.count = instance->results.count = 0;
    ledger->callers.count = 0;
    read_clock(ledger, walk);
    if (walk->event.kind == NSP_ENTER) {
        ledger->current = count_call(ledger, walk, 0);
        return;
    }
    ledger->current = entry_for(ledger, 0);
    current_entry(ledger)->calls = 1;
    count_child(ledger, walk, walk->event.span->function, NSP_PLACE_PROBE);
}

/* A transaction may outlast the call that it began in. */
static inline void leave(struct nsp_ledger *ledger, const struct nsp_walk *walk, uint32_t function)
{
    if (ledger->callers.count) {
        if (current_entry(ledger)->calls == 1)
            keep_result(ledger, walk);
        ledger->current = ledger->callers.items[--ledger->callers.count];
    } else if (function == ledger->places->items[0].function) {
        keep_result(ledger, walk);
    }
}

void nsp_ledger_take(struct nsp_ledger *ledger, const struct nsp_walk *walk)
{
    switch (walk->event.kind) {
    case NSP_ENTER:
        charge_time(ledger, walk);
        NSP_PUSH(&ledger->callers, ledger->current);
        ledger->current = count_child(ledger, walk, walk->event.span->function, NSP_PLACE_CALL);
        break;
    case NSP_LEAVE:
        charge_time(ledger, walk);
        leave(ledger, walk, walk->event.span->function);
        break;
    case NSP_COUNT:
        count_child(ledger, walk, walk->event.span->function, NSP_PLACE_LEAF);
        break;
    case NSP_PROBE_HIT:
        charge_time(ledger, walk);
        count_child(ledger, walk, walk->event.span->function, NSP_PLACE_PROBE);
        break;
    case NSP_BLOCKED:
    case NSP_PREEMPTED:
        take_absence(ledger, &walk->event);
        break;
    case NSP_MIGRATED:
        take_migration(ledger);
        break;
    }
}

static struct nsp_entry *count_segment(struct nsp_ledger *ledger, struct nsp_place segment)
{
    uint32_t at = entry_for(ledger, find_segment(ledger->places, segment));
    ledger->instance.entries.items[at].calls++;
    return &ledger->instance.entries.items[at];
}

/* Until a segment's end tells which it is, its time gathers at the root. */
void nsp_ledger_end_segment(struct nsp_ledger *ledger, uint32_t from, uint32_t to)
{
    struct nsp_entry *segment = count_segment(
        ledger, (struct nsp_place){.kind = NSP_PLACE_SEGMENT, .from = from, .to = to});
    struct nsp_entry *root = ledger->instance.entries.items, gathered = *root;
    root->running_ns = 0;
    root->blocked_ns = root->error_ns = root->waits = root->moving_waits = root->faults = 0;
    segment->running_ns += gathered.running_ns;
    segment->blocked_ns += gathered.blocked_ns;
    segment->error_ns += gathered.error_ns;
    segment->faults += gathered.faults;
    segment->waits += gathered.waits;
    segment->moving_waits += gathered.moving_waits;
    if (!ledger->instance.longest_wait_place)
        ledger->instance.longest_wait_place = segment->place;
}

void nsp_ledger_resume(struct nsp_ledger *ledger, const struct nsp_walk *walk,
                       struct nsp_place suspension, uint64_t waited_ns)
{
    count_segment(ledger, suspension)->blocked_ns += waited_ns;
    ledger->instance.last_thread = walk->event.thread;
    nsp_ledger_skip(ledger, walk);
    count_child(ledger, walk, walk->event.span->function, NSP_PLACE_PROBE);
}

void nsp_ledger_skip(struct nsp_ledger *ledger, const struct nsp_walk *walk)
{
    ledger->current = 0;
    ledger->callers.count = 0;
    read_clock(ledger, walk);
}

void nsp_ledger_reenter(struct nsp_ledger *ledger, const struct nsp_walk *walk)
{
    NSP_PUSH(&ledger->callers, ledger->current);
    ledger->current = entry_for(ledger, find_call(ledger->places, current_entry(ledger)->place,
                                                  walk->event.span->function, NSP_PLACE_CALL));
}

void nsp_ledger_deinit(struct nsp_ledger *ledger)
{
    nsp_instance_deinit(&ledger->instance);
    NSP_RELEASE(&ledger->entry_of_place);
    NSP_RELEASE(&ledger->callers);
    nsp_values_deinit(&ledger->result);
}
