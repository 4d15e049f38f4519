#include "itrace/walker.h"

#define CORRUPT "the trace is corrupt: "

void nsp_walker_start(struct nsp_walker *walker, struct nsp_run_cache *cache,
                      const struct nsp_stored_piece *piece)
{
    walker->cache = cache;
    walker->piece = *piece;
    walker->point = piece->start;
    walker->outcomes_taken = walker->places_taken = walker->notes_taken = 0;
    walker->last = NULL;
    walker->damage = NULL;
}

static struct nsp_code_run *fail(struct nsp_walker *walker, const char *damage)
{
    walker->damage = damage;
    return NULL;
}

static struct nsp_code_run *run_at(struct nsp_walker *walker, uint32_t object, uint64_t address)
{
    struct nsp_code_run *run = nsp_run_cache_find(walker->cache, object, address);
    return run ? run : fail(walker, CORRUPT "it lacks the code that ran here");
}

static struct nsp_code_run *take_place(struct nsp_walker *walker)
{
    const struct nsp_stored_piece *piece = &walker->piece;
    if (walker->places_taken == piece->place_count)
        return fail(walker, CORRUPT "it lacks a branch's target");
    uint32_t number =
        nsp_stored_place(piece->places + walker->places_taken++ * piece->width, piece->width);
    if (number >= walker->cache->code->places.count)
        return fail(walker, CORRUPT "a branch's target is unknown");
    struct nsp_code_run **run = &walker->cache->by_place[number];
    const struct nsp_code_place *place = &walker->cache->code->places.items[number];
    return *run ? *run : (*run = run_at(walker, place->object, place->address));
}

static unsigned outcome_at(const uint8_t *outcomes, size_t index)
{
    return outcomes[index / 8] >> index % 8 & 1;
}

/* Where control goes after `run`, or at the start if that is NULL. NULL on damage. */
static struct nsp_code_run *follow(struct nsp_walker *walker, struct nsp_code_run *run)
{
    if (!run || run->takes_place)
        return take_place(walker);
    unsigned outcome = 0;
    if (run->takes_outcome) {
        if (walker->outcomes_taken == walker->piece.outcome_count)
            return fail(walker, CORRUPT "it lacks a branch's outcome");
        outcome = outcome_at(walker->piece.outcomes, walker->outcomes_taken++);
    }
    uint64_t address = run->takes_outcome && !outcome ? run->address + run->size : run->target;
    const struct nsp_code_object *object = &walker->cache->code->objects.items[run->object];
    if (address < object->start || address >= object->end)
        return take_place(walker);
    if (!run->next[outcome])
        run->next[outcome] = run_at(walker, run->object, address);
    return run->next[outcome];
}

/* Does what `follow` would for as long as each successor is known and fits in `*left`. */
__attribute__((always_inline)) static inline size_t
follow_known(struct nsp_walker *walker, size_t count, uint64_t *left, unsigned width)
{
    const struct nsp_stored_piece *piece = &walker->piece;
    struct nsp_code_run *run = walker->last, *const *by_place = walker->cache->by_place;
    size_t outcomes = walker->outcomes_taken, places = walker->places_taken;
    size_t known_places = walker->cache->code->places.count;
    size_t outcome_count = piece->outcome_count, place_count = piece->place_count;
    uint64_t room = *left;
    const uint8_t *place_numbers = piece->places;
    const uint8_t *outcome_bits = outcome_count ? piece->outcomes : place_numbers;
    for (; count < NSP_MOST_LEG_RUNS; count++) {
        /* Which of the two a run takes is hard to predict, so both are read: the first in place of
         * one past the end. */
        unsigned outcome = outcome_at(outcome_bits, outcomes < outcome_count ? outcomes : 0);
        uint32_t place =
            nsp_stored_place(place_numbers + (places < place_count ? places : 0) * width, width);
        if (NSP_UNLIKELY(place >= known_places))
            break;
        uintptr_t direct = (uintptr_t)run->next[outcome & run->takes_outcome];
        uintptr_t indirect = (uintptr_t)by_place[place] & -(uintptr_t)run->takes_place;
        struct nsp_code_run *next = (struct nsp_code_run *)(direct | indirect);
        if (NSP_UNLIKELY(!next || next->count > room ||
                         outcomes + run->takes_outcome > outcome_count ||
                         places + run->takes_place > place_count))
            break;
        outcomes += run->takes_outcome;
        places += run->takes_place;
        room -= next->count;
        walker->runs[count] = run = next;
    }
    walker->last = run;
    walker->outcomes_taken = outcomes;
    walker->places_taken = places;
    *left = room;
    return count;
}

/* Takes up to `most` instructions. */
static void take_runs(struct nsp_walker *walker, uint64_t most, struct nsp_leg *leg)
{
    size_t count = 0;
    uint64_t left = most;
    unsigned width = walker->piece.width;
    while (left && count < NSP_MOST_LEG_RUNS) {
        struct nsp_code_run *run = follow(walker, walker->last);
        if (!run)
            break;
        if (run->count > left)
            run = nsp_run_cache_prefix(walker->cache, run, left);
        left -= run->count;
        walker->runs[count++] = walker->last = run;
        count = width == 2 ? follow_known(walker, count, &left, 2)
                           : follow_known(walker, count, &left, width);
    }
    leg->runs = walker->runs;
    leg->run_count = count;
    leg->instructions = most - left;
}

bool nsp_walker_next(struct nsp_walker *walker, struct nsp_leg *leg)
{
    const struct nsp_stored_piece *piece = &walker->piece;
    const struct nsp_note *note =
        walker->notes_taken < piece->note_count ? &piece->notes[walker->notes_taken] : NULL;
    uint64_t done = walker->point.instructions - piece->start.instructions;
    uint64_t most = (note ? note->after : piece->instructions) - done;
    *leg = (struct nsp_leg){.start = walker->point};
    if (!most) {
        if (note)
            nsp_flow_point_pass(&walker->point, note);
        walker->notes_taken += note != NULL;
        leg->note = note;
        return note;
    }
    if (!walker->damage)
        take_runs(walker, most, leg);
    if (!leg->run_count) {
        leg->damage = walker->damage;
        leg->instructions = most;
    }
    walker->point.items += leg->instructions;
    walker->point.instructions += leg->instructions;
    return true;
}
