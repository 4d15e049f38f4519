/* Translates the code that a request leads to, and what is likely to run soon after it. */
#include "binary/elf.h"
#include "process/memory.h"
#include "translate/writer.h"

enum {
    /* Instructions. Past a few in volatile code there may be data, whose changes would cost the
     * rest. */
    BATCH_SIZE = 600,
    VOLATILE_BATCH_SIZE = 100,
    MOST_DOORS = 2 * BATCH_SIZE,
};
_Static_assert((int)MOST_DOORS < (int)NSP_CACHE_STORES, "each takes a store");

static bool is_known(const struct nsp_batch *batch, uint64_t address)
{
    return nsp_object_holds(batch->object, address) &&
           *nsp_object_marks(batch->space, batch->object, address) >> address % 8 & 1;
}

static void choose(struct nsp_batch *batch, uint64_t address)
{
    *nsp_object_marks(batch->space, batch->object, address) |= (uint8_t)(1 << address % 8);
    nsp_map_put(&batch->chosen, address, 1);
}

static bool goes_on_after(const struct nsp_batch *batch, const struct nsp_insn *insn)
{
    return !nsp_insn_ends_flow(insn) && insn->flow != NSP_FLOW_TRAP &&
           insn->flow != NSP_FLOW_TRANSACTION &&
           !(batch->object->is_volatile && nsp_insn_is_call(insn));
}

/* Lists where its blocks start, the nearest to `address` first. Callees wait until they are called.
 */
static void choose_blocks(struct nsp_batch *batch, uint64_t address, struct nsp_addresses *starts)
{
    NSP_AUTO_VECTOR struct nsp_addresses reached = {0};
    NSP_PUSH(&reached, address);
    size_t left = batch->object->is_volatile ? VOLATILE_BATCH_SIZE : BATCH_SIZE;
    for (size_t next = 0; next < reached.count && left; next++) {
        struct nsp_line line;
        address = reached.items[next];
        if (is_known(batch, address) ||
            !nsp_object_decode(batch->space, batch->object, address, &line))
            continue;
        choose(batch, address);
        NSP_PUSH(starts, address);
        bool is_whole = true;
        for (; is_whole && left && line.insn.flow == NSP_FLOW_NEXT; left--) {
            nsp_map_put(&batch->passed, line.address, 1);
            nsp_object_find_sequence(batch->space, batch->object, &line);
            is_whole = !is_known(batch, nsp_line_end(&line)) &&
                       nsp_object_decode(batch->space, batch->object, nsp_line_end(&line), &line);
        }
        if (!is_whole || !left)
            continue;
        left--;
        nsp_map_put(&batch->passed, line.address, 1);
        if (goes_on_after(batch, &line.insn))
            NSP_PUSH(&reached, nsp_line_end(&line));
        if (nsp_insn_is_relative(&line.insn) && line.insn.flow != NSP_FLOW_CALL)
            NSP_PUSH(&reached, nsp_line_target(&line));
    }
    /* A branch back into a block of the batch splits it, so that no code is there twice. */
    NSP_EACH (target, &reached)
        if (!is_known(batch, *target) && nsp_map_get(&batch->passed, *target)) {
            choose(batch, *target);
            NSP_PUSH(starts, *target);
        }
}

static bool stands_alone(const struct nsp_batch *batch, const struct nsp_line *line)
{
    return line->insn.flow == NSP_FLOW_SYSCALL ||
           nsp_map_get(&batch->object->sequences, nsp_line_end(line));
}

/* Returns as nsp_write_block does. Sets `*is_cut` if that is only the rest of the same straight
 * line. */
static uint64_t write_block_at(struct nsp_batch *batch, uint64_t address, bool *is_cut)
{
    choose(batch, address);
    struct nsp_line lines[NSP_LOG_COUNT];
    struct nsp_effects effects[NSP_LOG_COUNT];
    size_t count = 0;
    for (bool goes_on = true; goes_on && count < NSP_LOG_COUNT; count++) {
        struct nsp_line *line = &lines[count];
        if ((count && is_known(batch, address)) ||
            !nsp_object_decode(batch->space, batch->object, address, line) ||
            (count && stands_alone(batch, line)))
            break;
        bool matter =
            batch->object->is_volatile || line->insn.traits & NSP_INSN_RIP || nsp_may_use_r11(line);
        effects[count] = matter ? nsp_effects_of(line) : (struct nsp_effects){0};
        address = nsp_line_end(line);
        /* A store may change the very next instruction. */
        goes_on = line->insn.flow == NSP_FLOW_NEXT && !stands_alone(batch, line) &&
                  !(batch->object->is_volatile && effects[count].stores);
    }
    *is_cut = lines[count - 1].insn.flow == NSP_FLOW_NEXT;
    return nsp_write_block(batch, lines, effects, count);
}

static int compare_addresses(const void *left, const void *right)
{
    return NSP_COMPARE(*(const uint64_t *)left, *(const uint64_t *)right);
}

