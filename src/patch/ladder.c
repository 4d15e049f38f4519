/* Finds room for a jump at every door, by the cheapest rung that will do:
 *
 *   1. Move neighbours that nothing branches into, until five bytes are free.
 *   2. Hop by two bytes to an island: five spare bytes, in padding or left by moved instructions.
 *   3. Make an island, by moving instructions near by.
 *   4. Move neighbours that are branch targets, and the short branches that lead to them.
 *   5. Turn a one-byte `ret` into `push %rsp`, and let it slide into the next door.
 *   6. Move the call that is in the way, and put a shorter one where it ended.
 *   7. Share an island: hop to a `push %rsp` just before it, which costs one byte and not five.
 *   8. Emulate the call that is in the way.
 *
 * Instructions are only ever added to the moved set, so the search ends. */
#include "patch/window.h"

/* In window->spare. */
enum {
    USED,
    SPARE,
    DOOR
};

enum {
    HOP_BACK = 128 - NSP_HOP_SIZE, /* From a door's address. */
    HOP_AHEAD = 127 + NSP_HOP_SIZE,
    LONGEST_SLED = 15,
    MOST_ROUNDS = 200,
};

struct ladder {
    struct nsp_window *window;
    const struct nsp_functions *functions;
    const struct nsp_line *lines;
    struct nsp_step *steps;
    size_t count;
    uint8_t *spare;
    size_t size;         /* Of the window, in bytes. */
    bool shares_islands; /* And emulates calls. */
};

static bool is_moved(const struct ladder *ladder, size_t at)
{
    return ladder->steps[at].choices & NSP_MOVED;
}

/* Whether there is a line at `at`, straight after the one before. */
static bool adjoins(const struct ladder *ladder, size_t at)
{
    return at < ladder->count && ladder->lines[at].address == nsp_line_end(&ladder->lines[at - 1]);
}

static void move(struct ladder *ladder, size_t at)
{
    struct nsp_step *step = &ladder->steps[at];
    if (step->choices & NSP_MOVED || step->traits & NSP_STEP_PADDING)
        return;
    step->choices |= NSP_MOVED;
    nsp_window_make_busy(ladder->window, at, true);
    if (step->target != NSP_NO_STEP && nsp_line_is_short_branch(&ladder->lines[at]))
        ladder->steps[step->target].short_sources--;
}

/* Moves the instruction so that it is no door for any branch's sake. */
static void swallow(struct ladder *ladder, size_t at)
{
    move(ladder, at);
    for (size_t i = at > HOP_AHEAD ? at - HOP_AHEAD : 0;
         ladder->steps[at].short_sources && i < ladder->count; i++)
        if (ladder->steps[i].target == at && nsp_line_is_short_branch(&ladder->lines[i]))
            move(ladder, i);
}

/* Only when `bold` are loops disturbed, since a moved instruction costs two jumps each time. */
static bool can_move(const struct ladder *ladder, size_t at, bool bold)
{
    const struct nsp_step *step = &ladder->steps[at];
    if (step->choices & NSP_MOVED || step->traits & NSP_STEP_PADDING)
        return true;
    return !(step->traits & NSP_STEP_FROZEN) && !nsp_insn_is_call(&ladder->lines[at].insn) &&
           (bold || step->target == NSP_NO_STEP || step->target > at);
}

/* Whether a jump that starts before this line may cover it. */
static bool can_cover(const struct ladder *ladder, size_t at, bool bold)
{
    if (!adjoins(ladder, at))
        return false;
    const struct nsp_step *step = &ladder->steps[at];
    if (step->traits & NSP_STEP_PINNED || step->choices & NSP_SLID_INTO)
        return false;
    bool targeted = is_moved(ladder, at) ? step->short_sources : step->traits & NSP_STEP_TARGET;
    return (bold || !targeted) && can_move(ladder, at, bold);
}

static bool take(struct ladder *ladder, size_t first, size_t end)
{
    bool changed = !is_moved(ladder, first);
    move(ladder, first);
    for (size_t i = first + 1; i < end; i++) {
        const struct nsp_step *step = &ladder->steps[i];
        if (step->traits & NSP_STEP_PADDING)
            continue;
        changed |= !is_moved(ladder, i) || step->short_sources;
        swallow(ladder, i);
    }
    return changed;
}

