/* What leads out of a block: to another, to the tables of doors, or to the runtime. */
#include <linux/rseq.h>

#include "translate/writer.h"

enum {
    FETCH_SIZE = 16 /* A processor may fetch the two sides of such a boundary apart. */
};

void nsp_align_branch(struct nsp_batch *batch, uint64_t target, size_t opcode_size)
{
    static const uint8_t nops[][3] = {{0x90}, {0x66, 0x90}, {0x0f, 0x1f, 0}};
    size_t room = FETCH_SIZE - (nsp_batch_offset(batch) + opcode_size) % FETCH_SIZE;
    if (room < sizeof(int32_t) && !nsp_map_get(&batch->chosen, target) &&
        !nsp_entrance(batch->object, target, NSP_NO_DOOR))
        nsp_put_bytes(&batch->code.bytes, nops[room - 1], room);
}

void nsp_write_slot(struct nsp_batch *batch, enum nsp_door_kind kind)
{
    uint64_t table = kind == NSP_DOOR_CALL ? NSP_IN_CACHE(call_doors) : NSP_IN_CACHE(jump_doors);
    nsp_write_constant(batch, NSP_RCX_NUMBER, (batch->space->cache + table) / sizeof(uint64_t));
    NSP_EMIT(&batch->code, 0x66, 0x89, 0xc1); /* mov %ax, %cx */
}

void nsp_write_arrival(struct nsp_batch *batch, uint64_t address)
{
    nsp_write_row(batch, address, NSP_BETWEEN_BLOCKS);
    nsp_write_spills(batch, NSP_SCRATCH_SPILLED);
    nsp_write_row(batch, address, NSP_ARRIVING);
    nsp_write_constant(batch, NSP_RAX_NUMBER, address);
}

void nsp_write_far_jump(struct nsp_batch *batch, uint64_t target)
{
    nsp_write_arrival(batch, target);
    nsp_write_slot(batch, NSP_DOOR_JUMP);
    NSP_EMIT(&batch->code, 0xff, 0x24, 0xcd, 0, 0, 0, 0); /* jmp *(,%rcx,8) */
}

void nsp_write_jump(struct nsp_batch *batch, uint64_t target)
{
    if (!nsp_object_holds(batch->object, target)) {
        nsp_write_far_jump(batch, target);
        return;
    }
    nsp_write_row(batch, target, NSP_BETWEEN_BLOCKS);
    nsp_align_branch(batch, target, 1);
    NSP_EMIT(&batch->code, NSP_OPCODE_JUMP);
    nsp_write_aside_field(batch, NSP_ASIDE_BRANCH, target);
}

static void write_visit(struct nsp_batch *batch, uint32_t reason)
{
    nsp_write_constant(batch, NSP_RCX_NUMBER, reason);
    nsp_write_jump_to(batch, batch->space->routines.visit);
}

/* The function is called as any is, so the flags are dead. */
void nsp_write_loader_visit(struct nsp_batch *batch, uint64_t address)
{
    struct nsp_code *code = &batch->code;
    NSP_EMIT(code, 0x65, 0xd0, 0x2c, 0x25); /* shrb told_loader */
    nsp_put_fixed(&code->bytes, NSP_CACHE_TOLD_LOADER, 4);
    NSP_EMIT(code, 0x0f, 0x82, 0, 0, 0, 0); /* jc 1f */
    uint32_t field = nsp_code_size(code) - 4;
    nsp_write_arrival(batch, address);
    write_visit(batch, NSP_VISIT_LOADER);
    nsp_code_aim(code, field, nsp_code_size(code)); /* 1: */
    nsp_write_row(batch, address, NSP_BETWEEN_BLOCKS);
}

static void aim_here(struct nsp_batch *batch, uint32_t field)
{
    nsp_code_aim(&batch->code, field, nsp_code_size(&batch->code));
}

static void write_link(struct nsp_batch *batch, struct nsp_aside aside)
{
    struct nsp_space *space = batch->space;
    struct nsp_object *object = batch->object;
    enum nsp_door_kind kind = aside.kind == NSP_ASIDE_CALL ? NSP_DOOR_DIRECT : NSP_NO_DOOR;
    if (!nsp_entrance(object, aside.address, kind) &&
        nsp_entrance(object, aside.address, NSP_NO_DOOR)) {
        nsp_write_door(batch, aside.address, kind);
        nsp_write_jump(batch, aside.address);
    }
    uint32_t offset = nsp_entrance(object, aside.address, kind);
    nsp_code_aim(&batch->code, aside.field,
                 (offset ? offset : nsp_batch_offset(batch)) - space->used);
    if (offset)
        return;
    if (!nsp_object_holds(object, aside.address)) {
        nsp_write_far_jump(batch, aside.address);
        return;
    }
    uint64_t key = nsp_entrance_key(aside.address, kind);
    NSP_PUSH(&space->links,
             {space->used + aside.field, (uint32_t)nsp_map_get(&object->waiting, key)});
    nsp_map_put(&object->waiting, key, space->links.count);
    if (kind == NSP_DOOR_DIRECT) {
        nsp_write_row(batch, aside.address, NSP_BETWEEN_BLOCKS | NSP_ROW_PUSHED);
        nsp_emit_move_stack(&batch->code, 8);
    }
    nsp_write_arrival(batch, aside.address);
    write_visit(batch, NSP_VISIT_UNLINKED);
}

