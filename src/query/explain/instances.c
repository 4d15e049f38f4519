#include "query/explain/instances.h"

#include "query/transactions/txn_tracker.h"
#include "text/text.h"

enum {
    MOST_NAMES_LISTED = 5,
    EARLY_PART = 4, /* The first of this many, of the time for which the subject was traced. */
};

/* A name as it is shown wins over its other spellings, such as its clones'. */
static void prefer_exact_name(struct nsp_trace *trace, const char *name, bool *matches)
{
    size_t count = trace->whole->catalog->functions.count;
    bool any = false;
    for (uint32_t i = 0; i < count; i++)
        any |= matches[i] && !strcmp(nsp_trace_name(trace, i), name);
    for (uint32_t i = 0; any && i < count; i++)
        matches[i] = matches[i] && !strcmp(nsp_trace_name(trace, i), name);
}

static char *list_names(const struct nsp_strings *names)
{
    char *list = NULL;
    for (size_t i = 0; i < names->count && i <= MOST_NAMES_LISTED; i++)
        nsp_text_append(&list, ", ", "%s", i < MOST_NAMES_LISTED ? names->items[i] : "...");
    return list;
}

static struct nsp_error *find_function(struct nsp_subject *subject, struct nsp_trace *trace,
                                       const char *name)
{
    const struct nsp_catalog *catalog = trace->whole->catalog;
    NSP_CLEANUP(nsp_globs_deinit) struct nsp_globs globs = {0};
    NSP_TRY(nsp_globs_add(&globs, name));
    NSP_TRY(nsp_trace_match(trace, "the name", &globs, &subject->functions));
    prefer_exact_name(trace, name, subject->functions);

    NSP_CLEANUP(nsp_strings_release) struct nsp_strings names = {0};
    bool is_probe = false;
    for (uint32_t i = 0; i < catalog->functions.count && names.count <= MOST_NAMES_LISTED; i++) {
        is_probe |= subject->functions[i] && nsp_is_probe(&catalog->functions.items[i]);
        subject->functions[i] &= !catalog->functions.items[i].counted;
        if (!subject->functions[i] || nsp_strings_contain(&names, nsp_trace_name(trace, i)))
            continue;
        subject->function = i;
        subject->name = nsp_trace_name(trace, i);
        NSP_PUSH(&names, nsp_strdup(subject->name));
    }
    if (names.count == 1)
        return NULL;
    NSP_AUTO_FREE char *list = list_names(&names);
    if (list)
        return nsp_error_create("'%s' matches several functions; name one: %s", name, list);
    if (is_probe)
        return nsp_error_create(
            "%s matches only probes, which take no time; name a function, or a transaction in full",
            name);
    return nsp_error_create("%s was counted and not timed; 'record -f' or 'record --time-all' "
                            "would time it",
                            name);
}

/* The kind with that very name, or else the only one that the glob matches, if there is any.
 * Without a probe to divide them or a query, the calls of `record --txn` are like any function's.
 */
static struct nsp_error *find_transaction(struct nsp_subject *subject,
                                          const struct nsp_catalog *catalog, const char *name,
                                          bool *is_call)
{
    const struct nsp_strings *kinds = &subject->reader.sites.kinds;
    bool are_wanted = subject->reader.query->given, is_exact = nsp_strings_contain(kinds, name);
    NSP_EACH (function, &catalog->functions)
        are_wanted |= nsp_is_probe(function);
    NSP_CLEANUP(nsp_strings_release) struct nsp_strings names = {0};
    for (size_t i = 0; are_wanted && i < catalog->functions.count; i++) {
        const struct nsp_txn_site *site = &subject->reader.sites.by_function[i];
        const char *kind =
            site->actions & (NSP_SITE_BEGINS | NSP_SITE_CALL) ? kinds->items[site->kind] : NULL;
        if (!kind || !(is_exact ? !strcmp(kind, name) : nsp_glob_matches(name, kind)) ||
            nsp_strings_contain(&names, kind))
            continue;
        NSP_PUSH(&names, nsp_strdup(kind));
        subject->is_transaction = true;
        subject->kind = site->kind;
        subject->name = kind;
        *is_call = site->actions & NSP_SITE_CALL;
    }
    NSP_AUTO_FREE char *list = names.count > 1 ? list_names(&names) : NULL;
    return list ? nsp_error_create("'%s' matches several transactions; name one: %s", name, list)
                : NULL;
}

