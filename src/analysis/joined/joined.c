#include "analysis/joined/joined.h"

#include <assert.h>
#include <math.h>

#include "analysis/joined/figures.h"
#include "analysis/joined/joiner.h"
#include "base/parallel.h"
#include "text/text.h"

/* Parts of up to this size in all take little time to verify, so opening them does. */
#define VERIFIED_SIZE (UINT64_C(128) << 20)

/* The joined step is the first part's, unless another's is longer by more than this. */
#define COARSER 1.5

enum {
    OPENED_BY_WORKER = 16, /* At a time, which bounds the memory. */
    /* An id that is taken grows by this, which leaves its own digits to be read. */
    ID_STRIDE = 10000000,
    LAST_STRIDDEN_ID = 100 * ID_STRIDE,
};

struct opening {
    const struct nsp_trace_place *place;
    bool verify;
    struct nsp_summary *summary;
    struct nsp_error *err;
};

struct opener {
    struct opening *first, *end;
};

static void open_some(void *item)
{
    const struct opener *opener = item;
    for (struct opening *opening = opener->first; opening < opener->end; opening++) {
        opening->err = nsp_summary_open_part(opening->place, &opening->summary);
        if (!opening->err)
            opening->err = nsp_summary_load_index(opening->summary);
        if (!opening->err && opening->verify)
            nsp_summary_verify(opening->summary);
        if (opening->summary)
            nsp_trace_file_rest(nsp_summary_file(opening->summary));
    }
}

static void note_damage(struct nsp_joined *joined, struct nsp_part *part,
                        enum nsp_trace_state state, const char *sentence)
{
    if (state != NSP_TRACE_COMPLETE && !part->damage)
        part->damage = nsp_strdup(sentence);
    joined->state = NSP_MAX(joined->state, state);
}

/* Consumes `err`. */
static void note_failure(struct nsp_joined *joined, struct nsp_part *part, struct nsp_error *err)
{
    NSP_AUTO_FREE char *sentence = nsp_format("It is left out, as %s.", err->message);
    note_damage(joined, part, NSP_TRACE_CORRUPT, sentence);
    nsp_error_destroy(err);
}

struct attempt {
    struct nsp_joiner joiner;
    double coarsest_ns;
    struct nsp_error *refusal, *first_failure;
};

/* Releases what `opening` holds. */
static void take_part(struct attempt *attempt, size_t number, struct opening *opening)
{
    struct nsp_joined *joined = attempt->joiner.joined;
    assert(joined->parts.items);
    struct nsp_part *part = &joined->parts.items[number];
    struct nsp_summary *summary = opening->summary;
    if (opening->err) {
        if (!attempt->first_failure)
            attempt->first_failure = nsp_error_create("%s", opening->err->message);
        note_failure(joined, part, opening->err);
    } else if (summary->catalog->has_instructions) {
        if (!attempt->refusal)
            attempt->refusal = nsp_error_create("%s is an instruction trace, which cannot be "
                                                "joined with others: open that file alone",
                                                opening->place->name);
    } else {
        if (attempt->joiner.step_ns <= 0)
            attempt->joiner.step_ns = summary->step_ns;
        attempt->coarsest_ns = fmax(attempt->coarsest_ns, summary->step_ns);
        part->is_verified = opening->verify;
        note_damage(joined, part, summary->state, summary->damage);
        nsp_joiner_add(&attempt->joiner, number, summary);
    }
    nsp_summary_destroy(summary);
    nsp_progress_add(joined->progress, 1);
}

static void take_parts(struct attempt *attempt)
{
    struct nsp_joined *joined = attempt->joiner.joined;
    size_t count = joined->places.count, workers = nsp_parallel_pieces(count, 1);
    NSP_EACH (place, &joined->places)
        NSP_PUSH(&joined->parts,
                 {.translation.place = *place, .rank = nsp_rank_of_name(place->name)});
    nsp_progress_begin(joined->progress, count);
    for (size_t done = 0, batch = 0; done < count && !attempt->refusal; done += batch) {
        struct opening openings[NSP_MOST_WORKERS * OPENED_BY_WORKER];
        struct opener openers[NSP_MOST_WORKERS];
        batch = NSP_MIN(count - done, workers * OPENED_BY_WORKER);
        for (size_t i = 0; i < batch; i++)
            openings[i] = (struct opening){.place = &joined->places.items[done + i],
                                           .verify = joined->size <= VERIFIED_SIZE};
        for (size_t i = 0; i < workers; i++)
            openers[i] = (struct opener){openings + batch * i / workers,
                                         openings + batch * (i + 1) / workers};
        nsp_parallel_run(open_some, openers, workers, sizeof *openers);
        for (size_t i = 0; i < batch; i++)
            take_part(attempt, done + i, &openings[i]);
    }
    nsp_joiner_finish(&attempt->joiner);
}

