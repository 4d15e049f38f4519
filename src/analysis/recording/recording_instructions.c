#include "analysis/recording/recording_instructions.h"

#include <assert.h>

#include "analysis/recording/flight.h"
#include "analysis/recording/recording_state.h"
#include "trace/records.h"

#define CHUNK_ITEMS (8U << 20)
#define CHUNK_SIZE (1U << 20) /* Before it is packed. */

void nsp_recording_announce_instructions(struct nsp_recording *recording)
{
    if (!recording->code.announced)
        nsp_put_instructions(nsp_recording_records(recording), 0, false);
    recording->code.announced = true;
}

void nsp_recording_set_clock_origin(struct nsp_recording *recording, uint64_t tsc)
{
    nsp_put_instructions(nsp_recording_records(recording), tsc, true);
}

void nsp_recording_put_code(struct nsp_recording *recording, uint32_t type,
                            const struct nsp_block *blocks, size_t count)
{
    nsp_recording_write_records(recording); /* The modules and functions that it refers to. */
    if (recording->flight)
        nsp_flight_add_chunk(recording->flight, (struct nsp_chunk_entry){.type = type}, 0, blocks,
                             count);
    nsp_writer_put(recording->writer, (struct nsp_chunk_entry){.type = type}, blocks, count,
                   NSP_NO_LIMIT);
}

static void write_code(struct nsp_recording *recording)
{
    struct nsp_code_encoder *encoder = &recording->code.encoder;
    if (!nsp_code_encoder_size(encoder))
        return;
    struct nsp_block blocks[NSP_MAX_BLOCKS];
    nsp_recording_put_code(recording, NSP_CHUNK_CODE, blocks,
                           nsp_code_encoder_finish(encoder, blocks));
    nsp_code_encoder_deinit(encoder);
}

/* False if no more pieces will be kept. */
static bool wants_code(struct nsp_recording *recording)
{
    if (nsp_code_encoder_size(&recording->code.encoder) >= CHUNK_SIZE)
        write_code(recording);
    return recording->has_timeline;
}

uint32_t nsp_recording_add_code(struct nsp_recording *recording, struct nsp_code_object object)
{
    assert(object.module == NSP_NO_MODULE || object.module < recording->module_count);
    nsp_recording_announce_instructions(recording);
    if (wants_code(recording))
        nsp_code_put_object(&recording->code.encoder, object);
    NSP_PUSH(&recording->code.objects, object);
    return (uint32_t)recording->code.objects.count - 1;
}

uint32_t nsp_recording_add_place(struct nsp_recording *recording, uint32_t object, uint64_t address)
{
    assert(object < recording->code.objects.count);
    if (wants_code(recording))
        nsp_code_put_place(&recording->code.encoder, object, address);
    return recording->code.place_count++;
}

static struct nsp_code_coverage *coverage_of(struct nsp_recording *recording, uint32_t module)
{
    assert(module < recording->module_count);
    while (recording->code.modules.count <= module)
        NSP_PUSH(&recording->code.modules, {0});
    return &recording->code.modules.items[module];
}

void nsp_recording_add_bytes(struct nsp_recording *recording, uint32_t object, uint64_t address,
                             const uint8_t *bytes, size_t size)
{
    assert(object < recording->code.objects.count);
    if (!size || !wants_code(recording))
        return;
    nsp_code_put_bytes(&recording->code.encoder, object, address, bytes, size);
    const struct nsp_code_object *code = &recording->code.objects.items[object];
    if (code->module != NSP_NO_MODULE)
        recording->code.unnamed_bytes +=
            nsp_code_coverage_add(coverage_of(recording, code->module), address - code->bias, size);
}

struct nsp_code_extents nsp_recording_take_unnamed(struct nsp_recording *recording, uint32_t module)
{
    struct nsp_code_extents extents = nsp_code_coverage_take(coverage_of(recording, module));
    NSP_EACH (extent, &extents)
        recording->code.unnamed_bytes -= extent->end - extent->start;
    return extents;
}

uint32_t nsp_recording_find_function(struct nsp_recording *recording, uint32_t module,
                                     const char *symbol, uint64_t address, bool *added)
{
    struct nsp_map *functions = &coverage_of(recording, module)->functions;
    *added = !nsp_map_get(functions, address);
    if (*added)
        nsp_map_put(functions, address,
                    nsp_recording_add_function(recording, module, symbol, address, false) + 1);
    return (uint32_t)nsp_map_get(functions, address) - 1;
}

void nsp_recording_add_sources(struct nsp_recording *recording,
                               const struct nsp_source_encoder *sources)
{
    struct nsp_block blocks[NSP_MAX_BLOCKS];
    if (sources->spans.count)
        nsp_recording_put_code(recording, NSP_CHUNK_SOURCES, blocks,
                               nsp_source_encoder_finish(sources, blocks));
}

