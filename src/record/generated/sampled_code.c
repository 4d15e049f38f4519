#include "record/generated/sampled_code.h"

#include "jit/names.h"

/* Stretches grow with the process's age, so that a long run has few more than a short one. */
#define SHORTEST_STRETCH_NS 10000000
#define STRETCHES_IN_LIFE 32

struct nsp_open_frame {
    uint64_t address;
    uint64_t first_ns, last_ns; /* Of its samples. */
    const struct nsp_jit_code *guess;
    uint32_t frame;
};

struct piece {
    const struct nsp_jit_code *code;
    uint32_t number;       /* The writer's; 0 if it has no bytes. */
    struct nsp_map frames; /* By offset. */
};

struct levels {
    struct NSP_VECTOR(struct nsp_frame_level) all;
    struct nsp_strings texts;
};

static void levels_deinit(struct levels *levels)
{
    NSP_RELEASE(&levels->all);
    nsp_strings_release(&levels->texts);
}

static const char *keep(struct levels *levels, char *text)
{
    NSP_PUSH(&levels->texts, text);
    return text;
}

static void add_level(struct levels *levels, const struct nsp_jit_function *function,
                      struct nsp_jit_position at)
{
    const char *defined_in = keep(levels, nsp_jit_shown_file(function->declared.file));
    NSP_PUSH(&levels->all,
             {.symbol = keep(levels, nsp_jit_shown_name(function)),
              .file = at.file ? keep(levels, nsp_jit_shown_file(at.file)) : defined_in,
              .line = at.line,
              .defined_in = defined_in,
              .defined_at = function->declared.line});
}

static void describe(struct nsp_sample_writer *writer, uint32_t frame,
                     const struct nsp_jit_code *code, uint32_t number, uint64_t offset)
{
    NSP_CLEANUP(levels_deinit) struct levels levels = {0};
    const struct nsp_jit_line *line = nsp_jit_line_at(code, offset);
    struct nsp_jit_position at = line               ? line->at
                                 : code->line_count ? code->function.declared
                                                    : (struct nsp_jit_position){0};
    for (uint32_t index = line ? line->frame : NSP_JIT_NO_FRAME; index != NSP_JIT_NO_FRAME;) {
        const struct nsp_jit_frame *inlined = &code->frames[index];
        add_level(&levels, &inlined->function, at);
        at = inlined->call;
        index = inlined->parent;
    }
    add_level(&levels, &code->function, at);
    bool is_bytecode = code->kind == NSP_JIT_PYTHON;
    nsp_samples_describe(
        writer, frame,
        &(struct nsp_frame_description){
            .kind = is_bytecode ? NSP_FRAME_INTERPRETED : NSP_FRAME_GENERATED,
            .module = nsp_samples_module(writer, nsp_jit_module_name(code->kind), NULL),
            .address = is_bytecode ? 0 : code->address + offset,
            .code = number,
            .levels = levels.all.items,
            .level_count = levels.all.count});
}

/* A copy of an interpreter's entry says nothing of the function that it stands for. */
static bool is_worth_showing(const struct nsp_jit_code *code)
{
    return code->bytes && code->kind != NSP_JIT_JS_INTERPRETED && code->kind != NSP_JIT_PYTHON;
}

static struct piece *piece_of(struct nsp_sampled_code *sampled, struct nsp_sample_writer *writer,
                              const struct nsp_jit_code *code)
{
    struct piece *piece = nsp_map_get_pointer(&sampled->pieces, (uintptr_t)code);
    if (piece)
        return piece;
    piece = nsp_alloc(1, sizeof *piece);
    piece->code = code;
    if (is_worth_showing(code))
        piece->number = nsp_samples_add_code(writer, code->address, code->size);
    nsp_map_put(&sampled->pieces, (uintptr_t)code, (uintptr_t)piece);
    return piece;
}

uint32_t nsp_sampled_code_frame(struct nsp_sampled_code *sampled, struct nsp_sample_writer *writer,
                                struct nsp_jit_hit hit)
{
    struct piece *piece = piece_of(sampled, writer, hit.code);
    uint32_t frame = (uint32_t)nsp_map_get(&piece->frames, hit.offset);
    if (!frame) {
        frame = nsp_samples_add_frame(writer);
        nsp_map_put(&piece->frames, hit.offset, frame);
        describe(writer, frame, hit.code, piece->number, hit.offset);
    }
    return frame;
}

