#include "translate/objects.h"

#include <elf.h>
#include <linux/rseq.h>

#include "process/memory.h"
#include "x86/effects.h"

static void read_window(const struct nsp_space *space, const struct nsp_object *object,
                        uint64_t start, struct nsp_window_bytes *window)
{
    /* An instruction may run on into the next mapping, whose changes only its own check can see. */
    uint64_t overhang = object->is_volatile ? NSP_LONGEST_INSN : 0;
    uint64_t first = NSP_MAX(start, object->start);
    uint64_t end = NSP_MIN(start + sizeof window->bytes, object->mapping_end + overhang);
    ssize_t got = pread(space->memory, window->bytes + (first - start), end - first, (off_t)first);
    window->size = got > 0 ? first - start + (size_t)got : 0;
    if (got > 0 && space->is_partial)
        space->sink.unpatch(space->sink.context, &object->origin, first,
                            window->bytes + (first - start), (size_t)got);
}

static struct nsp_window_bytes *window_at(const struct nsp_space *space, struct nsp_object *object,
                                          uint64_t address)
{
    struct nsp_window_bytes *window = nsp_map_get_pointer(&object->windows, address / NSP_WINDOW);
    if (window)
        return window;
    window = nsp_alloc(1, sizeof *window);
    read_window(space, object, address & -(uint64_t)NSP_WINDOW, window);
    nsp_map_put(&object->windows, address / NSP_WINDOW, (uintptr_t)window);
    return window;
}

uint8_t *nsp_object_marks(const struct nsp_space *space, struct nsp_object *object,
                          uint64_t address)
{
    return &window_at(space, object, address)->starts[address % NSP_WINDOW / 8];
}

bool nsp_object_decode(const struct nsp_space *space, struct nsp_object *object, uint64_t address,
                       struct nsp_line *line)
{
    if (!nsp_object_holds(object, address))
        return false;
    const struct nsp_window_bytes *window = window_at(space, object, address);
    size_t at = address % NSP_WINDOW;
    *line = (struct nsp_line){address, window->bytes + at, {0}};
    if (at >= window->size || !nsp_insn_decode(line->code, window->size - at, &line->insn))
        return false;
    const struct nsp_insn *insn = &line->insn;
    bool pops_too_much =
        insn->flow == NSP_FLOW_RETURN && (uint16_t)nsp_insn_imm(insn, line->code) > UINT16_MAX - 8;
    return insn->flow != NSP_FLOW_FAR && !(insn->traits & NSP_INSN_GS) && !pops_too_much &&
           (insn->flow != NSP_FLOW_SYSCALL || insn->length == 2);
}

void nsp_object_use(const struct nsp_space *space, struct nsp_object *object,
                    const struct nsp_line *lines, size_t count)
{
    for (size_t first = 0, end = 1; first < count; first = end++) {
        while (end < count && lines[end].code == lines[end - 1].code + lines[end - 1].insn.length)
            end++;
        size_t size = nsp_line_end(&lines[end - 1]) - lines[first].address;
        space->sink.add_bytes(space->sink.context, object->origin.number, lines[first].address,
                              lines[first].code, size);
        if (object->is_volatile)
            memset(object->translated + lines[first].address % NSP_WINDOW, true, size);
    }
}

/* Not only the last may do harm after a preemption: a store before it may hit what another thread
 * has committed meanwhile, and a load may follow a stale pointer. If the sequence names itself to
 * the kernel from within, the instructions up to that store are left out. */
static void guard_sequence(const struct nsp_space *space, struct nsp_object *object,
                           const struct rseq_cs *found, uint64_t named_at, uint32_t signature)
{
    struct nsp_sequence sequence = {found->abort_ip, signature};
    uint64_t end = found->start_ip + found->post_commit_offset;
    bool is_armed = named_at - found->start_ip >= found->post_commit_offset;
    struct nsp_line line;
    for (uint64_t at = found->start_ip; at < end && nsp_object_decode(space, object, at, &line);) {
        at = nsp_line_end(&line);
        if (is_armed && line.insn.flow == NSP_FLOW_NEXT && !nsp_map_get(&object->sequences, at))
            nsp_map_put(&object->sequences, at,
                        (uintptr_t)nsp_duplicate(&sequence, sizeof sequence));
        is_armed = is_armed || (line.address >= named_at && nsp_effects_of(&line).stores);
    }
}

