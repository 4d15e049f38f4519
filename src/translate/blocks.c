/* Writes a block: its log byte, a copy of each plain instruction, and what stands in for its last.
 */
#include "translate/writer.h"

enum {
    SPARE_REGISTERS = 1 << 2 | 1 << 3 | 1 << 5 | 1 << 6 | 1 << 7 /* rdx, rbx, rbp, rsi and rdi. */
};

struct block {
    struct nsp_batch *batch;
    uint64_t address; /* Of the instruction in hand. */
    uint32_t done;    /* Instructions before that. */
    uint32_t state;
};

static void set_state(struct block *block, uint32_t state)
{
    block->state = state;
    nsp_write_row(block->batch, block->address, state | block->done << NSP_ROW_DONE_SHIFT);
}

static void spill(struct block *block, uint32_t registers)
{
    nsp_write_spills(block->batch, registers);
    set_state(block, block->state | registers);
}

static void reload(struct block *block, uint32_t registers)
{
    nsp_write_reloads(block->batch, registers);
    set_state(block, block->state & ~registers);
}

/* Gives r11 to the program, or back to the log. */
static void lend_cursor(struct block *block, bool to_program)
{
    if (to_program == !!(block->state & NSP_ROW_CURSOR_IN_SLOT))
        return;
    nsp_write_store(block->batch, NSP_CURSOR_NUMBER,
                    to_program ? NSP_CACHE_CURSOR : 8 * NSP_CURSOR_NUMBER);
    nsp_write_load(block->batch, NSP_CURSOR_NUMBER,
                   to_program ? 8 * NSP_CURSOR_NUMBER : NSP_CACHE_CURSOR);
    set_state(block, block->state ^ (NSP_ROW_CURSOR_IN_SLOT | 1 << NSP_CURSOR_NUMBER));
}

/* Compares its bytes with those that were translated, by aligned reads, since the program may have
 * set the flag that checks alignment. */
static void write_verification(struct nsp_batch *batch, const uint8_t *bytes, uint64_t address,
                               size_t size)
{
    struct nsp_code *code = &batch->code;
    nsp_write_spills(batch, NSP_SCRATCH_SPILLED);
    nsp_write_row(batch, address, NSP_ARRIVING);
    NSP_EMIT(code, NSP_SAVE_STATUS);
    nsp_write_store(batch, NSP_RAX_NUMBER, NSP_CACHE_STATUS);
    nsp_write_row(batch, address, NSP_ARRIVING | NSP_ROW_STATUS_IN_SLOT);
    nsp_write_constant(batch, NSP_RCX_NUMBER, address);
    for (size_t at = 0, width = 0; at < size; at += width) {
        for (width = 4; (address + at) % width || at + width > size;)
            width /= 2;
        if (width == 2)
            NSP_EMIT(code, 0x66);
        NSP_EMIT(code, width == 1 ? 0x80 : 0x81, at < 128 ? 0x79 : 0xb9); /* cmp $, at(%rcx) */
        nsp_put_fixed(&code->bytes, at, at < 128 ? 1 : 4);
        nsp_put_bytes(&code->bytes, bytes + at, width);
        NSP_EMIT(code, 0x0f, 0x85); /* jne */
        nsp_write_aside_field(batch, NSP_ASIDE_STALE, address);
    }
    NSP_EMIT(code, NSP_RESTORE_STATUS);
    nsp_write_reloads(batch, NSP_SCRATCH_SPILLED);
    nsp_write_row(batch, address, NSP_BETWEEN_BLOCKS);
}

/* The kernel cannot abort a sequence at addresses that are not its own. But it clears the thread's
 * pointer to it at each preemption, so each instruction runs only if that is still set, in a
 * sequence of its own. */
