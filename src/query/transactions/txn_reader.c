#ifndef __clang__
/* The first as in analysis/call_stack.c. The second keeps memset from clearing a few counts. */
#pragma GCC optimize("no-tree-slp-vectorize", "no-tree-loop-distribute-patterns")
#endif

#include "query/transactions/txn_reader.h"

#include "text/names.h"
#include "text/near_names.h"
#include "text/text.h"
#include "text/units.h"

static struct nsp_error *add_warm_up(struct nsp_txn_query *query, const char *value)
{
    query->warm_up_count = query->warm_up_ns = 0;
    struct nsp_error *err = nsp_parse_count(value, &query->warm_up_count);
    if (!err)
        return NULL;
    nsp_error_destroy(err);
    err = nsp_parse_duration(value, &query->warm_up_ns);
    if (!err)
        return NULL;
    nsp_error_destroy(err);
    return nsp_error_create("'%s' is not a count or a time, such as 1000 or 2s", value);
}

static struct nsp_error *add_condition(struct nsp_txn_query *query, const char *value)
{
    if (query->conditions.count == NSP_TXN_MOST_CONDITIONS)
        return nsp_error_create("there may be %d conditions at most", NSP_TXN_MOST_CONDITIONS);
    struct nsp_txn_condition condition;
    NSP_TRY(nsp_txn_condition_parse(value, &condition));
    NSP_PUSH(&query->conditions, condition);
    return NULL;
}

struct nsp_error *nsp_txn_query_add(struct nsp_txn_query *query, const char *option,
                                    const char *value)
{
    struct nsp_txn_bounds *bounds = &query->bounds;
    query->given = true;
    NSP_AUTO_FREE char *word = nsp_shell_quote(value);
    nsp_text_append(&query->text, " ", "--%s %s", option, word);
    if (!strcmp(option, "skip"))
        return add_warm_up(query, value);
    if (!strcmp(option, "where"))
        return add_condition(query, value);
    return nsp_globs_add(!strcmp(option, "begin") ? &bounds->begin
                         : !strcmp(option, "end") ? &bounds->end
                         : !strcmp(option, "txn") ? &bounds->functions
                                                  : &bounds->via,
                         value);
}

static struct nsp_error *move_globs(struct nsp_globs *to, struct nsp_globs *from)
{
    NSP_EACH (glob, from)
        NSP_TRY(nsp_globs_add(to, glob->text));
    nsp_globs_deinit(from);
    return NULL;
}

struct nsp_error *nsp_txn_query_adopt(struct nsp_txn_query *query, struct nsp_filter *filter)
{
    query->min_ns = filter->min_ns;
    filter->min_ns = 0;
    NSP_TRY(move_globs(&query->kinds, &filter->functions));
    NSP_TRY(move_globs(&query->excluded, &filter->excluded));
    return nsp_txn_bounds_check(&query->bounds);
}

void nsp_txn_query_deinit(struct nsp_txn_query *query)
{
    nsp_txn_bounds_deinit(&query->bounds);
    nsp_globs_deinit(&query->kinds);
    nsp_globs_deinit(&query->excluded);
    NSP_EACH (condition, &query->conditions)
        free(condition->name);
    NSP_RELEASE(&query->conditions);
    nsp_strings_release(&query->noted);
    free(query->text);
}

uint64_t nsp_txn_incomplete(const struct nsp_txn_counts *counts)
{
    uint64_t sum = 0;
    for (size_t flaw = NSP_TXN_WHOLE + 1; flaw < NSP_TXN_FLAWS; flaw++)
        sum += counts->ended[flaw];
    return sum;
}

static bool names(struct nsp_globs *globs, char *name)
{
    char *spellings[] = {name, name + nsp_provider_length(name)};
    return nsp_globs_match(globs, &(struct nsp_strings){spellings, 2, 2});
}