static struct nsp_error *find_subject(struct nsp_subject *subject, struct nsp_trace *trace,
                                      const char *name, struct nsp_txn_query *query)
{
    *subject = (struct nsp_subject){.function = NSP_NO_FUNCTION};
    NSP_TRY(nsp_glob_check(name));
    NSP_TRY(nsp_txn_reader_init(&subject->reader, trace, query, NSP_TIMES_RAW));
    bool is_call = true;
    NSP_TRY(find_transaction(subject, trace->whole->catalog, name, &is_call));
    struct nsp_error *err = NULL;
    if (query->given && !subject->is_transaction)
        err = nsp_error_create("'%s' is none of the chosen transactions", name);
    else if (is_call)
        err = find_function(subject, trace, subject->is_transaction ? subject->name : name);
    if (!err || !subject->reader.sites.kinds.count)
        return err;
    NSP_AUTO_FREE char *kinds = list_names(&subject->reader.sites.kinds);
    nsp_text_append(&err->message, " ", "(the trace's transactions are: %s)", kinds);
    return err;
}

struct nsp_error *nsp_subject_init(struct nsp_subject *subject, struct nsp_trace *trace,
                                   const char *name, struct nsp_txn_query *query)
{
    struct nsp_txn_bounds *bounds = &query->bounds;
    if (query->given && !bounds->begin.count && !bounds->functions.count) {
        struct nsp_txn_query everything = {0};
        NSP_CLEANUP(nsp_subject_deinit) struct nsp_subject plain = {0};
        NSP_TRY(find_subject(&plain, trace, name, &everything));
        if (!plain.is_transaction) {
            NSP_TRY(nsp_globs_add(&bounds->functions, name));
            name = plain.name; /* The trace's. */
        }
    }
    return find_subject(subject, trace, name, query);
}

/* Whether the subject's instances could not be told without that function or probe. */
static bool is_needed(const struct nsp_subject *subject, const struct nsp_catalog *catalog,
                      size_t function)
{
    return (subject->functions && subject->functions[function]) ||
           (subject->is_transaction && nsp_is_probe(&catalog->functions.items[function]));
}

struct nsp_error *nsp_subject_keep_only(const struct nsp_subject *subject, struct nsp_trace *trace,
                                        const struct nsp_globs *globs)
{
    const struct nsp_catalog *catalog = trace->whole->catalog;
    NSP_CLEANUP(nsp_globs_deinit) struct nsp_globs others = {0};
    NSP_EACH (glob, globs) {
        bool names_function = !nsp_glob_matches(glob->text, subject->name);
        for (size_t i = 0; !names_function && i < catalog->functions.count; i++)
            names_function = nsp_glob_names(glob->text, catalog->functions.items[i].symbol);
        if (names_function)
            NSP_TRY(nsp_globs_add(&others, glob->text));
    }
    NSP_AUTO_FREE bool *kept = NULL;
    NSP_TRY(nsp_trace_match(trace, "-f", &others, &kept));
    bool names_more = false;
    for (size_t i = 0; i < catalog->functions.count; i++)
        names_more |= kept[i] && !is_needed(subject, catalog, i);
    for (uint32_t i = 0; names_more && i < catalog->functions.count; i++)
        if (!kept[i] && !is_needed(subject, catalog, i))
            nsp_scope_give_role(&trace->focus.sieve.scope, i, NSP_ROLE_HIDDEN);
    return NULL;
}

uint64_t nsp_subject_allow_for_budget(const struct nsp_subject *subject, struct nsp_trace *trace)
{
    const struct nsp_catalog *catalog = trace->whole->catalog;
    uint64_t end = UINT64_MAX;
    for (uint32_t i = 0; i < catalog->functions.count; i++)
        if (is_needed(subject, catalog, i) && catalog->functions.items[i].unpatched_step)
            end = NSP_MIN(end, catalog->functions.items[i].unpatched_step);
    return nsp_allow_for_budget(trace, end);
}

