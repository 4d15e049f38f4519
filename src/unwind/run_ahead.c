#include "unwind/run_ahead.h"

#include "base/map.h"

#define LONGEST_INSTRUCTION 15

struct node {
    uint64_t address;
    uint32_t parent; /* The first node is its own. */
};

/* A copy of some of the code. A walk goes to and fro between a few places. */
struct window {
    struct nsp_range held;
    uint8_t bytes[1024];
};

struct walk {
    const struct nsp_way_search *search;
    struct NSP_VECTOR(struct node) nodes;
    struct nsp_map seen;
    struct window windows[8];
    size_t reads;
};

static void walk_deinit(struct walk *walk)
{
    NSP_RELEASE(&walk->nodes);
    nsp_map_deinit(&walk->seen);
}

static const struct window *window_at(struct walk *walk, uint64_t address)
{
    struct nsp_range code = walk->search->code;
    uint64_t end = NSP_MIN(address + LONGEST_INSTRUCTION, code.end);
    for (size_t i = 0; i < NSP_LENGTH(walk->windows); i++)
        if (address >= walk->windows[i].held.start && end <= walk->windows[i].held.end)
            return &walk->windows[i];
    struct window *window = &walk->windows[walk->reads++ % NSP_LENGTH(walk->windows)];
    uint64_t start = address - NSP_MIN(address - code.start, sizeof window->bytes / 4);
    ssize_t got = pread(walk->search->memory, window->bytes,
                        NSP_MIN(sizeof window->bytes, code.end - start), (off_t)start);
    window->held = (struct nsp_range){start, start + (uint64_t)NSP_MAX(got, 0)};
    return window;
}

/* The line borrows a window until the next call. */
static bool fetch(struct walk *walk, uint64_t address, struct nsp_line *line)
{
    const struct window *window = window_at(walk, address);
    if (!nsp_range_holds(window->held, address))
        return false;
    line->address = address;
    line->code = window->bytes + (address - window->held.start);
    return nsp_insn_decode(line->code, window->held.end - address, &line->insn);
}

static void reach(struct walk *walk, uint64_t address, uint32_t parent)
{
    if (!nsp_range_holds(walk->search->code, address) || nsp_map_get(&walk->seen, address))
        return;
    nsp_map_put(&walk->seen, address, 1);
    NSP_PUSH(&walk->nodes, (struct node){address, parent});
}

/* Adds what follows the instruction, or says how a way ends at it. */
static enum nsp_way_end visit(struct walk *walk, uint32_t index, const struct nsp_line *line)
{
    const struct nsp_way_search *search = walk->search;
    if (search->is_landmark && search->is_landmark(search->context, line))
        return NSP_WAY_LANDMARK;
    switch (line->insn.flow) {
    case NSP_FLOW_RETURN:
        return NSP_WAY_RETURN;
    case NSP_FLOW_JUMP_INDIRECT:
        return NSP_WAY_INDIRECT;
    case NSP_FLOW_JUMP:
        reach(walk, nsp_line_target(line), index);
        return nsp_range_holds(search->code, nsp_line_target(line)) ? NSP_WAY_NONE : NSP_WAY_EXIT;
    case NSP_FLOW_TRAP:
    case NSP_FLOW_FAR:
        return NSP_WAY_NONE;
    default:
        reach(walk, nsp_line_end(line), index);
        if (nsp_insn_is_relative(&line->insn) && !nsp_insn_is_call(&line->insn))
            reach(walk, nsp_line_target(line), index);
        return NSP_WAY_NONE;
    }
}

static void collect_moves(struct walk *walk, uint32_t last, struct nsp_way *way)
{
    NSP_AUTO_VECTOR struct NSP_VECTOR(struct nsp_register_move) backward = {0};
    for (uint32_t at = last; at;) {
        at = walk->nodes.items[at].parent;
        struct nsp_line line;
        if (!fetch(walk, walk->nodes.items[at].address, &line)) {
            way->end = NSP_WAY_NONE;
            return;
        }
        struct nsp_register_move move = nsp_register_move_of(&line);
        if (move.kind == NSP_MOVE_OTHER && backward.count && NSP_LAST(&backward).kind == move.kind)
            NSP_LAST(&backward).amount |= move.amount;
        else if (move.kind)
            NSP_PUSH(&backward, move);
    }
    way->moves = nsp_alloc(backward.count, sizeof *way->moves);
    while (backward.count)
        way->moves[way->count++] = backward.items[--backward.count];
}

struct nsp_way nsp_way_find(const struct nsp_way_search *search, uint64_t from)
{
    NSP_CLEANUP(walk_deinit) struct walk walk = {.search = search};
    struct nsp_way way = {.jump_register = NSP_NO_REGISTER};
    uint32_t last = 0;
    reach(&walk, from, 0);
    for (uint32_t at = 0;
         at < walk.nodes.count && at < search->most_instructions && way.end < NSP_WAY_LANDMARK;
         at++) {
        struct nsp_line line;
        if (!fetch(&walk, walk.nodes.items[at].address, &line))
            continue;
        enum nsp_way_end end = visit(&walk, at, &line);
        if (end <= way.end)
            continue;
        last = at;
        way.end = (uint8_t)end;
        way.jump_register =
            (int8_t)(line.insn.flow == NSP_FLOW_JUMP_INDIRECT ? nsp_insn_rm(&line.insn, line.code)
                                                              : NSP_NO_REGISTER);
    }
    if (way.end)
        collect_moves(&walk, last, &way);
    return way;
}