static struct nsp_error *choose_kinds(struct nsp_txn_reader *reader, struct nsp_txn_query *query)
{
    const struct nsp_strings *kinds = &reader->sites.kinds;
    reader->counts = nsp_alloc(kinds->count, sizeof *reader->counts);
    for (size_t i = 0; i < kinds->count; i++) {
        bool wanted = names(&query->kinds, kinds->items[i]) || !query->kinds.count;
        reader->counts[i].chosen = !names(&query->excluded, kinds->items[i]) && wanted;
    }
    NSP_EACH (glob, &query->kinds) {
        if (glob->matched || !kinds->count)
            continue;
        struct nsp_near_names near = {.glob = glob->text};
        NSP_EACH (kind, kinds)
            nsp_near_names_offer(&near, *kind);
        NSP_AUTO_FREE char *suggestion = nsp_near_names_finish(&near);
        return nsp_error_create("-f '%s' matches no transaction in %s%s", glob->text,
                                reader->trace->path,
                                *suggestion ? suggestion : "; --txn makes one of a function");
    }
    return NULL;
}

static void exclude_points(struct nsp_txn_reader *reader, struct nsp_globs *excluded)
{
    for (uint32_t i = 0; i < reader->trace->whole->catalog->functions.count; i++) {
        struct nsp_txn_site *site = &reader->sites.by_function[i];
        if (site->actions && (names(excluded, reader->sites.points.items[site->point]) ||
                              (site->kind != NSP_TXN_NONE &&
                               names(excluded, reader->sites.kinds.items[site->kind]))))
            site->actions &= ~(uint32_t)NSP_SITE_PASSED;
    }
    NSP_EACH (glob, excluded)
        if (!glob->matched)
            NSP_PUSH(&reader->trace->focus.warnings,
                     nsp_format("-x '%s' matches no transaction or probe in %s", glob->text,
                                reader->trace->path));
}

static struct nsp_error *add_datum(struct nsp_txn_reader *reader, const char *name)
{
    NSP_PUSH(&reader->data, {0});
    return nsp_txn_datum_init(&NSP_LAST(&reader->data), reader->trace, &reader->sites, name);
}

struct nsp_error *nsp_txn_reader_init(struct nsp_txn_reader *reader, struct nsp_trace *trace,
                                      struct nsp_txn_query *query, enum nsp_times times)
{
    *reader = (struct nsp_txn_reader){.trace = trace,
                                      .query = query,
                                      .times = times,
                                      .counters = nsp_counter_set_of(trace->whole->catalog)};
    NSP_TRY(nsp_txn_sites_init(&reader->sites, trace, &query->bounds));
    NSP_TRY(choose_kinds(reader, query));
    exclude_points(reader, &query->excluded);
    NSP_EACH (condition, &query->conditions) {
        NSP_TRY(add_datum(reader, condition->name));
        NSP_TRY(nsp_txn_condition_fit(condition, &NSP_LAST(&reader->data), trace->whole->catalog));
    }
    NSP_EACH (name, &query->noted)
        NSP_TRY(add_datum(reader, *name));
    return NULL;
}

void nsp_txn_reader_deinit(struct nsp_txn_reader *reader)
{
    NSP_EACH (datum, &reader->data)
        nsp_txn_datum_deinit(datum);
    NSP_RELEASE(&reader->data);
    free(reader->counts);
    nsp_txn_sites_deinit(&reader->sites);
}

struct reading {
    struct nsp_txn_reader *reader;
    struct nsp_cursor *cursor;
    const struct nsp_trace_event *event;
    bool (*visit)(void *context, const struct nsp_txn_record *record);
    void *context;
    bool stopped;
};

static void destroy_record(void *user)
{
    struct nsp_txn_record *record = user;
    NSP_RELEASE(&record->legs);
    nsp_strings_release(&record->values);
    if (record->counting)
        NSP_RELEASE(&record->counting->legs);
    free(record->counting);
    free(record);
}

void nsp_txn_check(const struct nsp_txn_reader *reader, struct nsp_cursor *cursor,
                   const struct nsp_trace_event *event, struct nsp_txn_checks *checks)
{
    for (size_t i = 0; i < reader->query->conditions.count; i++) {
        const struct nsp_value *value =
            checks->decided >> i & 1 ? NULL
                                     : nsp_txn_datum_value(&reader->data.items[i], cursor, event);
        if (!value)
            continue;
        bool holds = nsp_txn_condition_holds(&reader->query->conditions.items[i], value);
        checks->decided |= 1U << i;
        checks->held |= (uint32_t)holds << i;
    }
}