/* The door that is likeliest to be used comes straight before the block. */
static enum nsp_door_kind door_before(const struct nsp_batch *batch, uint64_t address,
                                      uint64_t asked, enum nsp_door_kind kind)
{
    if (nsp_map_get(&batch->object->waiting, nsp_entrance_key(address, NSP_DOOR_DIRECT)))
        return NSP_DOOR_DIRECT;
    return address == asked ? kind : NSP_NO_DOOR;
}

/* In the program's own order, so that what fell through still does. */
static void write_blocks(struct nsp_batch *batch, uint64_t asked, enum nsp_door_kind kind)
{
    NSP_AUTO_VECTOR struct nsp_addresses starts = {0};
    choose_blocks(batch, asked, &starts);
    NSP_SORT(&starts, compare_addresses);
    uint64_t flows_to = 0;
    NSP_EACH (start, &starts) {
        enum nsp_door_kind door = door_before(batch, *start, asked, kind);
        if (flows_to && (flows_to != *start || door != NSP_NO_DOOR))
            nsp_write_jump(batch, flows_to);
        if (door != NSP_NO_DOOR)
            nsp_write_door(batch, *start, door);
        bool is_cut = false;
        flows_to = write_block_at(batch, *start, &is_cut);
        while (is_cut && !is_known(batch, flows_to) && nsp_map_get(&batch->passed, flows_to))
            flows_to = write_block_at(batch, flows_to, &is_cut);
    }
    if (flows_to)
        nsp_write_jump(batch, flows_to);
}

static void write_missing_door(struct nsp_batch *batch, uint64_t address, enum nsp_door_kind kind)
{
    if (kind == NSP_NO_DOOR || nsp_entrance(batch->object, address, kind))
        return;
    nsp_write_door(batch, address, kind);
    nsp_write_jump(batch, address);
}

/* Any that the answer has no room for wait for the next request. */
static void link_branches(struct nsp_batch *batch, uint64_t key)
{
    struct nsp_space *space = batch->space;
    struct nsp_object *object = batch->object;
    uint32_t offset = (uint32_t)nsp_map_get(&object->entrances, key);
    uint32_t next = offset ? (uint32_t)nsp_map_get(&object->waiting, key) : 0;
    if (!next)
        return;
    for (; next && space->answer.store_count < NSP_CACHE_STORES;
         next = space->links.items[next - 1].next) {
        uint32_t field = space->links.items[next - 1].field;
        space->answer.stores[space->answer.store_count++] =
            (struct nsp_cache_store){field, sizeof field, offset - field - sizeof field};
    }
    if (next)
        nsp_map_put(&object->waiting, key, next);
    else
        nsp_map_remove(&object->waiting, key);
}

static struct nsp_error *publish(struct nsp_batch *batch)
{
    struct nsp_space *space = batch->space;
    const struct nsp_bytes *code = &batch->code.bytes;
    if (space->used + code->count > NSP_IN_CACHE(rows) ||
        space->row_count + batch->rows.count > NSP_CACHE_ROWS) {
        space->answer.gap = NSP_GAP_CACHE_FULL;
        return NULL;
    }
    NSP_TRY(nsp_memory_write(space->memory, space->cache + space->used, code->items, code->count));
    NSP_TRY(nsp_memory_write(space->memory,
                             space->cache + NSP_IN_CACHE(rows) +
                                 space->row_count * sizeof *batch->rows.items,
                             batch->rows.items, batch->rows.count * sizeof *batch->rows.items));
    space->used += (uint32_t)code->count;
    space->row_count += (uint32_t)batch->rows.count;
    return NULL;
}

struct nsp_error *nsp_batch_translate(struct nsp_space *space, struct nsp_object *object,
                                      uint64_t address, enum nsp_door_kind kind)
{
    struct nsp_batch batch = {.space = space, .object = object};
    write_blocks(&batch, address, kind);
    write_missing_door(&batch, address, kind);
    write_missing_door(&batch, address, NSP_DOOR_JUMP);
    if (nsp_map_get(&object->waiting, nsp_entrance_key(address, NSP_DOOR_DIRECT)))
        write_missing_door(&batch, address, NSP_DOOR_DIRECT);
    nsp_write_asides(&batch);
    NSP_PUSH(&batch.entrances, nsp_entrance_key(address, NSP_NO_DOOR));
    NSP_PUSH(&batch.entrances, nsp_entrance_key(address, NSP_DOOR_DIRECT));
    NSP_EACH (key, &batch.entrances)
        link_branches(&batch, *key);
    struct nsp_error *err = publish(&batch);
    nsp_map_deinit(&batch.chosen);
    nsp_map_deinit(&batch.passed);
    nsp_code_deinit(&batch.code);
    NSP_RELEASE(&batch.rows);
    NSP_RELEASE(&batch.asides);
    NSP_RELEASE(&batch.entrances);
    return err;
}