uint64_t nsp_allow_for_budget(struct nsp_trace *trace, uint64_t end)
{
    const struct nsp_catalog *catalog = trace->whole->catalog;
    end =
        NSP_MIN(end, nsp_trace_step_at(trace, trace->whole->start_ns + trace->whole->duration_ns));
    uint64_t start = 0;
    for (uint32_t i = 0; i < catalog->functions.count; i++) {
        uint64_t cut = catalog->functions.items[i].unpatched_step;
        if (!cut || cut >= end || cut <= trace->focus.from || cut >= trace->focus.to)
            continue;
        nsp_scope_give_role(&trace->focus.sieve.scope, i, NSP_ROLE_HIDDEN);
        start = cut <= end / EARLY_PART ? NSP_MAX(start, cut) : start;
    }
    /* A range or a window has been chosen for what is in it. */
    if (nsp_trace_is_cut(trace))
        return 0;
    return trace->focus.from = start;
}

void nsp_subject_deinit(struct nsp_subject *subject)
{
    free(subject->functions);
    nsp_txn_reader_deinit(&subject->reader);
}

char *nsp_subject_place_name(const struct nsp_subject *subject, struct nsp_trace *trace,
                             const struct nsp_place *place)
{
    char *const *points = subject->reader.sites.points.items;
    if (place->kind == NSP_PLACE_SEGMENT || place->kind == NSP_PLACE_SUSPENSION)
        return nsp_format("%s -> %s", points[place->from], points[place->to]);
    return nsp_strdup(place->function == NSP_NO_FUNCTION ? subject->name
                                                         : nsp_trace_name(trace, place->function));
}

/* From the NSP_ENTER in hand to its NSP_LEAVE, whose span it returns; NULL if the timeline is
 * damaged. */
static inline const struct nsp_span *follow_call(struct nsp_ledger *ledger,
                                                 struct nsp_cursor *cursor,
                                                 const struct nsp_trace_event *event)
{
    uint32_t depth = event->depth;
    if (ledger->places)
        nsp_ledger_open(ledger, nsp_cursor_walk(cursor));
    while ((event = nsp_cursor_next(cursor))) {
        if (ledger->places)
            nsp_ledger_take(ledger, nsp_cursor_walk(cursor));
        if (event->kind == NSP_LEAVE && event->depth == depth)
            return event->span;
    }
    return NULL;
}

static struct nsp_ledger new_ledger(const struct nsp_trace *trace,
                                    const struct nsp_instance_walk *walk)
{
    return (struct nsp_ledger){
        .catalog = trace->whole->catalog, .places = walk->places, .times = walk->times};
}

static void walk_calls(const struct nsp_trace *trace, const struct nsp_subject *subject,
                       struct nsp_cursor *cursor, struct nsp_instance_walk *walk)
{
    NSP_CLEANUP(nsp_ledger_deinit) struct nsp_ledger ledger = new_ledger(trace, walk);
    for (const struct nsp_trace_event *event; (event = nsp_cursor_next(cursor));) {
        if (event->kind != NSP_ENTER || !subject->functions[event->span->function])
            continue;
        const struct nsp_span *span = follow_call(&ledger, cursor, event);
        if (!span || span->flags & (NSP_SPAN_BEGAN_EARLIER | NSP_SPAN_ENDS_LATER)) {
            walk->incomplete++;
            continue;
        }
        nsp_ledger_end_call(&ledger, nsp_cursor_walk(cursor));
        walk->take(walk->context, &ledger.instance);
    }
}

struct txn_walk {
    const struct nsp_trace *trace;
    const struct nsp_subject *subject;
    struct nsp_instance_walk *walk;
    struct nsp_cursor *cursor;
    const struct nsp_trace_event *event;
};

/* Of an open transaction. */
struct dossier {
    struct nsp_ledger ledger;
    struct nsp_txn_checks checks;
};

static void release_dossier(void *dossier)
{
    nsp_ledger_deinit(&((struct dossier *)dossier)->ledger);
    free(dossier);
}

static void enter_change(const struct txn_walk *state, struct nsp_ledger *ledger,
                         const struct nsp_txn_segment *segment)
{
    if (!segment) {
        nsp_ledger_open(ledger, nsp_cursor_walk(state->cursor));
    } else if (segment->is_wait) {
        struct nsp_place wait = {
            .kind = NSP_PLACE_SUSPENSION, .from = segment->from, .to = segment->to};
        nsp_ledger_resume(ledger, nsp_cursor_walk(state->cursor), wait,
                          segment->times.suspended_ns);
    } else {
        nsp_ledger_end_segment(ledger, segment->from, segment->to);
    }
}