static void note_data(const struct reading *reading, struct nsp_txn_record *record)
{
    const struct nsp_txn_reader *reader = reading->reader;
    const struct nsp_txn_datum *noted = reader->data.items + reader->query->conditions.count;
    nsp_txn_check(reader, reading->cursor, reading->event, &record->checks);
    for (size_t i = 0; i < record->values.count; i++) {
        const struct nsp_value *value =
            record->values.items[i]
                ? NULL
                : nsp_txn_datum_value(&noted[i], reading->cursor, reading->event);
        if (value)
            record->values.items[i] = nsp_strdup(value->text);
    }
}

static __attribute__((noinline)) void begin_counting(const struct reading *reading,
                                                     struct nsp_txn_record *record)
{
    if (!record->counting)
        record->counting = nsp_alloc(1, sizeof *record->counting);
    record->counting->legs.count = 0;
    nsp_counts_lap(&reading->reader->counters, NULL, &record->counting->mark,
                   nsp_cursor_counts(reading->cursor));
}

/* Nothing is counted in a wait, which is on no thread. */
static __attribute__((noinline)) void count_leg(const struct reading *reading,
                                                struct nsp_txn_counting *counting, size_t leg,
                                                bool is_wait)
{
    const struct nsp_counter_set *counters = &reading->reader->counters;
    if (leg == counting->legs.count) {
        if (leg == counting->legs.capacity) { /* As little room as in add_leg. */
            counting->legs.capacity = 2 * leg + 1;
            counting->legs.items = nsp_resize(counting->legs.items, counting->legs.capacity,
                                              sizeof *counting->legs.items);
        }
        nsp_counts_clear(counters, &counting->legs.items[counting->legs.count++]);
    }
    nsp_counts_lap(counters, is_wait ? NULL : &counting->legs.items[leg], &counting->mark,
                   nsp_cursor_counts(reading->cursor));
}

static void sum_legs(const struct nsp_counter_set *counters, struct nsp_txn_counting *counting)
{
    nsp_counts_clear(counters, &counting->total);
    NSP_EACH (leg, &counting->legs)
        nsp_counts_add(counters, &counting->total, leg);
}

static void begin_record(const struct reading *reading, struct nsp_txn *txn)
{
    if (NSP_UNLIKELY(!txn->user))
        txn->user = nsp_alloc(1, sizeof(struct nsp_txn_record));
    struct nsp_txn_record *record = txn->user;
    record->txn = txn;
    record->legs.count = record->route = 0;
    record->checks = (struct nsp_txn_checks){0};
    NSP_EACH (value, &record->values) {
        free(*value);
        *value = NULL;
    }
    while (record->values.count < reading->reader->query->noted.count)
        NSP_PUSH(&record->values, NULL);
    if (NSP_UNLIKELY(reading->reader->counters.count))
        begin_counting(reading, record);
    nsp_txn_note_begin(reading->reader, txn);
}

/* Returns its index. */
static inline size_t add_leg(struct nsp_txn_record *record, const struct nsp_txn_segment *segment)
{
    size_t at = 0;
    struct nsp_txn_leg *legs = record->legs.items;
    while (at < record->legs.count && at < NSP_TXN_MOST_LEGS &&
           (legs[at].segment.to != segment->to || legs[at].segment.from != segment->from))
        at++;
    if (at < record->legs.count) {
        nsp_txn_times_add(&legs[at].segment.times, &segment->times);
        legs[at].passes++;
        return at;
    }
    /* From the least room, since very many may be suspended with one leg each. */
    if (NSP_UNLIKELY(at == record->legs.capacity)) {
        record->legs.capacity = 2 * at + 1;
        legs = record->legs.items = nsp_resize(legs, record->legs.capacity, sizeof *legs);
    }
    record->legs.count++;
    bool is_own = at < NSP_TXN_MOST_LEGS;
    struct nsp_txn_times times = {0};
    nsp_txn_times_add(&times, &segment->times); /* A copy field by field, as in walk.c. */
    legs[at] = (struct nsp_txn_leg){{is_own ? segment->from : NSP_TXN_NONE,
                                     is_own ? segment->to : NSP_TXN_NONE,
                                     is_own && segment->is_wait, times},
                                    1};
    uint64_t mixed =
        (record->route + nsp_txn_segment_key(&legs[at].segment) + 1) * 0x9e3779b97f4a7c15U;
    record->route = mixed ^ mixed >> 31;
    return at;
}

