/* Random code, random ways through it, and the items that they must read as. No decoder is asked:
 * each instruction is made together with what it does. */
#pragma once

#include "analysis/recording/recording_instructions.h"
#include "recordings.h"

#define FLOW_OBJECTS 3
#define FLOW_BASE 0x400000U
#define FLOW_SLOT 6 /* Bytes of every instruction, prefixes included. */
#define FLOW_INSTRUCTION UINT32_MAX
#define FLOW_GAP_TEXT "made up"

enum flow_form {
    FORM_PLAIN,
    FORM_BRANCH,
    FORM_JUMP,
    FORM_CALL,
    FORM_RETURN,
    FORM_SYSCALL,
    FORMS
};

struct flow_line {
    enum flow_form form;
    int32_t target; /* A line, perhaps outside the object. */
    uint32_t place; /* Plus 1, once it has one. */
};

struct flow_item {
    uint32_t kind;  /* A note's, or FLOW_INSTRUCTION. */
    uint64_t value; /* A note's, or the address. */
};
struct flow_items NSP_VECTOR(struct flow_item);

/* The objects all lie at one address, as generated code may. */
struct flow_program {
    struct nsp_recording *recording;
    uint64_t seed, step;
    int32_t length;
    struct flow_line *lines[FLOW_OBJECTS];
};

static inline void flow_assemble(const struct flow_line *line, int32_t at, uint8_t *out)
{
    static const uint8_t forms[FORMS][FLOW_SLOT] = {
        [FORM_PLAIN] = {0x81, 0xc3, 1, 0, 0, 0}, /* add $1, %ebx */
        [FORM_BRANCH] = {0x0f, 0x85},
        [FORM_JUMP] = {0x2e, 0xe9},
        [FORM_CALL] = {0x2e, 0xe8},
        [FORM_RETURN] = {0x2e, 0x2e, 0x2e, 0x2e, 0x2e, 0xc3},
        [FORM_SYSCALL] = {0x2e, 0x2e, 0x2e, 0x2e, 0x0f, 0x05},
    };
    memcpy(out, forms[line->form], FLOW_SLOT);
    int32_t distance = (line->target - at - 1) * FLOW_SLOT;
    if (line->form >= FORM_BRANCH && line->form <= FORM_CALL)
        memcpy(out + 2, &distance, sizeof distance);
}

/* Adds each object's bytes in overlapping parts, from the last to the first. */
static inline struct flow_program flow_begin(struct nsp_recording_options options, int32_t length,
                                             uint64_t seed)
{
    struct flow_program program = {start_recording(options, 0, 0), seed, 0, length, {0}};
    for (uint32_t object = 0; object < FLOW_OBJECTS; object++) {
        struct flow_line *lines = program.lines[object] = nsp_alloc(length, sizeof *lines);
        NSP_AUTO_FREE uint8_t *bytes = nsp_alloc(length, FLOW_SLOT);
        for (int32_t i = 0; i < length; i++) {
            uint64_t form = test_random(&program.seed) % (object ? 2 * FORMS : 300);
            lines[i].form = form < FORMS ? (enum flow_form)form : FORM_PLAIN;
            lines[i].target = (int32_t)(test_random(&program.seed) % (length + 8)) - 4;
            flow_assemble(&lines[i], i, bytes + (size_t)i * FLOW_SLOT);
        }
        nsp_recording_add_code(program.recording,
                               (struct nsp_code_object){FLOW_BASE, FLOW_BASE + length * FLOW_SLOT,
                                                        object ? 0 : NSP_NO_MODULE, FLOW_BASE});
        for (int32_t i = (length - 1) / 7 * 7; i >= 0; i -= 7)
            nsp_recording_add_bytes(program.recording, object, FLOW_BASE + i * FLOW_SLOT,
                                    bytes + (size_t)i * FLOW_SLOT,
                                    (size_t)NSP_MIN(length - i, 7 + i % 3) * FLOW_SLOT);
    }
    return program;
}

struct flow_walk {
    struct flow_program *program;
    uint32_t object;
    int32_t at;
    size_t outcome_count;
    struct NSP_VECTOR(uint64_t) outcomes;
    struct NSP_VECTOR(uint32_t) places;
    struct NSP_VECTOR(struct nsp_note) notes;
};