static void observe(void *context, enum nsp_txn_change change, struct nsp_txn *txn,
                    const struct nsp_txn_segment *segment)
{
    const struct txn_walk *state = context;
    struct nsp_instance_walk *walk = state->walk;
    const struct nsp_txn_reader *reader = &state->subject->reader;
    if (txn->kind != state->subject->kind)
        return;
    if (change == NSP_TXN_ABANDONED) {
        walk->incomplete++;
        return;
    }
    if (!txn->user) {
        struct dossier fresh = {.ledger = new_ledger(state->trace, walk)};
        txn->user = nsp_duplicate(&fresh, sizeof fresh);
    }
    struct dossier *dossier = txn->user;
    struct nsp_ledger *ledger = &dossier->ledger;
    if (change == NSP_TXN_BEGINS) {
        dossier->checks = (struct nsp_txn_checks){0};
        nsp_txn_note_begin(reader, txn);
    }
    if (reader->data.count && (change == NSP_TXN_BEGINS || change == NSP_TXN_RESUMES))
        nsp_txn_check(reader, state->cursor, state->event, &dossier->checks);
    if (walk->places)
        enter_change(state, ledger, segment);
    if (change != NSP_TXN_COMPLETES || !nsp_txn_admit(reader, txn, dossier->checks))
        return;
    ledger->instance.duration_ns = nsp_txn_ns(&txn->total, walk->times);
    ledger->instance.steps =
        nsp_ns_of_steps(ledger->instance.duration_ns, 1 / state->trace->whole->step_ns);
    walk->take(walk->context, &ledger->instance);
}

static void check_innermost(const struct txn_walk *state, const struct nsp_txn_tracker *tracker)
{
    const struct nsp_txn *txn;
    for (size_t i = 0; (txn = nsp_txn_tracker_innermost(tracker, state->event->thread, i)); i++)
        if (txn->kind == state->subject->kind)
            nsp_txn_check(&state->subject->reader, state->cursor, state->event,
                          &((struct dossier *)txn->user)->checks);
}

static void walk_transactions(struct txn_walk *state)
{
    struct nsp_txn_observer observer = {observe, release_dossier, state};
    NSP_CLEANUP(nsp_txn_tracker_destroy_slot)
    struct nsp_txn_tracker *tracker =
        nsp_txn_tracker_create(state->trace, &state->subject->reader.sites, observer);
    while ((state->event = nsp_cursor_next(state->cursor))) {
        if (state->walk->places) {
            const struct nsp_txns *open = nsp_txn_tracker_open(tracker, state->event->thread);
            NSP_EACH (txn, open)
                if ((*txn)->kind == state->subject->kind)
                    nsp_ledger_take(&((struct dossier *)(*txn)->user)->ledger,
                                    nsp_cursor_walk(state->cursor));
        }
        if (state->subject->reader.data.count && state->event->span)
            check_innermost(state, tracker);
        nsp_txn_tracker_take(tracker, state->cursor, state->event);
    }
    nsp_txn_tracker_finish(tracker);
    state->walk->warm_up = state->subject->reader.counts[state->subject->kind].warm_up;
    state->walk->rejected = state->subject->reader.counts[state->subject->kind].rejected;
}

struct nsp_error *nsp_walk_instances(struct nsp_trace *trace, struct nsp_subject *subject,
                                     struct nsp_instance_walk *walk)
{
    enum nsp_order order = subject->is_transaction
                               ? nsp_txn_reader_rewind(&subject->reader, NSP_BY_THREAD)
                               : NSP_BY_THREAD;
    NSP_CLEANUP(nsp_cursor_close_slot) struct nsp_cursor *cursor = NULL;
    NSP_TRY(nsp_cursor_open(trace, NULL, order, &cursor));
    if (!walk->places)
        nsp_cursor_want(cursor, subject->is_transaction ? subject->reader.sites.matters
                                                        : subject->functions);
    if (subject->is_transaction)
        walk_transactions(&(struct txn_walk){trace, subject, walk, cursor, NULL});
    else
        walk_calls(trace, subject, cursor, walk);
    return NULL;
}