bool nsp_txn_admit(const struct nsp_txn_reader *reader, const struct nsp_txn *txn,
                   struct nsp_txn_checks checks)
{
    const struct nsp_txn_query *query = reader->query;
    struct nsp_txn_counts *counts = &reader->counts[txn->kind];
    if (++counts->ended[NSP_TXN_WHOLE] <= query->warm_up_count ||
        txn->start_ns - counts->first_ns < query->warm_up_ns)
        counts->warm_up++;
    else if (checks.held != (UINT64_C(1) << query->conditions.count) - 1 ||
             nsp_txn_ns(&txn->total, reader->times) < query->min_ns)
        counts->rejected++;
    else
        return counts->chosen;
    return false;
}

static void complete(struct reading *reading, const struct nsp_txn_record *record)
{
    if (NSP_UNLIKELY(record->counting))
        sum_legs(&reading->reader->counters, record->counting);
    if (nsp_txn_admit(reading->reader, record->txn, record->checks))
        reading->stopped |= !reading->visit(reading->context, record);
}

static void observe(void *context, enum nsp_txn_change change, struct nsp_txn *txn,
                    const struct nsp_txn_segment *segment)
{
    struct reading *reading = context;
    if (segment) {
        struct nsp_txn_record *record = txn->user;
        size_t leg = add_leg(record, segment);
        if (NSP_UNLIKELY(record->counting))
            count_leg(reading, record->counting, leg, segment->is_wait);
    } else if (change == NSP_TXN_BEGINS) {
        begin_record(reading, txn);
    } else {
        reading->reader->counts[txn->kind].ended[txn->flaw]++;
    }
    if (change == NSP_TXN_COMPLETES)
        complete(reading, txn->user);
    else if (reading->reader->data.count && (change == NSP_TXN_BEGINS || change == NSP_TXN_RESUMES))
        note_data(reading, txn->user);
}

/* Only the innermost of each kind, as with points. */
static void note_data_in_open(const struct reading *reading, const struct nsp_txn_tracker *tracker)
{
    const struct nsp_txn *txn;
    for (size_t i = 0; (txn = nsp_txn_tracker_innermost(tracker, reading->event->thread, i)); i++)
        note_data(reading, txn->user);
}

enum nsp_order nsp_txn_reader_rewind(struct nsp_txn_reader *reader, enum nsp_order order)
{
    for (size_t i = 0; i < reader->sites.kinds.count; i++)
        reader->counts[i] =
            (struct nsp_txn_counts){.chosen = reader->counts[i].chosen, .first_ns = UINT64_MAX};
    return reader->sites.crosses_threads || reader->query->warm_up_count ||
                   reader->query->warm_up_ns
               ? NSP_BY_TIME
               : order;
}

struct nsp_error *nsp_txn_read(struct nsp_txn_reader *reader, enum nsp_order order,
                               bool (*visit)(void *context, const struct nsp_txn_record *record),
                               void *context)
{
    if (!reader->sites.kinds.count)
        return NULL;
    order = nsp_txn_reader_rewind(reader, order);
    NSP_CLEANUP(nsp_cursor_close_slot) struct nsp_cursor *cursor = NULL;
    NSP_TRY(nsp_cursor_open(reader->trace, NULL, order, &cursor));
    nsp_cursor_want(cursor, reader->sites.matters);
    struct reading reading = {
        .reader = reader, .cursor = cursor, .visit = visit, .context = context};
    NSP_CLEANUP(nsp_txn_tracker_destroy_slot)
    struct nsp_txn_tracker *tracker =
        nsp_txn_tracker_create(reader->trace, &reader->sites,
                               (struct nsp_txn_observer){observe, destroy_record, &reading});
    while (!reading.stopped && (reading.event = nsp_cursor_next(cursor))) {
        if (reader->data.count && reading.event->span)
            note_data_in_open(&reading, tracker);
        nsp_txn_tracker_take(tracker, cursor, reading.event);
    }
    nsp_txn_tracker_finish(tracker);
    return NULL;
}