static inline void flow_go_anywhere(struct flow_walk *walk)
{
    struct flow_program *program = walk->program;
    walk->object = test_random(&program->seed) % FLOW_OBJECTS;
    walk->at = (int32_t)(test_random(&program->seed) % program->length);
    uint32_t *place = &program->lines[walk->object][walk->at].place;
    if (!*place)
        *place = 1 + nsp_recording_add_place(program->recording, walk->object,
                                             FLOW_BASE + walk->at * FLOW_SLOT);
    NSP_PUSH(&walk->places, *place - 1);
}

static inline void flow_advance(struct flow_walk *walk)
{
    const struct flow_line *line = &walk->program->lines[walk->object][walk->at];
    bool taken = line->form != FORM_PLAIN;
    if (line->form == FORM_BRANCH) {
        taken = test_random(&walk->program->seed) % 2;
        if (walk->outcome_count % 64 == 0)
            NSP_PUSH(&walk->outcomes, 0);
        NSP_LAST(&walk->outcomes) |= (uint64_t)taken << walk->outcome_count++ % 64;
    }
    walk->at = taken ? line->target : walk->at + 1;
    if (line->form >= FORM_RETURN || walk->at < 0 || walk->at >= walk->program->length)
        flow_go_anywhere(walk);
}

static inline void flow_add_notes(struct flow_walk *walk, uint64_t after, struct flow_items *items)
{
    struct flow_program *program = walk->program;
    while (test_random(&program->seed) % 40 == 0) {
        uint32_t kind = test_random(&program->seed) % (NSP_NOTE_HELD + 3);
        struct nsp_note note = {after, test_random(&program->seed) % 100,
                                kind > NSP_NOTE_HELD ? NSP_NOTE_TIME : kind, FLOW_GAP_TEXT};
        if (note.kind == NSP_NOTE_TIME)
            note.value = program->step += note.value;
        NSP_PUSH(&walk->notes, note);
        if (note.kind != NSP_NOTE_HELD)
            NSP_PUSH(items, {note.kind, note.kind == NSP_NOTE_GAP ? 0 : note.value});
    }
}

static inline void flow_add_piece(struct flow_program *program, struct nsp_track *track,
                                  uint64_t instructions, struct flow_items *items)
{
    struct flow_walk walk = {.program = program};
    if (instructions)
        flow_go_anywhere(&walk);
    for (uint64_t i = 0; i < instructions; i++) {
        flow_add_notes(&walk, i, items);
        NSP_PUSH(items, {FLOW_INSTRUCTION, FLOW_BASE + walk.at * FLOW_SLOT});
        if (i + 1 < instructions || test_random(&program->seed) % 2)
            flow_advance(&walk);
    }
    flow_add_notes(&walk, instructions, items);
    nsp_track_add_piece(track,
                        &(struct nsp_piece){instructions, walk.outcomes.items, walk.outcome_count,
                                            walk.places.items, walk.places.count, walk.notes.items,
                                            walk.notes.count});
    NSP_RELEASE(&walk.outcomes);
    NSP_RELEASE(&walk.places);
    NSP_RELEASE(&walk.notes);
}

/* Gives each list a track, with its index as the tid, and ends the chunks now and then. */
static inline void flow_run_threads(struct flow_program *program, struct flow_items *threads,
                                    size_t count, size_t pieces, uint64_t longest)
{
    NSP_AUTO_FREE struct nsp_track **tracks = (struct nsp_track **)nsp_alloc(count, sizeof(void *));
    for (size_t i = 0; i < count; i++)
        tracks[i] = nsp_track_begin(program->recording, 1, (uint32_t)i, "worker", 0);
    for (size_t i = 0; i < pieces; i++) {
        size_t thread = i < count ? i : test_random(&program->seed) % count;
        uint64_t size = test_random(&program->seed) % (i % 3 ? longest : 4) + (i < count);
        flow_add_piece(program, tracks[thread], size, &threads[thread]);
        if (test_random(&program->seed) % 8 == 0)
            nsp_recording_anchor(program->recording, 0, 0);
    }
    APPEND(tracks[0], {5, 0, NSP_EVENT_PAUSE}); /* A recorder's threads have timelines too. */
    for (size_t i = 0; i < count; i++)
        nsp_track_end(tracks[i], NULL);
}

static inline struct nsp_recording_totals flow_end(struct flow_program *program)
{
    for (size_t i = 0; i < FLOW_OBJECTS; i++)
        free(program->lines[i]);
    return finish_recording(program->recording);
}