static struct nsp_aside begin_commit(struct block *block, uint64_t end)
{
    struct nsp_batch *batch = block->batch;
    struct nsp_code *code = &batch->code;
    spill(block, NSP_SCRATCH_SPILLED);
    nsp_write_load(batch, NSP_RAX_NUMBER, NSP_CACHE_SEQUENCE);
    NSP_EMIT(code, 0x48, 0x8d, 0x0d, 0, 0, 0, 0); /* lea description(%rip), %rcx */
    struct nsp_aside aside = {NSP_ASIDE_SEQUENCE, nsp_code_size(code) - 4, end, 0, 0, 0,
                              block->state};
    NSP_EMIT(code, 0x48, 0x87, 0x08); /* xchg %rcx, (%rax) */
    aside.start = nsp_code_size(code);
    NSP_EMIT(code, 0xe3, 2, NSP_OPCODE_HOP, NSP_JUMP_SIZE); /* jrcxz 1f; jmp 2f; 1: jmp abort; 2: */
    aside.abort_field = nsp_emit_jump(code);
    reload(block, NSP_SCRATCH_SPILLED);
    return aside;
}

static bool is_within_reach(const struct nsp_batch *batch, uint64_t address)
{
    const uint64_t margin = 1 << 20;
    return address - (batch->space->cache + nsp_batch_offset(batch)) + INT32_MAX - margin <
           UINT32_MAX - 2 * margin;
}

static void write_copy(struct block *block, const struct nsp_line *line,
                       const struct nsp_effects *effects)
{
    struct nsp_batch *batch = block->batch;
    struct nsp_bytes *bytes = &batch->code.bytes;
    if (effects->registers & 1 << NSP_CURSOR_NUMBER)
        lend_cursor(block, true);
    bool is_relative = line->insn.traits & NSP_INSN_RIP && !(line->insn.traits & NSP_INSN_NOP);
    bool is_far = is_relative && !is_within_reach(batch, nsp_line_operand(line));
    unsigned base = (unsigned)__builtin_ctz(SPARE_REGISTERS & ~effects->registers);
    if (is_far) {
        spill(block, 1U << base);
        nsp_write_constant(batch, base, nsp_line_operand(line));
    }
    bool commits = nsp_map_get(&batch->object->sequences, nsp_line_end(line));
    struct nsp_aside commit =
        commits ? begin_commit(block, nsp_line_end(line)) : (struct nsp_aside){0};
    if (!(line->insn.traits & (NSP_INSN_NOP | NSP_INSN_ENDBR)))
        nsp_put_bytes(bytes, line->code, line->insn.length);
    uint8_t *copy = bytes->items + bytes->count - line->insn.length;
    uint32_t distance =
        (uint32_t)(nsp_line_operand(line) - batch->space->cache - nsp_batch_offset(batch));
    if (is_far)
        nsp_rebase_operand(copy, line, effects, base);
    else if (is_relative)
        memcpy(copy + line->insn.disp_at, &distance, sizeof distance);
    commit.end = nsp_code_size(&batch->code);
    if (commits)
        NSP_PUSH(&batch->asides, commit);
    block->address = nsp_line_end(line);
    block->done++;
    set_state(block, block->state);
    if (is_far)
        reload(block, 1U << base);
}

/* The log byte says that it is taken, and the other way puts that right. */
static void write_branch(struct block *block, const struct nsp_line *line)
{
    struct nsp_batch *batch = block->batch;
    struct nsp_code *code = &batch->code;
    uint64_t target = nsp_line_target(line);
    if (line->insn.flow == NSP_FLOW_BRANCH) {
        nsp_align_branch(batch, target, 2);
        NSP_EMIT(code, 0x0f, 0x80 | (line->insn.opcode & 0xf)); /* jcc */
        nsp_write_aside_field(batch, NSP_ASIDE_BRANCH, target);
    } else {
        nsp_put_bytes(&code->bytes, line->code, line->insn.imm_at);
        NSP_EMIT(code, NSP_JUMP_SIZE); /* loop 1f; jmp 2f; 1: */
        nsp_write_row(batch, nsp_line_end(line), NSP_BETWEEN_BLOCKS);
        uint32_t field = nsp_emit_jump(code);
        nsp_write_jump(batch, target);
        nsp_code_aim(code, field, nsp_code_size(code)); /* 2: */
    }
    nsp_write_row(batch, nsp_line_end(line), NSP_BETWEEN_BLOCKS);
    NSP_EMIT(code, 0x41, 0xc6, 0x43, 0xff,
             (uint8_t)(NSP_LOG_BRANCHES | (block->done + 1))); /* movb $, -1(%r11) */
}