void nsp_object_find_sequence(const struct nsp_space *space, struct nsp_object *object,
                              const struct nsp_line *line)
{
    enum {
        LEA = 0x8d,
        MOVE_CONSTANT = 0xc7,
        LOAD_CONSTANT = 0xb8
    };
    const struct nsp_insn *insn = &line->insn;
    uint64_t address = 0;
    if (insn->map == NSP_MAP_PRIMARY && insn->opcode == LEA && insn->traits & NSP_INSN_RIP)
        address = nsp_line_operand(line);
    else if (insn->map == NSP_MAP_PRIMARY && insn->imm_size >= 4 &&
             (insn->opcode == MOVE_CONSTANT || (insn->opcode & ~7) == LOAD_CONSTANT))
        address = (uint64_t)nsp_insn_imm(insn, line->code);
    struct rseq_cs found;
    uint32_t signature = 0;
    if (address % sizeof found || address - object->start + INT32_MAX > UINT32_MAX ||
        address < NSP_WINDOW ||
        pread(space->memory, &found, sizeof found, (off_t)address) != sizeof found ||
        found.version || !nsp_object_holds(object, found.start_ip) ||
        found.post_commit_offset - 1 >= NSP_PAGE ||
        found.abort_ip - found.start_ip < found.post_commit_offset ||
        pread(space->memory, &signature, sizeof signature,
              (off_t)(found.abort_ip - sizeof signature)) <= 0)
        return;
    guard_sequence(space, object, &found, line->address, signature);
}

static void destroy_object(struct nsp_object *object)
{
    nsp_map_free_values(&object->windows);
    nsp_map_free_values(&object->sequences);
    nsp_map_deinit(&object->entrances);
    nsp_map_deinit(&object->waiting);
    nsp_map_deinit(&object->places);
    NSP_RELEASE(&object->doors);
    free(object->translated);
    free(object);
}

/* A thread that is inside goes on there until it next looks for a door, or is recalled. */
static struct nsp_error *kill_object(struct nsp_space *space, size_t at)
{
    struct nsp_object *object = space->objects.items[at];
    space->objects.items[at] = space->objects.items[--space->objects.count];
    struct nsp_error *err = NULL;
    NSP_EACH (number, &object->doors) {
        struct nsp_door *door = &space->doors.items[*number];
        door->is_shut = true;
        err = err ? err : nsp_memory_write(space->memory, space->cache + door->switch_at, "", 1);
    }
    destroy_object(object);
    return err;
}

static struct nsp_error *publish_ranges(const struct nsp_space *space)
{
    struct nsp_cache_ranges ranges = {0};
    NSP_EACH (each, &space->objects) {
        struct nsp_cache_range range = {(*each)->start, (*each)->end};
        if (ranges.count == NSP_CACHE_RANGES) {
            ranges.items[ranges.count - 1] = (struct nsp_cache_range){0, UINT64_MAX};
            break;
        }
        ranges.items[ranges.count++] = range;
    }
    return nsp_memory_write(space->memory, space->cache + NSP_IN_CACHE(ranges), &ranges,
                            sizeof ranges.count + ranges.count * sizeof *ranges.items);
}

struct nsp_error *nsp_objects_forget(struct nsp_space *space, uint64_t start, uint64_t end)
{
    for (size_t at = space->objects.count; at-- > 0;)
        if (start < space->objects.items[at]->end && space->objects.items[at]->start < end)
            NSP_TRY(kill_object(space, at));
    return publish_ranges(space);
}

struct nsp_error *nsp_objects_forget_volatile(struct nsp_space *space)
{
    for (size_t at = space->objects.count; at-- > 0;)
        if (space->objects.items[at]->is_volatile)
            NSP_TRY(kill_object(space, at));
    return NULL;
}

static void unshare_with_values(struct nsp_map *map, size_t size)
{
    nsp_map_unshare(map);
    NSP_EACH_ENTRY (entry, map)
        entry->value = (uintptr_t)nsp_duplicate(nsp_entry_pointer(entry), size);
}

void nsp_objects_copy(struct nsp_space *space)
{
    NSP_EACH (each, &space->objects) {
        struct nsp_object *object = *each = nsp_duplicate(*each, sizeof *object);
        unshare_with_values(&object->windows, sizeof(struct nsp_window_bytes));
        unshare_with_values(&object->sequences, sizeof(struct nsp_sequence));
        nsp_map_unshare(&object->entrances);
        nsp_map_unshare(&object->waiting);
        nsp_map_unshare(&object->places);
        NSP_UNSHARE(&object->doors);
        if (object->translated)
            object->translated = nsp_duplicate(object->translated, NSP_WINDOW + NSP_LONGEST_INSN);
    }
}