void nsp_future_init(struct nsp_future *future, const struct nsp_unwind_cursor *cursor)
{
    future->cursor = *cursor;
    future->store_count = 0;
}

bool nsp_future_register(const struct nsp_future *future, unsigned number, uint64_t *value)
{
    if (number >= NSP_MOVE_NO_REGISTER ||
        !nsp_unwind_knows(&future->cursor, nsp_dwarf_register_of(number)))
        return false;
    *value = future->cursor.registers[nsp_dwarf_register_of(number)];
    return true;
}

static void assign(struct nsp_future *future, unsigned number, bool is_known, uint64_t value)
{
    if (number == NSP_MOVE_NO_REGISTER)
        return;
    if (is_known)
        nsp_unwind_set(&future->cursor, nsp_dwarf_register_of(number), value);
    else
        future->cursor.known &= ~(1U << nsp_dwarf_register_of(number));
}

bool nsp_future_read(const struct nsp_future *future, uint64_t address, uint64_t *word)
{
    if (future->store_count > NSP_LENGTH(future->stores))
        return false;
    for (unsigned i = future->store_count; i--;) {
        if (future->stores[i].address == address) {
            *word = future->stores[i].value;
            return future->stores[i].is_known;
        }
    }
    return nsp_unwind_read(&future->cursor, address, word);
}

static void store(struct nsp_future *future, unsigned number, unsigned base, int64_t offset)
{
    uint64_t address = 0, value = 0;
    if (!nsp_future_register(future, base, &address))
        return;
    unsigned index = future->store_count++;
    if (index >= NSP_LENGTH(future->stores))
        return;
    future->stores[index].address = address + (uint64_t)offset;
    future->stores[index].is_known = nsp_future_register(future, number, &value);
    future->stores[index].value = value;
}

static void add(struct nsp_future *future, unsigned number, unsigned base, int64_t amount)
{
    uint64_t value = 0;
    bool is_known = nsp_future_register(future, base, &value);
    assign(future, number, is_known, value + (uint64_t)amount);
}

static void load(struct nsp_future *future, unsigned number, unsigned base, int64_t offset)
{
    /* A load from the heap must not look like a want of stack. */
    bool was_short = future->cursor.stack->was_short;
    uint64_t value = 0;
    bool is_known = nsp_future_register(future, base, &value) &&
                    nsp_future_read(future, value + (uint64_t)offset, &value);
    future->cursor.stack->was_short = was_short;
    assign(future, number, is_known, value);
}

static void pop(struct nsp_future *future, unsigned number)
{
    add(future, NSP_REG_RSP, NSP_REG_RSP, 8);
    load(future, number, NSP_REG_RSP, -8);
}

static void play(struct nsp_future *future, struct nsp_register_move move)
{
    switch (move.kind) {
    case NSP_MOVE_SUM:
        add(future, move.reg, move.base, move.amount);
        break;
    case NSP_MOVE_MASK:
        future->cursor.registers[nsp_dwarf_register_of(move.reg)] &= (uint64_t)(int64_t)move.amount;
        break;
    case NSP_MOVE_LOAD:
        load(future, move.reg, move.base, move.amount);
        break;
    case NSP_MOVE_STORE:
        store(future, move.reg, move.base, move.amount);
        break;
    case NSP_MOVE_PUSH:
        store(future, move.reg, NSP_REG_RSP, -8);
        add(future, NSP_REG_RSP, NSP_REG_RSP, -8);
        break;
    case NSP_MOVE_POP:
        pop(future, move.reg);
        break;
    case NSP_MOVE_LEAVE:
        add(future, NSP_REG_RSP, NSP_REG_RBP, 0);
        pop(future, NSP_REG_RBP);
        break;
    default:
        for (unsigned left = (unsigned)move.amount; left; left &= left - 1)
            assign(future, (unsigned)__builtin_ctz(left), false, 0);
    }
}

void nsp_future_play(struct nsp_future *future, const struct nsp_way *way)
{
    for (uint32_t i = 0; i < way->count; i++)
        play(future, way->moves[i]);
}

bool nsp_future_return(struct nsp_future *future, uint64_t depth)
{
    uint64_t top = 0, address = 0;
    if (!nsp_future_register(future, NSP_REG_RSP, &top) ||
        !nsp_future_read(future, top + depth, &address))
        return false;
    nsp_unwind_set(&future->cursor, NSP_DWARF_RIP, address);
    nsp_unwind_set(&future->cursor, NSP_DWARF_RSP, top + depth + sizeof address);
    future->cursor.is_return = true;
    return true;
}