/* The end of the lines from `at` on that would give `need` bytes, or give all they can. */
static size_t reach_forward(const struct ladder *ladder, size_t at, size_t need, bool bold,
                            size_t *room)
{
    size_t end = at + 1;
    for (*room = ladder->lines[at].insn.length; *room < need && can_cover(ladder, end, bold); end++)
        *room += ladder->lines[end].insn.length;
    return end;
}

enum growth {
    NO_ROOM,
    HAD_ROOM,
    GREW
};

/* Frees `need` bytes for the door at `at`, which may move back to an earlier instruction. */
static enum growth grow(struct ladder *ladder, size_t at, size_t need, bool bold)
{
    size_t room = 0;
    size_t end = reach_forward(ladder, at, need, bold, &room);
    size_t first = at;
    while (room < need && (ladder->steps[first].traits & NSP_STEP_FALLS_IN) &&
           can_cover(ladder, first, bold) && can_move(ladder, first - 1, bold))
        room += ladder->lines[--first].insn.length;
    if (room < need)
        return NO_ROOM;
    return take(ladder, first, end) ? GREW : HAD_ROOM;
}

/* Moves a stretch within a hop of the door at `at`, long enough for its own jump and an island. */
static bool make_island(struct ladder *ladder, size_t at, bool bold)
{
    int64_t door = (int64_t)ladder->lines[at].address;
    /* Lengthening a stretch that has moved already adds no jumps, so try that first. */
    for (size_t need = NSP_JUMP_SIZE; need <= (size_t)2 * NSP_JUMP_SIZE; need += NSP_JUMP_SIZE) {
        for (size_t i = at > HOP_AHEAD ? at - HOP_AHEAD : 1; i < ladder->count; i++) {
            int64_t island = (int64_t)(ladder->lines[i].address + need) - NSP_JUMP_SIZE - door;
            if (island > HOP_AHEAD)
                break;
            if (island < -HOP_BACK || is_moved(ladder, i) ||
                (ladder->steps[i].traits & NSP_STEP_PADDING) || !can_move(ladder, i, bold))
                continue;
            bool lengthens = is_moved(ladder, i - 1) && can_cover(ladder, i, bold);
            size_t room = 0;
            size_t end = reach_forward(ladder, i, need, bold, &room);
            if (room >= need && (lengthens || need > NSP_JUMP_SIZE))
                return take(ladder, lengthens ? i - 1 : i, end);
        }
    }
    return false;
}

/* A door tells a slide by the stack pointer that lies on the stack, pointing just above itself. So
 * it must be a place where a return address lies there otherwise. */
static bool can_tell_slide(const struct ladder *ladder, size_t at)
{
    const struct nsp_line *line = &ladder->lines[at];
    uint32_t index = ladder->steps[at].function;
    const struct nsp_function *function = &ladder->functions->items[index];
    enum nsp_stack_top top = nsp_functions_stack_top(ladder->functions, line->address);
    bool is_entry = function->start == line->address && function->parent == index;
    return top == NSP_STACK_RETURN_ADDRESS ||
           (top == NSP_STACK_UNKNOWN && (is_entry || nsp_insn_is_plain_return(&line->insn)));
}

static bool slide(struct ladder *ladder, size_t at)
{
    if (!nsp_insn_is_plain_return(&ladder->lines[at].insn) || !adjoins(ladder, at + 1))
        return false;
    struct nsp_step *next = &ladder->steps[at + 1];
    if (next->traits & (NSP_STEP_FROZEN | NSP_STEP_PADDING) || !can_tell_slide(ladder, at + 1))
        return false;
    ladder->steps[at].choices |= NSP_SLIDES;
    next->choices |= NSP_SLID_INTO;
    move(ladder, at + 1);
    return true;
}

static bool displace_call(struct ladder *ladder, size_t at)
{
    for (size_t i = at; i == at || adjoins(ladder, i); i++) {
        struct nsp_step *step = &ladder->steps[i];
        if (step->traits & NSP_STEP_FROZEN || (i > at && step->traits & NSP_STEP_PINNED) ||
            ladder->lines[i].address - ladder->lines[at].address > NSP_JUMP_SIZE)
            return false;
        if (!nsp_insn_is_call(&ladder->lines[i].insn) || step->traits & NSP_STEP_PADDING)
            continue;
        if (take(ladder, at, i + 1))
            return true;
        if (!ladder->shares_islands || step->choices & NSP_EMULATED)
            return false;
        step->choices |= NSP_EMULATED;
        return true;
    }
    return false;
}

