/* What leads into a block from an indirect branch or a call, and keeps the log from overflowing. */
#include "translate/writer.h"
#include "x86/flags.h"

enum {
    FURTHEST_LOOK = 12, /* Instructions, for whether the flags are dead. */
    DROP_SIZE = 5,      /* Of what takes a call's own return address off the stack. */
};

static bool are_flags_dead(const struct nsp_batch *batch, uint64_t address)
{
    struct nsp_line lines[FURTHEST_LOOK];
    size_t count = 0;
    for (size_t i = 0; !batch->object->is_volatile && i < FURTHEST_LOOK; i++) {
        struct nsp_line *line = &lines[count];
        if (!nsp_object_decode(batch->space, batch->object, address, line))
            break;
        if (line->insn.flow != NSP_FLOW_NEXT && line->insn.flow != NSP_FLOW_JUMP)
            break;
        address = line->insn.flow == NSP_FLOW_JUMP ? nsp_line_target(line) : nsp_line_end(line);
        count += line->insn.flow == NSP_FLOW_NEXT;
    }
    return nsp_lines_overwrite_flags(lines, count);
}

static void keep_top_byte(struct nsp_batch *batch)
{
    NSP_EMIT(&batch->code, 0x48, 0x0f, 0xc9); /* bswap %rcx */
    NSP_EMIT(&batch->code, 0x0f, 0xb6, 0xc9); /* movzbl %cl, %ecx */
}

/* Makes rcx 0 if the cursor has reached its limit. */
static void compare_without_flags(struct nsp_batch *batch)
{
    nsp_write_load(batch, NSP_RCX_NUMBER, NSP_CACHE_MINUS_LIMIT);
    NSP_EMIT(&batch->code, 0x4a, 0x8d, 0x0c, 0x19); /* lea (%rcx,%r11), %rcx */
    keep_top_byte(batch);
}

static void compare(struct nsp_batch *batch)
{
    nsp_write_on_thread(batch, 0x3b, NSP_CURSOR_NUMBER, NSP_CACHE_LIMIT); /* cmp limit, %r11 */
}

void nsp_write_check(struct nsp_batch *batch, uint64_t address)
{
    enum {
        RELOAD_SIZE = 9
    };
    struct nsp_code *code = &batch->code;
    nsp_write_row(batch, address, NSP_BETWEEN_BLOCKS);
    if (are_flags_dead(batch, address)) {
        compare(batch);
        NSP_EMIT(code, 0x0f, 0x83); /* jae */
        nsp_write_aside_field(batch, NSP_ASIDE_TICK, address);
        return;
    }
    nsp_write_spills(batch, 1 << NSP_RCX_NUMBER);
    nsp_write_row(batch, address, NSP_BETWEEN_BLOCKS | 1 << NSP_RCX_NUMBER);
    compare_without_flags(batch);
    NSP_EMIT(code, 0xe3, 2, NSP_OPCODE_HOP, RELOAD_SIZE + NSP_JUMP_SIZE); /* jrcxz 1f; jmp 2f; 1: */
    nsp_write_reloads(batch, 1 << NSP_RCX_NUMBER);
    NSP_EMIT(code, NSP_OPCODE_JUMP);
    nsp_write_aside_field(batch, NSP_ASIDE_TICK, address);
    nsp_write_reloads(batch, 1 << NSP_RCX_NUMBER); /* 2: The tick leaves it in its slot too. */
    nsp_write_row(batch, address, NSP_BETWEEN_BLOCKS);
}

static uint32_t place_of(struct nsp_batch *batch, uint64_t address)
{
    const struct nsp_code_sink *sink = &batch->space->sink;
    struct nsp_object *object = batch->object;
    if (!nsp_map_get(&object->places, address))
        nsp_map_put(&object->places, address,
                    (uint64_t)sink->add_place(sink->context, object->origin.number, address) + 1);
    return (uint32_t)(nsp_map_get(&object->places, address) - 1);
}

static void write_place(struct nsp_code *code, uint32_t place)
{
    uint8_t size = 0;
    do {
        NSP_EMIT(code, 0x41, 0xc7, 0x43, size); /* movl $, size(%r11) */
        for (int i = 0; i < 4; i++, size++, place >>= 6)
            NSP_EMIT(code, NSP_LOG_PLACE | (place & NSP_LOG_COUNT));
    } while (place);
    NSP_EMIT(code, 0x4d, 0x8d, 0x5b, size); /* lea size(%r11), %r11 */
}