static void forget_parts(struct nsp_joined *joined)
{
    NSP_EACH (part, &joined->parts) {
        free(part->translation.functions);
        free(part->translation.costs);
        nsp_map_deinit(&part->ids);
        free(part->damage);
    }
    NSP_EACH (clock, &joined->clocks) {
        free(clock->id);
        free(clock->host);
        NSP_RELEASE(&clock->fix.jumps);
    }
    NSP_RELEASE(&joined->parts);
    NSP_RELEASE(&joined->clocks);
    NSP_RELEASE(&joined->moments);
    nsp_strings_release(&joined->missing);
    nsp_map_deinit(&joined->id_owners);
}

/* Error bounds count in steps, so they hold only if the joined step is about the coarsest. */
static struct nsp_error *join(struct nsp_joined *joined, const char *name)
{
    struct attempt attempt = {.joiner.joined = joined};
    take_parts(&attempt);
    if (attempt.coarsest_ns > COARSER * attempt.joiner.step_ns && !attempt.refusal) {
        nsp_error_destroy(attempt.first_failure);
        forget_parts(joined);
        nsp_trace_contents_deinit(joined->contents);
        attempt = (struct attempt){.joiner = {.joined = joined, .step_ns = attempt.coarsest_ns}};
        take_parts(&attempt);
    }
    if (!attempt.joiner.added && !attempt.refusal)
        return nsp_error_wrap(attempt.first_failure, "no part of %s opens", name);
    nsp_error_destroy(attempt.first_failure);
    return attempt.refusal;
}

struct nsp_error *nsp_joined_open(struct nsp_trace_places *places, const char *name,
                                  struct nsp_progress *progress,
                                  struct nsp_trace_contents *contents, struct nsp_joined **out)
{
    struct nsp_joined *joined = nsp_alloc(1, sizeof *joined);
    *joined = (struct nsp_joined){.places = *places, .contents = contents, .progress = progress};
    *places = (struct nsp_trace_places){0};
    NSP_EACH (place, &joined->places)
        joined->size += place->size;
    struct nsp_error *err = join(joined, name);
    if (err) {
        nsp_joined_destroy(joined);
        return err;
    }
    if (joined->missing.count)
        joined->state = NSP_MAX(joined->state, NSP_TRACE_CUT_OFF);
    NSP_EACH (part, &joined->parts)
        part->translation.fix = &joined->clocks.items[part->clock].fix;
    nsp_joined_set_times(joined);
    *out = joined;
    return NULL;
}

void nsp_joined_destroy(struct nsp_joined *joined)
{
    if (!joined)
        return;
    forget_parts(joined);
    nsp_summary_destroy(joined->latest);
    nsp_trace_places_deinit(&joined->places);
    free(joined);
}

uint32_t nsp_joined_claim_id(struct nsp_joined *joined, size_t number, uint32_t own)
{
    static const char note[] = "Process and thread ids that several parts use are raised above "
                               "10,000,000, to tell them apart.";
    struct nsp_part *part = &joined->parts.items[number];
    uint32_t id = nsp_part_id(part, own);
    for (uint64_t owner; (owner = nsp_map_get(&joined->id_owners, id)) && owner != number + 1;)
        id = id < LAST_STRIDDEN_ID - ID_STRIDE ? id + ID_STRIDE
                                               : LAST_STRIDDEN_ID + joined->made_up_ids++;
    nsp_map_put(&joined->id_owners, id, number + 1);
    if (id == own)
        return id;
    struct nsp_strings *notes = &joined->contents->catalog.notes;
    if (!part->ids.count && !nsp_strings_contain(notes, note))
        NSP_PUSH(notes, nsp_strdup(note));
    nsp_map_put(&part->ids, own, id);
    return id;
}

void nsp_joined_set_times(struct nsp_joined *joined)
{
    struct nsp_catalog *catalog = &joined->contents->catalog;
    double origin_ns = INFINITY;
    NSP_EACH (part, &joined->parts)
        if (part->is_open)
            origin_ns = fmin(
                origin_ns, nsp_clock_fix_apply(part->translation.fix, part->translation.origin_ns));
    catalog->stop_step = catalog->window.start_step = UINT64_MAX;
    catalog->window.end_step = 0;
    NSP_EACH (part, &joined->parts) {
        if (!part->is_open)
            continue;
        part->translation.joined_origin_ns = origin_ns;
        uint64_t start = nsp_translate_step(&part->translation, part->start_step);
        uint64_t end = nsp_translate_step(&part->translation, part->end_step);
        uint64_t stop = nsp_translate_step(&part->translation, part->stop_step & INT64_MAX);
        catalog->window.start_step = NSP_MIN(catalog->window.start_step, start);
        catalog->window.end_step = NSP_MAX(catalog->window.end_step, end);
        catalog->stop_step = NSP_MIN(catalog->stop_step, stop);
    }
    /* With no time of its own, this anchor tells only the end. */
    catalog->last_anchor.step = catalog->window.end_step;
    NSP_EACH (moment, &joined->moments) {
        uint64_t step =
            nsp_translate_step(&joined->parts.items[moment->part].translation, moment->own_step);
        char *items = NULL;
        memcpy(&items, moment->items, sizeof items);
        memcpy(items + moment->offset, &step, sizeof step);
    }
}