/* Takes in its present bytes, unless any that were translated differ. */
static bool refresh(const struct nsp_space *space, struct nsp_object *object)
{
    struct nsp_window_bytes *window = window_at(space, object, object->start);
    struct nsp_window_bytes now = {0};
    read_window(space, object, object->start & -(uint64_t)NSP_WINDOW, &now);
    uint8_t differs = 0;
    for (size_t i = 0; i < sizeof now.bytes; i++)
        differs |= (uint8_t)(-object->translated[i] & (now.bytes[i] ^ window->bytes[i]));
    memcpy(now.starts, window->starts, sizeof now.starts);
    if (!differs)
        *window = now;
    return !differs;
}

static struct nsp_object *create_object(struct nsp_space *space, pid_t tid,
                                        const struct nsp_mapping *mapping, uint64_t address,
                                        bool is_volatile)
{
    struct nsp_object *object = nsp_alloc(1, sizeof *object);
    *object = (struct nsp_object){.start = mapping->start,
                                  .end = mapping->end,
                                  .mapping_end = mapping->end,
                                  .is_volatile = is_volatile,
                                  .is_unreadable =
                                      is_volatile && !mapping->readable && !mapping->writable};
    if (object->is_volatile) {
        uint64_t window = address & -(uint64_t)NSP_WINDOW;
        object->start = NSP_MAX(object->start, window);
        object->end = NSP_MIN(object->end, window + NSP_WINDOW);
        object->translated = nsp_alloc(NSP_WINDOW + NSP_LONGEST_INSN, sizeof *object->translated);
    }
    object->origin =
        space->sink.add_object(space->sink.context, tid, mapping, object->start, object->end);
    NSP_PUSH(&space->objects, object);
    return object;
}

/* Even a private mapping follows its file. Nothing is taken to write to a loaded ELF file. */
static bool may_change(const struct nsp_space *space, const struct nsp_maps *maps,
                       const struct nsp_mapping *mapping)
{
    if (mapping->writable || mapping->shared)
        return true;
    char magic[SELFMAG];
    NSP_EACH (other, maps)
        if (mapping->inode && other->inode == mapping->inode && !other->offset &&
            pread(space->memory, magic, SELFMAG, (off_t)other->start) == SELFMAG &&
            memcmp(magic, ELFMAG, SELFMAG) == 0)
            return false;
    return mapping->inode;
}

/* Whether the instruction may be one that goes on in the next mapping. */
static bool is_cut(const struct nsp_space *space, struct nsp_object *object, uint64_t address)
{
    return !object->is_volatile && object->end - address < NSP_LONGEST_INSN &&
           !nsp_object_decode(space, object, address, &(struct nsp_line){0});
}

static struct nsp_error *add_object(struct nsp_space *space, pid_t tid, uint64_t address,
                                    const struct nsp_object *cut, struct nsp_object **out)
{
    NSP_CLEANUP(nsp_maps_deinit) struct nsp_maps maps = {0};
    NSP_TRY(nsp_maps_read(tid, &maps));
    const struct nsp_mapping *mapping = nsp_maps_find(&maps, address);
    *out = NULL;
    if (!mapping || !mapping->executable)
        return NULL;
    if (!cut || cut->end != mapping->end) {
        NSP_TRY(cut ? nsp_objects_forget(space, address, address + 1) : NULL);
        *out = create_object(space, tid, mapping, address, may_change(space, &maps, mapping));
    }
    if (!*out || is_cut(space, *out, address)) {
        struct nsp_mapping tail = *mapping;
        tail.offset += address - tail.start;
        tail.start = address;
        *out = create_object(space, tid, &tail, address, true);
    }
    return publish_ranges(space);
}

struct nsp_error *nsp_objects_find(struct nsp_space *space, pid_t tid, uint64_t address,
                                   struct nsp_object **out)
{
    const struct nsp_object *cut = NULL;
    for (size_t at = 0; at < space->objects.count; at++) {
        struct nsp_object *object = *out = space->objects.items[at];
        if (!nsp_object_holds(object, address))
            continue;
        if (is_cut(space, object, address)) {
            cut = object;
            continue;
        }
        if (!object->is_volatile || refresh(space, object))
            return NULL;
        /* It is still mapped, or we would have been told. */
        struct nsp_mapping same = {
            .start = object->start, .end = object->mapping_end, .writable = true, .path = ""};
        NSP_TRY(kill_object(space, at));
        *out = create_object(space, tid, &same, address, true);
        return NULL;
    }
    return add_object(space, tid, address, cut, out);
}

void nsp_objects_release(struct nsp_space *space)
{
    NSP_EACH (object, &space->objects)
        destroy_object(*object);
    NSP_RELEASE(&space->objects);
}