static bool climb(struct ladder *ladder, size_t at, bool can_hop)
{
    if (can_hop ? make_island(ladder, at, false) : grow(ladder, at, NSP_HOP_SIZE, false) == GREW)
        return true;
    if (grow(ladder, at, NSP_JUMP_SIZE, true) == GREW)
        return true;
    if (ladder->steps[at].short_sources && !(ladder->steps[at].traits & NSP_STEP_PINNED)) {
        swallow(ladder, at);
        return true;
    }
    if (can_hop ? make_island(ladder, at, true)
                : grow(ladder, at, NSP_HOP_SIZE, true) == GREW || slide(ladder, at))
        return true;
    return displace_call(ladder, at);
}

static size_t offset_of(const struct ladder *ladder, size_t at)
{
    return ladder->lines[at].address - ladder->lines[0].address;
}

static size_t spare_run(const struct ladder *ladder, size_t offset, size_t most)
{
    size_t length = 0;
    while (length < most && offset + length < ladder->size &&
           ladder->spare[offset + length] == SPARE)
        length++;
    return length;
}

/* Marks what is spare, and sets aside the bytes of each replacement call. */
static void map_bytes(struct ladder *ladder)
{
    memset(ladder->spare, USED, ladder->size);
    NSP_EACH_BUSY (i, ladder->window) {
        struct nsp_step *step = &ladder->steps[i];
        if (!(step->choices & NSP_MOVED) && !(step->traits & NSP_STEP_PADDING))
            continue;
        size_t start = offset_of(ladder, i);
        size_t end = start + ladder->lines[i].insn.length;
        memset(ladder->spare + start, SPARE, end - start);
        step->choices &= (uint8_t)~NSP_STUCK;
        step->island = 0;
        step->joins_sled = false;
        step->sled_from = NSP_NO_STEP;
        if (nsp_window_is_door(ladder->window, i))
            ladder->spare[start] = DOOR;
        if (!nsp_insn_is_call(&ladder->lines[i].insn) || step->choices & NSP_EMULATED)
            continue;
        size_t call = end - NSP_STACK_CALL_SIZE;
        if (end >= NSP_STACK_CALL_SIZE &&
            spare_run(ladder, call, NSP_STACK_CALL_SIZE) == NSP_STACK_CALL_SIZE)
            memset(ladder->spare + call, USED, NSP_STACK_CALL_SIZE);
        else
            step->choices |= NSP_EMULATED;
    }
}

static bool claim_island(struct ladder *ladder, size_t at)
{
    size_t door = offset_of(ladder, at);
    for (size_t offset = door > HOP_BACK ? door - HOP_BACK : 0; offset <= door + HOP_AHEAD;
         offset++) {
        size_t run = spare_run(ladder, offset, door + HOP_AHEAD + NSP_JUMP_SIZE - offset);
        if (run < NSP_JUMP_SIZE)
            continue;
        if (ladder->shares_islands) /* Leave the room before it, for a sled. */
            offset += NSP_MIN(run - NSP_JUMP_SIZE, LONGEST_SLED);
        memset(ladder->spare + offset, USED, NSP_JUMP_SIZE);
        ladder->steps[at].island = (int16_t)((int64_t)offset - (int64_t)door);
        return true;
    }
    return false;
}

/* A push overwrites the red zone, which is dead only where a function begins and ends. */
static bool join_sled(struct ladder *ladder, size_t at)
{
    struct nsp_step *step = &ladder->steps[at];
    if (!ladder->shares_islands || !can_tell_slide(ladder, at) ||
        !(step->hooks & NSP_AT_ENTRY || nsp_insn_is_plain_return(&ladder->lines[at].insn)))
        return false;
    for (size_t i = at; i-- > 0 && at - i <= HOP_BACK + HOP_AHEAD;) {
        struct nsp_step *other = &ladder->steps[i];
        if (!(other->choices & NSP_MOVED) || !other->island ||
            other->choices & (NSP_STUCK | NSP_SLID_INTO) || other->sled_from != NSP_NO_STEP)
            continue;
        int64_t offset = (int64_t)offset_of(ladder, i) + other->island - 1;
        int64_t distance = offset - (int64_t)offset_of(ladder, at);
        if (offset < 0 || distance < -HOP_BACK || distance > HOP_AHEAD ||
            ladder->spare[offset] != SPARE || !can_tell_slide(ladder, i))
            continue;
        ladder->spare[offset] = USED;
        other->sled_from = (uint32_t)at;
        step->joins_sled = true;
        step->island = (int16_t)distance;
        return true;
    }
    return false;
}