void nsp_recording_release_code(struct nsp_recording *recording)
{
    nsp_code_encoder_deinit(&recording->code.encoder);
    NSP_RELEASE(&recording->code.objects);
    NSP_EACH (module, &recording->code.modules)
        nsp_code_coverage_deinit(module);
    NSP_RELEASE(&recording->code.modules);
}

void nsp_track_write_pieces(struct nsp_track *track)
{
    struct nsp_recording *recording = track->recording;
    struct nsp_piece_encoder *encoder = &track->pieces;
    if (!encoder->pieces.count)
        return;
    write_code(recording);
    const struct nsp_trace_thread *facts = &track->thread.facts;
    encoder->head.track = facts->track;
    encoder->head.pid = facts->pid;
    encoder->head.tid = facts->tid;
    encoder->head.name = facts->name;
    struct nsp_block blocks[NSP_MAX_BLOCKS];
    size_t count = nsp_piece_encoder_finish(encoder, blocks);
    struct nsp_chunk_entry entry = {NSP_CHUNK_PIECES, facts->track, encoder->head.start.items, 0};
    if (recording->flight) {
        uint64_t start = encoder->head.start.step;
        entry.step = start == NSP_NOT_KNOWN ? facts->start_step : start;
        nsp_flight_add_chunk(recording->flight, entry, track->last_hook, blocks, count);
    } else {
        nsp_writer_put(recording->writer, entry, blocks, count, NSP_NO_LIMIT);
    }
    recording->buffered -= nsp_piece_encoder_size(encoder) + NSP_CHUNK_FRAMING;
    nsp_piece_encoder_clear(encoder);
}

static void tell_flight(struct nsp_track *track, const struct nsp_piece *piece)
{
    /* A thread that wakes and crashes at once has run next to nothing in the window's time. */
    const uint64_t least_lead_in = 100000;
    uint64_t instructions = track->pieces.head.end.instructions;
    if (instructions - track->next_lead_in.instructions >= least_lead_in) {
        track->lead_in = track->next_lead_in;
        track->next_lead_in =
            (struct nsp_flow_point){.instructions = instructions, .step = track->last_hook};
    }
    uint64_t held = 0;
    track->is_at_signal = nsp_piece_ends_at_signal(piece, track->is_at_signal);
    for (size_t i = 0; i < piece->note_count; i++)
        held += piece->notes[i].kind == NSP_NOTE_HELD ? piece->notes[i].value : 0;
    if (held)
        nsp_flight_add_hold(track->recording->flight, track->last_hook, held);
}

static void encode(struct nsp_track *track, const struct nsp_piece *piece)
{
    struct nsp_recording *recording = track->recording;
    struct nsp_piece_encoder *encoder = &track->pieces;
    unsigned width = nsp_place_width(recording->code.place_count);
    if (width != encoder->width || nsp_piece_encoder_size(encoder) >= CHUNK_SIZE ||
        encoder->head.end.items - encoder->head.start.items >= CHUNK_ITEMS)
        nsp_track_write_pieces(track);
    encoder->width = width;
    size_t before = nsp_piece_encoder_size(encoder);
    nsp_piece_encoder_add(encoder, piece);
    recording->buffered += nsp_piece_encoder_size(encoder) - before;
    recording->buffered += before ? 0 : NSP_CHUNK_FRAMING;
    if (encoder->head.end.step != NSP_NOT_KNOWN)
        track->last_hook = NSP_MAX(track->last_hook, encoder->head.end.step);
    recording->latest_hook = NSP_MAX(recording->latest_hook, track->last_hook);
    recording->latest_step = NSP_MAX(recording->latest_step, track->last_hook);
    if (recording->flight)
        tell_flight(track, piece);
}

void nsp_track_add_piece(struct nsp_track *track, const struct nsp_piece *piece)
{
    struct nsp_recording *recording = track->recording;
    if ((!piece->instructions && !piece->note_count) || nsp_recording_failed(recording))
        return;
    nsp_recording_announce_instructions(recording);
    if (recording->has_timeline)
        nsp_recording_make_room(recording);
    if (recording->has_timeline)
        encode(track, piece);
    else
        track->lost_pieces = true;
}

void nsp_track_end_pieces(struct nsp_track *track)
{
    static const struct nsp_note full = {
        .kind = NSP_NOTE_GAP, .text = "the trace reached its size limit (record --max-size)"};
    if (track->lost_pieces && track->pieces.head.end.items)
        encode(track, &(struct nsp_piece){.notes = &full, .note_count = 1});
    nsp_track_write_pieces(track);
    nsp_piece_encoder_release(&track->pieces);
}