char *nsp_joined_damage(const struct nsp_joined *joined)
{
    struct nsp_remarks remarks = {0};
    for (size_t i = 0; i < joined->parts.count; i++)
        if (joined->parts.items[i].damage)
            nsp_remarks_add(&remarks, joined->parts.items[i].damage, i);
    NSP_CLEANUP(nsp_strings_release) struct nsp_strings sentences = {0};
    nsp_remarks_finish(&remarks, joined, NSP_ALWAYS_NAME_PARTS | NSP_KEEP_REMARKS_FEW, &sentences);
    char *text = NULL;
    NSP_EACH (sentence, &joined->missing)
        nsp_text_append(&text, " ", "%s", *sentence);
    NSP_EACH (sentence, &sentences)
        nsp_text_append(&text, " ", "%s", *sentence);
    return text;
}

/* Quicker than opening it. */
static bool is_intact(const struct nsp_trace_place *place)
{
    struct nsp_trace_file *file = nsp_trace_file_create();
    nsp_trace_file_move(file, place);
    struct nsp_error *err = nsp_trace_file_verify(file, NULL);
    bool is_sound = !err;
    nsp_error_destroy(err);
    nsp_trace_file_close(file);
    return is_sound;
}

void nsp_joined_verify(struct nsp_joined *joined)
{
    nsp_progress_begin(joined->progress, joined->parts.count);
    NSP_EACH (part, &joined->parts) {
        nsp_progress_add(joined->progress, 1);
        if (part->is_verified || part->damage || is_intact(&part->translation.place))
            continue;
        struct opening opening = {.place = &part->translation.place, .verify = true};
        open_some(&(struct opener){&opening, &opening + 1});
        if (opening.err)
            note_failure(joined, part, opening.err);
        else
            note_damage(joined, part, opening.summary->state, opening.summary->damage);
        nsp_summary_destroy(opening.summary);
        part->is_verified = true;
    }
}

void nsp_joined_prepare_costs(struct nsp_joined *joined)
{
    NSP_EACH (part, &joined->parts) {
        struct nsp_translation *translation = &part->translation;
        if (!part->is_open || translation->costs)
            continue;
        translation->costs = nsp_alloc(1, sizeof *translation->costs);
        nsp_hook_costs_init(translation->costs, &part->overhead, translation->joined_step_ns);
    }
}

/* `thread` is among the part's own. */
static struct nsp_error *add_part_trie(struct nsp_joined *joined, struct nsp_part *part,
                                       size_t thread, struct nsp_trie *into)
{
    if (joined->latest_part != part) {
        nsp_summary_destroy(joined->latest);
        joined->latest = NULL;
        joined->latest_part = NULL;
        NSP_TRY(nsp_summary_open_part(&part->translation.place, &joined->latest));
        joined->latest_part = part;
    }
    NSP_CLEANUP(nsp_trie_deinit) struct nsp_trie own = {0};
    NSP_TRY(nsp_summary_add_trie(joined->latest, thread, &own));
    note_damage(joined, part, joined->latest->state, joined->latest->damage);
    if (!nsp_trie_add_part(into, &own, &part->translation))
        return nsp_error_create("%s changed while it was being read", part->translation.place.name);
    nsp_trie_trim(into, NSP_MAX_NODES * NSP_NODE_WEIGHT);
    return NULL;
}

struct nsp_error *nsp_joined_add_trie(struct nsp_joined *joined, size_t thread,
                                      struct nsp_trie *into)
{
    if (thread != NSP_ALL_THREADS) {
        struct nsp_part *part =
            &joined->parts.items[joined->contents->catalog.threads.items[thread].part];
        return add_part_trie(joined, part, thread - part->first_thread, into);
    }
    nsp_progress_begin(joined->progress, joined->parts.count);
    NSP_EACH (part, &joined->parts) {
        struct nsp_error *err = part->is_open ? add_part_trie(joined, part, thread, into) : NULL;
        if (err)
            note_failure(joined, part, err);
        nsp_progress_add(joined->progress, 1);
    }
    return NULL;
}