/* Places every jump that it can. A door left NSP_STUCK has `island` set if it has room to hop. */
static bool lay_out(struct ladder *ladder)
{
    map_bytes(ladder);
    bool tight = false;
    NSP_EACH_BUSY (i, ladder->window) {
        struct nsp_step *step = &ladder->steps[i];
        if (!nsp_window_is_door(ladder->window, i) || step->choices & NSP_SLIDES)
            continue;
        size_t offset = offset_of(ladder, i);
        size_t room = 1 + spare_run(ladder, offset + 1, NSP_JUMP_SIZE - 1);
        memset(ladder->spare + offset, USED,
               room == NSP_JUMP_SIZE ? room : NSP_MIN(room, NSP_HOP_SIZE));
        if (room < NSP_JUMP_SIZE) {
            step->choices |= NSP_STUCK;
            step->island = (int16_t)(room >= NSP_HOP_SIZE);
            tight = true;
        }
    }
    if (!tight)
        return true;
    bool placed = true;
    NSP_EACH_BUSY (i, ladder->window) {
        struct nsp_step *step = &ladder->steps[i];
        if (step->choices & NSP_STUCK && step->island &&
            (join_sled(ladder, i) || claim_island(ladder, i)))
            step->choices &= (uint8_t)~NSP_STUCK;
        placed &= !(step->choices & NSP_STUCK);
    }
    return placed;
}

static bool needs_moving(const struct ladder *ladder, size_t at)
{
    /* A 32-bit jump is given its new target where it stands. */
    unsigned in_place =
        nsp_line_is_short_branch(&ladder->lines[at]) ? 0 : NSP_AT_TAIL_JUMP | NSP_AT_REENTRY;
    return ladder->steps[at].hooks & ~(in_place | NSP_AT_CHEAP_RETURN);
}

/* Of an earlier attempt. */
static void undo_choices(struct ladder *ladder)
{
    NSP_EACH_BUSY (i, ladder->window) {
        struct nsp_step *step = &ladder->steps[i];
        if (is_moved(ladder, i) && step->target != NSP_NO_STEP &&
            nsp_line_is_short_branch(&ladder->lines[i]))
            ladder->steps[step->target].short_sources++;
        step->choices = 0;
    }
}

static bool move_hooked(struct ladder *ladder)
{
    bool possible = true;
    NSP_EACH_BUSY (i, ladder->window) {
        struct nsp_step *step = &ladder->steps[i];
        if (step->hooks && step->traits & NSP_STEP_FROZEN) {
            step->choices = NSP_STUCK;
            possible = false;
        } else if (step->hooks && needs_moving(ladder, i)) {
            move(ladder, i);
        }
    }
    return possible;
}

static void take_first_rung(struct ladder *ladder)
{
    NSP_EACH_BUSY (i, ladder->window)
        if (nsp_window_is_door(ladder->window, i) ||
            (ladder->steps[i].hooks & NSP_AT_CHEAP_RETURN && can_move(ladder, i, false)))
            grow(ladder, i, NSP_JUMP_SIZE, false);
}

bool nsp_ladder_solve(struct nsp_window *window, const struct nsp_functions *functions,
                      bool desperate)
{
    struct ladder ladder = {.window = window,
                            .functions = functions,
                            .lines = window->lines.items,
                            .steps = window->steps.items,
                            .count = window->lines.count};
    window->spare_from = 0;
    if (!ladder.count)
        return true;
    ladder.size = nsp_line_end(&NSP_LAST(&window->lines)) - ladder.lines[0].address;
    NSP_RESERVE(&window->spare, ladder.size);
    ladder.spare = window->spare.items;
    undo_choices(&ladder);
    if (!move_hooked(&ladder))
        return false;

    for (int round = 1;; round++) {
        take_first_rung(&ladder);
        if (lay_out(&ladder))
            break;
        bool changed = false;
        NSP_EACH_BUSY (i, window)
            if (round < MOST_ROUNDS && ladder.steps[i].choices & NSP_STUCK &&
                nsp_window_is_door(window, i))
                changed |= climb(&ladder, i, ladder.steps[i].island);
        if (!changed && (!desperate || ladder.shares_islands))
            return false;
        ladder.shares_islands |= !changed;
    }
    size_t free_from = ladder.size;
    while (free_from && ladder.spare[free_from - 1] == SPARE)
        free_from--;
    window->spare_from = ladder.lines[0].address + free_from;
    return true;
}