/* Into rax, after freeing that and rcx. */
static void load_target(struct block *block, const struct nsp_line *line,
                        const struct nsp_effects *effects)
{
    struct nsp_batch *batch = block->batch;
    struct nsp_code *code = &batch->code;
    const struct nsp_insn *insn = &line->insn;
    if (effects->registers & 1 << NSP_CURSOR_NUMBER)
        lend_cursor(block, true);
    spill(block, NSP_SCRATCH_SPILLED);
    if (insn->flow == NSP_FLOW_RETURN) {
        NSP_EMIT(code, 0x48, 0x8b, 0x04, 0x24); /* mov (%rsp), %rax */
    } else if (insn->flow == NSP_FLOW_CALL) {
        nsp_write_constant(batch, NSP_RAX_NUMBER, nsp_line_target(line));
    } else if (insn->traits & NSP_INSN_RIP) {
        NSP_EMIT(code, 0x48, 0xa1); /* movabs address, %rax */
        nsp_put_fixed(&code->bytes, nsp_line_operand(line), sizeof(uint64_t));
    } else {
        nsp_emit_load_target(code, line);
    }
    lend_cursor(block, false);
}

/* Its return comes by the door that follows, as the processor will predict. */
static uint64_t write_call(struct block *block, const struct nsp_line *line,
                           const struct nsp_effects *effects)
{
    struct nsp_batch *batch = block->batch;
    struct nsp_code *code = &batch->code;
    uint64_t next = nsp_line_end(line);
    bool is_direct =
        line->insn.flow == NSP_FLOW_CALL && nsp_object_holds(batch->object, nsp_line_target(line));
    if (is_direct)
        lend_cursor(block, false);
    else
        load_target(block, line, effects);
    if (next <= INT32_MAX) {
        nsp_emit_push(code, (uint32_t)next);
    } else {
        NSP_EMIT(code, 0xff, 0x35); /* push constant(%rip) */
        nsp_write_aside_field(batch, NSP_ASIDE_CONSTANT, next);
    }
    set_state(block, block->state | NSP_ROW_PUSHED);
    if (is_direct) {
        nsp_align_branch(batch, nsp_line_target(line), 1);
        NSP_EMIT(code, NSP_OPCODE_CALL);
        nsp_write_aside_field(batch, NSP_ASIDE_CALL, nsp_line_target(line));
    } else {
        nsp_write_slot(batch, NSP_DOOR_CALL);
        NSP_EMIT(code, 0xff, 0x14, 0xcd, 0, 0, 0, 0); /* call *(,%rcx,8) */
    }
    if (!nsp_object_holds(batch->object, next))
        return 0;
    nsp_write_door(batch, next, NSP_DOOR_JUMP);
    return next;
}

/* The program's return address stays as it is, so that a signal can undo all of this. */
static void write_return(struct block *block, const struct nsp_line *line)
{
    struct nsp_code *code = &block->batch->code;
    NSP_EMIT(code, 0xff, 0x34, 0xcd, 0, 0, 0, 0); /* push (,%rcx,8) */
    set_state(block, block->state | NSP_ROW_PUSHED);
    NSP_EMIT(code, 0xc2); /* ret $ */
    nsp_put_fixed(&code->bytes, 8 + (uint64_t)nsp_insn_imm(&line->insn, line->code), 2);
}

