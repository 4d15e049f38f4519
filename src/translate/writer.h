/* Writes one batch of translated code. batch.c chooses its blocks and their order, blocks.c writes
 * them, doors.c what leads into them, and exits.c what leads out. */
#pragma once

#include "translate/objects.h"
#include "x86/effects.h"
#include "x86/emit.h"

enum {
    NSP_RAX_NUMBER = 0,
    NSP_RCX_NUMBER = 1,
    NSP_CURSOR_NUMBER = 11,
    /* States of a row. */
    NSP_BETWEEN_BLOCKS = 1 << NSP_CURSOR_NUMBER,
    NSP_SCRATCH_SPILLED = 1 << NSP_RAX_NUMBER | 1 << NSP_RCX_NUMBER,
    NSP_ARRIVING = NSP_BETWEEN_BLOCKS | NSP_SCRATCH_SPILLED,
};

#define NSP_SAVE_STATUS 0x9f, 0x0f, 0x90, 0xc0 /* lahf; seto %al */
#define NSP_RESTORE_STATUS 0x04, 127, 0x9e     /* add $127, %al; sahf */

/* Code that seldom runs, and so comes after all of the batch's blocks. */
enum nsp_aside_kind {
    NSP_ASIDE_BRANCH, /* Nothing, if the target is translated by then. */
    NSP_ASIDE_CALL,
    NSP_ASIDE_TICK,
    NSP_ASIDE_STALE,
    NSP_ASIDE_CONSTANT, /* The address itself. */
    NSP_ASIDE_SEQUENCE,
};

struct nsp_aside {
    enum nsp_aside_kind kind;
    uint32_t field; /* The position of what is to be aimed at it. */
    uint64_t address;
    /* For a sequence: its positions, and the state that holds in between. */
    uint32_t start, end, abort_field, state;
};

struct nsp_batch {
    struct nsp_space *space;
    struct nsp_object *object;
    struct nsp_map chosen; /* The addresses at which its blocks start. */
    struct nsp_map passed; /* Those of all its instructions. */
    struct nsp_code code;  /* To stand at the offset `space->used`. */
    struct NSP_VECTOR(struct nsp_cache_row) rows;
    struct NSP_VECTOR(struct nsp_aside) asides;
    struct NSP_VECTOR(uint64_t) entrances; /* The keys of those that it adds. */
};

/* batch.c */

/* Makes sure of a jump door at `address` and, unless that is NSP_NO_DOOR, one of another kind. Adds
 * to the space's answer. */
struct nsp_error *nsp_batch_translate(struct nsp_space *space, struct nsp_object *object,
                                      uint64_t address, enum nsp_door_kind kind);

/* blocks.c */

/* Returns where control runs on to from the end of what it has written, or 0. */
uint64_t nsp_write_block(struct nsp_batch *batch, const struct nsp_line *lines,
                         const struct nsp_effects *effects, size_t count);

/* doors.c */

/* Control runs on from its end to `address`. */
void nsp_write_door(struct nsp_batch *batch, uint64_t address, enum nsp_door_kind kind);

/* Ticks if that is due. Comes between blocks. */
void nsp_write_check(struct nsp_batch *batch, uint64_t address);

/* exits.c */

/* Pads, so that a branch with this many bytes of opcode can be aimed anew while it runs. */
void nsp_align_branch(struct nsp_batch *batch, uint64_t target, size_t opcode_size);

void nsp_write_jump(struct nsp_batch *batch, uint64_t target);

/* From between blocks, by the table of jumps. */
void nsp_write_far_jump(struct nsp_batch *batch, uint64_t target);

/* Leaves in rcx the slot for rax in one of the tables, over 8. */
void nsp_write_slot(struct nsp_batch *batch, enum nsp_door_kind kind);

/* From between blocks, to where a routine expects the program's rip. */
void nsp_write_arrival(struct nsp_batch *batch, uint64_t address);

/* Stands in for the hook that the program's own code has at `address`. */
void nsp_write_loader_visit(struct nsp_batch *batch, uint64_t address);

void nsp_write_asides(struct nsp_batch *batch);

/* The rest are for all of them. */

static inline uint32_t nsp_batch_offset(const struct nsp_batch *batch)
{
    return batch->space->used + nsp_code_size(&batch->code);
}

/* Says what the program's state is in the code that follows. */
static inline void nsp_write_row(struct nsp_batch *batch, uint64_t address, uint32_t state)
{
    batch->rows.count -=
        batch->rows.count && NSP_LAST(&batch->rows).offset == nsp_batch_offset(batch);
    NSP_PUSH(&batch->rows, {nsp_batch_offset(batch), state, address});
}

static inline void nsp_add_entrance(struct nsp_batch *batch, uint64_t address,
                                    enum nsp_door_kind kind)
{
    nsp_map_put(&batch->object->entrances, nsp_entrance_key(address, kind),
                nsp_batch_offset(batch));
    NSP_PUSH(&batch->entrances, nsp_entrance_key(address, kind));
}

/* `opcode` on a register and a field of the thread's struct. */
static inline void nsp_write_on_thread(struct nsp_batch *batch, uint8_t opcode, unsigned reg,
                                       uint32_t field)
{
    NSP_EMIT(&batch->code, 0x65, reg < 8 ? 0x48 : 0x4c, opcode, (uint8_t)((reg & 7) << 3 | 4),
             0x25);
    nsp_put_fixed(&batch->code.bytes, field, 4);
}

static inline void nsp_write_store(struct nsp_batch *batch, unsigned reg, uint32_t field)
{
    nsp_write_on_thread(batch, 0x89, reg, field);
}

static inline void nsp_write_load(struct nsp_batch *batch, unsigned reg, uint32_t field)
{
    nsp_write_on_thread(batch, 0x8b, reg, field);
}

static inline void nsp_write_spills(struct nsp_batch *batch, uint32_t registers)
{
    for (registers &= UINT16_MAX; registers; registers &= registers - 1)
        nsp_write_store(batch, (unsigned)__builtin_ctz(registers),
                        8 * (uint32_t)__builtin_ctz(registers));
}

static inline void nsp_write_reloads(struct nsp_batch *batch, uint32_t registers)
{
    for (registers &= UINT16_MAX; registers; registers &= registers - 1)
        nsp_write_load(batch, (unsigned)__builtin_ctz(registers),
                       8 * (uint32_t)__builtin_ctz(registers));
}

/* Into one of the first eight registers. */
static inline void nsp_write_constant(struct nsp_batch *batch, unsigned reg, uint64_t value)
{
    if (value > UINT32_MAX)
        NSP_EMIT(&batch->code, 0x48);
    NSP_EMIT(&batch->code, (uint8_t)(0xb8 + reg));
    nsp_put_fixed(&batch->code.bytes, value, value > UINT32_MAX ? 8 : 4);
}

static inline void nsp_write_jump_to(struct nsp_batch *batch, uint32_t offset)
{
    nsp_code_aim(&batch->code, nsp_emit_jump(&batch->code), offset - batch->space->used);
}

/* Adds a field, and an aside for it. */
static inline void nsp_write_aside_field(struct nsp_batch *batch, enum nsp_aside_kind kind,
                                         uint64_t address)
{
    NSP_PUSH(&batch->asides,
             {.kind = kind, .field = nsp_code_size(&batch->code), .address = address});
    nsp_put_fixed(&batch->code.bytes, 0, 4);
}