/* Puts a door at the head of its slot's chain. Returns the offset at which the rest is tried. */
static uint32_t join_chain(struct nsp_batch *batch, uint64_t address, enum nsp_door_kind kind,
                           struct nsp_door door)
{
    struct nsp_space *space = batch->space;
    uint32_t slot =
        (uint32_t)(kind == NSP_DOOR_CALL ? NSP_IN_CACHE(call_doors) : NSP_IN_CACHE(jump_doors)) +
        address % NSP_CACHE_DOOR_SLOTS * sizeof(uint64_t);
    door.next = (uint32_t)nsp_map_get(&space->chains, slot);
    while (door.next && space->doors.items[door.next - 1].is_shut)
        door.next = space->doors.items[door.next - 1].next;
    NSP_PUSH(&batch->object->doors, (uint32_t)space->doors.count);
    NSP_PUSH(&space->doors, door);
    nsp_map_put(&space->chains, slot, space->doors.count);
    space->answer.stores[space->answer.store_count++] =
        (struct nsp_cache_store){slot, sizeof(uint64_t), space->cache + door.offset};
    if (kind == NSP_DOOR_CALL)
        return (door.next ? space->doors.items[door.next - 1].offset : space->routines.call_miss) +
               DROP_SIZE;
    return door.next ? space->doors.items[door.next - 1].offset : space->routines.miss;
}

static void write_table_door(struct nsp_batch *batch, uint64_t address, enum nsp_door_kind kind,
                             uint32_t offset)
{
    enum {
        TICK_SIZE = 12
    };
    struct nsp_code *code = &batch->code;
    nsp_write_row(batch, 0, NSP_ARRIVING | NSP_ROW_PC_IN_RAX);
    nsp_write_constant(batch, NSP_RCX_NUMBER, -address);
    NSP_EMIT(code, 0x48, 0x8d, 0x0c, 0x01);          /* lea (%rcx,%rax), %rcx */
    NSP_EMIT(code, 0xe3, NSP_JUMP_SIZE + TICK_SIZE); /* jrcxz 2f */
    struct nsp_door door = {.offset = offset, .switch_at = nsp_batch_offset(batch) - 1};
    nsp_write_jump_to(batch, join_chain(batch, address, kind, door));
    uint32_t tick = nsp_code_size(code);
    NSP_EMIT(code, 0x48, 0x8d, 0x0d, NSP_JUMP_SIZE, 0, 0, 0); /* 1: lea 2f(%rip), %rcx */
    nsp_write_jump_to(batch, batch->space->routines.tick);
    bool has_flags = are_flags_dead(batch, address); /* 2: */
    if (has_flags)
        compare(batch);
    else
        compare_without_flags(batch);
    NSP_EMIT(code, has_flags ? 0x73 : 0xe3,
             (uint8_t)(tick - nsp_code_size(code) - 2)); /* jae or jrcxz 1b */
    if (batch->space->is_partial) { /* The tick sees too that the call has ended. */
        nsp_write_load(batch, NSP_RCX_NUMBER, NSP_CACHE_FLOOR);
        NSP_EMIT(code, 0x48, 0x8d, 0x0c, 0x0c); /* lea (%rsp,%rcx), %rcx */
        keep_top_byte(batch);
        NSP_EMIT(code, 0xe3, (uint8_t)(tick - nsp_code_size(code) - 2)); /* jrcxz 1b */
    }

    write_place(code, place_of(batch, address));
    nsp_write_row(batch, address, NSP_ARRIVING);
    nsp_write_reloads(batch, NSP_SCRATCH_SPILLED);
}

/* A call pushes the program's return address and then a real one, which is only for the processor's
 * prediction of the return. */
void nsp_write_door(struct nsp_batch *batch, uint64_t address, enum nsp_door_kind kind)
{
    uint32_t offset = nsp_batch_offset(batch);
    nsp_add_entrance(batch, address, kind);
    if (kind == NSP_DOOR_DIRECT)
        nsp_write_row(batch, address, NSP_BETWEEN_BLOCKS | NSP_ROW_PUSHED);
    if (kind == NSP_DOOR_CALL)
        nsp_write_row(batch, 0, NSP_ARRIVING | NSP_ROW_PC_IN_RAX | NSP_ROW_PUSHED);
    if (kind != NSP_DOOR_JUMP)
        nsp_emit_move_stack(&batch->code, 8);
    if (kind == NSP_DOOR_DIRECT)
        nsp_write_check(batch, address);
    else
        write_table_door(batch, address, kind, offset);
    nsp_write_row(batch, address, NSP_BETWEEN_BLOCKS);
}