static uint64_t write_last(struct block *block, const struct nsp_line *line,
                           const struct nsp_effects *effects)
{
    struct nsp_batch *batch = block->batch;
    if (nsp_insn_is_call(&line->insn))
        return write_call(block, line, effects);
    if (line->insn.flow == NSP_FLOW_RETURN || line->insn.flow == NSP_FLOW_JUMP_INDIRECT) {
        load_target(block, line, effects);
        nsp_write_slot(batch, NSP_DOOR_JUMP);
        if (line->insn.flow == NSP_FLOW_RETURN)
            write_return(block, line);
        else
            NSP_EMIT(&batch->code, 0xff, 0x24, 0xcd, 0, 0, 0, 0); /* jmp *(,%rcx,8) */
        return 0;
    }
    if (line->insn.flow == NSP_FLOW_NEXT || line->insn.flow == NSP_FLOW_TRAP)
        write_copy(block, line, effects);
    lend_cursor(block, false);
    switch (line->insn.flow) {
    case NSP_FLOW_TRAP:
        nsp_write_far_jump(batch, nsp_line_end(line));
        return 0;
    case NSP_FLOW_TRANSACTION: /* It aborts at once, as any may. */
        nsp_write_constant(batch, NSP_RAX_NUMBER, 0);
        return nsp_line_target(line);
    case NSP_FLOW_JUMP:
        return nsp_line_target(line);
    case NSP_FLOW_BRANCH:
    case NSP_FLOW_LOOP:
        write_branch(block, line);
        return nsp_line_end(line);
    default:
        return nsp_line_end(line);
    }
}

/* Each cycle has a backward branch, a call or a door, and those check. So does one block in 64,
 * lest a long way forwards outrun the log's slack. */
static bool needs_check(const struct nsp_line *last)
{
    return (nsp_insn_is_relative(&last->insn) && last->insn.flow != NSP_FLOW_CALL &&
            nsp_line_target(last) <= last->address) ||
           last->address * UINT64_C(0x9e3779b97f4a7c15) >> 58 == 0;
}

uint64_t nsp_write_block(struct nsp_batch *batch, const struct nsp_line *lines,
                         const struct nsp_effects *effects, size_t count)
{
    const struct nsp_line *last = &lines[count - 1];
    struct block block = {batch, lines->address, 0, 0};
    nsp_object_use(batch->space, batch->object, lines, count);
    nsp_add_entrance(batch, lines->address, NSP_NO_DOOR);
    set_state(&block, NSP_BETWEEN_BLOCKS);
    if (lines->address == batch->object->origin.loader_hook)
        nsp_write_loader_visit(batch, lines->address);
    if (batch->object->is_volatile)
        write_verification(batch, lines->code, lines->address, nsp_line_end(last) - lines->address);
    if (last->insn.flow == NSP_FLOW_SYSCALL) { /* It is alone, and the routine logs it. */
        nsp_write_arrival(batch, last->address);
        nsp_write_jump_to(batch, batch->space->routines.syscall);
        if (!nsp_object_holds(batch->object, nsp_line_end(last)))
            return 0;
        nsp_write_door(batch, nsp_line_end(last), NSP_DOOR_JUMP);
        return nsp_line_end(last);
    }
    if (needs_check(last))
        nsp_write_check(batch, lines->address);
    bool branches = last->insn.flow == NSP_FLOW_BRANCH || last->insn.flow == NSP_FLOW_LOOP ||
                    last->insn.flow == NSP_FLOW_TRANSACTION;
    NSP_EMIT(&batch->code, 0x41, 0xc6, 0x03, /* movb $, (%r11) */
             (uint8_t)(count | (branches ? NSP_LOG_BRANCHES | NSP_LOG_TAKEN : 0)));
    NSP_EMIT(&batch->code, 0x4d, 0x8d, 0x5b, 1); /* lea 1(%r11), %r11 */
    set_state(&block, NSP_BETWEEN_BLOCKS | NSP_ROW_UNLOG);
    for (size_t i = 0; i + 1 < count; i++)
        write_copy(&block, &lines[i], &effects[i]);
    return write_last(&block, last, &effects[count - 1]);
}
