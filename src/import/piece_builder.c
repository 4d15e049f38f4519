#include "import/piece_builder.h"

#define MOST_NOTES (1U << 16)

void nsp_builder_flush(struct nsp_piece_builder *builder)
{
    size_t outcome_count = builder->outcomes.count * 64 + builder->word_bits;
    NSP_PUSH(&builder->outcomes, builder->word);
    nsp_track_add_piece(builder->track, &(struct nsp_piece){.instructions = builder->instructions,
                                                            .outcomes = builder->outcomes.items,
                                                            .outcome_count = outcome_count,
                                                            .places = builder->places.items,
                                                            .place_count = builder->places.count,
                                                            .notes = builder->notes.items,
                                                            .note_count = builder->notes.count});
    builder->total_instructions += builder->instructions;
    builder->ends_with_gap = nsp_builder_ends_with_gap(builder);
    builder->instructions = builder->word = builder->word_bits = 0;
    builder->outcomes.count = builder->places.count = builder->notes.count = 0;
    nsp_builder_break(builder);
}

void nsp_builder_release(struct nsp_piece_builder *builder)
{
    nsp_builder_flush(builder);
    NSP_RELEASE(&builder->outcomes);
    NSP_RELEASE(&builder->places);
    NSP_RELEASE(&builder->notes);
}

void nsp_builder_note(struct nsp_piece_builder *builder, enum nsp_note_kind kind, uint64_t value)
{
    NSP_PUSH(&builder->notes, {.after = builder->instructions, .value = value, .kind = kind});
    if (builder->notes.count == MOST_NOTES)
        nsp_builder_flush(builder);
}

void nsp_builder_time(struct nsp_piece_builder *builder, int64_t tick)
{
    if (tick <= builder->tick)
        return;
    builder->tick = tick;
    /* A context switch may be older than all that the processor's ring still held. */
    nsp_builder_note(builder, NSP_NOTE_TIME, (uint64_t)NSP_MAX(tick, 0));
}

void nsp_builder_stop_time(struct nsp_piece_builder *builder)
{
    const struct nsp_note *last = builder->notes.count ? &NSP_LAST(&builder->notes) : NULL;
    if (builder->tick >= 0 &&
        !(last && last->kind == NSP_NOTE_TIME && last->after == builder->instructions))
        nsp_builder_note(builder, NSP_NOTE_TIME, (uint64_t)builder->tick);
}

void nsp_builder_gap(struct nsp_piece_builder *builder, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    NSP_AUTO_FREE char *text = nsp_vformat(format, args);
    va_end(args);
    NSP_PUSH(&builder->notes, {.after = builder->instructions, .kind = NSP_NOTE_GAP, .text = text});
    nsp_builder_flush(builder);
    builder->ends_with_gap = true;
    builder->gaps++;
}
