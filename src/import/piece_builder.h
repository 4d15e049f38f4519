/* Gathers the runs of one thread into pieces. */
#pragma once

#include "import/pt_runs.h"

#define NSP_NO_TICK INT64_MIN
#define NSP_BUILDER_INSTRUCTIONS (1U << 20)

/* Start with the first two set, and `tick` NSP_NO_TICK. */
struct nsp_piece_builder {
    struct nsp_recording *recording;
    struct nsp_track *track;
    int64_t tick; /* The latest. */
    uint64_t total_instructions, gaps;
    bool ends_with_gap; /* Of the pieces so far; see nsp_builder_ends_with_gap. */

    /* Where a reader of the piece goes next: to an address in an object, or to the next place. With
     * neither, it cannot go on. */
    const struct nsp_pt_run_object *object;
    uint64_t address;
    bool takes_place;

    uint64_t instructions;
    struct NSP_VECTOR(uint64_t) outcomes; /* The whole words. */
    uint64_t word;
    unsigned word_bits;
    struct NSP_VECTOR(uint32_t) places;
    struct NSP_VECTOR(struct nsp_note) notes;
};

/* Hands over the piece so far. */
void nsp_builder_flush(struct nsp_piece_builder *builder);

/* Also frees its buffers. It can still be used. */
void nsp_builder_release(struct nsp_piece_builder *builder);

/* Comes before the run's instructions are counted in `instructions`. */
static inline void nsp_builder_enter(struct nsp_piece_builder *builder, struct nsp_pt_run *run)
{
    bool room = builder->instructions < NSP_BUILDER_INSTRUCTIONS;
    if (NSP_LIKELY(builder->object == run->object && builder->address == run->start && room))
        return;
    if (NSP_UNLIKELY(builder->instructions && (!builder->takes_place || !room)))
        nsp_builder_flush(builder);
    if (NSP_UNLIKELY(!run->place))
        run->place =
            1 + nsp_recording_add_place(builder->recording, run->object->number, run->start);
    NSP_PUSH(&builder->places, run->place - 1);
}

static inline void nsp_builder_put_outcome(struct nsp_piece_builder *builder, bool taken)
{
    builder->word |= (uint64_t)taken << builder->word_bits;
    if (++builder->word_bits < 64)
        return;
    NSP_PUSH(&builder->outcomes, builder->word);
    builder->word = builder->word_bits = 0;
}

/* One of these three follows the instructions: the last says nothing of what comes next; or the
 * code leads to `address`; or the run's own last instruction, with its outcome, does. */
static inline void nsp_builder_break(struct nsp_piece_builder *builder)
{
    builder->object = NULL;
    builder->takes_place = false;
}

static inline void nsp_builder_expect(struct nsp_piece_builder *builder,
                                      const struct nsp_pt_run_object *object, uint64_t address)
{
    builder->takes_place = address < object->start || address >= object->end;
    builder->object = builder->takes_place ? NULL : object;
    builder->address = address;
}

static inline void nsp_builder_leave(struct nsp_piece_builder *builder,
                                     const struct nsp_pt_run *run, bool taken)
{
    nsp_builder_expect(builder, run->object, taken ? run->target : run->end);
    if (run->takes_place) {
        builder->object = NULL;
        builder->takes_place = true;
    }
}

void nsp_builder_note(struct nsp_piece_builder *builder, enum nsp_note_kind kind, uint64_t value);

/* In TSC ticks since the trace's start. One that is not later than the last is dropped. */
void nsp_builder_time(struct nsp_piece_builder *builder, int64_t tick);

/* Says that the latest time still holds, so that the wait that follows is not spread over the
 * instructions before it. */
void nsp_builder_stop_time(struct nsp_piece_builder *builder);

void nsp_builder_gap(struct nsp_piece_builder *builder, const char *format, ...) NSP_PRINTF(2, 3);

/* Whether no instruction has come since the last gap. */
static inline bool nsp_builder_ends_with_gap(const struct nsp_piece_builder *builder)
{
    return builder->ends_with_gap && !builder->instructions;
}