static void describe_open(struct nsp_sampled_code *sampled, struct nsp_sample_writer *writer,
                          uint32_t frame, struct nsp_jit_hit hit)
{
    if (hit.code)
        describe(writer, frame, hit.code, piece_of(sampled, writer, hit.code)->number, hit.offset);
    else
        nsp_samples_describe(
            writer, frame,
            &(struct nsp_frame_description){.module = nsp_samples_module(writer, "[anon]", NULL)});
}

uint32_t nsp_sampled_code_open_frame(struct nsp_sampled_code *sampled,
                                     struct nsp_sample_writer *writer, struct nsp_jit_hit guess,
                                     uint64_t address, uint64_t ns, bool may_change)
{
    if (!sampled->stretch_end)
        sampled->first_ns = ns;
    if (ns >= sampled->stretch_end) {
        sampled->stretch_start = ns;
        sampled->stretch_end =
            ns + NSP_MAX(SHORTEST_STRETCH_NS, (ns - sampled->first_ns) / STRETCHES_IN_LIFE);
    }
    uint64_t index = nsp_map_get(&sampled->latest_open, address);
    struct nsp_open_frame *open = index ? &sampled->open.items[index - 1] : NULL;
    if (open && open->guess == guess.code &&
        (!may_change || open->first_ns >= sampled->stretch_start)) {
        open->last_ns = NSP_MAX(open->last_ns, ns);
        return open->frame;
    }
    uint32_t frame = nsp_samples_add_frame(writer);
    NSP_PUSH(&sampled->open, {address, ns, ns, guess.code, frame});
    nsp_map_put(&sampled->latest_open, address, sampled->open.count);
    describe_open(sampled, writer, frame, guess);
    return frame;
}

static void close_frames(struct nsp_sampled_code *sampled, struct nsp_sample_writer *writer,
                         struct nsp_generator *generator)
{
    NSP_EACH (open, &sampled->open) {
        uint64_t middle = open->first_ns + (open->last_ns - open->first_ns) / 2;
        struct nsp_jit_hit hit = nsp_generator_find(generator, open->address, middle);
        if (!hit.code)
            continue;
        nsp_generator_find_inlining(generator, hit.code);
        if (hit.code != open->guess || hit.code->frame_count)
            describe_open(sampled, writer, open->frame, hit);
    }
    NSP_RELEASE(&sampled->open);
    nsp_map_deinit(&sampled->latest_open);
}

static void finish_piece(struct piece *piece, struct nsp_sample_writer *writer,
                         struct nsp_generator *generator, struct nsp_kept_code *kept)
{
    nsp_generator_find_inlining(generator, piece->code);
    NSP_EACH_ENTRY (entry, &piece->frames)
        if (piece->code->frame_count)
            describe(writer, (uint32_t)entry->value, piece->code, piece->number, entry->key);
    nsp_map_deinit(&piece->frames);
    if (!piece->number)
        return;
    if (!kept->copies)
        kept->copies = nsp_jit_map_create();
    nsp_jit_map_load(kept->copies, 0, piece->code);
    NSP_PUSH(&kept->numbers, piece->number);
}

void nsp_sampled_code_finish(struct nsp_sampled_code *sampled, struct nsp_sample_writer *writer,
                             struct nsp_generator *generator, struct nsp_kept_code *kept)
{
    close_frames(sampled, writer, generator);
    NSP_EACH_ENTRY (entry, &sampled->pieces)
        finish_piece(nsp_entry_pointer(entry), writer, generator, kept);
    nsp_map_free_values(&sampled->pieces);
}

void nsp_kept_code_finish(struct nsp_kept_code *kept, struct nsp_sample_writer *writer)
{
    for (size_t i = 0; i < kept->numbers.count; i++) {
        const struct nsp_jit_code *code = nsp_jit_map_code(kept->copies, i);
        uint32_t number = kept->numbers.items[i];
        if (!nsp_samples_wants_code(writer, number))
            continue;
        nsp_samples_put_code(writer, number, code->bytes);
        describe(writer, nsp_samples_add_frame(writer), code, number, 0);
        for (size_t line = 0; line < code->line_count; line++)
            if (code->lines[line].offset && code->lines[line].offset < code->size)
                describe(writer, nsp_samples_add_frame(writer), code, number,
                         code->lines[line].offset);
    }
    nsp_jit_map_destroy(kept->copies);
    kept->copies = NULL;
    NSP_RELEASE(&kept->numbers);
}