static void write_tick(struct nsp_batch *batch, struct nsp_aside aside)
{
    aim_here(batch, aside.field);
    nsp_write_arrival(batch, aside.address);
    NSP_EMIT(&batch->code, 0x48, 0x8d, 0x0d, NSP_JUMP_SIZE, 0, 0, 0); /* lea 1f(%rip), %rcx */
    nsp_write_jump_to(batch, batch->space->routines.tick);
    nsp_write_reloads(batch, NSP_SCRATCH_SPILLED); /* 1: */
    nsp_write_jump_to(batch, batch->space->used + aside.field + sizeof(int32_t));
}

static void write_stale(struct nsp_batch *batch, struct nsp_aside aside,
                        const struct nsp_aside *before, uint32_t *last)
{
    if (before && before->kind == NSP_ASIDE_STALE && before->address == aside.address) {
        nsp_code_aim(&batch->code, aside.field, *last);
        return;
    }
    *last = nsp_code_size(&batch->code);
    aim_here(batch, aside.field);
    nsp_write_row(batch, aside.address, NSP_ARRIVING | NSP_ROW_STATUS_IN_SLOT);
    NSP_EMIT(&batch->code, NSP_RESTORE_STATUS);
    nsp_write_constant(batch, NSP_RAX_NUMBER, aside.address);
    write_visit(batch, NSP_VISIT_STALE);
}

static void align_data(struct nsp_batch *batch, size_t size)
{
    while (nsp_batch_offset(batch) % size)
        NSP_EMIT(&batch->code, NSP_OPCODE_INT3);
}

/* The description of a sequence that holds only the last instruction of the program's, and the way
 * to the program's abort handler. That instruction's block is taken back out of the log. */
static void write_sequence(struct nsp_batch *batch, struct nsp_aside aside)
{
    struct nsp_code *code = &batch->code;
    const struct nsp_sequence *sequence =
        nsp_map_get_pointer(&batch->object->sequences, aside.address);
    uint64_t base = batch->space->cache + batch->space->used;
    align_data(batch, sizeof(struct rseq_cs));
    aim_here(batch, aside.field);
    struct rseq_cs description = {.start_ip = base + aside.start,
                                  .post_commit_offset = aside.end - aside.start,
                                  .abort_ip = base + nsp_code_size(code) + sizeof description +
                                              sizeof sequence->signature};
    nsp_put_bytes(&code->bytes, &description, sizeof description);
    nsp_put_fixed(&code->bytes, sequence->signature, sizeof sequence->signature);
    aim_here(batch, aside.abort_field);
    nsp_write_row(batch, sequence->abort, aside.state);
    nsp_write_reloads(batch, aside.state & ~(uint32_t)NSP_BETWEEN_BLOCKS);
    if (aside.state & NSP_ROW_CURSOR_IN_SLOT) {
        nsp_write_spills(batch, 1 << NSP_CURSOR_NUMBER);
        nsp_write_load(batch, NSP_CURSOR_NUMBER, NSP_CACHE_CURSOR);
    }
    nsp_write_row(batch, sequence->abort, NSP_BETWEEN_BLOCKS | NSP_ROW_UNLOG);
    NSP_EMIT(code, 0x41, 0xc6, 0x43, 0xff, 0); /* movb $0, -1(%r11) */
    NSP_EMIT(code, 0x4d, 0x8d, 0x5b, 0xff);    /* lea -1(%r11), %r11 */
    nsp_write_arrival(batch, sequence->abort);
    write_visit(batch, NSP_VISIT_FULL);
}

void nsp_write_asides(struct nsp_batch *batch)
{
    uint32_t last_stale = 0;
    for (size_t i = 0; i < batch->asides.count; i++) { /* They may add more. */
        struct nsp_aside aside = batch->asides.items[i];
        if (aside.kind == NSP_ASIDE_TICK) {
            write_tick(batch, aside);
        } else if (aside.kind == NSP_ASIDE_STALE) {
            write_stale(batch, aside, i ? &batch->asides.items[i - 1] : NULL, &last_stale);
        } else if (aside.kind == NSP_ASIDE_SEQUENCE) {
            write_sequence(batch, aside);
        } else if (aside.kind == NSP_ASIDE_CONSTANT) {
            align_data(batch, sizeof aside.address);
            aim_here(batch, aside.field);
            nsp_put_fixed(&batch->code.bytes, aside.address, sizeof aside.address);
        } else {
            write_link(batch, aside);
        }
    }
}
